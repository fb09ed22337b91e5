//! One run in progress: its ranks, and a method for each kind of step that they can take. Each step is counted, shown to
//! the monitors and held against the budget. A scheduler (`timed` or `untimed`) decides which comes next.

use super::clock::{Activity, Clock};
use super::huge_pages;
use super::lossy::TimedStep;
use super::network::{Address, ChannelKind, Network, RankPorts};
use super::polling::PollingLoop;
use super::pools::Pools;
use super::random::Randomness;
use super::world::{SimWorld, StepKind};
use super::{Delivery, Limit, Observer, Spent, Verdict};
use crate::budget::Budget;
use crate::check::{Action, Move};
use crate::node::{CollectiveExit, Extent, LinkModel, Node, World};
use rendez_model::monitor::{self, Agreement, Monitor, Tracking};
use rendez_model::{FastMap, LinkActivity, Outcome, Program, Rank, Request, Stop, Violation, Workload};
use rendez_protocols::link::Arrival;
use rendez_protocols::profile::{Distance, LinkProfile};
use rendez_protocols::{Engine, Fault, Footprint, Input, Outside, Polls, Setup};
use std::collections::VecDeque;
use std::sync::Arc;

/// How many steps go between two looks at the backlog, and at whether the run is still needed.
const STEPS_BETWEEN_CHECKS: u64 = 4096;

/// In a job of more ranks, bypasses are counted in bulk. For a few senders that costs more than it saves.
const FEW_RANKS_MAX: u32 = 64;

/// Once the budget has run out, there is no time or memory to list how more ranks than this spent their time.
const QUICKLY_LISTED_RANKS: usize = 10_000;

/// What a run is made from, apart from its schedule and seed.
pub(super) struct RunInputs<'a, W> {
    pub workload: &'a W,
    pub setup: &'a Arc<Setup>,
    pub link: Option<&'a Arc<dyn LinkModel>>,
    pub outcomes: bool,
    pub budget: &'a Budget,
}

/// When one run stops early, apart from the [`Budget`] that all runs share.
#[derive(Clone, Copy)]
pub(super) struct RunLimits<'a> {
    pub events: u64,
    pub steps: u64,
    /// The most messages that are sent and not yet matched.
    pub backlog: u64,
    /// Is asked now and then whether the run's result is no longer wanted.
    pub abandoned: &'a (dyn Fn() -> bool + Sync),
}

/// How a run went.
#[derive(Debug)]
pub(super) struct RunResult {
    pub verdict: Verdict,
    pub messages: u64,
    pub events: u64,
    pub steps: u64,
    pub virtual_ns: u64,
    pub outcome: Option<Outcome>,
    pub bypassed: bool,
    pub spent: Vec<Spent>,
    pub shared_memory: Vec<Footprint>,
    /// Its steps, if it was recorded.
    pub moves: Vec<Move>,
}

/// One run in progress.
pub(super) struct Simulation<'a, P: Program, O> {
    pub nodes: Vec<Node<P>>,
    pub world: SimWorld<'a, O>,
    /// By rank: the detector of its polling loops, made when the rank first polls. Empty until some rank does.
    pub loops: Vec<Option<Box<PollingLoop>>>,
    /// For each counter outside MPI, when each signal that is still there was given.
    pub signals: FastMap<u32, VecDeque<u64>>,
    pub steps: u64,
    /// Whether the run has ended early.
    pub stopped: bool,
    /// The steps so far, if they are kept.
    moves: Option<Vec<Move>>,
    limits: RunLimits<'a>,
    limit: Option<Limit>,
    program_error: Option<Stop>,
    outcomes: bool,
}

/// The memory that each rank takes before it does anything.
pub(super) fn bytes_per_rank<P: Program>() -> u64 {
    (size_of::<Node<P>>() + size_of::<Clock>() + size_of::<RankPorts>()) as u64
}

