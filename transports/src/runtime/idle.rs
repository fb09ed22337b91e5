//! What a rank does while it waits: it spins, yields, sleeps, and at last tells the supervisor.

use super::{Observer, Rest, Runtime};
use crate::Device;
use crate::launch::wire::{Failure, Idle, ToRank, ToSupervisor};
use crate::launch::{Control, REPEAT_EVERY};
use rendez_model::finding::{Need, Wait};
use rendez_model::{Call, Rank, Site};
use rendez_protocols::profile::Distance;
use rendez_protocols::{Polls, SuspendedCall};
use std::time::{Duration, Instant};

/// How many idle turns a rank with a processor to itself takes between looks at the clock.
const SPINS: u32 = 256;
/// For so long a waiting rank makes no system call, which would delay its seeing the next fragment of a message.
const SPINNING: Duration = Duration::from_micros(100);
/// Waking costs tens of microseconds, so such a rank stays awake for about as long as a large copy takes.
const AWAKE: Duration = Duration::from_micros(500);
/// How often a rank that shares its processor yields it before it sleeps.
const YIELDS: u32 = 64;
/// How long a rank waits before it first tells the supervisor.
const REPORT_AFTER: Duration = Duration::from_millis(20);
/// Work this short is spun through; longer work sleeps, as if each rank had a processor.
const SPIN_WORK_MAX: Duration = Duration::from_micros(200);

/// The longest sleep of a thread that shares the engine. No other thread can end a sleep on a link, nor a link any other sleep.
const SHARED_SLEEP_MAX: Duration = Duration::from_millis(2);

/// What a thread that waits needs to know of the others that may use its engine.
pub struct OtherThreads<'a> {
    /// Whether one is waiting to use it.
    pub want_engine: &'a dyn Fn() -> bool,
    /// Whether any has ever used it.
    pub have_called: bool,
    /// Whether none can make a call until this thread's has returned.
    pub are_stuck: &'a dyn Fn() -> bool,
}

/// What a rank with nothing to do does next.
enum Idling {
    Spin,
    Yield,
    Sleep,
}

/// A stretch of time in which nothing has happened.
#[derive(Default)]
pub struct IdlePeriod {
    moves: u64,
    turns: u32,
    /// Whether the rank has stopped spinning.
    stopped_spinning: bool,
    since: Option<Instant>,
    reported: bool,
    /// For how long other threads have kept the rank from reporting.
    report_put_off: Duration,
}

impl IdlePeriod {
    /// Starts again if something has happened, and says whether it has.
    #[inline]
    fn restart_if_moved(&mut self, moves: u64) -> bool {
        let has_moved = moves != self.moves;
        if has_moved {
            *self = IdlePeriod { moves, ..IdlePeriod::default() };
        }
        has_moved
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
    fn sleep_time(&mut self, at_most: Duration) -> Duration {
        (self.length() / 4).clamp(Duration::from_micros(50), at_most)
    }
}

impl<L: Device, R: Device, O: Observer> Runtime<L, R, O> {
    /// Makes progress until `done`, which can change only when something moves.
    #[inline(never)]
    pub fn wait(&mut self, done: impl Fn(&Self) -> bool, waiting: &dyn Fn() -> Wait) -> Result<(), Failure> {
        let mut idle = IdlePeriod { moves: self.moves(), ..IdlePeriod::default() };
        loop {
            self.turn()?;
            if done(self) {
                return Ok(());
            }
            self.between_turns(&mut idle, waiting)?;
        }
    }

    /// As [`Self::wait`], until the call may return, compiled as one piece from the ring to the engine.
    #[inline(never)]
    pub(super) fn wait_until_ready(&mut self, waiting: &dyn Fn() -> Wait) -> Result<(), Failure> {
        let mut idle = IdlePeriod { moves: self.moves(), ..IdlePeriod::default() };
        loop {
            self.turn_inline()?;
            if self.engine.ready() {
                return Ok(());
            }
            self.between_turns(&mut idle, waiting)?;
        }
    }

