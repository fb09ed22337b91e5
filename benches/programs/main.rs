//! Times `rendez check` of compiled programs beside `rendez run` of the same: `cargo bench --bench programs`.
//!
//! With `--apps FILE` it times your own programs instead. The file is TOML, with an `[[app]]` for each, which has a `name`,
//! a `dir` to run in, a `program`, and perhaps `env`, `ranks` and `options` for `check`. Its arguments are under the key that
//! `--input` names; `KEY_dir` is another folder for those.

use clap::Parser;
use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The ranks and the arguments of `ring.c`.
const ROWS: [(u32, &str); 10] = [
    (2, "waitall 10000 0 64"),
    (2, "waitall 100000 0 64"),
    (2, "waitall 100000 200 64"),
    (8, "waitall 25000 0 64"),
    (2, "waitall 2000 0 1048576"),
    (2, "test 200 4 64"),
    (2, "test 400 4 64"),
    (2, "test 800 4 64"),
    (8, "waitany 100 50 64"),
    (512, "allreduce 100 0 64"),
];

#[derive(Parser)]
struct Args {
    /// A list of programs to time
    #[arg(long, value_name = "FILE")]
    apps: Option<PathBuf>,
    /// The key of each program's arguments in that list
    #[arg(long, value_name = "KEY", default_value = "args")]
    input: String,
    /// The `rendez` to time
    #[arg(long, value_name = "FILE", default_value = env!("CARGO_BIN_EXE_rendez"))]
    rendez: PathBuf,
    /// Only the rows whose names contain this
    #[arg(default_value = "")]
    filter: String,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(serde::Deserialize)]
struct App {
    name: String,
    dir: PathBuf,
    program: PathBuf,
    ranks: Option<u32>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    options: Vec<String>,
    #[serde(flatten)]
    inputs: toml::Table,
}

/// What a command printed, and what it cost.
struct Timed {
    output: String,
    seconds: f64,
    /// Of all its processes.
    processor_seconds: f64,
    /// Of the largest of them.
    resident_mib: f64,
}

/// Runs `rendez` under GNU time.
fn time(rendez: &Path, words: &[String], app: &App, dir: &Path) -> Result<Timed> {
    let figures = tempfile::NamedTempFile::new()?;
    let mut command = Command::new("/usr/bin/time");
    command.args(["-q", "-f", "%e %U %S %M", "-o"]).arg(figures.path()).arg(rendez).args(words);
    let ran =
        command.current_dir(dir).envs(&app.env).output().map_err(|error| format!("{command:?}: {error}"))?;
    let figures: Vec<f64> =
        std::fs::read_to_string(figures)?.split_whitespace().flat_map(str::parse).collect();
    let [seconds, user, system, resident_kib] = figures[..] else {
        return Err("GNU time gave no figures".into());
    };
    let output = String::from_utf8_lossy(&ran.stdout).into_owned();
    Ok(Timed { output, seconds, processor_seconds: user + system, resident_mib: resident_kib / 1024.0 })
}

fn print_row(args: &Args, app: &App) -> Result<()> {
    let Some(arguments) = app.inputs.get(&args.input) else { return Ok(()) };
    let dir = app
        .inputs
        .get(&format!("{}_dir", args.input))
        .and_then(|dir| dir.as_str())
        .map_or(&*app.dir, Path::new);
    let ranks = app.ranks.unwrap_or(8).to_string();
    let job = [
        vec!["-n".into(), ranks.clone(), "--".into(), app.program.display().to_string()],
        arguments.clone().try_into()?,
    ]
    .concat();
    let run = time(&args.rendez, &[vec!["run".into()], job.clone()].concat(), app, dir)?;
    let check = time(
        &args.rendez,
        &[vec!["check".into(), "--json".into()], app.options.clone(), job].concat(),
        app,
        dir,
    )?;
    let report: serde_json::Value = serde_json::from_str(&check.output)?;
    let mut verdict =
        report.get("property").unwrap_or(&report["verdict"]).as_str().unwrap_or_default().to_owned();
    if let Some(departures) = report["coverage"]["departures"].as_u64().filter(|_| verdict == "incomplete") {
        verdict += &format!(", to {departures} departures");
    }
    let (runs, calls) = (&report["coverage"]["runs"], report["coverage"]["calls"].as_f64().unwrap_or(0.0));
    println!(
        "| {} | {ranks} | {verdict} | {runs} | {calls} | {:.2} | {:.1} | {:.0} | {:.2} | {:.2} | {:.1}× |",
        app.name,
        check.seconds,
        check.seconds * 1e6 / calls,
        check.resident_mib,
        check.processor_seconds,
        run.processor_seconds,
        check.processor_seconds / run.processor_seconds
    );
    Ok(())
}

fn main() -> Result<()> {
    let (args, scratch) = (Args::parse(), tempfile::tempdir()?);
    let apps: Vec<App> = match &args.apps {
        Some(file) => toml::from_str::<toml::Table>(&std::fs::read_to_string(file)?)?
            .remove("app")
            .ok_or("no [[app]]")?
            .try_into()?,
        None => {
            let (source, program) = (
                concat!(env!("CARGO_MANIFEST_DIR"), "/benches/programs/ring.c"),
                scratch.path().join("ring"),
            );
            Command::new(&args.rendez).args(["cc", "-O2", "-g", source, "-o"]).arg(&program).status()?;
            let app = |(ranks, arguments): (u32, &str)| App {
                name: format!("`ring {arguments}`"),
                dir: scratch.path().into(),
                program: program.clone(),
                ranks: Some(ranks),
                env: BTreeMap::new(),
                options: Vec::new(),
                inputs: [(args.input.clone(), arguments.split(' ').collect::<Vec<_>>().into())]
                    .into_iter()
                    .collect(),
            };
            ROWS.map(app).into()
        }
    };
    println!(
        "| program | ranks | verdict | runs | calls | s | µs a call | MiB | processor s | `run`, processor s | ratio |"
    );
    println!("|---|--:|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    apps.iter().filter(|app| app.name.contains(&args.filter)).try_for_each(|app| print_row(&args, app))
}
