//! Stepping a peer's layers, and hearing what they complete.

use super::arrival::Ordered;
use super::{Engine, Fault};
use crate::Sink;
use crate::link::Token;
use crate::matching::Owner;
use crate::peer::context::Context;
use crate::peer::layer::{ProtocolError, debug_assert_holds};
use crate::peer::outbox::Accepted;
use crate::peer::plugged::TransferSlot;
use crate::peer::table::PeerId;
use crate::peer::transfer::Completion;
use crate::profile::Distance;
use rendez_model::Rank;
use smallvec::SmallVec;
use std::ops::Range;

pub(super) type Peer<H> = crate::peer::Peer<Ordered<H>>;
pub(super) type Peers<H> = crate::peer::table::Peers<Ordered<H>>;

impl<H> Engine<H> {
    #[inline(always)]
    pub(super) fn peer(&mut self, rank: Rank) -> PeerId {
        if let Some(peer) = self.peers.recent(rank) { peer } else { self.another_peer(rank) }
    }

    #[inline(never)]
    fn another_peer(&mut self, rank: Rank) -> PeerId {
        self.peers.find(rank, || Peer::new(rank, self.setup.distance(self.rank, rank), &self.setup))
    }

    /// The peer from whose link something has come.
    #[inline(always)]
    pub(super) fn peer_on(&mut self, via: Distance, rank: Rank) -> PeerId {
        if let Some(peer) = self.peers.recent(rank) { peer } else { self.another_peer_on(via, rank) }
    }

    #[inline(never)]
    fn another_peer_on(&mut self, via: Distance, rank: Rank) -> PeerId {
        self.peers.find(rank, || Peer::new(rank, via, &self.setup))
    }

    /// Takes one step of a peer's layers, and then acts on what they completed.
    #[inline(always)]
    pub(super) fn with_peer<S: Sink<Held = H>, R>(
        &mut self,
        peer: PeerId,
        sink: &mut S,
        step: impl FnOnce(&mut TransferSlot, &mut Context<'_, S>) -> R,
    ) -> R {
        self.with_peer_then(peer, sink, step, |_, _| {})
    }

    /// As [`Engine::with_peer`], where `note` sees the step's result before any completion is acted on.
    #[inline(always)]
    pub(super) fn with_peer_then<S: Sink<Held = H>, R>(
        &mut self,
        peer: PeerId,
        sink: &mut S,
        step: impl FnOnce(&mut TransferSlot, &mut Context<'_, S>) -> R,
        note: impl FnOnce(&mut Self, &R),
    ) -> R {
        let (Peer { transfer, channel, .. }, profile) = (&mut self.peers[peer], self.setup.profile());
        let mut completions = match self.spare_completions.capacity() {
            0 => SmallVec::new(),
            _ => SmallVec::from_vec(std::mem::take(&mut self.spare_completions)),
        };
        let mut cx = Context {
            link: profile.link(channel.via),
            channel,
            profile,
            refused: &mut self.refused,
            registrations: &mut self.registrations,
            sink,
            completions: &mut completions,
            just_refused: false,
        };
        let result = step(transfer, &mut cx);
        if cx.channel.flow.plug_in.is_some() {
            cx.settle(transfer);
        }
        debug_assert_holds(|| cx.channel.check_quickly(cx.link, cx.is_refused()));
        note(self, &result);
        if !completions.is_empty() {
            self.on_completions(&completions, sink);
        }
        if completions.spilled() {
            completions.clear();
            self.spare_completions = completions.into_vec();
        }
        result
    }

    #[inline(never)]
    fn on_completions(&mut self, completions: &[Completion], sink: &mut impl Sink<Held = H>) {
        for &Completion { owner, status } in completions {
            if let (true, Owner::Request(request)) = (status.cancelled, owner) {
                self.withdraw_receive(request, sink);
            }
            self.finish(owner, status, sink);
        }
    }

    #[cold]
    pub(super) fn send_flow_packets(&mut self, peer: PeerId, sink: &mut impl Sink<Held = H>) {
        self.with_peer(peer, sink, |_, cx| cx.send_flow_packets());
    }

    /// Handles a link's report that it has finished an order.
    #[inline(never)]
    pub(super) fn on_finished(
        &mut self,
        via: Distance,
        rank: Rank,
        token: Token,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<(), Fault> {
        let peer = self.peer_on(via, rank);
        self.with_peer(peer, sink, |transfer, cx| {
            transfer.on_finished(Accepted::from_token(token).ok_or(ProtocolError)?, cx)
        })
        .map_err(|ProtocolError| Fault::protocol_error("a link's completion", rank))?;
        self.after_step(sink)
    }

    /// Whether a link has refused something that [`retry`](Engine::retry) would offer it again.
    #[inline]
    pub fn has_parked(&self) -> bool {
        !self.refused.is_empty()
    }

    /// Offers the links what they refused. Every turn of progress starts with this: no event announces
    /// that a link has room again.
    pub fn retry(&mut self, sink: &mut impl Sink<Held = H>) -> Result<(), Fault> {
        let mut next = self.refused.first().copied();
        while let Some(rank) = next {
            self.refused.remove(&rank);
            next = self.refused.range(rank..).next().copied();
            let peer = self.peer(rank);
            self.with_peer(peer, sink, |transfer, cx| {
                cx.send_flow_packets();
                cx.flush(transfer);
            });
        }
        self.after_step(sink)
    }

    /// Memory has gone back to the system, so no later transfer may use a registration that touches it.
    pub fn unmapped(&mut self, addresses: Range<u64>, sink: &mut impl Sink<Held = H>) {
        self.registrations.invalidate(addresses, sink);
    }
}
