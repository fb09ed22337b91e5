//! The ranks of a compiled program, as functions from answers to calls.
//!
//! | file | its job |
//! |---|---|
//! | `process` | One process, and its mailbox |
//! | `history` | The graph of a rank's states, and how its process is brought into any of them |
//! | `local_choices` | Tries the choices that no other rank can notice |
//! | `polling` | Finds polling loops |
//!
//! Whatever waits for a rank is `async`, only so that [`together`] can have many ranks run at once from one thread.

mod course;
mod file_uses;
mod history;
mod local_choices;
mod messages;
mod polling;
mod process;

pub use course::Course;
pub(crate) use file_uses::FileUses;
pub(crate) use local_choices::{Position, Step, StepOptions};
pub(crate) use messages::{Digester, Entry, Payload, Response, Segment};
pub(crate) use polling::{LoopEnd, Polling, PollingLoop, ROUNDS_FOLLOWED};

use crate::sites::Sites;
use crate::{Launcher, Options};
use history::{Files, History};
use rendez_checker::budget::Exhausted;
use rendez_control::agent::StackId;
use rendez_control::{Launch, Observed, Unprotected};
use rendez_model::{FastMap, InputError, Rank, Site};
use rendez_world::World;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

/// What `History::step` takes: where the rank is, its answer, and how it is to run.
type StepArguments<'a> = (&'a Position, Arc<Response>, StepOptions);

/// The most that the snapshots of all ranks may take together.
const SNAPSHOT_BYTES_MAX: u64 = 512 << 20;

/// Why the ranks cannot be taken where they were asked to go.
#[derive(Clone, Debug)]
pub(crate) enum Halt {
    /// A budget has run out.
    Exhausted(Exhausted),
    /// The program does not start.
    BadInput(InputError),
    /// A rank does something that cannot be followed. `why` is a predicate, and `at` where it was last seen.
    Unfollowable { rank: Rank, why: String, at: StackId },
    /// A state is needed that has been forgotten.
    Forgotten,
    /// A rank's local choices must be searched like any other.
    LocalChoiceShows { rank: Rank, only_at_this_rank: bool },
    /// Ranks that each have files of their own have used the same ones.
    SharesFiles,
}

/// How much of the real code has been run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    /// The distinct states of all ranks.
    pub states: u64,
    /// The segments of code from one pause to the next.
    pub steps: u64,
    /// The processes that ran them.
    pub processes: u64,
    /// Whether a rank that was run again sent other bytes than before. The first ones were used.
    pub bytes_differed: bool,
}

impl std::ops::AddAssign for Statistics {
    fn add_assign(&mut self, other: Statistics) {
        self.states += other.states;
        self.steps += other.steps;
        self.processes += other.processes;
        self.bytes_differed |= other.bytes_differed;
    }
}

/// What all the runs of one program share.
pub(crate) struct Shared {
    pub launcher: Launcher,
    pub ranks: u32,
    pub options: Options,
    ranks_per_processor: u32,
    sites: Mutex<Sites>,
    /// The end of each polling loop whose memory does not repeat.
    counting_loops: Mutex<FastMap<StackId, LoopEnd>>,
    /// The processes that have been seen to run ranks.
    processes: Mutex<BTreeSet<u32>>,
    /// Until this time, the checker and the ranks sleep as soon as they wait for each other.
    yields_from: Mutex<Instant>,
    unprotected: Mutex<BTreeMap<StackId, Unprotected>>,
    /// The bits of all that any rank has observed.
    observed: AtomicU32,
}

impl Shared {
    pub fn new(launcher: Launcher, ranks: u32, options: Options) -> Shared {
        let processors = std::thread::available_parallelism().map_or(1, |count| count.get() as u32);
        let (ranks_per_processor, (sites, counting_loops, processes, unprotected)) =
            ((ranks / processors).max(1), Default::default());
        let yields_from = Mutex::new(Instant::now());
        Shared {
            launcher,
            ranks,
            options,
            ranks_per_processor,
            sites,
            counting_loops,
            processes,
            unprotected,
            yields_from,
            observed: AtomicU32::new(0),
        }
    }

    fn note(&self, observed: Observed) {
        self.observed.fetch_or(observed.bits(), Relaxed);
    }

    /// All that any rank has observed, in any run.
    pub fn observed(&self) -> Observed {
        Observed::from_bits_retain(self.observed.load(Relaxed))
    }

