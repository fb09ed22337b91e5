//! The arguments that Fortran passes differently from C, beyond passing each by reference.

use super::Abi;
use super::constants::{IN_PLACE, STATUS_IGNORE, UNDEFINED, UNWEIGHTED, WEIGHTS_EMPTY};
use crate::abi::front::Variables;
use crate::abi::pointer::Pointer;
use crate::abi::{Decode, Encode, VoidPointer};
use crate::error::Result;
use crate::interface::*;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Exports the common blocks whose addresses are constants, each with a static that holds its address.
macro_rules! common_blocks {
    ($($name:ident => $address:ident,)*) => {
        // A program has its own of each, and the loader warns if a library's is larger.
        variables! { $($name: u8 = 0;)* }
        $(static $address: AtomicUsize = AtomicUsize::new(0);)*

        #[unsafe(export_name = symbol!(load))]
        extern "C" fn load(variables: Variables) {
            $($address.store(variables.address_of(&$name), Relaxed);)*
            let ignored = [&STATUS_IGNORE_BLOCK, &STATUSES_IGNORE_BLOCK].map(|block| block.load(Relaxed));
            crate::abi::open_mpi::symbols::publish_ignored_statuses(ignored);
        }
    };
}

common_blocks! {
    mpi_fortran_bottom_ => BOTTOM_BLOCK,
    mpi_fortran_in_place_ => IN_PLACE_BLOCK,
    mpi_fortran_status_ignore_ => STATUS_IGNORE_BLOCK,
    mpi_fortran_statuses_ignore_ => STATUSES_IGNORE_BLOCK,
    mpi_fortran_unweighted_ => UNWEIGHTED_BLOCK,
    mpi_fortran_weights_empty_ => WEIGHTS_EMPTY_BLOCK,
}

variables! {
    mpi_fortran_argv_null_: u8 = 0;
    mpi_fortran_argvs_null_: u8 = 0;
    mpi_fortran_errcodes_ignore_: u8 = 0;
}

/// A buffer as C gives it.
#[inline(always)]
pub(super) fn buffer(VoidPointer(address): VoidPointer) -> VoidPointer {
    VoidPointer(match address {
        _ if address == BOTTOM_BLOCK.load(Relaxed) => 0,
        _ if address == IN_PLACE_BLOCK.load(Relaxed) => IN_PLACE,
        _ => address,
    })
}

/// A status or an array of them as C gives it.
#[inline(always)]
pub(super) fn statuses<C, const WRITABLE: bool>(
    given: Pointer<Abi, C, WRITABLE>,
) -> Pointer<Abi, C, WRITABLE> {
    given
        .replacing(STATUS_IGNORE_BLOCK.load(Relaxed), STATUS_IGNORE)
        .replacing(STATUSES_IGNORE_BLOCK.load(Relaxed), STATUS_IGNORE)
}

/// A graph's weights as C gives them.
pub(super) fn weights<C, const WRITABLE: bool>(
    given: Pointer<Abi, C, WRITABLE>,
) -> Pointer<Abi, C, WRITABLE> {
    given
        .replacing(UNWEIGHTED_BLOCK.load(Relaxed), UNWEIGHTED)
        .replacing(WEIGHTS_EMPTY_BLOCK.load(Relaxed), WEIGHTS_EMPTY)
}

/// A place in an array of requests, counted from 1.
#[repr(transparent)]
pub(super) struct Index(i32);

/// The length of a string, which C would count with its terminator.
#[repr(transparent)]
pub(super) struct Length(i32);

/// An address or an extent in a function of MPI 1, where it is an `INTEGER`. The difference of two that are cut short
/// is still right.
#[repr(transparent)]
pub(super) struct Truncated(i32);

/// The address of a buffer that is detached. The argument is the buffer itself, so nothing is written.
#[repr(transparent)]
pub(super) struct Discarded;

conversions! {
    Length => i64: |raw| if raw.0 > 0 { i64::from(raw.0) + 1 } else { raw.0.into() },
    // An attribute and a key's state are integers.
    i32 => Address: |raw| Address(raw as usize),
    i64 => Address: |raw| Address(raw as usize),
    ;
    usize => Index: |place| Index(place as i32 + 1),
    Option<usize> => Index: |place| place.map_or(Index(UNDEFINED), Abi::encode),
    i64 => Length: |len| Length(len as i32 - 1),
    i64 => Truncated: |address| Truncated(address as i32),
    Address => Discarded: |_address| Discarded,
    AttributeValue => i32: |value| attribute(value) as i32,
    AttributeValue => i64: |value| attribute(value),
}

fn attribute(value: AttributeValue) -> i64 {
    let VoidPointer(number) = Abi::encode(value);
    number as i64
}

/// A `CHARACTER` variable, which is padded with blanks. The core sees a string of C's.
pub(super) struct Characters {
    start: *mut u8,
    len: usize,
}

impl Characters {
    /// Takes the variable's address and the length that the compiler passes after the last argument.
    pub fn whole(start: *mut u8, len: i32) -> Characters {
        Characters { start, len: len.max(0) as usize }
    }

    /// The same, without the blanks at either end.
    pub fn trimmed(start: *mut u8, len: i32) -> Characters {
        // SAFETY: The caller passed so many characters.
        let is_text = |index: &usize| unsafe { start.add(*index).read() } != b' ';
        let places = 0..len.max(0) as usize;
        let first = places.clone().find(is_text).unwrap_or(0);
        let end = places.rev().find(is_text).map_or(0, |last| last + 1);
        Characters { start: start.wrapping_add(first), len: end - first }
    }
}

impl Input<u8> for Characters {
    fn read(&self, index: usize) -> Result<u8> {
        // SAFETY: The caller passed `len` characters.
        Ok(if index < self.len { unsafe { self.start.add(index).read() } } else { 0 })
    }
}

impl Output<u8> for Characters {
    fn is_null(&self) -> bool {
        self.start.is_null()
    }

    fn write(&self, index: usize, byte: u8) -> Result<()> {
        let room = self.len.saturating_sub(index);
        let (byte, count) = if byte == 0 { (b' ', room) } else { (byte, room.min(1)) };
        // SAFETY: The caller passed room for `len` characters, and none is written after those.
        unsafe { self.start.wrapping_add(index).write_bytes(byte, count) };
        Ok(())
    }
}
