//! The transition relation: which steps a global state enables, and the states that they lead to.
//!
//! Each thread has a [`StateSpace`] over the shared tables. A transition is put together from memoised pieces (the rank's
//! step, its monitor's judgement, and each channel's new contents) and is returned as a list of changed fields.

use super::channel::{ADVANCE, ChannelContents, LOCAL_STEPS, Stimulus};
use super::effect::{Effect, Failure, SharedOp, StepFlags};
use super::executor::{BRANCHES_MAX, Executor, MonitorStep};
use super::interner::{encoded, make_room};
use super::live_rank::RankStatus;
use super::rank_table::{CoreInfo, LocalEdge, StepKey};
use super::shared_state::{DecodedAgreement, NextShared};
use super::system::System;
use super::tables::Tables;
use super::traffic::{Channel, Deliveries, Delivery, InternedOutput};
use super::vector::{Change, Component, field, set_field};
use crate::check::report::{Action, Move};
use crate::node::CollectiveExit;
use rendez_model::monitor::{Agreement, Monitor, conclude};
use rendez_model::{FastMap, Outcome, Rank, Request, State, Violation};
use rendez_protocols::Polls;
use std::cell::{RefCell, RefMut};
use std::ops::Range;

/// A step that is enabled in a global state, before its branches are known.
#[derive(Clone, Copy, Debug)]
pub(crate) struct EnabledStep {
    pub rank: Rank,
    pub action: Action,
    /// The number of its stimulus. That of an [`Action::Collective`] is long, and is made only if the step is taken.
    pub stimulus: u32,
    /// Whether MPI allows the step but does not promise it, whatever its effect.
    pub optional: bool,
    /// The field of the channel that the step takes from, and its value afterwards.
    pub pop: Option<Change>,
}

impl EnabledStep {
    /// One of the steps in [`LOCAL_STEPS`].
    #[inline]
    pub fn local(rank: Rank, stimulus: u32) -> EnabledStep {
        EnabledStep { rank, action: LOCAL_STEPS[stimulus as usize].0, stimulus, optional: false, pop: None }
    }
}

/// One branch of a step, taken from one global state.
#[derive(Clone, Debug)]
pub(crate) struct Transition<'a> {
    pub rank: Rank,
    pub action: Action,
    pub stimulus: u32,
    pub branch: u32,
    pub effect: &'a Effect,
    /// Whether MPI allows the transition but does not promise it.
    pub optional: bool,
    changes: Range<u32>,
}

/// Transitions from one state.
#[derive(Debug, Default)]
pub(crate) struct Successors<'a> {
    pub transitions: Vec<Transition<'a>>,
    changes: Vec<Change>,
    /// The transitions that break a property or stop the program. They are not in `transitions`.
    pub failures: Vec<(Transition<'a>, Failure)>,
    /// Whether some branch, possible or not, changes the job-wide state in a way whose order matters.
    pub touches_shared: bool,
}

impl<'a> Successors<'a> {
    #[inline]
    pub fn clear(&mut self) {
        self.transitions.clear();
        self.changes.clear();
        self.failures.clear();
        self.touches_shared = false;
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

    /// Whether some transition is reliable. If none is, the state is at rest.
    #[inline]
    pub fn has_reliable_step(&self) -> bool {
        self.all().any(|transition| !transition.optional)
    }
}

/// One rank's end of a channel.
#[derive(Clone, Copy)]
pub(crate) struct Endpoint<'a> {
    pub channel: &'a Channel,
    pub number: u32,
    pub field: u32,
    pub end: usize,
    pub peer: Rank,
}

impl Endpoint<'_> {
    #[inline]
    fn enabled(&self, rank: Rank, &Delivery { action, stimulus, rest, .. }: &Delivery) -> EnabledStep {
        EnabledStep {
            rank,
            action,
            stimulus,
            optional: action.is_optional(),
            pop: Some(Change { field: self.field, value: rest }),
        }
    }
}

/// The union of what all the transitions seen so far did.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Coverage {
    /// One bit for each protocol step that the engine took.
    pub steps: u64,
    pub flags: StepFlags,
}

impl Coverage {
    #[inline]
    pub fn add(&mut self, effect: &Effect) {
        self.steps |= effect.steps;
        self.flags |= effect.flags;
    }
}

