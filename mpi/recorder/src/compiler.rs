//! The C compiler of the user's MPI.

use crate::launcher::Launcher;
use rendez_model::InputError;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, Stdio};

/// A command such as `mpicc`.
#[derive(Clone, Debug, Hash, PartialEq, Eq)]
pub struct Compiler(OsString);

impl Compiler {
    /// The one that is `named`, or `$MPICC`, or else the one that goes with the launcher in a command line.
    pub fn of(launch: &[OsString], named: Option<&OsStr>) -> Compiler {
        let named = named.map(OsString::from).or_else(|| std::env::var_os("MPICC"));
        Compiler(named.unwrap_or_else(|| Launcher::of(launch).compiler()))
    }

    /// Runs it in a folder, and returns its output. An error says that it could not compile `what`.
    pub fn run(&self, what: &str, folder: &Path, arguments: &[&str]) -> Result<Vec<u8>, InputError> {
        let Compiler(mpicc) = self;
        // A relative path would otherwise be looked for in the other folder.
        let is_path = Path::new(mpicc).components().count() > 1;
        let program = std::path::absolute(mpicc).ok().filter(|_| is_path).unwrap_or_else(|| mpicc.into());
        let failure =
            match Command::new(program).args(arguments).current_dir(folder).stdin(Stdio::null()).output() {
                Ok(output) if output.status.success() => return Ok(output.stdout),
                Ok(output) => format!(
                    "\n{}",
                    String::from_utf8_lossy(&output.stderr).lines().take(12).collect::<Vec<_>>().join("\n")
                ),
                Err(error) => format!(" {error}"),
            };
        let message = format!("cannot compile {what} with {}:{failure}", mpicc.display());
        Err(InputError::new(message).with_help("name the C compiler of the program's MPI with --mpicc"))
    }
}
