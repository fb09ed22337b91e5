//! The schedules of collectives, checked as protocols. `docs/guarantees.md` lists what that covers.

use crate::support::{Scratch, rendez};
use rendez_checker::{check, sim};
use rendez_model::scenario::{Override, Scenario};
use rendez_model::{Call, Event, Property, Rank, Workload, source::Source};
use rendez_protocols::{Algorithm, Profile, Setup, profile::Collectives};
use std::{ops::RangeInclusive, sync::Arc};

const FOLDER: &str = "tests/guarantees/schedules";

/// Trees whose sends complete at once, trees whose sends all wait for their receives, and whatever MPI allows.
const PROFILES: [&str; 3] = ["native", "native buffering=none", "portable"];

/// Trees and `portable`, on links so plain that a search may trust the engine.
const PLAIN_PROFILES: [&str; 2] = ["openmpi-1.3-sm", "portable"];

/// Every collective that need not synchronise has an optional barrier on `portable`, which makes a search of more
/// ranks than this long unless it trusts the engine.
const PORTABLE_RANKS_MAX: u32 = 3;

/// One scenario of the folder, with the parameters to try it with.
struct Cases {
    name: &'static str,
    ranks: RangeInclusive<u32>,
    /// The length of each block, if the scenario's own is not wanted.
    size: Option<u64>,
    profiles: &'static [&'static str],
    /// Whether reductions may assume that the engine keeps MPI's rules in whatever order packets arrive.
    trusts_engine: bool,
}

fn cases(name: &'static str, ranks: RangeInclusive<u32>) -> Cases {
    Cases { name, ranks, size: None, profiles: &PROFILES, trusts_engine: false }
}

/// Notes the algorithm that the engine takes for each collective.
struct AlgorithmsTaken {
    rule: Collectives,
    algorithms: Vec<Algorithm>,
}

impl sim::Observer for AlgorithmsTaken {
    fn event(&mut self, _: Rank, _: u64, event: &Event<'_>) {
        if let Event::Called(Call::Collective(call), _) = event {
            self.algorithms.push(Algorithm::choose(&call.collective, self.rule));
        }
    }
}

fn profile(settings: &str) -> Profile {
    let mut words = settings.split_whitespace();
    let mut profile = Profile::builtin(words.next().unwrap()).unwrap();
    words.map(|word| word.split_once('=').unwrap()).for_each(|(key, value)| profile.set(key, value).unwrap());
    profile
}

fn search(scenario: &Scenario, setup: &Arc<Setup>, trusts_engine: bool) -> check::Verdict {
    let options = check::Options {
        threads: 1,
        trust_after: trusts_engine.then_some(0),
        max_states: Some(500_000),
        ..Default::default()
    };
    check::check(scenario, setup, &options).unwrap().verdict
}

impl Cases {
    /// Checks the scenario for every number of ranks, root and profile, and gives the algorithms that it took.
    fn hold(&self) -> Vec<Algorithm> {
        let source =
            Source::read(format!("{}/{FOLDER}/{}.toml", env!("CARGO_MANIFEST_DIR"), self.name)).unwrap();
        let has_root = Scenario::param_names(&source).unwrap().contains(&"root".into());
        let mut algorithms = Vec::new();
        for ranks in self.ranks.clone() {
            for root in 0..if has_root { ranks } else { 1 } {
                let values = [
                    ("ranks", Some(ranks.into())),
                    ("root", has_root.then_some(root.into())),
                    ("size", self.size),
                ];
                let given = |(name, value): (&str, Option<u64>)| {
                    Some(Override::Param { name: name.into(), value: value?.to_string() })
                };
                let overrides: Vec<_> = values.into_iter().filter_map(given).collect();
                let scenario = Scenario::parse(&source, &overrides).unwrap();
                let is_quick = |settings: &&&str| {
                    **settings != "portable" || self.trusts_engine || ranks <= PORTABLE_RANKS_MAX
                };
                for settings in self.profiles.iter().filter(is_quick) {
                    let setup = Arc::new(Setup::new(profile(settings), ranks));
                    let case = format!("{} with {values:?} on {settings}", self.name);
                    assert_eq!(
                        search(&scenario, &setup, self.trusts_engine),
                        check::Verdict::Holds,
                        "{case}"
                    );
                    let mut taken = AlgorithmsTaken { rule: setup.profile().collectives, algorithms };
                    let simulated = sim::simulate(&scenario, &setup, &sim::Options::default(), &mut taken);
                    assert_eq!(simulated.unwrap().verdict, sim::Verdict::Passed, "{case}");
                    algorithms = taken.algorithms;
                }
            }
        }
        algorithms
    }
}

