//! Times `rendez check` beside SimGrid's model checker on compiled programs:
//! `cargo bench --bench simgrid -- --simgrid DIR`, where `DIR` is SimGrid's build folder or its prefix.
//!
//! Each tool compiles the same source at `-O2`, which is not timed. SimGrid uses its best reduction, `odpor`, and
//! explores one buffering mode where Rendez explores all. Both must find the program correct, and Rendez must
//! list the number of match orders that is known for it.

use clap::Parser;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A program, its argument, its ranks, and its number of match orders. SimGrid also interleaves the messages of
/// collectives, so each further round of `rounds` would take it 90 times as long.
const ROWS: [(&str, u32, u32, usize); 8] = [
    ("gather_any", 3, 4, 1680),
    ("gather_any", 1, 8, 5040),
    ("gather_any", 4, 4, 34_650),
    ("farm", 7, 5, 1536),
    ("farm", 9, 5, 24_576),
    ("rounds", 2, 4, 36),
    ("halo", 3, 4, 4096),
    ("ledger", 4, 9, 576),
];

const PLATFORM: &str = r#"<?xml version='1.0'?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <cluster id="all" prefix="host" suffix="" radical="0-15" speed="1Gf" bw="10GBps" lat="1us"/>
</platform>
"#;

#[derive(Parser)]
struct Args {
    /// SimGrid's build folder or prefix, with its model checker. Without it, only Rendez is timed
    #[arg(long, value_name = "DIR")]
    simgrid: Option<PathBuf>,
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

/// What a command printed, and the seconds that it took.
struct Timed {
    output: String,
    seconds: f64,
}

fn time(command: &mut Command) -> Result<Timed> {
    let start = Instant::now();
    let ran = command.output().map_err(|error| format!("{command:?}: {error}"))?;
    let seconds = start.elapsed().as_secs_f64();
    let output = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
    if ran.status.success() {
        Ok(Timed { output, seconds })
    } else {
        Err(format!("{command:?}:\n{output}").into())
    }
}

fn tool(simgrid: &Path, name: &str) -> Result<PathBuf> {
    let places = ["bin", "smpi_script/bin"].map(|folder| simgrid.join(folder).join(name));
    Ok(places
        .into_iter()
        .rfind(|path| path.exists())
        .ok_or(format!("{} has no {name}", simgrid.display()))?)
}

fn main() -> Result<()> {
    let args = Args::parse();
    let scratch = tempfile::tempdir()?;
    let [ours, theirs, platform] = ["ours", "theirs", "platform.xml"].map(|name| scratch.path().join(name));
    std::fs::write(&platform, PLATFORM)?;
    println!(
        "| program | ranks | match orders | Rendez, s | with --outcomes | SimGrid, s | its runs | ratio |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for (name, size, ranks, orders) in ROWS {
        let (row, size, ranks) = (format!("{name} {size}"), size.to_string(), ranks.to_string());
        if !row.contains(&args.filter) {
            continue;
        }
        let source = format!("{}/benches/simgrid/{name}.c", env!("CARGO_MANIFEST_DIR"));
        time(Command::new(&args.rendez).args(["cc", "-O2", &source, "-o"]).arg(&ours))?;
        let check = |flags: &[&str]| {
            time(
                Command::new(&args.rendez)
                    .args(["check", "--json", "-n", &ranks])
                    .args(flags)
                    .arg("--")
                    .arg(&ours)
                    .arg(&size),
            )
        };
        let (verdict, listing) = (check(&[])?, check(&["--outcomes"])?);
        let report: serde_json::Value = serde_json::from_str(&listing.output)?;
        if report["outcomes"].as_array().map(Vec::len) != Some(orders) {
            return Err(format!("{row} does not have {orders} outcomes").into());
        }
        print!("| `{row}` | {ranks} | {orders} | {:.3} | {:.2} |", verdict.seconds, listing.seconds);
        let Some(simgrid) = &args.simgrid else {
            println!(" | | |");
            continue;
        };
        time(Command::new(tool(simgrid, "smpicc")?).args(["-O2", &source, "-o"]).arg(&theirs))?;
        let mut smpirun = Command::new(tool(simgrid, "smpirun")?);
        smpirun.current_dir(&scratch).arg("-wrapper").arg(tool(simgrid, "simgrid-mc")?);
        smpirun.args(["-np", &ranks, "-platform"]).arg(&platform).arg("--cfg=model-check/reduction:odpor");
        let peer = time(smpirun.arg(&theirs).arg(&size))?;
        let runs =
            peer.output.rsplit_once(" explored traces").and_then(|(before, _)| before.rsplit(' ').next());
        let ratio = peer.seconds / verdict.seconds;
        println!(" {:.2} | {} | {ratio:.0}× |", peer.seconds, runs.unwrap_or("?"));
    }
    Ok(())
}
