//! Starting a send: choosing its protocol, buffering it, and taking it back.

use super::outbox::{Order, Piece, TRANSFERS_MAX};
use super::peer::PeerId;
use super::requests::Phase;
use super::transfer::{Outgoing, Stage};
use super::{Engine, Fault};
use crate::link::{Header, Key, Remote, Route, Sent};
use crate::matching::Owner;
use crate::packet::{Access, Announcement, Head, Packet, TransferId, Turn};
use crate::profile::{Buffering, CancelSend, Distance, Rendezvous};
use crate::{Buffer, Choice, Rights, Sink, Span, Step};
use rendez_model::{Comm, Mode, Rank, SendCall, Status, Tag};
use serde::{Deserialize, Serialize};

/// The space that the program attached for buffered sends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Space {
    pub limit: Option<u64>,
    pub used: u64,
    pub overhead: u32,
}

/// When a send may complete before it is matched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Early {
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
pub(super) struct Send {
    pub owner: Owner,
    pub to: Rank,
    pub comm: Comm,
    pub tag: Tag,
    pub data: Span,
    pub early: Early,
    /// How much attached space it holds until it has left.
    pub charge: u64,
}

/// A send's first packet, before it has a transfer.
struct Opening {
    lane: u8,
    turn: Turn,
    head: Head,
    eager: bool,
    /// Whether it has just been turned down.
    refused: bool,
}

impl<H> Engine<H> {
    pub(super) fn attach_anew(&mut self, bytes: u64, overhead: u32) {
        self.peers.iter_mut().flat_map(|peer| peer.sends.values_mut()).for_each(|send| send.charge = 0);
        self.bsend_space = Space { limit: Some(bytes), used: 0, overhead };
    }