/// Makes a test for each algorithm, which asserts that its cases hold and that each of them takes it.
macro_rules! algorithms {
    ($($test:ident: $algorithm:ident => $cases:expr,)*) => {
        /// An algorithm that has no test makes this fail to compile.
        fn cases_of(algorithm: Algorithm) -> Vec<Cases> {
            match algorithm {
                $(Algorithm::$algorithm => $cases.into(),)*
            }
        }
        $(
            #[test]
            fn $test() {
                for cases in cases_of(Algorithm::$algorithm) {
                    assert!(cases.hold().contains(&Algorithm::$algorithm), "{} does not take it", cases.name);
                }
            }
        )*
    };
}

algorithms! {
    flat_exchanges_hold: Flat => [
        cases("gather", 1..=4),
        cases("scatter", 1..=4),
        cases("allgather", 1..=3),
        cases("alltoall", 1..=3),
        cases("reduce-scatter", 1..=3),
    ],
    dissemination_holds: Dissemination => [cases("barrier", 1..=5)],
    binomial_broadcasts_hold: BinomialBcast => [cases("bcast", 1..=5)],
    binomial_reductions_hold: BinomialReduce => [cases("reduce", 1..=5), cases("ordered-reduce", 2..=5)],
    a_reduction_and_then_a_broadcast_holds: ReduceThenBcast => [cases("ordered-allreduce", 2..=5)],
    recursive_doubling_holds: RecursiveDoubling => [cases("allreduce", 1..=6)],
    the_ring_allreduce_holds: RingAllreduce => [Cases { size: Some(16_400), ..cases("allreduce", 2..=4) }],
    the_ring_allgather_holds: RingAllgather => [cases("allgather", 9..=9)],
    doubling_scans_hold: DoublingScan => [cases("scan", 1..=5), cases("exscan", 1..=5)],
}

#[test]
fn collectives_hold_on_split_communicators() {
    for name in ["reversed", "halves"] {
        Cases { profiles: &PROFILES[..2], ..cases(name, 3..=3) }.hold();
        Cases { profiles: &PLAIN_PROFILES, trusts_engine: true, ..cases(name, 4..=5) }.hold();
    }
}

#[test]
fn collectives_hold_when_they_overlap_each_other_and_messages() {
    cases("overlapped", 2..=2).hold();
    Cases { profiles: &PROFILES[..2], ..cases("overlapped", 3..=3) }.hold();
    Cases { profiles: &PLAIN_PROFILES, trusts_engine: true, ..cases("overlapped", 3..=4) }.hold();
}

#[test]
fn wrong_uses_of_collectives_and_communicators_are_found() {
    let programs = [
        ("if rank == 0 { split() } else { allgather() }", Property::Mismatch),
        ("c = split(rank % 2); if rank == 0 { scan(comm=c) } else { exscan(comm=c) }", Property::Mismatch),
        ("c = split(key=-rank); scatter(root=c.rank, comm=c)", Property::Mismatch),
        ("c = split(); if rank == 0 { send(1, comm=c) }; if rank == 1 { recv(0) }", Property::Deadlock),
        ("if rank < 2 { bsend(1 - rank); detach(); recv(1 - rank) }", Property::Deadlock),
        ("if rank == 0 { attach(8); detach(); bsend(1) }; if rank == 1 { recv(0) }", Property::Usage),
    ];
    for (program, property) in programs {
        let source =
            Source::new("s.toml", format!("[[process]]\nranks = '0..3'\nprogram = '{program}'")).unwrap();
        let scenario = Scenario::parse(&source, &[]).unwrap();
        let found =
            search(&scenario, &Arc::new(Setup::new(profile("portable"), scenario.ranks())), true).property();
        assert_eq!(found, Some(property), "{program}");
    }
}

/// Each scenario of the folder, as a path from the root of the repository.
fn scenarios() -> Vec<String> {
    let entries = std::fs::read_dir(format!("{}/{FOLDER}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let paths: Vec<_> =
        entries.map(|entry| format!("{FOLDER}/{}", entry.unwrap().file_name().display())).collect();
    assert!(!paths.is_empty());
    paths
}

/// The larger size takes a rendezvous and the ring, and is no multiple of a word.
#[test]
fn every_scenario_passes_on_real_shared_memory() {
    for path in scenarios() {
        rendez(&format!("run {path} --transport shm")).exits(0);
        if !path.ends_with("barrier.toml") {
            rendez(&format!("run {path} --transport shm --set ranks=5 --set size=100003")).exits(0);
        }
    }
}

#[test]
fn every_scenario_passes_when_exported_as_c() {
    let scratch = Scratch::new();
    for path in scenarios() {
        scratch
            .rendez(&format!("export '{}/{path}' --set ranks=4 -o s.c", env!("CARGO_MANIFEST_DIR")))
            .exits(0);
        scratch.rendez("cc s.c -o s").exits(0);
        scratch.rendez("sim -n 4 -- ./s").exits(0);
    }
}
