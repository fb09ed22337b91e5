//! Partial-order reduction that assumes nothing of the engine: in each state, only the steps of a set of ranks
//! that no other rank can disturb. `docs/checking.md` has the argument.
//!
//! A rank is disturbed when something new appears at an *inlet*: one kind of step from one lane of one peer.

use super::plan::{Fact, Lesson, Plan};
use super::ranks::{Set, members, only};
use super::space::{Offer, Space, Successors};
use super::tables::field;
use super::traffic::ADVANCE;
use super::{Action, effect::Marks};
use rendez_model::Rank;
use rendez_protocols::Polls;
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

/// The peers that could disturb a rank before it takes a step.
#[inline]
fn threats(space: &mut Space<'_>, plan: &Plan, fields: &[u32], rank: Rank) -> Set {
    let stance = space.stance(fields, rank);
    let heeded = if stance.polls == Polls::No { !POLLED } else { u32::MAX };
    let (mut ever, mut late) = (0, 0);
    for port in space.ports[rank.index()].iter().filter(|port| port.peer != rank) {
        let Some(known) = plan.inlets.get(port.number as usize) else { continue };
        // Serving a get or a put adds to the queue of tokens that the peer's own sends add to, and whether a
        // send is refused depends on what the receiver has taken.
        let both = known[0].ever | known[1].ever;
        let tied = both & SERVED != 0 || (both != 0 && port.channel.wire.is_bounded());
        let empty = heeded & !space.waiting(fields, port).map_or(0, |exits| exits.inlets);
        if tied || known[port.end].ever & empty != 0 {
            ever |= only(port.peer);
            late |= if tied || known[port.end].late & empty != 0 { only(port.peer) } else { 0 };
        }
    }
    // What could reach a rank that is about to finish would still come once it has.
    if late != ever && stance.ready && finishes(space, fields, rank) { late } else { ever }
}

fn finishes(space: &mut Space<'_>, fields: &[u32], rank: Rank) -> bool {
    let tables = space.tables;
    space.edges(fields, rank, ADVANCE).iter().all(|edge| {
        tables.local(rank).states.get(edge.next).stance.finished
            && tables.effects.get(edge.effect).globals.is_empty()
    })
}

/// Whether the steps of a set that nobody can disturb may stand for all. A poll that finds nothing may be
/// repeated for ever, so it must not keep the others waiting.
#[inline]
fn suffices(steps: &Successors<'_>) -> bool {
    !steps.global && steps.moves() && !steps.all().any(|step| step.effect.marks.has(Marks::VAIN))
}

/// One thread's room for choosing sets.
#[derive(Debug, Default)]
pub(super) struct Ample {
    offers: Vec<Offer>,
    /// By rank: who can disturb it, and how many steps it has.
    ranks: Vec<(Set, u32)>,
    candidates: Vec<(u32, Set)>,
}

impl Ample {
    /// If a rank has one step and nobody can disturb it, fills `out` with that step's branches.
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
        let [offer] = self.offers[..] else { return false };
        threats(space, plan, fields, rank) == 0 && {
            out.clear();
            space.take(fields, &offer, out);
            suffices(out)
        }
    }

    /// Fills `out` from some ranks' steps if that is safe, and otherwise from all. True if it left any out.
    pub fn expand<'a>(
        &mut self,
        space: &mut Space<'a>,
        plan: &Plan,
        fields: &[u32],
        out: &mut Successors<'a>,
    ) -> bool {
        self.find_candidates(space, plan, fields);
        let sets = self.candidates.iter().map(|&(_, set)| set).chain([Set::MAX]);
        let mut enough = sets.filter(|&set| {
            out.clear();
            for offer in self.offers.iter().filter(|offer| only(offer.rank) & set != 0) {
                space.take(fields, offer, out);
            }
            set != Set::MAX && suffices(out)
        });
        enough.next().is_some()
    }

    /// Lists the closed sets that have some of the offers but not all, those with the fewest first.
    fn find_candidates(&mut self, space: &mut Space<'_>, plan: &Plan, fields: &[u32]) {
        let Ample { offers, ranks, candidates } = self;
        let mut busy: Set = 0;
        offers.clear();
        ranks.clear();
        candidates.clear();
        for rank in space.subject.ranks() {
            let before = offers.len();
            space.offers(fields, rank, offers);
            ranks.push((0, (offers.len() - before) as u32));
            busy |= if offers.len() > before { only(rank) } else { 0 };
        }
        if busy.count_ones() < 2 {
            return;
        }
        for rank in space.subject.ranks() {
            ranks[rank.index()].0 = threats(space, plan, fields, rank);
        }
        for seed in members(busy) {
            let (mut set, mut added) = (0, only(seed));
            while added != 0 && set & busy != busy {
                set |= added;
                added = members(added).fold(0, |threats, rank| threats | ranks[rank.index()].0) & !set;
            }
            if set & busy != busy {
                candidates.push((members(set & busy).map(|rank| ranks[rank.index()].1).sum(), set & busy));
            }
        }
        candidates.sort_unstable();
        candidates.dedup();
    }
}
