//! Learns from the kernel when pages are unmapped, moved or discarded.
//!
//! Memory is watched by a userfaultfd in write-protect mode. No page is ever protected, so nothing faults;
//! but whatever unmaps, moves or discards watched pages waits until a thread here has read the event.
#![allow(unsafe_code)]

use crate::wake;
use bitflags::bitflags;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::ioctl::{Opcode, Updater, ioctl};
use rustix::mm::{UserfaultfdFlags, userfaultfd};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Barrier, Mutex, MutexGuard};

// From <linux/userfaultfd.h>.
const UFFD_USER_MODE_ONLY: UserfaultfdFlags = UserfaultfdFlags::from_bits_retain(1);
const UFFD_API: u64 = 0xAA;
const UFFDIO_REGISTER_MODE_WP: u64 = 2;
const UFFDIO_API: Opcode = 0xC018_AA3F;
const UFFDIO_REGISTER: Opcode = 0xC020_AA00;
const UFFDIO_UNREGISTER: Opcode = 0x8010_AA01;
const UFFDIO_WRITEPROTECT: Opcode = 0xC018_AA06;
const UFFD_EVENT_REMAP: u8 = 0x14;
const UFFD_EVENT_UNMAP: u8 = 0x16;

bitflags! {
    struct Features: u64 {
        const EVENT_REMAP = 1 << 2;
        const EVENT_REMOVE = 1 << 3;
        const EVENT_UNMAP = 1 << 6;
    }
}

/// What happened to watched pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    /// They were unmapped, and are no longer watched.
    Unmapped,
    /// They were discarded, or anything may have happened to some of them.
    Discarded,
    /// They were moved, and are still watched at their new address.
    Moved { to: u64 },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Change {
    pub addresses: Range<u64>,
    pub cause: Cause,
}

impl Change {
    /// Reads a `uffd_msg`.
    fn decode(message: [[u8; 8]; 4]) -> Change {
        let [_, start, second, len] = message.map(u64::from_ne_bytes);
        match message[0][0] {
            UFFD_EVENT_REMAP => Change { addresses: start..start + len, cause: Cause::Moved { to: second } },
            UFFD_EVENT_UNMAP => Change { addresses: start..second, cause: Cause::Unmapped },
            _ => Change { addresses: start..second, cause: Cause::Discarded },
        }
    }
}

const CHANGES_MAX: usize = 1024;

/// Adds a change to a list without allocating, since the thread that waits for it may hold the allocator's
/// lock. In a full list, the last change is widened to cover the new one.
fn record(changes: &mut Vec<Change>, change: Change) {
    let is_full = changes.len() == changes.capacity();
    match changes.last_mut() {
        Some(Change { addresses, cause }) if is_full => {
            *addresses = addresses.start.min(change.addresses.start)..addresses.end.max(change.addresses.end);
            *cause = Cause::Discarded;
        }
        _ => changes.push(change),
    }
}

/// A userfaultfd, and the thread that reads its events.
#[derive(Debug)]
pub(super) struct Userfault {
    descriptor: OwnedFd,
    /// No thread allocates or frees while it holds this lock, because freeing may wait for the listener.
    changes: Mutex<Vec<Change>>,
    /// Set before an unmapping is allowed to return, and cleared when its change is taken.
    pub has_changes: AtomicBool,
    started: Barrier,
}

