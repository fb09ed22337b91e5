//! Real jobs, through the crate's public interface.

mod allocation;
mod support;
mod surroundings;
mod workloads;
mod world;
