//! Starts a job's ranks, supervises them, and ends them all together.
//!
//! Every rank has one connection, outside the links, to the job's supervisor, which is the process that
//! reports. Under `mpiexec` or `srun`, PMI or PMIx only introduces the ranks to it.

mod connections;
mod control;
mod environment;
mod error;
mod introduction;
mod manager;
mod poller;
mod program;
mod ranks;
mod supervisor;
mod system;
mod termination;
pub(crate) mod wire;

pub(crate) use control::Control;
pub use error::JobError;
pub(crate) use supervisor::{JobEnd, LogSink, RankResult};
pub(crate) use system::memory_bytes;
pub(crate) use termination::REPEAT_EVERY;

use crate::{Links, Transport};
use environment::Startup;
use introduction::Introduction;
use ranks::RankSet;
use rendez_model::Rank;
use rendez_protocols::{PolicyFactory, Profile};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};
use supervisor::Supervisor;
use system::{Interrupts, MemoryDomain};
use wire::{Assignment, ToRank};

/// The most ranks that one launcher starts on its own machine.
pub const LOCAL_RANKS_MAX: u32 = 4096;

/// How to run a job for real.
pub struct Job {
    /// The protocols. They are narrowed to what the links can do.
    pub profile: Profile,
    /// Makes a matching policy for each rank, in place of the profile's. It is not sent to the ranks: each
    /// uses that of the `Job` in its own process. Picking a sender who is not waiting fails the job.
    pub policy: Option<PolicyFactory>,
    /// The links.
    pub links: Links,
    /// What each rank's process runs; it must reach the call that started the job, or another that does the
    /// same. By default it is this program again, with the same arguments.
    pub command: Option<Command>,
    /// Whether each rank stays on a processor of its own, when there are enough.
    pub bind: bool,
    /// When to stop a job that is still running.
    pub max_time: Option<Duration>,
}

impl std::fmt::Debug for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a job under {} on {}", self.profile.name, self.links.transport)
    }
}

/// Where the ranks are.
struct Placement {
    /// Each rank's machine, numbered from 0.
    machines: Vec<u32>,
    /// Whether this process starts all the ranks, and so decides which processors they use.
    is_local: bool,
}

impl Job {
    /// A job under this profile, on shared memory.
    pub fn new(profile: Profile) -> Job {
        Job { profile, policy: None, links: Links::default(), command: None, bind: true, max_time: None }
    }

    /// The same job on another transport.
    pub fn on(mut self, transport: Transport) -> Job {
        self.links.transport = transport;
        self
    }

    /// Whether this process is the one that will report: not a rank that a launcher started, nor one of the
    /// later processes of `mpiexec` or `srun`. Anything that should be printed once can ask this first.
    pub fn reports_here() -> bool {
        std::env::var_os(wire::CONTROL_FD).is_none() && !Startup::find().is_later_process()
    }

    /// If `mpiexec` or `srun` started this process as one of several, its rank among them and their number.
    pub fn place_in_launch() -> Option<(u32, u32)> {
        Startup::find().place()
    }

    /// Whether `mpiexec` or `srun` started this process, so that the ranks may be on several machines.
    pub fn may_span_hosts() -> bool {
        matches!(Startup::find(), Startup::Managed(_))
    }

    /// Runs a process for each rank and supervises them. Under `mpiexec` or `srun`, it returns only in the
    /// first of their processes; the others run one rank each and then exit.
    pub(crate) fn launch(&self, ranks: u32, logs: &mut impl LogSink) -> Result<JobEnd, JobError> {
        static RAN_ITSELF: AtomicBool = AtomicBool::new(false);
        if self.command.is_none() && RAN_ITSELF.swap(true, Ordering::Relaxed) {
            let why =
                "a second job needs a command of its own: this program, run again, would join the first";
            return Err(JobError::Environment(why.into()));
        }
        let launched = SystemTime::now();
        let again = ranks::this_command();
        let command = match &self.command {
            Some(command) => command,
            None => &again?,
        };
        let mut introduction = Introduction::join(ranks)?;
        let secret = secret()?;
        let mut rank_set = RankSet::default();
        system::allow_files(2 * u64::from(ranks) + 256);
        let connected = introduction.as_mut().map(|it| it.connect_ranks(command, secret)).transpose()?;
        let interrupts = Interrupts::catch();
        let placement = match connected {
            Some((machines, others)) => {
                rank_set.spawn(command)?;
                rank_set.streams.extend(others);
                Placement { machines, is_local: false }
            }
            None => {
                let placement = Placement::here(ranks)?;
                for _ in (0..ranks).take_while(|_| interrupts.caught().is_none()) {
                    rank_set.spawn(command)?;
                }
                placement
            }
        };
        // An interrupt from a terminal kills the ranks too, and one of them may be missed before it is noted.
        self.supervise(rank_set, &placement, secret, launched, Some(&interrupts), logs)
            .map_err(|error| interrupts.caught().map_or(error, |signal| JobError::Interrupted { signal }))
    }

    /// Runs a thread of this process for each rank, and supervises them.
    pub(crate) fn launch_threads(
        &self,
        ranks: u32,
        logs: &mut impl LogSink,
        body: impl Fn(Arc<Control>) + Sync,
    ) -> Result<JobEnd, JobError> {
        let (placement, launched) = (Placement::here(ranks)?, SystemTime::now());
        system::allow_files(4 * u64::from(ranks) + 256);
        std::thread::scope(|scope| {
            let mut rank_set = RankSet::default();
            for _ in 0..ranks {
                let (socket, body) = (rank_set.connect()?, &body);
                let rank = move || Control::connect(socket, false).map(body);
                let thread = std::thread::Builder::new().spawn_scoped(scope, rank);
                thread.map_err(|error| JobError::system("cannot start a rank's thread", error))?;
            }
            self.supervise(rank_set, &placement, secret()?, launched, None, logs)
        })
    }

