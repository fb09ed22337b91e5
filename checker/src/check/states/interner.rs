//! The two concurrent containers in which all threads share what they have worked out: an [`Interner`], which numbers
//! distinct byte strings, and a [`Memo`], a small write-once map. Both only grow, so reading takes no lock.
//!
//! Which number a string gets depends on how the threads ran, so no decision of the search may depend on it.

use crate::budget::Budget;
use hashbrown::{HashTable, hash_table::Entry};
use rendez_model::{FastMap, Reader, Writer};
use serde::{Serialize, de::DeserializeOwned};

use std::hash::{BuildHasher, Hasher};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

#[inline]
pub(crate) fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = foldhash::quality::FixedState::default().build_hasher();
    hasher.write(bytes);
    hasher.finish()
}

/// Raises a maximum, without taking its cache line from other threads unless it must.
pub(crate) fn raise_maximum(maximum: &AtomicU32, value: u32) {
    if value > maximum.load(Relaxed) {
        maximum.fetch_max(value, Relaxed);
    }
}

/// A checkpoint before adding to one of a thread's caches. A full map moves to one of twice the size, all at once.
pub(crate) fn make_room<'m, K, V>(map: &'m mut FastMap<K, V>, budget: &Budget) -> &'m mut FastMap<K, V> {
    if map.len() == map.capacity() {
        budget.reserve(map.len() * 16 / 7 * (size_of::<(K, V)>() + 1));
    }
    budget.checkpoint();
    map
}

/// The bytes of one value.
pub(crate) fn encoded(value: &impl Serialize) -> Writer {
    let mut out = Writer::default();
    out.put(value);
    out
}

/// A part of an interner's index. Each entry is half of a string's hash, and the string's number. Each shard has a
/// cache line to itself.
#[derive(Default)]
#[repr(align(64))]
struct Shard(Mutex<HashTable<(u32, u32)>>);

/// Numbers distinct byte strings from 0, and keeps each with a `T` that is worked out once.
pub(crate) struct Interner<T = ()> {
    entries: boxcar::Vec<(Box<[u8]>, T)>,
    shards: Box<[Shard]>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Interner::sharded(1)
    }
}

impl<T> Interner<T> {
    /// An interner to which `shards` threads, a power of two, can add at once. With one shard, every number below
    /// [`Interner::len`] can be read at any moment.
    pub fn sharded(shards: usize) -> Self {
        Interner { entries: boxcar::Vec::new(), shards: (0..shards).map(|_| Shard::default()).collect() }
    }

    /// Returns the string's number, and adds the string if it is new. Only then is `make` called, which must not use
    /// this interner.
    #[inline]
    pub fn intern(&self, string: &[u8], make: impl FnOnce() -> T) -> u32 {
        let spread = |half: u32| u64::from(half).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let whole = hash(string);
        let (half, shard) = (whole as u32, &self.shards[(whole >> 32) as usize & (self.shards.len() - 1)]);
        let mut shard = shard.0.lock().expect("a panic ends the search");
        let same = |&(other, id): &(u32, u32)| other == half && self.bytes(id) == string;
        match shard.entry(spread(half), same, |&(half, _)| spread(half)) {
            Entry::Occupied(entry) => entry.get().1,
            Entry::Vacant(entry) => {
                let id = self.entries.push((string.into(), make()));
                entry.insert((half, id.try_into().expect("memory ends before numbers do"))).get().1
            }
        }
    }

    #[inline]
    pub fn get(&self, id: u32) -> &T {
        &self.entries[id as usize].1
    }

    #[inline]
    pub fn bytes(&self, id: u32) -> &[u8] {
        &self.entries[id as usize].0
    }

    #[inline]
    pub fn read(&self, id: u32) -> Reader<'_> {
        Reader::new(self.bytes(id))
    }

    /// Decodes a string that was made by [`encoded`].
    pub fn value<V: DeserializeOwned>(&self, id: u32) -> V {
        self.read(id).get()
    }

    #[inline]
    pub fn len(&self) -> u32 {
        self.entries.count() as u32
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        (0..self.len()).map(|id| self.get(id))
    }
}

/// A small map from numbers, whose entries are set once. The first few lie in the map itself, where they cost no
/// further cache miss, and the rest in a tree that branches on one bit of the key a level.
pub(crate) struct Memo<V> {
    own: [OnceLock<(u32, V)>; 3],
    below: OnceLock<Box<[Memo<V>; 2]>>,
}

impl<V> Default for Memo<V> {
    fn default() -> Self {
        Memo { own: Default::default(), below: OnceLock::new() }
    }
}

impl<V> Memo<V> {
    #[inline]
    pub fn get(&self, key: u32) -> Option<&V> {
        let (mut memo, mut path) = (self, key);
        loop {
            for place in &memo.own {
                let (found, value) = place.get()?;
                if *found == key {
                    return Some(value);
                }
            }
            (memo, path) = (&memo.below.get()?[path as usize & 1], path >> 1);
        }
    }

    /// Returns the key's value, which is this one unless another thread came first.
    pub fn set(&self, key: u32, value: V) -> &V {
        let (mut memo, mut path, mut entry) = (self, key, Some((key, value)));
        loop {
            for place in &memo.own {
                let (found, value) = place.get_or_init(|| entry.take().expect("it is placed once"));
                if *found == key {
                    return value;
                }
            }
            let below = memo.below.get_or_init(Box::default);
            (memo, path) = (&below[path as usize & 1], path >> 1);
        }
    }

    pub fn visit(&self, each: &mut impl FnMut(u32, &V)) {
        self.own.iter().filter_map(OnceLock::get).for_each(|(key, value)| each(*key, value));
        self.below.get().into_iter().flat_map(|below| below.iter()).for_each(|below| below.visit(each));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_agree_on_every_number_and_value() {
        let (table, memo) = (Interner::sharded(4), Memo::default());
        let fill = |thread: u32| -> Vec<(u32, u32)> {
            let intern = |key: u32| table.intern(encoded(&key).bytes(), || key);
            (0..5_000).map(|key| (intern(key), *memo.set(key, thread))).collect()
        };
        let [one, other] = std::thread::scope(|scope| {
            [0, 1].map(|thread| scope.spawn(move || fill(thread))).map(|thread| thread.join().unwrap())
        });
        assert_eq!((&one, table.len(), memo.get(5_000)), (&other, 5_000, None));
        for (key, (id, value)) in (0..).zip(one) {
            assert_eq!((*table.get(id), table.value::<u32>(id), memo.get(key)), (key, key, Some(&value)));
        }
    }
}
