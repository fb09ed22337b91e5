//! Who is bypassed, and who is served.

use super::*;

impl Play {
    /// A message with tag 0 is sent and arrives.
    fn arrive(&mut self, sender: u32) -> &mut Play {
        self.send(sender, send_to(0, 0, 0)).event(0, Event::Arrived(from(sender, 0)))
    }

    #[track_caller]
    fn saw(&mut self, expected: &[&str]) -> &mut Play {
        assert_eq!(std::mem::take(&mut self.service), expected);
        self
    }
}

fn limited(max_bypass: Option<u32>, senders: &[u32]) -> Play {
    let properties = Properties { max_bypass, starvation_free: max_bypass.is_none(), deterministic: false };
    let mut play = Play::tracking(4, properties.into());
    senders.iter().for_each(|&sender| _ = play.arrive(sender));
    play
}

fn waiting(senders: &[u32]) -> Play {
    limited(Some(9), senders)
}

#[test]
fn a_run_past_the_limit_is_reported_once_and_the_job_goes_on() {
    let mut play = limited(Some(1), &[3, 2, 1, 1, 1]);
    play.recv(ANY, 0, from(1, 0), 0).saw(&["serve 1 after 0", "bypass 2 x1", "bypass 3 x1"]).keeps();
    play.recv(ANY, 0, from(1, 0), 1).saw(&["serve 1 after 0", "bypass 2 x2", "bypass 3 x2"]);
    let before = play.live.monitors[0].clone();
    play.arrive(1).recv(ANY, 0, from(1, 0), 2).saw(&["serve 1 after 0", "bypass 2 x3", "bypass 3 x3"]);
    assert_eq!(bytes(&before), bytes(&play.live.monitors[0]), "counters saturate");
    play.recv(1, 0, from(1, 0), 3).recv(2, 0, from(2, 0), 0).recv(ANY, 0, from(3, 0), 0);
    play.saw(&[
        "serve 1 after 0",
        "bypass 3 x4",
        "bypass 2 x4",
        "serve 2 after 4",
        "bypass 3 x5",
        "serve 3 after 5",
    ]);
    play.conclude().breaks(
        "bypass: rank 0 served others 2 times in a row while rank 2 waited, and max_bypass is 1
0@4 was given a message from rank 1 instead
2@1 sent a message that is still waiting (tag 0, 8 bytes)",
    );
}

#[test]
fn service_ends_a_run() {
    let mut play = limited(Some(1), &[1, 1, 2, 2]);
    for (sender, ordinal) in [(1, 0), (2, 0), (1, 1), (2, 1)] {
        play.recv(ANY, 0, from(sender, 0), ordinal);
    }
    assert_eq!(play.keeps().service.iter().filter(|line| line.ends_with("x1")).count(), 3);
    assert_eq!(form(&play.live), form(&limited(Some(1), &[]).live));
}

#[test]
fn without_a_limit_no_counter_is_stored() {
    let mut play = limited(None, &[2]);
    let before = form(&play.live);
    play.arrive(1).recv(ANY, 0, from(1, 0), 0).saw(&["serve 1 after 0", "bypass 2 x1"]).keeps();
    assert_eq!(form(&play.live), before);
    Play::new(3).arrive(2).arrive(1).recv(ANY, 0, from(1, 0), 0).saw(&[]);
}

#[test]
fn only_a_message_that_the_wildcard_could_have_taken_is_bypassed() {
    let served = &["serve 1 after 0"];
    waiting(&[1]).send(2, send_to(0, 0, 0)).recv(ANY, 0, from(1, 0), 0).saw(served);
    let mut play = waiting(&[1]);
    play.send(2, send_to(0, 7, 0)).event(0, Event::Arrived(from(2, 7))).send(2, send_to(0, 0, 0));
    play.clone().recv(ANY, 0, from(1, 0), 0).saw(served);
    play.recv(ANY, ANY, from(1, 0), 0).saw(&["serve 1 after 0", "bypass 2 x1"]);
    waiting(&[1, 2]).post(1, 2, 0).recv(ANY, 0, from(1, 0), 0).saw(served);
    let mut play = waiting(&[1]);
    play.post(0, ANY, 0).deliver(0, from(1, 0), 0).arrive(2).collect(0, 0, got(from(1, 0), 0)).saw(served);
    let mut play = waiting(&[1, 2]);
    play.post(0, ANY, 0).deliver(0, from(1, 0), 0).event(0, Event::Revoked(from(2, 0), 0));
    play.collect(0, 0, got(from(1, 0), 0)).saw(served).keeps();
}

