//! Rendez's seeded simulator and exhaustive search.

pub mod sim;
