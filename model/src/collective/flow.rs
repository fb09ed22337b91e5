//! MPI's definition of each collective: which member gives which block to which.

use super::{Collective, CollectiveKind};
use crate::{Contents, FastMap, Signature};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// One end of the passing of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Edge {
    /// The place of the member at the other end.
    pub peer: u32,
    /// The index of the block at this end.
    pub block: u32,
}

impl Collective {
    /// The root, if it is among this member's peers. The root of an intercommunicator is not its own peer.
    fn root_as_peer(&self) -> Range<u32> {
        self.root.filter(|root| self.peers.contains(root)).map_or(0..0, |root| root..root + 1)
    }

    fn peers_if_root(&self, place: u32) -> Range<u32> {
        if self.root == Some(place) { self.peers.clone() } else { 0..0 }
    }

    /// The members from which the one at `place` takes a block, itself included. Neighbours are not among them.
    pub fn sources(&self, place: u32) -> Range<u32> {
        use CollectiveKind::*;
        match self.kind {
            Barrier | Neighbours => 0..0,
            Bcast | Scatter => self.root_as_peer(),
            Reduce | Gather => self.peers_if_root(place),
            Scan => 0..place + 1,
            Exscan => 0..place,
            Allreduce | Allgather | Alltoall | ReduceScatter => self.peers.clone(),
        }
    }

    /// The members to which the one at `place` gives a block, itself included. Neighbours are not among them.
    pub fn destinations(&self, place: u32) -> Range<u32> {
        use CollectiveKind::*;
        match self.kind {
            Barrier | Neighbours => 0..0,
            Bcast | Scatter => self.peers_if_root(place),
            Reduce | Gather => self.root_as_peer(),
            Scan => place..self.members.len(),
            Exscan => place + 1..self.members.len(),
            Allreduce | Allgather | Alltoall | ReduceScatter => self.peers.clone(),
        }
    }

    fn source_edge(&self, peer: u32) -> Edge {
        Edge { peer, block: if self.kind.gathers() { peer - self.peers.start } else { 0 } }
    }

    /// The length and the types of what comes for a block of output. An operand of a reduction is as long as
    /// the result, unless that is only a share.
    pub fn expected(&self, block: u32) -> (u64, Option<&Signature>) {
        let blocks = if self.share.is_some() { &self.inputs } else { &self.outputs };
        (blocks.len(block), blocks.types(block))
    }

    /// The blocks with data that the member at `place` takes, each with its source. The operands of a reduction
    /// all name block 0, and come in their order.
    pub fn taken(&self, place: u32) -> impl Iterator<Item = Edge> {
        let neighbours = self.neighbours.iter().flat_map(|ends| ends.sources.iter().copied());
        let sources =
            if self.outputs.bytes() == 0 && self.share.is_none() { 0..0 } else { self.sources(place) };
        let edges = sources.map(|peer| self.source_edge(peer)).chain(neighbours);
        edges.filter(|edge| self.expected(edge.block).0 > 0)
    }

    /// The edges of [`Collective::taken`], each with the number of earlier ones from the same peer. That number is the
    /// block's position among those that the peer has [`given_to`](Collective::given_to) this member. Only a
    /// neighbour can give several.
    pub fn taken_with_ordinals(&self, place: u32) -> impl Iterator<Item = (Edge, usize)> {
        let mut last_ordinals = FastMap::<u32, usize>::default();
        self.taken(place).map(move |edge| match self.neighbours {
            Some(_) => (edge, *last_ordinals.entry(edge.peer).and_modify(|last| *last += 1).or_insert(0)),
            None => (edge, 0),
        })
    }

    /// The blocks of [`Collective::taken`] that come from one source.
    pub fn taken_from(&self, place: u32, source: u32) -> impl Iterator<Item = u32> {
        let neighbours = self.neighbours.iter().flat_map(|ends| ends.sources.iter().copied());
        let edges = self.sources(place).contains(&source).then(|| self.source_edge(source)).into_iter();
        let blocks = edges.chain(neighbours).filter(move |edge| edge.peer == source).map(|edge| edge.block);
        blocks.filter(|&block| self.expected(block).0 > 0)
    }

    /// The blocks of input with data that the member at `place` gives to one destination, in the order in which
    /// that member takes them.
    pub fn given_to(&self, place: u32, destination: u32) -> impl Iterator<Item = u32> {
        let one_for_each = self.kind.scatters() && self.share.is_none();
        let block = || if one_for_each { destination - self.peers.start } else { 0 };
        let neighbours = self.neighbours.iter().flat_map(|ends| &ends.destinations);
        let neighbours = neighbours.filter(move |edge| edge.peer == destination).map(|edge| edge.block);
        let blocks =
            self.destinations(place).contains(&destination).then(block).into_iter().chain(neighbours);
        blocks.filter(|&block| self.inputs.len(block) > 0)
    }

    /// The members that the one at `place` gives to or takes from. Some may come twice.
    pub fn partners(&self, place: u32) -> impl Iterator<Item = u32> {
        let (sources, destinations) = (self.sources(place), self.destinations(place));
        let neighbours =
            self.neighbours.iter().flat_map(|ends| ends.sources.iter().chain(&ends.destinations));
        let destinations = if destinations == sources { 0..0 } else { destinations };
        sources.chain(destinations).chain(neighbours.map(|edge| edge.peer))
    }

    /// The blocks of input that the collective reads at `place`, some of which may be empty.
    pub fn read(&self, place: u32) -> Range<u32> {
        let gives = self.neighbours.is_some() || !self.destinations(place).is_empty();
        0..if gives { self.inputs.count() } else { 0 }
    }

    /// The blocks of output that the collective writes at `place`.
    pub fn written(&self, place: u32) -> impl Iterator<Item = u32> {
        let most = if self.kind.gathers() { usize::MAX } else { 1 };
        self.taken(place).take(most).map(|edge| edge.block).filter(|&block| self.outputs.len(block) > 0)
    }

    /// Adds the value of a further block to a result. The result of one block is its value, and that of several is
    /// a checksum that depends on their order.
    pub fn extend_result(result: i64, value: i64) -> i64 {
        result.wrapping_mul(0x2545_F491_4F6C_DD1D).wrapping_add(value)
    }

    /// What a driver finds in the outputs of the member at `place`. `read` gives the value that fills a range of
    /// the buffer, if one does.
    pub fn contents(&self, place: u32, mut read: impl FnMut(Range<u64>) -> Option<i64>) -> Contents {
        let (mut result, mut len) = (0, 0);
        for range in self.written(place).map(|block| self.output(block)) {
            let Some(value) = read(range.clone()) else { return Contents::Damaged { offset: range.start } };
            (result, len) = (Collective::extend_result(result, value), len + range.end - range.start);
        }
        Contents::Intact { identity: None, value: result, len }
    }
}
