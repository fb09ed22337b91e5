//! Sets `rendez sim` beside real runs on shared cores: `cargo bench --bench cores`.
//!
//! The same C programs run under MPICH, which spins, under Open MPI, which is told to yield, and in the simulator. Each
//! library's costs on this machine are first fitted to ping-pongs of two ranks, so the programs that are compared play
//! no part in the fit. It needs Debian's `mpicc.openmpi` and `mpicc.mpich`, `taskset`, and processors 0 and 1 idle. An
//! argument keeps only the library whose name contains it. It fails if a time is out by more than a factor of two.

use std::error::Error;
use std::path::Path;
use std::process::{Child, Command};

const RENDEZ: &str = env!("CARGO_BIN_EXE_rendez");
const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/cores/programs.c");
/// Each figure is the median of so many real runs, or seeds.
const TURNS: u32 = 3;
const ERROR_MAX: f64 = 2.0;
/// The rounds of a run in which each takes time slices, of any other real run, and of any other simulation.
const SLICED_ROUNDS: u32 = 20;
const REAL_ROUNDS: u32 = 2000;
const SIMULATED_ROUNDS: u32 = 50;

type Fallible<T> = Result<T, Box<dyn Error>>;

struct Library {
    name: &'static str,
    /// The suffix of its commands.
    suffix: &'static str,
    options: &'static str,
    profile: &'static str,
    spins: bool,
}

const LIBRARIES: [Library; 2] = [
    Library {
        name: "MPICH",
        suffix: "mpich",
        options: "-genv UCX_TLS self,sm",
        profile: "mpich-ucx",
        spins: true,
    },
    Library {
        name: "Open MPI",
        suffix: "openmpi",
        options: "--allow-run-as-root --oversubscribe --mca btl self,vader --mca mpi_yield_when_idle 1",
        profile: "openmpi-5-sm",
        spins: false,
    },
];

#[derive(Clone, Copy)]
struct Job {
    program: &'static str,
    bytes: u32,
    ranks: u32,
    cores: u32,
    /// Whether a busy process shares the last rank's core.
    has_daemon: bool,
}

const fn crowded(program: &'static str, bytes: u32) -> Job {
    Job { program, bytes, ranks: 8, cores: 2, has_daemon: false }
}

const fn ping_pong(bytes: u32, cores: u32) -> Job {
    Job { program: "token", bytes, ranks: 2, cores, has_daemon: false }
}

const JOBS: [Job; 8] = [
    crowded("halo", 64),
    crowded("halo", 1 << 10),
    crowded("halo", 64 << 10),
    crowded("token", 64),
    crowded("allreduce", 8),
    crowded("farm", 64),
    crowded("solver", 64),
    Job { ranks: 2, has_daemon: true, ..crowded("solver", 64) },
];

/// A cost of the profile, and the ping-pong whose time is linear in it.
struct Cost {
    job: Job,
    /// Two values through which the line is drawn.
    tried: [f64; 2],
    setting: fn(f64) -> String,
}

fn bandwidth(key: &str, byte_ps: f64) -> String {
    format!("{key}={:.0}MB/s", 1e6 / byte_ps)
}

const LINK_COSTS: [Cost; 3] = [
    Cost { job: ping_pong(8, 2), tried: [10.0, 500.0], setting: |ns| format!("overhead={ns:.0}") },
    Cost { job: ping_pong(2 << 10, 2), tried: [10.0, 500.0], setting: |ps| bandwidth("copy_bandwidth", ps) },
    Cost {
        job: ping_pong(256 << 10, 2),
        tried: [10.0, 500.0],
        setting: |ps| bandwidth("rdma_bandwidth", ps),
    },
];
const SLICE: Cost =
    Cost { job: ping_pong(8, 1), tried: [1e6, 1e7], setting: |ns| format!("time_slice={ns:.0}") };
const SWITCH: Cost =
    Cost { job: ping_pong(8, 1), tried: [1e3, 1e4], setting: |ns| format!("switch_time={ns:.0}") };

