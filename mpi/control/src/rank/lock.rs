//! The lock that gives the agent's buffers to one thread of the program at a time.
//!
//! A `Mutex` will not do. A thread that crashes or stops while it holds the lock must still report that, and the
//! lock must make no system call that the program could be blamed for while nobody contends for it.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering};

/// A value that one thread at a time may use. It is unlocked if its own fields are zero.
pub(super) struct Lock<T> {
    /// The thread that holds it, or 0.
    owner: AtomicUsize,
    value: UnsafeCell<T>,
}

// SAFETY: The value is reached only through a guard, and only one thread has a guard.
unsafe impl<T: Send> Sync for Lock<T> {}

pub(super) struct Guard<'a, T> {
    lock: &'a Lock<T>,
    /// A guard stays with the thread that is named as the owner.
    _not_send: std::marker::PhantomData<*mut T>,
}

/// A number for the calling thread, which is never 0 and which a fork keeps.
fn this_thread() -> usize {
    // SAFETY: It takes no argument.
    unsafe { libc::pthread_self() as usize }
}

impl<T> Lock<T> {
    /// Waits for any other thread to let go. Panics if the calling thread holds the lock.
    pub fn lock(&self) -> Guard<'_, T> {
        let me = this_thread();
        // The Acquire pairs with the Release in `Guard::drop`.
        while let Err(owner) = self.owner.compare_exchange(0, me, Ordering::Acquire, Ordering::Relaxed) {
            assert!(owner != me, "a rank finishes with one answer before it makes its next query");
            std::thread::yield_now();
        }
        Guard { lock: self, _not_send: std::marker::PhantomData }
    }

    /// Like [`Lock::lock`], but replaces a guard that the calling thread has.
    ///
    /// # Safety
    ///
    /// The caller must never return or unwind, so that the earlier guard is never used again.
    pub unsafe fn take_over(&self) -> Guard<'_, T> {
        _ = self.owner.compare_exchange(this_thread(), 0, Ordering::Release, Ordering::Relaxed);
        self.lock()
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: This is the only guard in use.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: This is the only guard in use, and it is borrowed exclusively.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        self.lock.owner.store(0, Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counter() -> Lock<u32> {
        Lock { owner: AtomicUsize::new(0), value: UnsafeCell::new(0) }
    }

    #[test]
    fn threads_take_turns() {
        let lock = counter();
        let add = || {
            let mut count = lock.lock();
            let before = *count;
            std::thread::yield_now();
            *count = before + 1;
        };
        std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(|| (0..20).for_each(|_| add()))));
        assert_eq!(*lock.lock(), 60);
    }

    #[test]
    #[should_panic(expected = "finishes with one answer")]
    fn a_thread_cannot_have_two_guards() {
        let lock = counter();
        let _guards = (lock.lock(), lock.lock());
    }

    #[test]
    fn a_thread_takes_over_a_guard_that_it_has_abandoned() {
        let lock = counter();
        let mut abandoned = lock.lock();
        *abandoned = 7;
        std::mem::forget(abandoned);
        // SAFETY: The earlier guard is gone.
        assert_eq!(*unsafe { lock.take_over() }, 7);
    }
}
