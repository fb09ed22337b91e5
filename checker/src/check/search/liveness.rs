//! The properties that only an endless run can break, judged on the graph of an unreduced pass:
//! - *deadlock*, where the stuck ranks keep polling or other ranks run on: a component that no reliable step leaves;
//! - *livelock*: a fair cycle in which packets flow and no call completes;
//! - *starvation*: a fair cycle in which a receiver passes over a waiting sender and never takes its message;
//! - a job that *never finishes*: a component that no reliable step leaves, in which every unfinished rank communicates.
//!
//! A link does not lose for ever, so no cycle has a loss. It may duplicate and reorder for ever.

use super::breadth_first::{PassEnd, Search};
use super::finding::{Defect, Finding, Flow};
use super::graph::{Graph, GraphEdge, Label};
use crate::check::report::{Action, Limit};
use crate::check::states::effect::{Effect, StepFlags};
use petgraph::graph::{Node, NodeIndex};
use petgraph::visit::EdgeRef;
use rendez_model::{FastMap, LinkStep, Rank, Termination};
use rendez_protocols::Input;
use std::collections::BTreeSet;

/// The graph numbers its edges with 32 bits.
const EDGES_MAX: usize = u32::MAX as usize / 2;

/// A cycle, and what is wrong with it.
pub(crate) struct BadCycle<'g> {
    pub edges: Vec<GraphEdge<'g>>,
    pub defect: Defect,
}

/// What is wrong in the components that no reliable step leaves.
struct ClosedCycles<'g> {
    deadlock: Option<BadCycle<'g>>,
    /// A cycle in which a job that is meant to finish works for ever.
    endless: Option<BadCycle<'g>>,
}

impl<'a> Search<'a> {
    /// Looks for a deadlock, a livelock, starvation and a job that never finishes, in that order.
    /// The pass must be unreduced.
    pub fn judge_cycles(&mut self) -> Result<(), PassEnd> {
        let graph = self.graph()?;
        let ClosedCycles { deadlock, endless } = self.closed_cycles(&graph);
        let mut cycle = deadlock.or_else(|| livelock(&graph));
        let asked = self.expander.space.system.properties.starvation_free;
        let mut pairs = if asked { bypassed_pairs(&graph) } else { BTreeSet::new() }.into_iter();
        while let (None, Some((receiver, victim))) = (&cycle, pairs.next()) {
            cycle = starvation(&graph, receiver, victim);
        }
        let is_violation = cycle.is_some();
        let Some(cycle) = cycle.or(endless) else { return Ok(()) };
        let finding = self.finding_of(cycle)?;
        if is_violation || self.expander.space.system.termination() == Termination::Required {
            return Err(finding.into());
        }
        self.never_finishes = Some(finding);
        Ok(())
    }

