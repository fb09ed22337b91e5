//! The queues' traits on real memory: futexes, `membarrier` and mapped cache lines.
#![allow(unsafe_code)]

use super::queue::{LINE, Lines, Word};
use std::io;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::sync::atomic::{self, AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

impl Word for AtomicU32 {
    #[inline]
    fn load(&self, order: Ordering) -> u32 {
        self.load(order)
    }

    #[inline]
    fn store(&self, value: u32, order: Ordering) {
        self.store(value, order);
    }

    #[inline]
    fn swap(&self, value: u32, order: Ordering) -> u32 {
        self.swap(value, order)
    }

    #[inline]
    fn exchange(&self, old: u32, new: u32, order: Ordering) -> Result<u32, u32> {
        self.compare_exchange(old, new, order, Ordering::Relaxed)
    }

    fn wait(&self, value: u32, at_most: Duration) {
        let tv_sec = at_most.as_secs().min(i32::MAX as u64) as _;
        let timeout = libc::timespec { tv_sec, tv_nsec: at_most.subsec_nanos() as _ };
        // SAFETY: Both pointers are to live values. Every failure is an early return, which is allowed.
        unsafe { libc::syscall(libc::SYS_futex, self.as_ptr(), libc::FUTEX_WAIT, value, &raw const timeout) };
    }

    fn wake(&self) {
        // SAFETY: The kernel only uses the address as a name.
        unsafe { libc::syscall(libc::SYS_futex, self.as_ptr(), libc::FUTEX_WAKE, 1) };
    }

    #[inline]
    fn fence() {
        atomic::fence(Ordering::SeqCst);
    }

    #[inline]
    fn light_fence() {
        atomic::compiler_fence(Ordering::SeqCst);
    }
}

fn membarrier(command: libc::c_int) -> io::Result<()> {
    // SAFETY: The call takes no pointer.
    let result = unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Runs a fence on every processor that is running a process which has called [`join_barriers`].
pub fn barrier() -> io::Result<()> {
    membarrier(libc::MEMBARRIER_CMD_GLOBAL_EXPEDITED)
}

/// Lets other processes' barriers reach this one, or says why they cannot.
pub fn join_barriers() -> Result<(), String> {
    static JOINED: OnceLock<Result<(), String>> = OnceLock::new();
    let join = || membarrier(libc::MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED).and_then(|()| barrier());
    JOINED.get_or_init(|| join().map_err(|error| format!("membarrier failed: {error}"))).clone()
}

/// A ring in a mapped segment. Every access is reduced to the ring, whatever its position.
#[derive(Clone, Copy)]
pub struct Mapped {
    start: NonNull<u8>,
    mask: u32,
}

// SAFETY: The memory is shared between processes, so it belongs to no thread.
unsafe impl Send for Mapped {}

impl Mapped {
    /// # Safety
    /// `count` is a power of two, and that many lines at `start` stay mapped while the value is used.
    pub unsafe fn new(start: NonNull<u8>, count: u32) -> Mapped {
        Mapped { start, mask: count - 1 }
    }

    #[inline(always)]
    fn line(self, position: u32) -> *mut u8 {
        self.start.as_ptr().wrapping_add((position & self.mask) as usize * LINE)
    }

    #[inline(always)]
    fn atomic(&self, position: u32, index: usize) -> &AtomicU64 {
        // SAFETY: The line is mapped and aligned, and holds eight words.
        unsafe { AtomicU64::from_ptr(self.line(position).cast::<u64>().add(index % 8)) }
    }

    /// Visits the one or two runs of the ring that hold `len` bytes, with each one's offset among them.
    #[inline(always)]
    fn runs(self, position: u32, offset: usize, len: usize, mut visit: impl FnMut(*mut u8, usize, usize)) {
        let size = self.count() as usize * LINE;
        let at = (position as usize * LINE + offset) & (size - 1);
        let first = self.start.as_ptr().wrapping_add(at);
        if len <= size - at {
            return visit(first, 0, len);
        }
        assert!(len <= size, "a payload is no longer than its ring");
        visit(first, 0, size - at);
        visit(self.start.as_ptr(), size - at, len - (size - at));
    }
}

impl Lines for Mapped {
    #[inline(always)]
    fn count(self) -> u32 {
        self.mask + 1
    }

    #[inline(always)]
    fn stamp(self, position: u32, order: Ordering) -> u64 {
        self.atomic(position, 0).load(order)
    }

    #[inline(always)]
    fn set_stamp(self, position: u32, stamp: u64, order: Ordering) {
        self.atomic(position, 0).store(stamp, order);
    }

    #[inline(always)]
    fn word(self, position: u32, index: usize) -> u64 {
        self.atomic(position, 1 + index).load(Ordering::Relaxed)
    }

    #[inline(always)]
    fn set_word(self, position: u32, index: usize, word: u64) {
        self.atomic(position, 1 + index).store(word, Ordering::Relaxed);
    }

    #[inline(always)]
    fn read(self, position: u32, offset: usize, into: &mut [u8]) {
        let to = into.as_mut_ptr();
        // SAFETY: Each run is inside the ring and inside `into`. The writer finished these bytes before the
        // stamp that the reader acquired, and leaves them alone until the head is published past them.
        self.runs(position, offset, into.len(), |run, done, len| unsafe { copy(run, to.add(done), len) });
    }

    #[inline(always)]
    fn write(self, position: u32, offset: usize, bytes: &[u8]) {
        let from = bytes.as_ptr();
        // SAFETY: Each run is inside the ring and inside `bytes`. The reader gave these lines back with
        // the head that the writer acquired, and does not read them before their stamp.
        self.runs(position, offset, bytes.len(), |run, done, len| unsafe { copy(from.add(done), run, len) });
    }
}

/// `copy_nonoverlapping`, without the call for the shortest payloads.
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: The caller's promise covers `len` bytes, and both halves of each pair lie within them.
    unsafe {
        let ends = |size: usize| {
            ptr::copy_nonoverlapping(from, to, size);
            ptr::copy_nonoverlapping(from.add(len - size), to.add(len - size), size);
        };
        match len {
            8..=16 => ends(8),
            0 => {}
            17..=32 => ends(16),
            33..=64 => ends(32),
            _ => ptr::copy_nonoverlapping(from, to, len),
        }
    }
}