    /// Serves the ranks until the job ends, and then waits for their processes.
    fn supervise(
        &self,
        mut rank_set: RankSet,
        placement: &Placement,
        secret: [u8; 16],
        launched: SystemTime,
        interrupts: Option<&Interrupts>,
        logs: &mut impl LogSink,
    ) -> Result<JobEnd, JobError> {
        let until = self.max_time.and_then(|time| Instant::now().checked_add(time));
        let assign = |rank_set: &RankSet, domains: &[_]| {
            self.assign_places(rank_set, placement, domains, secret, launched)
        };
        let ending = Supervisor::new(&mut rank_set, logs, &assign).serve(interrupts, until)?;
        if matches!(&ending, JobEnd::Finished(results) if results.is_empty()) {
            return Err(JobError::Unjoined);
        }
        if matches!(ending, JobEnd::Finished(_)) && !rank_set.close(interrupts, until)? {
            return Ok(JobEnd::OutOfTime);
        }
        Ok(ending)
    }

    /// Tells every rank its place in the job.
    fn assign_places(
        &self,
        rank_set: &RankSet,
        placement: &Placement,
        domains: &[Option<MemoryDomain>],
        secret: [u8; 16],
        launched: SystemTime,
    ) {
        let Placement { machines, is_local } = placement;
        let usable = std::thread::available_parallelism().map_or(1, usize::from);
        let binds = self.bind && *is_local && machines.len() <= usable;
        let processors = if binds { system::processors() } else { Vec::new() };
        let hosts = self.hosts(machines, domains);
        for (rank, machine) in (0..rank_set.streams.len() as u32).map(Rank).zip(machines) {
            let assignment = Assignment {
                rank,
                secret,
                launched,
                profile: self.profile.clone(),
                links: self.links.clone(),
                hosts: hosts.clone(),
                spans_hosts: machines.iter().any(|other| other != machine),
                neighbours: machines.iter().filter(|&other| other == machine).count() as u32,
                processors: is_local.then_some(usable as u32),
                bind_to: processors.get(rank.index()).copied(),
            };
            rank_set.send(rank, &ToRank::Assignment(Box::new(assignment)));
        }
    }

    /// Each rank's host as the engine sees it: the machines, split further by which ranks can share memory and
    /// by `ranks_per_host`. Asking for a network on one machine makes each rank a host, since the network would
    /// otherwise carry nothing.
    fn hosts(&self, machines: &[u32], domains: &[Option<MemoryDomain>]) -> Vec<u32> {
        let networked =
            self.links.transport != Transport::Shm && machines.iter().all(|&machine| machine == 0);
        let group = match self.profile.ranks_per_host {
            0 if networked => 1,
            0 => u32::MAX,
            ranks => ranks,
        };
        // A rank whose domain is unknown shares memory with no other.
        let key =
            |(rank, (machine, domain)): (u32, (_, &Option<_>))| (machine, domain.ok_or(rank), rank / group);
        numbered((0..).zip(machines.iter().zip(domains)).map(key))
    }
}

impl Placement {
    fn here(ranks: u32) -> Result<Placement, JobError> {
        if !(1..=LOCAL_RANKS_MAX).contains(&ranks) {
            let limit = format!("one machine runs 1 to {LOCAL_RANKS_MAX} ranks, not {ranks}");
            return Err(JobError::Environment(limit));
        }
        Ok(Placement { machines: vec![0; ranks as usize], is_local: true })
    }
}

/// Gives equal keys equal numbers, from 0 in order of first appearance.
fn numbered<K: std::hash::Hash + Eq>(keys: impl Iterator<Item = K>) -> Vec<u32> {
    let mut numbers = rendez_model::FastMap::default();
    let number = |key| {
        let next = numbers.len() as u32;
        *numbers.entry(key).or_insert(next)
    };
    keys.map(number).collect()
}

/// A random value that only the job's processes will know.
fn secret() -> Result<[u8; 16], JobError> {
    let mut secret = [0; 16];
    getrandom::fill(&mut secret)
        .map_err(|error| JobError::Environment(format!("no random numbers: {error}")))?;
    Ok(secret)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_follow_the_machines_the_transport_and_the_profile() {
        let hosts = |transport, ranks_per_host, machines: [u32; 4]| {
            Job::new(Profile { ranks_per_host, ..Profile::default() })
                .on(transport)
                .hosts(&machines, &[MemoryDomain::own(); 4])
        };
        assert_eq!(hosts(Transport::Shm, 0, [0; 4]), [0, 0, 0, 0]);
        assert_eq!(hosts(Transport::Tcp, 0, [0; 4]), [0, 1, 2, 3]);
        assert_eq!(hosts(Transport::Tcp, 2, [0; 4]), [0, 0, 1, 1]);
        assert_eq!(hosts(Transport::Tcp, 0, [0, 1, 0, 1]), [0, 1, 0, 1]);
        assert_eq!(hosts(Transport::Shm, 2, [0, 0, 0, 1]), [0, 0, 1, 2]);
    }
}
