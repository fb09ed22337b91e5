//! The results of a command's cases: how each is shown, and the status of them all.

use super::destination::Destination;
use super::{junit, output};
use rendez::{InputError, Property, Verdict};
use std::{path::Path, time::Duration};

/// What a result means to whoever ran the command. Later ones outrank earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Fine,
    Incomplete,
    Failed,
    Error,
}

impl Status {
    pub fn code(self) -> u8 {
        match self {
            Status::Fine => 0,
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
    gist: String,
    /// Why it has that status, on one line.
    pub headline: String,
    /// Whether the expected violation was found, if there is one.
    pub expectation: Option<String>,
}

impl Judgement {
    pub fn of(verdict: &Verdict, expected: Option<Property>) -> Judgement {
        let status = match verdict {
            Verdict::Incomplete { .. } => Status::Incomplete,
            _ if verdict.property() == expected => Status::Fine,
            _ => Status::Failed,
        };
        let word = verdict.property().map_or(verdict.word().into(), |property| property.to_string());
        let Some(property) = expected else {
            return Judgement { status, gist: word, headline: verdict.to_string(), expectation: None };
        };
        let (gist, found) = match status {
            Status::Fine => (format!("{word}, as expected"), "and it was found"),
            _ => (format!("{word}, not {property}"), "but it was not found"),
        };
        let expectation = format!("a violation of {property}, {found}");
        Judgement {
            status,
            gist,
            headline: format!("expected {expectation}; {verdict}"),
            expectation: Some(expectation),
        }
    }

    pub fn error(message: &str) -> Judgement {
        Judgement { status: Status::Error, gist: "error".into(), headline: message.into(), expectation: None }
    }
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
    pub elapsed: Duration,
}

/// How results are printed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Full,
    /// In full only where they need attention.
    Brief,
    Json,
}

impl Form {
    pub fn asked(json: bool, brief: bool) -> Form {
        match (json, brief) {
            (true, _) => Form::Json,
            (false, true) => Form::Brief,
            (false, false) => Form::Full,
        }
    }
}

/// Prints each result as it comes, and keeps it for the summary.
pub struct Results {
    form: Form,
    junit: Option<Destination>,
    entries: Vec<Entry>,
    /// What goes before the next paragraph.
    gap: &'static str,
}

impl Results {
    pub fn new(form: Form, junit: Option<&Path>) -> Result<Results, InputError> {
        Ok(Results { form, junit: junit.map(Destination::new).transpose()?, entries: Vec::new(), gap: "" })
    }

    pub fn add(&mut self, entry: Entry, json: &impl serde::Serialize) -> Result<(), InputError> {
        let status = entry.judgement.status;
        if status == Status::Error {
            output::complain("error", &entry.text);
        }
        match (self.form, status) {
            (Form::Json, _) => {
                output::print(
                    &(serde_json::to_string(json).expect("a report's maps have strings for keys") + "\n"),
                )?;
            }
            (_, Status::Error) | (Form::Brief, Status::Fine) => {}
            _ => self.paragraph(
                &entry.highlight.as_ref().map_or(entry.text.clone(), |it| it.apply(&entry.text)),
            )?,
        }
        self.entries.push(entry);
        Ok(())
    }

    /// `command` names the suite in JUnit.
    pub fn finish(mut self, command: &str) -> Result<Status, InputError> {
        if self.form == Form::Brief || self.form == Form::Full && self.entries.len() != 1 {
            self.paragraph(&summary(&self.entries))?;
        }
        if let Some(junit) = &self.junit {
            junit.write(&junit::document(command, &self.entries))?;
        }
        Ok(self.entries.iter().map(|entry| entry.judgement.status).max().unwrap_or(Status::Fine))
    }

    fn paragraph(&mut self, text: &str) -> Result<(), InputError> {
        output::print(&format!("{}{text}", std::mem::replace(&mut self.gap, "\n")))
    }
}

/// A line for each case, and the count of those that succeeded.
fn summary(entries: &[Entry]) -> String {
    let is_fine = |entry: &Entry| entry.judgement.status == Status::Fine;
    let width = entries.iter().map(|entry| entry.judgement.gist.len()).max().unwrap_or(0);
    let line = |entry: &Entry| {
        let mark = if is_fine(entry) { "ok" } else { "FAILED" };
        format!("{mark:6}  {:width$}  {}\n", entry.judgement.gist, entry.name)
    };
    let fine = entries.iter().filter(|entry| is_fine(entry)).count();
    format!("{}{fine} of {} succeeded\n", entries.iter().map(line).collect::<String>(), entries.len())
}

/// A labelled line, like those that end a report.
pub fn fact(label: &str, value: &str) -> String {
    format!("  {label:10} {value}\n")
}
