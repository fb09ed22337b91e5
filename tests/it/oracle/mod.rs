//! `check`, `sim` and `run` against an enumeration of what MPI allows.

mod enumerate;

use crate::programs::{
    Collective, Comm, Dialect, Filter, Message, Mode, Program, Statement, Transfer, for_programs,
};
use crate::support::Scratch;
use enumerate::Behaviours;
pub use enumerate::enumerate;
use proptest::prelude::*;
use rendez_checker::{check, sim};
use rendez_model::scenario::{Override, Scenario};
use rendez_model::{Outcome, Property, Violation, source::Source};
use rendez_protocols::profile::Distance;
use rendez_protocols::{Profile, Setup};
use std::{cell::Cell, collections::BTreeSet, sync::Arc};

/// Settings that reach the protocols which no built-in profile uses on one host.
const VARIANTS: [(&str, &[(&str, &str)]); 5] = [
    ("openmpi-5-tcp", &[("rails", "2"), ("sequence_bits", "3")]),
    ("openmpi-5-sm", &[("rendezvous", "put"), ("cancel_send", "attempt"), ("faults.link_full", "1")]),
    ("openmpi-5-sm", &[("credits", "4200"), ("acknowledge", "fragment"), ("rendezvous", "copy")]),
    ("mpich-ucx", &[("ranks_per_host", "2"), ("remote.offload", "true")]),
    ("openmpi-1.3-openib", &[("ranks_per_host", "1"), ("faults.late_completion", "true")]),
];

/// Every built-in profile and every variant, each with a name for failures.
fn profiles() -> Vec<(String, Profile)> {
    let plain = Profile::BUILTINS.map(|(name, _)| (name, &[][..]));
    let build = |(name, settings): (&str, &[(&str, &str)])| {
        let mut profile = Profile::builtin(name).unwrap();
        settings.iter().for_each(|(key, value)| profile.set(key, value).unwrap());
        profile.validate().unwrap();
        (format!("{name} {settings:?}"), profile)
    };
    plain.into_iter().chain(VARIANTS).map(build).collect()
}

/// The program, with its sizes set round the profile's eager limit.
fn load(program: &Program, profile: &Profile) -> (Scenario, Arc<Setup>) {
    let link = profile.link(Distance::Local);
    let value = link.eager_limit.saturating_sub(link.header_size).max(8).to_string();
    let source = Source::new("random.toml", program.to_string()).unwrap();
    let scenario = Scenario::parse(&source, &[Override::Param { name: "limit".into(), value }]).unwrap();
    (scenario, Arc::new(Setup::new(profile.clone(), program.0.len() as u32)))
}

/// What MPI allows. A program with a great many states is passed over: it tests no more, and takes far longer.
fn allowed(program: &Program) -> Result<Behaviours, TestCaseError> {
    enumerate(program, 1000).ok_or_else(|| TestCaseError::reject("too large"))
}

/// Whether a search that does not trust the engine is short, even if the program is mostly collectives.
fn is_small(program: &Program) -> bool {
    program.0.len() * program.0.iter().map(Vec::len).sum::<usize>() <= 24
}

fn plain(outcome: &Outcome) -> Vec<Vec<usize>> {
    outcome.iter().map(|sources| sources.iter().map(|source| source.index()).collect()).collect()
}

impl Behaviours {
    fn is_clean(&self) -> bool {
        !self.can_deadlock && !self.can_leak && !self.can_misuse
    }

    fn allows(&self, property: Property) -> bool {
        match property {
            Property::Deadlock => self.can_deadlock,
            Property::Leak => self.can_leak,
            Property::Usage => self.can_misuse,
            _ => false,
        }
    }

    /// What a tool found must be among these.
    fn cover(
        &self,
        violation: Option<&Violation>,
        outcomes: &[Outcome],
        who: &str,
    ) -> Result<(), TestCaseError> {
        prop_assert!(
            violation.is_none_or(|v| self.allows(v.property)),
            "{who}: {violation:?}\nMPI allows {self:?}"
        );
        for outcome in outcomes.iter().map(plain) {
            prop_assert!(self.outcomes.contains(&outcome), "{who}: {outcome:?}\nMPI allows {self:?}");
        }
        Ok(())
    }
}

