//! What passes between the checker, a rank's MPI library, and the agent that is loaded beside that.
//!
//! The library turns each call into a [`Query`], which the [agent](agent::Agent) appends to the rank's [`Mailbox`]. The
//! rank runs on until it needs an [`Answer`], and then *pauses*. While it is paused the checker can have its memory saved,
//! or replaced by what was saved at another pause. `rendez-explore` is the checker's side.

pub mod agent;
mod environment;
mod files;
mod launch;
#[allow(unsafe_code, reason = "it is memory that two processes share")]
mod mailbox;
mod messages;
pub mod tasks;
mod threads;
mod turn;

pub use environment::{Environment, Freedom, Variant};
pub use files::{FileAccess, FileEvent};
pub use launch::{Launch, Pace, Poison};
pub use mailbox::Mailbox;
pub use messages::*;
pub use threads::{LockUse, LockUseKind, ReadyThread, ThreadId, ThreadTurn};
pub use turn::TurnSignal;
