//! A program's memory as its difference from a base, which is how it was in `MPI_Init`.
//!
//! An image is the stack pointer and the end of the heap, then runs of changed words: an address, a count, and
//! the words. The registers are on the stack. Equal memory gives equal bytes, so the checker compares images
//! exactly. They hold for as long as the program changes no mapping but the heap.

use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use xxhash_rust::xxh3::Xxh3Default;

/// The most writable memory that images cover. Beyond it, a fork is quicker.
pub(super) const MEMORY_MAX: usize = 4 << 20;

/// The longest image that is worth keeping.
const IMAGE_MAX: usize = 256 << 10;

/// The most writable memory that a digest reads.
const DIGEST_MAX: usize = 256 << 20;

/// The lengths of the anonymous mappings of which a digest reads only the pages in use.
const SPARSE: Range<usize> = (16 << 20)..(64 << 30);

/// A page of x86-64, the only processor on which there are digests.
const PAGE: usize = 4096;
const REGIONS_MAX: usize = 128;
const WORD: usize = size_of::<usize>();

/// How many words are compared at once.
const STRIDE: usize = 64;

/// A copy of every writable mapping. The heap is last, so that what it gains is compared with zeroes.
pub(super) struct Base {
    regions: [Range<usize>; REGIONS_MAX],
    count: usize,
    stack: Range<usize>,
    copy: [usize; MEMORY_MAX / WORD],
}

/// The words at some addresses.
///
/// # Safety
///
/// They must be mapped, aligned, and the program's, and the program must be paused.
unsafe fn words<'a>(addresses: &Range<usize>) -> &'a mut [usize] {
    let start = std::ptr::with_exposed_provenance_mut(addresses.start);
    // SAFETY: As the caller says; no Rust value of the agent's lives there.
    unsafe { std::slice::from_raw_parts_mut(start, addresses.len() / WORD) }
}

/// Moves the end of the heap, unless `end` is 0, and returns where it is. The C library does not know of it.
fn heap_end(end: usize) -> usize {
    // SAFETY: It is only moved to where the image being restored had it.
    unsafe { libc::syscall(libc::SYS_brk, end) as usize }
}

/// Calls `found` with each writable mapping and its name, leaving out `own`. False if one is shared with
/// another process or a file, or if `found` says so.
fn mappings(
    own: Range<usize>,
    scratch: &mut [u8],
    mut found: impl FnMut(Range<usize>, &str) -> bool,
) -> bool {
    let Ok(mut file) = std::fs::File::open("/proc/self/maps") else { return false };
    let mut len = 0;
    while let Ok(count @ 1..) = file.read(&mut scratch[len..]) {
        len += count;
    }
    let mut line = |line: &[u8]| {
        let mut fields = line.utf8_chunks().next()?.valid().split_ascii_whitespace();
        let ((start, end), access) = (fields.next()?.split_once('-')?, fields.next()?);
        let [start, end] = [usize::from_str_radix(start, 16).ok()?, usize::from_str_radix(end, 16).ok()?];
        let name = fields.nth(3).unwrap_or("");
        // The kernel may have joined the agent's mapping to a neighbour.
        let mut parts = around(start..end, &own);
        Some(!access.starts_with("rw") || (access.ends_with('p') && parts.all(|part| found(part, name))))
    };
    scratch[..len]
        .split(|&byte| byte == b'\n')
        .filter(|text| !text.is_empty())
        .all(|text| line(text) == Some(true))
}

/// Where the C library keeps this thread's number, which is all that tells one fork from another.
fn thread_number() -> Range<usize> {
    /// It lies within so many numbers of the start of the thread's descriptor.
    const REACH: usize = 256;
    // SAFETY: A thread's handle is the address of its descriptor, which is longer than this.
    let (descriptor, own) =
        unsafe { (std::slice::from_raw_parts(libc::pthread_self() as *const i32, REACH), libc::gettid()) };
    let start =
        descriptor.iter().find(|&&number| number == own).map(|number| std::ptr::from_ref(number).addr());
    start.map_or(0..0, |start| start..start + size_of::<i32>())
}

/// Calls `found` with each page of an anonymous mapping that has ever been used; the others hold zeroes. False if
/// the kernel does not say, or if `found` says so.
fn used_pages(region: Range<usize>, mut found: impl FnMut(Range<usize>) -> bool) -> bool {
    const PRESENT_OR_SWAPPED: u64 = 0b11 << 62;
    const BATCH: usize = 4096;
    let Ok(table) = std::fs::File::open("/proc/self/pagemap") else { return false };
    let mut entries = [[0; size_of::<u64>()]; BATCH];
    region.clone().step_by(BATCH * PAGE).all(|start| {
        let entries = &mut entries[..BATCH.min((region.end - start) / PAGE)];
        table.read_exact_at(entries.as_flattened_mut(), (start / PAGE * size_of::<u64>()) as u64).is_ok()
            && entries.iter().zip((start..).step_by(PAGE)).all(|(&entry, page)| {
                u64::from_ne_bytes(entry) & PRESENT_OR_SWAPPED == 0 || found(page..page + PAGE)
            })
    })
}

