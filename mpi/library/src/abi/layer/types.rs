//! MPI's C types, under their C names.
#![allow(non_camel_case_types, dead_code, reason = "no ABI uses them all")]

pub(in crate::abi) use super::representation::MPI_Status;
use super::representation::{self, RawFile, RawHandle};
use crate::abi::VoidPointer;
use crate::abi::numbering::Kind;

macro_rules! handles {
    ($($name:ident($raw:ty): $kind:ident,)*) => {$(
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[repr(transparent)]
        pub(in crate::abi) struct $name(pub $raw);

        impl $name {
            /// The integer that stands for it, as in Fortran.
            #[inline(always)]
            pub fn number(self) -> i32 {
                representation::number(self.0 as RawHandle, Kind::$kind)
            }

            #[inline(always)]
            pub fn from_number(number: i32) -> Self {
                $name(representation::handle(number, Kind::$kind) as $raw)
            }
        }
    )*};
}

handles! {
    MPI_Comm(RawHandle): Comm,
    MPI_Group(RawHandle): Group,
    MPI_Datatype(RawHandle): Datatype,
    MPI_Op(RawHandle): Op,
    MPI_Info(RawHandle): Info,
    MPI_Errhandler(RawHandle): Errhandler,
    MPI_Request(RawHandle): Request,
    MPI_Message(RawHandle): Message,
    MPI_Win(RawHandle): Win,
    MPI_Session(RawHandle): Session,
    MPI_File(RawFile): File,
}

pub(in crate::abi) type MPI_Aint = i64;
pub(in crate::abi) type MPI_Count = i64;
pub(in crate::abi) type MPI_Offset = i64;
pub(in crate::abi) type MPI_T_pvar_session = VoidPointer;
pub(in crate::abi) type MPI_T_pvar_handle = VoidPointer;
pub(in crate::abi) type MPI_Range_triple = [i32; 3];

pub(in crate::abi) type MPI_User_function =
    Option<extern "C" fn(VoidPointer, VoidPointer, &mut i32, &mut MPI_Datatype)>;
pub(in crate::abi) type MPI_Comm_errhandler_function =
    Option<unsafe extern "C" fn(*mut MPI_Comm, *mut i32, ...)>;
pub(in crate::abi) type MPI_User_function_c =
    Option<extern "C" fn(VoidPointer, VoidPointer, &mut MPI_Count, &mut MPI_Datatype)>;
pub(in crate::abi) type MPI_Session_errhandler_function =
    Option<unsafe extern "C" fn(*mut MPI_Session, *mut i32, ...)>;
pub(in crate::abi) type MPI_Copy_function =
    Option<extern "C" fn(RawHandle, i32, VoidPointer, VoidPointer, &mut VoidPointer, &mut i32) -> i32>;
pub(in crate::abi) type MPI_Delete_function =
    Option<extern "C" fn(RawHandle, i32, VoidPointer, VoidPointer) -> i32>;
pub(in crate::abi) type MPI_Grequest_query_function =
    Option<extern "C" fn(VoidPointer, &mut MPI_Status) -> i32>;
pub(in crate::abi) type MPI_Grequest_free_function = Option<extern "C" fn(VoidPointer) -> i32>;
pub(in crate::abi) type MPI_Grequest_cancel_function = Option<extern "C" fn(VoidPointer, i32) -> i32>;
pub(in crate::abi) type MPI_File_errhandler_function =
    Option<unsafe extern "C" fn(*mut MPI_File, *mut i32, ...)>;
/// A data representation's conversion, whose count is an `N`.
pub(in crate::abi) type Conversions<N> =
    Option<extern "C" fn(VoidPointer, MPI_Datatype, N, VoidPointer, MPI_Offset, VoidPointer) -> i32>;
pub(in crate::abi) type MPI_Datarep_conversion_function = Conversions<i32>;
pub(in crate::abi) type MPI_Datarep_conversion_function_c = Conversions<MPI_Count>;
pub(in crate::abi) type MPI_Datarep_extent_function =
    Option<extern "C" fn(MPI_Datatype, &mut MPI_Aint, VoidPointer) -> i32>;
