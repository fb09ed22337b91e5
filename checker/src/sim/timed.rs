//! Runs in virtual time: each rank has a clock, and the rank that is furthest behind goes next.
//!
//! A rank may run ahead of the others while nothing that they do could reach it in time to matter: through
//! calls that do not poll, through polls that are less than one latency ahead, and through any poll that takes a
//! parcel which nothing can still come before.

use super::agenda::{Agenda, Entry};
use super::ahead::{Ahead, SMALL_RANKS_MAX};
use super::clock::{Activity, END_OF_TIME, LATEST, NEVER};
use super::job::Job;
use super::network::{Address, Kind, Stir};
use super::runner::{Phase, Runner};
use super::{Limit, Observer, Schedule, idle};
use rendez_model::{FastMap, Program, Rank, Request};
use rendez_protocols::profile::{Buffering, Collectives, Distance, Matching};
use rendez_protocols::{Input, Outside, Polls, Progress};
use std::collections::BTreeSet;

/// The most calls in a row that a rank makes ahead of the others.
const CALLS_AHEAD_MAX: u32 = 32;

/// How many legal matches one is drawn from, in a job of up to [`MANY_RANKS`].
const MATCHES_MAX: usize = 8;
const MANY_RANKS: u32 = 32;

struct Timed<'j, 'a, P: Program, O> {
    job: &'j mut Job<'a, P, O>,
    schedule: Schedule,
    runners: Vec<Runner>,
    agenda: Agenda,
    /// How far ahead of the others a rank may poll.
    lookahead: u64,
    calls_ahead: u32,
    /// Whether a poll always takes the parcel that is due first, and the sender cannot tell when.
    takes_first: bool,
    running: Option<Rank>,
    /// The first chore that the running rank has caused, or else the end of time. Its result may come at once.
    horizon: u64,
    poll_ns: [u64; 3],
    wake_ns: u64,
    /// Whether the profile leaves steps to the driver.
    defers: bool,
    inputs: Vec<Input>,
    /// Whether each rank's latest send under a request fits its eager limit, if that decides buffering.
    small: Option<FastMap<(Rank, Request), bool>>,
    awaiting: BTreeSet<(u32, Rank)>,
}

/// Runs the job until it stops or nothing more happens.
pub(super) fn run<P: Program, O: Observer>(job: &mut Job<'_, P, O>, schedule: Schedule, modelled: bool) {
    let (setup, profile) = (job.scene.setup, job.scene.setup.profile());
    let between = || [Distance::Local, Distance::Remote].into_iter().filter(|&via| setup.has(via));
    // On these links, what an order does depends on how far the peer has come.
    let coupled =
        modelled || between().any(|via| profile.link(via).descriptors > 0 || profile.link(via).offload);
    let limited = Distance::ALL.iter().any(|&via| profile.link(via).eager_limit > 0);
    let mut ahead = (setup.ranks() > SMALL_RANKS_MAX).then(Ahead::default);
    let mut timed = Timed {
        runners: vec![Runner::new(Progress::new(setup)); job.nodes.len()],
        agenda: Agenda::new(ahead.is_some()),
        lookahead: between().map(|via| profile.link(via).latency_ns).min().filter(|_| !coupled).unwrap_or(0),
        calls_ahead: if coupled { 0 } else { CALLS_AHEAD_MAX },
        takes_first: !coupled && Distance::ALL.iter().all(|&via| profile.link(via).drain_per_peer == 0),
        running: None,
        horizon: END_OF_TIME,
        poll_ns: Distance::ALL.map(|via| profile.link(via).poll_ns),
        wake_ns: profile.wake_ns,
        defers: profile.matching == Matching::Any
            || profile.buffering == Buffering::Any
            || profile.collectives == Collectives::Any
            || setup.policy().defers(),
        inputs: Vec::new(),
        small: (schedule == Schedule::Timed && profile.buffering == Buffering::Any && limited)
            .then(Default::default),
        awaiting: BTreeSet::new(),
        schedule,
        job,
    };
    (0..setup.ranks()).for_each(|rank| timed.agenda.add(0, Entry::Turn(Rank(rank))));
    while let Some((at, entry)) = timed.agenda.next().filter(|_| !timed.job.stopped) {
        if let Some(ahead) = &mut ahead {
            ahead.fetch(timed.agenda.announce(), timed.job, &timed.runners);
            while timed.agenda.is_late() {
                ahead.fetch(timed.agenda.announce(), timed.job, &timed.runners);
            }
        }
        match entry {
            Entry::Turn(rank) if timed.runners[rank.index()].wake != at => {}
            _ if at >= END_OF_TIME => timed.job.stop(Limit::VirtualTime),
            Entry::Turn(rank) => timed.resume(rank, at),
            Entry::Chore(channel) => timed.serve(channel),
        }
    }
}