/// One thread's access to the state space: the shared tables, and caches of its own.
pub(crate) struct StateSpace<'a> {
    pub system: System<'a>,
    pub tables: &'a Tables,
    pub executor: Executor<'a>,
    pub coverage: Coverage,
    /// Each rank's ends of channels. They are sorted by peer, so their order does not depend on how the threads ran.
    pub endpoints: Vec<Vec<Endpoint<'a>>>,
    /// How many channels have been added to `endpoints`.
    channels: u32,
    /// The memo of [`TrafficTable::push`](super::traffic::TrafficTable::push), by the channel's state and the
    /// output's number.
    pushes: FastMap<(u32, u32), Option<u32>>,
    /// The memo of the job-wide state's steps, by that state, the rank and the effect's number.
    shared: FastMap<(u32, Rank, u32), NextShared>,
    agreement: RefCell<DecodedAgreement>,
}

impl<'a> StateSpace<'a> {
    pub fn new(system: System<'a>, tables: &'a Tables) -> Self {
        let (executor, endpoints) =
            (Executor::new(system, tables), system.ranks().map(|_| Vec::new()).collect());

        StateSpace {
            system,
            tables,
            executor,
            coverage: Coverage::default(),
            endpoints,
            channels: 0,
            pushes: FastMap::default(),
            shared: FastMap::default(),
            agreement: RefCell::default(),
        }
    }

    /// Adds the endpoints of any channels that this thread has not seen before. It must be called before a state is
    /// expanded.
    #[inline]
    pub fn add_new_channels(&mut self, fields: &[u32]) {
        while (self.tables.channel_field(self.channels) as usize) < fields.len() {
            let (number, channel) = (self.channels, self.tables.traffic.channels.get(self.channels));
            let (field, ends) = (self.tables.channel_field(number), channel.config.ends);
            for (end, rank) in channel.config.distinct_ends() {
                let (endpoints, peer) = (&mut self.endpoints[rank.index()], ends[1 - end]);
                endpoints.insert(
                    endpoints.partition_point(|endpoint| endpoint.peer < peer),
                    Endpoint { channel, number, field, end, peer },
                );
            }
            self.channels += 1;
        }
    }

