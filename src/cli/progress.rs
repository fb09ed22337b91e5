//! The line that shows a search going on.

use rendez::checker::check::{Progress, Watcher};
use rendez::model::units::{format_count, format_size_rounded};
use std::io::{IsTerminal, Write, stderr};
use std::sync::Arc;

/// The last line of the terminal on standard error.
#[derive(Clone, Copy)]
pub struct ProgressLine(());

impl ProgressLine {
    pub fn on_terminal() -> Option<ProgressLine> {
        let capable = stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        capable.then_some(ProgressLine(()))
    }

    pub fn watcher(self) -> Watcher {
        Arc::new(move |&Progress { states, frontier, depth, bytes, elapsed, .. }| {
            self.show(&format!(
                "{} s: {} states, {} to go, depth {depth}, {}",
                elapsed.as_secs(),
                format_count(states),
                format_count(frontier),
                format_size_rounded(bytes),
            ));
        })
    }

    pub fn clear(self) {
        self.show("");
    }

    fn show(self, text: &str) {
        let _ = write!(stderr(), "\r{text}\x1b[K");
    }
}
