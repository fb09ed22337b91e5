//! The one renderer of findings.
//!
//! A [`Kind`] displays as its summary, and a [`Fact`] as a predicate. [`lines`] adds each note's place in the
//! source; the result is what JSON holds, and what [`notes`] and [`story`] lay out for a terminal or JUnit.

mod fact;
mod layout;
pub mod phrases;
mod protocol;
mod summary;

pub use layout::{notes, story, transcript};

use super::{Activity, Fact, Kind, Note, StopReason, Transcript, Violation};
use crate::{Frame, Location, Rank, Workload};
use serde::{Deserialize, Serialize};
use std::fmt;

/// One line of an explanation: a [`Note`] in words, with its place in the source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line {
    /// Whom it is about.
    pub rank: Rank,
    /// The rank's role, such as "server", if it has one.
    #[serde(skip)]
    pub role: Option<String>,
    /// What the rank does.
    pub text: String,
    /// The statement that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Location>,
    /// In a compiled program, the user's frames at that statement, innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<Frame>,
}

/// Puts notes into words, and finds their sites in the job's source.
pub fn lines(job: &impl Workload, notes: &[Note]) -> Vec<Line> {
    let line = |note: &Note| Line {
        rank: note.rank,
        role: job.role(note.rank).map(String::from),
        text: note.fact.to_string(),
        at: note.site.map(|site| job.locate(site)),
        stack: note.site.map_or(Vec::new(), |site| job.stack(site)),
    };
    notes.iter().map(line).collect()
}

/// A [`Transcript`] in words. Its fields mean what they do there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct TranscriptLines {
    pub omitted: usize,
    pub steps: Vec<Vec<Line>>,
    pub repeating: usize,
    pub end: Vec<Line>,
}

impl TranscriptLines {
    /// Puts a transcript into words. A call is quoted from the job's source.
    pub fn of(job: &impl Workload, transcript: &Transcript) -> TranscriptLines {
        let quoting = |notes: &Vec<Note>| {
            let mut lines = lines(job, notes);
            for (line, note) in lines.iter_mut().zip(notes) {
                if let (Fact::Does(activity), Some(at)) = (&note.fact, &line.at)
                    && **activity == Activity::Calls
                {
                    line.text = format!("{} {}", line.text, at.text);
                }
            }
            lines
        };
        let &Transcript { omitted, ref steps, repeating, ref end } = transcript;
        TranscriptLines {
            omitted,
            steps: steps.iter().map(quoting).collect(),
            repeating,
            end: lines(job, end),
        }
    }
}

/// One sentence, without a capital or a full stop: "ranks 0 and 1 wait for each other".
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&summary::summary(self))
    }
}

/// A predicate with the rank as its subject: "waits for rank 1 to receive its message".
impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&fact::predicate(self))
    }
}

/// What follows "rank 0: " in a summary: "exits with status 4".
impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&summary::stop_reason(self))
    }
}

/// The rank and the fact, without the place: "rank 0 made the call".
impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} {}", self.rank, self.fact)
    }
}

/// The headline and then a line for each note, for where there is no source to point into.
impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        self.notes.iter().try_for_each(|note| write!(f, "\n  {note}"))
    }
}

impl Violation {
    /// What went wrong, in one sentence.
    pub fn summary(&self) -> String {
        self.kind.to_string()
    }

    /// The property and the summary: "deadlock: rank 0 waits for ever".
    pub fn headline(&self) -> String {
        format!("{}: {}", self.property, self.kind)
    }
}
