//! `rendez probe` and `rendez stress`: an MPI library that is installed here.

use super::args::Shared;
use super::batch::{self, Batch, Status};
use super::bench::fit;
use super::destination::{self, Destination};
use super::format::Format;
use super::results::fact;
use super::{catch_interrupt, output, warn_unused};
use clap::{Args, value_parser};
use rendez::protocols::profile::Distance;
use rendez::{Case, Figures, InputError, InstalledLibrary, ProbeOptions, ProbedProfile, StressOptions};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct LibraryArgs {
    /// The library's C compiler [default: $MPICC, or the one that goes with the launcher]
    #[arg(long, value_name = "CC")]
    mpicc: Option<OsString>,
    /// How many ranks to launch
    #[arg(short = 'n', long, value_name = "N", default_value_t = 4)]
    #[arg(value_parser = value_parser!(u32).range(2..=i64::from(rendez::LAUNCHED_RANKS_MAX)))]
    ranks: u32,
    /// Decides the programs
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The words that start a job, such as `mpirun --mca btl self,sm`, without -n and a program
    #[arg(last = true, required = true, value_name = "LAUNCHER")]
    launcher: Vec<OsString>,
}

impl LibraryArgs {
    fn library(&self) -> InstalledLibrary {
        InstalledLibrary { launcher: self.launcher.clone(), compiler: self.mpicc.clone(), ranks: self.ranks }
    }
}

#[derive(Args)]
pub struct Probe {
    /// The profile to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// How many random scenarios to run, and to compare with `check` under the profile
    #[arg(long, value_name = "N", default_value_t = ProbeOptions::default().scenarios)]
    scenarios: u32,
    /// Print what was found as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    library: LibraryArgs,
}

pub fn probe(args: &Probe) -> Result<Status, InputError> {
    let destination = Destination::new(&args.output, Format::ProbedProfile)?;
    let (scenarios, seed, interrupt) = (args.scenarios, args.library.seed, Some(catch_interrupt()?));
    let mut found =
        args.library.library().probe(&ProbeOptions { scenarios, seed, timed: fit::settings(), interrupt })?;
    fit_costs(&mut found)?;
    destination.write(found.text().as_bytes())?;
    for scenario in &found.faults {
        output::warning(format_args!("the library broke a rule of MPI's in this scenario\n{scenario}"));
    }
    if args.json {
        let mut json = serde_json::json!(found);
        (json["command"], json["file"]) = ("probe".into(), args.output.to_string_lossy().into());
        return output::print(&format!("{json}\n")).map(|()| Status::Success);
    }
    let mut text = format!("{}\n\n", found.library);
    text.extend(found.text().lines().skip(1).map(|line| format!("  {line}").trim_end().to_owned() + "\n"));
    text.extend(
        found
            .contradictions
            .iter()
            .map(|scenario| format!("\nThe measurements ruled this run out\n{scenario}")),
    );
    let compared = format!(
        "{} random scenarios, of which {} hung; the measurements ruled out {}",
        found.scenarios,
        found.hangs,
        found.contradictions.len()
    );
    let open: Vec<&str> = found.settings.iter().filter(|it| !it.measured).map(|it| it.key.as_str()).collect();
    text += &format!("\n{}{}", fact("compared", &compared), fact("open", &open.join(", ")));
    output::print(&(text + &fact("profile", &args.output.display().to_string()))).map(|()| Status::Success)
}

/// Adds each link's costs, fitted to its timings.
fn fit_costs(found: &mut ProbedProfile) -> Result<(), InputError> {
    for distance in [Distance::Local, Distance::Remote] {
        let timings = found.timings.iter().filter(|timing| timing.distance == distance);
        let points: Vec<_> = timings.map(|it| fit::Point::timed(it.size, it.window, it.round_ns)).collect();
        if points.is_empty() {
            found.assume(
                &format!("{distance}.latency"),
                "1us",
                "no two ranks so far apart had a processor each; every cost is `portable`'s.",
            );
            continue;
        }
        let profile = fit::fitted(found.profile()?, distance, &points)?;
        let errors =
            points.iter().map(|point| point.error(&profile, distance)).collect::<Result<Vec<f64>, _>>()?;
        let worst = errors.into_iter().map(f64::abs).fold(0.0, f64::max);
        let note =
            format!("Fitted to {} timings; `sim` is within {:.0}% of each.", points.len(), 100.0 * worst);
        let keys = fit::COST_KEYS.iter().map(|key| format!("{distance}.{key}"));
        for key in keys.chain((distance == Distance::Local).then(|| "call_time".into())) {
            found.measure(&key, profile.get(&key).expect("it is a key of every profile"), &note);
        }
    }
    Ok(())
}

