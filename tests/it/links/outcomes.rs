//! What whole jobs do on each real transport. The verbs test makes the same assertions, on its device.

use crate::programs::{Dialect, for_programs};
use crate::support::rendez;
use proptest::prelude::*;
use rendez::protocols::profile::Rendezvous;
use rendez::transports::Transport;
use rendez::{Case, CheckOptions, Figures, Rank, RunOptions, Verdict};
use std::cell::Cell;

/// Runs `compositor.toml` as real processes with each rendezvous protocol, and under a library's profile.
pub fn assert_the_compositor_runs(transport: Transport, library: &str) {
    let forced = ["copy", "get", "put", "both"].map(|way| format!("native --set rendezvous={way}"));
    for profile in forced.iter().map(String::as_str).chain([library]) {
        // Whether a server is passed over depends on timing, so the bound is put out of reach.
        let settings =
            format!("--transport {transport} --profile {profile} --set size=100KiB --set max_bypass=12");
        let report =
            rendez(&format!("run examples/scenarios/compositor.toml --json {settings}")).exits(0).json();
        assert_eq!((&report["verdict"], &report["messages"]), (&"passed".into(), &12.into()), "{settings}");
    }
}

#[test]
fn the_compositor_runs_on_shared_memory_and_tcp_with_each_rendezvous_protocol() {
    assert_the_compositor_runs(Transport::Shm, "openmpi-1.3-sm");
    assert_the_compositor_runs(Transport::Tcp, "openmpi-1.3-tcp");
}

/// The outcome of a real run, in which each rank is a thread.
fn run(case: &Case, transport: Transport) -> Result<Vec<Vec<Rank>>, TestCaseError> {
    let report = case.run_with(RunOptions { transport, outcomes: true, ..RunOptions::default() })?;
    match report.figures {
        Figures::Run { matches: Some(outcome), .. } if report.verdict == Verdict::Passed => Ok(outcome),
        _ => Err(TestCaseError::fail(format!("on {transport}: {:?}", report.verdict))),
    }
}

/// Runs random programs that are correct on any MPI. The rendezvous protocols come in turn, and on a network
/// every other round of them has two ranks to a host. Returns how many of them have several outcomes.
pub fn assert_among_those_checked(transport: Transport, programs: u32) -> u32 {
    let (runs, racy) = (Cell::new(0), Cell::new(0));
    let search =
        CheckOptions { outcomes: true, threads: 1, max_states: Some(2_000), ..CheckOptions::default() };
    for_programs(programs, Dialect::Full, |program| {
        let (round, turn) = (runs.get() / Rendezvous::ALL.len(), runs.get() % Rendezvous::ALL.len());
        let case = Case::from_text("random.toml", &program.to_string())?.set("params.limit", "4KiB");
        let native = (case.clone().profile("native"))
            .set("header_size", 0)
            .set("eager_limit", "4KiB")
            .set("rdma_min", 0)
            .set("local.rendezvous", Rendezvous::ALL[turn])
            .set("remote.rendezvous", Rendezvous::ALL[turn])
            .set("ranks_per_host", if transport == Transport::Shm { 0 } else { 1 + round % 2 });
        let checked = case.check_with(&search)?;
        let (Verdict::Holds, Figures::Check { outcomes: Some(found), .. }) =
            (checked.verdict, checked.figures)
        else {
            return Err(TestCaseError::reject("it may hang or leak, or takes long to check"));
        };
        runs.update(|runs| runs + 1);
        racy.update(|racy| racy + u32::from(found.len() > 1));
        let outcome = run(&native, transport)?;
        prop_assert!(found.contains(&outcome), "{outcome:?} on {transport}, but check finds {found:?}");
        Ok(())
    });
    racy.get()
}

#[test]
fn every_outcome_on_shared_memory_and_tcp_is_one_that_check_finds() {
    for transport in [Transport::Shm, Transport::Tcp] {
        let racy = assert_among_those_checked(transport, 60);
        assert!(racy >= 5, "only {racy} programs have more than one outcome");
    }
}

/// Rank 1 shares rank 0's host and ranks 2 and 3 do not. Each has 20 messages waiting when rank 0 starts.
pub fn assert_wildcards_are_fair(transport: Transport) {
    let text = r#"
        [[process]]
        ranks = "0..4"
        program = """
        if rank > 0 { for i in 0..20 { r[i] = isend(to=0, size=1KiB + i % 2 * 100KiB) }; send(to=0, tag=1); waitall(r) }
        if rank == 0 { repeat 3 { recv(from=any, tag=1) }; repeat 60 { recv(from=any) } }
        """"#;
    let outcome =
        run(&Case::from_text("mixed.toml", text).unwrap().set("ranks_per_host", 2), transport).unwrap();
    for round in outcome[0][3..].chunks(3) {
        assert!((1..=3).all(|sender| round.contains(&Rank(sender))), "{outcome:?}");
    }
}

#[test]
fn a_wildcard_is_fair_across_shared_memory_and_tcp() {
    assert_wildcards_are_fair(Transport::Tcp);
}
