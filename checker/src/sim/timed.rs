//! The scheduler that follows virtual time: each rank has a clock, and the rank that is furthest behind goes next.
//!
//! For speed, a rank may run ahead of the others while nothing that they do could reach it in time to matter, as in
//! conservative discrete-event simulation: through calls that do not poll, through polls that are less than one latency
//! ahead, and through any poll that takes an arrival which nothing can still come before. Ranks that share cores do
//! not run ahead: see `sharing`.

use super::clock::{Activity, END_OF_TIME, LATEST, NEVER};
use super::cores::Cores;
use super::event_queue::{Entry, EventQueue};
use super::idle::PollCosts;
use super::network::{Address, ChannelKind, Wakeup};
use super::prefetch::{Prefetcher, SMALL_RANKS_MAX};
use super::rank_schedule::{Phase, RankSchedule};
use super::sharing::Sharing;
use super::simulation::Simulation;
use super::world::{SimWorld, StartedSend, StepKind};
use super::{Limit, Observer, Schedule, huge_pages, idle};
use rendez_model::{FastMap, Program, Rank, Request};
use rendez_protocols::profile::{Buffering, Collectives, Distance, Matching, WhileWaiting};
use rendez_protocols::{Deadlines, Input, Outside, Polls, Progress};
use std::collections::BTreeSet;

/// The most calls in a row that a rank makes ahead of the others.
const CALLS_AHEAD_MAX: u32 = 32;

/// How many legal matches one is drawn from, in a job of up to [`MANY_RANKS`].
const MATCHES_MAX: usize = 8;
const MANY_RANKS: u32 = 32;

pub(super) struct TimedScheduler<'j, 'a, P: Program, O> {
    pub simulation: &'j mut Simulation<'a, P, O>,
    schedule: Schedule,
    pub rank_schedules: Vec<RankSchedule>,
    /// Present if some host has more processes than cores.
    pub sharing: Option<Box<Sharing>>,
    event_queue: EventQueue,
    /// How far ahead of the others a rank may poll.
    lookahead: u64,
    calls_ahead: u32,
    /// Whether a poll always takes the earliest arrival, and the sender cannot tell when it does.
    takes_first: bool,
    running: Option<Rank>,
    /// The time of the first work that the running rank has given a peer's link, or else the end of time. The rank
    /// may not run past it, since the result may come at once.
    horizon: u64,
    pub poll_costs: PollCosts,
    /// Whether a rank polls while it waits in MPI, and does not sleep.
    polls_while_waiting: bool,
    wake_ns: u64,
    /// Whether the profile leaves matches or buffering to the scheduler.
    defers: bool,
    inputs: Vec<Input>,
    /// By rank, if an engine can have timers; otherwise empty.
    deadlines: Vec<Deadlines>,
    /// Whether each rank's latest send under a request fits its eager limit, if that decides buffering.
    small: Option<FastMap<(Rank, Request), bool>>,
    awaiting: BTreeSet<(u32, Rank)>,
}

