//! The place of a peer's transfer protocol.

use super::guard::{AnyLayer, Guarded, Identity, blame, contain, register};
use super::loans::{Loans, Pending};
use crate::link::{Header, Key, Remote, Sent};
use crate::matching::Owner;
use crate::packet::{Head, TransferId, TransferPacket, Wire};
use crate::peer::layer::{Invariants, Layer, ProtocolError};
use crate::peer::outbox::{Accepted, Operation, Piece};
use crate::peer::sequence::Position;
use crate::peer::transfer::{
    Completion, Matched, Memory, Posted, SendRequest, Started, Transfer, TransferContext, Transfers,
};
use crate::profile::{LayerKind, LinkProfile};
use crate::{Buffer, Rights, Span, Step};
use rendez_model::{InputError, Rank, Reader, State, Writer};

/// Lets a link's `transfer` key select `T` by this name. It is an error if the name stands for another.
pub fn register_transfer<T: Transfer>(name: &'static str) -> Result<(), InputError> {
    register::<T, T::Packet, Box<dyn AnyTransfer>>(LayerKind::Transfer, name, |identity| {
        Box::new(Guarded::<T>::new(identity))
    })
}

/// A call of one of [`Transfer`]'s handlers.
#[derive(Clone, Copy)]
enum Input<'a> {
    Send(&'a SendRequest),
    Release(TransferId),
    Cancel(TransferId),
    Acknowledge(TransferId),
    Posted(Posted),
    EagerMatch(Owner),
    CancelReceive(Owner),
    Match(Matched),
    Revoked(TransferId),
    Packet { header: &'a Header, payload_len: u64 },
    Accepted(Accepted, Sent),
    Finished(Accepted),
    Timer,
}

/// A [`Transfer`] of any type.
trait AnyTransfer: AnyLayer {
    /// Returns how a send started, if the input is one.
    fn handle(&mut self, input: Input<'_>, cx: &mut Checked<'_>) -> Result<Option<Started>, ProtocolError>;
    fn may_release(&self, id: TransferId) -> bool;
    fn may_cancel(&self, id: TransferId) -> bool;
    fn memory(&self, operation: Operation, piece: Piece) -> Option<Memory>;
}

impl<T: Transfer> AnyTransfer for Guarded<T> {
    fn handle(&mut self, input: Input<'_>, cx: &mut Checked<'_>) -> Result<Option<Started>, ProtocolError> {
        let link = cx.link;
        match input {
            Input::Send(send) => {
                return Ok(Some(self.step("start_send", link, |it| it.start_send(send, cx))));
            }
            Input::Release(id) => self.step("release", link, |it| it.release(id, cx)),
            Input::Cancel(id) => self.step("cancel", link, |it| it.cancel(id, cx)),
            Input::Acknowledge(id) => self.step("acknowledge", link, |it| it.acknowledge(id, cx)),
            Input::Posted(posted) => self.step("on_posted", link, |it| it.on_posted(posted, cx)),
            Input::EagerMatch(owner) => self.step("on_eager_match", link, |it| it.on_eager_match(owner, cx)),
            Input::CancelReceive(owner) => {
                self.step("cancel_receive", link, |it| it.cancel_receive(owner, cx))
            }
            Input::Match(matched) => self.step("on_match", link, |it| it.on_match(matched, cx)),
            Input::Revoked(id) => self.step("on_revoked", link, |it| it.on_revoked(id, cx)),
            Input::Packet { header, payload_len } => {
                let packet = Wire::decode(header).ok_or(ProtocolError)?;
                self.step("on_packet", link, |it| it.on_packet(packet, payload_len, cx))?
            }
            Input::Accepted(order, sent) => {
                self.step("on_accepted", link, |it| it.on_accepted(order, sent, cx))
            }
            Input::Finished(order) => self.step("on_finished", link, |it| it.on_finished(order, cx))?,
            Input::Timer => self.step("on_timer", link, |it| it.on_timer(cx)),
        }
        Ok(None)
    }

    fn may_release(&self, id: TransferId) -> bool {
        self.ask("may_release", |it| it.may_release(id))
    }

    fn may_cancel(&self, id: TransferId) -> bool {
        self.ask("may_cancel", |it| it.may_cancel(id))
    }

    fn memory(&self, operation: Operation, piece: Piece) -> Option<Memory> {
        self.ask("memory", |it| it.memory(operation, piece))
    }
}

/// The engine's context, where a packet is a header.
type Context<'a> = &'a mut dyn TransferContext<Header>;

/// The context of a user's protocol. It passes on only what is safe to carry out.
struct Checked<'a> {
    inner: Context<'a>,
    link: &'a LinkProfile,
    identity: Identity,
    loans: &'a mut Loans,
    /// The length of the payload of the protocol's packet that is being handled, or else 0.
    payload_len: u64,
    /// How many packets with no payload the handler has sent.
    controls: u32,
}

