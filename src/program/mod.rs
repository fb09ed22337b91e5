//! A compiled MPI program as a case: checked, simulated, or taken through a trace.

mod check;
mod earlier_calls;
mod engine;
mod replay;

use crate::findings::Found;
use crate::mpi::Executable;
use crate::report::{Printed, Report, Verdict, counted};
use crate::{InputError, Property, Rank, Suppressions};
use rendez_checker::budget::Budget;
use rendez_explore::{Compiled, EngineJob, Freedom, Observed, Options, Statistics};
use rendez_model::finding::{Kind, StopReason};
use rendez_model::{Site, Violation, Workload};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// The most lines of output that the text shows of a failing run; JSON has them all.
const LINES_SHOWN_MAX: usize = 40;

/// The most calls that one assumption names.
const CALLS_NAMED_MAX: usize = 6;

/// The most ranks. Each is a process.
const RANKS_MAX: u32 = 4096;

/// An executable that is linked to an MPI library whose ABI Rendez has, and how to run it. `docs/programs.md` says what
/// is explored. It is run many times, but changes none of the user's files.
#[derive(Clone, Debug)]
pub struct Program {
    /// The executable, or a name to look for in `PATH`.
    pub path: OsString,
    /// Its arguments.
    pub args: Vec<OsString>,
    /// The file that rank 0 reads as its standard input, which is otherwise empty.
    pub input: Option<PathBuf>,
    /// How many ranks there are.
    pub ranks: u32,
    /// Whether to leave out the warnings about handles that are never freed.
    pub allow_unfreed: bool,
    /// The findings to hide.
    pub suppressions: Suppressions,
    /// A folder for the files that the reported run writes.
    pub keep_files: Option<PathBuf>,
    /// For a search, the most processor time of the checker and the ranks together.
    pub max_cpu: Option<Duration>,
    /// For a search, the most departures from the natural schedule in one run.
    pub max_departures: Option<u32>,
    /// For a simulation: computing takes so many times the processor time that it really took, and otherwise none.
    pub compute_scale: Option<f64>,
    /// How far its ranks are followed.
    pub options: Options,
}

impl Program {
    /// A job of so many ranks.
    pub fn new(
        ranks: u32,
        path: impl Into<OsString>,
        args: impl IntoIterator<Item: Into<OsString>>,
    ) -> Program {
        Program {
            path: path.into(),
            args: args.into_iter().map(Into::into).collect(),
            input: None,
            ranks,
            allow_unfreed: false,
            suppressions: Suppressions::default(),
            keep_files: None,
            max_cpu: None,
            max_departures: None,
            compute_scale: None,
            options: Options::default(),
        }
    }

    /// Readies the program, and gives it to `work`.
    fn with_compiled<T>(
        &self,
        budget: Option<&Budget>,
        work: impl FnOnce(&Compiled) -> Result<T, InputError>,
    ) -> Result<T, InputError> {
        if self.ranks > RANKS_MAX {
            return Err(InputError::new(format!(
                "a program is checked or simulated on at most {RANKS_MAX} ranks"
            )));
        }
        let mut executable = Executable::prepare(&self.path, &self.args)?.with_agent()?;
        if let Some(input) = &self.input {
            executable = executable.with_input(input)?;
        }
        let (is_static, options) = (
            executable.is_static,
            Options { budget: budget.cloned().unwrap_or_default(), ..self.options.clone() },
        );
        work(&Compiled::new(Arc::new(move || Ok(executable.command())), self.ranks, options)?).map_err(
            |error| match is_static {
                true => {
                    error.with_help("it is linked statically; link it dynamically, by `rendez cc` or `mpicc`")
                }
                false => error,
            },
        )
    }

    /// Makes a report of the program. Its threads run freely, unless that shows that they must be scheduled.
    fn report_by(
        &self,
        budget: Option<&Budget>,
        work: impl Fn(&Compiled) -> Result<Report, InputError>,
    ) -> Result<Report, InputError> {
        let (report, needs_scheduling) = self.with_compiled(budget, |compiled| {
            let report = work(compiled)?;
            let hangs = report
                .findings()
                .iter()
                .any(|it| matches!(it.property, Property::Deadlock | Property::Livelock));
            Ok((report, compiled.needs_scheduling(hangs)))
        })?;
        if !needs_scheduling {
            return Ok(report);
        }
        // It is the trace of a run that cannot happen.
        report.trace.iter().for_each(|path| _ = std::fs::remove_file(path));
        let options = Options { schedules_threads: true, ..self.options.clone() };
        Program { options, ..self.clone() }.report_by(budget, work)
    }

