//! Each mechanism, as the orders that it gives.

use super::job::{Move, TestJob};
use crate::Input;
use insta::assert_snapshot;

/// Rank 0 runs this, and rank 1 receives so many messages.
fn sending(settings: &str, program: &str, messages: u32) -> TestJob {
    TestJob::new(settings, &[program, &format!("repeat {messages} {{ recv(from=0, tag=any) }}")])
}

/// Later lanes go first, and a receiver takes all that has come before it returns.
fn overtaking(chosen: &Move) -> i32 {
    match *chosen {
        Move::Advance(rank) if rank.0 == 0 => -1000,
        Move::Deliver(_, _, lane) => -1 - i32::from(lane),
        _ => 0,
    }
}

#[test]
fn the_eager_limit_counts_the_header() {
    assert_snapshot!(sending("", "send(to=1, size=16); send(to=1, size=17); send(to=1, size=0)", 3).story());
}

#[test]
fn a_synchronous_send_waits_for_its_receive_however_short_it_is() {
    assert_snapshot!(
        sending("first_fragment=4", "ssend(to=1, size=4); ssend(to=1, size=8); ssend(to=1, size=0)", 3)
            .story()
    );
}

#[test]
fn lent_fragments_open_the_pipeline_as_the_link_finishes_them() {
    assert_snapshot!(sending("in_place_min=32", "send(to=1, size=143)", 1).story());
}

#[test]
fn acknowledged_fragments_open_the_pipeline_as_they_arrive() {
    assert_snapshot!(sending("acknowledge=fragment", "send(to=1, size=100)", 1).story());
}

#[test]
fn a_truncated_message_stops_at_the_room() {
    let story = |settings, room| {
        let mut job =
            TestJob::new(settings, &["send(to=1, size=100)", &format!("recv(from=0, size={room})")]);
        // The monitor objects at the match; the engine goes on, as it does for a program that handles errors.
        job.play(|_| true);
        job.world.log.join("\n")
    };
    assert_snapshot!([story("", 0), story("", 8), story("rendezvous=get", 40)].join("\n\n"));
}

#[test]
fn a_get_is_pipelined_and_ends_with_one_fin() {
    let settings = "rendezvous=get rdma_size=40 rdma_min=100 ranks_per_host=1";
    assert_snapshot!(sending(settings, "send(to=1, size=100); send(to=1, size=99)", 2).story());
}

#[test]
fn puts_are_pipelined_and_each_has_a_fin() {
    assert_snapshot!(
        sending("rendezvous=put rdma_size=40", "send(to=1, size=100); ssend(to=1, size=0)", 2).story()
    );
}

#[test]
fn both_sides_copy_half_of_a_message() {
    assert_snapshot!(sending("rendezvous=both", "send(to=1, size=200); send(to=1, size=40)", 2).story());
}

#[test]
fn a_failed_registration_on_either_side_falls_back_to_fragments() {
    let job = sending("rendezvous=get faults.failed_registration=1", "repeat 2 { send(to=1, size=40) }", 2);
    assert_snapshot!(job.choosing(&[1, 1]).story());
}

#[test]
fn registrations_are_reused_evicted_and_dropped_with_their_memory() {
    let program = "send(to=1, size=40, buffer=1); send(to=1, size=30, buffer=1); send(to=1, size=40, buffer=2)
        send(to=1, size=40, buffer=1); send(to=1, size=40, buffer=3); send(to=1, size=50, buffer=3)
        unmap(2); unmap(4); send(to=1, size=40, buffer=3); unmap(3); send(to=1, size=40, buffer=3); bsend(to=1, size=40)";
    let story = sending("rendezvous=get registration_cache=2", program, 9).story();
    let told = |line: &&str| line.starts_with("0: ") && (line.contains("register") || line.contains("RGET"));
    assert_snapshot!(story.lines().filter(told).collect::<Vec<_>>().join("\n"));
}

#[test]
fn a_sender_without_credit_falls_back_to_rendezvous() {
    assert_snapshot!(
        sending("credits=48", "repeat 4 { send(to=1, size=16) }; send(to=1, size=0)", 5).story()
    );
}

#[test]
fn a_closed_window_holds_packets_until_a_grant() {
    assert_snapshot!(
        sending("window=4", "for i in 0..6 { r[i] = isend(to=1, size=0) }; waitall(r)", 6).story()
    );
}

#[test]
fn new_sends_queue_behind_a_refused_one_and_a_buffered_one_is_copied() {
    let job = sending("faults.link_full=2", "a = isend(to=1, tag=1); bsend(to=1, tag=2); wait(a)", 2);
    assert_snapshot!(job.choosing(&[1, 1]).story());
}

