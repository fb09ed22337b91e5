//! Checks a profile's protocols with no scenario: each rank may make any call, for ever, while only so many operations
//! are outstanding. `docs/verify.md` says what that proves. The entry point is [`verify`].
//!
//! Each file imports only from those above it:
//!
//! | file | its job |
//! |---|---|
//! | `limits.rs` | Scales a link's limits down, and lists the sizes on either side of each |
//! | `report.rs` | The public input and output |
//! | `scope.rs` | What each search lets the ranks do |
//! | `calls.rs` | The calls that this comes to in a state |
//! | `judge.rs`, `rank.rs` | The monitors, and a rank that makes the calls that it is given |
//! | `space.rs` | States and transitions |
//! | `search.rs` | One search, for safety and for progress |
//! | `scenario.rs` | Writes a bad run as a scenario |

mod calls;
mod judge;
mod limits;
mod rank;
mod report;
mod scenario;
mod scope;
mod search;
mod space;

pub use limits::Scaled;
pub use report::{
    OUTSTANDING_MAX, Options, RANKS_MAX, Reproducer, SEARCH_NAMES, Searched, Verdict, Verification,
};

use crate::budget::Budget;
use crate::check::{Limit, Progress};
use rendez_protocols::{Profile, Setup, Step, profile::Distance};
use scope::Scope;
use search::{Advance, End, Search};
use space::Space;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

/// The watcher is called at most this often.
const REPORT_PAUSE: Duration = Duration::from_millis(250);

/// Every search is first taken this far, so that a long one does not hide a fault that a later one would soon find.
const FIRST_PASS_STATES: u64 = 10_000;

/// Makes the engines' setup from a profile and a number of ranks, as [`Setup::new`] does.
pub type SetupFactory<'a> = &'a (dyn Fn(Profile, u32) -> Setup + Sync);

/// How one search ended.
struct Ended {
    verdict: Verdict,
    searched: Searched,
    protocol_steps: u64,
}

/// What the threads share. Each takes the next search of the plan until none is left.
struct Plan<'a> {
    scopes: Vec<Scope>,
    results: Vec<OnceLock<Ended>>,
    setup: SetupFactory<'a>,
    options: &'a Options,
    budget: &'a Budget,
    /// The most states of a search in the present pass.
    max_states: Option<u64>,
    next: AtomicUsize,
    /// The first search that has found a violation. Later ones are given up, and earlier ones go on, so that the
    /// result does not depend on how the threads ran.
    first_violated: AtomicUsize,
    states: AtomicU64,
    last_report: Mutex<Duration>,
}

