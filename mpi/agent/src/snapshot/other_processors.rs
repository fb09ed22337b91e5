//! On other processors no system call is trapped, so no epoch begins and there are no snapshots.

use super::Turn;
use libc::{c_long, ucontext_t};
use std::sync::atomic::AtomicU8;

/// # Safety
///
/// Nothing is required, since it stays on the program's stack.
pub(super) unsafe fn switch(_: *mut u8, turn: &mut Turn<'_>) {
    super::serve(0, turn);
}

pub(super) fn start_trapping(_: &AtomicU8) -> bool {
    false
}

pub(super) fn clone_process() -> Option<i32> {
    None
}

pub(super) fn trapped_call(_: &libc::siginfo_t, _: &ucontext_t) -> Option<(c_long, [i64; 6])> {
    None
}

pub(super) fn set_result(_: &mut ucontext_t, _: i64) {}

pub(super) fn perform(_: &mut ucontext_t, _: c_long, _: [i64; 6]) {}

pub(super) fn repeat_call(_: &mut ucontext_t) {}
