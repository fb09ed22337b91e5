//! What happens at one rank, in the order in which it happens there.

use crate::{Call, Envelope, Rank, Reply, Request, Site, Status};
use serde::{Deserialize, Serialize};

/// Which message some bytes belong to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    /// The sender.
    pub source: Rank,
    /// How many sends the sender had started to this receiver before it. It wraps.
    pub ordinal: u32,
}

/// What a driver finds in a buffer, by its bytes or by following copy orders: never by asking the engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Contents {
    /// Nothing was written.
    Untouched,
    /// The first bytes of one message or of a collective's result, each once and in its place.
    Intact {
        /// Whose they are. `None` for a collective, and for real bytes too few to say.
        identity: Option<Identity>,
        /// The value that they hold.
        value: i64,
        /// How many there are.
        len: u64,
    },
    /// A byte is missing, foreign, misplaced or written twice.
    Damaged {
        /// The first such byte.
        offset: u64,
    },
}

/// A use of memory that a driver saw and that no protocol may make.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Misuse {
    /// The request's buffer was read or written after its completion.
    AfterCompletion(Request),
    /// The request's buffer was read or written past its end.
    OutOfBounds(Request),
    /// A get or a put went through a registration that is gone, or whose memory is.
    StaleRegistration,
    /// A buffer of the engine's own was used after it was freed.
    Freed,
}

/// One thing that happened at a rank. The messages inside collectives cause no events.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[repr(u8)]
pub enum Event<'a> {
    /// The program made a call. It precedes everything that the call causes.
    Called(Call<'a>, Site),
    /// The engine handled a message's envelope, which could be matched from then on.
    Arrived(Envelope),
    /// The sender's cancel removed a message that had arrived: of those waiting with this envelope, the
    /// one after so many others.
    Revoked(Envelope, u32),
    /// The engine says that a receive or a matched probe took a message. A matched probe's receive
    /// has no second event. The claim is judged by the contents at completion.
    Matched(Request, Envelope),
    /// The engine is done with a request and its buffer, which held these contents.
    Completed(Request, Status, Contents),
    /// The program was given the reply to its call.
    Returned(Reply<'a>),
    /// The driver saw memory misused.
    Misused(Misuse),
}
