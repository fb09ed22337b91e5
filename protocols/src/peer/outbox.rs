//! Orders for a link, and the queue in which they are parked while the link or flow control refuses them.

use super::layer::{Invariants, Layer, require};
use crate::link::{Remote, Token};
use crate::packet::TransferId;
use crate::profile::LinkProfile;
use rendez_model::{Reader, State, Writer};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::collections::VecDeque;

/// A range of a transfer's bytes. An order names the transfer and not its buffer, which buffering may replace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Piece {
    pub id: TransferId,
    pub offset: u64,
    pub len: u64,
}

/// Something for a link to do. `P` is a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order<P> {
    /// Send a packet with no payload.
    Control { lane: u8, packet: P },
    /// Send a packet with a piece of a send as its payload.
    Data { lane: u8, packet: P, piece: Piece },
    /// Put a piece of a send.
    Put { piece: Piece, into: Remote },
    /// Get a piece of a receive.
    Get { piece: Piece, from: Remote },
}

impl<P> Order<P> {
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Send = 1,
    Put = 2,
    Get = 3,
}

/// An operation that a link has accepted: as much of it as its [`Token`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Accepted {
    pub operation: Operation,
    pub id: TransferId,
    pub len: u64,
}

/// A token has room for so many transfers to one peer.
pub const TRANSFERS_MAX: u32 = 1 << 24;

impl Accepted {
    #[inline]
    pub fn new(operation: Operation, piece: Piece) -> Accepted {
        Accepted { operation, id: piece.id, len: piece.len }
    }

    #[inline]
    pub fn token(self) -> Token {
        Token(self.operation as u64 + (u64::from(self.id) << 2) + (self.len << 26))
    }

    #[inline]
    pub fn from_token(Token(bits): Token) -> Option<Accepted> {
        let operation =
            [None, Some(Operation::Send), Some(Operation::Put), Some(Operation::Get)][bits as usize & 3]?;
        Some(Accepted { operation, id: (bits >> 2) as u32 % TRANSFERS_MAX, len: bits >> 26 })
    }
}

/// The orders that have not been accepted yet, oldest first. A new order may go to the link only if there are
/// none, which keeps each lane in order.
pub struct Outbox<P> {
    parked: VecDeque<Order<P>>,
}

impl<P> Default for Outbox<P> {
    fn default() -> Self {
        Outbox { parked: VecDeque::new() }
    }
}

impl<P> Outbox<P> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.parked.is_empty()
    }

    pub fn len(&self) -> usize {
        self.parked.len()
    }

    pub fn park(&mut self, order: Order<P>) {
        self.parked.push_back(order);
    }

    #[inline]
    pub fn oldest(&self) -> Option<&Order<P>> {
        self.parked.front()
    }

    /// The link has accepted the oldest order.
    pub fn on_accepted(&mut self) {
        self.parked.pop_front();
    }

    pub fn iter(&self) -> impl Iterator<Item = &Order<P>> {
        self.parked.iter()
    }
}

impl<P: Serialize + DeserializeOwned> Layer for Outbox<P> {
    #[inline]
    fn is_initial(&self) -> bool {
        self.is_empty()
    }

    fn reset(&mut self) {
        self.parked.clear();
    }

    fn check(&self, link: &LinkProfile) -> Invariants {
        let lanes = link.rails + u8::from(link.promote_after != 0);
        let has_lane = |order: &Order<P>| match *order {
            Order::Control { lane, .. } | Order::Data { lane, .. } => lane < lanes,
            Order::Put { .. } | Order::Get { .. } => true,
        };
        require(self.iter().all(has_lane), "a parked packet's lane exists")
    }
}

impl<P: Serialize + DeserializeOwned> State for Outbox<P> {
    fn encode(&self, out: &mut Writer) {
        out.put(&self.parked);
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.parked = from.get();
    }
}
