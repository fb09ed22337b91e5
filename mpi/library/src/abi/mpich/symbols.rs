//! The data and the helpers that MPICH's header and its Fortran library expect beside the functions.

use super::Mpich;
use crate::abi::pointer::Pointer;
use crate::abi::{SUCCESS, VoidPointer};
use std::sync::atomic::AtomicUsize;

static MARKERS: [i32; 3] = [0; 3];

#[unsafe(no_mangle)]
static MPI_UNWEIGHTED: &i32 = &MARKERS[0];
#[unsafe(no_mangle)]
static MPI_WEIGHTS_EMPTY: &i32 = &MARKERS[1];
#[unsafe(no_mangle)]
static MPI_T_PVAR_ALL_HANDLES: &i32 = &MARKERS[2];

// The Fortran library writes its own addresses here.
#[unsafe(no_mangle)]
static MPI_F_STATUS_IGNORE: AtomicUsize = AtomicUsize::new(0);
#[unsafe(no_mangle)]
static MPI_F_STATUSES_IGNORE: AtomicUsize = AtomicUsize::new(0);

/// False for `MPI_UNWEIGHTED`.
pub(super) fn is_weighted<const WRITABLE: bool>(weights: &Pointer<Mpich, i32, WRITABLE>) -> bool {
    !std::ptr::eq(weights.0, MPI_UNWEIGHTED)
}

/// `MPI_DUP_FN`.
#[unsafe(no_mangle)]
extern "C" fn MPIR_Dup_fn(
    _: i32,
    _: i32,
    _: VoidPointer,
    value: VoidPointer,
    copy: &mut VoidPointer,
    kept: &mut i32,
) -> i32 {
    (*copy, *kept) = (value, 1);
    SUCCESS
}
