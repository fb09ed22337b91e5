//! The way from the transfer layer to the link, through sequencing, flow control and the outbox.

use super::flow::FlowControl;
use super::layer::{Invariants, ProtocolError, require};
use super::outbox::{Accepted, Operation, Order, Outbox, Piece};
use super::plugged::{FlowSlot, TransferSlot, blame};
use super::sequence::{Position, Sequencer};
use super::transfer::{Completion, Memory, TransferContext};
use crate::link::{Header, Key, Remote, Route, Sent, Token};
use crate::matching::Owner;
use crate::packet::{self, Head, Packet, TransferId};
use crate::profile::{Distance, LinkProfile, Profile};
use crate::registration::Registrations;
use crate::{Buffer, Rights, Sink, Span, Step};
use rendez_model::Rank;
use smallvec::SmallVec;
use std::collections::BTreeSet;

/// The layers under the transfer layer, for one peer.
pub struct Channel {
    pub rank: Rank,
    pub via: Distance,
    pub sequencer: Sequencer,
    pub flow: FlowSlot,
    pub outbox: Outbox,
}

impl Channel {
    pub fn new(rank: Rank, via: Distance, flow: FlowSlot) -> Self {
        Channel { rank, via, sequencer: Sequencer::default(), flow, outbox: Outbox::default() }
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
            retried || self.outbox.is_empty() || !self.flow.may_send(link),
            "a parked order will be retried, or waits for flow control",
        )
    }

    /// Sends an eager message on a link that is plain, in the sense of `Setup::at_once_below`. `None` if the message
    /// must wait or go by rendezvous.
    #[inline(always)]
    pub fn send_at_once(
        &mut self,
        link: &LinkProfile,
        size: u64,
        transmit: impl FnOnce() -> Sent,
    ) -> Option<Sent> {
        // A plain link has no plug-in.
        let flow = &mut self.flow.built_in;
        if !(self.outbox.is_empty() && flow.has_credit(link, size)) {
            return None;
        }
        let sent = transmit();
        if sent == Sent::Done {
            flow.on_eager_sent(link, size);
        }
        Some(sent)
    }

    pub fn check(&self, link: &LinkProfile, retried: bool) -> Invariants {
        self.check_quickly(link, retried)?;
        self.outbox.check(link)
    }
}

/// One peer's channel, and what all peers share, for the length of a step.
pub struct Context<'a, S> {
    pub channel: &'a mut Channel,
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

/// Flow control that has so many packets due in a row is taken to have one for ever.
const DUE_MAX: u32 = 16;

const REGISTERED: &str = "gets and puts are ordered only on registered memory";

