//! What Open MPI's header and its C++ library expect beside the functions in the table.

use super::layer::status::status_to_fortran;
use super::representation::MPI_Status;
use super::{Abi, objects};
use crate::abi::front::Variables;
use crate::abi::pointer::{ConstPointer, MutPointer};
use crate::abi::{SUCCESS, When, enter};
use std::sync::OnceLock;

variables! {
    MPI_F_STATUS_IGNORE: usize = 0;
    MPI_F_STATUSES_IGNORE: usize = 0;
    MPI_F08_STATUS_IGNORE: usize = 0;
    MPI_F08_STATUSES_IGNORE: usize = 0;
    // The C++ library reads these only on its way to a function that is refused.
    ompi_errcode_intern_lastused: i32 = 0;
    ompi_errcodes_intern: [u8; 120] = [0; _];
    ompi_registered_datareps: [u8; 64] = [0; _];
}

/// Where C's variables for Fortran's `MPI_STATUS_IGNORE` are, and those for `MPI_STATUSES_IGNORE`.
static STATUS_VARIABLES: OnceLock<[[usize; 2]; 2]> = OnceLock::new();

#[unsafe(export_name = symbol!(load))]
extern "C" fn load(variables: Variables) {
    objects::locate(variables);
    let models =
        [[&MPI_F_STATUS_IGNORE, &MPI_F08_STATUS_IGNORE], [&MPI_F_STATUSES_IGNORE, &MPI_F08_STATUSES_IGNORE]];
    STATUS_VARIABLES.get_or_init(|| models.map(|pair| pair.map(|model| variables.address_of(model))));
}

/// Tells C the addresses of Fortran's `MPI_STATUS_IGNORE` and `MPI_STATUSES_IGNORE`.
pub(in crate::abi) fn publish_ignored_statuses(addresses: [usize; 2]) {
    for (variables, address) in STATUS_VARIABLES.get().into_iter().flatten().zip(addresses) {
        for &variable in variables {
            // SAFETY: It is a writable pointer, and the loader runs one library's constructor at a time.
            unsafe { std::ptr::with_exposed_provenance_mut::<usize>(variable).write(address) };
        }
    }
}

duplicating_functions!(OMPI_C_MPI_DUP_FN OMPI_C_MPI_COMM_DUP_FN OMPI_C_MPI_TYPE_DUP_FN OMPI_C_MPI_WIN_DUP_FN);

/// Exports the callbacks that copy no attribute, and those that delete nothing.
macro_rules! null_functions {
    ($($copy:ident $delete:ident,)*) => {$(const _: () = {
        #[unsafe(export_name = symbol!($copy))]
        extern "C" fn copy(_: usize, _: i32, _: usize, _: usize, _: usize, kept: &mut i32) -> i32 {
            *kept = 0;
            SUCCESS
        }

        #[unsafe(export_name = symbol!($delete))]
        extern "C" fn delete() -> i32 {
            SUCCESS
        }
    };)*};
}

null_functions! {
    OMPI_C_MPI_NULL_COPY_FN OMPI_C_MPI_NULL_DELETE_FN,
    OMPI_C_MPI_COMM_NULL_COPY_FN OMPI_C_MPI_COMM_NULL_DELETE_FN,
    OMPI_C_MPI_TYPE_NULL_COPY_FN OMPI_C_MPI_TYPE_NULL_DELETE_FN,
    OMPI_C_MPI_WIN_NULL_COPY_FN OMPI_C_MPI_WIN_NULL_DELETE_FN,
}

/// Exports functions that copy a status from one language's form to another's. All are laid out alike.
macro_rules! status_copies {
    ($($name:ident)*) => {$(
        export!($name(from: ConstPointer<Abi, MPI_Status>, to: MutPointer<Abi, i32>,) -> i32 {
            enter::<Abi>(&stringify!($name), When::ThreadSafe, || None, || status_to_fortran(&from, &to))
        });
    )*};
}

status_copies!(MPI_Status_c2f08 MPI_Status_f082c MPI_Status_f2f08 MPI_Status_f082f);

// No buffer may be in a GPU's memory.
export!(MPIX_Query_cuda_support() -> i32 { 0 });
export!(MPIX_Query_rocm_support() -> i32 { 0 });

refused! {
    is_fatal: false,
    "callbacks in the C++ bindings" {
        ompi_attr_create_keyval ompi_errhandler_create ompi_errhandler_invoke ompi_op_set_cxx_callback
    }
}

refused_fault_tolerance!(is_fatal: false);
