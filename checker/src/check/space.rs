//! The state space of a job: which steps a global state offers, and where they lead.
//!
//! A global state is a list of numbers: the job-wide part, each rank's state, and each channel's.

use super::commons::Commons;
use super::effect::{Effect, Failure};
use super::locals::{Edge, Effects, Local};
use super::pair::Stimulus;
use super::stepper::Stepper;
use super::store::Change;
use super::traffic::{OWN, Traffic};
use super::trial::{Stance, Trials};
use super::{Action, Move, Options, Queue};
use rendez_model::monitor::{Monitor, Watch, conclude};
use rendez_model::{Outcome, Rank, Violation, Workload};
use rendez_protocols::{Polls, Setup};
use std::{ops::Range, sync::Arc};

/// A step that a state offers, before its branches are known.
#[derive(Clone, Copy, Debug)]
pub(super) struct Offer {
    pub rank: Rank,
    pub action: Action,
    pub stimulus: u32,
    /// The channel that it takes from, and what is left there.
    pub pop: Option<Change>,
}

/// One branch of a step.
#[derive(Clone, Debug)]
pub(super) struct Transition {
    pub rank: Rank,
    pub action: Action,
    pub stimulus: u32,
    pub branch: u32,
    pub effect: u32,
    /// Whether nothing can rely on it.
    pub optional: bool,
    changes: Range<u32>,
}

/// The transitions from one state.
#[derive(Debug, Default)]
pub(super) struct Successors {
    pub transitions: Vec<Transition>,
    changes: Vec<Change>,
    /// The first transition that fails. It is not among the others.
    pub failure: Option<(Transition, Failure)>,
    /// Whether some branch, possible or not, touches the job-wide state.
    pub global: bool,
}

impl Successors {
    #[inline]
    pub fn clear(&mut self) {
        self.transitions.clear();
        self.changes.clear();
        self.failure = None;
        self.global = false;
    }

    #[inline]
    pub fn changes(&self, transition: &Transition) -> &[Change] {
        &self.changes[transition.changes.start as usize..transition.changes.end as usize]
    }

    /// Whether some transition can be relied on.
    #[inline]
    pub fn moves(&self) -> bool {
        self.transitions.iter().any(|transition| !transition.optional)
    }
}

/// A field's value; a channel that came into use after `fields` was filled is empty.
#[inline]
pub(super) fn field(fields: &[u32], field: u32) -> u32 {
    fields.get(field as usize).copied().unwrap_or(0)
}

/// The state that differs from this one by `changes`.
pub(super) fn changed(fields: &[u32], changes: &[Change]) -> Vec<u32> {
    let mut fields = fields.to_vec();
    for &Change { field, value } in changes {
        fields.resize(fields.len().max(field as usize + 1), 0);
        fields[field as usize] = value;
    }
    fields
}

pub(super) struct Space<'a, W: Workload> {
    pub workload: &'a W,
    pub setup: &'a Arc<Setup>,
    pub options: &'a Options,
    pub locals: Vec<Local>,
    steppers: Vec<Stepper<W::Program>>,
    pub effects: Effects,
    pub traffic: Traffic<'a>,
    commons: Commons,
    trials: Trials,
    /// One bit for each step of the protocols that some transition took.
    pub steps: u64,
    /// Whether some transition bypassed a sender, or made a ready send.
    pub bypassed: bool,
    pub ready_sends: bool,
}

/// What the monitors must keep track of.
pub(super) fn watch(workload: &impl Workload, options: &Options) -> Watch {
    let watch = Watch::from(workload.properties());
    Watch { outcomes: watch.outcomes || options.outcomes, ..watch }
}

/// Every rank, at its start.
pub(super) fn steppers<W: Workload>(
    workload: &W,
    setup: &Arc<Setup>,
    options: &Options,
) -> Vec<Stepper<W::Program>> {
    let stepper = |rank| Stepper::new(rank, workload.program(rank), setup, options.link.is_some());
    (0..workload.ranks()).map(Rank).map(stepper).collect()
}

impl<'a, W: Workload> Space<'a, W> {
    pub fn new(workload: &'a W, setup: &'a Arc<Setup>, options: &'a Options) -> Self {
        let (ranks, watch) = (workload.ranks(), watch(workload, options));
        let mut steppers = steppers(workload, setup, options);
        let local = |stepper: &mut Stepper<_>| Local::new(stepper, Monitor::new(stepper.rank, ranks, watch));
        Space {
            workload,
            setup,
            options,
            locals: steppers.iter_mut().map(local).collect(),
            steppers,
            effects: Effects::default(),
            traffic: Traffic::new(setup, options.link.as_deref()),
            commons: Commons::new(ranks),
            trials: Trials::default(),
            steps: 0,
            bypassed: false,
            ready_sends: false,
        }
    }

    /// How many fields a state has so far.
    #[inline]
    pub fn fields(&self) -> usize {
        self.channel_field(self.traffic.channels.len() as u32) as usize
    }

