//! What recording adds to a call, a replay beside SimGrid's, and how long the page takes to open:
//! `cargo bench --bench traces`.
//!
//! A replay's time is processor time, the kernel's share included, and all its contenders use one thread.

use clap::{Parser, ValueEnum};
use std::error::Error;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const RANKS: u64 = 16;
/// The actions of one rank in one step of the halo exchange.
const ACTIONS_PER_STEP: u64 = 6;
const PLATFORM: &str = r#"<?xml version="1.0"?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1"><cluster id="c" prefix="n" suffix="" radical="0-15" speed="1Gf" bw="10GBps" lat="1us"/></platform>
"#;

/// The events in one step of the simulator's halo exchange.
const EVENTS_PER_STEP: u64 = 1400;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Table {
    Recording,
    Replay,
    Page,
}

#[derive(Parser)]
struct Args {
    /// The one table to print
    only: Option<Table>,
    /// The actions in the longest trace; the others have a tenth and a hundredth of that
    #[arg(long, default_value_t = 10_000_000)]
    events: u64,
    /// The binary to time
    #[arg(long, default_value = env!("CARGO_BIN_EXE_rendez"))]
    rendez: PathBuf,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let (folder, rendez) = (tempfile::tempdir()?, std::path::absolute(&args.rendez)?);
    for &table in Table::value_variants().iter().filter(|&&table| args.only.is_none_or(|only| only == table))
    {
        match table {
            Table::Recording => recording(folder.path(), &rendez)?,
            Table::Replay => replay(folder.path(), &rendez, args.events)?,
            Table::Page => page(folder.path(), &rendez)?,
        }
        println!();
    }
    Ok(())
}

fn recording(folder: &Path, rendez: &Path) -> Result<()> {
    fs::write(folder.join("calls.c"), include_str!("calls.c"))?;
    println!("| library | a call, ns | recorded, ns | added, ns |\n|---|---|---|---|");
    for library in ["openmpi", "mpich"] {
        shell(folder, rendez, &format!("mpicc.{library} -O2 calls.c -o calls"))?;
        let (mut plain, mut recorded) = (f64::MAX, f64::MAX);
        for _ in 0..3 {
            let job = format!("mpirun.{library} -n 1 ./calls");
            plain = plain.min(shell(folder, rendez, &job)?.trim().parse()?);
            recorded = recorded
                .min(shell(folder, rendez, &format!("\"$0\" record --trace t -- {job}"))?.trim().parse()?);
        }
        println!("| {library} | {plain:.0} | {recorded:.0} | {:.0} |", recorded - plain);
    }
    Ok(())
}

fn replay(folder: &Path, rendez: &Path, most: u64) -> Result<()> {
    fs::write(folder.join("platform.xml"), PLATFORM)?;
    println!("| events | rendez replay | once imported | smpirun -replay | ratio |\n|---|---|---|---|---|");
    for events in [100, 10, 1].map(|part| most / part) {
        write_halo(folder, events.div_ceil(RANKS * ACTIONS_PER_STEP))?;
        shell(folder, rendez, "\"$0\" import halo.ti -o halo.trace")?;
        let commands = [
            "\"$0\" replay halo.ti",
            "\"$0\" replay halo.trace",
            &format!("smpirun -np {RANKS} -platform platform.xml -replay halo.ti"),
        ];
        let costs =
            commands.iter().map(|command| cost(folder, rendez, command)).collect::<Result<Vec<_>>>()?;
        let cells: String =
            costs.iter().map(|(seconds, mib)| format!(" {seconds:.2} s, {mib:.0} MiB |")).collect();
        println!("| {events} |{cells} {:.1} |", costs[2].0 / costs[0].0);
    }
    Ok(())
}

