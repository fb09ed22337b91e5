//! The packets that engines exchange, and their form as link headers.

use crate::link::{Header, Key, Offer, Remote};
use rendez_model::{Comm, MESSAGE_BYTES_MAX, Pattern, Request, Source, Tag};
use serde::{Deserialize, Serialize};
use std::fmt::Debug;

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
    /// The sender's transfer, if the send waits for a [`TransferPacket::FragmentAck`] of this eager packet.
    pub acknowledge: Option<TransferId>,
    /// `None` if the payload is the whole message.
    pub rendezvous: Option<Announcement>,
}

/// A layer's packet, and its form as a header. A user's packet derives it.
///
/// The low four bits of word 0 are a packet's kind, and no two layers share a kind. No packet uses the last word.
pub trait Wire: Copy + Debug {
    /// The header that carries it.
    fn encode(&self) -> Header;

    /// What a header says, if it is one that this layer could have sent.
    fn decode(header: &Header) -> Option<Self>;

    /// Its name in reports.
    fn name(&self) -> &'static str;
}

/// A packet, for a reader.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    /// Its name in reports.
    pub name: &'static str,
    /// Its fields, as `Debug` shows them.
    pub text: String,
    /// What flow control added to it, or 0.
    pub piggyback: u64,
    /// Whether a user's protocol defines it.
    pub is_own: bool,
}

impl Description {
    /// The text without the name of the packet's type or variant.
    pub fn fields(&self) -> &str {
        let inner = self.text.split_once(['{', '(']).and_then(|(_, rest)| rest.strip_suffix(['}', ')']));
        inner.unwrap_or_default().trim()
    }

    /// A head, by the message that it starts.
    pub(crate) fn of_head(turn: Turn, head: Head) -> Description {
        let fields = [
            Some(format!("tag: {}", head.tag)),
            (head.comm != Comm(0)).then(|| format!("comm: {}", head.comm)),
            head.rendezvous.map(|Announcement { send, size, .. }| format!("size: {size}, send: {send}")),
            head.acknowledge.map(|send| format!("acknowledge send: {send}")),
            if let Turn::Numbered(sequence) = turn { Some(format!("sequence: {sequence}")) } else { None },
        ];
        let text = format!("Head {{ {} }}", fields.into_iter().flatten().collect::<Vec<_>>().join(", "));
        Description { name: Packet::Head(turn, head).name(), text, piggyback: 0, is_own: false }
    }

    pub(crate) fn of(packet: &impl Wire) -> Description {
        Description { name: packet.name(), text: format!("{packet:?}"), piggyback: 0, is_own: false }
    }
}

/// A packet of any layer. Only heads and cancels need to stay in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Packet {
    /// MATCH, RNDV or RGET: a message starts.
    Head(Turn, Head),
    /// The sender asks that an announced message be dropped if it is still unmatched.
    Cancel(Turn, TransferId),
    /// The last ordered packet in the shared queue.
    Promote,
    /// A packet of the built-in transfer protocols.
    Transfer(TransferPacket),
    /// A packet of the built-in flow control.
    Flow(FlowPacket),
    /// A packet of a user's transfer protocol, which only that can read.
    OwnTransfer(Header),
    /// A packet of a user's flow control.
    OwnFlow(Header),
}

impl From<TransferPacket> for Packet {
    #[inline(always)]
    fn from(packet: TransferPacket) -> Packet {
        Packet::Transfer(packet)
    }
}

impl From<Header> for Packet {
    fn from(header: Header) -> Packet {
        Packet::OwnTransfer(header)
    }
}

/// What the built-in transfer protocols send after a message's head.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(
    missing_docs,
    reason = "`send` and `recv` always name the transfer at the sender and at the receiver"
)]
pub enum TransferPacket {
    /// The message was dropped, as its sender asked.
    Cancelled { send: TransferId },
    /// The message is matched: send fragments up to byte `end`.
    Ack { send: TransferId, recv: TransferId, end: u64 },
    /// The payload belongs at `offset`.
    Fragment { recv: TransferId, offset: u64 },
    /// A fragment arrived, or an eager message that asked to be acknowledged.
    FragmentAck { send: TransferId },
    /// Put `len` bytes from `offset` of the message at `into`.
    Put { send: TransferId, recv: TransferId, offset: u64, len: u64, into: Remote },
    /// FIN of a put: `len` more bytes are in place.
    Placed { recv: TransferId, len: u64 },
    /// FIN of the gets: the receiver has read the `len` bytes that it will read.
    Taken { send: TransferId, len: u64 },
}

/// What the built-in flow control sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FlowPacket {
    /// Returns credit.
    Grant {
        /// For eager messages that were matched.
        bytes: u64,
        /// For packets that were handled.
        packets: u32,
    },
    /// Asks for a connection, or accepts one.
    Connect,
}

