//! What one pass of the search does: its partial-order strategy, whether it uses symmetry, and what it assumes.

use super::assumptions::{InputQueues, KnownCalls};

/// Which of a state's steps a pass takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Strategy {
    /// All.
    Full,
    /// All that can be relied on.
    ReliableOnly,
    /// Those of some ranks that no other can disturb: see `ample`.
    AmpleByRank,
    /// The same, but of a blocked rank only those that it needs: see `ample`.
    AmpleByPeer,
    /// One, since no program can tell the orders apart: see `mpi_rules`.
    SingleRun,
    /// Enough for every result that MPI allows: see `mpi_rules`. It can find a bypass, but not rule one out.
    Stubborn,
}

#[derive(Debug)]
pub(crate) struct Plan {
    pub strategy: Strategy,
    pub symmetric: bool,
    /// By channel and end, if it [knows them](Plan::uses_ample_sets).
    pub input_queues: Vec<[InputQueues; 2]>,
    /// Under [`Strategy::Stubborn`].
    pub known_calls: KnownCalls,
}

impl Plan {
    /// With no symmetry, and nothing taken for granted.
    pub fn plain(strategy: Strategy) -> Plan {
        Plan { strategy, symmetric: false, input_queues: Vec::new(), known_calls: KnownCalls::default() }
    }

    /// Whether each stored transition is one real step between real states.
    #[inline]
    pub fn stores_real_steps(&self) -> bool {
        matches!(self.strategy, Strategy::Full | Strategy::ReliableOnly) && !self.symmetric
    }

    #[inline]
    pub fn uses_ample_sets(&self) -> bool {
        matches!(self.strategy, Strategy::AmpleByRank | Strategy::AmpleByPeer)
    }

    /// Whether it assumes anything of the engine.
    pub fn trusts(&self) -> bool {
        self.delivers_eagerly() || self.strategy == Strategy::AmpleByPeer
    }

    /// Whether it handles every packet at once.
    pub fn delivers_eagerly(&self) -> bool {
        matches!(self.strategy, Strategy::SingleRun | Strategy::Stubborn)
    }
}
