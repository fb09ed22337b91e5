//! A *sweep*: one run for each of many seeds, on many threads, with the result that one thread would give.

use super::simulation::{RunInputs, RunLimits, RunResult, Simulation, bytes_per_rank};
use super::{Limit, Observer, Options, Schedule, Shrunk, SimResult, Verdict, adversarial, shrink, timed};
use crate::{budget::Budget, check};
use rendez_model::finding::{Fact, Kind, Race};
use rendez_model::{Outcome, Property, Rank, Stop, Violation, Workload};
use rendez_protocols::Setup;
use rendez_protocols::profile::Buffering;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

/// A failing run with more steps than this is reported as it is.
const SHRUNK_STEPS_MAX: u64 = 1_000_000;

/// If there is no memory for so few ranks, it is not their number that is to blame.
const FEW_RANKS: u32 = 1000;

/// A shrunk run of up to so many steps is told even if the budget has run out.
const QUICKLY_TOLD_STEPS: u64 = 10_000;

/// Without a budget of the user's, a run stops when this many messages are unmatched, beyond a few a rank.
const BACKLOG_MAX: u64 = 4_000_000;

/// Runs a job once, or once for each of many seeds. The error is a mistake in the program itself.
///
/// The result depends on the job and the options alone, and not on the machine or the number of threads,
/// unless time, memory or an interrupt ends it.
pub fn simulate<W: Workload<Program: 'static>>(
    workload: &W,
    setup: &Arc<Setup>,
    options: &Options,
    observer: &mut impl Observer,
) -> Result<SimResult, Stop> {
    let asked = workload.properties();
    let outcomes = options.outcomes || asked.deterministic;
    let options = &options.with_budget_started();
    let budget = options.budget.as_ref().expect("the budget has been started");
    let inputs = RunInputs { workload, setup, link: options.link.as_ref(), outcomes, budget };
    let sweep = Sweep { inputs, options, baseline: OnceLock::new() };
    let owned = options.shard.share_of(options.runs);
    let too_large = budget
        .refuses(u64::from(workload.ranks()) * bytes_per_rank::<W::Program>())
        .filter(|_| owned > 0 && workload.ranks() > FEW_RANKS);
    let selected = if owned > 1 && too_large.is_none() {
        sweep.search(owned)
    } else {
        Selected { runs: owned, ..Selected::default() }
    };
    let (seed, schedule) = sweep.plan(options.shard.position(selected.nth));
    let mut report = SimResult::empty(seed, schedule);
    if owned == 0 || too_large.is_some() {
        return Ok(SimResult {
            verdict: too_large.map_or(Verdict::Passed, |bytes| Verdict::Incomplete(Limit::Ranks(bytes))),
            ..report
        });
    }
    // A sweep's run is made again for the observer. If the budget does not allow that, the first result stands.
    let mut result = selected.result;
    if result.is_none() || budget.exhausted().is_none() {
        let observed = sweep.run(seed, schedule, sweep.limits(&|| false), Purpose::Report, observer);
        result = result.filter(|_| budget.exhausted().is_some()).or(Some(observed));
    }
    let run = result.expect("the run has been made at least once")?;
    if let Verdict::Violated(violation) = &run.verdict
        && options.runs > 1
        && options.shrink
        && violation.property != Property::Race
        && run.steps <= SHRUNK_STEPS_MAX
    {
        report.shrunk = sweep.shrink(seed, schedule, violation.property)?;
    }
    // Outcomes are compared with the baseline's, which has none if it did not end cleanly.
    let compared =
        || ((seed, schedule) != BASELINE || selected.runs > 1) && sweep.baseline().outcome.is_some();
    let untested = [
        (Property::Bypass, asked.max_bypass.is_some() && !selected.bypassed && !run.bypassed),
        (Property::Starvation, asked.starvation_free),
        (Property::Race, asked.deterministic && run.verdict == Verdict::Passed && !compared()),
    ];
    Ok(SimResult {
        verdict: selected.limit.map_or(run.verdict, Verdict::Incomplete),
        runs: selected.runs,
        messages: run.messages,
        events: run.events,
        virtual_ns: run.virtual_ns,
        outcome: run.outcome.filter(|_| options.outcomes),
        vacuous: untested.into_iter().filter_map(|(property, vacuous)| vacuous.then_some(property)).collect(),
        spent: run.spent,
        shared_memory: run.shared_memory,
        ..report
    })
}

