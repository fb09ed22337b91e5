//! Rendez's protocol engine, profiles and link trait.
//!
//! The engine is one rank's side of MPI's point-to-point protocols as a plain state machine: calls and
//! packets go in, and orders come out through a [`Sink`]. It does no I/O and has no clock or randomness, so
//! the checker, the simulator and the real transports all run the same code.
#![forbid(unsafe_code)]

// The derives, and the example that is the built-in reliability layer, name this crate's `plugin` module as a user's
// crate does.
extern crate self as rendez;

mod deadline;
mod engine;
mod footprint;
pub mod link;
mod matching;
pub mod packet;
mod peer;
pub mod plugin;
mod process;
pub mod profile;
mod progress;
mod registration;
pub mod reliability;
mod schedule;
mod setup;
mod sink;
#[cfg(test)]
mod tests;

pub use deadline::{Deadline, Deadlines};
pub use engine::{
    DependentPackets, Engine, Fault, Input, OneStepCollective, Outside, Polls, Queues, SendStart,
    SuspendedCall, Timer,
};
pub use footprint::Footprint;
pub use matching::{Policy, PolicyFactory, SCAN_MAX, Waiting, guarded};
pub use packet::Packet;
pub use peer::PlugInState;
pub use process::{Halt, Process};
pub use profile::Profile;
pub use progress::Progress;
pub use schedule::Algorithm;
pub use setup::Setup;
pub use sink::*;
