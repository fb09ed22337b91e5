//! MPI's rules, as a judge of [`Event`]s. It shares no logic with any engine.
//!
//! Each rank has a [`Monitor`], which sees that rank's events in order and no clock. What one monitor must
//! know of another travels as a [`Notice`], and the facts of collectives meet in one [`Agreement`]. A driver
//! that holds every rank in one place can leave all the routing to a [`Job`].
//!
//! # The stored form
//!
//! A monitor is a [`State`](crate::State). So that looping programs repeat their states, ordinals are stored
//! relative to [`Monitor::next_ordinal`] and [`Monitor::heard`], which are both 0 after `decode`. A driver
//! that stores an [`Identity`](crate::Identity) must rebase it in the same way. Notices need no rebasing.
//! Sites are not stored: to tell a violation in full, replay it on fresh monitors.

mod agreement;
mod calls;
mod completion;
mod deadlock;
mod fairness;
mod job;
mod listener;
mod matching;
mod outlook;
mod overtaking;
mod queue;
mod ready;
mod records;
mod replies;
mod rivals;
mod stored;
#[cfg(test)]
mod tests;
mod violations;

pub use agreement::{Agreement, Attendance, Presence};
pub use deadlock::explain_deadlock;
pub use job::{Job, conclude};
pub use listener::{Aside, Listener, Notice, ReadySend, Service, Started};
pub use outlook::{Lack, Outlook, Sought};

use crate::{Comm, Event, NearMap, Properties, Rank, Request, Site, Violation};
use fairness::Fairness;
use queue::Queue;
use records::{Awaited, Counts, Message, Open, Posted};

/// What a monitor keeps track of, beyond the rules that are always checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Watch {
    /// The most times in a row that a waiting sender may be bypassed. It implies `service`.
    pub max_bypass: Option<u32>,
    /// Whether to report bypasses and services to the [`Service`]. A wildcard then costs time in
    /// proportion to the senders that wait.
    pub service: bool,
    /// Whether to keep [`Monitor::outcome`].
    pub outcomes: bool,
}

impl From<Properties> for Watch {
    fn from(asked: Properties) -> Watch {
        Watch { max_bypass: asked.max_bypass, service: asked.starvation_free, outcomes: asked.deterministic }
    }
}

/// Judges one rank's events.
#[derive(Clone, Debug)]
pub struct Monitor {
    rank: Rank,
    ranks: u32,
    peers: NearMap<Rank, Counts>,
    /// By request number.
    requests: Vec<Open>,
    /// Messages announced to this rank and not yet taken; each sender's are in the order sent.
    untaken: Queue<Message, 2>,
    /// How many of `untaken` are exempt from the rules of order.
    exempt: u32,
    /// Messages that the engine gave up, until their senders confirm the cancel.
    revoked: Vec<Message>,
    /// Receives that have no message yet, in posting order.
    posted: Queue<Posted, 1>,
    /// The contexts on which the overtaking hint is set, sorted.
    overtaking: Vec<Comm>,
    /// The last call that could wait for something, with its requests and its place.
    awaited: Awaited,
    listed: Vec<Request>,
    site: Aside<Site>,
    /// Whether that call has yet to return.
    inside: bool,
    fairness: Option<Box<Fairness>>,
    /// A place for each receive, in posting order, filled by its match.
    sources: Option<Vec<Option<Rank>>>,
}

impl Monitor {
    /// The monitor of one rank, in a job of `ranks`.
    pub fn new(rank: Rank, ranks: u32, watch: Watch) -> Monitor {
        let fair = watch.service || watch.max_bypass.is_some();
        Monitor {
            rank,
            ranks,
            peers: NearMap::default(),
            requests: Vec::new(),
            untaken: Queue::default(),
            exempt: 0,
            revoked: Vec::new(),
            posted: Queue::default(),
            overtaking: Vec::new(),
            awaited: Awaited::Nothing,
            listed: Vec::new(),
            site: Aside(None),
            inside: false,
            fairness: fair.then(|| Box::new(Fairness::new(watch.max_bypass))),
            sources: watch.outcomes.then(Vec::new),
        }
    }

    /// Judges the rank's next event.
    ///
    /// After a violation of `bypass` the event has had its whole effect, and the run may go on. After any
    /// other, later verdicts mean nothing. No sequence of events causes a panic.
    #[inline(always)]
    pub fn observe(&mut self, event: &Event<'_>, listener: &mut impl Listener) -> Result<(), Violation> {
        match event {
            Event::Called(call, site) => self.called(call, *site, listener),
            Event::Arrived(envelope) => {
                if let Some(fairness) = &mut self.fairness {
                    fairness.arrive(envelope);
                }
                Ok(())
            }
            Event::Revoked(envelope, nth) => self.revoke(envelope, *nth, listener),
            Event::Matched(request, envelope) => self.matched(*request, envelope, listener),
            Event::Completed(request, status, contents) => {
                self.completed(*request, status, contents, listener)
            }
            Event::Returned(reply) => self.returned(reply, listener),
            Event::Misused(misuse) => Err(self.misused(*misuse)),
        }
    }

    /// Takes in what the monitor of rank `from` passed to [`Listener::notify`].
    #[inline]
    pub fn hear(&mut self, from: Rank, notice: Notice) -> Result<(), Violation> {
        match notice {
            Notice::Started(send) => self.announce(from, send),
            Notice::Receiving(request) => self.release(request),
            Notice::Cancelled { back } => return self.withdraw(from, back),
        }
        Ok(())
    }

    /// See [`preload`](crate::preload).
    #[inline]
    pub fn preload(&self) {
        crate::preload(&self.requests[..]);
        crate::preload(&self.listed[..]);
        self.untaken.preload();
        self.posted.preload();
    }

    /// The same for what [`Monitor::hear`] touches: at depth 0 within the monitor, and then beyond it.
    #[inline]
    pub fn preload_hearing(&self, depth: u32) {
        if depth == 0 {
            crate::preload(&self.peers);
            crate::preload(&self.untaken);
            crate::preload(&self.exempt);
        } else {
            self.untaken.preload();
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
    pub fn heard(&self, from: Rank) -> u32 {
        self.peers.get(from).map_or(0, |counts| counts.heard)
    }

    /// The sources that the rank's receives have matched, in posting order. Empty unless [`Watch::outcomes`].
    pub fn outcome(&self) -> Vec<Rank> {
        self.sources.iter().flatten().flatten().copied().collect()
    }
}
