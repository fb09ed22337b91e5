//! A compiled program as a [`Workload`], so that the simulator and the search of the engine run it as they run a scenario.
//!
//! The engine moves no bytes here. A call's `value` is the number of its [`Entry`], which has the payloads, and they are
//! found again from the values that the engine reports.

mod rank_program;
mod replay;
mod threads;

pub use rank_program::RankProgram;
pub use replay::ReplaySettings;

use crate::ranks::{Course, Entry, Halt, LoopEnd, Position, Ranks, Segment, Statistics, Step};
use crate::{Compiled, Found};
use rendez_control::agent::StackId;
use rendez_control::{Environment, Launch, Observed, Pace};
use rendez_model::{
    FastMap, Frame, InputError, Location, Properties, Rank, Site, Termination, Violation, Workload,
};
use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};

/// What a program is run for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    /// A search. Equal states of a rank are recognised everywhere.
    #[default]
    Search,
    /// Many runs in virtual time. What a rank does is remembered from one to the next.
    Sweep,
    /// Runs in virtual time, each with new processes that have their files in common. Nothing is remembered.
    SingleRuns,
}

/// The settings of an [`EngineJob`].
#[derive(Clone, Copy, Debug, Default)]
pub struct EngineOptions {
    /// What it is run for.
    pub purpose: Purpose,
    /// How it settles each freedom.
    pub environment: Environment,
    /// Whether the library may be any that MPI allows.
    pub portable: bool,
    /// The profile's `ranks_per_host`.
    pub ranks_per_host: u32,
    /// The profile's `tag_max`.
    pub tag_max: Option<u32>,
    /// Whether a buffered send must fit in the attached space. Each match then matters, which makes a search larger.
    pub limits_space: bool,
    /// If it is set, computing takes so many times the processor time that it really took.
    pub compute_scale: Option<f64>,
    /// Whether a run stops at a violation that a rank could go on past.
    pub stops_at_violations: bool,
    /// Whether a search takes states with equal memory as one. Polling loops rely on that in any case.
    pub merges: bool,
}

/// A polling loop that was taken to repeat, though its memory does not or though it has a timeout.
#[derive(Clone, Debug)]
pub struct CountingLoop {
    /// Where it is.
    pub site: Site,
    /// Whether it is known never to give up.
    pub is_endless: bool,
    /// Why no verdict can rest on it.
    pub doubt: String,
}

/// Says whether the user has suppressed a violation.
type IsHidden = Arc<dyn Fn(&Violation) -> bool + Send + Sync>;

/// What a send or a collective gives.
struct Given {
    entry: Arc<Entry>,
    /// In a run that remembers nothing, how many blocks have yet to be taken from it.
    takers: usize,
}

/// The ranks of one run or of many, and what passes between them.
struct Processes {
    ranks: Ranks,
    /// By value.
    given: FastMap<i64, Given>,
    values: FastMap<u128, i64>,
    next_value: i64,
    /// By digest: what a stored state of a [`RankProgram`] stands for.
    entries: FastMap<u128, Arc<Entry>>,
    segments: FastMap<u128, (Arc<Segment>, usize, Position)>,
    threads: FastMap<u128, threads::Threads>,
}

/// What the [`RankProgram`]s of a job share.
#[derive(Default)]
struct JobState {
    processes: Option<Processes>,
    /// What each rank does at its start, until its program has taken that. The ranks start side by side.
    first_steps: Vec<Option<Step>>,
    /// How many programs have been made for each rank. The output of the latest is kept.
    instances: FastMap<Rank, u64>,
    output: Vec<(Rank, Vec<u8>)>,
    found: Vec<Found>,
    known: HashSet<u128>,
    /// The violation at which the latest run stopped, with all its notes.
    stopped_at: Option<Violation>,
    counting_loops: BTreeMap<(StackId, Rank), (u32, LoopEnd)>,
    /// Whether the attached space would have run out if none of it were ever used twice.
    reuses_space: bool,
    halt: Option<Halt>,
    course: Course,
    /// Of the processes that have been replaced.
    statistics: Statistics,
    observed: Observed,
}

/// A compiled program for the engine. Its processes last as long as it and its [`RankProgram`]s do.
#[derive(Clone)]
pub struct EngineJob {
    compiled: Compiled,
    options: EngineOptions,
    is_hidden: IsHidden,
    state: Arc<Mutex<JobState>>,
}

impl Compiled {
    /// The program for the engine. `is_hidden` says whether the user has suppressed a violation.
    pub fn for_engine(
        &self,
        options: EngineOptions,
        is_hidden: impl Fn(&Violation) -> bool + Send + Sync + 'static,
    ) -> EngineJob {
        EngineJob { compiled: self.clone(), options, is_hidden: Arc::new(is_hidden), state: Arc::default() }
    }

    /// A workload that only says where the program's calls are.
    pub fn places(&self) -> EngineJob {
        self.for_engine(EngineOptions::default(), |_| false)
    }
}

