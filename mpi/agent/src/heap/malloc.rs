//! The C library's allocation functions, all of which glibc lets a preloaded library replace.
//!
//! Free memory is zero, so that it holds no trace of earlier blocks.

use super::arena::{ALIGNMENT, Block};
use super::pages::PAGE;
use super::{PROGRAM, discard, fail};
use crate::watch;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr::{copy_nonoverlapping, null_mut, write_bytes};

fn refuse(error: c_int) -> *mut c_void {
    // SAFETY: The location is this thread's `errno`.
    unsafe { *libc::__errno_location() = error };
    null_mut()
}

#[inline(always)]
fn allocate(size: usize, alignment: usize) -> *mut c_void {
    match PROGRAM.get().allocate(size, alignment) {
        Some(address) => address as *mut c_void,
        None => refuse(libc::ENOMEM),
    }
}

#[inline(always)]
pub(super) fn block_at(pointer: *mut c_void, complaint: &str) -> Block {
    let block = PROGRAM.get().find(pointer as usize);
    match block {
        Some(block) if block.start == pointer as usize => block,
        _ => fail(complaint),
    }
}

/// Zeroes part of a block that the program has given up. Pages that it never wrote stay untouched.
#[inline(always)]
fn zero(range: Range<usize>) {
    // SAFETY: The bytes are part of a live block, which only this thread may use.
    let fill = |range: Range<usize>| unsafe { write_bytes(range.start as *mut u8, 0, range.len()) };
    if range.len() < PAGE { fill(range) } else { zero_pages(range.start, range.end, fill) }
}

#[inline(never)]
fn zero_pages(start: usize, end: usize, fill: impl Fn(Range<usize>)) {
    static ZEROS: [u8; PAGE] = [0; PAGE];
    let discarded = discard(start..end, crate::snapshot::will_change);
    for part in [start..discarded.start, discarded.end..end] {
        for start in part.clone().step_by(PAGE) {
            let length = PAGE.min(part.end - start);
            // SAFETY: As above.
            if unsafe { std::slice::from_raw_parts(start as *const u8, length) } != &ZEROS[..length] {
                fill(start..start + length);
            }
        }
    }
}

#[inline(always)]
pub(super) fn release(block: Block) {
    zero(block.start..block.start + block.room);
    PROGRAM.get().free(block);
}

#[unsafe(no_mangle)]
extern "C" fn malloc(size: usize) -> *mut c_void {
    allocate(size, ALIGNMENT)
}

#[unsafe(no_mangle)]
extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    allocate(count.saturating_mul(size), ALIGNMENT)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(pointer: *mut c_void) {
    if !pointer.is_null() {
        let block = block_at(pointer, "free(): the block was freed already, or was never allocated");
        // A block with a pending buffer is kept for ever, so that the operation harms no other.
        if !watch::on_free(block.bytes()) {
            release(block);
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(pointer: *mut c_void, size: usize) -> *mut c_void {
    if pointer.is_null() {
        return allocate(size, ALIGNMENT);
    }
    let block = block_at(pointer, "realloc(): the block was freed already, or was never allocated");
    if size == 0 {
        // SAFETY: The caller's promise is the same.
        unsafe { free(pointer) };
        return null_mut();
    }
    // Another allocator might move the block, whatever the new size.
    let is_pending = watch::on_free(block.bytes());
    if !is_pending && size < block.size {
        zero(block.start + size..block.start + block.room);
    }
    if !is_pending && PROGRAM.get().resize(block, size) {
        return pointer;
    }
    let moved = allocate(size, ALIGNMENT);
    if !moved.is_null() {
        // SAFETY: Both blocks are live, and have that much room.
        unsafe { copy_nonoverlapping(pointer, moved, size.min(block.room)) };
        if !is_pending {
            release(block);
        }
    }
    moved
}

#[unsafe(no_mangle)]
unsafe extern "C" fn reallocarray(pointer: *mut c_void, count: usize, size: usize) -> *mut c_void {
    // SAFETY: The caller's promise is the same.
    unsafe { realloc(pointer, count.saturating_mul(size)) }
}

#[unsafe(no_mangle)]
extern "C" fn memalign(alignment: usize, size: usize) -> *mut c_void {
    match alignment.checked_next_power_of_two() {
        Some(alignment) => allocate(size, alignment),
        None => refuse(libc::EINVAL),
    }
}

#[unsafe(no_mangle)]
extern "C" fn aligned_alloc(alignment: usize, size: usize) -> *mut c_void {
    memalign(alignment, size)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(result: *mut *mut c_void, alignment: usize, size: usize) -> c_int {
    if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
        return libc::EINVAL;
    }
    let Some(address) = PROGRAM.get().allocate(size, alignment) else { return libc::ENOMEM };
    // SAFETY: The caller gives a place for the result.
    unsafe { result.write(address as *mut c_void) };
    0
}

#[unsafe(no_mangle)]
extern "C" fn valloc(size: usize) -> *mut c_void {
    allocate(size, rustix::param::page_size())
}

#[unsafe(no_mangle)]
extern "C" fn pvalloc(size: usize) -> *mut c_void {
    valloc(size.checked_next_multiple_of(rustix::param::page_size()).unwrap_or(usize::MAX))
}

/// The size that was asked for, so that a program which uses all that it is told of stays within the block's bounds.
#[unsafe(no_mangle)]
extern "C" fn malloc_usable_size(pointer: *mut c_void) -> usize {
    PROGRAM.get().find(pointer as usize).map_or(0, |block| block.size)
}
