//! Takes a run from one choice to the next. This file runs the ranks' code for as long as there is nothing to choose.

mod choices;
mod file_races;
mod hangs;
mod threads;

pub(super) use choices::{Fork, Next};

use super::discovery::{Discovery, Doubts, Witness};
use super::limits::{Limits, Stop};
use super::poisoning::Transcript;
use super::run::{Path, Run};
use crate::ranks::{Halt, Ranks, Step, StepOptions};
use crate::semantics::{Context, Job};
use rendez_control::agent::StackId;
use rendez_control::{Environment, Freedom, Launch, Pace, Variant};
use rendez_model::finding::{Decision, Fact, Kind};
use rendez_model::{Note, Rank};
use rendez_world::{Access, Escape};
use std::sync::Arc;

/// A run's history is kept in any case until it takes about so many bytes. A search mostly starts again early, and need
/// then not start the ranks' processes again.
const EARLY_HISTORY_BYTES: usize = 8 << 20;

pub(super) struct Driver<'a> {
    pub limits: &'a Limits,
    pub environment: Environment,
    pub ranks: Ranks,
    pub context: Context,
    /// Whether the ranks' states are kept. Until a state is stored, there is nothing to go back to.
    pub keeps_history: bool,
    /// The size of the history so far, while it need not be kept.
    history_bytes: usize,
    /// The number of choices after which the run *hurries*: it takes the first alternative of every choice, and neither
    /// tries nor stores another. The first run does so when it has used much of the search's time.
    pub hurries_from: Option<u64>,
    is_hurrying: bool,
    /// Whether hurrying has left out anything.
    pub has_skipped: bool,
    /// How many calls in a row have been failed polls, and how many calls there had been at the last.
    misses: u32,
    calls_at_miss: u64,
    captures: Vec<u8>,
    pub discoveries: Vec<Discovery>,
    pub doubts: Doubts,
    /// The stored choices of order that have turned out to matter, each with the accesses that it let happen.
    pub file_races: Vec<(u32, Arc<[Access]>)>,
    /// For a run that is made again: what the ranks print, and the finding at which it stops.
    pub output: Option<Vec<(Rank, Vec<u8>)>>,
    pub destination: Option<u128>,
    /// For a run that is compared with another: all that the ranks do.
    pub transcript: Option<Transcript>,
}

/// Has a snapshot taken of every rank that has not ended, so that equal states get equal numbers.
pub(super) fn identify(job: &mut Job, ranks: &mut Ranks) -> Result<(), Halt> {
    let running: Vec<Rank> = job.all_ranks().filter(|&rank| !job.has_ended(rank)).collect();
    let positions = ranks.identify_all(running.iter().map(|&rank| (rank, job.position(rank))).collect())?;
    running.into_iter().zip(positions).for_each(|(rank, position)| job.set_position(rank, position));
    Ok(())
}

fn decided(context: &Context, rank: Rank, at: StackId, decision: Decision) -> Note {
    Note { rank, site: context.site(at), fact: Fact::Decided { decision, times: 1, omitted: 0 } }
}

impl<'a> Driver<'a> {
    /// `is_watched` has the ranks pause at every call, so that they do nothing that the run has not come to.
    pub fn new(
        limits: &'a Limits,
        environment: Environment,
        mut context: Context,
        is_watched: bool,
    ) -> Result<Self, Halt> {
        context.environment = environment;
        let shares_files = context.learnt.shares_files;
        let pace = if is_watched || shares_files { Pace::EveryCall } else { Pace::Results };
        let defers_writes = pace == Pace::Results && !context.shared.options.allow.contains(&Escape::Files);
        let launch = Launch {
            environment,
            portable: true,
            pace,
            hears_of_freed: true,
            defers_writes,
            poison: context.poison,
            ..Launch::default()
        };
        Ok(Driver {
            limits,
            environment,
            ranks: Ranks::new(&context.shared, launch, shares_files)?,
            keeps_history: context.learnt.needs_history,
            history_bytes: 0,
            hurries_from: None,
            is_hurrying: false,
            has_skipped: false,
            misses: 0,
            calls_at_miss: 0,
            captures: vec![0; context.shared.ranks as usize],
            context,
            discoveries: Vec::new(),
            doubts: Doubts::default(),
            file_races: Vec::new(),
            output: None,
            destination: None,
            transcript: None,
        })
    }

    pub fn start(&mut self) -> Run {
        self.history_bytes = 0;
        Run::new(Job::new(self.context.shared.ranks, &mut self.context))
    }

    pub fn witness(&self, path: &Path) -> Witness {
        let Driver { environment, hurries_from, .. } = *self;
        Witness { environment, learnt: self.context.learnt.clone(), path: path.clone(), hurries_from }
    }

    pub fn is_hurrying(&self) -> bool {
        self.is_hurrying
    }

    /// Has a run hurry, if it is time.
    fn set_pace(&mut self, run: &mut Run) {
        let shared = &self.context.shared;
        if self.limits.is_first_run_late(shared) {
            self.hurries_from = Some(self.hurries_from.map_or(run.choices, |from| from.min(run.choices)));
            self.keeps_history &= !self.limits.is_out_of_default_memory(shared);
        }
        let hurries = self.hurries_from.is_some_and(|from| run.choices >= from);
        if hurries && !std::mem::replace(&mut self.is_hurrying, true) {
            self.has_skipped |= !run.job.watches().is_empty();
            self.captures.fill(0);
            run.job.retain_watches(|_| false);
            run.job.all_ranks().for_each(|rank| self.ranks.end_epoch(rank));
        }
    }

