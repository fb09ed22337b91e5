//! Every kind of violation, grouped by the property that it breaks.

// The comment on each variant explains its fields.
#![allow(missing_docs)]

use super::StopReason;
use crate::{Collective, Comm, Envelope, Misuse, Property, Rank, Signature, Tag};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// What went wrong. Where a variant starts with a [`Rank`], that is the rank at which it did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// These `ranks`, in ascending order, can never go on; `cycle` if each waits for another of them, all in one
    /// cycle. [`Violation::deadlock`](super::Violation::deadlock) makes it.
    Deadlock { ranks: Vec<Rank>, cycle: bool },
    /// Packets flow for ever and no call completes.
    Livelock,
    /// The job can reach a state from which it never finishes. These `ranks`, in ascending order, keep making calls.
    NeverFinishes { ranks: Vec<Rank> },
    /// Something happened earlier than MPI allows.
    Ordering(Rank, Order),
    /// The library or the link gave a wrong result.
    Integrity(Rank, Integrity),
    /// The rank finished with something left over.
    Leak(Rank, Leak),
    /// The rank received a `message` into a smaller `room`, in bytes.
    Truncation { rank: Rank, message: Envelope, room: u64 },
    /// Ranks disagree on a collective.
    Mismatch(Mismatch),
    /// The rank made a call that MPI forbids.
    Usage(Rank, Usage),
    /// The `receiver` passed a waiting `sender` over more `times` in a row than are `allowed`.
    Bypass { receiver: Rank, sender: Rank, times: u64, allowed: u32 },
    /// The `receiver` can pass a waiting `sender` over for ever.
    Starvation { receiver: Rank, sender: Rank },
    /// The program has more than one outcome.
    Race(Race),
    /// What a `rank` prints depends on the schedule. The first line that differs is `here` in this run, and
    /// `elsewhere` in another; one that is missing is empty.
    OutputDiffers { rank: Rank, here: String, elsewhere: String },
    /// Two `ranks` use the file at `path`, and one writes it, in no order that MPI guarantees.
    FileRace { path: String, ranks: [Rank; 2] },
    /// Two `ranks`, which may be one, access the same `bytes` of the file at `path` through MPI, and one writes them,
    /// against MPI's consistency rules.
    FileConflict { path: String, bytes: std::ops::Range<u64>, ranks: [Rank; 2], flaw: ConsistencyFlaw },
    /// The rank's own program, engine or link reported a violation of `property`, for this `reason`.
    Stopped { rank: Rank, property: Property, reason: StopReason },
    /// A violation that was read from a trace, which keeps only its `property` and its rendered `summary`.
    Stored { property: Property, summary: String },
}

impl Kind {
    /// The property that it violates.
    pub fn property(&self) -> Property {
        match *self {
            Kind::Deadlock { .. } => Property::Deadlock,
            Kind::Livelock | Kind::NeverFinishes { .. } => Property::Livelock,
            Kind::Ordering(..) => Property::Ordering,
            Kind::Integrity(..) => Property::Integrity,
            Kind::Leak(..) => Property::Leak,
            Kind::Truncation { .. } => Property::Truncation,
            Kind::Mismatch(_) => Property::Mismatch,
            Kind::Usage(..) => Property::Usage,
            Kind::Bypass { .. } => Property::Bypass,
            Kind::Starvation { .. } => Property::Starvation,
            Kind::Race(_)
            | Kind::OutputDiffers { .. }
            | Kind::FileRace { .. }
            | Kind::FileConflict { .. } => Property::Race,
            Kind::Stopped { property, .. } | Kind::Stored { property, .. } => property,
        }
    }

    /// The rank at which it went wrong, if it is about one.
    pub fn rank(&self) -> Option<Rank> {
        match *self {
            Kind::Ordering(rank, _)
            | Kind::Integrity(rank, _)
            | Kind::Leak(rank, _)
            | Kind::Usage(rank, _)
            | Kind::Truncation { rank, .. }
            | Kind::Mismatch(Mismatch::Collectives { rank, .. } | Mismatch::Blocks { taker: rank, .. })
            | Kind::Bypass { receiver: rank, .. }
            | Kind::Starvation { receiver: rank, .. }
            | Kind::OutputDiffers { rank, .. }
            | Kind::Stopped { rank, .. } => Some(rank),
            _ => None,
        }
    }
}

/// The violations of `ordering`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// A receive or a probe was given this message ahead of an earlier one from the same sender.
    MessageOvertook(Envelope),
    /// A receive or a probe was given this message, which an earlier receive should take.
    ReceiveOvertook(Envelope),
    /// A receive's buffer holds another pending message of the same `sender`.
    ContentsSwapped { sender: Rank },
    /// A synchronous send completed before its `receiver` started the receive.
    SynchronousSendEarly { receiver: Rank },
    /// The rank left this collective, which synchronises, before every member had entered it.
    LeftCollectiveEarly(Arc<Collective>),
}

