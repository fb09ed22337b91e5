//! The supervisor, to which every rank is connected. It keeps the ranks' addresses and the counters of `signal`
//! and `await`, and ends the job.

use super::poller::Poller;
use super::system::{Interrupts, MemoryDomain};
use super::termination::{Termination, TerminationDetector};
use super::wire::{self, Failure, LinkAbilities, ToRank, ToSupervisor};
use super::{JobError, ranks::RankSet};
use rendez_model::finding::{Blocked, Need, Wait};
use rendez_model::{FastMap, Rank, Violation};
use rendez_protocols::Footprint;
use rendez_protocols::link::Abilities;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{self, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

/// How often the supervisor looks at the clock.
const TICK: Duration = Duration::from_millis(50);
/// How long a failure waits for its cause: a link may notice a peer's death before the supervisor does.
const GRACE: Duration = Duration::from_millis(200);

/// Takes the ranks' logs.
pub(crate) trait LogSink {
    /// Takes more of a rank's log. Returning false ends the job.
    fn append(&mut self, rank: Rank, log: &[u8]) -> bool;

    /// Whether it holds so much of this rank's log that the rank should wait.
    fn is_full(&self, rank: Rank) -> bool;
}

/// For jobs whose ranks keep no logs.
impl LogSink for () {
    fn append(&mut self, _rank: Rank, _log: &[u8]) -> bool {
        true
    }

    fn is_full(&self, _rank: Rank) -> bool {
        false
    }
}

/// How a job ended, short of an error.
#[derive(Debug)]
pub(crate) enum JobEnd {
    /// Every rank finished, with these results. There are none if no rank joined the job.
    Finished(Vec<RankResult>),
    /// It deadlocked, or a rank's engine or program found a property broken.
    Violated(Violation),
    /// The [`LogSink`] ended it, having found a violation.
    StoppedByLog,
    OutOfTime,
}

/// What a rank that has finished leaves behind.
#[derive(Clone, Debug, Default)]
pub(crate) struct RankResult {
    /// What its code returned.
    pub value: Vec<u8>,
    pub footprint: Footprint,
}

/// A semaphore of a scenario's `signal` and `await`.
#[derive(Default)]
struct Counter {
    signals: u64,
    waiting: VecDeque<Rank>,
}

pub(super) struct Supervisor<'a, A> {
    rank_set: &'a mut RankSet,
    logs: &'a mut A,
    assign_places: AssignPlaces<'a>,
    /// What each rank that has joined can share memory with.
    domains: FastMap<Rank, Option<MemoryDomain>>,
    directory: FastMap<(Rank, String), Vec<u8>>,
    /// Whether any rank has joined, and those that have exited before that.
    joined: bool,
    absent: BTreeSet<Rank>,
    /// How many ranks have opened their links, and what all of those links can do.
    opened: usize,
    abilities: LinkAbilities,
    counters: FastMap<u32, Counter>,
    /// How many of each rank's `await`s have been granted.
    granted: Vec<u64>,
    results: Vec<RankResult>,
    detector: TerminationDetector,
    /// The first rank to fail, and when to stop waiting for a better explanation.
    failed: Option<(Rank, Failure, Instant)>,
}

/// Tells every rank its place in the job, given each one's domain.
type AssignPlaces<'a> = &'a dyn Fn(&RankSet, &[Option<MemoryDomain>]);

/// How the job ends, if handling a message has ended it.
type Handled = Result<Option<JobEnd>, JobError>;

impl<'a, A: LogSink> Supervisor<'a, A> {
    pub fn new(rank_set: &'a mut RankSet, logs: &'a mut A, assign_places: AssignPlaces<'a>) -> Self {
        let ranks = rank_set.streams.len();
        Supervisor {
            rank_set,
            logs,
            assign_places,
            domains: FastMap::default(),
            directory: FastMap::default(),
            joined: false,
            absent: BTreeSet::new(),
            opened: 0,
            abilities: [None; 2],
            counters: FastMap::default(),
            granted: vec![0; ranks],
            results: vec![RankResult::default(); ranks],
            detector: TerminationDetector::new(ranks),
            failed: None,
        }
    }