impl<P: Program, O: Observer> Timed<'_, '_, P, O> {
    /// Runs a rank until it must wait for the others.
    fn resume(&mut self, rank: Rank, at: u64) {
        self.job.scene.rank = rank;
        (self.running, self.horizon) = (Some(rank), END_OF_TIME);
        let mut calls_ahead = self.calls_ahead;
        let (in_call, posted) = (self.runners[rank.index()].in_call(), self.job.scene.network.posted);
        self.runners[rank.index()].wake = NEVER;
        if let Phase::Idle { sleeps, .. } = self.runners[rank.index()].phase {
            self.rest(rank, at, sleeps);
        }
        let wake = loop {
            let Runner { phase, wake, .. } = self.runners[rank.index()];
            match phase {
                _ if self.job.stopped => return,
                Phase::Polling if !self.poll(rank) => break self.next_poll(rank),
                Phase::Deciding if !self.decide(rank, &mut calls_ahead) => break self.job.scene.now(),
                Phase::Polling | Phase::Deciding => {}
                Phase::Idle { sleeps: true, .. } if self.is_known(wake) => {
                    self.runners[rank.index()].wake = NEVER;
                    self.rest(rank, wake, true);
                }
                Phase::Idle { .. } => break wake,
            }
        };
        let runner = &mut self.runners[rank.index()];
        (self.running, runner.wake) = (None, NEVER);
        (runner.since, runner.stopped_at_step) = (self.job.scene.now(), self.job.steps);
        runner.sent[usize::from(in_call)] = self.job.scene.network.posted != posted;
        self.wake(rank, wake);
    }

    /// Whether all that could reach the running rank by this time has been sent.
    #[inline(always)]
    fn is_known(&self, time: u64) -> bool {
        let others = self.agenda.first_time();
        time < self.horizon && (time < others || time - others < self.lookahead)
    }

    #[inline(always)]
    fn in_step(&self) -> bool {
        let now = self.job.scene.now();
        self.is_known(now) || now == self.agenda.first_time() && now < self.horizon
    }

    /// Brings a rank's turn forward. The running rank's enters the agenda only when it stops.
    #[inline]
    fn wake(&mut self, rank: Rank, at: u64) {
        let runner = &mut self.runners[rank.index()];
        if at < runner.wake {
            runner.wake = at;
            if self.running != Some(rank) {
                self.agenda.add(at, Entry::Turn(rank));
            }
        }
    }

    /// When a rank that is ahead of the others must go on polling. While its call waits, polls that find nothing
    /// affect nobody, so they are made only once there is news.
    #[inline]
    fn next_poll(&self, rank: Rank) -> u64 {
        let (engine, now) = (self.job.engine(rank), self.job.scene.now());
        let declined = !self.job.scene.network.ports[rank.index()].declined.is_empty();
        if engine.ready() || engine.finished() || declined || now >= END_OF_TIME {
            return now;
        }
        now.max(self.job.scene.network.next_due(rank).min(self.runners[rank.index()].retry_at))
    }

    /// Makes the next poll of a turn. False if the others must catch up first.
    #[inline]
    fn poll(&mut self, rank: Rank) -> bool {
        let Some(via) = self.runners[rank.index()].progress.link() else {
            self.runners[rank.index()].phase = Phase::Deciding;
            return true;
        };
        if !(self.in_step() || self.takes_first && self.is_known(self.job.scene.network.due_on(rank, via))) {
            return false;
        }
        let (progress, scene) = (&mut self.runners[rank.index()].progress, &mut self.job.scene);
        let channel = scene.end(via).select(|from, len| progress.wants(from, len));
        let (clock, dice) = scene.clock();
        clock.work(Activity::Polling(via), self.poll_ns[via as usize], dice);
        progress.polled(channel.map(|channel| scene.network.preview(channel)).as_ref());
        if progress.link() != Some(via) {
            scene.end(via).reconsider();
        }
        if let Some(channel) = channel {
            let overtakes = scene.network.draw_overtaker(channel, &mut scene.dice);
            self.job.receive(channel, overtakes);
            if self.job.engine(rank).answered() {
                self.runners[rank.index()].progress.answered(via);
                if self.runners[rank.index()].progress.link() != Some(via) {
                    self.job.scene.end(via).reconsider();
                }
            }
            self.stepped(rank, self.job.scene.network.address(channel).kind == Kind::Finished);
        }
        true
    }

