//! What a compiler must be told to build a program with this library.

use super::fortran::FortranBindings;
use super::install::{cache_dir, prefix};
use crate::InputError;
use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::Command;

/// A compiler's flags for the header and the library under one prefix.
#[derive(Clone, Debug)]
pub struct BuildFlags {
    /// The folders of headers and modules.
    pub include_dirs: Vec<PathBuf>,
    /// The folders of libraries, for the linker and for the loader.
    pub library_dirs: Vec<PathBuf>,
    /// The libraries, as `-l` names them.
    pub libraries: Vec<String>,
    compile_options: Vec<String>,
    link_options: Vec<&'static str>,
}

impl BuildFlags {
    /// For C and C++.
    pub fn new(prefix: &Path) -> BuildFlags {
        BuildFlags {
            include_dirs: vec![prefix.join("include")],
            library_dirs: vec![prefix.join("lib")],
            // CMake looks for a library in `CMAKE_PREFIX_PATH` first, and might find another `libmpi.so` there.
            libraries: vec!["mpi_rendez".into()],
            compile_options: Vec::new(),
            // `LD_LIBRARY_PATH` outranks a RUNPATH, so `run` and `check` can supply the library of their own version.
            link_options: vec!["-Wl,--enable-new-dtags"],
        }
    }

    /// Adds MPICH's modules and its Fortran library. Their folders come last, since MPICH's C library is there too.
    pub fn with_fortran(mut self, bindings: &FortranBindings) -> BuildFlags {
        self.include_dirs.extend_from_slice(&bindings.include_dirs);
        self.library_dirs.extend_from_slice(&bindings.library_dirs);
        self.libraries.insert(0, bindings.library.clone());
        self.compile_options.extend_from_slice(&bindings.options);
        // A Fortran program calls no C function itself, and must load this library before MPICH's all the same.
        self.link_options.push("-Wl,--no-as-needed");
        // MPICH's Fortran library lists symbols of its C library that it never uses.
        self.link_options.push("-Wl,--allow-shlib-undefined");
        self
    }

    /// The flags for compiling.
    pub fn compile(&self) -> Vec<OsString> {
        let options = self.compile_options.iter().map(OsString::from);
        self.include_dirs.iter().map(|folder| joined("-I", folder)).chain(options).collect()
    }

    /// The flags for linking.
    pub fn link(&self) -> Vec<OsString> {
        self.library_search().chain(self.link_after_inputs()).collect()
    }

    fn library_search(&self) -> impl Iterator<Item = OsString> {
        self.library_dirs.iter().map(|folder| joined("-L", folder))
    }

    fn link_after_inputs(&self) -> impl Iterator<Item = OsString> {
        let run_path = |folder: &PathBuf| match folder.as_os_str().as_encoded_bytes().contains(&b',') {
            true => vec!["-Xlinker".into(), "-rpath".into(), "-Xlinker".into(), folder.into()],
            false => vec![joined("-Wl,-rpath,", folder)],
        };
        (self.library_dirs.iter().flat_map(run_path))
            .chain(self.link_options.iter().map(OsString::from))
            .chain(self.libraries.iter().map(|library| joined("-l", library)))
    }

    /// A compiler's arguments with these flags around them. Those for linking are left out if it will not link.
    pub fn around(&self, arguments: &[OsString]) -> Vec<OsString> {
        let stops_before_linking = |argument: &OsString| {
            ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"].iter().any(|flag| argument == flag)
        };
        let is_input =
            |argument: &OsString| !argument.as_encoded_bytes().starts_with(b"-") || argument == "-";
        let links = arguments.iter().any(is_input) && !arguments.iter().any(stops_before_linking);
        let mut words = self.compile();
        // The user's own `-lmpi` must find this library too, so the user's folders are searched later.
        words.extend(self.library_search().filter(|_| links));
        words.extend_from_slice(arguments);
        words.extend(self.link_after_inputs().filter(|_| links));
        words
    }
}

fn joined(option: &str, value: impl AsRef<OsStr>) -> OsString {
    [OsStr::new(option), value.as_ref()].join(OsStr::new(""))
}

/// The command that runs a C or C++ compiler with this library and its header.
pub fn compiler(compiler: &OsStr, arguments: &[OsString]) -> Result<Command, InputError> {
    let mut command = Command::new(compiler);
    command.args(BuildFlags::new(&prefix()?).around(arguments));
    Ok(command)
}

/// Whether shells, Make, CMake, pkg-config and the linker all take a character of a path as it is.
pub(super) fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || "/._-+".contains(character)
}

/// A path to a folder that build systems can pass on unquoted: its own if that is plain, or else a link in the cache.
pub fn plain_path(folder: &Path) -> Result<PathBuf, InputError> {
    if folder.to_string_lossy().chars().all(is_plain) {
        return Ok(folder.into());
    }
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(folder);
    let link = cache_dir()?.join(format!("prefix-{hash:016x}"));
    match std::os::unix::fs::symlink(folder, &link) {
        Err(error) if !link.read_link().is_ok_and(|to| to == folder) => {
            Err(InputError::new(format!("cannot write {}: {error}", link.display())))
        }
        _ => Ok(link),
    }
}
