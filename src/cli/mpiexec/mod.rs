//! `rendez mpiexec`: a launcher for test suites, which checks or simulates each job and then runs it.
//!
//! A search changes no file and prints nothing of the program's, but a suite may compare a test's output or go on
//! with its files. So a job that passes is also run for real, and the suite sees that run.

mod flags;
mod input;
mod mode;
mod ranks;

use super::args::{Command, Shared};
use super::batch::Status;
use super::mpi::{self, Ending};
use super::output;
use clap::Args;
use flags::{Launch, Request};
use mode::Mode;
use rendez::{InputError, Property, Report};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use signal_hook::{consts::SIGINT, flag};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, io, process};

const HELP: &str = "\
Usage: mpiexec [FLAG…] PROGRAM [ARG…] [: FLAG… PROGRAM [ARG…]]…

  -n, -np N                         How many ranks run the program
  -wdir DIR                         Their working directory
  -env, -genv NAME VALUE            A variable for them, or for all ranks
  -x NAME=VALUE                     The same
  --timeout SECONDS                 End the real run after so long

Flags of MPICH and Open MPI that place ranks, tune the library or label output are ignored.

RENDEZ_MPIEXEC is `check` (the default), `sim` or `run`, with that command's options. A job that is checked or
simulated without a violation is then run. With --allow-incomplete there, so is one whose search is incomplete.
";

/// Settings with which MPICH and Open MPI refuse to start. A program that had one of them linked in would otherwise
/// run as separate jobs of one rank, unchecked, and succeed.
const AGAINST_OTHER_LIBRARIES: [(&str, &str); 2] =
    [("MPIR_CVAR_NOLOCAL", "not-under-rendez-mpiexec"), ("OMPI_MCA_pml", "not-under-rendez-mpiexec")];

#[derive(Args)]
#[command(disable_help_flag = true, long_about = HELP)]
pub struct Mpiexec {
    /// The flags of MPICH's or Open MPI's launcher, the program and its arguments
    #[arg(value_name = "ARG", trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn main(args: &Mpiexec) -> Result<u8, InputError> {
    let mut launch = match Request::parse(&args.arguments)? {
        Request::Launch(launch) => launch,
        Request::Help => return output::print(HELP).map(|()| 0),
        Request::Version => {
            return output::print(concat!("mpiexec (Rendez) ", env!("CARGO_PKG_VERSION"), "\n")).map(|()| 0);
        }
    };
    let mode = Mode::from_environment()?;
    adopt_surroundings(&mut launch, &mode)?;
    if launch.names_other_hosts {
        output::warning("Rendez's mpiexec starts every rank on this machine, whatever hosts are named");
    }
    if mode.is_real() {
        return run(&launch, &mode).map(Ending::status);
    }
    let input = input::copy().map_err(unreadable_input)?;
    let trial = check_or_simulate(&launch, &mode, input.as_ref().map(|file| file.path()))?;
    if trial.status == Status::Success || trial.status == Status::Incomplete && mode.allows_incomplete {
        output::to_stderr(&trial.text);
        drop(input);
        return run(&launch, &Mode::real()).map(Ending::status);
    }
    // A test may be meant to fail, ask to be skipped by its status, or be no MPI program. Its real run shows that.
    let ending = trial.may_be_intended.then(|| run(&launch, &Mode::real())).transpose()?;
    if let Some(ending) = ending.filter(|&it| it != Ending::Status(0) && trial.status == Status::Error) {
        return Ok(ending.status());
    }
    output::to_stderr(&trial.text);
    // The command that repeats the failure names this file.
    let _ = input.map(tempfile::NamedTempFile::keep);
    match ending {
        Some(Ending::Status(status @ 1..)) => Ok(status),
        _ => fail_whatever_the_suite_expects(),
    }
}

/// Aborts. CTest ignores the status of a test with `PASS_REGULAR_EXPRESSION` and inverts that of one with
/// `WILL_FAIL`, but fails any test that a signal ends.
fn fail_whatever_the_suite_expects() -> ! {
    // At worst there is a core file.
    let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
    process::abort()
}

fn unreadable_input(error: io::Error) -> InputError {
    InputError::new(format!("cannot keep a copy of the standard input: {error}"))
}

