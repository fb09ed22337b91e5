//! MPICH's binary interface: its constants, its types, and how a function is exported.

#[macro_use]
mod export;
mod constants;
#[cfg(test)]
mod header;
mod symbols;
mod types;

pub(crate) use constants::*;
pub(crate) use export::*;
pub(crate) use symbols::is_no_weights;
pub(crate) use types::*;