/// A link's figures for a run that ignores time.
fn timeless(link: &LinkProfile) -> LinkProfile {
    LinkProfile {
        latency_ns: 0,
        overhead_ns: 0,
        wire_byte_ps: 0,
        copy_byte_ps: 0,
        rdma_ns: 0,
        rdma_byte_ps: 0,
        register_ns: 0,
        register_page_ns: 0,
        retry_ns: 0,
        ..*link
    }
}

impl<'a, P: Program, O: Observer> Simulation<'a, P, O> {
    pub fn new<W>(
        inputs: &RunInputs<'a, W>,
        seed: u64,
        timed: bool,
        limits: RunLimits<'a>,
        observer: &'a mut O,
    ) -> Self
    where
        W: Workload<Program = P>,
    {
        let RunInputs { workload, setup, link, outcomes, budget } = *inputs;
        let (profile, ranks) = (setup.profile(), workload.ranks());
        let tracking = Tracking {
            max_bypass: workload.properties().max_bypass,
            service: observer.wants_service(),
            outcomes,
        };
        let node = |rank| {
            let mut monitor = Monitor::new(rank, ranks, tracking);
            if ranks > FEW_RANKS_MAX {
                monitor.count_bypasses_in_bulk();
            }
            Node::new(rank, workload.program(rank), monitor, setup)
        };
        let links =
            Distance::ALL.map(|via| if timed { *profile.link(via) } else { timeless(profile.link(via)) });
        let mut random = Randomness::new(seed, profile.jitter_percent);
        random.choices.taken = observer.wants_steps().then(Vec::new);
        let mut network = Network::new(links, ranks, link.cloned(), timed);
        network.pools = timed.then(|| Pools::new(setup)).flatten().map(Box::new);
        let clock = |rank| {
            let mut clock = if timed { Clock::new(&profile.faults, &mut random) } else { Clock::default() };
            clock.now = network.pools.as_ref().map_or(0, |pools| pools.footprint(Rank(rank)).start_ns);
            clock.book(Activity::Setup, clock.now);
            clock
        };
        let world = SimWorld {
            setup,
            budget: budget.clone(),
            rank: Rank(0),
            clocks: huge_pages::table(ranks as usize, (0..ranks).map(clock)),
            network,
            fault_odds: 2 << random.faults.below(4),
            overlook_odds: 0,
            random,
            observer,
            step_kind: StepKind::empty(),
            sent: None,
            copies_via: Distance::Local,
            notices: Vec::new(),
            ready_send: None,
            agreement: Agreement::default(),
            violation: None,
            bypass: None,
            stops_at_bypass: false,
            bypassed: false,
            events: 0,
            messages: 0,
            matches: 0,
            untimed_now: (!timed).then_some(0),
        };
        // If the budget runs out here, some ranks are missing, and `drive` does nothing.
        let nodes = (0..ranks).map(Rank).take_while(|_| budget.exhausted().is_none()).map(node);
        Simulation {
            nodes: huge_pages::table(ranks as usize, nodes),
            world,
            loops: Vec::new(),
            signals: FastMap::default(),
            steps: 0,
            stopped: false,
            moves: None,
            limits,
            limit: None,
            program_error: None,
            outcomes,
        }
    }

    /// Lets a scheduler take steps, until it returns or the budget runs out.
    pub fn drive(&mut self, scheduler: impl FnOnce(&mut Self)) {
        if let Some(exhausted) =
            self.world.budget.exhausted().or_else(|| Budget::guard(|| scheduler(self)).err())
        {
            self.stop(exhausted.into());
        }
    }

    /// From now on, keeps every step.
    pub fn record(&mut self) {
        self.world.random.choices.taken = Some(Vec::new());
        self.moves = Some(Vec::new());
    }

    #[inline]
    pub fn engine(&self, rank: Rank) -> &Engine<Extent> {
        &self.nodes[rank.index()].process.engine
    }

    /// The polling loop in which the rank is stuck until something arrives, if it is in one.
    #[inline]
    pub fn closed_polling_loop(&self, rank: Rank) -> Option<&PollingLoop> {
        self.polling_loop(rank).filter(|watched| watched.closed)
    }

