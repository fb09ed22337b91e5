//! What a program asks of MPI, and what it is told.

use crate::{CollectiveCall, Comm, Envelope, Group, Pattern, Rank, Request, Tag};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// When a send may complete.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Mode {
    /// Once its buffer is free, whether by buffering or by a match.
    #[default]
    Standard,
    /// Only after its receive has started.
    Synchronous,
    /// At once, by a copy into attached space.
    Buffered,
    /// As a standard send, but its receive must already be posted.
    Ready,
}

/// A named piece of a rank's memory. Calls that name the same one use the same addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Area(pub u16);

/// A send of any mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SendCall {
    /// Names the operation and its buffer. A blocking send has one too.
    pub request: Request,
    /// When it may complete.
    pub mode: Mode,
    /// The receiver; `None` is `MPI_PROC_NULL`.
    pub to: Option<Rank>,
    /// The context.
    pub comm: Comm,
    /// The tag.
    pub tag: Tag,
    /// The length in bytes.
    pub size: u64,
    /// The number in the message's first 8 bytes. A shorter message holds a value from 0 to 256^size - 1.
    pub value: i64,
    /// Where the bytes live, if the program says.
    pub area: Option<Area>,
}

/// A receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RecvCall {
    /// Names the operation and its buffer. A blocking receive has one too.
    pub request: Request,
    /// The messages that it accepts.
    pub pattern: Pattern,
    /// The buffer's length; [`RecvCall::ENOUGH`] fits any message.
    pub room: u64,
    /// Where the bytes go, if the program says.
    pub area: Option<Area>,
}

impl RecvCall {
    /// Room for whatever comes. A driver with real bytes sizes the buffer at the match.
    pub const ENOUGH: u64 = crate::MESSAGE_BYTES_MAX;
}

/// How many of its requests a wait or a test needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Quorum {
    /// Every one. `wait` and `test` are this, with a single request.
    All,
    /// Exactly one.
    Any,
    /// At least one; all that are complete are returned.
    Some,
}

/// The start of an operation other than a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[repr(u8)]
pub enum Operation {
    /// Sends a message.
    Send(SendCall),
    /// Posts a receive.
    Recv(RecvCall),
    /// Receives the message that a matched probe claimed under the same request.
    RecvClaimed {
        /// The probe's `claim`.
        request: Request,
        /// As in [`RecvCall::room`].
        room: u64,
    },
    /// Takes the attached space away. It is complete when no buffered send holds any of that.
    Detach(Request),
}

impl Operation {
    /// The request that names it.
    #[inline(always)]
    pub fn request(&self) -> Request {
        match *self {
            Operation::Send(SendCall { request, .. })
            | Operation::Recv(RecvCall { request, .. })
            | Operation::RecvClaimed { request, .. }
            | Operation::Detach(request) => request,
        }
    }
}

/// A probe of any kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProbeCall {
    /// The messages that it looks for.
    pub pattern: Pattern,
    /// Whether it waits until there is one.
    pub blocking: bool,
    /// For a matched probe, the request under which the message is set aside. It stays unused if
    /// nothing is found.
    pub claim: Option<Request>,
}

/// One step of a program. Each variant names its [`Reply`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
// A plain tag, unlike a niche, lets the compiler see which call a driver makes, and drop the other cases.
#[repr(u8)]
pub enum Call<'a> {
    /// Starts an operation and returns [`Reply::None`].
    Start(Operation),
    /// Starts an operation and waits for it: [`Reply::Done`] with one entry.
    Block(Operation),
    /// Posts the receive, starts the send and waits for both: [`Reply::Done`] with the send at index 0
    /// and the receive at index 1.
    SendRecv(SendCall, RecvCall),
    /// A wait or a test: [`Reply::Done`], or [`Reply::NotYet`] from a test. If every request is
    /// [`Request::NULL`], the reply is `Done` with no entry.
    Wait {
        /// The requests, none of them twice but for [`Request::NULL`] and [`Request::COMPLETE`].
        requests: Cow<'a, [Request]>,
        /// How many must be complete.
        quorum: Quorum,
        /// False for a test.
        blocking: bool,
    },
    /// [`Reply::Found`], or [`Reply::NotYet`] if it does not block.
    Probe(ProbeCall),
    /// Asks that a send or a receive not happen; the request must still be completed. [`Reply::None`].
    Cancel(Request),
    /// Limits the bytes that buffered sends may hold at once, which is unlimited at first. [`Reply::None`].
    Attach(u64),
    /// Sets `mpi_assert_allow_overtaking` for the sends and receives that this rank starts from now on.
    /// A send or a receive so marked is exempt from both non-overtaking rules. [`Reply::None`].
    Overtaking {
        /// The context.
        comm: Comm,
        /// The hint's value.
        allow: bool,
    },
    /// Returns an area to the system; its next use is new memory at the same address. [`Reply::None`].
    Unmap(Area),
    /// Any number below this one, which is at least 1: [`Reply::Chosen`].
    Choose(u32),
    /// Works outside MPI for so many nanoseconds. [`Reply::None`].
    Compute(u64),
    /// Adds one to a job-wide counter, outside MPI. [`Reply::None`].
    Signal(u32),
    /// Waits outside MPI until the counter is above zero, then takes one from it. [`Reply::None`].
    Await(u32),
    /// The program has ended. It gets no reply, and its rank goes on making progress.
    Finish,
    /// As [`Call::Attach`], for a new buffer: earlier messages hold none of it. [`Reply::None`].
    AttachAnew {
        /// Its length.
        bytes: u64,
        /// What each message takes beyond its own size.
        overhead: u32,
    },
    /// Joins a collective: [`Reply::Done`] with one entry if it blocks, and otherwise [`Reply::None`].
    Collective(Cow<'a, CollectiveCall>),
    /// Says which ranks a communicator has, before this rank first uses a wildcard on it. One that is never defined has
    /// every rank, in order. Calls go on naming ranks of the job. [`Reply::None`].
    Communicator {
        /// The communicator.
        comm: Comm,
        /// Those whom its ranks name: the remote group of an intercommunicator. `None` frees it.
        members: Option<Cow<'a, Group>>,
    },
}

