//! One rank's process, and the checker's end of its mailbox.

use super::messages::{Entry, Payload, Response, Segment};
use super::{Halt, Shared};
use rendez_control::agent::{RankFinding, StackId};
use rendez_control::{Command, Item, Launch, Mailbox, Observed, Pause, Payloads, Query};
use rendez_model::{InputError, Rank, units::format_time};
use rendez_world::{Contained, Spawn, World};
use rustix::fs::{MemfdFlags, SealFlags};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::{ffi::OsStrExt, fs::FileExt, net::UnixStream, process::ExitStatusExt};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How often a wait looks at its limits. Time is counted in these, so a checker that is suspended loses none.
const SLICE: Duration = Duration::from_millis(100);

/// A yield gives a whole time slice to any busy process, where a sleeper would be woken ahead of that. So once a wait has
/// taken this long, all waits sleep at once for so many times as long, up to a limit.
const SLOW_WAIT: Duration = Duration::from_millis(1);
const TIMES_SLOW_WAIT: u32 = 8;
const SLEEPING_MAX: Duration = Duration::from_millis(50);

/// The most that a rank can print between two pauses; further writes fail.
const OUTPUT_MAX: u64 = 64 << 20;

/// Settings that make runs repeat and output prompt, unless the user has others.
const ENVIRONMENT: [(&str, &str); 8] = [
    ("LD_BIND_NOW", "1"),
    ("PYTHONUNBUFFERED", "1"),
    ("PYTHONDONTWRITEBYTECODE", "1"),
    ("PYTHONMALLOC", "malloc"),
    ("GFORTRAN_UNBUFFERED_PRECONNECTED", "y"),
    ("OMP_NUM_THREADS", "1"),
    ("OMP_WAIT_POLICY", "passive"),
    ("OPENBLAS_NUM_THREADS", "1"),
];

/// The kernel would otherwise write to a rank's memory whenever it is scheduled.
const TUNABLES: (&str, &str) = ("GLIBC_TUNABLES", "glibc.pthread.rseq=0");

/// A program seldom sends itself these.
const OUTSIDE_SIGNALS: [i32; 5] = [libc::SIGKILL, libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT];

/// How a rank's turn ended.
#[derive(Clone, Copy)]
pub(super) enum TurnEnd {
    Paused(Pause),
    /// The process that ran the rank has ended, and its backup is paused.
    BackupTookOver,
    /// Nothing is left of the rank.
    Gone,
}

/// What follows the last query of a turn.
struct LastRecords {
    pause: Option<Pause>,
    /// The status of the process, if its backup has reported that.
    ended: Option<i32>,
    findings: Vec<RankFinding>,
}

pub(super) struct Process {
    shared: Arc<Shared>,
    launch: Launch,
    contained: Contained,
    socket: UnixStream,
    mailbox: Mailbox,
    /// Its standard output and error. The offset is shared with it.
    output: File,
    /// The real number of the process that has called MPI.
    joined: Option<u32>,
    /// All that it has observed.
    pub observed: Observed,
}

impl Process {
    pub fn spawn(shared: &Arc<Shared>, launch: Launch, world: &World) -> Result<Process, InputError> {
        let mut command = (shared.launcher)()?;
        // Python's sets have another order in each process of a real job.
        let hash_seed = (launch.rank + 1).to_string();
        let settings = ENVIRONMENT.into_iter().chain([("PYTHONHASHSEED", &*hash_seed)]);
        command.envs(settings.filter(|(name, _)| std::env::var_os(name).is_none()));
        let tunables = std::env::var(TUNABLES.0).map_or(String::new(), |others| others + ":") + TUNABLES.1;
        command
            .env(TUNABLES.0, tunables)
            .env("RENDEZ_WORLD_RANK", launch.rank.to_string())
            .env(OsStr::from_bytes(Launch::VARIABLE.to_bytes()), launch.to_text());
        let spawn = || {
            let ((socket, theirs), memory) = (UnixStream::pair()?, Mailbox::create()?);
            socket.set_read_timeout(Some(SLICE))?;
            let output = File::from(rustix::fs::memfd_create(
                "output",
                MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING,
            )?);
            output.set_len(OUTPUT_MAX)?;
            rustix::fs::fcntl_add_seals(&output, SealFlags::GROW | SealFlags::SHRINK)?;
            let mailbox = Mailbox::map(memory.as_fd())?;
            let randomness = launch.environment.variant(rendez_control::Freedom::Randomness);
            let settings = Spawn {
                output: output.as_fd(),
                inherited: &[(theirs.as_fd(), Mailbox::SOCKET), (memory.as_fd(), Mailbox::MEMORY)],
                virtual_pid: Launch::FIRST_PID + launch.rank,
                seed: (randomness as u64) << 32 | u64::from(launch.rank),
            };
            let (contained, shared) = (world.spawn(&command, settings)?, shared.clone());
            let (joined, observed) = (None, Observed::empty());
            io::Result::Ok(Process { shared, launch, contained, socket, mailbox, output, joined, observed })
        };
        spawn().map_err(|error| {
            InputError::new(format!(
                "cannot start {} as rank {}: {error}",
                command.get_program().display(),
                launch.rank
            ))
        })
    }

