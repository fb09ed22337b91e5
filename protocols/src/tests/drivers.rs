//! What an engine tells its driver, and what a driver may do in its stead.

use super::job::{Move, TestJob, encoded, profile};
use crate::link::Sent;
use crate::profile::Distance;
use crate::{DependentPackets, Engine, Input, Outside, Setup};
use rendez_model::{Comm, Rank, Request, Tag};

/// Rank 0's engine, once the rank has made so many calls and nobody else has moved.
fn after(settings: &str, program: &str, calls: u32) -> Engine<impl serde::Serialize + use<>> {
    let mut job = TestJob::new(settings, &[program, ""]);
    (0..calls).for_each(|_| job.make(Move::Advance(Rank(0))).unwrap());
    job.processes.remove(0).engine
}

#[test]
fn a_reply_is_open_if_timing_or_the_sender_can_change_it() {
    let open = |call| after("", &format!("r[0] = irecv(from=1); {call}"), 2).reply_is_open();
    for call in ["testall(r)", "testany(r)", "waitany(r)", "waitsome(r)", "iprobe(from=1)", "probe(from=any)"]
    {
        assert!(open(call), "{call}");
    }
    for call in ["waitall(r)", "recv(from=any)", "probe(from=1)", "compute(1)"] {
        assert!(!open(call), "{call}");
    }
}

#[test]
fn a_driver_is_told_of_collectives_and_of_what_happens_outside_mpi() {
    let program = "compute(7); ibarrier()";
    let told = |calls| {
        let engine = after("", program, calls);
        (engine.outside(), engine.in_collective(), engine.finished())
    };
    let expected = [(Some(Outside::Compute(7)), false, false), (None, true, false), (None, true, true)];
    assert_eq!([1, 2, 3].map(told), expected);
}

#[test]
fn only_the_match_of_a_receive_that_names_its_sender_is_forced() {
    let engine = after("matching=any", "a = irecv(from=1); b = irecv(from=any); c = issend(to=1)", 3);
    let forced = |id| engine.is_forced(Input::Match { request: Request(id), source: Rank(1), nth: 0 });
    assert_eq!([0, 1, 2].map(forced), [true, false, false]);
    assert!(!engine.is_forced(Input::Release(Request(0))));
}

#[test]
fn matches_and_releases_share_one_limit() {
    let sender = "a = irecv(from=1); b = isend(to=1); c = isend(to=1); d = issend(to=1); waitall(a, d, b, c)";
    let mut job = TestJob::new("matching=any buffering=any", &[sender, "send(to=0)"]);
    job.play(|chosen| !matches!(chosen, Move::Apply(..)));
    let matched = Input::Match { request: Request(0), source: Rank(1), nth: 0 };
    let all = [matched, Input::Release(Request(1)), Input::Release(Request(2))];
    for limit in 0..5 {
        let mut inputs = vec![Input::Release(Request(9))];
        job.processes[0].engine.inputs(&mut inputs, limit, Rank(0));
        assert_eq!(inputs[1..], all[..limit.min(3)]);
    }
}

#[test]
fn a_send_goes_at_once_only_if_it_is_valid_and_needs_no_record() {
    let goes = |settings, program, to, comm, size| {
        let sent =
            after(settings, program, 1).send_at_once((Rank(to), comm, Tag(0), size), |_, _, _| Sent::Done);
        sent.is_some()
    };
    assert!(goes("", "", 1, Comm(0), 16) && goes("", "", 0, Comm::MAX, 0));
    assert!(!goes("", "", 2, Comm(0), 0) && !goes("", "", 1, Comm(Comm::MAX.0 + 1), 0));
    assert!(!goes("", "", 1, Comm(0), 17) && !goes("", "overtaking(allow=1)", 1, Comm(0), 0));
    assert!(goes("in_place_min=8", "", 1, Comm(0), 7) && !goes("in_place_min=8", "", 1, Comm(0), 8));
    for settings in
        ["buffering=none", "rails=2", "promote_after=1", "window=2", "faults.late_completion=true"]
    {
        assert!(!goes(settings, "", 1, Comm(0), 1), "{settings}");
    }
}

