//! What a transfer protocol implements, and what it may ask of the layers around it.

use crate::link::{Key, Remote, Sent};
use crate::matching::Owner;
use crate::packet::{Access, Announcement, Head, TransferId, Wire};
use crate::peer::layer::{Layer, ProtocolError};
use crate::peer::outbox::{Accepted, Operation, Piece};
use crate::peer::sequence::Position;
use crate::profile::LinkProfile;
use crate::{Rights, Span, Step};
use rendez_model::{Comm, Envelope, Rank, Status, Tag};
use serde::{Deserialize, Serialize};

/// A transfer protocol's state for one peer: the sends to it and the receives from it that are under way.
///
/// Every message starts with a [`Head`], which goes to the receiver's matching. If the head carries the whole
/// message, matching delivers it and the receiver's transfer layer has no part. Otherwise the head has an
/// [`Announcement`], and the two transfer layers move the rest with packets of their own.
///
/// Only the first three methods are required.
pub trait Transfer: Layer {
    /// The protocol's own packets.
    type Packet: Wire;

    /// Starts a send. It must send the message's head now, so that heads stay in the order of their sends.
    fn start_send(&mut self, send: &SendRequest, cx: &mut impl TransferContext<Self::Packet>) -> Started;

    /// A message that the peer announced has met its receive, which the protocol must complete in time.
    fn on_match(&mut self, matched: Matched, cx: &mut impl TransferContext<Self::Packet>);

    /// One of the protocol's own packets arrived. [`TransferContext::place`] reads its payload.
    fn on_packet(
        &mut self,
        packet: Self::Packet,
        payload_len: u64,
        cx: &mut impl TransferContext<Self::Packet>,
    ) -> Result<(), ProtocolError>;

    /// The program has posted a receive that names the peer, and no message has matched it yet. It ends in
    /// `on_match`, in `on_eager_match`, or by a cancel. Until then the protocol may write to its buffer.
    fn on_posted(&mut self, _posted: Posted, _cx: &mut impl TransferContext<Self::Packet>) {}

    /// Such a receive has taken a message that was all in its head, and is complete.
    fn on_eager_match(&mut self, _owner: Owner, _cx: &mut impl TransferContext<Self::Packet>) {}

    /// The program cancels such a receive. The protocol completes it as cancelled, now or later, unless it is
    /// matched first.
    fn cancel_receive(&mut self, owner: Owner, cx: &mut impl TransferContext<Self::Packet>) {
        cx.complete(Completion::cancelled(owner));
    }

    /// The [timer](Layer::timer) has run out.
    fn on_timer(&mut self, _cx: &mut impl TransferContext<Self::Packet>) {}

    /// Whether a send under [`Early::IfReleased`] could complete now by being copied.
    fn may_release(&self, _id: TransferId) -> bool {
        false
    }

    /// Completes such a send.
    fn release(&mut self, _id: TransferId, _cx: &mut impl TransferContext<Self::Packet>) {}

    /// Whether the receiver could still be asked to drop a send's message. If not, its cancel is ignored.
    fn may_cancel(&self, _id: TransferId) -> bool {
        false
    }

    /// Asks the receiver to drop such a message, by [`TransferContext::send_cancel`].
    fn cancel(&mut self, _id: TransferId, _cx: &mut impl TransferContext<Self::Packet>) {}

    /// A message that the peer announced was dropped unmatched, at the peer's request.
    fn on_revoked(&mut self, _send: TransferId, _cx: &mut impl TransferContext<Self::Packet>) {}

    /// The peer's eager message has been handled, and its head asked for an acknowledgement.
    fn acknowledge(&mut self, _send: TransferId, _cx: &mut impl TransferContext<Self::Packet>) {}

    /// Where the piece of a parked order is now, for a protocol that [copies](TransferContext::copy) a message
    /// after it has given orders for it. `None` leaves the order as it was given.
    fn memory(&self, _operation: Operation, _piece: Piece) -> Option<Memory> {
        None
    }

    /// The link has accepted an order that was parked, with [`Sent::Done`] or [`Sent::Later`]. By default the
    /// former is passed on to `on_finished`.
    fn on_accepted(&mut self, accepted: Accepted, sent: Sent, cx: &mut impl TransferContext<Self::Packet>) {
        if sent == Sent::Done {
            self.on_finished(accepted, cx).expect("a protocol knows its parked orders");
        }
    }