/// Runs the job until it stops or nothing more happens.
pub(super) fn run<P: Program, O: Observer>(
    simulation: &mut Simulation<'_, P, O>,
    schedule: Schedule,
    modelled: bool,
) {
    let (setup, profile) = (simulation.world.setup, simulation.world.setup.profile());
    let between = || [Distance::Local, Distance::Remote].into_iter().filter(|&via| setup.has(via));
    let SimWorld { clocks, random, network, .. } = &mut simulation.world;
    let cores = Cores::new(setup, |rank| clocks[rank.index()].now, &mut random.schedule);
    // In these cases, what a step does depends on how far the others have come, so no rank may run ahead.
    let coupled = modelled
        || cores.is_some()
        || network.pools.as_ref().is_some_and(|pools| pools.locks_in_sends())
        || setup.is_lossy()
        || between().any(|via| profile.link(via).descriptors > 0 || profile.link(via).offload);
    let limited = Distance::ALL.iter().any(|&via| profile.link(via).eager_limit > 0);
    let mut prefetcher = (setup.ranks() > SMALL_RANKS_MAX).then(Prefetcher::default);
    let mut timed = TimedScheduler {
        rank_schedules: huge_pages::table(
            simulation.nodes.len(),
            std::iter::repeat(RankSchedule::new(Progress::new(setup))),
        ),
        sharing: cores.map(|cores| Box::new(Sharing::new(cores, simulation.nodes.len()))),
        event_queue: EventQueue::new(prefetcher.is_some()),
        lookahead: between().map(|via| profile.link(via).latency_ns).min().filter(|_| !coupled).unwrap_or(0),
        calls_ahead: if coupled { 0 } else { CALLS_AHEAD_MAX },
        takes_first: !coupled && Distance::ALL.iter().all(|&via| profile.link(via).drain_per_peer == 0),
        running: None,
        horizon: END_OF_TIME,
        poll_costs: PollCosts {
            link_ns: Distance::ALL.map(|via| profile.link(via).poll_ns),
            event_ns: profile.event_poll_ns,
        },
        polls_while_waiting: profile.waiting != WhileWaiting::Sleep,
        wake_ns: profile.wake_ns,
        defers: profile.matching == Matching::Any
            || profile.buffering == Buffering::Any
            || profile.collectives == Collectives::Any
            || setup.policy().defers(),
        inputs: Vec::new(),
        deadlines: vec![Deadlines::default(); if setup.has_plug_ins() { simulation.nodes.len() } else { 0 }],
        small: (schedule == Schedule::Timed && profile.buffering == Buffering::Any && limited)
            .then(Default::default),
        awaiting: BTreeSet::new(),
        schedule,
        simulation,
    };
    for (rank, clock) in (0..).map(Rank).zip(&timed.simulation.world.clocks) {
        timed.rank_schedules[rank.index()].wake = clock.now;
        timed.event_queue.add(clock.now, Entry::Turn(rank));
    }
    let shares_cores = timed.sharing.is_some();
    while let Some((at, entry)) = timed.event_queue.next().filter(|_| !timed.simulation.stopped) {
        if let Some(prefetcher) = &mut prefetcher {
            prefetcher.fetch(timed.event_queue.announce(), timed.simulation, &timed.rank_schedules);
            while timed.event_queue.is_late() {
                prefetcher.fetch(timed.event_queue.announce(), timed.simulation, &timed.rank_schedules);
            }
        }
        match entry {
            Entry::Turn(rank) if timed.rank_schedules[rank.index()].wake != at => {}
            _ if at >= END_OF_TIME => timed.simulation.stop(Limit::VirtualTime),
            Entry::Turn(rank) if shares_cores && !timed.claim_core(rank, at) => {}
            Entry::Turn(rank) => {
                // A rank that shares a core stops as soon as its clock moves, since its time slice may be over.
                timed.resume(rank, at, if shares_cores { at + 1 } else { END_OF_TIME });
                if shares_cores && !timed.simulation.stopped {
                    timed.release_core(rank, at);
                }
            }
            Entry::LinkWork(channel) => timed.serve(channel, at),
        }
    }
}

