//! Exhaustive search of every interleaving. `docs/checking.md` says what a verdict means.
//!
//! From the bottom up:
//! - A `stepper` is a live rank, and a `trial` runs one from its stored form.
//! - The `tables`, which all threads share, intern the parts of a state (`locals`, `traffic`, `commons`) and
//!   memoise their steps. A thread's `space` joins the parts.
//! - An `expander` takes the steps that a `plan` asks for, with the reductions in `ample`, `quiet` and `symmetry`.
//! - The `search` has a `crew` of them, and puts their `harvest`s in the `store` of its `pass`.
//! - `liveness` and `traps` look for cycles, and a `finding` is told by a `replay`.

mod ample;
mod budget;
mod commons;
mod crew;
mod dive;
mod effect;
mod expander;
mod finding;
mod graph;
mod harvest;
mod index;
mod liveness;
mod locals;
mod options;
mod outbox;
mod pair;
mod pass;
mod plan;
mod quiet;
mod ranks;
mod replay;
mod report;
mod search;
mod sketch;
mod space;
mod stepper;
mod store;
mod story;
mod stubborn;
mod subject;
mod symmetry;
mod table;
mod tables;
#[cfg(test)]
mod tests;
mod traffic;
mod traps;
mod trial;

pub use options::{Options, Progress, Watcher};
pub(crate) use replay::story_of;
pub use report::{Action, Counterexample, Limit, Move, Queue, Reduction, Report, Schedule, Verdict};

use crew::{Crew, Helper};
use effect::Marks;
use expander::Expander;
use rendez_model::{Property, Stop, Workload};
use rendez_protocols::{Setup, Step};
use search::{Ending, Search};
use space::Space;
use std::sync::{Arc, atomic::Ordering::Relaxed, mpsc};
use std::thread;
use subject::Subject;
use tables::Tables;

/// The most ranks in a search.
pub const RANKS_MAX: u32 = 1024;

/// The verdict does not wait for larger tables to be freed.
const SLOW_TO_FREE_BYTES: usize = 16 << 20;

/// Explores every run of a workload. The error is a mistake in the program itself.
///
/// Panics unless the setup is for the workload's number of ranks.
pub fn check(workload: &impl Workload, setup: &Arc<Setup>, options: &Options) -> Result<Report, Stop> {
    search(Subject::new(workload, setup, options))
}

fn search(subject: Subject<'_>) -> Result<Report, Stop> {
    if subject.setup.ranks() > RANKS_MAX {
        let (covered, outcomes, outcomes_whole, vacuous, reductions) = Default::default();
        let (verdict, unreached) =
            (Verdict::Incomplete { limit: Limit::Ranks(RANKS_MAX), longest: None }, Step::ALL.into());
        return Ok(Report { verdict, covered, outcomes, outcomes_whole, vacuous, unreached, reductions });
    }
    let threads = match subject.options.threads {
        0 => thread::available_parallelism().map_or(1, usize::from),
        threads => threads,
    };
    let tables = Tables::new(subject, threads);
    let report = search_with(subject, &tables, threads);
    if tables.bytes.load(Relaxed) > SLOW_TO_FREE_BYTES {
        // If there is no thread to be had, they are freed here after all.
        drop(thread::Builder::new().spawn(move || drop(tables)));
    }
    report
}

fn search_with(subject: Subject<'_>, tables: &Tables, threads: usize) -> Result<Report, Stop> {
    let expander = move || Expander::new(Space::new(subject, tables));
    thread::scope(|scope| {
        let hire = || {
            let ((tasks, given), (done, harvests)) = (mpsc::channel(), mpsc::channel());
            let help = move || {
                let mut expander = expander();
                given.iter().try_for_each(|task| done.send(expander.reap(&task)).ok())
            };
            thread::Builder::new().spawn_scoped(scope, help).ok().map(|_| Helper { tasks, harvests })
        };
        let mut search = Search::new(expander(), Crew::new(threads, &hire));
        let verdict = match search.run() {
            Ok(()) => Verdict::Holds,
            Err(Ending::Found(finding)) => Verdict::Violated(Box::new(finding.tell(subject)?)),
            Err(Ending::Limit(limit)) => Verdict::Incomplete { limit, longest: tables.longest() },
            Err(Ending::Again) => unreachable!("the search starts again by itself"),
        };
        Ok(report(search, verdict))
    })
}

fn report(search: Search<'_>, verdict: Verdict) -> Report {
    let (covered, Subject { properties: asked, options, .. }) =
        (search.progress(), search.expander.space.subject);
    let Search { pass, seen, whole, .. } = search;
    let bypassed = seen.marks.has(Marks::BYPASSES);
    let untested = [
        (Property::Bypass, asked.max_bypass.is_some() && !bypassed),
        (Property::Starvation, asked.starvation_free && !bypassed),
        (Property::Race, asked.deterministic && pass.outcomes.is_empty()),
    ];
    let vacuous = untested.into_iter().filter(|&(_, untested)| untested && verdict.property().is_none());
    let reductions = [
        (Reduction::PartialOrder, pass.left_out && !pass.plan.is_quiet()),
        (Reduction::MpiRules, pass.plan.trusts()),
        (Reduction::Symmetry, pass.plan.symmetric),
    ];
    Report {
        vacuous: vacuous.map(|(property, _)| property).collect(),
        verdict,
        covered,
        outcomes: options.outcomes.then(|| pass.outcomes.into_keys().collect()),
        outcomes_whole: whole,
        unreached: Step::ALL.iter().copied().filter(|&step| seen.steps >> step as u32 & 1 == 0).collect(),
        reductions: reductions
            .into_iter()
            .filter_map(|(reduction, used)| used.then_some(reduction))
            .collect(),
    }
}
