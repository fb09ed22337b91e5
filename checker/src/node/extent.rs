//! Symbolic bytes. No payload is ever stored: a run of memory is described by whose bytes it holds, and which of them.

use rendez_model::{Contents, Identity, Rank};
use rendez_protocols::Span;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// Whose bytes these are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Origin {
    /// Nobody's: the bytes are unwritten, freed, or a mix of several origins.
    #[default]
    Garbage,
    /// Those of a point-to-point message.
    Message {
        /// Which message.
        #[serde(with = "signed")]
        identity: Identity,
        /// Its receiver.
        to: Rank,
        /// The number that it carries.
        value: i64,
    },
    /// A collective's input or result.
    Value(i64),
}

/// Encodes an ordinal as a signed number. Stored ordinals are counted back from the next one, so they are small and
/// negative.
mod signed {
    use super::{Deserialize, Identity, Serialize};

    #[inline]
    pub fn serialize<S: serde::Serializer>(identity: &Identity, out: S) -> Result<S::Ok, S::Error> {
        (identity.source, identity.ordinal.cast_signed()).serialize(out)
    }

    #[inline]
    pub fn deserialize<'a, D: serde::Deserializer<'a>>(from: D) -> Result<Identity, D::Error> {
        <(_, i32)>::deserialize(from)
            .map(|(source, ordinal)| Identity { source, ordinal: ordinal.cast_unsigned() })
    }
}

/// Consecutive bytes of one origin. It stands for a packet's payload, and for the engine's pooled copy of one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Extent {
    /// Whose they are.
    pub origin: Origin,
    /// Where the first of them lies in its origin.
    pub offset: u64,
    /// How many there are.
    pub len: u64,
}

impl Extent {
    pub(crate) fn garbage(len: u64) -> Extent {
        Extent { origin: Origin::Garbage, offset: 0, len }
    }

    /// `len` of these bytes, after the first `skip`; garbage if there are not so many.
    #[inline]
    pub(crate) fn part(self, skip: u64, len: u64) -> Extent {
        if self.origin == Origin::Garbage || skip.saturating_add(len) > self.len {
            return Extent::garbage(len);
        }
        Extent { origin: self.origin, offset: self.offset + skip, len }
    }

    /// Lowers a message's ordinal by what `base` gives for its sender and receiver.
    #[inline]
    pub(crate) fn rebase(&mut self, base: impl Fn(Rank, Rank) -> u32) {
        if let Origin::Message { identity, to, .. } = &mut self.origin {
            identity.ordinal = identity.ordinal.wrapping_sub(base(identity.source, *to));
        }
    }
}

/// What a simulated link is given in place of an address range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Bytes {
    /// Where they are; `None` for a packet with no payload.
    pub span: Option<Span>,
    /// What is there. For the target of a get, and for a registration, only its length means anything.
    pub extent: Extent,
}

/// What one buffer holds: extents with their positions, in order, with neighbours joined.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Pieces(SmallVec<[(u64, Extent); 1]>);

impl Pieces {
    #[inline(always)]
    pub fn read(&self, at: u64, len: u64) -> Extent {
        match self.0.iter().rfind(|(start, _)| *start <= at) {
            Some((start, extent)) => extent.part(at - start, len),
            None => Extent::garbage(len),
        }
    }

    /// Writes an extent at an offset. Returns the first of those bytes that had been written before, if any had.
    #[inline(always)]
    pub fn write(&mut self, at: u64, extent: Extent) -> Option<u64> {
        if self.0.is_empty() {
            self.0.push((at, extent));
            return None;
        }
        // Each round of a reduction replaces the whole of its one piece.
        if let [(start, only)] = &mut self.0[..]
            && (*start, only.len) == (at, extent.len)
        {
            *only = extent;
            return Some(at);
        }
        self.write_among(at, extent)
    }

