//! `rendez bench`: times this machine's transports through the engine and the applications' interface.

mod fit;
mod hardware;
mod measure;
mod mechanism;
mod plan;
mod show;

use super::format::Format;
use super::{destination::Destination, output};
use clap::ValueEnum;
use hardware::Floor;
use mechanism::Mechanism;
use plan::{Cache, Figure, Metric, Plan, Row, Sample};
use rendez::model::units;
use rendez::transports::shm::{Placement, Support};
use rendez::transports::{Job, Transport};
use rendez::{InputError, Profile};
use serde::Serialize;
use std::fmt::{self, Display};
use std::path::PathBuf;
use std::process::Command;

/// Set, to a plan, in the processes that are a benchmark's ranks.
const PLAN: &str = "RENDEZ_BENCH_PLAN";

#[derive(clap::Args)]
pub struct Args {
    /// What carries the bytes [default: each that this machine has]
    #[arg(long, value_delimiter = ',', value_parser = super::args::one_of(&Transport::ALL))]
    transport: Vec<Transport>,
    /// How long messages move [default: several for each transport]
    #[arg(long, value_delimiter = ',')]
    mechanism: Vec<Mechanism>,
    /// What to measure [default: all]
    #[arg(long, value_delimiter = ',', conflicts_with_all = ["sweep", "cache"])]
    metric: Vec<Metric>,
    /// Measure at these message sizes, or queue depths, and not at the usual ones
    #[arg(long, value_delimiter = ',', conflicts_with = "sweep", value_parser = size)]
    size: Vec<usize>,
    /// Measure latency at many sizes from 0 bytes to 64 MiB, odd and unaligned ones included
    #[arg(long)]
    sweep: bool,
    /// Write and read every byte of each message, as applications do, and not just its two ends
    #[arg(long)]
    touch: bool,
    /// Measure latency with the buffers put in this cache state before each round trip
    #[arg(long, value_name = "STATE")]
    cache: Option<Cache>,
    /// Put the shared-memory rings in the sender's memory, not the receiver's
    #[arg(long)]
    rings_at_sender: bool,
    /// The protocols and limits
    #[arg(long, value_name = "NAME|FILE", default_value = "native")]
    profile: String,
    /// Set a key of the profile
    #[arg(long, value_name = "KEY=VALUE", value_parser = super::args::setting)]
    set: Vec<(String, String)>,
    /// How many samples each figure is the median of
    #[arg(long, value_name = "N", default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..=1000))]
    samples: u32,
    /// Make each sample a twentieth as long
    #[arg(long)]
    quick: bool,
    /// Print one JSON object a line, one for each transport and mechanism
    #[arg(long, help_heading = "Output")]
    json: bool,
    /// Also draw the figures as SVG
    #[arg(long, value_name = "OUT", help_heading = "Output")]
    plot: Option<PathBuf>,
    /// Measure nothing else, but fit the profile's costs so that `sim` predicts `run` here, and write it
    #[arg(long, value_name = "OUT", help_heading = "Output")]
    #[arg(conflicts_with_all = ["mechanism", "metric", "size", "sweep", "touch", "cache", "rings_at_sender", "json", "plot"])]
    save_profile: Option<PathBuf>,
}

/// The figures of one mechanism on one transport.
#[derive(Serialize)]
struct Column {
    transport: Transport,
    mechanism: Mechanism,
    touch: bool,
    cache: Option<Cache>,
    figures: Vec<Figure>,
}

impl Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.transport, self.mechanism)
    }
}

fn size(text: &str) -> Result<usize, String> {
    let size = usize::try_from(units::parse_size(text).map_err(|error| error.to_string())?).ok();
    let too_large = || format!("it must be at most {}", units::format_size(Row::SIZE_MAX as u64));
    size.filter(|&size| size <= Row::SIZE_MAX).ok_or_else(too_large)
}

fn failed(error: impl Display) -> InputError {
    InputError::new(error.to_string())
}

pub fn main(args: &Args) -> Result<(), InputError> {
    if let Ok(plan) = std::env::var(PLAN) {
        // This process is one rank, so the call returns only if it cannot join the job.
        return run(&Job::new(Profile::default()), &serde_json::from_str(&plan).map_err(failed)?).map(drop);
    }
    let profile = super::profiles::configured(&args.profile, &args.set)?;
    if args.cache.is_some() && !hardware::CAN_EVICT {
        return Err(failed("--cache needs an x86-64 or AArch64 processor"));
    }
    if args.rings_at_sender && !args.transport.is_empty() && !args.transport.contains(&Transport::Shm) {
        return Err(failed("--rings-at-sender goes only with --transport shm"));
    }
    if cfg!(debug_assertions) {
        output::warning("this is a debug build, so its figures mean little");
    }
    if let Some(path) = &args.save_profile {
        let transports =
            if args.transport.is_empty() { &[Transport::Shm, Transport::Tcp] } else { &args.transport[..] };
        return fit::save(path, profile, transports, args.samples, args.sample_divisor() as u64);
    }
    let plot = args.plot.as_deref().map(|path| Destination::new(path, Format::Plot)).transpose()?;
    let mut columns = Vec::new();
    for (transport, mechanism) in args.combinations()? {
        let column = args.measure(&profile, transport, mechanism)?;
        if args.json {
            output::print(&(serde_json::to_string(&column).map_err(failed)? + "\n"))?;
        }
        columns.push(column);
    }
    if !args.json {
        output::print(&show::table(&columns, args.sweep))?;
    }
    plot.map_or(Ok(()), |plot| plot.write(show::plot(&columns).map_err(failed)?.as_bytes()))
}

