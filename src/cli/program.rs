//! `-- PROGRAM`, for `check`, `sim` and `replay`.

use super::args::{Shared, time};
use super::batch::{self, Batch, Status};
use clap::Args;
use rendez::{Case, InputError, Program, Report};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

const HEADING: &str = "Compiled programs";

#[derive(Args)]
pub struct Compiled {
    /// How many ranks the program has
    #[arg(short = 'n', long, value_name = "N", requires = "program", help_heading = HEADING)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    ranks: Option<u32>,
    /// Give up on a rank that makes no MPI call for so much real time [default: 10s]
    #[arg(long, value_name = "T", requires = "program", help_heading = HEADING, value_parser = time)]
    max_compute: Option<Duration>,
    /// Take a polling loop to repeat itself after so many failed rounds, even if its memory does not
    #[arg(long, value_name = "N", requires = "program", help_heading = HEADING)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    max_polls: Option<u32>,
    /// Let communicators, groups, datatypes and operations stay unfreed
    #[arg(long, requires = "program", help_heading = HEADING)]
    allow_unfreed: bool,
    /// An MPI program and its arguments. It is run many times, side effects included
    #[arg(last = true, value_name = "PROGRAM", requires = "ranks", conflicts_with = "files")]
    program: Vec<OsString>,
}

/// Clap lets `-n` pass beside a file, since the program that it requires would conflict with the file.
pub fn ranks_without_program() -> InputError {
    InputError::new("-n goes only with a program: a scenario or a trace has its own ranks")
        .with_help("write `-n N -- PROGRAM`, or change a scenario's parameter with --set")
}

impl Compiled {
    /// Tries the program if there is one, and otherwise the files.
    pub fn go(
        &self,
        mut batch: Batch<'_>,
        files: &[PathBuf],
        attempt: impl Fn(&Case) -> Result<Report, InputError>,
    ) -> Result<Status, InputError> {
        let Some((ranks, (path, args))) = self.ranks.zip(self.program.split_first()) else {
            return if self.ranks.is_some() {
                Err(ranks_without_program())
            } else {
                batch.go(files, attempt)
            };
        };

        let mut program = Program { allow_unfreed: self.allow_unfreed, ..Program::new(ranks, path, args) };
        let options = &mut program.options;
        options.max_compute = self.max_compute.unwrap_or(options.max_compute);

        options.max_polls = self.max_polls;
        batch.flags.extend(["-n".into(), ranks.to_string()]);
        batch.flags.extend(self.max_polls.iter().flat_map(|most| ["--max-polls".into(), most.to_string()]));
        batch.flags.extend(
            self.max_compute
                .iter()
                .flat_map(|most| ["--max-compute".into(), format!("{}ms", most.as_millis())]),
        );
        batch.flags.extend(self.allow_unfreed.then(|| "--allow-unfreed".into()));
        batch.flags.push("--".into());
        batch.flags.extend(self.program.iter().map(|word| word.display().to_string()));
        let case = Case::of_program(program).map(|case| batch::configured(case, batch.shared));
        batch.over([(case, path.into())], attempt)
    }
}
