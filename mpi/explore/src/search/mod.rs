//! Checks a compiled program against every MPI: the search under the `portable` profile.
//!
//! | file | its job |
//! |---|---|
//! | `run`, `repetition`, `passed_deadlocks`, `discovery`, `driver` | One run, from choice to choice |
//! | `graph`, `levels` | All runs in one environment, those with the fewest departures first |
//! | `environments` | All environments, and the threads |
//! | `explanation` | Makes the runs of findings again |
//! | `poisoning` | Makes the natural run again, to find reads of pending buffers |
//! | `limits` | When to stop |

mod discovery;
mod driver;
mod environments;
mod explanation;
mod graph;
mod levels;
mod limits;
mod passed_deadlocks;
mod poisoning;
mod repetition;
mod run;

pub use environments::unusual_environments;
pub use explanation::Rerun;
pub use limits::Allowance;

use crate::ranks::{Halt, Shared, Statistics};
use crate::semantics::{Buffering, Learnt};
use crate::{Compiled, Found, ROUNDS_FOLLOWED};
use discovery::{Discovery, Witness};
use environments::{Covered, JobSearch};
use explanation::Wanted;
use levels::Results;
use limits::{Limits, Stop};
use rendez_checker::check::{Limit, Progress, Watcher};
use rendez_checker::sim::Shard;
use rendez_control::Observed;
use rendez_control::agent::StackId;
use rendez_model::finding::{Fact, Kind, Race};
use rendez_model::{InputError, Note, Outcome, Property, Rank, Site, Violation};
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

/// For how many findings the environment is cut down to the freedom that matters. Each takes a few runs.
const SIMPLIFIED_MAX: usize = 2;

/// Progress is reported after so many runs.
const RUNS_BETWEEN_REPORTS: u64 = 64;

/// The settings of [`Compiled::search`].
#[derive(Clone, Default)]
pub struct SearchOptions {
    /// Which standard sends are buffered.
    pub buffering: Buffering,
    /// Whether to list every way in which the job can finish. The search then goes on past a violation.
    pub keeps_outcomes: bool,
    /// Whether more than one of those is a violation.
    pub deterministic: bool,
    /// The limits, beside the budget.
    pub allowance: Allowance,
    /// Which share of the runs to make.
    pub shard: Shard,
    /// How many threads may search.
    pub threads: usize,
    /// Whether the events of the reported run are wanted.
    pub wants_events: bool,
    /// Where the files of the reported run are copied.
    pub keep_files: Option<PathBuf>,
    /// Is told how the search is going.
    pub progress: Option<Watcher>,
}

impl SearchOptions {
    fn report_progress(&self, limits: &Limits, shared: &Shared, frontier: usize, level: usize) {
        if let Some(watcher) =
            self.progress.as_ref().filter(|_| limits.runs.load(Relaxed).is_multiple_of(RUNS_BETWEEN_REPORTS))
        {
            watcher(&Progress {
                states: limits.states.load(Relaxed),
                transitions: limits.transitions.load(Relaxed),
                frontier: frontier as u64,
                depth: level as u64,
                bytes: shared.options.budget.resident_bytes(),
                elapsed: limits.elapsed(),
            });
        }
    }
}

/// A call site at which runs part.
#[derive(Clone, Copy, Debug)]
pub struct BranchingSite {
    /// The call.
    pub site: Site,
    /// How many choices were met there.
    pub choices: u64,
    /// How many alternatives they had in all.
    pub alternatives: u64,
}

/// What a search found and covered.
pub struct Exploration {
    /// The violations and warnings, those of the likeliest runs first.
    pub found: Vec<Found>,
    /// Why it is not exhaustive, if it is not.
    pub incomplete: Option<String>,
    /// The most departures up to which every run was covered.
    pub departures: Option<u32>,
    /// The runs that it made, each up to its end or to a state that had been seen.
    pub runs: u64,
    /// The states that it stored.
    pub states: u64,
    /// The steps from one choice to the next.
    pub transitions: u64,
    /// The calls in all its runs.
    pub calls: u64,
    /// Where runs part.
    pub branching: Vec<BranchingSite>,
    /// Every clean way to finish, if those were kept.
    pub outcomes: Vec<Outcome>,
    /// The polling loops that were taken to repeat though their memory does not.
    pub counting_loops: Vec<Site>,
    /// What the ranks observed of their environment.
    pub observed: Observed,
    /// How much of the real code was run.
    pub statistics: Statistics,
    /// The run of the first violation that counts.
    pub reported: Option<Rerun>,
}