/// Runs a plan, and returns rank 0's samples.
fn run(job: &Job, plan: &Plan) -> Result<Vec<Vec<Sample>>, InputError> {
    let rank = |world: &_| {
        measure::all(world, plan).unwrap_or_else(|error| {
            // Returning would leave the peer waiting, and be reported as its deadlock.
            output::error(error);
            std::process::exit(2)
        })
    };
    Ok(job.run(2, rank).map_err(failed)?.swap_remove(0))
}

/// A job whose ranks run `rendez bench` with a variable set.
fn job(profile: Profile, transport: Transport, variable: &str, value: &str) -> Result<Job, InputError> {
    let mut command = Command::new(std::env::current_exe().map_err(failed)?);
    command.arg("bench").env(variable, value);
    Ok(Job { command: Some(command), ..Job::new(profile).on(transport) })
}

impl Args {
    fn sample_divisor(&self) -> usize {
        if self.quick { 20 } else { 1 }
    }

    fn rows(&self) -> Result<Vec<Row>, InputError> {
        let metrics = match &self.metric[..] {
            _ if self.sweep => return Ok(Row::sweep()),
            [] if self.cache.is_some() || !self.size.is_empty() => &[Metric::Latency],
            [] => Metric::value_variants(),
            metrics => metrics,
        };
        let sizes = |metric: Metric| if self.size.is_empty() { metric.sizes() } else { &self.size[..] };
        let rows = |&metric| sizes(metric).iter().map(move |&size| Row::new(metric, size).map_err(failed));
        metrics.iter().flat_map(rows).collect()
    }

    /// What was asked for by name must be there; the rest is left out if it is not.
    fn combinations(&self) -> Result<Vec<(Transport, Mechanism)>, InputError> {
        let (support, rows) = (Support::probe(), self.rows()?);
        // UDP is there to carry a reliability layer, and is timed only when it is named.
        let present = [Transport::Shm, Transport::Tcp, Transport::Verbs]
            .into_iter()
            .filter(|&it| super::doctor::transport(it, &support).is_ok());
        let transports = if self.transport.is_empty() { present.collect() } else { self.transport.clone() };
        let mut combinations = Vec::new();
        for transport in transports {
            let named = !self.mechanism.is_empty();
            for &mechanism in if named { &self.mechanism[..] } else { Mechanism::usual(transport) } {
                match mechanism.available(transport, &support) {
                    Ok(()) if rows.iter().any(|row| mechanism.affects(row)) => {
                        combinations.push((transport, mechanism))
                    }
                    Ok(()) if named => {
                        return Err(failed(format!("{mechanism} moves none of these rows' messages")));
                    }
                    Ok(()) => {}
                    Err(why) if named => {
                        return Err(failed(format!("cannot time {transport} {mechanism}: {why}")));
                    }
                    Err(why) => output::warning(format!("{transport} {mechanism} is left out: {why}")),
                }
            }
        }
        if Job::may_span_hosts() && combinations.len() > 1 {
            return Err(failed("under mpiexec or srun, name one --transport and one --mechanism"));
        }
        Ok(combinations)
    }

    fn measure(
        &self,
        base: &Profile,
        transport: Transport,
        mechanism: Mechanism,
    ) -> Result<Column, InputError> {
        let floor = (!Job::may_span_hosts()).then(Floor::file).transpose();
        let floor = floor.map_err(|error| failed(format!("cannot write a temporary file: {error}")))?;
        let plan = Plan {
            rows: self.rows()?.into_iter().filter(|row| mechanism.affects(row)).collect(),
            samples: self.samples,
            sample_divisor: self.sample_divisor(),
            heap: mechanism.uses_heap(),
            touch: self.touch,
            cache: self.cache,
            floor: floor.as_ref().map(|floor| floor.path().into()),
        };
        let mut job =
            job(mechanism.profile(base), transport, PLAN, &serde_json::to_string(&plan).map_err(failed)?)?;
        job.links.shm.rings = if self.rings_at_sender { Placement::Sender } else { Placement::Receiver };
        let figures =
            plan.rows.iter().zip(run(&job, &plan)?).map(|(&row, samples)| Figure::new(row, samples));
        Ok(Column { transport, mechanism, touch: self.touch, cache: self.cache, figures: figures.collect() })
    }
}
