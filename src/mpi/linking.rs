//! What a program asks of the loader, and what it takes for the loader to give it this MPI library.
//!
//! A program names the MPI library of its ABI, and the loader finds the front of that name by `LD_LIBRARY_PATH`. So does
//! a library that a script loads. But an object's `DT_RPATH` is searched first, and then the front has to be preloaded.

use super::front::FRONTS;
use elf::{ElfStream, abi, endian::AnyEndian};
use rendez_recorder::LinkedLibrary;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// An ELF file's dynamic linking.
pub(super) struct Linking {
    file: PathBuf,
    /// The loader that it names. A library has none.
    loader: Option<PathBuf>,
    /// The libraries that it needs itself.
    libraries: Vec<String>,
    /// Whether it has folders of its own that are searched before `LD_LIBRARY_PATH`.
    searches_first: bool,
}

/// Whether a library is an MPI whose ABI no front has.
fn is_another_mpi(library: &str) -> bool {
    let stem = library.split(".so").next().unwrap_or(library);
    matches!(stem, "libmpi" | "libmpich" | "libmpi_mpifh" | "libmpi_abi" | "libmpi_ibm")
        && (library == "libmpi.so" || !FRONTS.iter().any(|front| front.is_called(library)))
}

/// The MPI library that an executable loads when it is started without Rendez.
pub fn library_of(executable: &Path) -> Option<LinkedLibrary> {
    let loaded = Linking::of(executable)?.loaded(&std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default());
    let is_for_c = |name: &str| ["libmpi.", "libmpich.", "libmpi_abi."].iter().any(|it| name.starts_with(it));
    loaded.into_iter().find(|(name, _)| is_for_c(name)).map(|(name, file)| LinkedLibrary { name, file })
}

impl Linking {
    /// `None` for a script, or a file that cannot be read.
    pub fn of(file: &Path) -> Option<Linking> {
        let opened = File::open(file).ok()?;
        let mut elf = ElfStream::<AnyEndian, _>::open_stream(&opened).ok()?;
        let entries: Vec<_> = elf.dynamic().ok()?.iter().flat_map(|table| table.iter()).collect();
        let has = |tag| entries.iter().any(|entry| entry.d_tag == tag);
        let mut libraries = Vec::new();
        if has(abi::DT_NEEDED) {
            let (_, strings) = elf.dynamic_symbol_table().ok()??;
            let needed = entries.iter().filter(|entry| entry.d_tag == abi::DT_NEEDED);
            libraries.extend(
                needed.filter_map(|entry| strings.get(entry.d_val() as usize).ok().map(String::from)),
            );
        }
        let loader = elf.segments().iter().find(|it| it.p_type == abi::PT_INTERP).and_then(|segment| {
            let mut path = vec![0; segment.p_filesz.min(libc::PATH_MAX as u64) as usize];
            opened.read_exact_at(&mut path, segment.p_offset).ok()?;
            Some(OsStr::from_bytes(path.split(|&byte| byte == 0).next()?).into())
        });
        let searches_first = has(abi::DT_RPATH) && !has(abi::DT_RUNPATH);
        Some(Linking { file: file.canonicalize().ok()?, loader, libraries, searches_first })
    }

    pub fn is_static(&self) -> bool {
        self.libraries.is_empty()
    }

    /// Whether it is a program that would find its libraries elsewhere than by `LD_LIBRARY_PATH`.
    pub fn is_program_with_own_path(&self) -> bool {
        self.loader.is_some() && self.searches_first
    }

    /// The name of each library that the program loads as it starts, directly or not, and the file that the loader
    /// chooses. If the loader cannot say, they are the program's own libraries with no files.
    fn loaded(&self, search_path: &OsStr) -> Vec<(String, Option<PathBuf>)> {
        let list = |loader: &PathBuf| {
            let mut command = Command::new(loader);
            command
                .arg("--list")
                .arg(&self.file)
                .env("LD_LIBRARY_PATH", search_path)
                .env_remove("LD_PRELOAD");
            command.stdin(Stdio::null()).output().ok().filter(|output| output.status.success())
        };
        let Some(output) = self.loader.as_ref().and_then(list) else {
            return self.libraries.iter().map(|name| (name.clone(), None)).collect();
        };
        let parse = |line: &str| {
            let (name, rest) = line.trim().split_once(" => ")?;
            Some((name.into(), Some(rest.rsplit_once(" (")?.0.into())))
        };
        String::from_utf8_lossy(&output.stdout).lines().filter_map(parse).collect()
    }

    /// The fronts in `folder` that the program would not find by `search_path`. The error is the name of an MPI
    /// library that none stands in for. There is no list for a program that needs no MPI to start.
    pub fn fronts_to_preload(
        &self,
        folder: &Path,
        search_path: &OsStr,
    ) -> Result<Option<Vec<&'static str>>, String> {
        let loaded = self.loaded(search_path);
        if let Some((library, _)) = loaded.iter().find(|(name, _)| is_another_mpi(name)) {
            return Err(library.clone());
        }
        let mut needed = Vec::new();
        for (name, file) in &loaded {
            let is_ours = file.as_ref().is_some_and(|file| file.starts_with(folder));
            needed
                .extend(FRONTS.iter().find(|front| front.is_called(name)).map(|front| (front.name, is_ours)));
        }
        if needed.is_empty() {
            return Ok(None);
        }
        let finds_all = needed.iter().all(|&(_, is_ours)| is_ours);
        Ok(Some(if finds_all { Vec::new() } else { needed.into_iter().map(|(name, _)| name).collect() }))
    }
}
