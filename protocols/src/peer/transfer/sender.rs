//! The sender's side of the built-in protocols.
//!
//! The `on_` functions return `None` for a packet or a completion that fits no send.

use super::{Completion, Cx, Early, Memory, SendRequest, Started};
use crate::link::{Key, Remote, Sent};
use crate::matching::Owner;
use crate::packet::{Access, Announcement, Head, TransferId, TransferPacket};
use crate::peer::layer::{Invariants, debug_assert_holds, require};
use crate::peer::outbox::{Accepted, Operation, Piece, TRANSFERS_MAX};
use crate::peer::sequence::Position;
use crate::profile::{Acknowledge, LinkProfile, Rendezvous};
use crate::{Buffer, Rights, Span, Step};
use rendez_model::Slots;
use serde::{Deserialize, Serialize};

/// How far a send has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Phase {
    /// The receiver has yet to answer an announcement that carried so many bytes.
    Announced { carried: u64 },
    /// The receiver has yet to answer an announcement that offered it the memory for gets or puts.
    Offered,
    /// Bytes `next..end` are still to go in fragments.
    Streaming { recv: TransferId, next: u64, end: u64, unacknowledged: u32 },
    /// The receiver has yet to get, or to ask for puts of, so many bytes.
    Exposed { recv: TransferId, left: u64 },
    /// The message went eagerly, and the receiver has yet to acknowledge its packet.
    Unacknowledged,
    /// The message went eagerly, and only the link may still need its memory.
    Sent,
    /// The receiver dropped the message unmatched.
    Cancelled,
}

/// A send that outlasted its call.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outgoing {
    /// `None` once the send has completed by being copied.
    owner: Option<Owner>,
    data: Span,
    phase: Phase,
    /// How many of its orders are parked or in the link.
    orders: u32,
    /// How many of those are packets whose payload the link is sending in place.
    lent: u32,
    key: Option<Key>,
    may_release: bool,
    may_cancel: bool,
}

impl Outgoing {
    #[inline]
    fn memory(&self, piece: Piece) -> Memory {
        Memory { span: self.data.part(piece.offset, piece.len), key: self.key }
    }

    /// The memory of a packet's payload. The message is registered first if the link needs that to send in place.
    #[inline]
    fn payload(&mut self, piece: Piece, cx: &mut impl Cx) -> Memory {
        if cx.link().registers_to_send(piece.len) && self.key.is_none() {
            self.key = cx.register(self.data, Rights::Read);
        }
        self.memory(piece)
    }

    /// Counts the answer to one of the send's packets.
    #[inline]
    fn count_packet(&mut self, sent: Sent) {
        self.orders -= u32::from(sent == Sent::Done);
        self.lent += u32::from(sent == Sent::Later);
    }

    /// Tells the receiver that the bytes of a put are in place.
    fn finish_put(&mut self, len: u64, cx: &mut impl Cx) -> Option<()> {
        let Phase::Exposed { recv, .. } = self.phase else { return None };
        self.orders = self.orders.checked_sub(1)?;
        cx.send_control(TransferPacket::Placed { recv, len });
        Some(())
    }

    /// Counts bytes that the receiver has got or asked for. `recv` is the receiver's transfer, if it has named it.
    fn count_exposed(&mut self, recv: Option<TransferId>, len: u64) -> Option<()> {
        let (known, left) = match self.phase {
            Phase::Offered => (0, self.data.len),
            Phase::Exposed { recv, left } => (recv, left),
            _ => return None,
        };
        self.phase = Phase::Exposed { recv: recv.unwrap_or(known), left: left.checked_sub(len)? };
        Some(())
    }

    #[inline]
    fn is_unanswered(&self) -> bool {
        matches!(self.phase, Phase::Announced { .. } | Phase::Offered)
    }

    #[inline]
    fn is_over(&self) -> bool {
        self.orders == 0
            && match self.phase {
                Phase::Streaming { next, end, unacknowledged, .. } => next == end && unacknowledged == 0,
                Phase::Exposed { left, .. } => left == 0,
                Phase::Sent | Phase::Cancelled => true,
                Phase::Announced { .. } | Phase::Offered | Phase::Unacknowledged => false,
            }
    }