// Word 0: kind in bits 0-3, overtaking in 4, the sort of turn in 5-6, `Header::LABELLED` in 7, a request
// for an acknowledgement in 8, `PIGGYBACK` in 9, the sequence number in 16-31, and a transfer or a count in 32-63.
pub(crate) const KIND: u64 = 0xf;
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
const CONNECT: u64 = 14;
/// The kind of every packet that derives [`Wire`].
pub(crate) const DERIVED: u64 = 15;
/// Set in a derived packet of flow control's.
const OF_FLOW_CONTROL: u64 = 0x10;
const OVERTAKING: u64 = 0x10;
const NUMBERED: u64 = 0x20;
const PROMOTED: u64 = 0x40;
const ACKNOWLEDGE: u64 = 0x100;
/// Set if the last word is what flow control added.
const PIGGYBACK: u64 = 0x200;
/// A PUT has its length in so many bits of a word, and the receiver's transfer in the rest.
const PUT_LEN_BITS: u32 = 40;

/// Marks a header as flow control's, if its kind does not say so.
pub(crate) fn of_flow_control(mut header: Header) -> Header {
    if header.words[0] & KIND == DERIVED {
        header.words[0] |= OF_FLOW_CONTROL;
    }
    header
}

/// Adds flow control's word to another layer's header, unless it is 0.
pub(crate) fn with_piggyback(header: &Header, piggyback: u64) -> Header {
    let mut header = *header;
    if piggyback != 0 {
        header.words[0] |= PIGGYBACK;
        header.words[usize::from(header.len)] = piggyback;
        header.len += 1;
    }
    header
}

/// Whether flow control has added a word to a header.
#[inline(always)]
pub(crate) fn has_piggyback(header: &Header) -> bool {
    header.words[0] & PIGGYBACK != 0
}

/// A header as its layer wrote it, and the word that flow control added, or 0.
pub(crate) fn split_piggyback(header: &Header) -> (Header, u64) {
    let (mut header, mut piggyback) = (*header, 0);
    if has_piggyback(&header) && header.len > 1 {
        header.words[0] &= !PIGGYBACK;
        header.len -= 1;
        piggyback = std::mem::take(&mut header.words[usize::from(header.len)]);
    }
    (header, piggyback)
}

#[inline]
fn pair(low: u64, high: u32) -> u64 {
    low + (u64::from(high) << 32)
}

/// A count of bytes, if a message can be that long.
#[inline(always)]
fn message_bytes(count: u64) -> Option<u64> {
    (count <= MESSAGE_BYTES_MAX).then_some(count)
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
        let acknowledge =
            (first & (KIND | ACKNOWLEDGE) == MATCH + ACKNOWLEDGE).then_some((first >> 32) as u32);
        Head { comm, tag, overtaking: first & OVERTAKING != 0, acknowledge, rendezvous }
    }

    /// The head of a message that is all in its packet and needs neither a turn nor an acknowledgement, if the
    /// header is one.
    #[inline(always)]
    pub(crate) fn plain(header: &Header) -> Option<Head> {
        let [first, label, ..] = header.words;
        let plain = first & (KIND | NUMBERED | PROMOTED | ACKNOWLEDGE) == MATCH && header.len == 2;
        plain.then(|| Head::decode(first, label, None))
    }

    #[inline(always)]
    pub(crate) fn encode(&self, turn: Turn) -> Header {
        let labelled = if self.comm <= Comm::MAX { Header::LABELLED } else { 0 };
        let flags = turn.bits() + labelled + if self.overtaking { OVERTAKING } else { 0 };
        let label = pair(self.tag.0.into(), self.comm.0);
        let Some(Announcement { send, size, access }) = self.rendezvous else {
            return Header::new([
                self.acknowledge.map_or(flags, |send| pair(flags + ACKNOWLEDGE, send)),
                label,
            ]);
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
        match self {
            Packet::Head(turn, head) => head.encode(*turn),
            Packet::Cancel(turn, send) => Header::new([pair(CANCEL + turn.bits(), *send)]),
            Packet::Promote => Header::new([PROMOTE]),
            Packet::Transfer(packet) => packet.encode(),
            Packet::Flow(packet) => packet.encode(),
            Packet::OwnTransfer(header) | Packet::OwnFlow(header) => *header,
        }
    }

    /// What a header says, if it is one that an engine could have sent.
    #[inline(always)]
    pub fn decode(header: &Header) -> Option<Self> {
        let [first, label, size, address, key, _] = header.words;
        let send = (first >> 32) as u32;
        let head = |rendezvous| Packet::Head(Turn::of(first), Head::decode(first, label, rendezvous));
        let announce = |access| Some(head(Some(Announcement { send, size: message_bytes(size)?, access })));
        let (packet, words) = match first & KIND {
            MATCH => (head(None), 2),
            RNDV => (announce(Access::Copy)?, 3),
            RPUT => (announce(Access::Put)?, 3),
            RGET => (announce(Access::Get(Remote { address, key: Key(key) }))?, 5),
            CANCEL => (Packet::Cancel(Turn::of(first), send), 1),
            PROMOTE => (Packet::Promote, 1),
            DERIVED if first & OF_FLOW_CONTROL == 0 => return Some(Packet::OwnTransfer(*header)),
            DERIVED => return Some(Packet::OwnFlow(*header)),
            _ => match TransferPacket::decode(header) {
                Some(packet) => return Some(Packet::Transfer(packet)),
                None => return FlowPacket::decode(header).map(Packet::Flow),
            },
        };
        (header.len == words).then_some(packet)
    }

    /// Its name in reports, which is ob1's where ob1 has one. A plug-in's is in
    /// [`LinkProfile::describe_packet`](crate::profile::LinkProfile::describe_packet).
    pub fn name(&self) -> &'static str {
        match self {
            Packet::Head(_, head) => match head.rendezvous.map(|announced| announced.access) {
                None => "MATCH",
                Some(Access::Copy | Access::Put) => "RNDV",
                Some(Access::Get(_)) => "RGET",
            },
            Packet::Cancel(..) => "CANCEL",
            Packet::Promote => "PROMOTE",
            Packet::Transfer(packet) => packet.name(),
            Packet::Flow(packet) => packet.name(),
            Packet::OwnTransfer(_) | Packet::OwnFlow(_) => "a plug-in's packet",
        }
    }
}

