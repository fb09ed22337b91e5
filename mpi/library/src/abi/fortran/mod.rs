//! Open MPI's Fortran bindings, in place of its `libmpi_mpifh`. They serve `mpif.h` and `use mpi`, and Open MPI's own
//! library for `use mpi_f08` calls them.
//!
//! Open MPI's would not do: they read and write inside its objects. Here a handle is its number, and the build script gives
//! each function of the table Fortran's way of passing arguments.

macro_rules! symbol {
    ($name:ident) => {
        concat!("RENDEZ_FORTRAN_", stringify!($name))
    };
}

macro_rules! generated_functions {
    () => {
        use crate::abi::fortran::{arguments, procedures};
        include!(concat!(env!("OUT_DIR"), "/fortran.rs"));
    };
}

mod arguments;
#[path = "../layer/mod.rs"]
mod layer;
mod procedures;
mod symbols;

use super::open_mpi::constants;

mod representation {
    use crate::abi::numbering::Kind;
    pub(super) use crate::abi::numbering::made;
    pub(in crate::abi) use crate::abi::open_mpi::representation::MPI_Status;

    pub(super) type RawHandle = i32;
    pub(super) type RawFile = i32;

    #[inline(always)]
    pub(super) fn number(handle: RawHandle, _: Kind) -> i32 {
        handle
    }

    pub(super) use number as handle;
}

/// Selects this ABI's conversions.
struct Abi;
