//! Finds accesses to the buffers of pending operations.

use rendez_control::agent::BufferWatch;

pub(crate) struct Watch;

impl BufferWatch for Watch {}

pub(crate) fn load() {}

/// The program has called an MPI function.
pub(crate) fn enter() {}

/// That function is about to return. The rank's memory may have been restored from a snapshot meanwhile.
pub(crate) fn leave() {}

/// Handles a `SIGSEGV` or a `SIGTRAP` if the watch caused it.
pub(crate) fn on_signal(_: &libc::siginfo_t, _: &mut libc::ucontext_t) -> bool {
    false
}

/// Lets the calling signal handler access all memory, until it returns.
pub(crate) fn open_in_handler() {}
