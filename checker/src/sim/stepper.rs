//! Runs that ignore time: any legal step may come next, and the actor with the lowest key takes it.
//!
//! An actor is a channel, or one kind of step of one rank. With no priorities the actors take turns, which
//! is the fair schedule that ends every such run and that fills the gaps in a shortened one.

use super::Observer;
use super::dice::Stream;
use super::job::Job;
use super::network::{Kind, Stir};

use crate::check::{Action, Move};
use rendez_model::{Program, Rank};
use rendez_protocols::link::Route;
use rendez_protocols::{Input, Outside, Polls};
use std::collections::BTreeSet;

/// Priorities lie below this. An actor that is demoted gets the next key from here up, behind all others.
const DEMOTED: u64 = 1 << 63;

/// How many of a rank's deferred steps are looked at.
const INPUTS_MAX: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Actor {
    Program,
    Retry,
    Matching,
    Buffering,
    Channel(u32),
}

/// What becomes of an actor that has taken a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Then {
    Stay,
    Demote,
    Redraw,
}

#[derive(Default)]
struct Seat {
    /// Those of the rank's own actors, in the order of [`Actor`].
    keys: [u64; 4],
    /// The channels that have parcels, by key: the unpolled, then the polled.
    channels: [BTreeSet<(u64, u32)>; 2],
    /// Its entry in the queue.
    first: Option<(u64, Actor)>,
    /// Whether it has a step that can be relied on.
    bound: bool,
    /// Whether a retry might succeed.
    may_retry: bool,
}

/// Which steps that nothing can rely on are taken.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Liberties {
    pub buffering: bool,
    pub progress: bool,
}

pub(super) struct Stepper<'j, 'a, P: Program, O> {
    pub job: &'j mut Job<'a, P, O>,
    seats: Vec<Seat>,
    channel_keys: Vec<u64>,
    queue: BTreeSet<(u64, Rank, Actor)>,
    bound: usize,
    demotions: u64,
    /// Whether actors get random priorities.
    unfair: bool,
    liberties: Liberties,
    inputs: Vec<Input>,
    awaiting: BTreeSet<(u32, Rank)>,
}

impl<'j, 'a, P: Program, O: Observer> Stepper<'j, 'a, P, O> {
    /// With `liberties`, actors have random priorities until [`Stepper::finish`].
    pub fn new(job: &'j mut Job<'a, P, O>, liberties: Option<Liberties>) -> Self {
        let (channel_keys, queue, inputs, awaiting) = Default::default();
        let (unfair, liberties) = (liberties.is_some(), liberties.unwrap_or_default());
        let seats = job.nodes.iter().map(|_| Seat::default()).collect();
        let mut stepper = Stepper {
            job,
            seats,
            channel_keys,
            queue,
            bound: 0,
            demotions: 0,
            unfair,
            liberties,
            inputs,
            awaiting,
        };
        for rank in 0..stepper.seats.len() {
            stepper.seats[rank].keys = [(); 4].map(|()| stepper.new_key(unfair));
            stepper.refresh(Rank(rank as u32));
        }
        stepper
    }

    pub fn dice(&mut self) -> &mut Stream {
        &mut self.job.scene.dice.schedule
    }

    fn new_key(&mut self, drawn: bool) -> u64 {
        self.demotions += 1;
        if drawn { self.dice().any() % DEMOTED } else { DEMOTED + self.demotions }
    }

    /// Whether the run goes on.
    pub fn live(&self) -> bool {
        self.bound > 0 && !self.job.stopped
    }

    /// Lets the first actor take a step. The run must be [live](Stepper::live).
    pub fn step(&mut self, mut then: Then) {
        let &(_, rank, actor) = self.queue.first().expect("a live run has a step");
        let before = self.job.engine(rank).outside();
        match actor {
            Actor::Program => {
                self.job.advance(rank);
                // A poller that kept its priority would keep out whatever it waits for.
                if self.job.scene.traits.polled && then == Then::Stay {
                    then = Then::Redraw;
                }
            }
            Actor::Retry => self.retry(rank),
            Actor::Matching | Actor::Buffering => {
                let from = Rank(self.draw(self.seats.len()) as u32);
                self.inputs.clear();
                match actor {
                    Actor::Matching => self.job.engine_mut(rank).matches(&mut self.inputs, INPUTS_MAX, from),
                    _ => self.job.engine_mut(rank).releases(&mut self.inputs, INPUTS_MAX),
                }
                let pick = self.draw(self.inputs.len());
                self.job.apply(rank, self.inputs[pick]);
            }
            Actor::Channel(channel) => {
                let overtakers = self.job.scene.network.overtakers(channel);
                let pick = self.draw(overtakers.len());
                self.deliver(channel, overtakers.get(pick).copied().unwrap_or(0));
            }
        }
        self.stepped(rank, actor, then, before);
    }

