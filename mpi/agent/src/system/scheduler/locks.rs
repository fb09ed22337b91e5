//! The locks and condition variables whose waits the scheduler follows by itself.
//!
//! A lock goes to threads in the order in which they ask for it. The checker can vary that order, and no thread is starved
//! by one that releases a lock and takes it again within a turn. Where threads are not being scheduled, each function
//! here only calls the C library's.

use super::super::real::{self, Opaque};
use super::super::{errno, fail};
use super::{Scheduler, Wait, current, is_active, scheduler, suspend};
use libc::{EAGAIN, EBUSY, ETIMEDOUT, c_int};
use rendez_control::{LockUse, LockUseKind, ThreadId};

/// A turn's uses of so many locks are compared with other threads'.
const USES_MAX: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Claim {
    address: usize,
    thread: ThreadId,
}

pub(super) struct Queues {
    /// The threads that wait for a lock or on a condition variable, oldest first.
    waiting: Vec<Claim>,
    /// The mutexes that are held, each as often as it has been taken.
    held: Vec<Claim>,
}

impl Queues {
    pub const EMPTY: Queues = Queues { waiting: Vec::new(), held: Vec::new() };
}

impl Scheduler {
    fn first_waiting(&self, address: usize) -> Option<ThreadId> {
        self.locks.waiting.iter().find(|claim| claim.address == address).map(|claim| claim.thread)
    }

    fn wake_first(&mut self, address: usize) -> Option<ThreadId> {
        self.first_waiting(address).inspect(|&first| self.thread(first).wait = Wait::Turn)
    }

    fn leave_queue(&mut self, claim: Claim) {
        self.locks.waiting.retain(|other| *other != claim);
    }

    /// Notes a use of a lock, in place of one that it makes redundant.
    fn note_use(&mut self, address: usize, kind: LockUseKind, replaced: LockUseKind) {
        let used = LockUse { address: address as u64, kind };
        self.lock_uses.retain(|other| ![used, LockUse { kind: replaced, ..used }].contains(other));
        if self.lock_uses.len() < USES_MAX || kind != LockUseKind::Brief {
            self.lock_uses.push(used);
        }
    }
}

/// How long a thread waits for a lock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::system) enum Patience {
    None,
    Nanoseconds(u64),
    Endless,
}

