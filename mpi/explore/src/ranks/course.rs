//! Tells whether two runs make the same calls.

use super::Entry;
use foldhash::fast::FixedState;
use rendez_control::{Freedom, Observed};
use rendez_model::{Call, Operation, Rank};
use std::hash::BuildHasher;

/// A digest of the calls that some runs have made, in whatever order, and without their data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Course {
    /// Of their call stacks alone.
    stacks: u64,
    /// Of their ranks, peers, tags, roots and communicators too.
    calls: u64,
}

impl Course {
    pub(crate) fn add(&mut self, rank: Rank, entry: &Entry) {
        let hasher = FixedState::with_seed(entry.at.0 ^ u64::from(rank.0));
        let arguments = match entry.call() {
            Some(Call::Collective(call)) => hasher.hash_one((call.collective.comm, call.collective.root)),
            call => {
                call.into_iter().flat_map(Call::operations).fold(0, |digest, operation| match operation {
                    Operation::Send(send) => hasher.hash_one((digest, send.to, send.comm, send.tag)),
                    Operation::Recv(receive) => hasher.hash_one((digest, receive.pattern)),
                    _ => digest,
                })
            }
        };
        self.stacks = self.stacks.wrapping_add(entry.at.0);
        self.calls = self.calls.wrapping_add(hasher.hash_one(arguments));
    }

    /// Whether the clocks may be why the course in an unusual environment differs from this one. Another freedom, such
    /// as a reordered topology, would explain other peers.
    pub fn is_steered_by_clocks(self, unusual: Course, observed: Observed) -> bool {
        let only_clocks =
            Freedom::ALL.into_iter().all(|it| it == Freedom::Clocks || !observed.contains(it.into()));
        self.stacks != unusual.stacks || (only_clocks && self.calls != unusual.calls)
    }
}
