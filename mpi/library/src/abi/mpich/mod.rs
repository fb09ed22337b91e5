//! MPICH's ABI, which Intel MPI, MVAPICH and Cray's MPI share.

macro_rules! symbol {
    ($name:ident) => {
        concat!("RENDEZ_MPICH_", stringify!($name))
    };
}

macro_rules! generated_functions {
    () => {
        include!(concat!(env!("OUT_DIR"), "/mpich.rs"));
    };
}

mod bindings;
mod constants;
#[cfg(test)]
mod header;
#[path = "../layer/mod.rs"]
mod layer;
mod representation;
mod symbols;

/// Selects this ABI's conversions.
struct Abi;
