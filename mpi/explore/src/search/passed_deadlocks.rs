//! Tells a deadlock that buffering would cure from one that only comes on the way to a hang that it would not.
//!
//! A run buffers nothing until it must. So when one rank hangs, those that send to it are first found to be deadlocked too.

use crate::semantics::Job;
use rendez_model::Rank;
use std::collections::BTreeSet;
use std::ops::Range;

/// A rank in a deadlock.
struct Waiting {
    rank: Rank,
    /// How many calls it had made.
    calls: u32,
    awaited: Vec<Rank>,
}

/// A deadlock that a run has gone on past, by buffering.
pub(super) struct PassedDeadlock {
    /// The key of its finding.
    pub key: u128,
    /// The steps of the run's story that tell of that buffering.
    pub steps: Range<usize>,
    waiting: Vec<Waiting>,
    /// The ranks that had something buffered, or left a collective.
    released: Vec<Rank>,
}

impl PassedDeadlock {
    pub fn new(job: &Job, key: u128, steps: Range<usize>, released: Vec<Rank>) -> PassedDeadlock {
        let waiting =
            |rank| Waiting { rank, calls: job.clock(rank).calls(), awaited: job.awaited_ranks(rank) };
        let waiting = job.all_ranks().filter(|&rank| !job.has_ended(rank)).map(waiting).collect();
        PassedDeadlock { key, steps, waiting, released }
    }

    /// Its ranks that are still in the same calls.
    pub fn unmoved<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = Rank> {
        let is_unmoved = |it: &&Waiting| !job.has_ended(it.rank) && job.clock(it.rank).calls() == it.calls;
        self.waiting.iter().filter(is_unmoved).map(|it| it.rank)
    }

    /// Whether each released rank was waiting, perhaps through others, for one that is still in its call now that the job
    /// can go no further.
    pub fn is_due_to_hang(&self, hung: &Job) -> bool {
        let mut held_up: BTreeSet<Rank> = self.unmoved(hung).collect();
        loop {
            let known = held_up.len();
            for Waiting { rank, awaited, .. } in &self.waiting {
                if awaited.iter().any(|other| held_up.contains(other)) {
                    held_up.insert(*rank);
                }
            }
            if held_up.len() == known {
                return self.released.iter().all(|rank| held_up.contains(rank));
            }
        }
    }
}
