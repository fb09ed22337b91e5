//! The functions that sleep, or that wait until a timeout or a signal.

use super::clock::{self, SECOND};
use super::process::{self, Role};
use super::readings::{self, Scale, clock_of_deadline, timeval_to_ns, to_ns, to_timespec, to_timeval};
use super::real::{self, Opaque};
use super::scheduler::locks::{self, Patience};
use super::{errno, fail, random, scheduler, signals, threads, timers};
use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME, EINTR, ETIMEDOUT};
use libc::{c_int, c_long, c_uint, clockid_t, sigset_t, timespec, timeval};
use rendez_control::Answer;

const THRD_TIMEDOUT: c_int = 4;

/// Sleeps. If a signal's handler interrupts that, the error is the time that was left.
fn sleep_ns(ns: u64) -> Result<(), u64> {
    if scheduler::sleep(ns) {
        return if timers::fire_due() { Err(0) } else { Ok(()) };
    }
    if clock::skips_sleeps() {
        return clock::sleep(ns);
    }
    let mut left = to_timespec(0);
    let error = real::clock_nanosleep(CLOCK_MONOTONIC, 0, Some(&to_timespec(ns)), Some(&mut left));
    let left = to_ns(&left).filter(|_| error == EINTR);
    clock::count_sleep(ns.saturating_sub(left.unwrap_or(0)));
    left.map_or(Ok(()), Err)
}

