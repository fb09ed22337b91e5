//! Names the input queues at one end of a channel, as bits of a mask. Each lane has four: packets, completions, gets
//! and puts to serve, and packets for the link's own matching.

use crate::check::report::Action;

/// The most lanes whose input queues can be told apart.
pub(crate) const LANES_MAX: u8 = 8;

/// The lowest bit of each lane's four.
const EACH_LANE: u32 = 0x1111_1111;
/// The input queues that are read only while the rank polls: packets and completions.
pub(crate) const POLLED: u32 = 0b0011 * EACH_LANE;
/// The input queues of gets and puts.
pub(crate) const SERVED: u32 = 0b0100 * EACH_LANE;

impl Action {
    /// The bit of the input queue that this step takes from, or 0 for a step that takes from no channel.
    pub(crate) fn input_queue(self) -> u32 {
        let (kind, lane) = match self {
            Action::Packet { lane, .. } => (0b0001, lane),
            Action::Finished { lane, .. } => (0b0010, lane),
            Action::Serve { lane, .. } => (0b0100, lane),
            Action::Offload { lane, .. } => (0b1000, lane),
            Action::Advance | Action::Retry | Action::Deferred | Action::Collective { .. } => (0, 0),
            // No reduction that reads input queues is used on a lossy link.
            Action::Link { .. } => (0, 0),
        };
        kind << (4 * (lane % LANES_MAX))
    }
}
