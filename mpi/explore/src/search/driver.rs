//! Takes a run from one choice to the next, running the ranks' code as it goes.

use super::limits::{Limits, Stop};
use super::passed_deadlocks::PassedDeadlock;
use super::poisoning::Transcript;
use super::run::{Branch, FileUse, Path, Run};
use crate::ranks::{Digester, Halt, LoopEnd, Polling, Ranks, Segment, Step, StepOptions};
use crate::semantics::{
    Alternative, Choice, Context, Job, Learnt, Raised, Rivalry, Stamp, Subject, Urgency, key_of,
};
use rendez_control::agent::StackId;
use rendez_control::{Environment, Freedom, Launch, Pace, Variant};
use rendez_model::finding::{Decision, Fact, Kind};
use rendez_model::{Note, Rank, Violation};
use rendez_world::{Access, Escape};
use std::collections::BTreeSet;
use std::sync::Arc;

/// How many of a rank's pauses after a branch come with a snapshot. Runs that meet again mostly do so within those.
const CAPTURES_AFTER_BRANCH: u8 = 3;

/// The most rounds of the ranks' code for which buffering is followed, in the search for a rival.
const LOOKAHEAD_ROUNDS_MAX: u32 = 20_000;

/// A run's history is kept in any case until it takes about so many bytes. A search mostly starts again early, and need
/// then not start the ranks' processes again.
const EARLY_HISTORY_BYTES: usize = 8 << 20;

/// A run that hurries looks for polling loops only after so many failed polls in a row for each rank.
const MISSES_BEFORE_LOOPS: u32 = 16;

/// A finding, with the run that leads to it.
#[derive(Clone)]
pub(super) struct Discovery {
    pub raised: Raised,
    pub witness: Witness,
    pub story: Vec<Note>,
    /// The latest natural choices before it.
    pub natural: Vec<Note>,
    /// Whether it is a deadlock that buffering would only have turned into another.
    pub is_due_to_hang: bool,
}

/// All that is needed to make a run again.
#[derive(Clone)]
pub(super) struct Witness {
    pub environment: Environment,
    pub learnt: Learnt,
    pub path: Path,
    /// See [`Driver::hurries_from`].
    pub hurries_from: Option<u64>,
}

/// What keeps a search from being exhaustive, apart from its limits.
#[derive(Clone, Default)]
pub(super) struct Doubts {
    /// The polling loops whose memory never repeats, and which were taken to repeat all the same.
    pub counting_loops: BTreeSet<(StackId, Rank)>,
    /// Anything else, in words, with the place.
    pub others: BTreeSet<(String, StackId)>,
}

/// The ways to go on from a state in which nothing is bound to happen without a choice.
pub(super) struct Fork {
    /// The first is the natural one.
    pub branches: Vec<Branch>,
    /// The one choice that they settle, unless they are those of all choices.
    pub choice: Option<Choice>,
}

/// Where a run comes to.
pub(super) enum Next {
    Fork(Fork),
    /// Every rank has finished, and nothing is left over.
    Finished,
    /// It has failed, or leads to nothing that other runs do not.
    Over,
}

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

fn branches_of(
    choice: &Choice,
    causes: impl Fn(&Alternative) -> Option<Stamp>,
) -> impl Iterator<Item = Branch> {
    let Choice { rank, subject, at, .. } = *choice;
    choice.alternatives.iter().map(move |it| Branch {
        rank,
        subject,
        at,
        alternative: it.clone(),
        causes: causes(it),
    })
}

