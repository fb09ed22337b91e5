//! The choices of a rank's threads, and what taking each does.

use super::idling::SLEEP;
use super::{Activity, Footprint, Thread};
use crate::ranks::Response;
use crate::semantics::calls::Awaited;
use crate::semantics::rivals::{Rival, Watch};
use crate::semantics::state::{Job, Phase};
use crate::semantics::{Alternative, Choice, Context, Rivalry, Subject, Urgency};
use rendez_control::{Answer, ThreadId, Variant};
use rendez_model::{Call, Rank};
use std::sync::Arc;

/// The alternative under which a poll fails, or a sleep passes, with this answer.
fn failure(answer: Answer) -> Alternative {
    if answer == Answer::Nothing {
        Alternative::Miss { is_counted: false }
    } else {
        Alternative::GiveUp(answer)
    }
}

fn answer_of(alternative: &Alternative) -> Answer {
    if let Alternative::GiveUp(answer) = alternative { answer.clone() } else { Answer::Nothing }
}

impl Job {
    /// Takes a step of the rank's threads that is no choice, and says whether there was one.
    pub(in crate::semantics) fn settle_threads(&mut self, rank: Rank, context: &mut Context) -> bool {
        for id in self.threads_in_calls(rank) {
            if self.with_thread(rank, id, |job| job.try_to_return(rank, context)) {
                return true;
            }
        }
        let threads = self.threads(rank);
        let is_certain = |thread: &&Thread| match thread.activity {
            Activity::Calling if Footprint::of_call(thread.entry()).is_empty() => true,
            Activity::Calling | Activity::Answered(_) | Activity::Runnable => threads.is_alone(thread.id),
            _ => false,
        };
        let next = threads.all.iter().filter(|thread| thread.postponed.is_none()).find(is_certain);
        next.map(|thread| thread.id).inspect(|&id| self.step(rank, id, Answer::Nothing, context)).is_some()
    }

    /// The choices of a rank's threads, in the order in which they are preferred.
    pub(in crate::semantics) fn thread_choices(&self, rank: Rank, context: &Context) -> Vec<Choice> {
        let threads = self.threads(rank);
        let choice = |thread: &Thread| match thread.activity {
            Activity::Blocked => None,
            Activity::InCall => self.result_choice(rank, thread, context),
            _ => self.step_choice(rank, thread),
        };
        let mut choices: Vec<_> =
            threads.all.iter().filter_map(|thread| Some((thread.id, choice(thread)?))).collect();
        let order = context.environment.thread_order_of(rank.0);
        choices.sort_by_key(|(ThreadId(id), choice)| {
            let in_turn = id.wrapping_sub(threads.last.0 + 1);
            // Idle threads always take turns, or one could starve the others.
            match if choice.urgency == Urgency::Step { order } else { Variant::Second } {
                Variant::Usual => (*id != threads.last.0, in_turn),
                Variant::First => (false, !id),
                Variant::Second => (false, in_turn),
            }
        });
        choices.into_iter().map(|(_, choice)| choice).collect()
    }

    /// The choice of when a thread makes its call, or runs its code.
    fn step_choice(&self, rank: Rank, thread: &Thread) -> Option<Choice> {
        let (alternatives, urgency) = match thread.activity {
            _ if thread.postponed.is_some() => (Vec::new(), Urgency::Postponed),
            Activity::Sleeping(ns) => {
                thread.idling.next(ns).map(|(answer, urgency)| (vec![failure(answer)], urgency))?
            }
            _ => (vec![Alternative::Run], Urgency::Step),
        };
        let footprint =
            matches!(thread.activity, Activity::Calling).then(|| Footprint::of_call(thread.entry()));
        let rivalry = match self.threads(rank).is_alone(thread.id) || urgency > Urgency::Miss {
            true => Rivalry::Impossible,
            false => Rivalry::Watched(Rival::Step { thread: thread.id, footprint }),
        };
        let (subject, at) = (Subject::Step(thread.id), thread.at());
        Some(Choice { rank, subject, at, alternatives, urgency, rivalry, is_truncated: false })
    }

