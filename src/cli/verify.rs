//! `rendez verify`: a profile's protocols under every program.

use super::args::Shared;
use super::batch::{self, Batch, Status};
use super::destination::{self, Destination};
use super::format::Format;
use super::progress::ProgressLine;
use super::{catch_interrupt, warn_unused};
use clap::{Args, value_parser};
use rendez::checker::verify::{OUTSTANDING_MAX, RANKS_MAX, SEARCH_NAMES};
use rendez::model::units::parse_size;
use rendez::{Case, CheckOptions, Figures, InputError, VerifyOptions};
use std::path::PathBuf;

#[derive(Args)]
#[command(
    mut_arg("profile", |arg| arg.help("The profile to verify [default: portable]")),
    mut_arg("set", |arg| arg.help("Set a key of the profile")),
    mut_arg("outcomes", |arg| arg.hide(true))
)]
pub struct Verify {
    /// The most messages, and the most receives, that are outstanding at once
    #[arg(long, value_name = "K", default_value_t = VerifyOptions::default().outstanding)]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(OUTSTANDING_MAX)))]
    outstanding: u32,
    /// Search N ranks that all send to each other, in place of a pair and the rest of the world
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(2..=i64::from(RANKS_MAX)))]
    ranks: Option<u32>,
    /// Make only these searches
    #[arg(long, value_name = "SEARCH", value_delimiter = ',', value_parser = SEARCH_NAMES, conflicts_with = "ranks")]
    only: Vec<String>,
    /// Also send messages of this size, for a protocol with limits of its own
    #[arg(long, value_name = "SIZE", value_delimiter = ',', value_parser = parse_size)]
    size: Vec<u64>,
    /// Keep the profile's limits as they are, though the search may then not end
    #[arg(long)]
    no_scale: bool,
    /// List the protocol steps that were never reached
    #[arg(long)]
    coverage: bool,
    /// Write a counterexample's scenario
    #[arg(long, value_name = "OUT", conflicts_with = "matrix", help_heading = "Output")]
    scenario: Option<PathBuf>,
    #[command(flatten)]
    shared: Shared,
}

impl Verify {
    /// The arguments that are needed to repeat a failure.
    fn flags(&self) -> Vec<String> {
        let outstanding =
            Some(self.outstanding).filter(|&given| given != VerifyOptions::default().outstanding);
        let counts = [("--outstanding", outstanding), ("--ranks", self.ranks)];
        let counts = counts.into_iter().filter_map(|(flag, count)| Some((flag, u64::from(count?))));
        let values = counts.chain(self.size.iter().map(|&size| ("--size", size)));
        let words = values.flat_map(|(flag, value)| [flag.into(), value.to_string()]);
        let only = self.only.iter().flat_map(|name| ["--only".into(), name.clone()]);
        words.chain(only).chain(self.no_scale.then(|| "--no-scale".into())).collect()
    }
}

pub fn main(args: &Verify) -> Result<Status, InputError> {
    let (shared, line) = (&args.shared, ProgressLine::on_terminal());
    warn_unused("`verify`", &[("--outcomes", shared.outcomes)]);
    let options = VerifyOptions {
        outstanding: args.outstanding,
        ranks: args.ranks,
        only: args.only.clone(),
        sizes: args.size.clone(),
        scale_limits: !args.no_scale,
        search: CheckOptions {
            threads: shared.threads.unwrap_or(0).into(),
            max_states: shared.max_states,
            max_time: shared.max_time,
            max_memory: shared.max_memory,
            interrupt: Some(catch_interrupt()?),
            progress: line.map(ProgressLine::watcher),
            ..CheckOptions::default()
        },
    };
    destination::ensure_distinct(args.scenario.as_deref(), shared.trace.iter().chain(&shared.junit))?;
    let saved =
        args.scenario.as_deref().map(|path| Destination::new(path, Format::Counterexample)).transpose()?;
    let varies = shared.matrix.iter().any(|axis| axis.key == super::matrix::PROFILE);
    let name = shared.profile.as_deref().unwrap_or("portable");
    let case = Case::of_profile(name).map(|case| batch::configured(case, shared));
    let batch =
        Batch { command: "verify", shared, coverage: args.coverage, flags: args.flags(), program: &[] };
    batch.try_case(case, PathBuf::from(if varies { "verify" } else { name }), |case| {
        let report = case.verify_with(&options);
        line.inspect(|line| line.clear());
        let report = report?;
        if let (Some(saved), Figures::Verify { scenario: Some(scenario), .. }) = (&saved, &report.figures) {
            saved.write(scenario.as_bytes())?;
        }
        Ok(report)
    })
}
