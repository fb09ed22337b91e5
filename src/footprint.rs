//! The table of each rank's shared memory and time to start.

use rendez_model::Rank;
use rendez_model::units::{format_count, format_size_rounded, format_time};
use rendez_protocols::Footprint;
use rendez_traces::terminal::rank_table;

/// The table that `run` and `sim` print, with the sum over all ranks under it. It is empty if no rank has mapped any.
pub fn shared_memory_table<'a>(ranks: &[Footprint], role: impl Fn(Rank) -> Option<&'a str>) -> String {
    if ranks.iter().all(|rank| rank.mapped_bytes == 0) {
        return String::new();
    }
    let cells = |group: &[Rank]| {
        let mean = |figure: fn(&Footprint) -> u64| {
            let sum: f64 = group.iter().map(|rank| figure(&ranks[rank.index()]) as f64).sum();
            (sum / group.len() as f64).round() as u64
        };
        vec![
            format_size_rounded(mean(|it| it.mapped_bytes)),
            format_size_rounded(mean(|it| it.touched_bytes)),
            format_count(mean(|it| it.allocations)),
            format_time(mean(|it| it.start_ns)),
        ]
    };
    let table = rank_table(ranks.len(), role, &["mapped", "touched", "allocations", "time to start"], cells);
    let Footprint { touched_bytes, allocations, .. } = job_footprint(ranks);
    let (touched, allocations) = (format_size_rounded(touched_bytes), format_count(allocations));
    format!("Shared memory: {touched} touched and {allocations} allocations in all\n{table}")
}

/// A whole job's figures: the sums of what is touched and of the allocations, and the most that a rank maps and takes
/// to start.
pub fn job_footprint(ranks: &[Footprint]) -> Footprint {
    ranks.iter().fold(Footprint::default(), |job, rank| Footprint {
        mapped_bytes: job.mapped_bytes.max(rank.mapped_bytes),
        touched_bytes: job.touched_bytes.saturating_add(rank.touched_bytes),
        allocations: job.allocations + rank.allocations,
        start_ns: job.start_ns.max(rank.start_ns),
    })
}
