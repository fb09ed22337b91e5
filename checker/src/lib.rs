//! Rendez's model checker and simulator, which both drive the real engine.
//!
//! [`node`] is one simulated rank. [`check`] explores every run of a job of them, and [`sim`] makes single seeded runs.
//! Both stop when their [`budget`] of time or memory runs out.

pub mod budget;
pub mod check;

pub mod node;
mod shard;
pub mod sim;
pub mod verify;