impl Patience {
    fn timeout_ns(self) -> Option<u64> {
        if let Patience::Nanoseconds(ns) = self { Some(ns) } else { None }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Mutex,
    Semaphore,
}

/// Takes a lock by `try_take`, after the threads that have asked for it earlier. False if its patience runs out.
fn acquire(claim: Claim, kind: Kind, patience: Patience, mut try_take: impl FnMut() -> bool) -> bool {
    let Claim { address, thread } = claim;
    let mut state = scheduler();
    let is_next = state.first_waiting(address).is_none() || state.locks.held.contains(&claim);
    let mut is_taken = is_next && try_take();
    let is_refused = !is_taken && patience == Patience::None;
    state.note_use(
        address,
        if is_refused { LockUseKind::Refused } else { LockUseKind::Kept },
        LockUseKind::Refused,
    );
    if !is_taken && !is_refused {
        state.locks.waiting.push(claim);
        drop(state);
        while !is_taken && suspend(thread, Wait::Object(address), patience.timeout_ns()) {
            is_taken = try_take();
        }
        state = scheduler();
        let was_first = state.first_waiting(address) == Some(thread);
        state.leave_queue(claim);
        // A semaphore may have a count left for the next thread.
        if was_first && kind == Kind::Semaphore && has_count(address) {
            state.wake_first(address);
        }
    }
    state.locks.held.extend((is_taken && kind == Kind::Mutex).then_some(claim));
    is_taken
}

fn has_count(semaphore: usize) -> bool {
    let mut count = 0;
    // SAFETY: The program has just waited on it.
    unsafe { libc::sem_getvalue(semaphore as *mut libc::sem_t, &mut count) };
    count > 0
}

/// A lock has been released, by any thread.
pub(super) fn release(address: usize) {
    let mut state = scheduler();
    if let Some(place) = state.locks.held.iter().rposition(|claim| claim.address == address) {
        state.locks.held.remove(place);
    }
    if state.locks.held.iter().all(|claim| claim.address != address) {
        let kept = LockUse { address: address as u64, kind: LockUseKind::Kept };
        let kind = if state.lock_uses.contains(&kept) { LockUseKind::Brief } else { LockUseKind::Released };
        state.note_use(address, kind, LockUseKind::Kept);
        state.wake_first(address);
    }
}

/// Takes a mutex. The result is that of the C library's function.
pub(in crate::system) fn lock_mutex(thread: ThreadId, mutex: Opaque, patience: Patience) -> c_int {
    let mut result = EBUSY;
    let is_taken = acquire(Claim { address: mutex.address(), thread }, Kind::Mutex, patience, || {
        // Unlike a try, a wait whose time is up tells a thread that it holds the mutex itself.
        result = match patience {
            Patience::None => real::pthread_mutex_trylock(mutex),
            _ => real::pthread_mutex_timedlock(mutex, &libc::timespec { tv_sec: 0, tv_nsec: 0 }),
        };
        result != EBUSY && result != ETIMEDOUT
    });
    if is_taken || patience == Patience::None { result } else { ETIMEDOUT }
}

/// Takes one from a semaphore. The result is that of the C library's function.
pub(in crate::system) fn wait_on_semaphore(thread: ThreadId, semaphore: Opaque, patience: Patience) -> c_int {
    let (claim, earlier) = (Claim { address: semaphore.address(), thread }, errno());
    if acquire(claim, Kind::Semaphore, patience, || real::sem_trywait(semaphore) == 0) {
        fail(earlier);
        return 0;
    }
    fail(if patience == Patience::None { EAGAIN } else { ETIMEDOUT })
}

/// Waits on a condition variable. The result is that of the C library's function.
pub(in crate::system) fn wait_on_condition(
    thread: ThreadId,
    condition: Opaque,
    mutex: Opaque,
    patience: Patience,
) -> c_int {
    let claim = Claim { address: condition.address(), thread };
    if let error @ 1.. = pthread_mutex_unlock(mutex) {
        return error;
    }
    scheduler().locks.waiting.push(claim);
    let is_signalled = suspend(thread, Wait::Object(claim.address), patience.timeout_ns());
    scheduler().leave_queue(claim);
    match lock_mutex(thread, mutex, Patience::Endless) {
        0 if !is_signalled => ETIMEDOUT,
        result => result,
    }
}

/// Wakes the thread that has waited longest on a condition variable, and says whether there was one.
fn signal(condition: Opaque) -> bool {
    let (address, mut state) = (condition.address(), scheduler());
    state.wake_first(address).inspect(|&thread| state.leave_queue(Claim { address, thread })).is_some()
}

#[unsafe(no_mangle)]
extern "C-unwind" fn pthread_mutex_lock(mutex: Opaque) -> c_int {
    current().map_or_else(
        || real::pthread_mutex_lock(mutex),
        |thread| lock_mutex(thread, mutex, Patience::Endless),
    )
}

#[unsafe(no_mangle)]
extern "C-unwind" fn pthread_mutex_trylock(mutex: Opaque) -> c_int {
    current().map_or_else(
        || real::pthread_mutex_trylock(mutex),
        |thread| lock_mutex(thread, mutex, Patience::None),
    )
}

#[unsafe(no_mangle)]
extern "C-unwind" fn pthread_mutex_unlock(mutex: Opaque) -> c_int {
    release_by(mutex, real::pthread_mutex_unlock)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn sem_wait(semaphore: Opaque) -> c_int {
    current().map_or_else(
        || real::sem_wait(semaphore),
        |thread| wait_on_semaphore(thread, semaphore, Patience::Endless),
    )
}

#[unsafe(no_mangle)]
extern "C-unwind" fn sem_trywait(semaphore: Opaque) -> c_int {
    current().map_or_else(
        || real::sem_trywait(semaphore),
        |thread| wait_on_semaphore(thread, semaphore, Patience::None),
    )
}

#[unsafe(no_mangle)]
extern "C-unwind" fn sem_post(semaphore: Opaque) -> c_int {
    let result = real::sem_post(semaphore);
    if is_active() {
        release(semaphore.address());
    }
    result
}

#[unsafe(no_mangle)]
extern "C-unwind" fn pthread_cond_wait(condition: Opaque, mutex: Opaque) -> c_int {
    match current() {
        Some(thread) => wait_on_condition(thread, condition, mutex, Patience::Endless),
        None => real::pthread_cond_wait(condition, mutex),
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn pthread_cond_signal(condition: Opaque) -> c_int {
    if is_active() && signal(condition) { 0 } else { real::pthread_cond_signal(condition) }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn pthread_cond_broadcast(condition: Opaque) -> c_int {
    while is_active() && signal(condition) {}
    real::pthread_cond_broadcast(condition)
}

/// Takes a lock for which the C library does the waiting, and the watcher takes the turn. The checker is told both of
/// the turn that asks for it and of the turn that gets it, so it varies the order of either.
fn take_unqueued(lock: Opaque, kind: LockUseKind, take: fn(Opaque) -> c_int) -> c_int {
    let note = || current().into_iter().for_each(|_| scheduler().note_use(lock.address(), kind, kind));
    note();
    let result = take(lock);
    note();
    result
}

/// Releases a lock by the C library's function.
fn release_by(lock: Opaque, unlock: fn(Opaque) -> c_int) -> c_int {
    let result = unlock(lock);
    if is_active() && result == 0 {
        release(lock.address());
    }
    result
}

/// Replaces functions of the C library that take a lock, each with the kind of its use, and the one that releases it.
macro_rules! unqueued_locks {
    ($($($take:ident: $kind:ident),* => $release:ident;)*) => {$(
        $(#[unsafe(no_mangle)]
        extern "C-unwind" fn $take(lock: Opaque) -> c_int {
            take_unqueued(lock, LockUseKind::$kind, real::$take)
        })*

        #[unsafe(no_mangle)]
        extern "C-unwind" fn $release(lock: Opaque) -> c_int {
            release_by(lock, real::$release)
        }
    )*};
}

unqueued_locks! {
    // Readers do not exclude each other, so they compete only with a writer that holds the lock across a call.
    pthread_rwlock_rdlock: Brief, pthread_rwlock_wrlock: Kept => pthread_rwlock_unlock;
    pthread_spin_lock: Kept => pthread_spin_unlock;
    mtx_lock: Kept => mtx_unlock;
}

/// Takes a mutex of the agent's own by `try_take`. False if the thread's patience runs out.
pub(super) fn lock_word(
    thread: ThreadId,
    address: usize,
    patience: Patience,
    try_take: impl FnMut() -> bool,
) -> bool {
    acquire(Claim { address, thread }, Kind::Mutex, patience, try_take)
}
