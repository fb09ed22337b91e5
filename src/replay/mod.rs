//! `replay`: makes a trace's run happen again.
//!
//! There are three kinds of replay. `steps` takes the engine through the recorded steps. `calls` makes the recorded
//! calls with their recorded matches, for a trace that has no steps or whose steps no longer fit the engine.
//! `comparison` makes the calls under other protocols or on real links, and sets the two runs side by side.

mod calls;
mod comparison;
mod steps;

use crate::report::{Figures, Report};
use crate::transcript::ASKED_STEPS_MAX;
use crate::{Case, InputError, RunOptions, schedule};
use rendez_checker::check::{self, MoveSequence};
use rendez_checker::sim;
use rendez_model::Outcome;
use rendez_model::finding::Transcript;
use rendez_traces::{Fidelity, Origin, Trace};
use serde::Serialize;
use steps::StepReplay;

/// The settings of [`Case::replay_with`].
#[derive(Clone, Debug, Default)]
pub struct ReplayOptions {
    /// For a replay on real links. Otherwise it is simulated.
    pub run: Option<RunOptions>,
    /// For a simulated replay; only one run is made.
    pub sim: sim::Options,
    /// Whether each wildcard takes the message that it took in the trace, even under other protocols.
    pub force_matches: bool,
}

/// How a trace was replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ReplayKind {
    /// The engine took the recorded steps, and gave every recorded event and packet again.
    Steps,
    /// The recorded calls were made with their recorded matches. The verdict is that of the recorded run.
    Calls,
    /// The recorded calls were made under other protocols or on real links. The verdict is that of the new run.
    Comparison,
}

impl Case {
    /// Repeats a trace's steps, or its calls with their recorded matches if it has no steps that fit this engine.
    /// If the case changes the profile, the calls run under that, and the report compares the two runs.
    pub fn replay(&self) -> Result<Report, InputError> {
        self.replay_with(&ReplayOptions::default())
    }

    /// As [`Case::replay`], on real links or with the recorded matches.
    pub fn replay_with(&self, options: &ReplayOptions) -> Result<Report, InputError> {
        let verbatim = self.with_calls(|calls| calls.fidelity = Fidelity::Verbatim).load("portable")?;
        let trace = verbatim.trace()?;
        if options.run.is_some() || self.changes_profile()? {
            return self.compare_with_recorded(trace, options);
        }
        match trace.steps().map(|steps| verbatim.replay_steps(steps, &options.sim)).transpose()? {
            Some(StepReplay::AsRecorded(report)) => Ok(*report),
            Some(StepReplay::Diverged(divergence)) => verbatim.replay_calls(Some(divergence), &options.sim),
            None => verbatim.replay_calls(None, &options.sim),
        }
    }

    /// What the engine does in each step of the case's trace. There is nothing if the trace has no steps, if it has too
    /// many, or if they do not give its records again with the protocols that this program has.
    pub fn transcript_of_trace(&self) -> Option<Transcript> {
        let steps = self.calls()?.trace.steps()?.take(ASKED_STEPS_MAX + 1);
        let prefix: Vec<_> = steps.map(|step| step.ok().map(schedule::move_of)).collect::<Option<_>>()?;
        if prefix.len() > ASKED_STEPS_MAX || self.calls()?.trace.header().ranks > check::RANKS_MAX {
            return None;
        }
        let verbatim = self.with_calls(|calls| calls.fidelity = Fidelity::Verbatim).load("portable").ok()?;
        let replay = verbatim.replay_steps(verbatim.trace().ok()?.steps()?, &sim::Options::default());
        let StepReplay::AsRecorded(_) = replay.ok()? else { return None };
        let run = MoveSequence { prefix, cycle: Vec::new() };
        check::transcript(&verbatim.job, &verbatim.setup(), None, &run, ASKED_STEPS_MAX).ok()
    }

    /// The same case, under the profile that is nearest to a recording's library unless it has one.
    pub(crate) fn with_nearest_profile(self, trace: &Trace) -> Case {
        match &trace.header().carrier {
            _ if trace.header().profile.is_some() || self.names_profile() => self,
            library if library.starts_with("Open MPI") => self.profile("openmpi-5-sm"),
            library if library.starts_with("MPICH") => self.profile("mpich-ucx"),
            _ => self.profile("native"),
        }
    }

    /// Makes the calls in one simulated or real run. Without a profile, the nearest to the trace's is used.
    pub(crate) fn make_calls(
        &self,
        trace: &Trace,
        forced: bool,
        options: &ReplayOptions,
    ) -> Result<Report, InputError> {
        let forced = forced && trace.header().origin != Origin::Simgrid;
        let mut case =
            self.with_calls(|calls| calls.fidelity = if forced { Fidelity::Forced } else { Fidelity::Free });
        if options.run.is_some() && trace.header().profile.is_none() && !case.names_profile() {
            case = case.profile("native");
        }
        let case = case.with_nearest_profile(trace);
        // A trace ends by itself, however long it is.
        let max_events = options.sim.max_events.or(Some(u64::MAX));
        match options.run {
            Some(run) => case.run_with(run),
            None => case.sim_with(&sim::Options { runs: 1, max_events, ..options.sim.clone() }),
        }
    }
}

/// How many messages a simulated or real run sent, and its matches if they were asked for.
fn messages_and_matches(report: &Report) -> (u64, Option<Outcome>) {
    match &report.figures {
        Figures::Sim { messages, matches, .. } | Figures::Run { messages, matches, .. } => {
            (*messages, matches.clone())
        }
        _ => unreachable!("a trace's calls are made by a simulation or a run"),
    }
}