/// A hash of all the program's writable memory, if that can be read and is not too large.
pub(super) fn digest(stack: usize, own: Range<usize>, scratch: &mut [u8]) -> Option<[u8; 16]> {
    let (mut hash, mut total, skipped) = (Xxh3Default::new(), 0, thread_number());
    let mut add = |region: Range<usize>| {
        total += region.len();
        for part in around(region, &skipped).filter(|_| total <= DIGEST_MAX) {
            hash.update(&part.start.to_ne_bytes());
            // SAFETY: The kernel has just listed it as readable, and the program is paused.
            hash.update(unsafe {
                std::slice::from_raw_parts(std::ptr::with_exposed_provenance(part.start), part.len())
            });
        }
        total <= DIGEST_MAX
    };
    let whole = mappings(own, scratch, |region, name| match name {
        "[stack]" if region.contains(&stack) => add(stack..region.end),
        "" if SPARSE.contains(&region.len()) => used_pages(region, &mut add),
        _ => add(region),
    });
    whole.then(|| hash.digest128().to_ne_bytes())
}

/// The parts of a region that are outside a hole.
fn around(region: Range<usize>, hole: &Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let parts = [region.start..region.end.min(hole.start), region.start.max(hole.end)..region.end];
    parts.into_iter().filter(|part| !part.is_empty())
}

impl Base {
    /// Copies the program's memory. False if images cannot cover it.
    pub fn take(&mut self, stack: usize, own: Range<usize>, scratch: &mut [u8]) -> bool {
        let mut heap = None;
        let listed = mappings(own, scratch, |region, name| {
            if name == "[heap]" && region.contains(&(heap_end(0) - 1)) {
                heap = Some(region);
                return true;
            }
            if name == "[stack]" {
                self.stack = region.clone();
            }
            self.regions[self.count] = region;
            self.count += 1;
            self.count < REGIONS_MAX
        });
        let Some(heap) = heap.filter(|_| listed && self.stack.contains(&stack)) else { return false };
        self.regions[self.count] = heap;
        self.count += 1;
        self.clear_below(stack);
        let (regions, mut at) = (&self.regions[..self.count], 0);
        if regions.iter().map(Range::len).sum::<usize>() > MEMORY_MAX {
            return false;
        }
        for region in regions {
            // SAFETY: The kernel has just listed it.
            let memory = unsafe { words(region) };
            self.copy[at..at + memory.len()].copy_from_slice(memory);
            at += memory.len();
        }
        true
    }

    /// Each region from `stack` up and to the heap's present end, with its copy if there is room for one.
    fn pairs(&self, stack: usize, heap_end: usize) -> impl Iterator<Item = (Range<usize>, Option<&[usize]>)> {
        let mut at = 0;
        self.regions[..self.count].iter().enumerate().map(move |(index, region)| {
            let start = if *region == self.stack { stack } else { region.start };
            let end = if index + 1 == self.count { heap_end.next_multiple_of(WORD) } else { region.end };
            let copy = self.copy.get(at + (start - region.start) / WORD..at + (end - region.start) / WORD);
            at += region.len() / WORD;
            (start..end, copy)
        })
    }

    /// Writes the program's image and returns its length, unless it is too large.
    pub fn save(&self, stack: usize, out: &mut [u8]) -> Option<usize> {
        let (out, _) = out[..IMAGE_MAX].as_chunks_mut::<WORD>();
        let (heap_end, mut len) = (heap_end(0), 2);
        (out[0], out[1]) =
            (self.stack.contains(&stack).then_some(stack)?.to_ne_bytes(), heap_end.to_ne_bytes());
        for (region, copy) in self.pairs(stack, heap_end) {
            // SAFETY: The program has changed no mapping but the heap, whose end has just been read.
            let (memory, copy) = (unsafe { words(&region) }, copy?);
            // Where the last run's count stands, and the address that would extend it.
            let (mut counted, mut count, mut next) = (0, 0_usize, 0);
            let strides = memory.chunks(STRIDE).zip(copy.chunks(STRIDE)).filter(|(now, then)| now != then);
            for (word, _) in
                strides.flat_map(|(now, then)| now.iter().zip(then)).filter(|(now, then)| now != then)
            {
                let address = std::ptr::from_ref(word).addr();
                if address != next {
                    *out.get_mut(len)? = address.to_ne_bytes();
                    (counted, count, len) = (len + 1, 0, len + 2);
                }
                *out.get_mut(len)? = word.to_ne_bytes();
                (count, len, next) = (count + 1, len + 1, address + WORD);
                out[counted] = count.to_ne_bytes();
            }
        }
        Some(len * WORD)
    }

    /// Makes the program's memory what it was when an image was saved, and returns its stack pointer.
    pub fn restore(&self, image: &[u8]) -> usize {
        const SAVED: &str = "the checker hands back only what was saved";
        let mut image = image.as_chunks().0.iter().map(|&word| usize::from_ne_bytes(word));
        let (stack, end) = image.next().zip(image.next()).expect(SAVED);
        assert!(heap_end(end) == end, "the heap can have a size that it had before");
        for (region, copy) in self.pairs(stack, end) {
            // SAFETY: The mappings are those that the image was saved from.
            let strides = unsafe { words(&region) }.chunks_mut(STRIDE).zip(copy.expect(SAVED).chunks(STRIDE));
            // Pages that are never written stay shared with the process in `MPI_Init`.
            strides.filter(|(now, then)| now != then).for_each(|(now, then)| now.copy_from_slice(then));
        }
        while let Some((address, count)) = image.next().zip(image.next()) {
            // SAFETY: `save` read these words from the same mappings.
            let run = unsafe { words(&(address..address + count * WORD)) };
            run.iter_mut().zip(&mut image).for_each(|(word, saved)| *word = saved);
        }
        stack
    }

    /// Zeroes the unused stack, which no image holds, and which an uninitialised variable would show.
    pub fn clear_below(&self, stack: usize) {
        if self.stack.contains(&stack) {
            // SAFETY: Nothing lives below the stack pointer of a function that has made a call.
            unsafe { words(&(self.stack.start..stack)) }.fill(0);
        }
    }
}
