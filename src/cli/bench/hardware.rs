//! What a benchmark does to the processor itself: setting the state of cache lines, and timing one.
#![allow(unsafe_code)]

use super::plan::Cache;
use memmap2::MmapRaw;
use std::hint::black_box;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering, fence};
use std::time::{Duration, Instant};
use std::{fs, io};
use tempfile::NamedTempFile;

const LINE: usize = 64;

/// Whether this processor lets a program evict a line.
pub const CAN_EVICT: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

fn evict(byte: &u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: The byte is mapped, and evicting its line changes no value.
    unsafe {
        std::arch::x86_64::_mm_clflush(byte);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: As above. Linux lets programs use this instruction.
    unsafe {
        std::arch::asm!("dc civac, {}", in(reg) byte, options(nostack, preserves_flags));
    }
}

/// Puts every line of the bytes in a state in this processor's cache, as far as they fit there.
pub fn prepare(state: Cache, bytes: &mut [u8]) {
    let lines = (0..bytes.len()).step_by(LINE).chain(bytes.len().checked_sub(1));
    lines.clone().for_each(|at| evict(&bytes[at]));
    fence(Ordering::SeqCst);
    match state {
        Cache::Invalid => {}
        Cache::Exclusive => lines.for_each(|at| _ = black_box(bytes[at])),
        Cache::Modified => lines.for_each(|at| bytes[at] = black_box(bytes[at])),
    }
    fence(Ordering::SeqCst);
}

/// Times how long one rank's store takes to reach the other, which no message can beat. On a virtual
/// machine that changes from moment to moment, as the host moves the processors.
pub struct Floor {
    file: MmapRaw,
    first: bool,
    count: u64,
}

impl Floor {
    const BYTES: usize = 256;
    const ROUNDS: u32 = 1000;
    /// Ranks that share a processor would need a time slice for each round.
    const PATIENCE: Duration = Duration::from_millis(100);
    const GIVEN_UP: u64 = u64::MAX;

    /// The file that both ranks map. Its zeros are written, since a hole on a full disk would be a SIGBUS.
    pub fn file() -> io::Result<NamedTempFile> {
        let file = NamedTempFile::new()?;
        fs::write(&file, [0; Floor::BYTES]).map(|()| file)
    }

    pub fn open(path: &Path, first: bool) -> io::Result<Floor> {
        let file = MmapRaw::map_raw(&fs::OpenOptions::new().read(true).write(true).open(path)?)?;
        if file.len() < Floor::BYTES {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Floor { file, first, count: 0 })
    }

    fn word(&self, of_first: bool) -> &AtomicU64 {
        // SAFETY: The word is aligned and inside the mapping, and both ranks use it only atomically.
        unsafe { AtomicU64::from_ptr(self.file.as_mut_ptr().add(usize::from(of_first) * 128).cast()) }
    }

    /// Nanoseconds one way. Both ranks call it together.
    pub fn measure(&mut self) -> Option<f64> {
        let (mine, theirs, start) = (self.word(self.first), self.word(!self.first), Instant::now());
        let last = self.count.checked_add(Floor::ROUNDS.into())?;
        let bounce = |count: u64| {
            if self.first {
                mine.store(count, Ordering::Release);
            }
            let mut spins = 0u16;
            while theirs.load(Ordering::Acquire) < count {
                spins = spins.wrapping_add(1);
                if spins == 0 && start.elapsed() > Floor::PATIENCE {
                    return false;
                }
            }
            if !self.first {
                mine.store(count, Ordering::Release);
            }
            true
        };
        let timed = (self.count + 1..=last).all(bounce) && theirs.load(Ordering::Acquire) != Floor::GIVEN_UP;
        let ns = start.elapsed().as_nanos() as f64 / f64::from(2 * Floor::ROUNDS);
        if !timed {
            mine.store(Floor::GIVEN_UP, Ordering::Release);
        }
        self.count = if timed { last } else { Floor::GIVEN_UP };
        timed.then_some(ns)
    }
}
