//! The visited set: every global state found so far, stored exactly and numbered in the order of discovery. It is
//! also the breadth-first queue, since the unexpanded states are those with the highest numbers.
//!
//! A state's fields are packed into a fixed-width *record*, with only as many bytes for each field as its values have
//! needed. When a value outgrows its bytes, the field gets one more at the end of the record. Older records have zeros
//! there, so they keep their meaning and their hash.

use super::hash_index::HashIndex;
use super::vector::Change;
use crate::budget::Budget;
use std::{hint::black_box, ops::Range, sync::Arc};

/// The unit in which records are compared and hashed.
pub(crate) type Word = [u8; 8];

/// How many look-ups are started together, so that their cache misses overlap.
const LOOK_AHEAD: usize = 64;

/// A place that is past the end of any record.
const NOWHERE: u32 = u32::MAX;

/// Which bytes of a record hold each field. A *place* is the offset of a byte in a record.
#[derive(Clone, Debug, Default)]
pub(crate) struct Layout {
    /// For each field, the places of its bytes, least significant first.
    places: Vec<[u32; 4]>,
    /// For each place, the field that it belongs to.
    owners: Vec<Owner>,
}

/// The field to which one byte of a record belongs.
#[derive(Clone, Copy, Debug)]
struct Owner {
    field: u32,
    /// The position of the byte's lowest bit in the field's value.
    shift: u32,
}

impl Layout {
    /// The length of a record, in words.
    #[inline]
    pub fn stride(&self) -> usize {
        self.owners.len().div_ceil(size_of::<Word>()).max(1)
    }

    /// Replaces `fields` by the `count` fields of a record. `count` must cover every field that has a place.
    #[inline]
    pub fn unpack(&self, record: &[Word], count: usize, fields: &mut Vec<u32>) {
        fields.clear();
        fields.resize(count, 0);
        let fields = &mut fields[..];
        for (&byte, &Owner { field, shift }) in record.as_flattened().iter().zip(&self.owners) {
            fields[field as usize] |= u32::from(byte) << shift;
        }
    }

    /// Sets a field in a record. Returns false if the value does not fit.
    #[inline(always)]
    pub fn change(&self, record: &mut [Word], Change { field, mut value }: Change) -> bool {
        for &place in self.places.get(field as usize).unwrap_or(&[NOWHERE; 4]) {
            let Some(byte) = record.as_flattened_mut().get_mut(place as usize) else { break };
            (*byte, value) = (value as u8, value >> 8);
        }
        value == 0
    }

    fn widen(&mut self, Change { field, value }: Change) {
        self.places.resize(self.places.len().max(field as usize + 1), [NOWHERE; 4]);
        for (shift, place) in (0..).step_by(8).zip(&mut self.places[field as usize]) {
            if value >> shift != 0 && *place == NOWHERE {
                *place = self.owners.len() as u32;
                self.owners.push(Owner { field, shift });
            }
        }
    }
}

/// Hashes from the last word to the first, so that zeros at the end change nothing.
#[inline]
fn hash_record(record: &[Word]) -> u64 {
    let mix = |value: u64| {
        let wide = u128::from(value) * 0x9e37_79b9_7f4a_7c15;
        wide as u64 ^ (wide >> 64) as u64
    };
    mix(record.iter().rfold(0, |sum, &word| mix(sum ^ u64::from_le_bytes(word))))
}

/// Records on their way into the visited set, with their hashes.
#[derive(Debug, Default)]
pub(crate) struct Records {
    pub stride: usize,
    words: Vec<Word>,
    hashes: Vec<u64>,
}

impl Records {
    pub fn with_capacity(stride: usize, count: usize) -> Records {
        Records { stride, words: Vec::with_capacity(stride * count), hashes: Vec::new() }
    }

    /// Adds a copy of a record, to be changed.
    #[inline]
    pub fn push(&mut self, record: &[Word]) -> &mut [Word] {
        let start = self.words.len();
        self.words.extend_from_slice(record);
        &mut self.words[start..]
    }

    /// Hashes the records. Doing that as each is made would read whole words just after writing their bytes, which
    /// stalls the processor.
    pub fn seal(&mut self) {
        self.hashes = self.words.chunks_exact(self.stride).map(hash_record).collect();
    }
}

/// The states found so far, each with the state from which it was first reached.
#[derive(Debug, Default)]
pub(crate) struct VisitedSet {
    pub layout: Arc<Layout>,
    records: Vec<Word>,
    parents: Vec<u32>,
    index: HashIndex,
}