    /// Prepares a rendezvous. Returns its announcement, and how many bytes go with that.
    fn announce(&mut self, id: TransferId, cx: &mut impl Cx) -> (Announcement, u64) {
        cx.step(Step::Rendezvous);
        let (size, &LinkProfile { rendezvous, rdma_min, .. }) = (self.data.len, cx.link());
        // Memory that a peer may be reading cannot be swapped for a copy, so a send that may be released hides it.
        if rendezvous != Rendezvous::Copy && size >= rdma_min.max(1) && !self.may_release {
            self.key = cx.register(self.data, Rights::Read);
        }
        if let Some(key) = self.key {
            self.phase = Phase::Offered;
            let readable = Access::Get(Remote { address: cx.address(self.data), key });
            let access = if rendezvous == Rendezvous::Put { Access::Put } else { readable };
            return (Announcement { send: id, size, access }, 0);
        }
        let link = cx.link();
        // With credits, bytes that came with an announcement would be unexpected memory that nothing bounds.
        let room = if link.credits == 0 { link.eager_limit.saturating_sub(link.header_size) } else { 0 };
        let carried = size.min(link.first_fragment).min(room);
        self.phase = Phase::Announced { carried };
        (Announcement { send: id, size, access: Access::Copy }, carried)
    }

    /// Sends the fragments that the pipeline has room for.
    #[inline]
    fn stream(&mut self, id: TransferId, cx: &mut impl Cx) {
        while let Phase::Streaming { recv, ref mut next, end, ref mut unacknowledged } = self.phase
            && *next < end
        {
            let &LinkProfile { fragment_size, pipeline, acknowledge, .. } = cx.link();
            if self.orders.max(*unacknowledged) >= pipeline {
                return cx.step(Step::PipelineFull);
            }
            cx.step(Step::Fragment);
            let piece = Piece { id, offset: *next, len: fragment_size.min(end - *next) };
            *next += piece.len;
            *unacknowledged += u32::from(acknowledge == Acknowledge::Fragment);
            self.orders += 1;
            let memory = self.payload(piece, cx);
            self.count_packet(cx.send_data(
                TransferPacket::Fragment { recv, offset: piece.offset },
                piece,
                memory,
            ));
        }
    }

    #[inline]
    pub fn check(&self, link: &LinkProfile) -> Invariants {
        require(!self.is_over(), "a send that is over is closed")?;
        require(self.lent <= self.orders, "only a send's unfinished orders hold its memory")?;
        require(
            self.owner.is_none() == matches!(self.data.buffer, Buffer::Staged { .. }),
            "a send goes on after its completion if, and only if, it goes on from a copy",
        )?;
        require(
            self.owner.is_some() || !(self.may_release || self.may_cancel),
            "a complete send is neither released nor cancelled",
        )?;
        match self.phase {
            Phase::Announced { carried } => {
                require(carried <= self.data.len, "a head carries part of its message")
            }
            Phase::Offered | Phase::Exposed { .. } => require(
                self.key.is_some() && !self.may_release,
                "memory that the peer may use is registered, and stays where it is",
            ),
            Phase::Streaming { next, end, unacknowledged, .. } => {
                require(next <= end && end <= self.data.len, "fragments stay within their message")?;
                let in_flight = self.orders.max(unacknowledged);
                require(
                    in_flight <= link.pipeline,
                    "no more fragments are in flight than the pipeline holds",
                )?;
                require(
                    next == end || in_flight == link.pipeline,
                    "a fragment waits only for a full pipeline",
                )
            }
            Phase::Unacknowledged | Phase::Sent | Phase::Cancelled => Ok(()),
        }
    }
}

/// How a message starts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Protocol {
    Eager,
    /// Eagerly, but the send waits until the receiver has handled the packet.
    AcknowledgedEager,
    Rendezvous,
}

