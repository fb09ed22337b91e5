//! Searches a job in each environment that it can tell apart, level by level, and on several threads.

use super::SearchOptions;
use super::driver::Driver;
use super::levels::{Counts, Results, Search};
use super::limits::{Limits, Stop};
use super::run::Path;
use crate::ranks::Shared;
use crate::semantics::{Context, Learnt};
use rendez_checker::sim::Shard;
use rendez_control::{Environment, Freedom, Observed, Variant};
use std::sync::Arc;
use std::thread::{Scope, ScopedJoinHandle};
use std::time::Duration;

/// A search that has taken this long, and has so much work left for each thread, is divided among threads. Each has
/// processes and stored states of its own, so a shorter one would lose more than it gained.
const TIME_BEFORE_THREADS: Duration = Duration::from_secs(1);
const WORK_FOR_A_THREAD: usize = 8;

/// The most processes of ranks that threads may bring about.
const PROCESSES_MAX: usize = 512;

/// What some searches have covered.
#[derive(Default)]
pub(super) struct Covered {
    pub results: Results,
    /// Why they did not cover everything.
    pub stop: Option<Stop>,
    /// The bound up to which they did, if that is so.
    pub departures: Option<usize>,
}

impl Covered {
    fn merge(&mut self, other: Covered) {
        self.results.merge(other.results);
        if let Some(stop) = other.stop {
            self.departures =
                if self.stop.is_some() { self.departures.min(other.departures) } else { other.departures };
            self.stop.get_or_insert(stop);
        }
    }

    fn join(&mut self, threads: &mut Vec<ScopedJoinHandle<'_, Covered>>) {
        for thread in threads.drain(..) {
            self.merge(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
    }
}

/// The unusual environments that a job of so many ranks, which has observed so much, can tell from the usual one. If leaping
/// clocks change the job's course, they could hide what else an environment has, and any two ranks' clocks may matter.
pub fn unusual_environments(
    observed: Observed,
    ranks: u32,
    is_portable: bool,
    clocks_steer: bool,
) -> Vec<Environment> {
    // A long timer that expires may end the job, so it has environments of its own.
    let open = Freedom::ALL
        .into_iter()
        .filter(|&it| it != Freedom::LongTimers && (is_portable || !it.belongs_to_mpi()));
    let seen: Vec<Freedom> = open.clone().filter(|&freedom| observed.contains(freedom.into())).collect();
    let clocks_steer = clocks_steer && seen.contains(&Freedom::Clocks);
    let has_others = seen.iter().any(|&freedom| freedom != Freedom::Clocks);
    let mut environments = Vec::new();
    for variant in [Variant::First, Variant::Second] {
        let differs = |freedom: &Freedom| {
            variant == Variant::First || freedom.describe(variant) != freedom.describe(Variant::First)
        };
        if seen.iter().any(differs) {
            let environment = Environment::default().with(open.clone(), variant);
            let with_usual_clocks = environment.with([Freedom::Clocks], Variant::Usual);
            environments.push(environment);
            environments.extend((clocks_steer && has_others).then_some(with_usual_clocks));
        }
        if observed.contains(Freedom::LongTimers.into()) {
            environments.push(Environment::default().with([Freedom::LongTimers], variant));
        }
    }
    if ranks > 1 && seen.contains(&Freedom::ThreadOrder) {
        environments.push(Environment::thread_order_split());
    }
    environments.extend(Environment::clock_splits(ranks).filter(|_| clocks_steer));
    environments
}

#[derive(Clone, Copy)]
pub(super) struct JobSearch<'a> {
    pub shared: &'a Arc<Shared>,
    pub options: &'a SearchOptions,
    pub limits: &'a Limits,
    pub counts: Counts<'a>,
}

/// One search among those that take turns.
struct Turn<'a> {
    search: Search<'a>,
    /// Whether it has nothing left at its present level.
    is_level_done: bool,
    /// Whether it has been given its work by another thread.
    is_helper: bool,
}

impl Turn<'_> {
    /// An unusual environment is one departure in itself.
    fn environment_departures(&self) -> usize {
        usize::from(self.search.driver.environment != Environment::default())
    }

    /// The departures in the runs that it would make next.
    fn next_departures(&self) -> usize {
        self.search.frontier.level + usize::from(self.is_level_done) + self.environment_departures()
    }

    fn covered(&self) -> Option<usize> {
        self.search.covered(self.is_level_done).map_or(self.environment_departures().checked_sub(1), |own| {
            Some(own + self.environment_departures())
        })
    }
}

impl<'a> JobSearch<'a> {
    pub fn context(&self, learnt: Learnt) -> Context {
        Context::new(self.shared, self.options.buffering, self.options.keeps_outcomes, learnt)
    }

