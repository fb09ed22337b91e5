//! Rendez's seeded simulator and exhaustive search.

pub mod check;
pub mod node;
pub mod sim;
