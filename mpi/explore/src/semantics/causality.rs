//! Happens-before, as vector clocks (Fidge 1988; Mattern 1989).
//!
//! Only what holds on every MPI counts: a receive follows its send, but a standard send does not follow its receive, nor a
//! collective any member whose data it does not need. The clocks are kept only while something asks about them. Leaving
//! edges out at other times is safe, since every question is about an event later than those.

use rendez_model::Rank;
use std::sync::Arc;

/// What is known at one event: for each rank, how many of its calls have started.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stamp {
    /// By rank; it may be empty.
    others: Arc<[u32]>,
    /// The entry of the rank at which the event happens, which `others` may lag.
    own: (Rank, u32),
}

impl Stamp {
    pub fn start_of(rank: Rank) -> Stamp {
        Stamp { own: (rank, 0), ..Stamp::default() }
    }

    /// How many calls its own rank has started.
    pub fn calls(&self) -> u32 {
        self.own.1
    }

    pub fn tick(&mut self) {
        self.own.1 += 1;
    }

    /// How many calls of a rank have started before it.
    pub fn calls_of(&self, rank: Rank) -> u32 {
        let own = if self.own.0 == rank { self.own.1 } else { 0 };
        own.max(self.others.get(rank.index()).copied().unwrap_or(0))
    }

    /// Adds all that other events know, in a job of so many ranks.
    pub fn join<'a>(&mut self, others: impl IntoIterator<Item = &'a Stamp>, ranks: usize) {
        let mut others = others.into_iter().peekable();
        if others.peek().is_none() {
            return;
        }
        let mut joined = self.others.to_vec();
        joined.resize(ranks, 0);
        for other in others {
            joined.iter_mut().zip(&*other.others).for_each(|(ours, theirs)| *ours = (*ours).max(*theirs));
            joined[other.own.0.index()] = joined[other.own.0.index()].max(other.own.1);
        }
        self.others = joined.into();
    }
}
