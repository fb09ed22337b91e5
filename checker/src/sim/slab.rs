//! A slab: values stored under small numbers, which are reused.

use super::huge_pages;
use rendez_model::prefetch;

/// Unlike the `slab` crate's, this can prefetch an entry without reading it, and knows which it will fill next.
pub(super) struct Slab<T> {
    places: Vec<Option<T>>,
    free: Vec<u32>,
}

const LIVE: &str = "a number is used only while its value is there";

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Slab { places: Vec::new(), free: Vec::new() }
    }
}

impl<T> Slab<T> {
    #[inline(always)]
    pub fn insert(&mut self, value: T) -> u32 {
        let number = self.free.pop().unwrap_or_else(|| {
            huge_pages::push(&mut self.places, None);
            self.places.len() as u32 - 1
        });
        if let [.., after_next, _] = self.free[..] {
            self.prefetch(after_next);
        }
        self.places[number as usize] = Some(value);
        number
    }

    #[inline(always)]
    pub fn remove(&mut self, number: u32) -> T {
        self.free.push(number);
        self.places[number as usize].take().expect(LIVE)
    }

    #[inline]
    pub fn get(&self, number: u32) -> Option<&T> {
        self.places.get(number as usize)?.as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, number: u32) -> Option<&mut T> {
        self.places.get_mut(number as usize)?.as_mut()
    }

    #[inline]
    pub fn prefetch(&self, number: u32) {
        if let Some(place) = self.places.get(number as usize) {
            prefetch(place);
        }
    }
}

impl<T> std::ops::Index<u32> for Slab<T> {
    type Output = T;

    #[inline]
    fn index(&self, number: u32) -> &T {
        self.get(number).expect(LIVE)
    }
}
