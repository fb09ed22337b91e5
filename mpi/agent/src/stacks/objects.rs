//! The executable and the shared libraries that are loaded.

use crate::snapshot::untrapped;
use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The names, up to the first dot, of the libraries that are MPI's or the system's, and not the program's.
const FOREIGN: [&str; 20] = [
    "libmpi",
    "libmpich",
    "libmpifort",
    "libmpichfort",
    "libmpicxx",
    "libmpichcxx",
    "libc",
    "libm",
    "libdl",
    "librt",
    "libpthread",
    "ld-linux-x86-64",
    "linux-vdso",
    "libstdc++",
    "libc++",
    "libc++abi",
    "libgcc_s",
    "libgfortran",
    "libgomp",
    "libasan",
];

/// A loaded executable or shared library.
pub(super) struct Object {
    pub path: String,
    /// What the loader has added to the addresses in the file.
    pub bias: usize,
    /// The addresses of its segments.
    pub segments: Vec<Range<usize>>,
    /// The addresses of its `.eh_frame_hdr`.
    pub unwind_index: Option<Range<usize>>,
    /// A hash of its program headers and its build ID, so the same wherever the file lies and is loaded.
    pub identity: u64,
    /// Whether its frames belong in a call stack.
    pub is_the_programs: bool,
}

/// The objects that have been asked about.
#[derive(Default)]
pub(super) struct Objects(Vec<Object>);

impl std::ops::Index<usize> for Objects {
    type Output = Object;

    fn index(&self, index: usize) -> &Object {
        &self.0[index]
    }
}

impl Objects {
    /// The index of the object that holds an address.
    pub fn holding(&mut self, address: usize) -> Option<usize> {
        self.0.iter().position(|object| object.holds(address)).or_else(|| {
            self.0.push(untrapped(|| Object::find(address))?);
            Some(self.0.len() - 1)
        })
    }
}

impl Object {
    pub fn holds(&self, address: usize) -> bool {
        self.segments.iter().any(|segment| segment.contains(&address))
    }

    fn find(address: usize) -> Option<Object> {
        struct Search {
            address: usize,
            found: Option<Object>,
        }
        extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
            // SAFETY: The loader describes an object, and passes `search` on unchanged.
            let (name, bias, headers, search) = unsafe {
                let headers = std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
                (
                    CStr::from_ptr((*info).dlpi_name),
                    (*info).dlpi_addr as usize,
                    headers,
                    &mut *search.cast::<Search>(),
                )
            };
            if segments(headers, bias, libc::PT_LOAD).any(|segment| segment.contains(&search.address)) {
                search.found = Some(Object::new(&name.to_string_lossy(), bias, headers));
            }
            search.found.is_some().into()
        }
        let mut search = Search { address, found: None };
        // SAFETY: `visit` takes the pointer as a `Search`.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.found
    }

    fn new(name: &str, bias: usize, headers: &[libc::Elf64_Phdr]) -> Object {
        let table = headers.as_ptr_range();
        // SAFETY: The program headers and the notes are mapped, and have no padding.
        let hash = |seed, part: Range<usize>| xxh3_64_with_seed(unsafe { bytes(part) }, seed);
        let start = hash(0, table.start.expose_provenance()..table.end.addr());
        let stem = name.rsplit('/').next().and_then(|file| file.split('.').next()).unwrap_or_default();
        let mut object = Object {
            path: full_path(name).unwrap_or_else(|| name.into()),
            bias,
            segments: segments(headers, bias, libc::PT_LOAD).collect(),
            unwind_index: segments(headers, bias, libc::PT_GNU_EH_FRAME).next(),
            identity: segments(headers, bias, libc::PT_NOTE).fold(start, hash),
            is_the_programs: false,
        };
        let is_the_agent = object.holds(FOREIGN[0].as_ptr().addr());
        let is_mpi4py = name.contains("/mpi4py/");
        object.is_the_programs = !is_the_agent && !is_mpi4py && !FOREIGN.contains(&stem);
        object
    }
}

fn segments(headers: &[libc::Elf64_Phdr], bias: usize, kind: u32) -> impl Iterator<Item = Range<usize>> {
    let of_kind = headers.iter().filter(move |header| header.p_type == kind);
    of_kind.map(move |it| bias + it.p_vaddr as usize..bias + (it.p_vaddr + it.p_memsz) as usize)
}

/// A path by which the checker can open what the loader knows by `name`. The executable's name is empty.
fn full_path(name: &str) -> Option<String> {
    match name {
        "" => rustix::fs::readlink(c"/proc/self/exe", Vec::new()).ok()?.into_string().ok(),
        _ if name.starts_with('/') => Some(name.into()),
        _ => Some(format!("{}/{name}", rustix::process::getcwd(Vec::new()).ok()?.to_str().ok()?)),
    }
}

/// # Safety
///
/// The addresses must be readable, and stay so while the result is used.
pub(super) unsafe fn bytes<'a>(addresses: Range<usize>) -> &'a [u8] {
    // SAFETY: The caller's promise.
    unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(addresses.start), addresses.len()) }
}