/// Gives this process the variables, the input and the folder that its ranks are to inherit. To change the first
/// two it starts itself again, and then finds them as they should be.
fn adopt_surroundings(launch: &mut Launch, mode: &Mode) -> Result<(), InputError> {
    let given = launch.variables.iter().map(|variable| (&*variable.name, &*variable.value));
    let guards = AGAINST_OTHER_LIBRARIES.map(|(name, value)| (OsStr::new(name), OsStr::new(value)));
    let variables: BTreeMap<&OsStr, &OsStr> = given.chain(guards).collect();
    if variables.contains_key(OsStr::new("")) {
        return Err(InputError::new("a variable for the ranks has no name"));
    }
    let input = if mode.is_real() { None } else { input::drain_into_file().map_err(unreadable_input)? };
    if input.is_some() || variables.iter().any(|(name, value)| env::var_os(name).as_deref() != Some(value)) {
        let mut again = process::Command::new(mpi::this_program()?);
        again.args(env::args_os().skip(1)).envs(variables);
        again.stdin(input.map_or_else(process::Stdio::inherit, Into::into));
        return Err(InputError::new(format!("cannot start this command again: {}", again.exec())));
    }
    let only = launch.applications.split_first_mut().filter(|(_, others)| others.is_empty());
    let Some(folder) = only.and_then(|(only, _)| only.directory.take()) else { return Ok(()) };
    env::set_current_dir(&folder)
        .map_err(|error| InputError::new(format!("cannot work in {}: {error}", folder.display())))
}

fn run(launch: &Launch, mode: &Mode) -> Result<Ending, InputError> {
    let program = ranks::command(launch)?;
    let Command::Run(mut args) = mode.command(launch.ranks(), &program)? else {
        unreachable!("the mode is `run`")
    };
    let timeout = launch.timeout.map(|seconds| Duration::from_secs(seconds.into()));
    args.shared.max_time = args.shared.max_time.into_iter().chain(timeout).min();
    let ending = mpi::run_job(&args, launch.ranks())?;
    if ending == Ending::WithoutMpi {
        let program = launch.applications[0].command[0].display();
        output::warning(format_args!("{program} never called Rendez's MPI_Init, so nothing was checked"));
    }
    Ok(ending)
}

/// How a check or a simulation came out.
struct Trial {
    status: Status,
    /// What it would have printed.
    text: String,
    /// Whether nothing was found but that the program aborts, exits with a failure, or does not get to use MPI.
    may_be_intended: bool,
}

fn check_or_simulate(launch: &Launch, mode: &Mode, input: Option<&Path>) -> Result<Trial, InputError> {
    let command = mode.command(launch.ranks(), &ranks::command(launch)?)?;
    let interrupted = Arc::new(AtomicBool::new(false));
    let uncaught = |error| InputError::new(format!("cannot catch Ctrl-C: {error}"));
    flag::register(SIGINT, interrupted.clone()).map_err(uncaught)?;
    let (has_other_findings, mut artifacts) = (Cell::new(false), None);
    let inspect = |report: &Report| {
        let is_other = report.findings().iter().any(|finding| finding.property != Property::Assertion);
        has_other_findings.set(has_other_findings.get() || is_other);
    };
    let (status, text) = output::hold(|| match command {
        Command::Check(mut args) => {
            artifacts = set_artifacts_apart(&mut args.shared, launch);
            args.compiled.standard_input.input = input.map(Path::to_owned);
            super::check(args, &inspect)
        }
        Command::Sim(mut args) => {
            artifacts = set_artifacts_apart(&mut args.shared, launch);
            args.compiled.standard_input.input = input.map(Path::to_owned);
            super::sim(args, &inspect)
        }
        _ => unreachable!("the mode is `check` or `sim`"),
    });
    // Only an empty folder is removed.
    let _ = artifacts.map(std::fs::remove_dir);
    if interrupted.swap(true, Ordering::Relaxed) {
        output::to_stderr(&text);
        return Err(InputError::new("the job was interrupted"));
    }
    flag::register_conditional_default(SIGINT, interrupted).map_err(uncaught)?;
    let status = status?;
    let may_be_intended = matches!(status, Status::Failed | Status::Error) && !has_other_findings.get();
    Ok(Trial { status, text, may_be_intended })
}

/// Gives this job a folder of its own under `--artifacts`, since all the jobs of a suite share that option.
fn set_artifacts_apart(shared: &mut Shared, launch: &Launch) -> Option<PathBuf> {
    let name = Path::new(&launch.applications[0].command[0]).file_name().unwrap_or_default();
    let checksum = crc32fast::hash(format!("{:?} {launch:?}", env::current_dir()).as_bytes());
    shared.artifacts.as_mut()?.push(format!("{}-{checksum:08x}", name.display()));
    shared.artifacts.clone()
}
