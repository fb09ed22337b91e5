//! Buffers that are used again, so that a message allocates nothing.
#![allow(unsafe_code)]

use crate::Region;
use std::alloc::{self, Layout};
use std::ptr::NonNull;

const CACHE_LINE: usize = 64;

/// Memory from a [`Pool`]. Its address never changes.
#[derive(Debug)]
pub(crate) struct Block {
    start: NonNull<u8>,
    /// Its length is 2 to this power.
    class: u32,
}

// SAFETY: A block owns its memory, as a `Box` does.
unsafe impl Send for Block {}

fn layout(class: u32) -> Layout {
    Layout::from_size_align(1 << class, CACHE_LINE).expect("messages are far smaller than the address space")
}

impl Block {
    #[cold]
    fn new(class: u32) -> Block {
        // SAFETY: The layout's size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc(layout(class)) });
        Block { start: start.unwrap_or_else(|| alloc::handle_alloc_error(layout(class))), class }
    }

    /// All of it. Its holder keeps it out of the pool for as long as the region is in use.
    #[inline]
    pub fn region(&self) -> Region {
        // SAFETY: The block owns these bytes, and no reference to them is ever made except through a region.
        unsafe { Region::new(self.start.as_ptr(), 1 << self.class) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), layout(self.class)) }
    }
}

/// Free blocks by size. It gives no memory back while it lives, so registrations of its blocks stay right.
#[derive(Debug)]
pub(crate) struct Pool {
    free: [Vec<Block>; usize::BITS as usize],
}

impl Default for Pool {
    fn default() -> Pool {
        Pool { free: std::array::from_fn(|_| Vec::new()) }
    }
}

impl Pool {
    /// A block of at least `len` bytes.
    #[inline]
    pub fn take(&mut self, len: usize) -> Block {
        let class = len.max(CACHE_LINE).next_power_of_two().trailing_zeros();
        self.free[class as usize].pop().unwrap_or_else(|| Block::new(class))
    }

    #[inline]
    pub fn put(&mut self, block: Block) {
        self.free[block.class as usize].push(block);
    }
}
