//! The event queue of a timed run: which rank or link acts next, earliest first.
//!
//! A small job keeps all its entries in one binary heap. In a large one the heap holds only the next few, and
//! the rest wait in the buckets of a radix heap (Ahuja and others, 1990), which are read and written in sequence.

use super::clock::NEVER;
use rendez_model::Rank;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// Something that is due. At equal times, a link's work comes before a rank's turn, and lower numbers first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Entry {
    /// A link does the work at the head of this unpolled channel.
    LinkWork(u32),
    /// A rank runs.
    Turn(Rank),
}

/// A time and an entry as one integer, so that comparing two takes no branch.
type Packed = u128;

const TURN: Packed = 1 << 32;
const EMPTY: Packed = Packed::MAX;

/// The heap is kept at least this full, so that a turn can be announced to the prefetcher this many entries ahead.
const NOTICE: usize = 7;

/// A bucket of up to so many entries moves to the heap whole.
const BATCH: usize = 16;

/// A bucket above this one spans too much time to be moved whole: all that came to be added would join the heap.
const WHOLE_BUCKET_MAX: u32 = 64 + 8;

#[inline]
fn unpack(packed: Packed) -> (u64, Entry) {
    let number = packed as u32;
    (
        (packed >> 64) as u64,
        if packed & TURN == 0 { Entry::LinkWork(number) } else { Entry::Turn(Rank(number)) },
    )
}

pub(super) struct EventQueue {
    /// The entries up to `bound`, except `fresh`.
    heap: BinaryHeap<Reverse<Packed>>,
    /// The earliest such entry that was added since the last was taken. It is often the next, and otherwise takes the
    /// place of the heap's top, which saves one pass through the heap.
    fresh: Packed,
    bound: Packed,
    /// The later entries, by the highest bit in which they differ from `bound`.
    buckets: Vec<Vec<Packed>>,
    /// A bit for each bucket that is not empty.
    occupied: u128,
    first_time: u64,
    /// The entries that have moved to the heap and have not been announced, earliest first.
    upcoming: VecDeque<Packed>,
}

impl EventQueue {
    pub fn new(large: bool) -> EventQueue {
        EventQueue {
            heap: BinaryHeap::new(),
            fresh: EMPTY,
            bound: if large { 0 } else { Packed::MAX },
            buckets: vec![Vec::new(); if large { Packed::BITS as usize } else { 0 }],
            occupied: 0,
            first_time: NEVER,
            upcoming: VecDeque::new(),
        }
    }

    #[inline]
    pub fn add(&mut self, at: u64, entry: Entry) {
        let entry = match entry {
            Entry::LinkWork(channel) => Packed::from(channel),
            Entry::Turn(rank) => TURN | Packed::from(rank.0),
        };
        let packed = Packed::from(at) << 64 | entry;
        self.first_time = at.min(self.first_time);
        if packed > self.bound {
            return self.postpone(packed);
        }
        let later = packed.max(self.fresh);
        self.fresh = packed.min(self.fresh);
        if later != EMPTY {
            self.heap.push(Reverse(later));
        }
    }

    #[inline]
    pub fn next(&mut self) -> Option<(u64, Entry)> {
        if self.occupied != 0 && self.heap.len() < NOTICE {
            self.refill();
        }
        let mut first = std::mem::replace(&mut self.fresh, EMPTY);
        if first == EMPTY {
            first = self.heap.pop()?.0;
        } else if let Some(mut top) = self.heap.peek_mut().filter(|top| top.0 < first) {
            std::mem::swap(&mut top.0, &mut first);
        }
        self.first_time = self.heap.peek().map_or(NEVER, |top| unpack(top.0).0);
        Some(unpack(first))
    }

    #[inline]
    pub fn first_time(&self) -> u64 {
        self.first_time
    }

    /// Tells the prefetcher of a turn that is a few entries away. A large job calls it once for each entry that it
    /// takes, and again while it [is late](EventQueue::is_late).
    #[inline]
    pub fn announce(&mut self) -> Option<(u64, Rank)> {
        match unpack(self.upcoming.pop_front()?) {
            (at, Entry::Turn(rank)) => Some((at, rank)),
            (_, Entry::LinkWork(_)) => None,
        }
    }

    /// Whether the next announcement would come with too little notice.
    #[inline]
    pub fn is_late(&self) -> bool {
        !self.upcoming.is_empty() && self.upcoming.len() + NOTICE > self.heap.len() + 1
    }

    fn postpone(&mut self, packed: Packed) {
        let bucket = (packed ^ self.bound).ilog2();
        self.buckets[bucket as usize].push(packed);
        self.occupied |= 1 << bucket;
    }

    /// Raises the bound into the lowest bucket, again and again. Those above it stay as they are.
    #[inline(never)]
    fn refill(&mut self) {
        while self.occupied != 0 && self.heap.len() < NOTICE {
            let bucket = self.occupied.trailing_zeros();
            self.occupied ^= 1 << bucket;
            let mut entries = std::mem::take(&mut self.buckets[bucket as usize]);
            let whole = entries.len() <= BATCH && bucket <= WHOLE_BUCKET_MAX;
            let bound = if whole { entries.iter().max() } else { entries.iter().min() };
            self.bound = *bound.expect("the bucket is occupied");
            if whole {
                entries.sort_unstable();
            }
            for packed in entries.drain(..) {
                if packed > self.bound {
                    self.postpone(packed);
                    continue;
                }
                self.heap.push(Reverse(packed));
                self.upcoming.push_back(packed);
            }
            self.buckets[bucket as usize] = entries;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::random::Randomness;
    use super::*;

    #[test]
    fn entries_come_out_in_order_whatever_their_number_and_spread() {
        for (large, spread) in [(false, 1000), (true, 1), (true, 40), (true, 10_000), (true, 1 << 40)] {
            let (mut event_queue, mut sorted, mut now) = (EventQueue::new(large), BinaryHeap::new(), 0);
            let mut random = Randomness::new(spread, 0).schedule;
            for step in 0..6000 {
                for _ in 0..random.below(if step < 1000 { 5 } else { 2 }) {
                    let (at, turn, number) =
                        (now + random.below(spread), random.one_in(2), random.below(500) as u32);
                    event_queue
                        .add(at, if turn { Entry::Turn(Rank(number)) } else { Entry::LinkWork(number) });
                    sorted.push(Reverse((at, turn, number)));
                }
                assert_eq!(event_queue.first_time(), sorted.peek().map_or(NEVER, |first| first.0.0));
                let taken = event_queue.next().map(|(at, entry)| match entry {
                    Entry::LinkWork(channel) => (at, false, channel),
                    Entry::Turn(rank) => (at, true, rank.0),
                });
                assert_eq!(taken.map(Reverse), sorted.pop());
                now = taken.map_or(now, |(at, ..)| at);
            }
        }
    }

    #[test]
    fn turns_are_announced_in_order_and_a_few_entries_ahead() {
        let (mut event_queue, mut random) = (EventQueue::new(true), Randomness::new(0, 0).schedule);
        (0..1000).for_each(|rank| event_queue.add(1 + random.below(5000), Entry::Turn(Rank(rank))));
        let (mut taken, mut announced) = (Vec::new(), Vec::new());
        while let Some((at, Entry::Turn(rank))) = event_queue.next() {
            taken.push((at, rank));
            announced.extend(event_queue.announce());
            while event_queue.is_late() {
                announced.extend(event_queue.announce());
            }
            assert_eq!(announced.len(), (taken.len() + NOTICE - 1).min(1000));
        }
        assert_eq!(announced, taken);
    }
}
