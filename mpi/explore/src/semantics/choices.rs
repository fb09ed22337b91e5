//! The choices that are open once no rank can go on without one, and their alternatives.

use super::Context;
use super::calls::Awaited;
use super::causality::Stamp;
use super::rivals::{Rival, Watch};
use super::state::{Declined, Job, MessageId, Phase, Progress};
use crate::ranks::{Entry, LoopEnd, PollingLoop, ROUNDS_FOLLOWED};
use rendez_control::agent::StackId;
use rendez_control::{Answer, ThreadId};
use rendez_model::finding::{Decision, GivenRequest};
use rendez_model::{Call, Event, Mode, Pattern, Quorum, Rank, Reply, Request};
use rendez_world::Access;
use std::sync::Arc;

/// A wait for some requests has every subset of so many as an alternative. Beyond that only some are tried.
const SUBSET_BITS_MAX: usize = 12;

/// What is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    /// The message of a posted receive.
    Match(Request),
    /// The result of the call that the rank is in.
    Result,
    /// Whether a cancel succeeds.
    Cancel(Request),
    /// When the rank runs code that races on a file.
    Order,
    /// When a thread makes its call, or runs its code.
    Step(ThreadId),
    /// The result of the call that a thread is in.
    ThreadResult(ThreadId),
    /// In a job with threads, that an operation completes though it need not.
    Buffering(Request),
}

/// One way to settle a choice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Alternative {
    Take(MessageId),
    /// The call returns the requests at these places. Those that are not complete are buffered, or leave early.
    Return(Vec<u32>),
    /// The poll finds nothing. `is_counted` in a loop whose memory does not repeat.
    Miss {
        is_counted: bool,
    },
    /// The polls fail until the program gives up.
    GiveUp(Answer),
    Number(u32),
    Cancelled,
    /// The send is not cancelled, and is buffered so that its wait returns.
    NotCancelled,
    Run,
    /// None of the others: the choice waits for a rival. One of order waits for a conflict with these accesses.
    Postpone(Arc<[Access]>),
}

/// What a choice can be relied on to do. The search takes the one that is first in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    /// A thread goes on, which may give other choices more alternatives.
    Step,
    /// It gets something done.
    Progress,
    /// A poll can only fail, but the rank goes on.
    Miss,
    /// A polling loop can only be given up.
    GiveUp,
    /// It has been postponed, and has had no rival since.
    Postponed,
    /// Only an idle thread can go on, by a long timeout or very many polls.
    LastResort,
    /// Nothing happens unless the library buffers.
    Optional,
}

/// Whether a choice may have more alternatives in another run.
#[derive(Clone, Debug)]
pub(crate) enum Rivalry {
    Impossible,
    /// Later events will tell.
    Watched(Rival),
    /// The races on files will tell.
    OnFiles,
    Certain,
}

#[derive(Clone, Debug)]
pub(crate) struct Choice {
    pub rank: Rank,
    pub subject: Subject,
    pub at: StackId,
    /// The first is what most libraries would do.
    pub alternatives: Vec<Alternative>,
    pub urgency: Urgency,
    pub rivalry: Rivalry,
    /// Whether there are too many alternatives to list them all.
    pub is_truncated: bool,
}

/// The successes that a wait, a test or a probe could have now.
pub(super) struct Hits {
    alternatives: Vec<Alternative>,
    /// Whether one of them needs no buffering.
    is_reliable: bool,
    /// Whether there are any that have been declined.
    has_declined: bool,
    rivalry: Rivalry,
    is_truncated: bool,
}

impl Job {
    /// The poll that a rank is in, if it is in one.
    pub fn poll(&self, rank: Rank) -> Option<&Arc<Entry>> {
        let state = self.rank(rank);
        matches!(state.phase, Phase::InCall).then(|| state.entry()).filter(|entry| entry.query.is_poll())
    }

