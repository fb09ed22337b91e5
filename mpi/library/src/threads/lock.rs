//! The library's one lock, in a real run under `MPI_THREAD_MULTIPLE`.

use crate::library::LIBRARY;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// It is set with the lock held, by the call that starts MPI.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_HELD: Cell<bool> = const { Cell::new(false) };
}

/// Has every later call take the lock.
pub(crate) fn bring_into_use() {
    IS_IN_USE.store(true, Relaxed);
    crate::agent::route_calls_through_checks();
}

/// Holds the lock.
pub(crate) struct Guard(());

impl Drop for Guard {
    #[inline]
    fn drop(&mut self) {
        IS_HELD.set(false);
        LIBRARY.monitor.unlock();
    }
}

#[inline]
fn take() -> Option<Guard> {
    (!IS_HELD.replace(true)).then(|| {
        LIBRARY.monitor.lock();
        Guard(())
    })
}

/// Takes the lock, unless it is not in use or this thread has it.
#[inline]
pub(crate) fn enter() -> Option<Guard> {
    if IS_IN_USE.load(Relaxed) { take() } else { None }
}

/// The same for a call that may come before the thread level is settled, as when several threads start sessions.
pub(crate) fn enter_at_any_time() -> Option<Guard> {
    if crate::agent::get().is_none() { take() } else { None }
}

/// Releases the lock during `work`, if this thread has it.
pub(crate) fn without<T>(work: impl FnOnce() -> T) -> T {
    if !IS_IN_USE.load(Relaxed) || !IS_HELD.get() {
        return work();
    }
    drop(Guard(()));
    let result = work();
    std::mem::forget(enter());
    result
}
