//! A case under exhaustive search.

use crate::lossy::LinkProver;
use crate::report::{Figures, Report, Verdict, counted, listed, outcome_line};
use crate::{Case, Finding, InputError};
use rendez_checker::check::{self, Options};
use rendez_checker::sim::Shard;
use rendez_model::{Execution, Outcome, units::format_count};
use rendez_traces::Origin;

/// The most outcomes that the text lists; JSON has them all.
const OUTCOMES_SHOWN_MAX: usize = 50;

impl Case {
    /// Explores every interleaving. The profile is `portable` unless one is named.
    pub fn check(&self) -> Result<Report, InputError> {
        self.check_with(&Options::default())
    }

    /// As [`Case::check`], with budgets, a list of outcomes or a link of your own.
    pub fn check_with(&self, options: &Options) -> Result<Report, InputError> {
        let options = &options.with_budget_started();
        let mut case = self.clone();
        case.link_prover = LinkProver::for_check(options);
        case.check_within_budget(options)
    }

    fn check_within_budget(&self, options: &Options) -> Result<Report, InputError> {
        if let Some((recording, program)) = self.split_off_recording()? {
            return crate::settle::check(&recording, &program, options);
        }
        if let Some(program) = self.program() {
            return program.check(self, options);
        }
        if options.shard != Shard::WHOLE {
            return Err(InputError::new("only the search of a compiled program can be divided into shards"));
        }
        let case = self
            .with_calls(|calls| (calls.timed, calls.execution) = (false, Execution::OneStep))
            .load("portable")?;
        let (case, found) = case.search_each_version(options)?;
        let job = &case.job;
        let check::Progress { states, transitions, .. } = found.covered;
        let whole = found.outcomes_whole;
        let outcomes_text = found.outcomes.as_deref().map(|outcomes| outcomes_text(outcomes, whole));
        let unreached = found.unreached.iter().map(|step| step.describe()).collect();
        let outcomes_complete = options.outcomes.then_some(whole);
        let figures = Figures::Check {
            states,
            transitions,
            outcomes: found.outcomes,
            outcomes_complete,
            unreached,
            coverage: None,
        };
        let mut report = case.report(Verdict::Holds, figures);
        match found.verdict {
            check::Verdict::Holds => {}
            check::Verdict::Violated(run) => {
                report.set_violation(job, &run.violation);
                report.set_story(job, &run.story, &run.repeats);
                case.follow_counterexample(Origin::Check, *run, options.link.as_ref(), &mut report)?;
            }
            check::Verdict::Incomplete { limit, longest } => {
                let queue =
                    longest.map(|queue| format!("; the longest queue was {}, at {}", queue.name, queue.len));
                let depth = found.complete_to.map(|depth| format!("; {depth}"));
                let message = format!("{limit}{}{}", depth.unwrap_or_default(), queue.unwrap_or_default());
                report.verdict = Verdict::Incomplete { message };
            }
        }
        report.warnings.extend(found.never_finishes.map(|run| Finding::of_run(job, &run)));
        report.vacuous = found.vacuous;
        report.text.before.extend(outcomes_text);
        let reduced = if found.reductions.is_empty() { "none".into() } else { listed(&found.reductions) };
        let searched = format!(
            "{}, {}; reductions: {reduced}",
            counted(states, "state"),
            counted(transitions, "transition")
        );
        report.text.facts.push(("searched", searched));
        case.add_caveats(&mut report)?;
        if case.profile.has_plug_ins() && (self.calls().is_some() || self.environment.is_some()) {
            let caveat =
                "collectives are taken as one step, so their messages did not go through your protocol";
            report.caveats.push(caveat.into());
        }
        self.search_recorded_matches(report, options)
    }
}

pub(crate) fn outcomes_text(outcomes: &[Outcome], whole: bool) -> String {
    let count = counted(outcomes.len() as u64, "outcome");
    let mut text = format!("{count}{}\n", if whole { "" } else { ", before the search stopped" });
    text.extend(outcomes.iter().take(OUTCOMES_SHOWN_MAX).map(outcome_line));
    if let Some(more @ 1..) = outcomes.len().checked_sub(OUTCOMES_SHOWN_MAX) {
        text += &format!("  … and {} more; --json lists them all\n", format_count(more as u64));
    }
    text
}