/// A handler that sends more packets with no payload than this is taken to be in an endless loop.
const CONTROLS_MAX: u32 = 1 << 16;

impl Checked<'_> {
    fn require(&self, holds: bool, otherwise: std::fmt::Arguments<'_>) {
        if !holds {
            blame(self.identity, otherwise);
        }
    }

    fn require_loan(&self, span: Span, needs: Rights) {
        let (Span { offset, len, .. }, uses) = (span, if needs == Rights::Read { "reads" } else { "writes" });
        let whose = if needs == Rights::Read { "send or receive" } else { "receive" };
        self.require(
            self.loans.allows(span, needs),
            format_args!("{uses} {len} bytes at offset {offset} of a buffer, outside any unfinished {whose}"),
        );
    }

    fn require_payload(&self, span: Span) {
        self.require_loan(span, Rights::Read);
        let (len, most) = (span.len, self.link.fragment_size.max(self.link.eager_below().saturating_sub(1)));
        self.require(
            len <= most,
            format_args!(
                "sends {len} bytes in one packet, but `fragment_size` and `eager_limit` allow {most}"
            ),
        );
    }

    /// Gives an order that uses memory, and records it unless the link is done with that at once.
    fn order(
        &mut self,
        operation: Operation,
        piece: Piece,
        memory: Memory,
        give: impl FnOnce(Context<'_>) -> Sent,
    ) -> Sent {
        let (Piece { id, len, .. }, span) = (piece, memory.span);
        self.require(id <= Piece::UNTRACKED, format_args!("numbers a transfer {id}, which is too high"));
        self.require(len == span.len, format_args!("gives {} bytes as a piece of {len}", span.len));
        if operation == Operation::Send {
            self.require_payload(span);
        } else {
            self.require_loan(span, operation.needs());
            let (is_registered, most) = (memory.key.is_some(), self.link.rdma_size);
            self.require(is_registered, format_args!("gets or puts with memory that is not registered"));
            self.require(
                (1..=most).contains(&len),
                format_args!("gets or puts {len} bytes, and not 1 to {most}"),
            );
        }
        let sent = give(self.inner);
        if sent != Sent::Done {
            self.loans.add_order(Pending { operation, piece, memory, is_parked: sent == Sent::Refused });
        }
        sent
    }

    fn count_control(&mut self) {
        self.controls += 1;
        self.require(self.controls <= CONTROLS_MAX, format_args!("sends packets without end in one handler"));
    }
}

