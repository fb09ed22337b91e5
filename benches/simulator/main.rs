//! The simulator's speed, memory and scaling, through the `rendez` command: `cargo bench --bench simulator`.
//!
//! `--long` adds the sizes that take longest, and any other argument keeps only the rows whose names contain it. Each
//! figure is for a whole process, from its start to its exit, with the monitor on. A short run is made three times,
//! and the median counts.
#![allow(unsafe_code)]

use std::error::Error;
use std::process::{Command, Stdio};
use std::time::Instant;

const TURNS: usize = 3;

/// A run that takes longer than this is made only once, unless `--long` is given.
const SHORT_SECONDS: f64 = 1.0;

/// A scenario on a profile at several sizes. Each size has about ten times the events of the one before.
struct Row {
    file: &'static str,
    profile: &'static str,
    sizes: &'static [&'static str],
    /// A last size, for `--long`.
    long: Option<&'static str>,
}

const HALO: &str = "../../examples/simulation/halo";

impl Row {
    const fn new(file: &'static str, profile: &'static str, sizes: &'static [&'static str]) -> Row {
        Row { file, profile, sizes, long: None }
    }

    const fn and_if_long(self, size: &'static str) -> Row {
        Row { long: Some(size), ..self }
    }
}

const ROWS: [Row; 14] = [
    Row::new("ping-pong", "openmpi-5-sm", &["rounds=100000", "rounds=1000000"]),
    Row::new("ping-pong", "openmpi-1.3-tcp", &["size=1MiB rounds=10000"])
        .and_if_long("size=1MiB rounds=100000"),
    Row::new("ping-pong", "portable", &["rounds=500000"]),
    Row::new("ring", "mpich-ucx", &["n=64 rounds=5000"]).and_if_long("n=64 rounds=50000"),
    Row::new("ring", "portable", &["n=1000 rounds=20", "n=10000 rounds=20"])
        .and_if_long("n=100000 rounds=20"),
    Row::new("fan-in", "openmpi-5-sm", &["n=1000 rounds=100"]).and_if_long("n=1000 rounds=1000"),
    Row::new("fan-in", "portable", &["n=1000 rounds=10", "n=10000 rounds=10", "n=100000 rounds=10"]),
    Row::new("farm", "native", &["n=100 rounds=500", "n=1000 rounds=500"]),
    Row::new("all-to-all", "portable", &["n=100 rounds=5", "n=316 rounds=5"]),
    Row::new("allreduce", "openmpi-5-sm", &["n=1024 rounds=200"]),
    Row::new(HALO, "openmpi-5-sm", &["steps=400", "steps=4000"]),
    Row::new(HALO, "openmpi-5-sm", &["width=100 height=10 steps=100"]),
    Row::new(HALO, "openmpi-5-sm", &["width=100 height=10", "width=100 height=100", "width=100 height=1000"]),
    Row::new(HALO, "portable", &["width=100 height=10", "width=100 height=100"])
        .and_if_long("width=100 height=1000"),
];

type Fallible<T> = Result<T, Box<dyn Error>>;

struct Sample {
    events: u64,
    seconds: f64,
    peak_bytes: u64,
}

fn main() -> Fallible<()> {
    let words: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let (flags, words): (Vec<_>, Vec<_>) = words.into_iter().partition(|word| word == "--long");
    let long = !flags.is_empty();
    println!("{:56}{:>11}{:>9}{:>13}{:>6}{:>8}", "", "events", "ms", "M events/s", "MiB", "growth");
    for row in &ROWS {
        let name = format!("{} on {}", row.file.rsplit('/').next().unwrap_or_default(), row.profile);
        if !words.iter().all(|word| name.contains(word)) {
            continue;
        }
        let mut before = None;
        for size in row.sizes.iter().copied().chain(row.long.filter(|_| long)) {
            let mut samples = vec![simulate(row, size)?];
            if long || samples[0].seconds < SHORT_SECONDS {
                for _ in 1..TURNS {
                    samples.push(simulate(row, size)?);
                }
            }
            samples.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
            let Sample { events, seconds, peak_bytes } = samples[samples.len() / 2];
            let growth = before.replace(seconds).map(|smaller| format!("{:.1}x", seconds / smaller));
            println!(
                "{:56}{events:>11}{:>9.0}{:>13.1}{:>6}{:>8}",
                format!("{name}, {size}"),
                seconds * 1e3,
                events as f64 / seconds / 1e6,
                peak_bytes >> 20,
                growth.unwrap_or_default()
            );
        }
    }
    Ok(())
}

fn simulate(row: &Row, size: &str) -> Fallible<Sample> {
    let file = format!("{}/benches/simulator/{}.toml", env!("CARGO_MANIFEST_DIR"), row.file);
    let mut command = Command::new(env!("CARGO_BIN_EXE_rendez"));
    command.args(["sim", &file, "--json", "--threads", "1", "--profile", row.profile]);
    command.args(size.split(' ').flat_map(|setting| ["--set", setting]));
    let start = Instant::now();
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let printed = std::io::read_to_string(child.stdout.take().expect("the output is piped"))?;
    let peak_bytes = reap(child.id())?;
    let seconds = start.elapsed().as_secs_f64();
    let report: serde_json::Value = serde_json::from_str(&printed)?;
    let events = report["events"].as_u64().filter(|_| report["verdict"] == "passed");
    Ok(Sample { events: events.ok_or_else(|| format!("{command:?} did not pass"))?, seconds, peak_bytes })
}

/// Waits for a child, and returns the most memory that it held.
fn reap(child: u32) -> std::io::Result<u64> {
    // SAFETY: `rusage` is plain integers, and `wait4` writes only to the two places that it is lent.
    let (reaped, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(child as libc::pid_t, &mut 0, 0, &mut usage), usage)
    };
    if reaped < 0 { Err(std::io::Error::last_os_error()) } else { Ok(usage.ru_maxrss as u64 * 1024) }
}
