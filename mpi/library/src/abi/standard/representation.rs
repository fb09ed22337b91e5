//! The standard ABI's handles and statuses. A handle is a pointer whose value is its number.

pub(super) use crate::abi::numbering::made;
use crate::abi::numbering::{Kind, NO_NUMBER};

pub(super) type RawHandle = usize;
pub(super) type RawFile = usize;

#[inline(always)]
pub(super) fn number(handle: RawHandle, _: Kind) -> i32 {
    handle.try_into().unwrap_or(NO_NUMBER)
}

#[inline(always)]
pub(super) fn handle(number: i32, _: Kind) -> RawHandle {
    number as u32 as usize
}

/// The standard gives a library five integers of its own, and Open MPI's layout needs three.
#[allow(non_camel_case_types)]
pub(in crate::abi) type MPI_Status = crate::abi::open_mpi::representation::PaddedStatus<2>;