    /// The detector of the rank's polling loops, if it has polled.
    #[inline]
    pub fn polling_loop(&self, rank: Rank) -> Option<&PollingLoop> {
        self.loops.get(rank.index())?.as_deref()
    }

    /// When the signal that `await(counter)` would take was given.
    pub fn signal(&self, counter: u32) -> Option<u64> {
        self.signals.get(&counter)?.front().copied()
    }

    #[inline]
    pub fn engine_mut(&mut self, rank: Rank) -> &mut Engine<Extent> {
        &mut self.nodes[rank.index()].process.engine
    }

    /// The rank's call returns, and it makes the next.
    #[inline]
    pub fn advance(&mut self, rank: Rank) {
        let node = &mut self.nodes[rank.index()];
        if let Some(Outside::Await(counter)) = node.process.engine.outside() {
            self.signals.entry(counter).or_default().pop_front();
        }
        (self.world.rank, self.world.step_kind) = (rank, StepKind::empty());
        if self.world.untimed_now.is_none() {
            node.process.program.set_clock(self.world.now());
        }
        if let Err(program_error) = node.advance(&mut self.world) {
            (self.program_error, self.stopped) = (Some(program_error), true);
        }
        if let Some(Outside::Signal(counter)) = node.process.engine.outside() {
            self.signals.entry(counter).or_default().push_back(self.world.now());
        }
        if self.world.step_kind & (StepKind::POLLED | StepKind::PROGRESSED) == StepKind::POLLED
            && node.process.engine.polls() == Polls::Must
        {
            self.loops.resize_with(self.world.clocks.len(), || None);
            self.loops[rank.index()]
                .get_or_insert_default()
                .polled(&node.process.program, self.world.spent());
        }
        self.end_step(|| Action::Advance);
    }

    /// The rank that owns a polled channel handles a packet or a completion from it.
    #[inline]
    pub fn receive(&mut self, channel: u32, overtakes: u32) {
        let Address { owner, peer, lane, via, kind } = self.world.network.address(channel);
        self.begin(owner);
        let (world, node) = (&mut self.world, &mut self.nodes[owner.index()]);
        let polled = world.network.receive(channel, overtakes, world.now());
        if let Arrival::Packet { header, len, .. } = polled.arrival {
            let (sent_ns, arrived_ns) = (polled.sent_ns, polled.due);
            let at_ns = world.untimed_now.unwrap_or_else(|| world.now());
            world.observer.packet(
                owner,
                at_ns,
                &Delivery { from: peer, via, header, len, sent_ns, arrived_ns },
            );
            world.events += 1;
            if world.network.pools.is_some() {
                world.end(via).read_ring(peer);
            }
            world.charge(Activity::Calls, world.network.links[via as usize].overhead_ns);
        } else if let Some(span) = polled.into.and_then(|into| into.span) {
            node.land(span, polled.load, world);
        }
        world.copies_via = via;
        node.handle(via, polled.arrival, polled.load, world);
        self.end_step(|| match kind {
            ChannelKind::Packet => Action::Packet { from: peer, lane, overtakes },
            _ => Action::Finished { peer, lane },
        });
    }

    /// A link does the work at the head of an unpolled channel.
    pub fn serve(&mut self, channel: u32) {
        let Address { owner, peer: from, lane, kind, .. } = self.world.network.address(channel);
        (self.world.rank, self.world.step_kind) = (owner, StepKind::empty());
        let (world, node) = (&mut self.world, &mut self.nodes[owner.index()]);
        let link_work = world.network.link_work(channel);
        let read = match link_work.access() {
            Some((from, len, None)) => node.serve_get(from, len, world),
            Some((into, _, Some(&bytes))) => {
                node.serve_put(into, bytes, world);
                Extent::default()
            }
            None => Extent::default(),
        };
        world.network.finish_link_work(link_work, read, &mut world.random);
        self.end_step(|| {
            if kind == ChannelKind::Serve {
                Action::Serve { from, lane }
            } else {
                Action::Offload { from, lane }
            }
        });
    }