/// Which reductions a search uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Effort {
    Unreduced,
    /// Those that assume nothing of the engine.
    Reduced,
    /// All of them, however small the search is.
    Trusting,
}

/// The violation, if any, and the outcomes if they are asked for. A search that is too long rejects the program.
fn search(
    program: &Program,
    profile: &Profile,
    effort: Effort,
    outcomes: bool,
) -> Result<(Option<Violation>, Vec<Outcome>), TestCaseError> {
    let (scenario, setup) = load(program, profile);
    let options = check::Options {
        reduce: effort != Effort::Unreduced,
        trust_after: (effort == Effort::Trusting).then_some(0),
        outcomes,
        threads: 1,
        max_states: Some(50_000),
        ..check::Options::default()
    };
    let report = check::check(&scenario, &setup, &options).unwrap();
    let violation = match report.verdict {
        check::Verdict::Incomplete { .. } => return Err(TestCaseError::reject("too large")),
        _ if outcomes && !report.outcomes_whole => return Err(TestCaseError::reject("too large")),
        check::Verdict::Holds => None,
        check::Verdict::Violated(found) => {
            let mut steps = found.schedule.prefix.iter().chain(&found.schedule.cycle).cloned();
            let again = sim::repeat(&scenario, &setup, None, false, &mut steps, &mut ()).unwrap();
            let same = again.verdict.as_ref().is_none_or(|verdict| {
                matches!(verdict, sim::Verdict::Violated(it) if it.property == found.violation.property)
            });
            assert!(again.refused.is_none() && same, "{found:?} replays as {again:?}");
            Some(found.violation)
        }
    };
    Ok((violation, report.outcomes.unwrap_or_default()))
}

/// The outcomes must be equal even if other paths hang. A search that lists none takes other short cuts.
fn portable_is_exact(program: &Program, effort: Effort) -> Result<Behaviours, TestCaseError> {
    let (allowed, portable) = (allowed(program)?, Profile::builtin("portable").unwrap());
    for listing in [true, false] {
        let (violation, outcomes) = search(program, &portable, effort, listing)?;
        allowed.cover(violation.as_ref(), &outcomes, "check")?;
        prop_assert_eq!(violation.is_none(), allowed.is_clean(), "MPI allows {:?}", allowed);
        if listing {
            prop_assert_eq!(&outcomes.iter().map(plain).collect::<BTreeSet<_>>(), &allowed.outcomes);
        }
    }
    Ok(allowed)
}

/// Also makes sure that the sample is not trivial.
fn portable_is_exact_on(count: u32, dialect: Dialect, effort: Effort) {
    let (racy, hanging) = (Cell::new(0), Cell::new(0));
    for_programs(count, dialect, |program| {
        let allowed = portable_is_exact(program, effort)?;
        racy.update(|racy| racy + u32::from(allowed.outcomes.len() > 1));
        hanging.update(|hanging| hanging + u32::from(allowed.can_deadlock));
        Ok(())
    });
    let sample = format!("{} have several outcomes, and {} can hang", racy.get(), hanging.get());
    assert!(racy.get() > count / 10 && hanging.get() > count / 20, "only {sample}");
    println!("{sample}");
}

#[test]
fn portable_allows_exactly_what_mpi_does_for_sends_and_receives() {
    portable_is_exact_on(100, Dialect::Basic, Effort::Trusting);
}

#[test]
fn portable_allows_exactly_what_mpi_does_for_every_call() {
    portable_is_exact_on(150, Dialect::Full, Effort::Trusting);
}

#[test]
fn portable_is_exact_without_trusting_the_engine_too() {
    portable_is_exact_on(100, Dialect::Full, Effort::Reduced);
}

#[test]
fn portable_is_exact_without_reductions_too() {
    portable_is_exact_on(50, Dialect::Full, Effort::Unreduced);
}

