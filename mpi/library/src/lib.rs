//! MPI's C interface over Rendez's engine, binary-compatible with MPICH.
//!
//! A call passes through three layers. `calls` has the exported functions, which turn their arguments into
//! objects and so check them. The objects (`objects`, `datatype`, `request`, `plan`) hold MPI's state. The
//! `backend` moves packed bytes between ranks of the world, on real links or under the checker.
//!
//! Nothing here is for Rust to call: Rust programs use `rendez_transports::World`.

// These come first, since the others use their macros.
#[macro_use]
mod error;
#[macro_use]
mod abi;
#[macro_use]
mod backend;

mod buffer;
mod calls;
mod datatype;
mod library;
mod objects;
mod plan;
mod request;
mod table;
