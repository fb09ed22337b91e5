//! The steps of a link that loses, duplicates or reorders datagrams, and what a report says of them.

use crate::Rank;
use serde::{Deserialize, Serialize};

/// A step at one end of a link that loses, duplicates or reorders. A number is a datagram's place among those that
/// may still arrive there, in the order in which they were first sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum LinkStep {
    /// The next datagram arrives.
    Arrive,
    /// Another arrives: a duplicate, or one that overtakes.
    ArriveOutOfTurn(u16),
    /// A datagram is lost.
    Lose(u16),
    /// The reliability layer's timer fires.
    Timeout,
    /// The reliability layer has broken its contract, and the run ends.
    Fail,
}

impl LinkStep {
    /// The steps that are bound to be taken, unless they cease to be possible.
    pub const RELIABLE: [LinkStep; 3] = [LinkStep::Fail, LinkStep::Arrive, LinkStep::Timeout];

    /// Whether the link may take it, but nothing can rely on that.
    #[inline]
    pub fn is_optional(self) -> bool {
        !LinkStep::RELIABLE.contains(&self)
    }
}

/// What happens at one end of a link that loses, duplicates or reorders. Each text is a datagram's header, as its
/// reliability layer prints it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LinkEvent {
    /// The datagram arrives.
    Arrived(String),
    /// It arrives after one that was sent later.
    Overtaken(String),
    /// It arrives, and has done so before.
    Duplicate(String),
    /// It is lost on its way here.
    Lost(String),
    /// The reliability layer's timer fires.
    Timeout,
}

/// A [`LinkEvent`] in a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkActivity {
    /// The rank at the other end.
    pub peer: Rank,
    /// What happened.
    pub event: LinkEvent,
    /// When its datagram was sent; for a timeout, `at_ns`.
    pub sent_ns: u64,
    /// When it happened. The link does not wait for its rank, whose own clock may be ahead or behind.
    pub at_ns: u64,
}

impl LinkEvent {
    /// A word for what happens.
    pub fn name(&self) -> &'static str {
        match self {
            LinkEvent::Arrived(_) => "arrived",
            LinkEvent::Overtaken(_) => "overtaken",
            LinkEvent::Duplicate(_) => "duplicate",
            LinkEvent::Lost(_) => "lost",
            LinkEvent::Timeout => "timeout",
        }
    }

    /// The datagram's header, if there is a datagram.
    pub fn datagram(&self) -> Option<&str> {
        let (LinkEvent::Arrived(header)
        | LinkEvent::Overtaken(header)
        | LinkEvent::Duplicate(header)
        | LinkEvent::Lost(header)) = self
        else {
            return None;
        };
        Some(header)
    }
}
