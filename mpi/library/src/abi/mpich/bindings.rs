//! What MPICH's Fortran and C++ libraries ask of its C library, beside the functions in the table.
//!
//! They do not load without all of it where symbols are bound at once: always in MPICH 5, and otherwise under the
//! checker. mpi4py uses any function that exists in place of its own version, so none that it can stand in for may be
//! refused under its `MPI_` name.

use super::Mpich;
use super::types::*;
use crate::abi::pointer::MutPointer;
use crate::abi::{Decode, Encode, SUCCESS, VoidPointer, When, enter, refuse};
use crate::calls::{errors, operations};
use crate::interface::{Address, Code, CommId, TypeId, UserFunction};
use std::sync::Arc;

#[unsafe(export_name = "MPIR_fortran_true")]
static FORTRAN_TRUE: i32 = 1;
#[unsafe(export_name = "MPIR_fortran_false")]
static FORTRAN_FALSE: i32 = 0;

// A handle is the same number in both languages, and the only file is the null one.
export!(MPI_Comm_c2f(handle: i32,) -> i32 { handle });
export!(MPI_Type_c2f(handle: i32,) -> i32 { handle });
export!(MPI_Op_c2f(handle: i32,) -> i32 { handle });
export!(MPI_Errhandler_c2f(handle: i32,) -> i32 { handle });
export!(MPI_Win_c2f(handle: i32,) -> i32 { handle });
export!(MPI_Session_c2f(handle: i32,) -> i32 { handle });
export!(MPI_File_c2f() -> i32 { 0 });
export!(MPI_File_f2c() -> usize { 0 });

// No buffer may be in a GPU's memory.
export!(MPIX_Query_cuda_support() -> i32 { 0 });
export!(MPIX_Query_hip_support() -> i32 { 0 });
export!(MPIX_Query_ze_support() -> i32 { 0 });
export!(MPIX_GPU_query_support(_kind: i32, is_supported: &mut i32,) -> i32 {
    *is_supported = 0;
    SUCCESS
});

// The standard defines a flush as this pair of calls.
export!(MPI_Buffer_flush() -> i32 {
    unsafe extern "C" {
        safe fn PMPI_Buffer_detach_c(buffer: &mut usize, size: &mut i64) -> i32;
        safe fn PMPI_Buffer_attach_c(buffer: usize, size: i64) -> i32;
    }
    let (mut buffer, mut size) = (0, 0);
    match PMPI_Buffer_detach_c(&mut buffer, &mut size) {
        SUCCESS if buffer != 0 => PMPI_Buffer_attach_c(buffer, size),
        code => code,
    }
});

/// What MPICH 5's bindings pass to their callbacks, and how it is freed.
struct CallbackState {
    pointer: VoidPointer,
    free: Option<extern "C" fn(VoidPointer)>,
}

impl CallbackState {
    /// A closure that calls this captures all of the state, and so keeps it.
    fn pointer(&self) -> VoidPointer {
        self.pointer
    }
}

impl Drop for CallbackState {
    fn drop(&mut self) {
        if let Some(free) = self.free {
            free(self.pointer);
        }
    }
}

export!(MPIX_Op_create_x(
    reduce: extern "C" fn(VoidPointer, VoidPointer, MPI_Count, MPI_Datatype, VoidPointer),
    free: Option<extern "C" fn(VoidPointer)>,
    commutes: i32,
    pointer: VoidPointer,
    op: MutPointer<Mpich, MPI_Op>,
) -> i32 {
    enter::<Mpich>(&"MPI_Op_create", When::Running, || None, || {
        let state = CallbackState { pointer, free };
        let function = move |first: Address, second: Address, count: u64, datatype: TypeId| {
            let (first, second) = (VoidPointer(first.0), VoidPointer(second.0));
            reduce(first, second, count as i64, Mpich::encode(datatype), state.pointer());
        };
        operations::create(UserFunction { call: Box::new(function), address: None }, Mpich::decode(commutes)?, &op)
    })
});

export!(MPIX_Comm_create_errhandler_x(
    handle: extern "C" fn(MPI_Comm, i32, VoidPointer),
    free: Option<extern "C" fn(VoidPointer)>,
    pointer: VoidPointer,
    handler: MutPointer<Mpich, MPI_Errhandler>,
) -> i32 {
    enter::<Mpich>(&"MPI_Comm_create_errhandler", When::Running, || None, || {
        let state = CallbackState { pointer, free };
        let function = move |comm: CommId, code: Code| handle(Mpich::encode(comm), Mpich::encode(code), state.pointer());
        errors::create_handler(Arc::new(function), &handler)
    })
});

