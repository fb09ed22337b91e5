//! The monitors of a whole job, and the checks at its end.

use super::records::Phase;
use super::{Agreement, Attendance, Monitor, Notice, NoticeSink, ReadySend, ServiceSink, Tracking};
use crate::finding::{Fact, Integrity, Kind, Leak, WhichMessage};
use crate::{Envelope, Event, Outcome, Rank, Violation};

/// Every rank's monitor, with notices delivered at once. Events must come in an order that respects causality.
#[derive(Clone, Debug)]
pub struct JobMonitor {
    /// By rank.
    pub monitors: Vec<Monitor>,
    /// The collectives.
    pub agreement: Agreement,
    /// Whether ready sends are judged. Clear it if events of different ranks may not be in their true order.
    pub ready_sends: bool,
    own: Vec<Notice>,
}

impl JobMonitor {
    /// For a job of so many ranks.
    pub fn new(ranks: u32, tracking: Tracking) -> JobMonitor {
        let monitors = (0..ranks).map(|rank| Monitor::new(Rank(rank), ranks, tracking)).collect();
        JobMonitor { monitors, agreement: Agreement::default(), ready_sends: true, own: Vec::new() }
    }

    /// As [`Monitor::observe`], for one of the job's ranks.
    #[inline]
    pub fn observe(
        &mut self,
        rank: Rank,
        event: &Event<'_>,
        service: &mut impl ServiceSink,
    ) -> Result<(), Violation> {
        let (below, rest) = self.monitors.split_at_mut(rank.index());
        let (monitor, above) = rest.split_first_mut().expect("the rank is in the job");
        let (agreement, own) = (&mut self.agreement, &mut self.own);
        let mut router = Router { rank, below, above, agreement, own, service, ready: None, violation: None };
        let verdict = monitor.observe(event, &mut router);
        let Router { ready, violation, .. } = router;
        if let Some(violation) = violation {
            return Err(*violation);
        }
        if !self.own.is_empty() {
            self.own.drain(..).try_for_each(|notice| monitor.take_notice(rank, notice))?;
        }
        match ready {
            Some(send) if self.ready_sends => self.monitors[send.to.index()].check_ready_send(&send),
            _ => verdict,
        }
    }

    /// As [`conclude`].
    pub fn conclude(&self) -> Result<(), Violation> {
        conclude(&self.monitors, &self.agreement)
    }

    /// As [`explain_deadlock`](super::explain_deadlock), when no unfinished rank can move.
    pub fn explain_deadlock(&self) -> Violation {
        super::explain_deadlock(&self.monitors, &self.agreement, |_| true)
    }

    /// Every rank's [`Monitor::outcome`].
    pub fn outcome(&self) -> Outcome {
        self.monitors.iter().map(Monitor::outcome).collect()
    }
}

/// Delivers one monitor's notices to those of the lower and the higher ranks, while that one is borrowed.
struct Router<'a, S> {
    rank: Rank,
    below: &'a mut [Monitor],
    above: &'a mut [Monitor],
    agreement: &'a mut Agreement,
    /// Notices to the monitor itself, which it takes once it has finished with the event.
    own: &'a mut Vec<Notice>,
    service: &'a mut S,
    ready: Option<ReadySend>,
    violation: Option<Box<Violation>>,
}

impl<S> Router<'_, S> {
    #[inline]
    fn keep(&mut self, verdict: Result<(), Violation>) {
        if let Err(violation) = verdict {
            self.violation = Some(Box::new(violation));
        }
    }
}

impl<S: ServiceSink> ServiceSink for Router<'_, S> {
    fn bypassed(&mut self, victim: Rank, run: u32) {
        self.service.bypassed(victim, run);
    }

    fn served(&mut self, message: &Envelope, run: u32) {
        self.service.served(message, run);
    }

    fn excused(&mut self, sender: Rank) {
        self.service.excused(sender);
    }
}

impl<S: ServiceSink> NoticeSink for Router<'_, S> {
    #[inline]
    fn notify(&mut self, to: Rank, notice: Notice) {
        let peer = match to.index().checked_sub(self.rank.index()) {
            None => &mut self.below[to.index()],
            Some(0) => return self.own.push(notice),
            Some(distance) => &mut self.above[distance - 1],
        };
        let verdict = peer.take_notice(self.rank, notice);
        self.keep(verdict);
    }

    fn attend(&mut self, attendance: Attendance) {
        let verdict = self.agreement.record(self.rank, attendance);
        self.keep(verdict);
    }

    fn ready_send(&mut self, send: ReadySend) {
        self.ready = Some(send);
    }
}

/// Judges a job whose ranks have all finished, once every packet and notice has been delivered: no
/// collective may lack a rank, and no message or request may be left over.
pub fn conclude<'a>(
    monitors: impl IntoIterator<Item = &'a Monitor>,
    agreement: &Agreement,
) -> Result<(), Violation> {
    agreement.check_joined(|_| true)?;
    monitors.into_iter().try_for_each(Monitor::conclude)
}

impl Monitor {
    /// This rank's part of [`conclude`].
    pub fn conclude(&self) -> Result<(), Violation> {
        if let Some(message) = self.revoked.first() {
            let violation = Violation::new(Kind::Integrity(self.rank, Integrity::Dropped));
            return Err(violation.note_sender(message, WhichMessage::Only));
        }
        if let Some((_, message)) = self.unmatched.iter().min_by_key(|(_, message)| message.envelope.source) {
            let violation =
                Violation::new(Kind::Leak(self.rank, Leak::Messages(self.unmatched.iter().count())));
            return Err(violation.note_sender(message, WhichMessage::Unreceived { receiver: self.rank }));
        }
        let mut open = self.requests.iter().filter(|open| !open.phase.is_free());
        let Some(first) = open.next() else { return Ok(()) };
        let fact = match first.phase {
            Phase::Claimed(_) => Fact::NeverReceivedClaim,
            _ => Fact::NeverWaited,
        };
        Err(self.violation(Kind::Leak(self.rank, Leak::Requests(open.count() + 1)), first.site.0, fact))
    }
}
