//! What the MPI library asks of the agent, the shared library that the checker loads into each rank.
//!
//! The two are built together but have allocators of their own, so only borrowed values pass between them.

mod buffers;
mod clock;
mod stacks;

pub use buffers::{Access, BufferWatch, HeapPlace, PendingBuffer};
pub use clock::Clock;
pub use stacks::{BufferPart, CallStack, Number, StackFrame, StackId, Stacks};

use crate::{Freedom, Launch, Observed, Query, Variant};
use rendez_model::finding::{Fact, StopReason};
use rendez_model::{Property, Request};
use serde::{Deserialize, Serialize};

/// The name under which the agent exports a `&'static dyn Agent`.
pub const SYMBOL: &std::ffi::CStr = c"RENDEZ_AGENT";

/// Something wrong or suspect that a rank has seen by itself, and that it goes on past.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RankFinding {
    /// The property that it breaks, or comes near to breaking.
    pub property: Property,
    /// Whether it is legal.
    pub is_warning: bool,
    /// What it is.
    pub reason: StopReason,
    /// What the rank did where. The place that most likely must change comes first.
    pub places: Vec<(StackId, Fact)>,
}

/// The agent's services.
pub trait Agent: Sync {
    /// The rank's settings.
    fn launch(&self) -> Launch;

    /// The program has called an MPI function. Calls may nest, through callbacks.
    fn enter(&self);

    /// That function is about to return.
    fn leave(&self);

    /// Tells the checker of a query, for which the rank need not pause. `withheld` is as in
    /// [`Item::Query`](crate::Item::Query).
    fn post(&self, query: &Query, at: StackId, payloads: &[&[u8]], withheld: &[Request]);

    /// Pauses at the query that was posted last. The result is a [`Resumption`](crate::Resumption) and its payloads,
    /// and is valid until the next pause. The rank may go on from an earlier pause instead.
    fn pause(&self) -> &'static [u8];

    /// Whether so much has been posted that the rank should pause.
    fn is_full(&self) -> bool;

    /// Whether the checker is scheduling the rank's threads now. Every query then pauses, and other threads may make calls
    /// during the pause.
    fn schedules_threads(&self) -> bool;

    /// Whether a scheduled thread's poll fails without a query, after [`Answer::FailPolls`](crate::Answer::FailPolls).
    fn fails_threads_poll(&self) -> bool;

    /// Says that this thread makes a call though it is not the only one that does. It returns only if the checker schedules
    /// the thread. Otherwise the checker starts the job again, and does so.
    fn require_scheduling(&self);

    /// The time since the last pause.
    fn time_since_pause(&self) -> TimeSpent;

    /// How this run settles a freedom. The checker is told that the rank has observed it.
    fn variant(&self, freedom: Freedom) -> Variant;

    /// Tells the checker that the rank has met something that is not varied.
    fn note(&self, observed: Observed);

    /// Tells the checker of a finding.
    fn report(&self, finding: &RankFinding);

    /// The rank's virtual clock.
    fn clock(&self) -> &dyn Clock;

    /// The watch on the buffers of pending operations.
    fn buffers(&self) -> &dyn BufferWatch;

    /// The program's call stacks and variables.
    fn stacks(&self) -> &dyn Stacks;
}

/// A span of time, by two of the system's real clocks.
#[derive(Clone, Copy, Debug)]
pub struct TimeSpent {
    /// By the wall clock.
    pub real: std::time::Duration,
    /// By the processor time of the rank.
    pub processor: std::time::Duration,
}
