//! Flow control: credits that bound a receiver's unexpected bytes, a window of receive descriptors, and the
//! handshake that opens a connection.
//!
//! A sender with no credit for bytes falls back to rendezvous, because holding an envelope back could
//! deadlock a correct program. A sender with no descriptor or no connection does wait: any poll by the receiver
//! ends that.

use super::layer::{Invariants, Layer, ProtocolError, require};
use crate::Step;
use crate::packet::{FlowPacket, Wire};
use crate::profile::LinkProfile;
use rendez_model::{Reader, State, Writer};
use serde::{Deserialize, Serialize};

/// A scheme of flow control between this rank and one peer, in both directions.
///
/// It sends nothing itself. A handler that returns `true` has made a packet [due](FlowControl::due). Such a packet
/// is not subject to flow control, and passes every parked order, which may be waiting for its answer.
pub trait FlowControl: Layer {
    /// What the two ends tell each other.
    type Packet: Wire;

    /// Whether [`on_handled`](FlowControl::on_handled) must be called on this link.
    fn counts_packets(link: &LinkProfile) -> bool;

    /// Whether a message of this size may go eagerly.
    fn has_credit(&self, _link: &LinkProfile, _size: u64) -> bool {
        true
    }

    /// This rank sends a message eagerly.
    fn on_eager_sent(&mut self, _link: &LinkProfile, _size: u64) {}

    /// An eager message from the peer has left this rank's buffers.
    fn on_eager_consumed(&mut self, _link: &LinkProfile, _size: u64) -> bool {
        false
    }

    /// Why no packet may leave now, if none may. The scheme must then be waiting for one of its own packets.
    fn holds_back(&self, link: &LinkProfile) -> Option<Step>;

    /// A packet was held back.
    fn on_held_back(&mut self, _link: &LinkProfile) -> bool {
        false
    }

    /// The link accepted another layer's packet.
    fn on_transmitted(&mut self, link: &LinkProfile);

    /// This rank handled another layer's packet from the peer.
    fn on_handled(&mut self, link: &LinkProfile) -> bool;

    /// One of the scheme's own packets arrived. Parked orders are tried again afterwards.
    fn on_packet(&mut self, link: &LinkProfile, packet: Self::Packet) -> Result<bool, ProtocolError>;

    /// The packet that the scheme wants sent now.
    fn due(&self, link: &LinkProfile) -> Option<Self::Packet>;

    /// The link accepted the packet that was due. Returns the step to report.
    fn on_sent(&mut self, packet: Self::Packet) -> Option<Step>;
}

/// The built-in flow control. It stays in its initial state where the profile asks for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
    #[inline(always)]
    fn owes_many_bytes(&self, link: &LinkProfile) -> bool {
        self.owed_bytes > link.credits / 2
    }

    /// Credit is returned once over half of either limit is owed.
    #[inline(always)]
    fn owes_grant(&self, link: &LinkProfile) -> bool {
        self.owes_many_bytes(link) || self.owed_packets > link.window / 2
    }
}

impl FlowControl for Flow {
    type Packet = FlowPacket;

    #[inline(always)]
    fn counts_packets(link: &LinkProfile) -> bool {
        link.window != 0
    }

    #[inline(always)]
    fn has_credit(&self, link: &LinkProfile, size: u64) -> bool {
        self.spent_bytes + credit_for(link, size) <= link.credits
    }

    #[inline(always)]
    fn on_eager_sent(&mut self, link: &LinkProfile, size: u64) {
        self.spent_bytes += credit_for(link, size);
    }

    #[inline(always)]
    fn on_eager_consumed(&mut self, link: &LinkProfile, size: u64) -> bool {
        self.owed_bytes += credit_for(link, size);
        self.owes_many_bytes(link)
    }

    #[inline(always)]
    fn holds_back(&self, link: &LinkProfile) -> Option<Step> {
        if link.connect_handshake && self.connection != Connection::Open {
            Some(Step::Connecting)
        } else {
            (link.window != 0 && self.spent_packets >= link.window).then_some(Step::WindowClosed)
        }
    }

    fn on_held_back(&mut self, link: &LinkProfile) -> bool {
        let first = link.connect_handshake && self.connection == Connection::Closed;
        if first {
            self.connection = Connection::Wanted;
        }
        first
    }

    #[inline(always)]
    fn on_transmitted(&mut self, link: &LinkProfile) {
        self.spent_packets += u32::from(link.window != 0);
    }

    #[inline(always)]
    fn on_handled(&mut self, link: &LinkProfile) -> bool {
        self.owed_packets += 1;
        self.owes_grant(link)
    }

    fn on_packet(&mut self, link: &LinkProfile, packet: FlowPacket) -> Result<bool, ProtocolError> {
        match (packet, self.connection) {
            (FlowPacket::Grant { bytes, packets }, _) => {
                self.spent_bytes = self.spent_bytes.checked_sub(bytes).ok_or(ProtocolError)?;
                self.spent_packets = self.spent_packets.checked_sub(packets).ok_or(ProtocolError)?;
                Ok(false)
            }
            (FlowPacket::Connect, Connection::Closed | Connection::Wanted) if link.connect_handshake => {
                self.connection = Connection::Accepting;
                Ok(true)
            }
            (FlowPacket::Connect, Connection::Requested) => {
                self.connection = Connection::Open;
                Ok(false)
            }
            (FlowPacket::Connect, _) => Err(ProtocolError),
        }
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
    fn on_sent(&mut self, packet: FlowPacket) -> Option<Step> {
        match packet {
            FlowPacket::Grant { .. } => {
                (self.owed_bytes, self.owed_packets) = (0, 0);
                Some(Step::Grant)
            }
            FlowPacket::Connect => {
                let answers = self.connection == Connection::Accepting;
                self.connection = if answers { Connection::Open } else { Connection::Requested };
                None
            }
        }
    }
}

impl Layer for Flow {
    #[inline]
    fn is_initial(&self) -> bool {
        *self == Flow::default()
    }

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

impl State for Flow {
    fn encode(&self, out: &mut Writer) {
        out.put(self);
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        *self = from.get();
    }
}
