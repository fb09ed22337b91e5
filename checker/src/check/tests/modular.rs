//! Modular proofs: what they decide, and that they give up on whatever breaks a property.

use super::*;
use crate::check::modular::proof::prove;
use crate::check::modular::result::GaveUp;
use crate::check::{Depth, Progress, Reduction};

const LONG: &str = "size=64KiB";

/// The number of states in a proof that runs alone, or why it gave up.
fn proof(case: &Case) -> Result<u64, GaveUp> {
    let (setup, options) = (case.setup(), Options::default());
    prove(System::new(&case.scenario, &setup, &options), &mut || true).map(|proof| proof.states)
}

fn ring(ranks: u32) -> Case {
    let program = format!(
        "repeat 3 {{ r = isend(to=(rank + 1) % ranks, {LONG}); recv(from=(rank - 1) % ranks); wait(r) }}"
    );
    Case::of_groups("", [(format!("0..{ranks}"), &*program)].into_iter()).on("openmpi-5-sm")
}

fn fan_in(senders: &str, matching: &str) -> Case {
    Case::example("scenarios/fanin", &[("senders", senders)]).set(&format!("matching={matching}"))
}

#[test]
fn a_ring_costs_the_same_for_each_rank_with_gets_puts_and_full_links() {
    for settings in ["rendezvous=copy", "rendezvous=get", "rendezvous=put", "rendezvous=copy descriptors=1"] {
        let [few, many] = [4, 12].map(|ranks| proof(&ring(ranks).set(settings)).expect(settings));
        assert_eq!(many, 3 * few, "{settings}");
    }
}

#[test]
fn a_receiver_s_states_do_not_multiply_with_the_senders_that_may_be_waiting() {
    for matching in ["lowest-rank", "arrival"] {
        let [two, four] = ["2", "4"].map(|senders| proof(&fan_in(senders, matching)).unwrap());
        assert!(four <= 4 * two, "{matching}: {two}, {four}");
    }
}

#[test]
fn a_large_search_ends_with_the_proof_and_the_same_report_on_any_number_of_threads() {
    let [one, three] = [1, 3].map(|threads| {
        let options = Options { threads, trust_after: None, modular_after: Some(500), ..Options::default() };
        let report = ring(30).with(options);
        let (bytes, elapsed) = Default::default();
        SearchResult { covered: Progress { bytes, elapsed, ..report.covered }, ..report }
    });
    assert_eq!((&one.verdict, &one.reductions[..]), (&Verdict::Holds, &[Reduction::Modular][..]));
    assert_eq!(one, three);
}

#[test]
fn the_proof_gives_up_on_each_kind_of_violation() {
    let poll = "loop { m = iprobe(from=1); if m.found { break } }; recv(from=1)";
    let cases: [(&[&str], _); 7] = [
        (&["recv(from=1); send(to=1)", "recv(from=0); send(to=0)"], GaveUp::MayDeadlock),
        (&["recv(from=any); recv(from=1)", "send(to=0)", "send(to=0)"], GaveUp::MayDeadlock),
        (&[poll, "compute(1us)"], GaveUp::MayDeadlock),
        (
            &["m = recv(from=any); recv(from=any); assert m.source == 1", "send(to=0)", "send(to=0)"],
            GaveUp::MayFail,
        ),
        (&["recv(from=any)", "send(to=0)", "send(to=0)"], GaveUp::MayFail),
        (&["loop { r = irecv(from=1); cancel(r); wait(r) }", "compute(1us)"], GaveUp::MayCycle),
        (&["rsend(to=1)", "recv(from=0)"], GaveUp::Unsupported),
    ];
    for (programs, reason) in cases {
        for matching in ["matching=lowest-rank", "matching=arrival"] {
            let case = Case::of(programs).on("openmpi-1.3-sm").set(matching);
            assert_eq!(proof(&case), Err(reason), "{matching}: {programs:?}");
            assert!(case.breaks().is_some(), "{matching}: {programs:?}");
        }
    }
    assert!(proof(&Case::of(&[poll, "send(to=0)"]).on("openmpi-1.3-sm")).is_ok());
}

