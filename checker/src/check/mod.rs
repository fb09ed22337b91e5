//! The model checker: an explicit-state, breadth-first search of every interleaving of a job's ranks, on the real
//! engine. `docs/checking.md` says what a verdict means. The entry point is [`check`].
//!
//! `options.rs` and `report.rs` hold the public input and output. Each folder imports only from those above it:
//!
//! | folder | its job |
//! |---|---|
//! | `states/` | What a state is, how it is stored, and which transitions leave it |
//! | `reductions/` | Which of those transitions are enough, and which states count as one |
//! | `modular/` | A proof of `holds` from one rank and one channel at a time, which runs beside a large search |
//! | `search/` | The order in which states are visited, the threads, the budgets, and the search for bad cycles |
//! | `explanation/` | Replays a bad run on live ranks, and describes it in MPI's terms |
//! | `reliability/` | Proves a lossy link's reliability layer, apart from any job |

mod explanation;
mod modular;
mod options;
mod reductions;
mod reliability;
mod report;
mod search;
mod states;
#[cfg(test)]
mod tests;

pub(crate) use explanation::replay::story_of;
pub use explanation::replay::{causes_of_deadlock, transcript};
pub use options::{Options, Progress, Watcher};
pub use reliability::prove_reliability;
pub use report::{
    Action, Counterexample, Depth, Limit, Move, MoveSequence, Queue, Reduction, SearchResult, Verdict,
};

/// The parts from which [`crate::verify`] makes a search of its own.
pub(crate) mod parts {
    pub(crate) use super::search::finding::{Defect, Finding, Flow};
    pub(crate) use super::states::channel::{ChannelConfig, ChannelContents, PeerOutput, Stimulus};
    pub(crate) use super::states::effect::Failure;
    pub(crate) use super::states::live_rank::{LiveRank, RankStatus};
    pub(crate) use super::states::outbox::{ChoicePoint, ChoiceScript};
    pub(crate) use super::states::system::System;
}

use crate::budget::Budget;
use reductions::expander::Expander;
use rendez_model::{Property, Stop, Workload};
use rendez_protocols::{Setup, Step};
use search::attempt::{Attempt, ProofThread};
use search::breadth_first::{PassEnd, Search};
use search::few_faults::violation_with_few_faults;
use search::workers::{Worker, WorkerPool};
use states::effect::StepFlags;
use states::space::StateSpace;
use states::system::System;
use states::tables::Tables;
use std::sync::{Arc, mpsc};
use std::thread;

/// The most ranks in a search.
pub const RANKS_MAX: u32 = 1024;

/// Explores every run of a workload. The error is a mistake in the program itself.
///
/// Panics unless the setup is for the workload's number of ranks.
pub fn check(workload: &impl Workload, setup: &Arc<Setup>, options: &Options) -> Result<SearchResult, Stop> {
    let options = options.with_budget_started();
    let system = System::new(workload, setup, &options);
    if let Some(found) = violation_with_few_faults(system, search)? {
        return Ok(found);
    }
    // Stubborn sets keep each rank's calls and replies, but not the moments at which messages arrive. So they can prove
    // `max_bypass` only by monitors that judge it from those alone. What such a monitor finds is only a suspicion.
    if system.properties.max_bypass.is_some() && reductions::planner::allows_stubborn_sets(system) {
        let result = search(system.judging_bypass_by_history())?;
        if result.verdict.property() != Some(Property::Bypass) {
            return Ok(result);
        }
    }
    search(system)
}

fn search(system: System<'_>) -> Result<SearchResult, Stop> {
    if system.setup.ranks() > RANKS_MAX {
        return Ok(SearchResult {
            verdict: Verdict::Incomplete { limit: Limit::Ranks(RANKS_MAX), longest: None },
            never_finishes: None,
            covered: Progress::default(),
            complete_to: None,
            outcomes: None,
            outcomes_whole: false,
            vacuous: Vec::new(),
            unreached: Step::ALL.into(),
            reductions: Vec::new(),
        });
    }
    let threads = system.options.thread_count();
    let tables = Tables::new(system, threads);
    let report = search_with(system, &tables, threads);
    system.budget.free(tables);
    report
}

