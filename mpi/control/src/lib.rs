//! How the checker controls one rank of a compiled program.
//!
//! The rank's MPI library turns each call into a [`Query`], and pauses in [`rank::query`] until the checker sends
//! an [`Answer`]. With each pause it can send an *image*: how its memory differs from what it was in
//! `MPI_Init`. The checker can hand any image back, and the rank goes on from there. Where an image cannot
//! describe the rank, the checker has it forked afresh from `MPI_Init` and repeats its answers.
//!
//! [`frame`] is the protocol on the socket, and `rendez-explore` is its other end.

mod affinity;
pub mod agent;
mod environment;
pub mod frame;
mod launch;
mod messages;
#[allow(unsafe_code, reason = "it saves and restores a foreign program's memory")]
pub mod rank;

pub use affinity::PinnedThread;
pub use environment::{Environment, Freedom, Variant};
pub use launch::Launch;
pub use messages::*;
