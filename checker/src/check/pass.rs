//! What one pass of the search, under one plan, has covered.

use super::expander::Traits;
use super::harvest::{Harvest, Task};
use super::plan::Plan;
use super::store::Store;
use super::{Move, Progress};
use rendez_model::Outcome;
use std::{collections::BTreeMap, ops::Range, sync::Arc};

/// The transitions of a pass that is not plain. Finding them again would cost as much as the pass.
#[derive(Debug, Default)]
pub(super) struct Edges {
    /// By state.
    pub counts: Vec<u32>,
    pub targets: Vec<u32>,
    pub traits: Vec<Traits>,
}

pub(super) struct Pass {
    pub plan: Arc<Plan>,
    pub store: Store,
    /// The steps from the start of the job to state 0.
    pub lead: Vec<Move>,
    /// The states before this one have been expanded.
    pub expanded: u32,
    pub depth: u64,
    transitions: u64,
    /// As [`Notes::work`](super::expander::Notes::work).
    pub work: u64,
    pub edges: Edges,
    /// Whether some transition led to a state that is no newer. There is no cycle without one.
    pub returns: bool,
    pub left_out: bool,
    /// If it has met something that its plan left out: how many states it had then.
    pub stale_at: Option<u32>,
    /// Each with a state that has it, or one of its exchanges.
    pub outcomes: BTreeMap<Outcome, u32>,
}

impl Pass {
    pub fn new(plan: Plan, start: &[u32], lead: Vec<Move>) -> Pass {
        let (expanded, depth, transitions, work, edges, returns, left_out, stale_at, outcomes) =
            Default::default();
        let (plan, store) = (Arc::new(plan), Store::new(start));
        Pass {
            plan,
            store,
            lead,
            expanded,
            depth,
            transitions,
            work,
            edges,
            returns,
            left_out,
            stale_at,
            outcomes,
        }
    }

    pub fn task(&self, states: Range<u32>) -> Task {
        let (plan, layout) = (Arc::clone(&self.plan), Arc::clone(&self.store.layout));
        Task { plan, layout, first: states.start, records: self.store.records(states).to_vec() }
    }

    /// Whether a harvest's records are in the store's layout.
    pub fn fits(&self, harvest: &Harvest) -> bool {
        harvest.misfits.is_empty() && harvest.successors.stride == self.store.layout.stride()
    }

    /// Stores the successors of the next states.
    pub fn add(&mut self, harvest: &Harvest) {
        let Pass { store, edges, returns, .. } = self;
        let plain = self.plan.is_plain();
        let parents = (self.expanded..).zip(&harvest.counts);
        let parents = parents.flat_map(|(parent, &count)| std::iter::repeat_n(parent, count as usize));
        store.add(&harvest.successors, parents, |parent, state| {
            *returns |= state <= parent;
            if !plain {
                edges.targets.push(state);
            }
        });
        if !plain {
            edges.counts.extend(&harvest.counts);
            edges.traits.extend(&harvest.traits);
        }
        self.expanded += harvest.counts.len() as u32;
        self.transitions += harvest.counts.iter().map(|&count| u64::from(count)).sum::<u64>();
        self.work += harvest.notes.work;
        self.left_out |= harvest.notes.left_out;
        if !harvest.notes.lessons.is_empty() {
            self.stale_at.get_or_insert(self.store.len());
        }
    }

    /// Its own part of the search's progress.
    pub fn progress(&self) -> Progress {
        let Pass { store, edges, outcomes, .. } = self;
        let outcome =
            |(first, _): (&Outcome, _)| first.iter().map(|sources| 48 + 4 * sources.len()).sum::<usize>();
        let outcomes = outcomes.len() * outcomes.first_key_value().map_or(0, outcome);
        let edges =
            size_of_val(&edges.counts[..]) + size_of_val(&edges.targets[..]) + size_of_val(&edges.traits[..]);
        Progress {
            states: store.len().into(),
            transitions: self.transitions,
            frontier: (store.len() - self.expanded).into(),
            depth: self.depth,
            bytes: (store.bytes() + edges + outcomes) as u64,
            ..Progress::default()
        }
    }
}
