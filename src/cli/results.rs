//! The results of a command's cases: how each is shown, and the status of them all.

use super::destination::Destination;
use super::figures::{self, Row};
use super::format::Format;
use super::{coverage, junit, output};
use rendez::{Finding, InputError, Property, Verdict};
use std::{path::Path, time::Duration};

/// What a result means to whoever ran the command. Later ones outrank earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Success,
    Incomplete,
    Failed,
    Error,
}

impl Status {
    pub fn code(self) -> u8 {
        match self {
            Status::Success => 0,
            Status::Failed => 1,
            Status::Error => 2,
            Status::Incomplete => 3,
        }
    }
}

/// A verdict, set against what was expected.
pub struct Judgement {
    pub status: Status,
    /// The verdict in a few words.
    pub short: String,
    /// Why it has that status, on one line.
    pub headline: String,
    /// Whether the expected violation was found, if there is one.
    pub expectation: Option<String>,
}

impl Judgement {
    /// An `expected` violation may be any of the `findings`.
    pub fn of(
        verdict: &Verdict,
        findings: &[Finding],
        warnings: &[Finding],
        expected: Option<Property>,
    ) -> Judgement {
        let met = findings.iter().find(|finding| Some(finding.property) == expected);
        let verdict = &met.map_or_else(|| verdict.clone(), Finding::verdict);
        let status = match verdict {
            Verdict::Incomplete { .. } => Status::Incomplete,
            _ if verdict.property() == expected => Status::Success,
            _ => Status::Failed,
        };
        let besides = besides(findings.len().saturating_sub(1), warnings.len());
        let word = verdict.property().map_or(verdict.word().into(), |property| property.to_string());
        let (word, verdict) = (word + &besides, format!("{verdict}{besides}"));
        let Some(property) = expected else {
            return Judgement { status, short: word, headline: verdict, expectation: None };
        };
        let (short, found) = match status {
            Status::Success => (format!("{word}, as expected"), "and it was found"),
            _ => (format!("{word}, not {property}"), "but it was not found"),
        };
        let expectation = format!("a violation of {property}, {found}");
        Judgement {
            status,
            short,
            headline: format!("expected {expectation}; {verdict}"),
            expectation: Some(expectation),
        }
    }

    pub fn error(message: &str) -> Judgement {
        Judgement {
            status: Status::Error,
            short: "error".into(),
            headline: message.into(),
            expectation: None,
        }
    }
}

/// " (and 2 more violations, 1 warning)", or nothing.
fn besides(violations: usize, warnings: usize) -> String {
    let counts =
        [(violations, "more violation"), (warnings, "warning")].into_iter().filter(|&(count, _)| count > 0);
    let parts: Vec<String> =
        counts.map(|(count, noun)| format!("{count} {noun}{}", if count == 1 { "" } else { "s" })).collect();
    if parts.is_empty() { String::new() } else { format!(" (and {})", parts.join(", ")) }
}

/// One case's result.
pub struct Entry {
    pub file: String,
    /// The file, with the case's place in the matrix.
    pub name: String,
    pub judgement: Judgement,
    /// All that a person is shown.
    pub text: String,
    pub highlight: Option<output::Highlight>,
    /// Under `--coverage`, the steps of the protocols that its search reached.
    pub reached: Option<Vec<String>>,
    pub row: Row,
    pub elapsed: Duration,
}

impl Entry {
    fn has_succeeded(&self) -> bool {
        self.judgement.status == Status::Success
    }

    /// The word that starts its line in a summary.
    pub fn mark(&self) -> &'static str {
        if self.has_succeeded() { "ok" } else { "FAILED" }
    }
}

/// How results are printed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Full,
    /// In full only where they need attention.
    Brief,
    /// As one table of figures.
    Table,
    Json,
}

impl Style {
    pub fn asked(json: bool, brief: bool, is_table: bool) -> Style {
        match (json, is_table, brief) {
            (true, ..) => Style::Json,
            (false, true, _) => Style::Table,
            (false, false, true) => Style::Brief,
            (false, false, false) => Style::Full,
        }
    }
}

/// Prints each result as it comes, and keeps it for the summary.
pub struct Results {
    form: Style,
    junit: Option<Destination>,
    entries: Vec<Entry>,
    /// What goes before the next paragraph.
    gap: &'static str,
}

impl Results {
    pub fn new(form: Style, junit: Option<&Path>) -> Result<Results, InputError> {
        Ok(Results {
            form,
            junit: junit.map(|path| Destination::new(path, Format::Junit)).transpose()?,
            entries: Vec::new(),
            gap: "",
        })
    }

    pub fn add(&mut self, entry: Entry, json: &impl serde::Serialize) -> Result<(), InputError> {
        let status = entry.judgement.status;
        if status == Status::Error {
            output::error(&entry.text);
        }
        match (self.form, status) {
            (Style::Json, _) => {
                output::print(
                    &(serde_json::to_string(json).expect("a report's maps have strings for keys") + "\n"),
                )?;
            }
            (_, Status::Error) | (Style::Brief, Status::Success) | (Style::Table, _) => {}
            _ => self.paragraph(
                &entry.highlight.as_ref().map_or(entry.text.clone(), |it| it.apply(&entry.text)),
            )?,
        }
        self.entries.push(entry);
        Ok(())
    }

    /// `command` names the suite in JUnit.
    pub fn finish(mut self, command: &str) -> Result<Status, InputError> {
        if matches!(self.form, Style::Brief | Style::Table)
            || self.form == Style::Full && self.entries.len() != 1
        {
            self.paragraph(&summary(&self.entries, self.form))?;
        }
        if let Some(junit) = &self.junit {
            junit.write(&junit::document(command, &self.entries))?;
        }
        Ok(self.entries.iter().map(|entry| entry.judgement.status).max().unwrap_or(Status::Success))
    }

    fn paragraph(&mut self, text: &str) -> Result<(), InputError> {
        output::print(&format!("{}{text}", std::mem::replace(&mut self.gap, "\n")))
    }
}

/// A line for each case, what they cover together, and the count of those that succeeded.
fn summary(entries: &[Entry], form: Style) -> String {
    let width = entries.iter().map(|entry| entry.judgement.short.len()).max().unwrap_or(0);
    let line =
        |entry: &Entry| format!("{:6}  {:width$}  {}\n", entry.mark(), entry.judgement.short, entry.name);
    let cases =
        if form == Style::Table { figures::table(entries) } else { entries.iter().map(line).collect() };
    let coverage = coverage::lines(entries.iter().filter_map(|entry| entry.reached.as_ref()));
    let fine = entries.iter().filter(|entry| entry.has_succeeded()).count();
    format!("{cases}{coverage}{fine} of {} succeeded\n", entries.len())
}

/// A labelled line, like those that end a report.
pub fn fact(label: &str, value: &str) -> String {
    format!("  {label:10} {value}\n")
}
