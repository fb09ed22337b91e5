//! Checks the programs of the MPI Bugs Initiative, and counts the verdicts that agree with their labels:
//! `cargo bench --bench mbi -- FOLDER`. `docs/figures.md` says how to fill the folder.

use clap::Parser;
use serde_json::Value;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Each of the suite's classes, with a pattern for its labels. The first that fits counts.
const CLASSES: [(&str, &str); 10] = [
    ("Correct", "OK"),
    ("Call ordering", "CallMatching"),
    ("Input hazard", "IHCallMatching"),
    ("Invalid parameter", "Invalid*"),
    ("Parameter matching", "*Matching"),
    ("Message race", "MessageRace"),
    ("Local concurrency", "LocalConcurrency"),
    ("Request life cycle", "Missing*"),
    ("Resource leak", "*Leak"),
    ("Buffering hazard", "BufferingHazard"),
];

#[derive(Parser)]
struct Args {
    /// The folder of the suite's C files
    folder: PathBuf,
    /// The `rendez` to use
    #[arg(long, value_name = "FILE", default_value = env!("CARGO_BIN_EXE_rendez"))]
    rendez: PathBuf,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

struct Run {
    class: &'static str,
    is_as_labelled: bool,
}

/// Builds a program, and checks it once for each `mpirun` line of its header. The line after that has the label.
fn check(rendez: &Path, source: &Path) -> Result<Vec<Run>> {
    let (text, scratch) = (std::fs::read_to_string(source)?, tempfile::tempdir()?);
    let program = scratch.path().join("app");
    if !Command::new(rendez)
        .args(["cc", "-O0", "-g", "-w"])
        .arg(source)
        .arg("-o")
        .arg(&program)
        .status()?
        .success()
    {
        return Err(format!("cannot build {}", source.display()).into());
    }
    let mut runs = Vec::new();
    for (line, next) in text.lines().zip(text.lines().skip(1)) {
        let Some(line) = line.trim().strip_prefix("$ mpirun ") else { continue };
        let label = next.split_whitespace().last().unwrap_or_default();
        let class = CLASSES.iter().find(|(_, labels)| wildmatch::WildMatch::new(labels).matches(label));
        let class = class.ok_or_else(|| format!("{} has the unknown label {label}", source.display()))?.0;

        let mut command = Command::new(rendez);
        command.args(["check", "--json"]).stdin(Stdio::null());
        for word in line.split_whitespace() {
            match word {
                "$zero_buffer" => command.args(["--set", "buffering=none"]),
                "$infty_buffer" => command.args(["--set", "buffering=all"]),
                "${EXE}" => command.arg("--").arg(&program),
                _ => command.arg(word),
            };
        }
        let report: Value = serde_json::from_slice(&command.output()?.stdout)?;
        let is_flagged = report["verdict"] == "violated" || !report["warnings"][0].is_null();
        let is_as_labelled =
            if label == "OK" { report["verdict"] == "holds" && !is_flagged } else { is_flagged };
        if !is_as_labelled {
            println!("{} is labelled {label}: {} {}", source.display(), report["verdict"], report["message"]);
        }
        runs.push(Run { class, is_as_labelled });
    }
    Ok(runs)
}

fn main() -> Result<()> {
    let args = Args::parse();
    let mut sources = args.folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    sources.retain(|path| path.extension().is_some_and(|end| end == "c"));
    if sources.is_empty() {
        return Err(format!("{} has no C files", args.folder.display()).into());
    }
    let shares = sources.chunks(sources.len().div_ceil(std::thread::available_parallelism()?.get()));
    let check_all =
        |share: &[PathBuf]| share.iter().map(|source| check(&args.rendez, source)).collect::<Vec<_>>();
    let checked: Result<Vec<Vec<Run>>> = std::thread::scope(|scope| {
        let workers: Vec<_> = shares.map(|share| scope.spawn(move || check_all(share))).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("a worker returns its errors")).collect()
    });
    let runs: Vec<Run> = checked?.into_iter().flatten().collect();

    println!("\n| class | runs | as labelled |\n|---|--:|--:|");
    for (class, _) in CLASSES {
        let of_class = || runs.iter().filter(|run| run.class == class);
        println!(
            "| {class} | {} | {} |",
            of_class().count(),
            of_class().filter(|run| run.is_as_labelled).count()
        );
    }
    Ok(())
}
