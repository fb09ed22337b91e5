//! Whether a request may complete, and whether its buffer holds what it should.

use super::records::{Message, Open, Phase};
use super::{Attendance, Listener, Monitor, Notice, words};
use crate::{Collective, Contents, Identity, Misuse, Property, Rank, Request, Status, Violation};

impl Monitor {
    #[inline]
    pub(super) fn completed(
        &mut self,
        request: Request,
        status: &Status,
        contents: &Contents,
        out: &mut impl Listener,
    ) -> Result<(), Violation> {
        let cancelling = self.requests.get(request.index()).is_some_and(|open| open.cancelling);
        let mut due = Status { cancelled: status.cancelled, ..Status::default() };
        let mut probed = false;
        match *self.phase(request) {
            Phase::Free | Phase::ClaimedNothing | Phase::Claimed(_) | Phase::Complete { .. } => {
                return Err(self.corrupt(request, "completed a request that was not in progress"));
            }
            _ if status.cancelled && !cancelling => {
                return Err(self.corrupt(request, "was told of a cancel that it had not asked for"));
            }
            Phase::Receiving(message) if status.cancelled => {
                let violation = self.corrupt(request, "had a receive both cancelled and matched");
                return Err(violation.sent(&message, "the message"));
            }
            Phase::Receiving(mut message) => {
                self.check_delivery(request, &mut message, contents)?;
                (due.message, due.value, probed) = (Some(message.envelope), message.value, message.probed);
            }
            Phase::Joined { kind, input } => {
                due.value = self.result(request, kind, input, contents)?;
                out.attend(Attendance::Leave { request, result: due.value, site: self.open(request).site });
            }
            Phase::Posted(_) if !status.cancelled => {
                return Err(self.corrupt(request, "completed a receive that had matched no message"));
            }
            _ if *contents != Contents::Untouched => {
                return Err(
                    self.corrupt(request, "had a buffer written by an operation that receives nothing")
                );
            }
            Phase::Sending { to, ordinal, .. } if status.cancelled => {
                out.notify(to, Notice::Cancelled { back: self.next_ordinal(to).wrapping_sub(ordinal) });
            }
            Phase::Sending { to, held: true, .. } => return Err(self.premature(request, to)),
            Phase::Sending { .. } | Phase::Posted(_) | Phase::Null => {}
        }
        if status.message != due.message {
            return Err(self.corrupt(request, "completed a request with the wrong source, tag or size"));
        }
        if let Phase::Posted(slot) = *self.phase(request) {
            self.posted.remove(slot);
        }
        let open = self.open(request);
        (open.phase, open.cancelling) = (Phase::Complete { status: due, probed }, false);
        Ok(())
    }

    /// The receive for a synchronous send has started.
    #[inline]
    pub(super) fn release(&mut self, request: Request) {
        if let Some(Open { phase: Phase::Sending { held, .. }, .. }) = self.requests.get_mut(request.index())
        {
            *held = false;
        }
    }

    #[cold]
    fn premature(&self, request: Request, to: Rank) -> Violation {
        let deed = format!("completed a synchronous send before rank {to} started its receive");
        self.blame(Property::Ordering, self.origin(request), &deed, "started the send")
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
        self.correct(due, |twin| holds(found, twin));
        if holds(found, due) { Ok(()) } else { Err(self.misdelivered(request, due, found)) }
    }

    #[cold]
    fn misdelivered(&self, request: Request, due: &Message, found: &Contents) -> Violation {
        let expected = words::message(&due.envelope);
        let site = self.origin(request);
        let rival = |other: &&Message| other.envelope.source == due.envelope.source && holds(found, other);
        let flaw = match *found {
            Contents::Untouched => "nothing was written".into(),
            Contents::Damaged { offset } => format!("byte {offset} is missing, misplaced or written twice"),
            Contents::Intact { identity, value, len } => {
                if let Some(other) = self.outstanding().find(rival) {
                    let deed =
                        format!("received two messages from rank {} out of order", due.envelope.source);
                    return (self.blame(Property::Ordering, site, &deed, "posted the receive"))
                        .sent(due, "the message that was due")
                        .sent(other, "the message that came instead");
                }
                if identity.is_some_and(|identity| identity != due.identity()) {
                    "the bytes are those of another message".into()
                } else if len != due.envelope.size {
                    format!("{} came", words::count(len, "byte"))
                } else {
                    format!("it holds {value} instead of {}", due.value)
                }
            }
        };
        let deed = format!("received {expected}, but {flaw}");
        self.blame(Property::Integrity, site, &deed, "posted the receive").sent(due, "the message")
    }

    /// The value that a collective left in its buffer.
    fn result(
        &self,
        request: Request,
        kind: Collective,
        input: i64,
        found: &Contents,
    ) -> Result<i64, Violation> {
        let (Collective::Bcast { size, .. } | Collective::Allreduce { size, .. }) = kind else {
            return Ok(0);
        };
        match *found {
            Contents::Untouched => Ok(input),
            Contents::Intact { value, len, .. } if len == size => Ok(value),
            _ => {
                Err(self.corrupt(request, &format!("got a damaged result from {}", words::collective(kind))))
            }
        }
    }

    #[cold]
    pub(super) fn misused(&self, misuse: Misuse) -> Violation {
        let deed = match misuse {
            Misuse::AfterCompletion(request) => {
                return self.corrupt(request, "had a buffer used after its request had completed");
            }
            Misuse::OutOfBounds(request) => return self.corrupt(request, "had a buffer used past its end"),
            Misuse::StaleRegistration => "had memory accessed through a registration that is no longer valid",
            Misuse::Freed => "used an internal buffer after freeing it",
        };
        Violation::told(Property::Integrity, format!("rank {} {deed}", self.rank))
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
