//! When a search stops before it is complete. All of its threads share one [`Limits`].

use crate::ranks::{Halt, Shared};
use rendez_checker::check::Limit;
use rendez_model::units::format_time;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Unless the user sets a limit, the runs after the first end this long after the start.
const DEFAULT_TIME: Duration = Duration::from_secs(50);

/// After a run that leaves nothing to branch on, there is time for one more that takes so many times as long.
const TIMES_PLAIN_RUN: u32 = 3;

/// The first run hurries once it has taken this long, or this share of a limit of the user's.
const DEFAULT_FIRST_RUN_TIME: Duration = Duration::from_secs(20);
const FIRST_RUN_SHARE: f64 = 0.75;

/// Unless the user sets a limit, they also end once the search has about so many bytes.
const DEFAULT_BYTES: u64 = 1280 << 20;

/// After its first violation a search looks for others, for so many runs. It stops sooner once it has gone on for this
/// long, and for twice as long as it had taken.
const RUNS_AFTER_VIOLATION: u64 = 2000;
const TIME_AFTER_VIOLATION: Duration = Duration::from_secs(3);

/// The natural run is repeated for a further check if the search has taken less processor time than this, or so many
/// times as long as that run.
const SHORT_SEARCH: Duration = Duration::from_secs(4);
const TIMES_FIRST_RUN_FOR_REPEATS: u32 = 10;

/// How often the processor time is read.
const PROCESSOR_TIME_PERIOD: Duration = Duration::from_millis(50);

/// What the user has allowed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowance {
    /// The limit on real time, which replaces the default one. The budget enforces it.
    pub max_time: Option<Duration>,
    /// Whether there is a limit on memory, which does the same.
    pub has_max_memory: bool,
    /// The most processor time, of the checker and the ranks together.
    pub max_cpu: Option<Duration>,
    /// The most stored states.
    pub max_states: Option<u64>,
    /// The most departures from the natural schedule in one run.
    pub max_departures: Option<u32>,
}

/// Why a search ends.
#[derive(Clone, Debug)]
pub(super) enum Stop {
    Halt(Halt),
    /// A limit, in words.
    Limit(String),
    /// It has learnt something about the program, and starts again.
    Restart,
    /// A run has reached the finding that it was made for.
    Arrived,
}

impl From<Halt> for Stop {
    fn from(halt: Halt) -> Stop {
        Stop::Halt(halt)
    }
}

pub(super) struct Limits {
    pub allowance: Allowance,
    /// Whether the search goes on to its end after a violation.
    is_exhaustive: bool,
    start: Instant,
    processor_time_at_start: Duration,
    /// When the processor time is next read, in microseconds from the start.
    next_reading_us: AtomicU64,
    /// The last reading.
    processor_time_us: AtomicU64,
    default_time_us: AtomicU64,
    first_run: OnceLock<Duration>,
    /// When the first violation was found, and after how many runs.
    violation: OnceLock<(Duration, u64)>,
    pub runs: AtomicU64,
    pub states: AtomicU64,
    pub transitions: AtomicU64,
}

impl Limits {
    pub fn new(allowance: Allowance, is_exhaustive: bool, shared: &Shared) -> Limits {
        Limits {
            allowance,
            is_exhaustive,
            start: Instant::now(),
            processor_time_at_start: shared.processor_time(),
            next_reading_us: 0.into(),
            processor_time_us: 0.into(),
            default_time_us: (DEFAULT_TIME.as_micros() as u64).into(),
            first_run: OnceLock::new(),
            violation: OnceLock::new(),
            runs: 0.into(),
            states: 0.into(),
            transitions: 0.into(),
        }
    }

    /// The limits of a run that is made again: only the user's own budget.
    pub fn for_repeat(shared: &Shared) -> Limits {
        let allowance =
            Allowance { max_time: Some(Duration::MAX / 2), has_max_memory: true, ..Allowance::default() };
        Limits::new(allowance, true, shared)
    }

    pub fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    pub fn end_run(&self) {
        self.runs.fetch_add(1, Relaxed);
        self.first_run.get_or_init(|| self.elapsed());
    }

