//! What a run needs of the ranks' code where it postpones the step of a thread.

use super::Driver;
use super::choices::LOOKAHEAD_ROUNDS_MAX;
use crate::ranks::StepOptions;
use crate::search::limits::Stop;
use crate::search::run::{Branch, Run};
use crate::semantics::{Alternative, Choice, Footprint, Job, Subject, Urgency};
use rendez_control::ThreadId;
use rendez_model::Rank;
use std::sync::Arc;

impl Driver<'_> {
    /// Postpones a thread's step. What its code would do is known from the run in which it was not postponed.
    pub(super) fn postpone_step(&mut self, job: &mut Job, rank: Rank, thread: ThreadId) -> Result<(), Stop> {
        let code = match job.answer_of_step(rank, thread) {
            None => None,
            // These ranks start afresh in each run, and could not be brought back.
            Some(_) if self.context.learnt.shares_files => Some(Footprint::of_unknown_code()),
            Some(response) => {
                let answer = (job.position(rank), Arc::new(response), StepOptions::default());
                let steps =
                    self.ranks.step_all(vec![(rank, answer)]).map_err(|halt| self.learn_from(halt, job))?;
                Some(Footprint::of_code_before(steps[0].segment.last()))
            }
        };
        job.postpone_step(rank, thread, code);
        Ok(())
    }

    fn all_choices(&mut self, job: &Job) -> Result<Vec<Choice>, Stop> {
        let choices = job.all_ranks().map(|rank| self.choices(job, rank)).collect::<Result<Vec<_>, _>>()?;
        Ok(choices.into_iter().flatten().collect())
    }

    /// Whether a postponed choice might be made if everything were buffered, in a job in which that has begun.
    fn may_end_postponement(&mut self, mut job: Job, postponed: usize) -> Result<bool, Stop> {
        for _ in 0..LOOKAHEAD_ROUNDS_MAX {
            job.settle(&mut self.context);
            if job.is_resuming() {
                self.run_ranks(&mut job)?.into_iter().for_each(|(rank, step)| job.accept(rank, step));
                continue;
            }
            let choices = if job.is_broken() { return Ok(false) } else { self.all_choices(&job)? };
            let mut open = choices.iter().filter(|choice| choice.urgency < Urgency::Postponed);
            let is_step = |choice: &&Choice| {
                matches!(choice.subject, Subject::Step(_) | Subject::ThreadResult(_))
                    && choice.alternatives.len() == 1
            };
            match open.clone().filter(is_step).min_by_key(|choice| choice.urgency) {
                _ if count_postponed(&choices) < postponed => return Ok(true),
                Some(step) => job.choose(step.rank, step.subject, &step.alternatives[0], &mut self.context),
                None => return Ok(open.next().is_some()),
            }
        }
        Ok(true)
    }

    /// A branch for each operation that could be buffered, unless no buffering could end a postponement. It takes the place of
    /// [`Driver::look_ahead`] in a job with threads, where the vector clocks do not tell what an alternative needs.
    pub(super) fn buffering_branches(&mut self, run: &Run) -> Result<Vec<Branch>, Stop> {
        let branch = |rank, (request, at)| Branch {
            rank,
            subject: Subject::Buffering(request),
            at,
            alternative: Alternative::Run,
            causes: None,
        };
        let releasable =
            |rank| run.job.releasable(rank, &self.context).into_iter().map(move |it| branch(rank, it));
        let branches: Vec<Branch> = run.job.all_ranks().flat_map(releasable).collect();
        // Looking ahead runs code, and what that writes to shared files could not be undone.
        if branches.is_empty() || self.context.learnt.shares_files {
            return Ok(branches);
        }
        let (mut job, postponed) = (run.job.eager(), count_postponed(&self.all_choices(&run.job)?));
        self.context.is_quiet = true;
        branches.iter().for_each(|it| job.choose(it.rank, it.subject, &it.alternative, &mut self.context));
        let is_of_use = self.may_end_postponement(job, postponed);
        self.context.is_quiet = false;
        let branches = if is_of_use? { branches } else { Vec::new() };
        self.collect(run).map(|()| branches)
    }
}

fn count_postponed(choices: &[Choice]) -> usize {
    choices.iter().filter(|choice| choice.urgency == Urgency::Postponed).count()
}