    /// Serves the ranks until the job ends.
    pub fn serve(
        mut self,
        interrupts: Option<&Interrupts>,
        until: Option<Instant>,
    ) -> Result<JobEnd, JobError> {
        let cannot_poll = |error| JobError::system("cannot listen to the ranks", error);
        let mut poller = Poller::new(&self.rank_set.streams).map_err(cannot_poll)?;
        let mut inboxes = vec![Vec::new(); self.rank_set.streams.len()];
        let mut chunk = vec![0; 1 << 16];
        loop {
            let readable = poller.wait(TICK).map_err(cannot_poll)?;
            if let Some(signal) = interrupts.and_then(Interrupts::caught) {
                return Err(JobError::Interrupted { signal });
            }
            for &rank in &readable {
                if let Some(ending) = self.read_from(rank, &mut chunk, &mut inboxes[rank.index()])? {
                    return Ok(ending);
                }
                if self.absent.contains(&rank) {
                    poller.forget(&self.rank_set.streams[rank.index()]).map_err(cannot_poll)?;
                }
            }
            poller
                .pause_full(&self.rank_set.streams, &readable, |rank| self.logs.is_full(rank))
                .map_err(cannot_poll)?;
            let now = Instant::now();
            if self.detector.starts_round(now) {
                self.rank_set.send_all(&ToRank::Confirm);
            }
            match self.failed.take_if(|(.., until)| now >= *until) {
                Some((rank, failure, _)) => return failure.verdict(rank).map(JobEnd::Violated),
                None if until.is_some_and(|until| now >= until) => return Ok(JobEnd::OutOfTime),
                None => {}
            }
        }
    }