#[test]
fn rails_are_put_back_in_order_across_the_wrap() {
    let program = "for i in 0..5 { send(to=1, tag=i) }; send(to=1, tag=5, size=90)";
    assert_snapshot!(sending("rails=3 sequence_bits=2", program, 6).story_by(overtaking));
}

#[test]
fn the_overtaking_hint_skips_resequencing() {
    let program = "overtaking(allow=1); send(to=1, tag=0); send(to=1, tag=1); overtaking(allow=0); send(to=1, tag=2); send(to=1, tag=3)";
    assert_snapshot!(sending("rails=2", program, 4).story_by(overtaking));
}

#[test]
fn a_private_ring_is_read_only_after_the_shared_queue() {
    assert_snapshot!(
        sending("promote_after=2", "for i in 0..4 { send(to=1, tag=i) }", 4).story_by(overtaking)
    );
}

#[test]
fn a_message_from_this_host_waits_when_the_link_has_taken_its_wildcard() {
    let receiver = "a = irecv(from=any); b = irecv(from=any); c = irecv(from=1); d = irecv(from=2, tag=any); signal(1); signal(1); waitall(a, b, c, d)";
    let programs = [receiver, "await(1); send(to=0); send(to=0)", "await(1); send(to=0); send(to=0, tag=9)"];
    assert_snapshot!(TestJob::new("ranks_per_host=2 remote.offload=true", &programs).story());
}

#[test]
fn a_cancel_takes_back_only_what_is_unmatched() {
    let sender =
        "a = issend(to=1); b = issend(to=1); c = issend(to=1); cancel(b); m = wait(b); assert m.cancelled
        signal(1); wait(a); wait(c); d = issend(to=1); cancel(d); m = wait(d); assert !m.cancelled";
    let receiver = "x = irecv(from=0, tag=5); cancel(x); m = wait(x); assert m.cancelled; probe(from=0); await(1); repeat 3 { recv(from=0) }";
    assert_snapshot!(TestJob::new("progress=background", &[sender, receiver]).story());
}

#[test]
fn a_library_may_ignore_the_cancel_of_a_send() {
    let programs = ["a = issend(to=1); cancel(a); wait(a)", ""];
    let ends = |settings, answers| {
        TestJob::new(settings, &programs).choosing(answers).story().lines().last().unwrap().to_owned()
    };
    assert_eq!(ends("cancel_send=ignore", &[]), "deadlock");
    assert_eq!(ends("cancel_send=any", &[1]), "deadlock");
    assert_eq!(ends("cancel_send=any", &[0]), "0: returns r0");
    assert_eq!(ends("cancel_send=attempt", &[1]), "0: returns r0");
}

#[test]
fn buffering_decides_whether_a_head_to_head_exchange_ends() {
    let ends = |settings, size| {
        let program = format!("send(to=1 - rank, size={size}); recv(from=1 - rank)");
        TestJob::new(settings, &[&program, &program]).run(|_, moves| moves[0]).is_ok()
    };
    assert!(ends("", 16) && !ends("", 17) && !ends("eager_limit=0 header_size=0", 0));
    assert!(!ends("buffering=none", 0) && ends("buffering=all", 100) && ends("buffering=any", 100));
}

#[test]
fn a_released_send_goes_on_from_its_copy() {
    let job = sending("buffering=any matching=any rendezvous=get", "send(to=1, size=40); ssend(to=1)", 2);
    assert_snapshot!(job.story_by(|chosen| !matches!(chosen, Move::Apply(_, Input::Release(_)))));
}

#[test]
fn attached_space_is_held_until_a_message_has_left() {
    let fits = "attach(100); bsend(to=1, size=60); bsend(to=1, size=40); send(to=1); ssend(to=1); ssend(to=1); bsend(to=1, size=100)";
    assert_eq!(sending("", fits, 6).run(|_, moves| moves[0]), Ok(()));
    assert_eq!(
        sending("", "attach(100); bsend(to=1, size=60); bsend(to=1, size=41)", 2)
            .run(|_, moves| moves[0])
            .unwrap_err(),
        "usage: a buffered send of 41 bytes does not fit: 60 of the 100 attached are in use"
    );
}

#[test]
fn a_matched_probe_sets_its_message_aside_without_answering_it() {
    let receiver = "m = iprobe(from=0); a = mprobe(from=any); probe(from=0); recv(from=0); mrecv(a); n = mprobe(from=null); mrecv(n)";
    assert_snapshot!(
        TestJob::new("", &["a = issend(to=1); send(to=1); wait(a)", receiver])
            .story_by(|chosen| *chosen != Move::Advance(rendez_model::Rank(1)))
    );
}