/// Exports functions that fail, and say what is not supported.
macro_rules! refused {
    ($($what:literal { $($name:ident)* })*) => {$($(
        export!($name() -> i32 { refuse::<Mpich>(&stringify!($name), $what) });
    )*)*};
}

refused! {
    "attributes and generalized requests made in Fortran or by the C++ bindings" {
        MPII_Comm_set_attr MPII_Grequest_set_lang_f77 MPII_Keyval_set_proxy MPII_Type_get_attr
        MPII_Type_set_attr
    }
    "callbacks in the C++ bindings" {
        MPII_Errhandler_set_cxx MPII_Op_set_cxx
    }
    "sessions" {
        MPIX_Session_create_errhandler_x MPI_Group_from_session_pset MPI_Session_attach_buffer
        MPI_Session_attach_buffer_c MPI_Session_call_errhandler MPI_Session_create_errhandler
        MPI_Session_detach_buffer MPI_Session_finalize MPI_Session_flush_buffer MPI_Session_get_errhandler
        MPI_Session_get_info MPI_Session_get_nth_pset MPI_Session_get_num_psets MPI_Session_get_pset_info
        MPI_Session_iflush_buffer MPI_Session_set_errhandler
    }
    "one-sided communication" {
        MPII_Win_get_attr MPII_Win_set_attr MPIX_Win_create_errhandler_x MPI_Accumulate_c
        MPI_Get_accumulate_c MPI_Get_c MPI_Put_c MPI_Raccumulate_c MPI_Rget_accumulate_c MPI_Rget_c
        MPI_Rput_c MPI_Win_create_c
    }
    "files" {
        MPIX_File_create_errhandler_x
    }
    "MPICH's extensions" {
        MPIX_Allreduce_enqueue MPIX_Allreduce_enqueue_c MPIX_Comm_agree MPIX_Comm_failure_ack
        MPIX_Comm_failure_get_acked MPIX_Comm_get_failed MPIX_Comm_get_stream MPIX_Comm_revoke
        MPIX_Comm_shrink MPIX_Comm_test_threadcomm MPIX_Info_set_hex MPIX_Irecv_enqueue MPIX_Irecv_enqueue_c
        MPIX_Isend_enqueue MPIX_Isend_enqueue_c MPIX_Recv_enqueue MPIX_Recv_enqueue_c
        MPIX_Request_is_complete MPIX_Send_enqueue MPIX_Send_enqueue_c MPIX_Start_progress_thread
        MPIX_Stop_progress_thread MPIX_Stream_comm_create MPIX_Stream_comm_create_multiplex
        MPIX_Stream_create MPIX_Stream_free MPIX_Stream_irecv MPIX_Stream_irecv_c MPIX_Stream_isend
        MPIX_Stream_isend_c MPIX_Stream_progress MPIX_Stream_recv MPIX_Stream_recv_c MPIX_Stream_send
        MPIX_Stream_send_c MPIX_Threadcomm_finish MPIX_Threadcomm_free MPIX_Threadcomm_init
        MPIX_Threadcomm_start MPIX_Wait_enqueue MPIX_Waitall_enqueue MPIX_Delete_error_class
        MPIX_Delete_error_code MPIX_Delete_error_string
    }
    "this part of MPI 4.1 and 5" {
        MPI_Abi_get_fortran_booleans MPI_Abi_set_fortran_booleans MPI_Abi_set_fortran_info MPI_Buffer_iflush
        MPI_Comm_attach_buffer MPI_Comm_attach_buffer_c MPI_Comm_detach_buffer MPI_Comm_flush_buffer
        MPI_Comm_iflush_buffer MPI_Remove_error_class MPI_Remove_error_code MPI_Remove_error_string
    }
}

/// The same for functions that the bindings call only by their profiling names.
macro_rules! refused_by_profiling_name {
    ($what:literal { $($name:ident)* }) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> i32 {
            refuse::<Mpich>(&stringify!($name), $what)
        }
    )*};
}

refused_by_profiling_name! {
    "large counts in this function" {
        PMPI_Comm_detach_buffer_c PMPI_Op_create_c PMPI_Register_datarep_c PMPI_Session_detach_buffer_c
        PMPI_Type_contiguous_c PMPI_Type_create_darray_c PMPI_Type_create_hindexed_block_c
        PMPI_Type_create_hindexed_c PMPI_Type_create_hvector_c PMPI_Type_create_indexed_block_c
        PMPI_Type_create_struct_c PMPI_Type_create_subarray_c PMPI_Type_get_contents_c
        PMPI_Type_get_envelope_c PMPI_Type_indexed_c PMPI_Type_vector_c PMPI_Win_allocate_c
        PMPI_Win_allocate_shared_c PMPI_Win_shared_query_c
    }
}
