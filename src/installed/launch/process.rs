//! Compiles a C program with the library's compiler, and starts it with the library's launcher.

use crate::InputError;
use rendez_model::shell;
use rustix::process::{Pid, Signal, kill_process};
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use tempfile::{NamedTempFile, TempDir};

/// The most ranks that a launch may have.
pub const LAUNCHED_RANKS_MAX: u32 = 8;

/// How long a launcher has to clean up, once it is asked to end.
const GRACE: Duration = Duration::from_secs(5);

/// Open MPI 4 and 5 otherwise refuse more ranks than there are processors.
const OVERSUBSCRIBING: [(&str, &str); 2] =
    [("OMPI_MCA_rmaps_base_oversubscribe", "1"), ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe")];

/// An MPI library, by the commands that build and start its programs.
#[derive(Clone, Debug)]
pub struct InstalledLibrary {
    /// The words that start a job, such as `mpirun --mca btl self,sm`. They are followed by `-n N` and the program.
    pub launcher: Vec<OsString>,
    /// Its C compiler. With `None` it is `$MPICC`, or else the one that goes with the launcher.
    pub compiler: Option<OsString>,
    /// How many ranks are launched, from 2 to [`LAUNCHED_RANKS_MAX`].
    pub ranks: u32,
}

impl InstalledLibrary {
    /// The library of a launcher, on four ranks.
    pub fn new(launcher: impl IntoIterator<Item: Into<OsString>>) -> InstalledLibrary {
        InstalledLibrary {
            launcher: launcher.into_iter().map(Into::into).collect(),
            compiler: None,
            ranks: 4,
        }
    }
}

/// A compiled program, in a folder of the user's cache, which the ranks' hosts are likely to share.
pub(in crate::installed) struct Executable {
    folder: TempDir,
    launcher: Vec<OsString>,
}

fn unwritable(folder: &Path, error: &std::io::Error) -> InputError {
    InputError::new(format!("cannot write in {}: {error}", folder.display()))
}

impl Executable {
    /// Compiles the first of these files, each of which is a name and a text.
    pub fn build(library: &InstalledLibrary, files: &[(&str, &str)]) -> Result<Executable, InputError> {
        if library.launcher.is_empty() || !(2..=LAUNCHED_RANKS_MAX).contains(&library.ranks) {
            return Err(InputError::new(format!(
                "a launcher is needed, and from 2 to {LAUNCHED_RANKS_MAX} ranks"
            )));
        }
        let cache = std::path::absolute(crate::mpi::cache_dir()?)
            .map_err(|error| InputError::new(error.to_string()))?;
        let folder = TempDir::new_in(&cache).map_err(|error| unwritable(&cache, &error))?;
        let write = |(name, text): &(&str, &str)| fs::write(folder.path().join(name), text);
        files.iter().try_for_each(write).map_err(|error| unwritable(&cache, &error))?;
        let compiler = rendez_recorder::Compiler::of(&library.launcher, library.compiler.as_deref());
        compiler.run(
            "the test program",
            folder.path(),
            &["-O2", "-pthread", files[0].0, "-o", "rendez-rank"],
        )?;
        Ok(Executable { folder, launcher: library.launcher.clone() })
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("rendez-rank")
    }

    pub fn launch(&self, ranks: u32) -> Result<Launched, InputError> {
        let mut words = self.launcher.clone();
        words.extend(["-n".into(), ranks.to_string().into(), self.path().into()]);
        let failed =
            |error: std::io::Error| InputError::new(format!("cannot run {}: {error}", words[0].display()));
        let output = NamedTempFile::new_in(self.folder.path())
            .map_err(|error| unwritable(self.folder.path(), &error))?;
        let stream = || File::options().append(true).open(output.path()).map_err(failed);
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).stdin(Stdio::null()).stdout(stream()?).stderr(stream()?);
        command.envs(OVERSUBSCRIBING.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()));
        Ok(Launched { child: command.spawn().map_err(failed)?, output, command: shell::join(&self.launcher) })
    }
}

/// A launcher that is running. Dropping it ends its job.
pub(in crate::installed) struct Launched {
    child: Child,
    output: NamedTempFile,
    /// The user's words.
    pub command: String,
}

impl Launched {
    /// Its status, if it ends within this time.
    pub fn wait(&mut self, time: Duration) -> Option<ExitStatus> {
        let deadline = Instant::now() + time;
        loop {
            let status = self.child.try_wait().ok().flatten();
            if status.is_some() || Instant::now() >= deadline {
                return status;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// The start of what the job has printed, indented.
    pub fn output(&self) -> String {
        let bytes = fs::read(self.output.path()).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        text.lines()
            .filter(|line| !line.trim().is_empty())
            .take(20)
            .map(|line| format!("\n  {line}"))
            .collect()
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        if self.wait(Duration::ZERO).is_none() {
            // The launcher has not been waited for, so the id is still its own.
            let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
            if self.wait(GRACE).is_none() {
                let _ = self.child.kill().and_then(|()| self.child.wait());
            }
        }
    }
}