impl Userfault {
    /// Starts one, unless the system forbids it. It lasts as long as the process, since a forked child may
    /// keep the descriptor open, and unmapping would then wait for ever for a listener that had gone.
    pub fn start() -> Option<&'static Userfault> {
        let flags = UserfaultfdFlags::CLOEXEC | UserfaultfdFlags::NONBLOCK | UFFD_USER_MODE_ONLY;
        let userfault = Userfault {
            // SAFETY: The descriptor is never used to fill or to protect a page.
            descriptor: unsafe { userfaultfd(flags) }.ok()?,
            changes: Mutex::new(Vec::with_capacity(CHANGES_MAX)),
            has_changes: AtomicBool::new(false),
            started: Barrier::new(2),
        };
        userfault.control::<UFFDIO_API>([UFFD_API, Features::all().bits(), 0, 0]).ok()?;
        let userfault: &'static Userfault = Box::leak(Box::new(userfault));
        wake::spawn("rendez-unmap", || userfault.listen()).ok()?;
        // A thread allocates as it starts.
        userfault.started.wait();
        Some(userfault)
    }

    fn control<const REQUEST: Opcode>(&self, mut argument: [u64; 4]) -> Result<(), Errno> {
        // SAFETY: Each request that is made here reads and writes at most four words.
        unsafe { ioctl(&self.descriptor, Updater::<REQUEST, _>::new(&mut argument)) }
    }

    fn changes(&self) -> MutexGuard<'_, Vec<Change>> {
        self.changes.lock().expect("nothing panics while it holds the list")
    }

    fn listen(&self) {
        self.started.wait();
        loop {
            // Waiting fails only when the kernel is short of memory, and the read below does not block.
            let _ = wake::wait(&mut [PollFd::new(&self.descriptor, PollFlags::IN)], None);
            // The read lets the unmapping return, so the lock and the flag come first.
            let (mut changes, mut message) = (self.changes(), [[0; 8]; 4]);
            self.has_changes.store(true, Ordering::SeqCst);
            while rustix::io::read(&self.descriptor, message.as_flattened_mut()) == Ok(32) {
                record(&mut changes, Change::decode(message));
            }
        }
    }

    /// Starts to watch whole pages.
    pub fn watch(&self, pages: &Range<u64>) -> Result<(), Errno> {
        self.control::<UFFDIO_REGISTER>([pages.start, pages.end - pages.start, UFFDIO_REGISTER_MODE_WP, 0])
    }

    /// Stops watching whole pages. That fails only for pages that are not watched.
    pub fn unwatch(&self, pages: &Range<u64>) {
        let _ = self.control::<UFFDIO_UNREGISTER>([pages.start, pages.end - pages.start, 0, 0]);
    }

    /// Whether some thread is unmapping watched memory. The addresses are free for reuse before the event
    /// is sent, and all that while the kernel answers this request, whatever its range, with EAGAIN.
    pub fn is_changing(&self) -> bool {
        self.control::<UFFDIO_WRITEPROTECT>([0; 4]) == Err(Errno::AGAIN)
    }

    /// The changes since the last call.
    pub fn take(&self) -> Vec<Change> {
        let empty = Vec::with_capacity(CHANGES_MAX);
        let mut changes = self.changes();
        self.has_changes.store(false, Ordering::SeqCst);
        std::mem::replace(&mut changes, empty)
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::{LEN, map};
    use super::*;

    #[test]
    #[ignore = "system tier: needs userfaultfd, which containers often forbid"]
    fn an_unmapping_that_another_thread_has_only_begun_is_noticed() {
        let (userfault, memory) = (Userfault::start().unwrap(), map());
        userfault.watch(&memory).unwrap();
        let held_up = userfault.changes();
        // SAFETY: The mapping is this test's own, and nothing refers to it.
        let unmapper = std::thread::spawn(move || unsafe { rustix::mm::munmap(memory.start as _, LEN) });
        let start = std::time::Instant::now();
        while !userfault.is_changing() && start.elapsed().as_secs() < 30 {
            std::thread::yield_now();
        }
        let noticed = userfault.is_changing();
        drop(held_up);
        unmapper.join().unwrap().unwrap();
        assert_eq!(
            (noticed, userfault.take()),
            (true, vec![Change { addresses: memory, cause: Cause::Unmapped }])
        );
    }

    #[test]
    fn a_full_list_widens_its_last_change_and_does_not_grow() {
        let mut changes = Vec::with_capacity(2);
        for start in [50, 30, 70, 10] {
            record(&mut changes, Change { addresses: start..start + 5, cause: Cause::Unmapped });
        }
        assert_eq!(changes[1..], [Change { addresses: 10..75, cause: Cause::Discarded }]);
    }
}