    /// A rank's choices other than the result of a poll.
    pub fn choices(&self, rank: Rank, context: &Context) -> Vec<Choice> {
        let (state, mut choices) = (self.rank(rank), Vec::new());
        let choice = |subject, at, alternatives: Vec<Alternative>, rivalry| {
            let urgency = if alternatives.is_empty() { Urgency::Postponed } else { Urgency::Progress };
            Choice { rank, subject, at, alternatives, urgency, rivalry, is_truncated: false }
        };
        for (place, &request) in state.posted.iter().enumerate().filter(|_| !state.unexpected.is_empty()) {
            let (receive, operation) =
                (state.receive(request), state.operation(request).expect("it is posted"));
            let is_awaited = || {
                let awaited =
                    matches!(state.phase, Phase::InCall).then(|| Awaited::of(state.entry())).flatten();
                awaited.is_some_and(|awaited| awaited.is_plain() && awaited.requests().contains(&request))
            };
            let hits = self.messages(
                rank,
                &receive.pattern,
                (receive.overtakes, place),
                &receive.declined,
                is_awaited,
            );
            if !hits.alternatives.is_empty() || hits.has_declined {
                let is_cancellable = receive.is_cancellable || operation.cancel.is_some();
                let rivalry = if is_cancellable { Rivalry::Certain } else { hits.rivalry };
                choices.push(choice(Subject::Match(request), operation.entry.at, hits.alternatives, rivalry));
            }
        }
        for &request in &state.cancelling {
            let operation = state.operation(request).expect("it is being cancelled");
            let mut alternatives = vec![Alternative::Cancelled];
            if matches!(operation.progress, Progress::Sending { mode, .. } if mode != Mode::Synchronous) {
                alternatives.push(Alternative::NotCancelled);
            }
            alternatives.retain(|_| operation.cancel.as_ref().is_some_and(|declined| !declined.the_rest));
            choices.push(choice(
                Subject::Cancel(request),
                operation.entry.at,
                alternatives,
                Rivalry::Certain,
            ));
        }
        match &state.phase {
            Phase::Held(_, waits_for) => {
                let alternatives = waits_for.is_none().then_some(Alternative::Run).into_iter().collect();
                choices.push(choice(Subject::Order, state.at(), alternatives, Rivalry::OnFiles));
            }
            Phase::AmongThreads => choices.extend(self.thread_choices(rank, context)),
            Phase::InCall if !state.entry().query.is_poll() => {
                if let Some(&Call::Choose(count)) = state.entry().call() {
                    let numbers = (0..count).map(Alternative::Number).collect();
                    choices.push(choice(Subject::Result, state.at(), numbers, Rivalry::Impossible));
                }
                choices.extend(
                    self.hits(rank, state.entry(), &state.declined, context)
                        .and_then(|hits| self.result(rank, hits, None, &state.declined)),
                );
            }
            _ => {}
        }
        choices
    }

    /// The choice of a call's result. `failure` has a poll's other alternatives, and how urgent they are.
    pub(super) fn result(
        &self,
        rank: Rank,
        hits: Hits,
        failure: Option<(Vec<Alternative>, Urgency)>,
        declined: &Declined,
    ) -> Option<Choice> {
        let Hits { mut alternatives, is_reliable, has_declined, rivalry, is_truncated } = hits;
        let (others, otherwise) =
            failure.filter(|_| !declined.the_rest).unwrap_or((Vec::new(), Urgency::Optional));
        let is_postponed = has_declined || declined.the_rest;
        let urgency = match otherwise {
            _ if is_reliable => Urgency::Progress,
            Urgency::Optional if is_postponed => Urgency::Postponed,
            urgency => urgency,
        };
        // Without a reliable success, what most libraries do is to fail the poll.
        let first = if is_reliable { alternatives.len() } else { 0 };
        alternatives.splice(first..first, others);
        let (subject, at) = (Subject::Result, self.at(rank));
        (!alternatives.is_empty() || is_postponed).then_some(Choice {
            rank,
            subject,
            at,
            alternatives,
            urgency,
            rivalry,
            is_truncated,
        })
    }

