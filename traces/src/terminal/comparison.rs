//! Runs of the same calls, side by side.

use super::table;
use crate::Totals;
use rendez_model::units::{format_count, format_size, format_time};

/// A column for each run: its heading, its figures, and whether its times mean anything.
pub fn comparison(runs: &[(&str, Totals, bool)]) -> String {
    let row = |label: &str, cell: &dyn Fn(&Totals, bool) -> Option<String>| {
        let cells = runs.iter().map(|(_, totals, timed)| cell(totals, *timed).unwrap_or("-".into()));
        [label.into()].into_iter().chain(cells).collect::<Vec<String>>()
    };
    let time =
        |label, ns: fn(&Totals) -> u64| row(label, &|totals, timed| timed.then(|| format_time(ns(totals))));
    table(&[
        [""].into_iter().chain(runs.iter().map(|run| run.0)).map(String::from).collect(),
        row("messages", &|totals, _| Some(format_count(totals.messages))),
        time("time", |totals| totals.elapsed_ns),
        time("in MPI, all ranks", |totals| totals.in_calls_ns),
        time("mean wait", |totals| totals.mean_wait_ns),
        time("longest wait", |totals| totals.longest_wait_ns),
        row("worst bypass", &|totals, _| Some(format_count(totals.worst_bypass.into()))),
        row("unexpected memory", &|totals, _| totals.unexpected_bytes.map(format_size)),
    ])
}
