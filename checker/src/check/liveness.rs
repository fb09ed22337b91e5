//! What only endless runs can break: deadlock with polling or among some of the ranks, livelock and starvation.

use super::finding::{Finding, Wrong};
use super::graph::{Arc, Graph, Label};
use super::search::{Ending, Search};
use super::space::Successors;
use super::{Action, Limit, Progress};
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;
use rendez_model::{FastMap, Note, Property, Rank, Violation, Workload};
use std::collections::BTreeSet;

/// What the graph and the search for its components need.
const BYTES_PER_STATE: u64 = 88;
const BYTES_PER_EDGE: u64 = 32;

/// A cycle, and what is wrong with it.
type Lasso<'g> = (Vec<Arc<'g>>, Wrong);

impl<W: Workload> Search<'_, W> {
    /// Every expanded state must have been expanded in full.
    pub fn judge_cycles(&mut self) -> Result<(), Ending> {
        let graph = self.graph().map_err(Ending::Limit)?;
        let mut lasso = self.stuck(&graph).or_else(|| self.livelock(&graph));
        let mut contests = self.contests(&graph).into_iter();
        while let (None, Some((receiver, victim))) = (&lasso, contests.next()) {
            self.spend(&graph).map_err(Ending::Limit)?;
            lasso = self.starvation(&graph, receiver, victim);
        }
        let Some((edges, wrong)) = lasso else { return Ok(()) };
        let (prefix, mut next) = (self.path_to(edges[0].source().index() as u32), Successors::default());
        let step = |edge: &Arc<'_>| {
            let fields = self.fields_of(edge.source().index() as u32);
            self.space.expand(&fields, &mut next);
            (fields, next.transitions[edge.weight().nth as usize].clone())
        };
        Err(Finding { prefix, cycle: edges.iter().map(step).collect(), wrong }.into())
    }

    fn spend(&mut self, graph: &Graph) -> Result<(), Limit> {
        let (progress, edges) = (self.progress(), graph.edges.edge_count() as u64);
        let bytes = progress.bytes + BYTES_PER_STATE * progress.states + BYTES_PER_EDGE * edges;
        if edges > u64::from(u32::MAX / 2) {
            return Err(Limit::Memory(bytes));
        }
        self.budget.spend(&Progress { bytes, ..progress })
    }

    /// Takes every step again, which the memo makes cheap, this time keeping the edges.
    fn graph(&mut self) -> Result<Graph, Limit> {
        let (mut graph, mut classes, mut next) =
            (Graph::default(), FastMap::default(), Successors::default());
        self.spend(&graph)?;
        (0..self.pass.store.len()).for_each(|_| _ = graph.edges.add_node(()));
        for state in 0..self.pass.expanded {
            if state % 256 == 0 {
                self.spend(&graph)?;
            }
            let fields = self.fields_of(state);
            self.space.expand(&fields, &mut next);
            next.transitions.iter().for_each(|it| self.pass.store.stage(state, &fields, next.changes(it)));
            let mut transitions = (0..).zip(&next.transitions);
            self.pass.store.commit(|_, target| {
                let (nth, transition) = transitions.next().expect("each was staged");
                let key = (transition.rank, transition.action.class());
                let class = *classes.entry(key).or_insert_with(|| {
                    graph.classes.push(key);
                    graph.classes.len() as u32 - 1
                });
                let label = Label { class, effect: transition.effect, nth, optional: transition.optional };
                graph.edges.add_edge(state.into(), target.into(), label);
            });
        }
        Ok(graph)
    }

    /// Looks for states that nothing reliable leads out of, and in which some rank never gets anything done.
    fn stuck<'g>(&self, graph: &'g Graph) -> Option<Lasso<'g>> {
        let components = graph.components(|label| !label.optional);
        let stuck_in = |component: &Vec<NodeIndex>| {
            let labels = || components.inner(component).map(|edge| edge.weight());
            let productive = labels().filter(|label| self.space.effect(label.effect).productive);
            let working: BTreeSet<Rank> =
                productive.map(|label| graph.classes[label.class as usize].0).collect();
            let is_livelock = working.is_empty() && labels().any(|label| carries_packet(graph, label));
            let fields = self.fields_of(component[0].index() as u32);
            let idle = |rank: &Rank| !working.contains(rank) && !self.space.stance(&fields, *rank).finished;
            let stuck: Vec<Rank> = self.space.ranks().filter(idle).collect();
            // Where every rank has finished and no packet flows, the job still never comes to rest.
            if is_livelock || (stuck.is_empty() && !working.is_empty()) {
                return None;
            }
            let cycle = components.fair_cycle(component, |_| true).expect("a closed component is fair");
            Some((cycle, Wrong::Stuck(stuck)))
        };
        components.all.iter().filter(|component| components.is_closed(component)).find_map(stuck_in)
    }

    fn livelock<'g>(&self, graph: &'g Graph) -> Option<Lasso<'g>> {
        let components = graph.components(|label| !self.space.effect(label.effect).productive);
        let packet = |label: &Label| carries_packet(graph, label);
        let cycle = components.all.iter().find_map(|component| components.fair_cycle(component, packet))?;
        let steps = cycle.iter().map(|edge| edge.weight()).filter(|label| packet(label));
        let steps = steps.map(|label| graph.classes[label.class as usize]);
        let flows: BTreeSet<_> = steps.filter_map(|(rank, action)| Some((rank, action.peer()?))).collect();
        let note = |(rank, peer)| Note {
            rank,
            site: None,
            text: format!("keeps handling traffic with rank {peer}"),
        };
        let (summary, notes) =
            ("packets flow for ever and no call completes".into(), flows.into_iter().map(note).collect());
        Some((cycle, Wrong::Whole(Violation { property: Property::Livelock, summary, notes })))
    }

    /// Each receiver with each sender that it ever bypasses, if starvation is to be checked.
    fn contests(&self, graph: &Graph) -> BTreeSet<(Rank, Rank)> {
        let labels =
            graph.edges.edge_weights().take_while(|_| self.space.workload.properties().starvation_free);
        let pairs = labels.flat_map(|label| {
            let receiver = graph.classes[label.class as usize].0;
            self.space.effect(label.effect).bypassed.iter().map(move |&victim| (receiver, victim))
        });
        pairs.fold(BTreeSet::new(), |mut all, pair| {
            all.insert(pair);
            all
        })
    }

    fn starvation<'g>(&self, graph: &'g Graph, receiver: Rank, victim: Rank) -> Option<Lasso<'g>> {
        let effect = |label: &Label| {
            (graph.classes[label.class as usize].0 == receiver).then(|| self.space.effect(label.effect))
        };
        let components =
            graph.components(|label| effect(label).is_none_or(|it| !it.served.contains(&victim)));
        let bypasses = |label: &Label| effect(label).is_some_and(|it| it.bypassed.contains(&victim));
        let cycle = components.all.iter().find_map(|component| components.fair_cycle(component, bypasses))?;
        let summary = format!("rank {receiver} can pass over rank {victim} for ever");
        let text = format!("has a message waiting at rank {receiver}, which keeps taking those of others");
        let notes = vec![Note { rank: victim, site: None, text }];
        Some((cycle, Wrong::Whole(Violation { property: Property::Starvation, summary, notes })))
    }
}

fn carries_packet(graph: &Graph, label: &Label) -> bool {
    matches!(graph.classes[label.class as usize].1, Action::Packet { .. } | Action::Finished { .. })
}
