//! Partial-order reduction: in each state, only the steps of a set of ranks that no other rank can disturb.
//!
//! Which ranks can disturb which is learnt from the traffic. A pass of the search counts only if it learnt
//! nothing. `docs/checking.md` has the argument.

use super::Action;
use super::space::{Offer, Space, Successors};
use rendez_model::{Rank, Workload};
use rendez_protocols::Polls;

/// A set of ranks.
type Set = u128;

fn only(rank: Rank) -> Set {
    1 << rank.0
}

fn members(set: Set) -> impl Iterator<Item = usize> {
    let rests = std::iter::successors(Some(set), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as usize)
}

#[derive(Clone, Debug, Default)]
struct Exposure {
    /// Every step that a channel has ever offered this rank.
    inlets: Vec<Action>,
    /// The peers whose steps do not commute with this rank's.
    tied: Set,
}

#[derive(Debug)]
pub(super) struct Ample {
    ranks: Vec<Exposure>,
    /// How many of the traffic's exits and channels have been looked at.
    read: (usize, usize),
    /// For the state in hand: by rank, who can disturb it, and how many steps it has.
    threats: Vec<Set>,
    offered: Vec<u32>,
    candidates: Vec<(u32, Set)>,
}

impl Ample {
    /// `None` if the reduction cannot be used.
    pub fn new(space: &Space<'_, impl Workload>) -> Option<Ample> {
        let (ranks, options) = (space.locals.len(), space.options);
        // A user's link may let a later packet overtake, so the head of a queue is not all that it offers.
        (options.reduce && options.link.is_none() && ranks <= Set::BITS as usize).then(|| Ample {
            ranks: vec![Exposure::default(); ranks],
            read: (0, 0),
            threats: vec![0; ranks],
            offered: vec![0; ranks],
            candidates: Vec::new(),
        })
    }

    /// Takes in the traffic that has appeared since the last call. True if any of it is of a new kind.
    pub fn learn(&mut self, space: &Space<'_, impl Workload>) -> bool {
        let (traffic, mut learnt) = (&space.traffic, false);
        let mut ties: Vec<[Rank; 2]> = Vec::new();
        for exit in &traffic.exits[self.read.0..] {
            let inlets = &mut self.ranks[exit.rank.index()].inlets;
            if !inlets.contains(&exit.action) {
                inlets.push(exit.action);
                learnt = true;
                // Serving a get or a put adds to the queue of tokens that the peer's own sends add to.
                ties.extend(if let Action::Serve { from, .. } = exit.action {
                    Some([exit.rank, from])
                } else {
                    None
                });
            }
        }
        // Whether a send is refused depends on what the receiver has taken.
        ties.extend(
            traffic.channels[self.read.1..].iter().filter(|it| it.wire.is_bounded()).map(|it| it.wire.ends),
        );
        for &[a, b] in &ties {
            self.ranks[a.index()].tied |= only(b);
            self.ranks[b.index()].tied |= only(a);
        }
        self.read = (traffic.exits.len(), traffic.channels.len());
        learnt || !ties.is_empty()
    }

    /// Fills `out` from some of the offers if that is safe, and otherwise from all. True if it left any out.
    pub fn expand<W: Workload>(
        &mut self,
        space: &mut Space<'_, W>,
        fields: &[u32],
        offers: &[Offer],
        out: &mut Successors,
    ) -> bool {
        self.find_candidates(space, fields, offers);
        for &(_, set) in &self.candidates {
            out.clear();
            for offer in offers.iter().filter(|offer| only(offer.rank) & set != 0) {
                space.take(fields, offer, out);
            }
            if out.failure.is_some() || (out.moves() && !out.global) {
                return true;
            }
        }
        out.clear();
        offers.iter().for_each(|offer| space.take(fields, offer, out));
        false
    }

    /// Lists the closed sets that have some of the offers but not all, those with the fewest first.
    fn find_candidates(&mut self, space: &Space<'_, impl Workload>, fields: &[u32], offers: &[Offer]) {
        self.candidates.clear();
        self.offered.fill(0);
        offers.iter().for_each(|offer| self.offered[offer.rank.index()] += 1);
        if self.offered.iter().filter(|&&count| count > 0).nth(1).is_none() {
            return;
        }
        for (rank, Exposure { inlets, tied }) in space.ranks().zip(&self.ranks) {
            let polls = space.stance(fields, rank).polls != Polls::No;
            let empty =
                |inlet: &&Action| !offers.iter().any(|offer| offer.rank == rank && offer.action == **inlet);
            let open = inlets.iter().filter(|inlet| polls || !inlet.needs_polling()).filter(empty);
            self.threats[rank.index()] =
                open.filter_map(|inlet| inlet.peer()).fold(*tied, |set, peer| set | only(peer));
        }
        for seed in space.ranks().filter(|rank| self.offered[rank.index()] > 0) {
            let (mut set, mut added) = (0, only(seed));
            while added != 0 {
                set |= added;
                added = members(added).fold(0, |threats, rank| threats | self.threats[rank]) & !set;
            }
            let count: u32 = members(set).map(|rank| self.offered[rank]).sum();
            self.candidates.extend((count < offers.len() as u32).then_some((count, set)));
        }
        self.candidates.sort_unstable();
        self.candidates.dedup();
    }
}
