//! Agreement on collectives, and their results.

use super::*;

use crate::monitor::Presence;
use std::{borrow::Cow, sync::Arc};

/// A collective of 8 bytes whose root, if it has one, is rank 1.
pub(super) fn collective(kind: CollectiveKind, ranks: u32, comm: u32) -> Collective {
    let (root, op) = (kind.has_root().then_some(1), kind.reduces().then_some(Reduction::Sum));
    Collective { root, op, ..Collective::new(kind, Comm(comm), Group::world(ranks)) }.with_equal_blocks(8)
}

pub(super) fn joining(request: u32, blocking: bool, collective: Collective, value: i64) -> Call<'static> {
    let (request, execution, collective) = (Request(request), Execution::Schedule, Arc::new(collective));
    Call::Collective(Cow::Owned(CollectiveCall { request, blocking, value, execution, collective }))
}

const BARRIER: CollectiveKind = CollectiveKind::Barrier;
const BCAST: CollectiveKind = CollectiveKind::Bcast;
const SUM: CollectiveKind = CollectiveKind::Allreduce;

impl Play {
    pub(super) fn enter(&mut self, rank: u32, kind: CollectiveKind, value: i64) -> &mut Play {
        let ranks = self.live.monitors.len() as u32;
        self.call(rank, joining(0, true, collective(kind, ranks, 0), value))
    }

    pub(super) fn start_collective(
        &mut self,
        rank: u32,
        request: u32,
        comm: u32,
        kind: CollectiveKind,
    ) -> &mut Play {
        let ranks = self.live.monitors.len() as u32;
        self.local(rank, joining(request, false, collective(kind, ranks, comm), 0))
    }

    fn leave(&mut self, rank: u32, value: i64) -> &mut Play {
        let contents = Contents::Intact { identity: None, value, len: 8 };
        self.event(rank, Event::Completed(Request(0), EMPTY, contents))
            .done(rank, &[(0, 0, Status { value, ..EMPTY })])
    }
}

#[test]
fn no_rank_leaves_a_barrier_before_all_have_entered() {
    let mut play = Play::new(2);
    for _ in 0..3 {
        play.enter(0, BARRIER, 5);
        play.clone().leave(0, 0).breaks("ordering: rank 0 left a barrier before every rank had entered\n0@");
        play.enter(1, BARRIER, 6).leave(1, 0).leave(0, 0).conclude().keeps();
        assert_eq!(form(&play.live), form(&Play::new(2).live));
    }
}

#[test]
fn an_allreduce_gives_the_reduction_of_every_input() {
    let mut play = Play::new(2);
    play.enter(0, SUM, 5)
        .clone()
        .leave(0, 5)
        .breaks("integrity: rank 0 left an allreduce (sum) of 8 bytes before rank 1 had entered");
    play.enter(1, SUM, 6).clone().leave(0, 11).leave(1, 11).conclude().keeps();
    play.clone().leave(0, 11).leave(1, 6).breaks("with 6 instead of 11");
    play.event(0, Event::Completed(Request(0), EMPTY, Contents::Damaged { offset: 0 }))
        .breaks("a damaged result");
}

#[test]
fn the_root_of_a_broadcast_may_run_ahead() {
    let mut play = Play::new(3);
    play.enter(0, BCAST, 1)
        .clone()
        .leave(0, 1)
        .breaks("a broadcast of 8 bytes from rank 1 before rank 1 had entered");
    play.enter(1, BCAST, 7).leave(1, 7);
    play.enter(1, BCAST, 8).leave(1, 8).enter(1, BCAST, 9).leave(1, 9).leave(0, 7);
    play.enter(2, BCAST, 2).clone().leave(2, 2).breaks("with 2 instead of 7");
    play.leave(2, 7)
        .enter(0, BCAST, 0)
        .leave(0, 8)
        .clone()
        .conclude()
        .breaks("mismatch: rank 2 never joined a broadcast of 8 bytes from rank 1\n1@2 called a broadcast");
    play.enter(2, BCAST, 0).leave(2, 8).clone().conclude().breaks("ranks 0, 2 never joined");
    play.enter(2, BCAST, 0).leave(2, 9).enter(0, BCAST, 0).leave(0, 9).conclude().keeps();
}

#[test]
fn a_disagreement_is_found_at_its_call() {
    Play::new(2).enter(1, BARRIER, 0).enter(0, SUM, 0).breaks(
        "mismatch: rank 0 called an allreduce (sum) of 8 bytes where another rank called a barrier
1@1 called a barrier
0@1 called an allreduce (sum) of 8 bytes",
    );
    let mut play = Play::new(2);
    play.start_collective(1, 0, 0, SUM).enter(0, SUM, 0).breaks("8 bytes without blocking");
}

#[test]
fn each_context_orders_its_own_collectives() {
    let mut play = Play::new(2);
    play.start_collective(0, 0, 0, BARRIER).start_collective(0, 1, 4, SUM);
    play.start_collective(1, 0, 4, SUM).end(0, 1, EMPTY).keeps();
    play.clone().conclude().breaks("rank 1 never joined a barrier");
    play.start_collective(1, 1, 0, BARRIER).end(0, 0, EMPTY).keeps();
    assert_eq!(play.live.agreement.check_joined(|_| true), Ok(()));
}

#[test]
fn a_block_must_be_taken_as_it_is_given() {
    let gather = |given: u64, taken: [u64; 2]| Collective {
        inputs: Blocks::equal(1, given),
        outputs: taken.into_iter().collect(),
        ..collective(CollectiveKind::Gather, 2, 0)
    };
    let mut play = Play::new(2);
    play.call(0, joining(0, true, gather(4, [0, 0]), 0));
    play.clone().call(1, joining(0, true, gather(6, [4, 6]), 0)).keeps();
    play.clone()
        .call(1, joining(0, true, gather(6, [5, 6]), 0))
        .breaks("rank 1 expects 5 bytes in a gather where rank 0 gives 4");
    play.call(1, joining(0, true, gather(6, [4, 0]), 0))
        .breaks("rank 1 expects nothing in a gather where it gives 6 bytes itself");
}

#[test]
fn a_member_may_leave_once_its_sources_have_entered() {
    let presence = |play: &Play, rank| play.live.agreement.presence(Rank(rank), Request(0));
    let mut play = Play::new(3);
    play.enter(1, CollectiveKind::Scan, 20);
    assert_eq!(presence(&play, 1), Presence::TooFew);
    assert_eq!(play.live.agreement.awaited_member(Rank(1), Request(0)), Some(Rank(0)));
    play.enter(0, CollectiveKind::Scan, 1);
    assert_eq!(presence(&play, 1), Presence::Sources);
    assert_eq!(play.live.agreement.source_values(Rank(1), Request(0)), [1, 20]);
    play.leave(1, 21).enter(2, CollectiveKind::Scan, 300);
    assert_eq!(presence(&play, 2), Presence::All);
    play.leave(2, 321).leave(0, 1).conclude().keeps();
}

#[test]
fn only_a_communicators_members_take_part() {
    let pair = Collective::new(BARRIER, Comm(3), [Rank(2), Rank(0)].into_iter().collect());
    let mut play = Play::new(3);
    play.clone()
        .call(1, joining(0, true, pair.clone(), 0))
        .breaks("communicator 3, of which it is no member");
    play.call(0, joining(0, true, pair.clone(), 0))
        .call(2, joining(0, true, pair, 0))
        .leave(0, 0)
        .leave(2, 0)
        .conclude()
        .keeps();
}