    /// Goes on to the next call, to another turn, or to rest. False if the others must catch up first.
    #[inline]
    fn decide(&mut self, rank: Rank, calls_ahead: &mut u32) -> bool {
        let (now, free_at) = (self.job.scene.now(), self.free_at(rank));
        if free_at <= now {
            if !self.in_step() {
                let Some(fewer) = calls_ahead.checked_sub(1) else { return false };
                *calls_ahead = fewer;
            }
            self.call(rank, calls_ahead);
            return true;
        }
        let (engine, runner) = (self.job.engine(rank), &mut self.runners[rank.index()]);
        let listens = engine.polls() == Polls::Must;
        let news = if listens { self.job.scene.network.next_due(rank).min(runner.retry_at) } else { NEVER };
        if news <= now {
            self.begin_turn(rank);
            return true;
        }
        let sleeps = !engine.ready();
        (runner.phase, runner.since) = (Phase::Idle { listens, sleeps }, now);
        self.wake(rank, free_at);
        if news != NEVER {
            self.notify(rank, news);
        }
        true
    }

    /// When the current call can return, as far as is known.
    #[inline(always)]
    fn free_at(&mut self, rank: Rank) -> u64 {
        let (engine, now) = (self.job.engine(rank), self.job.scene.now());
        match engine.outside() {
            Some(Outside::Compute(_)) => now.saturating_add(self.runners[rank.index()].computing).min(LATEST),
            Some(Outside::Await(counter)) => {
                let signalled = self.job.signal(counter);
                match signalled {
                    Some(_) => self.awaiting.remove(&(counter, rank)),
                    None => self.awaiting.insert((counter, rank)),
                };
                signalled.unwrap_or(NEVER)
            }
            _ if engine.ready() && self.job.futile_loop(rank).is_none() => now,
            _ => NEVER,
        }
    }

