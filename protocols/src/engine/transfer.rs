//! Moving a matched message's bytes: in pipelined fragments, by gets, or by puts.
//!
//! The `on_` functions handle a peer's packet, and return `None` if it fits no transfer.

use super::Engine;
use super::outbox::{Order, Piece};
use super::peer::PeerId;
use crate::link::{Key, Remote};
use crate::matching::Owner;
use crate::packet::{Access, Announcement, Packet, TransferId};
use crate::profile::{Acknowledge, LinkProfile, Rendezvous};
use crate::{Rights, Sink, Span, Step};
use rendez_model::{Envelope, Status};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// How far a send has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Stage {
    /// The receiver has yet to answer; so many bytes went with the announcement.
    Announced {
        carried: u64,
    },
    /// Bytes `next..end` are still to go in fragments.
    Streaming {
        recv: TransferId,
        next: u64,
        end: u64,
        unacknowledged: u32,
    },
    /// The receiver has yet to read, or to ask for, so many bytes.
    Exposed {
        recv: TransferId,
        left: u64,
    },
    /// Only the orders already made remain.
    Sent,
    Cancelled,
}

/// A send that outlasted its call.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Outgoing {
    /// `None` once it is staged.
    pub owner: Option<Owner>,
    pub data: Span,
    pub stage: Stage,
    /// Its orders that are parked or in the link.
    pub orders: u32,
    /// How many of those the link holds the payload of.
    pub lent: u32,
    pub key: Option<Key>,
    pub charge: u64,
    pub may_release: bool,
    pub may_cancel: bool,
}

impl Outgoing {
    pub fn releasable(&self) -> bool {
        self.may_release && self.lent == 0
    }
}

/// A matched message whose bytes are not all here.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Incoming {
    pub owner: Owner,
    envelope: Envelope,
    send: TransferId,
    pub into: Span,
    missing: u64,
    pub direct: Option<Direct>,
}

/// The gets and puts of a receive. It gets the bytes below `split`, and asks for puts of the rest.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Direct {
    pub key: Key,
    from: Option<Remote>,
    split: u64,
    gets: Pipeline,
    puts: Pipeline,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Pipeline {
    next: u64,
    in_flight: u32,
}

impl Pipeline {
    /// The next piece below `end`, if there is room for it.
    fn advance(&mut self, id: TransferId, end: u64, link: &LinkProfile) -> Option<Piece> {
        let piece = Piece { id, offset: self.next, len: link.rdma_size.min(end - self.next) };
        (piece.len > 0 && self.in_flight < link.rdma_pipeline).then(|| {
            (self.next, self.in_flight) = (self.next + piece.len, self.in_flight + 1);
            piece
        })
    }
}

/// The two halves of a message meet on a cache line's boundary, if its buffer starts on one.
const SPLIT_ALIGN: u64 = 64;

// The sender's side.
impl<H> Engine<H> {
    pub(super) fn outgoing(&mut self, peer: PeerId, id: TransferId) -> &mut Outgoing {
        self.peers[peer].sends.get_mut(id).expect("the send is still open")
    }

    pub(super) fn on_ack(
        &mut self,
        peer: PeerId,
        id: TransferId,
        recv: TransferId,
        end: u64,
        sink: &mut impl Sink<Held = H>,
    ) -> Option<()> {
        let send = self.peers[peer].sends.get_mut(id).filter(|send| end <= send.data.len)?;
        let Stage::Announced { carried } = send.stage else { return None };
        send.stage = Stage::Streaming { recv, next: carried.min(end), end, unacknowledged: 0 };
        self.pump_send(peer, id, sink);
        Some(())
    }

    pub(super) fn on_fragment_ack(
        &mut self,
        peer: PeerId,
        id: TransferId,
        sink: &mut impl Sink<Held = H>,
    ) -> Option<()> {
        let Stage::Streaming { unacknowledged, .. } = &mut self.peers[peer].sends.get_mut(id)?.stage else {
            return None;
        };
        *unacknowledged = unacknowledged.checked_sub(1)?;
        self.pump_send(peer, id, sink);
        Some(())
    }

    pub(super) fn on_cancelled(
        &mut self,
        peer: PeerId,
        id: TransferId,
        sink: &mut impl Sink<Held = H>,
    ) -> Option<()> {
        let send = self.peers[peer]
            .sends
            .get_mut(id)
            .filter(|send| matches!(send.stage, Stage::Announced { .. }))?;
        sink.step(Step::Cancelled);
        send.stage = Stage::Cancelled;
        self.pump_send(peer, id, sink);
        Some(())
    }

    /// Counts bytes of an exposed send that the receiver has read or asked for.
    fn account(
        &mut self,
        peer: PeerId,
        id: TransferId,
        asker: Option<TransferId>,
        len: u64,
    ) -> Option<&mut Outgoing> {
        let send = self.peers[peer].sends.get_mut(id).filter(|send| send.key.is_some())?;
        let (recv, left) = match send.stage {
            Stage::Announced { .. } => (0, send.data.len),
            Stage::Exposed { recv, left } => (recv, left),
            _ => return None,
        };
        send.stage = Stage::Exposed { recv: asker.unwrap_or(recv), left: left.checked_sub(len)? };
        Some(send)
    }

