//! One pass of breadth-first search. Each level is cut into batches, which the worker threads expand, and their results
//! are merged in order. The pass ends early at a violation, at a limit, or when its plan turns out not to apply.

use super::attempt::Attempt;
use super::batch::BatchResult;
use super::finding::{Defect, Finding, Path};
use super::greedy_walk::WalkGoal;
use super::pass::Pass;
use super::retrace::path_to;
use super::workers::WorkerPool;
use crate::budget::Budget;
use crate::check::modular::result::Proof;
use crate::check::options::Progress;
use crate::check::reductions::expander::Expander;
use crate::check::reductions::plan::Strategy;
use crate::check::reductions::planner::Planner;
use crate::check::report::Limit;
use crate::check::states::effect::StepFlags;
use crate::check::states::executor::BRANCHES_MAX;
use crate::check::states::hash_index::HashIndex;
use crate::check::states::space::Coverage;
use rendez_model::Outcome;
use std::collections::btree_map::Entry;
use std::time::Duration;

/// A level is cut into about this many batches, within the two bounds below on their size. The upper bound is lower
/// in a job of many ranks, whose states have many successors.
const BATCHES_PER_LEVEL: u32 = 64;
const BATCH_STATES_MIN: u32 = 4;
const BATCH_STATES_TIMES_RANKS_MAX: u32 = 4096;

/// The workers are started at the first level that has this many states.
const PARALLEL_LEVEL_MIN: u32 = 128;

/// A pass makes greedy walks once it has done this much
/// [work](crate::check::reductions::expander::ExpansionLog::work), and again at every fourfold growth.
const FIRST_WALK_WORK: u64 = 8 << 20;

/// States with long queues cost much more than others. So a search is large enough to trust the engine once it has done
/// this much work for each state that the options allow it, or once one component has this many entries queued.
const WORK_PER_STATE_MAX: u64 = 200;
const QUEUED_MAX: u32 = 32;

/// Once a single run has decided the program, a search only tests the engine further, and gets only this much work for
/// each state, which is a few milliseconds in all.
const EXTRA_WORK_PER_STATE_MAX: u64 = 2;

/// How often the options' watcher is told of the progress.
const REPORT_EVERY: Duration = Duration::from_millis(250);

/// Why a pass ended early.
#[derive(Debug)]
pub(crate) enum PassEnd {
    Found(Box<Finding>),
    Limit(Limit),
    /// The plan no longer applies, and the planner has another.
    Restart,
    /// A modular proof has shown that the job holds.
    Proved,
}

impl From<Finding> for PassEnd {
    fn from(finding: Finding) -> PassEnd {
        PassEnd::Found(Box::new(finding))
    }
}

/// A search in progress, as its main thread sees it.
pub(crate) struct Search<'a> {
    pub expander: Expander<'a>,
    pub workers: WorkerPool<'a>,
    pub planner: Planner,
    pub pass: Pass,
    pub budget: &'a Budget,
    /// When the progress was last reported.
    reported: Duration,
    /// What the steps of all passes have done.
    pub coverage: Coverage,
    /// Whether the pass expanded every state, and so met every outcome.
    pub exhaustive: bool,
    /// The first violation, while the search goes on to list the outcomes.
    pub first: Option<Finding>,
    /// The first race, likewise. It is kept in case the budget runs out, after which no path can be recovered.
    pub race: Option<Finding>,
    /// A run that can never finish, in a job for which that is only a warning.
    pub never_finishes: Option<Finding>,
    /// The pass of a single run that has shown the program to hold, while the engine is tested further.
    pub decided: Option<Pass>,
    pub attempt: Attempt<'a>,
}

impl<'a> Search<'a> {
    pub fn new(mut expander: Expander<'a>, workers: WorkerPool<'a>) -> Self {
        let space = &mut expander.space;
        space.executor.store_starts();
        let (planner, budget) = (Planner::new(space.system, &space.tables.symmetry), space.system.budget);
        let pass = Pass::new(planner.plan(space), &[], Vec::new());
        Search {
            expander,
            workers,
            planner,
            pass,
            budget,
            coverage: Coverage::default(),
            exhaustive: false,
            first: None,
            race: None,
            never_finishes: None,
            decided: None,
            attempt: Attempt::Over,
            reported: Duration::ZERO,
        }
    }

    /// Expands every state of the pass.
    pub fn explore(&mut self) -> Result<(), PassEnd> {
        let mut walk_at = FIRST_WALK_WORK;
        while self.pass.expanded < self.pass.visited.len() {
            if self.pass.work >= walk_at {
                walk_at = 4 * self.pass.work;
                self.run_greedy_walks()?;
            }
            let level = self.expand_level();
            self.workers.drain();
            level?;
            self.pass.depth += 1;
        }
        if self.pass.stale_at.is_some() { Err(PassEnd::Restart) } else { Ok(()) }
    }

