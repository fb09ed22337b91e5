//! The data of one *pass*, a breadth-first search from the start under one plan: its visited set, counts and outcomes.
//! An *outcome* lists, for each rank, the senders that its receives matched in a run that ended well.

use super::batch::{Batch, BatchResult};
use crate::budget::Budget;
use crate::check::options::Progress;
use crate::check::reductions::expander::EdgeFlags;
use crate::check::reductions::plan::{Plan, Strategy};
use crate::check::report::{Depth, Move};
use crate::check::states::tables::Tables;
use crate::check::states::visited::VisitedSet;
use rendez_model::Outcome;
use std::{collections::BTreeMap, ops::Range, sync::Arc};

/// The transitions of a reduced pass, in compressed rows. They are kept because finding them again would cost as much
/// as the pass.
#[derive(Debug, Default)]
pub(crate) struct ReducedEdges {
    /// For each state, how many of the targets and flags belong to it.
    pub counts: Vec<u32>,
    pub targets: Vec<u32>,
    pub edge_flags: Vec<EdgeFlags>,
}

/// One breadth-first search under one plan.
pub(crate) struct Pass {
    pub plan: Arc<Plan>,
    pub visited: VisitedSet,
    /// The steps from the start of the job to state 0. It is empty unless the pass confirms a deadlock.
    pub prefix: Vec<Move>,
    /// The states before this one have been expanded.
    pub expanded: u32,
    pub depth: u64,
    transitions: u64,
    /// The sum of [`ExpansionLog::work`](crate::check::reductions::expander::ExpansionLog::work).
    pub work: u64,
    /// The greatest [`ExpansionLog::most_queued`](crate::check::reductions::expander::ExpansionLog::most_queued).
    pub most_queued: u32,
    /// The steps of a single run on live ranks, whose states are not stored.
    pub live_steps: u64,
    pub edges: ReducedEdges,
    /// Whether some transition led to a state with the same or a lower number. There is no cycle without one.
    pub has_back_edge: bool,
    pub left_out: bool,
    /// If the pass has met an interaction that its plan left out, and so cannot count: how many states it had then.
    pub stale_at: Option<u32>,
    /// Each outcome, with a state that has it or one of its permutations.
    pub outcomes: BTreeMap<Outcome, u32>,
}

impl Pass {
    pub fn new(plan: Plan, start: &[u32], prefix: Vec<Move>) -> Pass {
        Pass {
            plan: Arc::new(plan),
            visited: VisitedSet::new(start),
            prefix,
            expanded: 0,
            depth: 0,
            transitions: 0,
            work: 0,
            most_queued: 0,
            live_steps: 0,
            edges: ReducedEdges::default(),
            has_back_edge: false,
            left_out: false,
            stale_at: None,
            outcomes: BTreeMap::new(),
        }
    }

    pub fn batch(&self, states: Range<u32>) -> Batch {
        let (plan, layout) = (Arc::clone(&self.plan), Arc::clone(&self.visited.layout));
        Batch { plan, layout, first: states.start, records: self.visited.records(states).to_vec() }
    }

    /// The fields of a stored state.
    pub fn fields_of(&self, state: u32, tables: &Tables) -> Vec<u32> {
        let mut fields = Vec::new();
        self.visited.layout.unpack(self.visited.records(state..state + 1), tables.fields(), &mut fields);
        fields
    }

    /// Whether a batch's successors were packed in the visited set's current layout.
    pub fn fits(&self, result: &BatchResult) -> bool {
        result.oversized.is_empty() && result.successors.stride == self.visited.layout.stride()
    }

    /// Adds the successors of the next batch to the visited set.
    pub fn add(&mut self, result: &BatchResult, budget: &Budget) {
        let Pass { visited, edges, has_back_edge, .. } = self;
        let plain = self.plan.stores_real_steps();
        let parents = (self.expanded..).zip(&result.counts);
        let parents = parents.flat_map(|(parent, &count)| std::iter::repeat_n(parent, count as usize));
        visited.add(&result.successors, budget, parents, |parent, state| {
            *has_back_edge |= state <= parent;
            if !plain {
                edges.targets.push(state);
            }
        });
        if !plain {
            edges.counts.extend(&result.counts);
            edges.edge_flags.extend(&result.edge_flags);
        }
        self.expanded += result.counts.len() as u32;
        self.transitions += result.counts.iter().map(|&count| u64::from(count)).sum::<u64>();
        self.work += result.log.work;
        self.most_queued = self.most_queued.max(result.log.most_queued);
        self.left_out |= result.log.left_out;
        if !result.log.interactions.is_empty() {
            self.stale_at.get_or_insert(self.visited.len());
        }
    }

    /// The depth of the last level that was expanded whole, if that says something about the job's runs.
    pub fn complete_to(&self) -> Option<Depth> {
        let depth = self.depth.checked_sub(1).filter(|_| self.plan.strategy != Strategy::ReliableOnly)?;
        let is_reduced = self.left_out || self.plan.delivers_eagerly();
        Some(if is_reduced { Depth::Reduced(depth) } else { Depth::EveryRun(depth) })
    }

    /// The pass's share of the search's progress.
    pub fn progress(&self) -> Progress {
        let visited = &self.visited;
        Progress {
            states: u64::from(visited.len()) + self.live_steps,
            transitions: self.transitions + self.live_steps,
            frontier: (visited.len() - self.expanded).into(),
            depth: self.depth + self.live_steps,
            ..Progress::default()
        }
    }
}