impl Call<'_> {
    /// The same call, borrowing from this one whatever it would have to allocate.
    #[inline(always)]
    pub fn borrowed(&self) -> Call<'_> {
        match *self {
            Call::Wait { ref requests, quorum, blocking } => {
                Call::Wait { requests: Cow::Borrowed(requests), quorum, blocking }
            }
            Call::Start(operation) => Call::Start(operation),
            Call::Block(operation) => Call::Block(operation),
            Call::Collective(ref call) => Call::Collective(Cow::Borrowed(call)),
            Call::Communicator { comm, ref members } => {
                Call::Communicator { comm, members: members.as_deref().map(Cow::Borrowed) }
            }
            // A clone would be a call that takes this one's address, after which a driver's call is no longer a constant.
            Call::SendRecv(send, recv) => Call::SendRecv(send, recv),
            Call::Probe(probe) => Call::Probe(probe),
            Call::Cancel(request) => Call::Cancel(request),
            Call::Attach(bytes) => Call::Attach(bytes),
            Call::AttachAnew { bytes, overhead } => Call::AttachAnew { bytes, overhead },
            Call::Overtaking { comm, allow } => Call::Overtaking { comm, allow },
            Call::Unmap(area) => Call::Unmap(area),
            Call::Choose(count) => Call::Choose(count),
            Call::Compute(ns) => Call::Compute(ns),
            Call::Signal(counter) => Call::Signal(counter),
            Call::Await(counter) => Call::Await(counter),
            Call::Finish => Call::Finish,
        }
    }

    /// The operations that it starts, in order. A collective is not among them.
    #[inline]
    pub fn operations(&self) -> impl Iterator<Item = Operation> + use<> {
        let started = match *self {
            Call::Start(operation) | Call::Block(operation) => [Some(operation), None],
            Call::SendRecv(send, recv) => [Some(Operation::Recv(recv)), Some(Operation::Send(send))],
            _ => [None, None],
        };
        started.into_iter().flatten()
    }

    /// The same call, borrowing nothing.
    pub fn into_owned(self) -> Call<'static> {
        match self {
            Call::Wait { requests, quorum, blocking } => {
                Call::Wait { requests: Cow::Owned(requests.into_owned()), quorum, blocking }
            }
            Call::Start(operation) => Call::Start(operation),
            Call::Block(operation) => Call::Block(operation),
            Call::SendRecv(send, recv) => Call::SendRecv(send, recv),
            Call::Probe(probe) => Call::Probe(probe),
            Call::Cancel(request) => Call::Cancel(request),
            Call::Attach(bytes) => Call::Attach(bytes),
            Call::AttachAnew { bytes, overhead } => Call::AttachAnew { bytes, overhead },
            Call::Overtaking { comm, allow } => Call::Overtaking { comm, allow },
            Call::Unmap(area) => Call::Unmap(area),
            Call::Choose(count) => Call::Choose(count),
            Call::Compute(ns) => Call::Compute(ns),
            Call::Signal(counter) => Call::Signal(counter),
            Call::Await(counter) => Call::Await(counter),
            Call::Finish => Call::Finish,
            Call::Collective(call) => Call::Collective(Cow::Owned(call.into_owned())),
            Call::Communicator { comm, members } => {
                Call::Communicator { comm, members: members.map(|members| Cow::Owned(members.into_owned())) }
            }
        }
    }
}

/// How an operation ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Status {
    /// The message that a receive took, with the size that was sent even if the room was less. `None`
    /// for sends, and for null or cancelled receives. A collective has one only if that was too long for its block.
    pub message: Option<Envelope>,
    /// The value read from the buffer of a receive or a collective.
    pub value: i64,
    /// Whether a cancel succeeded.
    pub cancelled: bool,
}

/// A request that a call completed. Its number is free again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Done {
    /// Its position in the call's list.
    pub index: u32,
    /// The request.
    pub request: Request,
    /// How it ended.
    pub status: Status,
}

/// The result of a [`Call`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[repr(u8)]
pub enum Reply<'a> {
    /// The call has no result. A program's first reply is this too.
    None,
    /// These requests are complete, in the order of the call's list.
    Done(Cow<'a, [Done]>),
    /// A probe's message; `None` if it named `MPI_PROC_NULL`.
    Found(Option<Envelope>),
    /// A test or a probe found nothing.
    NotYet,
    /// The result of [`Call::Choose`].
    Chosen(u32),
}

impl Reply<'_> {
    /// The same reply, borrowing its list from this one.
    #[inline(always)]
    pub fn borrowed(&self) -> Reply<'_> {
        match self {
            Reply::Done(done) => Reply::Done(Cow::Borrowed(done)),
            other => other.clone(),
        }
    }

    /// The same reply, borrowing nothing.
    pub fn into_owned(self) -> Reply<'static> {
        match self {
            Reply::Done(done) => Reply::Done(Cow::Owned(done.into_owned())),
            Reply::None => Reply::None,
            Reply::Found(message) => Reply::Found(message),
            Reply::NotYet => Reply::NotYet,
            Reply::Chosen(number) => Reply::Chosen(number),
        }
    }
}