    /// Reads once from a rank, and acts on every whole report.
    fn read_from(&mut self, rank: Rank, chunk: &mut [u8], inbox: &mut Vec<u8>) -> Handled {
        match (&self.rank_set.streams[rank.index()]).read(chunk) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(None),
            Ok(0) | Err(_) => {
                let status = self.rank_set.status(rank);
                return self.exited(rank, status);
            }
            Ok(len) => inbox.extend_from_slice(&chunk[..len]),
        }
        let garbled = |error| JobError::Failed { rank, cause: format!("its report is garbled: {error}") };
        let mut rest = &inbox[..];
        while let Some(report) = wire::split(&mut rest).map_err(garbled)? {
            if let Some(ending) = self.handle(rank, report)? {
                return Ok(Some(ending));
            }
        }
        inbox.drain(..inbox.len() - rest.len());
        Ok(None)
    }

    /// A program need not join the job, as long as none of its ranks does and all of them succeed.
    fn exited(&mut self, rank: Rank, status: Option<ExitStatus>) -> Handled {
        if self.joined || !status.is_some_and(|status| status.success()) {
            return Err(JobError::Died { rank, status });
        }
        self.absent.insert(rank);
        Ok((self.absent.len() == self.rank_set.streams.len()).then(|| JobEnd::Finished(Vec::new())))
    }

    fn handle(&mut self, rank: Rank, report: ToSupervisor<'_>) -> Handled {
        self.joined |= !matches!(report, ToSupervisor::Exited(_));
        if let (true, Some(&rank)) = (self.joined, self.absent.first()) {
            return Err(JobError::Died { rank, status: Some(ExitStatus::default()) });
        }
        match report {
            ToSupervisor::Joined(domain) => self.join(rank, domain),
            ToSupervisor::Publish(key, value) => {
                drop(self.directory.insert((rank, key.into()), value.into()))
            }
            ToSupervisor::Opened(abilities) => self.opened(abilities),
            ToSupervisor::Lookup(owner, key) => {
                self.rank_set.send(rank, &ToRank::Entry(self.directory.get(&(owner, key.into())).cloned()));
            }
            ToSupervisor::Signal(counter) => self.count(counter, |counter| counter.signals += 1),
            ToSupervisor::Await(counter) => self.count(counter, |counter| counter.waiting.push_back(rank)),
            ToSupervisor::Log(log) => {
                return Ok((!self.logs.append(rank, log)).then_some(JobEnd::StoppedByLog));
            }
            // A report that crossed a grant on its way is out of date.
            ToSupervisor::Idle(idle)
                if idle.granted != self.granted[rank.index()] || self.failed.is_some() => {}
            ToSupervisor::Idle(idle) => {
                return self.detector.report(rank, idle).map(|s| self.end(s)).transpose();
            }
            ToSupervisor::Result(result) => self.results[rank.index()].value = result.into(),
            ToSupervisor::Footprint(footprint) => self.results[rank.index()].footprint = footprint,
            ToSupervisor::Failed(failure) => {
                self.failed.get_or_insert((rank, failure, Instant::now() + GRACE));
            }
            ToSupervisor::Exited(status) => return self.exited(rank, Some(ExitStatus::from_raw(status))),
            ToSupervisor::Aborted(code) => return Err(JobError::Aborted { rank, code }),
        }
        Ok(None)
    }

    fn join(&mut self, rank: Rank, domain: Option<MemoryDomain>) {
        let ranks = self.rank_set.streams.len();
        if self.domains.insert(rank, domain).is_none() && self.domains.len() == ranks {
            let domains: Vec<_> = (0..ranks as u32).map(|rank| self.domains[&Rank(rank)]).collect();
            (self.assign_places)(self.rank_set, &domains);
        }
    }

    fn opened(&mut self, abilities: LinkAbilities) {
        for (common, own) in self.abilities.iter_mut().zip(abilities) {
            *common = common.iter().copied().chain(own).reduce(common_abilities);
        }
        self.opened += 1;
        if self.opened == self.rank_set.streams.len() {
            self.rank_set.send_all(&ToRank::Go(self.abilities));
        }
    }

    fn count(&mut self, number: u32, change: impl FnOnce(&mut Counter)) {
        let counter = self.counters.entry(number).or_default();
        change(counter);
        if let Some(rank) = counter.waiting.pop_front_if(|_| counter.signals > 0) {
            counter.signals -= 1;
            self.granted[rank.index()] += 1;
            self.detector.wake(rank);
            self.rank_set.send(rank, &ToRank::Granted);
        }
        if counter.signals == 0 && counter.waiting.is_empty() {
            self.counters.remove(&number);
        }
    }

    fn end(&mut self, termination: Termination) -> Result<JobEnd, JobError> {
        match termination {
            Termination::Finished => Ok(JobEnd::Finished(std::mem::take(&mut self.results))),
            Termination::Deadlock(waiting) => Ok(JobEnd::Violated(deadlock(&waiting))),
            Termination::Lost(rank) => {
                let cause = "a link has held its packets for a minute while every rank was idle".into();
                Err(JobError::Failed { rank, cause })
            }
        }
    }
}

/// The deadlock of the ranks that wait. The others have finished.
fn deadlock(waiting: &BTreeMap<Rank, Wait>) -> Violation {
    let peer_of = |wait: &Wait| if let [need] = &wait.needs[..] { Need::peer(need) } else { None };
    let finished_peer = |wait: &Wait| peer_of(wait).filter(|peer| !waiting.contains_key(peer));
    let blocked: Vec<_> = (waiting.iter())
        .map(|(&rank, wait)| {
            let class = (
                &wait.function,
                wait.needs.first().map(std::mem::discriminant),
                finished_peer(wait).is_some(),
            );
            Blocked { rank, site: None, peer: peer_of(wait), class }
        })
        .collect();
    Violation::deadlock(&blocked, |rank| Wait {
        finished_peer: finished_peer(&waiting[&rank]),
        ..waiting[&rank].clone()
    })
}

/// What two ends of a link can both do.
fn common_abilities(a: Abilities, b: Abilities) -> Abilities {
    Abilities {
        send_bytes_max: a.send_bytes_max.min(b.send_bytes_max),
        rdma_bytes_max: a.rdma_bytes_max.min(b.rdma_bytes_max),
        in_place: a.in_place && b.in_place,
        get: a.get && b.get,
        put: a.put && b.put,
        pins: a.pins || b.pins,
        matches: a.matches && b.matches,
    }
}
