//! MPI's C interface over Rendez's engine, binary-compatible with MPICH, Open MPI and the standard ABI.
//!
//! A call passes through four layers.
//!
//! - `abi` exports the C functions, which are generated from the table in `rendez-functions`. It only converts
//!   between C's values and those of `interface`. Nothing in it is visible to the rest, which is the *core*.
//! - `calls` has a typed function for each call, which checks the arguments and finds their objects.
//! - The objects (`objects`, `datatype`, `request`, `plan`, `files`) hold MPI's state. Beside them, `freedoms`
//!   settles what the standard leaves open, in each way that the checker asks for.
//! - The `backend` moves packed bytes between ranks of the world, on real links or under the checker.
//!
//! Only [`with_protocols!`] is for Rust: Rust programs use `rendez_transports::World`.

// These come first, since the others use their macros.
#[macro_use]
mod error;
#[macro_use]
mod backend;

mod abi;
mod agent;
mod arguments;
mod buffer;
mod calls;
mod canonical;
mod datatype;
mod external32;
mod files;
mod freedoms;
mod interface;
mod library;
mod objects;
mod origin;
mod plan;
mod plug_ins;
mod request;
mod table;
mod threads;

#[doc(hidden)]
pub use plug_ins::register_or_exit;
