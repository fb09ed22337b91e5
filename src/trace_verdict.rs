//! What a verdict on a trace's calls does and does not say about the program that made them.

use crate::report::{Report, Verdict};
use crate::{Case, CheckOptions, InputError, Profile, Property, case::Loaded};
use rendez_model::finding::{Kind, render};
use rendez_model::source::Source;
use rendez_model::{Note, Violation, Workload};
use rendez_traces::{Analysis, Calls, DepartureFinder, Ending, Fidelity, Origin, Trace};

const SAME_CALLS: &str = "the program makes the recorded calls, whatever results they give it";
const SAME_FREEDOMS: &str =
    "a Startall starts its requests as they are listed, and no message overtakes by a hint";
const TRACE_RAN_OUT: &str = "the trace ends before its program does, and its calls ran out first";

/// The profile under which Rendez made a trace.
pub(crate) fn stored_profile(trace: &Trace) -> Result<Option<Profile>, InputError> {
    let parse = |text| Profile::parse(&Source::new(format!("the profile in {}", trace.name()), text)?);
    trace.header().profile.as_ref().map(parse).transpose()
}

/// The failure of the traced program itself, if making its calls again would not show that.
fn program_failure(trace: &Trace) -> Result<Option<&Violation>, InputError> {
    let Some(violation) = trace.ending().and_then(|ending| ending.violation.as_ref()) else {
        return Ok(None);
    };
    let stopped_after_its_calls = matches!(*violation.kind, Kind::Stopped { .. }) && trace.is_whole()?;
    Ok((trace.header().origin == Origin::Record || stopped_after_its_calls).then_some(violation))
}

/// Whether a property is about how the library treats the calls that it is given, whatever program makes them. A race
/// is among these, as it is shown by the very first result that differs.
fn is_about_these_calls(property: Property) -> bool {
    use Property::*;
    matches!(property, Livelock | Ordering | Integrity | Bypass | Starvation | Race)
}

impl Report {
    /// Makes the verdict `incomplete`, and keeps its violation as a [possibility](Report::possibility).
    pub(crate) fn withdraw_violation(&mut self, doubt: &str) {
        let Some(finding) = self.findings().into_iter().next() else { return };
        let notes = render::notes(&finding.notes);
        self.text.after.insert(0, format!("possible: {}: {}\n{notes}", finding.property, finding.message));
        (self.possibility, self.steps, self.repeats) = (Some(finding), Vec::new(), Vec::new());
        self.verdict = Verdict::Incomplete {
            message: format!("the trace's calls can fail, but their program may not: {doubt}"),
        };
    }
}

impl Case {
    /// A search stops at its first failure. If that is only a possibility, this looks for a certain one among the runs
    /// in which each wildcard takes its recorded message.
    pub(crate) fn search_recorded_matches(
        &self,
        first: Report,
        options: &CheckOptions,
    ) -> Result<Report, InputError> {
        let has_wildcards = |calls: &Calls| {
            calls.fidelity == Fidelity::Free
                && !matches!(calls.trace.header().origin, Origin::Otf2 | Origin::Simgrid)
                && calls.trace.ending().is_none_or(|ending| !ending.settled)
        };
        if first.possibility.is_none()
            || first.violated().is_some()
            || !self.calls().is_some_and(has_wildcards)
        {
            return Ok(first);
        }
        let options = &CheckOptions { outcomes: false, ..options.clone() };
        let mut forced = self.with_calls(|calls| calls.fidelity = Fidelity::Forced);
        // The first search's trace is replaced only by that of a violation.
        let trace_to = forced.trace_to.take();
        match (forced.check_with(options)?, trace_to) {
            (second, _) if second.violated().is_none() => Ok(first),
            (_, Some(path)) => forced.trace_to(path).check_with(options),
            (second, None) => Ok(second),
        }
    }
}

