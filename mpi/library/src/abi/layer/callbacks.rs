//! The program's C functions as closures over the core's types.

use super::Abi;
use super::types::*;
use super::values::code;
use crate::abi::{Decode, Encode, VoidPointer};
use crate::error::Result;
use crate::interface::*;
use std::sync::Arc;

pub(super) fn required<F>(function: Option<F>) -> Result<F> {
    function.ok_or_else(|| error!(ERR_ARG, "the function is a null pointer"))
}

/// What a generalized request's query function is given to fill in.
pub(in crate::abi) fn empty_status() -> MPI_Status {
    let mut status = MPI_Status::default();
    super::status::update(&mut status, &Status::EMPTY);
    status
}

/// `MPI_DUP_FN` in the standard ABI. In the others it is a function, and no function lies there.
const DUP_FN: usize = 1;

conversions! {
    MPI_User_function => UserFunction: |raw| {
        let reduce = required(raw)?;
        let call = Box::new(move |first: Address, second: Address, count: u64, datatype: TypeId| {
            reduce(VoidPointer(first.0), VoidPointer(second.0), &mut (count as i32), &mut Abi::encode(datatype))
        });
        UserFunction { call, address: Some(Address(reduce as usize)) }
    },
    MPI_Comm_errhandler_function => HandlerFunction: |raw| {
        let handle = required(raw)?;
        Arc::new(move |comm: CommId, code: Code| {
            let (mut comm, mut code) = (Abi::encode(comm), Abi::encode(code));
            // SAFETY: The program gave it as a handler, which needs no more arguments than these.
            unsafe { handle(&raw mut comm, &raw mut code) }
        })
    },
    MPI_User_function_c => UserFunction: |raw| {
        let reduce = required(raw)?;
        let call = Box::new(move |first: Address, second: Address, count: u64, datatype: TypeId| {
            reduce(VoidPointer(first.0), VoidPointer(second.0), &mut (count as i64), &mut Abi::encode(datatype))
        });
        UserFunction { call, address: Some(Address(reduce as usize)) }
    },
    MPI_Session_errhandler_function => SessionHandlerFunction: |raw| {
        let handle = required(raw)?;
        Arc::new(move |session: SessionId, code: Code| {
            let (mut session, mut code) = (Abi::encode(session), Abi::encode(code));
            // SAFETY: As for a communicator's handler.
            unsafe { handle(&raw mut session, &raw mut code) }
        })
    },
    MPI_Copy_function => CopyFunction: |raw| raw.map(|copy| {
        let call: Box<CopyCall> = Box::new(move |holder, key, state, value| {
            if copy as usize == DUP_FN {
                return (Code::SUCCESS, Some(value));
            }
            let (holder, key, mut copied, mut kept) = (Abi::encode(holder), Abi::encode(key), VoidPointer(0), 0);
            let result = copy(holder, key, VoidPointer(state.0), VoidPointer(value.0), &mut copied, &mut kept);
            (code(result), (kept != 0).then_some(Address(copied.0)))
        });
        Callback { call, address: Address(copy as usize) }
    }),
    MPI_Delete_function => DeleteFunction: |raw| raw.map(|delete| {
        let call: Box<DeleteCall> = Box::new(move |holder, key, state, value| {
            code(delete(Abi::encode(holder), Abi::encode(key), VoidPointer(value.0), VoidPointer(state.0)))
        });
        Callback { call, address: Address(delete as usize) }
    }),
    MPI_Grequest_query_function => QueryFunction: |raw| raw.map(|query| {
        Box::new(move |state: Address| {
            let mut status = empty_status();
            (code(query(VoidPointer(state.0), &mut status)), Abi::decode(status).unwrap_or(Status::EMPTY))
        }) as _
    }),
    MPI_Grequest_free_function => FreeFunction: |raw| {
        raw.map(|free| Box::new(move |state: Address| code(free(VoidPointer(state.0)))) as _)
    },
    MPI_Grequest_cancel_function => CancelFunction: |raw| raw.map(|cancel| {
        Box::new(move |state: Address, complete: bool| code(cancel(VoidPointer(state.0), complete.into()))) as _
    }),
    ;
}
