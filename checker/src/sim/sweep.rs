//! A *sweep*: one run for each of many seeds, on many threads, with the result that one thread would give.

use super::simulation::{Budget, RunInputs, RunResult, Simulation};
use super::{Limit, Observer, Options, Schedule, Shrunk, SimResult, Verdict, adversarial, shrink, timed};
use crate::{check, host};
use rendez_model::finding::{Fact, Kind, Race};
use rendez_model::{Outcome, Property, Rank, Stop, Violation, Workload};
use rendez_protocols::Setup;
use rendez_protocols::profile::Buffering;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// A failing run with more steps than this is reported as it is.
const SHRUNK_STEPS_MAX: u64 = 1_000_000;

/// Without a budget of the user's, a run stops when this many messages are unmatched, beyond a few a rank.
const BACKLOG_MAX: u64 = 4_000_000;

/// Runs a job once, or once for each of many seeds. The error is a mistake in the program itself.
///
/// The result depends on the job and the options alone, and not on the machine or the number of threads,
/// unless time, memory or an interrupt ends it.
pub fn simulate<W: Workload>(
    workload: &W,
    setup: &Arc<Setup>,
    options: &Options,
    observer: &mut impl Observer,
) -> Result<SimResult, Stop> {
    let asked = workload.properties();
    let outcomes = options.outcomes || asked.deterministic;
    let inputs = RunInputs { workload, setup, link: options.link.as_ref(), outcomes };
    let sweep = Sweep {
        inputs,
        options,
        start: Instant::now(),
        weighed: AtomicU64::new(0),
        full: OnceLock::new(),
        baseline: OnceLock::new(),
    };
    let owned = options.shard.share_of(options.runs);
    let selected =
        if owned > 1 { sweep.search(owned) } else { Selected { runs: owned, ..Selected::default() } };
    let (seed, schedule) = sweep.plan(options.shard.position(selected.nth));
    let mut report = SimResult::empty(seed, schedule);
    if owned == 0 {
        return Ok(report);
    }
    // The run was seen to end in time, so only the user may cut its repetition short.
    let expired = || if selected.fails { sweep.interrupted() } else { sweep.expired() };
    let run = sweep.run(seed, schedule, sweep.budget(&expired), false, observer)?;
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
        ..report
    })
}

/// The seed and schedule of the *baseline* run, which gives the usual length of a run and the outcome that others
/// must agree with. It is the same for every sweep, so that any one of a sweep's runs can be repeated alone.
const BASELINE: (u64, Schedule) = (0, Schedule::Timed);

struct Baseline {
    steps: u64,
    outcome: Option<Outcome>,
}

struct Sweep<'a, W> {
    inputs: RunInputs<'a, W>,
    options: &'a Options,
    start: Instant,
    /// When the memory was last looked at, in periods of [`host::WEIGH_EVERY`].
    weighed: AtomicU64,
    /// Set once it has run out.
    full: OnceLock<Limit>,
    baseline: OnceLock<Baseline>,
}

/// The run that a sweep reports, counted within its shard.
#[derive(Default)]
struct Selected {
    nth: u64,
    fails: bool,
    runs: u64,
    bypassed: bool,
    /// What ended the sweep from outside.
    limit: Option<Limit>,
}

