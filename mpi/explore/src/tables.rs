//! Everything that ranks have said and been told, each distinct value once and under a number.

use crate::lines::Places;
use rendez_model::Site;
use rendez_tether::{Answer, Ask};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::sync::Arc;

pub(crate) type Set<T> = indexmap::IndexSet<T, foldhash::fast::FixedState>;

/// What an entry is taken to cost beyond its bytes.
pub(crate) const ENTRY_BYTES: u64 = 96;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub(crate) struct $name(pub u32);
    )*};
}

ids! {
    /// Some bytes. The first is empty.
    BlobId,
    /// An ask with its place.
    AskId,
    /// An answer with its payloads.
    AnswerId,
    /// A state of one rank. The first is in `MPI_Init`.
    NodeId,
}

pub(crate) type Blobs = SmallVec<[BlobId; 4]>;

/// A message's contents: the ask that sent it, and its bytes. Its number travels as the message's value.
pub(crate) type Letter = (AskId, BlobId);

pub(crate) struct Tables {
    blobs: Set<Box<[u8]>>,
    asks: Set<Arc<(Ask, Site)>>,
    answers: Set<(Answer, Blobs)>,
    letters: Set<Letter>,
    pub places: Places,
    /// About how much memory these tables and the histories take, and how much they may.
    pub bytes: u64,
    pub bytes_max: u64,
}

impl Tables {
    pub fn new(bytes_max: u64) -> Tables {
        let (asks, answers, letters, places, bytes) = Default::default();
        Tables { blobs: Set::from_iter([Box::default()]), asks, answers, letters, places, bytes, bytes_max }
    }

    pub fn put_blob(&mut self, bytes: &[u8]) -> BlobId {
        let index = self.blobs.get_index_of(bytes).unwrap_or_else(|| {
            self.bytes += bytes.len() as u64 + ENTRY_BYTES;
            self.blobs.insert_full(bytes.into()).0
        });
        BlobId(index as u32)
    }

    pub fn blob(&self, id: BlobId) -> &[u8] {
        &self.blobs[id.0 as usize]
    }

    pub fn put_ask(&mut self, ask: Ask, site: Site) -> AskId {
        let entry = (ask, site);
        let index = self.asks.get_index_of(&entry).unwrap_or_else(|| {
            let shares = if let Ask::Collective { shares, .. } = &entry.0 { shares.len() as u64 } else { 0 };
            self.bytes += (3 + 2 * shares) * ENTRY_BYTES;
            self.asks.insert_full(Arc::new(entry)).0
        });
        AskId(index as u32)
    }

    pub fn ask(&self, id: AskId) -> &Arc<(Ask, Site)> {
        &self.asks[id.0 as usize]
    }

    pub fn put_answer(&mut self, answer: Answer, payloads: Blobs) -> AnswerId {
        let bytes = 2 * ENTRY_BYTES + size_of_val(&payloads[..]) as u64;
        let (index, new) = self.answers.insert_full((answer, payloads));
        self.bytes += if new { bytes } else { 0 };
        AnswerId(index as u32)
    }

    pub fn answer(&self, id: AnswerId) -> &(Answer, Blobs) {
        &self.answers[id.0 as usize]
    }

    /// The value that stands for a letter. It is never 0, which is the value of an empty message.
    pub fn put_letter(&mut self, letter: Letter) -> i64 {
        let (index, new) = self.letters.insert_full(letter);
        self.bytes += if new { ENTRY_BYTES / 2 } else { 0 };
        index as i64 + 1
    }

    pub fn letter(&self, value: i64) -> Option<Letter> {
        self.letters.get_index(usize::try_from(value - 1).ok()?).copied()
    }
}
