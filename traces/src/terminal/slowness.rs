//! Why a job is slow: the causes first, and then the figures behind them.

use super::{rank_table, table};
use crate::time::{Cause, CriticalPath, MpiTime, Place, RankTime, TimeReport, WhatIf};
use rendez_model::units::{format_count, format_size_rounded, format_time};
use rendez_model::{Rank, Workload};
use std::cmp::Reverse;

const CAUSES_MAX: usize = 3;
const SITES_MAX: usize = 8;
const ROWS_MAX: usize = 3;
/// A shorter backlog gets one line.
const BACKLOG_MIN: u32 = 8;
const CALLERS_MAX: usize = 3;
const CALL_CHARS_MAX: usize = 48;

/// A column of the table of ranks.
type Column = (&'static str, fn(&RankTime) -> u64);

const COLUMNS: [Column; 7] = [
    ("computing", |time| time.computing_ns),
    ("in MPI", |time| time.mpi.in_mpi_ns),
    ("late sender", |time| time.mpi.late_sender_ns),
    ("late receiver", |time| time.mpi.late_receiver_ns),
    ("no progress", |time| time.mpi.no_progress_ns),
    ("collective", |time| time.mpi.collective_ns),
    ("finished", |time| time.finished_ns),
];

/// The paragraphs of a report on a run's time.
pub fn slowness(job: &impl Workload, time: &TimeReport) -> Vec<String> {
    vec![
        causes(time),
        by_rank(job, time),
        by_site(time),
        critical_path(time),
        backlogs(time),
        what_if(&time.what_if),
    ]
}

fn percent(ns: u64, of_ns: u64) -> String {
    format!("{:.0}%", 100.0 * ns as f64 / of_ns.max(1) as f64)
}

/// " ← solver.c:40 ← main.c:9", for the callers whose lines are known.
fn callers(place: &Place) -> String {
    let known = place.callers().iter().filter(|frame| frame.line > 0);
    known.take(CALLERS_MAX).map(|frame| format!(" ← {}:{}", file_name(&frame.file), frame.line)).collect()
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn in_full(place: &Place) -> String {
    format!("{}{}", place.at, callers(place))
}

/// "halo.c:12 ← main.c:9".
fn lines_only(place: &Place) -> String {
    format!("{}{}", file_name(&place.at.file_and_line()), callers(place))
}

/// As [`lines_only`], with the start of the call's text.
fn in_brief(place: &Place) -> String {
    let call: String = place.at.text.chars().take(CALL_CHARS_MAX).collect();
    let cut = if call.len() < place.at.text.len() { "…" } else { "" };
    format!("{}: {call}{cut}{}", file_name(&place.at.file_and_line()), callers(place))
}

/// A table whose last column is text of any length, and so is set to the left.
fn table_with_text(rows: impl IntoIterator<Item = (Vec<String>, String)>) -> String {
    let (figures, texts): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    table(&figures).lines().zip(texts).map(|(figures, text)| format!("{figures}   {text}\n")).collect()
}

fn causes(time: &TimeReport) -> String {
    let all_ns = time.elapsed_ns * time.ranks.len() as u64;
    let computing = percent(time.ranks.iter().map(|rank| rank.computing_ns).sum(), all_ns);
    let elapsed = format_time(time.elapsed_ns);
    let mut text = format!("Why it took {elapsed}: the ranks compute for {computing} of their time");
    text += if time.causes.is_empty() { ", and no cause costs 1% of it\n" } else { "\n" };
    for (number, Cause { message, cost_ns, at, notes, advice, .. }) in
        (1..).zip(&time.causes).take(CAUSES_MAX)
    {
        text += &format!("  {number}. {message}\n         {}\n", in_full(at));
        for note in notes {
            text += &format!("     {}{}\n", note.text, if note.places.is_empty() { "." } else { ":" });
            text.extend(note.places.iter().map(|place| format!("         {}\n", in_full(place))));
        }
        let (cost, share) = (format_time(*cost_ns), percent(*cost_ns, all_ns));
        text += &format!(
            "     With all the waiting behind it, it costs {cost}, or {share} of the ranks' time.\n"
        );
        if time.causes[..number - 1].iter().all(|earlier| earlier.advice != *advice) {
            text += &format!("     {advice}\n");
        }
    }
    text
}

fn waited_for(time: &MpiTime) -> String {
    let share =
        |it: &crate::time::RankShare| format!("rank {} ({})", it.rank, percent(it.ns, time.waiting_ns()));
    time.waited_for.first().map_or("-".into(), share)
}

fn by_rank(job: &impl Workload, time: &TimeReport) -> String {
    // A column that is next to nothing on every rank is left out.
    let matters = |(_, ns): &&Column| time.ranks.iter().any(|rank| ns(rank) > time.elapsed_ns / 1000);
    let columns: Vec<&Column> = COLUMNS[..2].iter().chain(COLUMNS[2..].iter().filter(matters)).collect();
    let headings: Vec<&str> = columns.iter().map(|column| column.0).chain(["waits most for"]).collect();
    let cells = |group: &[Rank]| {
        let times = || group.iter().map(|rank| &time.ranks[rank.index()]);
        let means =
            columns.iter().map(|(_, ns)| format_time(times().map(ns).sum::<u64>() / group.len() as u64));
        let peer = if let [rank] = group { waited_for(&time.ranks[rank.index()].mpi) } else { "-".into() };
        means.chain([peer]).collect()
    };
    let rows = rank_table(time.ranks.len(), |rank| job.role(rank), &headings, cells);
    let mut text = format!("Time by rank, with the waiting that is part of its time in MPI\n{rows}");
    let computing = || time.ranks.iter().map(|rank| rank.computing_ns).zip(0..);
    if let (Some(least), Some(most), true) =
        (computing().min(), computing().max(), rows.lines().count() <= time.ranks.len())
    {
        let [least, most] =
            [least, most].map(|(ns, rank): (u64, u32)| format!("{} on rank {rank}", format_time(ns)));
        text += &format!("  Computing takes from {least} to {most}.\n");
    }
    text
}

fn by_site(time: &TimeReport) -> String {
    if time.sites.is_empty() {
        return String::new();
    }
    let header = (["in MPI", "calls", "waiting", "most for"].map(String::from).to_vec(), "call".into());
    let rows = time.sites.iter().take(SITES_MAX).map(|site| {
        let mpi = &site.mpi;
        let waiting = percent(mpi.waiting_ns(), mpi.in_mpi_ns);
        (
            vec![format_time(mpi.in_mpi_ns), format_count(mpi.calls), waiting, waited_for(mpi)],
            in_brief(&site.at),
        )
    });
    format!("Time by call site, over all ranks\n{}", table_with_text([header].into_iter().chain(rows)))
}

fn critical_path(time: &TimeReport) -> String {
    let CriticalPath { computing_ns, in_mpi_ns, ref by_rank_ns, ref regions, .. } = time.critical_path;
    let mut ranks: Vec<(usize, u64)> =
        by_rank_ns.iter().copied().enumerate().filter(|it| it.1 > time.elapsed_ns / 100).collect();
    ranks.sort_by_key(|&(_, ns)| Reverse(ns));
    let share =
        |&(rank, ns): &(usize, u64)| format!(", {} on rank {rank}", percent(ns, computing_ns + in_mpi_ns));
    let shares: String = ranks.iter().take(ROWS_MAX).map(share).collect();
    let (computing, in_mpi) = (format_time(computing_ns), format_time(in_mpi_ns));
    let text = format!("Critical path: {computing} computing and {in_mpi} in MPI{shares}\n");
    if regions.is_empty() {
        return text;
    }
    let header = (["on the path", "mean rank"].map(String::from).to_vec(), "computing".into());
    let rows = regions.iter().take(ROWS_MAX).map(|region| {
        let code = match &region.after {
            Some(after) if *after == region.before && after.stack.is_empty() => {
                format!("at {}", lines_only(after))
            }
            Some(after) if *after == region.before => format!("between calls from {}", lines_only(after)),
            Some(after) => format!("from {} to {}", lines_only(after), lines_only(&region.before)),
            None => format!("from the start to {}", lines_only(&region.before)),
        };
        (vec![format_time(region.on_path_ns), format_time(region.mean_ns)], code)
    });
    text + &table_with_text([header].into_iter().chain(rows))
}

fn backlogs(time: &TimeReport) -> String {
    match time.backlogs.first().map_or(0, |longest| longest.messages) {
        0 => return String::new(),
        few @ ..BACKLOG_MIN => return format!("Backlog of unexpected messages: at most {few} at any rank\n"),
        _ => {}
    }
    let header = (["", "messages", "held", "at"].map(String::from).to_vec(), "most are from".into());
    let rows = time.backlogs.iter().take(ROWS_MAX).map(|backlog| {
        let figures = vec![
            format!("rank {}", backlog.peak.rank),
            format_count(backlog.messages.into()),
            format_size_rounded(backlog.bytes),
            format_time(backlog.peak.at_ns),
        ];
        (figures, in_brief(&backlog.sent_at))
    });
    format!("Longest backlogs of unexpected messages\n{}", table_with_text([header].into_iter().chain(rows)))
}

fn what_if(replays: &[WhatIf]) -> String {
    let Some(WhatIf { profile, .. }) = replays.first() else { return String::new() };
    let header = ["", "time", "in MPI, all ranks", "longest wait", "worst bypass", "unexpected memory"];
    let row = |replay: &WhatIf| {
        let figures = replay.totals.map_or(["does not finish", "-", "-", "-", "-"].map(String::from), |it| {
            [
                format_time(it.elapsed_ns),
                format_time(it.in_calls_ns),
                format_time(it.longest_wait_ns),
                format_count(it.worst_bypass.into()),
                it.unexpected_bytes.map_or("-".into(), format_size_rounded),
            ]
        });
        [replay.set.clone().unwrap_or("unchanged".into())].into_iter().chain(figures).collect()
    };
    let rows: Vec<Vec<String>> =
        [header.map(String::from).to_vec()].into_iter().chain(replays.iter().map(row)).collect();
    format!(
        "What another setting would change, in a simulation of the same calls under {profile}\n{}",
        table(&rows)
    )
}
