//! Seeded runs of a whole job, in virtual time or under adversarial schedules. `docs/simulation.md`
//! describes the model. The entry point is [`simulate`].

mod adversary;
mod agenda;
mod ahead;
mod clock;
mod dice;
mod idle;
mod job;
mod link;
mod network;
mod options;
mod polling;
mod pool;
mod repeat;
mod report;
mod runner;
mod scene;
mod shrink;
mod standalone;
mod stepper;
mod sweep;
#[cfg(test)]
mod tests;
mod timed;

pub use network::Carry;
pub use options::{Options, Schedule, Shard};
pub use repeat::{Repeated, repeat};
pub use report::{Delivery, Limit, Observer, Report, Shrunk, Spent, Verdict};
pub use standalone::{Addressed, SimulatedLink};
pub use sweep::simulate;
