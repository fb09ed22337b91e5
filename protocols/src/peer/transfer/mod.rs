//! The transfer layer: how a message's bytes move between two ranks.
//!
//! `interface` has the traits. The built-in protocols are here, with the sender's side in `sender` and the
//! receiver's in `receiver`; `docs/protocols.md` lists their packets.

mod interface;
mod receiver;
mod sender;

pub use interface::*;

use super::layer::{Invariants, Layer, ProtocolError};
use super::outbox::{Accepted, Operation, Piece};
use crate::link::Sent;
use crate::matching::Owner;
use crate::packet::{TransferId, TransferPacket};
use crate::profile::LinkProfile;
use receiver::Receives;
use rendez_model::{Reader, State, Writer};
use sender::Sends;

/// The context of the built-in protocols.
trait Cx: TransferContext<TransferPacket> {}

impl<C: TransferContext<TransferPacket>> Cx for C {}

/// The built-in protocols: eager, rendezvous by fragments, get, put, and get and put together.
#[derive(Debug, Default, PartialEq)]
pub struct Transfers {
    sends: Sends,
    receives: Receives,
}

impl Transfers {
    /// How many sends and receives are under way.
    pub(crate) fn unfinished(&self) -> usize {
        self.sends.0.len() + self.receives.0.len()
    }

    /// Whether a receive of this owner is under way.
    pub(crate) fn is_receiving_for(&self, owner: Owner) -> bool {
        self.receives.0.iter().any(|(_, receive)| receive.owner == owner)
    }

    #[inline]
    pub(crate) fn is_initial(&self) -> bool {
        self.sends.0.is_empty() && self.receives.0.is_empty()
    }

    /// Returns to the initial state, and keeps the allocations.
    #[inline]
    pub(crate) fn reset(&mut self) {
        self.sends.0.clear();
        self.receives.0.clear();
    }
}

impl Transfer for Transfers {
    type Packet = TransferPacket;

    #[inline(always)]
    fn start_send(&mut self, send: &SendRequest, cx: &mut impl TransferContext<TransferPacket>) -> Started {
        self.sends.start(send, cx)
    }

    fn may_release(&self, id: TransferId) -> bool {
        self.sends.may_release(id)
    }

    fn release(&mut self, id: TransferId, cx: &mut impl TransferContext<TransferPacket>) {
        self.sends.stage(id, cx);
    }

    fn may_cancel(&self, id: TransferId) -> bool {
        self.sends.may_cancel(id)
    }

    fn cancel(&mut self, id: TransferId, cx: &mut impl TransferContext<TransferPacket>) {
        self.sends.cancel(id, cx);
    }

    #[inline]
    fn acknowledge(&mut self, send: TransferId, cx: &mut impl TransferContext<TransferPacket>) {
        cx.send_control(TransferPacket::FragmentAck { send });
    }

    #[inline]
    fn on_match(&mut self, matched: Matched, cx: &mut impl TransferContext<TransferPacket>) {
        self.receives.start(matched, cx);
    }

    fn on_revoked(&mut self, send: TransferId, cx: &mut impl TransferContext<TransferPacket>) {
        cx.send_control(TransferPacket::Cancelled { send });
    }

    #[inline(always)]
    fn on_packet(
        &mut self,
        packet: TransferPacket,
        payload_len: u64,
        cx: &mut impl TransferContext<TransferPacket>,
    ) -> Result<(), ProtocolError> {
        let Transfers { sends, receives } = self;
        let handled = match packet {
            TransferPacket::Cancelled { send } => sends.on_cancelled(send, cx),
            TransferPacket::Ack { send, recv, end } => sends.on_ack(send, recv, end, cx),
            TransferPacket::FragmentAck { send } => sends.on_fragment_ack(send, cx),
            TransferPacket::Put { send, recv, offset, len, into } => {
                sends.on_put(Piece { id: send, offset, len }, recv, into, cx)
            }
            TransferPacket::Taken { send, len } => sends.on_taken(send, len, cx),
            TransferPacket::Fragment { recv, offset } => {
                receives.on_fragment(Piece { id: recv, offset, len: payload_len }, cx)
            }
            TransferPacket::Placed { recv, len } => receives.on_placed(recv, len, cx),
        };
        handled.ok_or(ProtocolError)
    }

    fn memory(&self, operation: Operation, piece: Piece) -> Option<Memory> {
        match operation {
            Operation::Send | Operation::Put => self.sends.memory(piece),
            Operation::Get => self.receives.memory(piece),
        }
    }

    fn on_accepted(&mut self, accepted: Accepted, sent: Sent, cx: &mut impl TransferContext<TransferPacket>) {
        match accepted.operation {
            Operation::Send | Operation::Put => self.sends.on_accepted(accepted, sent, cx),
            Operation::Get => self.receives.on_accepted(accepted, sent, cx),
        }
    }

    #[inline]
    fn on_finished(
        &mut self,
        finished: Accepted,
        cx: &mut impl TransferContext<TransferPacket>,
    ) -> Result<(), ProtocolError> {
        let handled = match finished.operation {
            Operation::Send | Operation::Put => self.sends.on_finished(finished, cx),
            Operation::Get => self.receives.on_finished(finished, cx),
        };
        handled.ok_or(ProtocolError)
    }
}

impl Layer for Transfers {
    #[inline]
    fn check(&self, link: &LinkProfile) -> Invariants {
        self.sends.0.iter().try_for_each(|(_, send)| send.check(link))?;
        self.receives.0.iter().try_for_each(|(_, receive)| receive.check(link))
    }
}

impl State for Transfers {
    fn encode(&self, out: &mut Writer) {
        self.sends.0.encode(out);
        self.receives.0.encode(out);
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.sends.0.decode(from);
        self.receives.0.decode(from);
    }
}
