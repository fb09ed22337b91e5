//! Which files the paths on a command line stand for.

use rendez::model::{shell, source::Source};
use rendez::{Case, InputError, Profile};
use std::path::{Path, PathBuf};
use std::{fs::File, io::Read};
use walkdir::{DirEntry, WalkDir};

/// A file itself, or the scenarios in a folder and below it, in order of name.
pub fn expand(path: &Path) -> Result<Vec<PathBuf>, InputError> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let visible =
        |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = Vec::new();
    for entry in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(visible) {
        let entry =
            entry.map_err(|error| InputError::new(format!("cannot list {}: {error}", path.display())))?;
        let is_toml =
            entry.path().extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
        if is_toml && entry.file_type().is_file() && !is_profile(entry.path()) {
            files.push(entry.into_path());
        }
    }
    if files.is_empty() {
        return Err(InputError::new(format!("{} has no scenarios, which are .toml files", path.display())));
    }
    Ok(files)
}

/// A site's profiles lie beside its scenarios. Only a file that really is one is passed over, so that a
/// broken or an empty scenario is still an error.
fn is_profile(path: &Path) -> bool {
    Source::read(path).is_ok_and(|source| Profile::parse(&source).is_ok())
}

/// Reads a scenario or a trace. For a program or its source, the error says how to give one.
pub fn read_case(file: &Path) -> Result<Case, InputError> {
    rendez::mpi::refuse_source(file)?;
    if is_program(file) {
        let is_bare = file.parent() == Some(Path::new(""));
        let command = shell::join([if is_bare { Path::new(".").join(file) } else { file.into() }]);
        return Err(InputError::new(format!("{} is a program, not a scenario", file.display()))
            .with_help(format!("a program comes last: -n N -- {command}")));
    }
    Case::read(file)
}

/// Whether a file is a compiled program.
pub fn is_program(path: &Path) -> bool {
    let mut start = [0; 4];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == elf::abi::ELFMAGIC
}

/// Fails for what is not a plain file: every real process reads it again for itself.
pub fn ensure_plain_file(path: &Path) -> Result<(), InputError> {
    let kind = match path.metadata() {
        Ok(metadata) if metadata.is_dir() => "a folder",
        Ok(metadata) if !metadata.is_file() => "a pipe or a device",
        _ => return Ok(()),
    };
    Err(InputError::new(format!("{} is {kind}, and `run` reads only plain files", path.display())))
}
