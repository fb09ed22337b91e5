//! The reductions that trust the engine to keep MPI's rules whenever packets arrive: [`Strategy::SingleRun`] and
//! [`Strategy::Stubborn`]. `docs/soundness.md` has the argument.
//!
//! A step is *urgent* if no program can tell when it was taken: handling a packet, matching a receive that names its
//! sender, ending a collective that is sure to end, and returning from a call whose result is settled.
//! Urgent steps are taken at once, in one order. The search
//! branches only in a *quiescent* state, which has none.

use super::ample::makes_progress;
use super::plan::{Plan, Strategy};
use super::stubborn::{QuiescentState, StubbornSet};
use crate::check::report::Action;
use crate::check::states::channel::{ADVANCE, FORCED};
use crate::check::states::effect::StepFlags;
use crate::check::states::rank_set::{RankSet, singleton};
use crate::check::states::space::{EnabledStep, StateSpace, Successors, Transition};
use crate::check::states::vector::Component;
use rendez_model::monitor::WaitState;
use rendez_model::{Rank, Request};
use rendez_protocols::{Input, Polls};

/// The rank's first urgent step, if it has one.
#[inline]
fn urgent(space: &StateSpace<'_>, plan: &Plan, fields: &[u32], rank: Rank) -> Option<EnabledStep> {
    let status = space.status(fields, rank);
    let collective_exit = || space.collective_exits(fields, rank, status).find(|exit| !exit.optional);
    space.arrival(fields, rank, status).or_else(collective_exit).or_else(|| {
        // If the rank cancels receives, a cancel races with a match, so neither its matches nor its returns are
        // urgent.
        let calm = plan.known_calls.cancel & singleton(rank) == 0;
        let forced = status.forced && status.polls != Polls::No;
        let settled = status.ready && !status.open;
        (calm && (forced || settled)).then(|| EnabledStep::local(rank, if forced { FORCED } else { ADVANCE }))
    })
}

/// Fills `out` with an urgent step's transitions, and says whether they may stand for all.
#[inline]
fn take_urgent<'a>(
    space: &mut StateSpace<'a>,
    fields: &[u32],
    enabled: &EnabledStep,
    out: &mut Successors<'a>,
) -> bool {
    out.clear();
    space.take(fields, enabled, out);
    // These count as reliable: a rank that need not make progress now is about to make a call, in which it must.
    out.transitions.iter_mut().for_each(|transition| transition.optional = false);
    out.failures.iter_mut().for_each(|(transition, _)| transition.optional = false);
    makes_progress(space, out)
}

/// Whether the rank has an urgent step. If so, `out` is filled with its transitions.
#[inline]
pub(crate) fn sole_step<'a>(
    space: &mut StateSpace<'a>,
    plan: &Plan,
    fields: &[u32],
    rank: Rank,
    out: &mut Successors<'a>,
) -> bool {
    urgent(space, plan, fields, rank).is_some_and(|enabled| take_urgent(space, fields, &enabled, out))
}

/// Fills `out` with one urgent step, or in a quiescent state with as few transitions as is safe.
pub(crate) fn expand<'a>(space: &mut StateSpace<'a>, plan: &Plan, fields: &[u32], out: &mut Successors<'a>) {
    // Packets go first, and then the rank with the most queued, which keeps the queues short.
    let enabled_steps = space.system.ranks().filter_map(|rank| urgent(space, plan, fields, rank));
    let first = enabled_steps.min_by_key(|it| {
        (it.pop.is_none(), std::cmp::Reverse(space.tables.core_info(fields, it.rank).queued))
    });
    if first.is_some_and(|enabled| take_urgent(space, fields, &enabled, out)) {
        return;
    }
    space.expand(fields, space.system.ranks(), out);
    if plan.strategy == Strategy::SingleRun {
        out.transitions.retain(|transition| !transition.optional);
    } else if out.failures.is_empty()
        && space.system.setup.ranks() <= RankSet::BITS
        && let Some(set) = least_stubborn(space, plan, fields, out)
    {
        out.transitions.retain(|transition| contains(&set, transition));
    }
}

/// The request that a transition completes before MPI requires it: by buffering, or by leaving a collective early.
fn released(transition: &Transition<'_>) -> Option<(Rank, Request)> {
    match (transition.action, transition.effect.input) {
        (Action::Collective { request }, _) | (_, Some(Input::Release(request))) => {
            Some((transition.rank, request))
        }
        _ => None,
    }
}

fn contains(set: &StubbornSet, transition: &Transition<'_>) -> bool {
    match released(transition) {
        Some(release) => set.releases.contains(&release),
        None if transition.effect.is_match() => set.fixed & singleton(transition.rank) != 0,
        None => set.held & singleton(transition.rank) != 0,
    }
}

/// Of the stubborn sets of a quiescent state, whose transitions are `all`, the one with the fewest.
fn least_stubborn(
    space: &StateSpace<'_>,
    plan: &Plan,
    fields: &[u32],
    all: &Successors<'_>,
) -> Option<StubbornSet> {
    let wait_states: Vec<&WaitState> =
        space.system.ranks().map(|rank| wait_state(space, fields, rank)).collect();
    let releasable: Vec<(Rank, Request)> = all.transitions.iter().filter_map(released).collect();
    // Each set grows from a reliable step, so that no deadlock lies outside it. A poll that finds nothing will not
    // do, since it could be repeated for ever while the other ranks wait.
    let seeds =
        all.transitions.iter().filter(|it| !it.optional && !it.effect.flags.contains(StepFlags::FAILED_POLL));
    let mut seeds: Vec<(RankSet, RankSet)> = seeds
        .map(|it| if it.effect.input.is_some() { (0, singleton(it.rank)) } else { (singleton(it.rank), 0) })
        .collect();
    seeds.dedup();
    let awaited_member = |rank, request| {
        let mut one_step = space.status(fields, rank).collectives.iter().flat_map(|open| open.iter());
        one_step.find(|open| open.request == request)?;
        space.agreement(fields).awaited_member(rank, request)
    };
    let mpi_rules = QuiescentState {
        wait_states: &wait_states,
        releasable: &releasable,
        awaited_member: &awaited_member,
    };
    let close = |(held, fixed)| {
        mpi_rules.close(StubbornSet { held, fixed, ..StubbornSet::default() }, &plan.known_calls)
    };
    seeds
        .into_iter()
        .filter_map(close)
        .min_by_key(|set| all.transitions.iter().filter(|it| contains(set, it)).count())
}

fn wait_state<'a>(space: &StateSpace<'a>, fields: &[u32], rank: Rank) -> &'a WaitState {
    space
        .tables
        .rank_table(rank)
        .monitors
        .get(Component::Monitor.of(fields, rank))
        .wait_state
        .get_or_init(|| Box::new(space.monitor(fields, rank).wait_state()))
}
