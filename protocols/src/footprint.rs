//! What a rank's link within its host has taken, in the same terms for a real run and a simulated one.

use serde::{Deserialize, Serialize};

/// One rank's shared memory, and its time to start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Footprint {
    /// The address space of the segments that it has mapped: its own and its peers'.
    pub mapped_bytes: u64,
    /// The pages behind the rings and control blocks that lie at this rank. Over a host's ranks, they add up to the
    /// memory that the link takes there.
    pub touched_bytes: u64,
    /// How many rings and control blocks it has allocated, wherever they lie.
    pub allocations: u64,
    /// From the job's launch until it could make its first call.
    pub start_ns: u64,
}
