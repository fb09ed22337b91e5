//! What follows a run as it goes: to write it down, or to hold it against a trace.

mod divergence;
mod rematch;
mod tracer;

pub use divergence::{Divergence, ExpectedRecords};
pub use rematch::Rematch;
pub use tracer::Tracer;
