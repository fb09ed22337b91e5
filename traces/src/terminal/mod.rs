//! Reports as plain text. Each function returns whole lines, or nothing if there is nothing to tell.

mod comparison;
mod hang;
mod ranks;
mod service;
mod slowness;
mod time;

pub use comparison::comparison;
pub use hang::hang;
pub use ranks::rank_table;
pub use service::service;
pub use slowness::slowness;
pub use time::time_spent;

use rendez_model::{Rank, Workload};

/// "rank 2", or "rank 2 (server)".
fn name(job: &impl Workload, rank: Rank) -> String {
    name_in_role(rank, job.role(rank))
}

fn name_in_role(rank: Rank, role: Option<&str>) -> String {
    role.map_or(format!("rank {rank}"), |role| format!("rank {rank} ({role})"))
}

/// Indented rows in columns: the first to the left, the others to the right.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let cell = |(column, text): (usize, &String)| match column {
        0 => format!("  {text:<0$}", width(0)),
        _ => format!("   {text:>0$}", width(column)),
    };
    rows.iter().map(|row| row.iter().enumerate().map(cell).collect::<String>() + "\n").collect()
}
