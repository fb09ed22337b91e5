//! The simulator: single seeded runs of a whole job, on the real engine. `docs/simulation.md` describes the model.
//! The entry point is [`simulate`].
//!
//! | files | their job |
//! |---|---|
//! | `options`, `report` | The public input and output |
//! | `random`, `clock`, `slab`, `event_queue`, `huge_pages` | Seeded randomness, virtual time, and containers |
//! | `network`, `heads`, `link`, `lossy`, `standalone` | What is in flight between ranks, and what each operation on a link costs |
//! | `cores`, `pools` | A host: how its ranks share cores, and how they allocate shared memory |
//! | `world`, `polling`, `simulation` | One run: its ranks, and the steps that they can take |
//! | `timed`, with `rank_schedule`, `idle`, `sharing` and `prefetch` | The scheduler that orders steps by virtual time |
//! | `untimed`, `adversarial`, `repeat` | The scheduler that ignores time, driven by random priorities or by a recorded run |
//! | `sweep`, `shrink` | Many runs on many threads, and cutting a failure down |

mod adversarial;
mod clock;
mod cores;
mod event_queue;
mod heads;
mod huge_pages;
mod idle;
mod link;
mod lossy;
mod network;
mod options;
mod polling;
mod pools;
mod prefetch;
mod random;
mod rank_schedule;
mod repeat;
mod report;
mod sharing;
mod shrink;
mod simulation;
mod slab;
mod standalone;
mod sweep;
#[cfg(test)]
mod tests;
mod timed;
mod untimed;
mod world;

pub use crate::shard::Shard;
pub use network::Carry;
pub use options::{Options, Schedule};
pub use repeat::{Repeated, repeat};
pub use report::{Delivery, Limit, Observer, Shrunk, SimResult, Spent, Verdict};
pub use standalone::{Addressed, SimulatedLink};
pub use sweep::simulate;
