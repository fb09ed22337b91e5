//! Keeping a rank's state near the processor, in a job of more ranks than any cache holds.

use crate::FastMap;
use std::hash::Hash;

/// A map that holds its first few entries in place, where finding one takes no hash and no pointer. The default
/// suits the neighbours of a rank in a three-dimensional grid.
#[derive(Clone, Debug)]
pub struct NearMap<K, V, const INLINE: usize = 6> {
    len: u32,
    keys: [K; INLINE],
    values: [V; INLINE],
    rest: Option<Box<FastMap<K, V>>>,
}

impl<K: Copy + Default, V: Copy + Default, const INLINE: usize> Default for NearMap<K, V, INLINE> {
    fn default() -> Self {
        NearMap { len: 0, keys: [K::default(); INLINE], values: [V::default(); INLINE], rest: None }
    }
}

impl<K: Copy + Eq + Hash, V: Copy, const INLINE: usize> NearMap<K, V, INLINE> {
    #[inline(always)]
    fn place(&self, key: K) -> Option<usize> {
        // Entries fill the places in order, so a stale key can only follow the live ones.
        self.keys.iter().position(|&other| other == key).filter(|&place| place < self.len as usize)
    }

    /// The value under a key.
    #[inline(always)]
    pub fn get(&self, key: K) -> Option<V> {
        match self.place(key) {
            Some(place) => Some(self.values[place]),
            None => look_up(self.rest.as_ref()?, key),
        }
    }

    /// The value under a key, which is `blank` if the key is new.
    #[inline(always)]
    pub fn entry(&mut self, key: K, blank: V) -> &mut V {
        match self.place(key) {
            Some(place) => &mut self.values[place],
            None => self.other_entry(key, blank),
        }
    }

    #[inline(never)]
    fn other_entry(&mut self, key: K, blank: V) -> &mut V {
        let place = self.len as usize;
        if place == INLINE {
            return self.rest.get_or_insert_default().entry(key).or_insert(blank);
        }
        (self.keys[place], self.values[place], self.len) = (key, blank, self.len + 1);
        &mut self.values[place]
    }

    /// The entries that are held in place.
    #[inline]
    pub fn near(&self) -> impl Iterator<Item = (K, V)> {
        self.keys.iter().copied().zip(self.values.iter().copied()).take(self.len as usize)
    }

    /// Removes every entry.
    pub fn clear(&mut self) {
        self.len = 0;
        self.rest.iter_mut().for_each(|rest| rest.clear());
    }
}

#[inline(never)]
fn look_up<K: Eq + Hash, V: Copy>(map: &FastMap<K, V>, key: K) -> Option<V> {
    map.get(&key).copied()
}

const LINE_BYTES: usize = 64;

/// Beyond this a table is used in parts, and fetching all of it would not pay.
const PRELOAD_BYTES_MAX: usize = 2048;

/// Asks the processor to fetch a value, so that the misses overlap. It has no other effect.
#[inline(always)]
pub fn preload<T: ?Sized>(value: &T) {
    if (1..=PRELOAD_BYTES_MAX).contains(&size_of_val(value)) {
        let start = std::ptr::from_ref(value).cast::<u8>();
        // The count depends on the size alone, which the processor predicts better than the alignment.
        for line in 0..size_of_val(value).div_ceil(LINE_BYTES) {
            branches::prefetch_read_data::<_, 1>(start.wrapping_add(line * LINE_BYTES));
        }
        branches::prefetch_read_data::<_, 1>(start.wrapping_add(size_of_val(value) - 1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_map_holds_entries_in_place_and_beyond_and_forgets_them_all() {
        let mut map = NearMap::<u32, u32>::default();
        for keys in [[5, 4, 3, 2, 1, 0, 9, 8], [8, 0, 1, 2, 3, 9, 4, 5]] {
            for key in keys {
                assert_eq!(map.get(key), None);
                *map.entry(key, 100) += key;
            }
            assert!(
                keys.iter().all(|&key| map.get(key) == Some(100 + key) && *map.entry(key, 0) == 100 + key)
            );
            map.clear();
        }
    }
}
