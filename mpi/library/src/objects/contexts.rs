//! The numbers that ranks propose as the contexts of new communicators. No two proposals in a job are equal.
//!
//! In a real run each rank counts its own, and the members exchange them. Under the checker a member must be able to
//! leave `MPI_Comm_dup` before the others have entered, so there every member can work out every other's proposal: from
//! the parent's context, the number of calls that have made communicators from it, and the proposer's rank.

use super::Group;
use crate::agent;
use crate::arguments::digest;
use crate::error::Result;
use crate::library::{LIBRARY, world};
use rendez_model::{Comm, Rank};
use std::cell::{Cell, RefCell};

/// The context of `MPI_COMM_SELF`.
pub(crate) const SELF: Comm = Comm(1);

/// The world and self have the contexts below this one.
const FIRST: u64 = 2;
const END: u64 = Comm::STORED_COLLECTIVES.0 as u64;

/// A derived context that would be this large is replaced by a hash, from here to [`END`].
const FIRST_HASHED: u64 = END / 2;

/// Counts the calls that have made communicators from one parent.
#[derive(Default)]
pub(crate) struct Creations {
    /// What stands for the parent, if its context does not.
    parent: Option<u64>,
    count: Cell<u64>,
    /// Only its own members call `MPI_Comm_create_group`, so each group and tag has a count of its own.
    subgroups: RefCell<Vec<SubgroupCount>>,
}

struct SubgroupCount {
    digest: u64,
    count: u64,
}

/// One call that makes communicators, under the checker.
#[derive(Clone, Copy)]
pub(crate) struct Creation {
    parent: u64,
    number: u64,
}

/// Cantor's pairing function, which is one to one. `None` if the result would be too large for a context.
fn pair(a: u64, b: u64) -> Option<u64> {
    let sum = a.checked_add(b).filter(|&sum| sum < END)?;
    Some(sum * (sum + 1) / 2 + b)
}

impl Creation {
    pub fn proposal(self, rank: Rank) -> Comm {
        let exact = pair(self.parent, self.number).and_then(|call| pair(call, rank.0.into()));
        let hashed = || FIRST_HASHED + digest(&(self.parent, self.number, rank)) % (END - FIRST_HASHED);
        Comm(exact.map(|exact| FIRST + exact).filter(|&exact| exact < FIRST_HASHED).unwrap_or_else(hashed)
            as u32)
    }

    /// The context of a new communicator with these members.
    pub fn context(self, members: &Group) -> Comm {
        self.proposal(*members.ranks().iter().min().expect("a communicator has a member"))
    }
}

impl Creations {
    pub const fn new() -> Creations {
        Creations { parent: None, count: Cell::new(0), subgroups: RefCell::new(Vec::new()) }
    }

    /// Counts a call on the communicator that has this context. `None` in a real run.
    pub fn next(&self, context: Comm) -> Option<Creation> {
        agent::get()?;
        let number = self.count.replace(self.count.get() + 1);
        Some(Creation { parent: self.parent.unwrap_or(context.0.into()), number })
    }

    /// The count for one call that only the members of a group make, such as `MPI_Comm_create_group`.
    pub fn of_subgroup(&self, context: Comm, group: &Group, tag: &impl std::hash::Hash) -> Creations {
        if agent::get().is_none() {
            return Creations::default();
        }
        let (mut subgroups, key) = (self.subgroups.borrow_mut(), digest(&(group.ranks(), tag)));
        let index = subgroups.partition_point(|known| known.digest < key);
        if subgroups.get(index).is_none_or(|known| known.digest != key) {
            subgroups.insert(index, SubgroupCount { digest: key, count: 0 });
        }
        subgroups[index].count += 1;
        Creations {
            parent: Some(digest(&(context, key, subgroups[index].count)) | END),
            ..Creations::default()
        }
    }
}

/// This rank's next proposal in a real run.
pub(crate) fn counted_proposal(rank: Rank) -> Result<Comm> {
    let (earlier, ranks) = (LIBRARY.proposals.get(), world().world_size);
    let context = FIRST + u64::from(earlier) * u64::from(ranks) + u64::from(rank.0);
    ensure!(context < END, ERR_OTHER, "a rank among {ranks} can make only {earlier} communicators");
    LIBRARY.proposals.set(earlier + 1);
    Ok(Comm(context as u32))
}

/// Fails if a new context is a hash that one of this rank's communicators has already.
pub(super) fn check_unused(context: Comm) -> Result<()> {
    let is_hashed = agent::get().is_some() && u64::from(context.0) >= FIRST_HASHED;
    let is_used = is_hashed && LIBRARY.comms.search(|comm| comm.context.get() == context).is_some();
    ensure!(!is_used, ERR_UNSUPPORTED_OPERATION, "the checker cannot tell so many communicators apart");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_descendants_of_the_world_and_of_self_have_different_contexts() {
        let (mut all, mut generation) = (std::collections::BTreeSet::from([0, 1]), vec![0, 1]);
        for _ in 0..5 {
            let calls =
                generation.iter().flat_map(|&parent| (0..2).map(move |number| Creation { parent, number }));
            let proposals = calls.flat_map(|call| [0, 3].map(|rank| u64::from(call.proposal(Rank(rank)).0)));
            generation = proposals.collect();
            assert!(generation.iter().all(|&context| context < END && all.insert(context)));
        }
    }
}
