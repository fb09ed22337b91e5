//! Learns from the kernel when ordinary memory goes away, so that its registrations can be cached.
//!
//! Memory is watched by a userfaultfd in write-protect mode. No page is ever protected, so nothing faults;
//! but whatever unmaps, moves or discards watched pages waits until a thread here has heard of it.
#![allow(unsafe_code)]

use crate::wake;
use rustix::event::{PollFd, PollFlags};
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::{Barrier, Mutex, MutexGuard};

// From <linux/userfaultfd.h>.
const USER_MODE_ONLY: i32 = 1;
const API: u64 = 0xAA;
const FEATURES: u64 = 1 << 2 /* EVENT_REMAP */ | 1 << 3 /* EVENT_REMOVE */ | 1 << 6 /* EVENT_UNMAP */;
const MODE_WRITE_PROTECT: u64 = 2;
const UFFDIO_API: u32 = 0xC018_AA3F;
const UFFDIO_REGISTER: u32 = 0xC020_AA00;
const UFFDIO_WRITEPROTECT: u32 = 0xC018_AA06;
const EVENT_REMAP: u8 = 0x14;

const RANGES_MAX: usize = 32;

/// Ranges that have gone. It never allocates: the thread that is waiting may hold the allocator's lock.
#[derive(Clone, Copy, Debug, Default)]
struct Gone {
    ranges: [(u64, u64); RANGES_MAX],
    count: usize,
}

impl Gone {
    fn push(&mut self, start: u64, end: u64) {
        match self.ranges.get_mut(self.count) {
            Some(range) => (*range, self.count) = ((start, end), self.count + 1),
            None => self.ranges[0] = (0, u64::MAX),
        }
    }
}

#[derive(Debug)]
pub(super) struct Unmappings {
    events: OwnedFd,
    gone: Mutex<Gone>,
    started: Barrier,
}

