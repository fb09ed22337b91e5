//! `rendez run -n N -- PROGRAM` and `rendez cc`.

use super::{args, output, profiles};
use clap::Args;
use rendez::model::shell;
use rendez::transports::{Job, JobError};
use rendez::{InputError, mpi};
use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;

/// The options of `run` that need the monitor, which a program runs without.
pub const ONLY_FOR_SCENARIOS: [&str; 10] =
    ["artifacts", "seed", "expect", "outcomes", "json", "junit", "trace", "matrix", "shard", "brief"];

/// A compiled program and how many ranks it has.
#[derive(Args)]
pub struct RunProgramArgs {
    /// How many ranks the program has
    #[arg(short = 'n', long, value_name = "N", requires = "command", value_parser = clap::value_parser!(u32).range(1..))]
    pub ranks: Option<u32>,
    /// Run the program on this build of the MPI library, which has protocols of your own
    #[arg(long, value_name = "FILE", requires = "command")]
    pub library: Option<PathBuf>,
    /// When the program ends, print each rank's shared memory and time to start on standard error
    #[arg(long, requires = "command")]
    pub shared_memory: bool,
    /// A compiled MPI program and its arguments
    #[arg(last = true, value_name = "PROGRAM", requires = "ranks")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Cc {
    /// The compiler, such as clang or g++
    #[arg(long, value_name = "COMMAND", default_value = "cc")]
    compiler: OsString,
    /// Print the compiler's command, and do not run it
    #[arg(long)]
    show: bool,
    /// Install an MPI in this folder: mpicc, mpiexec, the header, the library and pkg-config's files
    #[arg(long, value_name = "DIR", exclusive = true)]
    install: Option<PathBuf>,
    /// The compiler's arguments
    #[arg(value_name = "ARG", trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn cc(args: &Cc) -> Result<u8, InputError> {
    if let Some(folder) = &args.install {
        return mpi::install_with_wrappers(folder, &this_program()?).map(|()| 0);
    }
    let mut command = mpi::compiler(&args.compiler, &args.arguments)?;
    if !args.show {
        return Err(InputError::new(format!("cannot start {}: {}", args.compiler.display(), command.exec())));
    }
    let line = shell::join([command.get_program()].into_iter().chain(command.get_args()));
    output::print(&(line + "\n")).map(|()| 0)
}

/// The file of the running command.
pub fn this_program() -> Result<PathBuf, InputError> {
    std::env::current_exe().map_err(|error| InputError::new(format!("cannot find this program: {error}")))
}

/// How a program's real run ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// With this status, as a shell would give it.
    Status(u8),
    /// Every rank succeeded, and none had called `MPI_Init`.
    WithoutMpi,
}

impl Ending {
    pub fn status(self) -> u8 {
        if let Ending::Status(status) = self { status } else { 0 }
    }
}

/// Runs the program, and gives the job's status.
pub fn run(args: &args::Run, ranks: u32) -> Result<u8, InputError> {
    let ending = run_job(args, ranks)?;
    if ending == Ending::WithoutMpi {
        let program = args.program.command[0].display();
        let advice = "if it is an MPI program it has used another MPI, so rebuild it with `rendez cc`";
        output::warning(format_args!("{program} never called Rendez's MPI_Init; {advice}"));
    }
    Ok(ending.status())
}

/// Runs the program, and says why it failed if it did.
pub fn run_job(args: &args::Run, ranks: u32) -> Result<Ending, InputError> {
    let (program, arguments) = args.program.command.split_first().expect("-n requires a program");
    if Job::reports_here() {
        super::warn_of_search_options("`run`", &args.shared);
    }
    let job = Job {
        command: Some(match &args.program.library {
            Some(library) => mpi::command_on(library, program, arguments)?,
            None => mpi::command(program, arguments)?,
        }),
        max_time: args.shared.max_time,
        // A rank's threads would inherit its one processor, and leave the spare ones idle.
        bind: std::thread::available_parallelism().is_ok_and(|processors| processors.get() == ranks as usize),
        ..Job::new(profiles::configured(
            args.shared.profile.as_deref().unwrap_or("native"),
            &args.shared.set,
        )?)
        .on(args.transport)
    };
    let error = match job.run_program(ranks) {
        Ok(footprints) => {
            if args.program.shared_memory {
                output::to_stderr(&rendez::shared_memory_table(&footprints, |_| None));
            }
            return Ok(Ending::Status(0));
        }
        Err(JobError::Unjoined) => return Ok(Ending::WithoutMpi),
        // The rank has said why.
        Err(JobError::Aborted { code, .. }) => {
            return Ok(Ending::Status(if code as u8 == 0 && code != 0 { 1 } else { code as u8 }));
        }
        Err(error) => error,
    };
    let status = match error {
        JobError::Died { status: Some(status), .. } => {
            status.code().or(status.signal().map(|signal| 128 + signal))
        }
        JobError::Interrupted { signal } => Some(128 + signal),
        JobError::Environment(_) | JobError::Failed { .. } => Some(2),
        JobError::OutOfTime => Some(3),
        _ => None,
    };
    match (error, status) {
        (JobError::Died { rank, .. }, Some(0)) => {
            output::error(format_args!("rank {rank} exited without calling MPI_Finalize"));
        }
        (error, _) => output::error(error),
    }
    Ok(Ending::Status(status.map_or(1, |status| status.max(1) as u8)))
}
