//! Lets several threads share one engine: one at a time is in the library, and any number wait there.
//!
//! Of the waiting threads, the one that came last is the *poller*. It makes progress for all, and wakes each whose call
//! has become ready; the others sleep. It steps aside whenever another thread wants the lock. Whoever releases the lock
//! wakes the poller, since a call may have made any wait ready.
//!
//! This is written against [`Word`], so that loom runs this very code.

#[cfg(test)]
mod model;

use crate::shm::Word;
use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

// The values of the lock, as in Drepper's "Futexes are tricky".
const FREE: u32 = 0;
const HELD: u32 = 1;
const CONTENDED: u32 = 2;

// The values of a waiting thread's bell.
const QUIET: u32 = 0;
const ASLEEP: u32 = 1;
const RUNG: u32 = 2;

/// What the poller does after some progress, if its call is still not ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rest {
    /// It goes on at once.
    No,
    /// It lets other threads have its processor.
    Yield,
    /// It sleeps for at most so long.
    Sleep(Duration),
}

/// What a waiting thread does with the engine. `C` is a call that waits. The thread holds the lock in each method.
pub trait Waiting<C> {
    /// Readies the engine for the other methods, each time that the thread has taken the lock. It may release the lock
    /// for a while.
    fn prepare(&mut self) {}

    /// Whether a call, of any thread, may return.
    fn is_ready(&mut self, call: &mut C) -> bool;

    /// Makes progress until something happens, another thread wants the lock, or it is time to rest. It may release the
    /// lock for a while.
    fn advance(&mut self, own: &mut C) -> Rest;
}

struct Waiter<W, C> {
    /// `None` while its thread is awake, and has it.
    call: Option<C>,
    bell: Arc<W>,
}

/// The lock of a library, and the calls that wait in it. Only the thread that holds the lock may use any method but
/// [`Monitor::lock`].
pub struct Monitor<C, W = AtomicU32> {
    lock: W,
    /// How many threads are waiting for the lock.
    entering: W,
    /// Oldest first.
    waiters: RefCell<Vec<Waiter<W, C>>>,
}

impl<C> Monitor<C> {
    /// One that is unlocked.
    #[allow(clippy::new_without_default, reason = "it is for a static")]
    pub const fn new() -> Self {
        Monitor { lock: AtomicU32::new(FREE), entering: AtomicU32::new(0), waiters: RefCell::new(Vec::new()) }
    }
}

fn ring(bell: &impl Word) {
    // What the woken thread is to see is ordered by the lock, which it takes next.
    if bell.swap(RUNG, Relaxed) == ASLEEP {
        bell.wake();
    }
}

impl<C, W: Word + Default> Monitor<C, W> {
    /// Waits until no other thread is in the library, other than in a wait.
    #[inline]
    pub fn lock(&self) {
        // Each Acquire of `lock` pairs with the Release in `release`.
        if self.lock.exchange(FREE, HELD, Acquire).is_err() {
            self.lock_slowly();
        }
    }

    #[cold]
    fn lock_slowly(&self) {
        self.count_entering(1);
        while self.lock.swap(CONTENDED, Acquire) != FREE {
            self.lock.wait(CONTENDED, Duration::MAX);
        }
        self.count_entering(-1);
    }

    fn count_entering(&self, change: i32) {
        let mut count = self.entering.load(Relaxed);
        while let Err(now) = self.entering.exchange(count, count.wrapping_add_signed(change), Relaxed) {
            count = now;
        }
    }

    /// Whether another thread is waiting for the lock.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.entering.load(Relaxed) > 0
    }

    /// Lets another thread into the library.
    #[inline]
    pub fn unlock(&self) {
        let poller = self.waiters.borrow().last().map(|poller| poller.bell.clone());
        self.release();
        if let Some(bell) = poller {
            ring(&*bell);
        }
    }

    #[inline]
    fn release(&self) {
        if self.lock.swap(FREE, Release) == CONTENDED {
            self.lock.wake();
        }
    }

    /// Lets other threads into the library until a call is ready.
    pub fn wait(&self, mut call: C, waiting: &mut impl Waiting<C>) {
        let bell = Arc::new(W::default());
        let place = || self.waiters.borrow().iter().position(|it| Arc::ptr_eq(&it.bell, &bell));
        let place = || place().expect("only its own thread removes a waiter");
        let is_poller = || place() + 1 == self.waiters.borrow().len();
        self.waiters.borrow_mut().push(Waiter { call: None, bell: bell.clone() });
        loop {
            waiting.prepare();
            bell.store(QUIET, Relaxed);
            if waiting.is_ready(&mut call) {
                break;
            }
            let mut rest = Rest::Sleep(Duration::MAX);
            if is_poller() {
                self.wake_ready(waiting);
                // The thread that wants the lock will wake the poller as it releases it, or else become the poller.
                if !self.is_wanted() {
                    rest = waiting.advance(&mut call);
                }
            }
            if rest == Rest::No {
                continue;
            }
            let own = place();
            self.waiters.borrow_mut()[own].call = Some(call);
            if is_poller() {
                self.release()
            } else {
                self.unlock()
            }
            match rest {
                Rest::Sleep(at_most) if bell.exchange(QUIET, ASLEEP, Relaxed).is_ok() => {
                    bell.wait(ASLEEP, at_most)
                }
                Rest::Yield => std::thread::yield_now(),
                _ => {}
            }
            self.lock();
            let own = place();
            call = self.waiters.borrow_mut()[own].call.take().expect("it was left there");
        }
        let own = place();
        self.waiters.borrow_mut().remove(own);
    }

    fn wake_ready(&self, waiting: &mut impl Waiting<C>) {
        for Waiter { call, bell } in self.waiters.borrow_mut().iter_mut() {
            if call.as_mut().is_some_and(|call| waiting.is_ready(call)) {
                ring(&**bell);
            }
        }
    }
}
