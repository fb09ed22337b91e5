//! Writes output files: each whole or not at all, and never over anything but an earlier output of its kind.

use super::{format::Format, inputs};
use rendez::InputError;
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// Makes a folder and those above it, if they are not there.
pub fn make_folder(path: &Path) -> Result<(), InputError> {
    fs::create_dir_all(path).map_err(|error| {
        InputError::new(format!("cannot make the folder {}: {}", path.display(), error.kind()))
    })
}

/// Fails if a file to write is also one of the others that the command names.
pub fn ensure_distinct<'a>(
    path: Option<&Path>,
    others: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<(), InputError> {
    let place = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    let Some(path) = path.filter(|path| !is_device(path)) else { return Ok(()) };
    let own = place(path);
    match others.into_iter().any(|other| place(other) == own) {
        true => Err(InputError::new(format!("{} is named twice, so it is not written", path.display()))),
        false => Ok(()),
    }
}

/// A pipe or a device is written in place, since a rename would remove it.
fn is_device(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file())
}

fn not_replaced(path: &Path, format: Format) -> InputError {
    let what = match path.extension() {
        _ if rendez::is_trace(path) => "is a trace".into(),
        _ if inputs::is_program(path) => "is a program".into(),
        _ if matches!(format, Format::FittedProfile | Format::ProbedProfile) => format!("is not {format}"),
        Some(end) if end.eq_ignore_ascii_case("toml") => "looks like an input".into(),
        _ => format!("is not {format} that Rendez wrote"),
    };
    InputError::new(format!("{} {what}, so it is not replaced", path.display()))
        .with_help("give another name, or remove that file first")
}

/// A file that will be replaced whole or not at all.
pub struct Destination(PathBuf);

impl Destination {
    /// Fails now if writing would, so that no long search is wasted; if the name is that of another format; or
    /// if the file holds anything but an earlier output in this format.
    pub fn new(path: &Path, format: Format) -> Result<Destination, InputError> {
        if !is_device(path) {
            if path.metadata().is_ok_and(|old| old.len() > 0) && !format.wrote(path) {
                return Err(not_replaced(path, format));
            }
            format.check_name(path)?;
        }
        Destination::replacing_anything(path)
    }

    /// As [`Destination::new`], for a caller that has itself made sure that nothing is lost.
    pub fn replacing_anything(path: &Path) -> Result<Destination, InputError> {
        // Following a symbolic link replaces its target, and keeps the link.
        let destination = Destination(path.canonicalize().unwrap_or_else(|_| path.into()));
        if path.is_dir() {
            return Err(destination.error(ErrorKind::IsADirectory.into()));
        }
        if !is_device(path) {
            destination.draft().map_err(|error| destination.error(error))?;
        }
        Ok(destination)
    }

    pub fn write(&self, bytes: &[u8]) -> Result<(), InputError> {
        self.stream(|out| out.write_all(bytes))
    }

    /// As [`Destination::write`], for what is too long to hold.
    pub fn stream(&self, write: impl Fn(&mut dyn Write) -> io::Result<()>) -> Result<(), InputError> {
        let fill = |file: &File| {
            let mut out = BufWriter::new(file);
            write(&mut out).and_then(|()| out.flush())
        };
        let replace = || {
            let draft = self.draft()?;
            fill(draft.as_file())?;
            draft.as_file().sync_all()?;
            draft.persist(&self.0).map(drop).map_err(|failure| failure.error)
        };
        if is_device(&self.0) { File::create(&self.0).and_then(|file| fill(&file)) } else { replace() }
            .map_err(|error| self.error(error))
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        let permissions = self.0.metadata().map_or(Permissions::from_mode(0o666), |old| old.permissions());
        let folder = self.0.parent().filter(|folder| !folder.as_os_str().is_empty());
        tempfile::Builder::new().permissions(permissions).tempfile_in(folder.unwrap_or(Path::new(".")))
    }

    fn error(&self, error: io::Error) -> InputError {
        // The error's own text would name the draft, which the user has never heard of.
        let cause = match error.kind() {
            ErrorKind::NotFound => "its folder does not exist".into(),
            ErrorKind::Other => error.to_string(),
            kind => kind.to_string(),
        };
        InputError::new(format!("cannot write {}: {cause}", self.0.display()))
    }
}
