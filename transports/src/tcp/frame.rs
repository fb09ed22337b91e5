//! The stream's format.
//!
//! A frame is a run of little-endian 64-bit words, then its bytes. The first word holds the kind (8 bits),
//! the number of words that follow (8 bits), and a length in bytes (48 bits).

use rendez_protocols::link::{Header, Key, Remote};

/// The longest payload of a packet, which must fit in a connection's receive buffer.
pub(super) const PAYLOAD_BYTES_MAX: usize = 256 << 10;
/// The longest get or put.
pub(super) const RDMA_BYTES_MAX: usize = 1 << 30;
/// The longest run of words.
pub(super) const HEAD_BYTES_MAX: usize = 8 * (1 + Header::WORDS_MAX);
/// The most gets that one rank may have unanswered at another.
pub(super) const GETS_MAX: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Frame {
    /// A packet; its payload follows.
    Packet { header: Header, len: usize },
    /// Bytes for registered memory follow.
    Put { into: Remote, len: usize },
    /// Asks for bytes of registered memory.
    Get { from: Remote, len: usize },
    /// The bytes of the oldest unanswered get follow.
    Answer { len: usize },
    /// The job is over, so the end of the stream is no error.
    Bye,
}

const PACKET: u8 = 1;
const PUT: u8 = 2;
const GET: u8 = 3;
const ANSWER: u8 = 4;
const BYE: u8 = 5;

impl Frame {
    /// Appends the frame's words.
    #[inline]
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        let (kind, words, len): (u8, &[u64], usize) = match self {
            Frame::Packet { header, len } => (PACKET, header.used(), *len),
            Frame::Put { into, len } => (PUT, &[into.address, into.key.0], *len),
            Frame::Get { from, len } => (GET, &[from.address, from.key.0], *len),
            Frame::Answer { len } => (ANSWER, &[], *len),
            Frame::Bye => (BYE, &[], 0),
        };
        let first = u64::from(kind) | (words.len() as u64) << 8 | (len as u64) << 16;
        out.extend_from_slice(&first.to_le_bytes());
        for word in words {
            out.extend_from_slice(&word.to_le_bytes());
        }
    }

    /// The frame that `bytes` start with and the size of its words, or `None` until they are all there.
    #[inline]
    pub(super) fn decode(bytes: &[u8]) -> Result<Option<(Frame, usize)>, String> {
        let [first, rest @ ..] = bytes.as_chunks().0 else { return Ok(None) };
        let (kind, count, len) = (first[0], usize::from(first[1]), u64::from_le_bytes(*first) >> 16);
        let len_max = match (kind, count) {
            (PACKET, 1..=Header::WORDS_MAX) => PAYLOAD_BYTES_MAX,
            (PUT | GET, 2) | (ANSWER, 0) => RDMA_BYTES_MAX,
            (BYE, 0) => 0,
            _ => return Err(format!("sent a malformed frame (kind {kind}, {count} words)")),
        };
        if len > len_max as u64 {
            return Err(format!("sent a frame of {len} bytes, where the limit is {len_max}"));
        }
        let (Some(rest), len) = (rest.get(..count), len as usize) else { return Ok(None) };
        let mut words = [0; Header::WORDS_MAX];
        for (word, bytes) in words.iter_mut().zip(rest) {
            *word = u64::from_le_bytes(*bytes);
        }
        let remote = Remote { address: words[0], key: Key(words[1]) };
        let frame = match kind {
            PACKET => Frame::Packet { header: Header { words, len: first[1] }, len },
            PUT => Frame::Put { into: remote, len },
            GET => Frame::Get { from: remote, len },
            ANSWER => Frame::Answer { len },
            _ => Frame::Bye,
        };
        Ok(Some((frame, 8 * (1 + count))))
    }
}