/// The seed and schedule of the *baseline* run, which gives the usual length of a run and the outcome that others
/// must agree with. It is the same for every sweep, so that any one of a sweep's runs can be repeated alone.
const BASELINE: (u64, Schedule) = (0, Schedule::Timed);

/// Why a run is made.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// It is one of a sweep's many.
    Sample,
    /// It is the one that is reported.
    Report,
    /// Its steps are recorded, to be shrunk.
    Record,
}

struct Baseline {
    steps: u64,
    outcome: Option<Outcome>,
}

struct Sweep<'a, W> {
    inputs: RunInputs<'a, W>,
    options: &'a Options,
    baseline: OnceLock<Baseline>,
}

/// The run that a sweep reports, counted within its shard.
#[derive(Default)]
struct Selected {
    nth: u64,

    runs: u64,
    bypassed: bool,
    /// How that run went, if it was made.
    result: Option<Result<RunResult, Stop>>,
    /// What ended the sweep from outside.
    limit: Option<Limit>,
}

impl<W: Workload<Program: 'static>> Sweep<'_, W> {
    /// The seed and schedule of the run at this position.
    fn plan(&self, position: u64) -> (u64, Schedule) {
        let open = self.inputs.setup.profile().buffering == Buffering::Any && self.options.runs > 1;
        let mixed = match position {
            0 if open => Schedule::Unbuffered,
            1 if open => Schedule::Buffered,
            _ if position.is_multiple_of(3) => Schedule::Timed,
            _ => Schedule::Adversarial,
        };
        (self.options.seed.wrapping_add(position), self.options.schedule.unwrap_or(mixed))
    }

