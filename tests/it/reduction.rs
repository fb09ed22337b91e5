//! Each reduction against the search that leaves nothing out, on random programs.

use crate::programs::{Dialect, Program, for_programs};
use proptest::prelude::*;
use rendez_checker::check::{Options, Reduction, SearchResult, Verdict, check};
use rendez_checker::sim;
use rendez_model::{Property, Scenario, Workload, source::Source};
use rendez_protocols::{Profile, Setup};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

/// A program with more unreduced states is passed over.
const STATES_MAX: u64 = 20_000;

/// Profiles, with settings, whose policies let ranks be exchanged.
const BLIND: &[&str] = &[
    "portable",
    "portable",
    "portable",
    "portable buffering=none",
    "portable buffering=all",
    "portable buffering=eager eager_limit=4024 progress=background rendezvous=get",
    "portable progress=calls",
    "portable buffering=eager eager_limit=4024 acknowledge_min=1",
    "openmpi-5-tcp matching=arrival bounded_links=true queue_slots=0",
    "openmpi-1.3-sm matching=arrival",
    "openmpi-1.3-sm matching=arrival completion=oldest late_completion=true",
    "openmpi-5-sm matching=arrival promote_after=1 cancel_send=attempt",
    "openmpi-5-sm matching=arrival rendezvous=put credits=100 window=2",
    "openmpi-5-tcp matching=arrival rails=2 sequence_bits=2 ranks_per_host=2",
    "mpich-ucx ranks_per_host=1 remote.offload=true",
];

const OTHERS: &[&str] = &[
    "openmpi-1.3-sm",
    "openmpi-1.3-sm descriptors=1",
    "openmpi-1.3-sm link_full=1 progress=background",
    "openmpi-1.3-openib ranks_per_host=1",
    "mpich-ucx ranks_per_host=2 remote.offload=true matching=round-robin",
    "openmpi-5-sm",
    "openmpi-5-sm failed_registration=1 always_poll=true",
    "native",
    "openmpi-5-sm bounded_links=true queue_slots=3",
    "mpich-ucx in_place_min=1 register_time=1us",
];

/// Those on which a blocked rank may be held to the packets that it needs.
const POLICIES: &[&str] = &[
    "openmpi-1.3-sm",
    "openmpi-1.3-sm matching=round-robin buffering=none",
    "openmpi-1.3-sm matching=arrival",
    "openmpi-1.3-sm matching=fair always_poll=true",
    "openmpi-1.3-tcp progress=any eager_limit=4096 first_fragment=4096 completion=any",
    "openmpi-5-sm",
    "openmpi-5-sm matching=arrival rendezvous=put progress=background",
    "openmpi-5-sm matching=lowest-rank rendezvous=copy buffering=none",
    "openmpi-5-sm eager_limit=4104 acknowledge_min=1",
    "openmpi-5-tcp bounded_links=true queue_slots=0 acknowledge_min=1",
];

const PROPERTIES: &[&str] =
    &["", "", "", "", "max_bypass = 0", "max_bypass = 1", "deterministic = true", "starvation_free = true"];

fn process(ranks: impl std::fmt::Display, lines: &str) -> String {
    format!("[[process]]\nranks = '{ranks}'\nprogram = '''\n{lines}\n'''\n")
}

/// Each rank's statements.
fn texts(program: &Program) -> Vec<String> {
    program.0.iter().map(|statements| statements.iter().map(|it| format!("{it}\n")).collect()).collect()
}

fn as_written(program: &Program) -> String {
    texts(program).iter().enumerate().map(|(rank, text)| process(rank, text)).collect()
}

