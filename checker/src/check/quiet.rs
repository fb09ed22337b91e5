//! The reductions that use MPI's rules, and so trust the engine to keep them whenever packets arrive.
//!
//! *Urgent* steps are taken at once, in one order: packets, matches of receives that name their sender, and
//! returns whose result is settled. The search branches only where there is none, and the job is *quiet*.
//! `docs/checking.md` has the argument.

use super::ample::leads_on;
use super::effect::Marks;
use super::locals::Part;
use super::plan::{Order, Plan};
use super::ranks::{Set, only};
use super::space::{Offer, Space, Successors, Transition};
use super::stubborn::{Quiet, Stubborn};
use super::traffic::{ADVANCE, FORCED};
use rendez_model::monitor::Outlook;
use rendez_model::{Rank, Request};
use rendez_protocols::{Input, Polls};

#[inline]
fn urgent(space: &Space<'_>, plan: &Plan, fields: &[u32], rank: Rank) -> Option<Offer> {
    let stance = space.stance(fields, rank);
    space.arrival(fields, rank, stance).or_else(|| {
        // A cancel races with a match.
        let calm = plan.beliefs.cancel & only(rank) == 0;
        let forced = stance.forced && stance.polls != Polls::No;
        let settled = stance.ready && !stance.open;
        (calm && (forced || settled)).then(|| Offer::own(rank, if forced { FORCED } else { ADVANCE }))
    })
}

#[inline]
fn take_urgent<'a>(space: &mut Space<'a>, fields: &[u32], offer: &Offer, out: &mut Successors<'a>) -> bool {
    out.clear();
    space.take(fields, offer, out);
    // A rank that need not make progress now is about to make a call, and so this can be relied on.
    out.transitions.iter_mut().for_each(|transition| transition.optional = false);
    out.failures.iter_mut().for_each(|(transition, _)| transition.optional = false);
    leads_on(space, out)
}

/// If a rank has an urgent step, fills `out` with its branches.
#[inline]
pub(super) fn lone<'a>(
    space: &mut Space<'a>,
    plan: &Plan,
    fields: &[u32],
    rank: Rank,
    out: &mut Successors<'a>,
) -> bool {
    urgent(space, plan, fields, rank).is_some_and(|offer| take_urgent(space, fields, &offer, out))
}

/// Fills `out` from as few of a state's steps as is safe.
pub(super) fn expand<'a>(space: &mut Space<'a>, plan: &Plan, fields: &[u32], out: &mut Successors<'a>) {
    // Whoever has most to catch up on goes first, which keeps the queues short.
    let offers = space.subject.ranks().filter_map(|rank| urgent(space, plan, fields, rank));
    let first = offers
        .min_by_key(|it| (it.pop.is_none(), std::cmp::Reverse(space.tables.facts(fields, it.rank).queued)));
    if first.is_some_and(|offer| take_urgent(space, fields, &offer, out)) {
        return;
    }
    space.expand(fields, space.subject.ranks(), out);
    if plan.order == Order::Determinate {
        out.transitions.retain(|transition| !transition.optional);
    } else if out.failures.is_empty()
        && space.subject.setup.ranks() <= Set::BITS
        && let Some(set) = least_stubborn(space, plan, fields, out)
    {
        out.transitions.retain(|transition| contains(&set, transition));
    }
}

fn contains(set: &Stubborn, transition: &Transition<'_>) -> bool {
    match transition.effect.input {
        None => set.held & only(transition.rank) != 0,
        Some(Input::Match { .. }) => set.fixed & only(transition.rank) != 0,
        Some(Input::Release(request)) => set.releases.contains(&(transition.rank, request)),
    }
}

/// The stubborn set with the fewest of a quiet state's transitions, which are `all`.
fn least_stubborn(space: &Space<'_>, plan: &Plan, fields: &[u32], all: &Successors<'_>) -> Option<Stubborn> {
    let outlooks: Vec<&Outlook> = space.subject.ranks().map(|rank| outlook(space, fields, rank)).collect();
    let release = |transition: &Transition<'_>| match transition.effect.input {
        Some(Input::Release(request)) => Some((transition.rank, request)),
        _ => None,
    };
    let releasable: Vec<(Rank, Request)> = all.transitions.iter().filter_map(release).collect();
    // Each set grows from a step that can be relied on, so that no deadlock lies outside it, and that is not a
    // vain poll, which could keep the others waiting for ever.
    let seeds = all.transitions.iter().filter(|it| !it.optional && !it.effect.marks.has(Marks::VAIN));
    let mut seeds: Vec<(Set, Set)> = seeds
        .map(|it| if it.effect.input.is_some() { (0, only(it.rank)) } else { (only(it.rank), 0) })
        .collect();
    seeds.dedup();
    let quiet = Quiet { outlooks: &outlooks, releasable: &releasable };
    let close = |(held, fixed)| quiet.close(Stubborn { held, fixed, ..Stubborn::default() }, &plan.beliefs);
    seeds
        .into_iter()
        .filter_map(close)
        .min_by_key(|set| all.transitions.iter().filter(|it| contains(set, it)).count())
}

fn outlook<'a>(space: &Space<'a>, fields: &[u32], rank: Rank) -> &'a Outlook {
    let facts = space.tables.facts(fields, rank);
    space.tables.local(rank).monitors.get(Part::Monitor.of(fields, rank)).outlook.get_or_init(|| {
        space.runner.meter.add(size_of::<Outlook>() + 128 * (1 + facts.queued as usize));
        Box::new(space.monitor(fields, rank).outlook())
    })
}
