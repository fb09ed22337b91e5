//! The command line.

use super::matrix::Axis;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use rendez::checker::sim::{Schedule, Shard};
use rendez::model::units;
use rendez::transports::Transport;
use rendez::{InputError, Property};
use std::{ffi::OsString, fmt::Display, path::PathBuf, time::Duration};

/// A deterministic simulator and model checker for MPI point-to-point protocols.
#[derive(Parser)]
#[command(
    name = "rendez",
    version,
    after_help = "To check your MPI program: rendez check -n 3 -- ./app\n\
        To see an example: rendez example compositor -o . && rendez sim compositor.toml --set frames=100\n\n\
        Exit status: 0 no violation, 1 violation, 2 bad input or environment, 3 a budget ran out first."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

impl Cli {
    /// Reads this process's arguments. `-np` means `-n`, as it does to `mpirun`; clap would read it as `-n p`.
    pub fn from_arguments() -> Cli {
        let mut words: Vec<OsString> = std::env::args_os().collect();
        if words.get(1).is_some_and(|command| ["check", "sim", "run"].iter().any(|name| command == name)) {
            let options = words.iter_mut().take_while(|word| *word != "--");
            options.filter(|word| *word == "-np" || *word == "--np").for_each(|word| *word = "-n".into());
        }
        Cli::parse_from(words)
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Explore every interleaving of a scenario or of an MPI program
    Check(Check),
    /// Check a profile's protocols against every program, with no scenario
    Verify(super::verify::Verify),
    /// Make seeded runs in virtual time, at any scale
    Sim(Sim),
    /// Run a scenario or an MPI program with real processes and real bytes
    #[command(mut_arg("matrix", |arg| arg.hide(true)), mut_arg("shard", |arg| arg.hide(true)))]
    Run(Run),
    /// Measure an installed MPI, and write its profile
    Probe(super::installed::Probe),
    /// Test an installed MPI with seeded programs
    Stress(super::installed::Stress),
    /// Record a job on your own MPI
    Record(super::record::RecordArgs),
    /// Repeat a trace exactly, or run its calls under other protocols and compare
    Replay(super::replay::Replay),
    /// Explain a trace, or draw it
    Report(super::report::ReportArgs),
    /// Write a scenario as a C program, or a trace as JSON Lines
    Export(super::export::Export),
    /// Convert an OTF2 or a SimGrid trace
    Import(super::export::Import),
    /// Time this machine's transports
    Bench(super::bench::Args),
    /// Say which mechanisms this machine has, and which one each message size will use
    Doctor(super::doctor::Args),
    /// Run the conformance kit on a link that is written in C
    Conform(super::conform::Conform),
    /// Compile a C or C++ program with Rendez's MPI library, as `mpicc` does
    Cc(super::mpi::Cc),
    /// Check an MPI program and then run it, given the command line of MPICH's or Open MPI's `mpiexec`
    Mpiexec(super::mpiexec::Mpiexec),
    /// What the compiler wrappers of `cc --install` call
    #[command(hide = true)]
    Mpicc(super::mpicc::Mpicc),
    /// List the built-in profiles, or show one with its sources
    Profiles(Profiles),
    /// List the examples, or print or write one
    Example(super::example::Example),
    /// Combine the results of --shard, or of several commands, into one
    Merge(super::merge::Merge),
    /// Print a JSON Schema, for completion in an editor
    Schema(super::schema::Schema),
    /// Write the man pages into a folder
    Man(super::manual::Man),
    /// Print completions for a shell
    Completions(super::manual::Completions),
}

#[derive(Args)]
pub struct Check {
    /// Scenario files, folders of them, or traces
    #[arg(required_unless_present = "program", value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Turn every reduction off
    #[arg(long)]
    pub no_reduce: bool,
    /// Use no reduction that assumes the engine keeps MPI's rules
    #[arg(long)]
    pub doubt_engine: bool,
    /// List the protocol steps that were never reached
    #[arg(long)]
    pub coverage: bool,
    /// Make every warning a violation
    #[arg(long)]
    pub deny_warnings: bool,
    #[command(flatten)]
    pub shared: Shared,
    #[command(flatten)]
    pub compiled: super::program::ProgramArgs,
}

#[derive(Args)]
pub struct Sim {
    /// Scenario files, folders of them, or traces
    #[arg(required_unless_present = "program", value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// The first run's seed; the others follow it
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// How many seeds to sweep
    #[arg(long, value_name = "N", default_value = "1", value_parser = count)]
    pub runs: u64,
    /// How every run orders its steps [default: timed for one run, a mix for a sweep]
    #[arg(long, value_parser = one_of(&Schedule::ALL))]
    pub schedule: Option<Schedule>,
    /// Make every warning a violation
    #[arg(long)]
    pub deny_warnings: bool,
    #[command(flatten)]
    pub shared: Shared,
    #[command(flatten)]
    pub compiled: super::program::ProgramArgs,
}

#[derive(Args)]
#[command(mut_arg("command", |arg| arg.conflicts_with_all(super::mpi::ONLY_FOR_SCENARIOS)))]
pub struct Run {
    /// A scenario file, or a trace
    #[arg(required_unless_present = "command", conflicts_with = "command")]
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub program: super::mpi::RunProgramArgs,
    /// What carries the bytes
    #[arg(long, default_value = "shm", value_parser = one_of(&Transport::ALL))]
    pub transport: Transport,
    /// Decides the programs' `choose`
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Args)]
pub struct Profiles {
    /// A built-in profile or a file
    #[arg(value_name = "NAME|FILE")]
    pub name: Option<String>,
    /// Show every key's value, with `extends` and the defaults filled in
    #[arg(long, requires = "name")]
    pub resolved: bool,
}

