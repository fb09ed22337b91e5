//! Which message a match, a probe or a cancel must mean, by MPI's two rules of order.

use super::queue::Key;
use super::records::{Awaited, Counts, Message, Phase};
use super::{Monitor, Notice, NoticeSink, Started};
use crate::finding::{Fact, Integrity, Kind, Order, WhichMessage};
use crate::{Envelope, ProbeCall, Rank, Request, Site, Violation};

/// A receive or a probe, as the rules of order see it.
#[derive(Clone, Copy)]
pub(super) struct Query {
    pub key: Key,
    pub exempt: bool,
    /// Its slot in the posted queue. A probe has none: it stands behind every receive.
    pub slot: Option<u32>,
    pub site: Option<Site>,
}

impl Monitor {
    #[inline]
    pub(super) fn announce(&mut self, source: Rank, send: Started) {
        let Started { comm, tag, size, value, synchronous, exempt, site } = send;
        let announced = &mut self.peers.entry(source, Counts::default()).announced;
        let ordinal = std::mem::replace(announced, announced.wrapping_add(1));
        let envelope = Envelope { source, comm, tag, size };
        self.enqueue(Message { envelope, ordinal, value, synchronous, exempt, probed: false, site });
    }

    #[inline(always)]
    pub(super) fn enqueue(&mut self, message: Message) {
        self.exempt += u32::from(message.exempt);
        self.unmatched.push(message);
    }

    #[inline(always)]
    fn take(&mut self, slot: u32) -> Message {
        let message = self.unmatched.remove(slot);
        self.exempt -= u32::from(message.exempt);
        message
    }

    #[inline]
    pub(super) fn matched(
        &mut self,
        request: Request,
        claim: &Envelope,
        out: &mut impl NoticeSink,
    ) -> Result<(), Violation> {
        let Phase::Posted(slot) = *self.phase(request) else { return self.claimed(request, claim, out) };
        let posted = self.posted[slot];
        let query = Query {
            key: posted.key,
            exempt: posted.exempt,
            slot: Some(slot),
            site: self.start_site(request),
        };
        let message = self.choose(request, &query, claim, out)?;
        self.posted.remove(slot);
        if let Some(source) = self.sources.as_mut().and_then(|sources| sources.get_mut(posted.place as usize))
        {
            *source = Some(claim.source);
        }
        self.receive(request, message, posted.room, out)
    }

    /// A match that no posted receive accounts for must be that of the matched probe in progress.
    #[inline(never)]
    fn claimed(
        &mut self,
        request: Request,
        claim: &Envelope,
        out: &mut impl NoticeSink,
    ) -> Result<(), Violation> {
        if let Awaited::Message(probe) = self.awaited
            && let Some(query) = self.query_of_probe(&probe)
            && self.in_call
            && probe.claim == Some(request)
            && self.phase(request).is_free()
        {
            let message = self.choose(request, &query, claim, out)?;
            let site = self.site;
            let open = self.record_mut(request);
            (open.phase, open.site) = (Phase::Claimed(message), site);
            return Ok(());
        }
        let fault = match self.phase(request) {
            Phase::Claimed(_) | Phase::Receiving(_) | Phase::Complete { .. } => {
                Integrity::MatchedTwice(*claim)
            }
            _ => Integrity::MatchedToNoReceive(*claim),
        };
        Err(self.request_fault(request, fault))
    }

    /// `None` for a probe of `MPI_PROC_NULL`.
    pub(super) fn query_of_probe(&self, probe: &ProbeCall) -> Option<Query> {
        let key = Key::of_pattern(&probe.pattern)?;
        Some(Query { key, exempt: self.overtaking.contains(&key.comm), slot: None, site: self.site.0 })
    }

    /// Works out which message the engine's match must be, and takes it out of the queue.
    #[inline(always)]
    fn choose(
        &mut self,
        request: Request,
        query: &Query,
        claim: &Envelope,
        out: &mut impl NoticeSink,
    ) -> Result<Message, Violation> {
        let slot = self.identify(query, claim)?;
        if self.may_overtake(query) {
            self.exempt_twins(query.exempt, slot, out);
        }
        self.note_match(request, query, slot);
        Ok(self.take(slot))
    }

    /// A receive has started on a message.
    #[inline(always)]
    pub(super) fn receive(
        &mut self,
        request: Request,
        mut message: Message,
        room: u64,
        out: &mut impl NoticeSink,
    ) -> Result<(), Violation> {
        if let Some(send) = message.synchronous.take() {
            out.notify(message.envelope.source, Notice::Receiving(send));
        }
        self.record_mut(request).phase = Phase::Receiving(message);
        if message.envelope.size <= room { Ok(()) } else { Err(self.truncated(request, room)) }
    }

    #[cold]
    fn truncated(&self, request: Request, room: u64) -> Violation {
        let Phase::Receiving(message) = self.phase(request) else {
            unreachable!("the receive has just started")
        };
        let kind = Kind::Truncation { rank: self.rank, message: message.envelope, room };
        self.violation(kind, self.start_site(request), Fact::PostedRoom(room))
            .note_sender(message, WhichMessage::Only)
    }

