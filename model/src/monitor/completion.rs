//! Whether a request may complete, and whether its buffer holds what it should.

use super::records::{Message, Phase, RequestRecord};
use super::{Attendance, Monitor, Notice, NoticeSink};
use crate::finding::{DataFlaw, Fact, Integrity, Kind, Order, WhichMessage};
use crate::{Contents, Identity, Misuse, Rank, Request, Status, Violation};

impl Monitor {
    #[inline]
    pub(super) fn completed(
        &mut self,
        request: Request,
        status: &Status,
        contents: &Contents,
        out: &mut impl NoticeSink,
    ) -> Result<(), Violation> {
        let cancelling = self.requests.get(request.index()).is_some_and(|open| open.cancelling);
        let mut due = Status { cancelled: status.cancelled, ..Status::default() };
        let mut probed = false;
        match *self.phase(request) {
            Phase::Free | Phase::ClaimedNothing | Phase::Claimed(_) | Phase::Complete { .. } => {
                return Err(self.request_fault(request, Integrity::CompletedInactive));
            }
            _ if status.cancelled && !cancelling => {
                return Err(self.request_fault(request, Integrity::UnaskedCancel));
            }
            Phase::Receiving(message) if status.cancelled => {
                let violation = self.request_fault(request, Integrity::CancelledAndMatched);
                return Err(violation.note_sender(&message, WhichMessage::Only));
            }
            Phase::Receiving(mut message) => {
                self.check_delivery(request, &mut message, contents)?;
                (due.message, due.value, probed) = (Some(message.envelope), message.value, message.probed);
            }
            Phase::Joined { runs_schedule } => {
                match *contents {
                    Contents::Damaged { .. } => {
                        return Err(self.request_fault(request, Integrity::DamagedResult));
                    }
                    Contents::Intact { value, .. } => due.value = value,
                    Contents::Untouched => {}
                }
                out.attend(Attendance::Leave { request, result: runs_schedule.then_some(due.value) });
            }
            Phase::Posted(_) if !status.cancelled => {
                return Err(self.request_fault(request, Integrity::CompletedUnmatched));
            }
            _ if *contents != Contents::Untouched => {
                return Err(self.request_fault(request, Integrity::BufferWritten));
            }
            Phase::Sending { to, ordinal, .. } if status.cancelled => {
                out.notify(to, Notice::Cancelled { back: self.next_ordinal(to).wrapping_sub(ordinal) });
            }
            Phase::Sending { to, awaits_receive: true, .. } => {
                return Err(self.completed_before_receive(request, to));
            }
            Phase::Sending { .. } | Phase::Posted(_) | Phase::Null | Phase::Detaching => {}
        }
        if status.message != due.message {
            return Err(self.request_fault(request, Integrity::WrongEnvelope));
        }
        if let Phase::Posted(slot) = *self.phase(request) {
            self.posted.remove(slot);
        }
        self.note_completion(request, &due);
        let open = self.record_mut(request);
        (open.phase, open.cancelling) = (Phase::Complete { status: due, probed }, false);
        Ok(())
    }

    /// The receive for a synchronous send has started.
    #[inline]
    pub(super) fn release(&mut self, request: Request) {
        if let Some(RequestRecord { phase: Phase::Sending { awaits_receive, .. }, .. }) =
            self.requests.get_mut(request.index())
        {
            *awaits_receive = false;
        }
    }

    #[cold]
    fn completed_before_receive(&self, request: Request, to: Rank) -> Violation {
        let kind = Kind::Ordering(self.rank, Order::SynchronousSendEarly { receiver: to });
        self.violation(kind, self.start_site(request), Fact::StartedSend)
    }

    #[inline]
    fn check_delivery(
        &mut self,
        request: Request,
        due: &mut Message,
        found: &Contents,
    ) -> Result<(), Violation> {
        if holds(found, due) {
            return Ok(());
        }
        self.correct_guess(due, |twin| holds(found, twin));
        if holds(found, due) { Ok(()) } else { Err(self.misdelivered(request, due, found)) }
    }

    #[cold]
    fn misdelivered(&self, request: Request, due: &Message, found: &Contents) -> Violation {
        let (site, sender) = (self.start_site(request), due.envelope.source);
        let is_delivered = |other: &&Message| other.envelope.source == sender && holds(found, other);
        let flaw = match *found {
            Contents::Untouched => DataFlaw::Unwritten,
            Contents::Damaged { offset } => DataFlaw::Damaged { offset },
            Contents::Intact { identity, value, len } => {
                if let Some(other) = self.outstanding().find(is_delivered) {
                    let kind = Kind::Ordering(self.rank, Order::ContentsSwapped { sender });
                    return (self.violation(kind, site, Fact::PostedReceive))
                        .note_sender(due, WhichMessage::Expected)
                        .note_sender(other, WhichMessage::Delivered);
                }
                if identity.is_some_and(|identity| identity != due.identity()) {
                    DataFlaw::OtherMessage
                } else if len != due.envelope.size {
                    DataFlaw::Length(len)
                } else {
                    DataFlaw::Value { found: value, expected: due.value }
                }
            }
        };
        let kind = Kind::Integrity(self.rank, Integrity::WrongData { message: due.envelope, flaw });
        self.violation(kind, site, Fact::PostedReceive).note_sender(due, WhichMessage::Only)
    }

    #[cold]
    pub(super) fn misused(&self, misuse: Misuse) -> Violation {
        let fault = Integrity::Memory(misuse);
        match misuse {
            Misuse::AfterCompletion(request) | Misuse::OutOfBounds(request) => {
                self.request_fault(request, fault)
            }
            Misuse::StaleRegistration | Misuse::Freed => Violation::new(Kind::Integrity(self.rank, fault)),
        }
    }
}

impl Message {
    #[inline]
    fn identity(&self) -> Identity {
        Identity { source: self.envelope.source, ordinal: self.ordinal }
    }
}

/// Whether a buffer holds exactly this message, as far as its contents can tell.
#[inline]
fn holds(found: &Contents, message: &Message) -> bool {
    match *found {
        Contents::Untouched => message.envelope.size == 0,
        Contents::Intact { identity, value, len } => {
            (value, len) == (message.value, message.envelope.size)
                && identity.is_none_or(|identity| identity == message.identity())
        }
        Contents::Damaged { .. } => false,
    }
}
