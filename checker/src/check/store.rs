//! The set of global states, exactly, in the order in which they were found.
//!
//! A state's fields are packed into a record. A field is given four more bits, at the end of the record, whenever
//! its value outgrows those that it has. Older records have zeros there, so they keep their meaning and their hash.

use super::index::Index;
use super::space::Change;
use smallvec::SmallVec;
use std::{hint::black_box, ops::Range, sync::Arc};

const NIBBLES_PER_WORD: usize = 8;

/// How many look-ups are started together, so that their cache misses overlap.
const LOOK_AHEAD: usize = 64;

/// Where each field lies in a record.
#[derive(Clone, Debug, Default)]
pub(super) struct Layout {
    /// For each field, the places of its nibbles, least significant first.
    places: Vec<SmallVec<[u32; 8]>>,
    /// For each place, the field that owns it and the nibble's shift there.
    owners: Vec<(u32, u32)>,
}

impl Layout {
    /// Words in a record.
    #[inline]
    pub fn stride(&self) -> usize {
        self.owners.len().div_ceil(NIBBLES_PER_WORD).max(1)
    }

    /// Replaces `fields` by those of a record: `count` of them, which covers every field that has a place.
    #[inline]
    pub fn unpack(&self, record: &[u32], count: usize, fields: &mut Vec<u32>) {
        fields.clear();
        fields.resize(count, 0);
        for (&word, owners) in record.iter().zip(self.owners.chunks(NIBBLES_PER_WORD)) {
            for (nibble, &(field, shift)) in owners.iter().enumerate() {
                fields[field as usize] |= (word >> (4 * nibble) & 15) << shift;
            }
        }
    }

    /// Changes a field whose value was `old`. False if the new one does not fit.
    #[inline]
    pub fn change(&self, record: &mut [u32], old: u32, Change { field, value }: Change) -> bool {
        let mut flips = u64::from(old ^ value);
        for &place in self.places.get(field as usize).map_or(&[][..], |places| places) {
            record[place as usize / NIBBLES_PER_WORD] ^=
                (flips as u32 & 15) << (4 * (place as usize % NIBBLES_PER_WORD));
            flips >>= 4;
        }
        flips == 0
    }

    fn widen(&mut self, Change { field, value }: Change) {
        self.places.resize(self.places.len().max(field as usize + 1), SmallVec::new());
        let places = &mut self.places[field as usize];
        while u64::from(value) >> (4 * places.len()) != 0 {
            self.owners.push((field, 4 * places.len() as u32));
            places.push(self.owners.len() as u32 - 1);
        }
    }
}

/// Folds from the last word, so that zeros at the end change nothing.
#[inline]
fn hash(record: &[u32]) -> u64 {
    let mix = |value: u64| {
        let wide = u128::from(value) * 0x9e37_79b9_7f4a_7c15;
        wide as u64 ^ (wide >> 64) as u64
    };
    mix(record.iter().rfold(0, |sum, &word| mix(sum ^ u64::from(word))))
}

/// Records on their way to the store, with their hashes.
#[derive(Debug, Default)]
pub(super) struct Records {
    pub stride: usize,
    words: Vec<u32>,
    hashes: Vec<u64>,
}

impl Records {
    pub fn with_capacity(stride: usize, count: usize) -> Records {
        Records { stride, words: Vec::with_capacity(stride * count), hashes: Vec::with_capacity(count) }
    }

    /// Adds a copy of a record, as `change` leaves it.
    #[inline]
    pub fn push(&mut self, record: &[u32], change: impl FnOnce(&mut [u32])) {
        let start = self.words.len();
        self.words.extend(record.iter().copied());
        change(&mut self.words[start..]);
        self.hashes.push(hash(&self.words[start..]));
    }
}

#[derive(Debug, Default)]
pub(super) struct Store {
    pub layout: Arc<Layout>,
    records: Vec<u32>,
    parents: Vec<u32>,
    index: Index,
}

