//! Rendez's seeded simulator and exhaustive search.

pub mod check;
mod host;
pub mod node;
pub mod sim;
