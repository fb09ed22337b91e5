//! The cycles of a reduced pass.
//!
//! A reduction can put a step off for ever along a cycle. It has not if the job can come to rest from every
//! state by steps that can be relied on (Valmari, "Stop it, and be stubborn!", 2017). A set of states from which it
//! cannot is a *trap*: a deadlock with polling, or a program that is meant to run for ever.

use super::expander::Traits;
use super::finding::Run;
use super::graph::{heads, unpeeled};
use super::liveness::{BYTES_PER_EDGE, BYTES_PER_STATE};
use super::pass::{Edges, Pass};
use super::plan::{Order, Plan};
use super::search::{Ending, Search};
use petgraph::graph::{DiGraph, EdgeReference, NodeIndex};
use petgraph::visit::EdgeRef;

/// The part of a pass's graph that lies on or behind a cycle; `None` if there is no cycle.
fn cyclic_part(Edges { counts, targets, traits }: &Edges) -> Option<DiGraph<(), Traits>> {
    let ends = counts.iter().scan(0, |end, &count| {
        *end += count as usize;
        Some(*end)
    });
    let bounds: Vec<usize> = [0].into_iter().chain(ends).collect();
    let leaving = |state: u32| bounds[state as usize]..bounds[state as usize + 1];
    let left = unpeeled(counts.len() as u32, |state, visit| {
        targets[leaving(state)].iter().for_each(|&to| visit(to))
    });
    let states = (0..).zip(left).filter_map(|(state, left)| left.then_some(state));
    let edges = states.flat_map(|state| leaving(state).map(move |edge| (state, targets[edge], traits[edge])));
    Some(DiGraph::from_edges(edges)).filter(|graph| graph.edge_count() > 0)
}

impl Search<'_> {
    /// Accepts a finished pass if it is plain, or its cycles are only polling that comes to an end.
    pub fn judge_traps(&mut self) -> Result<(), Ending> {
        if self.pass.plan.is_plain() || !self.pass.returns {
            return Ok(());
        }
        let Some(graph) = cyclic_part(&self.pass.edges) else { return Ok(()) };
        self.spend(BYTES_PER_STATE * graph.node_count() as u64 + BYTES_PER_EDGE * graph.edge_count() as u64)?;
        let stays = |heads: &[NodeIndex], edge: &EdgeReference<'_, Traits>| {
            heads[edge.source().index()] == heads[edge.target().index()]
        };
        let components = heads(&graph, &|traits| !traits.optional);
        let reliable = || graph.edge_references().filter(|edge| !edge.weight().optional);
        let head = |edge: &EdgeReference<'_, Traits>| components[edge.source().index()];
        let mut open = vec![false; graph.node_count()];
        reliable().filter(|edge| !stays(&components, edge)).for_each(|edge| open[head(&edge).index()] = true);
        if let Some(trap) = reliable().map(|edge| head(&edge)).find(|head| !open[head.index()]) {
            // The steps that a trap puts off may be all that would show another outcome.
            let listing = self.expander.space.subject.options.outcomes;
            if !listing && !reliable().any(|edge| head(&edge) == trap && edge.weight().eventful) {
                let run = self.retrace(trap.index() as u32)?;
                self.confirm(run)?;
            }
            self.planner.give_up();
            return Err(Ending::Again);
        }
        // In a quiet pass there is no livelock, and starvation is not asked about or cannot happen.
        if !self.pass.plan.is_quiet() {
            let components = heads(&graph, &|_| true);
            if graph.edge_references().any(|edge| edge.weight().eventful && stays(&components, &edge)) {
                self.planner.keep_cycles();
                return Err(Ending::Again);
            }
        }
        Ok(())
    }

    /// Reports the deadlock at the end of a run, by searching on from there with nothing left out.
    fn confirm(&mut self, Run { moves, fields }: Run) -> Result<(), Ending> {
        let reduced =
            std::mem::replace(&mut self.pass, Pass::new(Plan::plain(Order::Reliable), &fields, moves));
        let ending = self.explore().and_then(|()| self.judge_cycles());
        self.pass = reduced;
        ending
    }
}
