//! The ABI of Open MPI 4 and 5.

macro_rules! symbol {
    ($name:ident) => {
        concat!("RENDEZ_OPENMPI_", stringify!($name))
    };
}

macro_rules! generated_functions {
    () => {
        include!(concat!(env!("OUT_DIR"), "/open_mpi.rs"));
    };
}

pub(super) mod constants;
#[path = "../layer/mod.rs"]
mod layer;
mod objects;
pub(super) mod representation;
pub(super) mod symbols;

/// Selects this ABI's conversions.
struct Abi;
