//! The binary interface. Nothing here is visible outside this folder, so the core cannot depend on it.
//!
//! An ABI is a module with its `constants`, and with its `representation` of a handle and a status. It includes `layer`,
//! which is written once in those terms: the conversions, and the functions that the build script generates.
//!
//! All the ABIs are in this one library, so each exports its symbols under a prefix of its own. A program links to a
//! *front*: a library of jumps from the real names to these, which the command writes (`src/mpi/front`).
#![allow(unsafe_code, reason = "it exports symbols and follows C's pointers")]
#![allow(clippy::duplicate_mod, reason = "`layer` is compiled once for each ABI")]

/// Exports one function, under the name that the ABI's `symbol!` gives. Under the
/// checker, a function after `where` is first called with its name, and what that returns is held during the call.
macro_rules! export {
    ($name:ident($($argument:ident: $kind:ty,)*) -> $result:ty $body:block $(where $check:path)?) => {
        const _: () = {
            #[inline(never)]
            extern "C" fn body($($argument: $kind),*) -> $result $body

            #[cold]
            #[inline(never)]
            extern "C" fn with_agent($($argument: $kind),*) -> $result {
                crate::agent::enter();
                $(let _guard = $check(stringify!($name));)?
                let result = body($($argument),*);
                crate::agent::leave();
                result
            }

            #[unsafe(export_name = symbol!($name))]
            extern "C" fn exported($($argument: $kind),*) -> $result {
                if crate::agent::may_exist() { with_agent($($argument),*) } else { body($($argument),*) }
            }
        };
    };
}

/// Exports functions that fail, and say what is not supported.
macro_rules! refused {
    (is_fatal: $is_fatal:literal, $($what:literal { $($name:ident)* })*) => {$($(
        export!($name() -> i32 { crate::abi::refuse::<Abi>(&stringify!($name), $what, $is_fatal) });
    )*)*};
}

/// Refuses Open MPI's extensions for fault tolerance.
macro_rules! refused_fault_tolerance {
    (is_fatal: $is_fatal:literal) => {
        refused! {
            is_fatal: $is_fatal,
            "Open MPI's fault tolerance" {
                MPIX_Comm_ack_failed MPIX_Comm_agree MPIX_Comm_failure_ack MPIX_Comm_failure_get_acked
                MPIX_Comm_get_failed MPIX_Comm_iagree MPIX_Comm_is_revoked MPIX_Comm_ishrink MPIX_Comm_revoke
                MPIX_Comm_shrink
            }
        }
    };
}

/// Exports the first value of a variable. The variable itself is a copy in the front, so the value holds no address.
macro_rules! variables {
    ($($name:ident: $kind:ty = $value:expr;)*) => {$(
        #[allow(non_upper_case_globals, reason = "it is the ABI's name")]
        #[unsafe(export_name = symbol!($name))]
        static $name: $kind = $value;
    )*};
}

/// Exports `MPI_DUP_FN` and its like. The attribute's holder is not looked at.
macro_rules! duplicating_functions {
    ($($name:ident)*) => {$(const _: () = {
        #[unsafe(export_name = symbol!($name))]
        extern "C" fn copy(_: usize, _: i32, _: usize, value: usize, copy: &mut usize, kept: &mut i32) -> i32 {
            (*copy, *kept) = (value, 1);
            crate::abi::SUCCESS
        }
    };)*};
}

/// Implements `Decode` for each line before the `;`, and `Encode` for each after it.
macro_rules! conversions {
    (
        $($from_c:ty => $to_core:ty: |$raw:ident| $decoded:expr,)*
        ;
        $($from_core:ty => $to_c:ty: |$value:ident| $encoded:expr,)*
    ) => {
        $(impl Decode<$from_c, $to_core> for Abi {
            #[inline(always)]
            fn decode($raw: $from_c) -> Result<$to_core> {
                Ok($decoded)
            }
        })*

        $(impl Encode<$from_core, $to_c> for Abi {
            #[inline(always)]
            fn encode($value: $from_core) -> $to_c {
                $encoded
            }
        })*
    };
}

#[macro_use]
mod numbering;

mod fortran;
mod front;
mod mpich;
mod open_mpi;
mod pointer;
mod standard;

use crate::error::{self, Error, Result};
use crate::interface::{Code, CommId};
use crate::library::{LIBRARY, Phase, SHARED};

/// Converts C's `C` to the core's `T`. The type that the core's function takes selects the conversion.
trait Decode<C, T> {
    fn decode(raw: C) -> Result<T>;
}

/// Converts the core's `T` to C's `C`.
trait Encode<T, C> {
    fn encode(value: T) -> C;
}

/// An untyped pointer.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct VoidPointer(usize);

/// An integer or a pointer that the library does not look at.
type Ignored = std::mem::MaybeUninit<usize>;

/// See `rendez_functions::When`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum When {
    Running,
    AnyTime,
    ThreadSafe,
}

/// `MPI_SUCCESS`, which the standard fixes.
const SUCCESS: i32 = 0;

/// The way into every call. An error goes to the handler of `comm`, the first communicator among the arguments.
#[inline(always)]
fn enter<A: Encode<Code, i32>>(
    name: &'static &'static str,
    when: When,
    comm: impl FnOnce() -> Option<CommId>,
    body: impl FnOnce() -> Result<()>,
) -> i32 {
    let _lock = if when == When::AnyTime { crate::threads::lock::enter_at_any_time() } else { None };
    if when != When::ThreadSafe {
        LIBRARY.call.set(name);
    }
    let allowed = when != When::Running || SHARED.phase() == Phase::Running;
    match if allowed { body() } else { Err(error::out_of_phase()) } {
        Ok(()) => SUCCESS,
        Err(error) => fail::<A>(name, when, comm(), error),
    }
}

/// The result of a call that has failed, unless its error handler ends the job.
#[cold]
#[inline(never)]
fn fail<A: Encode<Code, i32>>(
    name: &'static &'static str,
    when: When,
    comm: Option<CommId>,
    error: Error,
) -> i32 {
    let handled = match when {
        When::ThreadSafe => error::raise_by_default(name, error),
        _ => error::raise(name, comm, error),
    };
    match handled {
        Ok(code) => A::encode(code),
        Err(fatal) if when == When::ThreadSafe => {
            crate::backend::abort_alone(A::encode(fatal.class), &fatal.describe(name))
        }
        Err(fatal) => crate::backend::abort(A::encode(fatal.class), &fatal.describe(name)),
    }
}

/// The body of a function that is exported only so that programs which mention it load.
#[cold]
fn refuse<A: Encode<Code, i32>>(name: &'static &'static str, what: &'static str, is_fatal: bool) -> i32 {
    let _lock = crate::threads::lock::enter();
    let error = error!(ERR_UNSUPPORTED_OPERATION, "Rendez does not support {what}");
    fail::<A>(name, When::AnyTime, None, if is_fatal { error.to(error::Reaction::EndJob) } else { error })
}
