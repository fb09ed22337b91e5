//! Recording which senders' entries of a queue a step has depended on.

use crate::Rank;
use std::cell::Cell;
use std::ops::RangeInclusive;

/// The senders whose entries in a [list by sender](super::Writer::by_sender) have been looked for, read or added.
///
/// A step that consults no other sender does the same whatever those have in the list, so a search need take it only
/// once for all that they might have. Nothing is recorded until [`Consulted::take`] has been called.
#[derive(Clone, Debug, Default)]
pub struct Consulted(Option<Box<Cell<u128>>>);

impl Consulted {
    /// Notes one sender.
    #[inline(always)]
    pub fn note(&self, sender: Rank) {
        self.note_range(sender..=sender);
    }

    /// Notes every sender.
    #[inline(always)]
    pub fn note_all(&self) {
        self.note_range(Rank(0)..=Rank(u32::MAX));
    }

    /// Notes a range of senders.
    #[inline(always)]
    pub fn note_range(&self, senders: RangeInclusive<Rank>) {
        #[cold]
        fn add(bits: &Cell<u128>, senders: RangeInclusive<Rank>) {
            let from = |lowest: u32| u128::MAX.checked_shl(lowest).unwrap_or(0);
            bits.set(bits.get() | from(senders.start().0) & !from(senders.end().0.saturating_add(1)));
        }
        if let Some(bits) = &self.0 {
            add(bits, senders);
        }
    }

    /// One bit for each of the first 128 ranks that has been noted since the last call.
    pub fn take(&mut self) -> u128 {
        self.0.get_or_insert_default().take()
    }
}
