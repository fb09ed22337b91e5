//! Matching, probing and the two rules of order.

use super::*;

/// Rank 1 has sent two messages to rank 0, with these tags and the values 10 and 11.
fn two(first: u32, second: u32) -> Play {
    let mut play = Play::new(3);
    play.send(1, send_to(0, first, 10)).send(1, send_to(0, second, 11));
    play
}

#[test]
fn messages_that_both_fit_are_taken_in_the_order_sent() {
    let mut play = two(5, 6);
    play.post(0, ANY, ANY);
    play.clone().pair(0, from(1, 5)).fill(0, from(1, 5), intact(1, 0, 10)).keeps();
    play.pair(0, from(1, 6)).breaks(
        "ordering: rank 0 was given a message from rank 1 (tag 6, 8 bytes) ahead of an earlier one that also matches
0@1 asked for a message from any rank with any tag
1@1 sent the earlier message (tag 5, 8 bytes)
1@2 sent the later message (tag 6, 8 bytes)",
    );
}

#[test]
fn a_tag_a_context_or_another_sender_may_skip_ahead() {
    two(5, 6).post(0, 1, 6).pair(0, from(1, 6)).fill(0, from(1, 6), intact(1, 1, 11)).keeps();
    two(5, 5).send(2, send_to(0, 5, 0)).recv(ANY, 5, from(2, 5), 0).keeps();
    let (mut play, comm) = (two(5, 5), Comm(3));
    play.send(1, SendCall { comm, ..send_to(0, 5, 0) });
    play.local(0, Call::Start(Operation::Recv(receive(0, Pattern { comm, ..pattern(1, 5) }))));
    play.clone().deliver(0, Envelope { comm, ..from(1, 5) }, 2).keeps();
    play.pair(0, from(1, 5)).breaks("0@1 asked for a message from rank 1 with tag 5 on communicator 3");
}

#[test]
fn a_match_must_fit_its_receive_and_name_a_message_that_is_there() {
    let unasked =
        "integrity: rank 0 was given a message from rank 1 (tag 5, 8 bytes), which it did not ask for";
    two(5, 5).post(0, 1, 6).pair(0, from(1, 5)).breaks(unasked);
    two(5, 5).post(0, 2, 5).pair(0, from(1, 5)).breaks(unasked);
    two(5, 5).post(0, ANY, 5).pair(0, from(2, 5)).breaks("integrity: rank 0 was given a message from rank 2");
    two(5, 5).post(0, 1, 5).pair(0, Envelope { size: 1, ..from(1, 5) }).breaks("1 byte) that was never sent");
    two(5, 6)
        .post(0, 1, 5)
        .post(1, 1, 5)
        .pair(0, from(1, 5))
        .keeps()
        .pair(1, from(1, 5))
        .breaks("already taken");
}

#[test]
fn a_request_is_matched_once() {
    two(5, 5)
        .post(0, 1, 5)
        .pair(0, from(1, 5))
        .pair(0, from(1, 5))
        .breaks("to a request that already had one\n0@1");
    two(5, 5).pair(0, from(1, 5)).breaks("to a request that is not a pending receive");
}

#[test]
fn the_first_receive_posted_takes_a_message_that_fits_both() {
    for (source, tag) in [(1, 5), (1, ANY), (ANY, 5), (ANY, ANY)] {
        let mut play = two(5, 5);
        play.post(0, source, tag).post(1, 1, 5);
        play.clone().pair(0, from(1, 5)).pair(1, from(1, 5)).keeps();
        play.pair(1, from(1, 5)).breaks(
            "ordering: rank 0 was given a message from rank 1 (tag 5, 8 bytes) that an earlier receive should take
0@2 asked for a message from rank 1 with tag 5
0@1 posted the earlier receive, which is still pending
1@1 sent the message (tag 5, 8 bytes)",
        );
    }
    two(5, 5).post(0, 2, 5).post(1, 1, 6).post(2, 1, 5).pair(2, from(1, 5)).keeps();
}

#[test]
fn contents_expose_a_swap_of_messages_with_one_envelope() {
    let mut play = two(5, 5);
    play.post(0, 1, 5).pair(0, from(1, 5));
    let swapped = "ordering: rank 0 received two messages from rank 1 out of order
0@1 posted the receive
1@1 sent the message that was due (tag 5, 8 bytes)
1@2 sent the message that came instead (tag 5, 8 bytes)";
    play.clone().fill(0, from(1, 5), intact(1, 1, 11)).breaks(swapped);
    play.clone().fill(0, from(1, 5), Contents::Intact { identity: None, value: 11, len: 8 }).breaks(swapped);
    play.post(1, 1, 5).pair(1, from(1, 5)).fill(0, from(1, 5), intact(1, 1, 11)).breaks(swapped);
}

