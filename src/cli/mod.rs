//! The command: it turns arguments into calls of the library, and reports into output and an exit status.

mod args;
mod artifacts;
mod batch;
mod bench;
mod destination;
mod doctor;
mod example;
mod export;
mod inputs;
mod junit;
mod manual;
mod matrix;
mod merge;
mod mpi;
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

use args::{Cli, Command, Shared};
use batch::{Batch, Status};
use clap::Parser;
use progress::ProgressLine;
use rendez::checker::{check, sim};
use rendez::transports::Job;
use rendez::{Case, InputError, RunOptions};
use signal_hook::{consts::SIGINT, flag};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, atomic::AtomicBool};

pub fn main() -> ExitCode {
    let status = match Cli::parse().command {
        Command::Check(args) => check(&args),
        Command::Sim(args) => sim(args),
        Command::Run(args) => match (&args.file, args.program.ranks) {
            (Some(_), Some(_)) => Err(program::ranks_without_program()),
            (Some(file), None) => run(&args, file),
            (None, ranks) => return own_status(mpi::run(&args, ranks.expect("a program requires -n"))),
        },
        Command::Cc(args) => return own_status(mpi::cc(&args)),
        Command::Record(args) => return own_status(record::go(&args)),
        Command::Export(args) => export::export(&args),
        Command::Import(args) => export::import(&args),
        Command::Replay(args) => replay::go(&args),
        Command::Report(args) => report::go(&args),
        Command::Bench(args) => bench::main(&args).map(|()| Status::Fine),
        Command::Doctor(args) => doctor::main(&args).map(|()| Status::Fine),
        Command::Profiles(args) => profiles::show(&args).map(|()| Status::Fine),
        Command::Example(args) => example::go(&args).map(|()| Status::Fine),
        Command::Merge(args) => merge::go(&args),
        Command::Schema(args) => schema::show(&args).map(|()| Status::Fine),
        Command::Man(args) => manual::man(&args).map(|()| Status::Fine),
        Command::Completions(args) => manual::completions(&args).map(|()| Status::Fine),
    };
    own_status(status.map(Status::code))
}

fn own_status(status: Result<u8, InputError>) -> ExitCode {
    ExitCode::from(status.unwrap_or_else(|error| {
        output::complain("error", error);
        Status::Error.code()
    }))
}

fn check(args: &args::Check) -> Result<Status, InputError> {
    let shared = &args.shared;
    let line = ProgressLine::on_terminal();
    let options = check::Options {
        reduce: !args.no_reduce,
        trust_after: check::Options::default().trust_after.filter(|_| !args.doubt_engine),
        outcomes: shared.outcomes,
        threads: shared.threads.unwrap_or(0).into(),
        max_states: shared.max_states,
        max_time: shared.max_time,
        max_memory: shared.max_memory,
        interrupt: Some(catch_interrupt()?),
        progress: line.map(ProgressLine::watcher),
        ..check::Options::default()
    };
    let batch = Batch { command: "check", shared, coverage: args.coverage, flags: repeat::check_flags(args) };
    args.compiled.go(batch, &args.files, |case: &Case| {
        let report = case.check_with(&options);
        line.inspect(|line| line.clear());
        report
    })
}

fn sim(mut args: args::Sim) -> Result<Status, InputError> {
    // With fewer runs than shards, some would have nothing to do for any case.
    let shard = args.shared.shard.filter(|shard| shard.count() <= args.runs);
    args.shared.shard_seeds = shard.is_some();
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
    let flags = repeat::sim_flags(args);
    let batch = Batch { command: "sim", shared, coverage: false, flags };
    args.compiled.go(batch, &args.files, |case| case.sim_with(&options))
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
    warn_unused_by_run(shared);
    inputs::rereadable(file)?;
    shared.profile.iter().map(Path::new).filter(|path| !path.is_dir()).try_for_each(inputs::rereadable)?;
    let flags = repeat::run_flags(args);
    let batch = Batch { command: "run", shared, coverage: false, flags };
    batch.go(std::slice::from_ref(file), |case| case.run_with(options))
}

fn warn_unused_by_run(Shared { threads, max_states, max_memory, .. }: &Shared) {
    let given = [
        ("--threads", threads.is_some()),
        ("--max-states", max_states.is_some()),
        ("--max-memory", max_memory.is_some()),
    ];
    warn_unused("run", &given);
}

/// The commands share their options, so that a script can pass one list to each.
fn warn_unused(command: &str, options: &[(&str, bool)]) {
    for (option, _) in options.iter().filter(|(_, given)| *given) {
        output::complain("warning", format_args!("{option} has no effect on `{command}`"));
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
