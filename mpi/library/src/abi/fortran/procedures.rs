//! The program's Fortran procedures as closures over the core's types, where they differ from C's functions.
//!
//! `I` is the kind of integer that an attribute is: `INTEGER` in MPI 1's calls, and of `MPI_ADDRESS_KIND` in the others.
#![allow(non_camel_case_types, reason = "they have the names of C's types")]

use super::Abi;
use super::layer::callbacks::empty_status;
use super::layer::types::MPI_Status;
use super::layer::values::code;
use crate::abi::{Decode, Encode, VoidPointer};
use crate::error::Result;
use crate::interface::*;

pub(super) type MPI_Copy_function<I> = Option<extern "C" fn(&i32, &i32, &I, &I, &mut I, &mut i32, &mut i32)>;
pub(super) type MPI_Delete_function<I> = Option<extern "C" fn(&i32, &i32, &I, &I, &mut i32)>;
pub(super) type MPI_Grequest_query_function = Option<extern "C" fn(VoidPointer, &mut MPI_Status, &mut i32)>;
pub(super) type MPI_Grequest_free_function = Option<extern "C" fn(VoidPointer, &mut i32)>;
pub(super) type MPI_Grequest_cancel_function = Option<extern "C" fn(VoidPointer, &i32, &mut i32)>;

/// The code that a procedure leaves in its last argument.
fn result_of(call: impl FnOnce(&mut i32)) -> Code {
    let mut result = crate::abi::SUCCESS;
    call(&mut result);
    code(result)
}

macro_rules! attribute_procedures {
    ($($integer:ty)*) => {$(conversions! {
        MPI_Copy_function<$integer> => CopyFunction: |raw| raw.map(|copy| {
            let call: Box<CopyCall> = Box::new(move |holder, key, state, value| {
                let (holder, key, mut copied, mut kept) = (Abi::encode(holder), Abi::encode(key), 0, 0);
                let (state, value) = (state.0 as $integer, value.0 as $integer);
                let result = result_of(|result| copy(&holder, &key, &state, &value, &mut copied, &mut kept, result));
                (result, (kept != 0).then_some(Address(copied as usize)))
            });
            Callback { call, address: Address(copy as usize) }
        }),
        MPI_Delete_function<$integer> => DeleteFunction: |raw| raw.map(|delete| {
            let call: Box<DeleteCall> = Box::new(move |holder, key, state, value| {
                let (state, value) = (state.0 as $integer, value.0 as $integer);
                result_of(|result| delete(&Abi::encode(holder), &Abi::encode(key), &value, &state, result))
            });
            Callback { call, address: Address(delete as usize) }
        }),
        ;
    })*};
}

attribute_procedures!(i32 i64);

conversions! {
    MPI_Grequest_query_function => QueryFunction: |raw| raw.map(|query| {
        Box::new(move |state: Address| {
            let mut status = empty_status();
            let result = result_of(|result| query(VoidPointer(state.0), &mut status, result));
            (result, Abi::decode(status).unwrap_or(Status::EMPTY))
        }) as _
    }),
    MPI_Grequest_free_function => FreeFunction: |raw| {
        raw.map(|free| Box::new(move |state: Address| result_of(|result| free(VoidPointer(state.0), result))) as _)
    },
    MPI_Grequest_cancel_function => CancelFunction: |raw| raw.map(|cancel| {
        Box::new(move |state: Address, complete: bool| {
            result_of(|result| cancel(VoidPointer(state.0), &complete.into(), result))
        }) as _
    }),
    ;
}
