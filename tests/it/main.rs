//! End-to-end tests.

mod links;
mod mutation;
mod queue_mutants;
mod support;
