//! Checks and simulates compiled MPI programs.
//!
//! Each folder uses only those above it. `docs/programs.md` says what a verdict means.
//!
//! | folder | its job |
//! |---|---|
//! | `ranks/` | Runs each rank's real code in a process of its own, and remembers what it does after each answer |
//! | `semantics/` | What MPI allows a job to do, with no packets |
//! | `search/` | Searches all of that: [`Compiled::search`] |
//! | `engine/` | The ranks as a [`Workload`](rendez_model::Workload), for the simulator and for a search under a real library's profile |

mod engine;
mod ranks;
mod search;
mod semantics;
mod sites;

pub use engine::{CountingLoop, EngineJob, EngineOptions, Purpose, RankProgram, ReplaySettings};
pub use ranks::{Course, Statistics};
pub use rendez_control::{Environment, Freedom, Observed};
pub use rendez_world::Escape;
pub use search::{Allowance, BranchingSite, Exploration, Rerun, SearchOptions, unusual_environments};
pub use semantics::Buffering;

use ranks::{ROUNDS_FOLLOWED, Shared};
use rendez_checker::budget::Budget;
use rendez_control::agent::StackId;
use rendez_model::{InputError, Note, Rank, Violation};
use rustix::process::{Resource, Rlimit};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

/// Makes the command that starts one rank on Rendez's MPI library, with the agent preloaded.
pub type Launcher = Arc<dyn Fn() -> Result<Command, InputError> + Send + Sync>;

/// How a program is run, and how far it is followed.
#[derive(Clone, Debug)]
pub struct Options {
    /// The most real time that a rank may spend between two MPI calls.
    pub max_compute: Duration,
    /// Takes a polling loop to behave alike from this many failed rounds on, whatever its memory says.
    pub max_polls: Option<u32>,
    /// Once it is exhausted, no more of the program's code is run or waited for. `Case` sets it from its own options.
    pub budget: Budget,
    /// Whether states with equal memory count as one. Polling loops rely on that in any case.
    pub merge: bool,
    /// A rank that waits in `MPI_Init` for a debugger, and has no limit on its time.
    pub debug: Option<Rank>,
    /// What the ranks may do though it cannot be undone.
    pub allow: Vec<Escape>,
    /// Whether each rank runs one thread at a time, in an order that is a choice. It is set when that proves necessary.
    pub schedules_threads: bool,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            max_compute: Duration::from_secs(10),
            max_polls: None,
            budget: Budget::default(),
            merge: true,
            debug: None,
            allow: Vec::new(),
            schedules_threads: false,
        }
    }
}

/// A violation or a warning.
#[derive(Clone, Debug)]
pub struct Found {
    /// What it is.
    pub violation: Violation,
    /// Whether it is legal.
    pub is_warning: bool,
    /// The choices that lead to it.
    pub story: Vec<Note>,
}

/// A compiled program, on so many ranks. No process is started until it is run.
#[derive(Clone)]
pub struct Compiled {
    shared: Arc<Shared>,
}

impl Compiled {
    /// Fails if the system's limits leave no room for a rank.
    pub fn new(launcher: Launcher, ranks: u32, options: Options) -> Result<Compiled, InputError> {
        if let Some(limit) = rustix::process::getrlimit(Resource::As).current {
            let limit = rendez_model::units::format_size_rounded(limit);
            let cause =
                format!("`ulimit -v` allows {limit} of address space, and a checked rank reserves far more");
            return Err(InputError::new(cause).with_help("lift it; --max-memory limits what is really used"));
        }
        // Each rank takes a few descriptors. If this fails, running out of them is reported when it happens.
        let Rlimit { maximum, .. } = rustix::process::getrlimit(Resource::Nofile);
        _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        Ok(Compiled { shared: Arc::new(Shared::new(launcher, ranks, options)) })
    }

    /// Whether what has been run of the program means nothing unless its threads are [scheduled](Options::schedules_threads):
    /// a second thread has called MPI, or the job `hangs` while one still might.
    pub fn needs_scheduling(&self, hangs: bool) -> bool {
        let observed = self.shared.observed();
        let might_call = observed.contains(Observed::THREAD_MULTIPLE | Observed::THREADS);
        !self.shared.options.schedules_threads
            && (observed.contains(Observed::NEEDS_SCHEDULING) || (hangs && might_call))
    }

    fn place(&self, at: StackId) -> Option<String> {
        self.shared.site(at).map(|site| self.shared.sites().locate(site).file_and_line())
    }

    fn with_place(&self, why: &str, at: StackId) -> String {
        self.place(at).map_or(why.into(), |place| format!("{why}; it was last seen at {place}"))
    }

    fn describe_counting_loop(&self, rank: Rank, at: StackId, rounds: u32) -> String {
        format!(
            "rank {rank}'s memory never repeats in the polling loop at {}, which was followed for {rounds} failed rounds; \
             if the number of rounds cannot matter, add --max-polls {rounds}",
            self.place(at).unwrap_or_default()
        )
    }
}
