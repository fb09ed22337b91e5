//! Keeping one sender's envelopes in order across lanes that can overtake each other.
//!
//! With several rails, envelopes are numbered, and number `n` takes rail `n % rails`. Two that share a
//! number after a wrap therefore share a rail and cannot be confused, however narrow the numbers are.
//!
//! With promotion, the sender ends its use of the shared queue with a marker, and the receiver leaves
//! what came by the private ring waiting until it has seen the marker.

use super::peer::PeerId;
use super::{Engine, Fault};
use crate::matching::Message;
use crate::packet::{Head, Packet, TransferId, Turn};
use crate::{Sink, Step};
use rendez_model::{Envelope, Rank, Request};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// The lane of a promoted peer's private ring.
const RING: u8 = 1;

/// The order of packets between this rank and one peer. All of it is zero where there is one lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Sequence {
    next_out: u16,
    next_in: u16,
    /// The rail for the next packet whose order does not matter.
    spare_rail: u8,
    /// How many ordered packets went by the shared queue, up to the promotion.
    shared_out: u32,
    promoted_in: bool,
}

/// A packet whose order matters, once it has arrived.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Ordered<H> {
    Message(Message<H>),
    Cancel(Rank, TransferId),
}

impl<H> Ordered<H> {
    pub fn message_mut(&mut self) -> Option<&mut Message<H>> {
        if let Ordered::Message(message) = self { Some(message) } else { None }
    }

    /// Makes it outlive the packet being handled.
    pub fn kept(mut self, sink: &mut impl Sink<Held = H>) -> Self {
        self.message_mut().into_iter().for_each(|message| message.keep(sink));
        self
    }
}

impl<H> Engine<H> {
    /// The lane and the turn of the next ordered packet. It must be issued before any other is numbered.
    #[inline(always)]
    pub(super) fn next_turn(
        &mut self,
        peer: PeerId,
        overtaking: bool,
        sink: &mut impl Sink<Held = H>,
    ) -> (u8, Turn) {
        let link = self.link(peer);
        match (link.rails, link.promote_after) {
            (1, 0) => (0, Turn::Now),
            (1, after) => self.promoting_turn(peer, after, sink),
            _ if overtaking => (self.spare_rail(peer), Turn::Now),
            (rails, _) => {
                let number = self.peers[peer].sequence.next_out;
                self.peers[peer].sequence.next_out = self.number_after(peer, number);
                if self.peers[peer].sequence.next_out == 0 {
                    sink.step(Step::SequenceWrapped);
                }
                ((number % u16::from(rails)) as u8, Turn::Numbered(number))
            }
        }
    }

    #[inline(never)]
    fn promoting_turn(&mut self, peer: PeerId, after: u32, sink: &mut impl Sink<Held = H>) -> (u8, Turn) {
        let shared_out = &mut self.peers[peer].sequence.shared_out;
        if *shared_out > after {
            return (RING, Turn::Promoted);
        }
        *shared_out += 1;
        if *shared_out <= after {
            return (0, Turn::Now);
        }
        sink.step(Step::Promoted);
        self.control(peer, Packet::Promote, sink);
        (RING, Turn::Promoted)
    }

    fn number_after(&self, peer: PeerId, number: u16) -> u16 {
        ((u32::from(number) + 1) % (1 << self.link(peer).sequence_bits)) as u16
    }

    /// The rail for a packet that may overtake others.
    pub(super) fn spare_rail(&mut self, peer: PeerId) -> u8 {
        let rails = self.link(peer).rails;
        let spare_rail = &mut self.peers[peer].sequence.spare_rail;
        std::mem::replace(spare_rail, (*spare_rail + 1) % rails)
    }

    #[inline(always)]
    pub(super) fn on_head(
        &mut self,
        peer: PeerId,
        turn: Turn,
        head: Head,
        carried: u64,
        offer: Option<Request>,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<(), Fault> {
        let Head { comm, tag, overtaking, rendezvous } = head;
        let (source, size) = (self.peers[peer].rank, rendezvous.map_or(carried, |announced| announced.size));
        if carried > size {
            return Err(Fault::senseless("a payload longer than its message", source));
        }
        let envelope = Envelope { source, comm, tag, size };
        let message = Message { envelope, overtaking, rendezvous, carried, held: None };
        match (offer, turn) {
            (Some(request), _) => self.arrived_matched(request, message, sink),
            (None, _) if self.stalled.is_empty() && (turn == Turn::Now || self.is_next(peer, turn)) => {
                self.arrived(message, sink)
            }
            (None, _) => self.in_turn(peer, turn, Ordered::Message(message), sink),
        }
    }

    pub(super) fn on_cancel(
        &mut self,
        peer: PeerId,
        turn: Turn,
        send: TransferId,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<(), Fault> {
        self.in_turn(peer, turn, Ordered::Cancel(self.peers[peer].rank, send), sink)
    }

    pub(super) fn on_promote(&mut self, peer: PeerId, sink: &mut impl Sink<Held = H>) -> Result<(), Fault> {
        self.peers[peer].sequence.promoted_in = true;
        self.drain_early(peer, sink)
    }

    /// As [`Engine::take_turn`], where no packet of the peer's has come early.
    #[inline(always)]
    fn is_next(&mut self, peer: PeerId, turn: Turn) -> bool {
        self.peers[peer].early.is_empty() && self.take_turn(peer, turn)
    }

    /// Whether a turn has come. If so it is used up.
    fn take_turn(&mut self, peer: PeerId, turn: Turn) -> bool {
        match turn {
            Turn::Now => true,
            Turn::Promoted => self.peers[peer].sequence.promoted_in,
            Turn::Numbered(number) if number == self.peers[peer].sequence.next_in => {
                self.peers[peer].sequence.next_in = self.number_after(peer, number);
                true
            }
            Turn::Numbered(_) => false,
        }
    }

    #[inline(never)]
    fn in_turn(
        &mut self,
        peer: PeerId,
        turn: Turn,
        ordered: Ordered<H>,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<(), Fault> {
        if self.take_turn(peer, turn) {
            self.admit(peer, ordered, sink)?;
            return self.drain_early(peer, sink);
        }
        sink.step(Step::Early);
        let rails = usize::from(self.link(peer).rails);
        let rail = if let Turn::Numbered(number) = turn { usize::from(number) % rails } else { 0 };
        let early = &mut self.peers[peer].early;
        early.resize_with(rails, VecDeque::new);
        early[rail].push_back((turn, ordered.kept(sink)));
        Ok(())
    }

    /// Admits the early packets whose turn has come. Each is at the front of its rail.
    fn drain_early(&mut self, peer: PeerId, sink: &mut impl Sink<Held = H>) -> Result<(), Fault> {
        loop {
            let rail = usize::from(self.peers[peer].sequence.next_in) % usize::from(self.link(peer).rails);
            let front = self.peers[peer].early.get(rail).and_then(VecDeque::front).map(|&(turn, _)| turn);
            if !front.is_some_and(|turn| self.take_turn(peer, turn)) {
                return Ok(());
            }
            let (_, ordered) = self.peers[peer].early[rail].pop_front().expect("it was at the front");
            self.admit(peer, ordered, sink)?;
        }
    }
}
