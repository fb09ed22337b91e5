//! `rendez replay`.

use super::args::{Shared, one_of};
use super::batch::{self, Batch, Status};
use super::standard_input::StandardInput;
use super::{catch_interrupt, warn_unused};
use clap::Args;
use rendez::traces::Origin;
use rendez::transports::{Job, Transport};
use rendez::{Case, InputError, Program, Rank, ReplayOptions, RunOptions, SimOptions};
use std::{ffi::OsString, path::PathBuf};

#[derive(Args)]
#[command(mut_arg("input", |arg| arg.requires("program")))]
pub struct Replay {
    /// A trace
    #[arg(value_name = "TRACE")]
    pub file: PathBuf,
    /// Make its calls with real processes and real bytes
    #[arg(long, value_parser = one_of(&Transport::ALL))]
    pub transport: Option<Transport>,
    /// Give each wildcard the message that it took in the trace, even under other protocols
    #[arg(long)]
    pub force_matches: bool,
    #[command(flatten)]
    pub shared: Shared,
    /// Have this rank of the program wait in MPI_Init for a debugger
    #[arg(long, value_name = "RANK", requires = "program", conflicts_with_all = ["transport", "force_matches"])]
    pub debug: Option<u32>,
    #[command(flatten)]
    pub standard_input: StandardInput,
    /// The MPI program that made the trace, with its arguments, to be run through it
    #[arg(last = true, value_name = "PROGRAM", conflicts_with_all = ["transport", "force_matches"])]
    pub program: Vec<OsString>,
}

pub fn main(args: &Replay) -> Result<Status, InputError> {
    let Shared { outcomes, max_time, max_states, .. } = args.shared;
    let run = args.transport.map(|transport| RunOptions {
        transport,
        outcomes,
        max_time,
        processes: true,
        seed: 0,
    });
    run.map(|_| args.shared.refuse_many()).transpose()?;
    let interrupt = run.is_none().then(catch_interrupt).transpose()?;
    let max_memory = args.shared.max_memory;
    let sim = SimOptions {
        outcomes,
        max_time,
        max_memory,
        max_events: max_states,
        interrupt,
        ..SimOptions::default()
    };
    let options = ReplayOptions { run, sim, force_matches: args.force_matches };
    let case = rendez::open_trace(&args.file).and_then(|trace| {
        if args.force_matches && trace.header().origin == Origin::Simgrid {
            return Err(InputError::new(
                "a SimGrid trace records no matches, so --force-matches does not apply",
            ));
        }
        Case::of_trace(&trace)
    });
    let case = case.map(|case| batch::configured(case, &args.shared));
    if run.is_some() && !Job::reports_here() {
        // This process is one rank, so the call returns only if it cannot join the job.
        return case?.replay_with(&options).map(|_| Status::Error);
    }
    warn_unused(
        if run.is_some() { "`replay --transport`" } else { "`replay`" },
        &[
            ("--max-states", run.is_some() && max_states.is_some()),
            ("--threads", args.shared.threads.is_some()),
            ("--max-memory", run.is_some() && max_memory.is_some()),
        ],
    );
    let transport = args.transport.iter().flat_map(|transport| ["--transport".into(), transport.to_string()]);
    let mut flags: Vec<String> =
        transport.chain(args.force_matches.then(|| "--force-matches".into())).collect();
    let program = args.program.split_first().map(|(path, words)| {
        flags.extend(args.standard_input.flags());
        let mut program = Program { input: args.standard_input.file(), ..Program::new(0, path, words) };
        program.options.debug = args.debug.map(Rank);
        program
    });
    let batch =
        Batch { command: "replay", shared: &args.shared, coverage: false, flags, program: &args.program };
    batch.try_case(case, args.file.clone(), |case| match &program {
        Some(program) => case.replay_on(program, &options),
        None => case.replay_with(&options),
    })
}