    fn cannot_follow(&self, why: impl std::fmt::Display, at: StackId) -> Halt {
        Halt::Unfollowable { rank: Rank(self.launch.rank), why: why.to_string(), at }
    }

    /// Starts the rank's turn. A rank that has gone is noticed by [`Process::receive`].
    pub fn send(&mut self, command: &Command, response: &Response) -> Result<(), Halt> {
        if !self.mailbox.set_command(&(command, &response.resumption, Payloads(&response.payloads))) {
            return Err(self.cannot_follow("receives over 2 GiB in one call", StackId::default()));
        }
        self.mailbox.set_may_yield(Instant::now() >= *self.shared.yields_from());
        self.mailbox.ranks_turn().give(self.socket.as_fd());
        Ok(())
    }

    /// Waits for the rank's turn to end. False if the rank has gone.
    fn wait(&mut self, at: StackId) -> Result<bool, Halt> {
        let (mut silent, mut records_len) = (Duration::ZERO, 0);
        if self.mailbox.checkers_turn().take_soon(self.mailbox.may_yield()) {
            return Ok(true);
        }
        loop {
            match self.socket.read(&mut [0]) {
                Ok(1) if self.mailbox.checkers_turn().try_take() => return Ok(true),
                Ok(1) => {}
                Ok(_) => return Ok(false),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                Err(_) => return Ok(false),
            }
            self.shared.check_limits()?;
            self.check_contained(at)?;
            let has_called = std::mem::replace(&mut records_len, self.mailbox.records_len()) != records_len;
            silent = if has_called { Duration::ZERO } else { silent + SLICE };
            let limit = self.shared.options.max_compute;
            // Ranks that outnumber the processors compute that much more slowly.
            if !self.launch.debugged && silent >= limit * self.shared.ranks_per_processor {
                let time = format_time(limit.as_nanos() as u64);
                let why = format!(
                    "has made no MPI call for {time}, and may compute for ever; --max-compute allows longer"
                );
                return Err(self.cannot_follow(why, at));
            }
        }
    }

    fn check_contained(&self, at: StackId) -> Result<(), Halt> {
        let Some(refusal) = self.contained.refusal() else { return Ok(()) };
        let allow = refusal.escape();
        Err(self.cannot_follow(format!("{refusal}, which cannot be undone; --allow {allow} lets it"), at))
    }

    fn await_status(&mut self) -> Result<ExitStatus, Halt> {
        for attempt in 0_u32.. {
            match self.contained.try_wait() {
                Ok(Some(status)) => return Ok(status),
                Ok(None) if Duration::from_micros(50) * attempt < self.shared.options.max_compute => {}
                _ => break,
            }
            self.shared.check_limits()?;
            std::thread::sleep(Duration::from_micros(50));
        }
        Err(self.cannot_follow("has closed its descriptor for the checker", StackId::default()))
    }

    /// The query that stands for the end of a process.
    fn end_of(&self, status: ExitStatus, at: StackId) -> Result<Query, Halt> {
        // A shell passes on the signal that killed its command as an exit status.
        let is_wrapped = self.joined != Some(self.contained.id());
        let signal =
            status.signal().or(status.code().filter(|&code| is_wrapped && code > 128).map(|code| code - 128));
        match signal {
            Some(signal) if OUTSIDE_SIGNALS.contains(&signal) => {
                Err(self.cannot_follow(format!("was killed from outside, by signal {signal}"), at))
            }
            _ => Ok(status.signal().map_or(Query::Exit(status.code().unwrap_or(0)), Query::Crash)),
        }
    }

    fn take_output(&mut self) -> Vec<u8> {
        let mut printed = vec![0; self.output.stream_position().unwrap_or(0).min(OUTPUT_MAX) as usize];
        if !printed.is_empty() {
            _ = self.output.read_exact_at(&mut printed, 0).and(self.output.rewind());
        }
        printed
    }

    pub fn take_accesses(&mut self) -> Vec<rendez_world::Access> {
        self.contained.take_accesses()
    }

