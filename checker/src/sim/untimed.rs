//! The scheduler that ignores time: any legal step may come next, and the actor with the lowest key takes it.
//!
//! An *actor* is a channel, or one kind of step of one rank, and its *key* is its priority. With random keys this is the
//! adversarial schedule. If each actor goes to the back after its step, they take turns. That is the *fair schedule*,
//! which ends every adversarial run and fills the gaps in a shrunk one.

use super::Observer;
use super::network::{ChannelKind, Wakeup};
use super::random::Stream;
use super::simulation::Simulation;
use super::world::StepKind;

use crate::check::{Action, Move};
use rendez_model::{LinkStep, Program, Rank};
use rendez_protocols::link::Route;
use rendez_protocols::{Input, Outside, Polls};
use std::collections::BTreeSet;

/// Priorities lie below this. An actor that is demoted gets the next key from here up, behind all others.
const DEMOTED: u64 = 1 << 63;

/// How many of a rank's deferred steps are looked at.
const INPUTS_MAX: usize = 64;

/// A source of steps that has a priority of its own. All but `Channel` belong to one rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Actor {
    Program,
    Retry,
    Matching,
    Buffering,
    Timer,
    Channel(u32),
}

/// What happens to an actor's priority once it has taken a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PriorityChange {
    Stay,
    Demote,
    Redraw,
}

impl PriorityChange {
    /// A timer that kept its priority would keep out the answer that stops it.
    fn after_timeout(self) -> PriorityChange {
        if self == PriorityChange::Stay { PriorityChange::Redraw } else { self }
    }
}

/// The priorities and the state of one rank's actors.
#[derive(Default)]
struct RankActors {
    /// The keys of the rank's own actors, in the order of [`Actor`].
    keys: [u64; 4],
    /// The rank's channels that are not empty, by key: first the unpolled, then the polled.
    channels: [BTreeSet<(u64, u32)>; 2],
    /// The rank's entry in the scheduler's queue: its enabled actor with the lowest key.
    first: Option<(u64, Actor)>,
    /// Whether the rank has a step that MPI promises will be taken.
    reliable: bool,
    /// Whether a retry might succeed.
    may_retry: bool,
}

/// Which of the steps that MPI allows but does not promise are taken: buffering sends, and progress outside calls.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct OptionalSteps {
    pub buffering: bool,
    pub progress: bool,
}

pub(super) struct UntimedScheduler<'j, 'a, P: Program, O> {
    pub simulation: &'j mut Simulation<'a, P, O>,
    rank_actors: Vec<RankActors>,
    channel_keys: Vec<u64>,
    queue: BTreeSet<(u64, Rank, Actor)>,
    /// How many ranks have a step that MPI promises. The run ends when none has.
    reliable: usize,
    demotions: u64,
    /// Whether actors get random priorities.
    unfair: bool,
    /// Whether an engine can have timers.
    has_timers: bool,
    optional_steps: OptionalSteps,
    inputs: Vec<Input>,
    awaiting: BTreeSet<(u32, Rank)>,
}

impl<'j, 'a, P: Program, O: Observer> UntimedScheduler<'j, 'a, P, O> {
    /// With `optional_steps`, actors have random priorities until [`UntimedScheduler::finish`].
    pub fn new(simulation: &'j mut Simulation<'a, P, O>, optional_steps: Option<OptionalSteps>) -> Self {
        let (channel_keys, queue, inputs, awaiting) = Default::default();
        let (unfair, optional_steps) = (optional_steps.is_some(), optional_steps.unwrap_or_default());
        let rank_actors = simulation.nodes.iter().map(|_| RankActors::default()).collect();
        let mut scheduler = UntimedScheduler {
            has_timers: simulation.world.setup.has_plug_ins(),
            simulation,
            rank_actors,
            channel_keys,
            queue,
            reliable: 0,
            demotions: 0,
            unfair,
            optional_steps,
            inputs,
            awaiting,
        };
        for rank in 0..scheduler.rank_actors.len() {
            scheduler.rank_actors[rank].keys = [(); 4].map(|()| scheduler.new_key(unfair));
            scheduler.refresh(Rank(rank as u32));
        }
        scheduler
    }

