//! The data and the helpers that MPICH's header and its Fortran library expect beside the functions.

use super::Mpich;
use super::types::MPI_Comm;
use crate::abi::pointer::{MutPointer, Pointer};
use crate::abi::{Decode, SUCCESS, VoidPointer, When, enter};
use crate::calls::attributes;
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

/// False for `MPI_UNWEIGHTED`.
pub(super) fn is_weighted<const WRITABLE: bool>(weights: &Pointer<Mpich, i32, WRITABLE>) -> bool {
    !std::ptr::eq(weights.0, MPI_UNWEIGHTED)
}

/// How MPICH's Fortran library reads an attribute.
#[unsafe(no_mangle)]
extern "C" fn MPII_Comm_get_attr(
    comm: MPI_Comm,
    key: i32,
    value: MutPointer<Mpich, VoidPointer>,
    flag: MutPointer<Mpich, i32>,
) -> i32 {
    let get = || attributes::comm_get(Mpich::decode(comm)?, Mpich::decode(key)?, &value, &flag);
    enter::<Mpich>(&"MPI_Comm_get_attr", When::Running, || Mpich::decode(comm).ok(), get)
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
