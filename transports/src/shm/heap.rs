//! The shared heap: buffers that peers on this host reach with plain loads and stores.
#![allow(unsafe_code)]

use super::mapping::Mapping;
use super::queue::LINE;
use crate::Region;
use rustix::param::page_size;
use std::collections::BTreeMap;
use std::io;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, OnceLock};

/// The heap's size. Only what is allocated takes memory.
const HEAP_BYTES: usize = 64 << 30;

static HEAP: OnceLock<Mapping> = OnceLock::new();
/// The length of each free run, by its offset. No two are adjacent.
static FREE: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

fn free_runs() -> MutexGuard<'static, BTreeMap<usize, usize>> {
    FREE.lock().expect("nothing panics while it holds the heap")
}

/// This process's heap, if the region lies in it.
#[inline]
pub(super) fn holding(region: Region) -> Option<&'static Mapping> {
    HEAP.get().filter(|heap| {
        heap.range((region.as_ptr() as usize).wrapping_sub(heap.address()), region.len()).is_some()
    })
}

/// Zeroed bytes in this process's shared heap, aligned to a cache line.
///
/// A long message from or into such a buffer is copied once, with no system call. Allocating does make
/// system calls, so keep buffers for reuse. A forked child shares the bytes with its parent.
///
/// ```
/// let mut buffer = rendez_transports::shm::SharedBuffer::new(1 << 20)?;
/// buffer.fill(7);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct SharedBuffer {
    heap: &'static Mapping,
    offset: usize,
    len: usize,
}

/// The bytes that a buffer takes from the heap.
fn footprint(len: usize) -> usize {
    len.max(1).next_multiple_of(LINE)
}

/// Refuses more than half of the available memory. Reserving too much does not fail: it has a process killed.
fn check_available(len: usize, meminfo: impl FnOnce() -> io::Result<String>) -> io::Result<()> {
    /// Looking costs more than a shorter buffer does.
    const LOOK_FROM: usize = 1 << 20;
    let available = || {
        let text = meminfo().ok()?;
        let line = text.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
        line.split_whitespace().next()?.parse::<usize>().ok()
    };
    match (len >= LOOK_FROM).then(available).flatten() {
        Some(kib) if len >> 10 > kib / 2 => {
            let cause = format!("{len} bytes are over half of the {} MiB of available memory", kib >> 10);
            Err(io::Error::new(io::ErrorKind::OutOfMemory, cause))
        }
        _ => Ok(()),
    }
}

impl SharedBuffer {
    /// Allocates `len` bytes, and reserves the memory behind them, which may be up to half of what is available.
    pub fn new(len: usize) -> io::Result<SharedBuffer> {
        let full = || {
            let cause = format!("the shared heap of {} GiB has no room for {len} bytes", HEAP_BYTES >> 30);
            io::Error::new(io::ErrorKind::OutOfMemory, cause)
        };
        let size = Some(len).filter(|&len| len <= HEAP_BYTES).map(footprint).ok_or_else(full)?;
        check_available(len, || std::fs::read_to_string("/proc/meminfo"))?;
        let mut free = free_runs();
        if HEAP.get().is_none() {
            let mapping = Mapping::create(c"rendez-heap", HEAP_BYTES)?;
            HEAP.get_or_init(|| mapping);
            free.insert(0, HEAP_BYTES);
        }
        let (&offset, &run) = free.iter().find(|&(_, &run)| run >= size).ok_or_else(full)?;
        free.remove(&offset);
        if run > size {
            free.insert(offset + size, run - size);
        }
        drop(free);
        let buffer = SharedBuffer { heap: HEAP.get().expect("the heap has just been made"), offset, len };
        buffer.heap.reserve(offset, size)?;
        Ok(buffer)
    }

    fn start(&self) -> NonNull<u8> {
        self.heap.range(self.offset, self.len).expect("a buffer lies inside the heap")
    }
}

impl Deref for SharedBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: The bytes are this buffer's alone. Peers write them only while a receive borrows them.
        unsafe { std::slice::from_raw_parts(self.start().as_ptr(), self.len) }
    }
}

impl DerefMut for SharedBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: As in `deref`, and the buffer is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.start().as_ptr(), self.len) }
    }
}

impl Drop for SharedBuffer {
    fn drop(&mut self) {
        let (mut start, mut end) = (self.offset, self.offset + footprint(self.len));
        // Free runs hold zeros. Releasing zeroes them, and gives back every whole page.
        if self.heap.release(start, end - start).is_err() {
            return;
        }
        let mut free = free_runs();
        end += free.remove(&end).unwrap_or(0);
        if let Some((&before, _)) = free.range(..start).next_back().filter(|&(at, run)| at + run == start) {
            start = before;
        }
        free.insert(start, end - start);
        // The pages at its two ends may have become free only now.
        let first = start.next_multiple_of(page_size()).max(self.offset - self.offset % page_size());
        let last =
            (end - end % page_size()).min((self.offset + footprint(self.len)).next_multiple_of(page_size()));
        if first < last {
            let _ = self.heap.release(first, last - first);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn over_half_of_the_available_memory_is_refused() {
        let meminfo = || Ok("MemTotal:  65536 kB\nMemFree:  1024 kB\nMemAvailable:   8192 kB\n".into());
        assert!(check_available(4 << 20, meminfo).is_ok());
        assert_eq!(check_available(5 << 20, meminfo).unwrap_err().kind(), io::ErrorKind::OutOfMemory);
        assert!(check_available(5 << 20, || Err(io::ErrorKind::NotFound.into())).is_ok());
    }
}
