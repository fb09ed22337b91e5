//! What a simulation is asked to do.

use crate::budget::Budget;
use crate::node::LinkModel;
use crate::shard::Shard;
use serde::{Deserialize, Serialize};
use std::sync::{Arc, atomic::AtomicBool};
use std::{fmt, str::FromStr, time::Duration};

/// How one run orders its steps. A schedule and a seed decide the whole run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Schedule {
    /// In virtual time, by the profile's figures. Where buffering is open, the eager limit decides.
    Timed,
    /// As `Timed`, but where buffering is open, no send is buffered.
    Unbuffered,
    /// As `Timed`, but where buffering is open, every send is buffered at once.
    Buffered,
    /// By random priorities over ranks, channels and deferred steps, with no regard for time.
    Adversarial,
}

impl Schedule {
    /// Every schedule.
    pub const ALL: [Schedule; 4] =
        [Schedule::Timed, Schedule::Unbuffered, Schedule::Buffered, Schedule::Adversarial];
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Schedule {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Schedule::ALL.into_iter().find(|schedule| schedule.to_string() == name).ok_or_else(|| {
            format!("no schedule is called `{name}`; use timed, unbuffered, buffered or adversarial")
        })
    }
}

/// The settings of [`simulate`](super::simulate).
#[derive(Clone, Debug)]
pub struct Options {
    /// The first run's seed. The others follow it.
    pub seed: u64,
    /// How many runs there are, over all shards.
    pub runs: u64,
    /// Every run's schedule. With `None`, one run alone is timed and a sweep mixes them all.
    pub schedule: Option<Schedule>,
    /// Which of the runs to make.
    pub shard: Shard,
    /// How many threads a sweep uses; 0 is one per core.
    pub threads: usize,
    /// Whether to report which sources the receives matched.
    pub outcomes: bool,
    /// The most events in one run. With `None` it is [`Options::default_max_events`], and a sweep ends
    /// at the first run that needs more.
    pub max_events: Option<u64>,
    /// The most real time for all the runs together.
    pub max_time: Option<Duration>,
    /// The most bytes that the process may hold. With `None` it may grow by three quarters of what the machine or the
    /// cgroup has free.
    pub max_memory: Option<u64>,
    /// Whether to cut a sweep's failure down to a short schedule.
    pub shrink: bool,
    /// Ends the simulation when it is set, as by a handler of Ctrl-C.
    pub interrupt: Option<Arc<AtomicBool>>,
    /// A budget that is already running, which takes the place of `max_time`, `max_memory` and `interrupt`. Several
    /// jobs can share one.
    pub budget: Option<Budget>,
    /// The behaviour of the links, if not the default.
    pub link: Option<Arc<dyn LinkModel>>,
}

impl Options {
    /// The same options with their budget running, so that whatever uses them shares one clock.
    pub fn with_budget_started(&self) -> Options {
        let start = || Budget::start(self.max_time, self.max_memory, self.interrupt.clone());
        Options { budget: Some(self.budget.clone().unwrap_or_else(start)), ..self.clone() }
    }

    /// Where a run of so many ranks stops if `max_events` does not say.
    pub fn default_max_events(ranks: u32) -> u64 {
        20_000_000 + 2_000 * u64::from(ranks)
    }
}

impl Default for Options {
    fn default() -> Self {
        Options {
            seed: 0,
            runs: 1,
            schedule: None,
            shard: Shard::WHOLE,
            threads: 0,
            outcomes: false,
            max_events: None,
            max_time: None,
            max_memory: None,
            shrink: true,
            interrupt: None,
            budget: None,
            link: None,
        }
    }
}