#[test]
fn a_deadlock_that_takes_one_set_of_waiting_senders_among_many_is_not_missed() {
    // Rank 4's message is taken first only if it alone has arrived.
    let server = "recv(from=4, tag=1); m = recv(from=any); n = recv(from=any); repeat 2 { recv(from=any) }; \
                  if m.source == 4 && n.source == 2 { recv(from=1) }";
    let client = "if rank == 4 { send(to=0, tag=1) }; send(to=0)";
    let case = Case::serving(server, 4, client).on("openmpi-1.3-sm");
    assert_eq!((proof(&case), case.breaks()), (Err(GaveUp::MayDeadlock), Some(Property::Deadlock)));
}

#[test]
fn a_program_that_relies_on_the_order_of_arrival_is_proved_under_that_order() {
    let server = "m = probe(from=any); recv(from=1, tag=1); recv(from=2, tag=1); \
                  n = recv(from=any); assert m.source == n.source; recv(from=any)";
    let case = Case::serving(server, 2, "send(to=0); send(to=0, tag=1)").on("openmpi-1.3-sm");
    assert_eq!(proof(&case), Err(GaveUp::MayFail));
    assert!(proof(&case.set("matching=arrival")).is_ok());
}

#[test]
fn a_loop_that_only_another_order_of_arrival_would_leave_is_not_proved() {
    let server = "recv(from=1, tag=2); recv(from=2, tag=2); \
                  loop { m = probe(from=any, tag=1); if m.source == 1 { break } }; recv(from=1, tag=1); recv(from=2, tag=1)";
    let case = Case::serving(server, 2, "send(to=0, tag=1); send(to=0, tag=2)").on("mpich-ucx");
    assert_eq!((proof(&case), case.breaks()), (Err(GaveUp::MayDeadlock), Some(Property::Deadlock)));
}

#[test]
fn a_step_that_only_the_proof_came_to_is_not_called_unreached() {
    let program = format!(
        "repeat 10 {{ r = isend(to=(rank + 1) % ranks, {LONG}); recv(from=(rank - 1) % ranks); wait(r) }}; \
         if rank == 0 {{ send(to=1, size=8200) }}; if rank == 1 {{ recv(from=0) }}"
    );
    let case = Case::of_groups("", [("0..20".to_owned(), &*program)].into_iter()).on("mpich-ucx");
    let report = case.with(Options { trust_after: None, modular_after: Some(500), ..Options::default() });
    assert_eq!(report.reductions, [Reduction::Modular]);
    assert!(!report.unreached.contains(&rendez_protocols::Step::EagerInOtherVersions));
}

#[test]
fn a_bypass_that_only_the_proof_allows_leaves_the_bound_vacuous() {
    // Rank 2 sends only once rank 1's message has been taken, which rank 0's channels do not show.
    let programs = ["repeat 2 { recv(from=any) }", "ssend(to=0); send(to=2)", "recv(from=1); send(to=0)"];
    let case = Case::asking("max_bypass = 1", &programs).on("openmpi-1.3-sm");
    assert_eq!(case.with(proving()).vacuous, case.unreduced().vacuous);
}

#[test]
fn an_incomplete_search_is_complete_to_the_depth_that_it_names() {
    let case = Case::of(&["repeat 3 { ssend(to=1) }; assert rank == 1", "repeat 3 { recv(from=0) }"]);
    let SearchResult { verdict: Verdict::Violated(shortest), covered, .. } = case.unreduced() else {
        panic!()
    };
    let depths = (1..covered.states).filter_map(|most| {
        case.with(Options { reduce: false, max_states: Some(most), ..Options::default() }).complete_to
    });
    let deepest = depths.map(|depth| if let Depth::EveryRun(depth) = depth { depth } else { u64::MAX }).max();
    assert!((1..shortest.schedule.prefix.len() as u64).contains(&deepest.unwrap()), "{deepest:?}");
    let reduced = ring(6).set("rendezvous=copy").with(Options {
        max_states: Some(200),
        trust_after: None,
        ..Options::default()
    });
    assert!(matches!(reduced.complete_to, Some(Depth::Reduced(1..))), "{:?}", reduced.complete_to);
}