impl Loaded {
    /// If the case is a trace, says what the verdict covers, and corrects it for what the trace lacks and for how its
    /// job ended.
    pub fn add_caveats(&self, report: &mut Report) -> Result<(), InputError> {
        let Some(calls) = self.case.calls() else { return Ok(()) };
        report.caveats.push(match (calls.trace.header().origin, calls.fidelity) {
            (Origin::Otf2, _) => "this covers the recorded calls and matches only, as OTF2 keeps no wildcards".into(),
            (_, Fidelity::Free) => {
                "this covers the recorded calls only, with each test and waitany given the requests that it got".into()
            }
            _ => "this covers the recorded calls and matches only".into(),
        });
        report.caveats.extend(calls.trace.gaps());
        if !calls.trace.header().origin.is_engine() {
            report
                .caveats
                .push("datatypes and reduction operations are not recorded, and so not checked".into());
        }
        if calls.trace.header().origin == Origin::Simgrid {
            report.caveats.push(
                "SimGrid keeps no communicators, so every call is taken to be on MPI_COMM_WORLD".into(),
            );
        }
        self.doubt_violation(report)?;
        if let Some(failure) = program_failure(&calls.trace)?.filter(|_| report.violated().is_none()) {
            report.set_violation(&self.job, failure);
            // The run that failed is the recorded one.
            if let Some(path) = &self.case.trace_to {
                calls.trace.save(path)?;
                report.trace = Some(path.display().to_string());
            }
        }
        if matches!(report.verdict, Verdict::Holds | Verdict::Passed) {
            let is_exhaustive = report.verdict == Verdict::Holds;
            // SimGrid's importer marks a hole wherever a call that it leaves out could matter.
            let is_simgrid = calls.trace.header().origin == Origin::Simgrid;
            let doubt = match calls.trace.ending() {
                _ if !calls.trace.is_whole()? => Some(TRACE_RAN_OUT),
                Some(Ending { holes: true, .. }) => Some("some of the job's calls were not recorded"),
                Some(Ending { unsuccessful: Some(how), .. }) => Some(how.as_str()),
                Some(Ending { unmodelled, .. }) if is_exhaustive && !is_simgrid && !unmodelled.is_empty() => {
                    Some("nothing is broken, but some of the job's calls are not modelled")
                }
                Some(Ending { waits_guessed: true, .. }) if is_exhaustive => {
                    Some("nothing is broken, but it is not known which send some waits were for")
                }
                _ => None,
            };
            match doubt {
                Some(message) => report.verdict = Verdict::Incomplete { message: message.into() },
                None if calls.trace.header().origin.is_engine() => report.assume(SAME_CALLS.into()),
                None => [SAME_CALLS, SAME_FREEDOMS].into_iter().for_each(|text| report.assume(text.into())),
            }
        }
        if matches!(report.verdict, Verdict::Incomplete { .. })
            && report.possibility.is_some()
            && calls.trace.header().origin == Origin::Record
        {
            let command = rendez_model::shell::join(["rendez", "check", calls.trace.name(), "--", "PROGRAM"]);
            report.text.facts.push(("to settle", command));
        }
        Ok(())
    }

    /// Withdraws a violation that may be due to something that the case's trace has lost.
    pub fn doubt_violation(&self, report: &mut Report) -> Result<(), InputError> {
        self.qualify_simgrid_verdict(report)?;
        // A run that is held to the recorded results only confirms those, and its verdict is not reported.
        let calls = self.case.calls().filter(|calls| calls.recorded_results.is_none());
        let calls = calls.filter(|calls| {
            calls.fidelity != Fidelity::Verbatim && calls.trace.header().origin != Origin::Simgrid
        });
        let Some((ending, property)) = calls.and_then(|calls| calls.trace.ending()).zip(report.violated())
        else {
            return Ok(());
        };
        // A call that only makes a rank wait cannot cure a deadlock, but a ready or a buffered send may rely on it.
        let (lacks_waits, needs_waits) = (!ending.unmodelled.is_empty(), property == Property::Usage);
        if is_about_these_calls(property) || property == Property::Assertion {
            return Ok(());
        }
        if ending.may_lack_messages() || (lacks_waits && needs_waits) {
            report.withdraw_violation("it made other calls too, which are left out");
        } else if ending.waits_guessed && (needs_waits || property == Property::Deadlock) {
            report.withdraw_violation("it is not known which send some waits were for");
        }
        Ok(())
    }

    /// Corrects the verdict of a run that made a trace's calls, from what followed that run.
    ///
    /// If the trace was cut short, a rank that ran out of recorded calls looks as if it had finished, so a deadlock,
    /// leak or mismatch stands only if the `analysis` confirms it. A violation that rests on a `departure` from the
    /// recorded run is only a possibility.
    pub fn qualify_trace_verdict(
        &self,
        mut analysis: Option<Analysis>,
        departure: Option<DepartureFinder>,
        report: &mut Report,
    ) {
        if let Some(analysis) = analysis.as_ref().filter(|analysis| analysis.ran_out())
            && matches!(report.violated(), Some(Property::Deadlock | Property::Leak | Property::Mismatch))
        {
            match analysis.hang(true).violation {
                Some(violation) => report.set_violation(&self.job, &violation),
                None => {
                    report.verdict = Verdict::Incomplete { message: TRACE_RAN_OUT.into() };
                    (report.text.after, report.steps) = Default::default();
                }
            }
        }
        let Some((property, departure)) = report.violated().zip(departure) else { return };
        let may_rest_on_held = property == Property::Deadlock
            || (property == Property::Usage && departure.has_narrowed_receive());
        if let Some(note) = &departure.other_result {
            self.assume_same_calls(note, report);
            if !is_about_these_calls(property) {
                report.withdraw_violation("after another result it might make other calls");
            }
        } else if let Some(note) = departure.first_held().filter(|_| may_rest_on_held) {
            let analysis = analysis.as_mut().filter(|_| property == Property::Deadlock);
            if !analysis.is_some_and(|analysis| departure.deadlock_is_certain(analysis)) {
                self.assume_same_calls(&note, report);
                report.withdraw_violation("one of its calls might return with another result");
            }
        }
    }

    fn assume_same_calls(&self, departure: &Note, report: &mut Report) {
        let text = format!("the program would make the same calls after another result: {departure}");
        report.assume_at(text, departure.rank, departure.site.map(|site| self.job.locate(site)));
    }
}
