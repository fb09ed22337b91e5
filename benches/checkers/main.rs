//! `rendez check` beside SPIN and Stateright, which search models written by hand.
//!
//! `cargo bench --bench checkers [-- NAME…]` prints the tables, or only the rows with those names.
//! `six-senders` is run only when it is named. It needs `spin`, `cc` and `prlimit`.

mod contenders;
mod rows;

use contenders::{Run, rendez, spin, stateright};
use rows::{OWN, Row, SHAPES, SIX_SENDERS, UNREDUCED};

/// SPIN's table has two to this power of slots: a few for each state, or as many as its memory leaves room for.
const SPIN_WIDTH: u32 = 24;
const SPIN_WIDTH_LARGE: u32 = 27;

/// How long the search that doubts the engine is given.
const DOUBTING_TIME: &str = "--max-time=2s";

fn time(run: Option<Run>) -> String {
    run.map_or("-".into(), |run| {
        let stopped = if run.finished { "" } else { "stopped at " };
        format!("{stopped}{:.3} ({:.2})", run.seconds, run.cpu_seconds)
    })
}

fn unreduced(row: &Row) {
    println!("\nNo reduction, one thread: {}\n", row.settings.join(" "));
    println!(
        "| checker | states | seconds (CPU) | million states a CPU second | bytes a state |\n|---|---|---|---|---|"
    );
    let runs = [
        ("SPIN", spin(row, false, SPIN_WIDTH)),
        ("Stateright", stateright(row, false, 1)),
        ("Rendez", Some(rendez(row, &["--no-reduce", "--threads=1"]))),
    ];
    for (name, run) in runs.into_iter().filter_map(|(name, run)| Some((name, run?))) {
        let (rate, size) = (run.states as f64 / run.cpu_seconds / 1e6, run.bytes / run.states as f64);
        println!("| {name} | {} | {} | {rate:.2} | {size:.0} |", run.states, time(Some(run)));
    }
}

/// Prints a row, and returns how many times sooner Rendez has its verdict than the better peer.
fn side_by_side(row: &Row, spin_width: u32) -> Option<f64> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let sooner = |a: &Run, b: &Run| a.seconds.total_cmp(&b.seconds);
    let by_threads = [1, cores].into_iter().filter_map(|threads| stateright(row, true, threads));
    let peers = [spin(row, true, spin_width), by_threads.min_by(sooner)];
    let (own, doubting) = (rendez(row, &[]), rendez(row, &["--doubt-engine", DOUBTING_TIME]));
    assert!(own.finished, "{} did not finish", row.name);
    let lead = peers.into_iter().flatten().min_by(sooner).map(|peer| peer.seconds / own.seconds);
    let times = [peers[0], peers[1], Some(own), Some(doubting)].map(time).join(" | ");
    let shown = lead.map_or("-".into(), |lead| format!("{lead:.1}"));
    println!("| {} | {} | {times} | {} | {shown} |", row.name, row.settings.join(" "), own.states);
    lead
}

fn main() {
    let names: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let named = |row: &&Row| names.iter().any(|name| name == row.name);
    let wanted = |row: &&Row| names.is_empty() || named(row);
    [&UNREDUCED].into_iter().filter(wanted).for_each(unreduced);

    println!("\nEvery reduction, to the verdict, in seconds (CPU seconds)\n");
    println!(
        "| shape | size | SPIN | Stateright | Rendez | with `--doubt-engine` | Rendez's states | lead |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let leads: Vec<f64> =
        SHAPES.iter().filter(wanted).filter_map(|row| side_by_side(row, SPIN_WIDTH)).collect();
    if named(&&SIX_SENDERS) {
        side_by_side(&SIX_SENDERS, SPIN_WIDTH_LARGE);
    }
    if leads.len() > 1 {
        let mean = (leads.iter().map(|lead| lead.ln()).sum::<f64>() / leads.len() as f64).exp();
        println!("\nGeometric mean of the shapes' leads: {mean:.1}");
    }

    println!("\nRendez alone, in seconds (CPU seconds)\n");
    println!("| case | size | states | one thread | all threads | speed-up |\n|---|---|---|---|---|---|");
    for row in OWN.iter().filter(wanted) {
        let [one, all] = [rendez(row, &["--threads=1"]), rendez(row, &[])];
        let (times, gain) = ([Some(one), Some(all)].map(time).join(" | "), one.seconds / all.seconds);
        println!("| {} | {} | {} | {times} | {gain:.2} |", row.name, row.settings.join(" "), all.states);
    }
}
