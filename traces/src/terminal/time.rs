//! Where each rank's time went.

use super::rank_table;
use rendez_model::units::format_time;
use rendez_model::{Rank, Workload};

/// Each rank's nanoseconds under each heading, as shares of its total. Headings that nobody used are left out.
pub fn time_spent<const N: usize>(job: &impl Workload, headings: [&str; N], ranks: &[[u64; N]]) -> String {
    let used: Vec<usize> = (0..N).filter(|&column| ranks.iter().any(|spent| spent[column] > 0)).collect();
    if used.is_empty() {
        return String::new();
    }
    let header: Vec<&str> =
        ["total"].into_iter().chain(used.iter().map(|&column| headings[column])).collect();
    let cells = |group: &[Rank]| {
        let sum = |column: usize| group.iter().map(|rank| ranks[rank.index()][column] as f64).sum::<f64>();
        let total: f64 = used.iter().map(|&column| sum(column)).sum();
        let shares = used.iter().map(|&column| format!("{:.1}%", 100.0 * sum(column) / total.max(1.0)));
        [format_time((total / group.len() as f64) as u64)].into_iter().chain(shares).collect()
    };
    format!("Where the time went\n{}", rank_table(ranks.len(), |rank| job.role(rank), &header, cells))
}
