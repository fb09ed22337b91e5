//! Whether the reply to a call is true of its requests and messages.

use super::records::{Awaited, Phase};
use super::{Monitor, NoticeSink};
use crate::finding::{Fact, Integrity, Kind, ReplyFlaw};
use crate::{Done, Envelope, ProbeCall, Quorum, Reply, Request, Source, Violation};

impl Monitor {
    #[inline]
    pub(super) fn returned(&mut self, reply: &Reply<'_>, out: &mut impl NoticeSink) -> Result<(), Violation> {
        let awaited = if std::mem::take(&mut self.in_call) { self.awaited } else { Awaited::Nothing };
        match (awaited, reply) {
            (Awaited::Nothing | Awaited::Signal(_), Reply::None | Reply::Chosen(_)) => Ok(()),
            (Awaited::Requests { quorum, .. }, Reply::Done(done)) => self.return_requests(quorum, done, out),
            (Awaited::Requests { quorum, blocking: false }, Reply::NotYet) if self.active() != 0 => {
                self.note_miss(quorum, out)
            }
            (Awaited::Message(probe), Reply::Found(found)) => self.found(&probe, found.as_ref(), out),
            (Awaited::Message(probe), Reply::NotYet) if self.may_miss(&probe) => Ok(()),
            _ => Err(self.false_reply(ReplyFlaw::Impossible)),
        }
    }

    /// How many requests of the call's list are not null.
    #[inline]
    fn active(&self) -> usize {
        self.listed.iter().filter(|&&request| request != Request::NULL).count()
    }

    fn may_miss(&self, probe: &ProbeCall) -> bool {
        let unclaimed = probe.claim.is_none_or(|claim| self.phase(claim).is_free());
        !probe.blocking && probe.pattern.from != Source::Null && unclaimed
    }

    #[inline]
    fn return_requests(
        &mut self,
        quorum: Quorum,
        done: &[Done],
        out: &mut impl NoticeSink,
    ) -> Result<(), Violation> {
        let active = self.active();
        let enough = match quorum {
            Quorum::All => done.len() == active,
            Quorum::Any => done.len() == active.min(1),
            Quorum::Some => done.len() >= active.min(1),
        };
        if !enough {
            return Err(self.false_reply(ReplyFlaw::Count { given: done.len(), active }));
        }
        let mut verdict = Ok(());
        for &Done { index, request, status } in done {
            if self.listed.get(index as usize) != Some(&request) {
                return Err(self.false_reply(ReplyFlaw::Unlisted));
            }
            if request == Request::COMPLETE {
                continue;
            }
            let Phase::Complete { status: due, probed } = *self.phase(request) else {
                return Err(self.false_reply(ReplyFlaw::Incomplete));
            };
            if status != due {
                return Err(self.false_reply(ReplyFlaw::Status));
            }
            self.record_mut(request).phase = Phase::Free;
            if let Some(message) = &status.message
                && let Err(bypass) = self.note_delivery(request, message, !probed, quorum, out)
            {
                // The rest of the reply must still take effect.
                verdict = verdict.and(Err(bypass));
            }
        }
        verdict.and(self.note_reply(quorum == Quorum::Some, out))
    }

    fn found(
        &mut self,
        probe: &ProbeCall,
        found: Option<&Envelope>,
        out: &mut impl NoticeSink,
    ) -> Result<(), Violation> {
        match (self.query_of_probe(probe), found, probe.claim) {
            (None, None, None) => Ok(()),
            (None, None, Some(claim)) => {
                self.record_mut(claim).phase = Phase::ClaimedNothing;
                Ok(())
            }
            (Some(query), Some(envelope), None) => {
                let slot = self.identify(&query, envelope)?;
                self.note_probe(&query, slot, out)
            }
            (Some(_), Some(envelope), Some(claim)) => match self.phase(claim) {
                Phase::Claimed(message) if message.envelope == *envelope => {
                    self.note_claim(claim, envelope, out)
                }
                _ => Err(self.false_reply(ReplyFlaw::Unclaimed)),
            },
            _ => Err(self.false_reply(ReplyFlaw::ProbeResult)),
        }
    }

    #[cold]
    fn false_reply(&self, flaw: ReplyFlaw) -> Violation {
        self.violation(Kind::Integrity(self.rank, Integrity::Reply(flaw)), self.site.0, Fact::MadeCall)
    }
}
