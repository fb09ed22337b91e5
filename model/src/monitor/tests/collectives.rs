//! Agreement on collectives, and their results.

use super::*;

const BCAST: Collective = Collective::Bcast { root: Rank(1), size: 8 };
const SUM: Collective = Collective::Allreduce { op: Reduction::Sum, size: 8 };

pub(super) fn operation(request: u32, comm: u32, kind: Collective, value: i64) -> Operation {
    Operation::Collective(CollectiveCall { request: Request(request), comm: Comm(comm), kind, value })
}

impl Play {
    pub(super) fn enter(&mut self, rank: u32, kind: Collective, value: i64) -> &mut Play {
        self.call(rank, Call::Block(operation(0, 0, kind, value)))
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
        play.enter(0, Collective::Barrier, 5);
        play.clone().leave(0, 0).breaks("ordering: rank 0 left a barrier before every rank had entered\n0@");
        play.enter(1, Collective::Barrier, 6).leave(1, 0).leave(0, 0).conclude().keeps();
        assert_eq!(form(&play.live), form(&Play::new(2).live));
    }
}

#[test]
fn an_allreduce_gives_the_reduction_of_every_input() {
    let mut play = Play::new(2);
    play.enter(0, SUM, 5)
        .clone()
        .leave(0, 5)
        .breaks("integrity: rank 0 left an allreduce (sum) of 8 bytes before every");
    play.enter(1, SUM, 6).clone().leave(0, 11).leave(1, 11).conclude().keeps();
    play.clone().leave(0, 11).leave(1, 6).breaks("with 6 instead of 11");
    for contents in [Contents::Damaged { offset: 0 }, Contents::Intact { identity: None, value: 11, len: 4 }]
    {
        play.clone().event(0, Event::Completed(Request(0), EMPTY, contents)).breaks("a damaged result");
    }
}

#[test]
fn the_root_of_a_broadcast_may_run_ahead() {
    let mut play = Play::new(3);
    play.enter(0, BCAST, 1)
        .clone()
        .leave(0, 1)
        .breaks("a broadcast of 8 bytes from rank 1 before the root had entered");
    play.enter(1, BCAST, 7).end(1, 0, EMPTY).done(1, &[(0, 0, Status { value: 7, ..EMPTY })]);
    play.enter(1, BCAST, 8).leave(1, 8).enter(1, BCAST, 9).leave(1, 9).leave(0, 7);
    play.enter(2, BCAST, 2).clone().end(2, 0, EMPTY).breaks("with 2 instead of 7");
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
    Play::new(2).enter(1, Collective::Barrier, 0).enter(0, SUM, 0).breaks(
        "mismatch: rank 0 called an allreduce (sum) of 8 bytes where another rank called a barrier
1@1 called a barrier
0@1 called an allreduce (sum) of 8 bytes",
    );
    let mut play = Play::new(2);
    play.local(1, Call::Start(operation(0, 0, SUM, 0))).enter(0, SUM, 0).breaks("8 bytes without blocking");
}

#[test]
fn each_context_orders_its_own_collectives() {
    let mut play = Play::new(2);
    play.local(0, Call::Start(operation(0, 0, Collective::Barrier, 0)))
        .local(0, Call::Start(operation(1, 4, SUM, 0)));
    play.local(1, Call::Start(operation(0, 4, SUM, 0))).end(0, 1, EMPTY).keeps();
    play.clone().conclude().breaks("rank 1 never joined a barrier");
    play.local(1, Call::Start(operation(1, 0, Collective::Barrier, 0))).end(0, 0, EMPTY).keeps();
    assert_eq!(play.live.agreement.conclude(), Ok(()));
}