    /// Takes turns until the run ends.
    pub fn finish(&mut self) {
        if std::mem::take(&mut self.unfair) {
            self.liberties = Liberties::default();
            (0..self.seats.len()).for_each(|rank| self.refresh(Rank(rank as u32)));
        }
        while self.live() {
            self.step(Then::Demote);
        }
    }

    /// Takes a recorded step if it is legal now, and says whether it was.
    pub fn repeat(&mut self, Move { rank, action, choices }: &Move) -> bool {
        let (rank, before) = (*rank, self.job.engine(*rank).outside());
        let place = choices.first().map_or(0, |&place| place as usize);
        let Some(actor) = self.actor_of(rank, *action, place) else { return false };
        self.job.scene.dice.tape.given = Some(choices.iter().rev().copied().collect());
        match (actor, *action) {
            (Actor::Channel(channel), Action::Packet { overtakes, .. }) => self.deliver(channel, overtakes),
            (Actor::Channel(channel), _) => self.deliver(channel, 0),
            (_, Action::Deferred) => self.job.apply(rank, self.inputs[place]),
            (Actor::Retry, _) => self.retry(rank),
            _ => self.job.advance(rank),
        }
        self.job.scene.dice.tape.given = Some(Vec::new());
        self.stepped(rank, actor, Then::Demote, before);
        true
    }

    /// Who would take this step, if it is legal. `place` names a deferred step.
    fn actor_of(&mut self, rank: Rank, action: Action, place: usize) -> Option<Actor> {
        let (network, polls) = (&self.job.scene.network, self.job.engine(rank).polls() != Polls::No);
        let channel = |from, peer, lane, kind: Kind| {
            let found = network.find(from, Route { peer, lane }, kind);
            found.filter(|&channel| {
                network.head(channel).is_some() && (!kind.polled() || (polls && network.is_in_turn(channel)))
            })
        };
        match action {
            Action::Advance => self.can_advance(rank).then_some(Actor::Program),
            Action::Retry => (polls && self.job.engine(rank).has_parked()).then_some(Actor::Retry),
            Action::Deferred => {
                self.inputs = self.job.all_inputs(rank);
                match self.inputs.get(place)? {
                    Input::Match { .. } => polls.then_some(Actor::Matching),
                    Input::Release(_) => Some(Actor::Buffering),
                }
            }
            Action::Packet { from, lane, overtakes } => channel(from, rank, lane, Kind::Packet)
                .filter(|&channel| overtakes == 0 || network.overtakers(channel).contains(&overtakes))
                .map(Actor::Channel),
            Action::Finished { peer, lane } => channel(rank, peer, lane, Kind::Finished).map(Actor::Channel),
            Action::Serve { from, lane } => channel(from, rank, lane, Kind::Serve).map(Actor::Channel),
            Action::Offload { from, lane } => channel(from, rank, lane, Kind::Offload).map(Actor::Channel),
        }
    }

    fn draw(&mut self, count: usize) -> usize {
        if self.unfair && count > 1 { self.dice().below(count as u64) as usize } else { 0 }
    }

    fn retry(&mut self, rank: Rank) {
        self.seats[rank.index()].may_retry = false;
        self.job.retry(rank);
    }

    fn deliver(&mut self, channel: u32, overtakes: u32) {
        if self.job.scene.network.address(channel).kind.polled() {
            self.job.receive(channel, overtakes);
        } else {
            self.job.serve(channel);
        }
    }

    fn can_advance(&self, rank: Rank) -> bool {
        match self.job.engine(rank).outside() {
            Some(Outside::Await(counter)) => self.job.signal(counter).is_some(),
            _ => self.job.engine(rank).ready() && self.job.futile_loop(rank).is_none(),
        }
    }

