//! Orders for a link, and the queue in which they are parked while the link or flow control refuses them.

use super::layer::{Invariants, require};
use crate::link::{Remote, Token};
use crate::packet::{Packet, TransferId};
use crate::profile::LinkProfile;
use crate::{Rights, Span};
use rendez_model::{Reader, State, Writer};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// A range of a transfer's bytes. An order names the transfer and not its buffer, which buffering may replace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Piece {
    /// The transfer, as this rank numbers it.
    pub id: TransferId,
    /// The first byte.
    pub offset: u64,
    /// How many bytes.
    pub len: u64,
}

impl Piece {
    /// The `id` of an order whose fate its protocol does not want to hear of. A transfer's own number is lower.
    pub(crate) const UNTRACKED: TransferId = TRANSFERS_MAX - 1;

    pub(crate) fn untracked(span: Span) -> Piece {
        Piece { id: Piece::UNTRACKED, offset: span.offset, len: span.len }
    }
}

/// Something for a link to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// Send a packet with no payload.
    Control { lane: u8, packet: Packet },
    /// Send a packet with a piece of a send as its payload.
    Data { lane: u8, packet: Packet, piece: Piece },
    /// Put a piece of a send.
    Put { piece: Piece, into: Remote },
    /// Get a piece of a receive.
    Get { piece: Piece, from: Remote },
}

impl Order {
    /// What it does with a transfer's memory, if anything.
    #[inline]
    pub fn operation(&self) -> Option<(Operation, Piece)> {
        match *self {
            Order::Control { .. } => None,
            Order::Data { piece, .. } => Some((Operation::Send, piece)),
            Order::Put { piece, .. } => Some((Operation::Put, piece)),
            Order::Get { piece, .. } => Some((Operation::Get, piece)),
        }
    }
}

/// What a link does with a transfer's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    /// It sends it as a packet's payload.
    Send = 1,
    /// It writes it into the peer's memory.
    Put = 2,
    /// It fills it from the peer's memory.
    Get = 3,
}

impl Operation {
    /// What it does with this rank's memory.
    pub(crate) fn needs(self) -> Rights {
        if self == Operation::Get { Rights::Write } else { Rights::Read }
    }
}

/// An operation that a link has accepted: as much of it as its [`Token`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Accepted {
    /// What the link does.
    pub operation: Operation,
    /// The transfer of its [`Piece`].
    pub id: TransferId,
    /// The length of that piece.
    pub len: u64,
}

/// A token has room for so many transfers to one peer.
pub const TRANSFERS_MAX: u32 = 1 << 24;

impl Accepted {
    #[inline]
    pub(crate) fn new(operation: Operation, piece: Piece) -> Accepted {
        Accepted { operation, id: piece.id, len: piece.len }
    }

    #[inline]
    pub(crate) fn token(self) -> Token {
        Token(self.operation as u64 + (u64::from(self.id) << 2) + (self.len << 26))
    }

    #[inline]
    pub(crate) fn from_token(Token(bits): Token) -> Option<Accepted> {
        let operation =
            [None, Some(Operation::Send), Some(Operation::Put), Some(Operation::Get)][bits as usize & 3]?;
        Some(Accepted { operation, id: (bits >> 2) as u32 % TRANSFERS_MAX, len: bits >> 26 })
    }
}

/// The orders that have not been accepted yet, oldest first. A new order may go to the link only if there are
/// none, which keeps each lane in order.
#[derive(Default)]
pub struct Outbox {
    parked: VecDeque<Order>,
}

impl Outbox {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.parked.is_empty()
    }

    pub fn len(&self) -> usize {
        self.parked.len()
    }

    pub fn park(&mut self, order: Order) {
        self.parked.push_back(order);
    }

    #[inline]
    pub fn oldest(&self) -> Option<&Order> {
        self.parked.front()
    }

    /// The link has accepted the oldest order.
    pub fn on_accepted(&mut self) {
        self.parked.pop_front();
    }

    pub fn iter(&self) -> impl Iterator<Item = &Order> {
        self.parked.iter()
    }

    pub fn reset(&mut self) {
        self.parked.clear();
    }

    pub fn check(&self, link: &LinkProfile) -> Invariants {
        let lanes = link.rails + u8::from(link.promote_after != 0);
        let has_lane = |order: &Order| match *order {
            Order::Control { lane, .. } | Order::Data { lane, .. } => lane < lanes,
            Order::Put { .. } | Order::Get { .. } => true,
        };
        require(self.iter().all(has_lane), "a parked packet's lane exists")
    }
}

impl State for Outbox {
    fn encode(&self, out: &mut Writer) {
        out.put(&self.parked);
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.parked = from.get();
    }
}
