//! What a verdict on a trace's calls does and does not say about the program that made them.

use crate::report::{Report, Verdict};
use crate::{InputError, Profile, Property, case::Loaded};
use rendez_model::source::Source;
use rendez_model::{Note, Workload};
use rendez_traces::{Analysis, Fidelity, Origin, Trace};

/// The profile under which Rendez made a trace.
pub(crate) fn stored_profile(trace: &Trace) -> Result<Option<Profile>, InputError> {
    let parse = |text| Profile::parse(&Source::new(format!("the profile in {}", trace.name()), text)?);
    trace.header().profile.as_ref().map(parse).transpose()
}

impl Loaded {
    /// If the case is a trace, says what the verdict covers, and makes it `incomplete` if calls are missing.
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
        self.qualify_simgrid_verdict(report)?;
        if matches!(report.verdict, Verdict::Holds | Verdict::Passed) {
            if !calls.trace.is_whole()? {
                report.verdict = Verdict::Incomplete { message: TRACE_RAN_OUT.into() };
            } else if calls.trace.ending().is_some_and(|ending| ending.holes) {
                report.verdict =
                    Verdict::Incomplete { message: "some of the job's calls were not recorded".into() };
            }
        }
        Ok(())
    }

    /// Corrects the verdict of a run that made a trace's calls.
    ///
    /// If the trace was cut short, a rank that ran out of recorded calls looks as if it had finished, so a deadlock,
    /// leak or mismatch stands only if the `analysis` of the run confirms it. If a call got another result than the
    /// recorded one, `departure` says where, and the report names that as an assumption.
    pub fn qualify_trace_verdict(
        &self,
        analysis: Option<Analysis>,
        departure: Option<Note>,
        report: &mut Report,
    ) {
        if let Some(mut analysis) = analysis {
            analysis.close();
            report.totals = Some(analysis.totals());
            if analysis.ran_out()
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
        }
        if let Some(note) = departure.filter(|_| report.violated().is_some()) {
            let text = format!("the program would make the same calls after another result: {note}");
            report.assume_at(text, note.rank, note.site.map(|site| self.job.locate(site)));
        }
    }
}

const TRACE_RAN_OUT: &str = "the trace ends before its program does, and its calls ran out first";
