//! The system calls that launching needs and the standard library lacks.
#![allow(unsafe_code)]

use super::JobError;
use std::io;
use std::mem::zeroed;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::{net::UnixStream, process::CommandExt};
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering};

/// Takes the socket whose descriptor a variable names, once, and keeps it from this process's children.
pub(super) fn inherited_socket(variable: &'static str) -> Result<Option<UnixStream>, JobError> {
    static TAKEN: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    let Ok(text) = std::env::var(variable) else { return Ok(None) };
    let bad = |why: &str| JobError::Environment(format!("{variable}={text} {why}"));
    let fd: RawFd = text.parse().map_err(|_| bad("is not a descriptor"))?;
    let mut taken = TAKEN.lock().expect("nothing panics while it holds the list");
    if taken.contains(&variable) {
        return Err(bad("has been used: a process that was started as a rank takes part in one job"));
    }
    // SAFETY: Both calls only look at the descriptor, and `status` is plain data.
    let inherited = unsafe {
        let mut status: libc::stat = zeroed();
        let is_socket = libc::fstat(fd, &mut status) == 0 && status.st_mode & libc::S_IFMT == libc::S_IFSOCK;
        is_socket && libc::fcntl(fd, libc::F_GETFD) == 0
    };
    if !inherited {
        return Err(bad("is not a socket that this process inherited"));
    }
    taken.push(variable);
    // SAFETY: The parent opened it for this purpose, and `TAKEN` makes this its only owner.
    unsafe {
        libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
        Ok(Some(UnixStream::from_raw_fd(fd)))
    }
}

/// Makes the command's process inherit a socket, and die with the thread that spawns it.
pub(super) fn adopt(command: &mut Command, socket: &UnixStream) {
    let (fd, parent) = (socket.as_raw_fd(), std::process::id() as libc::pid_t);
    // SAFETY: Between fork and exec the closure makes only system calls, and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            if libc::fcntl(fd, libc::F_SETFD, 0) != 0
                || libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) != 0
            {
                return Err(io::Error::last_os_error());
            }
            if libc::getppid() == parent { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
        })
    };
}

/// Whether [`adopt`] arranged for this thread to die with its parent. A fork does not inherit that.
pub(super) fn dies_with_parent() -> bool {
    let mut signal: libc::c_int = 0;
    // SAFETY: It writes one integer, which outlives the call.
    unsafe { libc::prctl(libc::PR_GET_PDEATHSIG, &raw mut signal) };
    signal != 0
}

/// Undoes the dying with the parent that [`adopt`] arranged.
pub(super) fn outlive_parent() {
    // SAFETY: It takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, 0 as libc::c_ulong) };
}

/// Ends the process from any thread, whatever locks the others hold.
pub(super) fn exit_now(last_words: Option<&str>) -> ! {
    // SAFETY: The pointer and the length are those of a live string.
    unsafe {
        if let Some(words) = last_words {
            libc::write(libc::STDERR_FILENO, words.as_ptr().cast(), words.len());
        }
        libc::_exit(1)
    }
}

/// The processors that this thread may use: one thread of every core first, then their siblings.
pub(super) fn processors() -> Vec<usize> {
    // SAFETY: The set is plain data, of the size given, and every index is below `CPU_SETSIZE`.
    let mut allowed: Vec<usize> = unsafe {
        let mut set = zeroed();
        libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &mut set);
        (0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect()
    };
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
    // SAFETY: They take no pointer.
    unsafe {
        (libc::sysconf(libc::_SC_PHYS_PAGES) as u64).saturating_mul(libc::sysconf(libc::_SC_PAGESIZE) as u64)
    }
}

/// Keeps this thread on one processor. Failing to costs only speed.
pub(super) fn bind_to(processor: usize) {
    // SAFETY: The set is plain data, of the size given, and the index is below `CPU_SETSIZE`.
    unsafe {
        let mut set = zeroed();
        libc::CPU_SET(processor % libc::CPU_SETSIZE as usize, &mut set);
        libc::sched_setaffinity(0, size_of::<libc::cpu_set_t>(), &set);
    }
}

/// Raises the limit on open files to `wanted`, or as near as is allowed.
pub(super) fn allow_files(wanted: u64) {
    // SAFETY: The limit is plain data that outlives the calls.
    unsafe {
        let mut limit: libc::rlimit = zeroed();
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 && limit.rlim_cur < wanted {
            limit.rlim_cur = wanted.min(limit.rlim_max);
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}

static CAUGHT: AtomicI32 = AtomicI32::new(0);
/// How many jobs of this process are catching interrupts, and the signals that they took over.
static CATCHING: Mutex<(usize, Vec<libc::c_int>)> = Mutex::new((0, Vec::new()));

/// While it lives, the signals that would end the launcher are noted instead, so that it can say so.
pub(super) struct Interrupts(());

impl Interrupts {
    pub fn catch() -> Interrupts {
        extern "C" fn note(signal: libc::c_int) {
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
                    libc::signal(signal, note as *const () as libc::sighandler_t);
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