impl<P: Program, O: Observer> TimedScheduler<'_, '_, P, O> {
    /// Runs a rank until it must wait for the others, or has reached the `horizon`.
    fn resume(&mut self, rank: Rank, at: u64, horizon: u64) {
        self.simulation.world.rank = rank;
        (self.running, self.horizon) = (Some(rank), horizon);
        let mut calls_ahead = self.calls_ahead;
        let (in_call, posted) =
            (self.rank_schedules[rank.index()].in_call(), self.simulation.world.network.posted);
        self.rank_schedules[rank.index()].wake = NEVER;
        if let Phase::Idle { sleeps, .. } = self.rank_schedules[rank.index()].phase {
            self.rest(rank, at, sleeps);
        }
        let wake = loop {
            let RankSchedule { phase, wake, .. } = self.rank_schedules[rank.index()];
            match phase {
                _ if self.simulation.stopped => return,
                Phase::Polling if !self.poll(rank) => break self.next_poll(rank),
                Phase::Deciding if !self.decide(rank, &mut calls_ahead) => break self.simulation.world.now(),
                Phase::Polling | Phase::Deciding => {}
                Phase::Idle { sleeps: true, .. } if self.is_known(wake) => {
                    self.rank_schedules[rank.index()].wake = NEVER;
                    self.rest(rank, wake, true);
                }
                Phase::Idle { .. } => break wake,
            }
        };
        let rank_schedule = &mut self.rank_schedules[rank.index()];
        (self.running, rank_schedule.wake) = (None, NEVER);
        (rank_schedule.since, rank_schedule.stopped_at_step) =
            (self.simulation.world.now(), self.simulation.steps);
        rank_schedule.sent[usize::from(in_call)] = self.simulation.world.network.posted != posted;
        self.wake(rank, wake);
    }

    /// Whether all that could reach the running rank by this time has been sent.
    #[inline(always)]
    fn is_known(&self, time: u64) -> bool {
        let others = self.event_queue.first_time();
        time < self.horizon && (time < others || time - others < self.lookahead)
    }

    /// Whether the running rank's clock is not too far ahead of the others for it to act now.
    #[inline(always)]
    fn in_step(&self) -> bool {
        let now = self.simulation.world.now();
        self.is_known(now) || now == self.event_queue.first_time() && now < self.horizon
    }

    /// Brings a rank's turn forward to `at`. The running rank's turn enters the event queue only when it stops.
    #[inline]
    pub(super) fn wake(&mut self, rank: Rank, at: u64) {
        let rank_schedule = &mut self.rank_schedules[rank.index()];
        if at < rank_schedule.wake {
            rank_schedule.wake = at;
            if self.running != Some(rank) {
                self.event_queue.add(at, Entry::Turn(rank));
            }
        }
    }

    /// When a rank that is ahead of the others must go on polling. While its call waits, polls that find nothing
    /// affect nobody, so the next is made only once something arrives.
    #[inline]
    fn next_poll(&self, rank: Rank) -> u64 {
        let (engine, now) = (self.simulation.engine(rank), self.simulation.world.now());
        let declined = !self.simulation.world.network.ports[rank.index()].declined.is_empty();
        if engine.ready() || engine.finished() || declined || now >= END_OF_TIME {
            return now;
        }
        now.max(self.next_work(rank))
    }

    /// When a turn of progress would next have something to do: an arrival, a retry or a timeout.
    #[inline(always)]
    fn next_work(&self, rank: Rank) -> u64 {
        let timeout =
            self.deadlines.get(rank.index()).and_then(Deadlines::due_ns).map_or(NEVER, |due| due.min(LATEST));
        self.simulation
            .world
            .network
            .next_due(rank)
            .min(self.rank_schedules[rank.index()].retry_at)
            .min(timeout)
    }

    /// Makes the next poll of a turn. False if the others must catch up first.
    #[inline]
    fn poll(&mut self, rank: Rank) -> bool {
        let Some(via) = self.rank_schedules[rank.index()].progress.link() else {
            self.rank_schedules[rank.index()].phase = Phase::Deciding;
            return true;
        };
        if !(self.in_step()
            || self.takes_first && self.is_known(self.simulation.world.network.due_on(rank, via)))
        {
            return false;
        }
        let (progress, world) = (&mut self.rank_schedules[rank.index()].progress, &mut self.simulation.world);
        let channel = world.end(via).select(|from, len| progress.wants(from, len));
        let (clock, random) = world.clock();
        clock.work(Activity::Polling(via), self.poll_costs.link_ns[via as usize], random);
        progress.polled(channel.map(|channel| world.network.preview(channel)).as_ref());
        if progress.link() != Some(via) {
            world.end(via).reconsider();
        }
        if let Some(channel) = channel {
            let overtakes = world.network.draw_overtaker(channel, &mut world.random);
            self.simulation.receive(channel, overtakes);
            if self.simulation.engine(rank).answered() {
                self.rank_schedules[rank.index()].progress.answered(via);
                if self.rank_schedules[rank.index()].progress.link() != Some(via) {
                    self.simulation.world.end(via).reconsider();
                }
            }
            self.stepped(rank, self.simulation.world.network.address(channel).kind == ChannelKind::Finished);
        }
        true
    }

