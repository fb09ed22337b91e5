//! What an engine keeps about each rank that it has exchanged packets with.

use super::flow::Flow;
use super::outbox::Order;
use super::sequence::{Ordered, Sequence};
use super::transfer::{Incoming, Outgoing};
use crate::packet::Turn;
use crate::profile::Distance;
use rendez_model::{NearMap, Rank, Slots};
use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

pub(super) struct Peer<H> {
    pub rank: Rank,
    pub via: Distance,
    pub flow: Flow,
    pub sequence: Sequence,
    pub sends: Slots<Outgoing>,
    pub receives: Slots<Incoming>,
    /// Orders that the link has not accepted yet, oldest first. New ones queue behind them.
    pub parked: VecDeque<Order>,
    /// Ordered packets that came before their turn, by rail.
    pub early: Vec<VecDeque<(Turn, Ordered<H>)>>,
}

/// A peer's place in [`Peers`]. It means nothing in a stored state.
#[derive(Clone, Copy, Default)]
pub(super) struct PeerId(u32);

pub(super) struct Peers<H> {
    peers: Vec<Peer<H>>,
    places: NearMap<Rank, PeerId>,
    /// The last one found, since traffic comes in runs.
    last: PeerId,
}

impl<H> Default for Peers<H> {
    fn default() -> Self {
        Peers { peers: Vec::new(), places: NearMap::default(), last: PeerId(0) }
    }
}

impl<H> Peers<H> {
    /// The peer of this rank, if it was the last one found.
    #[inline(always)]
    pub fn recent(&self, rank: Rank) -> Option<PeerId> {
        self.peers.get(self.last.0 as usize).is_some_and(|last| last.rank == rank).then_some(self.last)
    }

    /// The peer of this rank, which is added if it is new.
    #[inline]
    pub fn find(&mut self, rank: Rank, via: impl FnOnce() -> Distance) -> PeerId {
        if self.recent(rank).is_none() {
            self.last = self.places.get(rank).unwrap_or_else(|| self.add(rank, via()));
        }
        self.last
    }

    #[cold]
    fn add(&mut self, rank: Rank, via: Distance) -> PeerId {
        let id = PeerId(self.peers.len() as u32);
        self.places.entry(rank, id);
        self.peers.push(Peer {
            rank,
            via,
            flow: Flow::default(),
            sequence: Sequence::default(),
            sends: Slots::default(),
            receives: Slots::default(),
            parked: VecDeque::new(),
            early: Vec::new(),
        });
        id
    }

    #[inline]
    pub fn preload(&self) {
        rendez_model::preload(&self.peers[..]);
    }

    pub fn iter(&self) -> impl Iterator<Item = &Peer<H>> {
        self.peers.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Peer<H>> {
        self.peers.iter_mut()
    }
}

impl<H> Index<PeerId> for Peers<H> {
    type Output = Peer<H>;

    #[inline]
    fn index(&self, id: PeerId) -> &Peer<H> {
        &self.peers[id.0 as usize]
    }
}

impl<H> IndexMut<PeerId> for Peers<H> {
    #[inline]
    fn index_mut(&mut self, id: PeerId) -> &mut Peer<H> {
        &mut self.peers[id.0 as usize]
    }
}
