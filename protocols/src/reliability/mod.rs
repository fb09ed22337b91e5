//! The reliability layer: it makes a link that loses, duplicates and reorders datagrams into one that keeps the
//! contract of [`Link`](crate::link::Link).
//!
//! It lies under the engine, because it must go on retransmitting while its rank is outside MPI. Like the engine it has
//! no I/O and no clock, so the search, the simulator and the UDP link all run the same code, each through an
//! [`Endpoint`]. The built-in layer is the example of selective repeat.

mod endpoint;
mod interface;
mod parcel;
#[path = "../../../examples/selective_repeat/protocol.rs"]
mod selective_repeat;

pub use endpoint::{Endpoint, Stimulus, Unreliability, register_reliability};
pub use interface::{Datagram, LinkContext, Output, Reliability};
pub use parcel::{Ordinal, Parcel};

/// The layer of a link whose profile names no other.
type BuiltIn = selective_repeat::SelectiveRepeat<6, 2>;