    #[inline]
    fn channel_field(&self, channel: u32) -> u32 {
        1 + self.locals.len() as u32 + channel
    }

    #[inline]
    pub fn stance(&self, fields: &[u32], rank: Rank) -> Stance {
        self.locals[rank.index()].facts[fields[1 + rank.index()] as usize].stance
    }

    pub fn ranks(&self) -> impl Iterator<Item = Rank> + use<W> {
        (0..self.locals.len() as u32).map(Rank)
    }

    #[inline]
    pub fn effect(&self, number: u32) -> &Effect {
        &self.effects.all[number as usize]
    }

    /// Appends the steps that a state offers.
    #[inline]
    pub fn offers(&mut self, fields: &[u32], offers: &mut Vec<Offer>) {
        for rank in self.ranks() {
            let Stance { ready, polls, parked, defers, .. } = self.stance(fields, rank);
            for (stimulus, offered) in (0..).zip([ready, parked && polls != Polls::No, defers]) {
                if offered {
                    offers.push(Offer { rank, action: OWN[stimulus as usize].0, stimulus, pop: None });
                }
            }
        }
        for position in 0..self.traffic.order.len() {
            let channel = self.traffic.order[position];
            let at = self.channel_field(channel);
            for exit in self.traffic.exits(channel, field(fields, at)) {
                let stance =
                    self.locals[exit.rank.index()].facts[fields[1 + exit.rank.index()] as usize].stance;
                if stance.polls != Polls::No || !exit.action.needs_polling() {
                    let pop = Some(Change { field: at, value: exit.rest });
                    offers.push(Offer { rank: exit.rank, action: exit.action, stimulus: exit.stimulus, pop });
                }
            }
        }
    }

    /// Appends the branches of a step that are possible in this state.
    #[inline]
    pub fn take(&mut self, fields: &[u32], offer: &Offer, out: &mut Successors) {
        let (rank, state) = (offer.rank.index(), fields[1 + offer.rank.index()]);
        let first = self.locals[rank].find(state, offer.stimulus);
        let mut edge = first.or_else(|| self.work_out(offer.rank, state, offer.stimulus));
        let mut branch = 0;
        while let Some(current) = edge {
            let start = out.changes.len();
            if self.follow(fields, offer, branch, &current, out).is_none() {
                out.changes.truncate(start);
            }
            (edge, branch) = (self.locals[rank].sibling(&current), branch + 1);
        }
    }

    /// Every transition from a state.
    pub fn expand(&mut self, fields: &[u32], out: &mut Successors) {
        let mut offers = Vec::new();
        self.offers(fields, &mut offers);
        out.clear();
        offers.iter().for_each(|offer| self.take(fields, offer, out));
    }

    #[inline(never)]
    fn work_out(&mut self, rank: Rank, state: u32, stimulus: u32) -> Option<Edge> {
        let (local, trials) = (&mut self.locals[rank.index()], &mut self.trials);
        trials.clear();
        let given = self.traffic.stimuli.value(stimulus);
        self.steppers[rank.index()].try_out(&local.pools, state, &given, trials, |_| {});
        let branches = (&trials.branches[..], trials.bytes.bytes());
        local.learn((state, stimulus), branches, &mut self.effects, &mut self.traffic);
        local.find(state, stimulus)
    }

    /// Adds one branch, unless it is impossible here or does nothing.
    #[inline]
    fn follow(
        &mut self,
        fields: &[u32],
        offer: &Offer,
        branch: u32,
        edge: &Edge,
        out: &mut Successors,
    ) -> Option<()> {
        let &Offer { rank, action, stimulus, mut pop } = offer;
        let (effect, polls) = (&self.effects.all[edge.effect as usize], self.stance(fields, rank).polls);
        let polling = effect.matches || action.needs_polling();
        if polling && polls == Polls::No {
            return None;
        }
        let start = out.changes.len();
        out.global |= !effect.globals.is_empty();
        out.changes.push(Change { field: 1 + rank.0, value: edge.next });
        for &batch in &effect.batches {
            let at = self.channel_field(self.traffic.destination(batch));
            let before = pop.take_if(|pop| pop.field == at).map_or(field(fields, at), |pop| pop.value);
            out.changes.push(Change { field: at, value: self.traffic.push(before, batch)? });
        }
        out.changes.extend(pop);
        let optional = effect.optional || (polling && polls == Polls::May);
        let (steps, bypassed) = (effect.steps, !effect.bypassed.is_empty());
        let plain = effect.globals.is_empty() && effect.ready_sends.is_empty() && effect.failure.is_none();
        let failure = if plain { None } else { self.follow_rare(fields, rank, edge.effect, start, out)? };
        let changes = start as u32..out.changes.len() as u32;
        let transition =
            Transition { rank, action, stimulus, branch, effect: edge.effect, optional, changes };
        self.steps |= steps;
        self.bypassed |= bypassed;
        let idle = || out.changes[start..].iter().all(|change| change.value == field(fields, change.field));
        match failure {
            Some(failure) => _ = out.failure.get_or_insert((transition, *failure)),
            None if action == Action::Retry && idle() => return None,
            None => out.transitions.push(transition),
        }
        Some(())
    }