    /// Turns what cannot be done under the present assumptions into a lesson.
    fn learn_from(&mut self, halt: Halt, job: &Job) -> Stop {
        match &halt {
            Halt::Forgotten => self.context.learn(|learnt| learnt.needs_history = true),
            Halt::SharesFiles => self.context.learn(|learnt| learnt.shares_files = true),
            &Halt::LocalChoiceShows { rank, only_at_this_rank } => {
                let sites = job.local_sites(rank).iter().map(|&at| (at, only_at_this_rank.then_some(rank)));
                self.context.learn(|learnt| learnt.global_choices.extend(sites));
            }
            _ => {}
        }
        if self.context.has_learnt { Stop::Restart } else { Stop::Halt(halt) }
    }

    pub fn identify(&mut self, job: &mut Job) -> Result<(), Stop> {
        identify(job, &mut self.ranks).map_err(|halt| self.learn_from(halt, job))
    }

    /// Runs the code of the ranks that have their answers: all at once, or one if they share files.
    fn run_ranks(&mut self, job: &mut Job) -> Result<Vec<(Rank, Step)>, Stop> {
        if self.limits.wants_processor_time() {
            self.ranks.register_processes();
            self.limits.read_processor_time(&self.context.shared);
        }
        self.limits.check(&self.context.shared)?;
        let tries_all = !self.is_hurrying;
        self.has_skipped |= !tries_all && job.all_ranks().any(|rank| !job.local_sites(rank).is_empty());
        let resuming = job.take_resuming(if self.context.learnt.shares_files { 1 } else { usize::MAX });
        let ranks: Vec<Rank> = resuming.iter().map(|(rank, _)| *rank).collect();
        let answers = resuming.into_iter().map(|(rank, response)| {
            let left = &mut self.captures[rank.index()];
            let captures = std::mem::replace(left, left.saturating_sub(1)) > 0;
            (rank, (job.position(rank), response, StepOptions { captures, tries_all }))
        });
        let steps = self.ranks.step_all(answers.collect()).map_err(|halt| self.learn_from(halt, job))?;
        Ok(ranks.into_iter().zip(steps).collect())
    }

    /// Takes what the job has raised.
    pub fn collect(&mut self, run: &Run) -> Result<(), Stop> {
        if self.context.rivals.contains(&None) {
            self.context.learn(|learnt| learnt.needs_history = true);
        }
        for raised in std::mem::take(&mut self.context.raised) {
            // A rank that stops because its long timer has expired has a watchdog, which is doing its job.
            let is_stop = raised.ends_run && matches!(*raised.violation.kind, Kind::Stopped { .. });
            if is_stop && self.environment.variant(Freedom::LongTimers) != Variant::Usual {
                continue;
            }
            let natural = run
                .natural
                .iter()
                .map(|(rank, at, it)| decided(&self.context, *rank, *at, it.clone()))
                .collect();
            self.discoveries.push(Discovery {
                raised,
                witness: self.witness(&run.path),
                story: run.story.clone(),
                natural,
                is_due_to_hang: false,
            });
        }
        self.doubts.others.extend(self.context.unfollowed.take());
        if self.destination.is_some_and(|key| self.context.known.contains(&key)) {
            return Err(Stop::Arrived);
        }
        let is_searching = self.output.is_none() && self.transcript.is_none();
        if self.context.has_learnt && is_searching { Err(Stop::Restart) } else { Ok(()) }
    }

    /// Goes on until no rank can without a choice. The result is true if instead the run repeats itself for ever.
    fn advance(&mut self, run: &mut Run) -> Result<bool, Stop> {
        loop {
            self.set_pace(run);
            run.job.settle(&mut self.context);
            self.collect(run)?;
            if !run.job.is_resuming() {
                return Ok(false);
            }
            let Run { job, choices, repetition, .. } = run;
            let repeated =
                repetition.after_round(job, *choices, &mut self.ranks, &self.context, self.keeps_history);
            match repeated.map_err(|halt| self.learn_from(halt, job))? {
                Some(earlier) if earlier == *choices => return Ok(true),
                Some(_) => self.context.learn(|learnt| learnt.loops_through_choices = true),
                None => {}
            }
            for (rank, step) in self.run_ranks(&mut run.job)? {
                if self.context.learnt.shares_files {
                    self.use_files(run, rank, &step.segment);
                }
                if let Some(transcript) = &mut self.transcript {
                    transcript.record(rank, &step.segment)?;
                }
                if let Some(output) = self.output.as_mut().filter(|_| !step.segment.output.is_empty()) {
                    output.push((rank, step.segment.output.clone()));
                }
                self.history_bytes = self.history_bytes.saturating_add(step.segment.bytes());
                run.job.accept(rank, step);
                if !self.keeps_history && self.history_bytes > EARLY_HISTORY_BYTES {
                    self.ranks.forget_history(rank, run.job.position_mut(rank));
                }
            }
        }
    }
}
