//! Counts bypasses in bulk, for a receiver at which thousands of senders wait.
//!
//! Each wildcard match is a *contest*, which passes over nearly the same rivals as the one before. So a contest is kept
//! as its difference from the last, and its rivals are all bypassed at once by advancing one counter of *rounds*. A
//! rival's own count is brought up to date only when something happens to that sender.

use crate::monitor::queue::Key;
use crate::{FastMap, Rank, Request};
use foldhash::fast::FixedState;
use indexmap::IndexSet;
use std::collections::{BTreeSet, VecDeque};

type Set<T> = IndexSet<T, FixedState>;

/// A sender that is a rival in one contest and not in the one before, or the reverse.
#[derive(Clone, Copy, Debug)]
pub(super) struct Change {
    pub sender: Rank,
    pub is_rival: bool,
}

/// A match whose result the program has not been given yet.
#[derive(Clone, Debug)]
pub(super) struct Contest {
    pub request: Request,
    pub changes: Vec<Change>,
}

/// The contests of one receiver, in the order of their matches.
#[derive(Clone, Debug, Default)]
pub(super) struct Contests {
    /// The rivals in the latest contest.
    latest: Set<Rank>,
    /// Its pattern, if that alone decided who was a rival.
    pattern: Option<Key>,
    /// The senders whose waiting messages have changed since.
    touched: Set<Rank>,
    pending: VecDeque<Contest>,
    /// The requests of those.
    requests: Set<Request>,
}

impl Contests {
    /// A message of this sender's has arrived or has gone.
    pub fn touch(&mut self, sender: Rank) {
        self.touched.insert(sender);
    }

    /// Adds a contest. `pattern` is given if nothing else decides who is a rival. If it is that of the last contest too,
    /// `is_rival` is asked only about the senders that were touched, and otherwise about all that are `waiting`.
    pub fn add(
        &mut self,
        request: Request,
        pattern: Option<Key>,
        waiting: impl Iterator<Item = Rank>,
        is_rival: impl Fn(Rank) -> bool,
    ) {
        let is_repeated = std::mem::replace(&mut self.pattern, pattern) == pattern && pattern.is_some();
        // A rival that no longer waits has been touched.
        let all = (!is_repeated).then_some(waiting).into_iter().flatten();
        let mut changes = Vec::new();
        for sender in std::iter::from_fn(|| self.touched.pop()).chain(all) {
            let is_rival = is_rival(sender);
            let differs =
                if is_rival { self.latest.insert(sender) } else { self.latest.swap_remove(&sender) };
            if differs {
                changes.push(Change { sender, is_rival });
            }
        }
        self.pending.push_back(Contest { request, changes });
        self.requests.insert(request);
    }

    /// Takes the oldest pending contest, as long as that of `request` is among them.
    pub fn take_up_to(&mut self, request: Request) -> Option<Contest> {
        let contest = self.pending.pop_front_if(|_| self.requests.contains(&request))?;
        self.requests.swap_remove(&contest.request);
        Some(contest)
    }
}

/// Since when a waiting rival has been counted in bulk.
#[derive(Clone, Copy, Debug)]
struct Counted {
    round: u64,
    /// The round in which it will pass the limit, if it has not already.
    deadline: Option<u64>,
}

/// The rivals in the contest that was taken last, and how often they have been bypassed together.
#[derive(Clone, Debug, Default)]
pub(super) struct Rounds {
    pub rivals: Set<Rank>,
    now: u64,
    counted: FastMap<Rank, Counted>,
    deadlines: BTreeSet<(u64, Rank)>,
}

impl Rounds {
    /// Starts to count a waiting sender's bypasses, if it is a rival. The limit allows it `allowed` more.
    pub fn start(&mut self, sender: Rank, allowed: Option<u32>) {
        if self.rivals.contains(&sender) && !self.counted.contains_key(&sender) {
            let deadline = allowed.map(|allowed| self.now + u64::from(allowed) + 1);
            self.counted.insert(sender, Counted { round: self.now, deadline });
            self.deadlines.extend(deadline.map(|deadline| (deadline, sender)));
        }
    }

    /// Stops counting for a sender, and returns how often it has been bypassed since the start.
    pub fn stop(&mut self, sender: Rank) -> u32 {
        let Some(Counted { round, deadline }) = self.counted.remove(&sender) else { return 0 };
        if let Some(deadline) = deadline {
            self.deadlines.remove(&(deadline, sender));
        }
        (self.now - round).try_into().unwrap_or(u32::MAX)
    }

    /// Bypasses every waiting rival. Returns the lowest that has just passed the limit.
    pub fn advance(&mut self) -> Option<Rank> {
        self.now += 1;
        let &(deadline, sender) = self.deadlines.range((self.now, Rank(0))..).next()?;
        (deadline == self.now).then_some(sender)
    }
}