    /// One end of a lossy link takes a step that it allows, at this time.
    pub fn step_link(&mut self, channel: u32, TimedStep { step, sent_ns }: TimedStep, at_ns: u64) {
        let Address { owner, peer, .. } = self.world.network.address(channel);
        (self.world.rank, self.world.step_kind) = (owner, StepKind::empty());
        let world = &mut self.world;
        let clock = world.untimed_now.unwrap_or_else(|| world.now());
        let (link, end) = world.network.lossy_link(channel);
        if let Some(event) = world.observer.wants_steps().then(|| link.describe(end, step)).flatten() {
            world.observer.link(owner, clock, LinkActivity { peer, event, sent_ns, at_ns });
        }
        if let Some(Fault { property, message }) = link.fault(end).cloned() {
            world.violated(Violation::stopped(owner, property, None, message.into()));
        }
        world.events += 1;
        world.network.step_lossy(channel, step, at_ns, &mut world.random);
        self.end_step(|| Action::Link { peer, step });
    }

    /// The rank offers its links what they refused.
    pub fn retry(&mut self, rank: Rank) {
        self.begin(rank);
        self.nodes[rank.index()].retry(&mut self.world);
        self.end_step(|| Action::Retry);
    }

    /// The rank takes a deferred step.
    pub fn apply(&mut self, rank: Rank, input: Input) {
        let recorded = self.world.random.choices.taken.is_some();
        let place = if recorded { self.all_inputs(rank).partition_point(|&other| other < input) } else { 0 };
        self.world.random.choices.note(place as u32);
        self.begin(rank);
        self.world.events += u64::from(matches!(input, Input::Timeout(_)));
        self.nodes[rank.index()].apply(input, &mut self.world);
        self.end_step(|| Action::Deferred);
    }

    /// The collectives taken in one step that the rank can leave now. Only a search's runs have any.
    pub fn collective_exits(&self, rank: Rank) -> impl Iterator<Item = (Request, CollectiveExit)> {
        let open = self.engine(rank).one_step_collectives();
        open.filter_map(move |open| {
            Some((open.request, CollectiveExit::of(rank, &open, &self.world.agreement)?))
        })
    }

    /// The rank leaves one of those.
    pub fn end_collective(&mut self, rank: Rank, request: Request) {
        self.begin(rank);
        let sources = self.world.source_values(request);
        self.nodes[rank.index()].end_collective(request, sources, &mut self.world);
        self.end_step(|| Action::Collective { request });
    }

    /// All of the rank's deferred steps, sorted. A recorded step names one by its index in this list.
    pub fn all_inputs(&mut self, rank: Rank) -> Vec<Input> {
        let mut all = Vec::new();
        self.engine_mut(rank).inputs(&mut all, usize::MAX, Rank(0));
        all.sort_unstable();
        all
    }

    #[inline]
    fn begin(&mut self, rank: Rank) {
        (self.world.rank, self.world.step_kind) = (rank, StepKind::PROGRESSED);
    }

    /// Ends a step: the other monitors hear of it, and it is recorded and counted.
    #[inline(always)]
    fn end_step(&mut self, action: impl FnOnce() -> Action) {
        let rank = self.world.rank;
        if !self.world.notices.is_empty() || self.world.ready_send.is_some() {
            self.tell_monitors(rank);
        }
        if let Some(Some(watched)) = self.loops.get_mut(rank.index())
            && self.world.step_kind.contains(StepKind::PROGRESSED)
        {
            watched.reset();
        }
        if self.world.random.choices.taken.is_some() {
            self.record_step(rank, action());
        }
        self.steps += 1;
        self.world.untimed_now.iter_mut().for_each(|now| *now += 1);
        self.stopped |= self.world.violation.is_some();
        let spent = self.world.events > self.limits.events || self.steps > self.limits.steps;
        if spent || self.steps.is_multiple_of(STEPS_BETWEEN_CHECKS) || self.world.budget.exhausted().is_some()
        {
            self.check_limits(spent);
        }
    }