fn main() -> Fallible<()> {
    let words: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let simulated = folder.join("cores-rendez").display().to_string();
    output(Command::new(RENDEZ).args(["cc", "-O2", SOURCE, "-o", &simulated]))?;
    let mut worst: f64 = 1.0;
    for library in LIBRARIES.iter().filter(|library| words.iter().all(|word| library.name.contains(word))) {
        let real = folder.join(format!("cores-{}", library.suffix)).display().to_string();
        output(Command::new(format!("mpicc.{}", library.suffix)).args(["-O2", SOURCE, "-o", &real]))?;
        let mut settings = vec![format!("while_waiting={}", if library.spins { "spin" } else { "yield" })];
        for cost in LINK_COSTS.iter().chain([if library.spins { &SLICE } else { &SWITCH }]) {
            let due = median(|_| library.run(&real, cost.job))?;
            let with = |value| [&settings[..], &[(cost.setting)(value)]].concat();
            let [low, high] = cost.tried.map(|value| library.simulate(&simulated, cost.job, &with(value), 0));
            let (low, high) = (low?, high?);
            let fitted = cost.tried[0] + (due - low) / (high - low) * (cost.tried[1] - cost.tried[0]);
            settings = with(fitted.max(1.0));
        }
        println!("{}: {} with {}", library.name, library.profile, settings.join(" "));
        println!("{:44}{:>12}{:>12}{:>12}", "us a round", "real", "sim", "sim / real");
        for job in JOBS {
            let due = median(|_| library.run(&real, job))?;
            let found = median(|seed| library.simulate(&simulated, job, &settings, seed))?;
            let daemon = if job.has_daemon { " and a daemon" } else { "" };
            let name = format!("{}, {} B, {} ranks{daemon}", job.program, job.bytes, job.ranks);
            println!("{name:44}{:>12.1}{:>12.1}{:>12.2}", due / 1e3, found / 1e3, found / due);
            worst = worst.max(found / due).max(due / found);
        }
    }
    if worst > ERROR_MAX {
        Err(format!("the simulator is out by a factor of {worst:.2}").into())
    } else {
        Ok(())
    }
}

impl Library {
    /// The arguments of the program. It takes `rounds`, unless each of those would take time slices.
    fn arguments(&self, job: Job, rounds: u32) -> [String; 3] {
        let is_sliced = if self.spins { job.ranks > job.cores } else { job.has_daemon };
        let rounds = if is_sliced {
            SLICED_ROUNDS
        } else if job.has_daemon {
            REAL_ROUNDS / 4
        } else {
            rounds
        };
        [job.program.into(), job.bytes.to_string(), rounds.to_string()]
    }

    fn run(&self, program: &str, job: Job) -> Fallible<f64> {
        let last_core = (job.cores - 1).to_string();
        let mut busy = Command::new("taskset");
        busy.args(["-c", &last_core, "sh", "-c", "while :; do :; done"]);
        let _daemon = job.has_daemon.then(|| busy.spawn().map(Daemon)).transpose()?;
        let mut command = Command::new("taskset");
        command.args(["-c", &format!("0-{last_core}"), &format!("mpirun.{}", self.suffix)]);
        command
            .args(self.options.split(' '))
            .args(["--bind-to", if job.ranks > job.cores { "none" } else { "core" }]);
        round_ns(command.args(["-n", &job.ranks.to_string(), program]).args(self.arguments(job, REAL_ROUNDS)))
    }

    fn simulate(&self, program: &str, job: Job, settings: &[String], seed: u32) -> Fallible<f64> {
        let mut command = Command::new(RENDEZ);
        command.args([
            "sim",
            "-n",
            &job.ranks.to_string(),
            "--profile",
            self.profile,
            "--seed",
            &seed.to_string(),
        ]);
        let daemon = format!("daemon_core={}", if job.has_daemon { "shared" } else { "none" });
        let host = [format!("cores_per_host={}", job.cores), daemon];
        command.args(settings.iter().chain(&host).flat_map(|setting| ["--set", setting]));
        if job.program == "solver" {
            command.args(["--compute-scale", "1"]);
        }
        round_ns(command.args(["--", program]).args(self.arguments(job, SIMULATED_ROUNDS)))
    }
}

/// A busy process, which ends when this is dropped.
struct Daemon(Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn output(command: &mut Command) -> Fallible<String> {
    match command.output() {
        Ok(output) if output.status.success() => Ok(String::from_utf8(output.stdout)?),
        failed => Err(format!("{command:?} failed: {failed:?}").into()),
    }
}

/// The figure that the program prints.
fn round_ns(command: &mut Command) -> Fallible<f64> {
    let printed = output(command)?;
    let figure = printed.lines().find_map(|line| line.rsplit_once("ns ")?.1.parse().ok());
    figure.ok_or_else(|| format!("{command:?} printed no time:\n{printed}").into())
}

fn median(sample: impl Fn(u32) -> Fallible<f64>) -> Fallible<f64> {
    let mut samples = (0..TURNS).map(sample).collect::<Fallible<Vec<_>>>()?;
    samples.sort_by(f64::total_cmp);
    Ok(samples[samples.len() / 2])
}