    #[inline(always)]
    pub(super) fn start_send(
        &mut self,
        call: &SendCall,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<(), Fault> {
        let &SendCall { request, mode, comm, tag, size, .. } = call;
        let Some(to) = call.to else {
            self.requests.complete(request, Status::default(), sink);
            return Ok(());
        };
        let early = match (mode, self.setup.profile().buffering) {
            (Mode::Buffered, _) | (Mode::Standard | Mode::Ready, Buffering::All) => Early::Always,
            (Mode::Synchronous, _) | (_, Buffering::None) => Early::Never,
            (_, Buffering::Eager) => Early::IfEager,
            (_, Buffering::Any) => Early::IfReleased,
        };
        let charge = if mode == Mode::Buffered { size + u64::from(self.bsend_space.overhead) } else { 0 };
        if let Space { limit: Some(limit), used, overhead } = self.bsend_space
            && charge > limit.saturating_sub(used)
        {
            let more = if overhead == 0 { String::new() } else { format!(", and {overhead} of overhead,") };
            let message = format!(
                "a buffered send of {size} bytes{more} does not fit: {used} of the {limit} attached are in use"
            );
            return Err(Fault::usage(message));
        }
        let data = Span::start_of(Buffer::User(request), size);
        self.send(&Send { owner: Owner::Request(request), to, comm, tag, data, early, charge }, sink)
    }

    /// Makes a standard send that needs no record, if this is one: `transmit` gives its packet to the link,
    /// which must copy the payload or refuse it. `None` if it is not, or if the call is not valid.
    ///
    /// Every standard send starts here. A driver that has no use for events may do so itself, between calls,
    /// and spare the request. After anything but [`Sent::Done`], nothing has changed.
    #[inline(always)]
    pub fn send_at_once(
        &mut self,
        (to, comm, tag, size): (Rank, Comm, Tag, u64),
        transmit: impl FnOnce(Distance, Route, &Header) -> Sent,
    ) -> Option<Sent> {
        if to.0 >= self.setup.ranks() || comm > Comm::MAX || !self.overtaking.is_empty() {
            return None;
        }
        let peer = self.peer(to);
        let peer = &mut self.peers[peer];
        let link = self.setup.profile().link(peer.via);
        let plain = size < self.setup.plain_below[peer.via as usize];
        if !(plain && peer.parked.is_empty() && peer.flow.has_credit(link, size)) {
            return None;
        }
        let head = Packet::Head(Turn::Now, Head { comm, tag, overtaking: false, rendezvous: None });
        let sent = transmit(peer.via, Route { peer: to, lane: 0 }, &head.encode());
        if sent == Sent::Done {
            peer.flow.spend(link, size);
        }
        Some(sent)
    }

    #[inline(always)]
    pub(super) fn send(&mut self, send: &Send, sink: &mut impl Sink<Held = H>) -> Result<(), Fault> {
        let &Send { owner, to, comm, tag, data, early, charge } = send;
        let tried = match early {
            Early::IfEager => self.send_at_once(
                (to, comm, tag, data.len),
                #[inline(always)]
                |via, to, header| sink.send(via, to, header, (data.len > 0).then_some(data), None),
            ),
            _ => None,
        };
        if tried != Some(Sent::Done) {
            return self.send_with_care(
                Send { owner, to, comm, tag, data, early, charge },
                tried.is_some(),
                sink,
            );
        }
        sink.step(Step::Eager);
        self.finish(owner, Status::default(), sink);
        Ok(())
    }

    /// Starts any other send, or one that its link has just `refused`.
    #[inline(never)]
    fn send_with_care(
        &mut self,
        send: Send,
        refused: bool,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<(), Fault> {
        let peer = self.peer(send.to);
        let eager = self.goes_eagerly(peer, &send, sink);
        let overtaking = self.overtakes(send.comm);
        let (lane, turn) = self.next_turn(peer, overtaking, sink);
        let head = Head { comm: send.comm, tag: send.tag, overtaking, rendezvous: None };

        // It leaves no record either, if the link copies the message now.
        let direct = eager && !self.lends(peer, send.data.len) && self.peers[peer].parked.is_empty();
        if refused {
            self.link_refused(peer, sink);
        } else if direct {
            let header = Packet::Head(turn, head).encode();
            if self.transmit(peer, lane, &header, Some(send.data), None, sink) == Sent::Done {
                self.finish(send.owner, Status::default(), sink);
                return Ok(());
            }
        }
        self.send_on_record(peer, send, Opening { lane, turn, head, eager, refused: direct }, sink)
    }

    fn send_on_record(
        &mut self,
        peer: PeerId,
        send: Send,
        opening: Opening,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<(), Fault> {
        let Opening { lane, turn, mut head, eager, refused } = opening;
        let id = self.open_transfer(peer, &send, head.overtaking, sink)?;
        let mut carried = send.data.len;
        if !eager {
            (head.rendezvous, carried) = self.announce(peer, id, sink);
        }
        let order = Order::Data(lane, Packet::Head(turn, head), Piece { id, offset: 0, len: carried });
        if refused {
            self.peers[peer].parked.push_back(order);
        } else {
            self.issue(peer, order, sink);
        }
        self.pump_send(peer, id, sink);
        Ok(())
    }

    /// Decides on the eager protocol, and spends the credit for it.
    fn goes_eagerly(&mut self, peer: PeerId, send: &Send, sink: &mut impl Sink<Held = H>) -> bool {
        let ((flow, link), size) = (self.flow(peer), send.data.len);
        let fits = size < link.eager_below();
        let eager = match send.early {
            Early::Unlimited if size <= link.fragment_size => true,
            Early::Never | Early::IfReleased => false,
            _ if fits && !flow.has_credit(link, size) => {
                sink.step(Step::CreditFallback);
                false
            }
            _ => fits,
        };
        if eager {
            sink.step(Step::Eager);
            flow.spend(link, size);
        }
        eager
    }

    /// Records a send that outlasts its call, with its first packet counted as an order.
    fn open_transfer(
        &mut self,
        peer: PeerId,
        send: &Send,
        overtaking: bool,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<TransferId, Fault> {
        let id = self.peers[peer].sends.insert(Outgoing {
            owner: Some(send.owner),
            data: send.data,
            stage: Stage::Sent,
            orders: 1,
            lent: 0,
            key: None,
            charge: send.charge,
            may_release: send.early == Early::IfReleased,
            may_cancel: !overtaking,
        });
        if id >= TRANSFERS_MAX {
            return Err(Fault::usage(format!(
                "over {TRANSFERS_MAX} sends to rank {} are unfinished",
                send.to
            )));
        }
        self.bsend_space.used += send.charge;
        if let Owner::Request(request) = send.owner {
            self.requests.set(request, Phase::Sending(send.to, id));
        }
        if matches!(send.early, Early::Always | Early::Unlimited) {
            self.stage(peer, id, sink);
        }
        Ok(id)
    }

    /// Prepares a rendezvous: its announcement, and how many bytes go with that.
    fn announce(
        &mut self,
        peer: PeerId,
        id: TransferId,
        sink: &mut impl Sink<Held = H>,
    ) -> (Option<Announcement>, u64) {
        sink.step(Step::Rendezvous);
        let Outgoing { data, may_release, .. } = *self.outgoing(peer, id);
        // Memory that a peer may be reading cannot be swapped for a copy.
        let exposed = if may_release { None } else { self.expose(peer, data, sink) };
        let link = self.link(peer);
        // With credits, bytes that came with an announcement would be unexpected memory that nothing bounds.
        let carried = match exposed {
            None if link.credits == 0 => {
                data.len.min(link.first_fragment).min(link.eager_limit.saturating_sub(link.header_size))
            }
            _ => 0,
        };
        let send = self.outgoing(peer, id);
        (send.stage, send.key) = (Stage::Announced { carried }, exposed.map(|(key, _)| key));
        let access = exposed.map_or(Access::Copy, |(_, access)| access);
        (Some(Announcement { send: id, size: data.len, access }), carried)
    }

    /// Registers a message's memory, if the profile moves it by gets or puts.
    fn expose(&mut self, peer: PeerId, data: Span, sink: &mut impl Sink<Held = H>) -> Option<(Key, Access)> {
        let link = self.link(peer);
        let rendezvous = link.rendezvous;
        if rendezvous == Rendezvous::Copy || data.len < link.rdma_min.max(1) {
            return None;
        }
        let key = self.register(self.peers[peer].via, data, Rights::Read, sink)?;
        let readable = Access::Get(Remote { address: sink.address(data), key });
        Some((key, if rendezvous == Rendezvous::Put { Access::Put } else { readable }))
    }

    /// Completes a send by copying its message. The transfer goes on from the copy.
    pub(super) fn stage(&mut self, peer: PeerId, id: TransferId, sink: &mut impl Sink<Held = H>) {
        sink.step(Step::Staged);
        let buffer = Buffer::Staged { peer: self.peers[peer].rank, transfer: id };
        let send = self.outgoing(peer, id);
        if send.data.len > 0 {
            let copy = Span::start_of(buffer, send.data.len);
            sink.allocate(buffer, copy.len);
            sink.copy(send.data, copy);
        }
        send.data = Span::start_of(buffer, send.data.len);
        (send.may_release, send.may_cancel) = (false, false);
        let owner = send.owner.take().expect("a send is staged once");
        self.finish(owner, Status::default(), sink);
    }

    pub(super) fn cancel_send(&mut self, to: Rank, id: TransferId, sink: &mut impl Sink<Held = H>) {
        let (peer, rule) = (self.peer(to), self.setup.profile().cancel_send);
        let send = self.outgoing(peer, id);
        let possible = send.may_cancel && matches!(send.stage, Stage::Announced { .. });
        if !possible
            || rule == CancelSend::Ignore
            || (rule == CancelSend::Any && sink.choose(Choice::Cancel, 2) == 1)
        {
            return;
        }
        // From here the receiver decides, so the send must not complete on its own.
        (send.may_release, send.may_cancel) = (false, false);
        let (lane, turn) = self.next_turn(peer, false, sink);
        self.issue(peer, Order::Control(lane, Packet::Cancel(turn, id)), sink);
    }
}
