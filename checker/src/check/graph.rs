//! The explored states as a graph, its strongly connected components, and fair cycles through them.

use super::{Action, effect::Effect};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, EdgeReference, NodeIndex};
use petgraph::visit::{EdgeFiltered, EdgeRef};
use rendez_model::{FastMap, Rank};
use std::collections::VecDeque;

/// A transition.
#[derive(Clone, Copy, Debug)]
pub(super) struct Label<'a> {
    /// Its place in [`Graph::classes`].
    pub class: u32,
    pub effect: &'a Effect,
    /// Its place among its state's transitions.
    pub nth: u32,
    pub optional: bool,
}

pub(super) type Arc<'a> = EdgeReference<'a, Label<'a>>;

#[derive(Debug, Default)]
pub(super) struct Graph<'a> {
    pub edges: DiGraph<(), Label<'a>>,
    /// The units of fairness: each kind of step of each rank, with a channel's lanes apart.
    pub classes: Vec<(Rank, Action)>,
}

/// The components of the graph that has only the edges that `keep` accepts.
pub(super) struct Components<'a, F> {
    graph: &'a Graph<'a>,
    keep: F,
    /// Those that have an edge, each sorted, and in the order of their first states.
    pub all: Vec<Vec<NodeIndex>>,
    /// By state: the first state of its component.
    heads: Vec<NodeIndex>,
}

/// Of so many states, those that lie on or behind a cycle: what Kahn's algorithm cannot peel off from the start.
/// `successors` visits a state's.
pub(super) fn unpeeled(states: u32, successors: impl Fn(u32, &mut dyn FnMut(u32))) -> Vec<bool> {
    let mut incoming = vec![0u32; states as usize];
    (0..states).for_each(|state| successors(state, &mut |next| incoming[next as usize] += 1));
    let mut free: Vec<u32> = (0..states).filter(|&state| incoming[state as usize] == 0).collect();
    while let Some(state) = free.pop() {
        successors(state, &mut |next| {
            incoming[next as usize] -= 1;
            free.extend((incoming[next as usize] == 0).then_some(next));
        });
    }
    incoming.iter().map(|&count| count > 0).collect()
}

/// For each state, the first of its component, in the graph that has only the edges that `keep` accepts.
pub(super) fn heads<L>(graph: &DiGraph<(), L>, keep: &dyn Fn(&L) -> bool) -> Vec<NodeIndex> {
    let mut heads = vec![NodeIndex::end(); graph.node_count()];
    for component in kosaraju_scc(&EdgeFiltered::from_fn(graph, |edge| keep(edge.weight()))) {
        let head = *component.iter().min().expect("a component has a state");
        component.iter().for_each(|state| heads[state.index()] = head);
    }
    heads
}

impl Graph<'_> {
    pub fn components<F: Fn(&Label<'_>) -> bool>(&self, keep: F) -> Components<'_, F> {
        let heads = heads(&self.edges, &|label| keep(label));
        let mut components = Components { graph: self, keep, all: Vec::new(), heads };
        let mut cyclic: Vec<_> =
            self.edges.node_indices().filter(|&state| components.inner(&[state]).next().is_some()).collect();
        let head = |state: &NodeIndex| components.heads[state.index()];
        cyclic.sort_by_key(head);
        components.all = cyclic.chunk_by(|a, b| head(a) == head(b)).map(<[_]>::to_vec).collect();
        components
    }

    /// Whether a step of this class can be relied on in a state.
    fn enables(&self, state: NodeIndex, class: u32) -> bool {
        self.edges.edges(state).any(|edge| edge.weight().class == class && !edge.weight().optional)
    }

    /// Whether taking an edge is fair to a class: it is a step of that class, or leaves it with none.
    fn honours(&self, edge: &Arc<'_>, class: u32) -> bool {
        (edge.weight().class == class && !edge.weight().optional) || !self.enables(edge.target(), class)
    }
}

impl<'a, F: Fn(&Label<'_>) -> bool> Components<'a, F> {
    fn kept(&self, state: NodeIndex) -> impl Iterator<Item = Arc<'a>> {
        self.graph.edges.edges(state).filter(|edge| (self.keep)(edge.weight()))
    }

    fn stays(&self, edge: &Arc<'a>) -> bool {
        self.heads[edge.source().index()] == self.heads[edge.target().index()]
    }

    /// The edges within a component.
    pub fn inner(&self, component: &[NodeIndex]) -> impl Iterator<Item = Arc<'a>> {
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
    ) -> Option<Vec<Arc<'a>>> {
        let start = component[0];
        let mut cycle = self.walk(start, |edge| wanted(edge.weight()))?;
        let end = |cycle: &[Arc<'a>]| cycle.last().map_or(start, |edge| edge.target());
        for due in self.graph.edges.edges(start).map(|edge| edge.weight()).filter(|label| !label.optional) {
            if !cycle.iter().any(|edge| self.graph.honours(edge, due.class)) {
                cycle.extend(self.walk(end(&cycle), |edge| self.graph.honours(edge, due.class))?);
            }
        }
        if end(&cycle) != start {
            cycle.extend(self.walk(end(&cycle), |edge| edge.target() == start)?);
        }
        Some(cycle)
    }

    /// A shortest walk within a component whose last edge is a `goal`.
    fn walk(&self, from: NodeIndex, goal: impl Fn(&Arc<'a>) -> bool) -> Option<Vec<Arc<'a>>> {
        let mut ways: FastMap<NodeIndex, Option<Arc<'a>>> = FastMap::from_iter([(from, None)]);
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