    pub fn random(&mut self) -> &mut Stream {
        &mut self.simulation.world.random.schedule
    }

    fn new_key(&mut self, drawn: bool) -> u64 {
        self.demotions += 1;
        if drawn { self.random().any() % DEMOTED } else { DEMOTED + self.demotions }
    }

    /// Whether the run goes on.
    pub fn live(&self) -> bool {
        self.reliable > 0 && !self.simulation.stopped
    }

    /// Lets the first actor take a step. The run must be [live](UntimedScheduler::live).
    pub fn step(&mut self, mut then: PriorityChange) {
        let &(_, rank, actor) = self.queue.first().expect("a live run has a step");
        let before = self.simulation.engine(rank).outside();
        match actor {
            Actor::Program => {
                self.simulation.advance(rank);
                // A poller that kept its priority would keep out whatever it waits for.
                if self.simulation.world.step_kind.contains(StepKind::POLLED) && then == PriorityChange::Stay
                {
                    then = PriorityChange::Redraw;
                }
            }
            Actor::Retry => self.retry(rank),
            Actor::Timer => {
                let timers: Vec<_> = self.simulation.engine(rank).timers().collect();
                // It is drawn in a fair run too, since a timer that always restarts would keep out the rest.
                let pick = self.random().below(timers.len() as u64) as usize;
                self.simulation.apply(rank, Input::Timeout(timers[pick].0));
                then = then.after_timeout();
            }
            Actor::Matching | Actor::Buffering => {
                let from = Rank(self.draw(self.rank_actors.len()) as u32);
                self.inputs.clear();
                match actor {
                    Actor::Matching => {
                        self.simulation.engine_mut(rank).matches(&mut self.inputs, INPUTS_MAX, from)
                    }
                    _ => self.simulation.engine_mut(rank).releases(&mut self.inputs, INPUTS_MAX),
                }
                let pick = self.draw(self.inputs.len());
                self.simulation.apply(rank, self.inputs[pick]);
            }
            Actor::Channel(channel)
                if self.simulation.world.network.address(channel).kind == ChannelKind::Datagram =>
            {
                let world = &mut self.simulation.world;
                let step = world.network.draw_step(channel, !self.unfair, &mut world.random.schedule);
                self.step_link(channel, step);
                if step == LinkStep::Timeout {
                    then = then.after_timeout();
                }
            }
            Actor::Channel(channel) => {
                let overtakers = self.simulation.world.network.overtakers(channel);
                let pick = self.draw(overtakers.len());
                self.deliver(channel, overtakers.get(pick).copied().unwrap_or(0));
            }
        }
        self.stepped(rank, actor, then, before);
    }

    /// Takes turns until the run ends.
    pub fn finish(&mut self) {
        if std::mem::take(&mut self.unfair) {
            self.optional_steps = OptionalSteps::default();
            (0..self.rank_actors.len()).for_each(|rank| self.refresh(Rank(rank as u32)));
        }
        while self.live() {
            self.step(PriorityChange::Demote);
        }
    }

    /// Takes a recorded step if it is legal now, and says whether it was.
    pub fn repeat(&mut self, Move { rank, action, choices }: &Move) -> bool {
        let (rank, before) = (*rank, self.simulation.engine(*rank).outside());
        let place = choices.first().map_or(0, |&place| place as usize);
        let Some(actor) = self.actor_of(rank, *action, place) else { return false };
        self.simulation.world.random.choices.given = Some(choices.iter().rev().copied().collect());
        match (actor, *action) {
            (Actor::Channel(channel), Action::Packet { overtakes, .. }) => self.deliver(channel, overtakes),
            (Actor::Channel(channel), Action::Link { step, .. }) => self.step_link(channel, step),
            (Actor::Channel(channel), _) => self.deliver(channel, 0),
            (_, Action::Deferred) => self.simulation.apply(rank, self.inputs[place]),
            (_, Action::Collective { request }) => self.simulation.end_collective(rank, request),
            (Actor::Retry, _) => self.retry(rank),
            _ => self.simulation.advance(rank),
        }
        self.simulation.world.random.choices.given = Some(Vec::new());
        self.stepped(rank, actor, PriorityChange::Demote, before);
        true
    }

