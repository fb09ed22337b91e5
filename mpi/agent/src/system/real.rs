//! The functions that the agent replaces: the C library's, or those of a sanitizer that is loaded before it.

use libc::{
    DIR, FILE, c_char, c_int, c_long, c_uint, c_void, clock_t, clockid_t, itimerspec, itimerval, mode_t,
    pid_t, pthread_t, rusage, sigevent, sigset_t, stack_t, timer_t, timespec, timeval, tms, utsname,
};
use std::ffi::CStr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::time::Duration;

/// A pointer that the program has passed, and that is only handed on.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Opaque(*mut c_void);

impl Opaque {
    pub const NULL: Opaque = Opaque(std::ptr::null_mut());

    pub fn address(self) -> usize {
        self.0.addr()
    }

    /// # Safety
    ///
    /// It must be given only to a function that expects a `T`.
    pub unsafe fn to<T>(value: &mut T) -> Opaque {
        Opaque(std::ptr::from_mut(value).cast())
    }
}

pub(super) type ThreadStart = extern "C-unwind" fn(*mut c_void) -> *mut c_void;

/// The next definition after the agent's of a name, which ends with a zero.
pub(super) fn next_definition(name: &str) -> *mut c_void {
    let name = CStr::from_bytes_with_nul(name.as_bytes()).expect("the caller appends a zero");
    // SAFETY: The names end with a zero.
    unsafe {
        // Before glibc 2.36, `dlsym` finds the oldest version, whose condition variables have another layout.
        match name.to_bytes().starts_with(b"pthread_cond_") && name != c"pthread_cond_clockwait" {
            true => libc::dlvsym(libc::RTLD_NEXT, name.as_ptr(), c"GLIBC_2.3.2".as_ptr()),
            false => libc::dlsym(libc::RTLD_NEXT, name.as_ptr()),
        }
    }
}

/// Another library's constructor may need a function before [`load`].
fn address(known: &AtomicPtr<c_void>, name: &str) -> *mut c_void {
    if known.load(Relaxed).is_null() {
        known.store(next_definition(name), Relaxed);
    }
    known.load(Relaxed)
}