    /// The run that reaches a cycle, and then goes round it.
    fn finding_of(&mut self, BadCycle { edges, defect }: BadCycle<'_>) -> Result<Finding, PassEnd> {
        let prefix = self.retrace(edges[0].source().index() as u32)?.moves;
        let step = |edge: &GraphEdge<'_>| {
            let fields = self.fields_of(edge.source().index() as u32);
            self.expander.choose(&self.pass.plan, &fields);
            self.expander.space.name(&fields, &self.expander.next.transitions[edge.weight().nth as usize])
        };
        Ok(Finding { prefix, cycle: edges.iter().map(step).collect(), defect })
    }

    /// Builds the graph of the pass. An unreduced pass keeps no edges, so every step is taken again, which the memo
    /// makes cheap.
    pub fn graph(&mut self) -> Result<Graph<'a>, PassEnd> {
        let (mut graph, mut classes, mut to) =
            (Graph { budget: self.budget.clone(), ..Graph::default() }, FastMap::default(), Vec::new());
        self.budget.reserve(self.pass.visited.len() as usize * size_of::<Node<()>>());
        (0..self.pass.visited.len()).for_each(|_| _ = graph.edges.add_node(()));
        for state in 0..self.pass.expanded {
            self.budget.checkpoint();
            if graph.edges.edge_count() > EDGES_MAX {
                return Err(PassEnd::Limit(Limit::States(state.into())));
            }
            let fields = self.fields_of(state);
            self.expander.choose(&self.pass.plan, &fields);
            for (nth, transition) in (0..).zip(&self.expander.next.transitions) {
                if matches!(transition.action, Action::Link { step: LinkStep::Lose(_), .. }) {
                    continue;
                }
                to.clone_from(&fields);
                self.expander.next.apply(transition, &mut to);
                let target = self.pass.visited.find(&to).expect("an expanded state's successors are stored");
                let key = (transition.rank, transition.action.class());
                // Each timer is owed fairness of its own, apart from the rank's other deferred steps.
                let timeout = transition.effect.input.filter(|input| matches!(input, Input::Timeout(_)));
                let class = *classes.entry((key, timeout)).or_insert_with(|| {
                    graph.classes.push(key);
                    graph.classes.len() as u32 - 1
                });
                let label = Label { class, effect: transition.effect, nth, optional: transition.optional };
                graph.edges.add_edge(state.into(), target.into(), label);
            }
        }
        Ok(graph)
    }

    /// Judges the components that no reliable step leaves. One in which some unfinished rank never completes a
    /// communication is a deadlock. In any other but a livelock, the job works for ever.
    fn closed_cycles<'g>(&self, graph: &'g Graph<'g>) -> ClosedCycles<'g> {
        let (space, components) = (&self.expander.space, graph.components(|label| !label.optional));
        let cycle = |component: &[NodeIndex], defect| {
            let edges = components.fair_cycle(component, |_| true).expect("a closed component is fair");
            BadCycle { edges, defect }
        };
        let mut endless = None;
        for component in components.all.iter().filter(|component| components.is_closed(component)) {
            let labels = || components.inner(component).map(|edge| edge.weight());
            let ranks_that = |does: fn(&Effect) -> bool| -> BTreeSet<Rank> {
                let steps = labels().filter(|label| does(label.effect));
                steps.map(|label| graph.classes[label.class as usize].0).collect()
            };
            // A loop that cancels all that it starts, or deals only with `MPI_PROC_NULL`, is merely polling.
            let working =
                &ranks_that(|effect| effect.communicates) & &ranks_that(|effect| effect.accomplishes);
            let is_unproductive = ranks_that(|effect| effect.productive).is_empty();
            if is_unproductive && labels().any(|label| carries_packet(graph, label)) {
                continue;
            }
            // A reliability layer that has nothing to deliver, and never falls silent.
            let on_link =
                |label: &Label<'_>| matches!(graph.classes[label.class as usize].1, Action::Link { .. });
            if is_unproductive && let Some(edges) = components.fair_cycle(component, on_link) {
                return ClosedCycles { deadlock: Some(livelock_of(graph, edges, on_link)), endless: None };
            }
            let fields = self.fields_of(component[0].index() as u32);
            let idle = |rank: &Rank| !working.contains(rank) && !space.status(&fields, *rank).finished;
            let stuck: Vec<Rank> = space.system.ranks().filter(idle).collect();
            // Where every rank has finished and no packet flows, the job still never comes to rest.
            if !stuck.is_empty() || working.is_empty() {
                return ClosedCycles {
                    deadlock: Some(cycle(component, Defect::Stuck(stuck))),
                    endless: None,
                };
            }
            endless.get_or_insert((component, working));
        }
        let endless = endless.filter(|_| space.system.termination() != Termination::NotExpected);
        let endless =
            endless.map(|(states, ranks)| cycle(states, Defect::NeverFinishes(Vec::from_iter(ranks))));
        ClosedCycles { deadlock: None, endless }
    }
}

/// Looks for a fair cycle that carries packets, and in which no program starts or completes anything.
pub(crate) fn livelock<'g>(graph: &'g Graph<'g>) -> Option<BadCycle<'g>> {
    let components = graph.components(|label| !label.effect.productive);
    let packet = |label: &Label<'_>| carries_packet(graph, label);
    let cycle = components.all.iter().find_map(|component| components.fair_cycle(component, packet))?;
    Some(livelock_of(graph, cycle, packet))
}

/// A cycle as a livelock of the ranks that take its `traffic` steps.
fn livelock_of<'g>(
    graph: &Graph<'_>,
    edges: Vec<GraphEdge<'g>>,
    traffic: impl Fn(&Label<'_>) -> bool,
) -> BadCycle<'g> {
    let steps = edges.iter().map(|edge| edge.weight()).filter(|label| traffic(label));
    let steps = steps.map(|label| graph.classes[label.class as usize]);
    let flows = steps.filter_map(|(rank, action)| Some(Flow { rank, peer: action.peer()? })).collect();
    BadCycle { edges, defect: Defect::Livelock(flows) }
}

/// Each receiver with each sender that it ever bypasses.
fn bypassed_pairs(graph: &Graph<'_>) -> BTreeSet<(Rank, Rank)> {
    let mut pairs = BTreeSet::new();
    for label in graph.edges.edge_weights() {
        let receiver = graph.classes[label.class as usize].0;
        pairs.extend(label.effect.bypassed.iter().map(|&victim| (receiver, victim)));
    }
    pairs
}

/// Looks for a fair cycle in which the receiver bypasses the victim and never serves it.
fn starvation<'g>(graph: &'g Graph<'g>, receiver: Rank, victim: Rank) -> Option<BadCycle<'g>> {
    let receives = |label: &Label<'_>| graph.classes[label.class as usize].0 == receiver;
    let components = graph.components(|label| !(receives(label) && label.effect.served.contains(&victim)));
    let bypasses = |label: &Label<'_>| receives(label) && label.effect.bypassed.contains(&victim);
    let cycle = components.all.iter().find_map(|component| components.fair_cycle(component, bypasses))?;
    Some(BadCycle { edges: cycle, defect: Defect::Starvation { receiver, victim } })
}

fn carries_packet(graph: &Graph<'_>, label: &Label<'_>) -> bool {
    matches!(graph.classes[label.class as usize].1, Action::Packet { .. } | Action::Finished { .. })
        || label.effect.flags.contains(StepFlags::LINK_HAS_UNDELIVERED)
}