#[test]
fn the_rules_hold_in_queues_too_deep_to_scan() {
    let depth = 2 * queue::SCAN_MAX;
    let mut play = Play::new(2);
    for round in 0..2 {
        for tag in 0..depth {
            play.send(1, send_to(0, tag / 2, 0)).post(tag, 1, tag / 2);
        }
        play.post(depth, ANY, ANY);
        play.clone().pair(depth, from(1, 1)).breaks("ahead of an earlier one");
        play.clone().pair(depth, from(1, 0)).breaks("that an earlier receive should take");
        play.clone().pair(7, from(1, 3)).breaks("that an earlier receive should take");
        for request in (0..depth / 2).rev().flat_map(|tag| [2 * tag, 2 * tag + 1]) {
            let message = from(1, request / 2);
            play.deliver(request, message, round * (depth + 1) + request).collect(
                0,
                request,
                got(message, 0),
            );
        }
        play.send(1, send_to(0, 0, 0)).deliver(depth, from(1, 0), round * (depth + 1) + depth);
        play.collect(0, depth, got(from(1, 0), 0)).conclude().keeps();
    }
}

#[test]
fn a_probe_reports_what_a_receive_would_take() {
    two(5, 6)
        .probe(pattern(ANY, ANY), true, None)
        .found(from(1, 5))
        .post(0, 1, 5)
        .pair(0, from(1, 5))
        .keeps();
    two(5, 6).probe(pattern(ANY, ANY), true, None).found(from(1, 6)).breaks("ordering");
    two(5, 6).post(0, 1, 5).probe(pattern(1, 5), true, None).found(from(1, 5)).breaks("an earlier receive");
    two(5, 6).probe(pattern(1, 7), true, None).found(from(1, 7)).breaks("never sent");
    two(5, 6).probe(pattern(1, 5), true, None).reply(0, Reply::Found(None)).breaks("wrong kind of result");
    two(5, 6).probe(pattern(1, 7), false, None).reply(0, Reply::NotYet).keeps();
    two(5, 6)
        .probe(pattern(1, 7), true, None)
        .reply(0, Reply::NotYet)
        .breaks("a reply that its call cannot have");
}

#[test]
fn a_matched_probe_sets_its_message_aside() {
    let mut play = two(5, 5);
    play.claim(1, pattern(ANY, 5), from(1, 5)).post(0, 1, 5).pair(0, from(1, 5)).receive_claimed(1, 8);
    play.fill(0, from(1, 5), intact(1, 1, 11)).fill(1, from(1, 5), intact(1, 0, 10)).keeps();

    let mut play = two(5, 6);
    play.probe(pattern(1, ANY), false, Some(1));
    play.clone().reply(0, Reply::NotYet).keeps().pair(1, from(1, 5)).breaks("not a pending receive");
    play.clone().pair(0, from(1, 5)).breaks("not a pending receive");
    play.clone().found(from(1, 5)).breaks("that its matched probe had not taken");
    play.pair(1, from(1, 5));
    play.clone().pair(1, from(1, 6)).breaks("already had one");
    play.clone().found(from(1, 6)).breaks("that its matched probe had not taken");
    play.reply(0, Reply::NotYet).breaks("a reply that its call cannot have");
}

#[test]
fn the_outcome_lists_sources_in_posting_order() {
    let mut play = two(5, 5);
    play.send(2, send_to(0, 6, 0)).claim(4, pattern(1, 5), from(1, 5)).post(0, ANY, 6).post(1, 2, 7);
    play.local(0, Call::Start(Operation::Recv(receive(2, NULL)))).post(3, ANY, 5).receive_claimed(4, 8);
    play.pair(3, from(1, 5))
        .pair(0, from(2, 6))
        .local(0, Call::Cancel(Request(1)))
        .end(0, 1, CANCELLED)
        .keeps();
    assert_eq!(play.live.outcome(), [vec![Rank(2), Rank(1), Rank(1)], vec![], vec![]]);
    assert_eq!(play.stored.outcome(), play.live.outcome());
}

/// Rank 1 has sent tags 5 and 6, each under the hint or not.
fn hinted(first: bool, second: bool) -> Play {
    let mut play = Play::new(2);
    play.hint(1, first).send(1, send_to(0, 5, 0)).hint(1, second).send(1, send_to(0, 6, 0));
    play
}

