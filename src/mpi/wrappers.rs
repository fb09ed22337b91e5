//! Makes a folder look like an installed MPI: the compiler wrappers, the launcher and pkg-config's files.
//!
//! Each wrapper is a script of one command, which calls the `rendez` that wrote it.

use super::compiler::{BuildFlags, is_plain, plain_path};
use super::fortran::FortranBindings;
use super::install::{install, refuse_foreign, write_file};
use crate::InputError;
use rendez_model::shell;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// The names under which build systems look for each command. One that is missing would be found in another MPI.
const C_COMPILERS: [&str; 1] = ["mpicc"];
const CXX_COMPILERS: [&str; 3] = ["mpicxx", "mpic++", "mpiCC"];
const FORTRAN_COMPILERS: [&str; 3] = ["mpifort", "mpif90", "mpif77"];
const LAUNCHERS: [&str; 2] = ["mpiexec", "mpirun"];

/// The same for pkg-config.
const C_PACKAGES: [&str; 8] = ["rendez", "mpi", "mpi-c", "mpi-cxx", "mpich", "ompi", "ompi-c", "ompi-cxx"];
const FORTRAN_PACKAGES: [&str; 2] = ["mpi-fort", "ompi-fort"];

/// The comment by which a later `--install` knows that it may replace a file.
const MARK: &str = "# RENDEZ_MPI: written by `rendez cc --install`.";

/// A file to write, by its path under the folder.
struct Entry {
    path: PathBuf,
    text: String,
    mode: u32,
}

/// As [`install`], and adds `mpicc`, `mpicxx`, `mpifort` and `mpiexec` in `bin`, and pkg-config's files in
/// `lib/pkgconfig`. `rendez` is the command that the wrappers call.
pub fn install_with_wrappers(folder: &Path, rendez: &Path) -> Result<(), InputError> {
    let cannot_write =
        |path: &Path, error| InputError::new(format!("cannot write {}: {error}", path.display()));
    let prefix = std::path::absolute(folder).map_err(|error| cannot_write(folder, error))?;
    let entries = entries(&prefix.components().collect::<PathBuf>(), rendez)?;
    refuse_foreign(entries.iter().map(|entry| folder.join(&entry.path)))?;
    install(folder)?;
    entries.iter().try_for_each(|Entry { path, text, mode }| {
        let path = folder.join(path);
        write_file(&path, text.as_bytes(), *mode).map_err(|error| cannot_write(&path, error))
    })
}

fn entries(prefix: &Path, rendez: &Path) -> Result<Vec<Entry>, InputError> {
    let mpifort = FortranBindings::find_mpifort();
    let compiler = |language: &str| -> Vec<OsString> {
        vec!["mpicc".into(), "--prefix".into(), prefix.into(), "--language".into(), language.into()]
    };
    let mut fortran = compiler("fortran");
    fortran.extend(mpifort.iter().flat_map(|path| ["--mpifort".into(), path.into()]));
    let mut entries = Vec::new();
    for (names, arguments) in [
        (&C_COMPILERS[..], compiler("c")),
        (&CXX_COMPILERS, compiler("cxx")),
        (&FORTRAN_COMPILERS, fortran),
        (&LAUNCHERS, vec!["mpiexec".into()]),
    ] {
        let (rendez, arguments) = (shell::join([rendez]), shell::join(arguments));
        let text = format!("#!/bin/sh\n{MARK}\nexec {rendez} {arguments} -- \"$@\"\n");
        let script = |name| Entry { path: Path::new("bin").join(name), text: text.clone(), mode: 0o755 };
        entries.extend(names.iter().map(script));
    }
    let flags = BuildFlags::new(&plain_path(prefix)?);
    entries.extend(C_PACKAGES.map(|name| package(name, &flags)));
    if let Some(mpifort) = &mpifort {
        let flags = flags.with_fortran(&FortranBindings::of(mpifort)?);
        entries.extend(FORTRAN_PACKAGES.map(|name| package(name, &flags)));
    }
    Ok(entries)
}

/// A file for pkg-config.
fn package(name: &str, flags: &BuildFlags) -> Entry {
    let escaped = |flag: &OsStr| -> String {
        let escape =
            |c: char| (c.is_ascii() && !is_plain(c) && c != ',').then_some('\\').into_iter().chain([c]);
        flag.to_string_lossy().chars().flat_map(escape).collect()
    };
    let line = |flags: Vec<OsString>| flags.iter().map(|flag| escaped(flag)).collect::<Vec<_>>().join(" ");
    let (version, compile, link) = (env!("CARGO_PKG_VERSION"), line(flags.compile()), line(flags.link()));
    let text = format!(
        "{MARK}\nName: {name}\nDescription: Rendez's MPI library\nVersion: {version}\nCflags: {compile}\nLibs: {link}\n"
    );
    Entry { path: Path::new("lib/pkgconfig").join(format!("{name}.pc")), text, mode: 0o644 }
}