    fn limits<'b>(&self, abandoned: &'b (dyn Fn() -> bool + Sync)) -> RunLimits<'b> {
        let ranks = self.inputs.workload.ranks();
        let (events, backlog) = match self.options.max_events {
            Some(events) => (events, u64::MAX),
            None => (Options::default_max_events(ranks), BACKLOG_MAX + 64 * u64::from(ranks)),
        };
        // Gets and puts are steps and not events, and one message can have any number.
        RunLimits { events, steps: events.saturating_mul(16), backlog, abandoned }
    }

    fn baseline(&self) -> &Baseline {
        self.baseline.get_or_init(|| {
            let mut nobody = ();
            let mut simulation =
                Simulation::new(&self.inputs, BASELINE.0, true, self.limits(&|| false), &mut nobody);
            // Where buffering is open, the run that buffers is the more likely to get to its end.
            simulation.drive(|run| timed::run(run, Schedule::Buffered, self.inputs.link.is_some()));
            let baseline = Baseline {
                steps: simulation.steps,
                outcome: simulation.conclude().ok().and_then(|run| run.outcome),
            };
            simulation.free(false);
            baseline
        })
    }

    fn run(
        &self,
        seed: u64,
        schedule: Schedule,
        limits: RunLimits<'_>,
        purpose: Purpose,
        observer: &mut impl Observer,
    ) -> Result<RunResult, Stop> {
        // The baseline is run first, so that the two are not in memory together, and this is the latest run.
        if self.inputs.workload.properties().deterministic {
            self.baseline();
        }
        let usual_steps = (schedule == Schedule::Adversarial).then(|| self.baseline().steps.max(32));
        let mut simulation = Simulation::new(&self.inputs, seed, usual_steps.is_none(), limits, observer);
        if purpose == Purpose::Record {
            simulation.record();
        }
        simulation.drive(|run| match usual_steps {
            Some(steps) => adversarial::run(run, steps),
            None => timed::run(run, schedule, self.inputs.link.is_some()),
        });
        let result = simulation.conclude();
        simulation.free(purpose == Purpose::Report);
        let mut run = result?;
        if self.inputs.workload.properties().deterministic
            && let Some((outcome, usual)) = run.outcome.as_ref().zip(self.baseline().outcome.as_ref())
            && let Some(violation) = race(outcome, usual)
        {
            run.verdict = Verdict::Violated(violation);
        }
        Ok(run)
    }

    /// Makes this shard's runs, in order of position, until one ends the sweep.
    fn search(&self, owned: u64) -> Selected {
        let [next, ending, failing, unfinished] = [0, u64::MAX, u64::MAX, u64::MAX].map(AtomicU64::new);
        let (bypassed, cut) = (AtomicU64::new(u64::MAX), OnceLock::new());
        // The results of the few runs that may be the one to report.
        let candidates = Mutex::new(BTreeMap::new());
        let keep = |nth, result| drop(candidates.lock().expect("a panic ends the sweep").insert(nth, result));
        let work = || {
            while let Some(nth) =
                Some(next.fetch_add(1, Relaxed)).filter(|&nth| nth < owned.min(ending.load(Relaxed)))
            {
                let abandoned = || ending.load(Relaxed) < nth;
                let (seed, schedule) = self.plan(self.options.shard.position(nth));
                let result = self.run(seed, schedule, self.limits(&abandoned), Purpose::Sample, &mut ());
                if result.as_ref().is_ok_and(|run| run.bypassed) {
                    bypassed.fetch_min(nth, Relaxed);
                }
                let (record, ends) = match result.as_ref().map(|run| &run.verdict) {
                    Ok(Verdict::Incomplete(Limit::Interrupt)) if abandoned() => return,
                    Ok(Verdict::Passed) => {
                        if nth == 0 {
                            keep(nth, result);
                        }
                        continue;
                    }
                    Ok(&Verdict::Incomplete(
                        limit @ (Limit::Time(_) | Limit::Memory(_) | Limit::Interrupt),
                    )) => {
                        cut.get_or_init(|| limit);
                        (&ending, true)
                    }
                    Ok(Verdict::Incomplete(_)) => (&unfinished, self.options.max_events.is_none()),
                    Ok(Verdict::Violated(_)) | Err(_) => (&failing, true),
                };
                if record.fetch_min(nth, Relaxed) > nth {
                    keep(nth, result);
                }
                if ends {
                    ending.fetch_min(nth, Relaxed);
                }
            }
        };
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let threads = if self.options.threads == 0 { cores() } else { self.options.threads };
        std::thread::scope(|scope| {
            (1..owned.min(threads as u64)).for_each(|_| drop(scope.spawn(work)));
            work();
        });
        let [ending, failing, unfinished, bypassed] =
            [ending, failing, unfinished, bypassed].map(AtomicU64::into_inner);
        let fails = failing != u64::MAX && (failing == ending || cut.get().is_some());
        let nth = if fails {
            failing
        } else if unfinished < owned {
            unfinished
        } else {
            0
        };
        let runs = owned.min(ending.saturating_add(1));
        let result = candidates.into_inner().expect("a panic ends the sweep").remove(&nth);
        Selected { nth, result, runs, bypassed: bypassed < runs, limit: cut.into_inner().filter(|_| !fails) }
    }

    fn shrink(&self, seed: u64, schedule: Schedule, property: Property) -> Result<Option<Shrunk>, Stop> {
        let (budget, limits) = (self.inputs.budget, self.limits(&|| false));
        let failed = self.run(seed, schedule, limits, Purpose::Record, &mut ());
        if budget.exhausted().is_some() {
            return Ok(None);
        }
        let failed = failed?;
        let steps_before = failed.steps;
        let short = shrink::shrink(&self.inputs, limits, property, failed);
        let Verdict::Violated(violation) = short.verdict else { return Ok(None) };
        let schedule = check::MoveSequence { prefix: short.moves, cycle: Vec::new() };
        let (RunInputs { workload, setup, .. }, link) = (&self.inputs, self.options.link.clone());
        let budget = (short.steps > QUICKLY_TOLD_STEPS).then(|| budget.clone());
        let options = check::Options { link, budget, ..check::Options::default() };
        let Ok(story) =
            Budget::guard(|| check::story_of(*workload, setup, &options, &schedule.prefix, property))
        else {
            return Ok(None);
        };
        let story = story?;
        Ok(Some(Shrunk { steps_before, steps_after: short.steps, violation, story, schedule }))
    }
}

/// The violation of `race`, if two outcomes differ.
fn race(outcome: &Outcome, usual: &Outcome) -> Option<Violation> {
    let (rank, (these, those)) = (0..).zip(outcome.iter().zip(usual)).find(|(_, (a, b))| a != b)?;
    let index = these.iter().zip(those).take_while(|(a, b)| a == b).count();
    let fact =
        Fact::ReceiveDiffers { index, here: these.get(index).copied(), elsewhere: those.get(index).copied() };
    Some(Violation::new(Kind::Race(Race::Sampled)).note(Rank(rank), None, fact))
}