    /// Notes that an environment's only run has taken so long. A job with no choices is thus never cut short by default.
    pub fn end_plain_run(&self, time: Duration) {
        self.default_time_us.fetch_max((self.elapsed() + time * TIMES_PLAIN_RUN).as_micros() as u64, Relaxed);
    }

    pub fn note_violation(&self) {
        self.violation.get_or_init(|| (self.elapsed(), self.runs.load(Relaxed)));
    }

    /// The time that the search has if the user has set no limit.
    fn default_time(&self) -> Option<Duration> {
        let Allowance { max_time, max_cpu, max_states, max_departures, .. } = self.allowance;
        (max_time.is_none() && max_cpu.is_none() && max_states.is_none() && max_departures.is_none())
            .then(|| Duration::from_micros(self.default_time_us.load(Relaxed)))
    }

    fn processor_time(&self) -> Duration {
        Duration::from_micros(self.processor_time_us.load(Relaxed))
    }

    pub fn is_out_of_default_memory(&self, shared: &Shared) -> bool {
        !self.allowance.has_max_memory && shared.options.budget.resident_bytes() > DEFAULT_BYTES
    }

    /// Whether the first run has taken so much that it should end by the quickest way.
    pub fn is_first_run_late(&self, shared: &Shared) -> bool {
        let is_late =
            |used, most: Option<Duration>| most.is_some_and(|most| used > most.mul_f64(FIRST_RUN_SHARE));
        self.runs.load(Relaxed) == 0
            && (self.default_time().is_some() && self.elapsed() > DEFAULT_FIRST_RUN_TIME
                || is_late(self.elapsed(), self.allowance.max_time)
                || is_late(self.processor_time(), self.allowance.max_cpu)
                || self.is_out_of_default_memory(shared))
    }

    /// Whether making the natural run twice more would add little to the search.
    pub fn can_afford_repeats(&self, shared: &Shared) -> bool {
        shared.processor_time().saturating_sub(self.processor_time_at_start) < SHORT_SEARCH
            || self.first_run.get().is_some_and(|&first| first * TIMES_FIRST_RUN_FOR_REPEATS < self.elapsed())
    }

    /// Whether it is time to read the processor time.
    pub fn wants_processor_time(&self) -> bool {
        self.allowance.max_cpu.is_some()
            && self.elapsed().as_micros() as u64 >= self.next_reading_us.load(Relaxed)
    }

    pub fn read_processor_time(&self, shared: &Shared) {
        self.next_reading_us.store((self.elapsed() + PROCESSOR_TIME_PERIOD).as_micros() as u64, Relaxed);
        let used = shared.processor_time().saturating_sub(self.processor_time_at_start);
        self.processor_time_us.store(used.as_micros() as u64, Relaxed);
    }

    pub fn check(&self, shared: &Shared) -> Result<(), Stop> {
        shared.check_limits()?;
        let time = |time: Duration| format_time(time.as_nanos() as u64);
        if let Some(most) = self.allowance.max_cpu.filter(|&most| self.processor_time() >= most) {
            return Err(Stop::Limit(format!("the limit of {} of processor time ran out", time(most))));
        }
        if let Some(most) = self.allowance.max_states.filter(|&most| self.states.load(Relaxed) > most) {
            return Err(Stop::Limit(Limit::States(most).to_string()));
        }
        if self.runs.load(Relaxed) == 0 {
            return Ok(());
        }
        let elapsed = self.elapsed();
        if let Some(most) = self.default_time().filter(|&most| elapsed > most) {
            return Err(Stop::Limit(format!(
                "the default time of {} ran out; --max-time allows more",
                time(most)
            )));
        }
        if self.is_out_of_default_memory(shared) {
            let most = DEFAULT_BYTES >> 20;
            return Err(Stop::Limit(format!(
                "the default memory of {most} MiB was used up; --max-memory allows more"
            )));
        }
        let has_looked = |&(then, runs): &(Duration, u64)| {
            self.runs.load(Relaxed) > runs + RUNS_AFTER_VIOLATION
                || elapsed > then + TIME_AFTER_VIOLATION.max(2 * then)
        };
        match self.violation.get().is_some_and(has_looked) && !self.is_exhaustive {
            true => Err(Stop::Limit("the search ended soon after its first violation".into())),
            false => Ok(()),
        }
    }
}
