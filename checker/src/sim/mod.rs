//! Seeded runs of a whole job, in virtual time or under adversarial schedules.
//!
//! The entry point is
//! `simulate(&impl Workload, &Arc<Setup>, &Options, &mut impl Observer) -> Result<Report, Stop>`;
//! the error is a mistake in the program itself.

mod options;
mod report;

pub use options::{Options, Schedule, Shard};
pub use report::{Delivery, Limit, Observer, Report, Shrunk, Spent, Verdict};
