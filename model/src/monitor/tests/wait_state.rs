//! What a rank still waits for.

use super::*;

fn tell(pending: &PendingReceive) -> String {
    let name = |number: Option<u32>| number.map_or("any".into(), |number| number.to_string());
    let offered: Vec<u32> = pending.offered.iter().map(|rank| rank.0).collect();
    format!("{}/{} of {offered:?}", name(pending.from.map(|rank| rank.0)), name(pending.tag.map(|tag| tag.0)))
}

impl Play {
    /// Rank 0's call lacks these, and has these values of `needs_all` and `polls`.
    #[track_caller]
    fn lacks(&mut self, expected: &[&str], needs_all: bool, polls: bool) -> &mut Play {
        for job in [&self.live, &self.stored] {
            let wait_state = job.monitors[0].wait_state();
            let awaiting = wait_state.awaiting.iter().map(|lack| match lack {
                Awaiting::Send(request, to) => format!("send {request} to {to}"),
                Awaiting::Message(pending) => tell(pending),
                Awaiting::Collective(_) => "collective".into(),
                Awaiting::Detach(_) => "detach".into(),
            });
            assert_eq!(awaiting.collect::<Vec<_>>(), expected);
            assert_eq!((wait_state.needs_all, wait_state.polls), (needs_all, polls));
        }
        self.keeps()
    }
}

/// Rank 0 has two receives, a send and a barrier under way, and a message from each other rank waits.
fn busy() -> Play {
    let mut play = Play::new(3);
    play.send(1, send_to(0, 5, 0)).send(2, send_to(0, 6, 0)).post(0, ANY, 6).post(1, 1, ANY);
    play.start(0, SendCall { request: Request(2), ..send_to(2, 0, 0) });
    play.start_collective(0, 3, 0, CollectiveKind::Barrier);
    play
}

#[test]
fn a_wait_lacks_its_incomplete_requests_until_it_returns() {
    let all = ["any/6 of [2]", "1/any of [1]", "send 2 to 2", "collective"];
    busy().lacks(&[], false, false).wait(0, &[0, 1, 2, 3], Quorum::All, true).lacks(&all, true, false);
    busy().end(0, 2, EMPTY).wait(0, &[1, 2], Quorum::Any, true).lacks(&all[1..2], false, false);
    let mut play = busy();
    play.wait(0, &[2], Quorum::All, false).lacks(&all[2..3], true, true);
    play.reply(0, Reply::NotYet).lacks(&[], false, false);
    assert_eq!(play.live.monitors[0].wait_state().posted.iter().map(tell).collect::<Vec<_>>(), all[..2]);
}

#[test]
fn a_probe_lacks_a_message_even_if_some_wait() {
    busy().probe(pattern(ANY, ANY), true, None).lacks(&["any/any of [1, 2]"], false, false);
    busy().probe(NULL, true, None).lacks(&[], false, false);
    let mut play = busy();
    play.probe(pattern(2, 5), false, None).lacks(&["2/5 of []"], false, true);
    play.reply(0, Reply::NotYet).lacks(&[], false, false);
}

#[test]
fn a_request_is_a_receive_from_its_posting_until_it_is_collected() {
    let receives =
        |play: &mut Play| [0, 1, 2, 3].map(|id| play.keeps().live.monitors[0].is_receive(Request(id)));
    let mut play = busy();
    assert_eq!(receives(play.pair(0, from(2, 6))), [true, true, false, false]);
    play.fill(0, from(2, 6), intact(2, 0, 0)).end(0, 2, EMPTY);
    assert_eq!(receives(&mut play), [true, true, false, false]);
    assert_eq!(receives(play.collect(0, 0, got(from(2, 6), 0))), [false, true, false, false]);
}
