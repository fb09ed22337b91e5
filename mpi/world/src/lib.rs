//! A private world for each run of a checked program.
//!
//! A process that a [`World`] starts, and all its descendants, see the user's files as they were plus the
//! writes of that world, and change none of them. This needs neither privileges nor namespaces: a seccomp
//! filter hands each system call on a file to a supervisor thread, which answers it from a copy-on-write
//! overlay. Whatever else could affect the machine is a [`Refusal`]. The aim is to stop accidents, not to hold
//! a program that is written to break out.
//!
//! Each module imports only from those above it:
//!
//! | module | job |
//! |---|---|
//! | `access`, `escape`, `log` | What a process did, and what it may not do |
//! | `seccomp` | Building a filter, and talking to a process that it has stopped |
//! | `process` | Starting a process, ending its descendants, and cleaning up after the checker |
//! | `files` | The overlay |
//! | `supervisor` | The answer to each system call |
//! | `contained` | The thread that starts and supervises a process |

mod access;
mod contained;
mod escape;
mod files;
mod log;
mod process;
mod seccomp;
mod supervisor;
#[cfg(test)]
mod tests;

use std::io;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use access::{Access, Aspect};
pub use contained::{Contained, Spawn};
pub use escape::{Escape, Refusal};
use files::Overlay;

/// The files as one run sees them. Its copies are deleted once it and its processes have been dropped.
pub struct World {
    allowed: Arc<[Escape]>,
    overlay: Arc<Mutex<Overlay>>,
}

impl World {
    /// A world in which nothing has been written. It costs no system call until it starts a process.
    pub fn new(allowed: &[Escape]) -> io::Result<World> {
        Ok(World { allowed: allowed.into(), overlay: Arc::default() })
    }

    /// Starts the program of `command` with its arguments, variables and working directory, in a session of
    /// its own and without address randomisation.
    ///
    /// The first call makes this process the reaper of its orphaned descendants, and forks a process that
    /// cleans up when this one ends. Where the kernel cannot contain a process the error is
    /// [`io::ErrorKind::Unsupported`], unless every [`Escape`] is allowed.
    pub fn spawn(&self, command: &Command, spawn: Spawn<'_>) -> io::Result<Contained> {
        Contained::start(command, spawn, self.allowed.clone(), self.overlay.clone())
    }

    /// A number that differs after any change to the files, and after a read of `/dev/urandom`. While a file
    /// has a shared writable mapping it differs each time. It is constant if [`Escape::Files`] is allowed.
    pub fn version(&self) -> u64 {
        lock(&self.overlay).version()
    }

    /// Copies what the run wrote into `dir`, adding to what is there. Paths under the working directory keep
    /// their relative names, others go under `_outside`, and `_removed.txt` lists what the run removed.
    pub fn keep(&self, dir: &Path) -> io::Result<()> {
        lock(&self.overlay).keep(dir)
    }
}

/// Locks `mutex` even after a panic, because processes and files must still be cleaned up.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
