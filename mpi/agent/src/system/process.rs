//! Whether this process is the rank; its number and its children.

use super::real::{self, Opaque};
use super::signals;
use crate::{LAUNCH, channel, snapshot};
use libc::{c_int, pid_t};
use rendez_control::{Launch, Mailbox, Observed};
use rustix::process::{WaitId, WaitIdOptions};
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU64, Ordering::Relaxed};

/// What a process is to the checker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// It is linked with MPI, or has called it. Everything is virtual.
    Rank = 1,
    /// Python, which may yet import MPI or else be a wrapper. What it reads is virtual, but it waits in real time.
    Interpreter,
    /// A fork of either. Its clock is virtual, but its number and its waits are real.
    Fork,
    /// A wrapper, or a program that the rank has started. A wrapper's timeout must not pass at once, so all is real.
    Other,
}

/// The [`Role`], or 0 until it is known.
static ROLE: AtomicU8 = AtomicU8::new(0);

static HAS_CALLED_MPI: AtomicBool = AtomicBool::new(false);

/// Whether the program has forked, or has asked after a child that was still running.
static MAY_HAVE_CHILDREN: AtomicBool = AtomicBool::new(false);

/// In a fork of the rank, the rank's real number.
static FORKED_FROM_RANK: AtomicI32 = AtomicI32::new(0);

/// How often this process and its ancestors have forked, mixed so that no two of them agree.
static LINEAGE: AtomicU64 = AtomicU64::new(0);

// The loader leaves a weak symbol that nothing defines at zero.
std::arch::global_asm!(
    ".weak MPI_Init, Py_IsInitialized",
    ".pushsection .data.rel.ro.rendez_linked, \"aw\"",
    ".balign 8",
    ".globl RENDEZ_LINKED",
    ".hidden RENDEZ_LINKED",
    "RENDEZ_LINKED: .quad MPI_Init, Py_IsInitialized",
    ".popsection",
);

/// The addresses of two functions, or zero if the executable does not have them.
#[repr(C)]
struct Linked {
    mpi: usize,
    python: usize,
}

unsafe extern "C" {
    safe static RENDEZ_LINKED: Linked;
}

pub(super) fn role() -> Role {
    match ROLE.load(Relaxed) {
        0 => {
            // The rank closes this descriptor when it joins, so a program that it starts cannot take its place.
            // SAFETY: The call fails if it is not open.
            let mailbox = rustix::io::fcntl_getfd(unsafe { BorrowedFd::borrow_raw(Mailbox::MEMORY) });
            let role = match RENDEZ_LINKED {
                _ if mailbox.is_err() => Role::Other,
                Linked { mpi: 1.., .. } => Role::Rank,
                Linked { python: 1.., .. } => Role::Interpreter,
                _ => Role::Other,
            };
            ROLE.store(role as u8, Relaxed);
            role
        }
        1 => Role::Rank,
        2 => Role::Interpreter,
        3 => Role::Fork,
        _ => Role::Other,
    }
}

pub(super) fn load() {
    extern "C" fn in_parent() {
        channel::note(Observed::CHILDREN);
        MAY_HAVE_CHILDREN.store(true, Relaxed);
        LINEAGE.fetch_add(1, Relaxed);
    }
    extern "C" fn in_child() {
        if has_virtual_pid() {
            FORKED_FROM_RANK.store(real_parent(), Relaxed);
        }
        ROLE.store(Role::Fork as u8, Relaxed);
        LINEAGE.store(super::random::mix(LINEAGE.load(Relaxed)), Relaxed);
    }
    if role() != Role::Other {
        // SAFETY: The agent is never unloaded.
        unsafe { libc::pthread_atfork(None, Some(in_parent), Some(in_child)) };
    }
}

/// Notes that the process has called MPI. True the first time.
pub(super) fn become_rank() -> bool {
    let is_first = !HAS_CALLED_MPI.load(Relaxed);
    if is_first {
        HAS_CALLED_MPI.store(true, Relaxed);
        ROLE.store(Role::Rank as u8, Relaxed);
    }
    is_first
}