impl<S: Sink> Context<'_, S> {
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
        let payload = payload.filter(|span| span.len > 0);
        if self.channel.flow.plug_in.is_some() {
            return self.transmit_under_plug_in(lane, header.by_words(), payload, lend);
        } else if !self.channel.flow.built_in.may_send(self.link) {
            return self.hold_back();
        }
        let sent = self.sink.send(self.channel.via, self.route(lane), header, payload, lend);
        match sent {
            Sent::Refused => self.on_refused(),
            _ => self.channel.flow.built_in.on_transmitted(self.link, 0),
        }
        sent
    }

    /// The same under a user's flow control, which may add a word to the header.
    #[cold]
    #[inline(never)]
    fn transmit_under_plug_in(
        &mut self,
        lane: u8,
        header: Header,
        payload: Option<Span>,
        lend: Option<Token>,
    ) -> Sent {
        let (via, to) = (self.channel.via, self.route(lane));
        let flow = self.channel.flow.plug_in.as_mut().expect("the caller has looked");
        if !flow.may_send(self.link) {
            return self.hold_back();
        }
        let piggyback = flow.piggyback(self.link);
        let sent = self.sink.send(via, to, &packet::with_piggyback(&header, piggyback), payload, lend);
        match sent {
            Sent::Refused => self.on_refused(),
            _ => flow.on_transmitted(self.link, piggyback),
        }
        sent
    }

    #[cold]
    fn hold_back(&mut self) -> Sent {
        let reason = self.channel.flow.on_held_back(self.link);
        self.sink.step(reason);
        if !self.is_refused() {
            self.send_flow_packets();
        }
        Sent::Refused
    }

    /// Whether the link has refused something, so that the next turn of progress offers it all again.
    pub fn is_refused(&self) -> bool {
        self.refused.contains(&self.channel.rank)
    }

    /// Offers an order to the link. `memory` is that of its piece, if it has one.
    ///
    /// It is inlined so that a new order, whose kind is known, never has to exist in memory.
    #[inline(always)]
    fn attempt(&mut self, order: Order, memory: Option<Memory>) -> Sent {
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
    fn submit(&mut self, order: Order, memory: Option<Memory>) -> Sent {
        let sent = if self.is_clear() { self.attempt(order, memory) } else { Sent::Refused };
        if sent == Sent::Refused {
            self.park(order);
        }
        sent
    }

    #[cold]
    fn park(&mut self, order: Order) {
        self.channel.outbox.park(order);
        self.just_refused = false;
    }

    /// Carries out the parked orders, oldest first, until one must wait again.
    pub fn flush(&mut self, transfer: &mut TransferSlot) {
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
        let mut sent = 0;
        while let Some(packet) = self.channel.flow.due(self.link) {
            if self.sink.send(self.channel.via, self.route(0), &packet, None, None) == Sent::Refused {
                self.refused.insert(self.channel.rank);
                return;
            }
            if let Some(step) = self.channel.flow.on_sent(self.link, &packet) {
                self.sink.step(step);
            }
            sent += 1;
            if let (Some(flow), DUE_MAX) = (&self.channel.flow.plug_in, sent) {
                blame(
                    flow.identity(),
                    format_args!("always has a packet due: `on_sent` must record that it left"),
                );
            }
        }
    }

    /// Handles one of flow control's own packets, which may let parked orders leave.
    pub fn on_flow_packet(
        &mut self,
        header: &Header,
        transfer: &mut TransferSlot,
    ) -> Result<(), ProtocolError> {
        self.channel.flow.on_packet(self.link, header)?;
        if !self.is_refused() {
            self.send_flow_packets();
        }
        self.flush(transfer);
        Ok(())
    }

    /// Follows a [`Peer::consumes_at_once`](super::Peer::consumes_at_once) that was not enough, for the receive of
    /// this owner.
    pub fn on_eager_match(&mut self, owner: Owner, size: u64, transfer: &mut TransferSlot) {
        if transfer.plug_in.is_some() || self.channel.flow.plug_in.is_some() {
            self.channel.flow.on_eager_consumed(self.link, size);
        }
        if let Some(plug_in) = &mut transfer.plug_in {
            plug_in.on_eager_match(owner, self);
        }
        self.send_flow_packets();
    }

    /// Ends a step under a user's flow control, any of whose handlers may make a packet due or let parked orders leave.
    #[cold]
    #[inline(never)]
    pub fn settle(&mut self, transfer: &mut TransferSlot) {
        while !self.is_refused() {
            self.send_flow_packets();
            if self.is_refused() || self.channel.outbox.is_empty() || !self.channel.flow.may_send(self.link) {
                return;
            }
            self.flush(transfer);
        }
    }

    #[cold]
    fn send_promote(&mut self) {
        self.sink.step(Step::Promoted);
        self.submit(Order::Control { lane: 0, packet: Packet::Promote }, None);
    }
}

impl<P: Into<Packet>, S: Sink> TransferContext<P> for Context<'_, S> {
    #[inline(always)]
    fn peer(&self) -> Rank {
        self.channel.rank
    }

    #[inline(always)]
    fn link(&self) -> &LinkProfile {
        self.link
    }

    #[inline(always)]
    fn step(&mut self, step: Step) {
        self.sink.step(step);
    }

    #[inline(always)]
    fn place(&mut self, into: Span) {
        self.sink.place(into);
    }

    #[inline(always)]
    fn address(&mut self, memory: Span) -> u64 {
        self.sink.address(memory)
    }

    #[inline]
    fn copy(&mut self, id: TransferId, data: Span) -> Span {
        let copy = Span::start_of(Buffer::Staged { peer: self.channel.rank, transfer: id }, data.len);
        if copy.len > 0 {
            self.sink.allocate(copy.buffer, copy.len);
            self.sink.copy(data, copy);
        }
        copy
    }

    #[inline]
    fn free(&mut self, copy: Span) {
        if copy.len > 0 {
            self.sink.free(copy.buffer);
        }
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
        self.submit(Order::Data { lane, packet: Packet::Head(turn, head), piece }, Some(memory))
    }

    fn send_cancel(&mut self, id: TransferId) {
        let Position { lane, turn } = TransferContext::<P>::next_position(self, false);
        self.submit(Order::Control { lane, packet: Packet::Cancel(turn, id) }, None);
    }

    #[inline(always)]
    fn send_control(&mut self, packet: P) {
        self.submit(Order::Control { lane: 0, packet: packet.into() }, None);
    }

    #[inline(always)]
    fn send_data(&mut self, packet: P, piece: Piece, memory: Memory) -> Sent {
        let lane = self.channel.sequencer.next_rail(self.link);
        self.submit(Order::Data { lane, packet: packet.into(), piece }, Some(memory))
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