    #[inline]
    fn call(&mut self, rank: Rank, calls_ahead: &mut u32) {
        self.job.advance(rank);
        if self.job.stopped {
            return;
        }
        let (outside, polls) = (self.job.engine(rank).outside(), self.job.engine(rank).polls());
        let scene = &mut self.job.scene;
        if let Some(small) = &mut self.small
            && let Some((request, Some(to), size)) = scene.sent.take()
        {
            let link = scene.setup.profile().link(scene.setup.distance(rank, to));
            small
                .insert((rank, request), link.eager_limit > 0 && size + link.header_size <= link.eager_limit);
        }
        match outside {
            Some(Outside::Compute(ns)) if polls == Polls::Must => {
                self.runners[rank.index()].computing = scene.dice.stretch(ns);
            }
            Some(Outside::Compute(ns)) => {
                scene.charge(Activity::Compute, ns);
                *calls_ahead = 0;
            }
            Some(Outside::Signal(counter)) => self.signal(counter),
            // A loop of free polls would otherwise keep every other rank waiting.
            None if scene.traits.polled && scene.setup.profile().call_ns == 0 => {
                scene.charge(Activity::Calls, 1)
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
        if let Runner { phase: Phase::Idle { .. }, since, .. } = self.runners[waiter.index()] {
            self.wake(waiter, since.max(self.job.scene.now()));
        }
    }

    #[inline(always)]
    fn begin_turn(&mut self, rank: Rank) {
        let runner = &mut self.runners[rank.index()];
        runner.phase = Phase::Polling;
        runner.progress.begin();
        if runner.retry_at <= self.job.scene.now() {
            runner.retry_at = NEVER;
            if self.job.engine(rank).has_parked() && !self.job.stopped {
                self.job.retry(rank);
                self.stepped(rank, true);
            }
        }
    }

    /// Accounts for the time that a rank has been idle.
    fn rest(&mut self, rank: Rank, until: u64, sleeps: bool) {
        let round = self.job.futile_loop(rank).map(|watched| watched.round);
        let (runner, (clock, dice)) = (&mut self.runners[rank.index()], self.job.scene.clock());
        let ran = clock.run_until(until, dice);
        runner.phase = Phase::Deciding;
        if runner.computing > 0 {
            runner.computing = runner.computing.saturating_sub(ran);
            clock.book(Activity::Compute, ran);
        } else if let Some(round) = round {
            idle::go_round(round, ran, clock, dice);
        } else if sleeps && self.wake_ns == 0 && ran > 0 {
            idle::spin(&mut runner.progress, self.poll_ns, ran, clock, dice);
            runner.phase = Phase::Polling;
        } else if ran > 0 {
            clock.book(Activity::Waiting, ran);
            runner.progress.rouse();
        }
    }

    /// Ends a step of the rank's. `may_release` says whether one of its sends may have become fit to be buffered.
    #[inline(always)]
    fn stepped(&mut self, rank: Rank, may_release: bool) {
        self.spread_news(rank);
        if self.defers {
            self.take_deferred(rank, may_release);
        }
    }

    /// Takes every match that is legal now, and buffers the sends that the schedule buffers.
    fn take_deferred(&mut self, rank: Rank, may_release: bool) {
        let ranks = self.job.scene.setup.ranks();
        // Among many senders, starting from a random one is choice enough.
        let limit = if ranks > MANY_RANKS { 1 } else { MATCHES_MAX };
        while !self.job.stopped
            && self.job.engine(rank).polls() == Polls::Must
            && self.job.engine(rank).may_match()
        {
            let from = Rank(self.job.scene.dice.schedule.below(ranks.into()) as u32);
            self.inputs.clear();
            self.job.engine_mut(rank).matches(&mut self.inputs, limit, from);
            if self.inputs.is_empty() {
                break;
            }
            let pick = self.job.scene.dice.schedule.below(self.inputs.len() as u64);
            self.job.apply(rank, self.inputs[pick as usize]);
            self.spread_news(rank);
        }
        let buffers = self.small.is_some() || self.schedule == Schedule::Buffered;
        if buffers && (may_release || self.job.engine(rank).in_collective()) {
            self.inputs.clear();
            self.job.engine_mut(rank).releases(&mut self.inputs, usize::MAX);
            while let Some(input @ Input::Release(request)) = self.inputs.pop().filter(|_| !self.job.stopped)
            {
                if self.small.as_ref().is_none_or(|small| small.get(&(rank, request)) == Some(&true)) {
                    self.job.apply(rank, input);
                    self.spread_news(rank);
                }
            }
        }
    }

    /// Lets a link do the work at the head of an unpolled channel.
    fn serve(&mut self, channel: u32) {
        self.job.serve(channel);
        if let Some(next) = self.job.scene.network.head(channel) {
            self.agenda.add(next.due, Entry::Chore(channel));
        }
        self.spread_news(self.job.scene.rank);
    }

    /// Passes on the news of a rank's step.
    #[inline(always)]
    fn spread_news(&mut self, rank: Rank) {
        if self.job.scene.traits.refused {
            self.runners[rank.index()].retry_at = 0;
        }
        if !self.job.scene.network.stirs.is_empty() {
            self.stir();
        }
    }

    fn stir(&mut self) {
        while let Some(stir) = self.job.scene.network.stirs.pop() {
            match stir {
                Stir::Filled { channel, due } => match self.job.scene.network.address(channel) {
                    Address { kind, .. } if !kind.polled() => {
                        self.horizon = due.min(self.horizon);
                        self.agenda.add(due, Entry::Chore(channel));
                    }
                    Address { owner, via: Distance::Own, .. } => {
                        self.runners[owner.index()].progress.use_own();
                        self.notify(owner, due);
                    }
                    Address { owner, .. } => self.notify(owner, due),
                },
                Stir::Room { rank, at } => {
                    let retry_at = &mut self.runners[rank.index()].retry_at;
                    *retry_at = at.min(*retry_at);
                    self.notify(rank, at);
                }
            }
        }
    }

    /// From this time, a turn of the rank's would find something.
    #[inline]
    fn notify(&mut self, rank: Rank, due: u64) {
        let Runner { phase, since, .. } = self.runners[rank.index()];
        match phase {
            Phase::Idle { listens: true, sleeps } => {
                let delay = if sleeps { self.job.scene.dice.spread(self.wake_ns) } else { 0 };
                self.wake(rank, if due <= since { since } else { due.saturating_add(delay).min(LATEST) });
            }
            Phase::Polling if self.running != Some(rank) => self.wake(rank, due.max(since)),
            _ => {}
        }
    }
}