#[test]
fn the_hint_on_any_party_lifts_the_order_of_messages() {
    for (first, second, receiver) in [(true, false, false), (false, true, false), (false, false, true)] {
        let mut play = hinted(first, second);
        play.hint(0, receiver).recv(1, ANY, from(1, 6), 1).recv(1, ANY, from(1, 5), 0).conclude().keeps();
    }
    hinted(false, false).hint(0, true).hint(0, false).recv(1, ANY, from(1, 6), 1).breaks("ordering");
    hinted(false, false)
        .hint(1, true)
        .send(1, send_to(0, 7, 0))
        .recv(1, ANY, from(1, 6), 1)
        .breaks("ordering");
    let elsewhere = Call::Overtaking { comm: Comm(1), allow: true };
    hinted(false, false).local(0, elsewhere).recv(1, ANY, from(1, 6), 1).breaks("ordering");
}

#[test]
fn the_hint_on_any_party_lifts_the_order_of_receives() {
    for (message, first, second) in [(true, false, false), (false, true, false), (false, false, true)] {
        let mut play = hinted(message, false);
        play.hint(0, first).post(0, 1, 5).hint(0, second).post(1, 1, 5).deliver(1, from(1, 5), 0).keeps();
    }
}

#[test]
fn under_the_hint_the_contents_say_which_message_was_taken() {
    let message = from(1, 5);
    let mut play = two(5, 5);
    play.hint(0, true).post(0, 1, 5).hint(0, false).post(1, 1, 5).pair(0, message);
    play.clone()
        .fill(0, message, intact(1, 1, 11))
        .pair(1, message)
        .fill(1, message, intact(1, 0, 10))
        .keeps();
    play.pair(1, message);
    play.clone().fill(1, message, intact(1, 0, 10)).fill(0, message, intact(1, 1, 11)).keeps();
    play.fill(0, message, intact(1, 1, 11)).keeps().fill(1, message, intact(1, 1, 11)).breaks("integrity");
}

#[test]
fn a_hinted_message_may_stand_in_only_for_its_twins() {
    let message = from(1, 5);
    let mut play = two(5, 5);
    play.hint(1, true).send(1, send_to(0, 5, 12)).send(1, send_to(0, 6, 13)).post(0, 1, ANY).pair(0, message);
    play.clone()
        .fill(0, message, intact(1, 2, 12))
        .post(1, 1, 5)
        .pair(1, message)
        .fill(1, message, intact(1, 0, 10))
        .keeps();
    play.clone().fill(0, message, intact(1, 1, 11)).breaks("ordering");
    play.fill(0, message, intact(1, 3, 13)).breaks("ordering");

    // A twin that was sent after the match cannot be the one.
    let mut play = two(5, 6);
    play.hint(0, true).post(0, 1, 5).pair(0, message).hint(1, true).send(1, send_to(0, 5, 12));
    play.fill(0, message, intact(1, 2, 12)).breaks("ordering");
}

#[test]
fn under_the_hint_any_twin_may_be_the_synchronous_or_the_cancelled_one() {
    let (mut play, message) = (Play::new(3), from(1, 5));
    let second = SendCall { request: Request(1), mode: Mode::Synchronous, ..send_to(0, 5, 11) };
    play.hint(1, true).start(1, send_to(0, 5, 10)).start(1, second).post(0, 1, 5).pair(0, message);
    play.clone().end(1, 1, EMPTY).keeps();
    play.local(1, Call::Cancel(Request(0))).event(0, Event::Revoked(message, 0));
    play.clone().fill(0, message, intact(1, 1, 11)).end(1, 0, CANCELLED).keeps();
    play.end(1, 0, CANCELLED).clone().fill(0, message, intact(1, 1, 11)).keeps();
    play.fill(0, message, intact(1, 0, 10)).breaks("integrity");
}

#[test]
fn a_hinted_twin_that_arrives_first_does_not_confuse_a_cancel() {
    let (mut play, message) = (Play::new(2), from(1, 5));
    play.start(1, SendCall { request: Request(1), ..send_to(0, 5, 10) })
        .hint(1, true)
        .send(1, send_to(0, 5, 0));
    play.local(1, Call::Cancel(Request(1))).event(0, Event::Revoked(message, 1));
    play.end(1, 1, CANCELLED).collect(1, 1, CANCELLED).recv(1, 5, message, 1).conclude().keeps();
}