    /// Who would take this step, if it is legal. `place` names a deferred step.
    fn actor_of(&mut self, rank: Rank, action: Action, place: usize) -> Option<Actor> {
        let (network, polls) =
            (&self.simulation.world.network, self.simulation.engine(rank).polls() != Polls::No);
        let channel = |from, peer, lane, kind: ChannelKind| {
            let found = network.find(from, Route { peer, lane }, kind);
            found.filter(|&channel| {
                network.head(channel).is_some() && (!kind.polled() || (polls && network.is_in_turn(channel)))
            })
        };
        match action {
            Action::Advance => self.can_advance(rank).then_some(Actor::Program),
            Action::Retry => (polls && self.simulation.engine(rank).has_parked()).then_some(Actor::Retry),
            Action::Deferred => {
                self.inputs = self.simulation.all_inputs(rank);
                match self.inputs.get(place)? {
                    Input::Match { .. } => polls.then_some(Actor::Matching),
                    Input::Release(_) => Some(Actor::Buffering),
                    Input::Timeout(_) => polls.then_some(Actor::Timer),
                }
            }
            Action::Collective { request } => self
                .simulation
                .collective_exits(rank)
                .any(|(open, _)| open == request)
                .then_some(Actor::Matching),
            Action::Packet { from, lane, overtakes } => channel(from, rank, lane, ChannelKind::Packet)
                .filter(|&channel| overtakes == 0 || network.overtakers(channel).contains(&overtakes))
                .map(Actor::Channel),
            Action::Finished { peer, lane } => {
                channel(rank, peer, lane, ChannelKind::Finished).map(Actor::Channel)
            }
            Action::Serve { from, lane } => channel(from, rank, lane, ChannelKind::Serve).map(Actor::Channel),
            Action::Offload { from, lane } => {
                channel(from, rank, lane, ChannelKind::Offload).map(Actor::Channel)
            }
            Action::Link { peer, step } => {
                let channel = network.find(peer, Route { peer: rank, lane: 0 }, ChannelKind::Datagram)?;
                let (link, end) = network.lossy_link(channel);
                link.allows(end, step).then_some(Actor::Channel(channel))
            }
        }
    }

    fn draw(&mut self, count: usize) -> usize {
        if self.unfair && count > 1 { self.random().below(count as u64) as usize } else { 0 }
    }

    fn retry(&mut self, rank: Rank) {
        self.rank_actors[rank.index()].may_retry = false;
        self.simulation.retry(rank);
    }

    fn deliver(&mut self, channel: u32, overtakes: u32) {
        if self.simulation.world.network.address(channel).kind.polled() {
            self.simulation.receive(channel, overtakes);
        } else {
            self.simulation.serve(channel);
        }
    }

    fn step_link(&mut self, channel: u32, step: LinkStep) {
        let now = self.simulation.steps;
        let step = self.simulation.world.network.untimed_step(channel, step, now);
        self.simulation.step_link(channel, step, now);
    }

    fn can_advance(&self, rank: Rank) -> bool {
        match self.simulation.engine(rank).outside() {
            Some(Outside::Await(counter)) => self.simulation.signal(counter).is_some(),
            _ => self.simulation.engine(rank).ready() && self.simulation.closed_polling_loop(rank).is_none(),
        }
    }

    /// Brings the queue up to date after a step. `before` is what the rank had been doing outside MPI.
    fn stepped(&mut self, rank: Rank, actor: Actor, then: PriorityChange, before: Option<Outside>) {
        if self.simulation.stopped {
            return;
        }
        let key = (then != PriorityChange::Stay).then(|| self.new_key(then == PriorityChange::Redraw));
        let actors = &mut self.rank_actors[rank.index()];
        actors.may_retry |= self.simulation.world.step_kind.contains(StepKind::REFUSED);
        match (actor, key) {
            (Actor::Channel(channel), _) => self.list_channel(channel, key),
            (own, Some(key)) => actors.keys[own.slot()] = key,
            (_, None) => {}
        }
        while let Some(wakeup) = self.simulation.world.network.wakeups.pop() {
            let woken = match wakeup {
                Wakeup::Filled { channel, .. } => {
                    self.list_channel(channel, None);
                    self.simulation.world.network.address(channel).owner
                }
                Wakeup::Room { rank, .. } => {
                    self.rank_actors[rank.index()].may_retry = true;
                    rank
                }
            };
            if woken != rank {
                self.refresh(woken);
            }
        }
        if actor == Actor::Program {
            self.counters_changed(rank, before);
        }
        self.refresh(rank);
    }

