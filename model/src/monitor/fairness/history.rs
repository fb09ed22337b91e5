//! A condition on a rank's calls and replies under which it keeps `max_bypass`, whenever its messages arrive.
//!
//! A reply that gives messages through named receives *covers* a sender if it gives one of that sender's, or if it comes
//! from a `waitsome` or a `testsome` whose list has all of the sender's receives, one of them with the pattern of those
//! that it gives. By the rule in `named.rs`, such a reply can bypass the sender only within its list. A sender that one
//! reply does not cover is *dropped* for good. So is one that has no receive when a `waitsome` or a `testsome` is
//! called, which would nearly always come to the same, and spares a search the memory of who was served last.
//!
//! The condition is that no wildcard picks a message, and that no dropped sender ever has one waiting. Every bypass is
//! then within a list, and the reply alone says how many there are.

use super::named::NamedReceive;
use super::{Excess, Fairness};
use crate::monitor::Monitor;
use crate::monitor::records::Phase;
use crate::{FastMap, Rank, Request, Violation};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct History {
    /// The senders that have not been dropped. `None` is all of them.
    kept: Option<BTreeSet<Rank>>,
    pub has_wildcard_picked: bool,
}

impl Monitor {
    /// Makes the monitor report `bypass` also for whatever might break the bound if messages arrived at other moments.
    /// Such a violation is only a suspicion. It must be called before the first event, and only under `max_bypass`.
    pub fn judge_bypass_by_history(&mut self) {
        if let Some(fairness) = &mut self.fairness {
            fairness.history = Some(History::default());
        }
    }

    /// Drops the senders that the current reply does not cover. `reports_all` is as in [`Monitor::note_reply`].
    pub(super) fn drop_uncovered(&self, fairness: &mut Fairness, reports_all: bool) {
        let Some(history) = fairness.history.as_mut().filter(|_| !fairness.batch.is_empty()) else { return };
        let mut is_covered: FastMap<Rank, bool> = FastMap::default();
        let mut unlisted = BTreeSet::new();
        for (request, &receive) in &fairness.named {
            let Some(sender) = self.sender_of(*request) else { continue };
            if reports_all && self.listed.contains(request) {
                *is_covered.entry(sender).or_default() |=
                    matches!(receive, NamedReceive::Posted(pattern) if fairness.batch.has_only(pattern));
            } else {
                unlisted.insert(sender);
            }
        }
        let listed =
            is_covered.into_iter().filter(|(sender, covered)| *covered && !unlisted.contains(sender));
        let covered = listed.map(|(sender, _)| sender).chain(fairness.batch.served());
        let was_kept = |sender: &Rank| history.kept.as_ref().is_none_or(|kept| kept.contains(sender));
        history.kept = Some(covered.filter(was_kept).collect());
    }

    /// A `waitsome` or a `testsome` has been called.
    pub(in crate::monitor) fn drop_unasked(&mut self) {
        if self.fairness.as_ref().is_none_or(|fairness| fairness.history.is_none()) {
            return;
        }
        self.with_fairness(|monitor, fairness| {
            let asked: BTreeSet<Rank> =
                fairness.named.keys().filter_map(|&request| monitor.sender_of(request)).collect();
            if let Some(History { kept: Some(kept), .. }) = &mut fairness.history {
                kept.retain(|sender| asked.contains(sender));
            }
        });
    }

    /// The sender that a named receive names, unless the receive was cancelled.
    fn sender_of(&self, request: Request) -> Option<Rank> {
        match *self.phase(request) {
            Phase::Posted(slot) => Some(self.posted[slot].key.source),
            Phase::Receiving(message) => Some(message.envelope.source),
            Phase::Complete { status, .. } => status.message.map(|message| message.source),
            _ => None,
        }
    }

    /// Judges the condition, if the monitor does. It follows each arrival and each reply.
    #[inline]
    pub(in crate::monitor) fn judge_history(&mut self) -> Result<(), Violation> {
        let Some(fairness) = &self.fairness else { return Ok(()) };
        let Some(History { kept, has_wildcard_picked }) = &fairness.history else { return Ok(()) };
        let is_dropped = |sender: &Rank| kept.as_ref().is_some_and(|kept| !kept.contains(sender));
        let suspect =
            fairness.waiters.keys().copied().find(is_dropped).or(has_wildcard_picked.then_some(self.rank));
        self.judge(suspect.map(|victim| Excess { victim, winner: victim }))
    }
}
