//! End-to-end tests.

mod bench;
mod command;
mod compiled;
mod faults;
mod guarantees;
mod input;
mod installation;
mod launching;
mod library;
mod links;
mod manual;
mod mpi;
mod mutation;
mod oracle;
mod pictures;
mod programs;
mod protocol_mutants;
mod queue_mutants;
mod real_libraries;
mod reduction;
mod scenarios;
mod simulation;
mod starvation;
mod suites;
mod support;
mod traces;
