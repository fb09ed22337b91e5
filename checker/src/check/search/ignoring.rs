//! Checks a finished reduced pass for the *ignoring problem*: a reduction can postpone a step for ever along a cycle.
//!
//! It has not done so if, from every state, the steps that are bound to happen (the *reliable* ones) can lead to a state
//! that has none (Valmari, "Stop it, and be stubborn!", 2017). That fails only if those steps have a terminal strongly
//! connected component with a cycle, here called a *trap*. A trap in which no call makes progress is suspected to be a
//! deadlock with polling, and is reported if an unreduced search from there confirms it. After any other trap, the job
//! is searched again without reductions. A job that can reach a state from which it never finishes has a trap in every
//! reduced pass, by the same theorem, so that too is always judged on the unreduced graph.

use super::breadth_first::{PassEnd, Search};
use super::finding::Path;
use super::pass::{Pass, ReducedEdges};
use crate::budget::Budget;
use crate::check::reductions::expander::EdgeFlags;
use crate::check::reductions::plan::{Plan, Strategy};
use crate::check::states::acyclic::{component_roots, on_or_after_cycle};
use petgraph::graph::{DiGraph, EdgeReference, NodeIndex};
use petgraph::visit::EdgeRef;

/// The part of a pass's graph that lies on or behind a cycle; `None` if there is no cycle.
fn cyclic_part(
    ReducedEdges { counts, targets, edge_flags }: &ReducedEdges,
    budget: &Budget,
) -> Option<DiGraph<(), EdgeFlags>> {
    let ends = counts.iter().scan(0, |end, &count| {
        *end += count as usize;
        Some(*end)
    });
    let bounds: Vec<usize> = [0].into_iter().chain(ends).collect();
    let leaving = |state: u32| {
        budget.checkpoint();
        bounds[state as usize]..bounds[state as usize + 1]
    };
    let left = on_or_after_cycle(counts.len() as u32, |state, visit| {
        targets[leaving(state)].iter().for_each(|&to| visit(to))
    });
    let states = (0..).zip(left).filter_map(|(state, left)| left.then_some(state));
    let edges =
        states.flat_map(|state| leaving(state).map(move |edge| (state, targets[edge], edge_flags[edge])));
    Some(DiGraph::from_edges(edges)).filter(|graph| graph.edge_count() > 0)
}

impl Search<'_> {
    /// Accepts a finished pass if it is unreduced, or if each of its cycles has a way out and hides no livelock or starvation.
    /// Otherwise it reports a deadlock, or asks for a pass with fewer reductions.
    pub fn judge_traps(&mut self) -> Result<(), PassEnd> {
        if self.pass.plan.stores_real_steps() || !self.pass.has_back_edge {
            return Ok(());
        }
        let Some(graph) = cyclic_part(&self.pass.edges, self.budget) else { return Ok(()) };
        let stays = |roots: &[NodeIndex], edge: &EdgeReference<'_, EdgeFlags>| {
            roots[edge.source().index()] == roots[edge.target().index()]
        };
        let components = component_roots(&graph, &|flags| !flags.contains(EdgeFlags::OPTIONAL), self.budget);
        let reliable = || graph.edge_references().filter(|edge| !edge.weight().contains(EdgeFlags::OPTIONAL));
        let root = |edge: &EdgeReference<'_, EdgeFlags>| components[edge.source().index()];
        let mut has_exit = vec![false; graph.node_count()];
        reliable()
            .filter(|edge| !stays(&components, edge))
            .for_each(|edge| has_exit[root(&edge).index()] = true);
        if let Some(trap) = reliable().map(|edge| root(&edge)).find(|root| !has_exit[root.index()]) {
            // The steps that a trap puts off may be all that would show another outcome.
            let lists_outcomes = self.expander.space.system.options.outcomes;
            if !lists_outcomes
                && !reliable()
                    .any(|edge| root(&edge) == trap && edge.weight().contains(EdgeFlags::MAKES_PROGRESS))
            {
                let run = self.retrace(trap.index() as u32)?;
                self.confirm(run)?;
            }
            self.planner.disable_reductions();
            return Err(PassEnd::Restart);
        }
        // A livelock is a cycle of packets, so a pass that delivers them at once has none. The planner picks such a pass only
        // if starvation is not asked about, or if no call has a choice of sender.
        // In any other pass, a cycle that makes progress needs the unreduced graph.
        if !self.pass.plan.delivers_eagerly() {
            let components = component_roots(&graph, &|_| true, self.budget);
            if graph
                .edge_references()
                .any(|edge| edge.weight().contains(EdgeFlags::MAKES_PROGRESS) && stays(&components, &edge))
            {
                self.planner.preserve_cycles();
                return Err(PassEnd::Restart);
            }
        }
        Ok(())
    }

    /// Searches on from the end of a path with every reliable step, and reports the deadlock there if it is real.
    fn confirm(&mut self, Path { moves, fields }: Path) -> Result<(), PassEnd> {
        let reduced =
            std::mem::replace(&mut self.pass, Pass::new(Plan::plain(Strategy::ReliableOnly), &fields, moves));
        let ending = self.explore().and_then(|()| self.judge_cycles());
        self.pass = reduced;
        ending
    }
}
