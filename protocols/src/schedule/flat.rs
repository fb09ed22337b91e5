//! Every collective as one exchange, in which data goes straight to whoever needs it.

use super::{Round, Schedule, Slice};
use rendez_model::{CollectiveKind, Edge};
use std::ops::Range;

impl Schedule<'_> {
    /// Round 0 is the exchange. In a reduction, round 1 combines what came, in the order of its senders.
    pub(super) fn flat(&self, index: u32, round: &mut Round) -> bool {
        let (collective, senders) = (self.collective, self.senders());
        if let Some(ends) = &collective.neighbours {
            let sends = ends.destinations.iter().map(|&Edge { peer, block }| (peer, self.input(block)));
            let receives = ends.sources.iter().map(|&Edge { peer, block }| (peer, self.output(block)));
            self.exchange(sends, receives, round);
            return false;
        }
        let reduces = collective.kind.reduces() && !senders.is_empty();
        if index == 1 {
            let (total, kept) = (self.total(), collective.share.unwrap_or(0));
            self.added_to_total().for_each(|sender| round.reduce(self.operand(sender), total));
            round.copy(total.within(kept..total.len), self.output(0));
            return false;
        }
        let receivers = self.receivers();
        // Each starts with the member after itself, so that they do not all go to the first at once.
        let middle = (self.place + 1).clamp(receivers.start, receivers.end);
        let sends = (middle..receivers.end).chain(receivers.start..middle).map(|to| (to, self.input_for(to)));
        let room = |from: u32| match collective.kind {
            _ if reduces => self.operand(from),
            kind if kind.gathers() => self.output(from - collective.peers.start),
            _ => self.output(0),
        };
        if reduces && self.added_to_total().next() == Some(self.place) {
            round.will_reduce(self.operand(self.place), self.total());
        }
        self.exchange(sends, senders.map(|from| (from, room(from))), round);
        reduces
    }

    /// The members to which this one sends.
    fn receivers(&self) -> Range<u32> {
        use CollectiveKind::*;
        match self.collective.kind {
            Barrier | Neighbours => 0..0,
            Bcast | Scatter => self.peers_of_root(),
            Reduce | Gather => self.root_among_peers(),
            Scan => self.place..self.count(),
            Exscan => self.place + 1..self.count(),
            Allreduce | Allgather | Alltoall | ReduceScatter => self.collective.peers.clone(),
        }
    }

    /// The members from which this one receives.
    fn senders(&self) -> Range<u32> {
        use CollectiveKind::*;
        match self.collective.kind {
            Barrier | Neighbours => 0..0,
            Bcast | Scatter => self.root_among_peers(),
            Reduce | Gather => self.peers_of_root(),
            Scan => 0..self.place + 1,
            Exscan => 0..self.place,
            Allreduce | Allgather | Alltoall | ReduceScatter => self.collective.peers.clone(),
        }
    }

    fn peers_of_root(&self) -> Range<u32> {
        if self.collective.root == Some(self.place) { self.collective.peers.clone() } else { 0..0 }
    }

    /// Between two groups, the root has nothing of its own to give or take.
    fn root_among_peers(&self) -> Range<u32> {
        let root = self.collective.root.filter(|root| self.collective.peers.contains(root));
        root.map_or(0..0, |root| root..root + 1)
    }

    fn input_for(&self, to: u32) -> Slice {
        let one_for_each = self.collective.kind.scatters() && self.collective.share.is_none();
        self.input(if one_for_each { to - self.collective.peers.start } else { 0 })
    }

    /// Starts these sends and receives. What the member sends to itself is copied while the messages travel.
    fn exchange(
        &self,
        sends: impl Iterator<Item = (u32, Slice)> + Clone,
        receives: impl Iterator<Item = (u32, Slice)> + Clone,
        round: &mut Round,
    ) {
        let is_own = |&(peer, _): &(u32, Slice)| peer == self.place;
        let copies = sends.clone().filter(is_own).zip(receives.clone().filter(is_own));
        sends.filter(|end| !is_own(end)).for_each(|(to, from)| round.send(to, from));
        receives.filter(|end| !is_own(end)).for_each(|(from, into)| round.receive(from, into));
        copies.for_each(|((_, from), (_, into))| round.copy(from, into));
    }

    /// The sender on whose operand the total builds up: the last. If that is this member and the operation commutes,
    /// it is the one before, which gives the same total and spares a copy.
    fn first_in_total(&self) -> u32 {
        let (senders, commutes) = (self.senders(), self.collective.op.is_some_and(|op| op.commutes()));
        senders.end - 1 - u32::from(commutes && senders.len() > 1 && senders.end - 1 == self.place)
    }

    /// The other senders, in the order in which their operands are combined with the total.
    fn added_to_total(&self) -> impl Iterator<Item = u32> {
        let first = self.first_in_total();
        self.senders().rev().filter(move |&sender| sender != first)
    }

    /// Where a sender's operand lies. The member's own is not moved, unless the total builds up on it.
    fn operand(&self, sender: u32) -> Slice {
        let senders = self.senders();
        if sender == self.first_in_total() {
            self.total()
        } else if sender == self.place {
            self.input_for(sender)
        } else {
            let after_own = (senders.start..sender).contains(&self.place);
            let slot = u32::from(self.total().in_scratch) + sender - senders.start - u32::from(after_own);
            Slice::scratch_slot(slot, self.total().len)
        }
    }

    /// Where a reduction's total builds up: in the output, unless that holds an input or only a share.
    fn total(&self) -> Slice {
        match self.collective.share {
            Some(_) => Slice::scratch_slot(0, self.input(0).len),
            None if self.collective.in_place => Slice::scratch_slot(0, self.output(0).len),
            None => self.output(0),
        }
    }

    /// How many slots of working space it uses, and their length.
    pub(super) fn flat_scratch(&self) -> (u32, u64) {
        let senders = self.senders();
        if !self.collective.kind.reduces() || senders.is_empty() {
            return (0, 0);
        }
        let earlier = senders.start..self.first_in_total();
        let operands = earlier.len() as u32 - u32::from(earlier.contains(&self.place));
        (u32::from(self.total().in_scratch) + operands, self.total().len)
    }
}
