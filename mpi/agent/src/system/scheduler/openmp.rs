//! OpenMP's critical sections and simple locks.
//!
//! OpenMP's library waits without the C library's help, and may be loaded where it cannot be looked up. So these are wholly
//! the agent's. A lock, or a section that has a name, is a word of the program's, which for a section starts as zero.

use super::locks::{Patience, lock_word, release};
use super::{current, is_active};
use libc::c_int;
use rustix::thread::futex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

static UNNAMED_SECTION: AtomicU32 = AtomicU32::new(FREE);

const FREE: u32 = 0;
const HELD: u32 = 1;
const CONTENDED: u32 = 2;

/// False if the lock is held, and the thread has no patience.
fn take(lock: &AtomicU32, patience: Patience) -> bool {
    let try_take = || lock.compare_exchange(FREE, HELD, Acquire, Relaxed).is_ok();
    if let Some(thread) = current() {
        return lock_word(thread, lock.as_ptr().addr(), patience, try_take);
    }
    let is_taken = try_take();
    if is_taken || patience == Patience::None {
        return is_taken;
    }
    while lock.swap(CONTENDED, Acquire) != FREE {
        _ = futex::wait(lock, futex::Flags::PRIVATE, CONTENDED, None);
    }
    true
}

fn give_back(lock: &AtomicU32) {
    if lock.swap(FREE, Release) == CONTENDED {
        _ = futex::wake(lock, futex::Flags::PRIVATE, 1);
    }
    if is_active() {
        release(lock.as_ptr().addr());
    }
}

/// Exports each function under all its names. Those that end in `_` are Fortran's.
macro_rules! export {
    ($($($name:ident)|* = $parameters:tt -> $result:ty $body:block)*) => {$($(
        #[unsafe(no_mangle)]
        extern "C-unwind" fn $name $parameters -> $result $body
    )*)*};
}

export! {
    GOMP_critical_start = () -> () { take(&UNNAMED_SECTION, Patience::Endless); }
    GOMP_critical_end = () -> () { give_back(&UNNAMED_SECTION) }
    GOMP_critical_name_start | omp_set_lock | omp_set_lock_ = (lock: &AtomicU32) -> () { take(lock, Patience::Endless); }
    GOMP_critical_name_end | omp_unset_lock | omp_unset_lock_ = (lock: &AtomicU32) -> () { give_back(lock) }
    omp_test_lock | omp_test_lock_ = (lock: &AtomicU32) -> c_int { take(lock, Patience::None).into() }
    omp_init_lock | omp_init_lock_ | omp_init_lock_with_hint | omp_init_lock_with_hint_ | omp_destroy_lock | omp_destroy_lock_
        = (lock: &AtomicU32) -> () { lock.store(FREE, Relaxed) }
}
