//! A program on the engine: simulated, or searched under a real library's profile.

use super::check::portable_buffering;
use super::{Program, executed, show_output};
use crate::report::{Figures, Report, Verdict};
use crate::{Case, CheckOptions, Finding, InputError, Profile, Property, SimOptions};
use rendez_checker::sim::{Schedule, Shard};
use rendez_explore::{Compiled, EngineJob, EngineOptions, Freedom, Purpose, unusual_environments};

fn engine_options(profile: &Profile, purpose: Purpose) -> EngineOptions {
    let (portable, ranks_per_host) = (portable_buffering(profile).is_some(), profile.ranks_per_host);
    EngineOptions {
        purpose,
        portable,
        ranks_per_host,
        tag_max: Some(profile.tag_max),
        ..EngineOptions::default()
    }
}

/// A rank that cannot be followed ends a search as a mistake in a scenario does, but it is no bad input.
fn or_incomplete(
    result: Result<Report, InputError>,
    case: &Case,
    job: &EngineJob,
    figures: Figures,
) -> Result<Report, InputError> {
    match (result, job.failure()?) {
        (Err(_), Some(message)) => {
            Ok(case.load("portable")?.report(Verdict::Incomplete { message }, figures))
        }
        (result, _) => result,
    }
}

impl Program {
    pub(super) fn search_on_engine(
        &self,
        compiled: &Compiled,
        case: &Case,
        profile: &Profile,
        options: &CheckOptions,
    ) -> Result<Report, InputError> {
        let only_portable = [
            ("--max-cpu", self.max_cpu.is_some()),
            ("--max-departures", self.max_departures.is_some()),
            ("--keep-files", self.keep_files.is_some()),
        ];
        if let Some((option, _)) = only_portable.into_iter().find(|&(_, is_given)| is_given) {
            return Err(InputError::new(format!("{option} goes only with the search of a program under `portable`"))
                .with_help("another profile, a fairness property, --no-reduce, --doubt-engine, --coverage and --packets search the engine"));
        }
        // This search cannot be divided. Each shard makes all of it, so that their merge is still right.
        let options = &CheckOptions { shard: Shard::WHOLE, ..options.clone() };
        if self.ranks > rendez_checker::check::RANKS_MAX {
            return case.without_program().check_with(options);
        }
        // The program is under test, so the engine is trusted from the start unless the caller doubts it.
        // One rank's code runs in one process, so more threads would only wait for it.
        // A modular proof might give that code replies that no run does.
        let trust_after = options.trust_after.and(Some(0));
        let options = CheckOptions { trust_after, modular_after: None, threads: 1, ..options.clone() };
        let search = |settings: EngineOptions| {
            let job = compiled.for_engine(settings, self.is_hidden(compiled));
            let (case, (states, transitions, outcomes, outcomes_complete, unreached, coverage)) =
                (case.with_job(job.clone()), Default::default());
            let figures =
                Figures::Check { states, transitions, outcomes, outcomes_complete, unreached, coverage };
            let mut report = or_incomplete(case.check_with(&options), &case, &job, figures)?;
            self.conclude(&job, &mut report);
            Ok::<_, InputError>((job, report))
        };
        let mut settings = EngineOptions {
            stops_at_violations: true,
            merges: options.reduce,
            ..engine_options(profile, Purpose::Search)
        };
        let (mut job, mut report) = search(settings)?;
        if report.violated().is_none() && job.reuses_space() {
            settings.limits_space = true;
            (job, report) = search(settings)?;
        }
        let (observed, statistics) = (job.observed(), job.statistics());
        // On the engine, a rank that its watchdog stops could not be told from one that fails.
        let (varied, course) =
            (observed - Freedom::LongTimers.into() - Freedom::ThreadOrder.into(), job.course());
        let (mut searched, mut clocks_steer) = (Vec::new(), false);
        while report.verdict == Verdict::Holds
            && let Some(environment) =
                unusual_environments(varied, self.ranks, settings.portable, clocks_steer)
                    .into_iter()
                    .find(|environment| !searched.contains(environment))
        {
            let (other_job, mut other) = search(EngineOptions { environment, ..settings })?;
            clocks_steer |= course.is_steered_by_clocks(other_job.course(), varied);
            searched.push(environment);
            if other.verdict != Verdict::Holds {
                let unusual = environment.unusual().filter(|&freedom| observed.contains(freedom.into()));
                other
                    .caveats
                    .extend(unusual.map(|freedom| format!("in this run {}", environment.describe(freedom))));
                (job, report) = (other_job, other);
            }
        }
        if let (Verdict::Incomplete { .. }, Figures::Check { outcomes_complete: Some(complete), .. }) =
            (&report.verdict, &mut report.figures)
        {
            *complete = false;
        }
        if report.violated().is_some() {
            show_output(&job.output(), &mut report);
        }
        self.name_assumptions(
            &job,
            observed,
            statistics,
            |freedom| varied.contains(freedom.into()) && (settings.portable || !freedom.belongs_to_mpi()),
            &mut report,
        );
        report.text.facts.push(executed(statistics));
        Ok(report)
    }

