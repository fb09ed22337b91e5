//! One run of a job: its state, and how it differs from the natural schedule.

use super::passed_deadlocks::PassedDeadlock;
use super::repetition::Repetition;
use crate::ranks::FileUses;
use crate::semantics::{Alternative, FileStep, Job, Stamp, Subject};
use rendez_control::agent::StackId;
use rendez_model::finding::{Decision, Fact};
use rendez_model::{Note, Rank};
use std::sync::Arc;

/// How many of a run's latest natural choices are kept for its story.
const NATURAL_CHOICES_KEPT: usize = 8;

/// One way to go on from a state.
#[derive(Clone, Debug)]
pub(super) struct Branch {
    pub rank: Rank,
    pub subject: Subject,
    pub at: StackId,
    pub alternative: Alternative,
    /// What must be brought about first, by buffering.
    pub causes: Option<Stamp>,
}

struct Departure {
    earlier: Path,
    /// How many choices came before it.
    choice: u64,
    branch: Branch,
}

/// The choices at which a run did not take the first alternative.
#[derive(Clone, Default)]
pub(super) struct Path(Option<Arc<Departure>>);

impl Path {
    pub fn then(&self, choice: u64, branch: Branch) -> Path {
        Path(Some(Arc::new(Departure { earlier: self.clone(), choice, branch })))
    }

    fn latest_first(&self) -> impl Iterator<Item = &Departure> {
        std::iter::successors(self.0.as_deref(), |departure| departure.earlier.0.as_deref())
    }

    pub fn last(&self) -> Option<&Branch> {
        self.0.as_ref().map(|departure| &departure.branch)
    }

    pub fn departures(&self) -> usize {
        self.latest_first().count()
    }

    /// The branch that it takes at a choice, if not the first.
    pub fn at(&self, choice: u64) -> Option<&Branch> {
        self.latest_first().find(|departure| departure.choice == choice).map(|departure| &departure.branch)
    }

    /// Whether it has a departure at this choice or a later one.
    pub fn reaches(&self, choice: u64) -> bool {
        self.0.as_ref().is_some_and(|last| last.choice >= choice)
    }
}

/// When a rank used a file.
#[derive(Clone)]
pub(super) struct FileUse {
    /// The call after which it did, and the number of its next.
    pub after: StackId,
    pub next_call: u32,
    /// The stored choice that let it run then, and all that it used.
    pub origin: Option<(u32, Arc<[rendez_world::Access]>)>,
    /// The step of MPI's that its code began with, if any.
    pub through_mpi: Option<FileStep>,
    /// The call by which a report places it, and what that says of it.
    pub note: (StackId, Fact),
}

#[derive(Clone)]
pub(super) struct Run {
    pub job: Job,
    pub path: Path,
    /// How many choices it has made.
    pub choices: u64,
    /// The rank that made the last one.
    pub last: Rank,
    /// The last stored state that it has passed.
    pub node: Option<u32>,
    pub repetition: Repetition,
    /// Its departures and its bufferings, in words.
    pub story: Vec<Note>,
    /// Its latest choices that had other alternatives, and that took the first.
    pub natural: Vec<(Rank, StackId, Decision)>,
    /// The choices that it has postponed, and not yet made.
    pub postponed: Vec<(Rank, Subject)>,
    /// The deadlocks that it has gone on past, and of which some rank is still in its call.
    pub passed: Vec<Arc<PassedDeadlock>>,
    /// For ranks that share files: their uses, and the rank that a stored choice has just let run.
    pub files: Arc<FileUses<FileUse>>,
    pub let_run: Option<(Rank, u32)>,
}

impl Run {
    pub fn new(job: Job) -> Run {
        let (path, choices, last, node, repetition, story, natural, postponed, passed, files, let_run) =
            Default::default();
        Run { job, path, choices, last, node, repetition, story, natural, postponed, passed, files, let_run }
    }

    pub fn note_natural(&mut self, rank: Rank, at: StackId, decision: Decision) {
        self.natural.drain(..self.natural.len().saturating_sub(NATURAL_CHOICES_KEPT - 1));
        self.natural.push((rank, at, decision));
    }
}