impl Store {
    /// Holds one state, number 0.
    pub fn new(start: &[u32]) -> Store {
        let mut store = Store::default();
        store.widen(&changes(start).collect::<Vec<_>>());
        let record = store.pack(start).expect("the layout was made for it");
        store.add(&record, [0].into_iter(), |_, _| {});
        store
    }

    pub fn len(&self) -> u32 {
        self.parents.len() as u32
    }

    /// The state from which this one was first reached.
    pub fn parent(&self, state: u32) -> u32 {
        self.parents[state as usize]
    }

    pub fn records(&self, states: Range<u32>) -> &[u32] {
        let stride = self.layout.stride();
        &self.records[states.start as usize * stride..states.end as usize * stride]
    }

    fn pack(&self, fields: &[u32]) -> Option<Records> {
        let (stride, mut fits) = (self.layout.stride(), true);
        let mut packed = Records::with_capacity(stride, 1);
        packed.push(&vec![0; stride], |record| {
            fits = changes(fields).all(|it| self.layout.change(record, 0, it))
        });
        fits.then_some(packed)
    }

    /// The number of the state with these fields.
    pub fn find(&self, fields: &[u32]) -> Option<u32> {
        let Records { words, hashes, .. } = self.pack(fields)?;
        self.index.find(hashes[0], |state| self.records(state..state + 1) == words).ok()
    }

    /// Makes room for these values.
    #[cold]
    pub fn widen(&mut self, misfits: &[Change]) {
        let (old, layout) = (self.layout.stride(), Arc::make_mut(&mut self.layout));
        misfits.iter().for_each(|&change| layout.widen(change));
        let (new, count, records) = (layout.stride(), self.parents.len(), &mut self.records);
        if new > old {
            records.resize(count * new, 0);
            for record in (0..count).rev() {
                records.copy_within(record * old..(record + 1) * old, record * new);
                records[record * new + old..(record + 1) * new].fill(0);
            }
        }
    }

    /// Adds the states that are new, which must have the layout's stride. `found` is given the parent and the
    /// number of every one, in order.
    pub fn add(
        &mut self,
        states: &Records,
        mut from: impl Iterator<Item = u32>,
        mut found: impl FnMut(u32, u32),
    ) {
        let (Store { records, parents, index, .. }, stride) = (self, states.stride);
        for (words, hashes) in states.words.chunks(stride * LOOK_AHEAD).zip(states.hashes.chunks(LOOK_AHEAD))
        {
            black_box(hashes.iter().fold(0, |sum, &hash| sum ^ index.touch(hash)));
            for ((record, &key), parent) in words.chunks_exact(stride).zip(hashes).zip(&mut from) {
                let same =
                    |state: u32| records[state as usize * stride..].iter().zip(record).all(|(a, b)| a == b);
                let state = index.find(key, same).unwrap_or_else(|at| {
                    records.extend(record.iter().copied());
                    parents.push(parent);
                    index.fill(at, key, |state| hash(&records[state as usize * stride..][..stride]))
                });
                found(parent, state);
            }
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.records[..]) + size_of_val(&self.parents[..]) + self.index.bytes()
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
        let mut store = Store::new(&state(0));
        for n in (0..5_000).chain(0..5_000) {
            store.widen(&changes(&state(n)).collect::<Vec<_>>());
            store.add(&store.pack(&state(n)).unwrap(), [0].into_iter(), |_, number| assert_eq!(number, n));
        }
        let mut fields = Vec::new();
        for n in 0..5_000 {
            store.layout.unpack(store.records(n..n + 1), 4, &mut fields);
            assert_eq!((&fields[..], store.find(&fields)), (&state(n)[..], Some(n)));
        }
        assert_eq!([store.find(&state(5_000)), store.find(&[0, 0, 0, 0, 1])], [None, None]);
    }
}
