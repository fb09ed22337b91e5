//! The variable that says whether `mpiexec` runs, checks or simulates.

use crate::cli::args::{Cli, Command};
use clap::Parser;
use rendez::InputError;
use std::ffi::OsString;

pub const VARIABLE: &str = "RENDEZ_MPIEXEC";

/// The one option in the variable that is not the subcommand's.
const ALLOW_INCOMPLETE: &str = "--allow-incomplete";

const SUBCOMMANDS: [&str; 3] = ["check", "sim", "run"];

/// A subcommand and its options.
pub struct Mode {
    words: Vec<String>,
    /// Whether a search that finds nothing succeeds though it is incomplete.
    pub allows_incomplete: bool,
}

impl Mode {
    /// What the variable says, and `check` if it says nothing.
    pub fn from_environment() -> Result<Mode, InputError> {
        let text = std::env::var_os(VARIABLE).unwrap_or_default();
        let mut words = text.to_str().and_then(shlex::split).ok_or_else(|| {
            InputError::new(format!("{VARIABLE} is not words that a shell could read: {}", text.display()))
        })?;
        if words.first().is_none_or(|first| first.starts_with('-')) {
            words.insert(0, "check".into());
        } else if !SUBCOMMANDS.contains(&&*words[0]) {
            let error = InputError::new(format!("{VARIABLE} starts with `{}`", words[0]));
            return Err(error.suggest(&words[0], SUBCOMMANDS));
        }
        let allows_incomplete = words.extract_if(.., |word| word == ALLOW_INCOMPLETE).count() > 0;
        Ok(Mode { words, allows_incomplete })
    }

    /// `run`, with no options.
    pub fn real() -> Mode {
        Mode { words: vec!["run".into()], allows_incomplete: false }
    }

    /// Whether it only runs the job.
    pub fn is_real(&self) -> bool {
        self.words[0] == "run"
    }

    /// The subcommand for a program.
    pub fn command(&self, ranks: u32, program: &[OsString]) -> Result<Command, InputError> {
        let (name, ranks) = (["rendez".to_string()], ["-n".into(), ranks.to_string(), "--".into()]);
        let words = name.iter().chain(&self.words).chain(&ranks).map(OsString::from);
        Cli::try_parse_from(words.chain(program.iter().cloned())).map(|cli| cli.command).map_err(|error| {
            let text = error.to_string();
            let cause = text.split("\n\n").next().unwrap_or_default();
            InputError::new(cause.trim_start_matches("error: ")).about(VARIABLE)
        })
    }
}
