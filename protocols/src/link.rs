//! Links: they carry headers and bytes between ranks, never block, and know nothing of MPI.

use rendez_model::Rank;
use serde::{Deserialize, Serialize};

/// The engine's part of a packet: up to [`Header::WORDS_MAX`] words that a link carries unchanged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Header {
    /// The words; those past `len` are zero.
    pub words: [u64; Header::WORDS_MAX],
    /// How many must be carried, from 1 up.
    pub len: u8,
}

impl Header {
    /// The most words in a header.
    pub const WORDS_MAX: usize = 6;
    /// Set in word 0 if word 1 is a label.
    pub(crate) const LABELLED: u64 = 1 << 7;

    /// A header of these words.
    #[inline]
    pub fn new<const N: usize>(used: [u64; N]) -> Header {
        let mut words = [0; Header::WORDS_MAX];
        words[..N].copy_from_slice(&used);
        Header { words, len: N as u8 }
    }

    /// A copy that is made word by word. If a rare path takes this, the usual one can keep the header in registers.
    #[inline(always)]
    pub(crate) fn by_words(&self) -> Header {
        Header { words: std::array::from_fn(|index| self.words[index]), len: self.len }
    }

    /// The words that must be carried.
    #[inline]
    pub fn used(&self) -> &[u64] {
        &self.words[..usize::from(self.len)]
    }

    /// The bits that a link which does its own matching compares with its [`Offer`]s.
    pub fn label(&self) -> Option<u64> {
        (self.words[0] & Header::LABELLED != 0).then_some(self.words[1])
    }
}

/// Where a packet goes. Packets to one peer on one lane arrive in order; lanes may overtake each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Route {
    /// The receiver.
    pub peer: Rank,
    /// A rail, or a private ring. A link with fewer lanes folds them together.
    pub lane: u8,
}

/// Names an operation that finishes later. It comes back unchanged in [`Arrival::Finished`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Token(pub u64);

/// A link's name for memory that it has registered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key(pub u64);

/// A place in a peer's registered memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Remote {
    /// The address at the peer.
    pub address: u64,
    /// What the peer's [`Link::register`] returned.
    pub key: Key,
}

/// What a link did with a send, a get or a put.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sent {
    /// It is done with the caller's memory. For a get or a put, the bytes are in place.
    Done,
    /// It keeps using the memory until it reports the token as finished.
    Later,
    /// It did nothing, and may accept the same order after a poll.
    Refused,
}

/// A receive handed to a link that does its own matching.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Offer {
    /// Comes back in [`Arrival::Packet`] when a packet takes this offer.
    pub id: u32,
    /// The only peer that may take it, if there is one.
    pub from: Option<Rank>,
    /// The [`Header::label`] that takes it.
    pub label: u64,
    /// The bits of the label that are not compared.
    pub ignore: u64,
}

/// The result of a poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// A packet. Its payload can be [read](Link::read) until the next poll.
    Packet {
        /// The sender.
        from: Rank,
        /// Its header.
        header: Header,
        /// The payload's length.
        len: u64,
        /// The offer that it took, on a link that does its own matching.
        offer: Option<u32>,
    },
    /// An operation that returned [`Sent::Later`] is over. For a get or a put, the bytes are in place.
    Finished {
        /// The peer that it named.
        peer: Rank,
        /// Its token.
        token: Token,
    },
}

/// What a link can do. The runtime narrows a profile to fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Abilities {
    /// The longest payload of one send.
    pub send_bytes_max: u64,
    /// The longest get or put.
    pub rdma_bytes_max: u64,
    /// Whether it can send from the caller's memory without a copy.
    pub in_place: bool,
    /// Whether it can read a peer's registered memory.
    pub get: bool,
    /// Whether it can write a peer's registered memory.
    pub put: bool,
    /// Whether registering is costly, so that registrations are worth caching.
    pub pins: bool,
    /// Whether it takes [`Offer`]s.
    pub matches: bool,
}

/// A failure that ends the job.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct LinkError {
    /// The peer concerned, if there is one.
    pub peer: Option<Rank>,
    /// What happened, for the user.
    pub cause: String,
}

/// One rank's end of a reliable transport.
///
/// `B` is the driver's name for a run of bytes: an address range on real links.
pub trait Link<B> {
    /// What it can do. The answer never changes.
    fn abilities(&self) -> Abilities;

    /// Sends a packet. With a token it may keep the payload's memory and return [`Sent::Later`].
    fn send(
        &mut self,
        to: Route,
        header: &Header,
        payload: B,
        lend: Option<Token>,
    ) -> Result<Sent, LinkError>;

    /// Moves queued work along and returns the next arrival, serving peers fairly.
    ///
    /// `wanted` is given a packet's sender and payload length; a packet that it declines stays queued.
    fn poll(&mut self, wanted: impl Fn(Rank, u64) -> bool) -> Result<Option<Arrival>, LinkError>;

    /// Fills `into` from the start of the last packet's payload, which is at least as long.
    fn read(&mut self, into: B);

    /// Lets gets and puts use this memory, here and from peers. `None` makes the engine copy instead.
    fn register(&mut self, _memory: B) -> Option<Key> {
        None
    }

    /// Ends a registration.
    fn deregister(&mut self, _key: Key) {}

    /// Reads a peer's memory into `into`, which is registered under `key`.
    fn get(
        &mut self,
        to: Route,
        _into: B,
        _key: Key,
        _from: Remote,
        _token: Token,
    ) -> Result<Sent, LinkError> {
        Err(LinkError { peer: Some(to.peer), cause: "this link cannot get".into() })
    }

    /// Writes `from`, which is registered under `key`, into a peer's memory. Once it is over, a packet
    /// sent on the same route arrives after the bytes do.
    fn put(
        &mut self,
        to: Route,
        _from: B,
        _key: Key,
        _into: Remote,
        _token: Token,
    ) -> Result<Sent, LinkError> {
        Err(LinkError { peer: Some(to.peer), cause: "this link cannot put".into() })
    }

    /// Adds an offer. A labelled packet takes the oldest offer that fits it, even while nobody polls, but
    /// never while an earlier labelled packet that took none is still waiting to be polled. A packet that took
    /// an offer is polled before every labelled packet that reached the link after it, whoever sent that.
    ///
    /// If a packet is polled with no offer although one fits it, the engine withdraws that offer, and no later packet
    /// may take it first. A link in which packets arrive between its calls therefore matches a packet again as it is polled.
    fn offer(&mut self, _offer: Offer) {}

    /// Takes an offer back. False if a packet has already taken it.
    fn withdraw(&mut self, _id: u32) -> bool {
        true
    }
}
