//! The paths that need a real process number, or that give real random numbers: `/proc/PID` and `/dev/urandom`.

use super::process::{self, Role};
use super::random;
use super::real::{self, Opaque};
use crate::snapshot;
use libc::{DIR, FILE, c_char, c_int, mode_t};
use std::ffi::CStr;
use std::io::Write;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// The descriptor under which the program last opened a random device. It may have been closed and used again since.
static RANDOM_DEVICE: AtomicI32 = AtomicI32::new(-1);

/// What follows the rank's virtual number in a path under `/proc`, with its zero.
fn below_own_folder(path: &CStr) -> Option<&[u8]> {
    let path = path.to_bytes_with_nul().strip_prefix(b"/proc/")?;
    let (number, rest) = path.split_at(path.iter().position(|byte| b"/\0".contains(byte))?);
    (str::from_utf8(number).ok()?.parse() == Ok(process::rank_pid())).then_some(rest)
}

/// Uses a path as the kernel knows it.
///
/// # Safety
///
/// `path` must be null or a string.
unsafe fn with_real_path<T>(path: *const c_char, work: impl FnOnce(*const c_char) -> T) -> T {
    // SAFETY: As the caller says.
    let rest = (!path.is_null()).then(|| below_own_folder(unsafe { CStr::from_ptr(path) })).flatten();
    let Some(rest) = rest else { return work(path) };
    let mut real_path = [0; 256];
    let mut room = &mut real_path[..];
    let fits =
        write!(room, "/proc/{}", process::real_pid(process::rank_pid())).and_then(|()| room.write_all(rest));
    work(if fits.is_ok() { real_path.as_ptr().cast() } else { path })
}

/// # Safety
///
/// `path` must be the string with which the descriptor was opened.
unsafe fn note_opened(path: *const c_char, descriptor: c_int) {
    // SAFETY: As the caller says.
    let is_random = || [c"/dev/urandom", c"/dev/random"].contains(&unsafe { CStr::from_ptr(path) });
    if descriptor >= 0 && process::role() != Role::Other && is_random() {
        RANDOM_DEVICE.store(descriptor, Relaxed);
    }
}

fn is_random_device(descriptor: c_int) -> bool {
    if descriptor < 0 || descriptor != RANDOM_DEVICE.load(Relaxed) {
        return false;
    }
    // SAFETY: The call fails if it is not open.
    let status = snapshot::untrapped(|| rustix::fs::fstat(unsafe { BorrowedFd::borrow_raw(descriptor) }));
    status.is_ok_and(|status| [libc::makedev(1, 8), libc::makedev(1, 9)].contains(&status.st_rdev))
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn open64(path: *const c_char, flags: c_int, mode: mode_t) -> c_int {
    // SAFETY: It is the program's call, with the same string or another.
    unsafe {
        let descriptor = with_real_path(path, |path| real::open64(path, flags, mode));
        note_opened(path, descriptor);
        descriptor
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn open(path: *const c_char, flags: c_int, mode: mode_t) -> c_int {
    // SAFETY: The two are the same on a 64-bit system.
    unsafe { open64(path, flags, mode) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn fopen64(path: *const c_char, mode: Opaque) -> *mut FILE {
    // SAFETY: It is the program's call, with the same string or another.
    unsafe {
        let stream = with_real_path(path, |path| real::fopen64(path, mode));
        if !stream.is_null() {
            note_opened(path, libc::fileno(stream));
        }
        stream
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn fopen(path: *const c_char, mode: Opaque) -> *mut FILE {
    // SAFETY: The two are the same on a 64-bit system.
    unsafe { fopen64(path, mode) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn opendir(path: *const c_char) -> *mut DIR {
    // SAFETY: It is the program's call, with the same string or another.
    unsafe { with_real_path(path, |path| real::opendir(path)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn readlink(path: *const c_char, target: Opaque, len: usize) -> isize {
    // SAFETY: It is the program's call, with the same string or another.
    unsafe { with_real_path(path, |path| real::readlink(path, target, len)) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn read(descriptor: c_int, buffer: *mut u8, len: usize) -> isize {
    // SAFETY: They are the program's arguments.
    unsafe {
        match is_random_device(descriptor) {
            true => random::getrandom(buffer, len, 0),
            false => real::read(descriptor, buffer, len),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn fread(buffer: *mut u8, size: usize, count: usize, stream: *mut FILE) -> usize {
    // SAFETY: They are the program's arguments.
    unsafe {
        if RANDOM_DEVICE.load(Relaxed) < 0 || size == 0 || !is_random_device(libc::fileno(stream)) {
            return real::fread(buffer, size, count, stream);
        }
        random::getrandom(buffer, size * count, 0).max(0) as usize / size
    }
}
