//! The ranks of a job as their supervisor holds them.

use super::JobError;
use super::environment::{PMI_SERVER_VARIABLES, PMIX_SERVER_VARIABLES};
use super::system::{self, Interrupts};
use super::wire::{self, ToRank};
use rendez_model::Rank;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::{net::UnixStream, process::ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// The variable that tells a rank's wrapper script which rank it starts.
const WORLD_RANK: &str = "RENDEZ_WORLD_RANK";

/// A connection to every rank, and the processes of those ranks that are this process's children, which come
/// first. Dropping it kills the children.
#[derive(Debug, Default)]
pub(super) struct RankSet {
    pub streams: Vec<UnixStream>,
    children: Vec<Child>,
}

/// Starts a rank's process, connected to its supervisor by `socket`. Only rank 0 gets the standard input.
pub(super) fn spawn(template: &Command, rank: Rank, socket: &UnixStream) -> Result<Child, JobError> {
    let mut command = Command::new(template.get_program());
    command.args(template.get_args());
    for (name, value) in template.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    if let Some(directory) = template.get_current_dir() {
        command.current_dir(directory);
    }
    command.env(wire::CONTROL_FD, socket.as_raw_fd().to_string());
    command.env(WORLD_RANK, rank.0.to_string());
    // The rank's parent is the client of the launcher's server, and the rank is not.
    for variable in PMI_SERVER_VARIABLES.iter().chain(&PMIX_SERVER_VARIABLES) {
        command.env_remove(variable);
    }
    command.stdin(if rank == Rank(0) { Stdio::inherit() } else { Stdio::null() });
    system::attach_to_parent(&mut command, socket);
    let program = template.get_program().display();
    command
        .spawn()
        .map_err(|error| JobError::system(&format!("cannot start {program} as rank {rank}"), error))
}

/// The command that started this process.
pub(super) fn this_command() -> Result<Command, JobError> {
    let program =
        std::env::current_exe().map_err(|error| JobError::system("cannot find this program", error))?;
    let mut command = Command::new(program);
    command.args(std::env::args_os().skip(1).collect::<Vec<OsString>>());
    Ok(command)
}

impl RankSet {
    /// Adds the next rank, and returns its end of the connection.
    pub fn connect(&mut self) -> Result<UnixStream, JobError> {
        let (ours, theirs) = UnixStream::pair().map_err(|error| {
            JobError::system(&format!("cannot connect to rank {}", self.streams.len()), error)
        })?;
        self.streams.push(ours);
        Ok(theirs)
    }

    /// Adds the next rank as a child process.
    pub fn spawn(&mut self, command: &Command) -> Result<(), JobError> {
        let rank = Rank(self.streams.len() as u32);
        let socket = self.connect()?;
        self.children.push(spawn(command, rank, &socket)?);
        Ok(())
    }

    /// Sends a message. A rank that has gone is noticed when its connection is next read.
    pub fn send(&self, rank: Rank, message: &ToRank) {
        let _ = wire::send(&self.streams[rank.index()], message);
    }

    pub fn send_all(&self, message: &ToRank) {
        (0..self.streams.len() as u32).for_each(|rank| self.send(Rank(rank), message));
    }

    /// How a rank that has hung up ended, if it is a child and does end.
    pub fn status(&mut self, rank: Rank) -> Option<ExitStatus> {
        let until = Instant::now() + Duration::from_millis(500);
        wait_while(self.children.get_mut(rank.index())?, || Instant::now() < until)
    }

    /// Lets the ranks go, and waits for the children to exit, or for a signal to kill one. False if time runs
    /// out first.
    pub fn close(
        &mut self,
        interrupts: Option<&Interrupts>,
        until: Option<Instant>,
    ) -> Result<bool, JobError> {
        self.send_all(&ToRank::Close);
        // A second program under a rank's shell would otherwise wait for its assignment for ever.
        self.streams.iter().for_each(|stream| drop(stream.shutdown(Shutdown::Write)));
        let mut running: Vec<_> = (0..).map(Rank).zip(&mut self.children).collect();
        let (start, mut failed) = (Instant::now(), BTreeMap::new());
        loop {
            running.retain_mut(|(rank, child)| {
                let Some(status) = child.try_wait().transpose().map(Result::ok) else { return true };
                if !status.is_some_and(|status| status.success()) {
                    failed.insert(*rank, status);
                }
                false
            });
            if let Some(signal) = interrupts.and_then(Interrupts::caught) {
                return Err(JobError::Interrupted { signal });
            }
            let killed = failed.iter().find(|(_, status)| status.is_some_and(|it| it.signal().is_some()));
            match killed.or(failed.first_key_value().filter(|_| running.is_empty())) {
                Some((&rank, &status)) => return Err(JobError::Died { rank, status }),
                None if running.is_empty() => return Ok(true),
                None if until.is_some_and(|until| Instant::now() >= until) => return Ok(false),
                None => pause(start),
            }
        }
    }
}

/// Waits for a child to end for as long as `keep_waiting` says.
pub(super) fn wait_while(child: &mut Child, keep_waiting: impl Fn() -> bool) -> Option<ExitStatus> {
    let start = Instant::now();
    loop {
        match child.try_wait() {
            Ok(None) if keep_waiting() => pause(start),
            status => return status.ok().flatten(),
        }
    }
}

/// Sleeps between two polls, for longer as the wait that began at `start` goes on.
fn pause(start: Instant) {
    std::thread::sleep((start.elapsed() / 8).clamp(Duration::from_micros(50), Duration::from_millis(20)));
}

impl Drop for RankSet {
    fn drop(&mut self) {
        self.children.iter_mut().for_each(|child| drop(child.kill()));
        self.children.iter_mut().for_each(|child| drop(child.wait()));
    }
}
