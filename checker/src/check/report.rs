//! The result of a search: its verdict, what it covered, and the steps of a counterexample.

use super::options::Progress;
use crate::budget::Exhausted;
use rendez_model::{LinkStep, Note, Outcome, Property, Rank, Request, Violation};
use rendez_protocols::Step;
use serde::{Deserialize, Serialize};
use std::{fmt, time::Duration};

/// The result of [`check`](super::check).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SearchResult {
    /// How it ended.
    pub verdict: Verdict,
    /// If nothing is violated, a run that can never finish, though the job is
    /// [expected](rendez_model::Termination::Expected) to.
    pub never_finishes: Option<Box<Counterexample>>,
    /// How much it covered.
    pub covered: Progress,
    /// How far it is complete, if it is [incomplete](Verdict::Incomplete) and got anywhere.
    pub complete_to: Option<Depth>,
    /// Every clean way to finish, sorted, if that was asked for.
    pub outcomes: Option<Vec<Outcome>>,
    /// Whether that is the full list. It is not if a budget ran out, even after a violation was found.
    pub outcomes_whole: bool,
    /// The properties that were asked for and never put to the test.
    pub vacuous: Vec<Property>,
    /// The steps of the protocols that no explored run took.
    pub unreached: Vec<Step>,
    /// The reductions that were used.
    pub reductions: Vec<Reduction>,
}

/// How a search ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The search was exhaustive, and no run breaks a property.
    Holds,
    /// This run does.
    Violated(Box<Counterexample>),
    /// No violation was found, but the search did not end.
    Incomplete {
        /// What stopped it.
        limit: Limit,
        /// The longest queue that it met.
        longest: Option<Queue>,
    },
}

impl Verdict {
    /// The property that is broken, if one is.
    pub fn property(&self) -> Option<Property> {
        match self {
            Verdict::Violated(counterexample) => Some(counterexample.violation.property),
            _ => None,
        }
    }
}

/// A way of skipping states.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reduction {
    /// Independent steps are taken in one order only.
    PartialOrder,
    /// MPI's rules say which orders a program can tell apart, and the engine is trusted to keep them.
    MpiRules,
    /// States that differ only by exchanging like ranks count as one.
    Symmetry,
    /// Each rank is searched by itself, against all that its peers can do.
    Modular,
}

impl fmt::Display for Reduction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The depth to which a breadth-first search has judged every state, and every step from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// No run of up to so many steps breaks a property, other than by going round a cycle.
    EveryRun(u64),
    /// So many transitions of a reduced search. Each is one step or more, and other orders of steps were put off.
    Reduced(u64),
}

impl fmt::Display for Depth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Depth::EveryRun(depth) => write!(f, "the search is complete to depth {depth}, for every run"),
            Depth::Reduced(depth) => write!(f, "the reduced search is complete to depth {depth}"),
        }
    }
}

/// A budget that ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// So many states.
    States(u64),
    /// So much real time.
    Time(Duration),
    /// So many bytes.
    Memory(u64),
    /// A queue can grow longer than this.
    Queue(u32),
    /// The job has more ranks than this, which is the most that a search takes.
    Ranks(u32),
    /// One step has more alternatives than this.
    Branches(u32),
    /// The user asked it to stop.
    Interrupt,
}

impl From<Exhausted> for Limit {
    fn from(exhausted: Exhausted) -> Limit {
        match exhausted {
            Exhausted::Time(time) => Limit::Time(time),
            Exhausted::Memory(bytes) => Limit::Memory(bytes),
            Exhausted::Interrupt => Limit::Interrupt,
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Limit::States(states) => write!(f, "the limit of {states} states was reached"),
            Limit::Time(time) => write!(f, "the time limit of {time:?} ran out"),
            Limit::Memory(bytes) => write!(f, "the memory limit of {} MiB was reached", bytes >> 20),
            Limit::Queue(len) => write!(f, "a queue grows past {len} entries, perhaps without end"),
            Limit::Ranks(ranks) => write!(f, "a search takes at most {ranks} ranks; simulate a larger job"),
            Limit::Branches(count) => write!(f, "one step has more than {count} alternatives"),
            Limit::Interrupt => write!(f, "the search was interrupted"),
        }
    }
}

/// A queue, and how long it became.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Queue {
    /// Such as "rank 0's unexpected queue".
    pub name: String,
    /// Its greatest length.
    pub len: u32,
}

/// A run that breaks a property.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counterexample {
    /// What is wrong at its end.
    pub violation: Violation,
    /// The choices that led there, in order and in MPI's terms. It is empty if every run fails alike.
    pub story: Vec<Note>,
    /// For a run without end, what then happens again and again.
    pub repeats: Vec<Note>,
    /// The run itself.
    pub schedule: MoveSequence,
}

/// A run, step by step.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MoveSequence {
    /// The steps from the start.
    pub prefix: Vec<Move>,
    /// The steps that then repeat for ever, if any.
    pub cycle: Vec<Move>,
}

/// One step of one rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    /// The rank.
    pub rank: Rank,
    /// What it does.
    pub action: Action,
    /// The answers to the choices that come up in the step, in order.
    pub choices: Vec<u32>,
}

/// The kinds of [`Move`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// The current call returns, and the program makes the next.
    Advance,
    /// The engine tries again what a link refused.
    Retry,
    /// The engine takes a deferred step: a match, or the buffering of a send. The first choice says which.
    Deferred,
    /// The rank leaves a collective that is taken in [one step](rendez_model::Execution::OneStep).
    Collective {
        /// The collective's request.
        request: Request,
    },
    /// The engine handles a packet.
    Packet {
        /// The sender.
        from: Rank,
        /// The lane.
        lane: u8,
        /// How many packets it overtakes there; only a [`crate::node::LinkModel`] allows any.
        overtakes: u32,
    },
    /// The engine learns that a link has finished a send, a get or a put.
    Finished {
        /// The peer that the operation named.
        peer: Rank,
        /// The lane.
        lane: u8,
    },
    /// The rank's link serves a peer's get or put.
    Serve {
        /// The peer.
        from: Rank,
        /// The lane.
        lane: u8,
    },
    /// The rank's link compares an arriving packet with its offers.
    Offload {
        /// The sender.
        from: Rank,
        /// The lane.
        lane: u8,
    },
    /// The rank's end of a link that loses, duplicates or reorders takes a step.
    Link {
        /// The rank at the other end.
        peer: Rank,
        /// The step.
        step: LinkStep,
    },
}

impl Action {
    /// The rank at the other end, if the step takes something from a link.
    pub fn peer(self) -> Option<Rank> {
        match self {
            Action::Advance | Action::Retry | Action::Deferred | Action::Collective { .. } => None,
            Action::Packet { from: peer, .. }
            | Action::Finished { peer, .. }
            | Action::Link { peer, .. }
            | Action::Serve { from: peer, .. }
            | Action::Offload { from: peer, .. } => Some(peer),
        }
    }

    /// Whether it happens only while its rank makes progress.
    #[inline]
    pub(crate) fn needs_polling(self) -> bool {
        matches!(self, Action::Retry | Action::Packet { .. } | Action::Finished { .. })
    }

    /// Whether it is a step that a link may take, but that nothing can rely on.
    #[inline]
    pub(crate) fn is_optional(self) -> bool {
        matches!(self, Action::Link { step, .. } if step.is_optional())
    }

    /// The steps that count as one for fairness.
    pub(crate) fn class(self) -> Action {
        match self {
            Action::Packet { from, lane, .. } => Action::Packet { from, lane, overtakes: 0 },
            other => other,
        }
    }
}
