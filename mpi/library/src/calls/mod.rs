//! MPI's calls as typed functions, by chapter of the standard. `mpi/functions/functions.txt` says which C function
//! each one carries out.
#![allow(clippy::too_many_arguments, reason = "they are the standard's")]

pub(crate) mod arrays;
pub(crate) mod attributes;
pub(crate) mod collectives;
pub(crate) mod communicators;
pub(crate) mod completion;
pub(crate) mod constructors;
pub(crate) mod creation;
pub(crate) mod datatypes;
pub(crate) mod environment;
pub(crate) mod errors;
mod fast_path;
pub(crate) mod files;
pub(crate) mod from_groups;
pub(crate) mod groups;
pub(crate) mod info;
mod integers;
pub(crate) mod neighbours;
pub(crate) mod operations;
pub(crate) mod packing;
pub(crate) mod plan_cache;
pub(crate) mod point_to_point;
pub(crate) mod queries;
pub(crate) mod sessions;
pub(crate) mod statuses;
pub(crate) mod tools;
pub(crate) mod topologies;
