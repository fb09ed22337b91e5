//! Virtual clocks, process numbers and random numbers; signals and threads.

use rendez_control::agent::Clock;
use std::ops::Range;
use std::time::Duration;

pub(crate) struct VirtualClock;

impl Clock for VirtualClock {
    fn read(&self) -> u64 {
        0
    }
    fn open_window(&self) {}
    fn close_window(&self) {}
    fn poll_failed(&self) {}
    fn leap(&self, _: u64) {}
}

pub(crate) fn load() {}

/// Whether no other thread can run until this one makes a system call. It gives them some time to get there.
pub(crate) fn await_idle_threads() -> bool {
    true
}

/// Whether the process has only one thread.
pub(crate) fn is_single_threaded() -> bool {
    true
}

/// The code through which the agent's signal handlers return, whose system call is never trapped.
pub(crate) fn signal_return() -> Range<usize> {
    0..0
}

/// A reading of one of the system's real clocks.
pub(crate) fn real_time(_: libc::clockid_t) -> Duration {
    Duration::ZERO
}
