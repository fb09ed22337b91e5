//! Partial-order reduction by ample sets. In each state the search takes only a set of steps that no sequence of the
//! other steps can disturb. `docs/soundness.md` has the argument.
//!
//! A peer *disturbs* a rank when it puts something into an input queue of the rank's that is empty now, and so gives the
//! rank a step that it did not have. Adding to a queue that is not empty changes nothing yet.
//!
//! [`Strategy::AmpleByRank`] assumes nothing of the engine, so a set has all of a rank's steps or none.
//! [`Strategy::AmpleByPeer`] trusts a rank's packets from different peers to commute unless they compete for something
//! ([`DependentPackets`]). A set may then have only the packets from one peer without which a blocked rank cannot return.

use super::plan::{Plan, Strategy};
use crate::check::states::channel::ADVANCE;
use crate::check::states::effect::StepFlags;
use crate::check::states::input_queue::{POLLED, SERVED};
use crate::check::states::interaction::{Interaction, InteractionKind};
use crate::check::states::rank_set::{RankSet, members, set_of, singleton};
use crate::check::states::space::{EnabledStep, StateSpace, Successors};
use crate::check::states::vector::field;
use rendez_model::Rank;
use rendez_protocols::{DependentPackets, Polls};
use std::collections::BTreeSet;

/// Adds to `interactions` each input queue of channel `number` that holds something in this state, if the plan
/// assumed that it never would.
#[inline]
pub(crate) fn note_unexpected_input(
    space: &StateSpace<'_>,
    plan: &Plan,
    fields: &[u32],
    number: u32,
    interactions: &mut BTreeSet<Interaction>,
) {
    let (traffic, state) = (&space.tables.traffic, field(fields, space.tables.channel_field(number)));
    if state == 0 {
        return;
    }
    let (channel, known) = (traffic.channels.get(number), plan.input_queues.get(number as usize).copied());
    for (end, deliveries) in traffic.deliveries(channel, state).iter().enumerate() {
        let (known, rank, peer) =
            (known.unwrap_or_default()[end], channel.config.ends[end], channel.config.ends[1 - end]);
        if deliveries.input_queues & !known.late != 0 && space.status(fields, rank).finished {
            interactions.insert(Interaction {
                rank,
                peer,
                kind: InteractionKind::LateInputQueues(deliveries.input_queues),
            });
        } else if deliveries.input_queues & !known.ever != 0 {
            interactions.insert(Interaction {
                rank,
                peer,
                kind: InteractionKind::InputQueues(deliveries.input_queues),
            });
        }
    }
}

/// What else an ample set must have if it has some of one rank's steps. A rank's steps are named by the peers whose
/// channels they take from. Its other steps, such as returning from a call, come only with [`ALL_STEPS`].
#[derive(Clone, Copy, Debug, Default)]
struct Dependencies {
    /// The peers that could disturb the rank, by filling one of its empty input queues.
    disturbers: RankSet,
    /// The peers without which the rank cannot leave its call. If the set has the steps from one of them, the rank
    /// stays in its call whichever steps outside the set are taken. Empty if the rank's steps cannot be divided.
    blockers: RankSet,
    /// The blocker that is added if the set has none, or all steps if there is no blocker.
    best_blocker: RankSet,
    /// The peers whose steps do not commute with the rest.
    conflicts: RankSet,
}

/// As a set of peers: every step of a rank, including those that take from no channel.
const ALL_STEPS: RankSet = RankSet::MAX;

