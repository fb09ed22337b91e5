//! What the link keeps for one peer: the order of its packets, and the window that bounds them.
//!
//! A provider matches one sender's messages in order, but may complete them in any, and keeps those that no receive
//! has taken out of sight. So packets are numbered, and the receiver hands them on by their numbers. The window keeps
//! those numbers unambiguous, and bounds the memory that a peer can occupy at the provider and here.

use super::abi::Address;
use super::endpoint::Tagging;
use super::offers::OfferId;
use super::wire::SEQUENCE_END;
use crate::Region;
use crate::runtime::Block;
use rendez_protocols::link::{Header, Key, Token};
use std::collections::VecDeque;

/// How much may have been sent to a peer and not yet polled there, in the units of [`cost`].
pub(super) const WINDOW: u32 = SEQUENCE_END / 2;
/// A receiver returns credit once it owes this much. The rest of the window holds the longest packet.
const CREDIT_MIN: u32 = WINDOW / 4;

/// A packet takes one unit of the window, and one more for each 4 KiB.
fn cost(payload_len: usize) -> u32 {
    1 + (payload_len >> 12) as u32
}

/// Why a message's memory stays valid until the provider is done with it.
#[derive(Debug)]
pub(super) enum Source {
    /// It is the link's copy of a packet or a request.
    Copy(Block),
    /// It is the link's own answer, such as credit, which nobody misses if the peer has gone.
    Answer(Block),
    /// It is lent until this token finishes.
    Lent(Token),
    /// It is registered under this key.
    Registered(Key),
}

/// A message that the provider has not accepted yet.
#[derive(Debug)]
pub(super) struct Outgoing {
    pub bytes: Region,
    pub tagging: Option<Tagging>,
    pub source: Source,
}

/// How a packet's payload came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Path {
    /// In a frame, which the provider does not match.
    Frame,
    /// In a tagged message that no offer took.
    Unexpected,
    /// In a tagged message that took this offer.
    Took(OfferId),
}

/// A payload that has arrived.
#[derive(Debug)]
pub(super) struct Payload {
    pub len: usize,
    /// Where it is: all of it, or as much as its offer's buffer holds.
    pub bytes: Region,
    /// The memory of `bytes`, unless that is an offer's buffer.
    pub block: Option<Block>,
    pub path: Path,
}

/// A packet of which either part, or neither, may have arrived.
#[derive(Debug, Default)]
pub(super) struct Incoming {
    pub header: Option<Header>,
    pub payload: Option<Payload>,
}

#[derive(Debug, Default)]
pub(super) struct Peer {
    pub address: Option<Address>,
    /// Whether it has said that it has this rank's address.
    pub has_greeted: bool,
    /// Whether it needs nothing more of this rank: it is leaving, or has said that this rank may.
    pub is_done: bool,
    /// Messages that wait for room at the provider, or for its connection, oldest first.
    pub backlog: VecDeque<Outgoing>,
    next_sent: u32,
    /// The part of the window that is in use.
    spent: u32,
    /// The packets from `next_polled` up to the latest that has been heard of.
    incoming: VecDeque<Incoming>,
    next_polled: u32,
    /// The part of the peer's window that has been polled, and not returned.
    owed: u32,
}

impl Peer {
    /// The number of a new packet, if the window has room for it.
    #[inline]
    pub fn admit(&mut self, payload_len: usize) -> Option<u32> {
        let (spent, sequence) = (self.spent + cost(payload_len), self.next_sent);
        (spent <= WINDOW).then(|| {
            (self.spent, self.next_sent) = (spent, (sequence + 1) % SEQUENCE_END);
            sequence
        })
    }

    pub fn on_credit(&mut self, units: u32) -> Result<(), &'static str> {
        self.spent = self.spent.checked_sub(units).ok_or("returned more credit than it was owed")?;
        Ok(())
    }

    /// Stores the parts of the packet with this number that have just arrived.
    #[inline]
    pub fn on_arrival(&mut self, sequence: u32, parts: Incoming) -> Result<(), &'static str> {
        let place = (sequence.wrapping_sub(self.next_polled) % SEQUENCE_END) as usize;
        if place >= WINDOW as usize {
            return Err("sent a packet outside its window");
        } else if place >= self.incoming.len() {
            self.incoming.resize_with(place + 1, Incoming::default);
        }
        let Incoming { header, payload } = &mut self.incoming[place];
        if header.is_some() && parts.header.is_some() || payload.is_some() && parts.payload.is_some() {
            return Err("sent a packet twice");
        }
        (*header, *payload) = (header.or(parts.header), payload.take().or(parts.payload));
        Ok(())
    }

    /// The number of the next packet to the peer, unless it has certainly polled all the earlier ones.
    pub fn next_unless_all_polled(&self) -> Option<u32> {
        (self.spent > 0).then_some(self.next_sent)
    }

    /// Whether the whole of every packet before this number has arrived.
    pub fn has_all_before(&self, sequence: u32) -> bool {
        let count = (sequence.wrapping_sub(self.next_polled) % SEQUENCE_END) as usize;
        self.incoming.iter().filter(|it| it.header.is_some() && it.payload.is_some()).count() >= count
    }

    /// Whether any part of a packet is waiting to be polled.
    #[inline]
    pub fn has_incoming(&self) -> bool {
        !self.incoming.is_empty()
    }

    /// The next packet, if all of it has arrived.
    #[inline]
    pub fn next(&self) -> Option<(&Header, &Payload)> {
        let Incoming { header, payload } = self.incoming.front()?;
        header.as_ref().zip(payload.as_ref())
    }

    /// Removes the packet that [`Self::next`] showed. Returns its payload, and the credit that is now due.
    #[inline]
    pub fn take_next(&mut self) -> (Payload, Option<u32>) {
        let payload =
            self.incoming.pop_front().and_then(|it| it.payload).expect("the next packet has arrived");
        self.next_polled = (self.next_polled + 1) % SEQUENCE_END;
        self.owed += cost(payload.len);
        (payload, (self.owed >= CREDIT_MIN).then(|| std::mem::take(&mut self.owed)))
    }
}