#[test]
fn a_send_at_once_spends_credit_only_if_the_link_takes_it() {
    let mut engine = after("credits=32", "", 0);
    let mut send = |answer| engine.send_at_once((Rank(1), Comm(0), Tag(0), 8), |_, _, _| answer);
    let answers = [Sent::Refused, Sent::Done, Sent::Refused, Sent::Done];
    assert_eq!(answers.map(&mut send), answers.map(Some));
    assert_eq!(send(Sent::Done), None);
}

#[test]
fn the_stored_form_forgets_peers_with_nothing_under_way() {
    let stored = |settings, programs: &[&str]| {
        let mut job = TestJob::new(settings, programs);
        job.run(|_, moves| moves[0]).unwrap();
        encoded(&job.processes[0].engine)
    };
    let exchange =
        ["ssend(to=1, size=50); recv(from=1); barrier()", "recv(from=0); ssend(to=0, size=50); barrier()"];
    assert_eq!(stored("", &exchange), stored("", &["", ""]));
    assert_ne!(stored("credits=999", &exchange), stored("credits=999", &["", ""]), "credit is remembered");
}

#[test]
fn a_setup_knows_its_placement_and_whose_policy_it_has() {
    let has = |settings, ranks| Distance::ALL.map(|via| Setup::new(profile(settings), ranks).has(via));
    assert_eq!(has("", 1), [true, false, false]);
    assert_eq!(has("ranks_per_host=2", 1), [true, false, false]);
    assert_eq!(has("ranks_per_host=2", 2), [true, true, false]);
    assert_eq!(has("ranks_per_host=2", 3), [true, true, true]);
    let setup = Setup::new(profile(""), 2);
    assert_eq!((format!("{setup:?}").as_str(), setup.has_own_policy()), ("2 ranks on portable", false));
    assert!(setup.clone().with_policy(move || setup.policy()).has_own_policy());
}

#[test]
fn packets_are_dependent_under_a_wildcard_an_arrival_policy_or_a_collective() {
    let dependent_packets = |settings, call| after(settings, call, 1).dependent_packets();
    assert_eq!(dependent_packets("matching=fair", "recv(from=1)"), DependentPackets::None);
    assert_eq!(dependent_packets("matching=fair", "recv(from=any)"), DependentPackets::Envelopes);
    assert_eq!(dependent_packets("matching=arrival", "recv(from=1)"), DependentPackets::Envelopes);
    assert_eq!(dependent_packets("matching=fair", "barrier()"), DependentPackets::All);
}

#[test]
fn a_call_needs_a_peer_only_if_nobody_else_can_end_it() {
    let needed = |call: &str| {
        let program = format!(
            "r[0] = irecv(from=1); r[1] = issend(to=2); r[2] = irecv(from=any); r[3] = irecv(from=3); {call}"
        );
        let mut job = TestJob::new("progress=background", &[&program, "", "", "send(to=0, size=50)"]);
        (0..5).for_each(|_| job.make(Move::Advance(Rank(0))).unwrap());
        job.play(|chosen| matches!(chosen, Move::Advance(Rank(3))));
        job.play(|chosen| matches!(chosen, Move::Deliver(Rank(3), ..)));
        job.processes[0].engine.needed_peers().iter().map(Rank::to_string).collect::<String>()
    };
    // The wildcard has taken rank 3's message, and waits for the rest of it.
    assert_eq!(["waitall(r)", "probe(from=2)"].map(needed), ["1233", "2"]);
    assert_eq!(["testall(r)", "waitany(r)", "probe(from=any)", "iprobe(from=2)"].map(needed), [""; 4]);
}

#[test]
fn a_match_may_be_due_only_with_both_a_receive_and_a_message() {
    let may_match = |receiver, sender| {
        let mut job = TestJob::new("matching=any", &[receiver, sender]);
        job.play(|chosen| !matches!(chosen, Move::Apply(..)));
        job.processes[0].engine.may_match()
    };
    assert!(may_match("recv(from=1)", "send(to=0)"));
    assert!(may_match("a = irecv(from=1); recv(from=1)", "a = isend(to=0); send(to=0)"));
    assert!(!may_match("recv(from=1)", "") && !may_match("", "send(to=0)") && !may_match("", ""));
}
