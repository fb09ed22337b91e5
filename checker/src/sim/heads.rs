//! The channels of one link that have something for a rank, earliest first.

use super::clock::NEVER;
use rendez_model::prefetch;
use std::{cmp::Reverse, collections::BinaryHeap};

/// The oldest entry of a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Head {
    /// Its arrival time, which is before [`NEVER`].
    pub due: u64,
    pub channel: u32,
    /// Its number in the network's slab.
    pub transit: u32,
}

const NONE: Head = Head { due: NEVER, channel: 0, transit: 0 };

/// A priority queue that holds its first entry in place. Most polls need no other, and so follow no pointer.
pub(super) struct Heads {
    first: Head,
    rest: BinaryHeap<Reverse<Head>>,
}

impl Default for Heads {
    fn default() -> Heads {
        Heads { first: NONE, rest: BinaryHeap::new() }
    }
}

impl Heads {
    #[inline]
    pub fn push(&mut self, head: Head) {
        if self.first.due == NEVER {
            self.first = head;
        } else {
            self.rest.push(Reverse(head.max(self.first)));
            self.first = head.min(self.first);
        }
    }

    /// The earliest arrival time, or [`NEVER`].
    #[inline]
    pub fn due(&self) -> u64 {
        self.first.due
    }

    #[inline]
    pub fn first(&self) -> Option<Head> {
        Some(self.first).filter(|first| first.due != NEVER)
    }

    /// The first, and then the others in no strict order.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Head> {
        self.first().into_iter().chain(self.rest.iter().map(|head| head.0))
    }

    #[inline]
    pub fn remove_first(&mut self) {
        self.first = self.rest.pop().map_or(NONE, |next| next.0);
    }

    /// Prefetches those that are not held in place.
    #[inline]
    pub fn prefetch(&self) {
        prefetch(&self.rest.as_slice()[..self.rest.len().min(4)]);
    }
}

#[cfg(test)]
mod tests {
    use super::super::random::Randomness;
    use super::*;

    #[test]
    fn heads_come_out_by_time_and_then_by_channel() {
        let (mut heads, mut sorted, mut random) =
            (Heads::default(), Vec::new(), Randomness::new(0, 0).schedule);
        for transit in 0..2000 {
            if random.one_in(2) {
                let head = Head { due: random.below(4), channel: random.below(4) as u32, transit };
                heads.push(head);
                sorted.push(head);
                sorted.sort_by_key(|head| Reverse((head.due, head.channel, head.transit)));
            } else {
                heads.remove_first();
                sorted.pop();
            }
            assert_eq!(heads.first(), sorted.last().copied());
            assert_eq!(heads.due(), sorted.last().map_or(NEVER, |head| head.due));
        }
    }
}
