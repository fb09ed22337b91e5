//! The folder in which a job's ranks write their logs: beside the trace, as every host must reach it.

use crate::convert::gather;
use rendez_model::InputError;
use rendez_traces::{Trace, TraceWriter};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// The file that holds the command, and marks the folder as the recorder's.
const COMMAND: &str = "rendez-command";

/// The logs that belong to a trace. They exist from the job's launch until the trace is written.
#[derive(Debug)]
pub struct Logs {
    trace: PathBuf,
    pub(crate) folder: PathBuf,
}

impl Logs {
    /// Those of the trace with this name.
    pub fn of(trace: &Path) -> Logs {
        Logs { trace: trace.into(), folder: trace.with_added_extension("logs") }
    }

    /// Whether a recording is going on, or was killed.
    pub fn exist(&self) -> bool {
        self.folder.join(COMMAND).is_file()
    }

    /// The trace that they hold so far. They stay as they are.
    pub fn read(&self) -> Result<Trace, InputError> {
        let file = gather(&self.folder, &self.files()?, &self.command(), TraceWriter::temporary)?;
        Trace::of(file, self.trace.display().to_string())
    }

    /// Makes the folder, in place of what a killed recording of the same name left.
    pub(crate) fn create(&self, command: &str) -> Result<(), InputError> {
        if self.exist() {
            self.remove()?;
        }
        fs::create_dir(&self.folder).map_err(|error| self.error("make", &error))?;
        fs::write(self.folder.join(COMMAND), command).map_err(|error| {
            // Left behind, the folder would be read in place of an earlier trace.
            let _ = self.remove();
            self.error("make", &error)
        })
    }

    /// Writes the trace. The logs are removed unless that fails and they hold something.
    pub(crate) fn finish(&self) -> Result<(), InputError> {
        let files = self.files()?;
        let written =
            gather(&self.folder, &files, &self.command(), |header| TraceWriter::create(&self.trace, header));
        if written.is_ok() || files.is_empty() {
            self.remove()?;
        }
        written.map(drop)
    }

    fn command(&self) -> String {
        fs::read_to_string(self.folder.join(COMMAND)).unwrap_or_default()
    }

    /// In the order of their ranks.
    fn files(&self) -> Result<Vec<PathBuf>, InputError> {
        let listing =
            self.folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut files: Vec<PathBuf> = listing.map_err(|error| self.error("read", &error))?;
        files.retain(|file| file.extension().is_some_and(|extension| extension == "log"));
        files.sort_by_key(|file| (file.as_os_str().len(), file.clone()));
        Ok(files)
    }

    fn remove(&self) -> Result<(), InputError> {
        let removed =
            self.files()?.into_iter().chain([self.folder.join(COMMAND)]).try_for_each(fs::remove_file);
        removed.and_then(|()| fs::remove_dir(&self.folder)).map_err(|error| self.error("remove", &error))
    }

    fn error(&self, verb: &str, error: &io::Error) -> InputError {
        InputError::new(format!("cannot {verb} {}: {error}", self.folder.display()))
    }
}
