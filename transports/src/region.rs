//! Real bytes, as links see them.
#![allow(unsafe_code)]

use std::ptr::NonNull;

/// A range of this process's memory that a link may use.
///
/// It carries no lifetime, because a link can keep it past the call: whoever makes one promises instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: A region is an address and a length; the promise made in `new` does not depend on the thread.
unsafe impl Send for Region {}

impl Region {
    /// No bytes.
    pub const EMPTY: Region = Region { start: NonNull::dangling(), len: 0 };

    /// The `len` bytes at `start`.
    ///
    /// # Safety
    /// Until the call that it is given to returns, or the token given with it is finished, or its
    /// registration is last used, the bytes stay allocated and nothing else writes them. If the link
    /// fills them, they are writable and nothing else reads them either.
    #[inline]
    pub unsafe fn new(start: *const u8, len: usize) -> Region {
        NonNull::new(start.cast_mut()).map_or(Region::EMPTY, |start| Region { start, len })
    }

    /// The first byte.
    #[inline]
    pub fn as_ptr(self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// How many bytes.
    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// `len` bytes, `offset` into the region. Panics if they are not all inside it.
    #[inline]
    pub fn part(self, offset: usize, len: usize) -> Region {
        assert!(offset <= self.len && len <= self.len - offset, "a part lies inside its region");
        // SAFETY: The offset is within the allocation that `new` was promised.
        Region { start: unsafe { self.start.add(offset) }, len }
    }

    /// Shows the bytes of a region that was given as a source.
    #[inline(always)]
    pub fn with_bytes<R>(self, read: impl FnOnce(&[u8]) -> R) -> R {
        // SAFETY: `new` was promised that the bytes are allocated and that nothing writes them meanwhile.
        read(unsafe { std::slice::from_raw_parts(self.as_ptr(), self.len) })
    }

    /// Fills a region that was given as a destination. Panics if the lengths differ.
    #[inline]
    pub fn fill_from(self, bytes: &[u8]) {
        assert_eq!(bytes.len(), self.len, "a region is filled exactly");
        // SAFETY: `new` was promised that the bytes are writable and that nothing else uses them, which
        // also keeps them apart from `bytes`.
        unsafe { self.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), self.len) }
    }
}
