//! What a judge finds, as data, and the one renderer that puts it into words.
//!
//! The judges are the monitor, the search, the simulator, the supervisor of a real run, the analysis of a trace and the
//! explorer of a program. Each reports a [`Violation`]: a [`Kind`], which says what went wrong, and [`Note`]s, which
//! give a [`Fact`] about each rank involved. No judge writes a sentence, and no logic reads one. The terminal's text,
//! JSON, JUnit and the page all get their words from [`render`].
//! The serde form of these types is for use within one build, and is neither `--json` nor part of a trace.
//!
//! # Adding a kind of finding
//!
//! 1. Add a variant in `kind.rs`, to the enum of the [`Property`] that it violates, with the values that a reader
//!    needs. If a rank's part in it is new too, add a [`Fact`].
//!    What a compiled program's own process can see, such as a misused buffer, is a [`StopReason`] instead.
//! 2. Give it its sentence in `render/summary.rs`, and the fact in `render/fact.rs`. The compiler points at both.
//! 3. Return it from the judge: `Violation::new(kind).note(rank, site, fact)`.

mod deadlock;
mod fact;
mod kind;
mod protocol;
pub mod render;
mod stop;

pub use deadlock::{Blocked, NearMiss, Need, Outgoing, Wait};
pub use fact::{CutOff, Decision, Departure, Fact, GivenRequest, WhichMessage};
pub use kind::{
    BlockForm, CollectiveFlaw, CollectiveForm, ConsistencyFlaw, DataFlaw, Integrity, Kind, Leak, Mismatch,
    Order, Race, ReplyFlaw, Usage,
};
pub use protocol::{
    Activity, EagerObstacle, HeldBack, Hindrance, LayerState, PacketText, ProtocolTaken, RemoteAccess,
    SendProtocol, Transcript,
};
pub use stop::{Crash, StopReason, TypeMismatch};

use crate::{Property, Rank, Site};
use serde::{Deserialize, Serialize};

/// A broken property, in MPI's terms.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Violation {
    /// Which property. It follows from the kind.
    pub property: Property,
    /// What went wrong. It is boxed because every step of a monitor returns a `Result` with this error.
    pub kind: Box<Kind>,
    /// The ranks involved, and their parts in it.
    pub notes: Vec<Note>,
}

/// One line of an explanation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    /// Whom it is about.
    pub rank: Rank,
    /// The call that it is about, if any.
    pub site: Option<Site>,
    /// What the rank did, or is doing.
    pub fact: Fact,
}

impl Violation {
    /// A violation with no notes yet.
    #[cold]
    pub fn new(kind: Kind) -> Violation {
        Violation { property: kind.property(), kind: Box::new(kind), notes: Vec::new() }
    }

    /// Adds a rank's part in it.
    #[cold]
    pub fn note(mut self, rank: Rank, site: Option<Site>, fact: Fact) -> Violation {
        self.notes.push(Note { rank, site, fact });
        self
    }

    /// Adds the parts of several ranks.
    pub fn with_notes(mut self, notes: impl IntoIterator<Item = Note>) -> Violation {
        self.notes.extend(notes);
        self
    }

    /// A violation that a rank's own program, engine or link reported, at `site` if it was in a call.
    #[cold]
    pub fn stopped(rank: Rank, property: Property, site: Option<Site>, reason: StopReason) -> Violation {
        let note = site.map(|site| Note { rank, site: Some(site), fact: Fact::StopsHere });
        Violation::new(Kind::Stopped { rank, property, reason }).with_notes(note)
    }
}
