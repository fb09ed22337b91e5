//! What one pass of the search does: its partial-order strategy, whether it uses symmetry, and what it assumes.

use super::assumptions::{InputQueues, KnownCalls};

/// Which of a state's steps a pass takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Strategy {
    /// Every step.
    Full,
    /// Every reliable step. It is used only to confirm a deadlock that a reduced pass suspects.
    ReliableOnly,
    /// All the steps of some ranks that no other rank can disturb: see `ample`.
    AmpleByRank,
    /// The same, but of a blocked rank only the packets from one peer that it needs: see `ample`.
    AmpleByPeer,
    /// One order of steps, for programs that cannot tell orders apart: see `mpi_rules`.
    SingleRun,
    /// Enough steps for every result that MPI allows: see `mpi_rules` and `stubborn`. It can find a violation of `max_bypass`, but
    /// ruling one out takes monitors that judge by history.
    Stubborn,
}

/// The reductions of one pass, and the assumptions on which they rest.
#[derive(Debug)]
pub(crate) struct Plan {
    pub strategy: Strategy,
    pub symmetric: bool,
    /// For [ample sets](Plan::uses_ample_sets): the input queues assumed to be the only ones used, by channel and
    /// end.
    pub input_queues: Vec<[InputQueues; 2]>,
    /// For [`Strategy::Stubborn`]: the sends and cancels assumed to be the only ones made.
    pub known_calls: KnownCalls,
}

impl Plan {
    /// A plan with no symmetry and no known interactions.
    pub fn plain(strategy: Strategy) -> Plan {
        Plan { strategy, symmetric: false, input_queues: Vec::new(), known_calls: KnownCalls::default() }
    }

    /// Whether each stored transition is a single step, with no chain and no renaming.
    #[inline]
    pub fn stores_real_steps(&self) -> bool {
        matches!(self.strategy, Strategy::Full | Strategy::ReliableOnly) && !self.symmetric
    }

    #[inline]
    pub fn uses_ample_sets(&self) -> bool {
        matches!(self.strategy, Strategy::AmpleByRank | Strategy::AmpleByPeer)
    }

    /// Whether the plan trusts the engine to keep MPI's rules.
    pub fn trusts(&self) -> bool {
        self.delivers_eagerly() || self.strategy == Strategy::AmpleByPeer
    }

    /// Whether the plan handles every packet as soon as it is sent.
    pub fn delivers_eagerly(&self) -> bool {
        matches!(self.strategy, Strategy::SingleRun | Strategy::Stubborn)
    }
}