    /// The link has finished an order that it had not finished when the order was given.
    fn on_finished(
        &mut self,
        _finished: Accepted,
        _cx: &mut impl TransferContext<Self::Packet>,
    ) -> Result<(), ProtocolError> {
        Ok(())
    }
}

/// What a transfer protocol whose packet is `P` can do within a step.
///
/// Nothing is ever lost: what the link or flow control refuses is parked, and later orders queue behind it. An order
/// with a [`Piece`] says how far it got. After [`Sent::Refused`] it is parked, and [`Transfer::on_accepted`]
/// follows; after [`Sent::Later`], [`Transfer::on_finished`] does.
pub trait TransferContext<P> {
    /// The rank at the other end.
    fn peer(&self) -> Rank;

    /// The profile of the link to the peer.
    fn link(&self) -> &LinkProfile;

    /// Whether MPI, the link's `eager_limit` and flow control all let a send go eagerly.
    fn may_send_eager(&self, send: &SendRequest) -> bool {
        send.early != Early::Never
            && send.data.len < self.link().eager_below()
            && self.has_credit(send.data.len)
    }

    /// Sends a head that carries the whole message.
    fn send_eager(&mut self, send: &SendRequest) {
        self.step(Step::Eager);
        self.spend_credit(send.data.len);
        let position = self.next_position(send.overtaking);
        if !self.send_whole(position, send.head(), send.data) {
            self.send_head(position, send.head(), Piece::untracked(send.data), send.data.into());
        }
    }

    /// Sends a head with none of the message. The receiver's [`Matched`] has `id` as `announcement.send`.
    fn announce(&mut self, send: &SendRequest, id: TransferId) {
        self.step(Step::Rendezvous);
        let announcement = Announcement { send: id, size: send.data.len, access: Access::Copy };
        let (head, nothing) = (Head { rendezvous: Some(announcement), ..send.head() }, send.data.part(0, 0));
        let position = self.next_position(send.overtaking);
        self.send_head(position, head, Piece::untracked(nothing), nothing.into());
    }

    /// Sends a packet with no payload. Such packets arrive in order.
    fn send_control(&mut self, packet: P);

    /// Sends a packet with up to the link's `fragment_size` bytes as its payload. Such packets take the link's
    /// rails in turn, so with several they may overtake any other.
    fn send_payload(&mut self, packet: P, payload: Span) {
        self.step(Step::Fragment);
        self.send_data(packet, Piece::untracked(payload), payload.into());
    }

    /// Fills `into` from the start of the payload of the packet being handled.
    fn place(&mut self, into: Span);

    /// Ends a send or a receive. The program hears of it once the link is done with its memory.
    fn complete(&mut self, completion: Completion);

    /// Reports a step, for coverage.
    fn step(&mut self, step: Step);

    /// Whether flow control lets a message of this size go eagerly.
    fn has_credit(&self, size: u64) -> bool;

    /// Tells flow control that a message goes eagerly.
    fn spend_credit(&mut self, size: u64);

    /// The position of the next head, which must be sent before another position is taken.
    fn next_position(&mut self, overtaking: bool) -> Position;

    /// Sends a head with its whole message, if the link copies it now. If not, nothing is sent or parked, and
    /// [`send_head`](TransferContext::send_head) must follow with the same position.
    fn send_whole(&mut self, position: Position, head: Head, payload: Span) -> bool;

    /// Sends a head with the first piece of its message.
    fn send_head(&mut self, position: Position, head: Head, piece: Piece, memory: Memory) -> Sent;

    /// Asks the peer's matching to drop an announced message, in order after its head.
    fn send_cancel(&mut self, id: TransferId);

    /// As [`send_payload`](TransferContext::send_payload), for a protocol that follows its orders.
    fn send_data(&mut self, packet: P, piece: Piece, memory: Memory) -> Sent;

    /// Writes a registered piece of a send into the peer's memory.
    fn put(&mut self, piece: Piece, memory: Memory, into: Remote) -> Sent;

    /// Reads a registered piece of a receive from the peer's memory.
    fn get(&mut self, piece: Piece, memory: Memory, from: Remote) -> Sent;

    /// Registers memory, or finds it in the registration cache. `None` if that fails.
    fn register(&mut self, memory: Span, rights: Rights) -> Option<Key>;

    /// Ends one use of a registration.
    fn deregister(&mut self, key: Key);

