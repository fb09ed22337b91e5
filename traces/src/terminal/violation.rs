//! A violation, and the steps that lead to it.

use super::name;
use rendez_model::units::format_count;
use rendez_model::{Note, Violation, Workload};

const NOTES_MAX: usize = 8;
/// A long story keeps this many lines at each end.
const STORY_END_LINES: usize = 20;

/// The note as a sentence. Its text may begin with `'s`, as in "rank 0's send was not buffered".
fn sentence(subject: String, note: &Note) -> String {
    subject + if note.text.starts_with('\'') { "" } else { " " } + &note.text
}

/// Each rank's part in a violation, with the statement that it is at.
pub fn violation(job: &impl Workload, violation: &Violation) -> String {
    let mut text = String::new();
    for note in violation.notes.iter().take(NOTES_MAX) {
        text += &format!("  {}\n", sentence(name(job, note.rank), note));
        if let Some(place) = note.site.map(|site| job.locate(site)) {
            text += &format!("      {}\n", super::place(&place));
        }
    }
    if let Some(more @ 1..) = violation.notes.len().checked_sub(NOTES_MAX) {
        text += &format!("  … and {} more\n", format_count(more as u64));
    }
    text
}

/// Steps under a title, with their lines in the margin. A step that repeats is told once.
pub fn story(job: &impl Workload, title: &str, steps: &[Note]) -> String {
    if steps.is_empty() {
        return String::new();
    }
    let runs: Vec<&[Note]> = steps.chunk_by(|a, b| a == b).collect();
    let cut = if runs.len() > 2 * STORY_END_LINES + 1 {
        STORY_END_LINES..runs.len() - STORY_END_LINES
    } else {
        0..0
    };
    let mut lines: Vec<(String, String)> = Vec::new();
    for (at, run) in runs.iter().enumerate() {
        if !cut.contains(&at) {
            let line = run[0].site.map(|site| job.locate(site).line).filter(|&line| line > 0);
            let margin = line.map_or(String::new(), |line| format!("line {line}"));
            let times = if run.len() > 1 { format!(" ({} times)", run.len()) } else { String::new() };
            lines.push((margin, sentence(format!("rank {}", run[0].rank), &run[0]) + &times));
        } else if at == cut.start {
            let skipped: usize = runs[cut.clone()].iter().map(|run| run.len()).sum();
            lines.push((String::new(), format!("… {} more steps …", format_count(skipped as u64))));
        }
    }
    let width = lines
        .iter()
        .map(|(margin, _)| margin.len())
        .max()
        .filter(|&width| width > 0)
        .map_or(0, |width| width + 3);
    let body: String = lines.iter().map(|(margin, step)| format!("  {margin:width$}{step}\n")).collect();
    format!("{title}\n{body}")
}
