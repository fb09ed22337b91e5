//! Interning: each distinct string of bytes is stored once and known by a number.

use super::index::Index;
use rendez_model::{Reader, State, Writer};
use serde::{Serialize, de::DeserializeOwned};
use std::hash::{BuildHasher, Hasher};

/// Byte strings, numbered in the order in which they were first seen.
#[derive(Debug)]
pub(super) struct Pool {
    bytes: Vec<u8>,
    /// Where each string starts, and then where the last one ends.
    bounds: Vec<usize>,
    index: Index,
}

impl Default for Pool {
    fn default() -> Self {
        Pool { bytes: Vec::new(), bounds: vec![0], index: Index::default() }
    }
}

#[inline]
fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = foldhash::quality::FixedState::default().build_hasher();
    hasher.write(bytes);
    hasher.finish()
}

impl Pool {
    /// The string's number, and whether it is new.
    #[inline]
    pub fn intern(&mut self, string: &[u8]) -> (u32, bool) {
        let key = hash(string);
        match self.index.find(key, |id| self.get(id) == string) {
            Ok(id) => (id, false),
            Err(at) => {
                self.bytes.extend_from_slice(string);
                self.bounds.push(self.bytes.len());
                let Pool { bytes, bounds, index } = self;
                (index.fill(at, key, |id| hash(&bytes[bounds[id as usize]..bounds[id as usize + 1]])), true)
            }
        }
    }

    /// Interns the stored form of a state.
    pub fn store(&mut self, state: &impl State) -> u32 {
        let mut out = Writer::default();
        state.encode(&mut out);
        self.intern(out.bytes()).0
    }

    /// Interns a value.
    pub fn put(&mut self, value: &impl Serialize) -> (u32, bool) {
        let mut out = Writer::default();
        out.put(value);
        self.intern(out.bytes())
    }

    /// The value that [`Pool::put`] was given.
    pub fn value<T: DeserializeOwned>(&self, id: u32) -> T {
        self.read(id).get()
    }

    #[inline]
    pub fn get(&self, id: u32) -> &[u8] {
        &self.bytes[self.bounds[id as usize]..self.bounds[id as usize + 1]]
    }

    #[inline]
    pub fn read(&self, id: u32) -> Reader<'_> {
        Reader::new(self.get(id))
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.bounds[..]) + self.index.bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_survive_growth() {
        let mut pool = Pool::default();
        for fresh in [true, false] {
            for number in 0..10_000u32 {
                assert_eq!(pool.put(&number), (number, fresh));
            }
        }
        assert_eq!(pool.value::<u32>(4_321), 4_321);
    }
}