impl Dependencies {
    #[inline]
    fn of(space: &mut StateSpace<'_>, plan: &Plan, fields: &[u32], rank: Rank) -> Dependencies {
        let status = space.status(fields, rank);
        let polled = if status.polls == Polls::No { !POLLED } else { u32::MAX };
        let (mut ever, mut late, mut busy, mut opening) = (0, 0, 0, 0);
        for endpoint in &space.endpoints[rank.index()] {
            let (input_queues, starts_message) =
                space.waiting(fields, endpoint).map_or((0, false), |it| (it.input_queues, it.starts_message));
            busy |= if input_queues != 0 { singleton(endpoint.peer) } else { 0 };
            opening |= if starts_message { singleton(endpoint.peer) } else { 0 };
            let Some(known) =
                plan.input_queues.get(endpoint.number as usize).filter(|_| endpoint.peer != rank)
            else {
                continue;
            };
            // Serving a get or a put adds to the queue of tokens that the peer's own sends add to, and whether a
            // send is refused depends on what the receiver has taken.
            let both = known[0].ever | known[1].ever;
            let tied = both & SERVED != 0 || (both != 0 && endpoint.channel.config.is_bounded());
            let empty = polled & !input_queues;
            if tied || known[endpoint.end].ever & empty != 0 {
                ever |= singleton(endpoint.peer);
                late |=
                    if tied || known[endpoint.end].late & empty != 0 { singleton(endpoint.peer) } else { 0 };
            }
        }
        // What could reach a rank that is about to finish would still come once it has.
        let disturbers =
            if late != ever && status.ready && finishes(space, fields, rank) { late } else { ever };
        // The entry of any member may let the rank leave a collective that it is not yet sure to leave.
        let open_count = status.collectives.as_ref().map_or(0, |open| open.len());
        if open_count > 0
            && space.collective_exits(fields, rank, status).filter(|exit| !exit.optional).count() < open_count
        {
            let disturbers = set_of(space.system.ranks().filter(|&other| other != rank));
            return Dependencies { disturbers, blockers: 0, best_blocker: ALL_STEPS, conflicts: ALL_STEPS };
        }
        let blockers = if status.finished { ALL_STEPS } else { status.needs };
        if plan.strategy != Strategy::AmpleByPeer
            || blockers == 0
            || status.dependent_packets == DependentPackets::All
        {
            return Dependencies { disturbers, blockers: 0, best_blocker: ALL_STEPS, conflicts: ALL_STEPS };
        }
        let conflicts = if status.dependent_packets == DependentPackets::Envelopes { opening } else { 0 };
        let preferred = [busy & !conflicts & !disturbers, busy & !conflicts, !conflicts, ALL_STEPS];
        let best_blocker = preferred
            .into_iter()
            .find_map(|peers| members(blockers & peers).next())
            .map_or(ALL_STEPS, singleton);
        Dependencies { disturbers, blockers, best_blocker, conflicts }
    }

    /// The least of the rank's steps that an ample set can have, if it has those from these peers.
    #[inline]
    fn round_up(&self, peers: RankSet) -> RankSet {
        let peers = if peers & self.blockers == 0 { peers | self.best_blocker } else { peers };
        if peers & self.conflicts == 0 { peers } else { ALL_STEPS }
    }
}

/// Whether the rank's next call ends its program cleanly, on every branch.
fn finishes(space: &mut StateSpace<'_>, fields: &[u32], rank: Rank) -> bool {
    let tables = space.tables;
    space.edges(fields, rank, tables.core_info(fields, rank), ADVANCE).iter().all(|edge| {
        tables.rank_table(rank).cores.get(edge.core).status.finished && {
            let effect = space.judge(fields, rank, edge).effect;
            effect.shared_ops.is_empty() && effect.failure.is_none()
        }
    })
}

/// Whether an enabled step is among a rank's steps from these peers.
#[inline]
fn is_among(enabled: &EnabledStep, peers: RankSet) -> bool {
    peers == ALL_STEPS || enabled.action.peer().is_some_and(|peer| singleton(peer) & peers != 0)
}

/// Whether one of these transitions is reliable. If the search is to go on past a violation, that one must not fail:
/// the other ranks may have yet to show that they could have prevented it.
#[inline]
pub(crate) fn makes_progress(space: &StateSpace<'_>, steps: &Successors<'_>) -> bool {
    if space.system.options.outcomes {
        steps.transitions.iter().any(|it| !it.optional)
    } else {
        steps.has_reliable_step()
    }
}

/// Whether the transitions of a set that nobody can disturb may stand for all. They may not if they touch the
/// job-wide state, if none is reliable, or if one is a poll that finds nothing, which could be repeated for ever
/// while the other ranks wait.
#[inline]
fn suffices(space: &StateSpace<'_>, steps: &Successors<'_>) -> bool {
    !steps.touches_shared
        && makes_progress(space, steps)
        && !steps.all().any(|step| step.effect.flags.contains(StepFlags::FAILED_POLL))
}

/// Which of one rank's steps are in the set being built, named by their peers.
#[derive(Clone, Copy, Debug, Default)]
struct Membership {
    /// Those whose disturbers have been added too.
    closed: RankSet,
    /// Those that the set must have. At the end they are all closed.
    required: RankSet,
}

/// Chooses ample sets. Each thread has one, and its fields are only kept to save allocations.
#[derive(Debug, Default)]
pub(crate) struct AmpleSets {
    enabled_steps: Vec<EnabledStep>,
    /// By rank.
    dependencies: Vec<Dependencies>,
    /// The ranks of which a set can have some steps and not others.
    divisible: RankSet,
    /// By rank: its steps in the set last [closed](AmpleSets::close).
    taken: Vec<Membership>,
    /// For each candidate set: how many enabled steps it has, and the rank that it grew from.
    candidates: Vec<(usize, Rank)>,
}

