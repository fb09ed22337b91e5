//! The *fronts*: the libraries that programs link to, one for each ABI.
//!
//! The MPI library holds every ABI, so it exports each function under a prefix, as `RENDEZ_MPICH_MPI_Send`. A front has
//! the name of the real library, defines `MPI_Send` and `PMPI_Send` as a jump to that, and has its own copy of each of the
//! ABI's variables. A front is made from the library's table of symbols, so neither has a list that the other repeats.

mod image;

use elf::{ElfBytes, abi, endian::NativeEndian};
use image::{Function, Image, Variable};

/// The MPI library's own file, which lies beside its fronts.
pub(super) const LIBRARY_NAME: &str = "librendez_mpi.so";

/// The function of an ABI that is called when its front is loaded, if it has one.
const CONSTRUCTOR: &str = "load";

/// One front.
pub(super) struct Front {
    /// The name of its file, by which programs need it.
    pub name: &'static str,
    /// Other names for the same file.
    pub links: &'static [&'static str],
    /// What the names of its symbols start with in the library.
    prefix: &'static str,
    /// The front that it depends on.
    needs: Option<&'static str>,
    /// The names that programs know a function by.
    names: fn(&str) -> Vec<String>,
}

const MPICH: Front = Front {
    name: "libmpi.so.12",
    // Debian's name for it, the linker's usual one, and one that a linker can find in no other MPI's folder.
    links: &["libmpich.so.12", "libmpi.so", "libmpi_rendez.so"],
    prefix: "RENDEZ_MPICH_",
    needs: None,
    names: names_in_c,
};

const OPEN_MPI: Front = Front {
    name: "libmpi.so.40",
    links: &[],
    prefix: "RENDEZ_OPENMPI_",
    needs: None,
    names: |name| in_open_mpi(name).flat_map(|name| names_in_c(&name)).collect(),
};

const OPEN_MPI_FORTRAN: Front = Front {
    name: "libmpi_mpifh.so.40",
    // Debian's name for it.
    links: &["libmpi_mpifh-gfortran.so.40"],
    prefix: "RENDEZ_FORTRAN_",
    needs: Some(OPEN_MPI.name),
    names: |name| in_open_mpi(name).flat_map(|name| names_in_fortran(&name)).collect(),
};

const STANDARD: Front =
    Front { name: "libmpi_abi.so.1", links: &[], prefix: "RENDEZ_STANDARD_", needs: None, names: names_in_c };

/// It has no symbols, and loads the fronts of C.
pub(super) const ANY: Front =
    Front { name: "librendez_any_abi.so", links: &[], prefix: "RENDEZ_ANY_", needs: None, names: names_in_c };

pub(super) const FRONTS: [Front; 5] = [MPICH, OPEN_MPI, OPEN_MPI_FORTRAN, STANDARD, ANY];

/// A function's name, and the one for profiling tools.
fn names_in_c(name: &str) -> Vec<String> {
    [name.into()].into_iter().chain(name.starts_with("MPI").then(|| format!("P{name}"))).collect()
}

/// A function's name, and any other that Open MPI has for it. In Open MPI 4, persistent collectives are an extension.
fn in_open_mpi(name: &str) -> impl Iterator<Item = String> {
    let extension = name.strip_prefix("MPI_").filter(|rest| rest.ends_with("_init"));
    [name.into()].into_iter().chain(extension.map(|rest| format!("MPIX_{rest}")))
}

/// A procedure's names as each compiler writes them, those for profiling tools, and the one that `use mpi_f08` calls.
fn names_in_fortran(name: &str) -> Vec<String> {
    let lower = name.to_lowercase();
    let mut specific = vec![lower.clone()];
    if let Some(start) = lower.strip_suffix("_scalar") {
        specific.extend((1..=15).map(|dimensions| format!("{start}_r{dimensions}")));
    }
    if ["mpi_alloc_mem", "mpi_win_allocate", "mpi_win_allocate_shared", "mpi_win_shared_query"]
        .contains(&&*lower)
    {
        specific.push(format!("{lower}_cptr"));
    }
    let spellings = |name: String| [format!("{name}_"), format!("{name}__"), name.to_uppercase(), name];
    let profiled = specific.into_iter().flat_map(|name| [format!("p{name}"), name]);
    profiled.flat_map(spellings).chain([format!("o{lower}_f")]).collect()
}

impl Front {
    /// Whether a program that needs a library by this name gets this front.
    pub fn is_called(&self, name: &str) -> bool {
        self.name == name || self.links.contains(&name)
    }

    /// The contents of its file, for a build of the MPI library.
    pub fn bytes(&self, library: &[u8]) -> Vec<u8> {
        self.image(library).expect("the linker has written a well-formed library").bytes()
    }

    fn image<'a>(&self, library: &'a [u8]) -> Option<Image<'a>> {
        let elf = ElfBytes::<NativeEndian>::minimal_parse(library).ok()?;
        let (symbols, strings) = elf.dynamic_symbol_table().ok()??;
        let mut image = Image {
            name: self.name,
            needs: self.needs.into_iter().chain([LIBRARY_NAME]).collect(),
            flags: elf.ehdr.e_flags,
            constructor: None,
            functions: Vec::new(),
            variables: Vec::new(),
        };
        for symbol in symbols.iter().filter(|symbol| !symbol.is_undefined()) {
            let target = strings.get(symbol.st_name as usize).ok()?;
            match target.strip_prefix(self.prefix) {
                None => {}
                Some(CONSTRUCTOR) => image.constructor = Some(target),
                Some(name) if symbol.st_symtype() == abi::STT_FUNC => {
                    image.functions.push(Function { names: (self.names)(name), target });
                }
                Some(name) => {
                    let section = elf.section_headers()?.get(symbol.st_shndx.into()).ok()?;
                    let start = (symbol.st_value - section.sh_addr) as usize;
                    let value =
                        elf.section_data(&section).ok()?.0.get(start..)?.get(..symbol.st_size as usize)?;
                    image.variables.push(Variable { name, model: target, value });
                }
            }
        }
        Some(image)
    }
}