    fn counters_changed(&mut self, rank: Rank, before: Option<Outside>) {
        let mut changed = [None; 2];
        if let Some(Outside::Await(counter)) = before {
            self.awaiting.remove(&(counter, rank));
            changed[0] = Some(counter);
        }
        match self.simulation.engine(rank).outside() {
            Some(Outside::Await(counter)) => drop(self.awaiting.insert((counter, rank))),
            Some(Outside::Signal(counter)) => changed[1] = Some(counter),
            _ => {}
        }
        for counter in changed.into_iter().flatten() {
            let waiters = self.awaiting.range((counter, Rank(0))..=(counter, Rank(u32::MAX)));
            waiters.copied().collect::<Vec<_>>().into_iter().for_each(|(_, waiter)| self.refresh(waiter));
        }
    }

    /// Lists a channel at its owner if it is not empty, under a new key if one is given.
    fn list_channel(&mut self, channel: u32, key: Option<u64>) {
        while self.channel_keys.len() <= channel as usize {
            let key = self.new_key(self.unfair);
            self.channel_keys.push(key);
        }
        let (network, kept) = (&self.simulation.world.network, &mut self.channel_keys[channel as usize]);
        let address = network.address(channel);
        let listed =
            &mut self.rank_actors[address.owner.index()].channels[usize::from(address.kind.polled())];
        listed.remove(&(*kept, channel));
        *kept = key.unwrap_or(*kept);
        if network.has_work(channel) {
            listed.insert((*kept, channel));
        }
    }

    /// Brings a rank's entry in the queue up to date.
    fn refresh(&mut self, rank: Rank) {
        self.inputs.clear();
        self.simulation.engine_mut(rank).matches(&mut self.inputs, 1, Rank(0));
        self.simulation.engine_mut(rank).releases(&mut self.inputs, self.optional_steps.buffering.into());
        let (engine, advances) = (self.simulation.engine(rank), self.can_advance(rank));
        let must = engine.polls() == Polls::Must;
        let polls = must || (engine.polls() == Polls::May && self.optional_steps.progress);
        let actors = &mut self.rank_actors[rank.index()];
        let own = |actor: Actor, able: bool| able.then(|| (actors.keys[actor.slot()], actor));
        let channel = |polled: usize| {
            let in_turn =
                |&&(_, id): &&(u64, u32)| polled == 0 || self.simulation.world.network.is_in_turn(id);
            actors.channels[polled].iter().find(in_turn).map(|&(key, id)| (key, Actor::Channel(id)))
        };
        let certain = [own(Actor::Program, advances), channel(0)].into_iter().flatten().min();
        let matches = matches!(self.inputs.first(), Some(Input::Match { .. }));
        let progress = [
            own(Actor::Retry, actors.may_retry && engine.has_parked()),
            own(Actor::Matching, matches),
            own(Actor::Timer, self.has_timers && engine.timers().next().is_some()),
            channel(1),
        ];
        let progress = progress.into_iter().flatten().min().filter(|_| polls);
        let buffers = matches!(self.inputs.last(), Some(Input::Release(_)));
        let first = [certain, progress, own(Actor::Buffering, buffers)].into_iter().flatten().min();
        let reliable = certain.is_some() || (must && progress.is_some());
        self.reliable = self.reliable + usize::from(reliable)
            - usize::from(std::mem::replace(&mut actors.reliable, reliable));
        if let Some((key, actor)) = std::mem::replace(&mut actors.first, first) {
            self.queue.remove(&(key, rank, actor));
        }
        self.queue.extend(first.map(|(key, actor)| (key, rank, actor)));
    }
}

impl Actor {
    fn slot(self) -> usize {
        match self {
            Actor::Program | Actor::Channel(_) => 0,
            Actor::Retry | Actor::Timer => 1,
            Actor::Matching => 2,
            Actor::Buffering => 3,
        }
    }
}