    /// The choice of the result of a thread's call.
    fn result_choice(&self, rank: Rank, thread: &Thread, context: &Context) -> Option<Choice> {
        let (entry, subject, at) = (thread.entry(), Subject::ThreadResult(thread.id), thread.at());
        let only = |alternatives, urgency, rivalry| Choice {
            rank,
            subject,
            at,
            alternatives,
            urgency,
            rivalry,
            is_truncated: false,
        };
        if let Some(&Call::Choose(count)) = entry.call() {
            return Some(only(
                (0..count).map(Alternative::Number).collect(),
                Urgency::Progress,
                Rivalry::Impossible,
            ));
        }
        let hits = self.hits(rank, entry, &thread.declined, context)?;
        let mut choice =
            self.result(rank, hits, None, &thread.declined).map(|choice| Choice { subject, at, ..choice });
        if entry.query.is_poll() {
            let is_complete = |place: &u32| {
                Awaited::of(entry)
                    .is_some_and(|it| self.rank(rank).is_complete(it.requests()[*place as usize]))
            };
            // A success that needs buffering comes about by a postponement.
            choice.iter_mut().for_each(|choice| {
                choice.alternatives.retain(
                    |it| !matches!(it, Alternative::Return(places) if !places.iter().all(is_complete)),
                )
            });
            // A poll fails once even if it could succeed. If the thread does not repeat it, it succeeds in another run.
            let (poll, urgency) =
                (entry.digest(), choice.as_ref().map_or(Urgency::Optional, |choice| choice.urgency));
            let fails = match urgency {
                Urgency::Progress if thread.idling.has_missed(poll) || thread.declined.the_rest => None,
                Urgency::Progress => Some((Answer::Nothing, Urgency::Step)),
                Urgency::Postponed => None,
                _ => Some(thread.idling.next(0)?),
            };
            if let Some((answer, urgency)) = fails {
                let rivalry = Rivalry::Watched(Rival::PollNotRepeated { thread: thread.id, poll });
                return Some(only(vec![failure(answer)], urgency, rivalry));
            }
        }
        let mut choice = choice?;
        if matches!(choice.rivalry, Rivalry::Impossible)
            && choice.urgency == Urgency::Progress
            && choice.alternatives.len() == 1
        {
            choice.urgency = Urgency::Step;
        }
        if let (Rivalry::Impossible, Some(rival)) = (&choice.rivalry, self.rival_of_result(rank, thread.id)) {
            choice.rivalry = Rivalry::Watched(rival);
        }
        Some(choice)
    }

    /// The steps of other threads that could change the result of a thread's call, if any could.
    pub(in crate::semantics) fn rival_of_result(&self, rank: Rank, thread: ThreadId) -> Option<Rival> {
        let footprint = Footprint::of_result(self.threads(rank).get(thread).entry());
        (!footprint.is_empty() && !self.threads(rank).is_alone(thread))
            .then_some(Rival::Step { thread, footprint: Some(footprint) })
    }

    /// The answer with which a step would run a thread's code, if that is what it does.
    pub fn answer_of_step(&self, rank: Rank, id: ThreadId) -> Option<Response> {
        let mut response = match &self.threads(rank).get(id).activity {
            Activity::Calling => return None,
            Activity::Answered(response) => Response::clone(response),
            _ => Response::default(),
        };
        response.resumption.thread = id;
        Some(response)
    }

    /// Postpones a thread's step. `code` is the footprint of its code, if the step runs that.
    pub fn postpone_step(&mut self, rank: Rank, id: ThreadId, code: Option<Footprint>) {
        let thread = self.threads_mut(rank).get_mut(id);
        thread.postponed = Some(code.unwrap_or_else(|| Footprint::of_call(thread.entry())));
    }

    /// Has a thread make its call, or run its code. A thread that sleeps is given `answer`.
    fn step(&mut self, rank: Rank, id: ThreadId, answer: Answer, context: &mut Context) {
        self.threads_mut(rank).last = id;
        let Some(mut response) = self.answer_of_step(rank, id) else {
            let entry = self.threads(rank).get(id).entry().clone();
            self.meet(rank, id, &Footprint::of_call(&entry), true, context);
            self.with_thread(rank, id, |job| job.make_query(rank, &entry, context));
            return self.ready.push_back(rank);
        };
        if let Activity::Sleeping(_) = self.threads(rank).get(id).activity {
            self.idle(rank, id, SLEEP, &answer);
            response.resumption.answer = answer;
        }
        self.threads_mut(rank).get_mut(id).activity = Activity::Blocked;
        self.rank_mut(rank).phase = Phase::Resuming(Arc::new(response));
        self.resuming.push(rank);
    }