impl Plan<'_> {
    /// Makes the searches that do not hold yet, each up to so many states.
    fn make_pass(&mut self, max_states: Option<u64>, threads: usize) {
        (self.max_states, self.next) = (max_states, 0.into());
        for result in &mut self.results {
            *result =
                result.take().filter(|ended| ended.searched.holds).map_or(OnceLock::new(), OnceLock::from);
        }
        thread::scope(|scope| {
            for _ in 1..threads.min(self.scopes.len()) {
                // With fewer threads than were asked for, the searches only take longer.
                _ = thread::Builder::new().spawn_scoped(scope, || self.work());
            }
            self.work();
        });
    }

    fn work(&self) {
        loop {
            let index = self.next.fetch_add(1, Relaxed);
            if index >= self.scopes.len().min(self.first_violated.load(Relaxed)) {
                return;
            }
            let ended = self.results[index].get_or_init(|| self.search(index));
            if matches!(ended.verdict, Verdict::Violated(_)) {
                self.first_violated.fetch_min(index, Relaxed);
            }
        }
    }

    fn search(&self, index: usize) -> Ended {
        let scope = &self.scopes[index];
        let setup = Arc::new((self.setup)(scope.profile.clone(), scope.ranks));
        let (space, unstarted) = Space::new(scope, &setup, self.budget);
        let mut search = Search::new(space, self.budget);
        let watch = |advance| {
            self.report(advance);
            if self.first_violated.load(Relaxed) < index { Err(Limit::Interrupt) } else { Ok(()) }
        };
        let verdict = Budget::guard(|| match search.run(unstarted, self.max_states, watch) {
            Ok(()) => Verdict::Holds,
            Err(End::Found(run)) => Verdict::Violated(Box::new(Reproducer::new(&mut search.space, run))),
            Err(End::Limit(limit)) => Verdict::Incomplete(limit),
        });
        let verdict = verdict.unwrap_or_else(|exhausted| Verdict::Incomplete(exhausted.into()));
        let searched = Searched {
            name: scope.name,
            link: scope.link,
            variant: scope.variant,
            ranks: scope.ranks,
            directions: scope.directions.iter().map(|direction| [direction.from, direction.to]).collect(),
            outstanding: scope.outstanding,
            extra_message: scope.directions.iter().any(|direction| direction.is_extra),
            receives: scope.receives,
            sizes: scope.sizes.iter().copied().collect(),
            freedoms: scope.freedoms.words(),
            states: search.states.len() as u64,
            transitions: search.transitions,
            holds: matches!(verdict, Verdict::Holds),
            packets_max: search.space.limited_packets.then(|| search.space.packets_max()),
        };
        Ended { verdict, searched, protocol_steps: search.space.protocol_steps }
    }

    fn report(&self, Advance { states, frontier, depth }: Advance) {
        let states = self.states.fetch_add(states, Relaxed) + states;
        let (Some(watcher), Ok(mut last)) = (&self.options.search.progress, self.last_report.try_lock())
        else {
            return;
        };
        let (elapsed, bytes) = (self.budget.elapsed(), self.budget.resident_bytes());
        if elapsed >= *last + REPORT_PAUSE {
            *last = elapsed;
            watcher(&Progress { states, frontier, depth, bytes, elapsed, ..Progress::default() });
        }
    }
}

/// Checks a profile's protocols against every program that keeps within the options' bounds. The result is the same for
/// any number of threads, unless a budget of time or memory ends it.
///
/// Panics if an option is out of its range, or if a link is lossy.
pub fn verify(profile: &Profile, setup: SetupFactory<'_>, options: &Options) -> Verification {
    assert!((1..=OUTSTANDING_MAX).contains(&options.outstanding), "`outstanding` is in its range");
    assert!(options.ranks.is_none_or(|ranks| (2..=RANKS_MAX).contains(&ranks)), "`ranks` is in its range");
    assert!(!Distance::ALL.into_iter().any(|via| profile.link(via).is_lossy()), "no link is lossy");
    let (scopes, started) = (scope::plan(profile, options), options.search.with_budget_started());
    let mut plan = Plan {
        results: scopes.iter().map(|_| OnceLock::new()).collect(),
        scopes,
        setup,
        options,
        budget: started.budget.as_ref().expect("the budget has been started"),
        max_states: None,
        next: AtomicUsize::new(0),
        first_violated: AtomicUsize::new(usize::MAX),
        states: AtomicU64::new(0),
        last_report: Mutex::default(),
    };
    let max_states = options.search.max_states;
    plan.make_pass(Some(FIRST_PASS_STATES.min(max_states.unwrap_or(u64::MAX))), started.thread_count());
    if plan.first_violated.load(Relaxed) == usize::MAX {
        plan.make_pass(max_states, started.thread_count());
    }

    let (mut verdict, mut searches, mut scaled, mut steps) = (Verdict::Holds, Vec::new(), Vec::new(), 0);
    for (scope, result) in plan.scopes.into_iter().zip(plan.results) {
        let ended = result.into_inner().expect("every search up to the first violation has ended");
        searches.push(ended.searched);
        steps |= ended.protocol_steps;
        for change in scope.scaled {
            scaled.extend((!scaled.contains(&change)).then_some(change));
        }
        if matches!(ended.verdict, Verdict::Violated(_)) {
            verdict = ended.verdict;
            break;
        } else if matches!(verdict, Verdict::Holds) {
            verdict = ended.verdict;
        }
    }
    let unreached = Step::ALL.iter().copied().filter(|&step| steps >> step as u32 & 1 == 0).collect();
    Verification { verdict, searches, scaled, unreached }
}