macro_rules! functions {
    ($($([$unsafe:tt])? fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        struct Addresses {
            $($name: AtomicPtr<c_void>,)*
        }

        static ADDRESSES: Addresses = Addresses { $($name: AtomicPtr::new(std::ptr::null_mut()),)* };

        /// Finds them all, so that memory does not show which of them the program has called.
        pub(super) fn load() {
            $(address(&ADDRESSES.$name, concat!(stringify!($name), "\0"));)*
        }

        $(pub(super) $($unsafe)? fn $name($($argument: $type),*) -> $result {
            type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
            let address = address(&ADDRESSES.$name, concat!(stringify!($name), "\0"));
            // SAFETY: That is the function's type. Its pointers are references, or the program's own, or else the
            // caller vouches for them.
            unsafe { std::mem::transmute::<*mut c_void, Option<Function>>(address).expect("libc has it")($($argument),*) }
        })*
    };
}

functions! {
    fn clock_gettime(clock: clockid_t, time: Option<&mut timespec>) -> c_int;
    fn times(usage: Option<&mut tms>) -> clock_t;
    fn getrusage(who: c_int, usage: Option<&mut rusage>) -> c_int;
    fn sysinfo(info: Option<&mut libc::sysinfo>) -> c_int;

    fn clock_nanosleep(clock: clockid_t, flags: c_int, time: Option<&timespec>, left: Option<&mut timespec>) -> c_int;
    fn select(count: c_int, read: Opaque, write: Opaque, except: Opaque, timeout: Option<&mut timeval>) -> c_int;
    fn poll(descriptors: Opaque, count: libc::nfds_t, timeout_ms: c_int) -> c_int;
    fn pthread_cond_timedwait(condition: Opaque, mutex: Opaque, deadline: &timespec) -> c_int;
    fn pthread_cond_clockwait(condition: Opaque, mutex: Opaque, clock: clockid_t, deadline: &timespec) -> c_int;
    fn pthread_mutex_timedlock(mutex: Opaque, deadline: &timespec) -> c_int;
    fn pthread_mutex_clocklock(mutex: Opaque, clock: clockid_t, deadline: &timespec) -> c_int;
    fn pthread_rwlock_timedrdlock(lock: Opaque, deadline: &timespec) -> c_int;
    fn pthread_rwlock_timedwrlock(lock: Opaque, deadline: &timespec) -> c_int;
    fn pthread_rwlock_clockrdlock(lock: Opaque, clock: clockid_t, deadline: &timespec) -> c_int;
    fn pthread_rwlock_clockwrlock(lock: Opaque, clock: clockid_t, deadline: &timespec) -> c_int;
    fn pthread_timedjoin_np(thread: pthread_t, result: Opaque, deadline: &timespec) -> c_int;
    fn sem_timedwait(semaphore: Opaque, deadline: &timespec) -> c_int;
    fn sem_clockwait(semaphore: Opaque, clock: clockid_t, deadline: &timespec) -> c_int;
    fn cnd_timedwait(condition: Opaque, mutex: Opaque, deadline: &timespec) -> c_int;
    fn mtx_timedlock(mutex: Opaque, deadline: &timespec) -> c_int;
    [unsafe] fn syscall(number: c_long, a: c_long, b: c_long, c: c_long, d: c_long, e: c_long, f: c_long) -> c_long;

    fn setitimer(which: c_int, new: Option<&itimerval>, old: Option<&mut itimerval>) -> c_int;
    fn getitimer(which: c_int, value: &mut itimerval) -> c_int;
    fn timer_create(clock: clockid_t, event: Option<&sigevent>, timer: &mut timer_t) -> c_int;
    fn timer_settime(timer: usize, flags: c_int, new: &itimerspec, old: Option<&mut itimerspec>) -> c_int;
    fn timer_gettime(timer: usize, value: &mut itimerspec) -> c_int;
    fn timer_getoverrun(timer: usize) -> c_int;
    fn timer_delete(timer: usize) -> c_int;
    fn timerfd_settime(descriptor: c_int, flags: c_int, new: Opaque, old: Opaque) -> c_int;

    fn sigaction(signal: c_int, new: Option<&libc::sigaction>, old: Option<&mut libc::sigaction>) -> c_int;
    fn sigaltstack(new: Option<&stack_t>, old: Option<&mut stack_t>) -> c_int;
    fn pthread_sigmask(how: c_int, new: Option<&sigset_t>, old: Option<&mut sigset_t>) -> c_int;
    fn sigsuspend(mask: &sigset_t) -> c_int;
    fn sigwait(signals: &sigset_t, signal: Opaque) -> c_int;
    fn sigwaitinfo(signals: &sigset_t, info: Opaque) -> c_int;
    fn pause() -> c_int;
    fn raise(signal: c_int) -> c_int;
    fn abort() -> !;

    [unsafe] fn pthread_create(thread: Opaque, attributes: Opaque, start: ThreadStart, argument: *mut c_void) -> c_int;
    fn thrd_create(thread: Opaque, start: ThreadStart, argument: Opaque) -> c_int;
    fn pthread_cancel(thread: pthread_t) -> c_int;
    fn pthread_mutex_lock(mutex: Opaque) -> c_int;
    fn pthread_mutex_trylock(mutex: Opaque) -> c_int;
    fn pthread_mutex_unlock(mutex: Opaque) -> c_int;
    fn pthread_cond_wait(condition: Opaque, mutex: Opaque) -> c_int;
    fn pthread_cond_signal(condition: Opaque) -> c_int;
    fn pthread_cond_broadcast(condition: Opaque) -> c_int;
    fn pthread_rwlock_rdlock(lock: Opaque) -> c_int;
    fn pthread_rwlock_wrlock(lock: Opaque) -> c_int;
    fn pthread_rwlock_unlock(lock: Opaque) -> c_int;
    fn pthread_spin_lock(lock: Opaque) -> c_int;
    fn pthread_spin_unlock(lock: Opaque) -> c_int;
    fn mtx_lock(mutex: Opaque) -> c_int;
    fn mtx_unlock(mutex: Opaque) -> c_int;
    fn sem_wait(semaphore: Opaque) -> c_int;
    fn sem_trywait(semaphore: Opaque) -> c_int;
    fn sem_post(semaphore: Opaque) -> c_int;
    fn pthread_join(thread: pthread_t, result: Opaque) -> c_int;

    fn system(command: Opaque) -> c_int;
    fn popen(command: Opaque, mode: Opaque) -> Opaque;
    fn posix_spawn(child: Opaque, path: Opaque, actions: Opaque, attributes: Opaque, arguments: Opaque, environment: Opaque) -> c_int;
    fn posix_spawnp(child: Opaque, name: Opaque, actions: Opaque, attributes: Opaque, arguments: Opaque, environment: Opaque) -> c_int;
    fn kill(process: pid_t, signal: c_int) -> c_int;
    fn tgkill(process: pid_t, thread: pid_t, signal: c_int) -> c_int;
    fn sigqueue(process: pid_t, signal: c_int, value: Opaque) -> c_int;
    fn waitpid(process: pid_t, status: Opaque, options: c_int) -> pid_t;
    fn getpgid(process: pid_t) -> pid_t;
    fn setpgid(process: pid_t, group: pid_t) -> c_int;
    fn getsid(process: pid_t) -> pid_t;
    fn getpriority(which: c_int, process: pid_t) -> c_int;
    fn setpriority(which: c_int, process: pid_t, priority: c_int) -> c_int;
    fn sched_getaffinity(process: pid_t, bytes: usize, set: Opaque) -> c_int;
    fn sched_setaffinity(process: pid_t, bytes: usize, set: Opaque) -> c_int;
    fn clock_getcpuclockid(process: pid_t, clock: Opaque) -> c_int;

    fn uname(names: &mut utsname) -> c_int;
    [unsafe] fn gethostbyname(name: *const c_char) -> Opaque;
    [unsafe] fn getaddrinfo(name: *const c_char, service: Opaque, hints: Opaque, found: Opaque) -> c_int;
    [unsafe] fn getrandom(buffer: *mut u8, len: usize, flags: c_uint) -> isize;

    [unsafe] fn open64(path: *const c_char, flags: c_int, mode: mode_t) -> c_int;
    [unsafe] fn fopen64(path: *const c_char, mode: Opaque) -> *mut FILE;
    [unsafe] fn opendir(path: *const c_char) -> *mut DIR;
    [unsafe] fn readlink(path: *const c_char, target: Opaque, len: usize) -> isize;
    [unsafe] fn read(descriptor: c_int, buffer: *mut u8, len: usize) -> isize;
    [unsafe] fn fread(buffer: *mut u8, size: usize, count: usize, stream: *mut FILE) -> usize;
}

/// A reading of one of the system's real clocks.
pub(crate) fn time(clock: clockid_t) -> Duration {
    let mut time = timespec { tv_sec: 0, tv_nsec: 0 };
    clock_gettime(clock, Some(&mut time));
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The process's real number, to give to a system call. Asking is not hidden from the snapshots, so if they fork the
/// rank for that call, they do so now, and this is the fork's number.
pub(super) fn pid() -> pid_t {
    rustix::process::getpid().as_raw_nonzero().get()
}

/// The process's real number, which may change at the program's next system call.
pub(super) fn current_pid() -> pid_t {
    crate::snapshot::untrapped(pid)
}
