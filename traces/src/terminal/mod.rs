//! Reports as plain text. Each function returns whole lines, or nothing if there is nothing to tell.

mod comparison;
mod hang;
mod service;
mod time;
mod violation;

pub use comparison::comparison;
pub use hang::hang;
pub use service::service;
pub use time::time_spent;
pub use violation::{story, violation};

use rendez_model::{Location, Rank, Workload};

/// "app.c:12: MPI_Send in main", without the line if that is not known.
pub fn place(at: &Location) -> String {
    match at.line {
        0 => format!("{}: {}", at.file, at.text),
        line => format!("{}:{line}: {}", at.file, at.text),
    }
}

/// "rank 2", or "rank 2 (server)".
fn name(job: &impl Workload, rank: Rank) -> String {
    job.role(rank).map_or(format!("rank {rank}"), |role| format!("rank {rank} ({role})"))
}

/// Indented rows in columns: the first to the left, the others to the right.
fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let cell = |(column, text): (usize, &String)| match column {
        0 => format!("  {text:<0$}", width(0)),
        _ => format!("   {text:>0$}", width(column)),
    };
    rows.iter().map(|row| row.iter().enumerate().map(cell).collect::<String>() + "\n").collect()
}
