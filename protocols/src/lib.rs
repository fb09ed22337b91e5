//! Rendez's protocol engine, profiles and link trait.
//!
//! The engine is one rank's side of MPI's point-to-point protocols as a plain state machine: calls and
//! packets go in, and orders come out through a [`Sink`]. It does no I/O and has no clock or randomness, so
//! the checker, the simulator and the real transports all run the same code.
#![forbid(unsafe_code)]

pub mod link;
pub mod profile;
mod sink;

pub use profile::Profile;
pub use sink::*;