    fn yields_from(&self) -> MutexGuard<'_, Instant> {
        self.yields_from.lock().expect("no panic")
    }

    pub fn sites(&self) -> MutexGuard<'_, Sites> {
        self.sites.lock().expect("nothing panics while it holds the sites")
    }

    /// The calls whose pending buffers were not protected throughout, in any run.
    pub fn unprotected(&self) -> MutexGuard<'_, BTreeMap<StackId, Unprotected>> {
        self.unprotected.lock().expect("nothing panics while it holds the calls")
    }

    /// A stack's number; `None` if the place is not known.
    pub fn site(&self, at: StackId) -> Option<Site> {
        (at != StackId::default()).then(|| self.sites().site(at))
    }

    pub fn check_limits(&self) -> Result<(), Halt> {
        self.options.budget.exhausted().map_or(Ok(()), |cause| Err(Halt::Exhausted(cause)))
    }

    fn new_world(&self) -> Result<World, Halt> {
        World::new(&self.options.allow).map_err(|error| {
            let why = format!(
                "cannot be kept from changing your files: {error}; --allow files runs it all the same"
            );
            Halt::Unfollowable { rank: Rank(0), why, at: StackId::default() }
        })
    }

    /// The processor time of the checker, and of every rank that it has started.
    pub fn processor_time(&self) -> Duration {
        // In `stat`, a process's own time and that of the children that it has waited for are these fields after its name.
        let ticks = |process: &str| {
            let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
            stat.rsplit(')')
                .next()?
                .split_whitespace()
                .skip(11)
                .take(4)
                .map(|ticks| ticks.parse::<u64>().ok())
                .sum::<Option<u64>>()
        };
        let mut total: u64 = ticks("self").unwrap_or(0);
        let mut processes = self.processes.lock().expect("no panic");
        processes.retain(|process| ticks(&process.to_string()).inspect(|ticks| total += ticks).is_some());
        Duration::from_secs_f64(total as f64 / rustix::param::clock_ticks_per_second() as f64)
    }
}

/// Every rank of one job.
pub(crate) struct Ranks {
    pub shared: Arc<Shared>,
    histories: Vec<History>,
    /// `None` if the ranks have their files in common.
    file_uses: Option<FileUses<()>>,
}

impl Ranks {
    /// Ranks that have not started. `launch` has their settings, but for those of a single rank.
    pub fn new(shared: &Arc<Shared>, launch: Launch, shares_files: bool) -> Result<Ranks, Halt> {
        let files = if shares_files {
            Files::Common(Arc::new(Mutex::new(shared.new_world()?)))
        } else {
            Files::Private
        };
        let history = |rank| {
            let (ranks, debugged) = (shared.ranks, shared.options.debug == Some(Rank(rank)));
            let snapshot_bytes_max = SNAPSHOT_BYTES_MAX / u64::from(ranks);
            // It must stop well before it is taken to compute for ever.
            let failing_ms_max = (shared.options.max_compute / 2).as_millis().try_into().unwrap_or(u32::MAX);
            History::new(
                shared,
                Launch {
                    rank,
                    ranks,
                    debugged,
                    snapshot_bytes_max,
                    failing_ms_max,
                    schedules_threads: shared.options.schedules_threads,
                    ..launch
                },
                files.clone(),
            )
        };
        let file_uses = (!shares_files).then(FileUses::default);
        Ok(Ranks { shared: shared.clone(), histories: (0..shared.ranks).map(history).collect(), file_uses })
    }

    /// The histories of some ranks, which are in ascending order, each with its item.
    fn with_histories<T>(&mut self, items: Vec<(Rank, T)>) -> impl Iterator<Item = (&mut History, T)> {
        let (mut histories, mut next) = (self.histories.iter_mut(), 0);
        items.into_iter().map(move |(rank, item)| {
            let skipped = rank.index() - std::mem::replace(&mut next, rank.index() + 1);
            (histories.nth(skipped).expect("the rank is in the job"), item)
        })
    }

