//! The algorithms that take several rounds to spare the root, the links or the memory.
//!
//! They follow Thakur, Rabenseifner and Gropp, "Optimization of collective communication operations in
//! MPICH" (2005): trees and recursive doubling where latency counts, and rings where bandwidth does.

use super::pattern::{self, Round};
use super::{Kind, Part, Schedule, Shape, Step};
use crate::profile::Collectives;

/// An allreduce goes round a ring once each member's share has so many bytes.
pub(super) const RING_SHARE_MIN: u64 = 4096;
/// An allgather among more members than this goes round a ring, so that each talks to only two.
const FLAT_MEMBERS_MAX: u32 = 8;

impl Schedule {
    /// False if one round is the best that there is.
    pub(super) fn tree(&mut self, shape: &Shape<'_>) -> bool {
        let Shape { place, count, .. } = *shape;
        match (shape.kind, shape.root) {
            (Kind::Barrier, _) => self.follow(Part::NOTHING, |index| pattern::barrier(place, count, index)),
            (Kind::Bcast, Some(root)) => {
                self.spread(shape, root, if place == root { shape.input(0) } else { shape.output(0) });
            }
            (Kind::Reduce, Some(root)) if count > 2 => self.reduce(shape, root),
            (Kind::Allreduce, _) if !shape.commutes => {
                self.reduce(shape, 0);
                self.spread(shape, 0, shape.output(0));
            }
            (Kind::Allreduce, _) if shape.inputs[0] / u64::from(count) >= RING_SHARE_MIN.max(shape.unit) => {
                self.ring_allreduce(shape);
            }
            (Kind::Allreduce, _) => self.doubling_allreduce(shape),
            (Kind::Allgather, _) if count > FLAT_MEMBERS_MAX => {
                self.copy(shape.input(0), shape.output(place));
                self.circulate(shape, |owner| shape.output(owner));
            }
            (Kind::Scan | Kind::Exscan, _) => self.scan(shape),
            _ => return false,
        }
        true
    }

    fn round(&mut self, round: &Round, from: Part, into: Part) {
        self.steps.extend(round.send_to.iter().map(|to| Step::Send(to.0, from)));
        self.steps.extend(round.receive_from.map(|peer| Step::Recv(peer.0, into)));
        if *round != Round::default() {
            self.steps.push(Step::Wait);
        }
    }

    fn follow(&mut self, data: Part, pattern: impl Fn(u32) -> Option<Round>) {
        (0..).map_while(pattern).for_each(|round| self.round(&round, data, data));
    }

    fn spread(&mut self, shape: &Shape<'_>, root: u32, data: Part) {
        self.follow(data, |index| pattern::bcast(Collectives::Tree, shape.place, root, shape.count, index));
    }

    /// The broadcast's tree, backwards. Its order is that of the places only if it grows from the first.
    fn reduce(&mut self, shape: &Shape<'_>, root: u32) {
        let (place, top) = (shape.place, if shape.commutes { root } else { 0 });
        let round =
            |index| pattern::bcast(Collectives::Tree, place, top, shape.count, index).unwrap_or_default();
        let (mut total, mut spare) = (shape.input(0), None);
        for child in round(1).send_to.iter().rev() {
            let next = spare.take().unwrap_or_else(|| self.reserve(total.len));
            self.steps.extend([Step::Recv(child.0, next), Step::Wait, Step::Reduce(total, next)]);
            spare = Some(std::mem::replace(&mut total, next)).filter(|&part| part != shape.input(0));
        }
        match round(0).receive_from.map(|parent| parent.0).or((place != root).then_some(root)) {
            Some(next) => self.steps.extend([Step::Send(next, total), Step::Wait]),
            None => self.copy(total, shape.output(0)),
        }
        if place == root && top != root {
            self.steps.extend([Step::Recv(top, shape.output(0)), Step::Wait]);
        }
    }

    /// Partners put their operands in one order, so that all members get the same bits.
    fn doubling_allreduce(&mut self, shape: &Shape<'_>) {
        let output = shape.output(0);
        let (mut total, mut spare) = (output, self.reserve(output.len));
        self.copy(shape.input(0), total);
        for round in (0..).map_while(|index| pattern::allreduce(shape.place, shape.count, index)) {
            self.round(&round, total, if round.reduces { spare } else { total });
            if let (true, Some(partner)) = (round.reduces, round.receive_from) {
                if partner.0 > shape.place {
                    (total, spare) = (spare, total);
                }
                self.steps.push(Step::Reduce(spare, total));
            }
        }
        self.copy(total, output);
    }

    /// Each member ends up with the total of one share, and the shares then go round.
    fn ring_allreduce(&mut self, shape: &Shape<'_>) {
        let (Shape { place, count, unit, .. }, input, output) = (shape, shape.input(0), shape.output(0));
        let edge = |owner: u32| input.len / unit * u64::from(owner) / u64::from(*count) * unit;
        let share = |whole: Part, owner: u32| whole.within(edge(owner)..edge(owner + 1));
        let back = |steps: u32| (place + count - steps % count) % count;
        let inbox = shape.in_place.then(|| self.reserve(edge(1) + unit));
        for turn in 1..*count {
            let (passed, total) = (if turn == 1 { input } else { output }, share(output, back(turn + 1)));
            let (into, other) = match inbox.map(|inbox| inbox.within(0..total.len)) {
                Some(inbox) => (inbox, inbox),
                None => (total, share(input, back(turn + 1))),
            };
            self.steps.push(Step::Send(back(count - 1), share(passed, back(turn))));
            self.steps.extend([Step::Recv(back(1), into), Step::Wait, Step::Reduce(other, total)]);
        }
        self.circulate(shape, |owner| share(output, owner));
    }

    /// Gives every member the part that each of the others holds.
    fn circulate(&mut self, shape: &Shape<'_>, part: impl Fn(u32) -> Part) {
        let back = |steps: u32| (shape.place + shape.count - steps) % shape.count;
        for turn in 1..shape.count {
            let send = Step::Send(back(shape.count - 1), part(back(turn - 1)));
            self.steps.extend([send, Step::Recv(back(1), part(back(turn))), Step::Wait]);
        }
    }

    /// Each round doubles how far back a member's running total reaches.
    fn scan(&mut self, shape: &Shape<'_>) {
        let (Shape { place, count, .. }, input) = (shape.clone(), shape.input(0));
        let exclusive = shape.kind == Kind::Exscan;
        let total = if exclusive { self.reserve(input.len) } else { shape.output(0) };
        let earlier = self.reserve(input.len);
        self.copy(input, total);
        for stride in (0..count.next_power_of_two().ilog2()).map(|bit| 1 << bit) {
            let from = place.checked_sub(stride);
            self.steps.extend((place + stride < count).then_some(Step::Send(place + stride, total)));
            self.steps.extend(from.map(|from| Step::Recv(from, earlier)));
            self.steps.push(Step::Wait);
            if from.is_some() {
                self.steps.push(Step::Reduce(earlier, total));
                let extend = if stride == 1 { Step::Copy } else { Step::Reduce };
                self.steps.extend(exclusive.then(|| extend(earlier, shape.output(0))));
            }
        }
    }
}
