//! Under the checker, whether the program's threads keep to its thread level.

use super::this_thread;
use crate::agent;
use crate::interface::ThreadLevel;
use crate::library::{SHARED, lock};
use rendez_model::Property;
use rendez_model::finding::StopReason;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

/// Held during each call that is not thread-safe, so that the library outlasts a program that makes two at once.
static IN_CALL: Mutex<()> = Mutex::new(());

/// The thread that holds [`IN_CALL`], or 0. A thread compares it only with itself, so it needs no ordering.
static CALLER: AtomicUsize = AtomicUsize::new(0);

/// Keeps other threads out of the library until it is dropped.
pub(super) struct Guard {
    _held: MutexGuard<'static, ()>,
}

impl Drop for Guard {
    fn drop(&mut self) {
        CALLER.store(0, Relaxed);
    }
}

/// The rule that this thread breaks by calling a function that is not thread-safe, whatever the others are doing.
fn broken_rule(function: &str) -> Option<&'static str> {
    let initialization = SHARED.initialization.get().filter(|it| it.main_thread != this_thread())?;
    match initialization.thread_level {
        ThreadLevel::Single => Some("a second thread calls it, and the thread level is MPI_THREAD_SINGLE"),
        ThreadLevel::Funneled => {
            Some("a thread other than the main one calls it, and the thread level is MPI_THREAD_FUNNELED")
        }
        _ => (function == "MPI_Finalize").then_some("only the thread that initialized MPI may call it"),
    }
}

fn report(function: &'static str, message: &str) {
    let reason = StopReason::MpiError { function: function.into(), message: message.into() };
    agent::report_call(function, Property::Usage, false, reason);
}

/// Begins a call of a function that is not thread-safe, and tells the checker if this thread may not make it now. There
/// is no guard for a call from one of the program's callbacks, nor under `MPI_THREAD_MULTIPLE`.
pub(super) fn begin_call(function: &'static str) -> Option<Guard> {
    let thread = this_thread() as usize;
    if let Some(initialization) =
        SHARED.initialization.get().filter(|it| it.thread_level == ThreadLevel::Multiple)
    {
        if initialization.main_thread != this_thread() {
            agent::require_scheduling();
        }
        if let Some(message) = broken_rule(function) {
            report(function, message);
        }
        return None;
    }
    if CALLER.load(Relaxed) == thread {
        return None;
    }
    let held = IN_CALL.try_lock().ok();
    let overlap = "another thread is in an MPI call, and the thread level is below MPI_THREAD_MULTIPLE";
    if let Some(message) = broken_rule(function).or(held.is_none().then_some(overlap)) {
        report(function, message);
    }
    let guard = Guard { _held: held.unwrap_or_else(|| lock(&IN_CALL)) };
    CALLER.store(thread, Relaxed);
    Some(guard)
}