/// The program with several clients in place of its last rank. Each other rank runs once for each client that
/// greets it, and knows that client only by the greeting's source.
fn with_clients(program: &Program, clients: usize) -> String {
    let (mut servers, last) = (texts(program), program.0.len() - 1);
    let calling = |text: &str, name: &str| {
        let forms = [("to", ','), ("from", ','), ("to", ')'), ("from", ')')];
        forms.iter().fold(text.to_owned(), |text, (key, end)| {
            text.replace(&format!("{key}={last}{end}"), &format!("{key}={name}{end}"))
        })
    };
    let client = calling(&servers.pop().unwrap(), "rank");
    let server = |(rank, text): (usize, &String)| {
        let round = format!("hello = recv(from=any, comm=7)\n{}", calling(text, "hello.source"));
        process(rank, &format!("repeat {clients} {{\n{round}}}"))
    };
    let greetings: String = (0..last).map(|rank| format!("ssend(to={rank}, comm=7)\n")).collect();
    let servers: String = servers.iter().enumerate().map(server).collect();
    servers + &process(format!("{last}..{}", last + clients), &(greetings + &client))
}

fn for_ever(program: &Program) -> String {
    let busy = |text: &str| format!("loop {{\n{text}sendrecv(to=rank, from=rank, comm=9)\n}}");
    texts(program).iter().enumerate().map(|(rank, text)| process(rank, &busy(text))).collect()
}

/// What the comparisons have covered.
#[derive(Default)]
struct Tally(RefCell<BTreeMap<String, u32>>);

impl Tally {
    fn count(&self, what: impl ToString) {
        *self.0.borrow_mut().entry(what.to_string()).or_default() += 1;
    }

    /// Each of these must have been seen in at least one of so many programs.
    fn insist(self, kinds: &[&str], one_in: u32) {
        let counts = self.0.into_inner();
        println!("{counts:?}");
        for kind in kinds {
            assert!(counts.get(*kind).is_some_and(|count| count * one_in >= counts["compared"]), "{kind}");
        }
    }

    /// Searches a program in every way, on one of these profiles. An `endless` one has no outcomes.
    fn compare(&self, processes: &str, profiles: &[&str], endless: bool) -> Result<(), TestCaseError> {
        let draw = BuildHasherDefault::<DefaultHasher>::default().hash_one(processes) as usize;
        let (settings, properties) =
            (profiles[draw % profiles.len()], PROPERTIES[(draw >> 16) % PROPERTIES.len()]);
        let text = format!("params = {{ limit = 4024 }}\n{processes}[properties]\n{properties}\n");
        let scenario = Scenario::parse(&Source::new("random.toml", &text).unwrap(), &[]).unwrap();
        let mut words = settings.split_whitespace();
        let mut profile = Profile::builtin(words.next().unwrap()).unwrap();
        words
            .map(|word| word.split_once('=').unwrap())
            .for_each(|(key, value)| profile.set(key, value).unwrap());
        let setup = Arc::new(Setup::new(profile, scenario.ranks()));
        let search = |options: Options| check(&scenario, &setup, &Options { threads: 1, ..options }).unwrap();

        let full =
            Options { reduce: false, outcomes: !endless, max_states: Some(STATES_MAX), ..Options::default() };
        let full = search(full);
        if !full.outcomes_whole && (!endless || full.verdict.property().is_none()) {
            self.count("too large");
            return Ok(());
        }
        let engines = [Property::Ordering, Property::Integrity, Property::Livelock].map(Some);
        prop_assert!(
            !engines.contains(&full.verdict.property()),
            "{:?}\n{}\n{}",
            full.verdict,
            settings,
            text
        );
        if full.verdict == Verdict::Holds && !endless {
            // The simulator has links of its own, which must allow nothing that the search's do not.
            let options = sim::Options { threads: 1, runs: 12, ..sim::Options::default() };
            let swept = sim::simulate(&scenario, &setup, &options, &mut ()).unwrap();
            prop_assert_eq!(swept.verdict, sim::Verdict::Passed, "{}\n{}", settings, text);
        }
        self.count("compared");
        self.count(full.verdict.property().map_or("holds".into(), |property| property.to_string()));
        // States merge more often when no outcomes are kept, so both ways are tried.
        let reduced = |trust_after, outcomes, modular_after| Options {
            trust_after,
            outcomes,
            modular_after,
            max_queue: 16,
            ..Options::default()
        };
        let ways = [(None, false), (None, !endless), (Some(0), false), (Some(0), !endless)];
        let ways = ways.map(|(trust_after, outcomes)| reduced(trust_after, outcomes, None));
        for options in ways.into_iter().chain([reduced(None, false, Some(0))]) {
            let Options { trust_after, outcomes, modular_after, .. } = options;
            let reduced = search(options);
            let how = format!(
                "{settings}, trust_after = {trust_after:?}, outcomes = {outcomes}, modular_after = {modular_after:?}\n{text}"
            );
            if reduced.reductions == [Reduction::Modular] {
                self.count(Reduction::Modular);
            }
            // A program may break several properties, and then which is met first may differ.
            let kind = |report: &SearchResult| std::mem::discriminant(&report.verdict);
            prop_assert_eq!(
                kind(&reduced),
                kind(&full),
                "{:?}\n{:?}\n{}",
                reduced.verdict,
                full.verdict,
                how
            );
            prop_assert!(
                !outcomes || (reduced.outcomes_whole && reduced.outcomes == full.outcomes),
                "{}",
                how
            );
            if full.verdict == Verdict::Holds {
                prop_assert_eq!(&reduced.vacuous, &full.vacuous, "{}", how);
                prop_assert_eq!(reduced.never_finishes.is_some(), full.never_finishes.is_some(), "{}", how);
            }
            if outcomes != endless && modular_after.is_none() {
                let new = |it: &&Reduction| trust_after.is_none() || **it == Reduction::MpiRules;
                reduced.reductions.iter().filter(new).for_each(|reduction| self.count(reduction));
                if reduced.reductions.starts_with(&[Reduction::PartialOrder, Reduction::MpiRules]) {
                    self.count("focused");
                }
            }
        }
        Ok(())
    }
}

