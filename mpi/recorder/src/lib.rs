//! Records an unmodified program on the user's own MPI.
//!
//! A shim in C, under `shim/`, is compiled by that MPI's `mpicc` and preloaded into every rank. It writes a
//! raw log for each. [`Recording::prepare`] sets that up, and [`Recording::finish`] turns the logs into a trace.
#![forbid(unsafe_code)]

mod convert;
mod log;
mod logs;
mod requests;
mod shim;
mod sites;

pub use logs::Logs;

use rendez_model::InputError;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, Stdio};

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
    /// Without `mpicc`, the compiler is `$MPICC`, or else the one that goes with the launcher.
    pub fn prepare(
        trace: &Path,
        launch: &[OsString],
        mpicc: Option<&OsStr>,
        cache: &Path,
    ) -> Result<Recording, InputError> {
        let (launcher, arguments) =
            launch.split_first().ok_or_else(|| InputError::new("there is no command to record"))?;
        let named = mpicc.map(OsString::from).or_else(|| std::env::var_os("MPICC"));
        let mut preload =
            shim::build(&named.unwrap_or_else(|| compiler_beside(launcher)), cache)?.into_os_string();
        std::env::var_os("LD_PRELOAD")
            .into_iter()
            .for_each(|others| preload.extend([OsStr::new(":"), &others]));
        let logs = Logs::of(trace);
        let words: Vec<_> = launch.iter().map(|word| word.to_string_lossy()).collect();
        logs.create(&words.join(" "))?;
        let folder = std::path::absolute(&logs.folder).map_err(|error| InputError::new(error.to_string()))?;
        let mut command = Command::new(launcher);
        command.env("LD_PRELOAD", preload).env(FOLDER_VARIABLE, &folder);
        // Open MPI passes only named variables to other hosts. MPICH and Slurm pass them all.
        if is_open_mpi_launcher(launcher) {
            command.args(["-x", "LD_PRELOAD", "-x", FOLDER_VARIABLE]);
        }
        command.args(arguments);
        Ok(Recording { command, logs })
    }

    /// Writes the trace, once the job has ended in whatever way.
    pub fn finish(self) -> Result<(), InputError> {
        self.logs.finish()
    }
}

/// Where a launcher's name starts as MPI's do, the part that follows: `.mpich` of `mpirun.mpich`.
fn launcher_suffix(launcher: &OsStr) -> Option<&str> {
    let name = Path::new(launcher).file_name()?.to_str()?;
    ["mpirun", "mpiexec", "orterun"].into_iter().find_map(|start| name.strip_prefix(start))
}

fn compiler_beside(launcher: &OsStr) -> OsString {
    match launcher_suffix(launcher) {
        Some(".hydra") => Path::new(launcher).with_file_name("mpicc").into(),
        Some(suffix) => Path::new(launcher).with_file_name(format!("mpicc{suffix}")).into(),
        None => "mpicc".into(),
    }
}

fn is_open_mpi_launcher(launcher: &OsStr) -> bool {
    let version = launcher_suffix(launcher)
        .and_then(|_| Command::new(launcher).arg("--version").stdin(Stdio::null()).output().ok());
    version.is_some_and(|version| {
        let text = String::from_utf8_lossy(&version.stdout);
        text.contains("Open MPI") || text.contains("OpenRTE")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_compiler_is_the_one_that_goes_with_the_launcher() {
        for (launcher, compiler) in [
            ("mpirun.mpich", "mpicc.mpich"),
            ("/opt/mpi/bin/mpiexec", "/opt/mpi/bin/mpicc"),
            ("/bin/srun", "mpicc"),
        ] {
            assert_eq!(compiler_beside(launcher.as_ref()), compiler);
        }
    }
}
