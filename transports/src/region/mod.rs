//! Real bytes, as links see them.
#![allow(unsafe_code)]

mod guarded;
mod loan;

pub(crate) use guarded::Guarded;

use bitflags::bitflags;
use loan::Access;
use rendez_protocols::Rights;
use std::fmt;
use std::ops::Range;
use std::ptr::NonNull;

bitflags! {
    /// They take the top bits of a region's length, so that a region still fits in two registers.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    struct Flags: usize {
        /// The bytes must not be written.
        const READ_ONLY = 1 << (usize::BITS - 1);
        /// The region was handed to a user's link, so each access is checked against the loans in force.
        const ON_LOAN = 1 << (usize::BITS - 2);
    }
}

/// A range of this process's memory that a link may use.
///
/// It carries no lifetime, because a link can keep it past the call: until it finishes the token that came
/// with it, or until its registration ends. A user's link that reads or fills one after that panics.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Region {
    start: NonNull<u8>,
    len_and_flags: usize,
}

// SAFETY: A region is an address and a length. Neither the promise made in `new` nor a loan depends on the thread.
unsafe impl Send for Region {}

impl Region {
    /// No bytes.
    pub const EMPTY: Region = Region { start: NonNull::dangling(), len_and_flags: 0 };

    /// The `len` bytes at `start`.
    ///
    /// # Safety
    /// Whenever this region, a copy of it or a part of it is read, the bytes are allocated and nothing else
    /// writes them. Whenever it is filled, they are also writable and nothing else reads them. A link may do
    /// either for as long as it may keep the region.
    #[inline]
    pub unsafe fn new(start: *const u8, len: usize) -> Region {
        NonNull::new(start.cast_mut()).map_or(Region::EMPTY, |start| Region { start, len_and_flags: len })
    }

    /// The first byte.
    #[inline]
    pub fn as_ptr(self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// How many bytes.
    #[inline]
    pub fn len(self) -> usize {
        self.len_and_flags & !Flags::all().bits()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The addresses of the bytes.
    #[inline]
    pub(crate) fn addresses(self) -> Range<u64> {
        let start = self.as_ptr().expose_provenance() as u64;
        start..start + self.len() as u64
    }

    /// What a link may do with the bytes, and so what a registration of them must allow.
    #[inline]
    pub fn rights(self) -> Rights {
        if self.flags().contains(Flags::READ_ONLY) { Rights::Read } else { Rights::Write }
    }

    /// The same bytes, with at most these rights.
    #[inline]
    pub fn limited_to(self, rights: Rights) -> Region {
        if rights == Rights::Read { self.with(Flags::READ_ONLY) } else { self }
    }

    #[inline]
    fn flags(self) -> Flags {
        Flags::from_bits_truncate(self.len_and_flags)
    }

    #[inline]
    fn with(self, flags: Flags) -> Region {
        Region { len_and_flags: self.len_and_flags | flags.bits(), ..self }
    }

    /// `len` bytes, `offset` into the region. Panics if they are not all inside it.
    #[inline]
    pub fn part(self, offset: usize, len: usize) -> Region {
        assert!(offset <= self.len() && len <= self.len() - offset, "a part lies inside its region");
        // SAFETY: The region's bytes once lay in one allocation, so the sum does not wrap round to null.
        let start = unsafe { NonNull::new_unchecked(self.as_ptr().wrapping_add(offset)) };
        Region { start, len_and_flags: len }.with(self.flags())
    }

    /// Shows the bytes. Panics if they were lent to a user's link, and the loan has ended.
    #[inline]
    pub fn with_bytes<R>(self, read: impl FnOnce(&[u8]) -> R) -> R {
        let _access = self.flags().contains(Flags::ON_LOAN).then(|| Access::begin(self, Rights::Read));
        // SAFETY: A loan cannot end during an access. Any other region has the promise made in `new`.
        read(unsafe { self.as_slice() })
    }

    /// The bytes, with no check of a loan.
    ///
    /// # Safety
    /// The bytes are allocated, and nothing writes them, for `'a`.
    #[inline(always)]
    pub(crate) unsafe fn as_slice<'a>(self) -> &'a [u8] {
        // SAFETY: The caller's promise.
        unsafe { std::slice::from_raw_parts(self.as_ptr(), self.len()) }
    }

    /// Fills a region that was given as a destination. Panics if the lengths differ, if it is read-only, or if
    /// it was lent to a user's link and the loan has ended.
    #[inline]
    pub fn fill_from(self, bytes: &[u8]) {
        // Any flag makes these differ.
        if self.len_and_flags != bytes.len() {
            return self.fill_checked(bytes);
        }
        // SAFETY: `new` was promised that the bytes are writable and that nothing else uses them, which
        // also keeps them apart from `bytes`.
        unsafe { self.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }

    #[cold]
    fn fill_checked(self, bytes: &[u8]) {
        assert_eq!(bytes.len(), self.len(), "a region is filled exactly");
        assert!(self.rights() == Rights::Write, "a link filled a region that it may only read");
        let _access = Access::begin(self, Rights::Write);
        // SAFETY: The loan cannot end during the access, and no other access, which `bytes` could come
        // from, overlaps it.
        unsafe { self.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes at {:p}, {:?}", self.len(), self.start, self.flags())
    }
}
