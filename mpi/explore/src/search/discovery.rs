//! What runs have found: findings, the means to make their runs again, and doubts.

use super::run::Path;
use crate::semantics::{Learnt, Raised};
use rendez_control::Environment;
use rendez_control::agent::StackId;
use rendez_model::{Note, Rank};
use std::collections::BTreeSet;

/// A finding, with the run that leads to it.
#[derive(Clone)]
pub(super) struct Discovery {
    pub raised: Raised,
    pub witness: Witness,
    pub story: Vec<Note>,
    /// The latest natural choices before it.
    pub natural: Vec<Note>,
    /// Whether it is a deadlock that buffering would only have turned into another.
    pub is_due_to_hang: bool,
}

impl Discovery {
    /// Findings are told in this order: those of the likeliest runs first.
    pub fn departures(&self) -> usize {
        self.witness.path.departures() + usize::from(self.witness.environment != Environment::default())
    }
}

/// All that is needed to make a run again.
#[derive(Clone)]
pub(super) struct Witness {
    pub environment: Environment,
    pub learnt: Learnt,
    pub path: Path,
    /// See [`Driver::hurries_from`](super::driver::Driver::hurries_from).
    pub hurries_from: Option<u64>,
}

/// What keeps a search from being exhaustive, apart from its limits.
#[derive(Clone, Default)]
pub(super) struct Doubts {
    /// The polling loops whose memory never repeats, and which were taken to repeat all the same.
    pub counting_loops: BTreeSet<(StackId, Rank)>,
    /// Anything else, in words, with the place.
    pub others: BTreeSet<(String, StackId)>,
}