    #[inline(always)]
    fn between_turns(&mut self, idle: &mut IdlePeriod, waiting: &dyn Fn() -> Wait) -> Result<(), Failure> {
        if idle.restart_if_moved(self.moves()) {
            return Ok(());
        }
        if self.count_idle_turn(idle) {
            self.yield_or_sleep(idle, waiting)?;
        }
        Ok(())
    }

    /// Says whether it is time to ask [`Self::idling`].
    #[inline(always)]
    fn count_idle_turn(&self, idle: &mut IdlePeriod) -> bool {
        idle.turns = idle.turns.wrapping_add(1);
        self.crowded || idle.stopped_spinning || idle.turns.is_multiple_of(SPINS)
    }

    fn idling(&mut self, idle: &mut IdlePeriod) -> Idling {
        idle.stopped_spinning = self.crowded || idle.length() >= SPINNING;
        if !idle.stopped_spinning {
            return Idling::Spin;
        }
        self.sink.progress.end_backoff();
        let is_awake = if self.crowded { idle.turns <= YIELDS } else { idle.length() < AWAKE };
        if is_awake { Idling::Yield } else { Idling::Sleep }
    }

    #[inline(never)]
    fn yield_or_sleep(&mut self, idle: &mut IdlePeriod, waiting: &dyn Fn() -> Wait) -> Result<(), Failure> {
        match self.idling(idle) {
            Idling::Spin => return Ok(()),
            Idling::Yield => {
                std::thread::yield_now();
                return Ok(());
            }
            Idling::Sleep => {}
        }
        if idle.report_due(REPORT_AFTER, &self.control) {
            self.report(true, Some(waiting()))?;
        }
        let at_most = if idle.reported { REPEAT_EVERY } else { REPORT_AFTER };
        self.sleep(idle, at_most)
    }

    /// Makes progress in one thread's call, until something happens, another thread wants the engine, or it is time to rest.
    pub fn advance(
        &mut self,
        call: &mut SuspendedCall,
        idle: &mut IdlePeriod,
        others: &OtherThreads<'_>,
        waiting: &dyn Fn() -> Wait,
    ) -> Result<Rest, Failure> {
        self.resumed(call, |runtime| {
            loop {
                runtime.turn()?;
                if idle.restart_if_moved(runtime.moves()) || runtime.engine.ready() || (others.want_engine)()
                {
                    return Ok(Rest::No);
                }
                match runtime.count_idle_turn(idle).then(|| runtime.idling(idle)) {
                    None | Some(Idling::Spin) => {}
                    Some(Idling::Yield) => return Ok(Rest::Yield),
                    Some(Idling::Sleep) => return runtime.sleep_among_threads(idle, others, waiting),
                }
            }
        })?
    }

    fn sleep_among_threads(
        &mut self,
        idle: &mut IdlePeriod,
        others: &OtherThreads<'_>,
        waiting: &dyn Fn() -> Wait,
    ) -> Result<Rest, Failure> {
        if idle.report_due(REPORT_AFTER + idle.report_put_off, &self.control) {
            idle.reported = (others.are_stuck)();
            match idle.reported {
                true => self.report(true, Some(waiting()))?,
                false => idle.report_put_off = idle.length() + REPEAT_EVERY,
            }
        }
        if others.have_called && !self.control.ended() {
            return Ok(Rest::Sleep(idle.sleep_time(SHARED_SLEEP_MAX)));
        }
        self.sleep(idle, if idle.reported { REPEAT_EVERY } else { SHARED_SLEEP_MAX }).map(|()| Rest::No)
    }

    /// Lets others run after a test or a probe that found nothing, if they need this processor.
    #[inline]
    pub fn give_way(&self) {
        if self.crowded {
            std::thread::yield_now();
        }
    }