    /// Goes on to the next call, to another turn, or to rest. False if the others must catch up first.
    #[inline]
    fn decide(&mut self, rank: Rank, calls_ahead: &mut u32) -> bool {
        let (now, free_at) = (self.simulation.world.now(), self.free_at(rank));
        if free_at <= now {
            if !self.in_step() {
                let Some(fewer) = calls_ahead.checked_sub(1) else { return false };
                *calls_ahead = fewer;
            }
            self.call(rank, calls_ahead);
            return true;
        }
        let engine = self.simulation.engine(rank);
        let listens = engine.polls() == Polls::Must;
        let next_arrival = if listens { self.next_work(rank) } else { NEVER };
        if next_arrival <= now {
            self.begin_turn(rank);
            return true;
        }
        let (sleeps, rank_schedule) = (!engine.ready(), &mut self.rank_schedules[rank.index()]);
        (rank_schedule.phase, rank_schedule.since) = (Phase::Idle { listens, sleeps }, now);
        self.wake(rank, free_at);
        if next_arrival != NEVER {
            self.notify(rank, next_arrival);
        }
        true
    }

    /// When the current call can return, as far as is known.
    #[inline(always)]
    fn free_at(&mut self, rank: Rank) -> u64 {
        let (engine, now) = (self.simulation.engine(rank), self.simulation.world.now());
        match engine.outside() {
            Some(Outside::Compute(_)) => {
                now.saturating_add(self.rank_schedules[rank.index()].computing).min(LATEST)
            }
            Some(Outside::Await(counter)) => {
                let signalled = self.simulation.signal(counter);
                match signalled {
                    Some(_) => self.awaiting.remove(&(counter, rank)),
                    None => self.awaiting.insert((counter, rank)),
                };
                signalled.unwrap_or(NEVER)
            }
            _ if engine.ready() && self.simulation.closed_polling_loop(rank).is_none() => now,
            _ => NEVER,
        }
    }

    #[inline]
    fn call(&mut self, rank: Rank, calls_ahead: &mut u32) {
        self.simulation.advance(rank);
        if self.simulation.stopped {
            return;
        }
        let (outside, polls) = (self.simulation.engine(rank).outside(), self.simulation.engine(rank).polls());
        let world = &mut self.simulation.world;
        if let Some(small) = &mut self.small
            && let Some(StartedSend { request, to: Some(to), size }) = world.sent.take()
        {
            let link = world.setup.profile().link(world.setup.distance(rank, to));
            small
                .insert((rank, request), link.eager_limit > 0 && size + link.header_size <= link.eager_limit);
        }
        match outside {
            Some(Outside::Compute(ns)) if polls == Polls::Must || self.sharing.is_some() => {
                self.rank_schedules[rank.index()].computing = world.random.stretch(ns);
            }
            Some(Outside::Compute(ns)) => {
                world.charge(Activity::Compute, ns);
                *calls_ahead = 0;
            }
            Some(Outside::Signal(counter)) => self.signal(counter),
            // A loop of free polls would otherwise keep every other rank waiting.
            None if world.step_kind.contains(StepKind::POLLED) && world.setup.profile().call_ns == 0 => {
                world.charge(Activity::Calls, 1)
            }
            _ => {}
        }
        self.stepped(rank, true);
        if polls == Polls::Must {
            self.begin_turn(rank);
        }
    }

