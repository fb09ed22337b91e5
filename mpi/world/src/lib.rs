//! A private world for each run of a checked program.

mod access;
mod escape;

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

pub use access::{Access, Aspect};
pub use escape::{Escape, Refusal};

/// The files as one run sees them.
pub struct World(());

/// How to start a process.
#[derive(Clone, Copy)]
pub struct Spawn<'a> {
    /// Its standard output and error. Its standard input is empty.
    pub output: BorrowedFd<'a>,
    /// Descriptors that it gets, each with the number that it has there.
    pub inherited: &'a [(BorrowedFd<'a>, RawFd)],
    /// The number under `/proc` that stands for `self`.
    pub virtual_pid: u32,
    /// Decides what it reads from `/dev/urandom` and `/dev/random`.
    pub seed: u64,
}

/// A process and all its descendants.
pub struct Contained(Child);

#[allow(missing_docs, unsafe_code, clippy::undocumented_unsafe_blocks)]
impl World {
    pub fn new(_allowed: &[Escape]) -> io::Result<World> {
        _ = Refusal::new(Escape::Files, "");
        Ok(World(()))
    }

    pub fn spawn(&self, command: &Command, spawn: Spawn<'_>) -> io::Result<Contained> {
        let mut copy = Command::new(command.get_program());
        copy.args(command.get_args())
            .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        copy.stdin(Stdio::null())
            .stdout(spawn.output.try_clone_to_owned()?)
            .stderr(spawn.output.try_clone_to_owned()?);
        let moves: Vec<_> = spawn.inherited.iter().map(|(from, to)| (from.as_raw_fd(), *to)).collect();
        unsafe {
            copy.process_group(0).pre_exec(move || {
                libc::personality(libc::ADDR_NO_RANDOMIZE as _);
                moves.iter().for_each(|&(from, to)| _ = libc::dup2(from, to));
                Ok(())
            })
        };
        copy.spawn().map(Contained)
    }

    pub fn version(&self) -> u64 {
        0
    }

    pub fn keep(&self, _dir: &Path) -> io::Result<()> {
        Ok(())
    }
}

#[allow(missing_docs)]
impl Contained {
    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.0.try_wait()
    }

    pub fn kill(&mut self) {
        _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&self.0),
            rustix::process::Signal::KILL,
        );
        _ = self.0.wait();
    }

    pub fn take_accesses(&mut self) -> Vec<Access> {
        Vec::new()
    }

    pub fn refusal(&self) -> Option<Refusal> {
        None
    }
}

impl Drop for Contained {
    fn drop(&mut self) {
        self.kill();
    }
}
