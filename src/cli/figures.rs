//! The table in which `sim --matrix` sets its cases side by side.

use super::matrix::Point;
use super::results::{Entry, Status, fact};
use indexmap::{IndexMap, IndexSet};
use rendez::checker::sim::{Schedule, Spent};
use rendez::model::units::{format_count, format_size_rounded, format_time};
use rendez::protocols::Footprint;
use rendez::{Figures, LISTED_RANKS_MAX, Report, job_footprint};
use serde::Deserialize;

/// The most distinct failures that are spelled out under the table.
const FAILURES_MAX: usize = 5;

/// The figures of one simulated case, under their names in JSON.
#[derive(Deserialize)]
pub struct SimFigures {
    schedule: Schedule,
    runs: u64,
    messages: u64,
    virtual_ns: u64,
    #[serde(default)]
    service: Vec<Service>,
    #[serde(default)]
    spent: Vec<Spent>,
    #[serde(default)]
    shared_memory: Vec<Footprint>,
}

#[derive(Deserialize)]
struct Service {
    longest_wait_ns: u64,
    worst_bypass: u32,
}

impl SimFigures {
    pub fn of(report: &Report) -> Option<SimFigures> {
        let Figures::Sim { schedule, runs, messages, virtual_ns, ref spent, .. } = report.figures else {
            return None;
        };
        let service = report.service.iter();
        let service =
            service.map(|it| Service { longest_wait_ns: it.longest_wait_ns, worst_bypass: it.worst_bypass });
        let (spent, shared_memory) = (as_in_json(spent), as_in_json(&report.shared_memory));
        Some(SimFigures {
            schedule,
            runs,
            messages,
            virtual_ns,
            service: service.collect(),
            spent,
            shared_memory,
        })
    }

    /// The share of the time in which the ranks ran that went into polls, as a sampling profiler would find it.
    fn share_in_polls(&self) -> Option<String> {
        let sum = |ns: fn(&Spent) -> u64| self.spent.iter().map(|spent| ns(spent) as f64).sum::<f64>();
        let polling = sum(|it| it.polling_ns.iter().sum::<u64>() + it.event_library_ns);
        let running = sum(|it| it.total_ns() - it.run_queue_ns - it.waiting_ns);
        (running > 0.0).then(|| format!("{:.1}%", 100.0 * polling / running))
    }
}

/// A list by rank, unless JSON leaves it out: a table must be the same whether or not it is merged.
fn as_in_json<T: Clone>(by_rank: &[T]) -> Vec<T> {
    if by_rank.len() > LISTED_RANKS_MAX { Vec::new() } else { by_rank.to_vec() }
}

/// What the table has of a case, beside its file and its verdict.
#[derive(Default)]
pub struct Row {
    pub point: Point,
    pub figures: Option<SimFigures>,
    pub repeat: Option<String>,
}

struct Column {
    heading: String,
    cells: Vec<String>,
    is_numeric: bool,
}

/// A row for each case, and then each distinct failure with the command that repeats its first case.
pub fn table(entries: &[Entry]) -> String {
    let column = |heading: &str, is_numeric, cell: &dyn Fn(&Entry) -> Option<String>| Column {
        heading: heading.into(),
        cells: entries.iter().map(|entry| cell(entry).unwrap_or_default()).collect(),
        is_numeric,
    };
    let figure = |heading, cell: &dyn Fn(&SimFigures) -> Option<String>| {
        column(heading, true, &|entry| cell(entry.row.figures.as_ref()?))
    };
    let has_one_file = entries.iter().all(|entry| entry.file == entries[0].file);
    let is_sweep = entries.iter().any(|entry| entry.row.figures.as_ref().is_some_and(|it| it.runs > 1));
    let mut ranks = entries.iter().flat_map(|entry| &entry.row.figures).flat_map(|it| &it.spent);
    let is_about_progress = ranks.any(|spent| spent.run_queue_ns > 0 || spent.event_library_ns > 0);
    let memory = |heading, cell: fn(Footprint) -> String| {
        figure(heading, &|it| (!it.shared_memory.is_empty()).then(|| cell(job_footprint(&it.shared_memory))))
    };
    let keys: IndexSet<&String> = entries.iter().flat_map(|entry| entry.row.point.keys()).collect();
    let mut columns = vec![
        column("", false, &|entry| Some(entry.mark().into())),
        column("file", false, &|entry| (!has_one_file).then(|| entry.file.clone())),
    ];
    columns.extend(keys.iter().map(|&key| column(key, false, &|entry| entry.row.point.get(key).cloned())));
    columns.extend([
        column("verdict", false, &|entry| Some(entry.judgement.short.clone())),
        figure("runs", &|it| is_sweep.then(|| format_count(it.runs))),
        figure("messages", &|it| Some(format_count(it.messages))),
        figure("virtual time", &|it| {
            (it.schedule != Schedule::Adversarial).then(|| format_time(it.virtual_ns))
        }),
        figure("in polls", &|it| it.share_in_polls().filter(|_| is_about_progress)),
        memory("time to start", |job| format_time(job.start_ns)),
        memory("allocations", |job| format_count(job.allocations)),
        memory("touched", |job| format_size_rounded(job.touched_bytes)),
        memory("most mapped", |job| format_size_rounded(job.mapped_bytes)),
        figure("longest wait", &|it| it.service.iter().map(|it| it.longest_wait_ns).max().map(format_time)),
        figure("worst bypass", &|it| {
            it.service.iter().map(|it| u64::from(it.worst_bypass)).max().map(format_count)
        }),
    ]);
    columns.retain(|column| column.cells.iter().any(|cell| !cell.is_empty()));
    let title =
        entries.first().filter(|_| has_one_file).map_or(String::new(), |entry| format!("{}\n", entry.file));
    format!("{title}{}\n{}", lay_out(&columns, entries.len()), failures(entries))
}

fn lay_out(columns: &[Column], rows: usize) -> String {
    let mut lines = vec![String::new(); rows + 1];
    for Column { heading, cells, is_numeric } in columns {
        let texts = || std::iter::once(heading).chain(cells);
        let width = texts().map(|text| text.chars().count()).max().unwrap_or(0);
        for (line, text) in lines.iter_mut().zip(texts()) {
            *line += &if *is_numeric { format!("{text:>width$}   ") } else { format!("{text:width$}   ") };
        }
    }
    lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}

fn failures(entries: &[Entry]) -> String {
    let mut firsts: IndexMap<&str, &Entry> = IndexMap::new();
    for entry in
        entries.iter().filter(|it| matches!(it.judgement.status, Status::Failed | Status::Incomplete))
    {
        firsts.entry(&entry.judgement.headline).or_insert(entry);
    }
    let told = |(headline, entry): (&&str, &&Entry)| match &entry.row.repeat {
        Some(command) => format!("{headline}\n{}", fact("repeat", command)),
        None => format!("{headline}\n{}", fact("first in", &entry.name)),
    };
    let mut text: String = firsts.iter().take(FAILURES_MAX).map(told).collect();
    if let more @ 1.. = firsts.len().saturating_sub(FAILURES_MAX) {
        text += &format!("… and {more} more; --json and --junit have them all\n");
    }
    text
}
