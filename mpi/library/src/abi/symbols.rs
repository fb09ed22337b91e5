//! The data and the helpers that MPICH's header and its Fortran library expect beside the functions.
#![allow(unsafe_code)]

use super::{Address, In, SUCCESS};
use std::sync::atomic::AtomicUsize;

static MARKERS: [i32; 2] = [0; 2];

#[unsafe(no_mangle)]
static MPI_UNWEIGHTED: &i32 = &MARKERS[0];
#[unsafe(no_mangle)]
static MPI_WEIGHTS_EMPTY: &i32 = &MARKERS[1];

// The Fortran library writes its own addresses here.
#[unsafe(no_mangle)]
static MPI_F_STATUS_IGNORE: AtomicUsize = AtomicUsize::new(0);
#[unsafe(no_mangle)]
static MPI_F_STATUSES_IGNORE: AtomicUsize = AtomicUsize::new(0);

/// Whether it is `MPI_UNWEIGHTED`.
pub(crate) fn is_no_weights(weights: In<i32>) -> bool {
    weights.address() == MARKERS.as_ptr().addr()
}

/// `MPI_DUP_FN`.
#[unsafe(no_mangle)]
extern "C" fn MPIR_Dup_fn(
    _: i32,
    _: i32,
    _: Address,
    value: Address,
    copy: &mut Address,
    kept: &mut i32,
) -> i32 {
    (*copy, *kept) = (value, 1);
    SUCCESS
}
