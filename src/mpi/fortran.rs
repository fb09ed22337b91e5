//! MPICH's Fortran modules and library, which call this library in place of MPICH's.

use super::install::is_ours;
use crate::InputError;
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// What MPICH's `mpifort` adds to a compiler's command for Fortran's sake.
#[derive(Clone, Debug)]
pub struct FortranBindings {
    /// The compiler that built the modules. No other can read them.
    pub compiler: String,
    pub(super) include_dirs: Vec<PathBuf>,
    pub(super) library_dirs: Vec<PathBuf>,
    pub(super) library: String,
    /// Those that let one procedure of `mpif.h` take buffers of several types.
    pub(super) options: Vec<String>,
}

impl FortranBindings {
    /// Asks MPICH's `mpifort`.
    pub fn of(mpifort: &Path) -> Result<FortranBindings, InputError> {
        let refused = |cause: String| InputError::new(format!("cannot use {}: {cause}", mpifort.display()));
        let shown = Command::new(mpifort).arg("-show").stdin(Stdio::null()).output();
        let shown = shown.map_err(|error| refused(error.to_string()))?;
        FortranBindings::parse(&String::from_utf8_lossy(&shown.stdout))
            .ok_or_else(|| refused("`-show` names no Fortran library of MPICH's".into()))
    }

    fn parse(command_line: &str) -> Option<FortranBindings> {
        let words = shlex::split(command_line)?;
        let after = |option| words.iter().filter_map(move |word| word.strip_prefix(option));
        let folders = |option| {
            after(option).map(PathBuf::from).collect::<indexmap::IndexSet<_>>().into_iter().collect()
        };
        Some(FortranBindings {
            compiler: words.first()?.clone(),
            include_dirs: folders("-I"),
            library_dirs: folders("-L"),
            library: after("-l").find(|name| matches!(*name, "mpifort" | "mpichfort"))?.into(),
            options: words.iter().filter(|word| word.starts_with("-fallow-")).cloned().collect(),
        })
    }

    /// The first `mpifort` in `PATH` that is MPICH's. Debian's has a suffix.
    pub(super) fn find_mpifort() -> Option<PathBuf> {
        let folders = env::var_os("PATH")?;
        env::split_paths(&folders)
            .filter(|folder| folder.is_absolute())
            .flat_map(|folder| ["mpifort.mpich", "mpifort"].map(|name| folder.join(name)))
            .find(|file| file.is_file() && !is_ours(file) && FortranBindings::of(file).is_ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mpichs_bindings_are_taken_and_none_of_its_builders_flags() {
        let shown =
            "gfortran -O2 -fallow-argument-mismatch -I/m/inc -I/m/inc -L'/m/a lib' -lmpichfort -lmpich";
        let bindings = FortranBindings::parse(shown).unwrap();
        assert_eq!((&*bindings.compiler, &*bindings.library), ("gfortran", "mpichfort"));
        assert_eq!(bindings.include_dirs, [Path::new("/m/inc")]);
        assert_eq!(bindings.library_dirs, [Path::new("/m/a lib")]);
        assert_eq!(bindings.options, ["-fallow-argument-mismatch"]);
        assert!(FortranBindings::parse("gfortran -I/o -lmpi_usempif08 -lmpi_mpifh -lmpi").is_none());
    }
}