    fn idle(&mut self, rank: Rank, id: ThreadId, poll: u128, answer: &Answer) {
        for thread in &mut self.threads_mut(rank).all {
            if thread.id == id {
                thread.idling.miss(poll, answer);
            } else if *answer != Answer::Nothing {
                thread.idling.allow_another_round();
            }
        }
    }

    /// Takes a thread's step.
    pub(in crate::semantics) fn choose_step(
        &mut self,
        rank: Rank,
        id: ThreadId,
        alternative: &Alternative,
        context: &mut Context,
    ) {
        self.step(rank, id, answer_of(alternative), context);
    }

    /// Settles the result of a thread's call.
    pub(in crate::semantics) fn choose_thread_result(
        &mut self,
        rank: Rank,
        id: ThreadId,
        alternative: &Alternative,
        context: &mut Context,
    ) {
        let entry = self.threads(rank).get(id).entry().clone();
        let footprint = Footprint::of_result(&entry);
        match alternative {
            Alternative::Postpone(_) => {
                let offered =
                    self.result_choice(rank, self.threads(rank).get(id), context).map(|it| it.alternatives);
                let thread = self.threads_mut(rank).get_mut(id);
                thread.declined.add(offered.unwrap_or_default());
                return thread.postponed = Some(footprint).filter(|_| !thread.declined.messages.is_empty());
            }
            Alternative::Miss { .. } | Alternative::GiveUp(_) => {
                // The probe could have found what an earlier step has taken.
                self.meet(rank, id, &footprint, false, context);
                self.idle(rank, id, entry.digest(), &answer_of(alternative));
            }
            _ => {
                self.meet(rank, id, &footprint, true, context);
                self.leave_polls(rank, Some(id), context);
                self.threads_mut(rank).get_mut(id).idling.hit(entry.digest());
            }
        }
        let threads = self.threads_mut(rank);
        (threads.last, threads.get_mut(id).postponed) = (id, None);
        self.with_thread(rank, id, |job| job.choose(rank, Subject::Result, alternative, context));
        self.ready.push_back(rank);
    }

    /// A thread takes a step. The earlier steps of other threads that it depends on have a rival, and if it `wakes` them,
    /// their postponed ones may now be taken.
    fn meet(&mut self, rank: Rank, id: ThreadId, own: &Footprint, wakes: bool, context: &mut Context) {
        if own.is_empty() {
            return;
        }
        let Context { learnt, rivals, .. } = context;
        let is_met = |watch: &mut Watch| match &watch.rival {
            Rival::Step { thread, footprint: Some(theirs) } => {
                watch.rank == rank && *thread != id && own.depends_on(theirs, learnt)
            }
            _ => false,
        };
        rivals.extend(self.watches.extract_if(.., is_met).map(|watch| watch.origin));
        for thread in self.threads_mut(rank).all.iter_mut().filter(|thread| wakes && thread.id != id) {
            if thread.postponed.take_if(|theirs| own.depends_on(theirs, learnt)).is_some() {
                thread.declined.messages.clear();
            }
        }
    }

    /// A thread's code has run, so its footprint is known.
    pub(super) fn ran(&mut self, rank: Rank, id: ThreadId, footprint: Footprint, context: &mut Context) {
        self.meet(rank, id, &footprint, true, context);
        let running = Rival::Step { thread: id, footprint: None };
        let place = self.watches.iter().rposition(|watch| watch.rank == rank && watch.rival == running);
        if let Some(watch) = place.map(|place| self.watches.remove(place)).filter(|_| !footprint.is_empty()) {
            self.add_watch(Watch { rival: Rival::Step { thread: id, footprint: Some(footprint) }, ..watch });
        }
    }
}
