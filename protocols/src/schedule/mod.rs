//! Collectives as schedules of sends, receives, copies and reductions.
//!
//! A schedule is a function from a round's number to its steps, so a collective under way needs no state but that
//! number. A round's steps start in order: a copy or a reduction is done at once, and a send or a receive goes on
//! beside the later steps. The next round begins when all have ended. Messages between two members match in the order of their steps.

mod flat;
#[cfg(test)]
mod tests;
mod tree;
mod unrolled;

pub(crate) use unrolled::Unrolled;

use crate::profile::Collectives;
use rendez_model::{Collective, CollectiveKind};
use smallvec::SmallVec;
use std::ops::Range;

/// An allreduce goes round a ring once each member's share has so many bytes.
const RING_SHARE_MIN: u64 = 4096;
/// A shorter message is still in the first-level cache when it has been copied, so a second pass costs little.
const REDUCED_ON_ARRIVAL_MIN: u64 = 2048;
/// An allgather among more members than this goes round a ring, so that each talks to only two.
const FLAT_MEMBERS_MAX: u32 = 8;
/// Working space is handed out in multiples of this, which aligns it for any type.
const SCRATCH_ALIGN: u64 = 64;

/// Some bytes of the member's buffer, or of its working space.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Slice {
    pub in_scratch: bool,
    pub offset: u64,
    pub len: u64,
}

impl Slice {
    #[inline]
    fn of_buffer(range: Range<u64>) -> Slice {
        Slice { in_scratch: false, offset: range.start, len: range.end - range.start }
    }

    /// The slot with this number, in working space that is cut into slots of `len` bytes.
    #[inline]
    fn scratch_slot(slot: u32, len: u64) -> Slice {
        Slice { in_scratch: true, offset: u64::from(slot) * len.next_multiple_of(SCRATCH_ALIGN), len }
    }

    #[inline]
    fn within(self, bytes: Range<u64>) -> Slice {
        Slice { offset: self.offset + bytes.start, len: bytes.end - bytes.start, ..self }
    }
}

/// One step of a round. Members are named by their places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Send {
        to: u32,
        from: Slice,
    },
    Receive {
        from: u32,
        into: Slice,
    },
    /// The two may overlap.
    Copy {
        from: Slice,
        into: Slice,
    },
    /// Replaces `second` with `first op second`.
    Reduce {
        first: Slice,
        second: Slice,
    },
    /// The next round starts with this reduction. One operand is the room of a receive that follows, and nothing else in
    /// this round uses `second` or writes `first`. So the message may be reduced as it is copied in.
    WillReduce {
        first: Slice,
        second: Slice,
    },
}

/// The steps of one round.
#[derive(Debug, Default)]
pub(crate) struct Round(pub SmallVec<[Step; 4]>);

impl Round {
    #[inline(always)]
    fn send(&mut self, to: u32, from: Slice) {
        self.0.push(Step::Send { to, from });
    }

    #[inline(always)]
    fn receive(&mut self, from: u32, into: Slice) {
        self.0.push(Step::Receive { from, into });
    }

    #[inline(always)]
    fn will_reduce(&mut self, first: Slice, second: Slice) {
        if first.len == second.len && first.len >= REDUCED_ON_ARRIVAL_MIN {
            self.0.push(Step::WillReduce { first, second });
        }
    }

    /// Copies as much as fits.
    #[inline(always)]
    fn copy(&mut self, from: Slice, into: Slice) {
        let len = from.len.min(into.len);
        if from != into && len > 0 {
            self.0.push(Step::Copy { from: from.within(0..len), into: into.within(0..len) });
        }
    }

    #[inline(always)]
    fn reduce(&mut self, first: Slice, second: Slice) {
        let len = first.len.min(second.len);
        if len > 0 {
            self.0.push(Step::Reduce { first: first.within(0..len), second: second.within(0..len) });
        }
    }
}

/// The ways to carry out a collective. `flat` has the first, and `tree` the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Algorithm {
    /// Data goes straight to whoever needs it.
    Flat,
    /// A barrier in which each member hears from others at doubling distances.
    Dissemination,
    /// A broadcast down a binomial tree.
    BinomialBcast,
    /// A reduction up a binomial tree.
    BinomialReduce,
    /// For an allreduce whose operation does not commute.
    ReduceThenBcast,
    /// An allreduce in which partners at doubling distances exchange their totals.
    RecursiveDoubling,
    /// An allreduce that passes shares round a ring, for long data.
    RingAllreduce,
    /// An allgather that passes blocks round a ring, for many members.
    RingAllgather,
    /// A scan whose running totals double their reach in each round.
    DoublingScan,
}

