//! The link's messages: how a label becomes a tag, what the completion data holds, and the untagged frames.

use rendez_model::{RANKS_MAX, Rank};
use rendez_protocols::link::{Header, Key, Offer, Remote};

/// The low half of a label, which is MPI's tag, keeps its place in a libfabric tag.
const LOW: u64 = u32::MAX as u64;
/// Set in the tag of the bytes of a get, and in no other.
const OF_GET: u64 = 1 << 32;
/// The fields above [`OF_GET`] start here.
const FIELDS_SHIFT: u32 = 33;
/// With fewer bits than this for a label's high half, which is MPI's context, the sender's rank leaves the tag.
const CONTEXT_BITS_MIN: u32 = 16;
/// The first word of a header that has nothing in it but its label.
const ONLY_LABEL: u64 = 1 << 7;

/// The fields of a tag. From the lowest bit up they are the label's low half, [`OF_GET`], the sender's rank, and as
/// much of the label's high half as there is room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TagLayout {
    /// 0 if receives name their sender by its address, with `FI_DIRECTED_RECV`.
    pub rank_bits: u32,
    pub context_bits: u32,
}

impl TagLayout {
    /// The layout of tags of so many bits, if there is one, in a job of so many ranks.
    ///
    /// The rank goes in the tag where it can, since matching by address costs a round trip at first contact: see
    /// [`Frame::Hello`].
    pub fn new(tag_bits: u32, ranks: u32) -> Option<TagLayout> {
        let (spare, rank_bits) =
            (tag_bits.checked_sub(FIELDS_SHIFT)?, ranks.max(2).next_power_of_two().ilog2());
        let rank_bits = if spare >= rank_bits + CONTEXT_BITS_MIN { rank_bits } else { 0 };
        Some(TagLayout { rank_bits, context_bits: spare - rank_bits })
    }

    pub fn is_directed(self) -> bool {
        self.rank_bits == 0
    }

    fn rank_mask(self) -> u64 {
        ((1 << self.rank_bits) - 1) << FIELDS_SHIFT
    }

    fn context_shift(self) -> u32 {
        FIELDS_SHIFT + self.rank_bits
    }

    /// The tag of a labelled packet, unless its context does not fit.
    #[inline]
    pub fn tag(self, from: Rank, label: u64) -> Option<u64> {
        let (context, rank) = (label >> 32, u64::from(from.0) << FIELDS_SHIFT & self.rank_mask());
        (context >> self.context_bits == 0).then(|| context << self.context_shift() | rank | label & LOW)
    }

    #[inline]
    pub fn label(self, tag: u64) -> u64 {
        (tag & self.any_packet()) >> self.context_shift() << 32 | tag & LOW
    }

    /// The tag and the ignored bits of a receive for an offer, unless its context does not fit.
    #[inline]
    pub fn filter(self, offer: &Offer) -> Option<(u64, u64)> {
        let contexts = (offer.ignore >> 32 & ((1 << self.context_bits) - 1)) << self.context_shift();
        let senders = if offer.from.is_none() { self.rank_mask() } else { 0 };
        let tag = self.tag(offer.from.unwrap_or_default(), offer.label & !offer.ignore)?;
        Some((tag, contexts | senders | offer.ignore & LOW))
    }

    /// The bits to ignore in a receive for the tag 0, so that it accepts any packet but not the bytes of a get.
    pub fn any_packet(self) -> u64 {
        (u64::MAX >> (u64::BITS - self.context_shift() - self.context_bits)) & !OF_GET
    }
}

/// The tag of the bytes of a get, by its number at the rank that made it.
pub(super) fn tag_of_get(number: u32) -> u64 {
    OF_GET | u64::from(number)
}

/// The header that a tagged message stands for when no frame brings one.
#[inline]
pub(super) fn only_label(label: u64) -> Header {
    Header::new([ONLY_LABEL, label])
}

const RANK_BITS: u32 = RANKS_MAX.ilog2();
/// Packets to a peer are numbered modulo this.
pub(super) const SEQUENCE_END: u32 = 1 << (31 - RANK_BITS);

