//! What MPICH's Fortran and C++ libraries ask of its C library, beside the functions in the table.
//!
//! They do not load without all of it where symbols are bound at once: always in MPICH 5, and otherwise under the
//! checker. mpi4py uses any function that exists in place of its own version, so none that it can stand in for may be
//! refused under its `MPI_` name.

use super::Abi;
use super::layer::types::*;
use super::layer::values::code;
use crate::abi::pointer::MutPointer;
use crate::abi::{Decode, Encode, SUCCESS, VoidPointer, When, enter};
use crate::calls::{attributes, errors, files, operations, sessions};
use crate::interface::*;
use std::sync::Arc;

variables! {
    MPIR_fortran_true: i32 = 1;
    MPIR_fortran_false: i32 = 0;
}

// No buffer may be in a GPU's memory.
export!(MPIX_Query_cuda_support() -> i32 { 0 });
export!(MPIX_Query_hip_support() -> i32 { 0 });
export!(MPIX_Query_ze_support() -> i32 { 0 });
export!(MPIX_GPU_query_support(_kind: i32, is_supported: &mut i32,) -> i32 {
    *is_supported = 0;
    SUCCESS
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
    op: MutPointer<Abi, MPI_Op>,
) -> i32 {
    enter::<Abi>(&"MPI_Op_create", When::Running, || None, || {
        let state = CallbackState { pointer, free };
        let function = move |first: Address, second: Address, count: u64, datatype: TypeId| {
            let (first, second) = (VoidPointer(first.0), VoidPointer(second.0));
            reduce(first, second, count as i64, Abi::encode(datatype), state.pointer());
        };
        operations::create(UserFunction { call: Box::new(function), address: None }, Abi::decode(commutes)?, &op)
    })
} where crate::threads::begin_call);

export!(MPIX_Comm_create_errhandler_x(
    handle: extern "C" fn(MPI_Comm, i32, VoidPointer),
    free: Option<extern "C" fn(VoidPointer)>,
    pointer: VoidPointer,
    handler: MutPointer<Abi, MPI_Errhandler>,
) -> i32 {
    enter::<Abi>(&"MPI_Comm_create_errhandler", When::Running, || None, || {
        let state = CallbackState { pointer, free };
        let function = move |comm: CommId, code: Code| handle(Abi::encode(comm), Abi::encode(code), state.pointer());
        errors::create_handler(Arc::new(function), &handler)
    })
} where crate::threads::begin_call);

export!(MPIX_Session_create_errhandler_x(
    handle: extern "C" fn(MPI_Session, i32, VoidPointer),
    free: Option<extern "C" fn(VoidPointer)>,
    pointer: VoidPointer,
    handler: MutPointer<Abi, MPI_Errhandler>,
) -> i32 {
    enter::<Abi>(&"MPI_Session_create_errhandler", When::AnyTime, || None, || {
        let state = CallbackState { pointer, free };
        let function =
            move |session: SessionId, code: Code| handle(Abi::encode(session), Abi::encode(code), state.pointer());
        sessions::create_handler(Arc::new(function), &handler)
    })
});

export!(MPIX_File_create_errhandler_x(
    handle: extern "C" fn(MPI_File, i32, VoidPointer),
    free: Option<extern "C" fn(VoidPointer)>,
    pointer: VoidPointer,
    handler: MutPointer<Abi, MPI_Errhandler>,
) -> i32 {
    enter::<Abi>(&"MPI_File_create_errhandler", When::Running, || None, || {
        let state = CallbackState { pointer, free };
        let function = move |file: FileId, code: Code| handle(Abi::encode(file), Abi::encode(code), state.pointer());
        files::create_handler(Arc::new(function), &handler)
    })
} where crate::threads::begin_call);

/// MPICH's kind for an attribute that is an address. Its other kinds are Fortran's two sizes of integer.
const ADDRESS_KIND: i32 = 0;

fn language(kind: i32) -> Language {
    if kind == ADDRESS_KIND { Language::C } else { Language::Fortran }
}

/// Exports the functions by which Fortran sets and reads the attributes of one kind of object.
macro_rules! attribute_access {
    ($($handle:ty, $comm:expr, $set:ident = $set_core:ident $set_name:literal, $get:ident = $get_core:ident $get_name:literal;)*) => {$(
        export!($set(holder: $handle, key: i32, value: VoidPointer, kind: i32,) -> i32 {
            enter::<Abi>(&$set_name, When::Running, || $comm(holder), || {
                attributes::$set_core(language(kind), Abi::decode(holder)?, Abi::decode(key)?, Abi::decode(value)?)
            })
        } where crate::threads::begin_call);
        export!($get(
            holder: $handle, key: i32, value: MutPointer<Abi, VoidPointer>, flag: MutPointer<Abi, i32>, kind: i32,
        ) -> i32 {
            enter::<Abi>(&$get_name, When::Running, || $comm(holder), || {
                attributes::$get_core(language(kind), Abi::decode(holder)?, Abi::decode(key)?, &value, &flag)
            })
        } where crate::threads::begin_call);
    )*};
}

attribute_access! {
    MPI_Comm, |comm| Abi::decode(comm).ok(),
        MPII_Comm_set_attr = comm_set "MPI_Comm_set_attr", MPII_Comm_get_attr = comm_get "MPI_Comm_get_attr";
    MPI_Datatype, |_| None,
        MPII_Type_set_attr = type_set "MPI_Type_set_attr", MPII_Type_get_attr = type_get "MPI_Type_get_attr";
}

// A binding makes a key as if its callbacks were C's, and then gives the functions through which to call them.
export!(MPII_Keyval_set_proxy(
    key: i32,
    copy: extern "C" fn(usize, i32, i32, usize, i32, usize, &mut usize, &mut i32) -> i32,
    delete: extern "C" fn(usize, i32, i32, i32, usize, usize) -> i32,
) -> i32 {
    let copy = |function: Address| -> Box<CopyCall> {
        Box::new(move |holder, key, state, value| {
            let (holder, key, mut copied, mut kept) = (Abi::encode(holder), Abi::encode(key), 0, 0);
            let result = copy(function.0, holder, key, state.0, ADDRESS_KIND, value.0, &mut copied, &mut kept);
            (code(result), (kept != 0).then_some(Address(copied)))
        })
    };
    let delete = |function: Address| -> Box<DeleteCall> {
        Box::new(move |holder, key, state, value| {
            code(delete(function.0, Abi::encode(holder), Abi::encode(key), ADDRESS_KIND, value.0, state.0))
        })
    };
    // If the key could not be made, the program has been told so.
    Abi::decode(key).and_then(|key| attributes::rebind_keyval(key, copy, delete)).ok();
    SUCCESS
});

refused! {
    is_fatal: false,
    "generalized requests made in Fortran" {
        MPII_Grequest_set_lang_f77
    }
    "callbacks in the C++ bindings" {
        MPII_Errhandler_set_cxx MPII_Op_set_cxx
    }
    "one-sided communication" {
        MPII_Win_get_attr MPII_Win_set_attr MPIX_Win_create_errhandler_x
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
}