    /// Sleeps until a link may have something. Only one link can end a sleep, so with two it sleeps briefly on each.
    fn sleep(&mut self, idle: &mut IdlePeriod, at_most: Duration) -> Result<(), Failure> {
        if self.control.ended() {
            return Err(Failure::Ended);
        }
        self.sink.progress.end_backoff();
        let at_most = self.timers.time_left().map_or(at_most, |left| left.min(at_most));
        let mut sleep_time = || idle.sleep_time(Duration::from_millis(2)).min(at_most);
        match (&mut self.sink.local, &mut self.sink.remote) {
            _ if !self.sink.own.is_empty() => {}
            (Some(local), None) => local.sleep(at_most)?,
            (None, Some(remote)) => remote.sleep(at_most)?,
            (Some(local), Some(remote)) => match (sleep_time(), idle.turns % 2) {
                (sleep_time, 0) => local.sleep(sleep_time)?,
                (sleep_time, _) => remote.sleep(sleep_time)?,
            },
            (None, None) => std::thread::sleep(at_most),
        }
        Ok(())
    }

    /// Tells the supervisor that only a packet or a grant can move this rank, unless a timer will.
    fn report(&mut self, polls: bool, waiting: Option<Wait>) -> Result<(), Failure> {
        self.sink.observer.flush();
        if polls && self.timers.time_left().is_some() {
            return Ok(());
        }
        let traffic = &self.sink.traffic;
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
        self.engine.call(&Call::Finish, site, &mut self.sink)?;
        let mut idle = IdlePeriod { moves: self.moves(), ..IdlePeriod::default() };
        while !matches!(self.control.receive_within(Duration::ZERO)?, Some(ToRank::Close)) {
            self.sink.progress.end_backoff();
            self.turn()?;
            if !idle.restart_if_moved(self.moves()) {
                idle.turns = idle.turns.wrapping_add(1);
                if idle.report_due(Duration::ZERO, &self.control) {
                    self.control.send(&ToSupervisor::Footprint(self.footprint()))?;
                    self.report(true, None)?;
                }
                let sleep_time = idle.sleep_time(if self.crowded { REPEAT_EVERY } else { REPEAT_EVERY / 4 });
                self.sleep(&mut idle, sleep_time)?;
            }
        }
        self.sink.local.iter_mut().for_each(L::closing);
        self.sink.remote.iter_mut().for_each(R::closing);
        Ok(())
    }

    /// Works outside MPI for a while.
    pub fn compute(&mut self, time: Duration) -> Result<(), Failure> {
        let start = Instant::now();
        if time > REPORT_AFTER {
            self.sink.observer.flush();
        }
        while let Some(left) = time.checked_sub(start.elapsed()) {
            let busy = self.engine.polls() == Polls::Must || !self.flushed();
            if busy {
                self.progress_outside_mpi()?;
            }
            if left > SPIN_WORK_MAX {
                std::thread::sleep((left - SPIN_WORK_MAX / 2).min(if busy {
                    SPIN_WORK_MAX / 4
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
        let mut idle = IdlePeriod { moves: self.moves(), ..IdlePeriod::default() };
        while self.control.receive_within(idle.sleep_time(REPEAT_EVERY / 4))?.is_none() {
            self.progress_outside_mpi()?;
            if !idle.restart_if_moved(self.moves()) && idle.report_due(REPORT_AFTER, &self.control) {
                self.report(polls, Some(Wait::of([Need::Signal(counter)])))?;
            }
        }
        self.granted += 1;
        Ok(())
    }

    fn flushed(&self) -> bool {
        self.sink.local.iter().all(L::flushed) && self.sink.remote.iter().all(R::flushed)
    }

    /// Outside MPI the engine stands still, unless its progress is in the background. The links do not: what
    /// they have accepted must arrive, as it does on hardware and in the simulator.
    fn progress_outside_mpi(&mut self) -> Result<(), Failure> {
        if self.engine.polls() == Polls::Must {
            self.sink.progress.end_backoff();
            return self.turn();
        }
        let links =
            [(Distance::Local, self.sink.local.is_some()), (Distance::Remote, self.sink.remote.is_some())];
        for (via, _) in links.into_iter().filter(|&(_, present)| present) {
            while let Some(arrival) = self.sink.pump(via)? {
                self.finished_outside.push((via, arrival));
            }
        }
        Ok(())
    }
}