    pub(super) fn on_taken(
        &mut self,
        peer: PeerId,
        id: TransferId,
        len: u64,
        sink: &mut impl Sink<Held = H>,
    ) -> Option<()> {
        self.account(peer, id, None, len)?;
        self.pump_send(peer, id, sink);
        Some(())
    }

    pub(super) fn on_put(
        &mut self,
        peer: PeerId,
        id: TransferId,
        recv: TransferId,
        bytes: Range<u64>,
        into: Remote,
        sink: &mut impl Sink<Held = H>,
    ) -> Option<()> {
        let piece = Piece { id, offset: bytes.start, len: bytes.end - bytes.start };
        let send = self.account(peer, id, Some(recv), piece.len)?;
        if bytes.is_empty() || bytes.end > send.data.len {
            return None;
        }
        sink.step(Step::Put);
        send.orders += 1;
        self.issue(peer, Order::Put(piece, into), sink);
        self.pump_send(peer, id, sink);
        Some(())
    }

    /// The link is done with one of a send's orders.
    pub(super) fn data_done(&mut self, peer: PeerId, id: TransferId) -> Option<()> {
        let send = self.peers[peer].sends.get_mut(id)?;
        send.orders = send.orders.checked_sub(1)?;
        Some(())
    }

    /// The link has given back a payload that was lent to it.
    pub(super) fn returned(&mut self, peer: PeerId, id: TransferId) -> Option<()> {
        let send = self.peers[peer].sends.get_mut(id)?;
        send.lent = send.lent.checked_sub(1)?;
        self.data_done(peer, id)
    }

    pub(super) fn put_done(
        &mut self,
        peer: PeerId,
        id: TransferId,
        len: u64,
        sink: &mut impl Sink<Held = H>,
    ) -> Option<()> {
        let Stage::Exposed { recv, .. } = self.peers[peer].sends.get(id)?.stage else { return None };
        self.data_done(peer, id)?;
        self.control(peer, Packet::Placed { recv, len }, sink);
        Some(())
    }

    /// Sends the fragments that the pipeline has room for, and ends the send if nothing is left.
    pub(super) fn pump_send(&mut self, peer: PeerId, id: TransferId, sink: &mut impl Sink<Held = H>) {
        let &LinkProfile { fragment_size, pipeline, acknowledge, .. } = self.link(peer);
        loop {
            let send = self.outgoing(peer, id);
            let (recv, next, end, unacknowledged) = match &mut send.stage {
                Stage::Streaming { recv, next, end, unacknowledged } if *next < *end => {
                    (*recv, next, *end, unacknowledged)
                }
                Stage::Streaming { unacknowledged: 0, .. }
                | Stage::Exposed { left: 0, .. }
                | Stage::Sent
                | Stage::Cancelled
                    if send.orders == 0 =>
                {
                    return self.close_send(peer, id, sink);
                }
                _ => return,
            };
            if send.orders.max(*unacknowledged) >= pipeline {
                return sink.step(Step::PipelineFull);
            }
            sink.step(Step::Fragment);
            let piece = Piece { id, offset: *next, len: fragment_size.min(end - *next) };
            *next += piece.len;
            *unacknowledged += u32::from(acknowledge == Acknowledge::Fragment);
            send.orders += 1;
            let lane = self.spare_rail(peer);
            self.issue(peer, Order::Data(lane, Packet::Fragment { recv, offset: piece.offset }, piece), sink);
        }
    }

    fn close_send(&mut self, peer: PeerId, id: TransferId, sink: &mut impl Sink<Held = H>) {
        let send = self.peers[peer].sends.remove(id).expect("the send is still open");
        if let Some(key) = send.key {
            self.deregister(self.peers[peer].via, key, sink);
        }
        self.bsend_space.used -= send.charge;
        match send.owner {
            Some(owner) => self.finish(
                owner,
                Status { cancelled: send.stage == Stage::Cancelled, ..Status::default() },
                sink,
            ),
            None if send.data.len > 0 => sink.free(send.data.buffer),
            None => {}
        }
    }
}

// The receiver's side.
impl<H> Engine<H> {
    /// Answers the announcement of a matched message, of which `into` already has the first `placed` bytes.
    #[allow(clippy::too_many_arguments, reason = "they are the two halves of a match")]
    pub(super) fn answer(
        &mut self,
        peer: PeerId,
        owner: Owner,
        envelope: Envelope,
        announced: Announcement,
        into: Span,
        placed: u64,
        sink: &mut impl Sink<Held = H>,
    ) {
        // A truncated message is copied, since only an ACK can say where to stop.
        let whole = into.len == envelope.size && placed == 0 && into.len > 0;
        let direct = if whole { self.plan_direct(peer, announced.access, into, sink) } else { None };
        let (send, missing) = (announced.send, into.len - placed);
        let recv =
            self.peers[peer].receives.insert(Incoming { owner, envelope, send, into, missing, direct });
        if direct.is_none() {
            self.control(peer, Packet::Ack { send, recv, end: into.len }, sink);
        }
        self.pump_receive(peer, recv, sink);
    }