#[derive(Args)]
pub struct Shared {
    /// Replace the scenario's whole profile
    #[arg(long, value_name = "NAME|FILE")]
    pub profile: Option<String>,
    /// Set params.X, profile.X or properties.X, or a bare X that names exactly one of them
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    pub set: Vec<(String, String)>,
    /// Succeed only if this property is violated; `none` overrides a scenario's own `expect`
    #[arg(long, value_name = "PROPERTY", ignore_case = true, value_parser = expectation())]
    pub expect: Option<Expected>,
    /// Try each of these values, for `profile` or a key of --set; several give every combination
    #[arg(long, value_name = "KEY=A,B,C", help_heading = "Many cases")]
    pub matrix: Vec<Axis>,
    /// Do only the Ith of N shares of the cases, of a sweep's seeds or of a program's runs; `rendez merge` combines them
    #[arg(long, value_name = "I/N", help_heading = "Many cases")]
    pub shard: Option<Shard>,
    /// Whether `shard` divides the seeds or the runs of each case, and not the cases.
    #[arg(skip)]
    pub shard_divides_case: bool,
    /// Print a line for each case, and a report only for those that fail
    #[arg(long, conflicts_with_all = ["json", "outcomes"], help_heading = "Many cases")]
    pub brief: bool,
    /// List the sources that each rank's receives matched
    #[arg(long, help_heading = "Output")]
    pub outcomes: bool,
    /// Show the counterexample, or the simulated run, packet by packet
    #[arg(long, help_heading = "Output")]
    pub packets: bool,
    /// Print one JSON object a line, one for each case
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "OUT", help_heading = "Output")]
    pub junit: Option<PathBuf>,
    /// Write the run, or a search's counterexample, as a trace; as JSON Lines if OUT ends in .jsonl
    #[arg(long, value_name = "OUT", help_heading = "Output")]
    pub trace: Option<PathBuf>,
    /// Save each violation's report, trace and page in this folder
    #[arg(long, value_name = "DIR", conflicts_with = "trace", help_heading = "Output")]
    pub artifacts: Option<PathBuf>,
    /// Threads for a search or a sweep [default: one for each core]
    #[arg(long, value_name = "N", help_heading = "Budgets", value_parser = clap::value_parser!(u16).range(..=1024))]
    pub threads: Option<u16>,
    /// Stop a search after so many states, or a simulated run after so many events
    #[arg(long, value_name = "N", help_heading = "Budgets", value_parser = count)]
    pub max_states: Option<u64>,
    /// Stop each case after so much real time, such as 90s or 5min
    #[arg(long, value_name = "T", help_heading = "Budgets", value_parser = time)]
    pub max_time: Option<Duration>,
    /// Stop a search or a simulation at so much memory, such as 4GiB [default: three quarters of what is free]
    #[arg(long, value_name = "SIZE", help_heading = "Budgets", value_parser = memory)]
    pub max_memory: Option<u64>,
}

impl Shared {
    /// The ranks of a real job are this command again, and each must come to the same case.
    pub fn refuse_many(&self) -> Result<(), InputError> {
        if self.matrix.is_empty() && self.shard.is_none() {
            return Ok(());
        }
        Err(InputError::new("real processes run one case, so --matrix and --shard do not apply"))
    }
}

/// The value of `--expect`: a property, or none.
#[derive(Clone, Copy)]
pub struct Expected(pub Option<Property>);

fn expectation() -> impl TypedValueParser<Value = Expected> {
    let properties = Property::ALL.iter().map(|property| PossibleValue::new(property.to_string()));
    PossibleValuesParser::new(properties.chain([PossibleValue::new("none").alias("holds")]))
        .try_map(|name| Property::expected(&name).map(Expected))
}

/// Accepts the values by the names that they display as, and shows those in the help.
pub fn one_of<T: Copy + Display + Send + Sync>(all: &'static [T]) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.iter().map(T::to_string)).map(|name| {
        *all.iter().find(|value| value.to_string() == name).expect("clap allows only these names")
    })
}

pub fn setting(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("write KEY=VALUE")
}

fn count(text: &str) -> Result<u64, String> {
    match units::parse_integer(text).map_err(|error| error.to_string())? {
        count @ 1.. => Ok(count as u64),
        _ => Err("it must be at least 1".into()),
    }
}

/// A bare number is bytes. A small one was meant otherwise, but Slurm would read megabytes and `ulimit` kilobytes.
fn memory(text: &str) -> Result<u64, String> {
    let bytes = units::parse_size(text).map_err(|error| error.to_string())?;
    match units::parse_integer(text) {
        Ok(number) if bytes < 1 << 20 => {
            Err(format!("a bare number is bytes; add a unit, as in {number}MiB"))
        }
        _ => Ok(bytes),
    }
}

/// A bare number is seconds here: nobody means a budget in nanoseconds.
pub fn time(text: &str) -> Result<Duration, units::UnitError> {
    let unit = if text.trim_end().ends_with(|c: char| c.is_ascii_digit()) { "s" } else { "" };
    units::parse_time(&format!("{text}{unit}")).map(Duration::from_nanos)
}
