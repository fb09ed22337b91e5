//! Ordered sets of processes.

use super::Session;
use crate::interface::Comparison;
use rendez_model::{FastMap, Rank};
use std::cell::OnceCell;
use std::rc::{Rc, Weak};

#[derive(Debug)]
pub(crate) struct Group {
    ranks: Vec<Rank>,
    /// This process's place in it.
    pub own: Option<u32>,
    /// The session from which it derives, unless it derives from `MPI_Init`.
    session: Weak<Session>,
    places: OnceCell<FastMap<Rank, u32>>,
    compact: OnceCell<rendez_model::Group>,
}

impl Group {
    pub fn new(ranks: Vec<Rank>, own: Rank) -> Rc<Group> {
        Group::in_session(ranks, own, Weak::new())
    }

    pub fn in_session(ranks: Vec<Rank>, own: Rank, session: Weak<Session>) -> Rc<Group> {
        let own = ranks.iter().position(|&rank| rank == own).map(|place| place as u32);
        Rc::new(Group { ranks, own, session, places: OnceCell::new(), compact: OnceCell::new() })
    }

    /// A group of these ranks in the same session.
    pub fn derive(&self, ranks: Vec<Rank>) -> Rc<Group> {
        Group::in_session(ranks, crate::library::world().world_rank, self.session.clone())
    }

    /// The session from which it derives, while that lasts.
    pub fn session(&self) -> Option<Rc<Session>> {
        self.session.upgrade()
    }

    /// Its members' ranks in the world.
    #[inline(always)]
    pub fn ranks(&self) -> &[Rank] {
        &self.ranks
    }

    #[inline(always)]
    pub fn len(&self) -> u32 {
        self.ranks.len() as u32
    }

    /// Its members as the engine takes them.
    #[inline]
    pub fn compact(&self) -> &rendez_model::Group {
        self.compact.get_or_init(|| self.ranks.iter().copied().collect())
    }

    /// The world rank of the member at a place that the program names.
    #[inline(always)]
    pub fn at(&self, place: i32) -> crate::error::Result<Rank> {
        let len = self.len();
        self.ranks
            .get(place as usize)
            .copied()
            .ok_or_else(|| error!(ERR_RANK, "there is no rank {place} among {len}"))
    }

    /// The place of a rank of the world.
    #[inline(always)]
    pub fn place(&self, rank: Rank) -> Option<u32> {
        if self.ranks.get(rank.index()) == Some(&rank) { Some(rank.0) } else { self.search(rank) }
    }

    fn search(&self, rank: Rank) -> Option<u32> {
        self.places.get_or_init(|| self.ranks.iter().copied().zip(0..).collect()).get(&rank).copied()
    }

    pub fn compare(&self, other: &Group) -> Comparison {
        let same_set =
            || self.len() == other.len() && self.ranks.iter().all(|&rank| other.place(rank).is_some());
        match self.ranks == other.ranks {
            true => Comparison::Identical,
            false if same_set() => Comparison::Similar,
            false => Comparison::Unequal,
        }
    }
}
