//! Finding cycles: strongly connected components, and a quick test that spares most searches their cost.

use crate::budget::Budget;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeFiltered;

/// For each state of a graph, whether it lies on a cycle or can be reached from one. Those are the states that Kahn's
/// topological sort cannot remove. `successors(state, visit)` calls `visit` for each of the state's successors.
pub(crate) fn on_or_after_cycle(states: u32, successors: impl Fn(u32, &mut dyn FnMut(u32))) -> Vec<bool> {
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

/// For each state, the first state of its strongly connected component, in the graph that has only the edges that
/// `keep` accepts.
pub(crate) fn component_roots<L>(
    graph: &DiGraph<(), L>,
    keep: &dyn Fn(&L) -> bool,
    budget: &Budget,
) -> Vec<NodeIndex> {
    let mut roots = vec![NodeIndex::end(); graph.node_count()];
    let kept = EdgeFiltered::from_fn(graph, |edge| {
        budget.checkpoint();
        keep(edge.weight())
    });
    for component in kosaraju_scc(&kept) {
        let root = *component.iter().min().expect("a component has a state");
        component.iter().for_each(|state| roots[state.index()] = root);
    }
    roots
}
