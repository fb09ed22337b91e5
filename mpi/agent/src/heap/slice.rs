//! Memory of the agent's that is part of the rank's state.

use super::{PROGRAM, fail, malloc};
use std::ptr::NonNull;

/// A boxed slice in the program's arena. Its items must have no padding, or that would tell equal states apart.
pub(crate) struct TrackedSlice<T>(NonNull<[T]>);

impl<T> TrackedSlice<T> {
    pub const EMPTY: Self = TrackedSlice(NonNull::slice_from_raw_parts(NonNull::dangling(), 0));

    pub fn from_fn(len: usize, mut item: impl FnMut(usize) -> T) -> Self {
        if len == 0 {
            return Self::EMPTY;
        }
        let address = PROGRAM.get().allocate(len * size_of::<T>(), align_of::<T>());
        let start = NonNull::new(address.unwrap_or(0) as *mut T).unwrap_or_else(|| fail("the heap is full"));
        for index in 0..len {
            // SAFETY: The new block has room for `len` items.
            unsafe { start.add(index).write(item(index)) };
        }
        TrackedSlice(NonNull::slice_from_raw_parts(start, len))
    }
}

impl<T> Default for TrackedSlice<T> {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl<T> std::ops::Deref for TrackedSlice<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: It owns the items.
        unsafe { self.0.as_ref() }
    }
}

impl<T> std::ops::DerefMut for TrackedSlice<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: It owns the items.
        unsafe { self.0.as_mut() }
    }
}

impl<T> Drop for TrackedSlice<T> {
    fn drop(&mut self) {
        if !self.is_empty() {
            // SAFETY: It owns the items, and is not used again.
            unsafe { self.0.drop_in_place() };
            malloc::release(malloc::block_at(
                self.0.as_ptr().cast(),
                "the program has freed memory of the agent's",
            ));
        }
    }
}
