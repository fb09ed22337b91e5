//! Flow control: credits that bound a receiver's unexpected bytes, a window of receive descriptors, and the
//! handshake that opens a connection.
//!
//! A sender with no credit for bytes falls back to rendezvous, because holding an envelope back could
//! deadlock a correct program. A sender with no descriptor or no connection does wait: any poll by the receiver
//! ends that.

use super::layer::{Invariants, Layer, ProtocolError, require};
use crate::packet::{FlowPacket, Wire};
use crate::profile::LinkProfile;
use rendez_derive::State;

/// A scheme of flow control between this rank and one peer, in both directions.
///
/// It sends nothing itself, but says which packet is [due](FlowControl::due). Such a packet is not subject to flow
/// control, and passes every parked order, which may be waiting for its answer. Only `may_send`, `on_packet`, `due`
/// and `on_sent` are required.
pub trait FlowControl: Layer {
    /// What the two ends tell each other.
    type Packet: Wire;

    /// Whether another layer's packet may leave now. If not, it is parked until the answer changes.
    fn may_send(&self, link: &LinkProfile) -> bool;

    /// A packet was parked because of that answer. This may be said more than once of one packet.
    fn on_held_back(&mut self, _link: &LinkProfile) {}

    /// A word to add to another layer's packet that is about to leave; 0 adds nothing.
    fn piggyback(&self, _link: &LinkProfile) -> u64 {
        0
    }

    /// The link accepted another layer's packet, with that word.
    fn on_transmitted(&mut self, _link: &LinkProfile, _piggyback: u64) {}

    /// Another layer's packet has arrived with a word other than 0, and is about to be handled.
    fn on_piggyback(&mut self, _link: &LinkProfile, _piggyback: u64) -> Result<(), ProtocolError> {
        Err(ProtocolError)
    }

    /// This rank has handled another layer's packet from the peer.
    fn on_handled(&mut self, _link: &LinkProfile) {}

    /// The packet that the scheme wants sent now. It is asked after every step, until it has none.
    fn due(&self, link: &LinkProfile) -> Option<Self::Packet>;

    /// The link accepted the packet that was due.
    fn on_sent(&mut self, link: &LinkProfile, packet: Self::Packet);

    /// One of the scheme's own packets arrived.
    fn on_packet(&mut self, link: &LinkProfile, packet: Self::Packet) -> Result<(), ProtocolError>;

    /// The [timer](Layer::timer) has run out.
    fn on_timer(&mut self, _link: &LinkProfile) {}

    /// Whether a message of this size may go eagerly. If not, it goes by rendezvous.
    fn has_credit(&self, _link: &LinkProfile, _size: u64) -> bool {
        true
    }

    /// This rank sends a message eagerly.
    fn on_eager_sent(&mut self, _link: &LinkProfile, _size: u64) {}

    /// An eager message from the peer has been received, and so has left this rank's buffers.
    fn on_eager_consumed(&mut self, _link: &LinkProfile, _size: u64) {}
}

/// The built-in flow control. It stays in its initial state where the profile asks for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, State)]
pub struct Flow {
    /// What this rank sent, and the peer has not yet granted back.
    spent_bytes: u64,
    spent_packets: u32,
    /// What the peer sent, this rank has dealt with, and has not yet granted back.
    owed_bytes: u64,
    owed_packets: u32,
    connection: Connection,
}

/// Each end sends one CONNECT, whichever starts, and may send other packets once it has the other's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, State)]
enum Connection {
    #[default]
    Closed,
    /// A packet waits for the connection, and this end's CONNECT is due.
    Wanted,
    /// This end's CONNECT has left, and the peer's has not come.
    Requested,
    /// The peer's CONNECT has come, and this end's is due.
    Accepting,
    Open,
}

/// The credit that an eager message of this size takes: none without credits, and otherwise at least one byte.
#[inline(always)]
fn credit_for(link: &LinkProfile, size: u64) -> u64 {
    if link.credits == 0 { 0 } else { (size + link.header_size).max(1) }
}