/// Picks a send's protocol, and spends the credit for it.
#[inline(always)]
fn choose_protocol(send: &SendRequest, cx: &mut impl Cx) -> Protocol {
    let (link, size) = (cx.link(), send.data.len);
    let protocol = match send.early {
        Early::Unlimited if size <= link.fragment_size => Protocol::Eager,
        Early::Never | Early::IfReleased => return Protocol::Rendezvous,
        _ if size >= link.eager_below() => {
            if link.versions_differ_on(size) {
                cx.step(Step::EagerInOtherVersions);
            }
            return Protocol::Rendezvous;
        }
        _ if !cx.has_credit(size) => {
            cx.step(Step::CreditFallback);
            return Protocol::Rendezvous;
        }
        early if early.waits_for_acknowledgement(send.owner, size, link) => Protocol::AcknowledgedEager,
        _ => Protocol::Eager,
    };
    cx.step(Step::Eager);
    cx.spend_credit(size);
    protocol
}

/// The unfinished sends to one peer.
#[derive(Debug, Default, PartialEq)]
pub struct Sends(pub Slots<Outgoing>);

const OPEN: &str = "the send is still open";

impl Sends {
    #[inline(always)]
    pub fn start(&mut self, send: &SendRequest, cx: &mut impl Cx) -> Started {
        let protocol = choose_protocol(send, cx);
        let (position, head) = (cx.next_position(send.overtaking), send.head());
        if protocol == Protocol::Eager && cx.send_whole(position, head, send.data) {
            return Started::Complete;
        }
        self.open(send, protocol, position, head, cx)
    }

    /// Records a send that outlasts its call, and sends its head.
    fn open(
        &mut self,
        send: &SendRequest,
        protocol: Protocol,
        position: Position,
        mut head: Head,
        cx: &mut impl Cx,
    ) -> Started {
        let id = self.0.insert(Outgoing {
            owner: Some(send.owner),
            data: send.data,
            phase: Phase::Sent,
            orders: 1,
            lent: 0,
            key: None,
            may_release: send.early == Early::IfReleased,
            may_cancel: !head.overtaking,
        });
        if id >= TRANSFERS_MAX {
            return Started::TooMany;
        }
        if matches!(send.early, Early::Always | Early::Unlimited) {
            self.stage(id, cx);
        }
        let outgoing = self.0.get_mut(id).expect(OPEN);
        let mut piece = Piece { id, offset: 0, len: send.data.len };
        match protocol {
            Protocol::Eager => {}
            Protocol::AcknowledgedEager => {
                cx.step(Step::EagerAcknowledged);
                (outgoing.phase, head.acknowledge) = (Phase::Unacknowledged, Some(id));
            }
            Protocol::Rendezvous => {
                let (announcement, carried) = outgoing.announce(id, cx);
                (head.rendezvous, piece.len) = (Some(announcement), carried);
            }
        }
        let memory = outgoing.payload(piece, cx);
        outgoing.count_packet(cx.send_head(position, head, piece, memory));
        self.advance(id, cx);
        Started::Transfer(id)
    }

    pub fn may_release(&self, id: TransferId) -> bool {
        self.0.get(id).is_some_and(|send| send.may_release && send.lent == 0)
    }

    /// Completes a send by copying its message. The transfer goes on from the copy.
    pub fn stage(&mut self, id: TransferId, cx: &mut impl Cx) {
        cx.step(Step::Staged);
        let send = self.0.get_mut(id).expect(OPEN);
        if let Some(key) = send.key.take() {
            cx.deregister(key);
        }
        let copy = cx.copy(id, send.data);
        (send.data, send.may_release, send.may_cancel) = (copy, false, false);
        let owner = send.owner.take().expect("a send is staged once");
        cx.complete(Completion::sent(owner));
        debug_assert_holds(|| send.check(cx.link()));
    }

    pub fn may_cancel(&self, id: TransferId) -> bool {
        self.0.get(id).is_some_and(|send| send.may_cancel && send.is_unanswered())
    }

    pub fn cancel(&mut self, id: TransferId, cx: &mut impl Cx) {
        let send = self.0.get_mut(id).expect(OPEN);
        // From here the receiver decides, so the send must not complete on its own.
        (send.may_release, send.may_cancel) = (false, false);
        cx.send_cancel(id);
    }

