//! Exhaustive search of every interleaving. `docs/checking.md` says what a verdict means.
//!
//! From the bottom up: a `stepper` is a live rank, and a `trial` runs one from its stored form. `locals`,
//! `traffic` and `commons` intern the parts of a state and memoise their steps, and `space` joins them.
//! `search` walks the space into a `store`, `liveness` looks for cycles, and `replay` tells what was found.

mod ample;
mod budget;
mod commons;
mod dive;
mod effect;
mod finding;
mod graph;
mod index;
mod liveness;
mod locals;
mod options;
mod outbox;
mod pair;
mod pool;
mod replay;
mod report;
mod search;
mod space;
mod stepper;
mod store;
mod story;
#[cfg(test)]
mod tests;
mod traffic;
mod trial;

pub use options::{Options, Progress, Watcher};
pub(crate) use replay::story_of;
pub use report::{Action, Counterexample, Limit, Move, Queue, Reduction, Report, Schedule, Verdict};

use rendez_model::{Property, Stop, Workload};
use rendez_protocols::{Setup, Step};
use search::{Ending, Search};
use space::Space;
use std::sync::Arc;

/// The most ranks in a search.
pub const RANKS_MAX: u32 = 1024;

/// Explores every run of a workload. The error is a mistake in the program itself.
///
/// Panics unless the setup is for the workload's number of ranks.
pub fn check(workload: &impl Workload, setup: &Arc<Setup>, options: &Options) -> Result<Report, Stop> {
    assert_eq!(workload.ranks(), setup.ranks(), "the setup is for this workload");
    if workload.ranks() > RANKS_MAX {
        let (covered, outcomes, vacuous, reductions) = Default::default();
        let verdict = Verdict::Incomplete { limit: Limit::Ranks(RANKS_MAX), longest: None };
        return Ok(Report { verdict, covered, outcomes, vacuous, unreached: Step::ALL.into(), reductions });
    }
    let mut search = Search::new(Space::new(workload, setup, options));
    let verdict = match search.run() {
        Ok(()) => Verdict::Holds,
        Err(Ending::Found(finding)) => Verdict::Violated(Box::new(search.space.tell(*finding)?)),
        Err(Ending::Limit(limit)) => Verdict::Incomplete { limit, longest: search.space.longest() },
        Err(Ending::Again) => unreachable!("the search starts again by itself"),
    };
    let (covered, asked) = (search.progress(), workload.properties());
    let Search { space, pass, .. } = search;
    let untested = [
        (Property::Bypass, asked.max_bypass.is_some() && !space.bypassed),
        (Property::Starvation, asked.starvation_free && !space.bypassed),
        (Property::Race, asked.deterministic && pass.outcomes.is_empty()),
    ];
    let vacuous = untested.into_iter().filter(|&(_, untested)| untested && verdict.property().is_none());
    Ok(Report {
        vacuous: vacuous.map(|(property, _)| property).collect(),
        verdict,
        covered,
        outcomes: options.outcomes.then(|| pass.outcomes.into_keys().collect()),
        unreached: Step::ALL.iter().copied().filter(|&step| space.steps >> step as u32 & 1 == 0).collect(),
        reductions: pass.reduced.then_some(Reduction::PartialOrder).into_iter().collect(),
    })
}
