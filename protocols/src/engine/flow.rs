//! Flow control: credits that bound a receiver's unexpected bytes, and a window of receive descriptors.
//!
//! A sender with no credit for bytes falls back to rendezvous, because holding an envelope back could
//! deadlock a correct program. A sender with no descriptor does wait: any poll by the receiver frees one.

use super::Engine;
use super::peer::{Peer, PeerId};
use crate::link::{Route, Sent};
use crate::packet::Packet;
use crate::profile::LinkProfile;
use crate::{Sink, Step};
use serde::{Deserialize, Serialize};

/// Credit between this rank and one peer. All of it is zero where the profile has no flow control.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Flow {
    /// What was sent, and not yet granted back.
    spent_bytes: u64,
    spent_packets: u32,
    /// What the peer sent, is dealt with, and is not yet granted back.
    owed_bytes: u64,
    owed_packets: u32,
}

/// What an eager message of this size costs: nothing without credits, and otherwise never nothing.
#[inline(always)]
fn price(link: &LinkProfile, size: u64) -> u64 {
    if link.credits == 0 { 0 } else { (size + link.header_size).max(1) }
}

impl Flow {
    #[inline(always)]
    pub fn has_credit(&self, link: &LinkProfile, size: u64) -> bool {
        self.spent_bytes + price(link, size) <= link.credits
    }

    #[inline(always)]
    pub fn spend(&mut self, link: &LinkProfile, size: u64) {
        self.spent_bytes += price(link, size);
    }

    #[inline(always)]
    fn owes_many_bytes(&self, link: &LinkProfile) -> bool {
        self.owed_bytes > link.credits / 2
    }
}

impl<H> Engine<H> {
    #[inline(always)]
    pub(super) fn flow(&mut self, peer: PeerId) -> (&mut Flow, &LinkProfile) {
        let Peer { flow, via, .. } = &mut self.peers[peer];
        (flow, self.setup.profile().link(*via))
    }

    /// An eager message has left the receiver's buffers.
    #[inline(always)]
    pub(super) fn eager_consumed(&mut self, peer: PeerId, size: u64, sink: &mut impl Sink<Held = H>) {
        let (flow, link) = self.flow(peer);
        flow.owed_bytes += price(link, size);
        if flow.owes_many_bytes(link) {
            self.send_grant(peer, sink);
        }
    }

    #[inline(always)]
    pub(super) fn window_open(&self, peer: PeerId) -> bool {
        let window = self.link(peer).window;
        window == 0 || self.peers[peer].flow.spent_packets < window
    }

    #[inline(always)]
    pub(super) fn packet_sent(&mut self, peer: PeerId) {
        self.peers[peer].flow.spent_packets += u32::from(self.link(peer).window != 0);
    }

    #[inline(always)]
    pub(super) fn packet_handled(&mut self, peer: PeerId, sink: &mut impl Sink<Held = H>) {
        if self.link(peer).window != 0 {
            self.peers[peer].flow.owed_packets += 1;
            self.grant(peer, sink);
        }
    }

    /// Returns what is owed, once it is over half of either limit.
    #[inline(always)]
    pub(super) fn grant(&mut self, peer: PeerId, sink: &mut impl Sink<Held = H>) {
        let (flow, link) = self.flow(peer);
        if flow.owes_many_bytes(link) || flow.owed_packets > link.window / 2 {
            self.send_grant(peer, sink);
        }
    }

    /// A grant needs no credit and passes every parked order, which may itself be waiting for a grant.
    #[cold]
    fn send_grant(&mut self, peer: PeerId, sink: &mut impl Sink<Held = H>) {
        let peer = &mut self.peers[peer];
        let grant = Packet::Grant { bytes: peer.flow.owed_bytes, packets: peer.flow.owed_packets };
        if sink.send(peer.via, Route { peer: peer.rank, lane: 0 }, &grant.encode(), None, None)
            == Sent::Refused
        {
            self.refused.insert(peer.rank);
        } else {
            sink.step(Step::Grant);
            (peer.flow.owed_bytes, peer.flow.owed_packets) = (0, 0);
        }
    }

    pub(super) fn on_grant(
        &mut self,
        peer: PeerId,
        bytes: u64,
        packets: u32,
        sink: &mut impl Sink<Held = H>,
    ) -> Option<()> {
        let flow = &mut self.peers[peer].flow;
        flow.spent_bytes = flow.spent_bytes.checked_sub(bytes)?;
        flow.spent_packets = flow.spent_packets.checked_sub(packets)?;
        self.flush(peer, sink);
        Some(())
    }
}
