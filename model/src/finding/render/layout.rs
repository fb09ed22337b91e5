//! The lines of a finding, laid out as plain text. Each function returns whole lines, or nothing.

use super::{Line, TranscriptLines, phrases::count};
use crate::units::format_count;

const NOTES_MAX: usize = 8;
/// How many callers are shown under a statement.
const CALLERS_MAX: usize = 5;
/// A long story keeps this many lines at each end.
const STORY_END_LINES: usize = 20;
/// The most lines of one step of a transcript, which may send any number of fragments.
const STEP_LINES_MAX: usize = 40;

/// Each rank's part in a violation, with the statement that it is at and the calls that led there.
pub fn notes(lines: &[Line]) -> String {
    let mut text = String::new();
    for line in lines.iter().take(NOTES_MAX) {
        let role = line.role.as_ref().map_or(String::new(), |role| format!(" ({role})"));
        text += &format!("  rank {}{role} {}\n", line.rank, line.text);
        if let Some(place) = &line.at {
            text += &format!("      {place}\n");
        }
        let callers = line.stack.get(1..).unwrap_or_default();
        text.extend(callers.iter().take(CALLERS_MAX).map(|caller| format!("        called by {caller}\n")));
        if let Some(more @ 1..) = callers.len().checked_sub(CALLERS_MAX) {
            text += &format!("        … and {}\n", count(more as u64, "more caller"));
        }
    }
    if let Some(more @ 1..) = lines.len().checked_sub(NOTES_MAX) {
        text += &format!("  … and {} more\n", format_count(more as u64));
    }
    text
}

/// "line 12"; or "halo.c:12" in a compiled program, which may have many files.
fn margin(step: &Line) -> String {
    match step.at.as_ref().filter(|place| place.line > 0) {
        None => String::new(),
        Some(place) if step.stack.is_empty() => format!("line {}", place.line),
        Some(place) => format!("{}:{}", place.file.rsplit('/').next().unwrap_or_default(), place.line),
    }
}

/// Steps under a title, with their line numbers in the margin. A step that repeats is shown once, with its count.
pub fn story(title: &str, steps: &[Line]) -> String {
    if steps.is_empty() {
        return String::new();
    }
    let runs: Vec<&[Line]> = steps.chunk_by(|a, b| a == b).collect();
    let cut = if runs.len() > 2 * STORY_END_LINES + 1 {
        STORY_END_LINES..runs.len() - STORY_END_LINES
    } else {
        0..0
    };
    let mut lines: Vec<(String, String)> = Vec::new();
    for (at, run) in runs.iter().enumerate() {
        if !cut.contains(&at) {
            let margin = margin(&run[0]);
            let times = if run.len() > 1 { format!(" ({} times)", run.len()) } else { String::new() };
            lines.push((margin, format!("rank {} {}{times}", run[0].rank, run[0].text)));
        } else if at == cut.start {
            let skipped: usize = runs[cut.clone()].iter().map(|run| run.len()).sum();
            lines.push((String::new(), format!("… {} more steps …", format_count(skipped as u64))));
        }
    }
    let width = lines
        .iter()
        .map(|(margin, _)| margin.chars().count())
        .max()
        .filter(|&width| width > 0)
        .map_or(0, |width| width + 3);
    let body: String = lines.iter().map(|(margin, step)| format!("  {margin:width$}{step}\n")).collect();
    format!("{title}\n{body}")
}

/// A run's steps under their numbers, each with its rank, and then what the ranks hold at its end.
pub fn transcript(TranscriptLines { omitted, steps, repeating, end }: &TranscriptLines) -> String {
    let all = || steps.iter().flatten().chain(end);
    let number_width = (omitted + steps.len()).to_string().len();
    let rank_width = all().map(|line| line.rank.to_string().len()).max().unwrap_or(0);
    let margin_width = all().map(|line| margin(line).chars().count()).max().unwrap_or(0);
    let block = |number: &str, lines: &[Line]| -> String {
        let Some(first) = lines.first() else { return String::new() };
        let head = format!("{number:>number_width$}  rank {:<rank_width$}", first.rank.0);
        let heads = std::iter::once(&*head).chain(std::iter::repeat(""));
        let row = |(own, line): (&str, &Line)| {
            format!("  {own:0$}   {1:margin_width$}   {2}\n", head.len(), margin(line), line.text)
        };
        let (shown, rest) = lines.split_at(lines.len().min(STEP_LINES_MAX));
        let more = rest.first().map(|line| Line {
            text: format!("… and {}", count(rest.len() as u64, "more line")),
            at: None,
            ..line.clone()
        });
        heads.zip(shown.iter().chain(&more)).map(row).collect()
    };
    let mut text = match omitted {
        0 => "Packet by packet\n".to_owned(),
        _ => format!("Packet by packet, after {}\n", count(*omitted as u64, "earlier step")),
    };
    for (index, lines) in steps.iter().enumerate() {
        if index + repeating == steps.len() {
            text += "Then, again and again\n";
        }
        text += &block(&(omitted + index + 1).to_string(), lines);
    }
    if !end.is_empty() {
        text += "\nAfter the last step\n";
        text.extend(end.chunk_by(|a, b| a.rank == b.rank).map(|lines| block("", lines)));
    }
    text
}