    /// Brings the queue up to date after a step. `before` is what the rank had been doing outside MPI.
    fn stepped(&mut self, rank: Rank, actor: Actor, then: Then, before: Option<Outside>) {
        if self.job.stopped {
            return;
        }
        let key = (then != Then::Stay).then(|| self.new_key(then == Then::Redraw));
        let seat = &mut self.seats[rank.index()];
        seat.may_retry |= self.job.scene.traits.refused;
        match (actor, key) {
            (Actor::Channel(channel), _) => self.list(channel, key),
            (own, Some(key)) => seat.keys[own.slot()] = key,
            (_, None) => {}
        }
        while let Some(stir) = self.job.scene.network.stirs.pop() {
            let stirred = match stir {
                Stir::Filled { channel, .. } => {
                    self.list(channel, None);
                    self.job.scene.network.address(channel).owner
                }
                Stir::Room { rank, .. } => {
                    self.seats[rank.index()].may_retry = true;
                    rank
                }
            };
            if stirred != rank {
                self.refresh(stirred);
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
        match self.job.engine(rank).outside() {
            Some(Outside::Await(counter)) => drop(self.awaiting.insert((counter, rank))),
            Some(Outside::Signal(counter)) => changed[1] = Some(counter),
            _ => {}
        }
        for counter in changed.into_iter().flatten() {
            let waiters = self.awaiting.range((counter, Rank(0))..=(counter, Rank(u32::MAX)));
            waiters.copied().collect::<Vec<_>>().into_iter().for_each(|(_, waiter)| self.refresh(waiter));
        }
    }

    /// Lists a channel at its owner if it has a parcel, under a new key if one is given.
    fn list(&mut self, channel: u32, key: Option<u64>) {
        while self.channel_keys.len() <= channel as usize {
            let key = self.new_key(self.unfair);
            self.channel_keys.push(key);
        }
        let (network, kept) = (&self.job.scene.network, &mut self.channel_keys[channel as usize]);
        let address = network.address(channel);
        let listed = &mut self.seats[address.owner.index()].channels[usize::from(address.kind.polled())];
        listed.remove(&(*kept, channel));
        *kept = key.unwrap_or(*kept);
        if network.head(channel).is_some() {
            listed.insert((*kept, channel));
        }
    }

    /// Finds a rank's first actor that has a step.
    fn refresh(&mut self, rank: Rank) {
        self.inputs.clear();
        self.job.engine_mut(rank).matches(&mut self.inputs, 1, Rank(0));
        self.job.engine_mut(rank).releases(&mut self.inputs, self.liberties.buffering.into());
        let (engine, advances) = (self.job.engine(rank), self.can_advance(rank));
        let must = engine.polls() == Polls::Must;
        let polls = must || (engine.polls() == Polls::May && self.liberties.progress);
        let seat = &mut self.seats[rank.index()];
        let own = |actor: Actor, able: bool| able.then(|| (seat.keys[actor.slot()], actor));
        let channel = |polled: usize| {
            let in_turn = |&&(_, id): &&(u64, u32)| polled == 0 || self.job.scene.network.is_in_turn(id);
            seat.channels[polled].iter().find(in_turn).map(|&(key, id)| (key, Actor::Channel(id)))
        };
        let certain = [own(Actor::Program, advances), channel(0)].into_iter().flatten().min();
        let matches = matches!(self.inputs.first(), Some(Input::Match { .. }));
        let progress = [
            own(Actor::Retry, seat.may_retry && engine.has_parked()),
            own(Actor::Matching, matches),
            channel(1),
        ];
        let progress = progress.into_iter().flatten().min().filter(|_| polls);
        let buffers = matches!(self.inputs.last(), Some(Input::Release(_)));
        let first = [certain, progress, own(Actor::Buffering, buffers)].into_iter().flatten().min();
        let bound = certain.is_some() || (must && progress.is_some());
        self.bound = self.bound + usize::from(bound) - usize::from(std::mem::replace(&mut seat.bound, bound));
        if let Some((key, actor)) = std::mem::replace(&mut seat.first, first) {
            self.queue.remove(&(key, rank, actor));
        }
        self.queue.extend(first.map(|(key, actor)| (key, rank, actor)));
    }
}

impl Actor {
    fn slot(self) -> usize {
        match self {
            Actor::Program | Actor::Channel(_) => 0,
            Actor::Retry => 1,
            Actor::Matching => 2,
            Actor::Buffering => 3,
        }
    }
}