impl Wire for TransferPacket {
    #[inline(always)]
    fn encode(&self) -> Header {
        match *self {
            Self::Cancelled { send } => Header::new([pair(CANCELLED, send)]),
            Self::Ack { send, recv, end } => Header::new([pair(ACK, send), end, recv.into()]),
            Self::Fragment { recv, offset } => Header::new([pair(FRAGMENT, recv), offset]),
            Self::FragmentAck { send } => Header::new([pair(FRAGMENT_ACK, send)]),
            Self::Put { send, recv, offset, len, into } => {
                let len_and_recv = len + (u64::from(recv) << PUT_LEN_BITS);
                Header::new([pair(PUT, send), offset, len_and_recv, into.address, into.key.0])
            }
            Self::Placed { recv, len } => Header::new([pair(PLACED, recv), len]),
            Self::Taken { send, len } => Header::new([pair(TAKEN, send), len]),
        }
    }

    #[inline(always)]
    fn decode(header: &Header) -> Option<Self> {
        let [first, second, third, address, key, _] = header.words;
        let (id, bytes) = ((first >> 32) as u32, message_bytes(second)?);
        let (packet, words) = match first & KIND {
            CANCELLED => (Self::Cancelled { send: id }, 1),
            ACK => (Self::Ack { send: id, recv: third as u32, end: bytes }, 3),
            FRAGMENT => (Self::Fragment { recv: id, offset: bytes }, 2),
            FRAGMENT_ACK => (Self::FragmentAck { send: id }, 1),
            PUT => {
                let (len, recv) =
                    (message_bytes(third % (1 << PUT_LEN_BITS))?, (third >> PUT_LEN_BITS) as u32);
                (Self::Put { send: id, recv, offset: bytes, len, into: Remote { address, key: Key(key) } }, 5)
            }
            PLACED => (Self::Placed { recv: id, len: bytes }, 2),
            TAKEN => (Self::Taken { send: id, len: bytes }, 2),
            _ => return None,
        };
        (header.len == words).then_some(packet)
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Cancelled { .. } => "CANCELLED",
            Self::Ack { .. } => "ACK",
            Self::Fragment { .. } => "FRAG",
            Self::FragmentAck { .. } => "FRAG-ACK",
            Self::Put { .. } => "PUT",
            Self::Placed { .. } | Self::Taken { .. } => "FIN",
        }
    }
}

impl Wire for FlowPacket {
    #[inline]
    fn encode(&self) -> Header {
        match *self {
            Self::Grant { bytes, packets } => Header::new([pair(GRANT, packets), bytes]),
            Self::Connect => Header::new([CONNECT]),
        }
    }

    #[inline]
    fn decode(header: &Header) -> Option<Self> {
        let [first, bytes, ..] = header.words;
        match (first & KIND, header.len) {
            (GRANT, 2) => Some(Self::Grant { bytes, packets: (first >> 32) as u32 }),
            (CONNECT, 1) => Some(Self::Connect),
            _ => None,
        }
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Grant { .. } => "GRANT",
            Self::Connect => "CONNECT",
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
