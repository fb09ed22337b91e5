//! The interned states of each rank, and the memoised steps between them.

use super::Queue;
use super::sketch::Sketch;
use super::stepper::{QUEUES, Stance};
use super::table::{Memo, Table};
use rendez_model::Rank;
use rendez_model::monitor::Outlook;
use smallvec::SmallVec;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The numbers of the parts of a rank's state that change seldom.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub(super) struct Parts {
    pub program: u32,
    pub monitor: u32,
}

/// One branch of a step.
#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    pub next: u32,
    pub effect: u32,
}

pub(super) type Edges = SmallVec<[Edge; 2]>;

/// What is known of a rank's state without decoding it.
pub(super) struct Facts {
    pub parts: Parts,
    pub stance: Stance,
    /// The lengths of its queues, added up.
    pub queued: u32,
    /// By stimulus.
    pub steps: Memo<Edges>,
    pub sketch: Sketch,
}

/// What is known of a monitor's state.
pub(super) struct Monitored {
    pub sketch: Sketch,
    pub outlook: OnceLock<Box<Outlook>>,
}

/// One rank's part of the search. In each table, 0 is the start.
pub(super) struct Local {
    pub programs: Table<Sketch>,
    pub monitors: Table<Monitored>,
    /// Each is the machine, the link's matcher, the engine, and then the [`Parts`].
    pub states: Table<Facts>,
    longest: [AtomicU32; QUEUES.len()],
}

/// Raises a maximum, without taking its cache line from other threads unless it must.
pub(super) fn raise(maximum: &AtomicU32, value: u32) {
    if value > maximum.load(Relaxed) {
        maximum.fetch_max(value, Relaxed);
    }
}

impl Local {
    pub fn new(shards: usize) -> Local {
        let (programs, longest) = Default::default();
        Local { programs, monitors: Table::sharded(shards), states: Table::sharded(shards), longest }
    }

    /// Takes note of the lengths of the [`QUEUES`] in some state.
    pub fn measure(&self, queues: [u32; QUEUES.len()]) {
        self.longest.iter().zip(queues).for_each(|(longest, len)| raise(longest, len));
    }

    pub fn longest(&self, rank: Rank) -> Option<Queue> {
        let lengths = self.longest.iter().map(|len| len.load(Relaxed));
        let (name, len) = QUEUES.into_iter().zip(lengths).rev().max_by_key(|(_, len)| *len)?;
        Some(Queue { name: format!("rank {rank}'s {name}"), len })
    }

    /// Whether the rank can come back to a state. `idle` picks out, by stimulus, the edges from a state to
    /// itself that cannot be part of a cycle of the whole job.
    pub fn can_repeat(&self, idle: impl Fn(u32, &Edge) -> bool) -> bool {
        let left = super::graph::unpeeled(self.states.len(), |state, visit| {
            self.states.get(state).steps.visit(&mut |stimulus, edges| {
                let moves = edges.iter().filter(|edge| edge.next != state || !idle(stimulus, edge));
                moves.for_each(|edge| visit(edge.next));
            });
        });
        left.contains(&true)
    }
}