impl AmpleSets {
    /// Whether one step of this rank is an ample set by itself. If so, `out` is filled with its transitions.
    #[inline]
    pub fn sole_step<'a>(
        &mut self,
        space: &mut StateSpace<'a>,
        plan: &Plan,
        fields: &[u32],
        rank: Rank,
        out: &mut Successors<'a>,
    ) -> bool {
        self.enabled_steps.clear();
        space.enabled_steps(fields, rank, &mut self.enabled_steps);
        let status = space.status(fields, rank);
        let divisible = plan.strategy == Strategy::AmpleByPeer && (status.finished || status.needs != 0);
        if self.enabled_steps.is_empty() || (self.enabled_steps.len() > 1 && !divisible) {
            return false;
        }
        let dependencies = Dependencies::of(space, plan, fields, rank);
        let peers = dependencies.round_up(0);
        self.enabled_steps.retain(|enabled| is_among(enabled, peers));
        let [enabled] = self.enabled_steps[..] else { return false };
        dependencies.disturbers & peers == 0 && {
            out.clear();
            space.take(fields, &enabled, out);
            suffices(space, out)
        }
    }

    /// Fills `out` with the transitions of the smallest ample set, or with all if there is none. Returns true if it
    /// left any out.
    pub fn expand<'a>(
        &mut self,
        space: &mut StateSpace<'a>,
        plan: &Plan,
        fields: &[u32],
        out: &mut Successors<'a>,
    ) -> bool {
        self.find_candidates(space, plan, fields);
        for nth in 0..self.candidates.len() {
            self.close(self.candidates[nth].1);
            out.clear();
            self.chosen().for_each(|enabled| space.take(fields, enabled, out));
            if suffices(space, out) {
                return true;
            }
        }
        out.clear();
        self.enabled_steps.iter().for_each(|enabled| space.take(fields, enabled, out));
        false
    }

    /// Lists the sets that have some of the enabled steps but not all, smallest first.
    fn find_candidates(&mut self, space: &mut StateSpace<'_>, plan: &Plan, fields: &[u32]) {
        self.enabled_steps.clear();
        self.candidates.clear();
        space.system.ranks().for_each(|rank| space.enabled_steps(fields, rank, &mut self.enabled_steps));
        let busy = set_of(self.enabled_steps.iter().map(|enabled| enabled.rank));
        if self.enabled_steps.len() < 2 || (busy.count_ones() < 2 && plan.strategy != Strategy::AmpleByPeer) {
            return;
        }
        self.dependencies.clear();
        self.dependencies
            .extend(space.system.ranks().map(|rank| Dependencies::of(space, plan, fields, rank)));
        self.divisible =
            set_of(space.system.ranks().filter(|rank| self.dependencies[rank.index()].blockers != 0));
        for seed in members(busy) {
            self.close(seed);
            let count = self.chosen().count();
            self.candidates.extend((1..self.enabled_steps.len()).contains(&count).then_some((count, seed)));
        }
        self.candidates.sort_unstable();
    }

    /// Finds the least set that has some steps of `seed`. A peer that could disturb a step of the set must not be
    /// able to move outside it, so the set also gets that peer's steps from the same channel, and those that keep it
    /// in its call.
    fn close(&mut self, seed: Rank) {
        let AmpleSets { dependencies, divisible, taken, .. } = self;
        taken.clear();
        taken.resize(dependencies.len(), Membership::default());
        let (mut pending, mut whole) = (singleton(seed), 0);
        while let Some(rank) = members(pending).next() {
            let (own, Membership { closed, required }) =
                (&dependencies[rank.index()], &mut taken[rank.index()]);
            *required = own.round_up(*required);
            let disturbing = *required & !std::mem::replace(closed, *required) & own.disturbers;
            whole |= if *required == ALL_STEPS { singleton(rank) } else { 0 };
            members(disturbing & *divisible).for_each(|peer| taken[peer.index()].required |= singleton(rank));
            pending = (pending | disturbing) & !singleton(rank) & !whole;
        }
    }

    fn chosen(&self) -> impl Iterator<Item = &EnabledStep> {
        self.enabled_steps.iter().filter(|enabled| is_among(enabled, self.taken[enabled.rank.index()].closed))
    }
}
