//! The way from the transfer layer to the link, through sequencing, flow control and the outbox.

use super::flow::FlowControl;
use super::layer::{Invariants, Layer, ProtocolError, require};
use super::outbox::{Accepted, Operation, Order, Outbox, Piece};
use super::sequence::{Position, Sequencer};
use super::transfer::{Completion, Memory, Transfer, TransferContext};
use crate::link::{Header, Key, Remote, Route, Sent, Token};
use crate::packet::{Head, PacketOf, TransferId, Wire};
use crate::profile::{Distance, LinkProfile, Profile};
use crate::registration::Registrations;
use crate::{Rights, Sink, Span, Step};
use rendez_model::Rank;
use smallvec::SmallVec;
use std::collections::BTreeSet;

/// The layers under the transfer layer, for one peer. `P` is the transfer layer's packet.
pub struct Channel<P, F: FlowControl> {
    pub rank: Rank,
    pub via: Distance,
    pub sequencer: Sequencer,
    pub flow: F,
    pub outbox: Outbox<PacketOf<P, F::Packet>>,
}

impl<P: Wire, F: FlowControl> Channel<P, F> {
    pub fn new(rank: Rank, via: Distance) -> Self {
        Channel { rank, via, sequencer: Sequencer::default(), flow: F::default(), outbox: Outbox::default() }
    }

    /// The invariants that take constant time to check. `retried` says whether the link is tried again.
    #[inline]
    pub fn check_quickly(&self, link: &LinkProfile, retried: bool) -> Invariants {
        self.sequencer.check(link)?;
        self.flow.check(link)?;
        require(
            retried || self.flow.due(link).is_none(),
            "flow control's packet is sent, or will be retried",
        )?;
        require(
            retried || self.outbox.is_empty() || self.flow.holds_back(link).is_some(),
            "a parked order will be retried, or waits for flow control",
        )
    }

    pub fn check(&self, link: &LinkProfile, retried: bool) -> Invariants {
        self.check_quickly(link, retried)?;
        self.outbox.check(link)
    }
}

/// One peer's channel, and what all peers share, for the length of a step.
pub struct Context<'a, P, F: FlowControl, S> {
    pub channel: &'a mut Channel<P, F>,
    pub profile: &'a Profile,
    pub link: &'a LinkProfile,
    /// The peers whose link refused something, and is to be tried again.
    pub refused: &'a mut BTreeSet<Rank>,
    pub registrations: &'a mut Registrations,
    pub sink: &'a mut S,
    /// What the transfer layer has completed in this step, in order.
    pub completions: &'a mut SmallVec<[Completion; 2]>,
    /// Whether a packet was refused in this step and has not been parked yet. The link is not asked twice.
    pub just_refused: bool,
}

const REGISTERED: &str = "gets and puts are ordered only on registered memory";

impl<P: Wire, F: FlowControl, S: Sink> Context<'_, P, F, S> {
    /// Notes that the link refused an order.
    #[cold]
    pub fn on_refused(&mut self) {
        self.sink.step(Step::Parked);
        self.refused.insert(self.channel.rank);
    }

    #[inline(always)]
    fn route(&self, lane: u8) -> Route {
        Route { peer: self.channel.rank, lane }
    }

    /// Whether a new order may go to the link now.
    #[inline(always)]
    fn is_clear(&self) -> bool {
        self.channel.outbox.is_empty() && !self.just_refused
    }

    /// Whether the profile sends a payload of this length in place.
    #[inline(always)]
    fn lends(&self, len: u64) -> bool {
        len >= self.profile.lent_from(self.link)
    }

    /// Gives a packet to the link, if flow control lets it leave.
    #[inline(always)]
    fn transmit(&mut self, lane: u8, header: &Header, payload: Option<Span>, lend: Option<Token>) -> Sent {
        if let Some(reason) = self.channel.flow.holds_back(self.link) {
            self.hold_back(reason);
            return Sent::Refused;
        }
        let payload = payload.filter(|span| span.len > 0);
        let sent = self.sink.send(self.channel.via, self.route(lane), header, payload, lend);
        match sent {
            Sent::Refused => self.on_refused(),
            _ => self.channel.flow.on_transmitted(self.link),
        }
        sent
    }

    #[cold]
    fn hold_back(&mut self, reason: Step) {
        self.sink.step(reason);
        if self.channel.flow.on_held_back(self.link) {
            self.send_flow_packets();
        }
    }

    /// Offers an order to the link. `memory` is that of its piece, if it has one.
    ///
    /// It is inlined so that a new order, whose kind is known, never has to exist in memory.
    #[inline(always)]
    fn attempt(&mut self, order: Order<PacketOf<P, F::Packet>>, memory: Option<Memory>) -> Sent {
        let (via, to) = (self.channel.via, self.route(0));
        let token = |operation, piece| Accepted::new(operation, piece).token();
        let sent = match (order, memory) {
            (Order::Control { lane, packet }, _) => return self.transmit(lane, &packet.encode(), None, None),
            (Order::Data { lane, packet, piece }, Some(Memory { span, key })) => {
                // Memory that the link would have to register, and that is not registered, is copied.
                let lends =
                    self.lends(piece.len) && (key.is_some() || !self.link.registers_to_send(piece.len));
                let lend = lends.then(|| token(Operation::Send, piece));
                let sent = self.transmit(lane, &packet.encode(), Some(span), lend);
                if sent == Sent::Later {
                    self.sink.step(Step::InPlace);
                }
                return sent;
            }
            (Order::Put { piece, into }, Some(Memory { span, key })) => {
                self.sink.put(via, to, span, key.expect(REGISTERED), into, token(Operation::Put, piece))
            }
            (Order::Get { piece, from }, Some(Memory { span, key })) => {
                self.sink.get(via, to, span, key.expect(REGISTERED), from, token(Operation::Get, piece))
            }
            (_, None) => panic!("a transfer outlives its orders"),
        };
        if sent == Sent::Refused {
            self.on_refused();
        }
        sent
    }

    /// Carries out an order, or parks it behind those that are waiting.
    #[inline(always)]
    fn submit(&mut self, order: Order<PacketOf<P, F::Packet>>, memory: Option<Memory>) -> Sent {
        let sent = if self.is_clear() { self.attempt(order, memory) } else { Sent::Refused };
        if sent == Sent::Refused {
            self.park(order);
        }
        sent
    }

    #[cold]
    fn park(&mut self, order: Order<PacketOf<P, F::Packet>>) {
        self.channel.outbox.park(order);
        self.just_refused = false;
    }

    /// Carries out the parked orders, oldest first, until one must wait again.
    pub fn flush(&mut self, transfer: &mut impl Transfer<Packet = P>) {
        while let Some(&order) = self.channel.outbox.oldest() {
            let operation = order.operation();
            let sent = self.attempt(order, operation.and_then(|operation| transfer.memory(operation)));
            if sent == Sent::Refused {
                return;
            }
            self.channel.outbox.on_accepted();
            if let Some((operation, piece)) = operation {
                transfer.on_accepted(Accepted::new(operation, piece), sent, self);
            }
        }
    }

    /// Sends the packets that flow control has due, past every parked order.
    pub fn send_flow_packets(&mut self) {
        while let Some(packet) = self.channel.flow.due(self.link) {
            if self.sink.send(self.channel.via, self.route(0), &packet.encode(), None, None) == Sent::Refused
            {
                self.refused.insert(self.channel.rank);
                return;
            }
            if let Some(step) = self.channel.flow.on_sent(packet) {
                self.sink.step(step);
            }
        }
    }

    /// Handles one of flow control's own packets, which may let parked orders leave.
    pub fn on_flow_packet(
        &mut self,
        packet: F::Packet,
        transfer: &mut impl Transfer<Packet = P>,
    ) -> Result<(), ProtocolError> {
        if self.channel.flow.on_packet(self.link, packet)? {
            self.send_flow_packets();
        }
        self.flush(transfer);
        Ok(())
    }

    #[cold]
    fn send_promote(&mut self) {
        self.sink.step(Step::Promoted);
        self.submit(Order::Control { lane: 0, packet: PacketOf::Promote }, None);
    }
}