    /// Wakes one of the ranks that wait for this counter.
    fn signal(&mut self, counter: u32) {
        let waiting = self.awaiting.range((counter, Rank(0))..=(counter, Rank(u32::MAX))).next().copied();
        let Some((_, waiter)) = waiting.and_then(|entry| self.awaiting.take(&entry)) else { return };
        if let RankSchedule { phase: Phase::Idle { .. }, since, .. } = self.rank_schedules[waiter.index()] {
            self.wake(waiter, since.max(self.simulation.world.now()));
        }
    }

    #[inline(always)]
    fn begin_turn(&mut self, rank: Rank) {
        let rank_schedule = &mut self.rank_schedules[rank.index()];
        rank_schedule.phase = Phase::Polling;
        rank_schedule.progress.begin();
        if self.poll_costs.event_ns > 0 {
            let (clock, random) = self.simulation.world.clock();
            clock.work(Activity::EventLibrary, self.poll_costs.event_ns, random);
        }
        if rank_schedule.retry_at <= self.simulation.world.now() {
            rank_schedule.retry_at = NEVER;
            if self.simulation.engine(rank).has_parked() && !self.simulation.stopped {
                self.simulation.retry(rank);
                self.stepped(rank, true);
            }
        }
        if !self.deadlines.is_empty() {
            self.fire_timers(rank);
        }
    }

    #[cold]
    fn fire_timers(&mut self, rank: Rank) {
        let now = self.simulation.world.now();
        while !self.simulation.stopped
            && let Some(timer) = self.deadlines[rank.index()].expired(now)
        {
            self.simulation.apply(rank, Input::Timeout(timer));
            self.stepped(rank, true);
        }
    }

    #[cold]
    fn follow_timers(&mut self, rank: Rank) {
        // A layer that has failed is not asked again.
        if !self.simulation.stopped {
            self.deadlines[rank.index()]
                .update(self.simulation.world.now(), self.simulation.engine(rank).timers());
        }
    }

    /// Accounts for the time that a rank has been idle.
    fn rest(&mut self, rank: Rank, until: u64, sleeps: bool) {
        let round = self.simulation.closed_polling_loop(rank).map(|watched| watched.round);
        let (rank_schedule, (clock, random)) =
            (&mut self.rank_schedules[rank.index()], self.simulation.world.clock());
        let ran = clock.run_until(until, random);
        rank_schedule.phase = Phase::Deciding;
        if rank_schedule.computing > 0 {
            rank_schedule.computing = rank_schedule.computing.saturating_sub(ran);
            clock.book(Activity::Compute, ran);
        } else if let Some(round) = round {
            idle::repeat_loop(round, ran, clock, random);
        } else if sleeps && self.polls_while_waiting && ran > 0 {
            idle::spin(&mut rank_schedule.progress, &self.poll_costs, ran, clock, random);
            rank_schedule.phase = Phase::Polling;
        } else if ran > 0 {
            clock.book(Activity::Waiting, ran);
            rank_schedule.progress.end_backoff();
        }
    }

    /// Ends a step of the rank's. `may_release` says whether one of its sends may have become fit to be buffered.
    #[inline(always)]
    fn stepped(&mut self, rank: Rank, may_release: bool) {
        self.propagate_wakeups(rank);
        if self.defers {
            self.take_deferred(rank, may_release);
        }
        if !self.deadlines.is_empty() {
            self.follow_timers(rank);
        }
    }

