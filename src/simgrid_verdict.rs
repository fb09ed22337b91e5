//! Withdraws a verdict on a SimGrid trace's calls that could rest on something which that format does not keep.

use crate::report::{Report, Verdict};
use crate::{InputError, Property, case::Loaded, watch::Watch};
use rendez_checker::sim;
use rendez_model::Execution;
use rendez_protocols::profile::Buffering;
use rendez_traces::{Origin, Trace, import::SimgridAmbiguity};

impl Loaded {
    /// Makes the verdict `incomplete` if the case is a SimGrid trace, and its program could have another.
    pub fn qualify_simgrid_verdict(&self, report: &mut Report) -> Result<(), InputError> {
        let trace = self.case.calls().map(|calls| &calls.trace);
        let Some(trace) = trace.filter(|trace| trace.header().origin == Origin::Simgrid) else {
            return Ok(());
        };
        let ending = trace.ending().cloned().unwrap_or_default();
        let message = match &report.verdict {
            Verdict::Holds | Verdict::Passed if ending.holes => format!("nothing is broken, but {GUESSED}"),
            Verdict::Holds if ending.sizes_unknown && self.profile.buffering == Buffering::Eager => {
                "nothing is broken, but SimGrid keeps no size for a derived datatype, which may pass the eager limit".into()
            }
            Verdict::Violated { property: Property::Deadlock | Property::Leak | Property::Mismatch, .. } => {
                let doubt = if ending.holes { Some(GUESSED) } else { self.doubt_of_violation(trace, report)? };
                doubt.inspect(|doubt| report.withdraw_violation(doubt));
                return Ok(());
            }
            _ => return Ok(()),
        };
        report.verdict = Verdict::Incomplete { message };
        Ok(())
    }

    /// Why a violation may not be the program's, though the importer saw nothing lost.
    fn doubt_of_violation(&self, trace: &Trace, report: &Report) -> Result<Option<&'static str>, InputError> {
        let ambiguity = SimgridAmbiguity::of(trace)?;
        let collectives: Vec<_> = ambiguity.collectives.iter().map(|&site| trace.locate(site)).collect();
        let mut places = report.verdict.notes().iter().filter_map(|note| note.at.as_ref());
        let in_collective = places.any(|place| collectives.contains(place));
        let whole = trace.is_whole()?;
        Ok(if ambiguity.racing_wildcard {
            Some("SimGrid does not keep which sender a wildcard matched, and later calls may depend on that")
        } else if whole && !self.finishes_when_buffered()? {
            Some(
                "the job finished in SimGrid and these calls cannot, so something was lost, such as a communicator, \
                 a receive from MPI_PROC_NULL, or an MPI_Sendrecv with it",
            )
        } else if in_collective && (trace.header().ranks > 2 || !whole) {
            Some("SimGrid keeps no communicators, so a collective may have been among only some ranks")
        } else if !whole && ambiguity.inexact_envelope {
            Some("SimGrid keeps no tags of an MPI_Sendrecv, and writes MPI_PROC_NULL as it does a wildcard")
        } else {
            None
        })
    }

    /// Whether the calls run to a clean end if no send has to wait. With no race, that is their best case.
    fn finishes_when_buffered(&self) -> Result<bool, InputError> {
        let case =
            self.case.with_every_send_buffered().with_calls(|calls| calls.execution = Execution::Schedule);
        let case = case.load("native")?;
        let options = sim::Options { max_events: Some(u64::MAX), ..sim::Options::default() };
        let run = sim::simulate(&case.job, &case.setup(), &options, &mut Watch::default());
        Ok(run.map_err(|stop| case.program_error(&stop))?.verdict == sim::Verdict::Passed)
    }
}

const GUESSED: &str = "SimGrid's trace has lost something, as the caveats say";
