//! Which message a match, a probe or a cancel must mean, by MPI's two rules of order.

use super::queue::Key;
use super::records::{Awaited, Counts, Message, Phase};
use super::{Listener, Monitor, Notice, Started};
use crate::finding::{Fact, Integrity, Kind, Order, WhichMessage};
use crate::{Envelope, ProbeCall, Rank, Request, Site, Violation};

/// A receive or a probe, as the rules of order see it.
#[derive(Clone, Copy)]
pub(super) struct Seeker {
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
        let heard = &mut self.peers.entry(source, Counts::default()).heard;
        let ordinal = std::mem::replace(heard, heard.wrapping_add(1));
        let envelope = Envelope { source, comm, tag, size };
        self.offer(Message { envelope, ordinal, value, synchronous, exempt, probed: false, site });
    }

    #[inline(always)]
    pub(super) fn offer(&mut self, message: Message) {
        self.exempt += u32::from(message.exempt);
        self.untaken.push(message);
    }

    #[inline(always)]
    fn take(&mut self, slot: u32) -> Message {
        let message = self.untaken.remove(slot);
        self.exempt -= u32::from(message.exempt);
        message
    }

    #[inline]
    pub(super) fn matched(
        &mut self,
        request: Request,
        claim: &Envelope,
        out: &mut impl Listener,
    ) -> Result<(), Violation> {
        let Phase::Posted(slot) = *self.phase(request) else { return self.claimed(request, claim, out) };
        let posted = self.posted[slot];
        let seeker =
            Seeker { key: posted.key, exempt: posted.exempt, slot: Some(slot), site: self.origin(request) };
        let message = self.choose(request, &seeker, claim, out)?;
        self.posted.remove(slot);
        if let Some(sources) = &mut self.sources {
            sources[posted.place as usize] = Some(claim.source);
        }
        self.receive(request, message, posted.room, out)
    }

    /// A match that no posted receive accounts for must be that of the matched probe in progress.
    #[inline(never)]
    fn claimed(
        &mut self,
        request: Request,
        claim: &Envelope,
        out: &mut impl Listener,
    ) -> Result<(), Violation> {
        if let Awaited::Message(probe) = self.awaited
            && let Some(seeker) = self.prober(&probe)
            && self.inside
            && probe.claim == Some(request)
            && self.phase(request).is_free()
        {
            let message = self.choose(request, &seeker, claim, out)?;
            let site = self.site;
            let open = self.open(request);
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
    pub(super) fn prober(&self, probe: &ProbeCall) -> Option<Seeker> {
        let key = Key::of_pattern(&probe.pattern)?;
        Some(Seeker { key, exempt: self.overtaking.contains(&key.comm), slot: None, site: self.site.0 })
    }

    /// Takes the message that a match means out of the queue.
    #[inline(always)]
    fn choose(
        &mut self,
        request: Request,
        seeker: &Seeker,
        claim: &Envelope,
        out: &mut impl Listener,
    ) -> Result<Message, Violation> {
        let slot = self.identify(seeker, claim)?;
        if self.may_overtake(seeker) {
            self.blur(seeker.exempt, slot, out);
        }
        self.note_match(request, seeker, slot);
        Ok(self.take(slot))
    }

    /// A receive has started on a message.
    #[inline(always)]
    pub(super) fn receive(
        &mut self,
        request: Request,
        mut message: Message,
        room: u64,
        out: &mut impl Listener,
    ) -> Result<(), Violation> {
        if let Some(send) = message.synchronous.take() {
            out.notify(message.envelope.source, Notice::Receiving(send));
        }
        self.open(request).phase = Phase::Receiving(message);
        if message.envelope.size <= room { Ok(()) } else { Err(self.truncated(request, room)) }
    }

    #[cold]
    fn truncated(&self, request: Request, room: u64) -> Violation {
        let Phase::Receiving(message) = self.phase(request) else {
            unreachable!("the receive has just started")
        };
        let kind = Kind::Truncation { rank: self.rank, message: message.envelope, room };
        self.violation(kind, self.origin(request), Fact::PostedRoom(room))
            .note_sender(message, WhichMessage::Only)
    }

    /// The slot of the message with the claimed envelope that the seeker may take now.
    #[inline(always)]
    pub(super) fn identify(&self, seeker: &Seeker, claim: &Envelope) -> Result<u32, Violation> {
        if !Key::accepting(claim).contains(&seeker.key) {
            return Err(self.out_of_turn(seeker, claim));
        }
        let due = self.due(seeker, claim.source).filter(|&slot| self.untaken[slot].envelope == *claim);
        due.or_else(|| self.overtaker(seeker.exempt, claim)).ok_or_else(|| self.out_of_turn(seeker, claim))
    }

    /// The one message from a source that the rules of order allow the seeker, if there is one.
    #[inline(always)]
    pub(super) fn due(&self, seeker: &Seeker, source: Rank) -> Option<u32> {
        let slot = self.oldest(seeker, source)?;
        self.ahead_of(seeker, &self.untaken[slot].envelope).is_none().then_some(slot)
    }

    /// The first rule: of one sender's messages that fit, the first sent is taken first.
    #[inline(always)]
    fn oldest(&self, seeker: &Seeker, source: Rank) -> Option<u32> {
        self.untaken.first([seeker.key.sent_by(source)], |message| !message.exempt)
    }

    /// The second rule: of the receives that a message fits, the first posted takes it.
    #[inline(always)]
    fn ahead_of(&self, seeker: &Seeker, envelope: &Envelope) -> Option<u32> {
        if seeker.exempt {
            return None;
        }
        let first = self.posted.first(Key::accepting(envelope), |posted| !posted.exempt);
        first.filter(|_| first != seeker.slot)
    }

    #[cold]
    fn out_of_turn(&self, seeker: &Seeker, claim: &Envelope) -> Violation {
        let violation = |kind| self.violation(kind, seeker.site, Fact::AskedFor(seeker.key.pattern()));
        if !Key::accepting(claim).contains(&seeker.key) {
            return violation(Kind::Integrity(self.rank, Integrity::UnwantedMessage(*claim)));
        }
        let Some(slot) = self.untaken.first([Key::of(claim)], |message| message.envelope == *claim) else {
            return violation(Kind::Integrity(self.rank, Integrity::UnsentMessage(*claim)));
        };
        let taken = &self.untaken[slot];
        if let Some(oldest) = self.oldest(seeker, claim.source).filter(|&oldest| oldest != slot) {
            return violation(Kind::Ordering(self.rank, Order::MessageOvertook(*claim)))
                .note_sender(&self.untaken[oldest], WhichMessage::Earlier)
                .note_sender(taken, WhichMessage::Later);
        }
        let earlier = self.ahead_of(seeker, claim).and_then(|slot| self.origin(self.posted[slot].request));
        violation(Kind::Ordering(self.rank, Order::ReceiveOvertook(*claim)))
            .note(self.rank, earlier, Fact::PostedEarlierReceive)
            .note_sender(taken, WhichMessage::Only)
    }

    /// The engine gave up a message because its sender cancelled it.
    pub(super) fn revoke(
        &mut self,
        envelope: &Envelope,
        nth: u32,
        out: &mut impl Listener,
    ) -> Result<(), Violation> {
        let mut passed = 0..nth;
        let chosen = |message: &Message| message.envelope == *envelope && passed.next().is_none();
        let Some(slot) = self.untaken.first([Key::of(envelope)], chosen) else {
            return Err(Violation::new(Kind::Integrity(self.rank, Integrity::CancelledAbsent(*envelope))));
        };
        // The engine counts in order of arrival, which an exempt twin may have changed.
        if self.overtaker(false, envelope).is_some() {
            self.blur(true, slot, out);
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
        let ordinal = self.heard(source).wrapping_sub(back);
        let meant = |message: &Message| message.envelope.source == source && message.ordinal == ordinal;
        if let Some(place) = self.revoked.iter().position(meant) {
            self.revoked.remove(place);
            return Ok(());
        }
        if self.withdraw_twin(source, ordinal) {
            return Ok(());
        }
        let slot = self.untaken.iter().find(|(_, message)| meant(message)).map(|(slot, _)| slot);
        if let Some(slot) = slot {
            self.take(slot);
            return Ok(());
        }
        let violation =
            Violation::new(Kind::Integrity(self.rank, Integrity::CancelledAndTaken { sender: source }));
        Err(self
            .outstanding()
            .filter(|message| meant(message))
            .fold(violation, |violation, message| violation.note_sender(message, WhichMessage::Only)))
    }
}
