//! The system calls that launching needs and the standard library lacks.
#![allow(unsafe_code)]

use super::JobError;
use rustix::io::{FdFlags, fcntl_getfd, fcntl_setfd};
use rustix::process::{self, Resource, Rlimit, Signal};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde::{Deserialize, Serialize};
use std::io;
use std::mem::zeroed;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, RawFd};
use std::os::unix::{fs::MetadataExt, net::UnixStream, process::CommandExt};
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering};

/// What two processes of one machine must have in common to share memory. A rank opens its peer's segment as
/// `/proc/PID/fd/N`, which needs the peer's process number and the right to trace it. Containers such as
/// Apptainer's give each rank a user namespace of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct MemoryDomain {
    user_namespace: u64,
    pid_namespace: u64,
    user: u32,
}

impl MemoryDomain {
    /// This process's, or `None` if `/proc` does not show this process.
    pub(super) fn own() -> Option<MemoryDomain> {
        // A kernel that is built without a kind of namespace has no entry for it.
        let namespace =
            |kind| std::fs::metadata(format!("/proc/self/ns/{kind}")).map_or(0, |file| file.ino());
        std::fs::metadata("/proc/self/fd").ok()?;
        let user = process::geteuid().as_raw();
        Some(MemoryDomain { user_namespace: namespace("user"), pid_namespace: namespace("pid"), user })
    }
}

/// Takes the socket whose descriptor a variable names, once, and keeps it from this process's children.
pub(super) fn inherited_socket(variable: &'static str) -> Result<Option<UnixStream>, JobError> {
    static TAKEN: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    let Ok(text) = std::env::var(variable) else { return Ok(None) };
    let bad = |why: &str| JobError::Environment(format!("{variable}={text} {why}"));
    let number: RawFd = text.parse().ok().filter(|&fd| fd >= 0).ok_or_else(|| bad("is not a descriptor"))?;
    let mut taken = TAKEN.lock().expect("nothing panics while it holds the list");
    if taken.contains(&variable) {
        return Err(bad("has been used: a process that was started as a rank takes part in one job"));
    }
    // SAFETY: The borrow is only looked at, and a number that is not open makes those calls fail.
    let fd = unsafe { BorrowedFd::borrow_raw(number) };
    let is_socket = rustix::net::sockopt::socket_type(fd).is_ok();
    if !is_socket || fcntl_getfd(fd) != Ok(FdFlags::empty()) {
        return Err(bad("is not a socket that this process inherited"));
    }
    taken.push(variable);
    fcntl_setfd(fd, FdFlags::CLOEXEC).map_err(|error| JobError::system(variable, error.into()))?;
    // SAFETY: The parent opened it for this purpose, and `TAKEN` makes this its only owner.
    Ok(Some(unsafe { UnixStream::from_raw_fd(number) }))
}

/// Makes the command's process inherit a socket, and die with the thread that spawns it.
pub(super) fn attach_to_parent(command: &mut Command, socket: &UnixStream) {
    let (fd, parent) = (socket.as_raw_fd(), process::getpid());
    // SAFETY: Between fork and exec the closure makes only system calls, and allocates nothing. The caller
    // keeps the socket open until the process has started.
    unsafe {
        command.pre_exec(move || {
            fcntl_setfd(BorrowedFd::borrow_raw(fd), FdFlags::empty())?;
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            if process::getppid() == Some(parent) { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
        })
    };
}

/// Whether [`attach_to_parent`] arranged for this thread to die with its parent. A fork does not inherit that.
pub(super) fn dies_with_parent() -> bool {
    process::parent_process_death_signal().is_ok_and(|signal| signal.is_some())
}

/// Undoes the dying with the parent that [`attach_to_parent`] arranged.
pub(super) fn outlive_parent() {
    // The call fails only for a number that is no signal.
    let _ = process::set_parent_process_death_signal(None);
}

/// Ends the process from any thread, whatever locks the others hold.
pub(super) fn exit_now(message: Option<&str>) -> ! {
    if let Some(message) = message {
        let _ = rustix::io::write(io::stderr(), message.as_bytes());
    }
    // SAFETY: It takes no pointer.
    unsafe { libc::_exit(1) }
}

/// The processors that this thread may use: one thread of every core first, then their siblings.
pub(super) fn processors() -> Vec<usize> {
    let set = sched_getaffinity(None).unwrap_or_default();
    let mut allowed: Vec<usize> = (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect();
    allowed.sort_by_cached_key(|cpu| {
        let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
        let siblings = std::fs::read_to_string(path).unwrap_or_default();
        siblings.trim().split([',', '-']).next() != Some(&cpu.to_string())
    });
    allowed
}

/// How many processors the machine has.
pub(super) fn processors_online() -> u32 {
    // SAFETY: It takes no pointer.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as u32
}

/// How much memory the machine has.
pub(crate) fn memory_bytes() -> u64 {
    let machine = rustix::system::sysinfo();
    (machine.totalram as u64).saturating_mul(machine.mem_unit.into())
}

/// Keeps this thread on one processor. Failing to costs only speed.
pub(super) fn bind_to(processor: usize) {
    let mut set = CpuSet::new();
    set.set(processor % CpuSet::MAX_CPU);
    let _ = sched_setaffinity(None, &set);
}

/// Raises the limit on open files to `wanted`, or as near as is allowed.
pub(super) fn allow_files(wanted: u64) {
    let Rlimit { current, maximum } = process::getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < wanted) {
        let current = Some(maximum.map_or(wanted, |maximum| wanted.min(maximum)));
        // If this fails, running out of descriptors is reported where it happens.
        let _ = process::setrlimit(Resource::Nofile, Rlimit { current, maximum });
    }
}

static CAUGHT: AtomicI32 = AtomicI32::new(0);
/// How many jobs of this process are catching interrupts, and the signals that they took over.
static CATCHING: Mutex<(usize, Vec<libc::c_int>)> = Mutex::new((0, Vec::new()));

/// While it lives, the signals that would end the launcher are noted instead, so that it can say so.
pub(super) struct Interrupts(());

impl Interrupts {
    pub fn catch() -> Interrupts {
        extern "C" fn record_signal(signal: libc::c_int) {
            CAUGHT.store(signal, Ordering::Relaxed);
        }
        let (jobs, signals) = &mut *CATCHING.lock().expect("nothing panics while it holds the list");
        if *jobs == 0 {
            CAUGHT.store(0, Ordering::Relaxed);
        }
        *jobs += 1;
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            // SAFETY: The actions are plain data, and the handler only stores to an atomic.
            unsafe {
                let mut action: libc::sigaction = zeroed();
                libc::sigaction(signal, std::ptr::null(), &mut action);
                // What the application handles or ignores, as under `nohup`, is left to it.
                if action.sa_sigaction == libc::SIG_DFL {
                    libc::signal(signal, record_signal as *const () as libc::sighandler_t);
                    signals.push(signal);
                }
            }
        }
        Interrupts(())
    }

    pub fn caught(&self) -> Option<i32> {
        Some(CAUGHT.load(Ordering::Relaxed)).filter(|&signal| signal != 0)
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        let (jobs, signals) = &mut *CATCHING.lock().expect("nothing panics while it holds the list");
        *jobs -= 1;
        if *jobs == 0 {
            for signal in signals.drain(..) {
                // SAFETY: It puts back the default action, which is what `catch` found.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
        }
    }
}