    pub fn memory(&self, piece: Piece) -> Option<Memory> {
        Some(self.0.get(piece.id)?.memory(piece))
    }

    pub fn on_ack(&mut self, id: TransferId, recv: TransferId, end: u64, cx: &mut impl Cx) -> Option<()> {
        let send = self.0.get_mut(id).filter(|send| end <= send.data.len)?;
        let carried = match send.phase {
            Phase::Announced { carried } => carried,
            Phase::Offered => 0,
            _ => return None,
        };
        send.phase = Phase::Streaming { recv, next: carried.min(end), end, unacknowledged: 0 };
        self.advance(id, cx);
        Some(())
    }

    pub fn on_fragment_ack(&mut self, id: TransferId, cx: &mut impl Cx) -> Option<()> {
        match &mut self.0.get_mut(id)?.phase {
            Phase::Streaming { unacknowledged, .. } => *unacknowledged = unacknowledged.checked_sub(1)?,
            phase @ Phase::Unacknowledged => *phase = Phase::Sent,
            _ => return None,
        }
        self.advance(id, cx);
        Some(())
    }

    pub fn on_cancelled(&mut self, id: TransferId, cx: &mut impl Cx) -> Option<()> {
        self.0.get_mut(id).filter(|send| send.is_unanswered())?.phase = Phase::Cancelled;
        cx.step(Step::Cancelled);
        self.advance(id, cx);
        Some(())
    }

    pub fn on_taken(&mut self, id: TransferId, len: u64, cx: &mut impl Cx) -> Option<()> {
        self.0.get_mut(id)?.count_exposed(None, len)?;
        self.advance(id, cx);
        Some(())
    }

    pub fn on_put(&mut self, piece: Piece, recv: TransferId, into: Remote, cx: &mut impl Cx) -> Option<()> {
        let is_inside = |send: &&mut Outgoing| piece.len > 0 && piece.offset + piece.len <= send.data.len;
        let send = self.0.get_mut(piece.id).filter(is_inside)?;
        send.count_exposed(Some(recv), piece.len)?;
        cx.step(Step::Put);
        send.orders += 1;
        if cx.put(piece, send.memory(piece), into) == Sent::Done {
            send.finish_put(piece.len, cx)?;
        }
        self.advance(piece.id, cx);
        Some(())
    }

    pub fn on_accepted(&mut self, Accepted { operation, id, len }: Accepted, sent: Sent, cx: &mut impl Cx) {
        let send = self.0.get_mut(id).expect(OPEN);
        if operation == Operation::Send {
            send.count_packet(sent);
        } else if sent == Sent::Done {
            send.finish_put(len, cx).expect("a send counts its puts");
        }
        if sent == Sent::Done {
            self.advance(id, cx);
        }
    }

    pub fn on_finished(&mut self, Accepted { operation, id, len }: Accepted, cx: &mut impl Cx) -> Option<()> {
        let send = self.0.get_mut(id)?;
        if operation == Operation::Send {
            send.lent = send.lent.checked_sub(1)?;
            send.orders -= 1;
        } else {
            send.finish_put(len, cx)?;
        }
        self.advance(id, cx);
        Some(())
    }

    /// Ends each transition of a send: sends the fragments that may now go, and closes the send if it is over.
    fn advance(&mut self, id: TransferId, cx: &mut impl Cx) {
        let send = self.0.get_mut(id).expect(OPEN);
        send.stream(id, cx);
        if !send.is_over() {
            return debug_assert_holds(|| send.check(cx.link()));
        }
        let Outgoing { owner, data, phase, key, .. } = self.0.remove(id).expect(OPEN);
        if let Some(key) = key {
            cx.deregister(key);
        }
        match owner {
            Some(owner) if phase == Phase::Cancelled => cx.complete(Completion::cancelled(owner)),
            Some(owner) => cx.complete(Completion::sent(owner)),
            None => cx.free(data),
        }
    }
}
