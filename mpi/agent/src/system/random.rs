//! Random numbers that are the same in every run of a variant of [`Freedom::Randomness`], and differ between ranks.

use super::process::{self, Role};
use super::{fail, real};
use crate::LAUNCH;
use libc::{c_int, c_uint};
use rendez_control::Freedom;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use twox_hash::XxHash3_64;

const ENTROPY_BYTES_MAX: usize = 256;

/// How many words the program has drawn.
static DRAWN: AtomicU64 = AtomicU64::new(0);

pub(super) fn mix(value: u64) -> u64 {
    XxHash3_64::oneshot_with_seed(0, &value.to_le_bytes())
}

fn fill_from(seed: u64, first_word: u64, bytes: &mut [u8]) {
    for (word, chunk) in (first_word..).zip(bytes.chunks_mut(size_of::<u64>())) {
        chunk.copy_from_slice(
            &XxHash3_64::oneshot_with_seed(seed, &word.to_le_bytes()).to_le_bytes()[..chunk.len()],
        );
    }
}

/// Draws virtual random bytes.
pub(super) fn fill(bytes: &mut [u8]) {
    let variant = crate::variant(Freedom::Randomness) as u64;
    let seed = mix(u64::from(LAUNCH.rank) << 2 | variant) ^ process::lineage();
    fill_from(seed, DRAWN.fetch_add(bytes.len().div_ceil(size_of::<u64>()) as u64, Relaxed), bytes);
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C-unwind" fn getrandom(buffer: *mut u8, len: usize, flags: c_uint) -> isize {
    if process::role() == Role::Other || buffer.is_null() {
        // SAFETY: It is the program's own call.
        return unsafe { real::getrandom(buffer, len, flags) };
    }
    // SAFETY: The program has given that many bytes to be filled.
    let bytes = unsafe { std::slice::from_raw_parts_mut(buffer, len) };
    match flags & libc::GRND_INSECURE {
        0 => fill(bytes),
        // That is how the key of a hash table is asked for, the agent's and the MPI library's among them.
        _ => fill_from(0, 0, bytes),
    }
    len as isize
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn getentropy(buffer: *mut u8, len: usize) -> c_int {
    if len > ENTROPY_BYTES_MAX {
        fail(libc::EIO)
    } else {
        // SAFETY: They are the program's arguments.
        unsafe { getrandom(buffer, len, 0) }.min(0) as c_int
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn arc4random_buf(buffer: *mut u8, len: usize) {
    let mut filled = 0;
    while filled < len {
        // SAFETY: It is the rest of the program's buffer.
        match unsafe { getrandom(buffer.add(filled), len - filled, 0) } {
            more @ 0.. => filled += more as usize,
            _ if super::errno() == libc::EINTR => {}
            _ => real::abort(),
        }
    }
}

fn word() -> u64 {
    let mut bytes = [0; size_of::<u64>()];
    // SAFETY: The length is the buffer's.
    unsafe { arc4random_buf(bytes.as_mut_ptr(), bytes.len()) };
    u64::from_le_bytes(bytes)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn arc4random() -> u32 {
    word() as u32
}

#[unsafe(no_mangle)]
extern "C-unwind" fn arc4random_uniform(bound: u32) -> u32 {
    word().checked_rem(bound.into()).unwrap_or(0) as u32
}

/// `std::random_device` in GCC's library, which would ask the processor.
#[unsafe(export_name = "_ZNSt13random_device9_M_getvalEv")]
extern "C-unwind" fn gcc_random_device() -> u32 {
    arc4random()
}

/// `std::random_device` in LLVM's library.
#[unsafe(export_name = "_ZNSt3__113random_deviceclEv")]
extern "C-unwind" fn llvm_random_device() -> u32 {
    arc4random()
}
