//! Prefetches the state of the ranks that run next into the processor's cache. It changes no result.
//!
//! Virtual time visits ranks in no order of addresses. In a job that outgrows the caches, a visit would
//! otherwise wait for memory some dozens of times, one after the other. So each rank's turn goes through a pipeline
//! before it is taken, with a stage for each turn ahead of it. A stage reads only what the earlier ones have fetched.
//!
//! A prefetch is not free, and most turns only handle a packet. So a rank's program and its peers are fetched only if
//! its call is ready to return.

use super::Observer;
use super::rank_schedule::RankSchedule;
use super::simulation::Simulation;
use rendez_model::{Program, Rank, prefetch};

/// The state of so many ranks fits in a shared cache, from which fetching ahead gains less than it costs.
pub(super) const SMALL_RANKS_MAX: u32 = 2048;

/// A rank that ran within so many steps is still in the cache.
const CACHED_STEPS: u64 = 128;

const STAGES: usize = 4;

#[derive(Default)]
pub(super) struct Prefetcher {
    /// The time and the rank of the turn in each stage.
    turns: [Option<(u64, Rank)>; STAGES],
}

impl Prefetcher {
    /// Moves every turn on by one stage, and starts `next` at the first.
    #[inline(never)]
    pub fn fetch<P: Program, O: Observer>(
        &mut self,
        next: Option<(u64, Rank)>,
        simulation: &Simulation<'_, P, O>,
        rank_schedules: &[RankSchedule],
    ) {
        let [first, second, third, fourth] = self.turns;
        let (network, node) = (&simulation.world.network, |rank: Rank| &simulation.nodes[rank.index()]);
        if let Some((_, rank)) = next {
            prefetch(&rank_schedules[rank.index()]);
        }
        let first = first.filter(|&(at, rank)| {
            let rank_schedule = &rank_schedules[rank.index()];
            rank_schedule.wake == at && simulation.steps - rank_schedule.stopped_at_step > CACHED_STEPS
        });
        if let Some((_, rank)) = first {
            prefetch(&simulation.world.clocks[rank.index()]);
            prefetch(&network.ports[rank.index()]);
            prefetch(node(rank));
        }
        let is_ready = |&(_, rank): &(u64, Rank)| simulation.engine(rank).ready();
        let sends =
            |turn @ &(_, rank): &(u64, Rank)| rank_schedules[rank.index()].will_send() && is_ready(turn);
        if let Some((_, rank)) = second {
            network.prefetch_heads(rank);
        }
        // A rank that will only poll in vain needs no more.
        let third = third.filter(|turn @ &(at, rank)| is_ready(turn) || network.next_due(rank) <= at);
        if let Some((_, rank)) = third {
            network.prefetch_transits(rank);
            node(rank).prefetch();
        }
        for (depth, turn) in (0..).zip([second, third, fourth]) {
            if let Some((_, rank)) = turn.filter(is_ready) {
                node(rank).process.program.prefetch(depth);
            }
        }
        for (peer, channel) in third.filter(sends).iter().flat_map(|&(_, rank)| network.near_routes(rank)) {
            network.prefetch_route(peer, channel);
            rank_schedules[peer.index()].prefetch_front();
            node(peer).monitor.prefetch_for_notice(0);
        }
        for (peer, _) in fourth.filter(sends).iter().flat_map(|&(_, rank)| network.near_routes(rank)) {
            network.prefetch_heads(peer);
            node(peer).monitor.prefetch_for_notice(1);
        }
        self.turns = [next, first, second, third];
    }
}
