//! The blocks of data that a member of a collective gives or takes.

use crate::{MESSAGE_BYTES_MAX, Signature};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::ops::Range;

/// A list of blocks, laid one after another. Equal neighbours are stored as one run, so that a block for each of
/// many members takes constant space.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Vec<Repeated>", into = "Vec<Repeated>")]
pub struct Blocks(SmallVec<[Run; 1]>);

/// Equal blocks, as they are written down.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Repeated {
    count: u32,
    len: u64,
    #[serde(default)]
    types: Signature,
}

/// Equal blocks, with the index and the offset of the first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Run {
    index: u32,
    offset: u64,
    blocks: Repeated,
}

impl Run {
    #[inline]
    fn offset_of(&self, index: u32) -> u64 {
        self.offset.saturating_add(self.blocks.len.saturating_mul((index - self.index).into()))
    }
}

impl Blocks {
    /// So many blocks of one length, whose types are not known.
    pub fn equal(count: u32, len: u64) -> Blocks {
        let mut blocks = Blocks::default();
        blocks.push(count, len, Signature::default());
        blocks
    }

    /// Appends `count` equal blocks.
    #[inline]
    pub fn push(&mut self, count: u32, len: u64, types: Signature) {
        let (index, offset) = (self.count(), self.bytes());
        let count = count.min(u32::MAX - index);
        match self.0.last_mut() {
            _ if count == 0 => {}
            Some(Run { blocks, .. }) if blocks.len == len && blocks.types == types => blocks.count += count,
            _ => self.0.push(Run { index, offset, blocks: Repeated { count, len, types } }),
        }
    }

    /// The same blocks, each with a new length in place of its own.
    pub fn with_lengths(&self, new_len: impl Fn(u64) -> u64) -> Blocks {
        let mut changed = Blocks::default();
        self.0.iter().for_each(|Run { blocks, .. }| {
            changed.push(blocks.count, new_len(blocks.len), blocks.types.clone())
        });
        changed
    }

    /// How many blocks there are.
    #[inline]
    pub fn count(&self) -> u32 {
        self.0.last().map_or(0, |run| run.index + run.blocks.count)
    }

    /// The length of them all.
    #[inline]
    pub fn bytes(&self) -> u64 {
        self.0.last().map_or(0, |run| run.offset_of(run.index + run.blocks.count))
    }

    /// Whether all have one length and one signature.
    pub fn are_equal(&self) -> bool {
        self.0.len() <= 1
    }

    #[inline]
    fn run_of(&self, index: u32) -> Option<&Run> {
        let ends_before = |run: &Run| run.index + run.blocks.count <= index;
        match &self.0[..] {
            [only] => (!ends_before(only)).then_some(only),
            runs => runs.get(runs.partition_point(ends_before)),
        }
    }

    /// Where a block lies among them all. One that does not exist is empty.
    #[inline(always)]
    pub fn range(&self, index: u32) -> Range<u64> {
        if index == 0 {
            return 0..self.0.first().map_or(0, |run| run.blocks.len);
        }
        self.run_of(index).map_or(0..0, |run| run.offset_of(index)..run.offset_of(index + 1))
    }

    /// A block's length. One that does not exist is empty.
    #[inline]
    pub fn len(&self, index: u32) -> u64 {
        if index == 0 { self.0.first() } else { self.run_of(index) }.map_or(0, |run| run.blocks.len)
    }

    /// A block's types, if it exists.
    pub fn types(&self, index: u32) -> Option<&Signature> {
        self.run_of(index).map(|run| &run.blocks.types)
    }

    /// Whether they are together no longer than a message may be.
    #[inline]
    pub fn fit(&self) -> bool {
        self.bytes() <= MESSAGE_BYTES_MAX
    }
}

impl From<Vec<Repeated>> for Blocks {
    fn from(written: Vec<Repeated>) -> Blocks {
        let mut blocks = Blocks::default();
        written.into_iter().for_each(|Repeated { count, len, types }| blocks.push(count, len, types));
        blocks
    }
}

impl From<Blocks> for Vec<Repeated> {
    fn from(blocks: Blocks) -> Vec<Repeated> {
        blocks.0.into_iter().map(|run| run.blocks).collect()
    }
}

impl FromIterator<u64> for Blocks {
    /// Blocks of these lengths, whose types are not known.
    fn from_iter<I: IntoIterator<Item = u64>>(lengths: I) -> Blocks {
        let mut blocks = Blocks::default();
        lengths.into_iter().for_each(|len| blocks.push(1, len, Signature::default()));
        blocks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_lie_one_after_another() {
        let blocks: Blocks = [4, 4, 0, 9].into_iter().collect();
        assert_eq!([0, 1, 2, 3, 4].map(|index| blocks.range(index)), [0..4, 4..8, 8..8, 8..17, 0..0]);
        assert_eq!((blocks.count(), blocks.bytes(), blocks.are_equal()), (4, 17, false));
        assert_eq!([7, 7, 7].into_iter().collect::<Blocks>(), Blocks::equal(3, 7));
    }
}
