//! Reports deadlocks and runs that never finish, and takes a run past a deadlock that buffering would end.

use super::Driver;
use crate::ranks::{Digester, LoopEnd, Polling};
use crate::search::limits::Stop;
use crate::search::passed_deadlocks::PassedDeadlock;
use crate::search::run::Run;
use crate::semantics::key_of;
use rendez_model::finding::{Decision, Fact, Kind};
use rendez_model::{Note, Rank, Violation};

impl Driver<'_> {
    /// Reports a job in which nothing is bound to happen, and buffers whatever it waits for. False if it still cannot go on.
    pub(super) fn pass_deadlock(&mut self, run: &mut Run) -> Result<bool, Stop> {
        let mut loops: Vec<Polling> = Vec::new();
        for rank in run.job.all_ranks() {
            let mut polling = self.polling(&run.job, rank)?;
            // A deadlock must not rest on the end of a counting loop that was found in another state.
            if let Some(counting) = polling.as_ref().filter(|polling| !polling.repeats) {
                self.ranks.forget_loop_end(rank, counting);
                polling = self.polling(&run.job, rank)?;
                if polling.as_ref().is_none_or(|polling| matches!(polling.end, LoopEnd::GivesUp(_))) {
                    return Ok(true);
                }
            }
            loops.push(polling);
        }
        let doubt = run.job.all_ranks().find_map(|rank| {
            run.job
                .doubt_about_threads(rank, &self.context)
                .map(|(why, at)| (format!("rank {rank} {why}"), at))
        });
        let is_certain =
            doubt.is_none() && loops.iter().flatten().all(|polling| polling.end != LoopEnd::Unknown);
        self.doubts.others.extend(doubt);
        let violation =
            (is_certain && !run.job.has_failed()).then(|| run.job.deadlock(&mut self.context)).flatten();
        let (mut job, was_quiet) = (run.job.clone(), std::mem::replace(&mut self.context.is_quiet, true));
        let release = |(rank, polling): (Rank, &Polling)| {
            job.release_awaited(rank, polling.as_deref(), &mut self.context)
        };
        let released: Vec<Note> = run.job.all_ranks().zip(&loops).flat_map(release).collect();
        self.context.is_quiet = was_quiet;
        if let Some(violation) = violation {
            let key = key_of(&violation);
            run.passed.retain(|passed| passed.unmoved(&run.job).next().is_some());
            if released.is_empty() {
                self.excuse_passed_deadlocks(run);
                self.context.raise_fatal(key, |_| violation);
            } else {
                let steps = run.story.len()..run.story.len() + released.len();
                let ranks = released.iter().map(|note| note.rank).collect();
                run.passed.push(PassedDeadlock::new(&run.job, Digester::of(&key), steps, ranks).into());
                self.context.raise(key, |_| violation);
            }
        }
        // That nothing was buffered is part of the story only if buffering would have let the ranks go on.
        let told = run.story.len();
        run.story.extend(released.iter().map(|note| {
            let decision = match note.fact {
                Fact::Decided { decision: Decision::CollectiveLeftEarly, .. } => {
                    Decision::CollectiveSynchronises
                }
                _ => Decision::SendNotBuffered,
            };
            Note { fact: Fact::Decided { decision, times: 1, omitted: 0 }, ..note.clone() }
        }));
        self.collect(run)?;
        run.story.splice(told.., released.iter().cloned());
        run.job = job;
        Ok(!released.is_empty())
    }

    /// A run hangs for good. The deadlocks that were due to that are no findings of their own, and no part of its story.
    fn excuse_passed_deadlocks(&mut self, run: &mut Run) {
        for passed in run.passed.drain(..).rev().filter(|passed| passed.is_due_to_hang(&run.job)) {
            run.story.drain(passed.steps.clone());
            let found = self.discoveries.iter_mut().filter(|discovery| discovery.raised.key == passed.key);
            found.for_each(|discovery| discovery.is_due_to_hang = true);
        }
    }

    /// Reports a run that can never finish.
    pub fn report_endless(&mut self, run: &Run) -> Result<(), Stop> {
        let ranks: Vec<Rank> = run.job.all_ranks().filter(|&rank| !run.job.has_ended(rank)).collect();
        if !run.job.has_failed() {
            self.context.raise_fatal("endless", |shared| {
                let note =
                    |&rank| Note { rank, site: shared.site(run.job.at(rank)), fact: Fact::LoopsForEver };
                Violation::new(Kind::NeverFinishes { ranks: ranks.clone() })
                    .with_notes(ranks.iter().take(8).map(note))
            });
        }
        self.collect(run)
    }
}
