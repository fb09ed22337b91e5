//! How the shim is compiled for the job's MPI.

use crate::Compiler;
use crate::launcher::Launcher;
use rendez_model::InputError;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// The library of MPICH's ABI, and that of the standard one.
const MPICH_LIBRARY: &str = "libmpi.so.12";
const STANDARD_LIBRARY: &str = "libmpi_abi.so.1";

/// The MPI library that a program loads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LinkedLibrary {
    /// The name by which it is needed, such as `libmpi.so.12`.
    pub name: String,
    /// The file that the loader finds, if it finds one.
    pub file: Option<PathBuf>,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq)]
pub(crate) enum Toolchain {
    /// The MPI's own `mpicc`.
    Wrapper(Compiler),
    /// `cc`, with the shim's own header for the ABI of this library.
    Plain { library: PathBuf, is_standard_abi: bool },
}

impl Toolchain {
    /// `named` is the user's choice of a wrapper, and `linked` is known if the command names an executable.
    pub fn choose(launch: &[OsString], named: Option<&OsStr>, linked: Option<&LinkedLibrary>) -> Toolchain {
        let launcher = Launcher::of(launch);
        let plain = |name: &str| {
            let loaded = linked.filter(|linked| linked.name == name).and_then(|linked| linked.file.clone());
            let installed = || installed_library(&launcher.file()?, name);
            Some(Toolchain::Plain {
                library: loaded.or_else(installed)?,
                is_standard_abi: name == STANDARD_LIBRARY,
            })
        };
        let is_linked_to = |name: &str| linked.is_some_and(|linked| linked.name == name);
        let lacks_wrapper = std::env::var_os("MPICC").is_none() && !launcher.has_compiler();
        let without_wrapper = match named {
            Some(_) => None,
            // An `mpicc` compiles for the standard ABI only with an option, which differs among libraries.
            None if is_linked_to(STANDARD_LIBRARY) => plain(STANDARD_LIBRARY),
            None if lacks_wrapper && (linked.is_none() || is_linked_to(MPICH_LIBRARY)) => {
                plain(MPICH_LIBRARY)
            }
            None => None,
        };
        without_wrapper.unwrap_or_else(|| Toolchain::Wrapper(Compiler::of(launch, named)))
    }

    /// A source in a folder as the compiler sees it, with its macros.
    pub fn preprocess(&self, folder: &Path, source: &str) -> Result<Vec<u8>, InputError> {
        self.run(folder, &["-E", "-dD", source])
    }

    /// Compiles in a folder, and links the result to the MPI library.
    pub fn link(&self, folder: &Path, arguments: &[&str]) -> Result<(), InputError> {
        let Toolchain::Plain { library, .. } = self else { return self.run(folder, arguments).map(drop) };
        let library = std::path::absolute(library).unwrap_or(library.clone());
        let [file, its_folder] = [&library, library.parent().unwrap_or(&library)].map(Path::to_string_lossy);
        self.run(folder, &[arguments, &[&file, "-Xlinker", "-rpath", "-Xlinker", &its_folder]].concat())
            .map(drop)
    }

    fn run(&self, folder: &Path, arguments: &[&str]) -> Result<Vec<u8>, InputError> {
        match self {
            Toolchain::Wrapper(mpicc) => mpicc.run("the recorder", folder, arguments),
            Toolchain::Plain { .. } => Compiler::of(&[], Some("cc".as_ref())).run(
                "the recorder",
                folder,
                &[&["-I."], arguments].concat(),
            ),
        }
    }
}

/// A library of the installation that a launcher belongs to. Older releases of Intel MPI have it in `lib/release`.
fn installed_library(launcher: &Path, name: &str) -> Option<PathBuf> {
    let prefix = launcher.canonicalize().ok()?.parent()?.parent()?.to_owned();
    ["lib", "lib/release", "lib64"]
        .into_iter()
        .map(|folder| prefix.join(folder).join(name))
        .find(|it| it.exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shims_own_header_serves_the_standard_abi_and_an_mpich_without_a_wrapper() {
        let prefix = tempfile::tempdir().unwrap();
        let prefix = prefix.path().canonicalize().unwrap();
        let add = |file: &str| {
            std::fs::create_dir_all(prefix.join(file).parent().unwrap()).unwrap();
            std::fs::write(prefix.join(file), "").map(|()| prefix.join(file)).unwrap()
        };
        let words = [add("bin/mpiexec").into()];
        let choose = |name: &str| {
            let linked = LinkedLibrary { name: name.into(), file: None };
            Toolchain::choose(&words, None, Some(&linked))
        };
        let wrapper = Toolchain::Wrapper(Compiler::of(&words, None));
        let library = add("lib/release/libmpi.so.12");
        assert_eq!(choose(MPICH_LIBRARY), Toolchain::Plain { library, is_standard_abi: false });
        assert_eq!(choose("libmpi.so.40"), wrapper);
        add("bin/mpicc");
        assert_eq!(choose(MPICH_LIBRARY), wrapper);
        let library = add("lib/libmpi_abi.so.1");
        assert_eq!(choose(STANDARD_LIBRARY), Toolchain::Plain { library, is_standard_abi: true });
    }
}
