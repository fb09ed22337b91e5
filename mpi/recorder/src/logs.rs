//! The folder in which a job's ranks write their logs: beside the trace, as every host must reach it.

use crate::LauncherEnd;
use crate::convert::gather;
use crate::log::Log;
use rendez_model::InputError;
use rendez_traces::{Trace, TraceWriter};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::{fs, io};

/// The file that holds the command, and marks the folder as the recorder's.
const COMMAND: &str = "rendez-command";

const MORE_SPACE: &str = "make room on that disk, or give --trace a file on another";

/// The logs that belong to a trace. They exist from the job's launch until the trace is written.
#[derive(Debug)]
pub struct Logs {
    trace: PathBuf,
    pub(crate) folder: PathBuf,
}

impl Logs {
    /// The logs of the trace with this name.
    pub fn of(trace: &Path) -> Logs {
        Logs { trace: trace.into(), folder: trace.with_added_extension("logs") }
    }

    /// Whether a recording is going on, or was killed.
    pub fn exist(&self) -> bool {
        self.folder.join(COMMAND).is_file()
    }

    /// The trace that the logs hold so far. The logs stay as they are.
    pub fn read(&self) -> Result<Trace, InputError> {
        let file = gather(&self.folder, &self.files()?, &self.command(), None, TraceWriter::temporary)?;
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

    /// Writes the trace of a job that has ended. The logs are removed unless they hold calls that
    /// the trace does not. It is an error if the trace lacks calls that a rank could not log.
    pub(crate) fn finish(&self, launcher: Option<LauncherEnd>) -> Result<(), InputError> {
        let (files, status) = (self.files()?, launcher.map(|launcher| launcher.status));
        let census = Census::of(&files);
        if census.empty == files.len() as u64 {
            self.remove()?;
            return Err(self.nothing_recorded(census, status));
        }
        let (trace, folder) = (self.trace.display(), self.folder.display());
        gather(&self.folder, &files, &self.command(), launcher, |header| {
            TraceWriter::create(&self.trace, header)
        })
        .map_err(|error| {
            error.with_help(format!(
                "the ranks' logs are kept in {folder}, and `rendez import {trace} -o OUT` converts them"
            ))
        })?;
        self.remove()?;
        // A job that failed may have lost a rank before MPI_Init, which is no fault of the recording.
        let succeeded = status.is_some_and(|status| status.success());
        let absent = census.ranks.saturating_sub(files.len() as u64 - census.empty);
        let (count, what, help) = match census.cut_short {
            0 if absent == 0 || !succeeded => return Ok(()),
            0 => (absent, "left no log", "every host must see the trace's folder, and have space in it"),
            count => (count, "ran out of space for their logs", MORE_SPACE),
        };
        let message = format!("{trace} is incomplete: {count} of the {} ranks {what}", census.ranks);
        Err(InputError::new(message).with_help(help))
    }

    fn nothing_recorded(&self, census: Census, status: Option<ExitStatus>) -> InputError {
        let because = |cause: &str| InputError::new(format!("no rank was recorded: {cause}"));
        match status {
            Some(status) if !status.success() => {
                because(&format!("the job failed ({status}) before any rank had started its log"))
            }
            _ if census.empty > 0 => {
                because(&format!("none could write its log in {}", self.folder.display()))
                    .with_help(MORE_SPACE)
            }
            _ => because("none started a log").with_help(
                "the program must call MPI_Init in a shared library, and every host must be able to write in \
                 the trace's folder",
            ),
        }
    }

    fn command(&self) -> String {
        fs::read_to_string(self.folder.join(COMMAND)).unwrap_or_default()
    }

    /// The log files, in the order of their ranks.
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

/// How many of a job's logs fall short. A log that cannot be read is left for the conversion to report.
#[derive(Clone, Copy, Default)]
struct Census {
    /// The job's size, if any log gives it.
    ranks: u64,
    /// Files that were made and never written.
    empty: u64,
    /// Logs that stopped early for want of space.
    cut_short: u64,
}

impl Census {
    fn of(files: &[PathBuf]) -> Census {
        let mut census = Census::default();
        for log in files.iter().filter_map(|file| Log::open(file).ok()) {
            match log {
                Some(log) => {
                    census.ranks = log.ranks;
                    census.cut_short += u64::from(log.full);
                }
                None => census.empty += 1,
            }
        }
        census
    }
}
