//! Bypasses by receives that name their source, where the program and not the library picks whom to serve.
//!
//! A sender is *ready* while only the program keeps it waiting:
//! - a named receive of its message is complete; or
//! - none of its messages is matched, and one has arrived for which no receive is posted.
//!
//! Each message that the program is given through a named receive bypasses the other senders that are ready. The second
//! kind counts only against an `irecv` that would accept the message but for its source, since a message of another
//! kind may rightly wait for a later part of the program. A match or a transfer that is under way never counts: MPI puts
//! no bound on how long either takes.
//!
//! The messages of one `waitsome` are served in the order of its list. A server that takes all that is ready with each call
//! therefore has no run left between its calls, and the bound adds no states to its search.

use super::{Excess, Fairness};
use crate::monitor::matching::Query;
use crate::monitor::queue::Key;
use crate::monitor::records::Phase;
use crate::monitor::{Monitor, ServiceSink};
use crate::{Call, FastMap, Operation, Quorum, Rank, RecvCall, Request, Status, Violation};
use serde::{Deserialize, Serialize};

/// A receive that names its source, from its call until the program is given its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum NamedReceive {
    Blocking,
    /// An `irecv`, with its pattern made to accept any source.
    Posted(Key),
}

/// The new messages that the current reply has given through named receives. It is empty between events.
#[derive(Clone, Debug, Default)]
pub(super) struct Batch {
    len: u32,
    /// The sender of the last.
    last: Option<Rank>,
    /// How many came through each pattern of [`NamedReceive::Posted`].
    by_pattern: FastMap<Key, u32>,
    /// The senders that the reply has served or excused, each with `len` as it was just after that.
    attended: FastMap<Rank, u32>,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether no `irecv` with another pattern gave any of the messages.
    pub fn has_only(&self, pattern: Key) -> bool {
        self.by_pattern.keys().all(|&other| other == pattern)
    }

    /// The senders of the messages. It must be asked before any sender is excused.
    pub fn served(&self) -> impl Iterator<Item = Rank> {
        self.attended.keys().copied()
    }

    /// Adds a message that the reply gives. `named` is its receive, if that named its source and the message is new.
    pub fn add(&mut self, sender: Rank, named: Option<NamedReceive>) {
        if let Some(named) = named {
            (self.len, self.last) = (self.len + 1, Some(sender));
            if let NamedReceive::Posted(pattern) = named {
                *self.by_pattern.entry(pattern).or_default() += 1;
            }
        }
        if self.len > 0 {
            self.attended.insert(sender, self.len);
        }
    }
}

impl Fairness {
    /// The reply is about to give a sender's message. Bypasses that sender for each message ahead of it in the list.
    pub(super) fn bypass_within_batch(&mut self, sender: Rank, out: &mut impl ServiceSink) -> Option<Excess> {
        let winner = self.batch.last?;
        let ahead = self.batch.len - self.batch.attended.get(&sender).unwrap_or(&0);
        self.lengthen_run(sender, ahead, out).then_some(Excess { victim: sender, winner })
    }
}

impl Monitor {
    /// Whether a receive that this call starts may bypass a sender, or be bypassed, by when it completes. If so, fairness
    /// can tell apart runs that the program cannot.
    pub fn times_receive(&self, call: &Call<'_>) -> bool {
        self.fairness.is_some() && matches!(call, Call::Start(Operation::Recv(_)))
    }

    /// A receive has been posted, by a call that blocks or one that does not.
    #[inline]
    pub(in crate::monitor) fn note_receive(&mut self, recv: &RecvCall, blocking: bool) {
        if let Some(fairness) = &mut self.fairness
            && let Some(key) = Key::of_pattern(&recv.pattern).filter(|key| key.source != Key::ANY_SOURCE)
        {
            let posted = NamedReceive::Posted(key.sent_by(Key::ANY_SOURCE));
            fairness.named.insert(recv.request, if blocking { NamedReceive::Blocking } else { posted });
        }
    }

