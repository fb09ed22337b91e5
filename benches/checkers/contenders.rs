//! Building each checker's model, running it, and reading what it says.

use crate::rows::{Promela, Shape};
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

/// A peer that needs more memory or time is stopped.
const PEER_BYTES_MAX: u64 = 16 << 30;
const PEER_SECONDS_MAX: &str = "40";

/// SPIN's table has 2^26 slots, a few for each state, and its stack has room for the longest run.
const SPIN_OPTIONS: [&str; 3] = ["-n", "-w26", "-m100000"];

/// One search.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// The most that was resident.
    pub bytes: f64,
    pub states: u64,
    /// False if it ran out of memory or time. No case has a violation.
    pub finished: bool,
}

/// Runs a command, whose output `read` turns into a count of states and whether that is all of them.
#[allow(
    unsafe_code,
    clippy::zombie_processes,
    reason = "only `wait4` gives one child's memory and processor time"
)]
fn measure(command: &mut Command, read: impl Fn(&str) -> Option<(u64, bool)>) -> Run {
    let (start, mut text) = (Instant::now(), String::new());
    let mut child =
        command.stdout(Stdio::piped()).spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    child.stdout.take().expect("it was piped").read_to_string(&mut text).expect("checkers print text");
    // SAFETY: `rusage` is plain numbers, and the child is ours and has not been waited for.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id() as i32, &mut 0, 0, &mut usage);
        usage
    };
    let seconds = start.elapsed().as_secs_f64();
    let cpu_seconds =
        [usage.ru_utime, usage.ru_stime].iter().map(|it| it.tv_sec as f64 + it.tv_usec as f64 / 1e6).sum();
    let (states, finished) = read(&text).unwrap_or_else(|| panic!("{command:?} printed:\n{text}"));
    Run { seconds, cpu_seconds, bytes: usage.ru_maxrss as f64 * 1024.0, states, finished }
}

fn build(command: &mut Command) {
    assert!(command.status().is_ok_and(|status| status.success()), "{command:?} failed");
}

fn capped(program: &Path) -> Command {
    let mut command = Command::new("prlimit");
    command
        .arg(format!("--as={PEER_BYTES_MAX}"))
        .args(["timeout", PEER_SECONDS_MAX])
        .arg(program)
        .current_dir(SCRATCH);
    command
}

/// The whole command, from its start to its exit. A short run is the median of five.
pub fn rendez(shape: &Shape, size: [u32; 2], options: &[&str]) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rendez"));
    command.current_dir(ROOT).args(["check", "--json", shape.scenario]).args(options);
    let settings = shape.sized(size).into_iter().chain(shape.settings.iter().map(|&it| it.into()));
    command.args(settings.map(|setting| format!("--set={setting}")));
    let read = |text: &str| {
        let report: serde_json::Value = serde_json::from_str(text).ok()?;
        let verdict =
            report["verdict"].as_str().filter(|verdict| ["holds", "incomplete"].contains(verdict))?;
        Some((report["states"].as_u64()?, verdict == "holds"))
    };
    let mut runs = vec![measure(&mut command, read)];
    while runs[0].cpu_seconds < 0.5 && runs.len() < 5 {
        runs.push(measure(&mut command, read));
    }
    runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    runs[runs.len() / 2]
}

/// The search alone, without generating or compiling the verifier.
pub fn spin(shape: &Shape, size: [u32; 2], reduce: bool) -> Option<Run> {
    let Promela { model, params, definitions } = shape.promela?;
    let model = format!("{ROOT}/benches/checkers/models/{model}.pml");
    let sized = params.iter().zip(size).map(|(param, value)| format!("-D{param}={value}"));
    let definitions = sized.chain(definitions.iter().map(|definition| format!("-D{definition}")));
    build(Command::new("spin").args(definitions).args(["-a", &model]).current_dir(SCRATCH));
    let flags = ["-w", "-O2", "-DSAFETY", "-DNOFAIR", "-DNOBOUNDCHECK", "pan.c", "-o", "pan"];
    build(Command::new("cc").args(flags).args((!reduce).then_some("-DNOREDUCE")).current_dir(SCRATCH));
    let read = |text: &str| {
        if !text.contains("(Spin Version") {
            return Some((0, false));
        }
        let states =
            text.lines().find_map(|line| line.split_once(" states, stored"))?.0.trim().parse::<f64>().ok()?;
        text.contains("errors: 0").then_some((states as u64, !text.contains("Search not completed")))
    };
    Some(measure(capped(&Path::new(SCRATCH).join("pan")).args(SPIN_OPTIONS), read))
}

/// Depth first, which is its faster order, and reduced by the model's own ample sets if at all.
pub fn stateright(shape: &Shape, size: [u32; 2], reduce: bool, threads: usize) -> Option<Run> {
    // Each message has two fragments.
    let size = shape.has_stateright_model.then(|| [size[0], size[1], 2].map(|it| it.to_string()))?;
    let target = Path::new(SCRATCH).join("stateright");
    let manifest = format!("{ROOT}/benches/checkers/models/fanin-stateright/Cargo.toml");
    let arguments =
        ["build", "--quiet", "--release", "--examples", "--manifest-path", &manifest, "--target-dir"];
    build(Command::new(env!("CARGO")).args(arguments).arg(&target));
    let read = |text: &str| match text.strip_prefix("states=") {
        // It aborts without a word when memory runs out.
        None => Some((0, false)),
        Some(rest) => {
            rest.split(' ').next()?.parse().ok().filter(|_| rest.ends_with("failed=[]")).map(|it| (it, true))
        }
    };
    let mut command = capped(&target.join("release/examples/fanin-sr"));
    Some(measure(
        command.args(size).args([&threads.to_string(), "dfs"]).args(reduce.then_some("ample")),
        read,
    ))
}