    /// Whether the rank's polls are taken to repeat from here on.
    pub fn is_in_loop(&self, rank: Rank, polling: &PollingLoop, context: &Context) -> bool {
        let rounds = context.shared.options.max_polls.unwrap_or(ROUNDS_FOLLOWED);
        polling.is_entered
            && (polling.repeats
                || self.rank(rank).counted_misses >= rounds.saturating_mul(polling.polls.len() as u32))
    }

    /// The choice of the result of the poll that a rank is in. `polling` is the loop that its failure leads to.
    pub fn poll_choice(
        &self,
        rank: Rank,
        polling: Option<&PollingLoop>,
        context: &Context,
    ) -> Option<Choice> {
        let state = self.rank(rank);
        let hits = self.hits(rank, state.entry(), &state.declined, context)?;
        let miss = Alternative::Miss { is_counted: polling.is_some_and(|polling| !polling.repeats) };
        let Some(polling) = polling.filter(|polling| self.is_in_loop(rank, polling, context)) else {
            return self.result(rank, hits, Some((vec![miss], Urgency::Miss)), &state.declined);
        };
        // Within a loop, a failure is of use only as the way to another poll that can succeed.
        let others = polling.polls[1..]
            .iter()
            .filter_map(|(_, poll)| self.hits(rank, poll, &Declined::default(), context));
        let urgencies = others.filter(|hits| !hits.alternatives.is_empty());
        let elsewhere =
            urgencies.map(|hits| if hits.is_reliable { Urgency::Progress } else { Urgency::Optional }).min();
        let elsewhere = elsewhere.filter(|_| polling.repeats || !hits.is_reliable);
        let (mut failures, mut urgency) =
            (Vec::from_iter(elsewhere.map(|_| miss)), elsewhere.unwrap_or(Urgency::Optional));
        if let LoopEnd::GivesUp(answer) = &polling.end {
            failures.insert(usize::from(urgency == Urgency::Progress), Alternative::GiveUp(answer.clone()));
            urgency = urgency.min(Urgency::GiveUp);
        }
        // A rival of another poll of the loop is not watched for, unless the rank gets there.
        let is_unwatched = polling.polls.len() > 1 && elsewhere.is_none();
        let can_leave = hits.is_reliable || matches!(polling.end, LoopEnd::GivesUp(_));
        if is_unwatched && polling.repeats && can_leave {
            failures.push(Alternative::Miss { is_counted: false });
        }
        self.result(rank, hits, Some((failures, urgency)), &state.declined)
    }

    pub(super) fn hits(
        &self,
        rank: Rank,
        entry: &Entry,
        declined: &Declined,
        context: &Context,
    ) -> Option<Hits> {
        let state = self.rank(rank);
        if let Some(Call::Probe(probe)) = entry.call() {
            let order = (state.overtaking.contains(&probe.pattern.comm), state.posted.len());
            return Some(self.messages(rank, &probe.pattern, order, declined, || state.threads.is_none()));
        }
        Awaited::of(entry)
            .filter(|awaited| !awaited.is_plain())
            .map(|awaited| self.requests(rank, &awaited, declined, context))
    }

    /// The messages that a pattern could take. `order` says whether it may overtake, and how many receives precede it.
    fn messages(
        &self,
        rank: Rank,
        pattern: &Pattern,
        order: (bool, usize),
        declined: &Declined,
        holds_rank: impl FnOnce() -> bool,
    ) -> Hits {
        let mut candidates = self.candidates(rank, pattern, order.0, order.1);
        let had_candidates: Vec<Rank> =
            candidates.messages.iter().map(|message| message.envelope.source).collect();
        candidates.messages.retain(|message| !declined.messages.contains(&message.id()));
        // The message that was sent soonest in its sender's run is the likeliest to be first.
        candidates.messages.sort_by_key(|message| message.id().call);
        let alternatives: Vec<_> =
            candidates.messages.iter().map(|message| Alternative::Take(message.id())).collect();
        let has_declined = alternatives.len() < had_candidates.len();
        let is_named_and_found = pattern.from != rendez_model::Source::Any && !had_candidates.is_empty();
        let rivalry = match candidates.are_unsettled {
            true => Rivalry::Certain,
            false if is_named_and_found => Rivalry::Impossible,
            false
                if !had_candidates.is_empty()
                    && holds_rank()
                    && self.rules_out(rank, pattern, &had_candidates) =>
            {
                Rivalry::Impossible
            }
            false => Rivalry::Watched(Rival::Message { pattern: *pattern, had_candidates }),
        };
        Hits {
            is_reliable: !alternatives.is_empty(),
            alternatives,
            has_declined,
            rivalry,
            is_truncated: false,
        }
    }

