//! The trace format, which `docs/trace-format.md` describes.
//!
//! Every later release must read what this one writes. Records embed the model's types, so the stored trace
//! in `tests/stored/` holds every variant of each: a change to their layout fails its test, and needs a new
//! [`VERSION`] with a reader for the old one.

mod block;
mod common_calls;
mod cursor;
mod finding;
mod read;
mod record;
mod version_1;
mod write;

pub use cursor::{Cursor, Position, Steps};
pub use read::Trace;
pub use record::{Entry, Packet, PacketKind, Record, RecordedCollective, Step, StepKind};
pub use write::TraceWriter;

use rendez_model::{Comm, Frame, Location, Note, Properties, Rank, Site, Violation};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;

/// The version that this release writes, and the newest that it reads.
pub const VERSION: u32 = 3;

/// What made a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// A search's counterexample. Its times count steps.
    Check,
    /// The simulator.
    Sim,
    /// Rendez's engine on real links.
    Run,
    /// The recorder, on some other MPI.
    Record,
    /// An OTF2 archive, which has matches and no wildcards.
    Otf2,
    /// A SimGrid trace, which has calls and neither matches nor times.
    Simgrid,
}

impl Origin {
    /// Whether Rendez's own engine made the events, so that arrivals and matches are among them.
    pub fn is_engine(self) -> bool {
        matches!(self, Origin::Check | Origin::Sim | Origin::Run)
    }
}

/// What is known before a run starts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// What made the trace.
    pub origin: Origin,
    /// The scenario's file, or the command that was recorded.
    pub source: String,
    /// How many ranks there are.
    pub ranks: u32,
    /// What carried the messages, for people: a profile's name, or a library's.
    #[serde(default)]
    pub carrier: String,
    /// The whole profile, as TOML.
    #[serde(default)]
    pub profile: Option<String>,
    /// The scenario's title.
    #[serde(default)]
    pub title: Option<String>,
    /// The ranks that have a role, in ascending order.
    #[serde(default)]
    pub roles: Vec<(Range<u32>, String)>,
    /// The optional properties that were asked for.
    #[serde(default)]
    pub properties: Properties,
    /// Whether times count steps and not nanoseconds.
    #[serde(default)]
    pub untimed: bool,
    /// For a compiled program, how the run settled what is open apart from the schedule, if not in the usual way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<serde_json::Value>,
}

impl Header {
    /// A header with nothing optional.
    pub fn new(origin: Origin, source: impl Into<String>, ranks: u32) -> Header {
        Header {
            origin,
            source: source.into(),
            ranks,
            carrier: String::new(),
            profile: None,
            title: None,
            roles: Vec::new(),
            properties: Properties::default(),
            untimed: false,
            environment: None,
        }
    }
}

/// What is known only once a run is over. A trace without it was cut short.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    /// What the run broke.
    #[serde(with = "finding::violation")]
    pub violation: Option<Violation>,
    /// The choices that led there.
    #[serde(with = "finding::notes")]
    pub story: Vec<Note>,
    /// For a run without end, what then happens again and again.
    #[serde(with = "finding::notes")]
    pub repeats: Vec<Note>,
    /// In a compiled program, the user's frames at each site that those notes name; in a recording, at every site.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub stacks: BTreeMap<u32, Vec<Frame>>,
    /// For a run without end, the step from which the rest repeats for ever.
    pub loop_from: Option<u64>,
    /// How many steps one round of that has. The trace has several rounds.
    pub loop_steps: Option<u64>,
    /// The calls that the trace cannot express, and how often each was made.
    pub unmodelled: BTreeMap<String, u64>,
    /// Whether calls are missing other than those, as when a rank's log is.
    pub holes: bool,
    /// Whether some messages may have been longer than the trace says.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sizes_unknown: bool,
    /// Whether some wait may name the wrong request, because the library gave several one handle.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub waits_guessed: bool,
    /// Whether some receive was freed while it was in progress, so that what it took is not known.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub receives_freed: bool,
    /// How a recorded job ended, as a sentence, unless it succeeded. If that was its own fault, `violation` says more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsuccessful: Option<String>,
    /// Whether it is known that no call picks among senders or requests. The writer sets it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub settled: bool,
    /// Anything else that limits what can be concluded, as sentences.
    pub caveats: Vec<String>,
}

impl Ending {
    /// For a run that made the calls of another trace, takes over what that one lacks.
    pub fn inherit_gaps(&mut self, source: &Ending) {
        (self.unmodelled, self.caveats) = (source.unmodelled.clone(), source.caveats.clone());
        (self.holes, self.waits_guessed) = (source.holes, source.waits_guessed);
        self.unsuccessful = source.unsuccessful.clone();
    }

    /// Whether a call that is missing may have sent or received a message. The others can only have made ranks wait.
    pub fn may_lack_messages(&self) -> bool {
        let may_pass_messages = |name: &String| {
            let name = name.to_lowercase();
            name.ends_with("_c")
                || ["send", "recv", "probe", "(failed)"].iter().any(|part| name.contains(part))
        };
        self.holes || self.unmodelled.keys().any(may_pass_messages)
    }
}

/// One line of the JSON Lines form.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line<'a> {
    RendezTrace(u32),
    Header(Header),
    Site(Site, Location),
    Members(Comm, Vec<Rank>),
    Entry { rank: Rank, at_ns: u64, record: Record<'a> },
    Step(Step),
    End(Ending),
}
