//! What happens next in a timed run, earliest first.

use super::clock::NEVER;
use rendez_model::Rank;
use std::{cmp::Reverse, collections::BinaryHeap};

/// Something to do. At the same time, chores come before turns, and lower numbers first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Entry {
    /// A link does the work at the head of this unpolled channel.
    Chore(u32),
    /// A rank runs.
    Turn(Rank),
}

/// Each entry is one integer, so that comparing two takes no branch.
#[derive(Default)]
pub(super) struct Agenda(BinaryHeap<Reverse<u128>>);

const TURN: u128 = 1 << 32;

impl Agenda {
    #[inline]
    pub fn add(&mut self, at: u64, entry: Entry) {
        let entry = match entry {
            Entry::Chore(channel) => u128::from(channel),
            Entry::Turn(rank) => TURN | u128::from(rank.0),
        };
        self.0.push(Reverse(u128::from(at) << 64 | entry));
    }

    #[inline]
    pub fn next(&mut self) -> Option<(u64, Entry)> {
        let Reverse(packed) = self.0.pop()?;
        let number = packed as u32;
        Some((
            (packed >> 64) as u64,
            if packed & TURN == 0 { Entry::Chore(number) } else { Entry::Turn(Rank(number)) },
        ))
    }

    #[inline]
    pub fn first_time(&self) -> u64 {
        self.0.peek().map_or(NEVER, |Reverse(packed)| (packed >> 64) as u64)
    }
}
