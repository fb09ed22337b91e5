//! A compiled MPI program as a [`Workload`], so that the search and the simulator run it as they run a scenario.
//!
//! Each rank's real code runs in a `process` of its own. Its `history` is a graph of the queries that followed
//! each answer, so the code runs only for an answer that is new. A [`RankProgram`] is a position in that graph: it
//! turns the rank's queries into the engine's calls, and checks in `agreement` what the engine cannot see.
//! `docs/programs.md` says what a verdict means.

mod delivery;
mod history;
mod lines;
mod process;
mod rank_program;
mod replay;
#[allow(dead_code)]
mod sites;
mod tables;

pub use rank_program::RankProgram;

use history::History;
use rendez_checker::budget::Budget;
use rendez_model::{InputError, Location, Properties, Rank, Site, Stop, Workload};
use std::process::Command;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use tables::Tables;

/// A loop that has failed so many polls is taken to wait for ever.
pub const POLLS_ENDLESS: u32 = 2_000_000;

/// Makes the command that starts one rank on Rendez's MPI library.
pub type Launcher = Arc<dyn Fn() -> Result<Command, InputError> + Send + Sync>;

/// What a program is run for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// A search. Equal states of a rank are recognised everywhere, and its clock only ticks when it is read.
    Search,
    /// Single runs in virtual time. Equal states are recognised only in polling loops.
    Simulation,
}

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
}

impl Default for Options {
    fn default() -> Self {
        Options {
            max_compute: Duration::from_secs(10),
            max_polls: None,
            budget: Budget::default(),
            merge: true,
            debug: None,
        }
    }
}

/// Rules that a search adds once it has found nothing worse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ExtraChecks {
    /// A communicator, group, datatype, operation or request that is never freed is a leak.
    pub unfreed: bool,
    /// A buffered send must fit in the attached space. Each match then matters, which makes a search larger.
    pub space: bool,
}

/// A polling loop whose memory never repeats, and which was taken to repeat all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AssumedLoop {
    /// Who polls.
    pub rank: Rank,
    /// Where.
    pub site: Site,
    /// After how many failed rounds.
    pub rounds: u32,
    /// Whether it reads the clock, and so may give up by itself.
    pub timed: bool,
    /// A state in the loop.
    node: tables::NodeId,
}

/// What becomes of a polling loop in which every poll fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PollingOutcome {
    /// It was still polling after [`POLLS_ENDLESS`] polls.
    Endless,
    /// It ended within so many polls.
    GivesUp(u32),
    /// It is too slow to tell.
    Unknown,
}

/// How much of the real code has been run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    /// The distinct states of all ranks.
    pub states: u64,
    /// The stretches of code between two MPI calls.
    pub steps: u64,
    /// The processes that ran them.
    pub processes: u64,
}

/// What the [`RankProgram`]s of one job share.
struct SharedState {
    tables: Tables,
    ranks: Vec<History>,
    /// The rules that would have mattered.
    relevant: ExtraChecks,
    /// Why a rank could not be followed.
    failure: Option<Stop>,
    /// What the latest run has printed, in order.
    output: Vec<(Rank, tables::BlobId)>,
}

impl Drop for SharedState {
    fn drop(&mut self) {
        self.ranks.iter_mut().for_each(History::request_exit);
    }
}

/// A job of a compiled program. Its processes last as long as it and its [`RankProgram`]s do.
#[derive(Clone)]
pub struct Compiled {
    job: Arc<Mutex<SharedState>>,
    ranks: u32,
    purpose: Purpose,
    /// The rules for the [`RankProgram`]s that are made from now on.
    pub checks: ExtraChecks,
}

impl Compiled {
    /// Starts every rank, and runs it as far as `MPI_Init`. The ranks end with the calling thread.
    pub fn start(
        launcher: &Launcher,
        ranks: u32,
        purpose: Purpose,
        options: &Options,
    ) -> Result<Self, InputError> {
        let settings = Arc::new(process::JobSettings {
            launcher: launcher.clone(),
            ranks,
            purpose,
            options: options.clone(),
        });
        let mut tables = Tables::new();
        let processes = process::Process::start_all(&settings)?;
        let histories = processes.into_iter().map(|process| History::new(process, &mut tables));
        let histories =
            histories.collect::<Result<_, _>>().map_err(|stop| InputError::new(stop.reason.to_string()))?;
        let job = SharedState {
            tables,
            ranks: histories,
            relevant: ExtraChecks::default(),
            failure: None,
            output: Vec::new(),
        };
        Ok(Compiled { job: Arc::new(Mutex::new(job)), ranks, purpose, checks: ExtraChecks::default() })
    }

    fn job(&self) -> MutexGuard<'_, SharedState> {
        self.job.lock().expect("nothing panics while it holds the job")
    }

    /// The rules that would have made a difference to the runs so far.
    pub fn relevant(&self) -> ExtraChecks {
        self.job().relevant
    }

    /// Why a rank could not be followed, if that has ended a run.
    pub fn failure(&self) -> Option<Stop> {
        self.job().failure.clone()
    }

    /// The polling loops that have been cut short, one for each place.
    pub fn assumed(&self) -> Vec<AssumedLoop> {
        self.job().ranks.iter().flat_map(|history| history.assumed.iter().copied()).collect()
    }

    /// Follows one of those loops much further, with every poll failing.
    pub fn polling_outcome(&self, polling: &AssumedLoop) -> PollingOutcome {
        let SharedState { tables, ranks, .. } = &mut *self.job();
        ranks[polling.rank.index()].polling_outcome(polling.node, tables).unwrap_or(PollingOutcome::Unknown)
    }

    /// How much of the real code has been run.
    pub fn statistics(&self) -> Statistics {
        self.job().ranks.iter().map(History::statistics).fold(Statistics::default(), |sum, rank| Statistics {
            states: sum.states + rank.states,
            steps: sum.steps + rank.steps,
            processes: sum.processes + rank.processes,
        })
    }

    /// What the ranks printed in the run that began last, in order. A search ends by repeating its finding.
    pub fn output(&self) -> Vec<(Rank, String)> {
        let job = self.job();
        let runs = job.output.chunk_by(|a, b| a.0 == b.0).map(|run| {
            let bytes: Vec<u8> = run.iter().flat_map(|&(_, blob)| job.tables.blob(blob)).copied().collect();
            (run[0].0, String::from_utf8_lossy(&bytes).into_owned())
        });
        runs.collect()
    }

    /// Runs each rank again on histories that it has had, from `MPI_Init` and from the very start. The error
    /// says where one behaves differently.
    pub fn confirm(&self) -> Result<(), Stop> {
        let SharedState { tables, ranks, .. } = &mut *self.job();
        history::confirm(ranks, tables)
    }
}

impl Workload for Compiled {
    type Program = RankProgram;

    fn ranks(&self) -> u32 {
        self.ranks
    }

    fn program(&self, rank: Rank) -> RankProgram {
        RankProgram::new(self.clone(), rank)
    }

    fn role(&self, _: Rank) -> Option<&str> {
        None
    }

    fn locate(&self, site: Site) -> Location {
        self.job().tables.call_sites.locate(site)
    }

    fn properties(&self) -> Properties {
        Properties::default()
    }
}
