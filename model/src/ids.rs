//! Names for ranks, tags, communicators and requests, and what a receive may match.

use serde::{Deserialize, Serialize};
use std::fmt;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
        pub struct $name(pub u32);

        impl $name {
            /// The number, for indexing.
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id! {
    /// A process, numbered within the whole job.
    Rank
}
id! {
    /// A message's tag, at most [`Tag::MAX`].
    #[derive(Serialize)]
    Tag
}
id! {
    /// A matching context, at most [`Comm::MAX`]. Messages never cross from one to another.
    #[derive(Serialize)]
    Comm
}
id! {
    /// An operation in progress. The program picks the number: the lowest that it is not using.
    #[derive(Serialize)]
    Request
}
id! {
    /// The place in a program that made a call; see [`crate::Workload::locate`].
    #[derive(Serialize)]
    Site
}

impl Tag {
    /// The largest tag.
    pub const MAX: Tag = Tag(i32::MAX as u32);
}

impl Comm {
    /// The largest context that a program may name. Those above carry collectives.
    pub const MAX: Comm = Comm((1 << 30) - 1);

    /// Traces of format 1 have a compiled program's collectives as sends and receives, from this context up. Those
    /// are not counted or listed among the program's messages.
    pub const STORED_COLLECTIVES: Comm = Comm(1 << 29);
}

impl Request {
    /// `MPI_REQUEST_NULL`, which waits and tests skip.
    pub const NULL: Request = Request(u32::MAX);

    /// Stands in a wait or a test for a request that the program already knows to be complete, so that the engine
    /// can choose between it and the others.
    pub const COMPLETE: Request = Request(u32::MAX - 1);
}

/// The most ranks in a job.
pub const RANKS_MAX: u32 = 1 << 20;

/// The most ranks in a job whose symmetry is used. Each is then one byte in a stored state.
pub const ALIKE_RANKS_MAX: u32 = 128;

/// The most requests that one rank may have open.
pub const REQUESTS_MAX: u32 = 1 << 22;

/// The largest message.
pub const MESSAGE_BYTES_MAX: u64 = 1 << 37;

/// What matching and probing can see of a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Envelope {
    /// The sender.
    pub source: Rank,
    /// The context.
    pub comm: Comm,
    /// The tag.
    pub tag: Tag,
    /// The whole message's length in bytes.
    pub size: u64,
}

/// The source that a receive or a probe names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Source {
    /// One rank.
    Rank(Rank),
    /// `MPI_ANY_SOURCE`.
    Any,
    /// `MPI_PROC_NULL`: the call completes at once, with nothing.
    Null,
}

/// The messages that a receive or a probe accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Pattern {
    /// The sender.
    pub from: Source,
    /// The context.
    pub comm: Comm,
    /// The tag; `None` is `MPI_ANY_TAG`.
    pub tag: Option<Tag>,
}
