//! Writing to the terminal and to files, without a panic and without half a file.

use anstyle::AnsiColor;
use rendez::InputError;
use std::fmt::Display;
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// Writes to standard output. A reader that has gone, as `head` does, is no error: the status still counts.
pub fn print(text: &str) -> Result<(), InputError> {
    let mut out = anstream::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(InputError::new(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes to standard error, whose failure there is nobody to tell about.
pub fn complain(kind: &str, message: impl Display) {
    let style = if kind == "error" { AnsiColor::Red } else { AnsiColor::Yellow }.on_default().bold();
    let _ = writeln!(anstream::stderr(), "{style}{kind}:{style:#} {message}");
}

/// Colours a report's verdict, if a terminal will show it.
pub fn highlight(report: &str) -> String {
    use AnsiColor::{Green, Red, Yellow};
    if !io::stdout().is_terminal() {
        return report.into();
    }
    let colours = [("holds", Green), ("passed", Green), ("violated", Red), ("incomplete", Yellow)];
    colours.into_iter().fold(report.into(), |text, (word, colour)| {
        let style = colour.on_default().bold();
        text.replacen(&format!("\n{word}:"), &format!("\n{style}{word}:{style:#}"), 1)
    })
}

/// Makes a folder and those above it, if they are not there.
pub fn make_folder(path: &Path) -> Result<(), InputError> {
    fs::create_dir_all(path).map_err(|error| {
        InputError::new(format!("cannot make the folder {}: {}", path.display(), error.kind()))
    })
}

/// A file that will be replaced whole or not at all.
pub struct Destination(PathBuf);

impl Destination {
    /// Fails now if writing would, so that no long search is wasted.
    pub fn new(path: &Path) -> Result<Destination, InputError> {
        if path.extension().is_some_and(|extension| extension == "toml") {
            return Err(InputError::new(format!(
                "{} looks like an input, so it is not written",
                path.display()
            )));
        }
        Destination::any(path)
    }

    /// As [`Destination::new`], for a file that may be a scenario.
    pub fn any(path: &Path) -> Result<Destination, InputError> {
        // Following a symbolic link replaces its target, and keeps the link.
        let destination = Destination(path.canonicalize().unwrap_or_else(|_| path.into()));
        if path.is_dir() {
            return Err(destination.error(ErrorKind::IsADirectory.into()));
        }
        if !destination.is_device() {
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
        if self.is_device() { File::create(&self.0).and_then(|file| fill(&file)) } else { replace() }
            .map_err(|error| self.error(error))
    }

    /// A pipe or a device is written in place, since a rename would remove it.
    fn is_device(&self) -> bool {
        self.0.metadata().is_ok_and(|metadata| !metadata.is_file())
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
