//! Answers the system calls of one tree of processes.

mod attributes;
mod call;
mod descriptors;
mod execute;
mod listing;
mod names;
mod open;
mod resolve;
mod rules;
mod signals;
mod sockets;

pub use call::{Settings, Supervisor};
pub use rules::filter;
