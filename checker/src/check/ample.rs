//! Partial-order reduction: in each state, only a set of steps that no run of the others can disturb.
//! `docs/checking.md` has the argument.
//!
//! A rank is disturbed when something new appears at an *inlet*: one kind of step from one lane of one peer.
//!
//! [`Order::Independent`] assumes nothing of the engine, so a set has all of a rank's steps or none.
//! [`Order::Focused`] trusts a rank's packets from different peers to commute unless they [contest](Contest)
//! something. A set may then have only the packets from one peer that a blocked rank cannot return without.

use super::plan::{Fact, Lesson, Order, Plan};
use super::ranks::{Set, members, only, set_of};
use super::space::{Offer, Space, Successors};
use super::tables::field;
use super::traffic::ADVANCE;
use super::{Action, effect::Marks};
use rendez_model::Rank;
use rendez_protocols::{Contest, Polls};
use std::collections::BTreeSet;

/// The inlets of one end of a channel at which something ever waits.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Inlets {
    ever: u32,
    /// Once the rank has finished.
    late: u32,
}

/// A bit in each lane.
const EACH_LANE: u32 = 0x1111_1111;
const POLLED: u32 = 0b0011 * EACH_LANE;
const SERVED: u32 = 0b0100 * EACH_LANE;

impl Action {
    /// Its bit among the inlets of a channel's end.
    pub(super) fn inlet(self) -> u32 {
        let (kind, lane) = match self {
            Action::Packet { lane, .. } => (0b0001, lane),
            Action::Finished { lane, .. } => (0b0010, lane),
            Action::Serve { lane, .. } => (0b0100, lane),
            Action::Offload { lane, .. } => (0b1000, lane),
            Action::Advance | Action::Retry | Action::Deferred => (0, 0),
        };
        kind << (4 * (lane % Inlets::LANES))
    }
}

impl Inlets {
    /// The most lanes that can be told apart.
    pub const LANES: u8 = 8;

    /// Adds a lesson to a table by channel and end.
    pub fn learn(table: &mut Vec<[Inlets; 2]>, &Lesson { rank, peer, what }: &Lesson, space: &Space<'_>) {
        let (ever, late) = match what {
            Fact::Inlets(inlets) => (inlets, 0),
            Fact::LateInlets(inlets) => (inlets, inlets),
            _ => return,
        };
        let channel = space.tables.traffic.channel(rank, peer, &space.runner.meter) as usize;
        table.resize(table.len().max(channel + 1), Default::default());
        let inlets = &mut table[channel][usize::from(rank > peer)];
        (inlets.ever, inlets.late) = (inlets.ever | ever, inlets.late | late);
    }
}

/// Notes whatever waits in a channel, in a state, that the plan does not expect.
#[inline]
pub(super) fn inspect(
    space: &Space<'_>,
    plan: &Plan,
    fields: &[u32],
    number: u32,
    lessons: &mut BTreeSet<Lesson>,
) {
    let (traffic, state) = (&space.tables.traffic, field(fields, space.tables.channel_field(number)));
    if state == 0 {
        return;
    }
    let (channel, known) = (traffic.channels.get(number), plan.inlets.get(number as usize).copied());
    for (end, exits) in traffic.exits(channel, state, &space.runner.meter).iter().enumerate() {
        let (known, rank, peer) =
            (known.unwrap_or_default()[end], channel.wire.ends[end], channel.wire.ends[1 - end]);
        if exits.inlets & !known.late != 0 && space.stance(fields, rank).finished {
            lessons.insert(Lesson { rank, peer, what: Fact::LateInlets(exits.inlets) });
        } else if exits.inlets & !known.ever != 0 {
            lessons.insert(Lesson { rank, peer, what: Fact::Inlets(exits.inlets) });
        }
    }
}

/// What having some of a rank's steps in a set entails. Steps are named by their peers; the rank's own steps
/// come only with [`WHOLE`].
#[derive(Clone, Copy, Debug, Default)]
struct View {
    /// The peers that could disturb the rank's steps from them.
    threats: Set,
    /// The steps from any one of these keep the rank in its call while all others are taken.
    holds: Set,
    /// What is added if none of those is in the set.
    best: Set,
    /// The peers whose steps do not commute with the rest.
    rivals: Set,
}

