//! `rendez bench`: times this machine's transports through the engine and the applications' interface.

mod compare;
pub mod fit;
mod hardware;
mod many_ranks;
mod measure;
mod mechanism;
mod plan;
mod show;

use super::format::Format;
use super::{destination::Destination, output};
use clap::ValueEnum;
use compare::Comparison;
use hardware::Floor;
use mechanism::{FORCED_ABOVE, Mechanism};
use plan::{Buffers, Cache, Figure, Metric, Plan, Row, Sample};
use rendez::model::units;
use rendez::protocols::Footprint;
use rendez::protocols::profile::RingsAt;
use rendez::transports::shm::Support;
use rendez::transports::{Job, LOCAL_RANKS_MAX, Transport, World};
use rendez::{InputError, Profile};
use serde::{Serialize, de::DeserializeOwned};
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
    /// Print one comparison of latencies
    #[arg(long, value_name = "WHAT", conflicts_with_all = ["metric", "sweep", "cache"])]
    compare: Option<Comparison>,
    /// With `--compare zero-copy`, simulate the profile's link between hosts and measure nothing
    #[arg(long, requires = "compare", conflicts_with_all = ["transport", "touch", "rings_at_sender"])]
    simulate: bool,
    /// Measure nothing else, but start so many ranks, and report their shared memory and time to start
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=i64::from(LOCAL_RANKS_MAX)))]
    #[arg(conflicts_with_all = [
        "transport", "mechanism", "metric", "size", "sweep", "touch", "cache", "compare", "rings_at_sender",
        "samples", "quick", "plot", "save_profile",
    ])]
    ranks: Option<u32>,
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
    #[arg(conflicts_with_all = ["mechanism", "metric", "size", "sweep", "touch", "cache", "compare", "rings_at_sender", "json", "plot"])]
    save_profile: Option<PathBuf>,
}

/// The figures of one mechanism on one transport.
#[derive(Serialize)]
struct Column {
    /// The transport's name, or `simulated`.
    transport: String,
    mechanism: Mechanism,
    touch: bool,
    #[serde(flatten)]
    buffers: Buffers,
    figures: Vec<Figure>,
    /// Each rank's, at the end.
    shared_memory: Vec<Footprint>,
}

impl Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.transport, self.mechanism)?;
        match self.buffers {
            Buffers { fresh: true, .. } => write!(f, ", fresh"),
            Buffers { cache, .. } => cache.map_or(Ok(()), |cache| write!(f, ", {cache}")),
        }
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
    many_ranks::run_if_rank()?;
    let mut profile = super::profiles::configured(&args.profile, &args.set)?;
    if (args.cache.is_some() || args.compare == Some(Comparison::Cache)) && !hardware::CAN_EVICT {
        return Err(failed("setting a cache state needs an x86-64 or AArch64 processor"));
    }
    if args.compare == Some(Comparison::ZeroCopy) && !args.mechanism.is_empty() {
        return Err(failed("--compare zero-copy picks its own mechanisms"));
    }
    if args.simulate && args.compare != Some(Comparison::ZeroCopy) {
        return Err(failed("--simulate goes only with --compare zero-copy: the simulator has no caches"));
    }
    if Job::may_span_hosts() && (args.compare.is_some() || args.ranks.is_some()) {
        return Err(failed(
            "--compare and --ranks start several jobs, so they cannot run under mpiexec or srun",
        ));
    }
    if args.rings_at_sender && !args.transport.is_empty() && !args.transport.contains(&Transport::Shm) {
        return Err(failed("--rings-at-sender goes only with --transport shm"));
    }
    if args.rings_at_sender {
        profile.shared_memory.rings_at = RingsAt::Sender;
    }
    if cfg!(debug_assertions) && !args.simulate {
        output::warning("this is a debug build, so its figures mean little");
    }
    if let Some(ranks) = args.ranks {
        return many_ranks::report(&profile, ranks, args.json);
    }
    if let Some(path) = &args.save_profile {
        let transports =
            if args.transport.is_empty() { &[Transport::Shm, Transport::Tcp] } else { &args.transport[..] };
        return fit::save(path, profile, transports, args.samples, args.sample_divisor() as u64);
    }
    let plot = args.plot.as_deref().map(|path| Destination::new(path, Format::Plot)).transpose()?;
    let mut columns = Vec::new();
    let states = args.compare.map_or(vec![Buffers { cache: args.cache, fresh: false }], Comparison::buffers);
    for (transport, mechanism) in args.combinations()? {
        for &buffers in &states {
            let column = match transport {
                Some(transport) => args.measure(&profile, transport, mechanism, buffers)?,
                None => compare::simulate(&profile, mechanism, buffers, &args.rows()?)?,
            };
            if args.json {
                print_json(&column)?;
            }
            columns.push(column);
        }
    }
    if !args.json {
        output::print(
            &args.compare.map_or_else(|| show::table(&columns, args.sweep), |it| it.table(&columns)),
        )?;
    }
    plot.map_or(Ok(()), |plot| plot.write(show::plot(&columns).map_err(failed)?.as_bytes()))
}

