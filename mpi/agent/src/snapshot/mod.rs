//! Saves, compares and restores the rank's memory.

use std::ops::Range;

/// Runs code whose system calls are the agent's own, and leave the snapshots valid.
pub(crate) fn untrapped<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// Must be called before tracked memory is changed other than by a store, as by `madvise`.
pub(crate) fn will_change(_: Range<usize>) {}

/// Handles a fault if it is the first write to protected memory.
pub(crate) fn on_fault(_address: usize) -> bool {
    false
}

/// Handles a `SIGSYS` if it is a trapped system call.
pub(crate) fn on_system_call(_: &libc::siginfo_t, _: &mut libc::ucontext_t) -> bool {
    false
}
