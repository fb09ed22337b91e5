//! Recognising and ending the descendants of a process.
//!
//! Linux has ignored `RLIMIT_LOCKS` since 2.4.25, but `fork` and `execve` hand it down, and `prlimit` reads and
//! sets it from outside. So it can label a process whatever group or parent that has by now. The hard limit is
//! the [`Tag`] of its tree, and the soft limit is the number of its working directory. The filter keeps a
//! process from changing either.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Resource, Rlimit, Signal, WaitId, WaitIdOptions};

/// Names a tree of processes: the checker's pid in the high half, and a serial number in the low.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Tag(u64);

impl Tag {
    pub fn new() -> Tag {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        Tag(u64::from(std::process::id()) << 32 | u64::from(SERIAL.fetch_add(1, Ordering::Relaxed)))
    }

    pub fn of(process: i32) -> Result<Tag, Errno> {
        Ok(Tag(label(process)?.rlim_max))
    }

    pub fn checker(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// Whether a process of the tree has the file at `path` mapped.
    pub fn has_mapped(self, path: &Path) -> bool {
        let path = path.to_string_lossy();
        tagged(|tag| tag == self).any(|process| {
            let maps = std::fs::read(format!("/proc/{}/maps", process.as_raw_pid())).unwrap_or_default();
            String::from_utf8_lossy(&maps)
                .lines()
                .any(|line| line.trim_end_matches(" (deleted)").ends_with(&*path))
        })
    }

    pub(super) fn limit(self, folder_number: usize) -> Rlimit {
        Rlimit { current: Some(folder_number as u64), maximum: Some(self.0) }
    }
}

pub fn folder_number(process: i32) -> Result<usize, Errno> {
    Ok(label(process)?.rlim_cur as usize)
}

pub fn set_folder_number(process: i32, tag: Tag, number: usize) -> Result<(), Errno> {
    let process = Pid::from_raw(process).ok_or(Errno::SRCH)?;
    rustix::process::prlimit(Some(process), Resource::Locks, tag.limit(number)).map(drop)
}

#[allow(unsafe_code, reason = "rustix cannot read another process's limit without setting it")]
fn label(process: i32) -> Result<libc::rlimit, Errno> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: The kernel writes only `limit`.
    match unsafe { libc::prlimit(process, libc::RLIMIT_LOCKS, std::ptr::null(), &mut limit) } {
        0 => Ok(limit),
        _ => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::SRCH)),
    }
}

/// The processes of the machine whose tag is `wanted`.
fn tagged(wanted: impl Fn(Tag) -> bool) -> impl Iterator<Item = Pid> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let processes = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    processes.filter(move |&process| Tag::of(process).is_ok_and(&wanted)).filter_map(Pid::from_raw)
}

/// Kills the processes whose tag is `wanted`, until none has started another, and returns them.
pub(super) fn kill_tagged(wanted: impl Fn(Tag) -> bool) -> BTreeSet<i32> {
    let mut killed = BTreeSet::new();
    loop {
        let before = killed.len();
        for process in tagged(&wanted) {
            _ = rustix::process::kill_process(process, Signal::KILL);
            killed.insert(process.as_raw_pid());
        }
        if killed.len() == before {
            return killed;
        }
    }
}

/// A child that leads a session, and its descendants. Orphans among them become this process's children.
pub struct Tree {
    pub leader: Pid,
    pub tag: Tag,
    /// Whether some process may have left the leader's group.
    pub regrouped: AtomicBool,
}

impl Tree {
    pub fn has_group(&self, group: i32) -> bool {
        let is_in_group = |process| rustix::process::getpgid(Some(process)).ok() == Pid::from_raw(group);
        group == self.leader.as_raw_pid() || tagged(|tag| tag == self.tag).any(is_in_group)
    }

    /// How the leader ended, if it has. It stays a zombie, so that its group's number is not given out again.
    pub fn try_wait(&self) -> io::Result<Option<ExitStatus>> {
        // Orphans would pile up during a long run.
        while let Some(orphan) = self.ended_in_group().filter(|&process| process != self.leader) {
            _ = rustix::process::waitid(WaitId::Pid(orphan), EXITED);
        }
        self.leader_status(WaitIdOptions::NOHANG)
    }

    pub fn wait(&self) -> io::Result<Option<ExitStatus>> {
        self.leader_status(WaitIdOptions::empty())
    }

    /// Kills and reaps every process, and tells how the leader ended. It must be called only once.
    pub fn kill(&self) -> Option<ExitStatus> {
        _ = rustix::process::kill_process_group(self.leader, Signal::KILL);
        let status = self.wait().ok().flatten();
        if self.regrouped.load(Ordering::SeqCst) {
            let mut unreaped = kill_tagged(|tag| tag == self.tag);
            // A process can be reaped only after its parent has ended.
            loop {
                let before = unreaped.len();
                unreaped.retain(|&process| !Pid::from_raw(process).is_some_and(|it| reap(WaitId::Pid(it))));
                if unreaped.len() == before {
                    break;
                }
            }
        }
        while reap(WaitId::Pgid(Some(self.leader))) {}
        status
    }

    fn leader_status(&self, options: WaitIdOptions) -> io::Result<Option<ExitStatus>> {
        let options = options | EXITED | WaitIdOptions::NOWAIT;
        let status = retry_on_intr(|| rustix::process::waitid(WaitId::Pid(self.leader), options))?;
        Ok(status.map(|status| {
            ExitStatus::from_raw(
                status.terminating_signal().unwrap_or(status.exit_status().unwrap_or(0) << 8),
            )
        }))
    }

    #[allow(unsafe_code, reason = "rustix does not tell which process `waitid` found")]
    fn ended_in_group(&self) -> Option<Pid> {
        let options = (EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT).bits() as i32;
        // SAFETY: Zeros are a valid `siginfo_t`, and its pid stays zero if no process has ended.
        Pid::from_raw(unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            libc::waitid(libc::P_PGID, self.leader.as_raw_pid() as libc::id_t, &mut info, options);
            info.si_pid()
        })
    }
}

/// Includes the children that were cloned without `SIGCHLD`.
const EXITED: WaitIdOptions =
    WaitIdOptions::EXITED.union(WaitIdOptions::from_bits_retain(libc::__WALL as u32));

fn reap(id: WaitId<'_>) -> bool {
    retry_on_intr(|| rustix::process::waitid(id.clone(), EXITED)).is_ok()
}
