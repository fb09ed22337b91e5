//! Finds out whether a choice had more alternatives than were there when it was made.
//!
//! A choice is made when no rank can go on without one, and only that choice is branched on. This is complete unless, in
//! some run, something else could have happened first and given it another alternative: a *rival*. As in dynamic
//! partial-order reduction (Flanagan and Godefroid, POPL 2005; for MPI, Vo et al., SC 2010), a rival shows in a later
//! part of the run as an event that does not happen after the choice. The search then also postpones the choice.

use super::causality::Stamp;
use super::matching::accepts;
use super::state::{Completion, Job, Message, Phase, Progress};
use super::{Context, Footprint, calls::Awaited};
use rendez_control::ThreadId;
use rendez_model::{Call, Pattern, Rank, Request, Source};

/// What would have been a rival.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Rival {
    /// A message that fits, from a rank that had no candidate. Its later messages could not have overtaken that.
    Message { pattern: Pattern, had_candidates: Vec<Rank> },
    /// The completion of one of these requests, each with the number of the call that started it.
    Completion(Vec<(Request, u32)>),
    /// A step of another thread that depends on this thread's. The footprint of code is known only once that has run.
    Step { thread: ThreadId, footprint: Option<Footprint> },
    /// The thread's going on without making its failed poll again. The poll is named by its digest.
    PollNotRepeated { thread: ThreadId, poll: u128 },
}

/// A choice that may yet turn out to have a rival.
#[derive(Clone, Debug)]
pub(crate) struct Watch {
    /// The search's number for the choice, if it has stored that.
    pub origin: Option<u32>,
    pub(super) rank: Rank,
    pub(super) rival: Rival,
    /// The rank's first call after the program has learnt of the choice. Until then, the call that posted the receive.
    pub(super) first_later_call: Result<u32, u32>,
}

impl Watch {
    pub(super) fn precedes(&self, event: &Stamp) -> bool {
        self.first_later_call.is_ok_and(|call| event.calls_of(self.rank) >= call)
    }
}

impl Job {
    /// Starts a watch. Of a thread's equal steps only the last needs one, since a run that postpones that has the earlier watch.
    pub(super) fn add_watch(&mut self, watch: Watch) {
        if let Rival::Step { .. } = watch.rival {
            self.watches.retain(|earlier| earlier.rank != watch.rank || earlier.rival != watch.rival);
        }
        self.watches.push(watch);
    }

    /// A message is sent to a rank.
    pub(super) fn watch_message(&mut self, receiver: Rank, message: &Message, context: &mut Context) {
        let is_rival = |watch: &mut Watch| match &watch.rival {
            Rival::Message { pattern, had_candidates } => {
                watch.rank == receiver
                    && accepts(pattern, &message.envelope)
                    && (message.overtakes || !had_candidates.contains(&message.envelope.source))
                    && !watch.precedes(&message.stamp)
            }
            _ => false,
        };
        context.rivals.extend(self.watches.extract_if(.., is_rival).map(|watch| watch.origin));
    }

    /// A request completes.
    pub(super) fn watch_completion(
        &mut self,
        rank: Rank,
        request: Request,
        completion: &Completion,
        context: &mut Context,
    ) {
        let Some(operation) =
            self.ranks[rank.index()].operation(request).filter(|_| !self.watches.is_empty())
        else {
            return;
        };
        let completed = (request, operation.started.calls());
        self.watches.retain_mut(|watch| {
            let is_later = completion.stamp.as_ref().is_some_and(|stamp| watch.precedes(stamp));
            let Rival::Completion(requests) = &mut watch.rival else { return true };
            if watch.rank != rank || !requests.contains(&completed) {
                return true;
            }
            requests.retain(|other| *other != completed);
            context.rivals.extend((!is_later).then_some(watch.origin));
            is_later && !requests.is_empty()
        });
    }

    /// The program is given the receive that it posted in a call.
    pub(super) fn watch_delivery(&mut self, rank: Rank, posted_in: u32, next_call: u32) {
        let watches = self
            .watches
            .iter_mut()
            .filter(|watch| watch.rank == rank && watch.first_later_call == Err(posted_in));
        watches.for_each(|watch| watch.first_later_call = Ok(next_call));
    }

    /// Drops each watch for a message that every rank has learnt of, since all later sends follow its choice.
    pub fn drop_settled_watches(&mut self) {
        let ranks = &self.ranks;
        self.watches.retain(|watch| match &watch.rival {
            Rival::Message { pattern, .. } => {
                let may_send = |rank: &&std::sync::Arc<super::state::RankState>| {
                    !rank.has_ended() && !watch.precedes(&rank.clock)
                };
                match pattern.from {
                    Source::Rank(source) => may_send(&&ranks[source.index()]),
                    _ => ranks.iter().any(|rank| may_send(&rank)),
                }
            }
            _ => true,
        });
    }

    pub fn watches(&self) -> &[Watch] {
        &self.watches
    }

    pub fn retain_watches(&mut self, keep: impl FnMut(&Watch) -> bool) {
        self.watches.retain(keep);
    }

    /// Whether no rank could send a rival while `chooser` stays in its call: each has a candidate already, has ended,
    /// or waits for one that cannot go on.
    pub(super) fn rules_out(&self, chooser: Rank, pattern: &Pattern, had_candidates: &[Rank]) -> bool {
        let cannot_go_on = |start: Rank| {
            let chain = std::iter::successors(Some(start), |&rank| self.must_wait_for(rank, chooser));
            chain.take(self.ranks.len()).any(|rank| rank == chooser || self.rank(rank).has_ended())
        };
        match pattern.from {
            Source::Rank(source) => had_candidates.contains(&source) || cannot_go_on(source),
            _ => {
                self.all_ranks().all(|rank| had_candidates.binary_search(&rank).is_ok() || cannot_go_on(rank))
            }
        }
    }

    /// A rank that must make another call before this one's can return, on any MPI; `preferred` if it is one.
    fn must_wait_for(&self, rank: Rank, preferred: Rank) -> Option<Rank> {
        let state = self.rank(rank);
        let Phase::InCall = state.phase else { return None };
        let named_source = |pattern: &Pattern| match pattern.from {
            Source::Rank(source) if !state.unexpected.contains_key(&(pattern.comm, source)) => Some(source),
            _ => None,
        };
        if let Some(Call::Probe(probe)) = state.entry().call() {
            return named_source(&probe.pattern).filter(|_| probe.blocking);
        }
        let awaited = Awaited::of(state.entry()).filter(Awaited::is_plain)?;
        let operations = awaited.requests().iter().filter_map(|&request| state.operation(request));
        let needed =
            operations.filter(|operation| operation.cancel.is_none()).filter_map(
                |operation| match &operation.progress {
                    Progress::Posted(receive) => named_source(&receive.pattern),
                    Progress::Joined(membership) => {
                        self.needs_member(membership, preferred).then_some(preferred)
                    }
                    _ => None,
                },
            );
        needed.min_by_key(|&other| other != preferred)
    }
}
