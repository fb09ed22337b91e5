//! The command: it turns arguments into calls of the library, and reports into output and an exit status.

mod args;
mod artifacts;
mod batch;
mod bench;
mod conform;
mod coverage;
mod destination;
mod doctor;
mod example;
mod export;
mod figures;
mod format;
mod inputs;
mod installed;
mod junit;
mod manual;
mod matrix;
mod merge;
mod mpi;
mod mpicc;
mod mpiexec;
mod output;
mod profiles;
mod program;
mod progress;
mod record;
mod repeat;
mod replay;
mod report;
mod results;
mod schema;
mod standard_input;
mod verify;

use args::{Cli, Command, Shared};
use batch::{Batch, Status};
use progress::ProgressLine;
use rendez::checker::{check, sim};
use rendez::transports::Job;
use rendez::{Case, InputError, Report, RunOptions, Verdict};
use signal_hook::consts::{SIGINT, SIGXFSZ};
use signal_hook::flag;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, atomic::AtomicBool};

/// `refused` is why a protocol of the program's own could not be registered.
pub fn main(refused: Option<InputError>, has_plug_ins: bool) -> ExitCode {
    if let Some(error) = refused {
        return exit_code(Err(error));
    } else if has_plug_ins {
        repeat::name_this_program();
    }
    // With a handler, a write past `ulimit -f` is an error that can be cleaned up after, and not a death.
    let _ = flag::register(SIGXFSZ, Arc::default());
    let status = match Cli::from_arguments().command {
        Command::Check(args) => check(args, &|_| {}),
        Command::Verify(args) => verify::main(&args),
        Command::Sim(args) => sim(args, &|_| {}),
        Command::Run(args) => match (&args.file, args.program.ranks) {
            (Some(file), Some(_)) => Err(program::without_program("-n", std::slice::from_ref(file))),
            (Some(file), None) => run(&args, file),
            (None, ranks) => return exit_code(mpi::run(&args, ranks.expect("a program requires -n"))),
        },
        Command::Cc(args) => return exit_code(mpi::cc(&args)),
        Command::Mpicc(args) => return exit_code(mpicc::main(&args)),
        Command::Mpiexec(args) => return exit_code(mpiexec::main(&args)),
        Command::Probe(args) => installed::probe(&args),
        Command::Stress(args) => installed::stress(&args),
        Command::Record(args) => return exit_code(record::main(&args)),
        Command::Export(args) => export::export(&args),
        Command::Import(args) => export::import(&args),
        Command::Replay(args) => replay::main(&args),
        Command::Report(args) => report::main(&args),
        Command::Bench(args) => bench::main(&args).map(|()| Status::Success),
        Command::Doctor(args) => doctor::main(&args).map(|()| Status::Success),
        Command::Conform(args) => conform::main(&args),
        Command::Profiles(args) => profiles::show(&args).map(|()| Status::Success),
        Command::Example(args) => example::main(&args).map(|()| Status::Success),
        Command::Merge(args) => merge::main(&args),
        Command::Schema(args) => schema::show(&args).map(|()| Status::Success),
        Command::Man(args) => manual::man(&args).map(|()| Status::Success),
        Command::Completions(args) => manual::completions(&args).map(|()| Status::Success),
    };
    exit_code(status.map(Status::code))
}

fn exit_code(status: Result<u8, InputError>) -> ExitCode {
    ExitCode::from(status.unwrap_or_else(|error| {
        output::error(error);
        Status::Error.code()
    }))
}

/// `inspect` is shown each report.
fn check(mut args: args::Check, inspect: &dyn Fn(&Report)) -> Result<Status, InputError> {
    let has_program = args.files.is_empty();
    let launched = Job::place_in_launch().filter(|_| has_program && args.shared.shard.is_none());
    let launched = launched.and_then(|(rank, count)| sim::Shard::new(u64::from(rank) + 1, count.into()));
    args.shared.shard = args.shared.shard.or(launched);
    let shard = args.shared.shard.filter(|_| has_program && args.shared.matrix.is_empty());
    args.shared.shard_divides_case = shard.is_some();
    let args = &args;
    let shared = &args.shared;
    let line = ProgressLine::on_terminal();
    let options = check::Options {
        reduce: !args.no_reduce,
        trust_after: check::Options::default().trust_after.filter(|_| !args.doubt_engine),
        outcomes: shared.outcomes,
        coverage: args.coverage,
        shard: shard.unwrap_or(sim::Shard::WHOLE),
        threads: shared.threads.unwrap_or(0).into(),
        max_states: shared.max_states,
        max_time: shared.max_time,
        max_memory: shared.max_memory,
        interrupt: Some(catch_interrupt()?),
        progress: line.map(ProgressLine::watcher),
        ..check::Options::default()
    };
    let batch = Batch {
        command: "check",
        shared,
        coverage: args.coverage,
        flags: repeat::check_flags(args),
        program: &[],
    };
    args.compiled.try_cases(batch, &args.files, |case: &Case| {
        let report = case.check_with(&options);
        line.inspect(|line| line.clear());
        let mut report = with_warnings(report?, args.deny_warnings);
        // Nobody asked this process for a share, so nobody may be going to merge it with the others.
        if launched.and(shard).is_some() && report.verdict == Verdict::Holds {
            report.verdict = Verdict::Passed;
        }
        inspect(&report);
        Ok(report)
    })
}