    fn requests(&self, rank: Rank, awaited: &Awaited<'_>, declined: &Declined, context: &Context) -> Hits {
        let (state, request) = (self.rank(rank), |place: u32| awaited.requests()[place as usize]);
        let (complete, rest): (Vec<u32>, Vec<u32>) =
            awaited.places().partition(|&place| state.is_complete(request(place)));
        let (optional, open): (Vec<u32>, Vec<u32>) =
            rest.iter().partition(|&&place| self.can_release(rank, request(place), context));
        let possible: Vec<u32> = complete.iter().chain(&optional).copied().collect();
        let is_truncated = awaited.quorum == Quorum::Some && possible.len() > SUBSET_BITS_MAX;
        let mut results: Vec<Vec<u32>> = match awaited.quorum {
            Quorum::All => open.is_empty().then(|| possible.clone()).into_iter().collect(),
            Quorum::Any => possible.iter().map(|&place| vec![place]).collect(),
            Quorum::Some => subsets(&complete, &possible),
        };
        let count = results.len();
        results.retain(|places| places.iter().any(|place| !declined.requests.contains(place)));
        results.iter_mut().for_each(|places| places.sort_unstable());
        let is_reliable = results.iter().any(|places| places.iter().all(|place| complete.contains(place)));
        let started = |&place: &u32| Some((request(place), state.operation(request(place))?.started.calls()));
        let rivalry = match open.is_empty() {
            true => Rivalry::Impossible,
            false => Rivalry::Watched(Rival::Completion(open.iter().filter_map(started).collect())),
        };
        let has_declined = results.len() < count;
        Hits {
            alternatives: results.into_iter().map(Alternative::Return).collect(),
            is_reliable,
            has_declined,
            rivalry,
            is_truncated,
        }
    }

    /// Starts to watch for a rival of a choice that is about to be made.
    pub fn watch(&mut self, choice: &Choice, origin: Option<u32>) {
        let (Rivalry::Watched(rival), state) = (&choice.rivalry, self.rank(choice.rank)) else { return };
        let first_later_call = match choice.subject {
            // A call of one thread need not follow from an earlier one of another's, so no event is sure to follow a choice.
            _ if self.has_threads => Ok(u32::MAX),
            Subject::Match(request) => Err(state.operation(request).expect("it is posted").started.calls()),
            _ => Ok(state.clock.calls() + 1),
        };
        let by_other_thread = match (choice.subject, rival) {
            (Subject::ThreadResult(thread), Rival::Message { .. }) => {
                self.rival_of_result(choice.rank, thread)
            }
            _ => None,
        };
        for rival in [rival.clone()].into_iter().chain(by_other_thread) {
            self.add_watch(Watch { origin, rank: choice.rank, rival, first_later_call });
        }
    }

