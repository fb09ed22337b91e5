//! What the analysis of a run's time finds. `docs/slow-jobs.md` describes it as JSON.

use crate::Trace;
use rendez_model::{Frame, Location, Rank, Site};
use serde::Serialize;

/// Where a run's time went, and why.
#[derive(Clone, Debug, Serialize)]
pub struct TimeReport {
    /// When the run started, on the trace's clock.
    pub start_ns: u64,
    /// From then until the last rank finished.
    pub elapsed_ns: u64,
    /// What costs a hundredth or more of all the ranks' time, the costliest first. A flood or a starved sender
    /// goes before other waiting for the same rank, unless that costs three times as much.
    pub causes: Vec<Cause>,
    /// By rank.
    pub ranks: Vec<RankTime>,
    /// The call sites, from the one with the most time.
    pub sites: Vec<SiteTime>,
    /// What decided the run's length.
    pub critical_path: CriticalPath,
    /// The longest queues of unexpected messages, each of another rank.
    pub backlogs: Vec<Backlog>,
    /// Simulations of the same calls. The first has the run's own settings.
    pub what_if: Vec<WhatIf>,
    /// The largest standard send that waited for its receive.
    #[serde(skip)]
    pub largest_blocked_send: Option<u64>,
    /// What limits these figures, as sentences.
    pub caveats: Vec<String>,
}

/// A call site and its callers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Place {
    /// The call.
    #[serde(flatten)]
    pub at: Location,
    /// The program's frames, innermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<Frame>,
}

impl Place {
    pub(super) fn of(trace: &Trace, site: Site) -> Place {
        Place { at: trace.locate(site), stack: trace.stack(site).into() }
    }

    /// The frames outside the one that `at` names.
    pub fn callers(&self) -> &[Frame] {
        let own = self.stack.iter().position(|it| it.file == self.at.file && it.line == self.at.line);
        own.map_or(&[], |own| &self.stack[own + 1..])
    }
}

/// Why time was lost, from the most specific kind to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CauseKind {
    /// A sender waits while its receiver serves others again and again.
    StarvedSender,
    /// Messages come faster than their receiver takes them.
    Flood,
    /// A send waits until its receive is posted.
    LateReceiver,
    /// Both sides have started, and one waits until the other calls MPI again.
    NoProgress,
    /// A receive waits until its message is sent.
    LateSender,
    /// Ranks wait in a collective, or at the job's end, for one that is still computing.
    Imbalance,
    /// Calls take time although their peers are there.
    Communication,
}

impl CauseKind {
    /// Whether it is about how a receiver's queue fills or is served.
    pub(super) fn is_about_a_queue(self) -> bool {
        matches!(self, CauseKind::StarvedSender | CauseKind::Flood)
    }
}

/// One kind of cause at one call site.
#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    /// The kind.
    pub kind: CauseKind,
    /// The kind in words, and what happens in one sentence.
    pub message: String,
    /// The time that it costs, summed over the ranks, with the waiting that it leads to elsewhere.
    pub cost_ns: u64,
    /// The call that waits or is slow; the receive that starves a sender; or the send that floods.
    pub at: Place,
    /// The ranks that lose time by it directly.
    pub ranks: Vec<Rank>,
    /// The ranks that are most to blame, each with its part of the cost.
    pub waited_for: Vec<RankShare>,
    /// The other lines that have a part in it.
    pub notes: Vec<CauseNote>,
    /// What usually helps.
    pub advice: &'static str,
    /// Where it is at its worst.
    pub example: Moment,
}

/// A sentence about a cause, and the calls that it speaks of.
#[derive(Clone, Debug, Serialize)]
pub struct CauseNote {
    /// The sentence.
    pub text: String,
    /// The calls.
    pub places: Vec<Place>,
}

/// An instant at a rank.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Moment {
    /// The rank.
    pub rank: Rank,
    /// The time, on the trace's clock.
    pub at_ns: u64,
}

/// A rank's part of some time.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct RankShare {
    /// The rank.
    pub rank: Rank,
    /// Its part.
    pub ns: u64,
}

/// Time in MPI's calls, and how much of it was waiting.
#[derive(Clone, Debug, Default, Serialize)]
pub struct MpiTime {
    /// How many calls there were. A loop of polls counts as one.
    pub calls: u64,
    /// All the time in them.
    pub in_mpi_ns: u64,
    /// Waiting for a send to start.
    pub late_sender_ns: u64,
    /// Waiting for a receive to be posted, or for room at the receiver.
    pub late_receiver_ns: u64,
    /// Waiting for a peer that has started its side to call MPI again.
    pub no_progress_ns: u64,
    /// Waiting for the other members of a collective.
    pub collective_ns: u64,
    /// The ranks that were waited for longest.
    pub waited_for: Vec<RankShare>,
}

impl MpiTime {
    /// The waiting of all kinds.
    pub fn waiting_ns(&self) -> u64 {
        self.late_sender_ns + self.late_receiver_ns + self.no_progress_ns + self.collective_ns
    }
}

/// One rank's time.
#[derive(Clone, Debug, Serialize)]
pub struct RankTime {
    /// Outside MPI, from `MPI_Init` to `MPI_Finalize`.
    pub computing_ns: u64,
    /// Inside it.
    #[serde(flatten)]
    pub mpi: MpiTime,
    /// From its `MPI_Finalize` to that of the last rank.
    pub finished_ns: u64,
}

/// The time of all ranks at one call site.
#[derive(Clone, Debug, Serialize)]
pub struct SiteTime {
    /// The site.
    pub at: Place,
    /// The time.
    #[serde(flatten)]
    pub mpi: MpiTime,
}

/// The chain of computing and of calls, with no waiting in it, that is as long as the run.
#[derive(Clone, Debug, Default, Serialize)]
pub struct CriticalPath {
    /// Its time outside MPI.
    pub computing_ns: u64,
    /// Its time inside.
    pub in_mpi_ns: u64,
    /// Its time on each rank.
    pub by_rank_ns: Vec<u64>,
    /// The code in which it computes longest.
    pub regions: Vec<CriticalRegion>,
    /// Its longest stays on one rank, in the order of time.
    pub segments: Vec<Segment>,
}

/// The code between two calls. A scenario's `compute` is both its own ends.
#[derive(Clone, Debug, Serialize)]
pub struct CriticalRegion {
    /// The call before it; `None` at the program's start.
    pub after: Option<Place>,
    /// The call after it.
    pub before: Place,
    /// Its time on the critical path.
    pub on_path_ns: u64,
    /// Its time on the mean rank. Balancing it could save the difference.
    pub mean_ns: u64,
}

/// A stay of the critical path on one rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Segment {
    /// The rank.
    pub rank: Rank,
    /// When it starts.
    pub from_ns: u64,
    /// When it ends.
    pub to_ns: u64,
}

/// A rank's queue of unexpected messages at its longest.
#[derive(Clone, Debug, Serialize)]
pub struct Backlog {
    /// The rank and the time.
    #[serde(flatten)]
    pub peak: Moment,
    /// How many messages had been sent to it and had no receive.
    pub messages: u32,
    /// The payload of those within the eager limit.
    pub bytes: u64,
    /// The send that most of them are from.
    pub sent_at: Place,
}

/// A simulation of a run's calls under one setting.
#[derive(Clone, Debug, Serialize)]
pub struct WhatIf {
    /// The profile's name.
    pub profile: String,
    /// What was changed in it, as `--set` takes it.
    pub set: Option<String>,
    /// Its figures; `None` if the recorded calls did not get to their end.
    pub totals: Option<crate::Totals>,
}
