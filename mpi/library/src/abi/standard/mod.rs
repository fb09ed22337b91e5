//! The standard ABI of MPI 5.

macro_rules! symbol {
    ($name:ident) => {
        concat!("RENDEZ_STANDARD_", stringify!($name))
    };
}

macro_rules! generated_functions {
    () => {
        include!(concat!(env!("OUT_DIR"), "/standard.rs"));
    };
}

mod constants;
#[path = "../layer/mod.rs"]
mod layer;
mod representation;

/// Selects this ABI's conversions.
struct Abi;