impl Algorithm {
    /// The one that suits a collective's kind and size. All members choose alike.
    #[inline]
    pub fn choose(collective: &Collective, rule: Collectives) -> Algorithm {
        use CollectiveKind::*;
        let count = collective.members.len();
        let shares_are_long = || {
            collective.inputs.bytes()
                >= u64::from(count).saturating_mul(RING_SHARE_MIN.max(collective.item_len))
        };
        match collective.kind {
            Barrier => Algorithm::Dissemination,
            _ if count == 1 || collective.peers != (0..count) => Algorithm::Flat,
            // In a tree a member would wait for some whose data it does not need, which hides runs that MPI allows.
            Bcast | Reduce if rule != Collectives::Tree || collective.root.is_none() => Algorithm::Flat,
            Bcast => Algorithm::BinomialBcast,
            Reduce if count > 2 => Algorithm::BinomialReduce,
            Allreduce if collective.op.is_some_and(|op| !op.commutes()) => Algorithm::ReduceThenBcast,
            Allreduce if shares_are_long() => Algorithm::RingAllreduce,
            Allreduce => Algorithm::RecursiveDoubling,
            Allgather if count > FLAT_MEMBERS_MAX => Algorithm::RingAllgather,
            Scan | Exscan => Algorithm::DoublingScan,
            Reduce | Gather | Scatter | Allgather | Alltoall | ReduceScatter | Neighbours => Algorithm::Flat,
        }
    }
}

/// All that one member does in a collective.
#[derive(Clone, Copy)]
pub(crate) struct Schedule<'a> {
    pub collective: &'a Collective,
    pub algorithm: Algorithm,
    /// The member's place.
    pub place: u32,
}

impl Schedule<'_> {
    /// Adds the steps of a round, some of which have none. Returns false after the last round.
    #[inline(always)]
    pub fn round(&self, index: u32, round: &mut Round) -> bool {
        let root = self.collective.root.unwrap_or(0);
        match self.algorithm {
            Algorithm::Flat => self.flat(index, round),
            Algorithm::Dissemination => self.dissemination(index, round),
            Algorithm::BinomialBcast if self.place == root => {
                round.copy(self.input(0), self.output(0));
                self.binomial_bcast(root, self.input(0), index, round)
            }
            Algorithm::BinomialBcast => self.binomial_bcast(root, self.output(0), index, round),
            Algorithm::BinomialReduce => self.binomial_reduce(root, index, round),
            Algorithm::ReduceThenBcast => self.reduce_then_bcast(index, round),
            Algorithm::RecursiveDoubling => self.recursive_doubling(index, round),
            Algorithm::RingAllreduce => self.ring_allreduce(index, round),
            Algorithm::RingAllgather => self.ring_allgather(index, round),
            Algorithm::DoublingScan => self.doubling_scan(index, round),
        }
    }

    /// How much working space its steps use.
    #[inline(always)]
    pub fn scratch_len(&self) -> u64 {
        let len = self.collective.inputs.len(0);
        let (slots, slot_len) = match self.algorithm {
            Algorithm::Flat => self.flat_scratch(),
            Algorithm::Dissemination | Algorithm::BinomialBcast | Algorithm::RingAllgather => (0, 0),
            Algorithm::BinomialReduce => (self.reduce_slots(self.collective.root.unwrap_or(0)), len),
            Algorithm::ReduceThenBcast => (self.reduce_slots(0), len),
            Algorithm::RecursiveDoubling => (1, len),
            Algorithm::RingAllreduce => (self.collective.in_place.into(), self.ring_share_max()),
            Algorithm::DoublingScan => (2, len),
        };
        Slice::scratch_slot(slots, slot_len).offset
    }

    /// Whether no member can finish before all have started.
    pub fn synchronises(&self) -> bool {
        use CollectiveKind::*;
        match self.collective.kind {
            Barrier => true,
            Allreduce | Allgather | Alltoall | ReduceScatter => self.collective.peers == (0..self.count()),
            Bcast | Reduce | Gather | Scatter | Scan | Exscan | Neighbours => false,
        }
    }

    #[inline]
    fn count(&self) -> u32 {
        self.collective.members.len()
    }

    #[inline(always)]
    fn input(&self, index: u32) -> Slice {
        Slice::of_buffer(self.collective.input(index))
    }

    #[inline(always)]
    fn output(&self, index: u32) -> Slice {
        Slice::of_buffer(self.collective.output(index))
    }

    /// The place that is so many after this member's, going round. `steps` is at most the number of members.
    #[inline]
    fn after(&self, steps: u32) -> u32 {
        let place = self.place + steps;
        place.checked_sub(self.count()).unwrap_or(place)
    }

    /// The place that is so many before this member's, going round. `steps` is at most the number of members.
    #[inline]
    fn before(&self, steps: u32) -> u32 {
        self.after(self.count() - steps)
    }
}
