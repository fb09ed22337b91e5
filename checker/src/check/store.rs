//! The set of global states, exactly, in the order in which they were found.
//!
//! A state is a list of small numbers, its fields. A field is given four more bits, at the end of the
//! record, whenever its value outgrows those that it has. Older records have zeros there, so they keep
//! their meaning and their hash.

use super::index::Index;
use smallvec::SmallVec;
use std::hint::black_box;

const NIBBLES_PER_WORD: usize = 8;

/// A field's new value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Change {
    pub field: u32,
    pub value: u32,
}

#[derive(Debug)]
pub(super) struct Store {
    /// For each field, the places of its nibbles, least significant first.
    places: Vec<SmallVec<[u32; 8]>>,
    /// For each place, the field that owns it and the nibble's shift there.
    owners: Vec<(u32, u32)>,
    /// Words in a record.
    stride: usize,
    records: Vec<u32>,
    parents: Vec<u32>,
    index: Index,
    /// Records that wait for [`Store::commit`], with their parents.
    staged: Vec<u32>,
    staged_parents: Vec<u32>,
    hashes: Vec<u64>,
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

impl Store {
    /// Holds state 0, in which every field is zero.
    pub fn new() -> Store {
        let (places, owners, records, parents, index, hashes) = Default::default();
        let (staged, staged_parents) = (vec![0], vec![0]);
        let mut store =
            Store { places, owners, stride: 1, records, parents, index, staged, staged_parents, hashes };
        store.commit(|_, _| {});
        store
    }

    pub fn len(&self) -> u32 {
        self.parents.len() as u32
    }

    /// The state from which this one was first reached.
    pub fn parent(&self, state: u32) -> u32 {
        self.parents[state as usize]
    }

    /// Fills in a state's fields. `fields` is long enough for every field that was ever changed.
    #[inline]
    pub fn load(&self, state: u32, fields: &mut [u32]) {
        fields.fill(0);
        let record = &self.records[state as usize * self.stride..][..self.stride];
        for (&word, owners) in record.iter().zip(self.owners.chunks(NIBBLES_PER_WORD)) {
            for (nibble, &(field, shift)) in owners.iter().enumerate() {
                fields[field as usize] |= (word >> (4 * nibble) & 15) << shift;
            }
        }
    }

    /// Lines up the state that differs by `changes`, no field twice, from `parent`, whose fields are given.
    #[inline]
    pub fn stage(&mut self, parent: u32, fields: &[u32], changes: &[Change]) {
        for &Change { field, value } in changes {
            if self
                .places
                .get(field as usize)
                .is_none_or(|places| u64::from(value) >> (4 * places.len()) != 0)
            {
                self.widen(field, value);
            }
        }
        let start = self.staged.len();
        self.staged.extend(self.records[parent as usize * self.stride..][..self.stride].iter().copied());
        self.staged_parents.push(parent);
        let record = &mut self.staged[start..];
        for &Change { field, value } in changes {
            let mut flips = value ^ fields.get(field as usize).copied().unwrap_or(0);
            for &place in &self.places[field as usize] {
                record[place as usize / NIBBLES_PER_WORD] ^=
                    (flips & 15) << (4 * (place as usize % NIBBLES_PER_WORD));
                flips >>= 4;
            }
        }
    }

    #[cold]
    fn widen(&mut self, field: u32, value: u32) {
        self.places.resize(self.places.len().max(field as usize + 1), SmallVec::new());
        let places = &mut self.places[field as usize];
        while u64::from(value) >> (4 * places.len()) != 0 {
            self.owners.push((field, 4 * places.len() as u32));
            places.push(self.owners.len() as u32 - 1);
        }
        let (old, new) = (self.stride, self.owners.len().div_ceil(NIBBLES_PER_WORD));
        if new > old {
            self.stride = new;
            for records in [&mut self.records, &mut self.staged] {
                let count = records.len() / old;
                records.resize(count * new, 0);
                for record in (0..count).rev() {
                    records.copy_within(record * old..(record + 1) * old, record * new);
                    records[record * new + old..(record + 1) * new].fill(0);
                }
            }
        }
    }

    /// Adds the staged states that are new, and gives `found` the parent and the number of every one, in order.
    pub fn commit(&mut self, mut found: impl FnMut(u32, u32)) {
        let Store { stride, records, parents, index, staged, staged_parents, hashes, .. } = self;
        let stride = *stride;
        hashes.clear();
        hashes.extend(staged.chunks_exact(stride).map(hash));
        black_box(hashes.iter().fold(0, |sum, &hash| sum ^ index.touch(hash)));
        for ((record, &key), &parent) in staged.chunks_exact(stride).zip(&*hashes).zip(&*staged_parents) {
            let same =
                |state: u32| records[state as usize * stride..].iter().zip(record).all(|(a, b)| a == b);
            found(
                parent,
                index.find(key, same).unwrap_or_else(|at| {
                    records.extend(record.iter().copied());
                    parents.push(parent);
                    index.fill(at, key, |state| hash(&records[state as usize * stride..][..stride]))
                }),
            );
        }
        staged.clear();
        staged_parents.clear();
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.records[..]) + size_of_val(&self.parents[..]) + self.index.bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn states_keep_their_fields_and_numbers_as_records_widen() {
        let mut store = Store::new();
        let state = |n: u32| [n, n % 7, n.wrapping_mul(0x0101_0101), n / 1000];
        for _ in 0..2 {
            let mut numbers = Vec::new();
            for n in 0..5_000 {
                let changes: Vec<_> =
                    (0..).zip(state(n)).map(|(field, value)| Change { field, value }).collect();
                store.stage(0, &[0; 4], &changes);
                if n % 10 == 9 {
                    store.commit(|_, number| numbers.push(number));
                }
            }
            assert!(numbers.into_iter().eq(0..5_000));
        }
        let mut fields = [0; 4];
        for n in 0..5_000 {
            store.load(n, &mut fields);
            assert_eq!(fields, state(n));
        }
    }
}
