//! A table that hands out the lowest free number, so that numbers repeat when states do.

use crate::{Reader, State, Writer};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};
use std::{cmp::Reverse, collections::BinaryHeap, fmt};

/// Values under small numbers. It allocates only when it grows past its largest size so far.
#[derive(Clone)]
pub struct Slots<T> {
    values: Vec<Option<T>>,
    /// Exactly the positions in `values` that hold `None`.
    free: BinaryHeap<Reverse<u32>>,
}

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Slots { values: Vec::new(), free: BinaryHeap::new() }
    }
}

impl<T> Slots<T> {
    /// Stores a value under the lowest free number.
    #[inline]
    pub fn insert(&mut self, value: T) -> u32 {
        if let Some(Reverse(id)) = self.free.pop() {
            self.values[id as usize] = Some(value);
            return id;
        }
        if self.values.capacity() == 0 {
            // Most tables of a large job only ever hold one value.
            self.values.reserve_exact(1);
        }
        self.values.push(Some(value));
        self.values.len() as u32 - 1
    }

    /// Takes a value out, freeing its number.
    #[inline]
    pub fn remove(&mut self, id: u32) -> Option<T> {
        let value = self.values.get_mut(id as usize)?.take()?;
        if self.free.len() + 1 == self.values.len() {
            self.clear();
        } else {
            self.free.push(Reverse(id));
        }
        Some(value)
    }

    /// The value under a number.
    #[inline]
    pub fn get(&self, id: u32) -> Option<&T> {
        self.values.get(id as usize)?.as_ref()
    }

    /// The value under a number, to change.
    #[inline]
    pub fn get_mut(&mut self, id: u32) -> Option<&mut T> {
        self.values.get_mut(id as usize)?.as_mut()
    }

    /// See [`prefetch`](crate::prefetch).
    #[inline]
    pub fn prefetch(&self) {
        crate::prefetch(&self.values[..]);
    }

    /// How many values there are.
    pub fn len(&self) -> usize {
        self.values.len() - self.free.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Removes every value.
    pub fn clear(&mut self) {
        self.values.clear();
        self.free.clear();
    }

    /// The numbers and values, lowest first.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        (0..).zip(&self.values).filter_map(|(id, value)| Some((id, value.as_ref()?)))
    }

    /// The values, to change.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.values.iter_mut().flatten()
    }

    /// Stores a value under a number that is higher than any other.
    #[inline]
    fn append(&mut self, id: u32, value: T) {
        self.free.extend((self.values.len() as u32..id).map(Reverse));
        self.values.resize_with(id as usize, || None);
        self.values.push(Some(value));
    }
}

/// Tables are equal if they have the same values under the same numbers, however large they once were.
impl<T: PartialEq> PartialEq for Slots<T> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl<T: Eq> Eq for Slots<T> {}

impl<T: fmt::Debug> fmt::Debug for Slots<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl<T: Serialize> Serialize for Slots<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.iter().collect::<Vec<_>>().serialize(to)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Slots<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut slots = Slots::default();
        Vec::deserialize(from)?.into_iter().for_each(|(id, value)| slots.append(id, value));
        Ok(slots)
    }
}

impl<T: Serialize + DeserializeOwned> State for Slots<T> {
    fn encode(&self, out: &mut Writer) {
        out.each(self.iter());
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.clear();
        for (id, value) in from.each::<(u32, T)>() {
            self.append(id, value);
        }
    }
}