    fn turn(
        &self,
        environment: Environment,
        learnt: Learnt,
        paths: Option<Vec<Path>>,
    ) -> Result<Turn<'a>, Stop> {
        let (shard, is_helper) =
            if paths.is_some() { (Shard::WHOLE, true) } else { (self.options.shard, false) };
        let driver = Driver::new(self.limits, environment, self.context(learnt), false)?;
        Ok(Turn { search: Search::new(driver, self.counts, shard, paths), is_level_done: false, is_helper })
    }

    /// Searches everything.
    pub fn search(self) -> Covered {
        std::thread::scope(|scope| self.search_from(scope, Environment::default(), Learnt::default(), None))
    }

    /// Searches what follows some paths in one environment; or, without paths, everything.
    fn search_from<'scope>(
        self,
        scope: &'scope Scope<'scope, '_>,
        environment: Environment,
        learnt: Learnt,
        paths: Option<Vec<Path>>,
    ) -> Covered
    where
        'a: 'scope,
    {
        let (mut covered, mut turns, mut threads) = (Covered::default(), Vec::new(), Vec::new());
        let is_whole = paths.is_none();
        let started = self.turn(environment, learnt, paths).map(|turn| turns.push(turn));
        let result =
            started.and_then(|()| self.take_turns(scope, is_whole, &mut turns, &mut covered, &mut threads));
        let departures = turns.iter().map(Turn::covered).min().flatten();
        covered.merge(Covered { stop: result.err(), departures, ..Covered::default() });
        turns.into_iter().for_each(|turn| covered.results.merge(turn.search.into_results()));
        covered.join(&mut threads);
        covered
    }

    fn take_turns<'scope>(
        self,
        scope: &'scope Scope<'scope, '_>,
        is_whole: bool,
        turns: &mut Vec<Turn<'a>>,
        covered: &mut Covered,
        threads: &mut Vec<ScopedJoinHandle<'scope, Covered>>,
    ) -> Result<(), Stop>
    where
        'a: 'scope,
    {
        let (mut begun, mut usual_course, mut clocks_steer) = (vec![Environment::default()], None, false);
        // Among equals the later is taken, so an environment's natural run comes before the usual one's departures.
        while let Some(index) = (0..turns.len()).rev().min_by_key(|&index| turns[index].next_departures()) {
            let turn = &mut turns[index];
            if let Some(most) =
                self.limits.allowance.max_departures.filter(|&most| turn.next_departures() > most as usize)
            {
                return Err(Stop::Limit(format!(
                    "runs with more than {most} departure{} were left out",
                    if most == 1 { "" } else { "s" }
                )));
            }
            if std::mem::take(&mut turn.is_level_done) {
                turn.search.frontier.descend();
            }
            while turn.search.step()? {
                self.divide(scope, turn, threads);
                self.options.report_progress(
                    self.limits,
                    self.shared,
                    turn.search.frontier.len(),
                    turn.search.frontier.level,
                );
            }
            turn.is_level_done = true;
            if turn.search.driver.is_hurrying()
                && (turn.search.driver.has_skipped || !turn.search.is_complete())
            {
                let why = "the first run took too much time or memory for any other to be tried; --max-time and --max-memory allow more";
                return Err(Stop::Limit(why.into()));
            }
            let (observed, learnt) = (turn.search.observed(), turn.search.driver.context.learnt.clone());
            if turn.search.driver.environment.variant(Freedom::LongTimers) == Variant::Usual {
                let course = turn.search.natural_course;
                clocks_steer |= usual_course.get_or_insert(course).is_steered_by_clocks(course, observed);
            }
            if turn.search.is_complete() {
                covered.results.merge(turns.remove(index).search.into_results());
            }
            if turns.is_empty() {
                covered.join(threads);
            }
            // A thread may be the first to come upon a freedom, and leaves that to the search that started it.
            let observed = observed | covered.results.observed;
            for environment in unusual_environments(observed, self.shared.ranks, true, clocks_steer)
                .into_iter()
                .filter(|_| is_whole)
            {
                if !begun.contains(&environment) {
                    begun.push(environment);
                    turns.insert(turns.len().min(1), self.turn(environment, learnt.clone(), None)?);
                }
            }
        }
        Ok(())
    }

    /// Gives shares of a long search to other threads.
    fn divide<'scope>(
        self,
        scope: &'scope Scope<'scope, '_>,
        turn: &mut Turn<'a>,
        threads: &mut Vec<ScopedJoinHandle<'scope, Covered>>,
    ) where
        'a: 'scope,
    {
        if turn.is_helper || self.limits.elapsed() < TIME_BEFORE_THREADS {
            return;
        }
        let busy = threads.iter().filter(|thread| !thread.is_finished()).count();
        let most = self.options.threads.min(PROCESSES_MAX / self.shared.ranks as usize).saturating_sub(busy);
        let count = most.min(turn.search.frontier.len() / WORK_FOR_A_THREAD);
        let (environment, learnt) = (turn.search.driver.environment, &turn.search.driver.context.learnt);
        for shares in (2..=count).rev() {
            let (paths, learnt) =
                (turn.search.frontier.split_off(shares), Learnt { needs_history: true, ..learnt.clone() });
            threads.push(scope.spawn(move || self.search_from(scope, environment, learnt, Some(paths))));
        }
    }
}
