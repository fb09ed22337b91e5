//! MPICH's C types, under their C names.
#![allow(non_camel_case_types)]

use crate::abi::VoidPointer;

macro_rules! handles {
    ($($name:ident)*) => {$(
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[repr(transparent)]
        pub(super) struct $name(pub i32);
    )*};
}

handles!(MPI_Comm MPI_Group MPI_Datatype MPI_Op MPI_Info MPI_Errhandler MPI_Request MPI_Message MPI_Session);

/// C declares it as a pointer.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct MPI_File(pub usize);

pub(super) type MPI_Offset = i64;
pub(super) type MPI_Aint = i64;
pub(super) type MPI_Count = i64;
pub(super) type MPI_T_pvar_session = VoidPointer;
pub(super) type MPI_T_pvar_handle = VoidPointer;
pub(super) type MPI_Range_triple = [i32; 3];

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct MPI_Status {
    pub bytes_low: u32,
    pub bytes_high_and_cancelled: u32,
    pub source: i32,
    pub tag: i32,
    pub error: i32,
}

pub(super) type MPI_User_function =
    Option<extern "C" fn(VoidPointer, VoidPointer, &mut i32, &mut MPI_Datatype)>;
pub(super) type MPI_Comm_errhandler_function = Option<unsafe extern "C" fn(*mut MPI_Comm, *mut i32, ...)>;
pub(super) type MPI_User_function_c =
    Option<extern "C" fn(VoidPointer, VoidPointer, &mut MPI_Count, &mut MPI_Datatype)>;
pub(super) type MPI_Session_errhandler_function =
    Option<unsafe extern "C" fn(*mut MPI_Session, *mut i32, ...)>;
pub(super) type MPI_File_errhandler_function = Option<unsafe extern "C" fn(*mut MPI_File, *mut i32, ...)>;
/// A data representation's conversion, whose count is an `N`.
pub(super) type Conversions<N> =
    Option<extern "C" fn(VoidPointer, MPI_Datatype, N, VoidPointer, MPI_Offset, VoidPointer) -> i32>;
pub(super) type MPI_Datarep_conversion_function = Conversions<i32>;
pub(super) type MPI_Datarep_conversion_function_c = Conversions<MPI_Count>;
pub(super) type MPI_Datarep_extent_function =
    Option<extern "C" fn(MPI_Datatype, &mut MPI_Aint, VoidPointer) -> i32>;
pub(super) type MPI_Copy_function =
    Option<extern "C" fn(i32, i32, VoidPointer, VoidPointer, &mut VoidPointer, &mut i32) -> i32>;
pub(super) type MPI_Delete_function = Option<extern "C" fn(i32, i32, VoidPointer, VoidPointer) -> i32>;
pub(super) type MPI_Grequest_query_function = Option<extern "C" fn(VoidPointer, &mut MPI_Status) -> i32>;
pub(super) type MPI_Grequest_free_function = Option<extern "C" fn(VoidPointer) -> i32>;
pub(super) type MPI_Grequest_cancel_function = Option<extern "C" fn(VoidPointer, i32) -> i32>;