    fn plan_direct(
        &mut self,
        peer: PeerId,
        access: Access,
        into: Span,
        sink: &mut impl Sink<Held = H>,
    ) -> Option<Direct> {
        let (from, split) = match (access, self.link(peer).rendezvous) {
            (Access::Copy, _) => return None,
            (Access::Put, _) => (None, 0),
            (Access::Get(from), Rendezvous::Both) => {
                (Some(from), (into.len / 2).next_multiple_of(SPLIT_ALIGN).min(into.len))
            }
            (Access::Get(from), _) => (Some(from), into.len),
        };
        let key = self.register(self.peers[peer].via, into, Rights::Write, sink)?;
        let (gets, puts) = (Pipeline { next: 0, in_flight: 0 }, Pipeline { next: split, in_flight: 0 });
        Some(Direct { key, from, split, gets, puts })
    }

    pub(super) fn on_fragment(
        &mut self,
        peer: PeerId,
        id: TransferId,
        offset: u64,
        len: u64,
        sink: &mut impl Sink<Held = H>,
    ) -> Option<()> {
        let fits =
            |receive: &&mut Incoming| receive.direct.is_none() && len > 0 && offset + len <= receive.into.len;
        let receive = self.peers[peer].receives.get_mut(id).filter(fits)?;
        receive.missing = receive.missing.checked_sub(len)?;
        sink.place(receive.into.part(offset, len));
        let send = receive.send;
        if self.link(peer).acknowledge == Acknowledge::Fragment {
            sink.step(Step::FragmentAck);
            self.control(peer, Packet::FragmentAck { send }, sink);
        }
        self.pump_receive(peer, id, sink);
        Some(())
    }

    pub(super) fn on_placed(
        &mut self,
        peer: PeerId,
        id: TransferId,
        len: u64,
        sink: &mut impl Sink<Held = H>,
    ) -> Option<()> {
        let receive = self.peers[peer].receives.get_mut(id)?;
        let puts = &mut receive.direct.as_mut()?.puts;
        puts.in_flight = puts.in_flight.checked_sub(1)?;
        receive.missing = receive.missing.checked_sub(len)?;
        self.pump_receive(peer, id, sink);
        Some(())
    }

    pub(super) fn get_done(
        &mut self,
        peer: PeerId,
        id: TransferId,
        len: u64,
        sink: &mut impl Sink<Held = H>,
    ) -> Option<()> {
        let receive = self.peers[peer].receives.get_mut(id)?;
        let direct = receive.direct.as_mut()?;
        direct.gets.in_flight = direct.gets.in_flight.checked_sub(1)?;
        // Only a peer that overstated its puts could take this below zero, and then the bytes are its loss.
        receive.missing = receive.missing.saturating_sub(len);
        if direct.gets.in_flight == 0 && direct.gets.next == direct.split {
            let taken = Packet::Taken { send: receive.send, len: direct.split };
            self.control(peer, taken, sink);
        }
        Some(())
    }

    /// Starts the puts and gets that the pipelines have room for, and ends the receive if it is whole.
    pub(super) fn pump_receive(&mut self, peer: PeerId, id: TransferId, sink: &mut impl Sink<Held = H>) {
        loop {
            let link = self.setup.profile().link(self.peers[peer].via);
            let receive = self.peers[peer].receives.get_mut(id).expect("the receive is still open");
            if receive.missing == 0 && receive.direct.is_none_or(|direct| direct.gets.in_flight == 0) {
                return self.close_receive(peer, id, sink);
            }
            let Some(direct) = &mut receive.direct else { return };
            // Puts are asked for first, so that the sender copies while this rank does.
            let order = if let Some(Piece { offset, len, .. }) =
                direct.puts.advance(id, receive.into.len, link)
            {
                let into = Remote { address: sink.address(receive.into.part(offset, len)), key: direct.key };
                Order::Control(0, Packet::Put { send: receive.send, recv: id, offset, len, into })
            } else if let (Some(piece), Some(from)) =
                (direct.gets.advance(id, direct.split, link), direct.from)
            {
                sink.step(Step::Get);
                Order::Get(piece, Remote { address: from.address.wrapping_add(piece.offset), key: from.key })
            } else {
                return;
            };
            self.issue(peer, order, sink);
        }
    }

    fn close_receive(&mut self, peer: PeerId, id: TransferId, sink: &mut impl Sink<Held = H>) {
        let receive = self.peers[peer].receives.remove(id).expect("the receive is still open");
        if let Some(direct) = receive.direct {
            self.deregister(self.peers[peer].via, direct.key, sink);
        }
        self.finish(receive.owner, Status { message: Some(receive.envelope), ..Status::default() }, sink);
    }
}
