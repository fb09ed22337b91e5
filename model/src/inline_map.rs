//! A map for the few peers of a rank, which keeps them in the same cache lines as the rest of its state.

use crate::FastMap;
use std::hash::Hash;

/// A map that holds its first few entries in place, where finding one takes no hash and no pointer. The default
/// suits the neighbours of a rank in a three-dimensional grid.
#[derive(Clone, Debug)]
pub struct InlineMap<K, V, const INLINE: usize = 6> {
    len: u32,
    keys: [K; INLINE],
    values: [V; INLINE],
    rest: Option<Box<FastMap<K, V>>>,
}

impl<K: Copy + Default, V: Copy + Default, const INLINE: usize> Default for InlineMap<K, V, INLINE> {
    fn default() -> Self {
        InlineMap { len: 0, keys: [K::default(); INLINE], values: [V::default(); INLINE], rest: None }
    }
}

impl<K: Copy + Eq + Hash, V: Copy, const INLINE: usize> InlineMap<K, V, INLINE> {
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
    pub fn inline_entries(&self) -> impl Iterator<Item = (K, V)> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inline_map_holds_entries_in_place_and_beyond_and_forgets_them_all() {
        let mut map = InlineMap::<u32, u32>::default();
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
