//! Open MPI's handles and statuses.
//!
//! A predefined handle is the address of a variable. Any other is its number under bits that no address has. Nothing
//! follows a handle, since one that a call ignores may be anything.

use super::objects;
pub(super) use crate::abi::numbering::made;
use crate::abi::numbering::{Kind, MADE};

pub(super) type RawHandle = usize;
pub(super) type RawFile = usize;

/// The upper half of the handle of an object that the program has made.
const MADE_UPPER_HALF: usize = 0x7a7a_0000;

#[inline(always)]
pub(super) fn number(handle: RawHandle, kind: Kind) -> i32 {
    if handle >> 32 == MADE_UPPER_HALF { handle as i32 } else { objects::number(handle, kind) }
}

#[inline(always)]
pub(super) fn handle(number: i32, kind: Kind) -> RawHandle {
    if number & MADE == 0 {
        objects::address(number, kind)
    } else {
        MADE_UPPER_HALF << 32 | number as u32 as usize
    }
}

#[allow(non_camel_case_types)]
pub(in crate::abi) type MPI_Status = PaddedStatus<0>;

/// Open MPI's status, with so many integers after it. It is aligned as Fortran's array of integers is.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub(in crate::abi) struct PaddedStatus<const PADDING: usize> {
    pub source: i32,
    pub tag: i32,
    pub error: i32,
    cancelled: i32,
    bytes: u64,
    padding: [i32; PADDING],
}

impl<const PADDING: usize> Default for PaddedStatus<PADDING> {
    fn default() -> Self {
        PaddedStatus { source: 0, tag: 0, error: 0, cancelled: 0, bytes: 0, padding: [0; PADDING] }
    }
}

impl<const PADDING: usize> PaddedStatus<PADDING> {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled != 0
    }

    #[inline(always)]
    pub fn set_private(&mut self, bytes: u64, is_cancelled: bool) {
        (self.bytes, self.cancelled) = (bytes, is_cancelled.into());
    }
}