#[test]
fn a_match_counts_as_an_arrival_and_uses_one_up() {
    let mut play = waiting(&[]);
    play.send(1, send_to(0, 0, 0)).arrive(2).post(1, ANY, 0).post(2, ANY, 0).pair(1, from(1, 0));
    play.send(2, send_to(0, 0, 0))
        .arrive(3)
        .pair(2, from(2, 0))
        .recv(ANY, 0, from(3, 0), 0)
        .saw(&["serve 3 after 0"]);
    play.fill(1, from(1, 0), intact(1, 0, 0)).fill(2, from(2, 0), intact(2, 0, 0));
    play.wait(0, &[1, 2], Quorum::Any, true).done(0, &[(1, 2, got(from(2, 0), 0))]);
    play.saw(&["serve 2 after 0", "bypass 1 x1"]).keeps();
}

#[test]
fn under_the_hint_any_message_that_has_arrived_can_be_bypassed() {
    for (sender, receiver, arrives, bypasses) in
        [(true, false, true, 1), (false, true, true, 1), (false, false, true, 0), (true, true, false, 0)]
    {
        let mut play = waiting(&[1]);
        play.hint(3, true).send(3, send_to(0, 9, 0)).hint(0, receiver);
        play.send(2, send_to(0, 7, 0)).hint(2, sender).send(2, send_to(0, 0, 0));
        play.event(0, Event::Arrived(Envelope { comm: Comm(u32::from(!arrives)), ..from(2, 0) }));
        assert_eq!(play.recv(ANY, ANY, from(1, 0), 0).keeps().service.len(), 1 + bypasses);
    }
}

#[test]
fn a_probe_bypasses_once_for_each_new_message() {
    let (any, message) = (pattern(ANY, 0), from(1, 0));
    let mut play = waiting(&[1, 1, 1, 2]);
    play.probe(any, true, None).found(message).saw(&["bypass 2 x1"]).probe(any, false, None).found(message);
    play.recv(ANY, 0, message, 0).saw(&["serve 1 after 0"]);
    play.probe(pattern(1, 0), true, None).found(message).saw(&[]).recv(ANY, 0, message, 1);
    play.saw(&["serve 1 after 0", "bypass 2 x2"]).claim(0, any, message).saw(&["bypass 2 x3"]);
    play.receive_claimed(0, 8).fill(0, message, intact(1, 2, 0)).post(1, 2, 0).deliver(1, from(2, 0), 0);
    play.wait(0, &[0, 1], Quorum::Any, true)
        .done(0, &[(0, 0, got(message, 0))])
        .saw(&["serve 1 after 0"])
        .keeps();
    limited(Some(0), &[1, 2])
        .probe(any, true, None)
        .found(message)
        .breaks("served others 1 time in a row while rank 2 waited");
    limited(Some(0), &[1, 2])
        .claim(0, any, message)
        .breaks("served others 1 time in a row while rank 2 waited");
}

#[test]
fn waitany_bypasses_complete_receives_and_waitsome_serves_its_list_in_order() {
    let mut play = limited(Some(0), &[1, 1, 2, 3]);
    play.post(0, ANY, 0).post(1, 1, 0).post(2, 2, 0).post(3, 3, 0).deliver(0, from(1, 0), 0);
    play.deliver(1, from(1, 0), 1).deliver(2, from(2, 0), 0).pair(3, from(3, 0));
    let (first, second) = ((0, 1, got(from(1, 0), 0)), (1, 2, got(from(2, 0), 0)));
    let mut some = play.clone();
    some.wait(0, &[1, 2, 3], Quorum::Some, true).done(0, &[first, second]);
    some.saw(&["serve 1 after 0", "bypass 2 x1", "serve 2 after 1"]).breaks("while rank 2 waited");
    let mut any = play.clone();
    any.wait(0, &[1, 2, 3, 0], Quorum::Any, false).done(0, &[first]).saw(&["serve 1 after 0", "bypass 2 x1"]);
    any.breaks("\n2 sent a message that is still waiting");
    let wildcard = (0, 0, got(from(1, 0), 0));
    let mut both = play.clone();
    both.wait(0, &[0, 2], Quorum::Any, true).done(0, &[wildcard]);
    both.saw(&["serve 1 after 0", "bypass 2 x1", "bypass 3 x1"]);
    play.wait(0, &[0, 2], Quorum::All, true).done(0, &[wildcard, second]);
    play.saw(&["serve 1 after 0", "bypass 2 x1", "bypass 3 x1", "serve 2 after 1", "bypass 1 x1"])
        .breaks("bypass");
}
