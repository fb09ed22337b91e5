//! Bringing receives and messages together, here or in a link that does its own matching.

use super::arrival::Ordered;
use super::calls::choose;
use super::requests::Phase;
use super::{Engine, Fault, emit};
use crate::matching::{Handle, Message, Owner, Receive, Seeker, accepts, overlap};
use crate::packet::{self, TransferId};
use crate::peer::table::PeerId;
use crate::peer::transfer::{Matched, Posted};
use crate::profile::Distance;
use crate::{Buffer, Choice, Sink, Span, Step};
use rendez_model::{Comm, Envelope, Event, Pattern, Rank, RecvCall, Request, Source, Status};

impl<H> Message<H> {
    /// Makes the message's bytes outlive the packet being handled.
    #[inline(always)]
    pub(super) fn keep(&mut self, sink: &mut impl Sink<Held = H>) {
        if self.carried > 0 && self.held.is_none() {
            self.held = Some(sink.hold(self.carried));
        }
    }
}

/// Reports the arrival of one of the program's messages. A collective's messages are not reported.
#[inline(always)]
fn emit_arrival(envelope: Envelope, sink: &mut impl Sink) {
    if envelope.comm <= Comm::MAX {
        emit(sink, Event::Arrived(envelope));
    }
}

impl<H> Engine<H> {
    #[inline(always)]
    pub(super) fn start_receive(
        &mut self,
        call: &RecvCall,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<(), Fault> {
        if call.pattern.from == Source::Null {
            self.requests.complete(call.request, Status::default(), sink);
        } else {
            let into = Span::start_of(Buffer::User(call.request), call.room);
            self.post(Owner::Request(call.request), call.pattern, into, sink);
        }
        Ok(())
    }

    /// Gives a new receive a waiting message, or queues it.
    #[inline(always)]
    pub(super) fn post(
        &mut self,
        owner: Owner,
        pattern: Pattern,
        into: Span,
        sink: &mut impl Sink<Held = H>,
    ) {
        let overtaking = self.overtakes(pattern.comm);
        if self.matcher.unexpected.may_have(&pattern)
            && self.take_waiting(Receive { owner, pattern, into, overtaking }, sink)
        {
            return;
        }
        self.matcher.hinted |= overtaking;
        let handle = self.matcher.posted.push(Receive { owner, pattern, into, overtaking });
        if let Owner::Request(request) = owner {
            self.requests.set(request, Phase::Posted(handle));
            if self.reports_receives {
                self.report_receive(request, handle, sink);
            }
        }
    }

    /// Offers a new posted receive to the link that matches, or tells its sender's transfer protocol of it.
    #[inline(never)]
    fn report_receive(&mut self, request: Request, handle: Handle, sink: &mut impl Sink<Held = H>) {
        let Receive { owner, pattern, into, overtaking } = *self.matcher.posted.get(handle);
        if self.is_offered(&pattern) {
            sink.offer(packet::offer(request, &pattern));
        } else if let Some(peer) = self.peer_with_own_transfer(pattern.from) {
            let has_rival = overtaking || self.has_rival(handle, &pattern);
            let posted = Posted { owner, comm: pattern.comm, tag: pattern.tag, into, has_rival };
            self.with_peer(peer, sink, |transfer, cx| transfer.on_posted(posted, cx));
        }
    }

    /// Whether an earlier receive could take a posted receive's message, or a message for it has already arrived.
    fn has_rival(&self, posted: Handle, pattern: &Pattern) -> bool {
        let mut earlier = self.matcher.posted.iter().take_while(|&(other, _)| other != posted);
        let waiting = self.matcher.unexpected.iter().map(|(_, message)| message);
        earlier.any(|(_, other)| overlap(&other.pattern, pattern))
            || waiting.chain(self.claimed.values()).any(|message| accepts(pattern, &message.envelope))
    }

    /// The peer that a receive names, if its transfer protocol is a user's.
    fn peer_with_own_transfer(&mut self, from: Source) -> Option<PeerId> {
        let (Source::Rank(rank), true) = (from, self.reports_receives) else { return None };
        Some(self.peer(rank)).filter(|&peer| self.peers[peer].transfer.plug_in.is_some())
    }

    /// Gives a new receive a waiting message, if it may take one now.
    #[inline(never)]
    fn take_waiting(&mut self, receive: Receive, sink: &mut impl Sink<Held = H>) -> bool {
        let seeker = self.seeker(receive.pattern);
        let found = !self.matcher.defers_in(receive.pattern.comm) && self.matcher.has_message(&seeker);
        if found {
            let handle = self.pick(&seeker, sink);
            let message = self.matcher.take(handle);
            self.matched(&receive, message, sink);
        }
        found
    }

    /// The waiting message for a new receive or a probe, given that there is one.
    #[inline]
    pub(super) fn pick(&mut self, seeker: &Seeker, sink: &mut impl Sink<Held = H>) -> Handle {
        if seeker.pattern.from == Source::Any {
            sink.step(Step::Wildcard);
        }
        let what = if self.matcher.defers { Choice::Probe } else { Choice::Policy };
        self.matcher.pick(seeker, &mut |count| choose(sink, what, count)).unwrap_or_else(|sender| {
            panic!("the matching policy picked rank {sender}, which has no message for this receive")
        })
    }

    pub(super) fn receive_claimed(
        &mut self,
        request: Request,
        room: u64,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<(), Fault> {
        if let Some(message) = self.claimed.remove(&request) {
            self.deliver(Owner::Request(request), Span::start_of(Buffer::User(request), room), message, sink);
        } else {
            // The probe named PROC_NULL, and so set nothing aside.
            self.requests.start(request)?;
            self.requests.complete(request, Status::default(), sink);
        }
        Ok(())
    }

    /// Whether a posted receive with this pattern is also on offer to the link between hosts.
    #[inline(always)]
    fn is_offered(&self, pattern: &Pattern) -> bool {
        let near = |from| self.setup.distance(self.rank, from) != Distance::Remote;
        self.offloads
            && pattern.comm <= Comm::MAX
            && !matches!(pattern.from, Source::Rank(from) if near(from))
    }

    /// Makes a posted receive the engine's alone. False if the link has already matched it.
    #[inline(always)]
    fn reclaim(&mut self, posted: Handle, sink: &mut impl Sink<Held = H>) -> bool {
        match self.matcher.posted.get(posted) {
            Receive { owner: Owner::Request(request), pattern, .. } if self.is_offered(pattern) => {
                sink.withdraw(request.0)
            }
            _ => true,
        }
    }

    /// Takes in an ordered packet whose turn has come.
    pub(super) fn admit(
        &mut self,
        peer: PeerId,
        ordered: Ordered<H>,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<(), Fault> {
        // The matching link's own packets never wait: it would match later ones past them.
        if !self.stalled.is_empty() && self.peers[peer].channel.via != Distance::Remote {
            self.stalled.push_back(ordered.kept(sink));
            return Ok(());
        }
        self.admit_now(ordered, sink)
    }

    fn admit_now(&mut self, ordered: Ordered<H>, sink: &mut impl Sink<Held = H>) -> Result<(), Fault> {
        match ordered {
            Ordered::Message(message) => return self.arrived(message, sink),
            Ordered::Cancel(source, send) => self.revoke(source, send, sink),
        }
        Ok(())
    }

    /// Gives a message to the oldest receive that accepts it, or queues it.
    #[inline(always)]
    pub(super) fn arrived(
        &mut self,
        mut message: Message<H>,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<(), Fault> {
        let envelope = message.envelope;
        let posted =
            if self.matcher.defers_in(envelope.comm) { None } else { self.matcher.receive_for(&envelope) };
        if posted.is_some_and(|posted| !self.reclaim(posted, sink)) {
            // The link has matched this receive with an earlier message, which must be polled and handled first.
            sink.step(Step::Stalled);
            self.stalled.push_back(Ordered::Message(message).kept(sink));
            return Ok(());
        }
        if let Some(posted) = posted {
            self.expected(posted, message, sink);
        } else {
            emit_arrival(envelope, sink);
            sink.step(Step::Unexpected);
            message.keep(sink);
            self.matcher.wait(message);
        }
        Ok(())
    }

    /// Takes in a message whose receive has been found.
    #[inline(always)]
    pub(super) fn expected(&mut self, posted: Handle, message: Message<H>, sink: &mut impl Sink<Held = H>) {
        emit_arrival(message.envelope, sink);
        sink.step(Step::Expected);
        let receive = self.matcher.posted.remove(posted);
        self.matched(&receive, message, sink);
    }

    /// Takes in a message that the link matched, and then the packets that stalled until that match was known.
    #[inline(never)]
    pub(super) fn arrived_matched(
        &mut self,
        request: Request,
        message: Message<H>,
        sink: &mut impl Sink<Held = H>,
    ) -> Result<(), Fault> {
        let Phase::Posted(posted) = self.requests.phase(request) else {
            return Err(Fault::protocol_error("a link's match of a message", message.envelope.source));
        };
        sink.step(Step::LinkMatched);
        sink.event(&Event::Arrived(message.envelope));
        let receive = self.matcher.posted.remove(posted);
        self.matched(&receive, message, sink);
        let mut stalled = std::mem::take(&mut self.stalled);
        while self.stalled.is_empty()
            && let Some(ordered) = stalled.pop_front()
        {
            self.admit_now(ordered, sink)?;
        }
        self.stalled.append(&mut stalled);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn matched(&mut self, receive: &Receive, message: Message<H>, sink: &mut impl Sink<Held = H>) {
        if let Owner::Request(request) = receive.owner {
            emit(sink, Event::Matched(request, message.envelope));
        } else if let Owner::Collective(id) = receive.owner
            && message.envelope.size > receive.into.len
        {
            self.collectives.note_truncation(id, message.envelope.source, message.envelope.size);
        }
        self.deliver(receive.owner, receive.into, message, sink);
    }

    /// Starts moving a matched message into its buffer. Nothing is written past the buffer's end.
    #[inline(always)]
    fn deliver(&mut self, owner: Owner, room: Span, message: Message<H>, sink: &mut impl Sink<Held = H>) {
        let Message { envelope, rendezvous, carried, held, .. } = message;
        let into = room.part(0, room.len.min(envelope.size));
        let first = into.part(0, into.len.min(carried));
        match held {
            Some(held) => sink.unhold(held, Some(first).filter(|first| first.len > 0)),
            None if first.len > 0 => sink.place(first),
            None => {}
        }
        let peer = self.peer(envelope.source);
        if let Some(announcement) = rendezvous {
            if let Owner::Request(request) = owner {
                self.requests.set(request, Phase::Active);
            }
            // Field by field, so that the message need not be in memory for the sake of this rare call.
            let envelope = Envelope {
                source: envelope.source,
                comm: envelope.comm,
                tag: envelope.tag,
                size: envelope.size,
            };
            self.answer(peer, Matched { owner, envelope, announcement, into, placed: first.len }, sink);
        } else {
            let state = &mut self.peers[peer];
            if !state.consumes_at_once(self.setup.profile().link(state.channel.via), carried) {
                self.on_eager_match(peer, owner, carried, sink);
            }
            self.finish(owner, Status { message: Some(envelope), ..Status::default() }, sink);
        }
    }

    #[cold]
    #[inline(never)]
    fn on_eager_match(&mut self, peer: PeerId, owner: Owner, size: u64, sink: &mut impl Sink<Held = H>) {
        self.with_peer(peer, sink, |transfer, cx| cx.on_eager_match(owner, size, transfer));
    }

    #[inline(never)]
    fn answer(&mut self, peer: PeerId, matched: Matched, sink: &mut impl Sink<Held = H>) {
        self.note_packet_to(matched.envelope.source);
        self.with_peer(peer, sink, |transfer, cx| transfer.on_match(matched, cx));
    }

    pub(super) fn cancel_receive(
        &mut self,
        request: Request,
        posted: Handle,
        sink: &mut impl Sink<Held = H>,
    ) {
        if let Some(peer) = self.peer_with_own_transfer(self.matcher.posted.get(posted).pattern.from) {
            self.with_peer(peer, sink, |transfer, cx| transfer.cancel_receive(Owner::Request(request), cx));
        } else if self.reclaim(posted, sink) {
            self.withdraw_receive(request, sink);
            self.requests.complete(request, Status { cancelled: true, ..Status::default() }, sink);
        }
    }

    /// Takes a cancelled request out of the queue of posted receives, if it is there.
    #[cold]
    pub(super) fn withdraw_receive(&mut self, request: Request, sink: &mut impl Sink<Held = H>) {
        if let Phase::Posted(posted) = self.requests.phase(request) {
            sink.step(Step::Cancelled);
            self.matcher.posted.remove(posted);
        }
    }

    /// Drops an announced message at its sender's request, unless it has been matched.
    fn revoke(&mut self, source: Rank, send: TransferId, sink: &mut impl Sink<Held = H>) {
        // A message under the hint may have passed this cancel, and reuse the number of the one that it meant.
        let is_meant = |message: &Message<H>| {
            message.envelope.source == source
                && !message.overtaking
                && message.rendezvous.is_some_and(|announced| announced.send == send)
        };
        let waiting = &self.matcher.unexpected;
        let Some((handle, meant)) = waiting.iter().find(|(_, message)| is_meant(message)) else { return };
        let earlier = waiting.iter().take_while(|&(other, _)| other != handle);
        let alike = earlier.filter(|(_, other)| other.envelope == meant.envelope).count();
        sink.event(&Event::Revoked(meant.envelope, alike as u32));
        if let Some(held) = self.matcher.take(handle).held {
            sink.unhold(held, None);
        }
        let peer = self.peer(source);
        self.with_peer(peer, sink, |transfer, cx| transfer.on_revoked(send, cx));
    }
}
