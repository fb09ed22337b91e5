//! A trace, made to happen again: exactly, under other protocols, or on real links.

use crate::explain::has_times;
use crate::report::{Figures, Report, Verdict, counted, matches_text};
use crate::{Case, InputError, Property, RunOptions, case::Loaded, schedule, watch::Watch};
use rendez_checker::check::Action;
use rendez_checker::sim::{self, Repeated};
use rendez_model::finding::render;
use rendez_model::{Outcome, Violation, Workload};
use rendez_traces::{Divergence, Echo, Ending, Fidelity, Origin, Steps, Survey, Trace, terminal};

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

impl Case {
    /// Repeats a trace exactly. If the case changes the profile, the trace's calls run under that, and the
    /// report compares the two runs. A replay that should be exact and is not is an error.
    pub fn replay(&self) -> Result<Report, InputError> {
        self.replay_with(&ReplayOptions::default())
    }

    /// As [`Case::replay`], on real links or with the recorded matches.
    pub fn replay_with(&self, options: &ReplayOptions) -> Result<Report, InputError> {
        let verbatim = self.with_calls(|calls| calls.fidelity = Fidelity::Verbatim).load("portable")?;
        let trace = verbatim.trace()?;
        match trace.steps() {
            _ if options.run.is_some() || self.changes_profile()? => self.compare(trace, options),
            Some(steps) => verbatim.repeat(trace, steps, &options.sim),
            None => self.reenact(&verbatim, options),
        }
    }

    /// Makes the calls in one simulated or real run. Without a profile, the nearest to the trace's is used.
    fn recite(&self, trace: &Trace, forced: bool, options: &ReplayOptions) -> Result<Report, InputError> {
        let forced = forced && trace.header().origin != Origin::Simgrid;
        let mut case =
            self.with_calls(|calls| calls.fidelity = if forced { Fidelity::Forced } else { Fidelity::Free });
        if trace.header().profile.is_none() && !case.names_profile() {
            case = case.profile(match &trace.header().carrier {
                _ if options.run.is_some() => "native",
                library if library.starts_with("Open MPI") => "openmpi-5-sm",
                library if library.starts_with("MPICH") => "mpich-ucx",
                _ => "native",
            });
        }
        // A trace ends by itself, however long it is.
        let max_events = options.sim.max_events.or(Some(u64::MAX));
        match options.run {
            Some(run) => case.run_with(run),
            None => case.sim_with(&sim::Options { runs: 1, max_events, ..options.sim.clone() }),
        }
    }

    fn compare(&self, trace: &Trace, options: &ReplayOptions) -> Result<Report, InputError> {
        // SimGrid keeps no run to compare with.
        let wants_totals = trace.header().origin != Origin::Simgrid;
        let mut case = self.clone();
        case.wants_totals = wants_totals;
        let mut report = case.recite(trace, options.force_matches, options)?;
        let recorded = wants_totals.then(|| Survey::of(trace, ())).transpose()?.map(|survey| survey.totals());
        if let Some((recorded, replayed)) = recorded.zip(report.totals) {
            let heading = options.run.map_or("simulated".into(), |run| format!("on {}", run.transport));
            let runs = [("recorded", recorded, has_times(trace)), (&*heading, replayed, true)];
            let (before, now) = (&trace.header().carrier, &report.profile);
            let from_send =
                if trace.header().origin.is_engine() { "" } else { "; a message waits from its send" };
            let title = format!("The same calls, from {before} to {now}{from_send}");
            report.text.before.push(format!("{title}\n{}", terminal::comparison(&runs)));
        }
        let (messages, matches) = delivered(&report);
        report.figures = Figures::Replay { exact: false, messages, matches, recorded };
        Ok(report)
    }

    /// A real run has no schedule to repeat. Its calls are made with their recorded matches and with every
    /// send buffered, which can do whatever the library did; the verdict is that of the recorded run.
    fn reenact(&self, case: &Loaded, options: &ReplayOptions) -> Result<Report, InputError> {
        let trace = case.trace()?;
        let generous = self.clone().profile("native").set("profile.buffering", "all");
        let generous = generous.set("properties.max_bypass", "none");
        let mut run = generous.recite(trace, true, options)?;
        let (messages, matches) = delivered(&run);
        let figures = Figures::Replay { exact: true, messages, matches: matches.clone(), recorded: None };
        if trace.header().origin == Origin::Simgrid {
            run.figures = figures;
            return Ok(run);
        }
        let mut report = Report { trace: run.trace.clone(), ..case.report(Verdict::Passed, figures) };
        report.text.before.extend(matches.as_ref().map(matches_text));
        case.report_recorded_run(&Survey::of(trace, ())?, &mut report)?;
        match run.verdict {
            // Only the recorded run can say whether ranks that were cut off were stuck.
            Verdict::Violated { property: Property::Deadlock, .. } if !trace.is_whole()? => {}
            Verdict::Violated { .. }
                if report.violated().is_none_or(|property| property == Property::Bypass) =>
            {
                let message =
                    format!("{} cannot be replayed as it was recorded; {}", trace.name(), run.verdict);
                let caveats = report.caveats.iter().map(|caveat| format!("\n  {caveat}")).collect::<String>();
                return Err(InputError::new(format!(
                    "{message}\n{}{caveats}",
                    render::notes(run.verdict.notes()).trim_end()
                )));
            }
            Verdict::Incomplete { .. } if report.verdict == Verdict::Passed => report.verdict = run.verdict,
            _ => {}
        }
        report.text.facts.push((
            "replayed",
            format!("{}, each to the receive that took it", counted(messages, "message")),
        ));
        Ok(report)
    }
}

