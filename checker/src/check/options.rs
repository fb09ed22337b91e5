//! The settings of a search, and the progress that it reports.

use crate::budget::Budget;
use crate::node::LinkModel;
use crate::shard::Shard;
use std::sync::{Arc, atomic::AtomicBool};
use std::time::Duration;

/// How far a search has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// The distinct states found.
    pub states: u64,
    /// The steps taken between them.
    pub transitions: u64,
    /// The states whose steps have not been taken yet.
    pub frontier: u64,
    /// How many steps from the start the search is looking.
    pub depth: u64,
    /// The memory that the process holds.
    pub bytes: u64,
    /// The real time so far.
    pub elapsed: Duration,
}

/// Is told how a search is going.
pub type Watcher = Arc<dyn Fn(&Progress) + Send + Sync>;

/// The settings of [`check`](super::check).
#[derive(Clone)]
pub struct Options {
    /// Whether to skip interleavings that cannot change the verdict.
    pub reduce: bool,
    /// Once a search has so many states, its reductions may assume that the engine keeps MPI's rules whenever
    /// packets arrive, if its links are plain queues. With `None` they never do.
    pub trust_after: Option<u64>,
    /// Once a search has so many states, a [modular](super::Reduction::Modular) proof is tried beside it. With
    /// `Some(0)` the proof comes first, and decides a small job before the search has begun, and with `None` there is none. It may give a program replies
    /// that no run does.
    pub modular_after: Option<u64>,
    /// Whether to list every way in which the program can finish. The search then goes on past a violation.
    pub outcomes: bool,
    /// Whether the protocol steps that no run reaches are of interest. A program that one run decides is then searched
    /// as any other, until `trust_after`.
    pub coverage: bool,
    /// How many threads to use; 0 is one per core. The result is the same for any number.
    pub threads: usize,
    /// Which share of the runs to explore. Only the search of a compiled program is divided.
    pub shard: Shard,
    /// The most states.
    pub max_states: Option<u64>,
    /// The most real time.
    pub max_time: Option<Duration>,
    /// The most bytes that the process may hold. With `None` it may grow by three quarters of what the machine or the
    /// cgroup has free.
    pub max_memory: Option<u64>,
    /// A large search gives up once it sees that one queue can grow longer than this.
    pub max_queue: u32,
    /// Ends the search when it is set, as by a handler of Ctrl-C.
    pub interrupt: Option<Arc<AtomicBool>>,
    /// A budget that is already running, which takes the place of `max_time`, `max_memory` and `interrupt`. Several
    /// jobs can share one.
    pub budget: Option<Budget>,
    /// Called about four times a second.
    pub progress: Option<Watcher>,
    /// The behaviour of the links, if not the default.
    pub link: Option<Arc<dyn LinkModel>>,
}

impl Options {
    /// How many threads `threads` stands for.
    pub(crate) fn thread_count(&self) -> usize {
        match self.threads {
            0 => std::thread::available_parallelism().map_or(1, usize::from),
            threads => threads,
        }
    }

    /// The same options with their budget running, so that whatever uses them shares one clock.
    pub fn with_budget_started(&self) -> Options {
        let start = || Budget::start(self.max_time, self.max_memory, self.interrupt.clone());
        Options { budget: Some(self.budget.clone().unwrap_or_else(start)), ..self.clone() }
    }
}

impl Default for Options {
    fn default() -> Self {
        Options {
            reduce: true,
            trust_after: Some(10_000),
            modular_after: Some(10_000),
            outcomes: false,
            coverage: false,
            threads: 0,
            shard: Shard::WHOLE,
            max_states: None,
            max_time: None,
            max_memory: None,
            max_queue: 256,
            interrupt: None,
            budget: None,
            progress: None,
            link: None,
        }
    }
}
