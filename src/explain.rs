//! `rendez report`: what a trace's run did, as it was recorded.

use crate::report::{Figures, Report, Verdict, counted};
use crate::{Case, InputError, Property, case::Loaded, what_if};
use rendez_model::units::format_time;
use rendez_model::{Rank, Workload};
use rendez_traces::time::TimeReport;
use rendez_traces::{Analysis, Origin, Trace, terminal};

impl Case {
    /// Reports what happened in a trace, and where its time went. Nothing is run.
    pub fn explain(&self) -> Result<Report, InputError> {
        self.explain_trace(false)
    }

    /// As [`Case::explain`], and simulates the calls under the eager limits and matching policies that could matter
    /// to them. This is what `rendez report` does.
    pub fn explain_with_replays(&self) -> Result<Report, InputError> {
        self.explain_trace(true)
    }

    fn explain_trace(&self, replays: bool) -> Result<Report, InputError> {
        // The stored profile may name protocols that this program lacks.
        let case = self.load_with("portable", |_| Ok(None))?;
        let trace = case.trace()?;
        let (header, analysis) = (trace.header(), Analysis::of(trace, ())?);
        let totals = analysis.totals();
        let mut report = case
            .report(Verdict::Passed, Figures::Report { origin: header.origin, messages: totals.messages });
        case.report_recorded_run(&analysis, &mut report)?;
        // The time of a job that a fault stopped is of no interest beside the fault.
        if has_times(trace) && !(report.violated().is_some() && analysis.is_partial()) {
            let mut time = TimeReport::of(trace, self.eager_below(trace))?;
            if replays && totals.events > what_if::RECORDS_MAX {
                time.caveats
                    .push("so long a trace is simulated under other settings only by `replay --set`".into());
            } else if replays && !analysis.is_partial() {
                time.what_if = self.what_if(trace, totals, &time);
            }
            let paragraphs = terminal::slowness(&case.job, &time);
            match report.violated() {
                None => _ = report.text.before.splice(..0, paragraphs),
                Some(_) => report.text.after.extend(paragraphs),
            }
            report.caveats.extend(time.caveats.iter().cloned());
            report.time = Some(time);
        }
        let time =
            if has_times(trace) { format!(", {}", format_time(totals.elapsed_ns)) } else { String::new() };
        let (messages, records) = (counted(totals.messages, "message"), counted(totals.events, "record"));
        report.text.facts.push(("run", format!("{messages}, {records}{time}")));
        Ok(report)
    }

    /// The shortest message that a trace's library does not send eagerly between its first two ranks. If its profile
    /// names protocols that this program lacks, any send may wait.
    fn eager_below(&self, trace: &Trace) -> u64 {
        let Ok(Loaded { profile, .. }) = self.clone().with_nearest_profile(trace).load("native") else {
            return 0;
        };
        profile.link(profile.distance(Rank(0), Rank(1))).eager_below()
    }
}

/// Whether a trace's times are nanoseconds.
pub(crate) fn has_times(trace: &Trace) -> bool {
    !trace.header().untimed && trace.header().origin != Origin::Simgrid
}

impl Loaded {
    /// The case's trace.
    pub fn trace(&self) -> Result<&Trace, InputError> {
        self.case.calls().map(|calls| &calls.trace).ok_or_else(|| {
            InputError::new("this is not a trace")
                .with_help("`check`, `sim`, `run` and `record` write one with --trace")
        })
    }

    /// Fills a report with the recorded run's verdict, how its senders were served, and where its ranks stopped.
    pub fn report_recorded_run(&self, analysis: &Analysis, report: &mut Report) -> Result<(), InputError> {
        let (job, trace) = (&self.job, self.trace()?);
        if has_times(trace) {
            report.service = analysis.service.by_sender();
            report.text.before.push(terminal::service(job, &analysis.service));
        }
        report.totals = Some(analysis.totals());
        let violation = analysis.violation(job.properties().max_bypass)?;
        match &violation {
            Some(violation) => report.set_violation(job, violation),
            None if analysis.is_partial() => {
                let message = "the trace ends before the job does, and shows no deadlock".into();
                report.verdict = Verdict::Incomplete { message };
            }
            None => {
                if let Some(message) = trace.ending().and_then(|ending| ending.unsuccessful.clone()) {
                    report.verdict = Verdict::Incomplete { message };
                }
            }
        }
        let by_rendez = trace.header().origin.is_engine();
        let deadlock = report.violated() == Some(Property::Deadlock);
        let mut hang = analysis.hang(by_rendez && deadlock);
        // Rendez stops its own runs at a violation, so the other ranks are of no interest.
        if by_rendez && violation.is_some() {
            hang.cut_off.clear();
        }
        report.text.after.push(terminal::hang(job, &hang));
        self.report_origin(trace, report);
        if report.violated() == Some(Property::Bypass) && !by_rendez {
            report
                .caveats
                .push("a recording has no arrivals, so a message is taken to wait from its send".into());
        }
        Ok(())
    }

    /// Fills a report with what made the trace, what it lacks, and the stored steps that lead to its violation.
    pub fn report_origin(&self, trace: &Trace, report: &mut Report) {
        if let Some(ending) = trace.ending().filter(|_| report.violated().is_some()) {
            report.set_story(&self.job, &ending.story, &ending.repeats);
        }
        let header = trace.header();
        let maker = match header.origin {
            Origin::Check => "rendez check",
            Origin::Sim => "rendez sim",
            Origin::Run => "rendez run",
            Origin::Record => "rendez record --",
            Origin::Otf2 => "the OTF2 archive",
            Origin::Simgrid => "the SimGrid trace",
        };
        (report.profile, report.profile_changes) = (header.carrier.clone(), Vec::new());
        report.text.facts.push(("from", format!("{maker} {}", header.source)));
        report.caveats = trace.gaps();
    }
}
