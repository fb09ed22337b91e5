//! How a deadlock is told.

use super::*;

impl Play {
    fn block(&mut self, rank: u32, to: u32) -> &mut Play {
        self.call(rank, Call::Block(Operation::Send(send_to(to, 0, 0))))
    }

    #[track_caller]
    fn hangs(&mut self, expected: &str) {
        assert_eq!(render(&self.keeps().live.explain_deadlock()), format!("deadlock: {expected}"));
    }
}

#[test]
fn a_cycle_is_named() {
    Play::new(1)
        .block(0, 0)
        .hangs("rank 0 waits for itself\n0@1 waits for rank 0 to receive its message (tag 0, 8 bytes)");
    Play::new(2).block(0, 1).block(1, 0).hangs(
        "ranks 0 and 1 wait for each other
0@1 waits for rank 1 to receive its message (tag 0, 8 bytes)
1@1 waits for rank 0 to receive its message (tag 0, 8 bytes)",
    );
    let tail = Play::new(3).block(0, 1).block(1, 0).block(2, 0).live.explain_deadlock();
    assert_eq!((&*tail.summary(), tail.notes.len()), ("ranks 0-2 wait for ever", 3));
}

#[test]
fn a_large_ring_takes_one_note() {
    let mut job = JobMonitor::new(256, Tracking::default());
    for rank in 0..256 {
        let send = Call::Block(Operation::Send(send_to((rank + 1) % 256, 0, 0)));
        job.observe(Rank(rank), &Event::Called(send, Site(1)), &mut ()).unwrap();
    }
    assert_eq!(
        render(&job.explain_deadlock()),
        "deadlock: ranks 0-255 wait for each other in a cycle
0@1 waits for rank 1 to receive its message (tag 0, 8 bytes); ranks 1-255 wait alike"
    );
    let odd = explain_deadlock(&job.monitors, &job.agreement, |rank| rank.0 % 2 == 1);
    assert_eq!(odd.summary(), "ranks 1, 3, 5, 7, 9, 11, ... (128 in all) wait for ever");
}

#[test]
fn a_receive_is_told_with_its_near_miss() {
    let mut play = Play::new(3);
    play.post(0, 1, 5).post(1, ANY, 6).post(2, 2, 5).send(2, send_to(0, 7, 0)).call(2, Call::Finish);
    play.clone().call(1, Call::Await(4)).wait(0, &[0, 1, 2], Quorum::Any, true).hangs(
        "ranks 0-1 wait for ever
0@4 waits for a message from rank 1 with tag 5, or for 2 other requests
1@1 waits outside MPI for signal 4",
    );
    play.call(1, Call::Finish).clone().wait(0, &[2, 0], Quorum::All, false).reply(0, Reply::NotYet).hangs(
        "rank 0 waits for ever
0@4 polls for a message from rank 2 with tag 5; a message from rank 2 (tag 7, 8 bytes) does not match, \
and for 1 other request; rank 2 has finished",
    );
    play.clone().probe(pattern(ANY, 7), true, None).hangs(
        "rank 0 waits for ever
0@4 waits for a message from any rank with tag 7; rank 2 has sent one, which is not being delivered",
    );
    play.probe(pattern(1, 7), false, None)
        .hangs("rank 0 waits for ever\n0@4 polls for a message from rank 1 with tag 7; rank 1 has finished");
}

#[test]
fn a_transfer_that_stopped_is_told_from_both_ends() {
    let mut play = Play::new(2);
    play.block(1, 0).post(0, 1, 0).pair(0, from(1, 0)).wait(0, &[0], Quorum::All, true);
    let notes = play.live.explain_deadlock().notes;
    assert_eq!(notes[0].fact.to_string(), "waits for the rest of a message from rank 1");
    play.fill(0, from(1, 0), intact(1, 0, 0)).hangs(
        "ranks 0-1 wait for ever
0@2 makes no progress
1@1 waits for word that rank 0 has received its message (tag 0, 8 bytes)",
    );
}

#[test]
fn a_collective_names_the_ranks_that_it_lacks() {
    let mut play = Play::new(2);
    play.enter(0, CollectiveKind::Barrier, 0)
        .clone()
        .call(1, Call::Finish)
        .hangs("rank 0 waits for ever\n0@1 waits for rank 1 to enter a barrier; rank 1 has finished");
    play.enter(1, CollectiveKind::Barrier, 0).end(1, 0, EMPTY).call(1, Call::Finish);
    play.hangs("rank 0 waits for ever\n0@1 waits in a barrier that every rank has entered");
    Play::new(1).call(0, Call::Finish).hangs("every rank has finished, but the job cannot end");
}