impl<P: Wire> TransferContext<P> for Checked<'_> {
    fn peer(&self) -> Rank {
        self.inner.peer()
    }

    fn link(&self) -> &LinkProfile {
        self.link
    }

    fn step(&mut self, step: Step) {
        self.inner.step(step);
    }

    fn has_credit(&self, size: u64) -> bool {
        self.inner.has_credit(size)
    }

    fn spend_credit(&mut self, size: u64) {
        self.inner.spend_credit(size);
    }

    fn next_position(&mut self, overtaking: bool) -> Position {
        self.inner.next_position(overtaking)
    }

    fn send_whole(&mut self, position: Position, head: Head, payload: Span) -> bool {
        self.require_payload(payload);
        self.inner.send_whole(position, head, payload)
    }

    fn send_head(&mut self, position: Position, head: Head, piece: Piece, memory: Memory) -> Sent {
        self.order(Operation::Send, piece, memory, |cx| cx.send_head(position, head, piece, memory))
    }

    fn send_cancel(&mut self, id: TransferId) {
        self.count_control();
        self.inner.send_cancel(id);
    }

    fn send_control(&mut self, packet: P) {
        self.count_control();
        self.inner.send_control(packet.encode());
    }

    fn send_data(&mut self, packet: P, piece: Piece, memory: Memory) -> Sent {
        if piece.len == 0 {
            self.count_control();
        }
        self.order(Operation::Send, piece, memory, |cx| cx.send_data(packet.encode(), piece, memory))
    }

    fn place(&mut self, into: Span) {
        let (len, has) = (into.len, self.payload_len);
        self.require(len <= has, format_args!("places {len} bytes of a payload of {has}"));
        self.require_loan(into, Rights::Write);
        if len > 0 {
            self.inner.place(into);
        }
    }

    fn put(&mut self, piece: Piece, memory: Memory, into: Remote) -> Sent {
        self.order(Operation::Put, piece, memory, |cx| cx.put(piece, memory, into))
    }

    fn get(&mut self, piece: Piece, memory: Memory, from: Remote) -> Sent {
        self.order(Operation::Get, piece, memory, |cx| cx.get(piece, memory, from))
    }

    fn register(&mut self, memory: Span, rights: Rights) -> Option<Key> {
        self.require_loan(memory, rights);
        if memory.len > 0 { self.inner.register(memory, rights) } else { None }
    }

    fn deregister(&mut self, key: Key) {
        self.inner.deregister(key);
    }

    fn address(&mut self, memory: Span) -> u64 {
        self.require_loan(memory, Rights::Read);
        if memory.len > 0 { self.inner.address(memory) } else { 0 }
    }

    fn copy(&mut self, id: TransferId, data: Span) -> Span {
        self.require_loan(data, Rights::Read);
        let copy = Span::start_of(Buffer::Staged { peer: self.inner.peer(), transfer: id }, data.len);
        let is_new = self.loans.add_copy(copy);
        self.require(is_new, format_args!("makes a second copy for transfer {id}"));
        self.inner.copy(id, data)
    }

    fn free(&mut self, copy: Span) {
        let is_idle = self.loans.remove_copy(copy.buffer);
        self.require(is_idle, format_args!("frees what is not a copy, or one that the link still uses"));
        self.inner.free(copy);
    }

    fn complete(&mut self, completion: Completion) {
        if let Err(why) = self.loans.complete(completion) {
            blame(self.identity, format_args!("completes a send or a receive {why}"));
        }
    }
}

/// A user's protocol, and what it has been lent.
pub struct PlugIn {
    protocol: Box<dyn AnyTransfer>,
    loans: Loans,
}

/// Where a pending order's memory is: where the protocol has moved it, or else where it was.
fn memory_of(order: &Pending, protocol: &dyn AnyTransfer) -> Memory {
    let may_have_moved = order.is_parked && order.piece.id != Piece::UNTRACKED;
    may_have_moved.then(|| protocol.memory(order.operation, order.piece)).flatten().unwrap_or(order.memory)
}

impl PlugIn {
    #[cold]
    fn handle(&mut self, input: Input<'_>, cx: Context<'_>) -> Result<Option<Started>, ProtocolError> {
        let (identity, link) = (self.protocol.identity(), *cx.link());
        let payload_len = if let Input::Packet { payload_len, .. } = input { payload_len } else { 0 };
        let mut checked =
            Checked { inner: cx, link: &link, identity, loans: &mut self.loans, payload_len, controls: 0 };
        let started = match input {
            Input::Accepted(order, _) | Input::Finished(order) if order.id == Piece::UNTRACKED => None,
            _ => self.protocol.handle(input, &mut checked)?,
        };
        if let (Input::Send(send), Some(Started::Complete)) = (input, started) {
            TransferContext::<TransferPacket>::complete(&mut checked, Completion::sent(send.owner));
        }
        self.loans
            .release(|order| memory_of(order, &*self.protocol).span, |completion| cx.complete(completion));
        Ok(started)
    }

    /// Calls a handler that returns nothing.
    #[cold]
    fn tell(&mut self, input: Input<'_>, cx: Context<'_>) {
        let _ = self.handle(input, cx);
    }

    #[cold]
    fn start_send(&mut self, send: &SendRequest, cx: Context<'_>) -> Started {
        self.loans.open(send.owner, send.data, Rights::Read);
        match self.handle(Input::Send(send), cx) {
            Ok(Some(started @ (Started::Transfer(_) | Started::TooMany))) => started,
            // Its completion is reported as any other, since it may have to wait for the link.
            _ => Started::Transfer(Piece::UNTRACKED),
        }
    }

    /// Whether the engine's number for a send is still the protocol's, which forgets it when it completes the send.
    fn knows(&self, id: TransferId) -> bool {
        id != Piece::UNTRACKED && !self.loans.is_completing()
    }