    /// Settles a choice.
    pub fn choose(&mut self, rank: Rank, subject: Subject, alternative: &Alternative, context: &mut Context) {
        let entry = self.rank(rank).segment.entries.get(self.rank(rank).next).cloned();
        match (alternative, subject) {
            (_, Subject::Step(thread)) => self.choose_step(rank, thread, alternative, context),
            (_, Subject::ThreadResult(thread)) => {
                self.choose_thread_result(rank, thread, alternative, context)
            }
            (_, Subject::Buffering(request)) => _ = self.release(rank, request, context),
            (Alternative::Postpone(accesses), _) => self.postpone(rank, subject, accesses, context),
            (&Alternative::Take(id), Subject::Match(request)) => {
                self.take_message(rank, request, id, context);
                self.rematch(rank, context);
            }
            (&Alternative::Take(id), _) => {
                let Some(Call::Probe(probe)) = entry.as_ref().and_then(|entry| entry.call()) else {
                    unreachable!("only a receive or a probe takes a message")
                };
                self.rank_mut(rank).counted_misses = 0;
                self.find_message(rank, probe, id, context);
            }
            (Alternative::Return(places), _) => {
                let awaited = entry.as_deref().and_then(Awaited::of).expect("the call has requests");
                places
                    .iter()
                    .for_each(|&place| _ = self.release(rank, awaited.requests()[place as usize], context));
                self.rank_mut(rank).counted_misses = 0;
                if !self.is_broken {
                    self.return_requests(rank, places, context);
                }
            }
            (Alternative::Miss { .. } | Alternative::GiveUp(_), _) => {
                self.rank_mut(rank).counted_misses +=
                    u32::from(*alternative == Alternative::Miss { is_counted: true });
                self.record_return(rank, || Reply::NotYet, context);
                let answer = if let Alternative::GiveUp(answer) = alternative {
                    answer.clone()
                } else {
                    Answer::Nothing
                };
                if answer == Answer::TimeOut {
                    let (call, at) = (Call::Compute(Answer::TIME_OUT_NS), self.at(rank));
                    context.record(rank, |shared| Event::Called(call, shared.sites().site(at)));
                    context.record(rank, |_| Event::Returned(Reply::None));
                }
                self.return_with(rank, answer.into(), context);
            }
            (&Alternative::Number(number), _) => {
                self.record_return(rank, || Reply::Chosen(number), context);
                self.return_with(rank, Answer::Chosen(number).into(), context);
            }
            (Alternative::Cancelled, Subject::Cancel(request)) => self.cancel(rank, request, context),
            (Alternative::NotCancelled, Subject::Cancel(request)) => {
                let receiver = self.unmatched_send(rank, request).map_or(rank, |(to, _)| to);
                self.buffer(rank, request, context);
                self.rematch(receiver, context);
            }
            _ => {
                let Phase::Held(response, _) = self.rank(rank).phase.clone() else {
                    unreachable!("the rank is held")
                };
                self.rank_mut(rank).phase = Phase::Resuming(response);
                self.resuming.push(rank);
            }
        }
    }

    fn postpone(&mut self, rank: Rank, subject: Subject, accesses: &Arc<[Access]>, context: &Context) {
        let choice = match subject {
            Subject::Result if self.poll(rank).is_some() => self.poll_choice(rank, None, context),
            _ => self.choices(rank, context).into_iter().find(|choice| choice.subject == subject),
        };
        let state = self.rank_mut(rank);
        let declined = match subject {
            Subject::Order => {
                let Phase::Held(_, waits_for) = &mut state.phase else { unreachable!("the rank is held") };
                return *waits_for = Some(accesses.clone());
            }
            Subject::Result => &mut state.declined,
            Subject::Step(_) | Subject::ThreadResult(_) | Subject::Buffering(_) => {
                unreachable!("`choose` sees to these")
            }
            Subject::Cancel(request) => state.operation_mut(request).cancel.get_or_insert_default(),
            Subject::Match(request) => match &mut state.operation_mut(request).progress {
                Progress::Posted(receive) => &mut receive.declined,
                _ => unreachable!("the receive is posted"),
            },
        };
        declined.add(choice.map(|choice| choice.alternatives).unwrap_or_default());
    }

    /// A rank has used files. Those whose turn was postponed until such a use may now run.
    pub fn wake_for(&mut self, accesses: &[Access]) {
        for rank in self.all_ranks() {
            if let Phase::Held(response, Some(waits_for)) = &self.rank(rank).phase
                && waits_for.iter().any(|own| accesses.iter().any(|other| own.conflicts_with(other)))
            {
                self.rank_mut(rank).phase = Phase::Held(response.clone(), None);
            }
        }
    }