impl Compiled {
    /// Searches every run that MPI allows. `is_hidden` says whether the user has suppressed a violation.
    pub fn search(
        &self,
        options: &SearchOptions,
        is_hidden: &(dyn Fn(&Violation) -> bool + Sync),
    ) -> Result<Exploration, InputError> {
        let limits =
            Limits::new(options.allowance, options.keeps_outcomes && !options.deterministic, &self.shared);
        let counts =
            |discovery: &Discovery| !discovery.raised.is_warning && !is_hidden(&discovery.raised.violation);
        let job_search = JobSearch { shared: &self.shared, options, limits: &limits, counts: &counts };
        let Covered { mut results, stop, departures } = job_search.search();
        if let Some(Stop::Halt(Halt::BadInput(error))) = stop {
            return Err(error);
        }
        let mut keys = HashSet::new();
        results.discoveries.sort_by_key(Discovery::departures);
        results.discoveries.retain(|discovery| keys.insert(discovery.raised.key));
        if results.discoveries.iter().any(|it| it.raised.ends_run && counts(it)) {
            results.discoveries.retain(|discovery| !discovery.is_due_to_hang);
        }
        results.observed.set(Observed::SHARED_FILES, results.learnt.shares_files);
        let (observed, could_avoid) = (results.observed, results.has_finished || stop.is_some());
        for discovery in results.discoveries.iter_mut().filter(|it| counts(it)).take(SIMPLIFIED_MAX) {
            job_search.simplify_environment(discovery, observed);
        }
        let reported = report_run(&job_search, results.discoveries.iter().find(|it| counts(it)), &results)?;
        let found = |it: &Discovery| Found {
            violation: it.raised.violation.clone(),
            is_warning: it.raised.is_warning,
            story: it.story(observed, could_avoid),
        };
        let mut found: Vec<Found> = results.discoveries.iter().map(found).collect();
        let receives = self.unprotected_receives(&results);
        if stop.is_none() && !receives.is_empty() && limits.can_afford_repeats(&self.shared) {
            let reads = job_search.find_reads_by_poison(&results.learnt, &receives).into_iter();
            found.extend(reads.map(|violation| Found { violation, is_warning: false, story: Vec::new() }));
        }
        let differs =
            results.output_pairs.iter().take(2).find_map(|pair| job_search.compare_output(pair, observed));
        found.extend(differs.map(|violation| Found { violation, is_warning: true, story: Vec::new() }));
        found.extend(race(&results).filter(|_| options.deterministic));
        let is_cut_short =
            results.discoveries.iter().any(|it| it.raised.ends_run && is_hidden(&it.raised.violation));
        let limit = stop.as_ref().map(|stop| self.describe_stop(stop));
        let doubt = || self.describe_doubt(&results, is_cut_short);
        let branching = results.branching.iter().map(|(&at, &[choices, alternatives])| BranchingSite {
            site: self.shared.sites().site(at),
            choices,
            alternatives,
        });
        Ok(Exploration {
            found,
            departures: if limit.is_some() { departures } else { Some(results.deepest) }
                .map(|most| most as u32),
            incomplete: limit.or_else(doubt),
            runs: limits.runs.load(Relaxed),
            states: limits.states.load(Relaxed),
            transitions: limits.transitions.load(Relaxed),
            calls: results.calls,
            branching: branching.collect(),
            counting_loops: results
                .doubts
                .counting_loops
                .iter()
                .map(|(at, _)| self.shared.sites().site(*at))
                .collect(),
            outcomes: results.outcomes.into_iter().collect(),
            observed,
            statistics: results.statistics,
            reported,
        })
    }