/// `inspect` is shown each report.
fn sim(mut args: args::Sim, inspect: &dyn Fn(&Report)) -> Result<Status, InputError> {
    // With fewer runs than shards, some would have nothing to do for any case.
    let shard = args.shared.shard.filter(|shard| shard.count() <= args.runs);
    args.shared.shard_divides_case = shard.is_some();
    let args = &args;
    let shared = &args.shared;
    let options = sim::Options {
        seed: args.seed,
        runs: args.runs,
        schedule: args.schedule,
        shard: shard.unwrap_or(sim::Shard::WHOLE),
        threads: shared.threads.unwrap_or(0).into(),
        outcomes: shared.outcomes,
        max_events: shared.max_states,
        max_memory: shared.max_memory,
        max_time: shared.max_time,
        interrupt: Some(catch_interrupt()?),
        ..sim::Options::default()
    };
    let has_one_run = args.runs == 1 && !args.files.is_empty();
    warn_unused("a single run", &[("--threads", has_one_run && shared.threads > Some(1))]);
    let flags = repeat::sim_flags(args);
    let batch = Batch { command: "sim", shared, coverage: false, flags, program: &[] };
    args.compiled.try_cases(batch, &args.files, |case| {
        let report = with_warnings(case.sim_with(&options)?, args.deny_warnings);
        inspect(&report);
        Ok(report)
    })
}

fn with_warnings(mut report: Report, are_denied: bool) -> Report {
    if are_denied {
        report.deny_warnings();
    }
    report
}

fn run(args: &args::Run, file: &PathBuf) -> Result<Status, InputError> {
    let shared = &args.shared;
    shared.refuse_many()?;
    let options = RunOptions {
        transport: args.transport,
        outcomes: shared.outcomes,
        max_time: shared.max_time,
        processes: true,
        seed: args.seed,
    };
    if !Job::reports_here() {
        // This process is one rank, so the call returns only if it cannot join the job.
        return batch::case(file, shared)?.run_with(options).map(|_| Status::Error);
    }
    warn_of_search_options("`run`", shared);
    inputs::ensure_plain_file(file)?;
    shared
        .profile
        .iter()
        .map(Path::new)
        .filter(|path| !path.is_dir())
        .try_for_each(inputs::ensure_plain_file)?;
    let flags = repeat::run_flags(args);
    let batch = Batch { command: "run", shared, coverage: false, flags, program: &[] };
    batch.try_files(std::slice::from_ref(file), |case| case.run_with(options))
}

fn warn_of_search_options(subject: &str, Shared { threads, max_states, max_memory, packets, .. }: &Shared) {
    let given = [
        ("--packets", *packets),
        ("--threads", threads.is_some()),
        ("--max-states", max_states.is_some()),
        ("--max-memory", max_memory.is_some()),
    ];
    warn_unused(subject, &given);
}

/// A budget that does not apply is only a warning, so that a script can pass one list to every command.
fn warn_unused(subject: &str, options: &[(&str, bool)]) {
    for (option, _) in options.iter().filter(|(_, given)| *given) {
        output::warning(format_args!("{option} has no effect on {subject}"));
    }
}

/// A flag that the first Ctrl-C sets. The second ends the process.
fn catch_interrupt() -> Result<Arc<AtomicBool>, InputError> {
    let interrupted = Arc::new(AtomicBool::new(false));
    flag::register_conditional_default(SIGINT, interrupted.clone())
        .and_then(|_| flag::register(SIGINT, interrupted.clone()))
        .map_err(|error| InputError::new(format!("cannot catch Ctrl-C: {error}")))?;
    Ok(interrupted)
}
