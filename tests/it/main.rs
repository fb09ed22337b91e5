//! End-to-end tests.

mod links;
mod command;
mod faults;
mod library;
mod launching;
mod mutation;
mod oracle;
mod programs;
mod guarantees;
mod mutation;
mod protocol_mutants;
mod queue_mutants;
mod scenarios;
mod starvation;
mod support;