impl<'a> Driver<'a> {
    /// `is_watched` has the ranks pause at every call, so that they do nothing that the run has not come to.
    pub fn new(
        limits: &'a Limits,
        environment: Environment,
        context: Context,
        is_watched: bool,
    ) -> Result<Self, Halt> {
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

    /// Looks for races between a rank's accesses and the earlier ones of the run.
    fn use_files(&mut self, run: &mut Run, rank: Rank, segment: &Segment) {
        let accesses = &segment.accesses[..];
        let origin =
            run.let_run.take_if(|(chosen, _)| *chosen == rank).map(|(_, node)| (node, accesses.into()));
        let (clock, after) = (run.job.clock(rank), run.job.at(rank));
        let written: BTreeSet<_> = accesses.iter().filter(|it| it.writes).map(|it| &it.path).collect();
        let use_of = |access: &Access| {
            let writes = written.contains(&access.path);
            let note = match after == StackId::default() {
                true => (segment.entries[0].at, Fact::UsesFileBefore { writes }),
                false => (after, Fact::UsesFileAfter { writes }),
            };
            FileUse { after, next_call: clock.calls() + 1, origin: origin.clone(), note }
        };
        for access in accesses {
            let conflicts = run.files.conflicts(rank, access);
            for (other, _, then) in
                conflicts.filter(|(other, _, then)| clock.calls_of(*other) < then.next_call)
            {
                self.file_races.extend(then.origin.clone());
                self.context.learn(|learnt| learnt.racing.extend([then.after, after]));
                self.context.raise_or_warn(
                    ("file", then.after.min(after), then.after.max(after)),
                    true,
                    |shared| {
                        let here = std::env::current_dir().unwrap_or_default();
                        let path =
                            access.path.strip_prefix(here).unwrap_or(&access.path).display().to_string();
                        let notes = [(other, then.note.clone()), (rank, use_of(access).note)];
                        Violation::new(Kind::FileRace { path, ranks: [other, rank] }).with_notes(
                            notes.map(|(rank, (at, fact))| Note { rank, site: shared.site(at), fact }),
                        )
                    },
                );
            }
        }
        accesses
            .iter()
            .for_each(|access| Arc::make_mut(&mut run.files).add(rank, access.clone(), use_of(access)));
        run.job.wake_for(accesses);
    }

    /// The loop that a rank's poll leads to if it fails.
    fn polling(&mut self, job: &Job, rank: Rank) -> Result<Polling, Stop> {
        let Some(poll) = job.poll(rank) else { return Ok(None) };
        if self.is_hurrying && self.misses < MISSES_BEFORE_LOOPS * self.context.shared.ranks {
            self.has_skipped = true;
            return Ok(None);
        }
        let polling =
            self.ranks.polling(rank, job.position(rank), poll).map_err(|halt| self.learn_from(halt, job))?;
        if polling
            .as_ref()
            .is_some_and(|polling| !polling.repeats && job.is_in_loop(rank, polling, &self.context))
        {
            self.doubts.counting_loops.insert((poll.at, rank));
        }
        Ok(polling)
    }

    fn choices(&mut self, job: &Job, rank: Rank) -> Result<Vec<Choice>, Stop> {
        let mut choices = job.choices(rank, &self.context);
        // A poll's own results depend on the matches that are open at its rank, so those come first.
        if job.poll(rank).is_some() {
            let polling = self.polling(job, rank)?;
            choices.extend(job.poll_choice(rank, polling.as_deref(), &self.context));
        }
        for choice in choices.iter().filter(|choice| choice.is_truncated) {
            self.doubts
                .others
                .insert(("a wait for some requests has too many results to try them all".into(), choice.at));
        }
        Ok(choices)
    }

    /// The most urgent choice. The rank that chose last goes on for as long as it gets something done, so that its
    /// alternatives can meet again before those of another rank multiply them.
    fn most_urgent(&mut self, run: &Run) -> Result<Option<Choice>, Stop> {
        let (count, mut best) = (self.context.shared.ranks, None::<(Urgency, u32, Choice)>);
        for distance in 0..count {
            for choice in self.choices(&run.job, Rank((run.last.0 + distance) % count))? {
                if choice.urgency == Urgency::Progress {
                    return Ok(Some(choice));
                }
                let turn = (distance + count - 1) % count;
                if best
                    .as_ref()
                    .is_none_or(|(urgency, earlier, _)| (choice.urgency, turn) < (*urgency, *earlier))
                {
                    best = Some((choice.urgency, turn, choice));
                }
            }
        }
        Ok(best.map(|(.., choice)| choice))
    }

    /// Every alternative that is bound to be possible in a state.
    pub fn all_branches(&mut self, job: &Job) -> Result<Vec<Branch>, Stop> {
        let mut branches = Vec::new();
        for rank in job.all_ranks() {
            let choices = self.choices(job, rank)?;
            branches.extend(
                choices
                    .iter()
                    .filter(|it| it.urgency < Urgency::Postponed)
                    .flat_map(|it| branches_of(it, |_| None)),
            );
        }
        Ok(branches)
    }

    /// Every alternative that buffering would allow.
    fn look_ahead(&mut self, run: &Run) -> Result<Vec<Branch>, Stop> {
        let mut job = run.job.eager();
        self.context.is_quiet = true;
        let mut go_on = |driver: &mut Self| {
            for _ in 0..LOOKAHEAD_ROUNDS_MAX {
                job.settle(&mut driver.context);
                if !job.is_resuming() {
                    return Ok(true);
                }
                driver.run_ranks(&mut job)?.into_iter().for_each(|(rank, step)| job.accept(rank, step));
            }
            Ok::<_, Stop>(false)
        };
        let is_settled = go_on(self);
        self.context.is_quiet = false;
        if !is_settled? {
            let why = "ranks could run ahead without end if their sends were buffered";
            self.doubts.others.insert((why.into(), StackId::default()));
        }
        self.collect(run)?;
        let mut branches = Vec::new();
        for rank in job.all_ranks().filter(|_| !job.is_broken()) {
            for choice in self.choices(&job, rank)? {
                branches.extend(branches_of(&choice, |alternative| Some(job.causes(&choice, alternative))));
            }
        }
        Ok(branches)
    }

    /// Reports a job in which nothing is bound to happen, and buffers whatever it waits for. False if it still cannot go on.
    fn pass_deadlock(&mut self, run: &mut Run) -> Result<bool, Stop> {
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
        let is_certain = loops.iter().flatten().all(|polling| polling.end != LoopEnd::Unknown);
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

    /// Takes a run to its next choice, or to its end.
    pub fn next(&mut self, run: &mut Run) -> Result<Next, Stop> {
        loop {
            let is_looping = self.advance(run)?;
            run.job.drop_settled_watches();
            if run.job.is_finished() {
                let is_clean = run.job.conclude(&mut self.context);
                return self.collect(run).map(|()| if is_clean { Next::Finished } else { Next::Over });
            }
            // After a failure the others go on only to show whether an earlier choice had a rival.
            if run.job.is_broken() || (run.job.has_failed() && run.job.watches().is_empty()) {
                return Ok(Next::Over);
            }
            match self.most_urgent(run)? {
                Some(choice) if choice.urgency < Urgency::Postponed => {
                    return Ok(Next::Fork(Fork {
                        branches: branches_of(&choice, |_| None).collect(),
                        choice: Some(choice),
                    }));
                }
                Some(Choice { urgency: Urgency::Postponed, .. }) => {
                    let branches = if is_looping { Vec::new() } else { self.look_ahead(run)? };
                    return Ok(if branches.is_empty() {
                        Next::Over
                    } else {
                        Next::Fork(Fork { branches, choice: None })
                    });
                }
                _ if is_looping => return self.report_endless(run).map(|()| Next::Over),
                _ if self.pass_deadlock(run)? => {}
                _ => return Ok(Next::Over),
            }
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

    /// Buffers as little as will let the ranks get as far as `causes` says.
    fn catch_up(&mut self, run: &mut Run, causes: &Stamp) -> Result<(), Stop> {
        loop {
            self.advance(run)?;
            let behind: Vec<Rank> =
                run.job.all_ranks().filter(|&it| run.job.clock(it).calls() < causes.calls_of(it)).collect();
            let told = run.story.len();
            for rank in behind {
                run.story.extend(run.job.release_awaited(rank, None, &mut self.context));
            }
            if run.story.len() == told {
                return Ok(());
            }
        }
    }

    /// Whether a branch of another run is possible in this one. It is unless the program is not deterministic.
    pub fn can_take(&mut self, run: &Run, fork: &Fork, branch: &Branch) -> bool {
        let is_same = |other: &Branch| {
            let is_postponement = matches!(branch.alternative, Alternative::Postpone(_));
            (other.rank, other.subject) == (branch.rank, branch.subject)
                && (is_postponement || other.alternative == branch.alternative)
        };
        fork.branches.iter().any(is_same)
            || self.all_branches(&run.job).is_ok_and(|all| all.iter().any(is_same))
    }

    /// Takes a branch of a fork. `node` is the number of its state, if that is stored.
    pub fn take(
        &mut self,
        run: &mut Run,
        fork: &Fork,
        departure: Option<&Branch>,
        node: Option<u32>,
    ) -> Result<(), Stop> {
        let branch = departure.unwrap_or(&fork.branches[0]);
        let Branch { rank, subject, at, ref alternative, ref causes } = *branch;
        if departure.is_some() {
            run.path = run.path.then(run.choices, branch.clone());
        }
        (run.choices, run.last, run.node) = (run.choices + 1, rank, node.or(run.node));
        if let Some(causes) = causes {
            self.catch_up(run, causes)?;
            // What has been buffered may have left the alternative as the only one, which has then been taken.
            let is_open = |choice: &Choice| {
                choice.subject == subject && choice.at == at && choice.alternatives.contains(alternative)
            };
            if !self.choices(&run.job, rank)?.iter().any(is_open) {
                return Ok(());
            }
        }
        let was_postponed = run.postponed.extract_if(.., |it| *it == (rank, subject)).count() > 0;
        let is_open = fork.branches.len() > 1
            || fork.choice.as_ref().is_some_and(|it| !matches!(it.rivalry, Rivalry::Impossible));
        match run.job.decision(rank, subject, alternative) {
            None => run.postponed.push((rank, subject)),
            Some(decision) if departure.is_some() || was_postponed => {
                run.story.push(decided(&self.context, rank, at, decision))
            }
            Some(decision) if is_open => run.note_natural(rank, at, decision),
            Some(_) => {}
        }
        let calls = self.context.calls - std::mem::replace(&mut self.calls_at_miss, self.context.calls);
        let is_next_miss = matches!(alternative, Alternative::Miss { .. }) && calls <= 1;
        self.misses = if is_next_miss { self.misses.saturating_add(1) } else { 0 };
        if self.is_hurrying {
            self.has_skipped |= is_open;
        } else {
            let watched = fork.choice.as_ref().filter(|_| !matches!(alternative, Alternative::Postpone(_)));
            watched.into_iter().for_each(|choice| run.job.watch(choice, node));
            if fork.branches.len() > 1 || departure.is_some() || was_postponed {
                self.captures[rank.index()] = CAPTURES_AFTER_BRANCH;
            }
        }
        run.let_run = node.filter(|_| subject == Subject::Order).map(|node| (rank, node));
        run.job.choose(rank, subject, alternative, &mut self.context);
        Ok(())
    }
}
