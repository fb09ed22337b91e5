//! The command line that repeats a failure.

use super::matrix::{self, Point};
use super::{args, batch::Batch};
use rendez::checker::sim::Schedule;
use rendez::{Figures, Report};

pub fn check_flags(args: &args::Check) -> Vec<String> {
    let flags = [("--no-reduce", args.no_reduce), ("--doubt-engine", args.doubt_engine)];
    flags.into_iter().filter(|&(_, given)| given).map(|(flag, _)| flag.into()).collect()
}

/// A run that is cut short may end in another way, so the limit is part of it.
pub fn sim_flags(args: &args::Sim) -> Vec<String> {
    args.shared.max_states.iter().flat_map(|most| ["--max-states".into(), most.to_string()]).collect()
}

pub fn run_flags(args: &args::Run) -> Vec<String> {
    let seed = (args.seed != 0).then(|| ["--seed".into(), args.seed.to_string()]);
    ["--transport".into(), args.transport.to_string()].into_iter().chain(seed.into_iter().flatten()).collect()
}

pub fn command(batch: &Batch<'_>, report: &Report, point: &Point) -> String {
    let (flags, program) = batch.flags.split_at(batch.flags.iter().take_while(|flag| *flag != "--").count());
    let mut words = vec!["rendez".into(), batch.command.into()];
    // A program takes the place of the file, unless the file is its trace.
    words.extend((program.is_empty() || batch.command == "replay").then(|| path(&report.file)));
    let profile = point.get(matrix::PROFILE).or(batch.shared.profile.as_ref());
    words.extend(profile.iter().flat_map(|profile| ["--profile".into(), path(profile)]));
    let own = point.iter().filter(|(key, _)| *key != matrix::PROFILE);
    let settings = batch.shared.set.iter().map(|(key, value)| (key, value)).chain(own);
    words.extend(settings.flat_map(|(key, value)| ["--set".into(), format!("{key}={value}")]));
    words.extend_from_slice(flags);
    if let Figures::Sim { seed, schedule, .. } = report.figures {
        words.extend(["--seed".into(), seed.to_string()]);
        if schedule != Schedule::Timed {
            words.extend(["--schedule".into(), schedule.to_string()]);
        }
    }
    rendez::model::shell::join(words.iter().chain(program))
}

/// A path that cannot be taken for an option.
fn path(path: &str) -> String {
    format!("{}{path}", if path.starts_with('-') { "./" } else { "" })
}