/// Times Chromium by the clock, from its start until it has saved a picture of the page. The median of three counts.
fn page(folder: &Path, rendez: &Path) -> Result<()> {
    const DRAWN: &str =
        "<script>if (rendez.panels[0].sequence.arrows.length > 0) console.log('all', 'drawn')</script>";
    fs::write(folder.join("halo.toml"), include_str!("../../examples/simulation/halo.toml"))?;
    // Chromium's sandbox refuses root.
    let sandbox = if folder.metadata()?.uid() == 0 { "--no-sandbox" } else { "" };
    let browse = format!(
        "chromium --headless --disable-gpu --no-first-run --disable-background-networking {sandbox} \
         --disable-component-update --disable-sync --user-data-dir=profile --enable-logging=stderr \
         --window-size=1400,1400 --screenshot=page.png page.html 2>&1"
    );
    println!("| events | the page | opens in |\n|---|---|---|");
    for steps in [1_000_u64, 1_000_000].map(|events| events.div_ceil(EVENTS_PER_STEP)) {
        let run = format!("\"$0\" sim halo.toml --set steps={steps} --trace page.trace --json");
        let run: serde_json::Value = serde_json::from_str(&shell(folder, rendez, &run)?)?;
        shell(folder, rendez, "\"$0\" report page.trace -o page.html")?;
        let page = fs::read_to_string(folder.join("page.html"))?;
        let megabytes = page.len() as f64 / 1e6;
        fs::write(folder.join("page.html"), page + DRAWN)?;
        let mut seconds = [0.0; 3];
        for turn in &mut seconds {
            let start = Instant::now();
            if !shell(folder, rendez, &browse)?.contains("all drawn") {
                return Err("the page drew no arrows".into());
            }
            *turn = start.elapsed().as_secs_f64();
        }
        seconds.sort_by(f64::total_cmp);
        println!("| {} | {megabytes:.1} MB | {:.2} s |", run["events"], seconds[1]);
    }
    Ok(())
}

/// Runs a command in which `$0` is Rendez, and returns what it printed.
fn shell(folder: &Path, rendez: &Path, command: &str) -> Result<String> {
    let as_root = ["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"].map(|name| (name, "1"));
    let output =
        Command::new("sh").args(["-c", command]).arg(rendez).envs(as_root).current_dir(folder).output()?;
    if !output.status.success() {
        return Err(format!("`{command}` failed: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

/// A command's seconds and its peak memory in MiB, by GNU time.
fn cost(folder: &Path, rendez: &Path, command: &str) -> Result<(f64, f64)> {
    shell(folder, rendez, &format!("/usr/bin/time -f '%U %S %M' -o cost {command}"))?;
    let text = fs::read_to_string(folder.join("cost"))?;
    let numbers: Vec<f64> = text.split_whitespace().map(str::parse).collect::<std::result::Result<_, _>>()?;
    Ok((numbers[0] + numbers[1], numbers[2] / 1024.0))
}

/// A ring's halo exchange in SimGrid's form. It has no wildcards, as `smpirun -replay` stalls on them.
fn write_halo(folder: &Path, steps: u64) -> Result<()> {
    let mut index = String::new();
    for rank in 0..RANKS {
        index += &format!("halo-{rank}.txt\n");
        let mut out = BufWriter::new(File::create(folder.join(format!("halo-{rank}.txt")))?);
        let (left, right) = ((rank + RANKS - 1) % RANKS, (rank + 1) % RANKS);
        writeln!(out, "{rank} init")?;
        for step in 0..steps {
            let (flops, doubles) = (20_000 + (rank * 7919 + step * 104_729) % 5000, 16 << (step % 6));
            writeln!(out, "{rank} compute {flops}")?;
            writeln!(out, "{rank} irecv {left} 1 {doubles} 0\n{rank} irecv {right} 2 {doubles} 0")?;
            writeln!(out, "{rank} isend {right} 1 {doubles} 0\n{rank} isend {left} 2 {doubles} 0")?;
            writeln!(out, "{rank} waitall 4")?;
        }
        writeln!(out, "{rank} finalize")?;
        out.flush()?;
    }
    Ok(fs::write(folder.join("halo.ti"), index)?)
}
