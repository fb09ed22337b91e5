//! The binary interface. Nothing here is visible outside this folder, so the core cannot depend on it.
//!
//! An ABI is a module that defines MPI's C types, implements [`Decode`] and [`Encode`] for them, and includes the
//! functions that `build.rs` generates. This file and `pointer` are what any ABI needs.
#![allow(unsafe_code, reason = "it exports symbols and follows C's pointers")]

/// Exports one function under both of its names. A tool may replace the first and call the second. Under the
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

            #[unsafe(export_name = stringify!($name))]
            extern "C" fn standard($($argument: $kind),*) -> $result {
                if crate::agent::may_exist() { with_agent($($argument),*) } else { body($($argument),*) }
            }

            #[unsafe(export_name = concat!("P", stringify!($name)))]
            extern "C" fn profiling($($argument: $kind),*) -> $result {
                if crate::agent::may_exist() { with_agent($($argument),*) } else { body($($argument),*) }
            }
        };
    };
}

mod mpich;
mod pointer;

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
