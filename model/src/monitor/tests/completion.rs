//! Contents, completions, cancels, replies and leaks.

use super::*;

/// Rank 0's request 0 has matched rank 1's message with the value 7.
fn matched() -> Play {
    let mut play = Play::new(3);
    play.send(1, send_to(0, 0, 7)).post(0, 1, 0).pair(0, from(1, 0));
    play
}

fn anonymous(value: i64, len: u64) -> Contents {
    Contents::Intact { identity: None, value, len }
}

#[test]
fn a_receive_must_hold_its_whole_message() {
    let message = from(1, 0);
    matched().fill(0, message, intact(1, 0, 7)).collect(0, 0, got(message, 7)).conclude().keeps();
    matched().fill(0, message, anonymous(7, 8)).keeps();
    matched().fill(0, message, Contents::Untouched).breaks(
        "integrity: rank 0 received a message from rank 1 (tag 0, 8 bytes), but nothing was written
0@1 posted the receive
1@1 sent the message (tag 0, 8 bytes)",
    );
    matched().fill(0, message, Contents::Damaged { offset: 3 }).breaks("byte 3 is missing");
    matched().fill(0, message, anonymous(7, 4)).breaks("but 4 bytes came");
    matched().fill(0, message, intact(1, 0, 9)).breaks("it holds 9 instead of 7");
    matched().fill(0, message, intact(1, 1, 7)).breaks("those of another message");
    matched().send(2, send_to(0, 0, 7)).fill(0, message, intact(2, 0, 7)).breaks("those of another message");
    matched().fill(0, from(1, 1), intact(1, 0, 7)).breaks("the wrong source, tag or size");
}

#[test]
fn an_empty_message_to_oneself_matches_like_any_other() {
    let empty = Envelope { size: 0, ..from(0, 0) };
    let mut play = Play::new(1);
    play.call(0, Call::SendRecv(SendCall { size: 0, ..send_to(0, 0, 0) }, receive(1, pattern(0, 0))));
    play.end(0, 0, EMPTY).pair(1, empty).fill(1, empty, Contents::Untouched);
    play.done(0, &[(0, 0, EMPTY), (1, 1, got(empty, 0))]).conclude().keeps();
}

#[test]
fn a_message_longer_than_the_room_is_truncated() {
    let long = Envelope { size: 9, ..from(1, 0) };
    let mut play = Play::new(2);
    play.send(1, SendCall { size: 9, ..send_to(0, 0, 0) });
    play.clone().post(0, 1, 0).pair(0, long).breaks(
        "truncation: rank 0 received 9 bytes from rank 1 into room for 8 bytes
0@1 posted a receive of 8 bytes
1@1 sent the message (tag 0, 9 bytes)",
    );
    play.claim(0, pattern(1, 0), long).clone().receive_claimed(0, 9).keeps();
    play.receive_claimed(0, 1).breaks("0@2 posted a receive of 1 byte");
}

#[test]
fn only_a_request_in_progress_completes() {
    Play::new(1).end(0, 4, EMPTY).breaks("completed a request that was not in progress");
    Play::new(1)
        .start(0, send_to(0, 0, 0))
        .end(0, 0, EMPTY)
        .keeps()
        .end(0, 0, EMPTY)
        .breaks("not in progress");
    Play::new(2).post(0, 1, 0).end(0, 0, EMPTY).breaks("a receive that had matched no message");
    Play::new(1).start(0, send_to(0, 0, 0)).fill(0, from(0, 0), anonymous(0, 8)).breaks("receives nothing");
}

#[test]
fn proc_null_gives_nothing() {
    let mut play = Play::new(1);
    play.call(0, Call::SendRecv(SendCall::default(), receive(1, NULL))).end(0, 0, EMPTY);
    play.clone().end(0, 1, got(from(0, 0), 0)).breaks("wrong source");
    play.end(0, 1, EMPTY).done(0, &[(0, 0, EMPTY), (1, 1, EMPTY)]);
    play.probe(NULL, false, None).clone().reply(0, Reply::NotYet).breaks("integrity");
    play.clone().found(from(0, 0)).breaks("wrong kind of result");
    play.reply(0, Reply::Found(None)).probe(NULL, true, Some(0)).reply(0, Reply::Found(None)).conclude();
    play.receive_claimed(0, 8).end(0, 0, EMPTY).collect(0, 0, EMPTY).conclude().keeps();
}

#[test]
fn a_synchronous_send_waits_for_its_receive_and_not_for_a_probe() {
    let early = "ordering: rank 1 completed a synchronous send before rank 0 started its receive\n1@1 started the send";
    let mut play = Play::new(2);
    play.start(1, SendCall { mode: Mode::Synchronous, ..send_to(0, 0, 0) });
    play.clone().post(0, 1, 0).end(1, 0, EMPTY).breaks(early);
    play.clone().post(0, 1, 0).pair(0, from(1, 0)).end(1, 0, EMPTY).keeps();
    play.claim(0, pattern(1, 0), from(1, 0)).clone().end(1, 0, EMPTY).breaks(early);
    play.receive_claimed(0, 8).end(1, 0, EMPTY).keeps();
}

#[test]
fn a_receive_is_cancelled_or_delivered_but_not_both() {
    let cancel = || Call::Cancel(Request(0));
    let mut play = Play::new(2);
    play.post(0, 1, 0).clone().end(0, 0, CANCELLED).breaks("a cancel that it had not asked for");
    play.local(0, cancel())
        .clone()
        .event(0, Event::Completed(Request(0), CANCELLED, anonymous(0, 8)))
        .breaks("written");
    play.end(0, 0, CANCELLED).collect(0, 0, CANCELLED).send(1, send_to(0, 0, 0)).post(1, 1, 0);
    play.deliver(1, from(1, 0), 0).keeps();
    matched().local(0, cancel()).end(0, 0, CANCELLED).breaks("both cancelled and matched");
    matched().local(0, cancel()).fill(0, from(1, 0), intact(1, 0, 7)).local(0, cancel()).keeps();
}