    /// Gives some ranks, in ascending order, their answers. They run at once.
    pub fn step_all(&mut self, answers: Vec<(Rank, StepArguments<'_>)>) -> Result<Vec<Step>, Halt> {
        let ranks: Vec<Rank> = answers.iter().map(|(rank, _)| *rank).collect();
        let steps = self
            .with_histories(answers)
            .map(|(history, (from, response, options))| history.step(from, response, options));
        let results = together(steps);
        if let Some(uses) = &mut self.file_uses {
            for (&rank, result) in ranks.iter().zip(&results) {
                // A rank may have failed only because it did not see another's files.
                let unfinished =
                    if result.is_err() { self.histories[rank.index()].take_accesses() } else { Vec::new() };
                for access in result.iter().flat_map(|step| &step.segment.accesses).chain(&unfinished) {
                    if uses.conflicts(rank, access).next().is_some() {
                        return Err(Halt::SharesFiles);
                    }
                    uses.add(rank, access.clone(), ());
                }
            }
        }
        results.into_iter().collect()
    }

    /// Runs every rank to its first pause.
    pub fn start_all(&mut self) -> Result<Vec<Step>, Halt> {
        let unstarted = Position::default();
        self.step_all(
            (0..self.shared.ranks)
                .map(|rank| (Rank(rank), (&unstarted, Arc::default(), StepOptions::default())))
                .collect(),
        )
    }

    /// See [`History::identify`]. The ranks are in ascending order.
    pub fn identify_all(&mut self, positions: Vec<(Rank, &Position)>) -> Result<Vec<Position>, Halt> {
        together(self.with_histories(positions).map(|(history, position)| history.identify(position)))
            .into_iter()
            .collect()
    }

    /// See [`History::polling`].
    pub fn polling(&mut self, rank: Rank, position: &Position, entry: &Arc<Entry>) -> Result<Polling, Halt> {
        together([self.histories[rank.index()].polling(position, entry)].into_iter()).remove(0)
    }

    /// See [`History::forget_loop_end`].
    pub fn forget_loop_end(&mut self, rank: Rank, polling: &Arc<PollingLoop>) {
        self.histories[rank.index()].forget_loop_end(polling);
    }

    /// See [`History::forget_history`].
    pub fn forget_history(&mut self, rank: Rank, position: &mut Position) {
        self.histories[rank.index()].forget_history(position);
    }

    /// Lets a rank's process drop its snapshots, and run untouched.
    pub fn end_epoch(&mut self, rank: Rank) {
        self.histories[rank.index()].end_epoch();
    }

    /// The same position, by the numbers that are known to stand for its states.
    pub fn resolve(&self, rank: Rank, position: &Position) -> Position {
        Position(position.0.iter().map(|&state| self.histories[rank.index()].resolve(state)).collect())
    }

    /// A hash of a rank's memory in each of its states, if each has had a snapshot.
    pub fn digest(&self, rank: Rank, position: &Position) -> Option<u128> {
        let digests: Option<Vec<_>> =
            position.0.iter().map(|&state| self.histories[rank.index()].digest_of(state)).collect();
        digests.map(|digests| Digester::of(&digests))
    }

    /// What any rank has observed.
    pub fn observed(&self) -> Observed {
        self.histories.iter().fold(Observed::empty(), |all, history| all | history.observed)
    }

    pub fn statistics(&self) -> Statistics {
        let mut total = Statistics::default();
        self.histories.iter().for_each(|history| total += history.statistics);
        total
    }

    /// Has [`Shared::processor_time`] count the ranks' present processes.
    pub fn register_processes(&self) {
        self.shared
            .processes
            .lock()
            .expect("no panic")
            .extend(self.histories.iter().filter_map(History::process_id));
    }

    /// Copies the files that the ranks' processes have written into a folder.
    pub fn keep_files(&self, folder: &std::path::Path) -> Result<(), InputError> {
        self.with_worlds().iter().try_for_each(|history| history.keep_files(folder))
    }

    /// A digest of the files that each rank has written. Ranks that share files have one, under the first of them.
    pub fn digests_of_files(&self) -> impl Iterator<Item = (Rank, Option<u128>)> {
        self.with_worlds().iter().map(|history| (history.rank(), history.digest_of_files()))
    }

    /// One rank for each private world.
    fn with_worlds(&self) -> &[History] {
        &self.histories[..if self.file_uses.is_some() { self.histories.len() } else { 1 }]
    }
}

impl Drop for Ranks {
    fn drop(&mut self) {
        self.histories.iter_mut().for_each(History::request_exit);
    }
}

/// Comes between a command to a rank and the wait for its reply.
async fn let_others_send() {
    let mut has_yielded = false;
    std::future::poll_fn(|_| {
        if std::mem::replace(&mut has_yielded, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

/// Takes turns among futures until all are done. Each then sends its command before any waits, in an order that repeats.
fn together<T>(futures: impl Iterator<Item = impl Future<Output = T>>) -> Vec<T> {
    let mut open: Vec<_> = futures.map(Box::pin).enumerate().collect();
    let mut results: Vec<Option<T>> = open.iter().map(|_| None).collect();
    while !open.is_empty() {
        open.retain_mut(|(index, future)| {
            match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(result) => results[*index].replace(result).is_some(),
                Poll::Pending => true,
            }
        });
    }
    results.into_iter().flatten().collect()
}
