//! A case on real links.

use crate::report::{Figures, Report, Verdict, counted, matches_text};
use crate::{Case, InputError, Property, watch::Watch};
use rendez_model::units::format_time;
use rendez_traces::{Ending, Origin};
use rendez_transports::{self as transports, Job, JobError, Transport};
use std::time::Duration;

/// The settings of [`Case::run_with`].
#[derive(Clone, Copy, Debug, Default)]
pub struct RunOptions {
    /// What carries the bytes.
    pub transport: Transport,
    /// Whether each rank is a process and not a thread. The processes are this program again, with the same
    /// arguments, and must reach the same call; so it suits a `main`, not a test.
    pub processes: bool,
    /// Decides the programs' `choose`.
    pub seed: u64,
    /// Whether to report which sources the receives matched.
    pub outcomes: bool,
    /// When to stop a job that is still running.
    pub max_time: Option<Duration>,
}

impl Case {
    /// Runs a thread for each rank, with real bytes on shared memory. The profile is `native` unless one is named.
    pub fn run(&self) -> Result<Report, InputError> {
        self.run_with(RunOptions::default())
    }

    /// As [`Case::run`], with processes, another transport or a budget.
    pub fn run_with(&self, options: RunOptions) -> Result<Report, InputError> {
        let case = self.load("native")?;
        let job = &case.job;
        let mut watch = Watch::new(job, true);
        if !options.processes || Job::reports_here() {
            watch.follow(&case, Origin::Run, false)?;
        }
        let launcher = Job {
            max_time: options.max_time,
            policy: self.policy.clone(),
            ..Job::new(case.profile.clone()).on(options.transport)
        };
        let asked =
            transports::RunOptions { outcome: options.outcomes, service: watch.is_on(), seed: options.seed };
        let run = match options.processes {
            true => launcher.run_workload(job, asked, &mut watch),
            false => launcher.run_workload_in_threads(job, asked, &mut watch),
        };
        let run = run.map_err(|error| match error {
            JobError::Program { stop, .. } => case.program_error(&stop),
            error => InputError::new(error.to_string()),
        })?;
        let (transport, messages) = (options.transport, run.messages);
        let mut report = case.report(
            Verdict::Passed,
            Figures::Run { transport, messages, elapsed_ns: run.elapsed_ns, matches: run.outcome.clone() },
        );
        match &run.verdict {
            transports::Verdict::Passed => {}
            transports::Verdict::Violated(violation) => report.set_violation(job, violation),
            transports::Verdict::Incomplete => {
                report.verdict =
                    Verdict::Incomplete { message: "the job had not ended at the time limit".into() };
            }
        }
        report.text.before.extend(run.outcome.as_ref().map(matches_text));
        watch.report(job, &mut report);
        report.set_shared_memory(job, run.shared_memory);
        let violation =
            if let transports::Verdict::Violated(found) = run.verdict { Some(found) } else { None };
        watch.conclude(&case, Ending { violation, ..Ending::default() }, &mut report)?;
        case.add_caveats(&mut report)?;
        report.set_untested(&run.vacuous);
        let time = format_time(run.elapsed_ns);
        report.text.facts.push(("run", format!("{} on {transport} in {time}", counted(messages, "message"))));
        if run.unchecked_ready_sends > 0 {
            report.unchecked.push(Property::Usage);
            let sends = counted(run.unchecked_ready_sends, "ready send");
            report.text.facts.push(("", format!("{sends}, whose receives may not have been posted")));
        }
        Ok(report)
    }
}
