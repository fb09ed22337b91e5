//! Writing to the terminal, without a panic.

use anstyle::AnsiColor;
use rendez::InputError;
use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};

/// Writes to standard output. A reader that has gone, as `head` does, is no error: the status still counts.
pub fn print(text: &str) -> Result<(), InputError> {
    let mut out = anstream::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(InputError::new(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes to standard error, whose failure there is nobody to tell about.
pub fn complain(kind: &str, message: impl Display) {
    let style = if kind == "error" { AnsiColor::Red } else { AnsiColor::Yellow }.on_default().bold();
    let _ = writeln!(anstream::stderr(), "{style}{kind}:{style:#} {message}");
}

/// Colours a report's verdict, if a terminal will show it.
pub fn highlight(report: &str) -> String {
    use AnsiColor::{Green, Red, Yellow};
    if !io::stdout().is_terminal() {
        return report.into();
    }
    let colours = [("holds", Green), ("passed", Green), ("violated", Red), ("incomplete", Yellow)];
    colours.into_iter().fold(report.into(), |text, (word, colour)| {
        let style = colour.on_default().bold();
        text.replacen(&format!("\n{word}:"), &format!("\n{style}{word}:{style:#}"), 1)
    })
}
