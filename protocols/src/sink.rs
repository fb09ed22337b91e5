//! The engine's one way out: orders for whatever drives it.

use crate::link::{Header, Key, Offer, Remote, Route, Sent, Token};
use crate::profile::Distance;
use rendez_model::{Area, Contents, Event, Rank, Reduction, Request, Status};
use serde::{Deserialize, Serialize};

/// A buffer that the driver keeps. The engine never sees bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Buffer {
    /// The program's buffer for a request, from its call until [`Sink::complete`].
    User(Request),
    /// The copy of a message whose send completed early.
    Staged {
        /// The receiver.
        peer: Rank,
        /// The transfer's number.
        transfer: u32,
    },
    /// Working space of the collective under this request.
    Scratch(Request),
    /// The program's blocks for the collective under this request, as [`rendez_model::Collective`] lays them out,
    /// from its call until [`Sink::complete`]. No span crosses from one block into another.
    Collective(Request),
    /// The copy of a buffered send's message, by its number.
    Attached(u32),
}

/// A range of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Span {
    /// The buffer.
    pub buffer: Buffer,
    /// The first byte.
    pub offset: u64,
    /// How many bytes.
    pub len: u64,
}

impl Span {
    /// The first `len` bytes of a buffer.
    #[inline]
    pub fn start_of(buffer: Buffer, len: u64) -> Span {
        Span { buffer, offset: 0, len }
    }

    /// `len` bytes of this range, `offset` into it.
    #[inline]
    pub fn part(self, offset: u64, len: u64) -> Span {
        Span { buffer: self.buffer, offset: self.offset + offset, len }
    }

    /// This range in pieces of at most `size` bytes, which must not be 0, each with its offset into the range.
    pub fn chunks(self, size: u64) -> impl Iterator<Item = (u64, Span)> {
        let offsets = (0..self.len.div_ceil(size)).map(move |index| index * size);
        offsets.map(move |offset| (offset, self.part(offset, size.min(self.len - offset))))
    }

    /// Whether all of another range lies in this one.
    pub(crate) fn contains(self, other: Span) -> bool {
        let room = other.offset.checked_sub(self.offset).and_then(|skipped| self.len.checked_sub(skipped));
        self.buffer == other.buffer && room.is_some_and(|room| other.len <= room)
    }
}

/// What gets and puts may do with registered memory. The greater includes the lesser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Rights {
    /// Only read it, as a send needs.
    Read,
    /// Write it too, as a receive needs.
    Write,
}

/// What is being decided in [`Sink::choose`]. Alternative 0 is always a safe answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Choice {
    /// The program's own `choose`.
    Program,
    /// Which waiting message a probe reports.
    Probe,
    /// Which complete request a `waitany` or a `testany` returns.
    Request,
    /// Whether a test, a probe or a `waitsome` overlooks something that is there (1) or not (0).
    /// MPI allows it any number of times but not for ever, so a fair run ends up choosing 0.
    Overlook,
    /// Whether the cancel of a send is attempted (0) or ignored (1).
    Cancel,
    /// A user's matching policy asked.
    Policy,
    /// Whether a link accepts an order (0) or is full (1). Drivers ask this and the two below.
    LinkFull,
    /// Whether a link is done with memory at once (0) or later (1).
    LateCompletion,
    /// Whether a registration succeeds (0) or fails (1).
    Registration,
}

macro_rules! steps {
    ($($name:ident: $text:literal,)*) => {
        /// A step of the protocols, reported so that a search can say what it covered.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Step {
            $(#[doc = $text] $name,)*
        }

        impl Step {
            /// Every step, in the order of their discriminants. There are at most 64.
            pub const ALL: &[Step] = &[$(Step::$name,)*];

            /// What happens in it.
            pub fn describe(self) -> &'static str {
                match self {
                    $(Step::$name => $text,)*
                }
            }
        }
    };
}