impl Unmappings {
    /// Starts a watcher, unless the system forbids it. It lasts as long as the process, since a forked
    /// child may keep the descriptor open, and unmapping would then wait for ever for a watcher that had gone.
    pub fn start() -> Option<&'static Unmappings> {
        // SAFETY: The call takes only flags, and returns a descriptor that nothing else owns.
        let events = unsafe {
            let made =
                libc::syscall(libc::SYS_userfaultfd, libc::O_CLOEXEC | libc::O_NONBLOCK | USER_MODE_ONLY);
            (made >= 0).then(|| OwnedFd::from_raw_fd(made as i32))
        }?;
        let watcher = Unmappings { events, gone: Mutex::default(), started: Barrier::new(2) };
        watcher.control(UFFDIO_API, [API, FEATURES, 0, 0]).ok()?;
        let watcher: &'static Unmappings = Box::leak(Box::new(watcher));
        wake::spawn("rendez-unmap", || watcher.listen()).ok()?;
        // A thread allocates as it starts.
        watcher.started.wait();
        Some(watcher)
    }

    fn control(&self, request: u32, mut argument: [u64; 4]) -> io::Result<()> {
        // SAFETY: Each of the three requests reads and writes at most four words at the pointer.
        let status = unsafe { libc::ioctl(self.events.as_raw_fd(), request as _, argument.as_mut_ptr()) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    fn gone(&self) -> MutexGuard<'_, Gone> {
        self.gone.lock().expect("nothing panics while it holds the list")
    }

    fn listen(&self) {
        self.started.wait();
        loop {
            // It fails only when the kernel is short of memory, and the read below does not block.
            let _ = wake::wait(&mut [PollFd::new(&self.events, PollFlags::IN)], None);
            // The read lets the unmapping return, so the lock is taken first.
            let (mut gone, mut message) = (self.gone(), [[0; 8]; 4]);
            while rustix::io::read(&self.events, message.as_flattened_mut()) == Ok(32) {
                let [_, start, end, len] = message.map(u64::from_ne_bytes);
                gone.push(start, if message[0][0] == EVENT_REMAP { start + len } else { end });
            }
        }
    }

    /// Starts to watch memory. False for what cannot be watched, such as a mapped file.
    pub fn watch(&self, addresses: Range<u64>) -> bool {
        // SAFETY: It only returns a number.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
        let (start, end) = (addresses.start / page * page, addresses.end.next_multiple_of(page));
        self.control(UFFDIO_REGISTER, [start, end - start, MODE_WRITE_PROTECT, 0]).is_ok()
    }

    /// Whether some thread is unmapping watched memory. The addresses are free for reuse before the event
    /// is sent, and all that while the kernel answers this request, whatever its range, with EAGAIN.
    fn is_changing(&self) -> bool {
        self.control(UFFDIO_WRITEPROTECT, [0; 4])
            .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    /// The watched memory that has gone since the last call, and perhaps more.
    pub fn take(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        while self.is_changing() {
            std::thread::yield_now();
        }
        let gone = std::mem::take(&mut *self.gone());
        gone.ranges.into_iter().take(gone.count).map(|(start, end)| start..end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_PRIVATE, PROT_READ, PROT_WRITE, c_void};

    const LEN: usize = 1 << 16;

    /// # Safety
    /// Nothing is using the memory at `at`, unless it is null.
    unsafe fn map(at: *mut c_void) -> *mut c_void {
        let flags = MAP_PRIVATE | MAP_ANONYMOUS | if at.is_null() { 0 } else { MAP_FIXED };
        // SAFETY: The caller's promise.
        unsafe { libc::mmap(at, LEN, PROT_READ | PROT_WRITE, flags, -1, 0) }
    }

    fn watched(watcher: &Unmappings) -> Range<u64> {
        // SAFETY: The system picks the place.
        let start = unsafe { map(std::ptr::null_mut()) }.expose_provenance() as u64;
        assert!(watcher.watch(start + 1..start + LEN as u64 - 1));
        start..start + LEN as u64
    }

    #[test]
    #[ignore = "system tier: needs userfaultfd, which containers often forbid"]
    fn every_way_of_losing_pages_is_seen() {
        let watcher = Unmappings::start().unwrap();
        for way in 0..4 {
            let memory = watched(watcher);
            let at = memory.start as *mut c_void;
            assert_eq!(watcher.take().count(), 0);
            // SAFETY: The mappings are this test's own, and nothing refers to them.
            unsafe {
                at.cast::<u8>().write(1);
                match way {
                    0 => _ = libc::munmap(at, LEN),
                    1 => _ = libc::madvise(at, LEN, libc::MADV_DONTNEED),
                    2 => _ = map(at),
                    _ => {
                        _ = libc::mremap(
                            at,
                            LEN,
                            LEN,
                            libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED,
                            map(std::ptr::null_mut()),
                        )
                    }
                }
            }
            assert_eq!(watcher.take().next(), Some(memory), "way {way}");
        }
    }

    #[test]
    #[ignore = "system tier: needs userfaultfd, which containers often forbid"]
    fn an_unmapping_that_another_thread_has_only_begun_is_waited_for() {
        let watcher = Unmappings::start().unwrap();
        let (memory, held_up) = (watched(watcher), watcher.gone());
        // SAFETY: The mapping is this test's own, and nothing refers to it.
        let unmapper = std::thread::spawn(move || unsafe { libc::munmap(memory.start as *mut c_void, LEN) });
        let start = std::time::Instant::now();
        while !watcher.is_changing() && start.elapsed().as_secs() < 30 {
            std::thread::yield_now();
        }
        let seen = watcher.is_changing();
        drop(held_up);
        assert_eq!((seen, watcher.take().next(), unmapper.join().unwrap()), (true, Some(memory), 0));
    }

    #[test]
    fn too_many_ranges_become_all_memory() {
        let mut gone = Gone::default();
        (0..=RANGES_MAX as u64).for_each(|start| gone.push(start, start + 1));
        assert_eq!((gone.count, gone.ranges[0]), (RANGES_MAX, (0, u64::MAX)));
    }
}
