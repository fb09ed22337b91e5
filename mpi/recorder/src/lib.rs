//! Records an unmodified program on the user's own MPI.
//!
//! A shim in C, under `shim/`, is compiled for that MPI and preloaded into every rank. It writes a
//! raw log for each. [`Recording::prepare`] sets that up, and [`Recording::finish`] turns the logs into a trace.
#![forbid(unsafe_code)]

mod compiler;
mod convert;
mod job_end;
mod launcher;
mod log;
mod logs;
mod requests;
mod shim;
mod sites;
mod toolchain;
mod wrappers;

pub use compiler::Compiler;
pub use job_end::LauncherEnd;
pub use logs::Logs;
pub use toolchain::LinkedLibrary;

use launcher::Launcher;
use rendez_model::{InputError, shell};
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;
use toolchain::Toolchain;

/// The variable that tells the shim where to write.
const FOLDER_VARIABLE: &str = "RENDEZ_RECORD";

/// A job that is ready to be launched under the recorder.
#[derive(Debug)]
pub struct Recording {
    /// The launcher, with the shim in its ranks' environment.
    pub command: Command,
    logs: Logs,
}

impl Recording {
    /// Compiles the shim if the cache lacks it, and makes the folder for the logs.
    ///
    /// Without `mpicc`, the compiler is `$MPICC`, or else the one that goes with the launcher. A program of the standard
    /// ABI needs neither, nor does one of MPICH's. `library_of` says which MPI library an executable loads.
    pub fn prepare(
        trace: &Path,
        launch: &[OsString],
        mpicc: Option<&OsStr>,
        library_of: impl Fn(&Path) -> Option<LinkedLibrary>,
        cache: &Path,
    ) -> Result<Recording, InputError> {
        if launch.is_empty() {
            return Err(InputError::new("there is no command to record"));
        }
        let launcher = Launcher::of(launch);
        let linked =
            launch.iter().filter_map(|word| launcher::locate(word)).find_map(|file| library_of(&file));
        let toolchain = Toolchain::choose(launch, mpicc, linked.as_ref());
        let mut preload = shim::build(&toolchain, cache)?.into_os_string();
        if let Some(others) = std::env::var_os("LD_PRELOAD") {
            preload.extend([OsStr::new(":"), &others]);
        }
        let logs = Logs::of(trace);
        let folder = std::path::absolute(&logs.folder).map_err(|error| InputError::new(error.to_string()))?;
        logs.create(&shell::join(launch))?;
        let command = launcher.command(&[("LD_PRELOAD", &preload), (FOLDER_VARIABLE, folder.as_os_str())]);
        Ok(Recording { command, logs })
    }

    /// Writes the trace, once the job has ended in whatever way. `launcher` is `None` if it did not start.
    ///
    /// If a rank could not log all its calls, the trace has the rest and the result is an error.
    pub fn finish(self, launcher: Option<LauncherEnd>) -> Result<(), InputError> {
        self.logs.finish(launcher)
    }
}
