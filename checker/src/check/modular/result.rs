//! How an attempt at a proof ends.

use crate::check::states::space::Coverage;

/// A finished proof.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Proof {
    /// The states of ranks and of pairs.
    pub states: u64,
    pub transitions: u64,
    /// All that real runs do, and perhaps more.
    pub coverage: Coverage,
}

/// Why there is no proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GaveUp {
    /// A step of the invariant breaks a property, or an end leaves something over.
    MayFail,
    MayDeadlock,
    /// A rank can go round a cycle by itself that is not mere polling.
    MayCycle,
    /// A step involves more than its rank and that rank's channels, or has too many branches.
    Unsupported,
    /// A limit was reached, or the proof is no longer wanted.
    Stopped,
}
