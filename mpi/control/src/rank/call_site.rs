//! Finds the program's own innermost frame.

use crate::CallSite;
use std::ffi::{CStr, c_int, c_void};

/// A frame in an object whose file name starts like this is MPI's or the system's, and not the program's.
const FOREIGN: [&str; 6] = ["libmpi", "libc.so", "libc-", "libpthread", "libstdc++", "libgcc_s"];

const CONTINUE: c_int = 0;
const STOP: c_int = 5;

unsafe extern "C" {
    fn _Unwind_Backtrace(step: extern "C" fn(*mut c_void, *mut c_void) -> c_int, data: *mut c_void) -> c_int;
    fn _Unwind_GetIPInfo(context: *mut c_void, exact: *mut c_int) -> usize;
}

/// The loaded object that holds an address.
#[derive(Clone, Copy, Default)]
struct Object {
    sought: usize,
    name: &'static str,
    bias: usize,
    /// The segment that holds it.
    segment: (usize, usize),
}

impl Object {
    fn holding(address: usize) -> Object {
        extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, data: *mut c_void) -> c_int {
            // SAFETY: The loader describes an object, whose name lasts while its code is on the stack, and
            // passes `data` on unchanged.
            let (name, bias, headers, object) = unsafe {
                let headers = std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
                (
                    CStr::from_ptr((*info).dlpi_name),
                    (*info).dlpi_addr as usize,
                    headers,
                    &mut *data.cast::<Object>(),
                )
            };
            let loaded = headers.iter().filter(|header| header.p_type == libc::PT_LOAD);
            let mut segments =
                loaded.map(|it| (bias + it.p_vaddr as usize, bias + (it.p_vaddr + it.p_memsz) as usize));
            let Some(segment) = segments.find(|&(start, end)| (start..end).contains(&object.sought)) else {
                return 0;
            };
            *object = Object { name: name.to_str().unwrap_or("?"), bias, segment, ..*object };
            1
        }
        let mut object = Object { sought: address, ..Object::default() };
        // SAFETY: `visit` takes `data` as an `Object`.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut object).cast()) };
        object
    }

    fn is_the_programs(&self) -> bool {
        let file = self.name.rsplit('/').next().unwrap_or_default();
        self.segment.1 != 0 && !FOREIGN.iter().any(|foreign| file.starts_with(foreign))
    }
}

/// Where the program called `function`, or crashed.
pub(super) fn of_caller(function: &str) -> CallSite<'_> {
    extern "C" fn step(context: *mut c_void, data: *mut c_void) -> c_int {
        let mut exact = 0;
        // SAFETY: The unwinder passes a frame, and `data` unchanged.
        let (address, last) =
            unsafe { (_Unwind_GetIPInfo(context, &mut exact), &mut *data.cast::<Object>()) };
        // A return address may already belong to the next line.
        let address = address.saturating_sub(usize::from(exact == 0));
        if !(last.segment.0..last.segment.1).contains(&address) {
            *last = Object::holding(address);
        }
        if last.is_the_programs() { STOP } else { CONTINUE }
    }
    let mut last = Object::default();
    // SAFETY: `step` takes `data` as an `Object`.
    unsafe { _Unwind_Backtrace(step, (&raw mut last).cast()) };
    match last.is_the_programs() {
        true => CallSite { function, object: last.name, address: (last.sought - last.bias) as u64 },
        false => CallSite { function, ..CallSite::default() },
    }
}
