//! The engine's tests: jobs of scenario programs on a plain network, a step at a time.

mod bad_input;
mod drivers;
mod fixture;
mod job;
mod layers;
mod packets;
mod policies;
mod progress;
mod queues;
mod random;
mod registrations;
mod stories;
mod threads;
mod waiting;