/// Says which packet a message belongs to. It is a tagged message's completion data, of which EFA and Omni-Path
/// have only 32 bits, and the start of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stamp {
    pub from: Rank,
    pub sequence: u32,
    /// Whether the packet is two messages: a frame with its header, and a tagged message with its payload.
    pub is_split: bool,
}

impl Stamp {
    #[inline]
    pub fn encode(self) -> u32 {
        u32::from(self.is_split) << 31 | self.sequence << RANK_BITS | self.from.0
    }

    #[inline]
    pub fn decode(bits: u32) -> Stamp {
        let sequence = (bits >> RANK_BITS) % SEQUENCE_END;
        Stamp { from: Rank(bits % RANKS_MAX), sequence, is_split: bits >> 31 == 1 }
    }
}

/// An untagged message. Its first word has its stamp, its kind and the number of words that follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Frame {
    /// A packet's header. Its payload follows, unless the packet is split.
    Packet(Header),
    /// Returns so much of the window.
    Credit(u32),
    /// Asks for registered bytes, to be sent under [`tag_of_get`].
    Get { number: u32, from: Remote, len: u64 },
    /// The sender has inserted the receiver's address. Where receives name their sender by address, tagged messages
    /// wait for this, since a provider may let a message from an unknown address match any receive, or none.
    Hello,
    /// The sender is closing its link before the job is over. Its next packet would have had this number.
    Leaving(u32),
    /// Answers [`Frame::Leaving`], once every packet has arrived.
    MayLeave,
}

/// The most bytes in a frame, but for a payload.
pub(super) const FRAME_BYTES_MAX: usize = 8 * (1 + Header::WORDS_MAX);

const PACKET: u64 = 1;
const CREDIT: u64 = 2;
const GET: u64 = 3;
const LEAVING: u64 = 4;
const MAY_LEAVE: u64 = 5;
const HELLO: u64 = 6;

impl Frame {
    /// Writes it at the start of `bytes`, and returns its length.
    #[inline]
    pub fn encode(self, stamp: Stamp, bytes: &mut [u8; FRAME_BYTES_MAX]) -> usize {
        let (kind, body) = match self {
            Frame::Packet(header) => (PACKET, header),
            Frame::Credit(units) => (CREDIT, Header::new([units.into()])),
            Frame::Leaving(next) => (LEAVING, Header::new([next.into()])),
            Frame::Hello => (HELLO, Header::default()),
            Frame::MayLeave => (MAY_LEAVE, Header::default()),
            Frame::Get { number, from, len } => {
                (GET, Header::new([number.into(), from.address, from.key.0, len]))
            }
        };
        let first = u64::from(stamp.encode()) | kind << 32 | u64::from(body.len) << 40;
        for (place, word) in bytes.as_chunks_mut().0.iter_mut().zip([first].iter().chain(body.used())) {
            *place = word.to_le_bytes();
        }
        8 * (1 + body.used().len())
    }

    /// The frame at the start of a message, with its stamp and its length, if it is one that a link could have sent.
    #[inline]
    pub fn decode(bytes: &[u8]) -> Option<(Stamp, Frame, usize)> {
        let mut words = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        let first = words.next()?;
        let mut body = Header { len: (first >> 40) as u8, ..Header::default() };
        for word in body.words.get_mut(..usize::from(body.len))? {
            *word = words.next()?;
        }
        let frame = match (first >> 32 & 0xff, body.used()) {
            (PACKET, [_, ..]) => Frame::Packet(body),
            (CREDIT, &[units]) => Frame::Credit(units.try_into().ok()?),
            (LEAVING, &[next]) => Frame::Leaving(next.try_into().ok()?),
            (HELLO, []) => Frame::Hello,
            (MAY_LEAVE, []) => Frame::MayLeave,
            (GET, &[number, address, key, len]) => {
                Frame::Get { number: number.try_into().ok()?, from: Remote { address, key: Key(key) }, len }
            }
            _ => return None,
        };
        Some((Stamp::decode(first as u32), frame, 8 * (1 + body.used().len())))
    }
}
