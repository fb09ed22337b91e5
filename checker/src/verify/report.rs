//! The settings of a verification, and its result.

use super::limits::Scaled;
use crate::check::{self, Limit, Move};
use rendez_model::{Rank, Violation};
use rendez_protocols::profile::Distance;
use rendez_protocols::{Profile, Step};
use serde::Serialize;

/// The most messages that [`Options::outstanding`] may ask for.
pub const OUTSTANDING_MAX: u32 = 4;

/// The most ranks that [`Options::ranks`] may ask for.
pub const RANKS_MAX: u32 = 8;

/// The searches of a pair, in the order in which they are made. Those that are usually small come first, so that a
/// fault is found soon.
pub const SEARCH_NAMES: [&str; 16] = [
    "order",
    "overtaking",
    "long-queues",
    "modes",
    "cancels",
    "matching",
    "waits",
    "buffers",
    "rest-receives",
    "rest-sends",
    "rest-order",
    "exchange",
    "calls",
    "sizes",
    "size-pairs",
    "transfers",
];

/// The settings of [`verify`](super::verify).
#[derive(Clone)]
pub struct Options {
    /// The most messages, and the most receives, that are outstanding at once: from 1 to [`OUTSTANDING_MAX`].
    pub outstanding: u32,
    /// Searches so many ranks that all send to each other, from 2 to [`RANKS_MAX`], in place of a pair and the rest of
    /// the world.
    pub ranks: Option<u32>,
    /// Makes only the searches with these of the [`SEARCH_NAMES`]; or all, if there are none.
    pub only: Vec<String>,
    /// Message sizes to try beside those at the profile's limits, for a protocol that has limits of its own.
    pub sizes: Vec<u64>,
    /// Whether the profile's counts and large sizes are lowered, so that a few messages reach them.
    pub scale_limits: bool,
    /// The budgets, the threads and the watcher. `max_states` applies to each search, and the rest is not read.
    pub search: check::Options,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            outstanding: 2,
            ranks: None,
            only: Vec::new(),
            sizes: Vec::new(),
            scale_limits: true,
            search: Default::default(),
        }
    }
}

/// The result of [`verify`](super::verify).
#[derive(Clone, Debug)]
pub struct Verification {
    /// How it ended.
    pub verdict: Verdict,
    /// The searches that were made. After a violation, they end with the one that found it.
    pub searches: Vec<Searched>,
    /// The limits that were changed for them.
    pub scaled: Vec<Scaled>,
    /// The steps of the protocols that no run took.
    pub unreached: Vec<Step>,
}

/// How a verification ended.
#[derive(Clone, Debug)]
pub enum Verdict {
    /// Every search was exhaustive, and found nothing.
    Holds,
    /// A run breaks a property.
    Violated(Box<Reproducer>),
    /// No violation was found, but a search did not end.
    Incomplete(Limit),
}

/// One search, and how far it came.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Searched {
    /// What it is for, as the manual calls it.
    pub name: &'static str,
    /// The link between its pair of ranks; `None` if it singles out no pair.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<Distance>,
    /// How its job or its profile differs from the others'.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<&'static str>,
    /// How many ranks its job has.
    pub ranks: u32,
    /// Each sender and receiver between which messages go.
    pub directions: Vec<[Rank; 2]>,
    /// The most messages that were outstanding.
    pub outstanding: u32,
    /// Whether there was one more, going the other way or to or from the rest of the world.
    pub extra_message: bool,
    /// The most receives that were, at one rank; or in the job, if it singles out no pair.
    pub receives: u32,
    /// The sizes of its messages.
    pub sizes: Vec<u64>,
    /// What its ranks could do beyond standard sends and named receives.
    pub freedoms: Vec<&'static str>,
    /// The distinct states found.
    pub states: u64,
    /// The steps taken between them.
    pub transitions: u64,
    /// Whether it was exhaustive, and found nothing.
    pub holds: bool,
    /// If sends were ever put off because so many packets were in flight between two ranks, that number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub packets_max: Option<u32>,
}

/// A scenario that breaks a property, and the run in which it does.
#[derive(Clone, Debug)]
pub struct Reproducer {
    /// The scenario's `[[process]]` tables.
    pub processes: String,
    /// Its profile: the one that was searched, with only as many faults as the run needs.
    pub profile: Profile,
    pub(super) prefix: Vec<Move>,
    pub(super) cycle: Vec<Move>,
    pub(super) flaw: Flaw,
}

/// What is wrong at the end of a run.
#[derive(Clone, Debug)]
pub(super) enum Flaw {
    /// Its last step breaks a property.
    Step(Violation),
    /// Nothing more can happen, though MPI says that something must.
    Stuck,
    /// The links and the engines can never come to rest.
    Livelock,
}
