//! Fetches the state of the ranks that run next, while others run.
//!
//! Virtual time visits ranks in no order of addresses. In a job that outgrows the caches, a visit would
//! otherwise wait for memory some dozens of times, one after the other. So each turn goes through a pipeline
//! before it is taken, a stage for each turn ahead of it. A stage reads only what the earlier ones have fetched.

use super::Observer;
use super::job::Job;
use super::runner::Runner;
use rendez_model::{Program, Rank, preload};

/// The state of so many ranks fits in a shared cache, from which fetching ahead gains less than it costs.
pub(super) const SMALL_RANKS_MAX: u32 = 2048;

/// A rank that ran within so many steps is still in the cache.
const CACHED_STEPS: u64 = 128;

const STAGES: usize = 4;

#[derive(Default)]
pub(super) struct Ahead {
    /// The time and the rank of the turn in each stage.
    turns: [Option<(u64, Rank)>; STAGES],
}

impl Ahead {
    /// Moves every turn on a stage, and takes in another.
    #[inline(never)]
    pub fn fetch<P: Program, O: Observer>(
        &mut self,
        next: Option<(u64, Rank)>,
        job: &Job<'_, P, O>,
        runners: &[Runner],
    ) {
        let [first, second, third, fourth] = self.turns;
        let (network, node) = (&job.scene.network, |rank: Rank| &job.nodes[rank.index()]);
        if let Some((_, rank)) = next {
            preload(&runners[rank.index()]);
        }
        let first = first.filter(|&(at, rank)| {
            let runner = &runners[rank.index()];
            runner.wake == at && job.steps - runner.stopped_at_step > CACHED_STEPS
        });
        if let Some((_, rank)) = first {
            preload(&job.scene.clocks[rank.index()]);
            preload(&network.ports[rank.index()]);
            preload(&job.loops[rank.index()]);
            preload(node(rank));
        }
        if let Some((_, rank)) = second {
            network.preload_heads(rank);
            node(rank).process.program.preload(0);
        }
        // A rank that will only poll in vain needs no more.
        let third = third.filter(|&(at, rank)| job.engine(rank).ready() || network.next_due(rank) <= at);
        let sends = |&(_, rank): &(u64, Rank)| runners[rank.index()].will_send();
        if let Some((_, rank)) = third {
            network.preload_parcels(rank);
            node(rank).preload();
            node(rank).process.program.preload(1);
        }
        for (peer, channel) in third.filter(sends).iter().flat_map(|&(_, rank)| network.near_routes(rank)) {
            network.preload_route(peer, channel);
            runners[peer.index()].preload_front();
            node(peer).monitor.preload_hearing(0);
        }
        if let Some((_, rank)) = fourth {
            node(rank).process.program.preload(2);
        }
        for (peer, _) in fourth.filter(sends).iter().flat_map(|&(_, rank)| network.near_routes(rank)) {
            network.preload_heads(peer);
            node(peer).monitor.preload_hearing(1);
        }
        self.turns = [next, first, second, third];
    }
}