    #[cold]
    fn memory(&self, operation: Operation, piece: Piece) -> Option<Memory> {
        let order = self.loans.parked(operation, piece)?;
        let (memory, needs) = (memory_of(order, &*self.protocol), operation.needs());
        if memory.span != order.memory.span
            && (memory.span.len != piece.len || !self.loans.allows(memory.span, needs))
        {
            blame(
                self.protocol.identity(),
                format_args!("moves a parked order to memory that is not its own"),
            );
        }
        Some(memory)
    }

    #[cold]
    fn on_accepted(&mut self, accepted: Accepted, sent: Sent, cx: Context<'_>) {
        let order = self.loans.take_order(accepted, true).expect("each parked order is recorded");
        if sent == Sent::Later {
            self.loans.add_order(Pending {
                memory: memory_of(&order, &*self.protocol),
                is_parked: false,
                ..order
            });
        }
        self.tell(Input::Accepted(accepted, sent), cx);
    }

    /// A receive has taken a message that was all in its head.
    pub fn on_eager_match(&mut self, owner: Owner, cx: Context<'_>) {
        if self.loans.withdraw(owner) {
            self.tell(Input::EagerMatch(owner), cx);
        }
    }

    /// Its timer has run out.
    pub fn on_timer(&mut self, cx: Context<'_>) {
        self.tell(Input::Timer, cx);
    }

    pub fn layer(&self) -> &dyn AnyLayer {
        &*self.protocol
    }
}

/// A peer's transfer protocol. Its methods are [`Transfer`]'s.
pub struct TransferSlot {
    /// It stays in its initial state if there is a plug-in.
    pub built_in: Transfers,
    pub plug_in: Option<Box<PlugIn>>,
}

/// A context for the built-in protocols and for a plug-in.
pub trait Cx: TransferContext<TransferPacket> + TransferContext<Header> {}

impl<C: TransferContext<TransferPacket> + TransferContext<Header>> Cx for C {}

impl TransferSlot {
    pub fn new(link: &LinkProfile, audits: bool) -> TransferSlot {
        let protocol = Identity::construct(link.transfer, audits);
        let plug_in = protocol.map(|protocol| Box::new(PlugIn { protocol, loans: Loans::default() }));
        TransferSlot { built_in: Transfers::default(), plug_in }
    }

    #[inline(always)]
    pub fn start_send(&mut self, send: &SendRequest, cx: &mut impl Cx) -> Started {
        match &mut self.plug_in {
            None => self.built_in.start_send(send, cx),
            Some(plug_in) => plug_in.start_send(send, cx),
        }
    }

    /// A driver asks this between steps. So if a plug-in panics, the answer is yes, and `release` reports the panic.
    pub fn may_release(&self, id: TransferId) -> bool {
        match &self.plug_in {
            None => self.built_in.may_release(id),
            Some(it) => it.knows(id) && contain(|| it.protocol.may_release(id)).unwrap_or(true),
        }
    }

    pub fn release(&mut self, id: TransferId, cx: &mut impl Cx) {
        match &mut self.plug_in {
            None => self.built_in.release(id, cx),
            Some(plug_in) if plug_in.protocol.may_release(id) => plug_in.tell(Input::Release(id), cx),
            Some(_) => {}
        }
    }

    pub fn may_cancel(&self, id: TransferId) -> bool {
        match &self.plug_in {
            None => self.built_in.may_cancel(id),
            Some(plug_in) => plug_in.knows(id) && plug_in.protocol.may_cancel(id),
        }
    }

    pub fn cancel(&mut self, id: TransferId, cx: &mut impl Cx) {
        match &mut self.plug_in {
            None => self.built_in.cancel(id, cx),
            Some(plug_in) => plug_in.tell(Input::Cancel(id), cx),
        }
    }

    #[inline]
    pub fn acknowledge(&mut self, send: TransferId, cx: &mut impl Cx) {
        match &mut self.plug_in {
            None => self.built_in.acknowledge(send, cx),
            Some(plug_in) => plug_in.tell(Input::Acknowledge(send), cx),
        }
    }

    #[inline]
    pub fn on_match(&mut self, matched: Matched, cx: &mut impl Cx) {
        match &mut self.plug_in {
            None => self.built_in.on_match(matched, cx),
            Some(plug_in) => {
                plug_in.loans.open(matched.owner, matched.into, Rights::Write);
                plug_in.tell(Input::Match(matched), cx);
            }
        }
    }

