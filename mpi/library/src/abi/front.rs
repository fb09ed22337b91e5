//! What a front tells this library when it is loaded. `src/mpi/front` writes the other side.

use std::ffi::CStr;

/// One variable of a front.
#[repr(C)]
struct Variable {
    /// The static of this library whose first value it has. Null ends the list.
    model: *const (),
    /// Where the loader has put it: in the front, or in a program that has its own copy.
    address: usize,
}

/// The argument of an ABI's function `load`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Variables(*const Variable);

impl Variables {
    /// The address of the variable that `variables!` has exported as this static.
    pub fn address_of<T>(self, model: &'static T) -> usize {
        // SAFETY: The front passes a list that ends with a null model, and nothing is read after that.
        let all = (0..).map(|index| unsafe { &*self.0.add(index) });
        let found = all.take_while(|it| !it.model.is_null()).find(|it| std::ptr::addr_eq(it.model, model));
        found.expect("a front has each variable of its ABI").address
    }
}

/// Loads the front of each ABI, with its symbols kept apart. A library that is loaded later and needs one of them
/// by name then gets it, whatever folders that library names.
#[unsafe(export_name = "RENDEZ_ANY_load")]
extern "C" fn load_every_front(_: Variables) {
    // SAFETY: The structure is plain data, which `dladdr` fills in for an address of this library.
    let own_path = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(load_every_front as *const libc::c_void, &mut found);
        CStr::from_ptr(found.dli_fname).to_bytes()
    };
    let folder = &own_path[..own_path.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1)];
    for name in [c"libmpi.so.12", c"libmpi.so.40", c"libmpi_abi.so.1"] {
        let path = [folder, name.to_bytes_with_nul()].concat();
        // SAFETY: The path ends with a zero, and names a front of this library.
        unsafe { libc::dlopen(path.as_ptr().cast(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
    }
}
