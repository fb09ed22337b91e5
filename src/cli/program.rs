//! `-- PROGRAM`, for `check`, `sim` and `replay`.

use super::args::time;
use super::batch::{self, Batch, Status};
use clap::Args;
use rendez::{Case, InputError, Program, Report};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

const HEADING: &str = "Compiled programs";

#[derive(Args)]
pub struct ProgramArgs {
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

/// The error for an option of programs that is given with files. Clap lets it pass, since the program that it
/// requires would conflict with the files.
pub fn without_program(option: &str, files: &[PathBuf]) -> InputError {
    if let Err(error) = files.iter().try_for_each(|file| rendez::mpi::refuse_source(file)) {
        return error;
    }
    match option {
        "-n" => InputError::new("-n goes only with a program: a scenario or a trace has its own ranks")
            .with_help("write `-n N -- PROGRAM`, or change a scenario's parameter with --set"),
        _ => {
            InputError::new(format!("{option} goes only with a program")).with_help("write `-n N -- PROGRAM`")
        }
    }
}

impl ProgramArgs {
    /// The options that were given, as the words that repeat them.
    fn flags(&self) -> Vec<String> {
        let valued = [
            ("-n", self.ranks.map(|ranks| ranks.to_string())),
            ("--max-polls", self.max_polls.map(|polls| polls.to_string())),
            ("--max-compute", self.max_compute.map(|time| format!("{}s", time.as_secs_f64()))),
        ];
        let valued = valued.into_iter().filter_map(|(option, value)| Some([option.into(), value?])).flatten();
        valued.chain(self.allow_unfreed.then(|| "--allow-unfreed".into())).collect()
    }

    /// Tries the program if there is one, and otherwise the files.
    pub fn try_cases<'a>(
        &'a self,
        mut batch: Batch<'a>,
        files: &[PathBuf],
        attempt: impl Fn(&Case) -> Result<Report, InputError>,
    ) -> Result<Status, InputError> {
        let Some((ranks, (path, args))) = self.ranks.zip(self.program.split_first()) else {
            return match self.flags().first() {
                Some(option) => Err(without_program(option, files)),
                None => batch.try_files(files, attempt),
            };
        };
        super::warn_unused("a program", &[("--threads", batch.shared.threads > Some(1))]);
        let mut program = Program { allow_unfreed: self.allow_unfreed, ..Program::new(ranks, path, args) };
        let options = &mut program.options;
        options.max_compute = self.max_compute.unwrap_or(options.max_compute);
        options.max_polls = self.max_polls;
        batch.flags.extend(self.flags());
        batch.program = &self.program;
        let case = Case::of_program(program).map(|case| batch::configured(case, batch.shared));
        batch.try_cases([(case, path.into())], attempt)
    }
}
