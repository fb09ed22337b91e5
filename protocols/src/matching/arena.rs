//! Storage with stable handles. Unlike a library's slab it is always inlined, so that an entry is built in
//! its place: building it elsewhere and copying it took longer than the rest of posting a receive.

use super::Handle;
use std::ops::{Index, IndexMut};

const LIVE: &str = "a handle is used only while its entry is there";

pub(super) struct Arena<T> {
    entries: Vec<Option<T>>,
    free: Vec<Handle>,
}

impl<T> Arena<T> {
    pub fn new() -> Self {
        Arena { entries: Vec::new(), free: Vec::new() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len() - self.free.len()
    }

    #[inline(always)]
    pub fn insert(&mut self, entry: T) -> Handle {
        let handle = self.free.pop().unwrap_or_else(|| self.grow());
        self.entries[handle as usize] = Some(entry);
        handle
    }

    #[cold]
    fn grow(&mut self) -> Handle {
        self.entries.push(None);
        self.entries.len() as Handle - 1
    }

    #[inline(always)]
    pub fn remove(&mut self, handle: Handle) -> T {
        self.free.push(handle);
        self.entries[handle as usize].take().expect(LIVE)
    }

    #[inline(always)]
    pub fn get(&self, handle: Handle) -> Option<&T> {
        self.entries.get(handle as usize)?.as_ref()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, handle: Handle) -> Option<&mut T> {
        self.entries.get_mut(handle as usize)?.as_mut()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.entries.iter_mut().flatten()
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.free.clear();
    }
}

impl<T> Index<Handle> for Arena<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, handle: Handle) -> &T {
        self.get(handle).expect(LIVE)
    }
}

impl<T> IndexMut<Handle> for Arena<T> {
    #[inline(always)]
    fn index_mut(&mut self, handle: Handle) -> &mut T {
        self.get_mut(handle).expect(LIVE)
    }
}
