//! Times Rendez beside Intel MPI, Open MPI 5 and MPICH 5 on the patterns of `traffic.c`: `cargo bench --bench peers`.
//!
//! The contenders take turns. On a virtual machine the floor (the time for a store to reach the other
//! processor) jumps between a few levels as the host moves the processors, so every sample is timed between
//! two measurements of it, and is compared only with samples at the same level.

mod contenders;
mod rows;
mod tables;

use clap::Parser;
use contenders::{Installations, Kit, Library};
use rows::Row;
use std::error::Error;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Parser)]
struct Args {
    /// Draws the sizes
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many turns each contender gets
    #[arg(long, default_value_t = 20)]
    rounds: usize,
    /// The samples of each row in a turn
    #[arg(long, default_value_t = 3)]
    samples: u32,
    /// Time TCP on loopback instead of shared memory
    #[arg(long)]
    tcp: bool,
    /// Time an empty program of 4 ranks from start to finish instead
    #[arg(long, conflicts_with = "tcp")]
    start: bool,
    #[command(flatten)]
    installations: Installations,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

/// What a sample is of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Contender {
    Library(Library),
    /// One of the ways of `limit.c`.
    Limit(&'static str),
}

struct Sample {
    contender: Contender,
    /// An index into the rows.
    row: usize,
    /// The time of a round, or for a limit that of a message.
    ns: f64,
    /// The floor before it and after it.
    floors_ns: [f64; 2],
}

fn main() -> Result<()> {
    let args = Args::parse();
    let kit = Kit::build(args.installations, if args.start { "empty.c" } else { "traffic.c" }, args.tcp)?;
    if args.start {
        return kit.starts(args.rounds).map(|table| print!("{table}"));
    }
    let (rows, mut order, mut samples) = (Row::all(args.seed), Library::ALL, Vec::new());
    for round in 0..args.rounds {
        eprintln!("round {} of {}", round + 1, args.rounds);
        for library in order {
            samples.extend(kit.time_library(library, &rows, args.samples)?);
        }
        if !args.tcp {
            samples.extend(kit.time_limits(&rows)?);
        }
        // Nobody is always first.
        order.rotate_left(1);
    }
    print!("{}", tables::all(&samples, &rows));
    Ok(())
}
