//! MPICH's handles and statuses.
//!
//! A handle is its number. The top two bits say where the object lives, the next four its kind, and the rest which it is.

use crate::abi::numbering::Kind;

pub(super) type RawHandle = i32;
/// The one handle that is a pointer.
pub(super) type RawFile = usize;

#[inline(always)]
pub(super) fn number(handle: RawHandle, _: Kind) -> i32 {
    handle
}

#[inline(always)]
pub(super) fn handle(number: i32, _: Kind) -> RawHandle {
    number
}

/// The top bits of the number of an object that the program has made.
pub(super) const fn made(kind: Kind, null: i32) -> i32 {
    match kind {
        // With these, the same arithmetic converts the null request.
        Kind::Request => null | i32::MIN,
        _ => null | 0xc000_0000_u32 as i32,
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
#[allow(non_camel_case_types)]
pub(in crate::abi) struct MPI_Status {
    bytes_low: u32,
    bytes_high_and_cancelled: u32,
    pub source: i32,
    pub tag: i32,
    pub error: i32,
}

impl MPI_Status {
    pub fn bytes(&self) -> u64 {
        u64::from(self.bytes_high_and_cancelled >> 1) << 32 | u64::from(self.bytes_low)
    }

    pub fn is_cancelled(&self) -> bool {
        self.bytes_high_and_cancelled & 1 == 1
    }

    #[inline(always)]
    pub fn set_private(&mut self, bytes: u64, is_cancelled: bool) {
        self.bytes_low = bytes as u32;
        self.bytes_high_and_cancelled = ((bytes >> 32) as u32) << 1 | u32::from(is_cancelled);
    }
}

#[test]
fn each_datatype_has_the_size_that_its_handle_says() {
    for &(basic, raw) in super::constants::DATATYPES.iter().filter(|(_, raw)| *raw > 0) {
        assert_eq!(basic.describe().size(), u64::from((raw >> 8) as u8), "{basic:?}");
    }
}