    /// Expands the states that are in the visited set now. How they are cut into batches does not depend on the
    /// threads.
    fn expand_level(&mut self) -> Result<(), PassEnd> {
        let (start, end) = (self.pass.expanded, self.pass.visited.len());
        let most = BATCH_STATES_TIMES_RANKS_MAX / self.expander.space.system.setup.ranks();
        let size = ((end - start) / BATCHES_PER_LEVEL).min(most).max(BATCH_STATES_MIN);
        if end - start >= PARALLEL_LEVEL_MIN {
            self.workers.start();
        }
        let states = |first: u32| first..end.min(first + size);
        let mut firsts = (start..end).step_by(size as usize);
        while self.pass.expanded < end {
            self.check_limits()?;
            let Search { expander, workers, pass, budget, .. } = self;
            let mut batches = firsts.by_ref().map(|first| pass.batch(states(first)));
            // Giving a level's only batch to a worker would just mean waiting for it.
            let sole = (end - start <= size).then(|| batches.next()).flatten();
            let mut result = match sole {
                Some(batch) => expander.expand_batch(&batch),
                None => workers.next(expander, batches),
            };
            // A worker whose batch was cut short returns an empty result.
            if let Some(exhausted) = budget.exhausted() {
                return Err(PassEnd::Limit(exhausted.into()));
            }
            while !pass.fits(&result) {
                pass.visited.widen(&result.oversized, budget);
                result = expander.expand_batch(&pass.batch(states(pass.expanded)));
            }
            self.merge(result)?;
        }
        Ok(())
    }

    /// Adds a batch's result to the pass, and ends the pass if that shows a violation or rules out the plan.
    fn merge(&mut self, result: BatchResult) -> Result<(), PassEnd> {
        let space = &self.expander.space;
        let (symmetry, options) = (&space.tables.symmetry, space.system.options);
        self.coverage.steps |= result.coverage.steps;
        self.coverage.flags |= result.coverage.flags;
        if self.planner.rule_out_by(&self.pass.plan, result.coverage.flags) {
            return Err(PassEnd::Restart);
        }
        self.pass.add(&result, self.budget);
        self.attempt.credit(result.log.work, &self.pass.plan);
        result.log.interactions.iter().for_each(|&interaction| self.planner.learn(interaction, symmetry));
        for (state, outcome) in result.ends {
            self.add_outcome(state, outcome)?;
            if !options.outcomes {
                self.judge_race()?;
            } else if self.race.is_none()
                && let Err(PassEnd::Found(race)) = self.judge_race()
            {
                self.race = Some(*race);
            }
        }
        if let Some(state) = result.failing_state {
            if result.program_error || !options.outcomes {
                return Err(self.finding_at(state)?.into());
            }
            if self.first.is_none() {
                self.first = Some(self.finding_at(state)?);
            }
            // The single run buffers nothing, but other runs may end well because a send was buffered, and their
            // outcomes are wanted.
            if self.pass.plan.strategy == Strategy::SingleRun {
                self.planner.drop_trusting_strategy();
                return Err(PassEnd::Restart);
            }
        }
        if result.coverage.flags.contains(StepFlags::TOO_MANY_BRANCHES) {
            Err(PassEnd::Limit(Limit::Branches(BRANCHES_MAX)))
        } else {
            Ok(())
        }
    }

    /// Adds an outcome, and under symmetry all of its permutations.
    fn add_outcome(&mut self, state: u32, outcome: Outcome) -> Result<(), PassEnd> {
        let (symmetry, mut pending) = (&self.expander.space.tables.symmetry, vec![outcome]);
        while let Some(outcome) = pending.pop() {
            let Entry::Vacant(entry) = self.pass.outcomes.entry(outcome) else { continue };
            if self.pass.plan.symmetric {
                pending.extend(symmetry.exchanges(entry.key()));
            }
            entry.insert(state);
            self.budget.checkpoint();
        }
        Ok(())
    }

    /// How far the search has come.
    pub fn progress(&self) -> Progress {
        Progress {
            bytes: self.budget.resident_bytes(),
            elapsed: self.budget.elapsed(),
            ..self.pass.progress()
        }
    }

    /// Tells the options' watcher of the progress, if it is time to.
    pub fn report_progress(&mut self) {
        if let Some(watcher) = &self.expander.space.system.options.progress
            && self.budget.elapsed() >= self.reported + REPORT_EVERY
        {
            self.reported = self.budget.elapsed();
            watcher(&self.progress());
        }
    }

    /// Switches to trusting the engine, if that is possible and has not been done. Returns true if it did.
    fn turns_to_trust(&mut self) -> bool {
        self.pass.plan.strategy != Strategy::ReliableOnly && self.planner.trust()
    }

