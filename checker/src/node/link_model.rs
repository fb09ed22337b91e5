//! The trait by which a user describes a simulated link of their own: when it refuses packets, and when it reorders them.

use rendez_model::Rank;
use rendez_protocols::link::{Header, Route};
use rendez_protocols::profile::Distance;

/// The packets that one rank has sent to another on one lane, and that have not been handled yet.
#[derive(Clone, Copy, Debug)]
pub struct Backlog<'a> {
    /// The link.
    pub via: Distance,
    /// The sender.
    pub from: Rank,
    /// The receiver and the lane.
    pub to: Route,
    /// Each packet's header and payload length, oldest first.
    pub packets: &'a [(Header, u64)],
}

/// How a simulated link behaves. `check` explores all that it allows and `sim` draws from it.
///
/// The answers must depend on the arguments alone. The defaults are a link that keeps the contract of
/// [`rendez_protocols::link::Link`]; the profile's `descriptors` and `faults` apply on top.
pub trait LinkModel: Send + Sync + std::fmt::Debug {
    /// Whether the link refuses a further packet for now.
    fn refuses(&self, _backlog: &Backlog<'_>, _header: &Header, _len: u64) -> bool {
        false
    }

    /// Whether the packet at `index` may be the next to arrive. The oldest always may, and is not asked about.
    fn may_overtake(&self, _backlog: &Backlog<'_>, _index: usize) -> bool {
        false
    }
}