    /// What must have happened before an alternative can be taken.
    pub fn causes(&self, choice: &Choice, alternative: &Alternative) -> Stamp {
        let state = self.rank(choice.rank);
        let mut stamp = match choice.subject {
            Subject::Match(request) => state.operation(request).expect("it is posted").started.clone(),
            _ => state.clock.clone(),
        };
        let others: Vec<Stamp> = match alternative {
            Alternative::Take(id) => state
                .unexpected
                .values()
                .flatten()
                .filter(|it| it.id() == *id)
                .map(|it| it.stamp.clone())
                .collect(),
            Alternative::Return(places) => {
                let awaited = Awaited::of(state.entry()).expect("the call has requests");
                let operations =
                    places.iter().filter_map(|&place| state.operation(awaited.requests()[place as usize]));
                let stamps = operations.filter_map(|operation| match &operation.progress {
                    Progress::Complete(completion) => completion.stamp.clone(),
                    Progress::Joined(membership) => Some(self.stamp_on_leaving(membership)),
                    _ => None,
                });
                stamps.collect()
            }
            _ => Vec::new(),
        };
        if choice.subject == Subject::Order {
            stamp.tick();
        }
        stamp.join(&others, self.ranks.len());
        stamp
    }

    /// An alternative in words, if it says anything to a reader.
    pub fn decision(&self, rank: Rank, subject: Subject, alternative: &Alternative) -> Option<Decision> {
        let state = self.rank(rank);
        Some(match alternative {
            Alternative::Postpone(_) => return None,
            _ if matches!(subject, Subject::Step(_) | Subject::ThreadResult(_) | Subject::Buffering(_)) => {
                return self.decision_among_threads(rank, subject, alternative);
            }
            Alternative::Take(id) if subject == Subject::Result => Decision::ProbeFound(id.source),
            Alternative::Take(id) => Decision::WildcardMatched(id.source),
            Alternative::Return(places) => {
                let awaited = Awaited::of(state.entry())?;
                let sender = |index: u32| match &state.operation(awaited.requests()[index as usize])?.progress
                {
                    Progress::Complete(completion) => completion.status.message.map(|message| message.source),
                    _ => None,
                };
                Decision::Given(
                    places.iter().map(|&index| GivenRequest { index, sender: sender(index) }).collect(),
                )
            }
            Alternative::Miss { .. } if matches!(state.entry().call(), Some(Call::Probe(_))) => {
                Decision::ProbeMissed
            }
            Alternative::Miss { .. } => Decision::TestMissed,
            Alternative::GiveUp(_) => Decision::PollsFailed,
            &Alternative::Number(ahead_of) => Decision::Chose(rendez_model::Chosen::StartOrder { ahead_of }),
            Alternative::Cancelled => Decision::Cancelled,
            Alternative::NotCancelled => Decision::CancelIgnored,
            Alternative::Run => Decision::RanFirst,
        })
    }

    fn decision_among_threads(
        &self,
        rank: Rank,
        subject: Subject,
        alternative: &Alternative,
    ) -> Option<Decision> {
        match subject {
            Subject::Step(ThreadId(thread)) => Some(Decision::ThreadOvertaken(thread)),
            Subject::ThreadResult(thread) => {
                self.focused(rank, thread).decision(rank, Subject::Result, alternative)
            }
            Subject::Buffering(request) => {
                self.rank(rank).operation(request).map(|it| it.progress.when_released())
            }
            _ => None,
        }
    }
}

/// The sets that a wait for some requests could return, starting with all that are complete.
fn subsets(complete: &[u32], possible: &[u32]) -> Vec<Vec<u32>> {
    let mut sets = vec![complete.to_vec()];
    if possible.len() > SUBSET_BITS_MAX {
        sets.extend(possible.iter().map(|&place| vec![place]).chain([possible.to_vec()]));
    } else {
        let set = |bits: u32| {
            (0..).zip(possible).filter(|(bit, _)| bits >> bit & 1 == 1).map(|(_, &place)| place).collect()
        };
        sets.extend((1..1 << possible.len()).map(set));
    }
    let first = sets.remove(0);
    sets.retain(|set| *set != first);
    sets.splice(..0, (!first.is_empty()).then_some(first));
    sets
}