    /// Takes every match that is legal now, and buffers the sends that the schedule buffers.
    fn take_deferred(&mut self, rank: Rank, may_release: bool) {
        let ranks = self.simulation.world.setup.ranks();
        // Among many senders, starting from a random one is choice enough.
        let limit = if ranks > MANY_RANKS { 1 } else { MATCHES_MAX };
        while !self.simulation.stopped
            && self.simulation.engine(rank).polls() == Polls::Must
            && self.simulation.engine(rank).may_match()
        {
            let from = Rank(self.simulation.world.random.schedule.below(ranks.into()) as u32);
            self.inputs.clear();
            self.simulation.engine_mut(rank).matches(&mut self.inputs, limit, from);
            if self.inputs.is_empty() {
                break;
            }
            let pick = self.simulation.world.random.schedule.below(self.inputs.len() as u64);
            self.simulation.apply(rank, self.inputs[pick as usize]);
            self.propagate_wakeups(rank);
        }
        let buffers = self.small.is_some() || self.schedule == Schedule::Buffered;
        if buffers && (may_release || self.simulation.engine(rank).in_collective()) {
            self.inputs.clear();
            self.simulation.engine_mut(rank).releases(&mut self.inputs, usize::MAX);
            while let Some(input @ Input::Release(request)) =
                self.inputs.pop().filter(|_| !self.simulation.stopped)
            {
                if self.small.as_ref().is_none_or(|small| small.get(&(rank, request)) == Some(&true)) {
                    self.simulation.apply(rank, input);
                    self.propagate_wakeups(rank);
                }
            }
        }
    }

    /// Lets a link do the work at the head of an unpolled channel.
    fn serve(&mut self, channel: u32, at: u64) {
        let Address { owner, kind, .. } = self.simulation.world.network.address(channel);
        if kind == ChannelKind::Datagram {
            self.simulation.world.step_kind = StepKind::empty();
            if let Some(step) = self.simulation.world.network.due_step(channel, at) {
                self.simulation.step_link(channel, step, at);
            }
            return self.propagate_wakeups(owner);
        }
        self.simulation.serve(channel);
        if let Some(next) = self.simulation.world.network.head(channel) {
            self.event_queue.add(next.due, Entry::LinkWork(channel));
        }
        self.propagate_wakeups(self.simulation.world.rank);
    }

    /// Wakes the ranks and links to which a rank's step has given something to do.
    #[inline(always)]
    fn propagate_wakeups(&mut self, rank: Rank) {
        if self.simulation.world.step_kind.contains(StepKind::REFUSED) {
            self.rank_schedules[rank.index()].retry_at = 0;
        }
        if !self.simulation.world.network.wakeups.is_empty() {
            self.wakeup();
        }
    }

    fn wakeup(&mut self) {
        while let Some(wakeup) = self.simulation.world.network.wakeups.pop() {
            match wakeup {
                Wakeup::Filled { channel, due } => match self.simulation.world.network.address(channel) {
                    Address { kind, .. } if !kind.polled() => {
                        self.horizon = due.min(self.horizon);
                        self.event_queue.add(due, Entry::LinkWork(channel));
                    }
                    Address { owner, via: Distance::Own, .. } => {
                        self.rank_schedules[owner.index()].progress.use_own();
                        self.notify(owner, due);
                    }
                    Address { owner, .. } => self.notify(owner, due),
                },
                Wakeup::Room { rank, at } => {
                    let retry_at = &mut self.rank_schedules[rank.index()].retry_at;
                    *retry_at = at.min(*retry_at);
                    self.notify(rank, at);
                }
            }
        }
    }

    /// Tells the scheduler that from `due` on, a poll by this rank would find something.
    #[inline]
    fn notify(&mut self, rank: Rank, due: u64) {
        let RankSchedule { phase, since, .. } = self.rank_schedules[rank.index()];
        match phase {
            Phase::Idle { listens: true, sleeps } => {
                let delay = if sleeps { self.simulation.world.random.spread(self.wake_ns) } else { 0 };
                self.wake(rank, if due <= since { since } else { due.saturating_add(delay).min(LATEST) });
            }
            Phase::Polling if self.running != Some(rank) => self.wake(rank, due.max(since)),
            _ => {}
        }
    }
}