    #[inline(never)]
    fn write_among(&mut self, at: u64, extent: Extent) -> Option<u64> {
        let end = at + extent.len;
        let first = self.0.partition_point(|(start, old)| start + old.len <= at);
        let overlaps = self.0.get(first).map(|(start, _)| *start).filter(|&start| start < end);
        let index = if overlaps.is_some() { self.cut(first, at, end) } else { first };
        match index.checked_sub(1).map(|before| &mut self.0[before]) {
            Some(before) if continues(before, &(at, extent)) => {
                before.1.len += extent.len;
                self.join(index - 1);
            }
            _ => {
                self.0.insert(index, (at, extent));
                self.join(index);
            }
        }
        overlaps.map(|start| start.max(at))
    }

    /// Empties `at..end`, which the piece at `first` is the first to touch. Returns the gap's index.
    fn cut(&mut self, first: usize, at: u64, end: u64) -> usize {
        let last = self.0.partition_point(|(start, _)| *start < end) - 1;
        let ((head_at, head), (tail_at, tail)) = (self.0[first], self.0[last]);
        self.0.drain(first..=last);
        if tail_at + tail.len > end {
            self.0.insert(first, (end, tail.part(end - tail_at, tail_at + tail.len - end)));
        }
        if head_at < at {
            self.0.insert(first, (head_at, head.part(0, at - head_at)));
        }
        first + usize::from(head_at < at)
    }

    #[inline]
    fn join(&mut self, index: usize) {
        if self.0.get(index + 1).is_some_and(|next| continues(&self.0[index], next)) {
            self.0[index].1.len += self.0.remove(index + 1).1.len;
        }
    }

    /// What a program at rank `reader` would find.
    #[inline(always)]
    pub fn contents(&self, reader: Rank) -> Contents {
        let Some(&(at, Extent { origin, offset, len })) = self.0.first() else { return Contents::Untouched };
        let (identity, value) = match origin {
            Origin::Message { identity, to, value } if to == reader => (Some(identity), value),
            Origin::Value(value) => (None, value),
            _ => return Contents::Damaged { offset: 0 },
        };
        match (at, offset, self.0.len()) {
            (0, 0, 1) => Contents::Intact { identity, value, len },
            (0, 0, _) => Contents::Damaged { offset: len },
            _ => Contents::Damaged { offset: 0 },
        }
    }

    pub fn extents_mut(&mut self) -> impl Iterator<Item = &mut Extent> {
        self.0.iter_mut().map(|(_, extent)| extent)
    }
}

#[inline]
fn continues((at, first): &(u64, Extent), (next_at, next): &(u64, Extent)) -> bool {
    at + first.len == *next_at && first.offset + first.len == next.offset && first.origin == next.origin
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(value: i64, offset: u64, len: u64) -> Extent {
        Extent { origin: Origin::Value(value), offset, len }
    }

    fn after(writes: &[(u64, Extent)]) -> Pieces {
        let mut pieces = Pieces::default();
        for &(at, extent) in writes {
            pieces.write(at, extent);
        }
        pieces
    }

    #[test]
    fn fragments_join_in_any_order() {
        for order in [[0, 4, 8], [8, 4, 0], [0, 8, 4], [4, 8, 0]] {
            let pieces = after(&order.map(|at| (at, of(7, at, 4))));
            assert_eq!(pieces.contents(Rank(0)), Contents::Intact { identity: None, value: 7, len: 12 });
        }
    }

    #[test]
    fn a_missing_foreign_or_misplaced_fragment_is_damage() {
        for second in [(8, of(7, 8, 4)), (4, of(6, 4, 4)), (4, of(7, 0, 4))] {
            let pieces = after(&[(0, of(7, 0, 4)), second]);
            assert_eq!(pieces.contents(Rank(0)), Contents::Damaged { offset: 4 });
            assert_eq!(pieces.read(2, 4), Extent::garbage(4));
        }
    }

    #[test]
    fn overwriting_keeps_both_ends_and_names_the_first_byte() {
        let mut pieces = after(&[(0, of(1, 0, 12))]);
        assert_eq!(pieces.write(4, of(2, 4, 4)), Some(4));
        assert_eq!([0, 4, 8].map(|at| pieces.read(at, 4)), [of(1, 0, 4), of(2, 4, 4), of(1, 8, 4)]);
    }
}
