//! What a transfer protocol implements, and what it may ask of the layers around it.

use crate::link::{Key, Remote, Sent};
use crate::matching::Owner;
use crate::packet::{Announcement, Head, TransferId, Wire};
use crate::peer::layer::{Layer, ProtocolError};
use crate::peer::outbox::{Accepted, Operation, Piece};
use crate::peer::sequence::Position;
use crate::profile::LinkProfile;
use crate::{Rights, Sink, Span};
use rendez_model::{Comm, Envelope, Rank, Status, Tag};

/// A transfer protocol's state for one peer: the sends to it and the receives from it that are under way.
///
/// Every message starts with a [`Head`], which goes to the receiver's matching. If the head carries the whole
/// message, matching delivers it and the receiver's transfer layer has no part. Otherwise the head has an
/// [`Announcement`], and the two transfer layers move the rest with packets of their own once it is matched.
pub trait Transfer: Layer {
    /// The protocol's own packets. Those with a payload may overtake each other.
    type Packet: Wire;

    /// Starts a send. `overtaking` says whether its communicator is under the overtaking hint.
    fn start_send(
        &mut self,
        send: &Send,
        overtaking: bool,
        cx: &mut impl TransferContext<Self::Packet>,
    ) -> Result<Started, TooManySends>;

    /// Whether a send under [`Early::IfReleased`] could complete now by being copied.
    fn may_release(&self, id: TransferId) -> bool;

    /// Completes such a send.
    fn release(&mut self, id: TransferId, cx: &mut impl TransferContext<Self::Packet>);

    /// Whether the receiver could still be asked to drop a send's message.
    fn may_cancel(&self, id: TransferId) -> bool;

    /// Asks the receiver to drop such a message.
    fn cancel(&mut self, id: TransferId, cx: &mut impl TransferContext<Self::Packet>);

    /// The peer's eager message has been handled, and its head asked for an acknowledgement.
    fn acknowledge(&mut self, send: TransferId, cx: &mut impl TransferContext<Self::Packet>);

    /// A message that the peer announced has met its receive.
    fn on_match(&mut self, matched: Matched, cx: &mut impl TransferContext<Self::Packet>);

    /// A message that the peer announced was dropped unmatched, at the peer's request.
    fn on_revoked(&mut self, send: TransferId, cx: &mut impl TransferContext<Self::Packet>);

    /// One of the protocol's own packets arrived. [`Sink::place`] reads its payload.
    fn on_packet(
        &mut self,
        packet: Self::Packet,
        payload_len: u64,
        cx: &mut impl TransferContext<Self::Packet>,
    ) -> Result<(), ProtocolError>;

    /// Where the piece of a parked order is now. `None` if there is no such transfer.
    fn memory(&self, order: (Operation, Piece)) -> Option<Memory>;

    /// The link has accepted an order that was parked, with [`Sent::Done`] or [`Sent::Later`].
    fn on_accepted(&mut self, accepted: Accepted, sent: Sent, cx: &mut impl TransferContext<Self::Packet>);

    /// The link has finished an order that it accepted with [`Sent::Later`].
    fn on_finished(
        &mut self,
        finished: Accepted,
        cx: &mut impl TransferContext<Self::Packet>,
    ) -> Result<(), ProtocolError>;

    /// How many sends and receives are under way.
    fn unfinished(&self) -> usize;

    /// Whether a receive of this owner is under way.
    fn is_receiving_for(&self, owner: Owner) -> bool;
}

/// What a transfer protocol whose packet is `P` can do within a step.
///
/// An order with a [`Piece`] is answered as by a link. [`Sent::Refused`] means that it is parked, and that
/// [`Transfer::on_accepted`] follows; [`Sent::Later`] means that [`Transfer::on_finished`] does.
pub trait TransferContext<P> {
    fn peer(&self) -> Rank;

    /// The profile of the link to the peer.
    fn link(&self) -> &LinkProfile;

    /// For orders about memory, and for reporting steps. Packets do not go through it directly.
    fn sink(&mut self) -> &mut impl Sink;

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

    /// Sends a packet with no payload. Such packets arrive in order.
    fn send_control(&mut self, packet: P);

    /// Sends a packet with a piece of a send, on the next rail.
    fn send_data(&mut self, packet: P, piece: Piece, memory: Memory) -> Sent;

    /// Writes a registered piece of a send into the peer's memory.
    fn put(&mut self, piece: Piece, memory: Memory, into: Remote) -> Sent;

    /// Reads a registered piece of a receive from the peer's memory.
    fn get(&mut self, piece: Piece, memory: Memory, from: Remote) -> Sent;

    /// Registers memory, or finds it in the registration cache. `None` if that fails.
    fn register(&mut self, memory: Span, rights: Rights) -> Option<Key>;

    /// Ends one use of a registration.
    fn deregister(&mut self, key: Key);

    /// Reports a completion to the MPI layer, which hears of it when the step ends.
    fn complete(&mut self, completion: Completion);
}

/// When a send may complete before it is matched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Early {
    Never,
    /// If it goes eagerly.
    IfEager,
    /// When the driver releases it.
    IfReleased,
    Always,
    /// Always, and it goes eagerly if it fits in a fragment.
    Unlimited,
}

/// A send of the program's or of a collective's.
#[derive(Clone, Copy)]
pub struct Send {
    pub owner: Owner,
    pub to: Rank,
    pub comm: Comm,
    pub tag: Tag,
    pub data: Span,
    pub early: Early,
}

/// How far a send got within its call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Started {
    /// The link copied the whole message. The send is complete, and no [`Completion`] reports it.
    Complete,
    /// It became this transfer, and its [`Completion`]s follow, perhaps within the same step.
    Transfer(TransferId),
}

/// A peer has [`TRANSFERS_MAX`](crate::peer::outbox::TRANSFERS_MAX) unfinished sends already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooManySends;

/// An announced message, and the receive that it met.
#[derive(Clone, Copy, Debug)]
pub struct Matched {
    pub owner: Owner,
    pub envelope: Envelope,
    pub announcement: Announcement,
    /// The part of the receive's buffer that the message fills. It is shorter than a truncated message.
    pub into: Span,
    /// How many bytes came with the head, and are in place.
    pub placed: u64,
}

/// Where a piece of a transfer is.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    pub span: Span,
    /// Its registration, if it has one.
    pub key: Option<Key>,
}

/// The end of a send or a receive, which the engine hears of once the step is over.
#[derive(Clone, Copy, Debug)]
pub struct Completion {
    /// Whose it is.
    pub owner: Owner,
    /// How it ended.
    pub status: Status,
}