    /// Applies the job-wide part of an effect, whose changes begin at `start`, and says how the step fails.
    fn follow_rare(
        &mut self,
        fields: &[u32],
        rank: Rank,
        number: u32,
        start: usize,
        out: &mut Successors,
    ) -> Option<Option<Box<Failure>>> {
        let effect = &self.effects.all[number as usize];
        if !effect.globals.is_empty() {
            match self.commons.apply(fields[0], rank, number, &effect.globals) {
                Ok(value) => out.changes.push(Change { field: 0, value: value? }),
                Err(violation) => return Some(Some(Box::new(Failure::Violation(*violation)))),
            }
        }
        self.ready_sends |= !effect.ready_sends.is_empty();
        let admitted = || {
            effect.ready_sends.iter().try_for_each(|send| {
                // A send to oneself may find a receive that its own call posted, or one that it has just taken.
                let at = |fields: &[u32]| {
                    self.locals[send.to.index()].monitor(fields[1 + send.to.index()]).admit(send)
                };
                at(fields).or_else(|_| at(&changed(fields, &out.changes[start..])))
            })
        };
        Some(effect.failure.clone().or_else(|| admitted().err().map(Failure::Violation).map(Box::new)))
    }

    /// Every rank's monitor, having heard the notices that are still in flight.
    pub fn monitors(&self, fields: &[u32]) -> Result<Vec<Monitor>, Violation> {
        let mut monitors: Vec<_> =
            self.locals.iter().zip(&fields[1..]).map(|(local, &at)| local.monitor(at)).collect();
        for (number, channel) in (0..).zip(&self.traffic.channels) {
            let (pair, ends) = (channel.pair(field(fields, self.channel_field(number))), channel.wire.ends);
            for sender in [0, 1] {
                let hearer = &mut monitors[ends[1 - sender].index()];
                pair.notices(sender).iter().try_for_each(|&notice| hearer.hear(ends[sender], notice))?;
            }
        }
        Ok(monitors)
    }

    /// Judges a state in which every rank has finished and nothing more need happen.
    pub fn conclude(&mut self, fields: &[u32]) -> Result<Outcome, Violation> {
        let monitors = self.monitors(fields)?;
        conclude(&monitors, self.commons.agreement(fields[0]))?;
        Ok(monitors.iter().map(Monitor::outcome).collect())
    }

    /// Names a transition in a way that a live rank can follow.
    pub fn name(&mut self, fields: &[u32], transition: &Transition) -> Move {
        let &Transition { rank, action, stimulus, branch, .. } = transition;
        let (pools, given) = (&self.locals[rank.index()].pools, self.traffic.stimuli.value(stimulus));
        let mut scripts = Vec::new();
        self.trials.clear();
        self.steppers[rank.index()].try_out(
            pools,
            fields[1 + rank.index()],
            &given,
            &mut self.trials,
            |stepper| {
                scripts.push(stepper.outbox.script.asked.iter().map(|asked| asked.answer).collect());
            },
        );
        Move { rank, action, choices: scripts.into_iter().nth(branch as usize).unwrap_or_default() }
    }

    /// Whether the job might come back to a state. It can only if some rank can.
    pub fn can_repeat(&self) -> bool {
        // What a link does by itself uses up traffic, which only a rank's own step can make again.
        let idle = |edge: &Edge| {
            let effect = self.effect(edge.effect);
            effect.failure.is_some()
                || match self.traffic.stimuli.value(edge.stimulus) {
                    Stimulus::Serve { .. } | Stimulus::Offload { .. } => true,
                    Stimulus::Retry => effect.batches.iter().all(|&batch| self.traffic.is_refused(batch)),
                    _ => false,
                }
        };
        self.locals.iter().any(|local| local.can_repeat(idle))
    }

    /// How much is queued in a state, all told.
    pub fn queued(&self, fields: &[u32]) -> u32 {
        let ranks = self
            .locals
            .iter()
            .zip(&fields[1..])
            .map(|(local, &at)| u32::from(local.facts[at as usize].queued));
        let channels = self.traffic.channels.iter().zip(&fields[1 + self.locals.len()..]);
        ranks.chain(channels.map(|(channel, &at)| channel.queued(at))).sum::<u32>()
            + self.commons.queued(fields[0])
    }

    /// The longest queue in any state so far.
    pub fn longest(&self) -> Option<Queue> {
        let ranks = self.ranks().zip(&self.locals).map(|(rank, local)| local.longest(rank));
        let all = ranks.chain([self.traffic.longest(), self.commons.longest()]).flatten();
        all.reduce(|first, other| if other.len > first.len { other } else { first })
            .filter(|queue| queue.len > 0)
    }

    pub fn bytes(&self) -> usize {
        let tables = self.effects.bytes() + self.traffic.bytes() + self.commons.bytes();
        self.locals.iter().map(Local::bytes).sum::<usize>() + tables
    }
}
