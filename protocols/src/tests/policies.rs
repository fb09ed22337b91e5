//! Whom wildcards take.

use super::job::{Move, TestJob, encoded, profile};
use crate::{Input, Policy, Setup, Waiting};
use rendez_model::{Rank, Reader, Request, State, Writer};

/// A job in which rank 0 is about to run `receiver`, and holds everything that ranks 3, 2 and 1 sent, in
/// that order.
fn backlog(setup: Setup, sender: &str, receiver: &str) -> TestJob {
    let mut job = TestJob::with(setup, &[&format!("await(1); {receiver}"), sender, sender, sender]);
    let order = |chosen: &Move| match *chosen {
        Move::Deliver(from, ..) => 10 - from.0,
        _ => 0,
    };
    while let Some(chosen) = job.moves().into_iter().min_by_key(order) {
        job.make(chosen).unwrap();
    }
    job.signal(1);
    job
}

fn setup(matching: &str) -> Setup {
    Setup::new(profile(&format!("matching={matching} progress=background")), 4)
}

fn sources(mut job: TestJob) -> String {
    job.run(|_, moves| moves[0]).unwrap();
    job.world.monitors.outcome()[0].iter().map(Rank::to_string).collect()
}

fn served(matching: &str, sender: &str, receiver: &str) -> String {
    let live = sources(backlog(setup(matching), sender, receiver));
    assert_eq!(live, sources(backlog(setup(matching), sender, receiver).restoring()));
    live
}

#[test]
fn each_policy_serves_a_backlog_as_its_library_does() {
    // Eight messages each are past what is scanned, and so go through the index.
    for count in [3, 8] {
        let order = |matching| {
            served(
                matching,
                &format!("repeat {count} {{ send(to=0) }}"),
                &format!("repeat 3 * {count} {{ recv(from=any) }}"),
            )
        };
        let runs = |ranks: [&str; 3]| ranks.map(|rank| rank.repeat(count)).concat();
        assert_eq!(order("lowest-rank"), runs(["1", "2", "3"]));
        assert_eq!(order("arrival"), runs(["3", "2", "1"]));
        assert_eq!(order("round-robin"), "123".repeat(count));
        assert_eq!(order("fair"), "123".repeat(count));
    }
}

#[test]
fn one_tag_resets_round_robin_for_another_but_not_fair() {
    let sender = "repeat 3 { send(to=0, tag=0) }; if rank == 3 { repeat 3 { send(to=0, tag=1) } }";
    let receiver =
        "repeat 3 { recv(from=any, tag=0); recv(from=any, tag=1) }; repeat 6 { recv(from=any, tag=any) }";
    assert_eq!(served("round-robin", sender, receiver), "131313232323");
    assert_eq!(served("fair", sender, receiver), "132333123123");
}

#[test]
fn a_probe_moves_round_robin_on_but_not_fair() {
    let (sender, receiver) = ("repeat 2 { send(to=0) }", "repeat 6 { probe(from=any); recv(from=any) }");
    assert_eq!(served("round-robin", sender, receiver), "213213");
    assert_eq!(served("fair", sender, receiver), "123123");
    let by_name = "recv(from=any); probe(from=any); recv(from=3); repeat 4 { m = probe(from=any); recv(from=m.source) }";
    assert_eq!(served("fair", sender, by_name), "132312");
}

#[test]
fn fair_forgets_a_tag_that_nobody_waits_on() {
    let stored = |tag| {
        let mut job = backlog(
            setup("fair"),
            &format!("send(to=0, tag={tag})"),
            &format!("repeat 3 {{ recv(from=any, tag={tag}) }}"),
        );
        job.run(|_, moves| moves[0]).unwrap();
        encoded(&job.processes[0].engine)
    };
    assert_eq!(stored(1), stored(2));
}

#[test]
fn arrival_order_is_stored_only_for_a_policy_that_reads_it() {
    let stored = |matching, order: [u32; 2]| {
        let mut job = TestJob::with(setup(matching), &["", "send(to=0)", "send(to=0)", ""]);
        for rank in order.map(Rank) {
            [Move::Advance(rank), Move::Deliver(rank, Rank(0), 0)]
                .into_iter()
                .for_each(|m| job.make(m).unwrap());
        }
        encoded(&job.processes[0].engine)
    };
    assert_ne!(stored("arrival", [1, 2]), stored("arrival", [2, 1]));
    assert_eq!(stored("any", [1, 2]), stored("any", [2, 1]));
}

