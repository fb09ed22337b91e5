//! Searches that do not end.

use super::*;
use crate::check::Limit;
use std::{sync::atomic::AtomicBool, time::Duration};

#[track_caller]
fn cut_short(case: &Case, options: Options) -> (Limit, String) {
    match case.with(options).verdict {
        Verdict::Incomplete { limit, longest } => (limit, longest.map_or(String::new(), |queue| queue.name)),
        other => panic!("{other:?}"),
    }
}

#[test]
fn each_budget_ends_the_search_as_incomplete() {
    let case = Case::example("scenarios/fanin", &[]);
    let full = || Options { reduce: false, ..Options::default() };
    let cases = [
        (Options { max_states: Some(100), ..full() }, Limit::States(100)),
        (Options { max_memory: Some(50_000), ..full() }, Limit::Memory(50_000)),
        (Options { max_time: Some(Duration::ZERO), ..full() }, Limit::Time(Duration::ZERO)),
        (Options { interrupt: Some(Arc::new(AtomicBool::new(true))), ..full() }, Limit::Interrupt),
    ];
    for (options, limit) in cases {
        assert_eq!(cut_short(&case, options).0, limit);
    }
}

#[test]
fn a_flood_is_named_by_its_queue() {
    let flood = "loop { send(to=0) }";
    let case = Case::of(&["loop { recv(from=any) }", flood, flood, flood]).on("openmpi-1.3-sm");
    let (limit, queue) = cut_short(&case, Options::default());
    assert_eq!(limit, Limit::Queue(256));
    assert!(queue.contains("rank 0"), "{queue}");
}

#[test]
fn a_violation_is_still_found_beside_a_flood() {
    let flood = "loop { send(to=0) }";
    let judge = "repeat 3 { m = recv(from=any); assert m.source == 1 }; loop { recv(from=any) }";
    assert_eq!(Case::of(&[judge, flood, flood]).on("openmpi-1.3-sm").settled(), Some(Property::Assertion));
}

#[test]
fn a_choice_too_wide_to_list_is_never_taken_for_covered() {
    let case = Case::of(&["x = choose(0..100000); assert x != 99999"]);
    assert!(matches!(cut_short(&case, Options::default()).0, Limit::Branches(_)));
}

#[test]
fn a_ring_too_large_to_search_still_shows_its_deadlock() {
    let program = "send(to=(rank + 1) % ranks); recv(from=(rank + ranks - 1) % ranks)";
    for trust_after in [None, Some(0)] {
        let report = Case::of(&[program; 40]).with(Options { trust_after, ..Options::default() });
        assert_eq!(report.verdict.property(), Some(Property::Deadlock));
    }
}

#[test]
fn one_step_that_sends_without_end_is_cut_short() {
    let case = Case::of(&["send(to=1, size=128GiB)", "recv(from=0, size=128GiB)"]).on("openmpi-5-sm");
    let (case, time) = (case.set("rendezvous=copy fragment_size=64 window=0"), Duration::from_millis(50));
    for reduce in [true, false] {
        assert_eq!(
            cut_short(&case, Options { reduce, max_time: Some(time), ..Options::default() }).0,
            Limit::Time(time)
        );
    }
}
