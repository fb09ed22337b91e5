//! The table of the peers that a rank has exchanged packets with.

use super::Peer;
use rendez_model::{InlineMap, Rank};
use std::ops::{Index, IndexMut};

/// A peer's index in [`Peers`]. It means nothing in a stored state.
#[derive(Clone, Copy, Default)]
pub struct PeerId(u32);

pub struct Peers<E> {
    peers: Vec<Peer<E>>,
    ids: InlineMap<Rank, PeerId>,
    /// The peer that was found last, which is tried first because traffic comes in bursts.
    last: PeerId,
}

impl<E> Default for Peers<E> {
    fn default() -> Self {
        Peers { peers: Vec::new(), ids: InlineMap::default(), last: PeerId(0) }
    }
}

impl<E> Peers<E> {
    /// The peer of this rank, if it was the last one found.
    #[inline(always)]
    pub fn recent(&self, rank: Rank) -> Option<PeerId> {
        self.peers
            .get(self.last.0 as usize)
            .is_some_and(|last| last.channel.rank == rank)
            .then_some(self.last)
    }

    /// The peer of this rank, which `make` makes if it is new.
    #[inline]
    pub fn find(&mut self, rank: Rank, make: impl FnOnce() -> Peer<E>) -> PeerId {
        if self.recent(rank).is_none() {
            self.last = self.ids.get(rank).unwrap_or_else(|| self.add(rank, make));
        }
        self.last
    }

    #[cold]
    fn add(&mut self, rank: Rank, make: impl FnOnce() -> Peer<E>) -> PeerId {
        let id = PeerId(self.peers.len() as u32);
        self.ids.entry(rank, id);
        self.peers.push(make());
        id
    }

    #[inline]
    pub fn prefetch(&self) {
        rendez_model::prefetch(&self.peers[..]);
    }

    pub fn iter(&self) -> impl Iterator<Item = &Peer<E>> {
        self.peers.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Peer<E>> {
        self.peers.iter_mut()
    }
}

impl<E> Index<PeerId> for Peers<E> {
    type Output = Peer<E>;

    #[inline]
    fn index(&self, id: PeerId) -> &Peer<E> {
        &self.peers[id.0 as usize]
    }
}

impl<E> IndexMut<PeerId> for Peers<E> {
    #[inline]
    fn index_mut(&mut self, id: PeerId) -> &mut Peer<E> {
        &mut self.peers[id.0 as usize]
    }
}
