//! Handing orders to links, and parking those that must wait.

use super::peer::PeerId;
use super::{Engine, Fault};
use crate::link::{Header, Remote, Route, Sent, Token};
use crate::packet::{Packet, TransferId};
use crate::{Sink, Span, Step};
use serde::{Deserialize, Serialize};

/// Bytes of a transfer. An order names the transfer and not its buffer, which staging may replace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Piece {
    pub id: TransferId,
    pub offset: u64,
    pub len: u64,
}

/// Something for a link to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Order {
    /// A packet that belongs to no send's memory.
    Control(u8, Packet),
    /// A packet on a lane, with a piece of a send as its payload.
    Data(u8, Packet, Piece),
    /// A put of a piece of a send.
    Put(Piece, Remote),
    /// A get into a piece of a receive.
    Get(Piece, Remote),
}

/// What is left to do when a link has finished an order.
#[derive(Clone, Copy)]
enum Errand {
    Data = 1,
    Put = 2,
    Get = 3,
}

/// A token has room for so many transfers to one peer.
pub(super) const TRANSFERS_MAX: u32 = 1 << 24;

fn token(errand: Errand, piece: Piece) -> Token {
    Token(errand as u64 + (u64::from(piece.id) << 2) + (piece.len << 26))
}

impl<H> Engine<H> {
    /// Whether a payload of this length is lent to the link.
    #[inline]
    pub(super) fn lends(&self, peer: PeerId, len: u64) -> bool {
        len >= self.setup.profile().lent_from(self.link(peer))
    }

    /// Gives a packet to the link if the window is open. The caller has seen to the parked orders.
    #[inline(always)]
    pub(super) fn transmit(
        &mut self,
        peer: PeerId,
        lane: u8,
        header: &Header,
        payload: Option<Span>,
        lend: Option<Token>,
        sink: &mut impl Sink<Held = H>,
    ) -> Sent {
        if !self.window_open(peer) {
            sink.step(Step::WindowClosed);
            return Sent::Refused;
        }
        let to = Route { peer: self.peers[peer].rank, lane };
        let sent = sink.send(self.peers[peer].via, to, header, payload.filter(|span| span.len > 0), lend);
        match sent {
            Sent::Refused => self.link_refused(peer, sink),
            _ => self.packet_sent(peer),
        }
        sent
    }

    #[cold]
    pub(super) fn link_refused(&mut self, peer: PeerId, sink: &mut impl Sink<Held = H>) {
        sink.step(Step::Parked);
        self.refused.insert(self.peers[peer].rank);
    }

    /// Sends a packet with no payload, on the first lane.
    pub(super) fn control(&mut self, peer: PeerId, packet: Packet, sink: &mut impl Sink<Held = H>) {
        self.issue(peer, Order::Control(0, packet), sink);
    }

    /// Carries out an order, or parks it behind those that are waiting. If it finishes at once, its transfer's
    /// counts say so, and the caller moves the transfer on.
    pub(super) fn issue(&mut self, peer: PeerId, order: Order, sink: &mut impl Sink<Held = H>) {
        let sent =
            if self.peers[peer].parked.is_empty() { self.attempt(peer, &order, sink) } else { Sent::Refused };
        match sent {
            Sent::Refused => self.peers[peer].parked.push_back(order),
            Sent::Done => self.order_done(peer, &order, sink),
            Sent::Later => {}
        }
    }

    fn attempt(&mut self, peer: PeerId, order: &Order, sink: &mut impl Sink<Held = H>) -> Sent {
        const LIVES: &str = "a transfer outlives its orders";
        const REGISTERED: &str = "gets and puts are ordered only on registered memory";
        let (via, to) = (self.peers[peer].via, Route { peer: self.peers[peer].rank, lane: 0 });
        let sent = match *order {
            Order::Control(lane, packet) => {
                return self.transmit(peer, lane, &packet.encode(), None, None, sink);
            }
            Order::Data(lane, packet, piece) => {
                let payload =
                    self.peers[peer].sends.get(piece.id).expect(LIVES).data.part(piece.offset, piece.len);
                let lend = self.lends(peer, piece.len).then(|| token(Errand::Data, piece));
                let sent = self.transmit(peer, lane, &packet.encode(), Some(payload), lend, sink);
                if sent == Sent::Later {
                    sink.step(Step::InPlace);
                    self.peers[peer].sends.get_mut(piece.id).expect(LIVES).lent += 1;
                }
                return sent;
            }
            Order::Put(piece, into) => {
                let send = self.peers[peer].sends.get(piece.id).expect(LIVES);
                let from = send.data.part(piece.offset, piece.len);
                sink.put(via, to, from, send.key.expect(REGISTERED), into, token(Errand::Put, piece))
            }
            Order::Get(piece, from) => {
                let receive = self.peers[peer].receives.get(piece.id).expect(LIVES);
                let into = receive.into.part(piece.offset, piece.len);
                sink.get(
                    via,
                    to,
                    into,
                    receive.direct.expect(REGISTERED).key,
                    from,
                    token(Errand::Get, piece),
                )
            }
        };
        if sent == Sent::Refused {
            self.link_refused(peer, sink);
        }
        sent
    }

    fn order_done(&mut self, peer: PeerId, order: &Order, sink: &mut impl Sink<Held = H>) {
        let counted = match *order {
            Order::Control(..) => Some(()),
            Order::Data(_, _, piece) => self.data_done(peer, piece.id),
            Order::Put(piece, _) => self.put_done(peer, piece.id, piece.len, sink),
            Order::Get(piece, _) => self.get_done(peer, piece.id, piece.len, sink),
        };
        counted.expect("a transfer counts its orders");
    }

    pub(super) fn link_finished(
        &mut self,
        peer: PeerId,
        token: Token,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<(), Fault> {
        let (errand, id, len) = (token.0 & 3, (token.0 >> 2) as u32 % TRANSFERS_MAX, token.0 >> 26);
        let counted = if errand == Errand::Get as u64 {
            self.get_done(peer, id, len, sink).map(|()| self.pump_receive(peer, id, sink))
        } else if errand == Errand::Put as u64 {
            self.put_done(peer, id, len, sink).map(|()| self.pump_send(peer, id, sink))
        } else {
            self.returned(peer, id).map(|()| self.pump_send(peer, id, sink))
        };
        counted.ok_or_else(|| Fault::senseless("a link's completion", self.peers[peer].rank))
    }

    /// Carries out a peer's parked orders, oldest first, until one must wait again.
    pub(super) fn flush(&mut self, peer: PeerId, sink: &mut impl Sink<Held = H>) {
        while let Some(&order) = self.peers[peer].parked.front() {
            let sent = self.attempt(peer, &order, sink);
            if sent == Sent::Refused {
                return;
            }
            self.peers[peer].parked.pop_front();
            if sent == Sent::Done {
                self.order_done(peer, &order, sink);
                match order {
                    Order::Control(..) => {}
                    Order::Data(_, _, piece) | Order::Put(piece, _) => self.pump_send(peer, piece.id, sink),
                    Order::Get(piece, _) => self.pump_receive(peer, piece.id, sink),
                }
            }
        }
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
            self.grant(peer, sink);
            self.flush(peer, sink);
        }
        self.after_step(sink)
    }
}