    /// Ends the pass if it has too many states, if it is large enough to trust the engine, or if its assumptions have
    /// failed.
    fn check_limits(&mut self) -> Result<(), PassEnd> {
        self.report_progress();
        let options = self.expander.space.system.options;
        let (states, trust_after) = (u64::from(self.pass.visited.len()), options.trust_after);
        let most = options.max_states.unwrap_or(u64::MAX).min(u64::from(HashIndex::LEN_MAX / 4 * 3));
        // A pass whose assumptions have failed goes on to twice its size, so that the next one starts with more of
        // the interactions.
        let stale = self.pass.stale_at.is_some_and(|then| states > (2 * u64::from(then) + 1000).min(most));
        let work_per_state = if self.decided.is_some() && !options.coverage {
            EXTRA_WORK_PER_STATE_MAX
        } else {
            WORK_PER_STATE_MAX
        };
        let is_large = |after: u64| {
            states > after.min(most)
                || self.pass.work > after.saturating_mul(work_per_state)
                || self.pass.most_queued > QUEUED_MAX
        };
        if (trust_after.is_some_and(is_large) && self.turns_to_trust()) || stale {
            return Err(PassEnd::Restart);
        }
        self.attend_to_proof()?;
        if states > most { Err(PassEnd::Limit(Limit::States(most))) } else { Ok(()) }
    }

    /// Starts the attempt at a modular proof if the pass is large, and waits until it has had its share of the work.
    fn attend_to_proof(&mut self) -> Result<(), PassEnd> {
        // A job with cycles of traffic has endless histories.
        if self.planner.has_met_cycles {
            self.attempt = Attempt::Over;
        }
        let Search { pass, decided, .. } = self;
        if let Some(after) = self.expander.space.system.options.modular_after
            && u64::from(pass.visited.len()) > after
            && decided.is_none()
            && !pass.plan.delivers_eagerly()
            && pass.plan.strategy != Strategy::ReliableOnly
        {
            self.attempt.start(after == 0, &pass.plan);
            while self.attempt.await_slice() {
                self.report_progress();
            }
        }
        self.accepted_proof().map_or(Ok(()), |_| Err(PassEnd::Proved))
    }

    /// The modular proof, if there is one and the report can be made from it. A proof may take steps that no run does,
    /// so the search must have seen each bypass or protocol step for itself before the report counts it.
    pub fn accepted_proof(&self) -> Option<Proof> {
        let Attempt::Proved(proof) = self.attempt else { return None };
        let unseen_steps = proof.coverage.steps & !self.coverage.steps;
        let is_confirmed = !(proof.coverage.flags - self.coverage.flags).contains(StepFlags::BYPASSES_SENDER)
            && (unseen_steps == 0 || !self.expander.space.system.options.coverage);
        is_confirmed.then_some(proof)
    }

    /// Makes the greedy walks, and ends the pass if they find a violation or a queue that grows past the limit.
    fn run_greedy_walks(&mut self) -> Result<(), PassEnd> {
        if self.turns_to_trust() {
            return Err(PassEnd::Restart);
        }
        let space = &mut self.expander.space;
        if self.first.is_none()
            && !matches!(self.pass.plan.strategy, Strategy::SingleRun | Strategy::ReliableOnly)
            && let Some(finding) =
                space.greedy_walk(WalkGoal::Finish).or_else(|| space.greedy_walk(WalkGoal::Grow))
        {
            return Err(finding.into());
        }
        if !space.queue_exceeds_limit() {
            Ok(())
        } else if self.pass.plan.stores_real_steps() || self.first.is_some() {
            Err(PassEnd::Limit(Limit::Queue(space.system.options.max_queue)))
        } else {
            // The reduction may have let one rank run on for ever, and ignored the others.
            self.planner.disable_reductions();
            Err(PassEnd::Restart)
        }
    }

    /// The fields of a state of the current pass.
    pub fn fields_of(&self, state: u32) -> Vec<u32> {
        self.pass.fields_of(state, self.expander.space.tables)
    }

    /// The path by which the pass first reached a state, in the ranks' real names.
    pub fn retrace(&mut self, state: u32) -> Result<Path, PassEnd> {
        let run = path_to(state, &self.pass, &mut self.expander);
        self.unless_asymmetric(run)
    }

    /// The finding for a state that [failed](BatchResult::failing_state).
    pub fn finding_at(&mut self, state: u32) -> Result<Finding, PassEnd> {
        let run = self.retrace(state)?;
        let finding = self.expander.space.defect_after(run);
        self.unless_asymmetric(finding)
    }

    /// If a path could not be recovered, starts again without symmetry. The only possible cause is a workload that
    /// calls ranks interchangeable when they are not.
    fn unless_asymmetric<T>(&mut self, repeated: Option<T>) -> Result<T, PassEnd> {
        repeated.ok_or_else(|| {
            assert!(std::mem::take(&mut self.planner.symmetric), "a step can be taken again");
            PassEnd::Restart
        })
    }

    /// Reports a second outcome, if there must be only one.
    pub fn judge_race(&mut self) -> Result<(), PassEnd> {
        let deterministic = self.expander.space.system.properties.deterministic;
        let mut outcomes = self.pass.outcomes.iter().filter(|_| deterministic);
        let Some(((other, _), (outcome, &state))) = outcomes.next().zip(outcomes.next()) else {
            return Ok(());
        };
        let defect = Defect::Race { outcome: outcome.clone(), other: other.clone() };
        Err(Finding { prefix: self.retrace(state)?.moves, cycle: Vec::new(), defect }.into())
    }
}
