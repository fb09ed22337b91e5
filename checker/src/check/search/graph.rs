//! The explored states as a graph, its strongly connected components, and weakly fair cycles through them.
//!
//! A *class* is one kind of step of one rank, such as handling packets from one lane of one peer. A cycle is weakly fair
//! if each class takes a reliable step in it, or has none in at least one of its states.

use crate::budget::Budget;
use crate::check::report::Action;
use crate::check::states::acyclic::component_roots;
use crate::check::states::effect::Effect;
use petgraph::graph::{DiGraph, EdgeReference, NodeIndex};
use petgraph::visit::EdgeRef;
use rendez_model::{FastMap, Rank};
use std::collections::VecDeque;

/// What an edge of the graph says about its transition.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Label<'a> {
    /// The index of its class in [`Graph::classes`].
    pub class: u32,
    pub effect: &'a Effect,
    /// Its index among the transitions of its state.
    pub nth: u32,
    pub optional: bool,
}

pub(crate) type GraphEdge<'a> = EdgeReference<'a, Label<'a>>;

#[derive(Debug, Default)]
pub(crate) struct Graph<'a> {
    pub edges: DiGraph<(), Label<'a>>,
    /// The units of fairness: each kind of step of each rank, with a channel's lanes apart.
    pub classes: Vec<(Rank, Action)>,
    /// It is checked at each edge that is looked at.
    pub budget: Budget,
}

/// The strongly connected components of the graph that has only the edges that `keep` accepts.
pub(crate) struct Components<'a, F> {
    graph: &'a Graph<'a>,
    keep: F,
    /// The components that have an edge. Each is sorted, and they are in the order of their first states.
    pub all: Vec<Vec<NodeIndex>>,
    /// For each state, the first state of its component.
    roots: Vec<NodeIndex>,
}

impl Graph<'_> {
    pub fn components<F: Fn(&Label<'_>) -> bool>(&self, keep: F) -> Components<'_, F> {
        let roots = component_roots(&self.edges, &|label| keep(label), &self.budget);
        let mut components = Components { graph: self, keep, all: Vec::new(), roots };
        let mut cyclic: Vec<_> =
            self.edges.node_indices().filter(|&state| components.inner(&[state]).next().is_some()).collect();
        let root = |state: &NodeIndex| components.roots[state.index()];
        cyclic.sort_by_key(root);
        components.all = cyclic.chunk_by(|a, b| root(a) == root(b)).map(<[_]>::to_vec).collect();
        components
    }

    /// Whether a step of this class can be relied on in a state.
    fn enables(&self, state: NodeIndex, class: u32) -> bool {
        self.edges.edges(state).any(|edge| edge.weight().class == class && !edge.weight().optional)
    }

    /// Whether taking an edge is fair to a class: it is a step of that class, or leaves it with none.
    fn is_fair_to(&self, edge: &GraphEdge<'_>, class: u32) -> bool {
        (edge.weight().class == class && !edge.weight().optional) || !self.enables(edge.target(), class)
    }
}

impl<'a, F: Fn(&Label<'_>) -> bool> Components<'a, F> {
    fn kept(&self, state: NodeIndex) -> impl Iterator<Item = GraphEdge<'a>> {
        self.graph.budget.checkpoint();
        self.graph.edges.edges(state).filter(|edge| (self.keep)(edge.weight()))
    }

    fn stays(&self, edge: &GraphEdge<'a>) -> bool {
        self.roots[edge.source().index()] == self.roots[edge.target().index()]
    }

    /// The edges within a component.
    pub fn inner(&self, component: &[NodeIndex]) -> impl Iterator<Item = GraphEdge<'a>> {
        component.iter().flat_map(|&state| self.kept(state)).filter(|edge| self.stays(edge))
    }

    /// Whether no edge leaves a component.
    pub fn is_closed(&self, component: &[NodeIndex]) -> bool {
        component.iter().flat_map(|&state| self.kept(state)).all(|edge| self.stays(&edge))
    }

    /// A cycle from the component's first state that takes a `wanted` edge and is weakly fair, if there is one.
    ///
    /// A class that is disabled at the start is treated fairly already, so only the others need a witness.
    pub fn fair_cycle(
        &self,
        component: &[NodeIndex],
        wanted: impl Fn(&Label<'_>) -> bool,
    ) -> Option<Vec<GraphEdge<'a>>> {
        let start = component[0];
        let mut cycle = self.walk(start, |edge| wanted(edge.weight()))?;
        let end = |cycle: &[GraphEdge<'a>]| cycle.last().map_or(start, |edge| edge.target());
        for due in self.graph.edges.edges(start).map(|edge| edge.weight()).filter(|label| !label.optional) {
            if !cycle.iter().any(|edge| self.graph.is_fair_to(edge, due.class)) {
                cycle.extend(self.walk(end(&cycle), |edge| self.graph.is_fair_to(edge, due.class))?);
            }
        }
        if end(&cycle) != start {
            cycle.extend(self.walk(end(&cycle), |edge| edge.target() == start)?);
        }
        Some(cycle)
    }

    /// A shortest walk within a component whose last edge is a `goal`.
    fn walk(&self, from: NodeIndex, goal: impl Fn(&GraphEdge<'a>) -> bool) -> Option<Vec<GraphEdge<'a>>> {
        let mut ways: FastMap<NodeIndex, Option<GraphEdge<'a>>> = FastMap::from_iter([(from, None)]);
        let mut queue = VecDeque::from([from]);
        while let Some(state) = queue.pop_front() {
            for edge in self.inner(&[state]) {
                if goal(&edge) {
                    let mut walk: Vec<_> =
                        std::iter::successors(Some(edge), |edge| ways[&edge.source()]).collect();
                    walk.reverse();
                    return Some(walk);
                }
                ways.entry(edge.target()).or_insert_with(|| {
                    queue.push_back(edge.target());
                    Some(edge)
                });
            }
        }
        None
    }
}
