//! The engine's packets to one peer as a stream of bytes, which is cut into parcels and joined again.
//!
//! Packets that wait for the reliability layer therefore share a parcel, and a long one takes several.

use super::wire::PARCEL_BYTES_MAX;
use rendez_protocols::link::Header;
use rendez_protocols::reliability::Parcel;
use std::collections::VecDeque;
use std::io::Read;

/// The longest payload of one packet.
pub(super) const PAYLOAD_BYTES_MAX: usize = 1 << 20;

/// A packet starts with a word that holds the lengths of its header and its payload. Those two follow.
const WORD_BYTES: usize = size_of::<u64>();

/// Bytes that are on their way out or in.
#[derive(Debug, Default)]
pub(super) struct Stream(VecDeque<u8>);

/// The lengths at the start of a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Lengths {
    words: u8,
    pub payload: usize,
}

/// The stream holds something that no rank would have written.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Malformed;

impl Stream {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn push_packet(&mut self, header: &Header, payload: &[u8]) {
        let lengths = u64::from(header.len) | (payload.len() as u64) << u8::BITS;
        for word in [lengths].iter().chain(header.used()) {
            self.0.extend(&word.to_le_bytes());
        }
        self.0.extend(payload);
    }

    pub fn push_parcel(&mut self, parcel: &Parcel) {
        self.0.extend(parcel.bytes());
    }

    /// Takes as many bytes as a parcel holds. `scratch` is overwritten.
    pub fn pop_parcel(&mut self, scratch: &mut Vec<u8>) -> Parcel {
        self.pop_into(self.len().min(PARCEL_BYTES_MAX), scratch);
        Parcel::of_bytes(scratch)
    }

    /// The lengths of the first packet, if all of it is here.
    pub fn peek_packet(&self) -> Result<Option<Lengths>, Malformed> {
        if self.len() < WORD_BYTES {
            return Ok(None);
        }
        let word = u64::from_le_bytes(std::array::from_fn(|index| self.0[index]));
        let (words, payload) = (word as u8, word >> u8::BITS);
        if !(1..=Header::WORDS_MAX).contains(&words.into()) || payload > PAYLOAD_BYTES_MAX as u64 {
            return Err(Malformed);
        }
        let (payload, before) = (payload as usize, WORD_BYTES * (1 + usize::from(words)));
        Ok((self.len() >= before + payload).then_some(Lengths { words, payload }))
    }

    /// Takes the packet that [`Stream::peek_packet`] has found, and leaves its payload in `payload`.
    pub fn pop_packet(&mut self, lengths: Lengths, payload: &mut Vec<u8>) -> Header {
        let mut header = Header { len: lengths.words, ..Header::default() };
        self.pop_into(WORD_BYTES * (1 + usize::from(lengths.words)), payload);
        for (word, bytes) in header.words.iter_mut().zip(&payload.as_chunks().0[1..]) {
            *word = u64::from_le_bytes(*bytes);
        }
        self.pop_into(lengths.payload, payload);
        header
    }

    fn pop_into(&mut self, len: usize, into: &mut Vec<u8>) {
        into.resize(len, 0);
        self.0.read_exact(into).expect("the stream is at least that long");
    }
}
