//! Passing each packet to its layer, and envelopes to matching in their sender's order.

use super::peers::Peer;
use super::{Engine, Fault};
use crate::link::Header;
use crate::matching::Message;
use crate::packet::{self, Head, Packet, TransferId, Turn};
use crate::peer::layer::ProtocolError;
use crate::peer::plugged::FlowSlot;
use crate::peer::sequence::Resequencer;
use crate::peer::table::PeerId;
use crate::profile::{Distance, LinkProfile};
use crate::{Sink, Step};
use rendez_model::{Envelope, Rank, Request};
use serde::{Deserialize, Serialize};

/// A packet that matching must see in its sender's order, once it has arrived.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Ordered<H> {
    Message(Message<H>),
    Cancel(Rank, TransferId),
}

impl<H> Ordered<H> {
    pub fn message_mut(&mut self) -> Option<&mut Message<H>> {
        if let Ordered::Message(message) = self { Some(message) } else { None }
    }

    /// Makes its payload outlive the packet being handled.
    pub fn kept(mut self, sink: &mut impl Sink<Held = H>) -> Self {
        if let Some(message) = self.message_mut() {
            message.keep(sink);
        }
        self
    }
}

impl<H> Engine<H> {
    /// The fault of a packet that its layer's state does not allow, or that is no layer's.
    #[cold]
    fn misfit(&self, (via, from): (Distance, Rank), header: &Header) -> Fault {
        let packet = self.setup.profile().link(via).describe_packet(header);
        Fault::protocol_error(packet.map_or("a header", |packet| packet.name), from)
    }

    /// Handles any packet but a whole message that the oldest posted receive accepts.
    #[inline(never)]
    pub(super) fn on_packet(
        &mut self,
        (via, from): (Distance, Rank),
        header: &Header,
        len: u64,
        offer: Option<u32>,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<(), Fault> {
        if packet::has_piggyback(header) {
            return self.on_piggybacked((via, from), header, len, offer, sink);
        }
        let peer = self.peer_on(via, from);
        match Packet::decode(header) {
            Some(Packet::Head(turn, head)) => {
                self.on_head(peer, turn, head, len, offer.map(Request), sink)?
            }
            Some(Packet::Cancel(turn, send)) => {
                self.in_turn(peer, turn, Ordered::Cancel(from, send), sink)?
            }
            Some(Packet::Promote) => {
                self.peers[peer].resequencer.on_promote();
                self.admit_ready(peer, sink)?;
            }
            Some(Packet::Transfer(packet)) if self.peers[peer].transfer.plug_in.is_none() => self
                .with_peer(peer, sink, |transfer, cx| transfer.on_built_in_packet(packet, len, cx))
                .map_err(|ProtocolError| self.misfit((via, from), header))?,
            Some(Packet::Flow(_) | Packet::OwnFlow(_)) => {
                self.with_peer(peer, sink, |transfer, cx| cx.on_flow_packet(header, transfer))
                    .map_err(|ProtocolError| self.misfit((via, from), header))?;
                return self.after_step(sink);
            }
            _ => self
                .on_own_packet(peer, header, len, sink)
                .map_err(|ProtocolError| self.misfit((via, from), header))?,
        }
        let link = self.setup.profile().link(via);
        if FlowSlot::counts_packets(link) && self.peers[peer].channel.flow.on_handled(link) {
            self.send_flow_packets(peer, sink);
        }
        self.after_step(sink)
    }

    /// Handles a packet that only a user's transfer protocol could read.
    #[cold]
    #[inline(never)]
    fn on_own_packet(
        &mut self,
        peer: PeerId,
        header: &Header,
        len: u64,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<(), ProtocolError> {
        self.with_peer(peer, sink, |transfer, cx| transfer.on_own_packet(header, len, cx))
    }

    /// Gives a user's flow control the word that the peer's added to a header, and handles the rest.
    #[cold]
    #[inline(never)]
    fn on_piggybacked(
        &mut self,
        (via, from): (Distance, Rank),
        header: &Header,
        len: u64,
        offer: Option<u32>,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<(), Fault> {
        let ((header, piggyback), peer) = (packet::split_piggyback(header), self.peer_on(via, from));
        let flow = self.peers[peer].channel.flow.plug_in.as_mut().filter(|_| piggyback != 0);
        if flow.is_none_or(|flow| flow.on_piggyback(self.setup.profile().link(via), piggyback).is_err()) {
            return Err(Fault::protocol_error(&format!("flow control's piggyback of {piggyback}"), from));
        }
        self.on_packet((via, from), &header, len, offer, sink)
    }

    #[inline(always)]
    fn resequencer(&mut self, peer: PeerId) -> (&mut Resequencer<Ordered<H>>, &LinkProfile) {
        let Peer { resequencer, channel, .. } = &mut self.peers[peer];
        (resequencer, self.setup.profile().link(channel.via))
    }

    #[inline(always)]
    fn on_head(
        &mut self,
        peer: PeerId,
        turn: Turn,
        head: Head,
        carried: u64,
        offer: Option<Request>,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<(), Fault> {
        let Head { comm, tag, overtaking, acknowledge, rendezvous } = head;
        let source = self.peers[peer].channel.rank;
        let size = rendezvous.map_or(carried, |announced| announced.size);
        if carried > size {
            return Err(Fault::protocol_error("a payload longer than its message", source));
        }
        let envelope = Envelope { source, comm, tag, size };
        let message = Message { envelope, overtaking, rendezvous, carried, held: None };
        match (offer, turn) {
            (Some(request), _) => self.arrived_matched(request, message, sink)?,
            (None, _)
                if self.stalled.is_empty() && (turn == Turn::Now || self.takes_only_turn(peer, turn)) =>
            {
                self.arrived(message, sink)?
            }
            (None, _) => self.in_turn(peer, turn, Ordered::Message(message), sink)?,
        }
        if let Some(send) = acknowledge {
            self.acknowledge(peer, send, sink);
        }
        Ok(())
    }

    #[inline(never)]
    fn acknowledge(&mut self, peer: PeerId, send: TransferId, sink: &mut impl Sink<Held = H>) {
        self.with_peer(peer, sink, |transfer, cx| transfer.acknowledge(send, cx));
    }

    /// Takes an envelope's turn if it has come, and no held envelope can be next.
    #[inline(always)]
    fn takes_only_turn(&mut self, peer: PeerId, turn: Turn) -> bool {
        let (resequencer, link) = self.resequencer(peer);
        resequencer.never_held_any() && resequencer.take_turn(turn, link)
    }

    /// Passes a packet to matching if its turn has come, and otherwise holds it.
    #[inline(never)]
    fn in_turn(
        &mut self,
        peer: PeerId,
        turn: Turn,
        ordered: Ordered<H>,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<(), Fault> {
        let (resequencer, link) = self.resequencer(peer);
        if !resequencer.take_turn(turn, link) {
            sink.step(Step::Early);
            resequencer.hold(turn, ordered.kept(sink), link);
            return Ok(());
        }
        self.admit(peer, ordered, sink)?;
        self.admit_ready(peer, sink)
    }

    /// Passes to matching the held packets whose turn has come.
    fn admit_ready(&mut self, peer: PeerId, sink: &mut impl Sink<Held = H>) -> Result<(), Fault> {
        while let (resequencer, link) = self.resequencer(peer)
            && let Some(ordered) = resequencer.next_ready(link)
        {
            self.admit(peer, ordered, sink)?;
        }
        Ok(())
    }
}