#[derive(Args)]
#[command(
    mut_arg("profile", |arg| arg.help("The profile whose limits to aim at [default: those that are measured first]")),
    mut_arg("set", |arg| arg.help("Set a key of that profile, or max_bypass")),
    mut_arg("max_time", |arg| arg.help("How long to go on [default: 1min]")),
    mut_arg("artifacts", |arg| arg.help("The folder for a failure's files [default: this one]")),
    mut_args(|arg| {
        let unused = ["matrix", "shard", "outcomes", "packets", "trace", "threads", "max_states", "max_memory"];
        if unused.contains(&arg.get_id().as_str()) { arg.hide(true) } else { arg }
    })
)]
pub struct Stress {
    /// Stop after so many programs
    #[arg(long, value_name = "N")]
    programs: Option<u64>,
    #[command(flatten)]
    library: LibraryArgs,
    #[command(flatten)]
    shared: Shared,
}

impl Stress {
    /// The arguments that are needed to repeat a failure.
    fn flags(&self) -> Vec<String> {
        let LibraryArgs { mpicc, ranks, seed, .. } = &self.library;
        let time = self.shared.max_time.map(|time| ("--max-time", format!("{}ms", time.as_millis())));
        let mpicc = mpicc.as_ref().map(|name| ("--mpicc", name.to_string_lossy().into_owned()));
        let flags =
            [("-n", ranks.to_string()), ("--seed", seed.to_string())].into_iter().chain(time).chain(mpicc);
        flags.flat_map(|(flag, value)| [flag.into(), value]).collect()
    }
}

pub fn stress(args: &Stress) -> Result<Status, InputError> {
    let (shared, library) = (&args.shared, args.library.library());
    shared.refuse_many()?;
    super::warn_of_search_options("`stress`", shared);
    warn_unused("`stress`", &[("--outcomes", shared.outcomes), ("--trace", shared.trace.is_some())]);
    let defaults = StressOptions::default();
    let options = StressOptions {
        seed: args.library.seed,
        max_time: shared.max_time.unwrap_or(defaults.max_time),
        max_programs: args.programs.unwrap_or(defaults.max_programs),
        measures_limits: shared.profile.is_none(),
        interrupt: Some(catch_interrupt()?),
    };
    let folder = shared.artifacts.as_deref().unwrap_or(Path::new(""));
    destination::make_folder(folder)?;
    let paths = ["toml", "c"].map(|extension| folder.join(format!("stress-{}.{extension}", options.seed)));
    let files = [
        Destination::new(&paths[0], Format::StressScenario)?,
        Destination::new(&paths[1], Format::Reproducer)?,
    ];
    let case = Case::of_profile(shared.profile.as_deref().unwrap_or("portable"))
        .map(|it| batch::configured(it, shared));
    let batch =
        Batch { command: "stress", shared, coverage: false, flags: args.flags(), program: &library.launcher };
    let has_failed = std::cell::Cell::new(false);
    let status = batch.try_case(case, rendez::model::shell::join(&library.launcher).into(), |case| {
        let report = case.stress(&library, &options)?;
        if let Figures::Stress(figures) = &report.figures
            && let Some(failure) = &figures.failure
        {
            files[0].write(failure.scenario.as_bytes())?;
            files[1].write(failure.c_program.as_bytes())?;
            has_failed.set(true);
        }
        Ok(report)
    })?;
    if has_failed.get() && !shared.json {
        output::print(&fact("written", &format!("{} and {}", paths[0].display(), paths[1].display())))?;
    }
    Ok(status)
}