impl<P: Wire, F: FlowControl, S: Sink> TransferContext<P> for Context<'_, P, F, S> {
    #[inline(always)]
    fn peer(&self) -> Rank {
        self.channel.rank
    }

    #[inline(always)]
    fn link(&self) -> &LinkProfile {
        self.link
    }

    #[inline(always)]
    fn sink(&mut self) -> &mut impl Sink {
        self.sink
    }

    #[inline(always)]
    fn has_credit(&self, size: u64) -> bool {
        self.channel.flow.has_credit(self.link, size)
    }

    #[inline(always)]
    fn spend_credit(&mut self, size: u64) {
        self.channel.flow.on_eager_sent(self.link, size);
    }

    #[inline(always)]
    fn next_position(&mut self, overtaking: bool) -> Position {
        if self.channel.sequencer.promotes_next(self.link) {
            self.send_promote();
        }
        self.channel.sequencer.next_position(self.link, overtaking, self.sink)
    }

    #[inline(always)]
    fn send_whole(&mut self, Position { lane, turn }: Position, head: Head, payload: Span) -> bool {
        if !self.is_clear() || self.lends(payload.len) {
            return false;
        }
        self.just_refused = self.transmit(lane, &head.encode(turn), Some(payload), None) == Sent::Refused;
        !self.just_refused
    }

    #[inline(always)]
    fn send_head(
        &mut self,
        Position { lane, turn }: Position,
        head: Head,
        piece: Piece,
        memory: Memory,
    ) -> Sent {
        self.submit(Order::Data { lane, packet: PacketOf::Head(turn, head), piece }, Some(memory))
    }

    fn send_cancel(&mut self, id: TransferId) {
        let Position { lane, turn } = self.next_position(false);
        self.submit(Order::Control { lane, packet: PacketOf::Cancel(turn, id) }, None);
    }

    #[inline(always)]
    fn send_control(&mut self, packet: P) {
        self.submit(Order::Control { lane: 0, packet: PacketOf::Transfer(packet) }, None);
    }

    #[inline(always)]
    fn send_data(&mut self, packet: P, piece: Piece, memory: Memory) -> Sent {
        let lane = self.channel.sequencer.next_rail(self.link);
        self.submit(Order::Data { lane, packet: PacketOf::Transfer(packet), piece }, Some(memory))
    }

    #[inline(always)]
    fn put(&mut self, piece: Piece, memory: Memory, into: Remote) -> Sent {
        self.submit(Order::Put { piece, into }, Some(memory))
    }

    #[inline(always)]
    fn get(&mut self, piece: Piece, memory: Memory, from: Remote) -> Sent {
        self.submit(Order::Get { piece, from }, Some(memory))
    }

    #[inline]
    fn register(&mut self, memory: Span, rights: Rights) -> Option<Key> {
        self.registrations.register(self.channel.via, self.link, memory, rights, self.sink)
    }

    #[inline]
    fn deregister(&mut self, key: Key) {
        self.registrations.deregister(self.channel.via, self.link, key, self.sink);
    }

    #[inline(always)]
    fn complete(&mut self, completion: Completion) {
        self.completions.push(completion);
    }
}