impl<W: Workload> Sweep<'_, W> {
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

    fn interrupted(&self) -> Option<Limit> {
        self.options.interrupt.as_ref().filter(|flag| flag.load(Relaxed)).map(|_| Limit::Interrupt)
    }

    fn expired(&self) -> Option<Limit> {
        let elapsed = self.start.elapsed();
        let period = (elapsed.as_millis() / host::WEIGH_EVERY.as_millis()) as u64;
        if period > self.weighed.load(Relaxed) {
            self.weighed.store(period, Relaxed);
            self.exceeded_bytes().into_iter().for_each(|bytes| _ = self.full.set(Limit::Memory(bytes)));
        }
        let late = self.options.max_time.filter(|&time| elapsed >= time);
        self.interrupted().or(late.map(Limit::Time)).or(self.full.get().copied())
    }

    /// The limit on memory, if the process is over it.
    fn exceeded_bytes(&self) -> Option<u64> {
        let held = host::resident_bytes()?;
        let most = self.options.max_memory.or_else(|| Some((held + host::free_bytes()?) / 4 * 3));
        most.filter(|&most| held > most)
    }

    fn budget<'b>(&self, expired: &'b (dyn Fn() -> Option<Limit> + Sync)) -> Budget<'b> {
        let ranks = self.inputs.workload.ranks();
        let (events, backlog) = match self.options.max_events {
            Some(events) => (events, u64::MAX),
            None => (Options::default_max_events(ranks), BACKLOG_MAX + 64 * u64::from(ranks)),
        };
        // Gets and puts are steps and not events, and one message can have any number.
        Budget { events, steps: events.saturating_mul(16), backlog, expired }
    }

    fn baseline(&self) -> &Baseline {
        self.baseline.get_or_init(|| {
            let (expired, mut nobody) = (|| self.expired(), ());
            let mut simulation =
                Simulation::new(&self.inputs, BASELINE.0, true, self.budget(&expired), &mut nobody);
            // Where buffering is open, the run that buffers is the more likely to get to its end.
            timed::run(&mut simulation, Schedule::Buffered, self.inputs.link.is_some());
            Baseline {
                steps: simulation.steps,
                outcome: simulation.conclude().ok().and_then(|run| run.outcome),
            }
        })
    }

    fn run(
        &self,
        seed: u64,
        schedule: Schedule,
        budget: Budget<'_>,
        recorded: bool,
        observer: &mut impl Observer,
    ) -> Result<RunResult, Stop> {
        let mut simulation =
            Simulation::new(&self.inputs, seed, schedule != Schedule::Adversarial, budget, observer);
        if recorded {
            simulation.record();
        }
        match schedule {
            Schedule::Adversarial => adversarial::run(&mut simulation, self.baseline().steps.max(32)),
            _ => timed::run(&mut simulation, schedule, self.inputs.link.is_some()),
        }
        let mut run = simulation.conclude()?;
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
        let work = || {
            while let Some(nth) =
                Some(next.fetch_add(1, Relaxed)).filter(|&nth| nth < owned.min(ending.load(Relaxed)))
            {
                let needless = AtomicBool::new(false);
                let expired = || {
                    needless.store(ending.load(Relaxed) < nth, Relaxed);
                    if needless.load(Relaxed) { Some(Limit::Interrupt) } else { self.expired() }
                };
                let (seed, schedule) = self.plan(self.options.shard.position(nth));
                let run = match self.expired() {
                    Some(limit) => Ok((Verdict::Incomplete(limit), false)),
                    None => self
                        .run(seed, schedule, self.budget(&expired), false, &mut ())
                        .map(|run| (run.verdict, run.bypassed)),
                };
                let (verdict, passed_over) =
                    run.map_or((None, false), |(verdict, bypassed)| (Some(verdict), bypassed));
                if passed_over {
                    bypassed.fetch_min(nth, Relaxed);
                }
                let (record, ends) = match verdict {
                    _ if needless.load(Relaxed) => return,
                    Some(Verdict::Passed) => continue,
                    Some(Verdict::Incomplete(
                        limit @ (Limit::Time(_) | Limit::Memory(_) | Limit::Interrupt),
                    )) => {
                        cut.get_or_init(|| limit);
                        (&ending, true)
                    }
                    Some(Verdict::Incomplete(_)) => (&unfinished, self.options.max_events.is_none()),
                    Some(Verdict::Violated(_)) | None => (&failing, true),
                };
                record.fetch_min(nth, Relaxed);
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
        Selected { nth, fails, runs, bypassed: bypassed < runs, limit: cut.into_inner().filter(|_| !fails) }
    }

    fn shrink(&self, seed: u64, schedule: Schedule, property: Property) -> Result<Option<Shrunk>, Stop> {
        let expired = || self.expired();
        let failed = self.run(seed, schedule, self.budget(&expired), true, &mut ())?;
        let steps_before = failed.steps;
        let short = shrink::shrink(&self.inputs, self.budget(&expired), property, failed);
        let Verdict::Violated(violation) = short.verdict else { return Ok(None) };
        let schedule = check::MoveSequence { prefix: short.moves, cycle: Vec::new() };
        let (RunInputs { workload, setup, .. }, link) = (&self.inputs, self.options.link.clone());
        let options = check::Options { link, ..check::Options::default() };
        let story = check::story_of(*workload, setup, &options, &schedule.prefix, property)?;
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
