//! Rendez's reports: what was gathered from a run, and how it is told in a terminal.
#![forbid(unsafe_code)]

mod service;
pub mod terminal;

pub use service::{ServiceLog, Tally};
