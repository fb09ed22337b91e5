//! The command line that repeats a failure.

use super::matrix::{self, Point};
use super::{args, batch::Batch};
use rendez::Figures;
use rendez::checker::sim::Schedule;
use rendez::model::shell;
use std::{ffi::OsString, path::Path, sync::OnceLock};

const DENY_WARNINGS: &str = "--deny-warnings";

/// This program as it was started, if `rendez` itself could not repeat what it does.
static PROGRAM: OnceLock<Option<OsString>> = OnceLock::new();

/// Makes every command start with this program, which has protocols that `rendez` lacks.
pub fn name_this_program() {
    PROGRAM.get_or_init(|| std::env::args_os().next());
}

pub fn check_flags(args: &args::Check) -> Vec<String> {
    let flags = [
        ("--no-reduce", args.no_reduce),
        ("--doubt-engine", args.doubt_engine),
        (DENY_WARNINGS, args.deny_warnings),
    ];
    flags.into_iter().filter(|&(_, given)| given).map(|(flag, _)| flag.into()).collect()
}

/// A run that is cut short may end in another way, so the limit is part of it.
pub fn sim_flags(args: &args::Sim) -> Vec<String> {
    let limit = args.shared.max_states.iter().flat_map(|most| ["--max-states".into(), most.to_string()]);
    limit.chain(args.deny_warnings.then(|| DENY_WARNINGS.into())).collect()
}

pub fn run_flags(args: &args::Run) -> Vec<String> {
    let seed = (args.seed != 0).then(|| ["--seed".into(), args.seed.to_string()]);
    ["--transport".into(), args.transport.to_string()].into_iter().chain(seed.into_iter().flatten()).collect()
}

/// What decides a simulated run.
#[derive(Clone, Copy)]
pub struct SimulatedRun {
    seed: u64,
    schedule: Schedule,
}

impl SimulatedRun {
    pub fn of(figures: &Figures) -> Option<SimulatedRun> {
        if let Figures::Sim { seed, schedule, .. } = *figures {
            Some(SimulatedRun { seed, schedule })
        } else {
            None
        }
    }
}

/// The command that repeats a violation of the case in `file`. The options that are the violation's `own_flags` may
/// name another `run`.
pub fn command(
    batch: &Batch<'_>,
    file: &Path,
    run: Option<SimulatedRun>,
    point: &Point,
    own_flags: &[String],
) -> String {
    let program = PROGRAM.get().cloned().flatten().unwrap_or_else(|| "rendez".into());
    let mut words: Vec<OsString> = vec![program, batch.command.into()];
    // A program takes the place of the file, unless the file is its trace. `verify` has neither.
    if (batch.program.is_empty() && batch.command != "verify") || batch.command == "replay" {
        words.push(unlike_an_option(file));
    }
    if let Some(profile) = point.get(matrix::PROFILE).or(batch.shared.profile.as_ref()) {
        words.extend(["--profile".into(), unlike_an_option(profile.as_ref())]);
    }
    let own = point.iter().filter(|(key, _)| *key != matrix::PROFILE);
    let settings = batch.shared.set.iter().map(|(key, value)| (key, value)).chain(own);
    words.extend(settings.flat_map(|(key, value)| ["--set".into(), format!("{key}={value}").into()]));
    words.extend(batch.flags.iter().chain(own_flags).map(OsString::from));
    if let Some(SimulatedRun { seed, schedule }) = run
        && !own_flags.iter().any(|word| word == "--seed")
    {
        words.extend(["--seed".into(), seed.to_string().into()]);
        if schedule != Schedule::Timed {
            words.extend(["--schedule".into(), schedule.to_string().into()]);
        }
    }
    if !batch.program.is_empty() {
        words.push("--".into());
        words.extend_from_slice(batch.program);
    }
    shell::join(words)
}

pub fn unlike_an_option(path: &Path) -> OsString {
    match path.as_os_str().as_encoded_bytes() {
        [b'-', ..] => Path::new(".").join(path).into(),
        _ => path.into(),
    }
}