fn print_json(line: &impl Serialize) -> Result<(), InputError> {
    output::print(&(serde_json::to_string(line).map_err(failed)? + "\n"))
}

/// Runs `body` in each rank, and returns its results and the ranks' footprints.
fn run_ranks<T: Serialize + DeserializeOwned, E: Display>(
    job: &Job,
    ranks: u32,
    body: impl FnOnce(&World) -> Result<T, E>,
) -> Result<(Vec<T>, Vec<Footprint>), InputError> {
    let rank = |world: &World| match body(world) {
        Ok(result) => (result, world.footprint()),
        Err(error) => {
            // Returning would leave the peers waiting, and be reported as their deadlock.
            output::error(error);
            std::process::exit(2)
        }
    };
    Ok(job.run(ranks, rank).map_err(failed)?.into_iter().unzip())
}

/// Runs a plan, and returns rank 0's samples and both ranks' footprints.
fn run(job: &Job, plan: &Plan) -> Result<(Vec<Vec<Sample>>, Vec<Footprint>), InputError> {
    let (mut samples, footprints) = run_ranks(job, 2, |world| measure::all(world, plan))?;
    Ok((samples.swap_remove(0), footprints))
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
            [] if self.cache.is_some() || self.compare.is_some() || !self.size.is_empty() => {
                &[Metric::Latency]
            }
            [] => Metric::value_variants(),
            metrics => metrics,
        };
        let usual = |metric: Metric| self.compare.map_or(metric.sizes(), Comparison::sizes);
        let sizes = |metric| if self.size.is_empty() { usual(metric) } else { &self.size[..] };
        let rows = |&metric| sizes(metric).iter().map(move |&size| Row::new(metric, size).map_err(failed));
        metrics.iter().flat_map(rows).collect()
    }

    /// What was asked for by name must be there; the rest is left out if it is not. No transport is the simulator.
    fn combinations(&self) -> Result<Vec<(Option<Transport>, Mechanism)>, InputError> {
        let (support, rows) = (Support::probe(), self.rows()?);
        if let Some(comparison) = self.compare {
            if let Some(row) = rows.iter().find(|row| !Mechanism::Get.affects(row)) {
                let least = units::format_size(FORCED_ABOVE);
                return Err(failed(format!("--compare needs sizes above {least}, not {} bytes", row.size)));
            }
            if self.simulate {
                return Ok(comparison.mechanisms().iter().map(|&mechanism| (None, mechanism)).collect());
            }
        }
        // UDP is there to carry a reliability layer, and is timed only when it is named.
        let present = [Transport::Shm, Transport::Tcp, Transport::Verbs]
            .into_iter()
            .filter(|&it| it == Transport::Shm || self.compare != Some(Comparison::Cache))
            .filter(|&it| super::doctor::transport(it, &support).is_ok());
        let transports = if self.transport.is_empty() { present.collect() } else { self.transport.clone() };
        let mut combinations = Vec::new();
        for transport in transports {
            let named = !self.mechanism.is_empty();
            let usual = self.compare.map_or(Mechanism::usual(transport), Comparison::mechanisms);
            for &mechanism in if named { &self.mechanism[..] } else { usual } {
                match mechanism.available(transport, &support) {
                    Ok(()) if rows.iter().any(|row| mechanism.affects(row)) => {
                        combinations.push((Some(transport), mechanism))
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
        buffers: Buffers,
    ) -> Result<Column, InputError> {
        let floor = (!Job::may_span_hosts()).then(Floor::file).transpose();
        let floor = floor.map_err(|error| failed(format!("cannot write a temporary file: {error}")))?;
        let plan = Plan {
            rows: self.rows()?.into_iter().filter(|row| mechanism.affects(row)).collect(),
            samples: self.samples,
            sample_divisor: self.sample_divisor(),
            heap: mechanism.uses_heap(),
            touch: self.touch,
            buffers,
            floor: floor.as_ref().map(|floor| floor.path().into()),
        };
        let mut job =
            job(mechanism.profile(base), transport, PLAN, &serde_json::to_string(&plan).map_err(failed)?)?;
        job.links.shm.adapts = mechanism.forced().is_none();
        let (samples, shared_memory) = run(&job, &plan)?;
        let figures =
            plan.rows.iter().zip(samples).map(|(&row, samples)| Figure::new(row, samples)).collect();
        Ok(Column {
            transport: transport.to_string(),
            mechanism,
            touch: self.touch,
            buffers,
            figures,
            shared_memory,
        })
    }
}
