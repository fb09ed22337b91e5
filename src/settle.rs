//! `check TRACE -- PROGRAM`: the program's own verdict, and what that says of the failure in its recording.

use crate::report::{Report, Verdict};
use crate::{Case, CheckOptions, Finding, InputError};
use rendez_checker::sim::Shard;
use rendez_model::finding::render;
use std::path::Path;

/// The recording is searched for at most one part in so many of the time.
const TIME_SHARES: u32 = 10;

/// Whether two findings break one property, and share a line of source if both have any.
fn is_same_failure(one: &Finding, other: &Finding) -> bool {
    fn lines(finding: &Finding) -> Vec<(&Path, u32)> {
        let places = finding.notes.iter().filter_map(|note| note.at.as_ref()).filter(|at| at.line > 0);
        places.filter_map(|at| Some((Path::new(at.file.as_str()).file_name()?.as_ref(), at.line))).collect()
    }
    let (these, those) = (lines(one), lines(other));
    one.property == other.property
        && (these.is_empty() || those.is_empty() || these.iter().any(|line| those.contains(line)))
}

/// Checks the calls of a `recording`, and then their `program`. The verdict is the program's.
pub(crate) fn check(recording: &Case, program: &Case, options: &CheckOptions) -> Result<Report, InputError> {
    let max_time = options.max_time.map(|time| time / TIME_SHARES);
    let briefly =
        CheckOptions { max_time, budget: None, shard: Shard::WHOLE, outcomes: false, ..options.clone() };
    let recorded = recording.check_with(&briefly)?;
    let mut report = program.check_with(options)?;
    let certain = recorded.findings().into_iter().next();
    let is_certain = certain.is_some();
    let Some(failure) = certain.or(recorded.possibility) else {
        report.text.facts.push(("recording", format!("no failure was found in {}", recorded.file)));
        return Ok(report);
    };
    let is_confirmed =
        report.findings().iter().chain(&report.suppressed).any(|found| is_same_failure(found, &failure));
    let conclusion = if is_confirmed {
        report.confirmed = Some(true);
        "the program confirms it"
    } else if report.verdict != Verdict::Holds {
        "the program neither confirms it nor rules it out"
    } else if is_certain {
        let message = "nothing is broken, but the recorded job can fail, so it must have had other inputs or another build";
        report.verdict = Verdict::Incomplete { message: message.into() };
        "the program does not reproduce it"
    } else {
        report.confirmed = Some(false);
        "the program rules it out"
    };
    let (property, message, notes) = (failure.property, &failure.message, render::notes(&failure.notes));
    if !is_confirmed {
        report.text.after.push(format!("In {}: {property}: {message}\n{notes}", recorded.file));
    }
    let kind = if is_certain { "a" } else { "a possible" };
    report
        .text
        .facts
        .push(("recording", format!("{} has {kind} {property} violation, and {conclusion}", recorded.file)));
    report.possibility = Some(failure);
    Ok(report)
}
