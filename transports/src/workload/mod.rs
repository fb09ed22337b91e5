//! Runs a workload for real: a process for each rank, real bytes, and every event judged by the monitor.

mod judge;
mod log;
mod memory;
mod pattern;
mod rank;

use crate::launch::{Control, JobEnd};
use crate::region::Guarded;
use crate::{Device, Directory, Job, JobError, links};
use judge::Judge;
use rendez_model::{Envelope, Event, Outcome, Property, Rank, Violation, Workload};
use rendez_protocols::Footprint;
use rendez_protocols::link::{Header, LinkError};
use std::io::Write;
use std::sync::Arc;

/// What to ask of a run, besides the workload's own properties.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunOptions {
    /// Whether to keep [`RunReport::outcome`], which grows with the run's length.
    pub outcome: bool,
    /// Whether to tell the [`Watcher`] of services and bypasses, even if no property needs them.
    pub service: bool,
    /// Decides the programs' `choose`.
    pub seed: u64,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It finished and broke nothing. Another run still might.
    Passed,
    /// It broke a property.
    Violated(Violation),
    /// It had broken nothing when [`Job::max_time`] ran out.
    Incomplete,
}

/// The result of a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunReport {
    /// How it ended.
    pub verdict: Verdict,
    /// The point-to-point messages that the programs sent.
    pub messages: u64,
    /// From the first call of any rank to the last.
    pub elapsed_ns: u64,
    /// The sources that the receives matched, if that was asked for and the run finished.
    pub outcome: Option<Outcome>,
    /// The properties that were asked for and that the run did not put to the test. One finite run never
    /// tests `starvation` or `race`.
    pub vacuous: Vec<Property>,
    /// How many ready sends went unchecked: whether the receive came first depends on timing across ranks.
    pub unchecked_ready_sends: u64,
    /// Each rank's shared memory and time to start, if the run finished.
    pub shared_memory: Vec<Footprint>,
}

/// Watches a run from the supervisor. `()` watches nothing.
///
/// Each rank's observations come in the order of time, and a cause comes before its effects. Times count
/// from the job's launch, by the clock of the rank's own host.
pub trait Watcher {
    /// Something happened at a rank.
    fn event(&mut self, _rank: Rank, _at_ns: u64, _event: &Event<'_>) {}

    /// A rank is about to handle a packet with so long a payload. The times are those of its sending and now.
    fn packet(&mut self, _rank: Rank, _ns: [u64; 2], _from: Rank, _header: &Header, _len: u64) {}

    /// A rank's program was given a message.
    fn served(&mut self, _rank: Rank, _at_ns: u64, _message: &Envelope) {}

    /// A sender that waits at a rank has now been passed over so many times in a row.
    fn bypassed(&mut self, _rank: Rank, _sender: Rank, _in_a_row: u32) {}
}

impl Watcher for () {}

impl Job {
    /// Runs a workload with a process for each rank, and judges it.
    ///
    /// The processes run [`Job::command`], which is this program again unless it is set. In them, this call
    /// runs the rank and exits, so it returns only in the process that is to report. The same holds under
    /// `mpiexec` or `srun`.
    pub fn run_workload(
        &self,
        workload: &impl Workload,
        options: RunOptions,
        watcher: &mut impl Watcher,
    ) -> Result<RunReport, JobError> {
        if let Some(control) = Control::join()? {
            let succeeded = rank::run_rank(self, workload, options.seed, &control, links::open(&control));
            let _ = std::io::stdout().flush();
            std::process::exit(i32::from(!succeeded));
        }
        judged(workload, options, watcher, |judge| self.launch(workload.ranks(), judge))
    }

    /// As [`Job::run_workload`], but each rank is a thread of this process. The links are the same.
    pub fn run_workload_in_threads(
        &self,
        workload: &impl Workload,
        options: RunOptions,
        watcher: &mut impl Watcher,
    ) -> Result<RunReport, JobError> {
        let run_rank =
            |control| _ = rank::run_rank(self, workload, options.seed, &control, links::open(&control));
        judged(workload, options, watcher, |judge| self.launch_threads(workload.ranks(), judge, run_rank))
    }

    /// As [`Job::run_workload_in_threads`], on a link of the caller's own, which each rank makes with `open`.
    /// It carries every packet between two ranks, as the profile's link within a host; or, if the profile has
    /// `remote.offload`, as its link between hosts.
    pub fn run_workload_on<D: Device>(
        &self,
        open: impl Fn(Arc<dyn Directory>) -> Result<D, LinkError> + Sync,
        workload: &impl Workload,
        options: RunOptions,
    ) -> Result<RunReport, JobError> {
        let mut job = Job { bind: self.bind, max_time: self.max_time, ..Job::new(self.profile.clone()) };
        let is_remote = job.profile.remote.offload;
        job.profile.ranks_per_host = is_remote.into();
        let run_rank = |control: Arc<Control>| {
            let link = open(control.clone()).map(|link| Some(Guarded::new(link)));
            let links = link.map(|link| if is_remote { (None, link) } else { (link, None) });
            rank::run_rank(self, workload, options.seed, &control, links);
        };
        judged(workload, options, &mut (), |judge| job.launch_threads(workload.ranks(), judge, run_rank))
    }
}

fn judged<W: Watcher>(
    workload: &impl Workload,
    options: RunOptions,
    watcher: &mut W,
    launch: impl FnOnce(&mut Judge<'_, W>) -> Result<JobEnd, JobError>,
) -> Result<RunReport, JobError> {
    let mut judge = Judge::new(workload.ranks(), workload.properties(), options, watcher);
    let ending = launch(&mut judge)?;
    Ok(judge.conclude(ending))
}