#[test]
fn a_send_is_cancelled_or_delivered_but_not_both() {
    let (mut play, message) = (Play::new(3), from(1, 0));
    play.send(2, send_to(0, 0, 0))
        .send(2, send_to(0, 0, 0))
        .send(1, send_to(0, 0, 0))
        .start(1, send_to(0, 0, 1));
    play.start(1, SendCall { request: Request(1), ..send_to(0, 0, 0) }).end(1, 1, EMPTY).collect(1, 1, EMPTY);
    play.local(1, Call::Cancel(Request(0)));
    let rest = |play: &mut Play| {
        play.recv(1, 0, message, 0).recv(1, 0, message, 2).recv(2, 0, from(2, 0), 0).recv(
            2,
            0,
            from(2, 0),
            1,
        );
        play.conclude().clone()
    };
    rest(play.clone().end(1, 0, CANCELLED).collect(1, 0, CANCELLED)).keeps();
    let mut revoked = play.clone();
    revoked.event(0, Event::Revoked(message, 1));
    rest(revoked.clone().end(1, 0, CANCELLED).collect(1, 0, CANCELLED)).keeps();
    rest(revoked.end(1, 0, EMPTY).collect(1, 0, EMPTY))
        .breaks("dropped a message whose send was not cancelled\n1@2");
    rest(play.clone().event(0, Event::Revoked(message, 0)).end(1, 0, CANCELLED)).breaks("integrity");
    play.clone().event(0, Event::Revoked(message, 3)).breaks("that was not waiting");
    play.clone().event(0, Event::Revoked(Envelope { size: 1, ..message }, 0)).breaks("that was not waiting");
    play.recv(1, 0, message, 0).post(0, 1, 0).pair(0, message).end(1, 0, CANCELLED).breaks(
        "integrity: rank 1's send was cancelled, yet rank 0 took its message\n1@2 sent the message (tag 0, 8 bytes)",
    );
}

#[test]
fn misused_memory_breaks_integrity() {
    for (misuse, text) in [
        (Misuse::AfterCompletion(Request(0)), "a buffer used after its request had completed\n0@1"),
        (Misuse::OutOfBounds(Request(0)), "a buffer used past its end\n0@1"),
        (Misuse::StaleRegistration, "integrity: rank 0 had memory accessed through a registration"),
        (Misuse::Freed, "integrity: rank 0 used an internal buffer after freeing it"),
    ] {
        matched().event(0, Event::Misused(misuse)).breaks(text);
    }
}

#[test]
fn a_reply_gives_complete_requests_and_as_many_as_its_call_needs() {
    let mut play = Play::new(1);
    for request in 0..3 {
        play.start(0, SendCall { request: Request(request), ..SendCall::default() });
    }
    play.end(0, 0, EMPTY).end(0, 1, EMPTY);
    let wait = |quorum, done: &[_]| play.clone().wait(0, &[0, ANY, 1], quorum, true).done(0, done).clone();
    let both = [(0, 0, EMPTY), (2, 1, EMPTY)];
    wait(Quorum::All, &both).keeps();
    wait(Quorum::All, &both[1..]).breaks("integrity: rank 0 was given 1 of 2 requests\n0@4 made the call");
    wait(Quorum::Any, &both[1..]).keeps();
    wait(Quorum::Any, &both).breaks("given 2 of 2");
    wait(Quorum::Any, &[]).breaks("given 0 of 2");
    wait(Quorum::Some, &both).keeps();
    wait(Quorum::Some, &both[1..]).keeps();
    wait(Quorum::Some, &[]).breaks("given 0 of 2");
    wait(Quorum::Any, &[(0, 1, EMPTY)]).breaks("had not listed there");
    wait(Quorum::Any, &[(0, 0, CANCELLED)]).breaks("not that of its request");
    wait(Quorum::All, &[both[0], both[0]]).breaks("an incomplete request is complete");
    play.clone().collect(0, 2, EMPTY).breaks("an incomplete request is complete");
    play.clone().wait(0, &[2], Quorum::All, false).reply(0, Reply::NotYet).keeps();
    play.clone().wait(0, &[2], Quorum::All, true).reply(0, Reply::NotYet).breaks("cannot have");
    play.clone().wait(0, &[2], Quorum::All, true).reply(0, Reply::None).breaks("cannot have");
    play.wait(0, &[ANY], Quorum::Any, false).clone().reply(0, Reply::NotYet).breaks("cannot have");
    play.done(0, &[]).call(0, Call::Choose(2)).reply(0, Reply::Chosen(1)).local(0, Call::Await(0)).keeps();
}

#[test]
fn nothing_may_be_left_at_the_end() {
    let mut play = Play::new(3);
    play.send(2, send_to(0, 1, 0)).send(1, send_to(0, 2, 0)).clone().conclude().breaks(
        "leak: rank 0 finished with 2 messages that it never received\n1@1 sent a message to rank 0 (tag 2, 8 bytes)",
    );
    play.recv(2, 1, from(2, 1), 0).claim(0, pattern(1, 2), from(1, 2)).clone().conclude().breaks(
        "leak: rank 0 finished with 1 request that it never completed\n0@3 claimed a message and never received it",
    );
    play.receive_claimed(0, 8)
        .post(1, 1, 0)
        .conclude()
        .breaks("2 requests that it never completed\n0@4 started an");
}
