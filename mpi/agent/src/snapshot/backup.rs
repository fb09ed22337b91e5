//! A backup: a process that stays in an epoch while its fork goes on, and that takes over when the fork has ended.

use super::borrow;
use crate::system;
use rendez_control::Mailbox;
use rustix::fs::{Dir, FileType, Mode, OFlags, SeekFrom};
use rustix::io::Errno;
use rustix::process::{Pid, WaitId, WaitIdOptions, WaitOptions};
use std::os::fd::{AsRawFd, RawFd};

/// The file system of `eventfd`, `timerfd` and the like, which accept a seek and are no files.
const ANONYMOUS_INODES: rustix::fs::FsWord = 0x0904_1934;

/// The process in which [`fork`] returns.
pub(super) enum Side {
    Child,
    /// The backup, once the child has ended with this status of `waitpid`.
    Backup {
        status: i32,
    },
}

/// Whether a descriptor leads to the checker's file for the rank's output, which is the only sealed one.
pub(super) fn is_output(descriptor: RawFd) -> bool {
    rustix::fs::fcntl_get_seals(borrow(descriptor))
        .is_ok_and(|seals| seals.contains(rustix::fs::SealFlags::GROW))
}

/// The offset of each open file, which a fork shares. `None` if the process has a pipe or the like, whose state a fork
/// would change for good.
fn offsets() -> Option<Vec<(RawFd, u64)>> {
    let folder =
        rustix::fs::open(c"/proc/self/fd", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let (own, mut offsets) = (folder.as_raw_fd(), Vec::new());
    for entry in Dir::new(folder).ok()? {
        let Ok(descriptor) = entry.ok()?.file_name().to_str().ok()?.parse() else { continue };
        if descriptor == own || descriptor == Mailbox::SOCKET || is_output(descriptor) {
            continue;
        }
        // The checker would take an `fstat` of a file for the program's, and for a race with any rank that writes it.
        let file = borrow(descriptor);
        match rustix::fs::tell(file) {
            Ok(offset) if rustix::fs::fstatfs(file).ok()?.f_type != ANONYMOUS_INODES => {
                offsets.push((descriptor, offset))
            }
            _ if FileType::from_raw_mode(rustix::fs::fstat(file).ok()?.st_mode).is_char_device() => {}
            _ => return None,
        }
    }
    Some(offsets)
}

/// `None` if a fork would not be the same rank: it has neither the other threads nor the children.
pub(super) fn fork() -> Option<Side> {
    let any_child = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let is_childless = matches!(rustix::process::waitid(WaitId::All, any_child), Err(Errno::CHILD));
    let offsets = (is_childless && system::is_single_threaded()).then(offsets)??;
    let Some(child) = Pid::from_raw(super::processor::clone_process()?) else { return Some(Side::Child) };
    let ended = rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(child), WaitOptions::empty()));
    for (descriptor, offset) in offsets {
        _ = rustix::fs::seek(borrow(descriptor), SeekFrom::Start(offset));
    }
    Some(Side::Backup { status: ended.ok().flatten().map_or(libc::SIGKILL, |(_, status)| status.as_raw()) })
}
