//! Replays a trace's calls with their recorded matches. This needs nothing of the engine but that it keeps MPI's rules.
//!
//! Every send is buffered, so the engine can do whatever the recorded library did. That run shows that the recorded
//! results are possible. The verdict is that of the recorded run, since it may rest on a protocol that is gone.

use super::{ReplayKind, ReplayOptions, messages_and_matches};
use crate::report::{Figures, Report, Verdict, counted, matches_text};
use crate::{Case, InputError, Property, case::Loaded};
use rendez_checker::sim;
use rendez_model::finding::render;
use rendez_traces::{Analysis, Divergence, Origin, RecordedResults, Trace};
use std::sync::Arc;

impl Case {
    /// The same job on a library that buffers every send and relays no broadcast, with no bound on bypasses.
    pub(crate) fn with_every_send_buffered(&self) -> Case {
        let mut case =
            self.clone().profile("native").set("profile.buffering", "all").set("profile.collectives", "flat");
        case.policy = None;
        case.set("properties.max_bypass", "none")
    }
}

impl Loaded {
    /// `divergence` says where the trace's steps stopped fitting, if it has any.
    pub(super) fn replay_calls(
        &self,
        divergence: Option<Divergence>,
        options: &sim::Options,
    ) -> Result<Report, InputError> {
        let trace = self.trace()?;
        let options =
            ReplayOptions { sim: sim::Options { link: None, ..options.clone() }, ..ReplayOptions::default() };
        let mut case = self.case.with_every_send_buffered();
        let figures = |messages, matches| Figures::Replay {
            replay: ReplayKind::Calls,
            exact: divergence.is_none(),
            divergence: divergence.clone(),
            messages,
            matches,
            recorded: None,
        };
        if trace.header().origin == Origin::Simgrid {
            // SimGrid keeps no results, so the new run is the only one.
            let run = case.make_calls(trace, false, &options)?;
            let (messages, matches) = messages_and_matches(&run);
            return Ok(Report { figures: figures(messages, matches), ..run });
        }

        let analysis = Analysis::of(trace, ())?;
        let results = Arc::new(RecordedResults::of(trace, &analysis)?);
        case = case.with_calls(|calls| calls.recorded_results = Some(results));
        case.wants_totals = divergence.is_some();
        // A trace of the buffered run would not have the recorded violation, so the recorded run is copied.
        let copy_to = case.trace_to.take_if(|_| trace.header().origin.is_engine());
        let run = case.make_calls(trace, true, &options)?;

        // The new run can finish where the recorded one did not, and only a finished run has an outcome.
        let matches = messages_and_matches(&run).1.filter(|_| !analysis.is_partial());
        let messages = analysis.totals().messages;
        let mut report = self.report(Verdict::Passed, figures(messages, matches.clone()));
        report.text.before.extend(matches.as_ref().map(matches_text));
        self.report_recorded_run(&analysis, &mut report)?;
        match (Agreement::of(trace, &report, &run)?, &run.verdict) {
            (Agreement::Contradicts, _) => return Err(impossible(trace, &report, &run)),
            (Agreement::StoppedShort, _) => {
                let mut unconfirmed = self.report(run.verdict, report.figures);
                self.report_origin(trace, &mut unconfirmed);
                unconfirmed
                    .text
                    .facts
                    .push(("replayed", "some of its calls, which do not confirm its verdict".into()));
                return Ok(unconfirmed);
            }
            (Agreement::Confirms, Verdict::Incomplete { .. }) if report.verdict == Verdict::Passed => {
                report.verdict = run.verdict;
            }
            (Agreement::Confirms, _) => {}
        }
        let messages = counted(messages, "message");
        match &divergence {
            None => {
                report.set_untested(&[]);
                report.text.facts.push(("replayed", format!("{messages}, each to the receive that took it")));
            }
            Some(divergence) => {
                report.text.after.push(format!(
                    "The recorded steps do not fit this engine, from step {} on\n  {divergence}\n  \
                     The verdict is that of the recorded run. To ask whether it can still happen, check its source again.\n",
                    divergence.step
                ));
                report
                    .text
                    .facts
                    .push(("replayed", format!("its calls with their recorded matches, {messages}")));
            }
        }
        report.trace = run.trace;
        if let Some(path) = copy_to {
            trace.save(&path)?;
            report.trace = Some(path.display().to_string());
        }
        Ok(report)
    }
}

/// Whether the new run gave the calls the results that they have in the recorded one.
enum Agreement {
    Confirms,
    Contradicts,
    /// It ended without a verdict before it had given them all.
    StoppedShort,
}

impl Agreement {
    fn of(trace: &Trace, recorded: &Report, run: &Report) -> Result<Agreement, InputError> {
        // A bypass or a race does not end a run, so such a run is otherwise as good as one that passed.
        let ended_by =
            recorded.violated().filter(|property| !matches!(property, Property::Bypass | Property::Race));
        let received = |report: &Report| report.totals.map(|totals| totals.received);
        // Only a simulated run that was written to its end is sure to have every send that its receives need.
        let has_every_send = trace.steps().is_some() && trace.ending().is_some();
        let received_all = !has_every_send || received(run) >= received(recorded);
        let confirms = match run.verdict {
            // A library that broke MPI's rules may have given results that no engine can.
            _ if matches!(ended_by, Some(Property::Ordering | Property::Integrity)) => true,
            Verdict::Incomplete { .. } if !received_all => return Ok(Agreement::StoppedShort),
            // Ranks whose records end early finish there, and so leave others waiting.
            Verdict::Violated { property: Property::Deadlock, .. } => {
                received_all && (ended_by.is_some() || !trace.is_whole()?)
            }
            Verdict::Violated { .. } => ended_by.is_some(),
            _ => received_all,
        };
        Ok(if confirms { Agreement::Confirms } else { Agreement::Contradicts })
    }
}

fn impossible(trace: &Trace, recorded: &Report, run: &Report) -> InputError {
    let notes = render::notes(run.verdict.notes());
    let caveats: String = recorded.caveats.iter().map(|caveat| format!("\n  {caveat}")).collect();
    InputError::new(format!(
        "{} cannot be replayed as it was recorded; {}\n{}{caveats}",
        trace.name(),
        run.verdict,
        notes.trim_end()
    ))
}