#[test]
fn reductions_keep_verdicts_and_outcomes() {
    let (tally, profiles) = (Tally::default(), [BLIND, OTHERS].concat());
    for (count, dialect) in [(40, Dialect::Basic), (80, Dialect::Full)] {
        for_programs(count, dialect, |program| tally.compare(&as_written(program), &profiles, false));
    }
    tally.insist(&["holds", "deadlock", "partial-order", "mpi-rules", "modular"], 30);
}

#[test]
fn holding_a_blocked_rank_to_what_it_needs_keeps_verdicts_and_outcomes() {
    let tally = Tally::default();
    for (count, dialect) in [(80, Dialect::Basic), (80, Dialect::Full)] {
        for_programs(count, dialect, |program| match program.0.iter().map(Vec::len).sum::<usize>() {
            ..=7 if program.0.len() <= 3 => tally.compare(&with_clients(program, 2), POLICIES, false),
            _ => tally.compare(&as_written(program), POLICIES, false),
        });
    }
    tally.insist(&["holds", "deadlock", "focused", "modular"], 30);
}

#[test]
fn symmetry_keeps_verdicts_and_outcomes() {
    let tally = Tally::default();
    for_programs(150, Dialect::Full, |program| match program.0.iter().map(Vec::len).sum::<usize>() {
        ..=3 if program.0.len() == 2 => tally.compare(&with_clients(program, 3), BLIND, false),
        ..=7 if program.0.len() <= 3 => tally.compare(&with_clients(program, 2), BLIND, false),
        _ => Ok(()),
    });
    tally.insist(&["holds", "deadlock", "symmetry", "mpi-rules"], 30);
}

#[test]
fn reductions_keep_the_verdicts_of_programs_that_never_end() {
    let tally = Tally::default();
    let profiles = ["portable buffering=none", "openmpi-1.3-sm buffering=none", "native buffering=none"];
    for_programs(60, Dialect::Basic, |program| match program.0.iter().map(Vec::len).sum::<usize>() {
        ..=6 => tally.compare(&for_ever(program), &profiles, true),
        _ => Ok(()),
    });
    tally.insist(&["holds"], 12);
}
