//! What a rank does while it waits: it spins, yields, sleeps, and at last tells the supervisor.

use super::{Observer, Runtime};
use crate::Device;
use crate::launch::wire::{Failure, Idle, ToRank, ToSupervisor};
use crate::launch::{Control, REPEAT_EVERY};
use rendez_model::finding::{Need, Wait};
use rendez_model::{Call, Rank, Site};
use rendez_protocols::Polls;
use rendez_protocols::profile::Distance;
use std::time::{Duration, Instant};

/// How many idle turns a rank with a processor to itself takes between looks at the clock.
const SPINS: u32 = 256;
/// For so long it makes no system call, which would delay its seeing the next fragment of a message.
const SPINNING: Duration = Duration::from_micros(100);
/// Waking costs tens of microseconds, so such a rank stays awake for about as long as a large copy takes.
const AWAKE: Duration = Duration::from_micros(500);
/// How often a rank that shares its processor yields it before it sleeps.
const YIELDS: u32 = 64;
/// How long a rank waits before it first tells the supervisor.
const REPORT_AFTER: Duration = Duration::from_millis(20);
/// Work this short is spun through; longer work sleeps, as if each rank had a processor.
const SPUN_WORK: Duration = Duration::from_micros(200);

/// A stretch of time in which nothing has happened.
#[derive(Default)]
struct Lull {
    moves: u64,
    turns: u32,
    /// Whether the rank has stopped spinning.
    resting: bool,
    since: Option<Instant>,
    reported: bool,
}

impl Lull {
    /// Starts again if something has happened, and says whether it has.
    #[inline]
    fn broken(&mut self, moves: u64) -> bool {
        let broken = moves != self.moves;
        if broken {
            *self = Lull { moves, ..Lull::default() };
        }
        broken
    }

    fn length(&mut self) -> Duration {
        self.since.get_or_insert_with(Instant::now).elapsed()
    }

    /// Whether a report is due now: one after `first`, and then one whenever the supervisor asks.
    fn report_due(&mut self, first: Duration, control: &Control) -> bool {
        let due = if self.reported { control.confirmation_requested() } else { self.length() >= first };
        self.reported |= due;
        due
    }

    /// How long to sleep when what is awaited cannot end the sleep: it adds little to the time already spent.
    fn nap(&mut self, at_most: Duration) -> Duration {
        (self.length() / 4).clamp(Duration::from_micros(50), at_most)
    }
}

impl<L: Device, R: Device, O: Observer> Runtime<L, R, O> {
    /// Makes progress until `done`, which can change only when something moves.
    #[inline(never)]
    pub fn wait(&mut self, done: impl Fn(&Self) -> bool, waiting: &dyn Fn() -> Wait) -> Result<(), Failure> {
        let mut lull = Lull { moves: self.moves(), ..Lull::default() };
        loop {
            self.turn()?;
            if done(self) {
                return Ok(());
            }
            self.between_turns(&mut lull, waiting)?;
        }
    }

    /// The same until the call may return, compiled as one piece from the ring to the engine.
    #[inline(never)]
    pub(super) fn wait_until_ready(&mut self, waiting: &dyn Fn() -> Wait) -> Result<(), Failure> {
        let mut lull = Lull { moves: self.moves(), ..Lull::default() };
        loop {
            self.turn_inline()?;
            if self.engine.ready() {
                return Ok(());
            }
            self.between_turns(&mut lull, waiting)?;
        }
    }

