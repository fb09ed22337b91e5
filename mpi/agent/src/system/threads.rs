//! Whether other threads can run.

use super::process::{self, Role};
use super::real::{self, Opaque, ThreadStart};
use super::signals::{self, HandlerStack};
use super::{Untracked, clock, scheduler};
use crate::{LAUNCH, channel, snapshot};
use libc::{c_int, c_void};
use rendez_control::ThreadId;
use rendez_control::tasks::{self, BlockingCall, TASKS};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

/// How long threads get to become idle. Each failure in a row quarters it.
const PATIENCE: Duration = Duration::from_secs(2);

static HAS_HAD_THREADS: AtomicBool = AtomicBool::new(false);

/// The key whose destructor frees a thread's [`Thread`].
static KEY: AtomicU32 = AtomicU32::new(u32::MAX);

/// How often in a row the threads have failed to become idle.
static FAILURES: Untracked<AtomicU32> = Untracked::new();

/// What the agent keeps for a thread that the program has made.
struct Thread {
    start: ThreadStart,
    argument: *mut c_void,
    handler_stack: Box<HandlerStack>,
    /// Its number, if it is scheduled.
    scheduled: Option<ThreadId>,
}

pub(super) fn load() {
    unsafe extern "C" fn end(thread: *mut c_void) {
        scheduler::end_thread();
        signals::leave_stack();
        // SAFETY: `begin` has left it under the key, and nothing else uses it.
        drop(unsafe { Box::from_raw(thread.cast::<Thread>()) });
    }
    FAILURES.load();
    // SAFETY: It fills in the key, and the agent is never unloaded.
    unsafe { libc::pthread_key_create(KEY.as_ptr(), Some(end)) };
}

fn note_thread() {
    if !HAS_HAD_THREADS.swap(true, Relaxed) {
        clock::keep_on_this_thread();
    }
    channel::note_threads();
}

pub(super) fn has_had_threads() -> bool {
    HAS_HAD_THREADS.load(Relaxed)
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn pthread_create(
    id: Opaque,
    attributes: Opaque,
    start: ThreadStart,
    argument: *mut c_void,
) -> c_int {
    extern "C-unwind" fn begin(thread: *mut c_void) -> *mut c_void {
        // SAFETY: It is the box from below, which lasts until the key's destructor runs.
        let thread = unsafe {
            libc::pthread_setspecific(KEY.load(Relaxed), thread);
            &mut *thread.cast::<Thread>()
        };
        // Without a second stack, the overflow of a thread's own could not be reported.
        signals::use_stack(&raw mut *thread.handler_stack);
        thread.scheduled.into_iter().for_each(scheduler::begin_thread);
        (thread.start)(thread.argument)
    }
    note_thread();
    if process::role() == Role::Other || FAILURES.get().is_none() {
        // SAFETY: It is the program's own call.
        return unsafe { real::pthread_create(id, attributes, start, argument) };
    }
    let scheduled = scheduler::add_thread();
    let thread =
        Box::into_raw(Box::new(Thread { start, argument, handler_stack: Box::new_uninit(), scheduled }));
    // SAFETY: The new thread owns the box, if there is one.
    unsafe {
        let error = real::pthread_create(id, attributes, begin, thread.cast());
        if error != 0 {
            drop(Box::from_raw(thread));
            scheduled.into_iter().for_each(scheduler::remove_thread);
        }
        error
    }
}

#[unsafe(no_mangle)]
extern "C" fn thrd_create(id: Opaque, start: ThreadStart, argument: Opaque) -> c_int {
    const THRD_ERROR: c_int = 2;
    if LAUNCH.schedules_threads {
        // SAFETY: The C library's threads of both kinds are alike, but for the width of their result.
        let error = unsafe { pthread_create(id, Opaque::NULL, start, argument.address() as *mut c_void) };
        return if error == 0 { 0 } else { THRD_ERROR };
    }
    note_thread();
    real::thrd_create(id, start, argument)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn pthread_join(id: libc::pthread_t, result: Opaque) -> c_int {
    scheduler::alert_watcher();
    let error = real::pthread_join(id, result);
    if error == 0 {
        scheduler::count_joined();
    }
    clock::catch_up_with_helpers();
    error
}

/// Whether the process has only one thread.
pub(crate) fn is_single_threaded() -> bool {
    // The folder has a link for each thread, besides the usual two.
    !has_had_threads()
        || snapshot::untrapped(|| rustix::fs::stat(TASKS)).is_ok_and(|tasks| tasks.st_nlink == 3)
}

/// Whether no other thread can run until this one makes a system call. It gives them some time to get there.
pub(crate) fn await_idle_threads() -> bool {
    let Some(failures) = FAILURES.get().filter(|_| has_had_threads()) else { return !has_had_threads() };
    let are_idle = await_until(PATIENCE / 4_u32.saturating_pow(failures.load(Relaxed)), are_idle);
    failures.store(if are_idle { 0 } else { failures.load(Relaxed).saturating_add(1) }, Relaxed);
    are_idle
}

/// Whether nothing but a timer can end a wait of this thread: no other thread can run, and no child.
pub(super) fn is_alone() -> bool {
    (!has_had_threads() || snapshot::untrapped(are_idle)) && !process::has_running_child()
}

/// Waits in real time until a condition holds. False if the limit comes first.
pub(super) fn await_until(limit: Duration, condition: fn() -> bool) -> bool {
    snapshot::untrapped(|| {
        let start = real::time(libc::CLOCK_MONOTONIC);
        while !condition() {
            let waited = real::time(libc::CLOCK_MONOTONIC) - start;
            let Some(left) = limit.checked_sub(waited) else { return false };
            let pause = (waited / 4).clamp(Duration::from_micros(20), Duration::from_millis(10)).min(left);
            _ = rustix::thread::nanosleep(&rustix::thread::Timespec {
                tv_sec: 0,
                tv_nsec: pause.subsec_nanos().into(),
            });
        }
        true
    })
}

fn are_idle() -> bool {
    tasks::are_others_blocked(|_, call| Some(call.is_some_and(waits_for_ever)))
}

/// Whether a system call is a wait with no timeout.
pub(super) fn waits_for_ever(BlockingCall { number, arguments }: BlockingCall) -> bool {
    match number {
        libc::SYS_futex => arguments[3] == 0,
        libc::SYS_ppoll | libc::SYS_rt_sigtimedwait => arguments[2] == 0,
        libc::SYS_pselect6 => arguments[4] == 0,
        libc::SYS_epoll_pwait | libc::SYS_epoll_wait => (arguments[3] as c_int) < 0,
        libc::SYS_poll => (arguments[2] as c_int) < 0,
        libc::SYS_read | libc::SYS_accept | libc::SYS_accept4 | libc::SYS_rt_sigsuspend | libc::SYS_pause => {
            true
        }
        _ => false,
    }
}
