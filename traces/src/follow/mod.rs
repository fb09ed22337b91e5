//! What follows a run as it goes: to write it down, or to hold it against a trace.

mod echo;
mod rematch;
mod tracer;

pub use echo::{Divergence, Echo};
pub use rematch::Rematch;
pub use tracer::Tracer;