    #[inline(always)]
    fn between_turns(&mut self, lull: &mut Lull, waiting: &dyn Fn() -> Wait) -> Result<(), Failure> {
        if lull.broken(self.moves()) {
            return Ok(());
        }
        lull.turns = lull.turns.wrapping_add(1);
        if self.crowded || lull.resting || lull.turns.is_multiple_of(SPINS) {
            self.rest(lull, waiting)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn rest(&mut self, lull: &mut Lull, waiting: &dyn Fn() -> Wait) -> Result<(), Failure> {
        lull.resting = self.crowded || lull.length() >= SPINNING;
        if !lull.resting {
            return Ok(());
        }
        let awake = if self.crowded { lull.turns <= YIELDS } else { lull.length() < AWAKE };
        if awake {
            self.wiring.progress.end_backoff();
            std::thread::yield_now();
            return Ok(());
        }
        if lull.report_due(REPORT_AFTER, &self.control) {
            self.report(true, Some(waiting()))?;
        }
        let at_most = if lull.reported { REPEAT_EVERY } else { REPORT_AFTER };
        self.sleep(lull, at_most)
    }

    /// Lets others run after a test or a probe that found nothing, if they need this processor.
    #[inline]
    pub fn give_way(&self) {
        if self.crowded {
            std::thread::yield_now();
        }
    }

    /// Sleeps until a link may have something. Only one link can end a sleep, so with two it naps on each.
    fn sleep(&mut self, lull: &mut Lull, at_most: Duration) -> Result<(), Failure> {
        if self.control.ended() {
            return Err(Failure::Ended);
        }
        self.wiring.progress.end_backoff();
        let mut nap = || lull.nap(Duration::from_millis(2)).min(at_most);
        match (&mut self.wiring.local, &mut self.wiring.remote) {
            _ if !self.wiring.own.is_empty() => {}
            (Some(local), None) => local.sleep(at_most)?,
            (None, Some(remote)) => remote.sleep(at_most)?,
            (Some(local), Some(remote)) => match (nap(), lull.turns % 2) {
                (nap, 0) => local.sleep(nap)?,
                (nap, _) => remote.sleep(nap)?,
            },
            (None, None) => std::thread::sleep(at_most),
        }
        Ok(())
    }

    /// Tells the supervisor that only a packet or a grant can move this rank.
    fn report(&mut self, polls: bool, waiting: Option<Wait>) -> Result<(), Failure> {
        self.wiring.observer.flush();
        let traffic = &self.wiring.traffic;
        self.control.send(&ToSupervisor::Idle(Idle {
            activity: traffic.moves,
            sent: (0..).map(Rank).zip(traffic.sent.iter().copied()).filter(|&(_, sent)| sent > 0).collect(),
            handled: traffic.handled,
            granted: self.granted,
            polls,
            stalled: traffic.unfinished > 0 || (polls && self.engine.has_parked()),
            waiting,
        }))
    }

    /// Ends the program, and goes on making progress until every rank has and no packet is in flight.
    pub fn finish(&mut self, site: Site) -> Result<(), Failure> {
        self.engine.call(&Call::Finish, site, &mut self.wiring)?;
        let mut lull = Lull { moves: self.moves(), ..Lull::default() };
        while !matches!(self.control.receive_within(Duration::ZERO)?, Some(ToRank::Close)) {
            self.wiring.progress.end_backoff();
            self.turn()?;
            if !lull.broken(self.moves()) {
                lull.turns = lull.turns.wrapping_add(1);
                if lull.report_due(Duration::ZERO, &self.control) {
                    self.report(true, None)?;
                }
                let nap = lull.nap(if self.crowded { REPEAT_EVERY } else { REPEAT_EVERY / 4 });
                self.sleep(&mut lull, nap)?;
            }
        }
        self.wiring.local.iter_mut().for_each(L::closing);
        self.wiring.remote.iter_mut().for_each(R::closing);
        Ok(())
    }

    /// Works outside MPI for a while.
    pub fn compute(&mut self, time: Duration) -> Result<(), Failure> {
        let start = Instant::now();
        if time > REPORT_AFTER {
            self.wiring.observer.flush();
        }
        while let Some(left) = time.checked_sub(start.elapsed()) {
            let busy = self.engine.polls() == Polls::Must || !self.flushed();
            if busy {
                self.stay_outside()?;
            }
            if left > SPUN_WORK {
                std::thread::sleep((left - SPUN_WORK / 2).min(if busy {
                    SPUN_WORK / 4
                } else {
                    REPEAT_EVERY
                }));
                if self.control.ended() {
                    return Err(Failure::Ended);
                }
            }
        }
        Ok(())
    }

    /// Adds one to a job-wide counter.
    pub fn signal(&mut self, counter: u32) -> Result<(), Failure> {
        self.control.send(&ToSupervisor::Signal(counter))
    }

    /// Waits outside MPI until it can take one from a job-wide counter.
    pub fn await_signal(&mut self, counter: u32) -> Result<(), Failure> {
        self.control.send(&ToSupervisor::Await(counter))?;
        let polls = self.engine.polls() == Polls::Must;
        let mut lull = Lull { moves: self.moves(), ..Lull::default() };
        while self.control.receive_within(lull.nap(REPEAT_EVERY / 4))?.is_none() {
            self.stay_outside()?;
            if !lull.broken(self.moves()) && lull.report_due(REPORT_AFTER, &self.control) {
                self.report(polls, Some(Wait::of([Need::Signal(counter)])))?;
            }
        }
        self.granted += 1;
        Ok(())
    }

    fn flushed(&self) -> bool {
        self.wiring.local.iter().all(L::flushed) && self.wiring.remote.iter().all(R::flushed)
    }

    /// Outside MPI the engine stands still, unless its progress is in the background. The links do not: what
    /// they have accepted must arrive, as it does on hardware and in the simulator.
    fn stay_outside(&mut self) -> Result<(), Failure> {
        if self.engine.polls() == Polls::Must {
            self.wiring.progress.end_backoff();
            return self.turn();
        }
        let links = [
            (Distance::Local, self.wiring.local.is_some()),
            (Distance::Remote, self.wiring.remote.is_some()),
        ];
        for (via, _) in links.into_iter().filter(|&(_, present)| present) {
            while let Some(arrival) = self.wiring.pump(via)? {
                self.finished_outside.push((via, arrival));
            }
        }
        Ok(())
    }
}
