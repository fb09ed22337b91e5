//! The one process that hears from every rank: it keeps the directory and the signals, and ends the job.

use super::stillness::{Still, Stillness};
use super::switchboard::Switchboard;
use super::system::{Interrupts, MemoryDomain};
use super::wire::{self, Failure, LinkAbilities, Order, Report};
use super::{JobError, crew::Crew};
use rendez_model::finding::{Blocked, Need, Wait};
use rendez_model::{FastMap, Rank, Violation};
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
pub(crate) trait Audience {
    /// Takes more of a rank's log. False ends the job.
    fn hear(&mut self, rank: Rank, log: &[u8]) -> bool;

    /// Whether it holds so much of this rank's log that the rank should wait.
    fn is_full(&self, rank: Rank) -> bool;
}

/// Nobody: the ranks keep no logs.
impl Audience for () {
    fn hear(&mut self, _rank: Rank, _log: &[u8]) -> bool {
        true
    }

    fn is_full(&self, _rank: Rank) -> bool {
        false
    }
}

/// How a job ended, short of an error.
#[derive(Debug)]
pub(crate) enum Ending {
    /// Every rank finished, with these results. There are none if no rank joined the job.
    Finished(Vec<Vec<u8>>),
    /// It deadlocked, or a rank's engine or program found a property broken.
    Violated(Violation),
    /// The audience had heard enough.
    Dismissed,
    OutOfTime,
}

#[derive(Default)]
struct Counter {
    signals: u64,
    waiting: VecDeque<Rank>,
}

pub(super) struct Supervisor<'a, A> {
    crew: &'a mut Crew,
    audience: &'a mut A,
    welcome: Welcomer<'a>,
    /// What each rank that has joined can share memory with.
    domains: FastMap<Rank, Option<MemoryDomain>>,
    directory: FastMap<(Rank, String), Vec<u8>>,
    /// Whether any rank has joined, and those that have exited before that.
    joined: bool,
    absent: BTreeSet<Rank>,
    opened: usize,
    abilities: LinkAbilities,
    counters: FastMap<u32, Counter>,
    granted: Vec<u64>,
    results: Vec<Vec<u8>>,
    stillness: Stillness,
    /// The first rank to fail, and when to stop waiting for a better explanation.
    failed: Option<(Rank, Failure, Instant)>,
}

/// Tells every rank its place in the job, given each one's domain.
type Welcomer<'a> = &'a dyn Fn(&Crew, &[Option<MemoryDomain>]);

type Outcome = Result<Option<Ending>, JobError>;

impl<'a, A: Audience> Supervisor<'a, A> {
    pub fn new(crew: &'a mut Crew, audience: &'a mut A, welcome: Welcomer<'a>) -> Self {
        let ranks = crew.streams.len();
        Supervisor {
            crew,
            audience,
            welcome,
            domains: FastMap::default(),
            directory: FastMap::default(),
            joined: false,
            absent: BTreeSet::new(),
            opened: 0,
            abilities: [None; 2],
            counters: FastMap::default(),
            granted: vec![0; ranks],
            results: vec![Vec::new(); ranks],
            stillness: Stillness::new(ranks),
            failed: None,
        }
    }

    /// Serves the ranks until the job ends.
    pub fn serve(
        mut self,
        interrupts: Option<&Interrupts>,
        until: Option<Instant>,
    ) -> Result<Ending, JobError> {
        let deaf = |error| JobError::system("cannot listen to the ranks", error);
        let mut switchboard = Switchboard::new(&self.crew.streams).map_err(deaf)?;
        let mut inboxes = vec![Vec::new(); self.crew.streams.len()];
        let mut chunk = vec![0; 1 << 16];
        loop {
            let heard = switchboard.wait(TICK).map_err(deaf)?;
            if let Some(signal) = interrupts.and_then(Interrupts::caught) {
                return Err(JobError::Interrupted { signal });
            }
            for &rank in &heard {
                if let Some(ending) = self.listen(rank, &mut chunk, &mut inboxes[rank.index()])? {
                    return Ok(ending);
                }
                if self.absent.contains(&rank) {
                    switchboard.forget(&self.crew.streams[rank.index()]).map_err(deaf)?;
                }
            }
            switchboard.hold(&self.crew.streams, &heard, |rank| self.audience.is_full(rank)).map_err(deaf)?;
            let now = Instant::now();
            if self.stillness.asks(now) {
                self.crew.tell_all(&Order::Confirm);
            }
            match self.failed.take_if(|(.., until)| now >= *until) {
                Some((rank, failure, _)) => return failure.verdict(rank).map(Ending::Violated),
                None if until.is_some_and(|until| now >= until) => return Ok(Ending::OutOfTime),
                None => {}
            }
        }
    }

