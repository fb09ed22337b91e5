//! Keeps an epoch going while the program writes to its files, as most do for a log.
//!
//! Until its next other system call, a rank whose files are its own cannot tell whether a write has happened. So the bytes
//! wait in tracked memory, where snapshots include them, and are written when the epoch ends.

use rustix::fs::{FallocateFlags, FileType, OFlags};
use rustix::process::Resource;
use std::cell::UnsafeCell;
use std::os::fd::RawFd;

/// A write that would exceed this ends the epoch.
const BYTES_MAX: usize = 4 << 20;

/// What precedes the bytes of one write: its descriptor and its length.
const HEADER_BYTES: usize = 8;

struct Writes {
    len: usize,
    /// Zero from `len` on.
    bytes: [u8; BYTES_MAX],
}

struct WritesCell(UnsafeCell<Writes>);

// SAFETY: Only the main thread uses it, while no other runs.
unsafe impl Sync for WritesCell {}

static WRITES: WritesCell = WritesCell(UnsafeCell::new(Writes { len: 0, bytes: [0; BYTES_MAX] }));

/// The real inode number of a descriptor's file.
fn inode_of(descriptor: RawFd) -> Option<u64> {
    let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{descriptor}")).ok()?;
    info.lines().find_map(|line| line.strip_prefix("ino:"))?.trim().parse().ok()
}

/// Whether writes to a descriptor can be put off: they are bound to succeed, and no mapping would show them. If so, the
/// checker learns that any byte of the file may change, and can see a conflict with another rank even if the epoch never ends.
pub(super) fn begin(descriptor: RawFd, mapped_files: &[u64]) -> bool {
    let file = super::borrow(descriptor);
    let writes =
        |flags: OFlags| flags.intersects(OFlags::WRONLY | OFlags::RDWR) && !flags.contains(OFlags::DIRECT);
    let can_wait = rustix::fs::fstat(file).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_file())
        && rustix::fs::fcntl_getfl(file).is_ok_and(writes)
        && rustix::process::getrlimit(Resource::Fsize).current.is_none()
        && inode_of(descriptor).is_some_and(|inode| !mapped_files.contains(&inode));
    if can_wait {
        // The supervisor notes the call, and the kernel then refuses its length.
        _ = rustix::fs::fallocate(file, FallocateFlags::empty(), 0, 0);
    }
    can_wait
}

/// Keeps the bytes of one write, if there is room.
pub(super) fn push(descriptor: RawFd, bytes: &[u8]) -> bool {
    // SAFETY: See `WritesCell`. A fault on the way only opens the memory.
    let writes = unsafe { &mut *WRITES.0.get() };
    let Some(room) = writes.bytes[writes.len..].get_mut(..HEADER_BYTES.saturating_add(bytes.len())) else {
        return false;
    };
    room[..4].copy_from_slice(&descriptor.to_ne_bytes());
    room[4..HEADER_BYTES].copy_from_slice(&(bytes.len() as u32).to_ne_bytes());
    room[HEADER_BYTES..].copy_from_slice(bytes);
    writes.len += room.len();
    true
}

/// Makes the writes, in their order.
pub(super) fn flush() {
    // SAFETY: See `WritesCell`.
    let writes = unsafe { &mut *WRITES.0.get() };
    let kept = &mut writes.bytes[..std::mem::take(&mut writes.len)];
    let mut rest = &*kept;
    while let Some((&[a, b, c, d, len @ ..], after)) = rest.split_first_chunk::<HEADER_BYTES>() {
        let (mut bytes, file) =
            (&after[..u32::from_ne_bytes(len) as usize], RawFd::from_ne_bytes([a, b, c, d]));
        rest = &after[bytes.len()..];
        while let Ok(written @ 1..) =
            rustix::io::retry_on_intr(|| rustix::io::write(super::borrow(file), bytes))
        {
            bytes = &bytes[written..];
            if bytes.is_empty() {
                break;
            }
        }
    }
    kept.fill(0);
}
