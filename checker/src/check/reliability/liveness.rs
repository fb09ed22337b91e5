//! Shows that no fair run of the two layers leaves a parcel undelivered, stays without room, or never falls silent.
//!
//! A run is fair if a timer that keeps running fires, and if a header that is sent again and again arrives again and
//! again. The second is a Streett condition, which is decided by taking out of each strongly connected component the
//! steps that would make it unfair, until none is left to take.

use super::in_flight::DatagramSet;
use super::layers::{Input, Layers, Pair, Step};
use super::summaries::{Summaries, inputs};
use crate::budget::Budget;
use crate::check::states::acyclic::component_roots;
use petgraph::graph::DiGraph;
use petgraph::visit::EdgeRef;
use rendez_model::FastMap;

/// A step of one end. Its datagrams are named by their headers.
struct Label {
    end: usize,
    input: Input,
    step: Step<Pair>,
}

/// What the steps within one component do, by end.
#[derive(Default)]
struct Component {
    sent: [DatagramSet; 2],
    /// The headers from that end that arrive.
    arrived: [DatagramSet; 2],
    /// Whether the end's timer fires, or is stopped somewhere.
    is_fair_to_timer: [bool; 2],
}

pub(super) fn holds(layers: &mut Layers, summaries: &Summaries, budget: &Budget) -> bool {
    let mut graph = DiGraph::new();
    (0..summaries.len()).for_each(|_| _ = graph.add_node(()));
    for (state, (&pair, summary)) in (0u32..).zip(summaries) {
        budget.checkpoint();
        // All that is in flight may be lost, and then only a timer can do anything.
        let is_owing = |end: usize| pair.undelivered[end] > 0 || !layers.status(pair, end).has_room;
        if (0..2).any(is_owing) && !(0..2).any(|end| layers.status(pair, end).has_timer) {
            return false;
        }
        for (end, mut input) in inputs(layers, pair, summary) {
            let mut step = layers.step(pair, end, input).expect("every step has been taken before");
            step.sent.iter_mut().for_each(|datagram| *datagram = layers.header_of(end, *datagram));
            if let Input::Arrival(datagram) = &mut input {
                *datagram = layers.header_of(1 - end, *datagram);
            }
            let next = summaries.get_index_of(&step.next).expect("every state has been found") as u32;
            graph.add_edge(state.into(), next.into(), Label { end, input, step });
        }
    }
    let cycles = Cycles { graph, layers, budget };
    // The two ends run the same layer, so what holds of one holds of the other.
    let never_delivers =
        |label: &Label| label.step.next.undelivered[0] > 0 && (label.end == 0 || label.step.delivered == 0);
    !cycles.has_fair(never_delivers, Echoes::Allowed)
        && !cycles.has_fair(|label| !layers.status(label.step.next, 0).has_room, Echoes::Allowed)
        && !cycles.has_fair(|label| label.input != Input::Send, Echoes::Excluded)
}

/// Whether a cycle may have the arrival of a header that it never sends. Such duplicates can keep a layer from
/// delivering, but answering them for ever is no fault of the layer's.
#[derive(Clone, Copy, PartialEq)]
enum Echoes {
    Allowed,
    Excluded,
}

struct Cycles<'a> {
    graph: DiGraph<(), Label>,
    layers: &'a Layers,
    budget: &'a Budget,
}

impl Cycles<'_> {
    /// Whether there is a fair cycle of the steps that `keep` accepts.
    fn has_fair(&self, keep: impl Fn(&Label) -> bool, echoes: Echoes) -> bool {
        let mut graph = self.graph.filter_map(|_, ()| Some(()), |edge, label| keep(label).then_some(edge));
        loop {
            let (roots, mut components) =
                (component_roots(&graph, &|_| true, self.budget), FastMap::default());
            let inner = || {
                graph
                    .edge_references()
                    .filter(|edge| roots[edge.source().index()] == roots[edge.target().index()])
            };
            for edge in inner() {
                let component: &mut Component = components.entry(roots[edge.source().index()]).or_default();
                component.add(&self.graph[*edge.weight()], self.layers);
            }
            let mut fairer = DiGraph::with_capacity(graph.node_count(), 0);
            graph.node_indices().for_each(|_| _ = fairer.add_node(()));
            fairer.extend_with_edges(
                inner()
                    .filter(|edge| {
                        components[&roots[edge.source().index()]].allows(&self.graph[*edge.weight()], echoes)
                    })
                    .map(|edge| (edge.source(), edge.target(), *edge.weight())),
            );
            if fairer.edge_count() == graph.edge_count() {
                return graph.edge_count() > 0;
            }
            graph = fairer;
        }
    }
}

impl Component {
    fn add(&mut self, &Label { end, input, ref step }: &Label, layers: &Layers) {
        self.sent[end] = step.sent.iter().fold(self.sent[end], |set, &header| set.with(header));
        match input {
            Input::Arrival(header) => self.arrived[1 - end] = self.arrived[1 - end].with(header),
            Input::Timeout => self.is_fair_to_timer[end] = true,
            Input::Send => {}
        }
        (0..2).for_each(|end| self.is_fair_to_timer[end] |= !layers.status(step.next, end).has_timer);
    }

    /// Whether one of its steps could be in a fair cycle within it.
    fn allows(&self, &Label { end, input, ref step }: &Label, echoes: Echoes) -> bool {
        let is_echo = matches!(input, Input::Arrival(header) if !self.sent[1 - end].contains(header));
        self.is_fair_to_timer == [true; 2]
            && step.sent.iter().all(|&header| self.arrived[end].contains(header))
            && !(is_echo && echoes == Echoes::Excluded)
    }
}