impl VisitedSet {
    /// A set that holds only `start`, as state 0.
    pub fn new(start: &[u32]) -> VisitedSet {
        let mut store = VisitedSet::default();
        store.widen(&changes(start).collect::<Vec<_>>(), Budget::unlimited());
        let record = store.pack(start).expect("the layout was made for it");
        store.add(&record, Budget::unlimited(), [0].into_iter(), |_, _| {});
        store
    }

    pub fn len(&self) -> u32 {
        self.parents.len() as u32
    }

    /// The state from which this one was first reached.
    pub fn parent(&self, state: u32) -> u32 {
        self.parents[state as usize]
    }

    pub fn records(&self, states: Range<u32>) -> &[Word] {
        let stride = self.layout.stride();
        &self.records[states.start as usize * stride..states.end as usize * stride]
    }

    fn pack(&self, fields: &[u32]) -> Option<Records> {
        let stride = self.layout.stride();
        let mut packed = Records { stride, words: vec![Word::default(); stride], hashes: Vec::new() };
        let fits = changes(fields).all(|it| self.layout.change(&mut packed.words, it));
        packed.seal();
        fits.then_some(packed)
    }

    /// The number of the state with these fields.
    pub fn find(&self, fields: &[u32]) -> Option<u32> {
        let Records { words, hashes, .. } = self.pack(fields)?;
        self.index.find(hashes[0], |state| self.records(state..state + 1) == words).ok()
    }

    /// Widens the layout, and every stored record, so that these values fit.
    #[cold]
    pub fn widen(&mut self, oversized: &[Change], budget: &Budget) {
        let (old, layout) = (self.layout.stride(), Arc::make_mut(&mut self.layout));
        oversized.iter().for_each(|&change| layout.widen(change));
        let (new, count, records) = (layout.stride(), self.parents.len(), &mut self.records);
        if new > old {
            budget.reserve(count * (new - old) * size_of::<Word>());
            records.resize(count * new, Word::default());
            for record in (0..count).rev() {
                budget.checkpoint();
                records.copy_within(record * old..(record + 1) * old, record * new);
                records[record * new + old..(record + 1) * new].fill(Word::default());
            }
        }
    }

    /// Adds those of `states` that are new; they must have the layout's stride. `from` gives the parent of each.
    /// `found` is called with the parent and the number of every one, new or not, in order.
    pub fn add(
        &mut self,
        states: &Records,
        budget: &Budget,
        mut from: impl Iterator<Item = u32>,
        mut found: impl FnMut(u32, u32),
    ) {
        let (VisitedSet { records, parents, index, .. }, stride) = (self, states.stride);
        if let bytes @ 1.. = index.growth_bytes(states.hashes.len()) {
            budget.reserve(bytes);
        }
        for (words, hashes) in states.words.chunks(stride * LOOK_AHEAD).zip(states.hashes.chunks(LOOK_AHEAD))
        {
            budget.checkpoint();
            black_box(hashes.iter().fold(0, |sum, &hash_record| sum ^ index.touch(hash_record)));
            for ((record, &key), parent) in words.chunks_exact(stride).zip(hashes).zip(&mut from) {
                let same =
                    |state: u32| records[state as usize * stride..].iter().zip(record).all(|(a, b)| a == b);
                let state = index.find(key, same).unwrap_or_else(|at| {
                    records.extend(record.iter().copied());
                    parents.push(parent);
                    index.fill(at, key, |state| {
                        budget.checkpoint();
                        hash_record(&records[state as usize * stride..][..stride])
                    })
                });
                found(parent, state);
            }
        }
    }
}

fn changes(fields: &[u32]) -> impl Iterator<Item = Change> {
    (0..).zip(fields).map(|(field, &value)| Change { field, value })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn states_keep_their_fields_and_numbers_as_records_widen() {
        let state = |n: u32| [n, n % 7, n.wrapping_mul(0x0101_0101), n / 1000];
        let mut store = VisitedSet::new(&state(0));
        for n in (0..5_000).chain(0..5_000) {
            store.widen(&changes(&state(n)).collect::<Vec<_>>(), Budget::unlimited());
            store.add(&store.pack(&state(n)).unwrap(), Budget::unlimited(), [0].into_iter(), |_, number| {
                assert_eq!(number, n)
            });
        }
        let mut fields = Vec::new();
        for n in 0..5_000 {
            store.layout.unpack(store.records(n..n + 1), 4, &mut fields);
            assert_eq!((&fields[..], store.find(&fields)), (&state(n)[..], Some(n)));
        }
        assert_eq!([store.find(&state(5_000)), store.find(&[0, 0, 0, 0, 1])], [None, None]);
    }
}
