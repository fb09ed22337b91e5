//! What the kernel says that the threads of this process are doing. Nothing here allocates.

use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::fs::{Mode, OFlags, RawDir};
use std::ffi::CStr;
use std::mem::MaybeUninit;

/// The folder that has an entry for each thread.
pub const TASKS: &CStr = c"/proc/self/task";

/// The system call that a thread is blocked in.
#[derive(Clone, Copy, Debug)]
pub struct BlockingCall {
    /// Its number.
    pub number: i64,
    /// Its arguments.
    pub arguments: [u64; 6],
}

impl BlockingCall {
    /// Reads a thread's `syscall` file. `None` if the thread is running, or is blocked outside any system call.
    pub fn parse(text: &str) -> Option<BlockingCall> {
        let mut words = text.split(' ');
        let mut call = BlockingCall { number: words.next()?.parse().ok()?, arguments: [0; 6] };
        for argument in &mut call.arguments {
            *argument = u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok()?;
        }
        Some(call)
    }
}

/// Whether all other threads are blocked at one time, each in a way that `counts` accepts. That is given the thread's
/// name, and its call if it is in one. It may instead answer `None`, to leave the thread out.
pub fn are_others_blocked(counts: impl Fn(&str, Option<BlockingCall>) -> Option<bool>) -> bool {
    // The threads are looked at one by one, so one could wake another that has been passed, and then block.
    switches_if_blocked(&counts)
        .is_some_and(|switches| switches == 0 || switches_if_blocked(&counts) == Some(switches))
}

fn open(at: BorrowedFd<'_>, path: &CStr) -> Option<OwnedFd> {
    rustix::fs::openat(at, path, OFlags::CLOEXEC, Mode::empty()).ok()
}

fn read<'a>(folder: BorrowedFd<'_>, name: &CStr, buffer: &'a mut [u8]) -> Option<&'a str> {
    let len = rustix::io::read(open(folder, name)?, &mut *buffer).ok()?;
    str::from_utf8(&buffer[..len]).ok()
}

/// How often the other threads have blocked in all, if each is blocked now.
fn switches_if_blocked(counts: impl Fn(&str, Option<BlockingCall>) -> Option<bool>) -> Option<u64> {
    let (tasks, own) = (open(rustix::fs::CWD, TASKS)?, rustix::thread::gettid().as_raw_nonzero().get());
    let (mut entries, mut text, mut switches) = ([MaybeUninit::uninit(); 1024], [0; 4096], 0);
    let mut entries = RawDir::new(&tasks, &mut entries);
    while let Some(entry) = entries.next() {
        let entry = entry.ok()?;
        if !entry.file_name().to_str().ok()?.parse().is_ok_and(|id: i32| id != own) {
            continue;
        }
        let task = open(tasks.as_fd(), entry.file_name())?;
        let call = BlockingCall::parse(read(task.as_fd(), c"syscall", &mut text)?);
        let status = read(task.as_fd(), c"status", &mut text)?;
        let field = |name: &str| Some(status.lines().find_map(|line| line.strip_prefix(name))?.trim());
        if let Some(is_blocked) = counts(field("Name:")?, call) {
            (is_blocked && field("State:")?.starts_with('S')).then_some(())?;
            switches += 1 + field("voluntary_ctxt_switches:")?.parse::<u64>().ok()?;
        }
    }
    Some(switches)
}
