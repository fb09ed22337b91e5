//! Finds the choice that a run makes next, and takes one of its branches.

use super::{Driver, decided};
use crate::ranks::Polling;
use crate::search::limits::Stop;
use crate::search::run::{Branch, Run};
use crate::semantics::{Alternative, Choice, Job, Rivalry, Stamp, Subject, Urgency};
use rendez_control::agent::StackId;
use rendez_model::Rank;
use rendez_model::finding::Decision;

/// How many of a rank's pauses after a branch come with a snapshot. Runs that meet again mostly do so within those.
const CAPTURES_AFTER_BRANCH: u8 = 3;

/// The most rounds of the ranks' code for which buffering is followed, in the search for a rival.
pub(super) const LOOKAHEAD_ROUNDS_MAX: u32 = 20_000;

/// A run that hurries looks for polling loops only after so many failed polls in a row for each rank.
const MISSES_BEFORE_LOOPS: u32 = 16;

/// The ways to go on from a state in which nothing is bound to happen without a choice.
pub(in crate::search) struct Fork {
    /// The first is the natural one.
    pub branches: Vec<Branch>,
    /// The one choice that they settle, unless they are those of all choices.
    pub choice: Option<Choice>,
}

/// Where a run comes to.
pub(in crate::search) enum Next {
    Fork(Fork),
    /// Every rank has finished, and nothing is left over.
    Finished,
    /// It has failed, or leads to nothing that other runs do not.
    Over,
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

impl Driver<'_> {
    /// The loop that a rank's poll leads to if it fails.
    pub(super) fn polling(&mut self, job: &Job, rank: Rank) -> Result<Polling, Stop> {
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

    pub(super) fn choices(&mut self, job: &Job, rank: Rank) -> Result<Vec<Choice>, Stop> {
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
        let first =
            if self.context.shared.options.schedules_threads { Urgency::Step } else { Urgency::Progress };
        for distance in 0..count {
            for choice in self.choices(&run.job, Rank((run.last.0 + distance) % count))? {
                if choice.urgency == first {
                    return Ok(Some(choice));
                }
                let turn = if choice.urgency == Urgency::Progress {
                    distance
                } else {
                    (distance + count - 1) % count
                };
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
        if self.context.shared.options.schedules_threads {
            return self.buffering_branches(run);
        }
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
                Some(choice)
                    if choice.urgency < Urgency::Postponed || choice.urgency == Urgency::LastResort =>
                {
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
        let natural = &fork.branches[0];
        let decision = match (run.job.decision(rank, subject, alternative), &natural.alternative) {
            (Some(Decision::WildcardMatched(sender)), Alternative::Take(rival))
                if (natural.rank, natural.subject) == (rank, subject) && rival.source != sender =>
            {
                Some(Decision::WildcardPassedOver { sender, rival: rival.source })
            }
            (decision, _) => decision,
        };
        match decision {
            None => run.postponed.push((rank, subject)),
            Some(decision)
                if departure.is_some() || was_postponed || matches!(subject, Subject::Buffering(_)) =>
            {
                run.story.push(decided(&self.context, rank, at, decision))
            }
            Some(decision) if is_open && !matches!(subject, Subject::Step(_)) => {
                run.note_natural(rank, at, decision)
            }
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
        if let (Subject::Step(thread), Alternative::Postpone(_)) = (subject, alternative) {
            return self.postpone_step(&mut run.job, rank, thread);
        }
        run.job.choose(rank, subject, alternative, &mut self.context);
        Ok(())
    }
}