    #[inline(never)]
    fn record_step(&mut self, rank: Rank, action: Action) {
        let step = Move {
            rank,
            action,
            choices: self.world.random.choices.taken.replace(Vec::new()).unwrap_or_default(),
        };
        self.world.observer.step(&step);
        if let Some(moves) = &mut self.moves {
            moves.push(step);
        }
    }

    #[inline]
    fn tell_monitors(&mut self, from: Rank) {
        for index in 0..self.world.notices.len() {
            let (to, notice) = self.world.notices[index];
            if let Some(Err(violation)) =
                self.nodes.get_mut(to.index()).map(|node| node.monitor.take_notice(from, notice))
            {
                self.world.violated(violation);
            }
        }
        self.world.notices.clear();
        if let Some(send) = self.world.ready_send.take()
            && let Some(Err(violation)) =
                self.nodes.get(send.to.index()).map(|node| node.monitor.check_ready_send(&send))
        {
            self.world.violated(violation);
        }
    }

    #[cold]
    fn check_limits(&mut self, spent: bool) {
        if spent {
            self.stop(Limit::Events(self.limits.events.min(self.world.events)));
        } else if self.world.messages.saturating_sub(self.world.matches) > self.limits.backlog {
            self.stop(Limit::Backlog(self.limits.backlog));
        } else if let Some(exhausted) = self.world.budget.exhausted() {
            self.stop(exhausted.into());
        } else if (self.limits.abandoned)() {
            self.stop(Limit::Interrupt);
        }
    }

    /// Ends the run for want of a budget.
    pub fn stop(&mut self, limit: Limit) {
        self.limit.get_or_insert(limit);
        self.stopped = true;
    }

    /// Judges a run that has stopped, or in which no step that can be relied on is left.
    pub fn conclude(&mut self) -> Result<RunResult, Stop> {
        self.program_error.take().map_or(Ok(()), Err)?;
        for node in &mut self.nodes {
            self.world.rank = node.monitor.rank();
            node.monitor.report_bypasses(&mut self.world);
        }
        let Simulation { ref nodes, ref mut world, ref mut moves, limit, steps, outcomes, .. } = *self;
        let monitors = || nodes.iter().map(|node| &node.monitor);
        let finished = nodes.iter().all(|node| node.process.engine.finished());
        let violation = match (world.violation.take(), limit) {
            (None, None) if finished => monitor::conclude(monitors(), &world.agreement).err(),
            (None, None) => Some(monitor::explain_deadlock(monitors(), &world.agreement, |_| true)),
            (violation, _) => violation,
        };
        let is_listed = world.clocks.len() <= QUICKLY_LISTED_RANKS
            || limit.is_none()
            || world.budget.exhausted().is_none();
        let clean = violation.is_none() && limit.is_none();
        let clocks = if world.untimed_now.is_none() { &world.clocks[..] } else { &[] };
        Ok(RunResult {
            verdict: match (violation.or(world.bypass.take()), limit) {
                (Some(violation), _) => Verdict::Violated(violation),
                (None, limit) => limit.map_or(Verdict::Passed, Verdict::Incomplete),
            },
            messages: world.messages,
            events: world.events,
            steps,
            virtual_ns: clocks.iter().map(|clock| clock.now).max().unwrap_or(steps),
            outcome: (outcomes && clean).then(|| monitors().map(Monitor::outcome).collect()),
            bypassed: world.bypassed,
            spent: if is_listed { clocks.iter().map(|clock| clock.spent).collect() } else { Vec::new() },
            shared_memory: match world.network.pools.as_ref().filter(|_| is_listed) {
                Some(pools) => (0..world.setup.ranks()).map(|rank| pools.footprint(Rank(rank))).collect(),
                None => Vec::new(),
            },
            moves: moves.take().unwrap_or_default(),
        })
    }

    /// Frees a run that is over. If it is the last, or the budget has run out, the caller need not wait for that.
    pub fn free(self, is_last: bool)
    where
        P: Send + 'static,
    {
        let Simulation { nodes, world: SimWorld { budget, network, agreement, .. }, loops, .. } = self;
        if is_last || budget.exhausted().is_some() {
            budget.free((nodes, network, agreement, loops));
        }
    }
}
