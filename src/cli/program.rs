//! `-- PROGRAM`, for `check`, `sim` and `replay`.

use super::args::time;
use super::batch::{self, Batch, Status};
use super::standard_input::StandardInput;
use clap::Args;
use rendez::traces::Trace;
use rendez::{Case, Escape, InputError, Program, Report, Suppressions};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

pub const HEADING: &str = "Compiled programs";

#[derive(Args)]
pub struct ProgramArgs {
    /// How many ranks the program has
    #[arg(short = 'n', long, value_name = "N", help_heading = HEADING)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    ranks: Option<u32>,
    #[command(flatten)]
    pub standard_input: StandardInput,
    /// Give up on a rank that makes no MPI call for so much real time [default: 10s]
    #[arg(long, value_name = "T", help_heading = HEADING, value_parser = time)]
    max_compute: Option<Duration>,
    /// Take a polling loop to repeat itself after so many failed rounds, even if its memory does not
    #[arg(long, value_name = "N", help_heading = HEADING)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    max_polls: Option<u32>,
    /// Do not warn of communicators, groups, datatypes and operations that stay unfreed
    #[arg(long, help_heading = HEADING)]
    allow_unfreed: bool,
    /// Hide the findings that this file lists
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    suppress: Option<PathBuf>,
    /// Save the files that the reported run writes in this folder
    #[arg(long, value_name = "DIR", help_heading = HEADING)]
    keep_files: Option<PathBuf>,
    /// Let the ranks do what cannot be undone: network, files, devices, ipc or signals
    #[arg(long, value_name = "WHAT", help_heading = HEADING, value_delimiter = ',')]
    allow: Vec<Escape>,
    /// For `check`: stop after so much processor time, of the ranks too
    #[arg(long, value_name = "T", help_heading = HEADING, value_parser = time)]
    max_cpu: Option<Duration>,
    /// For `check`: leave out the runs that depart from the natural schedule more often than this
    #[arg(long, value_name = "K", help_heading = HEADING)]
    max_departures: Option<u32>,
    /// For `sim`: let computing take X times the processor time that it really takes
    #[arg(long, value_name = "X", help_heading = HEADING, value_parser = scale)]
    compute_scale: Option<f64>,
    /// An MPI program and its arguments. It is run many times, but changes none of your files
    #[arg(last = true, value_name = "PROGRAM")]
    program: Vec<OsString>,
}

fn scale(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|scale| (0.0..=1e6).contains(scale)).ok_or("give a number from 0 to 1000000")
}

/// The error for an option of programs that is given with files.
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

/// The trace that a program is to settle, if files are given with it.
fn recording(command: &str, files: &[PathBuf]) -> Result<Option<Trace>, InputError> {
    match files {
        [] => Ok(None),
        [file] if command == "check" && (rendez::is_trace(file) || !file.exists()) => {
            rendez::open_trace(file).map(Some)
        }
        [file, ..] => Err(InputError::new(format!("{} cannot be used with a program", file.display()))
            .with_help("write `-n N -- PROGRAM`, or `check TRACE -- PROGRAM` with one trace")),
    }
}

impl ProgramArgs {
    /// The options that were given, as the words that repeat them.
    fn flags(&self) -> Vec<String> {
        let valued = [
            ("-n", self.ranks.map(|ranks| ranks.to_string())),
            ("--max-polls", self.max_polls.map(|polls| polls.to_string())),
            ("--max-compute", self.max_compute.map(|time| format!("{}s", time.as_secs_f64()))),
            ("--suppress", self.suppress.as_ref().map(|file| file.display().to_string())),
            (
                "--allow",
                (!self.allow.is_empty())
                    .then(|| self.allow.iter().map(Escape::to_string).collect::<Vec<_>>().join(",")),
            ),
            ("--max-cpu", self.max_cpu.map(|time| format!("{}s", time.as_secs_f64()))),
            ("--max-departures", self.max_departures.map(|most| most.to_string())),
            ("--compute-scale", self.compute_scale.map(|scale| scale.to_string())),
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
        let Some((path, args)) = self.program.split_first() else {
            return match self
                .flags()
                .first()
                .map(String::as_str)
                .or(self.keep_files.as_ref().map(|_| "--keep-files"))
                .or(self.standard_input.input.as_ref().map(|_| "--input"))
            {
                Some(option) => Err(without_program(option, files)),
                None => batch.try_files(files, attempt),
            };
        };
        let recording = recording(batch.command, files)?;
        let ranks = match (self.ranks, &recording) {
            (Some(ranks), Some(trace)) if ranks != trace.header().ranks => {
                let message =
                    format!("-n is {ranks}, but {} has {} ranks", trace.name(), trace.header().ranks);
                return Err(InputError::new(message).with_help("leave -n out"));
            }
            (Some(ranks), _) => ranks,
            (None, Some(trace)) => {
                batch.flags.extend(["-n".into(), trace.header().ranks.to_string()]);
                trace.header().ranks
            }
            (None, None) => {
                let error = InputError::new("a program needs its number of ranks, which is --ranks or -n");
                return Err(error.with_help("write `-n N -- PROGRAM`"));
            }
        };
        let is_sim = batch.command == "sim";
        super::warn_unused(
            if is_sim { "`sim` of a program" } else { "`check`" },
            &[
                ("--threads", is_sim && batch.shared.threads > Some(1)),
                ("--max-cpu", is_sim && self.max_cpu.is_some()),
                ("--max-departures", is_sim && self.max_departures.is_some()),
                ("--compute-scale", !is_sim && self.compute_scale.is_some()),
            ],
        );
        let mut program = Program {
            input: self.standard_input.file(),
            allow_unfreed: self.allow_unfreed,
            suppressions: self.suppress.as_ref().map(Suppressions::read).transpose()?.unwrap_or_default(),
            keep_files: self.keep_files.clone(),
            max_cpu: self.max_cpu,
            max_departures: self.max_departures,
            compute_scale: self.compute_scale,
            ..Program::new(ranks, path, args)
        };
        let options = &mut program.options;
        options.max_compute = self.max_compute.unwrap_or(options.max_compute);
        (options.max_polls, options.allow) = (self.max_polls, self.allow.clone());
        batch.flags.extend(self.flags().into_iter().chain(self.standard_input.flags()));
        batch.program = &self.program;
        let case = Case::of_program(program).map(|case| batch::configured(case, batch.shared));
        let case = case.map(|case| recording.iter().fold(case, Case::settling));
        batch.try_case(case, path.into(), attempt).inspect(|_| self.standard_input.warn_if_ignored())
    }
}