#[test]
fn portable_is_exact_for_every_collective_and_for_split_communicators() {
    portable_is_exact_on(100, Dialect::Collectives, Effort::Trusting);
}

#[test]
fn portable_is_exact_for_collectives_with_fewer_reductions_and_with_none() {
    for (count, effort) in [(25, Effort::Reduced), (12, Effort::Unreduced)] {
        for_programs(count, Dialect::Collectives, |program| {
            prop_assume!(is_small(program));
            portable_is_exact(program, effort).map(drop)
        });
    }
}

#[test]
fn every_profile_stays_within_what_mpi_allows() {
    profiles_stay_within_mpi(30, Dialect::Full);
    profiles_stay_within_mpi(12, Dialect::Collectives);
}

fn profiles_stay_within_mpi(count: u32, dialect: Dialect) {
    let profiles = profiles();
    for_programs(count, dialect, |program| {
        prop_assume!(dialect != Dialect::Collectives || is_small(program));
        let allowed = allowed(program)?;
        profiles.iter().try_for_each(|(name, profile)| {
            let (violation, outcomes) = search(program, profile, Effort::Reduced, true)?;
            prop_assert!(violation.is_some() || !outcomes.is_empty(), "{name} holds with no outcome");
            allowed.cover(violation.as_ref(), &outcomes, name)
        })
    });
}

#[test]
fn every_simulated_run_stays_within_what_mpi_allows() {
    simulated_runs_stay_within_mpi(50, Dialect::Full);
    simulated_runs_stay_within_mpi(25, Dialect::Collectives);
}

fn simulated_runs_stay_within_mpi(count: u32, dialect: Dialect) {
    let profiles = profiles();
    for_programs(count, dialect, |program| {
        let allowed = allowed(program)?;
        for (name, profile) in &profiles {
            let (scenario, setup) = load(program, profile);
            let schedules = sim::Schedule::ALL.into_iter().chain([sim::Schedule::Adversarial; 3]);
            for (seed, schedule) in (0..).zip(schedules) {
                let options =
                    sim::Options { seed, schedule: Some(schedule), outcomes: true, ..Default::default() };
                let report = sim::simulate(&scenario, &setup, &options, &mut ()).unwrap();
                let who = format!("{name}, seed {seed}, {schedule}");
                match report.verdict {
                    sim::Verdict::Passed => allowed.cover(None, &[report.outcome.unwrap()], &who)?,
                    sim::Verdict::Violated(violation) => allowed.cover(Some(&violation), &[], &who)?,
                    sim::Verdict::Incomplete(limit) => panic!("{who}: {limit}"),
                }
            }
        }
        Ok(())
    });
}

#[test]
fn every_real_run_stays_within_what_mpi_allows() {
    real_runs_stay_within_mpi(12, Dialect::Full);
    real_runs_stay_within_mpi(6, Dialect::Collectives);
}

fn real_runs_stay_within_mpi(count: u32, dialect: Dialect) {
    let scratch = Scratch::new();
    for_programs(count, dialect, |program| {
        let allowed = allowed(program)?;
        // A real deadlock takes a while to be sure of.
        prop_assume!(allowed.is_clean());
        scratch.write("random.toml", &program.to_string());
        for options in ["--transport shm", "--transport shm --profile openmpi-1.3-sm", "--transport tcp"] {
            let report =
                scratch.rendez(&format!("run random.toml --outcomes --json {options}")).exits(0).json();
            allowed.cover(None, &[serde_json::from_value(report["matches"].clone()).unwrap()], options)?;
        }
        Ok(())
    });
}

fn send(to: usize, tag: u8, mode: Mode) -> Transfer {
    Transfer::Send(Message { to, tag, comm: Comm::WORLD, mode, size: "8", value: 0 })
}

fn recv(from: Option<usize>, tag: u8) -> Transfer {
    Transfer::Recv(Filter { from, tag: Some(tag), comm: Comm::WORLD })
}

