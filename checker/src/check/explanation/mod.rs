//! Turns a finding of the search into a counterexample that a person can read.
//!
//! Stored states have no source locations, so the run is taken again on live ranks (`replay`), which also proves that it
//! is real. `story` picks out the choices that mattered, and `counterexample` puts the result together.
//! `transcript` tells every step, packet by packet.

pub(super) mod counterexample;
pub(super) mod replay;
pub(super) mod story;
mod transcript;
