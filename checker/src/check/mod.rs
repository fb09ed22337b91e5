//! Exhaustive search of every interleaving. `docs/checking.md` says what a verdict means.
//!
//! The entry point is `check(&impl Workload, &Arc<Setup>, &Options) -> Result<Report, Stop>`; the error
//! is a mistake in the program itself.

mod options;
mod report;

pub use options::{Options, Progress, Watcher};
pub use report::{Action, Counterexample, Limit, Move, Queue, Reduction, Report, Schedule, Verdict};
