//! MPI's rules, as a judge of [`Event`]s. It shares no logic with any engine.
//!
//! Each rank has a [`Monitor`], which sees that rank's events in order and no clock. What one monitor must
//! know of another travels as a [`Notice`], and the facts of collectives meet in one [`Agreement`]. A driver
//! that holds every rank in one place can leave all the routing to a [`JobMonitor`].
//!
//! A message's *ordinal* is the number of sends that its sender had started to the same receiver before it. With the
//! sender, it identifies the message whatever its envelope.
//!
//! # The stored form
//!
//! A monitor is a [`State`](crate::State). So that looping programs repeat their states, ordinals are stored
//! relative to [`Monitor::next_ordinal`] and [`Monitor::next_announced`], which are both 0 after `decode`. A driver
//! that stores an [`Identity`](crate::Identity) must rebase it in the same way. Notices need no rebasing.
//! Sites are not stored: to get a violation with its sites, replay it on fresh monitors.

mod agreement;
mod calls;
mod completion;
mod deadlock;
mod fairness;
mod job;
mod matching;
mod notices;
mod outstanding;
mod overtaking;
mod queue;
mod ready;
mod records;
mod replies;
mod stored;
#[cfg(test)]
mod tests;
mod violations;
mod wait_state;

pub use agreement::{Agreement, Attendance, Presence};
pub use deadlock::explain_deadlock;
pub use job::{JobMonitor, conclude};
pub use notices::{Notice, NoticeSink, ReadySend, ServiceSink, Started, Unstored};
pub use outstanding::{Obligation, OpenRequest, OutstandingMessage, Stage};
pub use wait_state::{Awaiting, PendingReceive, WaitState};

use crate::{Comm, Event, InlineMap, Properties, Rank, Request, Site, Violation};
use fairness::Fairness;
use queue::Queue;
use records::{Awaited, Counts, Message, Posted, RequestRecord};

/// What a monitor keeps track of, beyond the rules that are always checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tracking {
    /// The most times in a row that a waiting sender may be bypassed. It implies `service`.
    pub max_bypass: Option<u32>,
    /// Whether to report bypasses and services to the [`ServiceSink`]. A wildcard then costs time in
    /// proportion to the senders that wait.
    pub service: bool,
    /// Whether to keep [`Monitor::outcome`].
    pub outcomes: bool,
}

impl From<Properties> for Tracking {
    fn from(asked: Properties) -> Tracking {
        Tracking {
            max_bypass: asked.max_bypass,
            service: asked.starvation_free,
            outcomes: asked.deterministic,
        }
    }
}

/// Judges one rank's events.
#[derive(Clone, Debug)]
pub struct Monitor {
    rank: Rank,
    ranks: u32,
    peers: InlineMap<Rank, Counts>,
    /// By request number.
    requests: Vec<RequestRecord>,
    /// Messages announced to this rank and not yet matched; each sender's are in the order sent.
    unmatched: Queue<Message, 2>,
    /// How many of `unmatched` are exempt from the rules of order.
    exempt: u32,
    /// Messages that the engine removed for a cancel, kept until each sender's monitor confirms it.
    revoked: Vec<Message>,
    /// Receives that have no message yet, in posting order.
    posted: Queue<Posted, 1>,
    /// The contexts on which the overtaking hint is set, sorted.
    overtaking: Vec<Comm>,
    /// What the last call that could wait is waiting for. `listed` has its requests, and `site` its place.
    awaited: Awaited,
    listed: Vec<Request>,
    site: Unstored<Site>,
    /// Whether that call has yet to return.
    in_call: bool,
    fairness: Option<Box<Fairness>>,
    /// The outcome so far: for each receive, in posting order, the source that it has matched.
    sources: Option<Vec<Option<Rank>>>,
}

impl Monitor {
    /// The monitor of one rank, in a job of `ranks`.
    pub fn new(rank: Rank, ranks: u32, tracking: Tracking) -> Monitor {
        let fair = tracking.service || tracking.max_bypass.is_some();
        Monitor {
            rank,
            ranks,
            peers: InlineMap::default(),
            requests: Vec::new(),
            unmatched: Queue::default(),
            exempt: 0,
            revoked: Vec::new(),
            posted: Queue::default(),
            overtaking: Vec::new(),
            awaited: Awaited::Nothing,
            listed: Vec::new(),
            site: Unstored(None),
            in_call: false,
            fairness: fair.then(|| Box::new(Fairness::new(tracking.max_bypass))),
            sources: tracking.outcomes.then(Vec::new),
        }
    }

    /// Judges the rank's next event.
    ///
    /// After a violation of `bypass` the event has had its whole effect, and the run may go on. After any
    /// other, later verdicts mean nothing. No sequence of events causes a panic.
    #[inline(always)]
    pub fn observe(&mut self, event: &Event<'_>, out: &mut impl NoticeSink) -> Result<(), Violation> {
        match event {
            Event::Called(call, site) => self.called(call, *site, out),
            Event::Arrived(envelope) => {
                if let Some(fairness) = &mut self.fairness {
                    fairness.arrive(envelope);
                }
                self.judge_history()
            }
            Event::Revoked(envelope, nth) => self.revoke(envelope, *nth, out),
            Event::Matched(request, envelope) => self.matched(*request, envelope, out),
            Event::Completed(request, status, contents) => self.completed(*request, status, contents, out),
            Event::Returned(reply) => self.returned(reply, out).and_then(|()| self.judge_history()),
            Event::Misused(misuse) => Err(self.misused(*misuse)),
        }
    }

    /// Takes in what the monitor of rank `from` passed to [`NoticeSink::notify`].
    #[inline]
    pub fn take_notice(&mut self, from: Rank, notice: Notice) -> Result<(), Violation> {
        match notice {
            Notice::Started(send) => self.announce(from, send),
            Notice::Receiving(request) => self.release(request),
            Notice::Cancelled { back } => return self.withdraw(from, back),
        }
        Ok(())
    }

    /// See [`prefetch`](crate::prefetch).
    #[inline]
    pub fn prefetch(&self) {
        crate::prefetch(&self.requests[..]);
        crate::prefetch(&self.listed[..]);
        self.unmatched.prefetch();
        self.posted.prefetch();
    }

    /// Prefetches what [`Monitor::take_notice`] touches: at depth 0 the monitor's own fields, and then
    /// what they point to.
    #[inline]
    pub fn prefetch_for_notice(&self, depth: u32) {
        if depth == 0 {
            crate::prefetch(&self.peers);
            crate::prefetch(&self.unmatched);
            crate::prefetch(&self.exempt);
        } else {
            self.unmatched.prefetch();
        }
    }

    /// The rank that it judges.
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// The ordinal of this rank's next send to a peer. Ask before the call is observed.
    #[inline]
    pub fn next_ordinal(&self, to: Rank) -> u32 {
        self.peers.get(to).map_or(0, |counts| counts.sent)
    }

    /// The ordinal of the next send that a peer will announce.
    #[inline]
    pub fn next_announced(&self, from: Rank) -> u32 {
        self.peers.get(from).map_or(0, |counts| counts.announced)
    }

    /// The sources that the rank's receives have matched, in posting order. Empty unless [`Tracking::outcomes`].
    pub fn outcome(&self) -> Vec<Rank> {
        self.sources.iter().flatten().flatten().copied().collect()
    }
}