const WHOLE: Set = Set::MAX;

impl View {
    #[inline]
    fn of(space: &mut Space<'_>, plan: &Plan, fields: &[u32], rank: Rank) -> View {
        let stance = space.stance(fields, rank);
        let heeded = if stance.polls == Polls::No { !POLLED } else { u32::MAX };
        let (mut ever, mut late, mut busy, mut opening) = (0, 0, 0, 0);
        for port in &space.ports[rank.index()] {
            let (inlets, opens) = space.waiting(fields, port).map_or((0, false), |it| (it.inlets, it.opens));
            busy |= if inlets != 0 { only(port.peer) } else { 0 };
            opening |= if opens { only(port.peer) } else { 0 };
            let Some(known) = plan.inlets.get(port.number as usize).filter(|_| port.peer != rank) else {
                continue;
            };
            // Serving a get or a put adds to the queue of tokens that the peer's own sends add to, and whether a
            // send is refused depends on what the receiver has taken.
            let both = known[0].ever | known[1].ever;
            let tied = both & SERVED != 0 || (both != 0 && port.channel.wire.is_bounded());
            let empty = heeded & !inlets;
            if tied || known[port.end].ever & empty != 0 {
                ever |= only(port.peer);
                late |= if tied || known[port.end].late & empty != 0 { only(port.peer) } else { 0 };
            }
        }
        // What could reach a rank that is about to finish would still come once it has.
        let threats = if late != ever && stance.ready && finishes(space, fields, rank) { late } else { ever };
        let holds = if stance.finished { WHOLE } else { stance.needs };
        if plan.order != Order::Focused || holds == 0 || stance.contest == Contest::All {
            return View { threats, holds: 0, best: WHOLE, rivals: WHOLE };
        }
        let rivals = if stance.contest == Contest::Messages { opening } else { 0 };
        let preferred = [busy & !rivals & !threats, busy & !rivals, !rivals, WHOLE];
        let best = preferred.into_iter().find_map(|peers| members(holds & peers).next()).map_or(WHOLE, only);
        View { threats, holds, best, rivals }
    }

    /// The least of the rank's steps that a set can have, if it has those from these peers.
    #[inline]
    fn round_up(&self, peers: Set) -> Set {
        let peers = if peers & self.holds == 0 { peers | self.best } else { peers };
        if peers & self.rivals == 0 { peers } else { WHOLE }
    }
}

fn finishes(space: &mut Space<'_>, fields: &[u32], rank: Rank) -> bool {
    let tables = space.tables;
    space.edges(fields, rank, tables.facts(fields, rank), ADVANCE).iter().all(|edge| {
        tables.local(rank).cores.get(edge.core).stance.finished && {
            let effect = space.judge(fields, rank, edge).effect;
            effect.globals.is_empty() && effect.failure.is_none()
        }
    })
}

/// Whether an offer is among a rank's steps from these peers.
#[inline]
fn is_among(offer: &Offer, peers: Set) -> bool {
    peers == WHOLE || offer.action.peer().is_some_and(|peer| only(peer) & peers != 0)
}

/// Whether one of some steps can be relied on. If the search is to go on past a violation, that one must not fail:
/// the other ranks may have yet to show that they could have prevented it.
#[inline]
pub(super) fn leads_on(space: &Space<'_>, steps: &Successors<'_>) -> bool {
    if space.subject.options.outcomes {
        steps.transitions.iter().any(|it| !it.optional)
    } else {
        steps.moves()
    }
}

/// Whether the steps of a set that nobody can disturb may stand for all. A poll that finds nothing may be
/// repeated for ever, so it must not keep the others waiting.
#[inline]
fn suffices(space: &Space<'_>, steps: &Successors<'_>) -> bool {
    !steps.global && leads_on(space, steps) && !steps.all().any(|step| step.effect.marks.has(Marks::VAIN))
}

