//! The table in which `sim --matrix` sets its cases side by side.

use super::matrix::Point;
use super::results::{Entry, Status, fact};
use indexmap::{IndexMap, IndexSet};
use rendez::checker::sim::Schedule;
use rendez::model::units::{format_count, format_time};
use rendez::{Figures, Report};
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
}

#[derive(Deserialize)]
struct Service {
    longest_wait_ns: u64,
    worst_bypass: u32,
}

impl SimFigures {
    pub fn of(report: &Report) -> Option<SimFigures> {
        let Figures::Sim { schedule, runs, messages, virtual_ns, .. } = report.figures else { return None };
        let service = report.service.iter();
        let service =
            service.map(|it| Service { longest_wait_ns: it.longest_wait_ns, worst_bypass: it.worst_bypass });
        Some(SimFigures { schedule, runs, messages, virtual_ns, service: service.collect() })
    }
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
