//! One thread's view of the state space: which steps a global state offers, and where they lead.

use super::commons::Next;
use super::effect::{Effect, Failure, Marks};
use super::locals::{Cause, Edge, Facts, Part};
use super::pair::Pair;
use super::stepper::Stance;
use super::subject::Subject;
use super::tables::{Tables, field, set_field};
use super::traffic::{ADVANCE, Channel, Exit, Exits, OWN, Posting};
use super::trial::{BRANCHES_MAX, Judged, Runner};
use super::{Action, Move};
use rendez_model::monitor::{Monitor, conclude};
use rendez_model::{FastMap, Outcome, Rank, State, Violation};
use rendez_protocols::Polls;
use std::ops::Range;

/// A field's new value.
#[derive(Clone, Copy, Debug)]
pub(super) struct Change {
    pub field: u32,
    pub value: u32,
}

/// A step that a state offers, before its branches are known.
#[derive(Clone, Copy, Debug)]
pub(super) struct Offer {
    pub rank: Rank,
    pub action: Action,
    pub stimulus: u32,
    /// The channel that it takes from, and what is left there.
    pub pop: Option<Change>,
}

impl Offer {
    /// One of the steps in [`OWN`].
    #[inline]
    pub fn own(rank: Rank, stimulus: u32) -> Offer {
        Offer { rank, action: OWN[stimulus as usize].0, stimulus, pop: None }
    }
}

/// One branch of a step.
#[derive(Clone, Debug)]
pub(super) struct Transition<'a> {
    pub rank: Rank,
    pub action: Action,
    pub stimulus: u32,
    pub branch: u32,
    pub effect: &'a Effect,
    /// Whether nothing can rely on it.
    pub optional: bool,
    changes: Range<u32>,
}

/// Transitions from one state.
#[derive(Debug, Default)]
pub(super) struct Successors<'a> {
    pub transitions: Vec<Transition<'a>>,
    changes: Vec<Change>,
    /// Those that fail. They are not among the others.
    pub failures: Vec<(Transition<'a>, Failure)>,
    /// Whether some branch, possible or not, touches the job-wide state.
    pub global: bool,
}

impl<'a> Successors<'a> {
    #[inline]
    pub fn clear(&mut self) {
        self.transitions.clear();
        self.changes.clear();
        self.failures.clear();
        self.global = false;
    }

    #[inline]
    pub fn changes(&self, transition: &Transition<'_>) -> &[Change] {
        &self.changes[transition.changes.start as usize..transition.changes.end as usize]
    }

    /// Turns a state into the one that a transition leads to.
    #[inline]
    pub fn apply(&self, transition: &Transition<'_>, fields: &mut Vec<u32>) {
        self.changes(transition).iter().for_each(|change| set_field(fields, change.field, change.value));
    }

    /// Every transition, failing or not.
    #[inline]
    pub fn all(&self) -> impl Iterator<Item = &Transition<'a>> {
        self.transitions.iter().chain(self.failures.iter().map(|(transition, _)| transition))
    }

    /// Whether some transition can be relied on.
    #[inline]
    pub fn moves(&self) -> bool {
        self.all().any(|transition| !transition.optional)
    }
}

/// One rank's end of a channel.
#[derive(Clone, Copy)]
pub(super) struct Port<'a> {
    pub channel: &'a Channel,
    pub number: u32,
    pub field: u32,
    pub end: usize,
    pub peer: Rank,
}

impl Port<'_> {
    #[inline]
    fn offer(&self, rank: Rank, &Exit { action, stimulus, rest, .. }: &Exit) -> Offer {
        Offer { rank, action, stimulus, pop: Some(Change { field: self.field, value: rest }) }
    }
}

/// What the transitions that were looked at did, all told.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Seen {
    /// One bit for each step of the protocols.
    pub steps: u64,
    pub marks: Marks,
}

pub(super) struct Space<'a> {
    pub subject: Subject<'a>,
    pub tables: &'a Tables,
    pub runner: Runner<'a>,
    pub seen: Seen,
    /// By rank, in the order of the peers, which does not depend on how the search went.
    pub ports: Vec<Vec<Port<'a>>>,
    /// How many channels are among them.
    channels: u32,
    /// By state and batch.
    pushes: FastMap<(u32, u32), Option<u32>>,
    /// By state, rank and effect.
    commons: FastMap<(u32, Rank, u32), Next>,
}

impl<'a> Space<'a> {
    pub fn new(subject: Subject<'a>, tables: &'a Tables) -> Self {
        let (runner, ports) = (Runner::new(subject, tables), subject.ranks().map(|_| Vec::new()).collect());
        let (seen, channels, pushes, commons) = Default::default();
        Space { subject, tables, runner, seen, ports, channels, pushes, commons }
    }

