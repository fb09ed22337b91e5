//! `MPI_Status`.

use super::Abi;
use super::constants::STATUS_IGNORE;
use super::types::MPI_Status;
use crate::abi::pointer::{ConstPointer, MutPointer};
use crate::abi::{Decode, Encode};
use crate::error::Result;
use crate::interface::{Code, Out, Output, Status, StatusOutput};

conversions! {
    MPI_Status => Status: |raw| Status {
        source: Abi::decode(raw.source)?,
        tag: Abi::decode(raw.tag)?,
        bytes: raw.bytes(),
        cancelled: raw.is_cancelled(),
    },
    ;
}

/// Sets all but the error.
#[inline(always)]
pub(super) fn update(raw: &mut MPI_Status, status: &Status) {
    raw.set_private(status.bytes, status.cancelled);
    (raw.source, raw.tag) = (Abi::encode(status.source), Abi::encode(status.tag));
}

impl StatusOutput for MutPointer<Abi, MPI_Status> {
    #[inline(always)]
    fn is_given(&self) -> bool {
        self.0.addr() == STATUS_IGNORE || !self.0.is_null()
    }

    #[inline(always)]
    fn put(&self, index: usize, status: &Status) {
        if !self.is_absent() {
            // SAFETY: The caller passed room for a status for each of its requests.
            update(unsafe { &mut *self.0.add(index) }, status);
        }
    }

    #[inline(always)]
    fn put_error(&self, index: usize, code: Code) {
        if !self.is_absent() {
            // SAFETY: As in `put`.
            unsafe { (*self.0.add(index)).error = Abi::encode(code) };
        }
    }
}

impl Output<Status> for MutPointer<Abi, MPI_Status> {
    fn is_null(&self) -> bool {
        self.is_absent()
    }

    fn write(&self, index: usize, status: Status) -> Result<()> {
        self.item(index).map(|_| self.put(index, &status))
    }
}

/// Fortran's status is an array of integers that is laid out as C's is.
pub(in crate::abi) fn status_to_fortran(
    status: &ConstPointer<Abi, MPI_Status>,
    integers: &MutPointer<Abi, i32>,
) -> Result<()> {
    // SAFETY: The caller passed a status in each language.
    unsafe { status.item(0)?.copy_to(integers.item(0)?.cast(), 1) };
    Ok(())
}

pub(super) fn status_from_fortran(
    integers: &ConstPointer<Abi, i32>,
    status: &MutPointer<Abi, MPI_Status>,
) -> Result<()> {
    // SAFETY: As in `status_to_fortran`.
    unsafe { status.item(0)?.copy_from(integers.item(0)?.cast(), 1) };
    Ok(())
}

/// Reads one of a status's public fields.
pub(super) fn get_field(
    status: &ConstPointer<Abi, MPI_Status>,
    value: Out<i32>,
    field: fn(&MPI_Status) -> i32,
) -> Result<()> {
    // SAFETY: The caller passed a status.
    value.set(field(unsafe { &*status.item(0)? }))
}

/// Writes one of a status's public fields.
pub(super) fn set_field(
    status: &MutPointer<Abi, MPI_Status>,
    value: i32,
    field: fn(&mut MPI_Status) -> &mut i32,
) -> Result<()> {
    // SAFETY: As in `get_field`.
    *field(unsafe { &mut *status.item(0)? }) = value;
    Ok(())
}