    /// Adds the queries of the rank's turn to a segment.
    fn read_records(&mut self, segment: &mut Segment) -> Result<LastRecords, Halt> {
        let (mut records, mut findings) = (self.mailbox.records(), Vec::new());
        let (mut pause, mut ended, mut turn) = (None, None, None);
        while !records.is_empty() {
            let Ok((item, rest)) = postcard::take_from_bytes::<Item<Query, Vec<&[u8]>>>(records) else {
                return Err(self.cannot_follow("has written over its mailbox", StackId::default()));
            };
            records = rest;
            match item {
                Item::Joined(process) => {
                    self.joined = Some(process);
                    if self.launch.debugged {
                        let rank = self.launch.rank;
                        eprintln!(
                            "rank {rank} is process {process}, and waits in MPI_Init for a debugger: gdb -p {process}"
                        );
                    }
                }
                Item::Query { query, at, payloads, withheld, slept_ns, computed_ns } => {
                    let (payloads, findings) =
                        (payloads.into_iter().map(Payload::from).collect(), std::mem::take(&mut findings));
                    let entry = Entry {
                        payloads,
                        withheld,
                        slept_ns,
                        computed_ns,
                        findings,
                        turn: turn.take(),
                        ..Entry::new(query, at)
                    };
                    segment.entries.push(Arc::new(entry));
                }
                Item::Stack(id, stack) => self.shared.sites().define(id, stack),
                Item::Turn(ending) => turn = Some(Box::new(ending)),
                Item::Finding(finding) => findings.push(finding),
                Item::Unprotected(site, call) => {
                    self.shared.unprotected().entry(site).or_insert(call.clone()).receives |= call.receives
                }
                Item::Paused(paused) => pause = Some(paused),
                Item::Ended(status) => ended = Some(status),
            }
        }
        Ok(LastRecords { pause, ended, findings })
    }

    /// Waits for the rank's turn to end, and reads what it did. `at` is where it was last seen.
    pub fn receive(&mut self, at: StackId) -> Result<(Segment, TurnEnd), Halt> {
        let (start, is_alive) = (Instant::now(), self.wait(at)?);
        if let Some(waited) = self.mailbox.may_yield().then(|| start.elapsed()).filter(|&it| it > SLOW_WAIT) {
            *self.shared.yields_from() = start + waited + SLEEPING_MAX.min(waited * TIMES_SLOW_WAIT);
        }
        let exit = if is_alive { None } else { Some(self.await_status()?) };
        let mut observed = self.mailbox.take_observed();
        observed.set(Observed::FILE_TIMES, self.contained.has_seen_times());
        self.observed |= observed;
        self.shared.note(observed);
        if observed.contains(Observed::NEEDS_SCHEDULING) {
            return Err(self.cannot_follow("calls MPI from several threads", at));
        }
        let mut segment = Segment {
            output: self.take_output(),
            is_timed: observed.contains(Observed::TIMED),
            ends_in_handler: observed.contains(Observed::ENTERED_HANDLER)
                && !observed.contains(Observed::LEFT_HANDLER),
            ..Segment::default()
        };
        let LastRecords { pause, ended, findings } = self.read_records(&mut segment)?;
        let at = segment.entries.last().map_or(at, |entry| entry.at);
        self.check_contained(at)?;
        segment.accesses = self.take_accesses();
        let status = match (pause, ended.map(ExitStatus::from_raw).or(exit)) {
            (Some(pause), None) => return Ok((segment, TurnEnd::Paused(pause))),
            (_, Some(status)) => status,
            (None, None) => {
                return Err(self.cannot_follow("has written to its descriptor for the checker", at));
            }
        };
        let query = self.end_of(status, at)?;
        if self.joined.is_none() {
            return Err(Halt::BadInput(self.never_joined(status, &segment.output)));
        }
        segment.entries.push(Arc::new(Entry { findings, ..Entry::new(query, StackId::default()) }));
        Ok((segment, if is_alive { TurnEnd::BackupTookOver } else { TurnEnd::Gone }))
    }

    fn never_joined(&self, status: ExitStatus, output: &[u8]) -> InputError {
        let how = match status.success() {
            true => "exited without calling MPI_Init in Rendez's library".into(),
            false => format!("failed ({status}) before it had got through MPI_Init in Rendez's library"),
        };
        let printed = String::from_utf8_lossy(output);
        let printed =
            if printed.is_empty() { String::new() } else { format!(". It printed:\n{}", printed.trim_end()) };
        let program = (self.shared.launcher)().map(|command| command.get_program().display().to_string());
        InputError::new(format!(
            "rank {} of {} {how}{printed}",
            self.launch.rank,
            program.unwrap_or_default()
        ))
    }

    /// The real number of the process that has called MPI.
    pub fn id(&self) -> Option<u32> {
        self.joined
    }

    /// Has a paused rank end by itself, and does not wait. So the ranks of a job can end side by side.
    pub fn request_exit(&mut self) {
        _ = self.socket.shutdown(std::net::Shutdown::Both);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.request_exit();
        // A rank under a debugger stops in its last call, for as long as the user wants.
        while self.launch.debugged && self.joined.is_some() && matches!(self.contained.try_wait(), Ok(None)) {
            std::thread::sleep(SLICE);
        }
    }
}
