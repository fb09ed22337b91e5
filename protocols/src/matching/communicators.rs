//! The communicators whose ranks are not the job's. A wildcard policy sees senders by their ranks in the communicator.

use rendez_model::{Comm, Group, Rank};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The members of each communicator that the program has defined. Any other has every rank, in order.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Communicators(BTreeMap<Comm, Group>);

impl Communicators {
    /// Defines a communicator in a job of `ranks`, or with no members forgets it.
    pub fn define(&mut self, comm: Comm, members: Option<&Group>, ranks: u32) {
        match members.filter(|&members| *members != Group::world(ranks)) {
            Some(members) => self.0.insert(comm, members.clone()),
            None => self.0.remove(&comm),
        };
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `None` if it has every rank, in order.
    #[inline]
    pub fn members(&self, comm: Comm) -> Option<&Group> {
        if self.is_empty() { None } else { self.0.get(&comm) }
    }

    /// A sender's rank in a communicator. One that is no member comes after all that are.
    #[inline]
    pub fn rank_within(&self, comm: Comm, sender: Rank) -> Rank {
        self.members(comm)
            .map_or(sender, |members| Rank(members.place_of(sender).unwrap_or(members.len() + sender.0)))
    }

    /// The inverse of [`Communicators::rank_within`].
    #[inline]
    pub fn rank_in_job(&self, comm: Comm, Rank(place): Rank) -> Rank {
        match self.members(comm) {
            Some(members) if place < members.len() => members.rank_at(place),
            members => Rank(place - members.map_or(0, Group::len)),
        }
    }
}