/// The violations of `integrity`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Integrity {
    /// A receive or a probe was given this message, which its pattern does not accept.
    UnwantedMessage(Envelope),
    /// A receive or a probe was given this message, which was never sent or is no longer pending.
    UnsentMessage(Envelope),
    /// This message was matched to a request that already had one.
    MatchedTwice(Envelope),
    /// This message was matched to a request that is not a pending receive.
    MatchedToNoReceive(Envelope),
    /// A receive's buffer does not hold its `message`.
    WrongData { message: Envelope, flaw: DataFlaw },
    /// A request that was not in progress was completed.
    CompletedInactive,
    /// A receive that had matched no message was completed.
    CompletedUnmatched,
    /// A request was completed with the wrong source, tag or size.
    WrongEnvelope,
    /// An operation that receives nothing wrote to its buffer.
    BufferWritten,
    /// A request was cancelled unasked.
    UnaskedCancel,
    /// A receive was both cancelled and matched.
    CancelledAndMatched,
    /// The send of `sender` was cancelled, yet this rank took its message.
    CancelledAndTaken { sender: Rank },
    /// The engine cancelled this message, which was not waiting.
    CancelledAbsent(Envelope),
    /// The engine dropped a message whose send was not cancelled.
    Dropped,
    /// The buffer of a collective holds a damaged result.
    DamagedResult,
    /// The rank left a `collective` without its right result.
    WrongResult { collective: Arc<Collective>, flaw: CollectiveFlaw },
    /// Memory was used in a way that no protocol may.
    Memory(Misuse),
    /// The program was given a false reply.
    Reply(ReplyFlaw),
    /// The rank handled a packet that its `sender` never sent, or handled one twice.
    UnsentPacket { sender: Rank },
    /// The log that a real process sent of its events cannot be read.
    GarbledLog,
}

/// How a receive's buffer differs from its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DataFlaw {
    /// Nothing was written.
    Unwritten,
    /// The byte at this `offset` is the first that is missing, misplaced or written twice.
    Damaged { offset: u64 },
    /// The bytes are those of another message.
    OtherMessage,
    /// This other number of bytes came.
    Length(u64),
    /// It holds the value `found` in place of the one `expected`.
    Value { found: i64, expected: i64 },
}

/// Why the result of a collective cannot be right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CollectiveFlaw {
    /// It needs the input of this member, which had not entered.
    BeforeSourceEntered(Rank),
    /// It is the value `found` in place of the one `expected`.
    Value { found: i64, expected: i64 },
}

/// What is false about the reply to a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReplyFlaw {
    /// Such a call cannot have such a reply.
    Impossible,
    /// A wait or a test of so many `active` requests was `given` too few or too many.
    Count { given: usize, active: usize },
    /// It has a request that the call did not list at that index.
    Unlisted,
    /// It has a request that is not complete.
    Incomplete,
    /// It has a status that is not that of its request.
    Status,
    /// It has a message that the matched probe did not take.
    Unclaimed,
    /// It has a message for a probe of `MPI_PROC_NULL`, or none for another probe.
    ProbeResult,
}

/// The violations of `leak`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Leak {
    /// So many messages were never received.
    Messages(usize),
    /// So many requests were never completed.
    Requests(usize),
}

/// A collective as it was called. MPI does not match a call that blocks with one that does not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CollectiveForm {
    /// The member's arguments.
    pub collective: Arc<Collective>,
    /// Whether the call blocks.
    pub blocking: bool,
}

/// A block that a member of a collective gives or takes. One that it lacks is empty.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockForm {
    /// Its length in bytes.
    pub len: u64,
    /// Its types, if they are known.
    pub types: Signature,
}

/// The violations of `mismatch`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mismatch {
    /// A `rank` `called` one collective where an `earlier` member called another.
    Collectives { rank: Rank, called: CollectiveForm, earlier: CollectiveForm },
    /// In a `collective`, the block `given` by the `giver` differs from the one `taken` by the `taker`.
    Blocks { collective: Arc<Collective>, giver: Rank, given: BlockForm, taker: Rank, taken: BlockForm },
    /// Two `ranks` gave a `function` different `values` of an `argument` that they must give alike.
    Argument { function: String, argument: String, ranks: [Rank; 2], values: [String; 2] },
    /// The `absent` ranks never joined a `collective`.
    NeverJoined { absent: Vec<Rank>, collective: Arc<Collective> },
}

/// The violations of `usage`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Usage {
    /// It named this `peer` in a job of only so many `ranks`.
    NoSuchRank { peer: Rank, ranks: u32 },
    /// It named a tag above [`Tag::MAX`].
    NoSuchTag(Tag),
    /// It named a context above [`Comm::MAX`].
    NoSuchCommunicator(Comm),
    /// It has more than [`REQUESTS_MAX`](crate::REQUESTS_MAX) requests open.
    TooManyRequests,
    /// It started an operation under a request that is still active.
    RequestReused,
    /// It waited for, or tested, a request that is not active.
    WaitedForInactive,
    /// It listed a request twice in one call.
    RequestListedTwice,
    /// It cancelled a request that is not active.
    CancelledInactive,
    /// It called a collective on this communicator, of which it is no member.
    NotAMember(Comm),
    /// It called a collective whose root, blocks or neighbours are out of range.
    MalformedCollective,
    /// It cancelled a collective.
    CancelledCollective,
    /// It made a matched receive of a message that no matched probe had claimed.
    ReceivedUnclaimed,
    /// It started a ready send before the `receiver` had posted the receive.
    ReadySendEarly { receiver: Rank },
    /// It made a buffered send of `size` bytes that may not fit, with its `overhead`, in what earlier messages have
    /// left of the `attached` bytes.
    NoSpace { size: u64, overhead: u32, attached: u64 },
}

/// Which of MPI's consistency rules two accesses to a file break.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConsistencyFlaw {
    /// They may overlap in time, and atomic mode does not cover them.
    Concurrent,
    /// One follows the other, a write, but a sync of each handle does not come between them.
    Unsynced,
}

/// The violations of `race`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Race {
    /// A search reached two outcomes.
    Searched,
    /// Two runs of a sweep had different outcomes.
    Sampled,
}