    /// The address of a span's first byte, for the peer's [`Remote`].
    fn address(&mut self, memory: Span) -> u64;

    /// Copies a send's message, so that the send can complete while transfer `id` goes on from the copy.
    fn copy(&mut self, id: TransferId, data: Span) -> Span;

    /// Frees such a copy, with which the link must be done.
    fn free(&mut self, copy: Span);
}

/// When a send may complete before it is matched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Early {
    /// Never: it is synchronous, or the profile buffers nothing. This is the only one that MPI insists on.
    Never,
    /// If it goes eagerly.
    IfEager,
    /// When the driver releases it.
    IfReleased,
    /// Always.
    Always,
    /// Always, and it goes eagerly if it fits in a fragment.
    Unlimited,
}

impl Early {
    /// Whether the built-in protocol completes such an eager send only once its receiver has handled the packet.
    #[inline(always)]
    pub(crate) fn waits_for_acknowledgement(self, owner: Owner, size: u64, link: &LinkProfile) -> bool {
        // A buffered send gives back its attached space as soon as the link has its packet.
        self == Early::IfEager && size >= link.acknowledged_from() && !matches!(owner, Owner::Buffered(_))
    }
}

/// A send of the program's or of a collective's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SendRequest {
    /// Whom its [`Completion`] goes to.
    pub owner: Owner,
    /// The receiver.
    pub to: Rank,
    /// The context.
    pub comm: Comm,
    /// The tag.
    pub tag: Tag,
    /// The message's bytes.
    pub data: Span,
    /// When it may complete before it is matched.
    pub early: Early,
    /// Whether its communicator is under the overtaking hint.
    pub overtaking: bool,
}

impl SendRequest {
    /// The head that would carry its whole message.
    #[inline(always)]
    pub fn head(&self) -> Head {
        Head {
            comm: self.comm,
            tag: self.tag,
            overtaking: self.overtaking,
            acknowledge: None,
            rendezvous: None,
        }
    }
}

/// How far a send got within its call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Started {
    /// The protocol has given every order for it, and reports no [`Completion`].
    Complete,
    /// It became this transfer, and its [`Completion`] follows, perhaps within the same step.
    Transfer(TransferId),
    /// The protocol has no room for another unfinished send to this peer, which is an error of the program's.
    TooMany,
}

/// A receive of the program's that names the peer, and has not been matched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Posted {
    /// Whom its [`Completion`] goes to.
    pub owner: Owner,
    /// The context.
    pub comm: Comm,
    /// The tag; `None` accepts any.
    pub tag: Option<Tag>,
    /// Its whole buffer.
    pub into: Span,
    /// Whether anything could take its place or that of its message: an earlier posted receive that accepts some
    /// of the same messages, a message that has arrived and that it accepts, or the overtaking hint. If not, it
    /// takes the first message that it accepts among those whose heads have yet to arrive.
    pub has_rival: bool,
}

/// An announced message, and the receive that it met.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Matched {
    /// Whom the receive's [`Completion`] goes to.
    pub owner: Owner,
    /// The message's source, context, tag and size.
    pub envelope: Envelope,
    /// What its head said.
    pub announcement: Announcement,
    /// The part of the receive's buffer that the message fills. It is shorter than a truncated message.
    pub into: Span,
    /// How many bytes came with the head, and are in place.
    pub placed: u64,
}

/// Where a piece of a transfer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Memory {
    /// Its bytes.
    pub span: Span,
    /// Its registration, if it has one.
    pub key: Option<Key>,
}

impl From<Span> for Memory {
    fn from(span: Span) -> Memory {
        Memory { span, key: None }
    }
}

/// The end of a send or a receive, which the engine hears of once the step is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Completion {
    /// Whose it is.
    pub owner: Owner,
    /// How it ended.
    pub status: Status,
}

impl Completion {
    /// A send's memory is no longer needed.
    #[inline]
    pub fn sent(owner: Owner) -> Completion {
        Completion { owner, status: Status::default() }
    }

    /// The bytes of the message with this envelope are in a receive's buffer.
    #[inline]
    pub fn received(owner: Owner, envelope: Envelope) -> Completion {
        Completion { owner, status: Status { message: Some(envelope), ..Status::default() } }
    }

    /// A send or a receive was cancelled.
    #[inline]
    pub fn cancelled(owner: Owner) -> Completion {
        Completion { owner, status: Status { cancelled: true, ..Status::default() } }
    }
}
