//! Fetches the state of the ranks that run next, all together.
//!
//! Virtual time visits ranks in no order of addresses. In a job that outgrows the caches, a visit would
//! otherwise wait for memory some dozens of times, one after the other. Each pass here reads only what the
//! pass before it has fetched, so its own misses overlap.

use super::job::Job;
use rendez_model::{Program, Rank, preload};

/// The state of about so many ranks fits in a core's own cache.
const CACHED_RANKS: u32 = 128;

/// That of so many fits in a shared cache, from which fetching ahead gains less than it costs.
const SMALL_RANKS_MAX: u32 = 2048;

pub(super) struct Ahead {
    /// How many ranks have been fetched. It wraps, which costs at most a fetch.
    fetches: u32,
    /// For each rank, that count when it was last fetched.
    fetched_at: Vec<u32>,
}

impl Ahead {
    /// `None` for a job that is small enough.
    pub fn new(ranks: u32) -> Option<Ahead> {
        (ranks > SMALL_RANKS_MAX)
            .then(|| Ahead { fetches: CACHED_RANKS, fetched_at: vec![0; ranks as usize] })
    }

    /// Empties the list. `runners` is the scheduler's own state, and `works` says from it whether a rank
    /// will do more than poll in vain.
    #[inline(never)]
    pub fn fetch<P: Program, O, R>(
        &mut self,
        ranks: &mut Vec<Rank>,
        job: &Job<'_, P, O>,
        runners: &[R],
        works: impl Fn(Rank, &R) -> bool,
    ) {
        ranks.retain(|rank| self.fetches.wrapping_sub(self.fetched_at[rank.index()]) >= CACHED_RANKS);
        for only in ranks.iter().map(|rank| rank.index()..rank.index() + 1) {
            preload(&runners[only.clone()]);
            preload(&job.scene.clocks[only.clone()]);
            preload(&job.scene.network.ports[only.clone()]);
            preload(&job.loops[only.clone()]);
            preload(&job.nodes[only]);
        }
        ranks.iter().for_each(|&rank| job.scene.network.preload_heads(rank));
        ranks.iter().for_each(|rank| job.nodes[rank.index()].process.program.preload());
        ranks.retain(|&rank| works(rank, &runners[rank.index()]));
        ranks.iter().for_each(|&rank| job.scene.network.preload_parcels(rank));
        for rank in ranks.drain(..) {
            self.fetches = self.fetches.wrapping_add(1);
            self.fetched_at[rank.index()] = self.fetches;
            job.nodes[rank.index()].preload();
        }
    }
}
