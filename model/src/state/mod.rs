//! The stored form of a state: equal behaviour should give equal bytes.

mod bytes;
mod consulted;

pub use consulted::Consulted;

use serde::{Serialize, de::DeserializeOwned};
use std::ops::Range;

/// Something that the checker can store and restore.
pub trait State {
    /// Writes, in logical order, every value that a later decision reads, and nothing else.
    fn encode(&self, out: &mut Writer);

    /// Refills `self`, which belongs to the same rank of the same job, from what `encode` wrote.
    fn decode(&mut self, from: &mut Reader<'_>);
}

/// Collects the bytes of a [`State`].
#[derive(Clone, Debug, Default)]
pub struct Writer {
    bytes: Vec<u8>,
    notes_ranks: bool,
    mentions: Vec<Mention>,
    list_by_sender: Range<u32>,
}

/// Where a [`Writer`] put a [`Rank`](crate::Rank). The symmetry reduction renames ranks at these places.
#[derive(Clone, Debug)]
pub struct Mention {
    /// Its first byte.
    pub at: u32,
    /// The bytes of the whole value, or the whole group, that it is part of.
    pub record: Range<u32>,
    /// Whether it is in a [group](Writer::group).
    pub grouped: bool,
}

impl Writer {
    /// A writer that keeps a list of [mentions](Writer::mentions), or does not.
    pub fn noting_ranks(notes_ranks: bool) -> Writer {
        Writer { notes_ranks, ..Writer::default() }
    }

    /// Appends a value.
    #[inline]
    pub fn put<T: Serialize + ?Sized>(&mut self, value: &T) {
        self.record(false, |out| {
            let Ok(()) = value.serialize(&mut bytes::Bytes(out));
        });
    }

    /// Appends the values that describe one rank, as an entry of a list that is sorted by rank. The symmetry reduction
    /// then knows that the order of such entries carries no information.
    #[inline]
    pub fn group(&mut self, write: impl FnOnce(&mut Writer)) {
        self.record(true, write);
    }

    #[inline]
    fn record(&mut self, grouped: bool, write: impl FnOnce(&mut Writer)) {
        let (start, first) = (self.bytes.len(), self.mentions.len());
        write(self);
        if self.mentions.len() > first {
            self.close(start, first, grouped);
        }
    }

    #[inline(never)]
    fn close(&mut self, start: usize, first: usize, grouped: bool) {
        for mention in &mut self.mentions[first..] {
            (mention.record, mention.grouped) = (start as u32..self.bytes.len() as u32, grouped);
        }
    }

    /// Every rank that has been written, in order.
    pub fn mentions(&self) -> &[Mention] {
        &self.mentions
    }

    /// Appends a sequence, for [`Reader::each`].
    #[inline]
    pub fn each<T: Serialize>(&mut self, values: impl IntoIterator<Item = T>) {
        for value in values {
            self.put(&Some(value));
        }
        self.put(&false);
    }

    /// Appends, with [`Writer::each`], a list in which each entry names its sender before any other rank, and the order
    /// of different senders' entries means nothing. A search may store each sender's entries apart, so every use of
    /// them must be [`Consulted`]. A state has at most one such list.
    #[inline]
    pub fn by_sender(&mut self, write: impl FnOnce(&mut Writer)) {
        let start = self.bytes.len() as u32;
        write(self);
        self.list_by_sender = start..self.bytes.len() as u32;
    }

    /// The bytes of the [list by sender](Writer::by_sender); empty if there is none.
    pub fn list_by_sender(&self) -> Range<u32> {
        self.list_by_sender.clone()
    }

    /// Appends what another writer wrote.
    #[inline]
    pub fn append(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// What has been written.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Starts again, keeping the allocation.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.mentions.clear();
        self.list_by_sender = 0..0;
    }
}

/// Reads what a [`Writer`] wrote. It panics on anything else, so it is not for files or peers.
#[derive(Clone, Debug)]
pub struct Reader<'a> {
    bytes: &'a [u8],
}

impl<'a> Reader<'a> {
    /// Starts at the first byte.
    pub fn new(bytes: &'a [u8]) -> Self {
        Reader { bytes }
    }

    /// Reads what [`Writer::put`] wrote.
    #[inline]
    pub fn get<T: DeserializeOwned>(&mut self) -> T {
        let (value, rest) = postcard::take_from_bytes(self.bytes).expect("decode mirrors encode");
        self.bytes = rest;
        value
    }

    /// Reads what [`Writer::each`] wrote. The iterator must be run to its end.
    #[inline]
    pub fn each<T: DeserializeOwned>(&mut self) -> impl Iterator<Item = T> {
        std::iter::from_fn(|| self.get::<Option<T>>())
    }
}
