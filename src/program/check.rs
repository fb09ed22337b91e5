//! The search of a program against every MPI.

use super::{Program, earlier_calls, executed, show_output};
use crate::case::Loaded;
use crate::check::outcomes_text;
use crate::report::{Figures, Report, Verdict, counted};
use crate::{Branching, Case, CheckOptions, Coverage, InputError, Profile};
use rendez_explore::{Allowance, Buffering, Compiled, Exploration, Found, Rerun, SearchOptions};
use rendez_model::finding::Kind;
use rendez_model::{Properties, Workload};
use rendez_protocols::profile;
use rendez_traces::{Ending, Origin, Record, Tracer};

/// How standard sends are buffered, if that is the only way in which a profile's behaviour differs from `portable`'s.
pub(super) fn portable_buffering(profile: &Profile) -> Option<Buffering> {
    let buffering = match profile.buffering {
        profile::Buffering::Any => Buffering::Any,
        profile::Buffering::None => Buffering::None,
        profile::Buffering::All => Buffering::All,
        profile::Buffering::Eager => return None,
    };
    let portable = Profile::builtin("portable").expect("it is built in");
    (*profile == Profile { buffering: profile.buffering, name: profile.name.clone(), ..portable })
        .then_some(buffering)
}

impl Program {
    pub(crate) fn check(&self, case: &Case, options: &CheckOptions) -> Result<Report, InputError> {
        self.report_by(options.budget.as_ref(), |compiled| {
            let loaded = case.with_job(compiled.places()).load("portable")?;
            let Properties { max_bypass, starvation_free, .. } = loaded.job.properties();
            // Fairness counts from a packet's arrival, and the rest of these ask about the engine itself.
            let needs_engine = max_bypass.is_some()
                || starvation_free
                || case.policy.is_some()
                || options.link.is_some()
                || options.coverage
                || case.shows_packets
                || options.trust_after.is_none()
                || !(options.reduce && self.options.merge);
            match portable_buffering(&loaded.profile).filter(|_| !needs_engine) {
                Some(buffering) => self.search(compiled, loaded, buffering, options),
                None => self.search_on_engine(compiled, case, &loaded.profile, options),
            }
        })
    }

    fn search(
        &self,
        compiled: &Compiled,
        mut loaded: Loaded,
        buffering: Buffering,
        options: &CheckOptions,
    ) -> Result<Report, InputError> {
        let deterministic = loaded.job.properties().deterministic;
        let settings = SearchOptions {
            buffering,
            keeps_outcomes: options.outcomes || deterministic,
            deterministic,
            allowance: Allowance {
                max_time: options.max_time,
                has_max_memory: options.max_memory.is_some(),
                max_cpu: self.max_cpu,
                max_states: options.max_states,
                max_departures: self.max_departures,
            },
            shard: options.shard,
            threads: match options.threads {
                0 => std::thread::available_parallelism().map_or(1, usize::from),
                threads => threads,
            },
            wants_events: loaded.case.trace_to.is_some(),
            keep_files: self.keep_files.clone(),
            progress: options.progress.clone(),
        };
        let is_hidden = self.is_hidden(compiled);
        let exploration = compiled.search(&settings, &is_hidden)?;
        let mut report = report_of(&exploration, &loaded, options.outcomes);
        let Exploration { found, observed, statistics, counting_loops, reported, .. } = exploration;
        let first = found.iter().find(|it| !it.is_warning && !is_hidden(&it.violation)).cloned();
        self.set_findings(&compiled.places(), found, &mut report);
        self.name_assumptions(&compiled.places(), observed, statistics, |_| true, &mut report);
        self.name_counting_loops(&compiled.places(), counting_loops, &mut report);
        if let Some((first, run)) = first.zip(reported) {
            show_output(&run.output, &mut report);
            if run.has_arrived {
                if let Kind::Deadlock { ranks, .. } = &*first.violation.kind {
                    let line_of = |site| loaded.job.locate(site).file_and_line();
                    report.text.after.extend(earlier_calls::text(&run.events, ranks, line_of));
                }
                loaded.case.environment = Some(run.environment);
                report.trace = write_trace(&loaded, first, run)?;
            } else {
                report
                    .caveats
                    .push("the run of the first violation could not be made again to its end".into());
            }
        }
        Ok(report)
    }
}

/// The report of a search, but for its findings.
fn report_of(exploration: &Exploration, loaded: &Loaded, lists_outcomes: bool) -> Report {
    let Exploration {
        ref incomplete,
        departures,
        runs,
        states,
        transitions,
        calls,
        ref branching,
        ref outcomes,
        ..
    } = *exploration;
    let branching = branching.iter().map(|it| Branching {
        at: loaded.job.locate(it.site),
        choices: it.choices,
        alternatives: it.alternatives,
    });
    let mut coverage = Coverage { runs, calls, departures, branching: Vec::new() };
    coverage.add_branching(branching);
    let figures = Figures::Check {
        states,
        transitions,
        outcomes: lists_outcomes.then(|| outcomes.clone()),
        outcomes_complete: lists_outcomes.then_some(incomplete.is_none()),
        unreached: Vec::new(),
        coverage: Some(coverage),
    };
    let mut report = loaded.report(
        incomplete.clone().map_or(Verdict::Holds, |message| Verdict::Incomplete { message }),
        figures,
    );
    report.text.before.extend(lists_outcomes.then(|| outcomes_text(outcomes, incomplete.is_none())));
    let searched =
        [(runs, "run"), (states, "stored state"), (calls, "call")].map(|(count, noun)| counted(count, noun));
    report.text.facts.extend([("searched", searched.join(", ")), executed(exploration.statistics)]);
    report
}

/// Writes a run to the case's trace, if it has one, and returns the file's name.
fn write_trace(loaded: &Loaded, found: Found, run: Rerun) -> Result<Option<String>, InputError> {
    let Some(path) = &loaded.case.trace_to else { return Ok(None) };
    let mut tracer = Tracer::create(path, &loaded.job, loaded.header(Origin::Check, true))?;
    (0..).zip(&run.events).for_each(|(step, (rank, event))| tracer.record(*rank, step, &Record::of(event)));
    tracer.finish(Ending { violation: Some(found.violation), story: found.story, ..Ending::default() })?;
    Ok(Some(path.display().to_string()))
}