    /// The built-in protocols need not be told.
    pub fn on_posted(&mut self, posted: Posted, cx: &mut impl Cx) {
        if let Some(plug_in) = &mut self.plug_in {
            plug_in.loans.post(posted.owner, posted.into);
            plug_in.tell(Input::Posted(posted), cx);
        }
    }

    pub fn cancel_receive(&mut self, owner: Owner, cx: &mut impl Cx) {
        match &mut self.plug_in {
            None => self.built_in.cancel_receive(owner, cx),
            Some(plug_in) => plug_in.tell(Input::CancelReceive(owner), cx),
        }
    }

    pub fn on_revoked(&mut self, send: TransferId, cx: &mut impl Cx) {
        match &mut self.plug_in {
            None => self.built_in.on_revoked(send, cx),
            Some(plug_in) => plug_in.tell(Input::Revoked(send), cx),
        }
    }

    /// For a slot that has no plug-in.
    #[inline(always)]
    pub fn on_built_in_packet(
        &mut self,
        packet: TransferPacket,
        payload_len: u64,
        cx: &mut impl Cx,
    ) -> Result<(), ProtocolError> {
        self.built_in.on_packet(packet, payload_len, cx)
    }

    /// For any other packet.
    pub fn on_own_packet(
        &mut self,
        header: &Header,
        payload_len: u64,
        cx: &mut impl Cx,
    ) -> Result<(), ProtocolError> {
        self.plug_in
            .as_mut()
            .ok_or(ProtocolError)?
            .handle(Input::Packet { header, payload_len }, cx)
            .map(drop)
    }

    /// Where the piece of a parked order is now. `None` if there is no such transfer.
    pub fn memory(&self, (operation, piece): (Operation, Piece)) -> Option<Memory> {
        match &self.plug_in {
            None => self.built_in.memory(operation, piece),
            Some(plug_in) => plug_in.memory(operation, piece),
        }
    }

    pub fn on_accepted(&mut self, accepted: Accepted, sent: Sent, cx: &mut impl Cx) {
        match &mut self.plug_in {
            None => self.built_in.on_accepted(accepted, sent, cx),
            Some(plug_in) => plug_in.on_accepted(accepted, sent, cx),
        }
    }

    #[inline]
    pub fn on_finished(&mut self, finished: Accepted, cx: &mut impl Cx) -> Result<(), ProtocolError> {
        match &mut self.plug_in {
            None => self.built_in.on_finished(finished, cx),
            Some(plug_in) => {
                plug_in.loans.take_order(finished, false).ok_or(ProtocolError)?;
                plug_in.handle(Input::Finished(finished), cx).map(drop)
            }
        }
    }

    /// How many sends and receives are under way.
    pub fn unfinished(&self) -> usize {
        self.plug_in.as_ref().map_or(self.built_in.unfinished(), |plug_in| plug_in.loans.unfinished())
    }

    /// True only if a receive of this owner is under way.
    pub fn is_receiving_for(&self, owner: Owner) -> bool {
        self.built_in.is_receiving_for(owner)
    }

    #[inline]
    pub fn is_initial(&self) -> bool {
        match &self.plug_in {
            None => self.built_in.is_initial(),
            Some(plug_in) => plug_in.loans == Loans::default() && plug_in.protocol.is_initial(),
        }
    }

    #[inline]
    pub fn reset(&mut self) {
        self.built_in.reset();
        if let Some(plug_in) = &mut self.plug_in {
            plug_in.protocol.reset();
            plug_in.loans = Loans::default();
        }
    }

    /// A plug-in's invariants are checked after each of its handlers instead.
    #[inline]
    pub fn check(&self, link: &LinkProfile) -> Invariants {
        self.built_in.check(link)
    }
}

impl State for TransferSlot {
    fn encode(&self, out: &mut Writer) {
        match &self.plug_in {
            None => self.built_in.encode(out),
            Some(plug_in) => {
                plug_in.protocol.encode(out);
                out.put(&plug_in.loans);
            }
        }
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        match &mut self.plug_in {
            None => self.built_in.decode(from),
            Some(plug_in) => {
                plug_in.protocol.decode(from);
                plug_in.loans = from.get();
            }
        }
    }
}
