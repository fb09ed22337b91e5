//! Each property that a finite run can break, with a case that breaks it and one that does not.

use super::*;
use crate::node::{Backlog, LinkModel};
use rendez_model::{Rank, StopKind};
use rendez_protocols::{Step, link::Header};

#[test]
fn an_unbuffered_send_is_blamed_for_the_deadlock() {
    insta::assert_snapshot!(Case::example("scenarios/head-to-head", &[]).told(), @r"
    deadlock: ranks 0 and 1 wait for each other
    note: rank 0 waits for rank 1 to receive its message (tag 0, 1024 bytes) [send(to=1 - rank, size=size)]
    note: rank 1 waits for rank 0 to receive its message (tag 0, 1024 bytes) [send(to=1 - rank, size=size)]
    story: rank 0 made a send that was not buffered [send(to=1 - rank, size=size)]
    story: rank 1 made a send that was not buffered [send(to=1 - rank, size=size)]
    ");
}

#[test]
fn head_to_head_hangs_one_byte_past_the_eager_limit() {
    let at = |size| Case::example("scenarios/head-to-head", &[("size", size)]).on("openmpi-1.3-sm").breaks();
    assert_eq!([at("4024"), at("4025")], [None, Some(Property::Deadlock)]);
}

#[test]
fn a_failed_assertion_comes_with_the_matches_that_led_to_it() {
    insta::assert_snapshot!(Case::example("scenarios/next-round", &[]).told(), @r"
    assertion: rank 0: `m.value == round` is false: m.value is 1, round is 0
    note: rank 0 stops here [assert m.value == round]
    story: rank 0 matched a wildcard with rank 1's message (2 times) [m = recv(from=any, tag=7)]
    ");
}

#[test]
fn the_compositor_is_unfair_unless_it_matches_in_turn() {
    let compositor = || Case::example("scenarios/compositor", &[("servers", "2"), ("frames", "3")]);
    assert_eq!(compositor().breaks(), Some(Property::Bypass));
    assert_eq!(compositor().set("matching=round-robin").breaks(), None);
}

#[test]
fn each_mistake_breaks_its_own_property() {
    use Property::*;
    let cases: [(&[&str], _); 9] = [
        (&["bsend(to=1)", "compute(1)"], Some(Leak)),
        (&["r = irecv(from=1)", "send(to=0)"], Some(Leak)),
        (&["send(to=1, size=9)", "recv(from=0, size=8)"], Some(Truncation)),
        (&["barrier()", "allreduce(value=1)"], Some(Mismatch)),
        (&["rsend(to=1)", "recv(from=0)"], Some(Usage)),
        (&["await(0); rsend(to=1)", "r = irecv(from=0); signal(0); wait(r)"], None),
        (&["x = choose(0..3); assert x != 2"], Some(Assertion)),
        (&["await(0); send(to=1)", "recv(from=0); signal(0)"], Some(Deadlock)),
        (&["r = isend(to=0, value=3); m = recv(from=0); wait(r); assert m.value == 3"], None),
    ];
    for (programs, expected) in cases {
        assert_eq!(Case::of(programs).breaks(), expected, "{programs:?}");
    }
}

#[test]
fn a_mistake_in_the_program_is_an_error_and_not_a_verdict() {
    let case = Case::of(&["x = choose(0..2); y = 1 / x"]);
    assert_eq!(check(&case.scenario, &case.setup(), &Options::default()).unwrap_err().kind, StopKind::Error);
}

const GATHER: [&str; 3] = ["repeat 2 { recv(from=any) }", "send(to=0)", "send(to=0)"];

#[test]
fn outcomes_are_listed_and_two_are_a_race() {
    let outcomes = Case::of(&GATHER).with(Options { outcomes: true, ..Options::default() }).outcomes.unwrap();
    let order = |sources: [u32; 2]| vec![sources.map(Rank).to_vec(), vec![], vec![]];
    assert_eq!(outcomes, [order([1, 2]), order([2, 1])]);
    insta::assert_snapshot!(Case::asking("deterministic = true", &GATHER).told(), @r"
    race: the program can finish in more than one way
    note: rank 0 receives from 2, 1 in this run, and from 1, 2 in another
    story: rank 1 had its send buffered [send(to=0)]
    story: rank 0 matched a wildcard with rank 2's message [recv(from=any)]
    story: rank 2 had its send buffered [send(to=0)]
    story: rank 0 matched a wildcard with rank 1's message [recv(from=any)]
    ");
    let named = ["recv(from=1); recv(from=any)", GATHER[1], GATHER[2]];
    assert_eq!(Case::asking("deterministic = true", &named).breaks(), None);
}

#[test]
fn a_property_that_nothing_tests_is_vacuous() {
    let vacuous = |programs| Case::asking("max_bypass = 1", programs).unreduced().vacuous;
    assert_eq!(vacuous(&["recv(from=any)", "send(to=0)"]), [Property::Bypass]);
    assert_eq!(vacuous(&GATHER), []);
}

#[test]
fn every_way_of_moving_bytes_holds_and_is_reached() {
    let swap = "a = isend(to=1 - rank, size=40KiB); b = isend(to=1 - rank); recv(from=any); recv(from=any); wait(a); wait(b)";
    let cases = [
        ("rendezvous=get", Step::Get),
        ("rendezvous=put", Step::Put),
        ("rendezvous=get failed_registration=1", Step::RegistrationFailed),
        ("late_completion=true", Step::InPlace),
        ("link_full=1", Step::Parked),
        ("descriptors=1", Step::Parked),
        ("rails=2", Step::Early),
        ("ranks_per_host=1 remote.offload=true", Step::LinkMatched),
    ];
    let plain = || Case::of(&[swap, swap]).on("openmpi-1.3-sm");
    let unreached = plain().unreduced().unreached;
    for (settings, step) in cases {
        let case = plain().set(settings);
        assert_eq!(case.breaks(), None, "{settings}");
        assert!(unreached.contains(&step) && !case.unreduced().unreached.contains(&step), "{settings}");
    }
}

#[test]
fn a_link_that_matches_by_itself_reports_its_matches_in_order() {
    let receiver = "a = irecv(from=any); b = irecv(from=any); wait(b); wait(a)";
    let case = Case::of(&[receiver, "send(to=0)", "send(to=0)"]).on("mpich-ucx");
    assert_eq!(case.set("ranks_per_host=1 remote.offload=true").breaks(), None);
}

#[derive(Debug)]
struct Reordering;

impl LinkModel for Reordering {
    fn may_overtake(&self, _: &Backlog<'_>, _: usize) -> bool {
        true
    }
}

#[derive(Debug)]
struct OneSlot;

impl LinkModel for OneSlot {
    fn refuses(&self, backlog: &Backlog<'_>, _: &Header, _: u64) -> bool {
        !backlog.packets.is_empty()
    }
}

#[test]
fn a_link_that_reorders_breaks_the_order_of_messages() {
    let case = Case::of(&["send(to=1, size=8); send(to=1, size=16)", "repeat 2 { recv(from=0) }"])
        .on("openmpi-1.3-sm");
    let with = |link| case.with(Options { link: Some(link), ..Options::default() });
    assert_eq!(with(Arc::new(Reordering)).verdict.property(), Some(Property::Ordering));
    let narrow = with(Arc::new(OneSlot));
    assert!(narrow.verdict == Verdict::Holds && !narrow.unreached.contains(&Step::Parked));
}

#[test]
fn outcomes_are_listed_in_full_past_a_violation() {
    let hasty = ["m = recv(from=any); assert m.source == 2; recv(from=any)", GATHER[1], GATHER[2]];
    let report = Case::of(&hasty).with(Options { outcomes: true, ..Options::default() });
    assert_eq!((report.verdict.property(), report.outcomes_whole), (Some(Property::Assertion), true));
    assert_eq!(report.outcomes.unwrap(), [[vec![Rank(2), Rank(1)], vec![], vec![]]]);
}
