//! What an eager send may have to wait for: an acknowledgement, a connection, or registration.

use super::job::{Move, TestJob};
use crate::Input;
use insta::assert_snapshot;

/// How a job ends in which the receiver stays outside MPI until the sender has done `sending`.
fn with_receiver_away(settings: &str, sending: &str) -> Result<(), String> {
    let receiving =
        format!("await(); repeat {} {{ recv(from=0, tag=any) }}", sending.matches("send(").count());
    TestJob::new(settings, &[&format!("{sending}; signal()"), &receiving]).run(|_, moves| moves[0])
}

#[test]
fn an_acknowledged_send_needs_its_receiver_to_poll_but_not_to_receive() {
    let programs = ["send(to=1, size=9); send(to=1, tag=1, size=0)", "recv(from=0, tag=1); recv(from=0)"];
    assert_snapshot!(TestJob::new("acknowledge_min=9", &programs).story());
    let ending = |sending| with_receiver_away("acknowledge_min=9", sending);
    for sending in ["send(to=1, size=9)", "r = isend(to=1, size=16); wait(r)"] {
        assert_eq!(ending(sending), Err("deadlock".into()), "{sending}");
    }
    for sending in ["send(to=1, size=8)", "attach(9); bsend(to=1, size=9); bsend(to=1, size=1, tag=1)"] {
        assert_eq!(ending(sending), Ok(()), "{sending}");
    }
}

#[test]
fn packets_wait_for_the_handshake_whichever_end_starts_it() {
    let story = |programs| TestJob::new("bounded_links=true connect_handshake=true", programs).story();
    let one_way = story(&["send(to=1); recv(from=1)", "recv(from=0); send(to=0)"]);
    let crossing = story(&["sendrecv(to=1, from=1)", "sendrecv(to=0, from=0)"]);
    assert_snapshot!(format!("{one_way}\n\n{crossing}"));
}

#[test]
fn a_handshake_is_in_force_only_on_bounded_links() {
    let ending = |settings| with_receiver_away(settings, "send(to=1)");
    assert_eq!(ending("connect_handshake=true"), Ok(()));
    assert_eq!(ending("connect_handshake=true bounded_links=true"), Err("deadlock".into()));
}

#[test]
fn a_send_in_place_registers_its_message_once_and_is_copied_if_that_fails() {
    let job = |size| {
        let settings = "in_place_min=16 register_time=1 faults.failed_registration=1";
        TestJob::new(settings, &[&format!("send(to=1, size={size})"), "recv(from=0)"])
    };
    let stories = [job(15).story(), job(80).story(), job(16).choosing(&[1]).story()];
    assert_snapshot!(stories.join("\n\n"));
}

#[test]
fn a_released_send_gives_up_the_registration_of_the_programs_buffer() {
    let job = TestJob::new(
        "buffering=any in_place_min=16 register_time=1",
        &["send(to=1, size=48)", "recv(from=0)"],
    );
    let story =
        job.story_by(|chosen| !matches!(chosen, Move::Finish(..) | Move::Apply(_, Input::Release(_))));
    let told: Vec<_> =
        story.lines().filter(|line| line.contains("register") || line.contains("0: r0")).collect();
    let expected = [
        "0: register r0[0..48] as key 1",
        "0: deregister key 1",
        "0: r0 completes",
        "0: register staged1.0[0..48] as key 2",
        "0: deregister key 2",
    ];
    assert_eq!(told, expected);
}

#[test]
fn only_a_communicator_of_one_member_loses_its_buffering() {
    let ending =
        |programs: &[&str]| TestJob::new("singleton_buffering=false", programs).run(|_, moves| moves[0]);
    let to_itself = "send(to=0, size=0); recv(from=0)";
    assert_eq!(ending(&[to_itself]), Err("deadlock".into()));
    assert_eq!(ending(&[to_itself, ""]), Ok(()));
    assert_eq!(ending(&["bsend(to=0); recv(from=0)"]), Ok(()));
}
