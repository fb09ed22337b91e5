//! The queues' traits on real memory: futexes, `membarrier` and mapped cache lines.
#![allow(unsafe_code)]

use super::copying::{copy, overwrite, stream};
use super::queue::{LINE, Lines, Word};
use rustix::thread::{MembarrierCommand, Timespec, futex, membarrier};
use std::io;
use std::ptr::{self, NonNull};
use std::slice;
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
        let timeout = Timespec::try_from(at_most).ok();
        // Every failure is an early return, which is allowed.
        _ = futex::wait(self, futex::Flags::empty(), value, timeout.as_ref());
    }

    fn wake(&self) {
        _ = futex::wake(self, futex::Flags::empty(), 1);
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

/// Runs a fence on every processor that is running a process which has called [`join_barriers`].
pub fn barrier() -> io::Result<()> {
    Ok(membarrier(MembarrierCommand::GlobalExpedited)?)
}

/// Lets other processes' barriers reach this one, or says why they cannot.
pub fn join_barriers() -> Result<(), String> {
    static JOINED: OnceLock<Result<(), String>> = OnceLock::new();
    let join = || {
        membarrier(MembarrierCommand::RegisterGlobalExpedited)
            .map_err(io::Error::from)
            .and_then(|()| barrier())
    };
    JOINED.get_or_init(|| join().map_err(|error| format!("membarrier failed: {error}"))).clone()
}

/// A ring in a mapped segment. Every access is reduced to the ring, whatever its position.
#[derive(Clone, Copy)]
pub struct Mapped {
    start: NonNull<u8>,
    mask: u32,
    /// Payloads of at least this length are written by non-temporal stores.
    streamed_bytes_min: u32,
}

/// Below this, waiting for non-temporal stores to reach memory takes longer than they save.
const STREAMED_BYTES_MIN: u32 = 256;

// SAFETY: The memory is shared between processes, so it belongs to no thread.
unsafe impl Send for Mapped {}

impl Mapped {
    /// # Safety
    /// `count` is a power of two, and that many lines at `start` stay mapped while the value is used.
    pub unsafe fn new(start: NonNull<u8>, count: u32) -> Mapped {
        Mapped { start, mask: count - 1, streamed_bytes_min: u32::MAX }
    }

    /// The same ring, into which payloads go through main memory or else through the caches.
    pub fn streaming(self, streams: bool) -> Mapped {
        Mapped { streamed_bytes_min: if streams { STREAMED_BYTES_MIN } else { u32::MAX }, ..self }
    }

    /// The `len` bytes from the start of a line: those before the ring wraps, and the rest.
    ///
    /// # Safety
    /// Nothing writes them while they are borrowed.
    pub unsafe fn bytes(&self, position: u32, len: usize) -> [&[u8]; 2] {
        assert!(len <= self.count() as usize * LINE, "the bytes lie in the ring");
        let (run, before_end) = self.run(position, 0, len);
        // SAFETY: Both runs are inside the ring, and the caller promises the rest.
        unsafe {
            [
                slice::from_raw_parts(run, before_end),
                slice::from_raw_parts(self.start.as_ptr(), len - before_end),
            ]
        }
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

    /// The address of `len` bytes, and how many of them come before the ring wraps.
    #[inline(always)]
    fn run(self, position: u32, offset: usize, len: usize) -> (*mut u8, usize) {
        if offset > 0 {
            assert!(offset < LINE && len <= LINE - offset, "bytes that start inside a line end in it");
            return (self.line(position).wrapping_add(offset), len);
        }
        (self.line(position), len.min(((!position & self.mask) as usize + 1) * LINE))
    }

    #[cold]
    fn read_wrapped(self, position: u32, into: &mut [u8]) {
        let (first, rest) = into.split_at_mut(self.run(position, 0, into.len()).1);
        self.read(position, 0, first);
        self.read(0, 0, rest);
    }

    #[cold]
    fn write_wrapped(self, position: u32, bytes: &[u8]) {
        let (first, rest) = bytes.split_at(self.run(position, 0, bytes.len()).1);
        self.write(position, 0, first);
        self.write(0, 0, rest);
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
    fn prefetch(self, position: u32) {
        rendez_model::prefetch(self.atomic(position, 0));
    }

    #[inline(always)]
    fn read(self, position: u32, offset: usize, into: &mut [u8]) {
        let (run, len) = self.run(position, offset, into.len());
        if len < into.len() {
            return self.read_wrapped(position, into);
        }
        // SAFETY: The run is inside the ring. The writer finished these bytes before the stamp that the
        // reader acquired, and leaves them alone until the head is published past them.
        unsafe { copy(run, into.as_mut_ptr(), len, ptr::copy_nonoverlapping) }
    }

    #[inline(always)]
    fn write(self, position: u32, offset: usize, bytes: &[u8]) {
        let (run, len) = self.run(position, offset, bytes.len());
        if len < bytes.len() {
            return self.write_wrapped(position, bytes);
        }
        // SAFETY: The run is inside the ring. The reader gave these lines back with the head that the writer
        // acquired, and does not read them before their stamp. A run from offset 0 has its lines to itself.
        unsafe {
            if offset == 0 && len >= self.streamed_bytes_min as usize {
                stream(bytes.as_ptr(), run, len);
            } else {
                copy(bytes.as_ptr(), run, len, overwrite);
            }
        }
    }
}