    /// A request has completed.
    #[inline]
    pub(in crate::monitor) fn note_completion(&mut self, request: Request, status: &Status) {
        let Some(fairness) = &mut self.fairness else { return };
        match status.message {
            Some(message) if fairness.named.contains_key(&request) => {
                fairness.waiters.entry(message.source).and_modify(|waiter| waiter.complete += 1);
            }
            Some(_) => {}
            None => _ = fairness.named.remove(&request),
        }
    }

    /// A wait or a test has returned. Bypasses the ready senders that it did not serve.
    ///
    /// `reports_all` says that the call was bound to return each complete request in its list. One that it left out has,
    /// for all that the program can tell, not completed yet. The program did ask for it, so its sender's run ends.
    #[inline]
    pub(in crate::monitor) fn note_reply(
        &mut self,
        reports_all: bool,
        out: &mut impl ServiceSink,
    ) -> Result<(), Violation> {
        let excess = self.with_fairness(|monitor, fairness| {
            monitor.drop_uncovered(fairness, reports_all);
            if reports_all {
                monitor.excuse_overlooked(fairness, out);
            }
            let excess = fairness.batch.last.and_then(|winner| monitor.bypass_ready(fairness, winner, out));
            let Batch { len, last, by_pattern, attended } = &mut fairness.batch;
            (*len, *last) = (0, None);
            by_pattern.clear();
            attended.clear();
            excess
        });
        self.judge(excess.flatten())
    }

    /// A test has found nothing.
    #[inline]
    pub(in crate::monitor) fn note_miss(
        &mut self,
        quorum: Quorum,
        out: &mut impl ServiceSink,
    ) -> Result<(), Violation> {
        if self.fairness.is_none() {
            return Ok(());
        }
        // A `testall` rightly keeps back the complete requests while another is under way.
        let is_over =
            |&request: &Request| matches!(self.phase(request), Phase::Complete { .. } | Phase::Free);
        self.note_reply(quorum != Quorum::All || self.listed.iter().all(is_over), out)
    }

    fn excuse_overlooked(&self, fairness: &mut Fairness, out: &mut impl ServiceSink) {
        for &request in &self.listed {
            if let Phase::Complete { status: Status { message: Some(message), .. }, .. } = self.phase(request)
                && fairness.named.contains_key(&request)
            {
                fairness.end_run(message.source, out);
                fairness.start_bulk_count(message.source);
                fairness.batch.attended.insert(message.source, fairness.batch.len);
                out.excused(message.source);
            }
        }
    }

    /// Bypasses each ready sender that the reply did not attend to. Returns the lowest that has just passed the limit.
    fn bypass_ready(
        &self,
        fairness: &mut Fairness,
        winner: Rank,
        out: &mut impl ServiceSink,
    ) -> Option<Excess> {
        let mut exceeded: Option<Rank> = None;
        for index in 0..fairness.waiters.len() {
            let (&sender, waiter) = fairness.waiters.get_index(index).expect("no waiter leaves in this loop");
            let is_left_unasked = |key: Key| {
                let due = self.due(&Query { key, exempt: false, slot: None, site: None }, sender);
                due.is_some_and(|slot| fairness.has_arrived(&self.unmatched[slot].envelope))
            };
            let times = if fairness.batch.attended.contains_key(&sender) {
                0
            } else if waiter.complete > 0 {
                fairness.batch.len
            } else if waiter.matched == 0 {
                let patterns = fairness.batch.by_pattern.iter();
                patterns.filter(|&(&pattern, _)| is_left_unasked(pattern)).map(|(_, times)| times).sum()
            } else {
                0
            };
            if fairness.lengthen_run(sender, times, out) {
                exceeded = Some(exceeded.map_or(sender, |lowest| lowest.min(sender)));
            }
        }
        exceeded.map(|victim| Excess { victim, winner })
    }
}
