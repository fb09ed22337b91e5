//! Observers of a run in progress. They write it as a trace, or compare it with one.

mod departure;
mod divergence;
mod tracer;

pub use departure::DepartureFinder;
pub use divergence::{Divergence, ExpectedRecords};
pub use tracer::Tracer;