    pub(crate) fn sim(&self, case: &Case, options: &SimOptions) -> Result<Report, InputError> {
        self.report_by(options.budget.as_ref(), |compiled| {
            let profile = case.with_job(compiled.places()).load("portable")?.profile;
            let simulate = |purpose| {
                let settings = EngineOptions {
                    limits_space: true,
                    compute_scale: self.compute_scale,
                    stops_at_violations: options.runs > 1,
                    ..engine_options(&profile, purpose)
                };
                let job = compiled.for_engine(settings, self.is_hidden(compiled));
                let (case, seed, schedule) =
                    (case.with_job(job.clone()), options.seed, options.schedule.unwrap_or(Schedule::Timed));
                let (runs, messages, events, virtual_ns, matches, spent) = Default::default();
                let figures =
                    Figures::Sim { seed, schedule, runs, messages, events, virtual_ns, matches, spent };
                let report = or_incomplete(
                    case.sim_with(&SimOptions { threads: 1, ..options.clone() }),
                    &case,
                    &job,
                    figures,
                )?;
                Ok::<_, InputError>((job, report))
            };
            let remembers = options.runs > 1 && self.keep_files.is_none() && self.compute_scale.is_none();
            let (mut job, mut report) =
                simulate(if remembers { Purpose::Sweep } else { Purpose::SingleRuns })?;
            if job.shares_files() {
                (job, report) = simulate(Purpose::SingleRuns)?;
            }
            self.conclude(&job, &mut report);
            if report.violated().is_some() || options.runs == 1 {
                show_output(&job.output(), &mut report);
            }
            // The simulator keeps the clocks itself.
            self.name_assumptions(
                &job,
                job.observed() - Freedom::Clocks.into(),
                job.statistics(),
                |_| false,
                &mut report,
            );
            self.keep_files.iter().try_for_each(|folder| job.keep_files(folder))?;
            Ok(report)
        })
    }

    /// Adds what the ranks have found by themselves, and what was assumed of polling loops.
    fn conclude(&self, job: &EngineJob, report: &mut Report) {
        let loops = job.counting_loops();
        // A deadlock or a livelock rests on a loop's never ending, and `holds` on its rounds being all alike.
        let doubtful =
            loops.iter().filter(|_| self.options.max_polls.is_none()).find(|polling| match report.verdict {
                Verdict::Violated { property: Property::Deadlock | Property::Livelock, .. } => {
                    !polling.is_endless
                }
                ref verdict => *verdict == Verdict::Holds,
            });
        match doubtful {
            Some(polling) => {
                (report.verdict, report.steps, report.repeats) =
                    (Verdict::Incomplete { message: polling.doubt.clone() }, Vec::new(), Vec::new());
                report.text.after.clear();
                report.transcript = None;
            }
            None => self.name_counting_loops(job, loops.iter().map(|polling| polling.site), report),
        }
        // The engine knows only the place at which a rank stopped, and not all that the rank knew.
        if let Some(whole) = job.stopped_at().filter(|it| {
            Finding::of(job, it).message == report.findings().first().map_or("", |it| &it.message)
        }) {
            report.set_violation(job, &whole);
        }
        report.add_findings(|report| self.set_findings(job, job.found(), report), &self.suppressions);
    }
}
