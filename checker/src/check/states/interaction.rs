//! Ways in which one rank can affect another, such as "rank 3 gets packets from rank 2".
//!
//! The reductions need to know all that can ever happen, which no analysis of the programs tells them. So each pass
//! assumes that the interactions seen so far are all there are, and is repeated if it meets another. There are finitely
//! many, and none is forgotten, so the repeats end.

use rendez_model::{Comm, Rank, Tag};
use serde::Serialize;

/// One way in which `peer` can affect `rank`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Interaction {
    pub rank: Rank,
    pub peer: Rank,
    pub kind: InteractionKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) enum InteractionKind {
    /// Something from the peer waits in these input queues of the rank, as a bit mask: see `input_queue`.
    InputQueues(u32),
    /// The same, after the rank's program has finished.
    LateInputQueues(u32),
    /// The peer sends the rank a message with this communicator and tag. Each send also counts under `None`, for any tag.
    Message(Comm, Option<Tag>),
    /// The rank cancels a receive. `peer` is the rank itself.
    Cancels,
}