fn search_with(system: System<'_>, tables: &Tables, threads: usize) -> Result<SearchResult, Stop> {
    let expander = move || Expander::new(StateSpace::new(system, tables));
    thread::scope(|scope| {
        let spawn = || {
            let ((batches, given), (done, results)) = (mpsc::channel(), mpsc::channel());
            let help = move || {
                let mut expander = expander();
                given.iter().try_for_each(|batch| {
                    done.send(Budget::guard(|| expander.expand_batch(&batch)).unwrap_or_default()).ok()
                })
            };
            thread::Builder::new().spawn_scoped(scope, help).ok().map(|_| Worker {
                batches,
                results,
                given: 0,
            })
        };
        let start_proof = || ProofThread::start(scope, system, threads > 1);
        let mut search = Search::new(expander(), WorkerPool::new(threads, &spawn));
        search.attempt = Attempt::Unstarted(&start_proof);
        let verdict = match search.run() {
            Ok(()) | Err(PassEnd::Proved) => Verdict::Holds,
            // A violation that has been found is told, whatever is left of the budget.
            Err(PassEnd::Found(finding)) => {
                Verdict::Violated(Box::new(finding.explain(system.without_budget())?))
            }
            Err(PassEnd::Limit(limit)) => Verdict::Incomplete { limit, longest: tables.longest() },
            Err(PassEnd::Restart) => unreachable!("the search starts again by itself"),
        };
        let warning = search.never_finishes.take().filter(|_| verdict.property().is_none());
        let warning = warning.map(|finding| finding.explain(system.without_budget())).transpose()?;
        Ok(SearchResult { never_finishes: warning.map(Box::new), ..report(search, verdict) })
    })
}

fn report(search: Search<'_>, verdict: Verdict) -> SearchResult {
    let (covered, System { properties: asked, options, .. }) =
        (search.progress(), search.expander.space.system);
    let proof = search.accepted_proof().filter(|_| verdict == Verdict::Holds);
    let covered = proof.map_or(covered, |proof| Progress {
        states: proof.states,
        transitions: proof.transitions,
        frontier: 0,
        ..covered
    });
    let Search { pass, coverage, exhaustive, .. } = search;
    // A search that a proof has cut short may not have come to every step that runs take.
    let steps = coverage.steps | proof.map_or(0, |proof| proof.coverage.steps);
    let bypassed = coverage.flags.contains(StepFlags::BYPASSES_SENDER);
    let untested = [
        (Property::Bypass, asked.max_bypass.is_some() && !bypassed),
        (Property::Starvation, asked.starvation_free && !bypassed),
        (Property::Race, asked.deterministic && pass.outcomes.is_empty()),
    ];
    let vacuous = untested.into_iter().filter(|&(_, untested)| untested && verdict.property().is_none());
    let reductions = [
        (Reduction::PartialOrder, pass.left_out && !pass.plan.delivers_eagerly()),
        (Reduction::MpiRules, pass.plan.trusts()),
        (Reduction::Symmetry, pass.plan.symmetric),
    ];
    let reductions = reductions.into_iter().filter_map(|(reduction, used)| used.then_some(reduction));
    SearchResult {
        vacuous: vacuous.map(|(property, _)| property).collect(),
        complete_to: pass.complete_to().filter(|_| matches!(verdict, Verdict::Incomplete { .. })),
        verdict,
        never_finishes: None,
        covered,
        outcomes: options.outcomes.then(|| pass.outcomes.into_keys().collect()),
        outcomes_whole: exhaustive,
        unreached: Step::ALL.iter().copied().filter(|&step| steps >> step as u32 & 1 == 0).collect(),
        reductions: if proof.is_some() { vec![Reduction::Modular] } else { reductions.collect() },
    }
}
