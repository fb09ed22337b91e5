//! `rendez check --doubt-engine` beside SPIN and Stateright, which search models written by hand. Like them, it assumes
//! nothing of the protocols.
//!
//! `cargo bench --bench checkers [-- NAME…]` prints the tables in about ten minutes, or only the rows with those names.
//! It needs `spin`, `cc` and `prlimit`.

mod contenders;
mod rows;

use contenders::{Run, rendez, spin, stateright};
use rows::{FEW_SENDERS, OWN, SHAPES, Shape, UNREDUCED};

/// A shape is timed at a size at which the better peer needs at least this long.
const PEER_SECONDS_MIN: f64 = 10.0;

const DOUBTING: &[&str] = &["--doubt-engine", "--max-time=60s"];

fn time(run: Option<Run>) -> String {
    run.map_or("-".into(), |run| {
        let stopped = if run.finished { "" } else { "stopped at " };
        format!("{stopped}{:.3} ({:.2})", run.seconds, run.cpu_seconds)
    })
}

fn unreduced(shape: &Shape) {
    let size = shape.sizes[0];
    println!("\nNo reduction, one thread: {}\n", shape.sized(size).join(" "));
    println!(
        "| checker | states | seconds (CPU) | million states a CPU second | bytes a state |\n|---|---|---|---|---|"
    );
    let runs = [
        ("SPIN", spin(shape, size, false)),
        ("Stateright", stateright(shape, size, false, 1)),
        ("Rendez", Some(rendez(shape, size, &["--no-reduce", "--threads=1"]))),
    ];
    for (name, run) in runs.into_iter().filter_map(|(name, run)| Some((name, run?))) {
        let (rate, size) = (run.states as f64 / run.cpu_seconds / 1e6, run.bytes / run.states as f64);
        println!("| {name} | {} | {} | {rate:.2} | {size:.0} |", run.states, time(Some(run)));
    }
}

/// SPIN's and Stateright's runs at one size.
struct Peers {
    size: [u32; 2],
    spin: Option<Run>,
    stateright: Option<Run>,
}

fn sooner(runs: impl IntoIterator<Item = Option<Run>>) -> Option<Run> {
    runs.into_iter().flatten().min_by(|a, b| a.seconds.total_cmp(&b.seconds))
}

impl Peers {
    fn run(shape: &Shape, size: [u32; 2]) -> Peers {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let stateright = sooner([1, cores].map(|threads| stateright(shape, size, true, threads)));
        Peers { size, spin: spin(shape, size, true), stateright }
    }

    fn better(&self) -> Run {
        sooner([self.spin, self.stateright]).expect("the shape has a peer")
    }
}

/// Prints a row, and returns how many times sooner Rendez has its verdict than the better peer. A peer that was
/// stopped counts as if it had finished then.
fn side_by_side(shape: &Shape) -> f64 {
    let mut by_size = shape.sizes.iter().map(|&size| Peers::run(shape, size));
    let mut peers = by_size.next().expect("a shape has a size");
    while peers.better().seconds < PEER_SECONDS_MIN
        && let Some(larger) = by_size.next()
    {
        peers = larger;
    }
    let (doubting, trusting) =
        (rendez(shape, peers.size, DOUBTING), rendez(shape, peers.size, &DOUBTING[1..]));
    assert!(doubting.finished, "{} did not finish", shape.name);
    let lead = peers.better().seconds / doubting.seconds;
    let times = [peers.spin, peers.stateright, Some(doubting)].map(time).join(" | ");
    let (size, over) =
        (shape.sized(peers.size).join(" "), if peers.better().finished { "" } else { "over " });
    println!("| {} | {size} | {times} | {over}{lead:.1} | {} |", shape.name, time(Some(trusting)));
    lead
}

fn main() {
    let names: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let wanted = |shape: &&Shape| names.is_empty() || names.iter().any(|name| name == shape.name);

    println!("To the verdict, in seconds (CPU seconds)\n");
    println!("| shape | size | SPIN | Stateright | Rendez, `--doubt-engine` | lead | Rendez, by default |");
    println!("|---|---|---|---|---|---|---|");
    let leads: Vec<f64> = SHAPES.iter().filter(wanted).map(side_by_side).collect();
    [FEW_SENDERS].iter().filter(wanted).for_each(|shape| _ = side_by_side(shape));
    if leads.len() > 1 {
        let mean = (leads.iter().map(|lead| lead.ln()).sum::<f64>() / leads.len() as f64).exp();
        let least = leads.iter().copied().fold(f64::INFINITY, f64::min);
        println!("\nThe leads of {} shapes: geometric mean {mean:.1}, least {least:.1}", leads.len());
    }

    println!("\nRendez alone, with `--doubt-engine`\n");
    println!("| case | size | states | seconds (CPU) | MiB |\n|---|---|---|---|---|");
    for shape in OWN.iter().filter(wanted) {
        for &size in shape.sizes {
            let (run, size) = (rendez(shape, size, DOUBTING), shape.sized(size).join(" "));
            let mib = run.bytes / f64::from(1 << 20);
            println!("| {} | {size} | {} | {} | {mib:.0} |", shape.name, run.states, time(Some(run)));
        }
    }

    [UNREDUCED].iter().filter(wanted).for_each(unreduced);
}
