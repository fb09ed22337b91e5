//! A user's protocols: the examples, and what becomes of one that misbehaves.

mod command;
mod examples;
mod misbehaving;

#[path = "../../../examples/own_protocol.rs"]
#[allow(dead_code, reason = "its `main` reads the process's arguments")]
mod own_protocol;
#[path = "../../../examples/piggybacked_credits.rs"]
#[allow(dead_code, reason = "its `main` reads the process's arguments")]
mod piggybacked_credits;
#[path = "../../../examples/receiver_initiated.rs"]
#[allow(dead_code, reason = "its `main` reads the process's arguments")]
mod receiver_initiated;

use rendez::Case;

/// One of the scenarios in `examples/protocols`.
fn scenario(name: &str) -> Case {
    Case::read(format!("{}/examples/protocols/{name}.toml", env!("CARGO_MANIFEST_DIR"))).unwrap()
}
