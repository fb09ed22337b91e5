//! The table of service per sender, and the timeline of who was served when.

use super::{name, table};
use crate::service::{ReceiverHistory, SenderService, ServiceLog};
use rendez_model::units::{format_count, format_time};
use rendez_model::{Rank, Workload};
use std::cmp::Reverse;

const RECEIVERS_MAX: usize = 2;
const SENDERS_MAX: usize = 12;
const COLUMNS: usize = 60;

/// How the receivers with the worst bypasses served their senders; if there was no bypass, the receiver
/// with the most senders. A receiver with one sender has no choice to make, and is never shown.
pub fn service(job: &impl Workload, service: &ServiceLog) -> String {
    let by_sender = service.by_sender();
    let worst =
        |senders: &[SenderService]| senders.iter().map(|served| served.worst_bypass).max().unwrap_or(0);
    let mut receivers: Vec<&[SenderService]> =
        by_sender.chunk_by(|a, b| a.receiver == b.receiver).filter(|senders| senders.len() > 1).collect();
    receivers.sort_by_key(|senders| Reverse((worst(senders), senders.len())));
    let shown = receivers.iter().filter(|senders| worst(senders) > 0).count().clamp(1, RECEIVERS_MAX);
    let mut parts: Vec<String> = (receivers.iter().take(shown))
        .map(|senders| one_receiver(job, &service.receivers[&senders[0].receiver], senders))
        .collect();
    if service.is_partial() && !parts.is_empty() {
        parts.push(format!(
            "Only the first {} pairs of ranks were followed.\n",
            format_count(ServiceLog::PAIRS_MAX as u64)
        ));
    }
    parts.join("\n")
}

fn one_receiver(job: &impl Workload, history: &ReceiverHistory, senders: &[SenderService]) -> String {
    let mut shown = senders.to_vec();
    shown.sort_by_key(|served| Reverse((served.worst_bypass, served.longest_wait_ns)));
    shown.truncate(SENDERS_MAX);
    shown.sort_by_key(|served| served.sender);
    let mut title = format!("Service at {}", name(job, senders[0].receiver));
    if shown.len() < senders.len() {
        title += &format!(
            ", for the {} worst served of {} senders",
            shown.len(),
            format_count(senders.len() as u64)
        );
    }
    let mut rows =
        vec![["sender", "messages", "mean wait", "longest wait", "worst bypass"].map(String::from).to_vec()];
    rows.extend(shown.iter().map(|served| {
        vec![
            name(job, served.sender),
            format_count(served.messages),
            format_time(served.mean_wait_ns),
            format_time(served.longest_wait_ns),
            format_count(served.worst_bypass.into()),
        ]
    }));
    let ranks: Vec<Rank> = shown.iter().map(|served| served.sender).collect();
    format!("{title}\n{}\n{}", table(&rows), timeline(history, &ranks))
}

/// A row for each sender, shaded by its share of the messages served in each column.
fn timeline(history: &ReceiverHistory, senders: &[Rank]) -> String {
    let columns = COLUMNS.min(history.buckets());
    let buckets =
        |column: usize| column * history.buckets() / columns..(column + 1) * history.buckets() / columns;
    let count =
        |served: &[u32], column| served[buckets(column)].iter().map(|&count| u64::from(count)).sum::<u64>();
    let totals: Vec<u64> = (0..columns)
        .map(|column| history.senders.values().map(|sender| count(&sender.served, column)).sum())
        .collect();
    let width = senders.last().map_or(0, |rank| format!("rank {rank}").len());
    let mut text = String::new();
    for rank in senders {
        let sender = &history.senders[rank];
        let waited = history.waited(sender);
        let cell = |column| match count(&sender.served, column) {
            0 if buckets(column).any(|bucket| waited >> bucket & 1 == 1) => '·',
            0 => ' ',
            served => ['░', '▒', '▓', '█'][((4 * served - 1) / totals[column]) as usize],
        };
        text += &format!(
            "  {:width$} │{}│\n",
            format!("rank {rank}"),
            (0..columns).map(cell).collect::<String>()
        );
    }
    let (start, end) = (format_time(history.start_ns), format_time(history.end_ns));
    let gap = (columns + 1).saturating_sub(start.len());
    text + &format!("  {:width$} {start} {end:>gap$}\n", "")
        + &format!("  {:width$} ░▒▓█ served, darker for a larger share   · waiting\n", "")
}
