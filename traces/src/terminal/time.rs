//! Where each rank's time went.

use super::{name, table};
use rendez_model::units::format_time;
use rendez_model::{Rank, Workload};

const ROWS_MAX: usize = 8;

/// Each rank's nanoseconds under each heading, as shares of its total. Headings that nobody used are left
/// out. In a large job, neighbouring ranks of one role share a row, which shows their mean.
pub fn time_spent<const N: usize>(job: &impl Workload, headings: [&str; N], ranks: &[[u64; N]]) -> String {
    let used: Vec<usize> = (0..N).filter(|&column| ranks.iter().any(|spent| spent[column] > 0)).collect();
    if used.is_empty() {
        return String::new();
    }
    let all: Vec<Rank> = (0..ranks.len() as u32).map(Rank).collect();
    let mut groups: Vec<&[Rank]> =
        all.chunk_by(|&a, &b| all.len() > ROWS_MAX && job.role(a) == job.role(b)).collect();
    if groups.len() > ROWS_MAX {
        groups = vec![&all];
    }
    let header = ["", "total"].into_iter().chain(used.iter().map(|&column| headings[column]));
    let mut rows = vec![header.map(String::from).collect()];
    for group in groups {
        let sum = |column: usize| group.iter().map(|rank| ranks[rank.index()][column] as f64).sum::<f64>();
        let total: f64 = used.iter().map(|&column| sum(column)).sum();
        let shares = used.iter().map(|&column| format!("{:.1}%", 100.0 * sum(column) / total.max(1.0)));
        let mean = format_time((total / group.len() as f64) as u64);
        rows.push([group_name(job, group), mean].into_iter().chain(shares).collect());
    }
    format!("Where the time went\n{}", table(&rows))
}

fn group_name(job: &impl Workload, group: &[Rank]) -> String {
    let (first, last) = (group[0], group[group.len() - 1]);
    match job.role(first).filter(|&role| group.iter().all(|&rank| job.role(rank) == Some(role))) {
        _ if first == last => name(job, first),
        Some(role) => format!("ranks {first}-{last} ({role}), mean"),
        None => format!("ranks {first}-{last}, mean"),
    }
}
