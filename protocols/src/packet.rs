//! The packets that engines exchange, and their form as link headers.

use crate::link::{Header, Key, Offer, Remote};
use rendez_model::{Comm, MESSAGE_BYTES_MAX, Pattern, Request, Source, Tag};
use serde::{Deserialize, Serialize};

/// A transfer's number at one of its two ends: the lowest that is free there for that peer.
pub type TransferId = u32;

/// Where an ordered packet stands among the others from its sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Turn {
    /// It is handled as it arrives.
    Now,
    /// It is handled when this sequence number is next.
    Numbered(u16),
    /// It came by the private ring, and is handled only after [`Packet::Promote`].
    Promoted,
}

/// What a receiver may do with the memory of an announced message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    /// Nothing: it asks for fragments.
    Copy,
    /// It may ask for puts.
    Put,
    /// It may also read the memory here.
    Get(Remote),
}

/// The announcement of a message whose bytes wait for the match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Announcement {
    /// The sender's transfer.
    pub send: TransferId,
    /// The whole message's length.
    pub size: u64,
    /// How its bytes may move.
    pub access: Access,
}

/// The packet that starts a message. Its payload is the message's first bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// The context.
    pub comm: Comm,
    /// The tag.
    pub tag: Tag,
    /// Whether it was sent under the overtaking hint.
    pub overtaking: bool,
    /// `None` if the payload is the whole message.
    pub rendezvous: Option<Announcement>,
}

/// A header, as engines understand it. Only heads and cancels need to stay in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(
    missing_docs,
    reason = "`send` and `recv` always name the transfer at the sender and at the receiver"
)]
pub enum Packet {
    /// MATCH, RNDV or RGET: a message starts.
    Head(Turn, Head),
    /// The sender asks that an announced message be dropped if it is still unmatched.
    Cancel(Turn, TransferId),
    /// It was dropped.
    Cancelled { send: TransferId },
    /// The message is matched: send fragments up to byte `end`.
    Ack { send: TransferId, recv: TransferId, end: u64 },
    /// The payload belongs at `offset`.
    Fragment { recv: TransferId, offset: u64 },
    /// A fragment arrived.
    FragmentAck { send: TransferId },
    /// Put `len` bytes from `offset` of the message at `into`.
    Put { send: TransferId, recv: TransferId, offset: u64, len: u64, into: Remote },
    /// FIN of a put: `len` more bytes are in place.
    Placed { recv: TransferId, len: u64 },
    /// FIN of the gets: the receiver has read the `len` bytes that it will read.
    Taken { send: TransferId, len: u64 },
    /// Returns credit for eager bytes that were matched, and for packets that were handled.
    Grant { bytes: u64, packets: u32 },
    /// The last ordered packet in the shared queue.
    Promote,
}

// Word 0: kind in bits 0-3, overtaking in 4, the sort of turn in 5-6, `Header::LABELLED` in 7, the
// sequence number in 16-31, and a transfer or a count in 32-63.
const KIND: u64 = 0xf;
const MATCH: u64 = 0;
const RNDV: u64 = 1;
const RPUT: u64 = 2;
const RGET: u64 = 3;
const CANCEL: u64 = 4;
const CANCELLED: u64 = 5;
const ACK: u64 = 6;
const FRAGMENT: u64 = 7;
const FRAGMENT_ACK: u64 = 8;
const PUT: u64 = 9;
const PLACED: u64 = 10;
const TAKEN: u64 = 11;
const GRANT: u64 = 12;
const PROMOTE: u64 = 13;
const OVERTAKING: u64 = 0x10;
const NUMBERED: u64 = 0x20;
const PROMOTED: u64 = 0x40;

#[inline]
fn pair(low: u64, high: u32) -> u64 {
    low + (u64::from(high) << 32)
}

impl Turn {
    #[inline]
    fn bits(self) -> u64 {
        match self {
            Turn::Now => 0,
            Turn::Numbered(sequence) => NUMBERED + (u64::from(sequence) << 16),
            Turn::Promoted => PROMOTED,
        }
    }

    #[inline]
    fn of(word: u64) -> Turn {
        match (word & NUMBERED != 0, word & PROMOTED != 0) {
            (true, _) => Turn::Numbered((word >> 16) as u16),
            (false, true) => Turn::Promoted,
            (false, false) => Turn::Now,
        }
    }
}

impl Head {
    #[inline(always)]
    fn decode(first: u64, label: u64, rendezvous: Option<Announcement>) -> Head {
        let (comm, tag) = (Comm((label >> 32) as u32), Tag(label as u32));
        Head { comm, tag, overtaking: first & OVERTAKING != 0, rendezvous }
    }

    #[inline(always)]
    fn encode(&self, turn: Turn) -> Header {
        let labelled = if self.comm <= Comm::MAX { Header::LABELLED } else { 0 };
        let flags = turn.bits() + labelled + if self.overtaking { OVERTAKING } else { 0 };
        let label = pair(self.tag.0.into(), self.comm.0);
        let Some(Announcement { send, size, access }) = self.rendezvous else {
            return Header::new([flags, label]);
        };
        match access {
            Access::Copy => Header::new([pair(flags + RNDV, send), label, size]),
            Access::Put => Header::new([pair(flags + RPUT, send), label, size]),
            Access::Get(at) => Header::new([pair(flags + RGET, send), label, size, at.address, at.key.0]),
        }
    }
}