/// The result of a C function that has slept.
fn status(slept: Result<(), u64>) -> c_int {
    slept.map_or_else(|_| fail(EINTR), |()| 0)
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn clock_nanosleep(
    clock: clockid_t,
    flags: c_int,
    time: *const timespec,
    left: *mut timespec,
) -> c_int {
    // SAFETY: Each is null or valid. They may be the same, so the first is copied.
    let (time, left) = unsafe { (time.as_ref().copied(), left.as_mut()) };
    let (Some(scale), Some(ns)) = (Scale::of(clock), time.as_ref().and_then(to_ns)) else {
        return real::clock_nanosleep(clock, flags, time.as_ref(), left);
    };
    let is_deadline = flags & libc::TIMER_ABSTIME != 0;
    let Err(left_ns) = sleep_ns(if is_deadline { ns.saturating_sub(scale.at(clock::peek())) } else { ns })
    else {
        return 0;
    };
    if let Some(left) = left.filter(|_| !is_deadline) {
        *left = to_timespec(left_ns);
    }
    EINTR
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn nanosleep(time: *const timespec, left: *mut timespec) -> c_int {
    // SAFETY: They are the program's arguments.
    match unsafe { clock_nanosleep(CLOCK_MONOTONIC, 0, time, left) } {
        0 => 0,
        error => fail(error),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn thrd_sleep(time: *const timespec, left: *mut timespec) -> c_int {
    // SAFETY: They are the program's arguments.
    match unsafe { clock_nanosleep(CLOCK_MONOTONIC, 0, time, left) } {
        0 => 0,
        EINTR => -1,
        _ => -2,
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn usleep(microseconds: c_uint) -> c_int {
    status(sleep_ns(u64::from(microseconds) * 1_000))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn sleep(seconds: c_uint) -> c_uint {
    sleep_ns(u64::from(seconds) * SECOND).map_or_else(|left| ((left + SECOND / 2) / SECOND) as c_uint, |()| 0)
}

/// Counts the timeout of a wait for descriptors if none of them became ready.
fn count_timeout(ready: c_int, ns: Option<u64>) -> c_int {
    if let (0, Some(ns)) = (ready, ns) {
        clock::count_sleep(ns);
    }
    ready
}

#[unsafe(no_mangle)]
extern "C-unwind" fn select(
    count: c_int,
    read: Opaque,
    write: Opaque,
    except: Opaque,
    timeout: Option<&mut timeval>,
) -> c_int {
    match (count, timeout.as_deref().and_then(timeval_to_ns), timeout) {
        (0, Some(ns), Some(timeout)) => {
            let slept = sleep_ns(ns);
            *timeout = to_timeval(slept.err().unwrap_or(0));
            status(slept)
        }
        (_, ns, timeout) => count_timeout(real::select(count, read, write, except, timeout), ns),
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn poll(descriptors: Opaque, count: libc::nfds_t, timeout_ms: c_int) -> c_int {
    match (count, u64::try_from(timeout_ms).ok().map(|ms| ms * 1_000_000)) {
        (0, Some(ns)) => status(sleep_ns(ns)),
        (_, ns) => count_timeout(real::poll(descriptors, count, timeout_ms), ns),
    }
}

/// The virtual time until a deadline, if that is a valid one on a virtual clock.
fn time_left(clock: clockid_t, deadline: &timespec) -> Option<u64> {
    Some(to_ns(deadline)?.saturating_sub(Scale::of(clock)?.at(clock::peek())))
}

/// Makes a wait whose deadline is a virtual time. `wait` takes the real deadline.
fn wait_until<T: Copy>(
    clock: clockid_t,
    deadline: &timespec,
    wait: impl FnOnce(&timespec) -> T,
    timed_out: impl FnOnce(T) -> bool,
) -> T {
    let Some(left) = time_left(clock, deadline) else { return wait(deadline) };
    if scheduler::current().is_some() {
        let never = real::time(clock).as_nanos() as u64 + Answer::TIME_OUT_NS;
        return scheduler::watcher::with_timeout(left, || wait(&to_timespec(never)));
    }
    // Even a blocked thread could end the wait, since it may be waiting for the mutex that this one is about to release.
    let is_sleep = clock::skips_sleeps() && threads::is_single_threaded() && !process::has_running_child();
    let real_deadline = match is_sleep || left == 0 {
        true => 0,
        false => left.saturating_add(real::time(clock).as_nanos() as u64),
    };
    let result = wait(&to_timespec(real_deadline));
    if timed_out(result) {
        clock::count_sleep(left);
    }
    result
}

/// Replaces functions whose last argument is a deadline. Each is given with its clock, how it tells of a timeout, and
/// the scheduler's function for it, if there is one.
macro_rules! take_virtual_deadline {
    ($(fn $name:ident($($argument:ident: $type:ty),*; $deadline:ident) on $clock:expr, $timed_out:expr $(, or $scheduled:ident($($passed:ident),*))?;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C-unwind" fn $name($($argument: $type,)* $deadline: &timespec) -> c_int {
            $(if let Some(thread) = scheduler::current()
                && let Some(left) = time_left($clock, $deadline)
            {
                return locks::$scheduled(thread, $($passed,)* Patience::Nanoseconds(left));
            })?
            wait_until($clock, $deadline, |deadline| real::$name($($argument,)* deadline), $timed_out)
        }
    )*};
}

fn in_result(result: c_int) -> bool {
    result == ETIMEDOUT
}

fn in_errno(result: c_int) -> bool {
    result == -1 && errno() == ETIMEDOUT
}

fn in_c11_result(result: c_int) -> bool {
    result == THRD_TIMEDOUT
}

take_virtual_deadline! {
    fn pthread_cond_timedwait(condition: Opaque, mutex: Opaque; end) on clock_of_deadline(end), in_result,
        or wait_on_condition(condition, mutex);
    fn pthread_cond_clockwait(condition: Opaque, mutex: Opaque, clock: clockid_t; end) on clock, in_result,
        or wait_on_condition(condition, mutex);
    fn pthread_mutex_timedlock(mutex: Opaque; end) on CLOCK_REALTIME, in_result, or lock_mutex(mutex);
    fn pthread_mutex_clocklock(mutex: Opaque, clock: clockid_t; end) on clock, in_result, or lock_mutex(mutex);
    fn pthread_rwlock_timedrdlock(lock: Opaque; end) on CLOCK_REALTIME, in_result;
    fn pthread_rwlock_timedwrlock(lock: Opaque; end) on CLOCK_REALTIME, in_result;
    fn pthread_rwlock_clockrdlock(lock: Opaque, clock: clockid_t; end) on clock, in_result;
    fn pthread_rwlock_clockwrlock(lock: Opaque, clock: clockid_t; end) on clock, in_result;
    fn pthread_timedjoin_np(thread: libc::pthread_t, result: Opaque; end) on CLOCK_REALTIME, in_result;
    fn sem_timedwait(semaphore: Opaque; end) on CLOCK_REALTIME, in_errno, or wait_on_semaphore(semaphore);
    fn sem_clockwait(semaphore: Opaque, clock: clockid_t; end) on clock, in_errno, or wait_on_semaphore(semaphore);
    fn cnd_timedwait(condition: Opaque, mutex: Opaque; end) on CLOCK_REALTIME, in_c11_result;
    fn mtx_timedlock(mutex: Opaque; end) on CLOCK_REALTIME, in_c11_result;
}

/// C++'s futures and Rust's locks wait on a futex through this, and older code reads clocks and random numbers through it.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn syscall(
    number: c_long,
    a: c_long,
    b: c_long,
    c: c_long,
    d: c_long,
    e: c_long,
    f: c_long,
) -> c_long {
    // SAFETY: They are the program's arguments, with the types that each call gives them.
    unsafe {
        match number {
            _ if process::role() == Role::Other => real::syscall(number, a, b, c, d, e, f),
            libc::SYS_futex if b as c_int & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT_BITSET && d != 0 => {
                let clock = if b as c_int & libc::FUTEX_CLOCK_REALTIME != 0 {
                    CLOCK_REALTIME
                } else {
                    CLOCK_MONOTONIC
                };
                let wait =
                    |end: &timespec| real::syscall(number, a, b, c, std::ptr::from_ref(end) as c_long, e, f);
                wait_until(clock, &*(d as *const timespec), wait, |result| in_errno(result as c_int))
            }
            libc::SYS_clock_gettime => {
                readings::clock_gettime(a as clockid_t, (b as *mut timespec).as_mut()).into()
            }
            libc::SYS_gettimeofday => {
                readings::gettimeofday((a as *mut timeval).as_mut(), (b as *mut [c_int; 2]).as_mut()).into()
            }
            libc::SYS_time => readings::time((a as *mut libc::time_t).as_mut()),
            libc::SYS_getpid => process::getpid().into(),
            libc::SYS_gettid => process::gettid().into(),
            libc::SYS_tgkill => {
                let [process, thread] = [a, b].map(|id| process::real_pid(id as libc::pid_t).into());
                real::syscall(number, process, thread, c, d, e, f)
            }
            libc::SYS_getrandom => random::getrandom(a as *mut u8, b as usize, c as c_uint) as c_long,
            libc::SYS_kill | libc::SYS_tkill | libc::SYS_sched_getaffinity | libc::SYS_sched_setaffinity => {
                real::syscall(number, process::real_pid(a as libc::pid_t).into(), b, c, d, e, f)
            }
            _ => real::syscall(number, a, b, c, d, e, f),
        }
    }
}

/// Sleeps from timer to timer for as long as only a timer can end a wait for a signal. `ends_wait` says which of the
/// blocked signals would. True if a handler has run.
fn sleep_until_signal(ends_wait: impl Fn(c_int) -> bool) -> bool {
    let is_pending = || {
        let mut pending = signals::no_signals();
        // SAFETY: It only fills in the set.
        unsafe { libc::sigpending(&mut pending) };
        (1..=libc::SIGRTMAX()).any(|signal| signals::contains(&pending, signal) && ends_wait(signal))
    };
    while let Some(ns) = clock::until_next_timer()
        && clock::skips_sleeps()
        && threads::is_alone()
        && !is_pending()
    {
        // One nanosecond more, so that a handler interrupts it.
        if clock::sleep(ns.saturating_add(1)).is_err() {
            return true;
        }
    }
    false
}

#[unsafe(no_mangle)]
extern "C-unwind" fn pause() -> c_int {
    if sleep_until_signal(|_| false) { fail(EINTR) } else { real::pause() }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn sigsuspend(mask: &sigset_t) -> c_int {
    match sleep_until_signal(|signal| !signals::contains(mask, signal)) {
        true => fail(EINTR),
        false => real::sigsuspend(&signals::permitted(*mask)),
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn sigwait(awaited: &sigset_t, signal: Opaque) -> c_int {
    while sleep_until_signal(|signal| signals::contains(awaited, signal)) {}
    real::sigwait(&signals::permitted(*awaited), signal)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn sigwaitinfo(awaited: &sigset_t, info: Opaque) -> c_int {
    match sleep_until_signal(|signal| signals::contains(awaited, signal)) {
        true => fail(EINTR),
        false => real::sigwaitinfo(&signals::permitted(*awaited), info),
    }
}