    /// The slot of the message with the claimed envelope that the query may take now.
    #[inline(always)]
    pub(super) fn identify(&self, query: &Query, claim: &Envelope) -> Result<u32, Violation> {
        if !Key::accepting(claim).contains(&query.key) {
            return Err(self.illegal_match(query, claim));
        }
        let due = self.due(query, claim.source).filter(|&slot| self.unmatched[slot].envelope == *claim);
        due.or_else(|| self.overtaking_candidate(query.exempt, claim))
            .ok_or_else(|| self.illegal_match(query, claim))
    }

    /// The one message from a source that the rules of order allow the query, if there is one.
    #[inline(always)]
    pub(super) fn due(&self, query: &Query, source: Rank) -> Option<u32> {
        let slot = self.oldest(query, source)?;
        self.earlier_receive(query, &self.unmatched[slot].envelope).is_none().then_some(slot)
    }

    /// The first rule: of one sender's messages that fit, the first sent is taken first.
    #[inline(always)]
    fn oldest(&self, query: &Query, source: Rank) -> Option<u32> {
        self.unmatched.first([query.key.sent_by(source)], |message| !message.exempt)
    }

    /// The second rule: of the receives that a message fits, the first posted takes it.
    #[inline(always)]
    fn earlier_receive(&self, query: &Query, envelope: &Envelope) -> Option<u32> {
        if query.exempt {
            return None;
        }
        let first = self.posted.first(Key::accepting(envelope), |posted| !posted.exempt);
        first.filter(|_| first != query.slot)
    }

    #[cold]
    fn illegal_match(&self, query: &Query, claim: &Envelope) -> Violation {
        let violation = |kind| self.violation(kind, query.site, Fact::AskedFor(query.key.pattern()));
        if !Key::accepting(claim).contains(&query.key) {
            return violation(Kind::Integrity(self.rank, Integrity::UnwantedMessage(*claim)));
        }
        let Some(slot) = self.unmatched.first([Key::of(claim)], |message| message.envelope == *claim) else {
            return violation(Kind::Integrity(self.rank, Integrity::UnsentMessage(*claim)));
        };
        let taken = &self.unmatched[slot];
        if let Some(oldest) = self.oldest(query, claim.source).filter(|&oldest| oldest != slot) {
            return violation(Kind::Ordering(self.rank, Order::MessageOvertook(*claim)))
                .note_sender(&self.unmatched[oldest], WhichMessage::Earlier)
                .note_sender(taken, WhichMessage::Later);
        }
        let earlier =
            self.earlier_receive(query, claim).and_then(|slot| self.start_site(self.posted[slot].request));
        violation(Kind::Ordering(self.rank, Order::ReceiveOvertook(*claim)))
            .note(self.rank, earlier, Fact::PostedEarlierReceive)
            .note_sender(taken, WhichMessage::Only)
    }

    /// The engine removed an unmatched message because its sender cancelled it.
    pub(super) fn revoke(
        &mut self,
        envelope: &Envelope,
        nth: u32,
        out: &mut impl NoticeSink,
    ) -> Result<(), Violation> {
        let mut passed = 0..nth;
        let chosen = |message: &Message| message.envelope == *envelope && passed.next().is_none();
        let Some(slot) = self.unmatched.first([Key::of(envelope)], chosen) else {
            return Err(Violation::new(Kind::Integrity(self.rank, Integrity::CancelledAbsent(*envelope))));
        };
        // The engine counts in order of arrival, which an exempt twin may have changed.
        if self.overtaking_candidate(false, envelope).is_some() {
            self.exempt_twins(true, slot, out);
        }
        let message = self.take(slot);
        self.revoked.push(message);
        if let Some(fairness) = &mut self.fairness {
            fairness.revoke(envelope, out);
        }
        Ok(())
    }

    /// A sender was told that its send is cancelled, so no receive may have it.
    pub(super) fn withdraw(&mut self, source: Rank, back: u32) -> Result<(), Violation> {
        let ordinal = self.next_announced(source).wrapping_sub(back);
        let is_wanted = |message: &Message| message.envelope.source == source && message.ordinal == ordinal;
        if let Some(place) = self.revoked.iter().position(is_wanted) {
            self.revoked.remove(place);
            return Ok(());
        }
        if self.withdraw_twin(source, ordinal) {
            return Ok(());
        }
        let slot = self.unmatched.iter().find(|(_, message)| is_wanted(message)).map(|(slot, _)| slot);
        if let Some(slot) = slot {
            self.take(slot);
            return Ok(());
        }
        let violation =
            Violation::new(Kind::Integrity(self.rank, Integrity::CancelledAndTaken { sender: source }));
        Err(self
            .outstanding()
            .filter(|message| is_wanted(message))
            .fold(violation, |violation, message| violation.note_sender(message, WhichMessage::Only)))
    }
}
