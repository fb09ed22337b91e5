//! The procedures that only Fortran has.

use super::Abi;
use super::representation::MPI_Status;
use crate::abi::{Ignored, SUCCESS};

/// Exports the predefined callbacks of attributes that are integers of a kind.
macro_rules! attribute_procedures {
    ($($integer:ty: $duplicate:ident $copy:ident $delete:ident,)*) => {$(const _: () = {
        #[unsafe(export_name = symbol!($duplicate))]
        extern "C" fn duplicate(
            _: Ignored, _: Ignored, _: Ignored, value: &$integer, copy: &mut $integer, kept: &mut i32, result: &mut i32,
        ) {
            (*copy, *kept, *result) = (*value, 1, SUCCESS);
        }

        #[unsafe(export_name = symbol!($copy))]
        extern "C" fn copy(_: Ignored, _: Ignored, _: Ignored, _: Ignored, _: Ignored, kept: &mut i32, result: &mut i32) {
            (*kept, *result) = (0, SUCCESS);
        }

        #[unsafe(export_name = symbol!($delete))]
        extern "C" fn delete(_: Ignored, _: Ignored, _: Ignored, _: Ignored, result: &mut i32) {
            *result = SUCCESS;
        }
    };)*};
}

attribute_procedures! {
    i32: MPI_Dup_fn MPI_Null_copy_fn MPI_Null_delete_fn,
    i64: MPI_Comm_dup_fn MPI_Comm_null_copy_fn MPI_Comm_null_delete_fn,
    i64: MPI_Type_dup_fn MPI_Type_null_copy_fn MPI_Type_null_delete_fn,
    i64: MPI_Win_dup_fn MPI_Win_null_copy_fn MPI_Win_null_delete_fn,
}

// Its purpose is that the compiler cannot see into it.
export!(MPI_F_sync_reg() -> () {});

/// Exports procedures that copy a status from one binding's form to another's. Both are laid out alike.
macro_rules! status_copies {
    ($($name:ident)*) => {$(
        export!($name(from: &MPI_Status, to: &mut MPI_Status, result: Option<&mut i32>,) -> () {
            *to = *from;
            succeed(result);
        });
    )*};
}

status_copies!(MPI_Status_f2f08 MPI_Status_f082f);

fn succeed(result: Option<&mut i32>) {
    if let Some(result) = result {
        *result = SUCCESS;
    }
}

/// Exports `MPI_SIZEOF` for a scalar of each type. The front gives each the names for arrays too.
macro_rules! sizes {
    ($($name:ident = $bytes:literal,)*) => {$(
        export!($name(_variable: Ignored, size: &mut i32, result: Option<&mut i32>,) -> () {
            *size = $bytes;
            succeed(result);
        });
    )*};
}

sizes! {
    MPI_Sizeof_character_scalar = 1, MPI_Sizeof_logical_scalar = 4,
    MPI_Sizeof_int8_scalar = 1, MPI_Sizeof_int16_scalar = 2, MPI_Sizeof_int32_scalar = 4, MPI_Sizeof_int64_scalar = 8,
    MPI_Sizeof_real32_scalar = 4, MPI_Sizeof_real64_scalar = 8, MPI_Sizeof_real128_scalar = 16,
    MPI_Sizeof_complex32_scalar = 8, MPI_Sizeof_complex64_scalar = 16, MPI_Sizeof_complex128_scalar = 32,
}

refused! {
    is_fatal: true,
    "data representations of the program's own in Fortran" { MPI_Conversion_fn_null }
}

refused_fault_tolerance!(is_fatal: true);