/// A number that tells the rank and its forks apart, and is the same in every run.
pub(super) fn lineage() -> u64 {
    LINEAGE.load(Relaxed)
}

/// Whether a child is running, for which the program may be waiting.
pub(super) fn has_running_child() -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    MAY_HAVE_CHILDREN.load(Relaxed)
        && matches!(snapshot::untrapped(|| rustix::process::waitid(WaitId::All, options)), Ok(None))
}

fn has_virtual_pid() -> bool {
    matches!(role(), Role::Rank | Role::Interpreter)
}

/// The rank's virtual number.
pub(super) fn rank_pid() -> pid_t {
    (Launch::FIRST_PID + LAUNCH.rank) as pid_t
}

/// The virtual number of every rank's parent, which follows those of the ranks.
fn launcher_pid() -> pid_t {
    (Launch::FIRST_PID + LAUNCH.ranks) as pid_t
}

fn real_parent() -> pid_t {
    rustix::process::Pid::as_raw(snapshot::untrapped(rustix::process::getppid))
}

/// The kernel's number for a process that the program names.
pub(super) fn real_pid(process: pid_t) -> pid_t {
    match has_virtual_pid() {
        true if process == rank_pid() => real::pid(),
        true if process == launcher_pid() => real_parent(),
        false if process == rank_pid() && role() == Role::Fork => FORKED_FROM_RANK.load(Relaxed),
        // The rank may have given its number to a command, such as `kill`.
        false if process == rank_pid() => real_parent(),
        _ => process,
    }
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn getpid() -> pid_t {
    if has_virtual_pid() { rank_pid() } else { real::pid() }
}

/// The first thread has the process's number, by which programs know it.
#[unsafe(no_mangle)]
pub(super) extern "C" fn gettid() -> pid_t {
    let thread = snapshot::untrapped(rustix::thread::gettid).as_raw_nonzero().get();
    if has_virtual_pid() && thread == real::current_pid() { rank_pid() } else { thread }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn tgkill(process: pid_t, thread: pid_t, signal: c_int) -> c_int {
    real::tgkill(real_pid(process), real_pid(thread), signal)
}

#[unsafe(no_mangle)]
extern "C" fn getppid() -> pid_t {
    match role() {
        Role::Rank | Role::Interpreter => launcher_pid(),
        Role::Fork if real_parent() == FORKED_FROM_RANK.load(Relaxed) => rank_pid(),
        Role::Fork | Role::Other => real_parent(),
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn kill(process: pid_t, signal: c_int) -> c_int {
    if has_virtual_pid() && process == rank_pid() {
        signals::crash_if_fatal(signal);
    }
    real::kill(real_pid(process), signal)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn waitpid(process: pid_t, status: Opaque, options: c_int) -> pid_t {
    let ended = real::waitpid(process, status, options);
    if ended == 0 {
        MAY_HAVE_CHILDREN.store(true, Relaxed);
    }
    ended
}

/// Replaces functions with ones that take a virtual process number. It stands after the semicolon.
macro_rules! take_virtual_pid {
    ($(fn $name:ident($($before:ident: $first:ty)?; $process:ident $(, $after:ident: $type:ty)*);)*) => {$(
        #[unsafe(no_mangle)]
        extern "C-unwind" fn $name($($before: $first,)? $process: pid_t $(, $after: $type)*) -> c_int {
            real::$name($($before,)? real_pid($process) $(, $after)*)
        }
    )*};
}

take_virtual_pid! {
    fn sigqueue(; process, signal: c_int, value: Opaque);
    fn getpgid(; process);
    fn getsid(; process);
    fn getpriority(which: c_int; process);
    fn setpriority(which: c_int; process, priority: c_int);
    fn sched_getaffinity(; process, bytes: usize, set: Opaque);
    fn sched_setaffinity(; process, bytes: usize, set: Opaque);
    fn clock_getcpuclockid(; process, clock: Opaque);
}

#[unsafe(no_mangle)]
extern "C" fn setpgid(process: pid_t, group: pid_t) -> c_int {
    real::setpgid(real_pid(process), real_pid(group))
}