impl Packet {
    /// The header that carries it.
    #[inline(always)]
    pub fn encode(&self) -> Header {
        match *self {
            Packet::Head(turn, head) => head.encode(turn),
            Packet::Cancel(turn, send) => Header::new([pair(CANCEL + turn.bits(), send)]),
            Packet::Cancelled { send } => Header::new([pair(CANCELLED, send)]),
            Packet::Ack { send, recv, end } => Header::new([pair(ACK, send), end, recv.into()]),
            Packet::Fragment { recv, offset } => Header::new([pair(FRAGMENT, recv), offset]),
            Packet::FragmentAck { send } => Header::new([pair(FRAGMENT_ACK, send)]),
            Packet::Put { send, recv, offset, len, into } => {
                Header::new([pair(PUT, send), offset, len, into.address, into.key.0, recv.into()])
            }
            Packet::Placed { recv, len } => Header::new([pair(PLACED, recv), len]),
            Packet::Taken { send, len } => Header::new([pair(TAKEN, send), len]),
            Packet::Grant { bytes, packets } => Header::new([pair(GRANT, packets), bytes]),
            Packet::Promote => Header::new([PROMOTE]),
        }
    }

    /// The head of a message that is all in its packet and waits for no turn, if the header is one.
    #[inline(always)]
    pub(crate) fn plain_head(header: &Header) -> Option<Head> {
        let [first, label, ..] = header.words;
        let plain = first & (KIND | NUMBERED | PROMOTED) == MATCH && header.len == 2;
        plain.then(|| Head::decode(first, label, None))
    }

    /// What a header says, if it is one that an engine could have sent.
    #[inline(always)]
    pub fn decode(header: &Header) -> Option<Packet> {
        let [first, a, b, address, key, last] = header.words;
        let id = (first >> 32) as u32;
        let remote = Remote { address, key: Key(key) };
        let bytes = |count: u64| (count <= MESSAGE_BYTES_MAX).then_some(count);
        let head = |rendezvous| Packet::Head(Turn::of(first), Head::decode(first, a, rendezvous));
        let announce = |access| Some(head(Some(Announcement { send: id, size: bytes(b)?, access })));
        let (packet, words) = match first & KIND {
            MATCH => (head(None), 2),
            RNDV => (announce(Access::Copy)?, 3),
            RPUT => (announce(Access::Put)?, 3),
            RGET => (announce(Access::Get(remote))?, 5),
            CANCEL => (Packet::Cancel(Turn::of(first), id), 1),
            CANCELLED => (Packet::Cancelled { send: id }, 1),
            ACK => (Packet::Ack { send: id, recv: b as u32, end: bytes(a)? }, 3),
            FRAGMENT => (Packet::Fragment { recv: id, offset: bytes(a)? }, 2),
            FRAGMENT_ACK => (Packet::FragmentAck { send: id }, 1),
            PUT => (
                Packet::Put { send: id, recv: last as u32, offset: bytes(a)?, len: bytes(b)?, into: remote },
                6,
            ),
            PLACED => (Packet::Placed { recv: id, len: bytes(a)? }, 2),
            TAKEN => (Packet::Taken { send: id, len: bytes(a)? }, 2),
            GRANT => (Packet::Grant { bytes: a, packets: id }, 2),
            PROMOTE => (Packet::Promote, 1),
            _ => return None,
        };
        (header.len == words).then_some(packet)
    }

    /// Its name in reports, which is ob1's where ob1 has one.
    pub fn name(&self) -> &'static str {
        match self {
            Packet::Head(_, head) => match head.rendezvous.map(|announced| announced.access) {
                None => "MATCH",
                Some(Access::Copy | Access::Put) => "RNDV",
                Some(Access::Get(_)) => "RGET",
            },
            Packet::Cancel(..) => "CANCEL",
            Packet::Cancelled { .. } => "CANCELLED",
            Packet::Ack { .. } => "ACK",
            Packet::Fragment { .. } => "FRAG",
            Packet::FragmentAck { .. } => "FRAG-ACK",
            Packet::Put { .. } => "PUT",
            Packet::Placed { .. } | Packet::Taken { .. } => "FIN",
            Packet::Grant { .. } => "GRANT",
            Packet::Promote => "PROMOTE",
        }
    }
}

/// The offer that is taken by exactly the heads that a pattern accepts.
pub(crate) fn offer(request: Request, pattern: &Pattern) -> Offer {
    Offer {
        id: request.0,
        from: if let Source::Rank(rank) = pattern.from { Some(rank) } else { None },
        label: pair(pattern.tag.unwrap_or_default().0.into(), pattern.comm.0),
        ignore: if pattern.tag.is_some() { 0 } else { u32::MAX.into() },
    }
}
