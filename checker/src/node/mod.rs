//! One simulated rank: its program, engine, monitor and symbolic memory, in a [`World`] that a driver supplies.
//!
//! No bytes exist. A buffer holds [`Extent`]s that say whose bytes they stand for, and so does a packet.
//!
//! A driver's link keeps to these rules:
//! - `send` puts [`Bytes::extent`] in the packet, and returns `Later` exactly when it is given a token.
//! - `get` and `put` return `Later` or `Refused`. When one reaches the peer, the driver calls the peer's
//!   [`Node::serve_get`] or [`Node::serve_put`], and then reports the token. A get's bytes go to
//!   [`Node::land`] before that.
//! - `register` may return any key. `poll` and `read` are the driver's own business: it passes each
//!   arrival to [`Node::handle`] along with its payload.

mod collective_exit;
mod extent;
mod link_model;
mod lossy_link;
mod matcher;
mod memory;
mod rank;
mod sink;

pub(crate) use collective_exit::CollectiveExit;
pub use extent::{Bytes, Extent, Origin};
pub use link_model::{Backlog, LinkModel};
pub(crate) use lossy_link::{LossyLink, Transmission, delivery};
pub use matcher::Matcher;
pub use rank::{EventConsumer, Node};

use rendez_model::{Event, Request, Violation};
use rendez_protocols::link::Link;
use rendez_protocols::profile::Distance;
use rendez_protocols::{Choice, SendStart, Step};

/// All that one rank's step touches outside the rank.
pub trait World {
    /// The rank's end of the link at this distance.
    fn link(&mut self, via: Distance) -> impl Link<Bytes>;

    /// Picks one of `count` alternatives, for the engine or for a fault.
    fn choose(&mut self, what: Choice, count: u32) -> u32;

    /// The step broke a property. It runs on to its end, and may break more.
    fn violated(&mut self, violation: Violation);

    /// Something happened at the rank; the monitor sees it next.
    #[inline]
    fn event(&mut self, _event: &Event<'_>) {}

    /// As [`Agreement::source_values`](rendez_model::monitor::Agreement::source_values), for one of the rank's
    /// collectives whose schedule has ended.
    fn source_values(&self, request: Request) -> Vec<i64>;

    /// The engine took a step of the protocols.
    #[inline]
    fn step(&mut self, _step: Step) {}

    /// As [`Sink::starts_send`](rendez_protocols::Sink::starts_send).
    #[inline(always)]
    fn starts_send(&mut self, _describe: impl FnOnce() -> SendStart) {}

    /// The processor copied so many bytes, other than into a link.
    #[inline]
    fn copied(&mut self, _len: u64) {}
}
