//! Start-up, oversubscription and timer signals, beside Open MPI and MPICH: `cargo bench --bench crowd`.
//!
//! An argument keeps only the rows whose names contain it. The peers need Debian's `mpicc.openmpi` and
//! `mpicc.mpich`. Contenders take turns, and each figure is the median of its turns.

mod work;

use rendez_protocols::Profile;
use rendez_transports::Job;
use std::error::Error;
use std::process::Command;
use std::time::Instant;

const TURNS: usize = 3;

struct Row {
    name: &'static str,
    ranks: u32,
    /// Which work, and its two numbers.
    work: (&'static str, u32, u32),
    /// How many of [`CONTENDERS`] run it.
    contenders: usize,
}

const ROWS: [Row; 7] = [
    Row { name: "token round 512 ranks, start to end, ms", ranks: 512, work: ("token", 0, 0), contenders: 1 },
    Row { name: "token round 32 ranks, start to end, ms", ranks: 32, work: ("token", 0, 0), contenders: 3 },
    Row { name: "halo 64 B, 8 ranks, ns", ranks: 8, work: ("halo", 64, 20_000), contenders: 3 },
    Row { name: "halo 1 KiB, 8 ranks, ns", ranks: 8, work: ("halo", 1 << 10, 20_000), contenders: 3 },
    Row { name: "halo 8 KiB, 8 ranks, ns", ranks: 8, work: ("halo", 8 << 10, 10_000), contenders: 3 },
    Row { name: "SIGPROF slows a plain loop by", ranks: 2, work: ("plain", 50_000, 31), contenders: 1 },
    Row { name: "SIGPROF slows a ping-pong by", ranks: 2, work: ("profiled", 50_000, 31), contenders: 3 },
];

const CONTENDERS: [&str; 3] = ["Rendez", "Open MPI", "MPICH"];

type Fallible<T> = Result<T, Box<dyn Error>>;

fn main() -> Fallible<()> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if !Job::reports_here() {
        return rendez(&ROWS[arguments[0].parse::<usize>()?], 0).map(drop);
    }
    let built = tempfile::tempdir()?;
    let programs = ["openmpi", "mpich"].map(|peer| built.path().join(peer).display().to_string());
    for (peer, program) in ["openmpi", "mpich"].iter().zip(&programs) {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/crowd/crowd.c");
        output(Command::new(format!("mpicc.{peer}")).args(["-O2", source, "-o", program]))?;
    }
    println!("{:42}{}", "", CONTENDERS.map(|name| format!("{name:>14}")).concat());
    let wanted = |row: &Row| arguments.iter().all(|word| row.name.contains(word));
    for (number, row) in ROWS.iter().enumerate().filter(|(_, row)| wanted(row)) {
        let mut samples = vec![Vec::new(); row.contenders];
        for contender in (0..TURNS).flat_map(|_| 0..row.contenders) {
            let start = Instant::now();
            let figure = match contender {
                0 => rendez(row, number)?,
                _ => peer(row, contender == 1, &programs[contender - 1])?,
            };
            samples[contender].push(if row.work.0 == "token" {
                start.elapsed().as_secs_f64() * 1e3
            } else {
                figure
            });
        }
        let show = |figure: f64| format!("{figure:>14.0$}", if figure < 10.0 { 3 } else { 0 });
        println!("{:42}{}", row.name, samples.into_iter().map(median).map(show).collect::<String>());
    }
    Ok(())
}

fn rendez(row: &Row, number: usize) -> Fallible<f64> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(number.to_string());
    let job = Job { command: Some(command), ..Job::new(Profile::builtin("native")?) };
    let figures = job.run(row.ranks, |world| {
        let figure = match row.work {
            ("halo", bytes, rounds) => work::halo(world, bytes as usize, rounds as i32),
            ("plain", rounds, pairs) => work::plain(world, rounds.into(), pairs as usize),
            ("profiled", rounds, pairs) => work::profiled(world, rounds.into(), pairs as usize),
            _ => work::token(world),
        };
        figure.expect("every call is valid")
    })?;
    Ok(figures[0])
}

fn peer(row: &Row, open_mpi: bool, program: &str) -> Fallible<f64> {
    let crowded = row.ranks as usize > std::thread::available_parallelism()?.get();
    let (work, first, mut second) = row.work;
    let mut command = Command::new(if open_mpi { "mpirun.openmpi" } else { "mpirun.mpich" });
    if open_mpi {
        command.args(["--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader"]);
        command.args(["--mca", "mpi_yield_when_idle", if crowded { "1" } else { "0" }]);
    } else if crowded {
        // It never yields, so each round takes whole time slices.
        second /= 200;
    }
    command.args(["--bind-to", if crowded { "none" } else { "core" }]).env("UCX_TLS", "self,sm");
    command.args(["-n", &row.ranks.to_string(), program, work, &first.to_string(), &second.to_string()]);
    Ok(output(&mut command)?.lines().last().unwrap_or_default().parse()?)
}

fn output(command: &mut Command) -> Fallible<String> {
    let output = command.output().map_err(|error| format!("cannot run {command:?}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{command:?} failed: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
