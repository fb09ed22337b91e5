//! What a verdict on a trace's calls does and does not say about the program that made them.

use crate::report::{Report, Verdict};
use crate::{CheckOptions, InputError, Profile, Property, case::Loaded};
use rendez_model::source::Source;
use rendez_model::{Note, finding::render};
use rendez_protocols::profile::Collectives;
use rendez_protocols::schedule::{Kind, Message, Style, rounds};
use rendez_traces::{Fidelity, Hop, Origin, Record, Shape, Share, Survey, Trace};

/// The profile under which Rendez made a trace.
pub(crate) fn own_profile(trace: &Trace) -> Result<Option<Profile>, InputError> {
    let parse = |text| Profile::parse(&Source::new(format!("the profile in {}", trace.name()), text)?);
    trace.header().profile.as_ref().map(parse).transpose()
}

/// The engine's schedules, for a recording's collectives.
pub(crate) fn algorithms(Share { shape, place, root, count, bytes }: Share) -> Vec<Vec<Hop>> {
    let kind = match shape {
        Shape::Barrier => Kind::Barrier,
        Shape::Bcast => Kind::Bcast,
        Shape::Reduce => Kind::Reduce,
        Shape::Allreduce => Kind::Allreduce,
        Shape::Gather => Kind::Gather,
        Shape::Scatter => Kind::Scatter,
        Shape::Allgather => Kind::Allgather,
        Shape::Alltoall => Kind::Alltoall,
        Shape::Scan => Kind::Scan,
    };
    let style = if bytes.is_some() { Style::Tree } else { Style::Flat };
    let hop = |Message { sends, peer, bytes }| Hop { sends, peer, bytes };
    let rounds = rounds(kind, place, root, count, bytes.unwrap_or(1), style);
    rounds.into_iter().map(|round| round.into_iter().map(hop).collect()).collect()
}

impl Loaded {
    /// Follows a search that holds with one in which a trace's collectives synchronise, if the profile lets them.
    pub fn synchronise(&self, options: &CheckOptions, mut first: Report) -> Result<Report, InputError> {
        let open = first.verdict == Verdict::Holds && self.profile.collectives == Collectives::Any;
        let Some(calls) = self.case.calls().filter(|calls| open && !calls.synchronising) else {
            return Ok(first);
        };
        // The others need every member's input, and so synchronise anyway.
        let is_loose = |shape| {
            matches!(shape, Shape::Bcast | Shape::Reduce | Shape::Gather | Shape::Scatter | Shape::Scan)
        };
        let mut loose = false;
        calls.trace.each(|_, entry| {
            loose |= matches!(&entry.record, Record::Gathering(call, _) if is_loose(call.shape))
        })?;
        if !loose {
            return Ok(first);
        }
        let mut second = self.case.reciting(|calls| calls.synchronising = true).check_with(options)?;
        if second.verdict != Verdict::Holds {
            second.text.facts.push(("with", "every collective synchronising, as MPI allows".into()));
            return Ok(second);
        }
        // Where every match is settled, a run in which all synchronise is the worst. A wildcard needs the rest too.
        if Survey::of(&calls.trace, ())?.totals().wildcards > 0 {
            first.verdict = Verdict::Incomplete { message: UNMIXED.into() };
        }
        Ok(first)
    }

    /// Says what the verdict covers, if the case is a trace.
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
        if matches!(report.verdict, Verdict::Holds | Verdict::Passed) {
            if !calls.trace.is_whole()? {
                report.verdict = Verdict::Incomplete { message: RUNS_OUT.into() };
            } else if calls.trace.ending().is_some_and(|ending| ending.holes) {
                report.verdict =
                    Verdict::Incomplete { message: "some of the job's calls were not recorded".into() };
            }
        }
        Ok(())
    }

    /// Withdraws a violation that only the end of the trace causes, and marks one that follows another result.
    pub fn qualify(&self, survey: Option<Survey>, rematch: Option<Note>, report: &mut Report) {
        if let Some(mut survey) = survey {
            survey.close();
            report.totals = Some(survey.totals());
            if survey.ran_out()
                && matches!(report.violated(), Some(Property::Deadlock | Property::Leak | Property::Mismatch))
            {
                match survey.hang(true).violation {
                    Some(violation) => report.set_violation(&self.job, &violation),
                    None => {
                        report.verdict = Verdict::Incomplete { message: RUNS_OUT.into() };
                        (report.text.after, report.steps) = Default::default();
                    }
                }
            }
        }
        if let Some(note) = rematch.filter(|_| report.violated().is_some()) {
            let mut lines = render::lines(&self.job, &[note]);
            let title = "This assumes that the program would make the same calls after another result";
            report.text.after.push(format!("{title}\n{}", render::notes(&lines)));
            report.assumes = lines.pop();
        }
    }
}

const UNMIXED: &str = "nothing is broken if the collectives follow one algorithm, or all synchronise; \
    no mixture of the two was tried, which can matter to a wildcard";
const RUNS_OUT: &str = "the trace ends before its program does, and its calls ran out first";