    /// Reads once from a rank, and acts on every whole report.
    fn listen(&mut self, rank: Rank, chunk: &mut [u8], inbox: &mut Vec<u8>) -> Outcome {
        match (&self.crew.streams[rank.index()]).read(chunk) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(None),
            Ok(0) | Err(_) => {
                let status = self.crew.status(rank);
                return self.exited(rank, status);
            }
            Ok(len) => inbox.extend_from_slice(&chunk[..len]),
        }
        let garbled = |error| JobError::Failed { rank, cause: format!("its report is garbled: {error}") };
        let mut rest = &inbox[..];
        while let Some(report) = wire::split(&mut rest).map_err(garbled)? {
            if let Some(ending) = self.act(rank, report)? {
                return Ok(Some(ending));
            }
        }
        inbox.drain(..inbox.len() - rest.len());
        Ok(None)
    }

    /// A program need not join the job, as long as none of its ranks does and all of them succeed.
    fn exited(&mut self, rank: Rank, status: Option<ExitStatus>) -> Outcome {
        if self.joined || !status.is_some_and(|status| status.success()) {
            return Err(JobError::Died { rank, status });
        }
        self.absent.insert(rank);
        Ok((self.absent.len() == self.crew.streams.len()).then(|| Ending::Finished(Vec::new())))
    }

    fn act(&mut self, rank: Rank, report: Report<'_>) -> Outcome {
        self.joined |= !matches!(report, Report::Exited(_));
        if let (true, Some(&rank)) = (self.joined, self.absent.first()) {
            return Err(JobError::Died { rank, status: Some(ExitStatus::default()) });
        }
        match report {
            Report::Joined(domain) => self.join(rank, domain),
            Report::Publish(key, value) => drop(self.directory.insert((rank, key.into()), value.into())),
            Report::Opened(abilities) => self.opened(abilities),
            Report::Lookup(owner, key) => {
                self.crew.tell(rank, &Order::Entry(self.directory.get(&(owner, key.into())).cloned()));
            }
            Report::Signal(counter) => self.count(counter, |counter| counter.signals += 1),
            Report::Await(counter) => self.count(counter, |counter| counter.waiting.push_back(rank)),
            Report::Log(log) => return Ok((!self.audience.hear(rank, log)).then_some(Ending::Dismissed)),
            // A report that crossed a grant on its way is out of date.
            Report::Idle(idle) if idle.granted != self.granted[rank.index()] || self.failed.is_some() => {}
            Report::Idle(idle) => return self.stillness.report(rank, idle).map(|s| self.end(s)).transpose(),
            Report::Result(result) => self.results[rank.index()] = result.into(),
            Report::Failed(failure) => {
                self.failed.get_or_insert((rank, failure, Instant::now() + GRACE));
            }
            Report::Exited(status) => return self.exited(rank, Some(ExitStatus::from_raw(status))),
            Report::Aborted(code) => return Err(JobError::Aborted { rank, code }),
        }
        Ok(None)
    }

    fn join(&mut self, rank: Rank, domain: Option<MemoryDomain>) {
        let ranks = self.crew.streams.len();
        if self.domains.insert(rank, domain).is_none() && self.domains.len() == ranks {
            let domains: Vec<_> = (0..ranks as u32).map(|rank| self.domains[&Rank(rank)]).collect();
            (self.welcome)(self.crew, &domains);
        }
    }

    fn opened(&mut self, abilities: LinkAbilities) {
        for (common, own) in self.abilities.iter_mut().zip(abilities) {
            *common = common.iter().copied().chain(own).reduce(shared_by);
        }
        self.opened += 1;
        if self.opened == self.crew.streams.len() {
            self.crew.tell_all(&Order::Go(self.abilities));
        }
    }

    fn count(&mut self, number: u32, change: impl FnOnce(&mut Counter)) {
        let counter = self.counters.entry(number).or_default();
        change(counter);
        if let Some(rank) = counter.waiting.pop_front_if(|_| counter.signals > 0) {
            counter.signals -= 1;
            self.granted[rank.index()] += 1;
            self.stillness.wake(rank);
            self.crew.tell(rank, &Order::Granted);
        }
        if counter.signals == 0 && counter.waiting.is_empty() {
            self.counters.remove(&number);
        }
    }

    fn end(&mut self, still: Still) -> Result<Ending, JobError> {
        match still {
            Still::Finished => Ok(Ending::Finished(std::mem::take(&mut self.results))),
            Still::Deadlock(waiting) => Ok(Ending::Violated(deadlock(&waiting))),
            Still::Lost(rank) => {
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
fn shared_by(a: Abilities, b: Abilities) -> Abilities {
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
