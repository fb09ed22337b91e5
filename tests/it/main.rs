//! End-to-end tests.

mod mutation;
mod queue_mutants;
mod support;