    /// The receives, each with its function, whose buffers were not protected throughout and are in no finding.
    fn unprotected_receives(&self, results: &Results) -> Vec<(StackId, String)> {
        let violations = results.discoveries.iter().map(|it| &it.raised.violation);
        let notes = violations.filter(|it| it.property == Property::Integrity).flat_map(|it| &it.notes);
        let reported: HashSet<Option<Site>> = notes.map(|note| note.site).collect();
        let calls = self.shared.unprotected().clone().into_iter();
        let receives = calls.filter(|(at, call)| call.receives && !reported.contains(&self.shared.site(*at)));
        receives.map(|(at, call)| (at, call.function)).collect()
    }

    fn describe_stop(&self, stop: &Stop) -> String {
        match stop {
            Stop::Limit(limit) => limit.clone(),
            Stop::Halt(halt) => self.describe_halt(halt),
            Stop::Restart | Stop::Arrived => {
                unreachable!("a search starts again by itself, and has no destination")
            }
        }
    }

    /// Why the ranks could not be followed, as a clause.
    pub(crate) fn describe_halt(&self, halt: &Halt) -> String {
        match halt {
            Halt::Exhausted(cause) => Limit::from(*cause).to_string(),
            Halt::BadInput(error) => error.to_string(),
            Halt::Unfollowable { rank, why, at } => self.with_place(&format!("rank {rank} {why}"), *at),
            Halt::Forgotten => "a rank cannot be brought back into an earlier state".into(),
            Halt::LocalChoiceShows { rank, .. } => {
                format!("rank {rank} cannot be brought back to its choices among requests")
            }
            Halt::SharesFiles => "the ranks share files, which only a search under `portable` follows".into(),
        }
    }

    fn describe_doubt(&self, results: &Results, is_cut_short: bool) -> Option<String> {
        let counting =
            results.doubts.counting_loops.first().filter(|_| self.shared.options.max_polls.is_none());
        let counting = counting.map(|&(at, rank)| self.describe_counting_loop(rank, at, ROUNDS_FOLLOWED));
        let other = results.doubts.others.first().map(|(why, at)| self.with_place(why, *at));
        other.or(counting).or(is_cut_short
            .then(|| "a finding that is suppressed ends its run, so the rest of that is not checked".into()))
    }
}

/// A deadlock's report draws on the events of its run, unless the search has made more calls than this.
const DEADLOCK_CALLS_KEPT_MAX: u64 = 500_000;

/// Makes the run of a violation again; or, if there is none and its files are wanted, the natural run.
fn report_run(
    job_search: &JobSearch<'_>,
    first: Option<&Discovery>,
    results: &Results,
) -> Result<Option<Rerun>, InputError> {
    let files = job_search.options.keep_files.as_deref();
    let Some(Discovery { raised, witness, .. }) = first else {
        let learnt = Learnt { shares_files: true, ..results.learnt.clone() };
        let natural =
            Witness { environment: Default::default(), learnt, path: Default::default(), hurries_from: None };
        return files
            .map(|_| job_search.rerun(&natural, Wanted { files, ..Wanted::default() }))
            .transpose()
            .map(|_| None);
    };
    let is_deadlock = raised.violation.kind.property() == rendez_model::Property::Deadlock;
    let events = job_search.options.wants_events || is_deadlock && results.calls <= DEADLOCK_CALLS_KEPT_MAX;
    job_search.rerun(witness, Wanted { destination: Some(raised), events, files }).map(Some)
}

/// The violation of a job that has two outcomes.
fn race(results: &Results) -> Option<Found> {
    let mut outcomes = results.outcomes.iter();
    let (one, other) = outcomes.next().zip(outcomes.next())?;
    let differing = (0..).zip(one.iter().zip(other)).filter(|(_, (here, there))| here != there);
    let note = |(rank, (here, there)): (u32, (&Vec<Rank>, &Vec<Rank>))| Note {
        rank: Rank(rank),
        site: None,
        fact: Fact::SourcesDiffer { here: here.clone(), elsewhere: there.clone() },
    };
    let violation = Violation::new(Kind::Race(Race::Searched)).with_notes(differing.map(note));
    Some(Found { violation, is_warning: false, story: Vec::new() })
}
