//! The name of the rank's host. The first host has the machine's own name, and each other has that with a number.

use super::fail;
use super::real::{self, Opaque};
use crate::{LAUNCH, snapshot};
use libc::{c_char, c_int, utsname};
use rendez_control::{Freedom, Variant};
use std::ffi::CStr;
use std::io::Write;

/// The room for a hyphen, a number and a zero.
const SUFFIX_BYTES: usize = 12;

fn host() -> u32 {
    let variant = if LAUNCH.portable { crate::variant(Freedom::Hosts) } else { Variant::Usual };
    variant.host_of(LAUNCH.rank, LAUNCH.ranks_per_host)
}

fn real_names() -> utsname {
    // SAFETY: It has only characters.
    let mut names = unsafe { std::mem::zeroed() };
    snapshot::untrapped(|| real::uname(&mut names));
    names
}

fn virtual_names() -> utsname {
    let (mut names, host) = (real_names(), host());
    if host != 0 {
        let mut name = names.nodename.map(|character| character.to_ne_bytes()[0]);
        // Programs often cut the domain off, so the number takes its place.
        let end = name[..name.len() - SUFFIX_BYTES].iter().take_while(|byte| !b".\0".contains(byte)).count();
        name[end..].fill(0);
        write!(&mut name[end..], "-{host}").expect("there is room for any number");
        names.nodename = name.map(|byte| c_char::from_ne_bytes([byte]));
    }
    names
}

fn host_name(names: &utsname) -> &CStr {
    // SAFETY: It ends with a zero.
    unsafe { CStr::from_ptr(names.nodename.as_ptr()) }
}

#[unsafe(no_mangle)]
extern "C" fn uname(names: Option<&mut utsname>) -> c_int {
    let Some(names) = names else { return fail(libc::EFAULT) };
    *names = virtual_names();
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gethostname(buffer: *mut u8, len: usize) -> c_int {
    let names = virtual_names();
    let name = host_name(&names).to_bytes_with_nul();
    // SAFETY: The program's buffer has that length.
    unsafe { buffer.copy_from_nonoverlapping(name.as_ptr(), name.len().min(len)) };
    if name.len() > len { fail(libc::ENAMETOOLONG) } else { 0 }
}

/// What `gethostname` stands for under `_FORTIFY_SOURCE`.
#[unsafe(no_mangle)]
unsafe extern "C" fn __gethostname_chk(buffer: *mut u8, len: usize, room: usize) -> c_int {
    // SAFETY: They are the program's arguments.
    if len > room { real::abort() } else { unsafe { gethostname(buffer, len) } }
}

/// Looks a host up, with the machine's name in place of the rank's virtual one.
///
/// # Safety
///
/// `name` must be null or a string.
unsafe fn look_up<T>(name: *const c_char, find: impl FnOnce(*const c_char) -> T) -> T {
    // SAFETY: As the caller says.
    let is_own = !name.is_null() && unsafe { CStr::from_ptr(name) } == host_name(&virtual_names());
    if is_own { find(real_names().nodename.as_ptr()) } else { find(name) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn gethostbyname(name: *const c_char) -> Opaque {
    // SAFETY: It is the program's call, with the same string or another.
    unsafe { look_up(name, |name| real::gethostbyname(name)) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn getaddrinfo(
    name: *const c_char,
    service: Opaque,
    hints: Opaque,
    found: Opaque,
) -> c_int {
    // SAFETY: It is the program's call, with the same string or another.
    unsafe { look_up(name, |name| real::getaddrinfo(name, service, hints, found)) }
}