steps! {
    Eager: "a message is sent eagerly",
    Rendezvous: "a message is announced by rendezvous",
    Staged: "a send completes by a copy into a buffer",
    Expected: "an arriving message finds its receive posted",
    Unexpected: "a message arrives before its receive",
    Wildcard: "the policy picks a sender for a wildcard",
    Fragment: "a fragment is sent",
    PipelineFull: "a fragment waits for room in the pipeline",
    FragmentAck: "a fragment is acknowledged",
    InPlace: "a link keeps a send's memory until later",
    Get: "a receiver reads the sender's memory",
    Put: "a sender writes the receiver's memory",
    Registered: "memory is registered",
    RegistrationReused: "a cached registration is used again",
    RegistrationEvicted: "a cached registration is evicted",
    RegistrationInvalidated: "unmapping memory drops its registration",
    RegistrationFailed: "a registration fails, and the message is copied",
    CreditFallback: "a sender with no credit falls back to rendezvous",
    Grant: "credit is returned",
    WindowClosed: "a packet waits for a receive descriptor",
    Parked: "a link refuses an order, which is parked",
    Early: "an envelope arrives before its turn",
    SequenceWrapped: "a sequence number wraps",
    Promoted: "a peer moves to a private ring",
    LinkMatched: "a link matches a message itself",
    Stalled: "a message waits because a link took its receive",
    Cancelled: "a cancel succeeds",
    Collective: "a collective runs a round",
    EagerAcknowledged: "an eager send waits for its receiver to handle the packet",
    Connecting: "a packet waits for its peer to accept a connection",
    EagerInOtherVersions: "a message goes by rendezvous that other versions of the library send eagerly",
}

/// Carries out the engine's orders. Each driver compiles its own copy of the engine against its sink.
///
/// No order about bytes is ever for zero bytes.
pub trait Sink {
    /// A pooled copy of a packet's payload.
    type Held;

    /// As [`crate::link::Link::send`], on the link at that distance.
    fn send(
        &mut self,
        via: Distance,
        to: Route,
        header: &Header,
        payload: Option<Span>,
        lend: Option<Token>,
    ) -> Sent;

    /// As [`crate::link::Link::get`].
    fn get(&mut self, via: Distance, to: Route, into: Span, key: Key, from: Remote, token: Token) -> Sent;

    /// As [`crate::link::Link::put`].
    fn put(&mut self, via: Distance, to: Route, from: Span, key: Key, into: Remote, token: Token) -> Sent;

    /// As [`crate::link::Link::register`].
    fn register(&mut self, via: Distance, memory: Span, rights: Rights) -> Option<Key>;

    /// As [`crate::link::Link::deregister`].
    fn deregister(&mut self, via: Distance, key: Key);

    /// As [`crate::link::Link::offer`], on the link between hosts.
    fn offer(&mut self, offer: Offer);

    /// As [`crate::link::Link::withdraw`], on the link between hosts.
    fn withdraw(&mut self, id: u32) -> bool;

    /// The address of a range's first byte.
    fn address(&mut self, memory: Span) -> u64;

    /// Gives an area back to the system, and returns the addresses that it had.
    fn unmap(&mut self, area: Area) -> std::ops::Range<u64>;

    /// Fills `into` from the start of the payload of the packet being handled.
    fn place(&mut self, into: Span);

    /// Copies the whole payload, `len` bytes, of the packet being handled into a pooled buffer.
    fn hold(&mut self, len: u64) -> Self::Held;

    /// Fills `into`, if given, from the start of a pooled buffer, and returns the buffer to the pool.
    fn unhold(&mut self, held: Self::Held, into: Option<Span>);

    /// Makes one of the engine's own buffers: any but the program's.
    fn allocate(&mut self, buffer: Buffer, len: u64);

    /// Frees what [`Sink::allocate`] made.
    fn free(&mut self, buffer: Buffer);

    /// Copies between two ranges of the same length. A collective's may overlap.
    fn copy(&mut self, from: Span, into: Span);

    /// Replaces `second` with `first op second`, for the collective under a request. A collective's buffers, unlike
    /// a receive's, are written many times.
    fn reduce(&mut self, request: Request, op: Reduction, first: Span, second: Span);

    /// Announces the collective's next [`Sink::reduce`], one of whose ranges is about to be received. Until then nothing else
    /// uses `second` or writes `first`, so a driver may reduce the message as it places it, and later leave those bytes out.
    #[inline(always)]
    fn will_reduce(&mut self, _request: Request, _first: Span, _second: Span) {}

    /// What the program is to be told of a collective whose schedule has ended: see [`rendez_model::Execution`].
    #[inline]
    fn results(&mut self, _request: Request) -> Vec<i64> {
        Vec::new()
    }

    /// The engine is done with a request's buffer. Returns what was written there: for a send, nothing.
    fn complete(&mut self, request: Request, status: &Status) -> Contents;

    /// Picks one of `count` alternatives; `count` is at least 2.
    fn choose(&mut self, what: Choice, count: u32) -> u32;

    /// Reports an event. A driver sets up a request's buffer on [`Event::Called`].
    fn event(&mut self, event: &Event<'_>);

    /// Reports a step of the protocols.
    #[inline]
    fn step(&mut self, _step: Step) {}

    /// Reports that a send starts. Only a driver that explains runs calls `describe`.
    #[inline(always)]
    fn starts_send(&mut self, _describe: impl FnOnce() -> crate::SendStart) {}
}
