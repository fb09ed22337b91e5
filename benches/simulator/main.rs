//! The simulator's speed, memory and scaling, through the `rendez` command: `cargo bench --bench simulator`.
//!
//! An argument keeps only the rows whose names contain it. Each figure is for a whole process, from its start to
//! its exit, with the monitor on. It is the median of its turns.
#![allow(unsafe_code)]

use std::error::Error;
use std::process::{Command, Stdio};
use std::time::Instant;

const TURNS: usize = 3;

/// A scenario on a profile at several sizes. Each size has about ten times the events of the one before.
struct Row {
    file: &'static str,
    profile: &'static str,
    sizes: &'static [&'static str],
}

const HALO: &str = "../../examples/simulation/halo";

const ROWS: [Row; 13] = [
    Row { file: "ping-pong", profile: "openmpi-5-sm", sizes: &["rounds=100000", "rounds=1000000"] },
    Row { file: "ping-pong", profile: "openmpi-1.3-tcp", sizes: &["size=1MiB rounds=100000"] },
    Row { file: "ping-pong", profile: "portable", sizes: &["rounds=500000"] },
    Row { file: "ring", profile: "mpich-ucx", sizes: &["n=64 rounds=5000", "n=64 rounds=50000"] },
    Row {
        file: "ring",
        profile: "portable",
        sizes: &["n=1000 rounds=20", "n=10000 rounds=20", "n=100000 rounds=20"],
    },
    Row { file: "fan-in", profile: "openmpi-5-sm", sizes: &["n=1000 rounds=100", "n=1000 rounds=1000"] },
    Row {
        file: "fan-in",
        profile: "portable",
        sizes: &["n=1000 rounds=10", "n=10000 rounds=10", "n=100000 rounds=10"],
    },
    Row { file: "farm", profile: "native", sizes: &["n=100 rounds=500", "n=1000 rounds=500"] },
    Row { file: "all-to-all", profile: "portable", sizes: &["n=100 rounds=5", "n=316 rounds=5"] },
    Row { file: "allreduce", profile: "openmpi-5-sm", sizes: &["n=1024 rounds=200"] },
    Row { file: HALO, profile: "openmpi-5-sm", sizes: &["steps=400", "steps=4000"] },
    Row { file: HALO, profile: "openmpi-5-sm", sizes: HALO_SIZES },
    Row { file: HALO, profile: "portable", sizes: HALO_SIZES },
];

const HALO_SIZES: &[&str] = &["width=100 height=10", "width=100 height=100", "width=100 height=1000"];

type Fallible<T> = Result<T, Box<dyn Error>>;

struct Sample {
    events: u64,
    seconds: f64,
    peak_bytes: u64,
}

fn main() -> Fallible<()> {
    let words: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    println!("{:56}{:>11}{:>9}{:>13}{:>6}{:>8}", "", "events", "ms", "M events/s", "MiB", "growth");
    for row in &ROWS {
        let name = format!("{} on {}", row.file.rsplit('/').next().unwrap_or_default(), row.profile);
        if !words.iter().all(|word| name.contains(word)) {
            continue;
        }
        let mut before = None;
        for size in row.sizes {
            let mut samples = (0..TURNS).map(|_| simulate(row, size)).collect::<Fallible<Vec<_>>>()?;
            samples.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
            let Sample { events, seconds, peak_bytes } = samples[TURNS / 2];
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