    /// Learns of the channels that have come into use. It must be called for each new state.
    #[inline]
    pub fn catch_up(&mut self, fields: &[u32]) {
        while (self.tables.channel_field(self.channels) as usize) < fields.len() {
            let (number, channel) = (self.channels, self.tables.traffic.channels.get(self.channels));
            let (field, ends) = (self.tables.channel_field(number), channel.wire.ends);
            for end in 0..=usize::from(ends[0] != ends[1]) {
                let (ports, peer) = (&mut self.ports[ends[end].index()], ends[1 - end]);
                ports.insert(
                    ports.partition_point(|port| port.peer < peer),
                    Port { channel, number, field, end, peer },
                );
            }
            self.channels += 1;
        }
    }

    #[inline]
    pub fn stance(&self, fields: &[u32], rank: Rank) -> &'a Stance {
        &self.tables.facts(fields, rank).stance
    }

    /// What waits at a port; `None` if its channel is empty.
    #[inline(always)]
    pub fn waiting(&self, fields: &[u32], port: &Port<'a>) -> Option<&'a Exits> {
        let state = Some(field(fields, port.field)).filter(|&state| state != 0)?;
        Some(&self.tables.traffic.exits(port.channel, state, &self.runner.meter)[port.end])
    }

    /// The first step that the channels offer a rank.
    #[inline]
    pub fn arrival(&self, fields: &[u32], rank: Rank, stance: &Stance) -> Option<Offer> {
        self.ports[rank.index()].iter().find_map(|port| {
            let mut exits = self.waiting(fields, port)?.all.iter();
            exits.find(|exit| exit.suits(stance)).map(|exit| port.offer(rank, exit))
        })
    }

    /// Appends the steps that a state offers a rank.
    #[inline]
    pub fn offers(&self, fields: &[u32], rank: Rank, offers: &mut Vec<Offer>) {
        let stance = &self.tables.facts(fields, rank).stance;
        let Stance { ready, polls, parked, defers, .. } = *stance;
        for (stimulus, offered) in (0..).zip([ready, parked && polls != Polls::No, defers]) {
            if offered {
                offers.push(Offer::own(rank, stimulus));
            }
        }
        for port in &self.ports[rank.index()] {
            for exit in self.waiting(fields, port).map_or(&[][..], |exits| &exits.all) {
                if exit.suits(stance) {
                    offers.push(port.offer(rank, exit));
                }
            }
        }
    }

    /// The branches of a rank's step, whether or not the traffic allows them.
    #[inline(always)]
    pub fn edges(&mut self, fields: &[u32], rank: Rank, facts: &'a Facts, stimulus: u32) -> &'a [Edge] {
        let cause = Cause::new(stimulus, Part::Program.of(fields, rank));
        let known = facts.steps.get(cause.0);
        known.unwrap_or_else(|| self.runner.learn(rank, Part::Core.of(fields, rank), cause))
    }

    /// What a rank's monitor makes of one of those branches.
    #[inline(always)]
    pub fn judge(&mut self, fields: &[u32], rank: Rank, edge: &Edge) -> Judged<'a> {
        self.runner.judge(edge.log, Part::Monitor.of(fields, rank))
    }

    /// Appends the branches of a step that are possible in this state.
    #[inline]
    pub fn take(&mut self, fields: &[u32], offer: &Offer, out: &mut Successors<'a>) {
        let facts = self.tables.facts(fields, offer.rank);
        for (branch, edge) in (0..).zip(self.edges(fields, offer.rank, facts, offer.stimulus)) {
            let start = out.changes.len();
            if self.follow(fields, offer, facts.stance.polls, (branch, edge), out).is_none() {
                out.changes.truncate(start);
            }
            if branch == BRANCHES_MAX {
                self.seen.marks |= Marks::OVERFLOWS;
            }
        }
    }

    /// Every transition of these ranks from a state.
    pub fn expand(&mut self, fields: &[u32], ranks: impl Iterator<Item = Rank>, out: &mut Successors<'a>) {
        let mut offers = Vec::new();
        self.catch_up(fields);
        ranks.for_each(|rank| self.offers(fields, rank, &mut offers));
        out.clear();
        offers.iter().for_each(|offer| self.take(fields, offer, out));
    }

    /// Adds one branch, unless it is impossible here or does nothing.
    #[inline(always)]
    fn follow(
        &mut self,
        fields: &[u32],
        offer: &Offer,
        polls: Polls,
        (branch, edge): (u32, &Edge),
        out: &mut Successors<'a>,
    ) -> Option<()> {
        let &Offer { rank, action, stimulus, mut pop } = offer;
        let Judged { monitor, number, effect } = self.judge(fields, rank, edge);
        let polling = effect.is_match() || action.needs_polling();
        let polls = if polling { polls } else { Polls::Must };
        if polls == Polls::No {
            return None;
        }
        let start = out.changes.len();
        out.global |= !effect.globals.is_empty();
        out.changes.push(Change { field: Part::Core.field(rank), value: edge.core });
        if stimulus == ADVANCE {
            out.changes.push(Change { field: Part::Program.field(rank), value: edge.program });
        }
        if monitor != Part::Monitor.of(fields, rank) {
            out.changes.push(Change { field: Part::Monitor.field(rank), value: monitor });
        }
        for &posting in &effect.batches {
            let at = self.tables.channel_field(posting.channel);
            let before = pop.take_if(|pop| pop.field == at).map_or(field(fields, at), |pop| pop.value);
            out.changes.push(Change { field: at, value: self.push(before, posting)? });
        }
        out.changes.extend(pop);
        let plain = effect.globals.is_empty() && effect.ready_sends.is_empty() && effect.failure.is_none();
        let failure = if plain { None } else { self.follow_rare(fields, rank, number, start, out)? };
        let optional = effect.optional || polls == Polls::May;
        let changes = start as u32..out.changes.len() as u32;
        let transition = Transition { rank, action, stimulus, branch, effect, optional, changes };
        self.seen.steps |= effect.steps;
        self.seen.marks |= effect.marks;
        let idle = || out.changes[start..].iter().all(|change| change.value == field(fields, change.field));
        match failure {
            Some(failure) => out.failures.push((transition, *failure)),
            None if action == Action::Retry && idle() => return None,
            None => out.transitions.push(transition),
        }
        Some(())
    }

    #[inline]
    fn push(&mut self, state: u32, posting: Posting) -> Option<u32> {
        self.pushes.get(&(state, posting.number)).copied().unwrap_or_else(|| {
            let next = self.tables.traffic.push(state, posting, &self.runner.meter);
            self.runner.meter.add(16);
            self.pushes.insert((state, posting.number), next);
            next
        })
    }

    /// Applies the job-wide part of an effect, whose changes begin at `start`, and says how the step fails.
    #[inline(never)]
    fn follow_rare(
        &mut self,
        fields: &[u32],
        rank: Rank,
        number: u32,
        start: usize,
        out: &mut Successors<'a>,
    ) -> Option<Option<Box<Failure>>> {
        let (effect, meter) = (self.tables.effects.get(number), &self.runner.meter);
        if !effect.globals.is_empty() {
            let next = self.commons.entry((fields[0], rank, number)).or_insert_with(|| {
                meter.add(48);
                self.tables.commons.apply(fields[0], rank, &effect.globals, meter)
            });
            match next {
                Ok(value) => out.changes.push(Change { field: 0, value: (*value)? }),
                Err(violation) => return Some(Some(Box::new(Failure::Violation((**violation).clone())))),
            }
        }
        if effect.failure.is_some() || effect.ready_sends.is_empty() {
            return Some(effect.failure.clone());
        }
        let mut after = fields.to_vec();
        out.changes[start..].iter().for_each(|change| set_field(&mut after, change.field, change.value));
        self.catch_up(&after);
        let admitted = effect.ready_sends.iter().try_for_each(|send| {
            let at = |fields| self.informed_monitor(fields, send.to)?.admit(send);
            // A send to oneself may find a receive that its own call posted, or one that it has just taken.
            if send.to == rank { at(fields).or_else(|_| at(&after)) } else { at(&after) }
        });
        Some(admitted.err().map(Failure::Violation).map(Box::new))
    }

    /// A rank's monitor in a state.
    pub fn monitor(&self, fields: &[u32], rank: Rank) -> Monitor {
        let mut monitor = self.subject.monitor(rank);
        monitor.decode(&mut self.tables.local(rank).monitors.read(Part::Monitor.of(fields, rank)));
        monitor
    }

    /// A rank's monitor, having heard the notices that are still on their way to it.
    fn informed_monitor(&self, fields: &[u32], rank: Rank) -> Result<Monitor, Violation> {
        let mut monitor = self.monitor(fields, rank);
        for port in self.ports[rank.index()].iter().filter(|port| field(fields, port.field) != 0) {
            let pair: Pair = port.channel.states.value(field(fields, port.field));
            let notices = pair.notices(port.channel.wire.end(port.peer));
            notices.iter().try_for_each(|&notice| monitor.hear(port.peer, notice))?;
        }
        Ok(monitor)
    }

    /// Judges a state in which every rank has finished and nothing more need happen.
    pub fn conclude(&self, fields: &[u32]) -> Result<Outcome, Violation> {
        let monitors = self.subject.ranks().map(|rank| self.informed_monitor(fields, rank));
        let monitors = monitors.collect::<Result<Vec<_>, _>>()?;
        conclude(&monitors, &self.tables.commons.agreement(fields[0]))?;
        Ok(monitors.iter().map(Monitor::outcome).collect())
    }

    /// Names a transition in a way that a live rank can follow.
    pub fn name(&mut self, fields: &[u32], transition: &Transition<'_>) -> Move {
        let &Transition { rank, action, stimulus, branch, .. } = transition;
        let cause = Cause::new(stimulus, Part::Program.of(fields, rank));
        Move { rank, action, choices: self.runner.answers(rank, Part::Core.of(fields, rank), cause, branch) }
    }
}
