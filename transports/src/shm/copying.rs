//! The instructions that copy a payload into a ring and out of it.
#![allow(unsafe_code)]

use super::queue::LINE;
use std::ptr;

/// Copies the shortest payloads without a call, and the rest by `long`.
///
/// # Safety
/// `len` bytes may be read at `from` and written at `to`, and the two ranges do not overlap.
#[inline(always)]
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize, long: unsafe fn(*const u8, *mut u8, usize)) {
    // SAFETY: The caller's promise covers `len` bytes.
    unsafe {
        match len {
            8..=16 => copy_ends::<8>(from, to, len),
            17..=32 => copy_ends::<16>(from, to, len),
            33..=64 => copy_ends::<32>(from, to, len),
            0 => {}
            1 => *to = *from,
            2..=3 => copy_ends::<2>(from, to, len),
            4..=7 => copy_ends::<4>(from, to, len),
            _ => long(from, to, len),
        }
    }
}

/// Copies from `HALF` to twice so many bytes, as two halves that may overlap.
#[inline(always)]
unsafe fn copy_ends<const HALF: usize>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: The caller's promise covers `len` bytes, and both halves lie within them.
    unsafe {
        ptr::copy_nonoverlapping(from, to, HALF);
        ptr::copy_nonoverlapping(from.add(len - HALF), to.add(len - HALF), HALF);
    }
}

/// Copies into lines that another processor has cached, and leaves them in this one's cache.
///
/// # Safety
/// As for [`copy`].
#[inline]
pub unsafe fn overwrite(from: *const u8, to: *mut u8, len: usize) {
    // A fast string move takes whole lines without first fetching what they hold, which a vector loop cannot.
    #[cfg(target_arch = "x86_64")]
    if len >= 2048 && std::arch::is_x86_feature_detected!("ermsb") {
        // SAFETY: The caller's promise covers `len` bytes, and the direction flag is clear by the ABI.
        return unsafe {
            std::arch::asm!(
                "rep movsb",
                inout("rsi") from => _,
                inout("rdi") to => _,
                inout("rcx") len => _,
                options(nostack, preserves_flags),
            );
        };
    }
    // SAFETY: The caller's promise covers `len` bytes.
    unsafe { ptr::copy_nonoverlapping(from, to, len) }
}

/// Copies by non-temporal stores, which go to main memory and not into a cache. They are ordered before every later store.
///
/// # Safety
/// As for [`copy`]. Also `to` starts a line, and the rest of the last line may be written.
#[cfg(target_arch = "x86_64")]
#[inline(never)]
pub unsafe fn stream(from: *const u8, to: *mut u8, len: usize) {
    use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};
    type Line = [__m128i; LINE / 16];
    let store = |index: usize, line: Line| {
        for (part, value) in line.into_iter().enumerate() {
            // SAFETY: The line is aligned, and is one that the caller lets be written. The fence below follows.
            unsafe { _mm_stream_si128(to.cast::<Line>().add(index).cast::<__m128i>().add(part), value) };
        }
    };
    let (whole, rest) = (len / LINE, len % LINE);
    for index in 0..whole {
        // SAFETY: The line lies within the `len` bytes.
        store(index, unsafe { from.cast::<Line>().add(index).read_unaligned() });
    }
    if rest > 0 {
        // Memory would have to read a line of which only a part is written.
        let mut last = [0u8; LINE];
        // SAFETY: The rest lies within the `len` bytes and fits in `last`, and any bytes make a valid vector.
        store(whole, unsafe {
            copy(from.add(whole * LINE), last.as_mut_ptr(), rest, ptr::copy_nonoverlapping);
            std::mem::transmute::<[u8; LINE], Line>(last)
        });
    }
    // SAFETY: Every x86-64 processor has the instruction.
    unsafe { _mm_sfence() };
}

#[cfg(not(target_arch = "x86_64"))]
pub use overwrite as stream;
