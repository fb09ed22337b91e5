//! Virtual clocks, process numbers and random numbers; signals and threads.
//!
//! The agent is loaded before the C library, so the functions that these modules export replace that library's.
//!
//! | module | its job |
//! |---|---|
//! | `real` | The functions that were replaced |
//! | `process` | Whether this process is the rank; its number and its children |
//! | `children` | The functions that start another program |
//! | `signals` | The agent's handlers, and the program's behind them |
//! | `threads` | Whether other threads can run |
//! | `scheduler` | Runs one thread at a time, where several call MPI |
//! | `clock` | How virtual time passes |
//! | `timers` | Alarms and timers, which run on that time |
//! | `readings`, `waits` | The functions that read a clock, and those that sleep or time out |
//! | `counter` | The processor's time-stamp counter |
//! | `host`, `random` | The host's name, and random numbers |
//! | `files` | The paths that would give a real process number or real random numbers away |

mod children;
mod clock;
mod counter;
mod files;
mod host;
mod process;
mod random;
mod readings;
mod real;
pub(crate) mod scheduler;
mod signals;
mod threads;
mod timers;
mod waits;

pub(crate) use clock::VirtualClock;
pub(crate) use real::time as real_time;
pub(crate) use signals::signal_return;
pub(crate) use threads::{await_idle_threads, is_single_threaded};

use process::Role;
use std::ffi::c_int;
use std::sync::OnceLock;

pub(crate) fn load() {
    real::load();
    process::load();
    threads::load();
    clock::load();
    timers::load();
    if process::role() != Role::Other {
        signals::install();
    }
    if process::role() == Role::Rank {
        counter::load();
    }
}

/// The program has called an MPI function.
pub(crate) fn enter() {
    if process::become_rank() {
        signals::install();
        timers::take_over_real_timers();
    }
    timers::set_in_mpi(true);
    scheduler::watcher::count_calls(1);
}

/// That function is about to return.
pub(crate) fn leave() {
    timers::set_in_mpi(false);
    scheduler::watcher::count_calls(-1);
    clock::do_deferred();
}

/// A value in untracked memory, which exists once the agent is loaded.
struct Untracked<T>(OnceLock<Box<T>>);

impl<T: Default> Untracked<T> {
    const fn new() -> Self {
        Untracked(OnceLock::new())
    }

    fn load(&self) {
        self.0.get_or_init(Box::default);
    }

    fn get(&self) -> Option<&T> {
        self.0.get().map(Box::as_ref)
    }
}

fn errno() -> c_int {
    // SAFETY: The address is this thread's `errno`.
    unsafe { *libc::__errno_location() }
}

/// Sets `errno`, and returns what a C function that fails does.
fn fail(error: c_int) -> c_int {
    // SAFETY: The address is this thread's `errno`.
    unsafe { *libc::__errno_location() = error };
    -1
}
