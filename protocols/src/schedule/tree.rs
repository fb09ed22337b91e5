//! The algorithms that take several rounds to spare the root, the links or the memory.
//!
//! They follow Thakur, Rabenseifner and Gropp, "Optimization of collective communication operations in
//! MPICH" (2005): trees and recursive doubling where latency counts, and rings where bandwidth does.
//!
//! Each function adds the steps of round `index`, and returns whether another round follows. What a round receives
//! is reduced at the start of the next.

use super::{Round, Schedule, Slice};
use rendez_model::CollectiveKind;

/// A member's neighbours in a binomial tree.
struct Binomial {
    parent: Option<u32>,
    /// How many children it has. Child `i` is `1 << i` places after it.
    children: u32,
}

impl Schedule<'_> {
    /// In round `i` a member hears from the one `1 << i` places before it.
    #[inline]
    pub(super) fn dissemination(&self, index: u32, round: &mut Round) -> bool {
        let stride = 1 << index;
        if stride < self.count() {
            round.send(self.after(stride), Slice::default());
            round.receive(self.before(stride), Slice::default());
        }
        2 * stride < self.count()
    }

    #[inline]
    fn binomial(&self, top: u32) -> Binomial {
        let distance = self.before(top);
        let reach = (self.count() - distance).next_power_of_two().ilog2();
        let parent = (distance != 0).then(|| self.before(1 << distance.trailing_zeros()));
        Binomial { parent, children: distance.trailing_zeros().min(reach) }
    }

    /// A member receives from its parent, and then sends to its children, the largest subtree first.
    #[inline]
    pub(super) fn binomial_bcast(&self, root: u32, data: Slice, index: u32, round: &mut Round) -> bool {
        let tree = self.binomial(root);
        if let (Some(parent), 0) = (tree.parent, index) {
            round.receive(parent, data);
            return tree.children > 0;
        }
        (0..tree.children).rev().for_each(|child| round.send(self.after(1 << child), data));
        false
    }

    /// The top of a reduction's tree. Only a tree that grows from the first member keeps the operands' order.
    fn reduce_top(&self, root: u32) -> u32 {
        if self.collective.op.is_none_or(|op| op.commutes()) { root } else { 0 }
    }

    pub(super) fn reduce_slots(&self, root: u32) -> u32 {
        self.binomial(self.reduce_top(root)).children.min(2)
    }

    /// The broadcast's tree, backwards: one round for each child, one for the parent, and one in which the top
    /// hands the total to the root if they differ. Children's totals go into two slots in turn.
    pub(super) fn binomial_reduce(&self, root: u32, index: u32, round: &mut Round) -> bool {
        let (top, input) = (self.reduce_top(root), self.input(0));
        let tree = self.binomial(top);
        let slot = |child: u32| Slice::scratch_slot(child % 2, input.len);
        let total_of = |children: u32| children.checked_sub(1).map_or(input, slot);
        if index > tree.children {
            round.receive(top, self.output(0));
            return false;
        }
        if let Some(child) = index.checked_sub(1) {
            round.reduce(total_of(child), slot(child));
        }
        if index < tree.children {
            round.will_reduce(total_of(index), slot(index));
            round.receive(self.after(1 << index), slot(index));
            return true;
        }
        match tree.parent.or((self.place != root).then_some(root)) {
            Some(next) => round.send(next, total_of(index)),
            None => round.copy(total_of(index), self.output(0)),
        }
        self.place == root && top != root
    }

    pub(super) fn reduce_then_bcast(&self, index: u32, round: &mut Round) -> bool {
        match index.checked_sub(self.binomial(0).children + 1) {
            Some(index) => self.binomial_bcast(0, self.output(0), index, round),
            None => {
                self.binomial_reduce(0, index, round);
                true
            }
        }
    }

    /// The members above a power of two fold their operands onto those below, which then exchange totals with
    /// partners at doubling distances. Partners put their operands in one order, so that all get the same bits.
    #[inline(always)]
    pub(super) fn recursive_doubling(&self, index: u32, round: &mut Round) -> bool {
        let (place, doublings, output) = (self.place, self.count().ilog2(), self.output(0));
        let core = 1 << doublings;
        let twin = Some(place ^ core).filter(|&twin| twin < self.count());
        if place >= core {
            if index == 0 {
                round.send(place ^ core, self.input(0))
            } else {
                round.receive(place ^ core, output)
            }
            return index == 0;
        }
        // Exchange 0 is with the twin, and is left out if there is none.
        let exchange = index + u32::from(twin.is_none());
        // A total moves between the output and the working space whenever its partner has the higher place.
        // It starts wherever makes it end in the output.
        let higher_partners = (!place & (core - 1)) >> exchange.saturating_sub(1);
        let moves_left = higher_partners.count_ones() + u32::from(exchange == 0);
        let scratch = Slice::scratch_slot(0, self.input(0).len);
        let (total, other) = if moves_left.is_multiple_of(2) { (output, scratch) } else { (scratch, output) };
        if index == 0 && exchange == 1 && !self.collective.in_place {
            // The operand leaves from where it is, and is copied while it travels.
            round.send(place ^ 1, self.input(0));
            round.receive(place ^ 1, other);
            round.copy(self.input(0), total);
            return true;
        }
        if index == 0 {
            round.copy(self.input(0), total)
        } else {
            round.reduce(other, total)
        }
        match (exchange, twin) {
            (0, Some(twin)) => round.receive(twin, other),
            (_, Some(twin)) if exchange > doublings => round.send(twin, total),
            _ if exchange > doublings => {}
            _ => {
                let partner = place ^ (1 << (exchange - 1));
                round.send(partner, total);
                round.receive(partner, other);
            }
        }
        exchange <= doublings
    }

    /// Where the share of a ring's member starts in the whole. No item is split.
    fn ring_edge(&self, owner: u32) -> u64 {
        let (len, item_len) = (self.input(0).len, self.collective.item_len);
        let items = u128::from(len / item_len) * u128::from(owner) / u128::from(self.count());
        if owner == self.count() { len } else { items as u64 * item_len }
    }

    pub(super) fn ring_share_max(&self) -> u64 {
        self.ring_edge(1) + 2 * self.collective.item_len
    }

    /// Each member ends up with the total of one share, and the shares then go round.
    pub(super) fn ring_allreduce(&self, index: u32, round: &mut Round) -> bool {
        let (input, output, turns) = (self.input(0), self.output(0), self.count() - 1);
        let share = |whole: Slice, owner: u32| whole.within(self.ring_edge(owner)..self.ring_edge(owner + 1));
        // In place, the output already holds the member's operand, so the one that comes needs other room.
        let inbox = |owner: u32| Slice::scratch_slot(0, share(output, owner).len);
        let other = |owner: u32| if self.collective.in_place { inbox(owner) } else { share(input, owner) };
        if (1..=turns).contains(&index) {
            let owner = self.before(index + 1);
            round.reduce(other(owner), share(output, owner));
        }
        if let Some(turn) = index.checked_sub(turns) {
            return self.circulate(|owner| share(output, owner), turn, round);
        }
        let (passed, coming) = (self.before(index + 1), self.before(index + 2));
        round.send(self.after(1), share(if index == 0 { input } else { output }, passed));
        round.will_reduce(other(coming), share(output, coming));
        round.receive(
            self.before(1),
            if self.collective.in_place { inbox(coming) } else { share(output, coming) },
        );
        true
    }

    pub(super) fn ring_allgather(&self, index: u32, round: &mut Round) -> bool {
        if index == 0 {
            round.copy(self.input(0), self.output(self.place));
        }
        self.circulate(|owner| self.output(owner), index, round)
    }

    /// Gives every member the part that each of the others holds, by passing the parts round a ring.
    fn circulate(&self, part: impl Fn(u32) -> Slice, index: u32, round: &mut Round) -> bool {
        round.send(self.after(1), part(self.before(index)));
        round.receive(self.before(1), part(self.before(index + 1)));
        index + 2 < self.count()
    }

    /// Each round doubles how far back a member's running total reaches.
    pub(super) fn doubling_scan(&self, index: u32, round: &mut Round) -> bool {
        let (place, input, stride) = (self.place, self.input(0), 1 << index);
        let is_exclusive = self.collective.kind == CollectiveKind::Exscan;
        let earlier = Slice::scratch_slot(0, input.len);
        let total = if is_exclusive { Slice::scratch_slot(1, input.len) } else { self.output(0) };
        if index == 0 {
            round.copy(input, total);
        } else if place >= stride / 2 {
            round.reduce(earlier, total);
            match index {
                _ if !is_exclusive => {}
                1 => round.copy(earlier, self.output(0)),
                _ => round.reduce(earlier, self.output(0)),
            }
        }
        if place + stride < self.count() {
            round.send(place + stride, total);
        }
        if let Some(from) = place.checked_sub(stride) {
            round.receive(from, earlier);
        }
        stride < self.count()
    }
}
