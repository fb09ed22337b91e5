//! How the program's threads share the library.
//!
//! | thread level | in a real run | under the checker |
//! |---|---|---|
//! | Below `MPI_THREAD_MULTIPLE` | The program orders its calls, and nothing here runs | `levels` checks that it does |
//! | `MPI_THREAD_MULTIPLE` | A call holds [`lock`], except while it waits or runs a callback | The agent runs one thread at a time |

pub(crate) mod idle;
mod levels;
pub(crate) mod lock;

use crate::agent;
use crate::library::LIBRARY;

#[allow(unsafe_code)]
pub(crate) fn this_thread() -> libc::pthread_t {
    // SAFETY: It takes no pointer.
    unsafe { libc::pthread_self() }
}

/// Keeps other threads out of the library until it is dropped.
pub(crate) struct CallGuard {
    _checked: Option<levels::Guard>,
    _locked: Option<lock::Guard>,
}

/// Begins a call of a function that is not thread-safe.
#[inline]
pub(crate) fn begin_call(function: &'static str) -> CallGuard {
    CallGuard { _checked: agent::get().and_then(|_| levels::begin_call(function)), _locked: lock::enter() }
}

/// Runs the program's own code from within a call. That may wait for another thread, as Python's does for the interpreter,
/// so other threads may make calls meanwhile.
#[inline]
pub(crate) fn unlocked<T>(work: impl FnOnce() -> T) -> T {
    if !agent::may_exist() {
        return work();
    }
    let call = LIBRARY.call.get();
    let result = lock::without(work);
    LIBRARY.call.set(call);
    result
}
