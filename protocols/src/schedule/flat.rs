//! Every collective as one round, in which data goes straight to whoever needs it.

use super::{Kind, Part, Schedule, Shape, Step};
use std::ops::Range;

type Ends = Vec<(u32, Part)>;

impl Schedule {
    pub(super) fn flat(&mut self, shape: &Shape<'_>) {
        let Shape { kind, place, count, root, .. } = *shape;
        let (peers, nobody) = (shape.peers.clone(), 0..0);
        // The root of an intercommunicator has nothing of its own to give or take.
        let the_root = root.filter(|root| peers.contains(root)).map_or(0..0, |root| root..root + 1);
        let if_root = if root == Some(place) { peers.clone() } else { nobody };
        let (to, from) = match kind {
            Kind::Barrier => (0..count, 0..count),
            Kind::Bcast if root == Some(place) => (if_root, 0..0),
            Kind::Bcast | Kind::Scatter => (if_root, the_root),
            Kind::Reduce | Kind::Gather => (the_root, if_root),
            Kind::Scan => (place..count, 0..place + 1),
            Kind::Exscan => (place + 1..count, 0..place),
            Kind::Allreduce | Kind::Allgather | Kind::Alltoall | Kind::ReduceScatter => {
                (peers.clone(), peers.clone())
            }
        };
        let input = |peer| match kind {
            Kind::Barrier => Part::NOTHING,
            Kind::Scatter | Kind::Alltoall | Kind::ReduceScatter if shape.share.is_none() => {
                shape.input(peer - peers.start)
            }
            _ => shape.input(0),
        };
        let output = |peer| match kind {
            Kind::Barrier => Part::NOTHING,
            Kind::Gather | Kind::Allgather | Kind::Alltoall => shape.output(peer - peers.start),
            _ => shape.output(0),
        };
        // Each starts with the member after itself, so that they do not all go to the first at once.
        let middle = (place + 1).clamp(to.start, to.end);
        let sends = (middle..to.end).chain(to.start..middle).map(|peer| (peer, input(peer)));
        match kind {
            Kind::Reduce | Kind::Allreduce | Kind::ReduceScatter | Kind::Scan | Kind::Exscan
                if !from.is_empty() =>
            {
                self.fold(shape, sends.collect(), from);
            }
            _ => self.exchange(place, sends, from.map(|peer| (peer, output(peer)))),
        }
    }

    /// One round. What the member sends to itself is copied.
    pub(super) fn exchange(
        &mut self,
        place: u32,
        sends: impl Iterator<Item = (u32, Part)> + Clone,
        receives: impl Iterator<Item = (u32, Part)> + Clone,
    ) {
        let own = |&(peer, _): &(u32, Part)| peer == place;
        let copies = sends.clone().filter(own).zip(receives.clone().filter(own));
        self.steps.extend(copies.map(|((_, from), (_, into))| Step::Copy(from, into)));
        self.steps.extend(sends.filter(|end| !own(end)).map(|(peer, part)| Step::Send(peer, part)));
        self.steps.extend(receives.filter(|end| !own(end)).map(|(peer, part)| Step::Recv(peer, part)));
        self.steps.push(Step::Wait);
    }

    /// One round, and then the reduction of what came, in the order of its senders.
    fn fold(&mut self, shape: &Shape<'_>, mut sends: Ends, from: Range<u32>) {
        let (output, last) = (shape.output(0), from.end - 1);
        let (kept, len) = shape.share.map_or((0, output.len), |start| (start, shape.inputs[0]));
        let total = if shape.in_place || shape.share.is_some() { self.reserve(len) } else { output };
        let own = sends.iter().position(|&(peer, _)| peer == shape.place && peer != last);
        let own = own.map(|at| sends.remove(at).1);
        let operand = |peer| match own {
            Some(own) if peer == shape.place => (peer, own),
            _ if peer == last => (peer, total),
            _ => (peer, self.reserve(len)),
        };
        let operands: Ends = from.map(operand).collect();
        self.exchange(shape.place, sends.iter().copied(), operands.iter().copied());
        self.steps.extend(operands.iter().rev().skip(1).map(|&(_, part)| Step::Reduce(part, total)));
        self.copy(total.within(kept..kept + output.len), output);
    }

    pub(super) fn copy(&mut self, from: Part, into: Part) {
        if from != into {
            self.steps.push(Step::Copy(from, into));
        }
    }
}