/// In each program rank 1's message has reached rank 0, whose wildcard is posted, before rank 2 sends. A
/// library that matches on arrival always gives the wildcard the first; MPI does not oblige it to.
#[test]
fn an_early_wildcard_may_take_a_message_sent_after_another_has_arrived() {
    use Statement::{Block, Start, Wait};
    const BARRIER: Statement = Block(Transfer::Join(Collective::Barrier, Comm::WORLD));
    let (wildcard, message) = (recv(None, 0), send(0, 0, Mode::Standard));
    let relayed = Program(vec![
        vec![
            Start(0, wildcard),
            Block(recv(Some(1), 1)),
            Block(send(2, 1, Mode::Standard)),
            Wait(0),
            Block(wildcard),
        ],
        vec![Start(0, message), Block(send(0, 1, Mode::Standard)), Wait(0)],
        vec![Block(recv(Some(0), 1)), Block(message)],
    ]);
    let crooked_barrier = Program(vec![
        vec![Start(0, wildcard), BARRIER, Block(wildcard), Wait(0)],
        vec![Start(0, message), BARRIER, Wait(0)],
        vec![BARRIER, Block(message)],
    ]);
    for program in [&relayed, &crooked_barrier] {
        let allowed = portable_is_exact(program, Effort::Trusting).unwrap();
        assert_eq!(allowed.outcomes.iter().map(|outcome| outcome[0][0]).collect::<Vec<_>>(), [1, 2]);
    }
    let (violation, outcomes) =
        search(&relayed, &Profile::builtin("mpich-ucx").unwrap(), Effort::Reduced, true).unwrap();
    assert_eq!((violation, outcomes.iter().map(|outcome| outcome[0][0].0).collect()), (None, vec![1]));
}

/// Rank 0 may leave a broadcast of its own while an earlier collective still waits for rank 1. Only then can its
/// message reach rank 2's first wildcard before rank 1's does.
#[test]
fn a_collective_may_end_before_an_earlier_one_on_its_communicator() {
    use Statement::{Block, Start, Wait};
    let join = |collective| Transfer::Join(collective, Comm::WORLD);
    let later = Block(join(Collective::Bcast { root: 0 }));
    for earlier in [Collective::Bcast { root: 1 }, Collective::Allreduce, Collective::Gather { root: 0 }] {
        let (earlier, wildcard) = (Start(0, join(earlier)), Block(recv(None, 0)));
        let program = Program(vec![
            vec![earlier.clone(), later.clone(), Block(send(2, 0, Mode::Standard)), Wait(0)],
            vec![Block(send(2, 0, Mode::Synchronous)), earlier.clone(), later.clone(), Wait(0)],
            vec![wildcard.clone(), earlier, later.clone(), wildcard, Wait(0)],
        ]);
        assert_eq!(portable_is_exact(&program, Effort::Trusting).unwrap().outcomes.len(), 2);
    }
}

#[test]
fn a_probe_goes_on_waiting_if_its_message_is_cancelled() {
    let message = send(0, 0, Mode::Standard);
    let probe =
        Statement::Probe { filter: Filter { from: None, tag: None, comm: Comm::WORLD }, blocking: true };
    let program =
        Program(vec![vec![probe], vec![Statement::Start(0, message), Statement::Cancel(0, message)]]);
    assert!(portable_is_exact(&program, Effort::Reduced).unwrap().is_clean());
}

#[test]
fn the_enumeration_knows_the_standards_own_examples() {
    let exchange = |mode| {
        let rank = |peer| vec![Statement::Block(send(peer, 0, mode)), Statement::Block(recv(Some(peer), 0))];
        let found = allowed(&Program(vec![rank(1), rank(0)])).unwrap();
        (found.can_deadlock, found.outcomes.len())
    };
    assert_eq!(exchange(Mode::Buffered), (false, 1));
    assert_eq!(exchange(Mode::Standard), (true, 1), "it relies on buffering");
    assert_eq!(exchange(Mode::Synchronous), (true, 0));
}
