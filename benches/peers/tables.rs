//! Sorting samples by floor, and comparing them in Markdown.

use crate::contenders::Library;
use crate::rows::Row;
use crate::{Contender, Sample};
use std::collections::HashMap;

/// The floors of one level are within this factor of its centre.
const SPREAD: f64 = 1.4;
/// A level with less than this share of the samples is noise.
const SHARE_MIN: f64 = 0.05;

/// Takes out the largest group of samples that began and ended at one level, until only noise is left.
fn levels(samples: &[Sample]) -> Vec<Vec<&Sample>> {
    let near = |centre: f64, sample: &Sample| {
        sample.floors_ns.iter().all(|floor| (centre / SPREAD..centre * SPREAD).contains(floor))
    };
    let (mut left, mut levels): (Vec<_>, Vec<_>) = (samples.iter().collect(), Vec::new());
    loop {
        let count = |&centre: &f64| left.iter().filter(|sample| near(centre, sample)).count();
        let centre = left.iter().map(|sample| sample.floors_ns[0]).max_by_key(count);
        let Some(centre) = centre.filter(|centre| count(centre) as f64 > SHARE_MIN * samples.len() as f64)
        else {
            return levels;
        };
        levels.push(left.extract_if(.., |sample| near(centre, sample)).collect());
    }
}

#[derive(Clone, Copy)]
struct Quartiles {
    lower: f64,
    median: f64,
    upper: f64,
}

impl Quartiles {
    fn of(mut values: Vec<f64>) -> Quartiles {
        values.sort_by(f64::total_cmp);
        let [lower, median, upper] = [1, 2, 3].map(|quarters| values[values.len() * quarters / 4]);
        Quartiles { lower, median, upper }
    }
}

/// One row at one level, at which every library has samples of it.
struct Comparison {
    row: Row,
    /// In the order of [`Library::PEERS`].
    peers: [Quartiles; 3],
    rendez: Quartiles,
    /// The time of a round's messages at the hardware's limit.
    limit_ns: Option<f64>,
}

impl Comparison {
    fn best_peer(&self) -> Quartiles {
        self.peers.into_iter().min_by(|a, b| a.median.total_cmp(&b.median)).expect("there are peers")
    }

    fn lead(&self) -> f64 {
        self.best_peer().median / self.rendez.median
    }

    /// Whether Rendez is slower by more than the noise: the middle halves of the two contenders' samples do not overlap.
    fn is_behind(&self) -> bool {
        self.rendez.lower > self.best_peer().upper
    }
}

/// The tables for each level.
pub fn all(samples: &[Sample], rows: &[Row]) -> String {
    levels(samples).iter().map(|level| tables(level, rows)).collect()
}

fn compare(level: &[&Sample], rows: &[Row]) -> Vec<Comparison> {
    let mut times = HashMap::<_, Vec<_>>::new();
    for sample in level {
        times.entry((sample.contender, sample.row)).or_default().push(sample.ns);
    }
    let compare = |(index, &row): (usize, &Row)| {
        let of = |contender| times.get(&(contender, index)).cloned().map(Quartiles::of);
        let [intel, open_mpi, mpich, rendez] = Library::ALL.map(|library| of(Contender::Library(library)));
        let limits = row.ways().iter().filter_map(|&way| Some(of(Contender::Limit(way))?.median));
        let limit_ns = limits.reduce(f64::min).map(|ns| ns * row.messages() as f64);
        Some(Comparison { row, peers: [intel?, open_mpi?, mpich?], rendez: rendez?, limit_ns })
    };
    rows.iter().enumerate().filter_map(compare).collect()
}

fn tables(level: &[&Sample], rows: &[Row]) -> String {
    let floor = Quartiles::of(level.iter().flat_map(|sample| sample.floors_ns).collect()).median;
    let comparisons = compare(level, rows);
    let peers = Library::PEERS.map(Library::name).join(" | ");
    let mut text = format!(
        "\nFloor {floor:.0} ns: {} samples, which cover {} of {} rows. Median µs a round.\n\n",
        level.len(),
        comparisons.len(),
        rows.len()
    );
    text += &format!(
        "| row | {peers} | Rendez | lead over the best | share of the limit |\n|---|{}\n",
        "--:|".repeat(6)
    );
    for it in &comparisons {
        let times: String =
            it.peers.iter().chain([&it.rendez]).map(|ns| format!(" {:.2} |", ns.median / 1e3)).collect();
        let share = it.limit_ns.map_or(String::new(), |ns| format!("{:.0}%", 100.0 * ns / it.rendez.median));
        let remark = if it.is_behind() { ", behind" } else { "" };
        text += &format!("| {} |{times} {:.2}×{remark} | {share} |\n", it.row, it.lead());
    }
    text += &format!(
        "\n| geometric mean of the lead over | {peers} | the best | rows behind |\n|---|{}\n",
        "--:|".repeat(5)
    );
    text += &summary("all rows", &comparisons, |_| true);
    text += &summary("bytes just written", &comparisons, |row| row.pattern.is_written);
    text += &summary("under 1 KiB", &comparisons, |row| row.bytes < 1 << 10);
    text + &summary("from 1 KiB", &comparisons, |row| row.bytes >= 1 << 10)
}

fn summary(name: &str, comparisons: &[Comparison], includes: fn(Row) -> bool) -> String {
    let chosen: Vec<_> = comparisons.iter().filter(|it| includes(it.row)).collect();
    let mean = |lead: &dyn Fn(&Comparison) -> f64| {
        let logs: f64 = chosen.iter().map(|it| lead(it).ln()).sum();
        format!(" {:.2}× |", (logs / chosen.len() as f64).exp())
    };
    let over_each: String = (0..3).map(|peer| mean(&|it| it.peers[peer].median / it.rendez.median)).collect();
    let behind = chosen.iter().filter(|it| it.is_behind()).count();
    format!("| {name} |{over_each}{} {behind} of {} |\n", mean(&Comparison::lead), chosen.len())
}
