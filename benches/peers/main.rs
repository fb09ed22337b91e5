//! Times Rendez beside Open MPI and MPICH on the rows of `p2p.c`: `cargo bench --bench peers`.
//!
//! The contenders take turns. On a virtual machine the floor (the time for a store to reach the other
//! processor) jumps between a few levels as the host moves the processors, so every sample is timed between
//! two measurements of it, and is compared only with samples at the same level.

mod contenders;
mod tables;

use clap::Parser;
use contenders::{Contender, Kit, Suite};
use rendez::transports::Transport;
use serde::{Deserialize, Serialize};
use std::error::Error;
use std::io::Write;
use std::path::PathBuf;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Parser)]
struct Args {
    /// How many turns each contender gets
    #[arg(long, default_value_t = 10)]
    rounds: usize,
    /// The samples of each row in a turn
    #[arg(long, default_value_t = 3)]
    samples: u32,
    /// Time TCP on loopback instead of shared memory
    #[arg(long)]
    tcp: bool,
    /// Write and read every byte of each message, as applications do
    #[arg(long)]
    touch: bool,
    /// What to time
    #[arg(long, value_enum, default_value_t = Suite::Rust)]
    suite: Suite,
    /// Add the samples to this file, and report on all that it holds
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Sample {
    contender: Contender,
    transport: Transport,
    touch: bool,
    metric: String,
    size: u64,
    value: f64,
    floor_ns: [f64; 2],
}

fn main() -> Result<()> {
    let args = Args::parse();
    let kit = Kit::build(args.suite)?;
    if args.suite == Suite::Start {
        return kit.starts(args.rounds).map(|table| print!("{table}"));
    }
    let transport = if args.tcp { Transport::Tcp } else { Transport::Shm };
    let mut order: Vec<_> = Contender::ALL.into_iter().filter(|who| who.runs_on(transport)).collect();
    let mut samples = Vec::new();
    for round in 0..args.rounds {
        eprintln!("round {} of {}; floor.c: {}", round + 1, args.rounds, kit.floor()?);
        for &contender in &order {
            samples.extend(kit.run(contender, transport, args.samples, args.touch)?);
        }
        // Nobody is always first.
        order.rotate_left(1);
    }
    if let Some(path) = &args.log {
        let mut log = std::fs::OpenOptions::new().create(true).append(true).open(path)?;
        for sample in &samples {
            writeln!(log, "{}", serde_json::to_string(sample)?)?;
        }
        let lines = std::fs::read_to_string(path)?;
        samples = lines.lines().map(serde_json::from_str).collect::<serde_json::Result<_>>()?;
        samples.retain(|sample| (sample.transport, sample.touch) == (transport, args.touch));
    }
    print!("{}", tables::all(&samples));
    Ok(())
}
