//! The executable and the shared libraries that are loaded.

use crate::snapshot::untrapped;
use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use twox_hash::XxHash3_64;

/// The names, up to the first dot, of the libraries that are MPI's or the system's, and not the program's.
const FOREIGN: [&str; 29] = [
    "librendez_mpi",
    "libmpi_abi",
    "libmpi_cxx",
    "libmpi_mpifh",
    "libmpi_mpifh-gfortran",
    "libmpi_usempif08",
    "libmpi_usempif08-gfortran",
    "libopen-pal",
    "librendez_any_abi",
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
        let mut found = None;
        for_each_object(|name, bias, headers| {
            let holds = segments(headers, bias, libc::PT_LOAD).any(|segment| segment.contains(&address));
            found = holds.then(|| Object::new(name, bias, headers));
            holds
        });
        found
    }

    fn new(name: &str, bias: usize, headers: &[libc::Elf64_Phdr]) -> Object {
        let table = headers.as_ptr_range();
        // SAFETY: The program headers and the notes are mapped, and have no padding.
        let hash = |seed, part: Range<usize>| XxHash3_64::oneshot_with_seed(seed, unsafe { bytes(part) });
        let start = hash(0, table.start.expose_provenance()..table.end.addr());
        Object {
            path: full_path(name).unwrap_or_else(|| name.into()),
            bias,
            segments: segments(headers, bias, libc::PT_LOAD).collect(),
            unwind_index: segments(headers, bias, libc::PT_GNU_EH_FRAME).next(),
            identity: segments(headers, bias, libc::PT_NOTE).fold(start, hash),
            is_the_programs: is_the_programs(name, bias, headers),
        }
    }
}

fn is_the_programs(name: &str, bias: usize, headers: &[libc::Elf64_Phdr]) -> bool {
    let stem = name.rsplit('/').next().and_then(|file| file.split('.').next()).unwrap_or_default();
    let is_the_agent =
        segments(headers, bias, libc::PT_LOAD).any(|it| it.contains(&FOREIGN[0].as_ptr().addr()));
    !is_the_agent && !name.contains("/mpi4py/") && !FOREIGN.contains(&stem)
}

/// Visits the name, the bias and the program headers of each loaded object, until `visit` returns true.
fn for_each_object<F: FnMut(&str, usize, &[libc::Elf64_Phdr]) -> bool>(mut visit: F) {
    extern "C" fn call<F: FnMut(&str, usize, &[libc::Elf64_Phdr]) -> bool>(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: The loader describes an object, and passes `visit` on unchanged.
        let (info, visit) = unsafe { (&*info, &mut *visit.cast::<F>()) };
        // SAFETY: The name and the headers last as long as the object.
        let (name, headers) = unsafe {
            (
                CStr::from_ptr(info.dlpi_name),
                std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            )
        };
        visit(&name.to_string_lossy(), info.dlpi_addr as usize, headers).into()
    }
    // SAFETY: `call` takes the pointer as an `F`.
    unsafe { libc::dl_iterate_phdr(Some(call::<F>), (&raw mut visit).cast()) };
}

/// Visits the machine code of the executable, and of those of the program's libraries that are not installed in the system.
pub(crate) fn for_each_own_code_segment(mut visit: impl FnMut(&[u8])) {
    for_each_object(|name, bias, headers| {
        let is_installed = ["/lib", "/usr/lib"].iter().any(|folder| name.starts_with(folder));
        if !is_installed && is_the_programs(name, bias, headers) {
            for code in headers.iter().filter(|header| header.p_flags == libc::PF_R | libc::PF_X) {
                // SAFETY: The segment is mapped for reading.
                segments(&[*code], bias, libc::PT_LOAD)
                    .for_each(|addresses| visit(unsafe { bytes(addresses) }));
            }
        }
        false
    });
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