#[test]
fn waitany_and_waitsome_report_by_the_profile() {
    let receiver = "for i in 0..3 { r[i] = irecv(from=0, tag=i) }; recv(from=0, tag=3); waitany(r); m = testall(r); waitsome(r); waitall(r); testany(r)";
    let returns = |settings, answers| {
        let story = TestJob::new(
            settings,
            &["send(to=1, tag=1); send(to=1, tag=2); send(to=1); send(to=1, tag=3)", receiver],
        )
        .choosing(answers)
        .story();
        let told = story.lines().filter(|line| {
            ["1: returns", "1: finds", "1: choose"].iter().any(|start| line.starts_with(start))
        });
        told.skip(1).map(|line| &line[3..]).collect::<Vec<_>>().join(", ")
    };
    assert_eq!(returns("completion=first", &[]), "returns r0, returns r1 r2");
    assert_eq!(returns("completion=oldest", &[]), "returns r1, returns r0 r2");
    assert_eq!(
        returns("completion=any", &[2, 1, 1]),
        "choose Request: 2 of 3, returns r2, choose Overlook: 1 of 2, finds nothing, choose Overlook: 1 of 2, returns r1, returns r0"
    );
}

#[test]
fn only_a_probe_that_does_not_block_may_overlook_a_message() {
    let receiver = "probe(from=0); iprobe(from=0); iprobe(from=0); x = choose(0..3); assert x == 2; y = choose(0..1); recv(from=0)";
    assert_snapshot!(TestJob::new("completion=any", &["send(to=1)", receiver]).choosing(&[1, 0, 2]).story());
}

#[test]
fn a_call_polls_only_if_it_cannot_return_at_once() {
    use crate::Polls::*;
    let polls = |settings| {
        let mut job = TestJob::new(
            settings,
            &["send(to=0); r = irecv(from=0, tag=1); test(r); iprobe(from=0); iprobe(from=null); compute(1)"],
        );
        let mut step = || {
            job.make(Move::Advance(rendez_model::Rank(0))).map(|()| job.processes[0].engine.polls()).unwrap()
        };
        [(); 7].map(|()| step())
    };
    // The first call sends to the rank itself.
    assert_eq!(polls(""), [May, No, Must, Must, No, No, Must]);
    assert_eq!(polls("always_poll=true"), [Must, No, Must, Must, Must, No, Must]);
    assert_eq!(polls("progress=any"), [May, May, Must, Must, May, May, Must]);
    assert_eq!(polls("progress=background"), [Must; 7]);
}

#[test]
fn collectives_follow_their_trees() {
    let sends = |settings, ranks, program| {
        let story = TestJob::new(settings, &vec![program; ranks]).story();
        let mut sends: Vec<_> = story.lines().filter(|line| line.contains("MATCH")).collect();
        sends.sort_by_key(|line| &line[..1]);
        sends
            .iter()
            .map(|line| format!("{}>{}", &line[..1], &line[line.len() - 1..]))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(sends("", 4, "barrier()"), "0>1 0>2 1>2 1>3 2>3 2>0 3>0 3>1");
    assert_eq!(sends("", 7, "bcast(root=1, value=rank)"), "1>5 1>3 1>2 3>4 5>0 5>6");
    assert_eq!(sends("", 6, "allreduce(value=rank)"), "0>1 0>2 0>4 1>0 1>3 1>5 2>3 2>0 3>2 3>1 4>0 5>1");
    assert_eq!(
        sends("collectives=any eager_limit=0", 3, "bcast(root=0, value=1)"),
        "0>1 0>2 0>1 0>2 1>2 1>0 2>0 2>1"
    );
}

#[test]
fn a_broadcast_may_or_may_not_synchronise() {
    for size in [8, 100] {
        let (root, other) = (
            format!("bcast(root=0, value=7, size={size}); signal(1)"),
            format!("await(1); bcast(root=0, size={size})"),
        );
        let mut job = TestJob::new("collectives=any", &[&root, &other]);
        let mut released = 0;
        let mut count = |chosen: Move| {
            released += usize::from(matches!(chosen, Move::Apply(..)));
            chosen
        };
        assert_eq!(job.run(|_, moves| count(moves[0])), Ok(()));
        assert_eq!(released, 1, "the root leaves only by being released");
    }
}

#[test]
fn only_waitall_waits_for_every_request() {
    let ends = |call| {
        let receiver =
            format!("r[0] = irecv(from=0, tag=1); r[1] = irecv(from=0); {call}(r); send(to=0); waitall(r)");
        TestJob::new("", &["send(to=1); recv(from=1); send(to=1, tag=1)", &receiver])
            .run(|_, moves| moves[0])
            .is_ok()
    };
    assert_eq!(["waitany", "waitsome", "waitall"].map(ends), [true, true, false]);
}