    /// Says whether the user has suppressed a violation.
    fn is_hidden(&self, compiled: &Compiled) -> impl Fn(&Violation) -> bool + Send + Sync + use<> {
        let (places, suppressions) = (compiled.places(), self.suppressions.clone());
        move |violation| suppressions.hides(&places, violation)
    }

    fn set_findings(&self, job: &EngineJob, found: Vec<rendez_explore::Found>, report: &mut Report) {
        let is_allowed = |it: &rendez_explore::Found| {
            self.allow_unfreed
                && matches!(*it.violation.kind, Kind::Stopped { reason: StopReason::Unfreed(_), .. })
        };
        let found = found.into_iter().filter(|it| !is_allowed(it)).map(
            |rendez_explore::Found { violation, is_warning, story }| Found {
                violation,
                is_warning,
                story,
                repeats: Vec::new(),
                repeat_flags: Vec::new(),
            },
        );
        report.set_findings(job, &found.collect::<Vec<_>>(), &self.suppressions);
    }

    /// Names what the verdict takes as fixed. `is_varied` says whether a freedom was tried in each of its variants.
    /// What is neither varied nor fixed leaves a search incomplete.
    fn name_assumptions(
        &self,
        job: &EngineJob,
        observed: Observed,
        statistics: Statistics,
        is_varied: impl Fn(Freedom) -> bool,
        report: &mut Report,
    ) {
        for freedom in Freedom::ALL.into_iter().filter(|&freedom| observed.contains(freedom.into())) {
            report.assume(freedom.assumption(is_varied(freedom)).into());
        }
        observed.assumptions().for_each(|text| report.assume(text.into()));
        if observed.contains(Observed::REAL_TIMER) && report.verdict == Verdict::Holds {
            let message = "a rank sets a timer of timerfd_create, which runs in real time and so is not explored; \
                           those of timer_create and setitimer are";
            report.verdict = Verdict::Incomplete { message: message.into() };
        }
        name_unprotected_calls(job, report);
        if statistics.bytes_differed {
            report.assume("ranks send the bytes that they sent at first, though these differed when they were run again".into());
        }
        for escape in &self.options.allow {
            report.assume(format!("what the ranks do with {escape} is the same in every run"));
        }
    }

    fn name_counting_loops(
        &self,
        job: &EngineJob,
        sites: impl IntoIterator<Item = Site>,
        report: &mut Report,
    ) {
        for site in sites {
            let after = self
                .options
                .max_polls
                .map_or("a few rounds".into(), |rounds| counted(rounds.into(), "failed round"));
            report.assume(format!(
                "the polling loop at {} repeats itself after {after}",
                job.locate(site).file_and_line()
            ));
        }
    }
}

fn name_unprotected_calls(job: &EngineJob, report: &mut Report) {
    let in_short = |place: String| place.rsplit('/').next().map(String::from);
    let places = job.unprotected_calls().into_iter().map(|site| job.locate(site).file_and_line());
    let places: BTreeSet<String> = places.filter_map(in_short).collect();
    let mut named: Vec<String> = places.iter().take(CALLS_NAMED_MAX).cloned().collect();
    if let Some(more @ 1..) = places.len().checked_sub(CALLS_NAMED_MAX) {
        named.push(format!("and {more} more"));
    }
    if !named.is_empty() {
        report.assume(format!(
            "the program leaves alone the pending buffers that could not be watched throughout: those of {} \
             (a changed value is found all the same)",
            named.join(", ")
        ));
    }
}

fn executed(statistics: Statistics) -> (&'static str, String) {
    let [steps, states] =
        [(statistics.steps, "step"), (statistics.states, "state")].map(|(count, noun)| counted(count, noun));
    ("executed", format!("{steps} of the real code, to {states} of single ranks"))
}

fn show_output(output: &[(Rank, Vec<u8>)], report: &mut Report) {
    let printed = |same: &[(Rank, Vec<u8>)]| {
        let bytes: Vec<u8> = same.iter().flat_map(|(_, bytes)| bytes).copied().collect();
        Printed { rank: same[0].0, text: String::from_utf8_lossy(&bytes).into_owned() }
    };
    report.output = output.chunk_by(|a, b| a.0 == b.0).map(printed).collect();
    let mut lines: Vec<String> = (report.output.iter())
        .flat_map(|Printed { rank, text }| text.lines().map(move |line| format!("  rank {rank} | {line}\n")))
        .collect();
    if let (Some(cut @ 1..), Some(_)) = (lines.len().checked_sub(LINES_SHOWN_MAX), report.violated()) {
        lines.splice(..cut, [format!("  … {}; --json has them all\n", counted(cut as u64, "earlier line"))]);
    }
    if !lines.is_empty() {
        report.text.before.insert(0, format!("Output of this run\n{}", lines.concat()));
    }
}
