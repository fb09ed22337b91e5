//! Replays a trace step by step, and expects each of its records again.

use super::ReplayKind;
use crate::report::{Figures, Report, Verdict, counted, matches_text};
use crate::{InputError, Property, case::Loaded, schedule, watch::Watch};
use rendez_checker::check::MoveSequence;
use rendez_checker::sim::{self, Repeated};
use rendez_model::{Violation, Workload};
use rendez_traces::{Divergence, Ending, ExpectedRecords, Steps, Trace};

/// The result of taking a trace's steps.
pub(super) enum StepReplay {
    /// The replay followed the trace to its end, or until a budget ran out.
    AsRecorded(Box<Report>),
    /// The steps do not fit this engine, or the policy or the link that it was given.
    Diverged(Divergence),
}

impl Loaded {
    pub(super) fn replay_steps(
        &self,
        steps: Steps,
        options: &sim::Options,
    ) -> Result<StepReplay, InputError> {
        let (trace, job) = (self.trace()?, &self.job);
        let mut watch = Watch::default();
        watch.followers().expected = Some(ExpectedRecords::new(trace));
        watch.follow(self, trace.header().origin, true)?;
        let (mut damage, mut taken) = (None, Vec::new());
        let (budget, mut limit) = (options.with_budget_started().budget.unwrap_or_default(), None);
        let within_budget = |(count, step)| {
            let too_many = options.max_events.filter(|&most| count >= most).map(sim::Limit::Events);
            limit = too_many.or_else(|| budget.exhausted().map(sim::Limit::from));
            limit.is_none().then_some(step)
        };
        let mut moves = ((0..).zip(steps).map_while(within_budget))
            .map_while(|step| step.map_err(|error| damage = Some(error)).ok())
            .map(schedule::move_of)
            .inspect(|step| taken.extend(self.case.shows_packets.then(|| step.clone())));
        let run =
            sim::repeat(job, &self.setup(), options.link.as_ref(), options.outcomes, &mut moves, &mut watch);
        self.policy_result()?;
        drop(moves);
        let run = damage.map_or(run.map_err(|stop| self.program_error(&stop)), Err)?;
        let expected = watch.followers().expected.take().expect("it was set above");
        let figures = Figures::Replay {
            replay: ReplayKind::Steps,
            exact: true,
            divergence: None,
            messages: run.messages,
            matches: run.outcome.clone(),
            recorded: None,
        };
        if let Some(limit) = limit {
            let mut report = self.report(Verdict::Incomplete { message: limit.to_string() }, figures);
            watch.conclude(self, Ending::default(), &mut report)?;
            return Ok(StepReplay::AsRecorded(Box::new(report)));
        }
        if let Some(divergence) = first_other_record(trace, &run, expected)? {
            return Ok(StepReplay::Diverged(divergence));
        }
        let violation = match self.replayed_violation(trace, &run) {
            Ok(violation) => violation,
            Err(divergence) => return Ok(StepReplay::Diverged(divergence)),
        };

        let mut report = self.report(Verdict::Passed, figures);
        report.text.before.extend(run.outcome.as_ref().map(matches_text));
        match &violation {
            Some(violation) => report.set_violation(job, violation),
            None if run.verdict == Some(sim::Verdict::Passed) && trace.ending().is_some() => {}
            None => {
                report.verdict = Verdict::Incomplete { message: "the trace ends before the job does".into() }
            }
        }
        self.report_origin(trace, &mut report);
        if self.case.shows_packets {
            let moves = MoveSequence { prefix: taken, cycle: Vec::new() };
            self.add_transcript(&moves, options.link.as_ref(), &mut report);
        }
        let ending = trace.ending().cloned().unwrap_or_default();
        let (steps, events) = (counted(run.steps, "step"), counted(run.events, "event"));
        report.text.facts.push(("replayed", format!("{steps}, {events}, all as recorded")));
        if let Some((from, steps)) = ending.loop_from.zip(ending.loop_steps) {
            report.text.facts.push((
                "loop",
                format!("{} that repeat for ever, after step {from}", counted(steps, "step")),
            ));
        }
        watch.conclude(self, Ending { violation, ..ending }, &mut report)?;
        Ok(StepReplay::AsRecorded(Box::new(report)))
    }

    /// The violation of a replay that gave every recorded record, unless the trace has another.
    fn replayed_violation(&self, trace: &Trace, run: &Repeated) -> Result<Option<Violation>, Divergence> {
        let Some(ending) = trace.ending() else { return Ok(None) };
        let found = match run.verdict.clone() {
            Some(sim::Verdict::Violated(violation)) => Some(violation),
            _ => None,
        };
        match (found, ending.violation.as_ref().map(|violation| violation.property)) {
            (Some(found), Some(property)) if found.property == property => Ok(Some(found)),
            // That a run goes on for ever, or differs from another, rests on states that are not in the trace.
            (None, Some(Property::Deadlock | Property::Livelock | Property::Starvation))
                if run.verdict.is_none() =>
            {
                Ok(ending.violation.clone())
            }
            (None, Some(Property::Race)) => Ok(ending.violation.clone()),
            // The run was stopped while a rank was waiting to try a link again.
            (Some(found), None) if found.property == Property::Deadlock => Ok(None),
            (None, None) => Ok(None),
            (found, _) if self.job.properties() != trace.header().properties => Ok(found),
            (found, recorded) => {
                Err(Divergence::of_verdict(run.steps, recorded, found.map(|found| found.property)))
            }
        }
    }
}

/// The first record or step in which a finished replay differs from its trace.
fn first_other_record(
    trace: &Trace,
    run: &Repeated,
    expected: ExpectedRecords,
) -> Result<Option<Divergence>, InputError> {
    let difference = expected.difference()?;
    if trace.ending().is_none() {
        // Each stream was cut at a place of its own, so only a record that differs tells anything.
        return Ok(difference.filter(|difference| !difference.is_past_last_record()));
    }
    let refused =
        run.refused.as_ref().map(|step| Divergence::of_refused_step(run.steps, &schedule::step_of(step)));
    match difference.or(refused) {
        None => expected.first_left_out(),
        divergence => Ok(divergence),
    }
}