    #[inline]
    pub fn status(&self, fields: &[u32], rank: Rank) -> &'a RankStatus {
        &self.tables.core_info(fields, rank).status
    }

    /// What can be delivered at an endpoint; `None` if its channel is empty.
    #[inline(always)]
    pub fn waiting(&self, fields: &[u32], endpoint: &Endpoint<'a>) -> Option<&'a Deliveries> {
        let state = Some(field(fields, endpoint.field)).filter(|&state| state != 0)?;
        Some(&self.tables.traffic.deliveries(endpoint.channel, state)[endpoint.end])
    }

    /// The rank's first enabled step that takes something from a channel.
    #[inline]
    pub fn arrival(&self, fields: &[u32], rank: Rank, status: &RankStatus) -> Option<EnabledStep> {
        self.endpoints[rank.index()].iter().find_map(|endpoint| {
            let mut deliveries = self.waiting(fields, endpoint)?.all.iter();
            deliveries
                .find(|delivery| delivery.is_enabled(status))
                .map(|delivery| endpoint.enabled(rank, delivery))
        })
    }

    /// The collectives in progress in a state.
    pub fn agreement(&self, fields: &[u32]) -> RefMut<'_, Agreement> {
        RefMut::map(self.agreement.borrow_mut(), |decoded| self.tables.shared.decode(fields[0], decoded))
    }

    /// The steps by which a rank can leave the collectives that are taken in one step.
    #[inline]
    pub fn collective_exits(
        &self,
        fields: &[u32],
        rank: Rank,
        status: &RankStatus,
    ) -> impl Iterator<Item = EnabledStep> {
        status.collectives.iter().flat_map(|open| open.iter()).filter_map(move |collective| {
            let exit = CollectiveExit::of(rank, collective, &self.agreement(fields))?;
            let action = Action::Collective { request: collective.request };
            Some(EnabledStep {
                rank,
                action,
                stimulus: 0,
                optional: exit == CollectiveExit::Optional,
                pop: None,
            })
        })
    }

    /// Appends all of a rank's enabled steps.
    #[inline]
    pub fn enabled_steps(&self, fields: &[u32], rank: Rank, enabled_steps: &mut Vec<EnabledStep>) {
        let status = &self.tables.core_info(fields, rank).status;
        let RankStatus { ready, polls, parked, defers, .. } = *status;
        for (stimulus, offered) in (0..).zip([ready, parked && polls != Polls::No, defers]) {
            if offered {
                enabled_steps.push(EnabledStep::local(rank, stimulus));
            }
        }
        if status.collectives.is_some() {
            enabled_steps.extend(self.collective_exits(fields, rank, status));
        }
        for endpoint in &self.endpoints[rank.index()] {
            for delivery in self.waiting(fields, endpoint).map_or(&[][..], |deliveries| &deliveries.all) {
                if delivery.is_enabled(status) {
                    enabled_steps.push(endpoint.enabled(rank, delivery));
                }
            }
        }
    }

    /// The branches of a rank's step, memoised or run now. Some may be impossible with the channels as they are.
    #[inline(always)]
    pub fn edges(
        &mut self,
        fields: &[u32],
        rank: Rank,
        core_info: &'a CoreInfo,
        stimulus: u32,
    ) -> &'a [LocalEdge] {
        let key = StepKey::new(stimulus, Component::Program.of(fields, rank));
        let known = core_info.steps.get(key.0);
        known.unwrap_or_else(|| self.executor.execute(rank, Component::Core.of(fields, rank), key))
    }

    /// The result of showing one of those branches to the rank's monitor.
    #[inline(always)]
    pub fn judge(&mut self, fields: &[u32], rank: Rank, edge: &LocalEdge) -> MonitorStep<'a> {
        self.executor.judge(edge.log, Component::Monitor.of(fields, rank))
    }

    /// Appends the branches of a step that are possible in this state.
    #[inline]
    pub fn take(&mut self, fields: &[u32], enabled: &EnabledStep, out: &mut Successors<'a>) {
        let (core_info, mut enabled) = (self.tables.core_info(fields, enabled.rank), *enabled);
        if let Action::Collective { request } = enabled.action {
            enabled.stimulus = self.collective_stimulus(fields, enabled.rank, request);
        }
        for (branch, edge) in (0..).zip(self.edges(fields, enabled.rank, core_info, enabled.stimulus)) {
            let start = out.changes.len();
            if self.follow(fields, &enabled, core_info.status.polls, (branch, edge), out).is_none() {
                out.changes.truncate(start);
            }
            if branch == BRANCHES_MAX {
                self.coverage.flags |= StepFlags::TOO_MANY_BRANCHES;
            }
        }
    }

    #[cold]
    fn collective_stimulus(&self, fields: &[u32], rank: Rank, request: Request) -> u32 {
        let stimulus =
            Stimulus::Collective { request, sources: self.agreement(fields).source_values(rank, request) };
        self.tables.traffic.stimuli.intern(encoded(&stimulus).bytes(), || ())
    }

    /// Replaces `out` by every transition of these ranks from a state.
    pub fn expand(&mut self, fields: &[u32], ranks: impl Iterator<Item = Rank>, out: &mut Successors<'a>) {
        let mut enabled_steps = Vec::new();
        self.add_new_channels(fields);
        ranks.for_each(|rank| self.enabled_steps(fields, rank, &mut enabled_steps));
        out.clear();
        enabled_steps.iter().for_each(|enabled| self.take(fields, enabled, out));
    }

    /// Adds one branch, unless it is impossible here or does nothing.
    #[inline(always)]
    fn follow(
        &mut self,
        fields: &[u32],
        enabled: &EnabledStep,
        polls: Polls,
        (branch, edge): (u32, &LocalEdge),
        out: &mut Successors<'a>,
    ) -> Option<()> {
        let &EnabledStep { rank, action, stimulus, optional, mut pop } = enabled;
        let MonitorStep { monitor, number, effect } = self.judge(fields, rank, edge);
        let polls = effect.progress(action, polls);
        if polls == Polls::No {
            return None;
        }
        let start = out.changes.len();
        out.touches_shared |= !effect.shared_ops.iter().all(SharedOp::commutes);
        out.changes.push(Change { field: Component::Core.field(rank), value: edge.core });
        if stimulus == ADVANCE {
            out.changes.push(Change { field: Component::Program.field(rank), value: edge.program });
        }
        if monitor != Component::Monitor.of(fields, rank) {
            out.changes.push(Change { field: Component::Monitor.field(rank), value: monitor });
        }
        for &interned in &effect.outputs {
            let at = self.tables.channel_field(interned.channel);
            let before = pop.take_if(|pop| pop.field == at).map_or(field(fields, at), |pop| pop.value);
            out.changes.push(Change { field: at, value: self.push(before, interned)? });
        }
        out.changes.extend(pop);
        let plain = effect.shared_ops.is_empty() && effect.ready_sends.is_empty() && effect.failure.is_none();
        let failure = if plain { None } else { self.follow_rare(fields, rank, number, start, out)? };
        let optional = optional || effect.optional || polls == Polls::May;
        let changes = start as u32..out.changes.len() as u32;
        let transition = Transition { rank, action, stimulus, branch, effect, optional, changes };
        self.coverage.add(effect);
        let idle = || out.changes[start..].iter().all(|change| change.value == field(fields, change.field));
        match failure {
            Some(failure) => out.failures.push((transition, *failure)),
            None if action == Action::Retry && idle() => return None,
            None => out.transitions.push(transition),
        }
        Some(())
    }

    /// The memoised [`TrafficTable::push`](super::traffic::TrafficTable::push).
    #[inline]
    pub fn push(&mut self, state: u32, interned: InternedOutput) -> Option<u32> {
        self.pushes.get(&(state, interned.number)).copied().unwrap_or_else(|| {
            let next = self.tables.traffic.push(state, interned);
            make_room(&mut self.pushes, self.system.budget).insert((state, interned.number), next);
            next
        })
    }

    /// The uncommon part of [`StateSpace::follow`]: applies the effect to the job-wide state, and judges its ready
    /// sends. The transition's changes begin at `start`. Returns `None` if the step must wait, and otherwise its
    /// failure, if any.
    #[inline(never)]
    fn follow_rare(
        &mut self,
        fields: &[u32],
        rank: Rank,
        number: u32,
        start: usize,
        out: &mut Successors<'a>,
    ) -> Option<Option<Box<Failure>>> {
        let effect = self.tables.effects.get(number);
        if !effect.shared_ops.is_empty() {
            let next = make_room(&mut self.shared, self.system.budget)
                .entry((fields[0], rank, number))
                .or_insert_with(|| {
                    self.tables.shared.apply(fields[0], rank, &effect.shared_ops, self.agreement.get_mut())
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
        self.add_new_channels(&after);
        let admitted = effect.ready_sends.iter().try_for_each(|send| {
            let at = |fields| self.informed_monitor(fields, send.to)?.check_ready_send(send);
            // A send to oneself may find a receive that its own call posted, or one that it has just taken.
            if send.to == rank { at(fields).or_else(|_| at(&after)) } else { at(&after) }
        });
        Some(admitted.err().map(Failure::Violation).map(Box::new))
    }

    /// Whether some queue has been seen longer than the limit.
    pub fn queue_exceeds_limit(&self) -> bool {
        self.tables.longest().is_some_and(|queue| queue.len > self.system.options.max_queue)
    }

    /// Decodes a rank's monitor in a state.
    pub fn monitor(&self, fields: &[u32], rank: Rank) -> Monitor {
        let mut monitor = self.system.monitor(rank);
        monitor.decode(&mut self.tables.rank_table(rank).monitors.read(Component::Monitor.of(fields, rank)));
        monitor
    }

    /// Decodes a rank's monitor, and gives it the notices that are still on their way to it.
    pub fn informed_monitor(&self, fields: &[u32], rank: Rank) -> Result<Monitor, Violation> {
        let mut monitor = self.monitor(fields, rank);
        for endpoint in
            self.endpoints[rank.index()].iter().filter(|endpoint| field(fields, endpoint.field) != 0)
        {
            let contents: ChannelContents = endpoint.channel.states.value(field(fields, endpoint.field));
            let notices = contents.notices(endpoint.channel.config.end(endpoint.peer));
            notices.iter().try_for_each(|&notice| monitor.take_notice(endpoint.peer, notice))?;
        }
        Ok(monitor)
    }

    /// Judges a state in which every rank has finished and nothing more need happen.
    pub fn conclude(&self, fields: &[u32]) -> Result<Outcome, Violation> {
        let monitors = self.system.ranks().map(|rank| self.informed_monitor(fields, rank));
        let monitors = monitors.collect::<Result<Vec<_>, _>>()?;
        conclude(&monitors, &self.agreement(fields))?;
        Ok(monitors.iter().map(Monitor::outcome).collect())
    }

    /// Describes a transition as a [`Move`], which does not depend on the tables and which a live rank can take.
    pub fn name(&mut self, fields: &[u32], transition: &Transition<'_>) -> Move {
        let &Transition { rank, action, stimulus, branch, .. } = transition;
        let key = StepKey::new(stimulus, Component::Program.of(fields, rank));
        Move {
            rank,
            action,
            choices: self.executor.answers(rank, Component::Core.of(fields, rank), key, branch),
        }
    }
}