/// One thread's room for choosing sets.
#[derive(Debug, Default)]
pub(super) struct Ample {
    offers: Vec<Offer>,
    /// By rank.
    views: Vec<View>,
    /// The ranks that a set can have in part.
    divisible: Set,
    /// By rank: the peers whose steps are in the set last [closed](Ample::close), and those that are due to be.
    taken: Vec<(Set, Set)>,
    /// How many offers a set has, and the rank that it grew from.
    candidates: Vec<(usize, Rank)>,
}

impl Ample {
    /// If one step of a rank is a set by itself, fills `out` with that step's branches.
    #[inline]
    pub fn lone<'a>(
        &mut self,
        space: &mut Space<'a>,
        plan: &Plan,
        fields: &[u32],
        rank: Rank,
        out: &mut Successors<'a>,
    ) -> bool {
        self.offers.clear();
        space.offers(fields, rank, &mut self.offers);
        let stance = space.stance(fields, rank);
        let divisible = plan.order == Order::Focused && (stance.finished || stance.needs != 0);
        if self.offers.is_empty() || (self.offers.len() > 1 && !divisible) {
            return false;
        }
        let view = View::of(space, plan, fields, rank);
        let peers = view.round_up(0);
        self.offers.retain(|offer| is_among(offer, peers));
        let [offer] = self.offers[..] else { return false };
        view.threats & peers == 0 && {
            out.clear();
            space.take(fields, &offer, out);
            suffices(space, out)
        }
    }

    /// Fills `out` from some of the steps if that is safe, and otherwise from all. True if it left any out.
    pub fn expand<'a>(
        &mut self,
        space: &mut Space<'a>,
        plan: &Plan,
        fields: &[u32],
        out: &mut Successors<'a>,
    ) -> bool {
        self.find_candidates(space, plan, fields);
        for nth in 0..self.candidates.len() {
            self.close(self.candidates[nth].1);
            out.clear();
            self.chosen().for_each(|offer| space.take(fields, offer, out));
            if suffices(space, out) {
                return true;
            }
        }
        out.clear();
        self.offers.iter().for_each(|offer| space.take(fields, offer, out));
        false
    }

    /// Lists the sets that have some of the offers but not all, those with the fewest first.
    fn find_candidates(&mut self, space: &mut Space<'_>, plan: &Plan, fields: &[u32]) {
        self.offers.clear();
        self.candidates.clear();
        space.subject.ranks().for_each(|rank| space.offers(fields, rank, &mut self.offers));
        let busy = set_of(self.offers.iter().map(|offer| offer.rank));
        if self.offers.len() < 2 || (busy.count_ones() < 2 && plan.order != Order::Focused) {
            return;
        }
        self.views.clear();
        self.views.extend(space.subject.ranks().map(|rank| View::of(space, plan, fields, rank)));
        self.divisible = set_of(space.subject.ranks().filter(|rank| self.views[rank.index()].holds != 0));
        for seed in members(busy) {
            self.close(seed);
            let count = self.chosen().count();
            self.candidates.extend((1..self.offers.len()).contains(&count).then_some((count, seed)));
        }
        self.candidates.sort_unstable();
    }

    /// Finds the least set that has some of a rank's steps. Whoever could disturb one of its steps must be kept from
    /// that: by its own steps from the same channel, and by those that hold it in its call.
    fn close(&mut self, seed: Rank) {
        let Ample { views, divisible, taken, .. } = self;
        taken.clear();
        taken.resize(views.len(), (0, 0));
        let (mut pending, mut whole) = (only(seed), 0);
        while let Some(rank) = members(pending).next() {
            let (view, (peers, due)) = (&views[rank.index()], &mut taken[rank.index()]);
            *due = view.round_up(*due);
            let disturbing = *due & !std::mem::replace(peers, *due) & view.threats;
            whole |= if *due == WHOLE { only(rank) } else { 0 };
            members(disturbing & *divisible).for_each(|peer| taken[peer.index()].1 |= only(rank));
            pending = (pending | disturbing) & !only(rank) & !whole;
        }
    }

    fn chosen(&self) -> impl Iterator<Item = &Offer> {
        self.offers.iter().filter(|offer| is_among(offer, self.taken[offer.rank.index()].0))
    }
}