impl Flow {
    /// The state in words. Limits that the link does not have are left out.
    pub(crate) fn describe(&self, link: &LinkProfile) -> String {
        let Flow { spent_bytes, spent_packets, owed_bytes, owed_packets, connection } = *self;
        let connection = match connection {
            Connection::Closed | Connection::Wanted => "no connection yet",
            Connection::Requested => "a connection requested, and not yet accepted",
            Connection::Accepting => "a connection being accepted",
            Connection::Open => "connected",
        };
        let parts = [
            link.connect_handshake.then(|| connection.to_owned()),
            (link.credits > 0).then(|| format!("{spent_bytes} of {} bytes of credits spent", link.credits)),
            (link.window > 0)
                .then(|| format!("{spent_packets} of {} packets of the window used", link.window)),
            (owed_bytes > 0).then(|| format!("credit for {owed_bytes} bytes still to be returned")),
            (owed_packets > 0).then(|| format!("{owed_packets} of the peer's window still to be returned")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    /// Whether a connection has been asked for, and is not open yet.
    pub(crate) fn is_connecting(&self) -> bool {
        !matches!(self.connection, Connection::Closed | Connection::Open)
    }

    #[inline(always)]
    pub(crate) fn owes_many_bytes(&self, link: &LinkProfile) -> bool {
        self.owed_bytes > link.credits / 2
    }

    /// Credit is returned once over half of either limit is owed.
    #[inline(always)]
    pub(crate) fn owes_grant(&self, link: &LinkProfile) -> bool {
        self.owes_many_bytes(link) || self.owed_packets > link.window / 2
    }
}

impl FlowControl for Flow {
    type Packet = FlowPacket;

    #[inline(always)]
    fn has_credit(&self, link: &LinkProfile, size: u64) -> bool {
        self.spent_bytes + credit_for(link, size) <= link.credits
    }

    #[inline(always)]
    fn on_eager_sent(&mut self, link: &LinkProfile, size: u64) {
        self.spent_bytes += credit_for(link, size);
    }

    #[inline(always)]
    fn on_eager_consumed(&mut self, link: &LinkProfile, size: u64) {
        self.owed_bytes += credit_for(link, size);
    }

    #[inline(always)]
    fn may_send(&self, link: &LinkProfile) -> bool {
        (!link.connect_handshake || self.connection == Connection::Open)
            && (link.window == 0 || self.spent_packets < link.window)
    }

    fn on_held_back(&mut self, link: &LinkProfile) {
        if link.connect_handshake && self.connection == Connection::Closed {
            self.connection = Connection::Wanted;
        }
    }

    #[inline(always)]
    fn on_transmitted(&mut self, link: &LinkProfile, _: u64) {
        self.spent_packets += u32::from(link.window != 0);
    }

    #[inline(always)]
    fn on_handled(&mut self, link: &LinkProfile) {
        self.owed_packets += u32::from(link.window != 0);
    }

    fn on_packet(&mut self, link: &LinkProfile, packet: FlowPacket) -> Result<(), ProtocolError> {
        match (packet, self.connection) {
            (FlowPacket::Grant { bytes, packets }, _) => {
                self.spent_bytes = self.spent_bytes.checked_sub(bytes).ok_or(ProtocolError)?;
                self.spent_packets = self.spent_packets.checked_sub(packets).ok_or(ProtocolError)?;
            }
            (FlowPacket::Connect, Connection::Closed | Connection::Wanted) if link.connect_handshake => {
                self.connection = Connection::Accepting;
            }
            (FlowPacket::Connect, Connection::Requested) => self.connection = Connection::Open,
            (FlowPacket::Connect, _) => return Err(ProtocolError),
        }
        Ok(())
    }

    #[inline]
    fn due(&self, link: &LinkProfile) -> Option<FlowPacket> {
        if matches!(self.connection, Connection::Wanted | Connection::Accepting) {
            return Some(FlowPacket::Connect);
        }
        self.owes_grant(link)
            .then_some(FlowPacket::Grant { bytes: self.owed_bytes, packets: self.owed_packets })
    }

    #[inline]
    fn on_sent(&mut self, _: &LinkProfile, packet: FlowPacket) {
        match packet {
            FlowPacket::Grant { .. } => (self.owed_bytes, self.owed_packets) = (0, 0),
            FlowPacket::Connect => {
                let answers = self.connection == Connection::Accepting;
                self.connection = if answers { Connection::Open } else { Connection::Requested };
            }
        }
    }
}

impl Layer for Flow {
    #[inline]
    fn check(&self, link: &LinkProfile) -> Invariants {
        require(self.spent_packets <= link.window, "no more packets are in flight than the window allows")?;
        require(link.window != 0 || self.owed_packets == 0, "packets are counted only under a window")?;
        require(
            link.credits != 0 || (self.spent_bytes, self.owed_bytes) == (0, 0),
            "bytes are counted only under credits",
        )?;
        if link.connect_handshake {
            let unused = self.spent_packets == 0;
            require(
                unused || self.connection == Connection::Open,
                "no packet leaves before the connection is open",
            )
        } else {
            require(self.connection == Connection::Closed, "only a link with a handshake has connections")
        }
    }
}
