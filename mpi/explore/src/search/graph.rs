//! The states that a search has stored, and the work that is left on them.

use super::driver::Fork;
use super::run::{Branch, Path, Run};
use petgraph::graph::{DiGraph, NodeIndex};
use rendez_control::agent::StackId;
use rendez_model::FastMap;
use std::collections::HashSet;
use std::sync::Arc;

/// A run that has come to a stored state.
pub(super) struct Visit {
    pub node: u32,
    pub run: Run,
    pub fork: Fork,
}

pub(super) struct Node {
    /// The first, and each that brought a watch which the earlier ones did not have.
    pub visits: Vec<Arc<Visit>>,
    /// The digests of those watches.
    pub watches: HashSet<u128, foldhash::fast::FixedState>,
    /// The branch that postpones its choice, once that has been found to have a rival.
    pub postponement: Option<Branch>,
    /// Whether every choice in it has been branched on, and not just one.
    pub is_fully_expanded: bool,
    /// Whether a run has ended after it with no stored state in between.
    pub ends_run: bool,
}

/// A departure that has yet to be explored.
pub(super) enum Work {
    /// A branch of a visit.
    Branch(Arc<Visit>, Branch),
    /// The last departure of a path, which is followed from the start.
    Path(Path),
}

impl Work {
    pub fn path(&self) -> Path {
        match self {
            Work::Branch(visit, branch) => visit.run.path.then(visit.run.choices, branch.clone()),
            Work::Path(path) => path.clone(),
        }
    }

    fn at(&self) -> StackId {
        if let Work::Branch(_, branch) = self { branch.at } else { StackId::default() }
    }
}

#[derive(Default)]
pub(super) struct Graph {
    pub by_digest: FastMap<u128, u32>,
    pub nodes: Vec<Node>,
    pub edges: Vec<(u32, u32)>,
}

impl Graph {
    /// The states of each strongly connected component that no run leaves or ends in.
    pub fn endless_components(&self) -> Vec<Vec<u32>> {
        if self.edges.iter().all(|(from, to)| from < to) {
            return Vec::new();
        }
        let graph = DiGraph::<(), ()>::from_edges(&self.edges);
        let components = petgraph::algo::kosaraju_scc(&graph);
        let mut component_of = vec![0; graph.node_count()];
        for (number, component) in components.iter().enumerate() {
            component.iter().for_each(|node| component_of[node.index()] = number);
        }
        let stays = |node: &NodeIndex| {
            let mut successors = graph.neighbors(*node).peekable();
            !self.nodes[node.index()].ends_run
                && successors.peek().is_some()
                && successors.all(|next| component_of[next.index()] == component_of[node.index()])
        };
        let endless = components.iter().filter(|component| component.iter().all(stays));
        endless.map(|component| component.iter().map(|node| node.index() as u32).collect()).collect()
    }
}

/// The work that is left, by the number of departures in its runs.
#[derive(Default)]
pub(super) struct Frontier {
    /// The runs that have `level` departures, or fewer, from last to first.
    current: Vec<Work>,
    next: Vec<Work>,
    pub level: usize,
}

impl Frontier {
    pub fn push(&mut self, work: Work, departures: usize) {
        if departures <= self.level { &mut self.current } else { &mut self.next }.push(work);
    }

    /// The next piece of the current level.
    pub fn pop(&mut self) -> Option<Work> {
        self.current.pop()
    }

    pub fn len(&self) -> usize {
        self.current.len() + self.next.len()
    }

    /// Keeps only some of the next level's work, by its position.
    pub fn retain_next(&mut self, keep: impl Fn(u64) -> bool) {
        let mut positions = 0..;
        self.next.retain(|_| positions.next().is_some_and(&keep));
    }

    /// Takes out one of so many equal shares of the work.
    pub fn split_off(&mut self, shares: usize) -> Vec<Path> {
        let mut positions = 0_usize..;
        let mut is_given = |_: &mut Work| positions.next().is_some_and(|position| position % shares == 0);
        let mut given: Vec<Path> =
            self.current.extract_if(.., &mut is_given).map(|work| work.path()).collect();
        given.extend(self.next.extract_if(.., &mut is_given).map(|work| work.path()));
        given
    }

    /// Begins the next level. Any part of it that there is time for is spread over all call sites, which take turns, and
    /// over the whole length of the run, by the van der Corput sequence.
    pub fn descend(&mut self) {
        let mut by_site =
            indexmap::IndexMap::<StackId, Vec<(u32, Work)>, foldhash::fast::FixedState>::default();
        for work in self.next.drain(..) {
            let same_site = by_site.entry(work.at()).or_default();
            same_site.push(((same_site.len() as u32).reverse_bits(), work));
        }
        let mut turns = Vec::new();
        for mut same_site in by_site.into_values() {
            same_site.sort_by_key(|(order, _)| *order);
            turns.extend(same_site.into_iter().map(|(_, work)| work).enumerate());
        }
        turns.sort_by_key(|(turn, _)| *turn);
        self.current.extend(turns.into_iter().rev().map(|(_, work)| work));
        self.level += 1;
    }
}