impl EngineJob {
    fn state(&self) -> MutexGuard<'_, JobState> {
        self.state.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    fn start_processes(&self) -> Result<Processes, Halt> {
        let EngineOptions { purpose, environment, portable, ranks_per_host, tag_max, compute_scale, .. } =
            self.options;
        let launch = Launch {
            environment,
            portable,
            ranks_per_host,
            tag_max,
            timed: purpose != Purpose::Search,
            measures_computing: compute_scale.is_some(),
            pace: Pace::BlockingCalls,
            ..Launch::default()
        };
        let ranks = Ranks::new(&self.compiled.shared, launch, purpose == Purpose::SingleRuns)?;
        let (given, values, entries, segments, threads) = Default::default();
        Ok(Processes { ranks, given, values, next_value: 1, entries, segments, threads })
    }

    /// How its runs settle each freedom.
    pub fn environment(&self) -> Environment {
        self.options.environment
    }

    /// What the ranks found by themselves and went on past.
    pub fn found(&self) -> Vec<Found> {
        self.state().found.clone()
    }

    /// The violation at which the latest run was stopped, if a rank found it by itself.
    pub fn stopped_at(&self) -> Option<Violation> {
        self.state().stopped_at.clone()
    }

    /// Why a rank could not be followed, if that has ended a run. The error is that the program does not start.
    pub fn failure(&self) -> Result<Option<String>, InputError> {
        match self.state().halt.clone() {
            Some(Halt::BadInput(error)) => Err(error),
            halt => Ok(halt.map(|halt| self.compiled.describe_halt(&halt))),
        }
    }

    /// Whether it has failed because the ranks use the same files, which [`Purpose::SingleRuns`] allows.
    pub fn shares_files(&self) -> bool {
        matches!(self.state().halt, Some(Halt::SharesFiles))
    }

    /// Whether [`EngineOptions::limits_space`] would have mattered.
    pub fn reuses_space(&self) -> bool {
        self.state().reuses_space
    }

    /// The polling loops that have been cut short.
    pub fn counting_loops(&self) -> Vec<CountingLoop> {
        let describe = |(&(at, rank), (rounds, end)): (&(StackId, Rank), &(u32, LoopEnd))| {
            let doubt = match end {
                LoopEnd::GivesUp(_) => format!(
                    "rank {rank} gives up the polling loop at {} in the end, which only a search under `portable` follows",
                    self.compiled.place(at).unwrap_or_default()
                ),
                _ => self.compiled.describe_counting_loop(rank, at, *rounds),
            };
            CountingLoop {
                site: self.compiled.shared.sites().site(at),
                is_endless: *end == LoopEnd::Never,
                doubt,
            }
        };
        self.state().counting_loops.iter().map(describe).collect()
    }

    /// How much of the real code has been run.
    pub fn statistics(&self) -> Statistics {
        let state = self.state();
        let mut total = state.statistics;
        total += state.processes.as_ref().map(|it| it.ranks.statistics()).unwrap_or_default();
        total
    }

    /// What the ranks have observed of their environment.
    pub fn observed(&self) -> Observed {
        let state = self.state();
        state.processes.iter().fold(state.observed, |all, it| all | it.ranks.observed())
    }

    /// The calls that the ranks have made.
    pub fn course(&self) -> Course {
        self.state().course
    }

    /// The calls whose pending buffers were not protected throughout, in any run of the program.
    pub fn unprotected_calls(&self) -> Vec<Site> {
        let stacks: Vec<StackId> = self.compiled.shared.unprotected().keys().copied().collect();
        stacks.into_iter().filter_map(|at| self.compiled.shared.site(at)).collect()
    }

    /// What the ranks printed in the run that began last, in order.
    pub fn output(&self) -> Vec<(Rank, Vec<u8>)> {
        self.state().output.clone()
    }

    /// Copies the files of the run that began last into a folder. Only [`Purpose::SingleRuns`] has them.
    pub fn keep_files(&self, folder: &std::path::Path) -> Result<(), InputError> {
        self.state().processes.iter().try_for_each(|it| it.ranks.keep_files(folder))
    }
}

impl Workload for EngineJob {
    type Program = RankProgram;

    fn ranks(&self) -> u32 {
        self.compiled.shared.ranks
    }

    fn program(&self, rank: Rank) -> RankProgram {
        let state = &mut *self.state();
        if rank == Rank(0) {
            state.output.clear();
        }
        if let Some(Processes { ranks, .. }) =
            state.processes.take_if(|_| rank == Rank(0) && self.options.purpose == Purpose::SingleRuns)
        {
            state.statistics += ranks.statistics();
            state.observed |= ranks.observed();
        }
        let instances = state.instances.entry(rank).or_default();
        *instances += 1;
        RankProgram::new(self.clone(), rank, *instances)
    }

    fn role(&self, _: Rank) -> Option<&str> {
        None
    }

    fn locate(&self, site: Site) -> Location {
        self.compiled.shared.sites().locate(site)
    }

    fn stack(&self, site: Site) -> Vec<Frame> {
        self.compiled.shared.sites().stack(site)
    }

    fn properties(&self) -> Properties {
        Properties::default()
    }

    fn termination(&self) -> Termination {
        Termination::Required
    }
}
