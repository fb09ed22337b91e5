//! Writing to the terminal, without a panic.

use anstyle::AnsiColor;
use rendez::{InputError, Report, Verdict};
use std::cell::RefCell;
use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::ops::Range;

thread_local! {
    /// What has been printed during [`hold`].
    static HELD: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Does some work, and returns the reports, errors and warnings that it prints in place of showing them.
pub fn hold<T>(work: impl FnOnce() -> T) -> (T, String) {
    HELD.set(Some(String::new()));
    (work(), HELD.take().unwrap_or_default())
}

/// Writes a text to standard error, or adds it to what is held. If that fails, there is nowhere to report it.
pub fn to_stderr(text: &str) {
    if !add_to_held(text) {
        let _ = anstream::stderr().write_all(text.as_bytes());
    }
}

fn add_to_held(text: &str) -> bool {
    HELD.with_borrow_mut(|held| held.as_mut().map(|held| held.push_str(text)).is_some())
}

/// Writes to standard output. A reader that has gone, as `head` does, is no error: the status still counts.
pub fn print(text: &str) -> Result<(), InputError> {
    if add_to_held(text) {
        return Ok(());
    }
    let mut out = anstream::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(InputError::new(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn error(message: impl Display) {
    diagnose("error", AnsiColor::Red, message);
}

pub fn warning(message: impl Display) {
    diagnose("warning", AnsiColor::Yellow, message);
}

fn diagnose(kind: &str, colour: AnsiColor, message: impl Display) {
    let style = colour.on_default().bold();
    to_stderr(&format!("{style}{kind}:{style:#} {message}\n"));
}

/// Where a text has its verdict, and that verdict's colour.
pub struct Highlight {
    word: Range<usize>,
    colour: AnsiColor,
}

impl Highlight {
    /// For a text in which the verdict starts at byte `offset`.
    pub fn at(offset: usize, verdict: &Verdict) -> Highlight {
        let colour = match verdict {
            Verdict::Holds | Verdict::Passed => AnsiColor::Green,
            Verdict::Violated { .. } => AnsiColor::Red,
            Verdict::Incomplete { .. } => AnsiColor::Yellow,
        };
        Highlight { word: offset..offset + verdict.word().len() + ":".len(), colour }
    }

    /// For a text that starts with the report's.
    pub fn of(report: &Report) -> Highlight {
        Highlight::at(report.verdict_offset(), &report.verdict)
    }

    /// Colours the verdict. [`print`] drops the colour again unless a terminal will show it.
    pub fn apply(&self, text: &str) -> String {
        let (Range { start, end }, style) = (self.word.clone(), self.colour.on_default().bold());
        format!("{}{style}{}{style:#}{}", &text[..start], &text[start..end], &text[end..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_verdict_is_coloured_even_if_the_title_looks_like_one() {
        let scenario = "title = \"é\\nviolated: no\\nholds: no\"\n[[process]]\nranks = '0..1'\nprogram = ''";
        let report = rendez::Case::from_text("a.toml", scenario).unwrap().check().unwrap();
        let coloured = Highlight::of(&report).apply(&report.to_string());
        let start = "a.toml: é\nviolated: no\nholds: no\n\n\x1b[1m\x1b[32mholds:\x1b[0m no interleaving";
        assert!(coloured.starts_with(start), "{coloured:?}");
    }
}