/// A run's messages and matches.
fn delivered(report: &Report) -> (u64, Option<Outcome>) {
    match &report.figures {
        Figures::Sim { messages, matches, .. } | Figures::Run { messages, matches, .. } => {
            (*messages, matches.clone())
        }
        _ => unreachable!("calls are recited by a simulation or a run"),
    }
}

impl Loaded {
    /// Takes the trace's steps, and expects each of its records again.
    fn repeat(&self, trace: &Trace, steps: Steps, options: &sim::Options) -> Result<Report, InputError> {
        let (job, link, outcomes) = (&self.job, options.link.as_ref(), options.outcomes);
        let mut watch = Watch::default();
        watch.follow(self, trace.header().origin, true)?;
        watch.followers().echo = Some(Echo::new(trace));
        let mut damage = None;
        let mut moves =
            steps.map_while(|step| step.map_err(|error| damage = Some(error)).ok()).map(schedule::move_of);
        let run = sim::repeat(job, &self.setup(), link, outcomes, &mut moves, &mut watch);
        self.policy_result()?;
        drop(moves);
        let run = damage.map_or(run.map_err(|stop| self.program_error(&stop)), Err)?;
        let echo = watch.followers().echo.take().expect("it was set above");
        let violation = self.confirm(trace, &run, echo)?;

        let figures = Figures::Replay {
            exact: true,
            messages: run.messages,
            matches: run.outcome.clone(),
            recorded: None,
        };
        let mut report = self.report(Verdict::Passed, figures);
        report.text.before.extend(run.outcome.as_ref().map(matches_text));
        match &violation {
            Some(violation) => report.set_violation(job, violation),
            None if run.verdict == Some(sim::Verdict::Passed) && trace.ending().is_some() => {}
            None => {
                report.verdict = Verdict::Incomplete { message: "the trace ends before the job does".into() }
            }
        }
        self.report_origin(trace, &mut report);
        let ending = trace.ending().cloned().unwrap_or_default();
        let (steps, events) = (counted(run.steps, "step"), counted(run.events, "event"));
        report.text.facts.push(("replayed", format!("{steps}, {events}, all as recorded")));
        if let Some((from, steps)) = ending.loop_from.zip(ending.loop_steps) {
            report.text.facts.push((
                "loop",
                format!("{} that repeat for ever, after step {from}", counted(steps, "step")),
            ));
        }
        watch.conclude(self, Ending { violation, ..ending }, &mut report)?;
        Ok(report)
    }

    /// The replay's violation, or else where it first differs from the trace.
    fn confirm(&self, trace: &Trace, run: &Repeated, echo: Echo) -> Result<Option<Violation>, InputError> {
        let diverges = |step: u64, how: String| {
            InputError::new(format!("the replay of {} diverges at step {}\n  {how}", trace.name(), step + 1))
                .with_help("the engine has changed since the trace was made, or it used a policy or a link of its own")
        };
        let differs = |Divergence { step, rank, recorded, replayed }| {
            diverges(step, format!("in the trace, rank {rank} {recorded}\n  in the replay, it {replayed}"))
        };
        let found = match run.verdict.clone() {
            Some(sim::Verdict::Violated(violation)) => Some(violation),
            _ => None,
        };
        let Some(ending) = trace.ending() else {
            // Each stream was cut at a place of its own, so only a record that differs tells anything.
            return echo
                .difference()?
                .filter(|difference| !difference.is_at_end())
                .map_or(Ok(None), |it| Err(differs(it)));
        };
        echo.difference()?.map_or(Ok(()), |difference| Err(differs(difference)))?;
        if let Some(step) = &run.refused {
            let recorded = match step.action {
                Action::Advance => "returns from its call".into(),
                Action::Retry => "tries a link again".into(),
                Action::Deferred => "makes a match or buffers a send".into(),
                Action::Packet { from, .. } => format!("handles a packet from rank {from}"),
                Action::Finished { peer, .. } => format!("learns that a transfer with rank {peer} is over"),
                Action::Serve { from, .. } | Action::Offload { from, .. } => {
                    format!("has its link serve rank {from}")
                }
            };
            let (rank, replayed) = (step.rank, "cannot".into());
            return Err(differs(Divergence { step: run.steps, rank, recorded, replayed }));
        }
        echo.remainder()?.map_or(Ok(()), |difference| Err(differs(difference)))?;
        let recorded = ending.violation.as_ref().map(|violation| violation.property);
        match (found, recorded) {
            (Some(found), Some(property)) if found.property == property => Ok(Some(found)),
            // That a run goes on for ever, or differs from another, rests on states that are not in the trace.
            (None, Some(Property::Deadlock | Property::Livelock | Property::Starvation))
                if run.verdict.is_none() =>
            {
                Ok(ending.violation.clone())
            }
            (None, Some(Property::Race)) => Ok(ending.violation.clone()),
            // The run was stopped while a rank was waiting to try a link again.
            (Some(found), None) if found.property == Property::Deadlock => Ok(None),
            (None, None) => Ok(None),
            (found, _) if self.job.properties() != trace.header().properties => Ok(found),
            (found, recorded) => {
                let told =
                    |property: Option<Property>| property.map_or("nothing".into(), |it| it.to_string());
                let (before, now) = (told(recorded), told(found.map(|found| found.property)));
                Err(diverges(run.steps, format!("the recorded run violates {before}, and the replay {now}")))
            }
        }
    }
}
