//! A payload that is given as its difference from a *base*: lines that the sender has written once, and leaves alone.

use super::LINE;
use std::ops::Range;

const INDEX_BITS: u32 = 10;
const INDEX_MASK: u64 = (1 << INDEX_BITS) - 1;

/// Where a base starts in its segment (32 bits), and which of the payload's lines differ from it, in order. Each of
/// those is stored as its number plus one, and a zero ends them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delta(pub(super) u64);

impl Delta {
    /// The most lines in a base.
    pub const BASE_LINES_MAX: u32 = 512;
    /// The most lines that may differ.
    pub const CHANGES_MAX: usize = 3;

    /// No difference from the base that starts there.
    pub fn new(base: u32) -> Delta {
        Delta(base.into())
    }

    /// The same with one more line that differs, if there is room for that.
    pub fn with_change(self, line: usize) -> Option<Delta> {
        debug_assert!(line < Delta::BASE_LINES_MAX as usize, "a changed line lies in its base");
        let count = self.changes().count();
        (count < Delta::CHANGES_MAX).then(|| Delta(self.0 | (line as u64 + 1) << Delta::shift(count)))
    }

    fn shift(change: usize) -> u32 {
        u32::BITS + change as u32 * INDEX_BITS
    }

    pub(super) fn base(self) -> u32 {
        self.0 as u32
    }

    /// The numbers of the lines that differ.
    pub(super) fn changes(self) -> impl Iterator<Item = usize> {
        (0..Delta::CHANGES_MAX)
            .map_while(move |change| ((self.0 >> Delta::shift(change) & INDEX_MASK) as usize).checked_sub(1))
    }

    /// The bytes of each changed line that lie within the first `len` of the payload.
    pub(super) fn changed_bytes(self, len: usize) -> impl Iterator<Item = Range<usize>> {
        self.changes().map(move |line| len.min(line * LINE)..len.min((line + 1) * LINE))
    }
}
