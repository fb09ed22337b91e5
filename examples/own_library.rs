//! An MPI library with a protocol of its own, on which a compiled program runs.
//!
//! ```text
//! cargo build --examples
//! rendez cc examples/mpi/ring.c -o ring
//! target/debug/examples/own_protocol run --set transfer=pull --library target/debug/examples/libown_library.so -n 3 -- ./ring
//! ```

#[allow(dead_code, reason = "a library has no use for its `main`")]
mod own_protocol;

rendez_mpi::with_protocols!(|| rendez::plugin::register_transfer::<own_protocol::Pull>("pull"));