/// The matches on offer, as `request<source.nth`, once rank 0 has made all its calls.
fn legal(sender: &str, receiver: &str, limit: usize, from: u32) -> String {
    let mut job = backlog(setup("any"), sender, receiver);
    job.play(|chosen| matches!(chosen, Move::Advance(_)));
    let mut inputs = vec![Input::Release(Request(9))];
    job.processes[0].engine.inputs(&mut inputs, limit, Rank(from));
    let show = |input: &Input| match input {
        Input::Match { request, source, nth } => format!("{request}<{source}.{nth}"),
        _ => unreachable!("rank 0 sends nothing"),
    };
    inputs[1..].iter().map(show).collect::<Vec<_>>().join(" ")
}

#[test]
fn deferred_matches_obey_both_rules_of_order() {
    let sender = "send(to=0, tag=0); send(to=0, tag=1)";
    let receiver = "a = irecv(from=2, tag=0); b = irecv(from=any, tag=any); c = irecv(from=any, tag=1)";
    assert_eq!(legal(sender, receiver, 99, 0), "0<2.0 1<1.0 1<3.0");
    assert_eq!(
        legal(sender, "a = irecv(from=any, tag=1); b = irecv(from=3)", 99, 2),
        "0<2.0 0<3.0 0<1.0 1<3.0"
    );
    assert_eq!(legal(sender, receiver, 2, 0), "0<2.0 1<1.0");
}

#[test]
fn the_overtaking_hint_lifts_both_rules() {
    let plain = "repeat 2 { send(to=0) }";
    let hinted = "send(to=0); overtaking(allow=1); send(to=0); overtaking(allow=0); send(to=0)";
    let two = "a = irecv(from=1); b = irecv(from=1)";
    assert_eq!(legal(hinted, two, 99, 0), "0<1.0 0<1.1 1<1.1");
    assert_eq!(
        legal("overtaking(allow=1); send(to=0); overtaking(allow=0); send(to=0)", two, 99, 0),
        "0<1.0 0<1.1 1<1.0"
    );
    assert_eq!(
        legal(plain, "a = irecv(from=1); overtaking(allow=1); b = irecv(from=1)", 99, 0),
        "0<1.0 1<1.0 1<1.1"
    );
    let first_hinted = "overtaking(allow=1); a = irecv(from=1); overtaking(allow=0); x = irecv(from=2); b = irecv(from=1); c = irecv(from=1)";
    assert_eq!(legal(plain, first_hinted, 99, 0), "0<1.0 0<1.1 1<2.0 2<1.0");
}

#[test]
fn a_deferred_probe_may_report_any_message_that_no_receive_is_owed() {
    let mut job = backlog(
        setup("any"),
        "send(to=0)",
        "a = irecv(from=2); probe(from=any); recv(from=1); recv(from=3); wait(a)",
    )
    .choosing(&[1]);
    job.run(|_, moves| moves[0]).unwrap();
    assert!(job.world.log.join("\n").contains("0: choose Probe: 1 of 2\n0: finds rank 3"));
}

/// Takes the lowest sender or, by choice, the oldest.
struct Fickle;

impl State for Fickle {
    fn encode(&self, _: &mut Writer) {}
    fn decode(&mut self, _: &mut Reader<'_>) {}
}

impl Policy for Fickle {
    fn pick(&mut self, waiting: &mut dyn Waiting) -> Rank {
        if waiting.choose(2) == 0 { waiting.senders()[0] } else { waiting.oldest() }
    }
}

#[test]
fn a_users_policy_replaces_the_profiles() {
    let job =
        backlog(setup("any").with_policy(|| Box::new(Fickle)), "send(to=0)", "repeat 3 { recv(from=any) }");
    assert_eq!(sources(job.choosing(&[1, 0])), "312");
}

#[test]
fn a_probe_under_the_hint_may_report_a_later_message() {
    let programs = [
        "await(1); overtaking(allow=1); m = probe(from=1, tag=any); assert m.tag == 1",
        "send(to=0); send(to=0, tag=1)",
    ];
    let mut job = TestJob::new("matching=any progress=background", &programs).choosing(&[1]);
    job.play(|_| true);
    job.signal(1);
    job.play(|_| true);
    assert!(job.world.log.join("\n").contains("0: choose Probe: 1 of 2\n0: finds rank 1"));
}

#[test]
fn only_a_wildcard_counts_as_a_step_of_the_policy() {
    let reached = |receiver| {
        let mut job = backlog(setup("fair"), "send(to=0)", receiver);
        job.play(|_| true);
        job.world.steps.contains(&crate::Step::Wildcard)
    };
    assert_eq!(["recv(from=any)", "recv(from=2)"].map(reached), [true, false]);
}
