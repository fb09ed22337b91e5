//! A case in the simulator.

use crate::report::{Figures, Report, Verdict, counted, matches_text};
use crate::{Case, InputError, watch::Watch};
use rendez_checker::check::Counterexample;
use rendez_checker::sim::{self, Options, Schedule, Shard, Spent};
use rendez_model::finding::render::{self, lines};
use rendez_model::{Workload, units::format_time};
use rendez_protocols::profile::Distance;
use rendez_traces::{Ending, Origin, terminal};

impl Case {
    /// Makes one run, timed by the profile's figures. The profile is `portable` unless one is named.
    pub fn sim(&self) -> Result<Report, InputError> {
        self.sim_with(&Options::default())
    }

    /// As [`Case::sim`], with another seed, a sweep of seeds, or budgets.
    pub fn sim_with(&self, options: &Options) -> Result<Report, InputError> {
        let options = &options.with_budget_started();
        if let Some(program) = self.program() {
            return program.sim(self, options);
        }
        let case = self.load("portable")?;
        let job = &case.job;
        // One run's times say nothing about a sweep, and an adversarial run has none.
        let timed = options.runs == 1 && options.schedule != Some(Schedule::Adversarial);
        let mut watch = Watch::new(job, timed && case.may_pick_senders());
        if options.runs == 1 {
            watch.follow(&case, Origin::Sim, !timed)?;
        }
        let run = sim::simulate(job, &case.setup(), options, &mut watch)
            .map_err(|stop| case.program_error(&stop))?;
        case.policy_result()?;
        let sim::SimResult { seed, schedule, runs, messages, events, virtual_ns, .. } = run;
        let (matches, spent) = (run.outcome.clone(), run.spent.clone());
        let figures = Figures::Sim { seed, schedule, runs, messages, events, virtual_ns, matches, spent };
        let mut report = case.report(Verdict::Passed, figures);
        match &run.verdict {
            sim::Verdict::Passed => {}
            sim::Verdict::Violated(violation) => report.set_violation(job, violation),
            sim::Verdict::Incomplete(limit) => {
                report.verdict = Verdict::Incomplete { message: limit.to_string() }
            }
        }
        if let Some(short) = &run.shrunk {
            report.set_violation(job, &short.violation);
            report.steps = lines(job, &short.story);
            let mut title = String::from("How it happens");
            if short.steps_after < short.steps_before {
                title += &format!(
                    ", cut down from {} to {}",
                    counted(short.steps_before, "step"),
                    short.steps_after
                );
            }
            report.text.after.push(render::story(&title, &report.steps));
        }
        report.text.before.extend(run.outcome.as_ref().map(matches_text));
        watch.report(job, &mut report);
        let violation =
            if let sim::Verdict::Violated(found) = &run.verdict { Some(found.clone()) } else { None };
        if let Some(sim::Shrunk { violation, story, schedule, .. }) = run.shrunk.clone() {
            let short = Counterexample { violation, story, repeats: Vec::new(), schedule };
            case.follow_counterexample(Origin::Sim, short, options.link.as_ref(), &mut report)?;
        } else {
            if options.runs > 1
                && runs > 0
                && watch.follow(&case, Origin::Sim, schedule == Schedule::Adversarial)?
            {
                let (schedule, shard) = (Some(schedule), Shard::WHOLE);
                // The sweep may have used up its time. A failure is written down all the same.
                let max_time = options.max_time.filter(|_| violation.is_none()).map(|time| time / 10);
                let budget = options
                    .budget
                    .clone()
                    .filter(|budget| violation.is_none() && budget.exhausted().is_none());
                let again = Options { seed, schedule, shard, runs: 1, max_time, budget, ..options.clone() };
                sim::simulate(job, &case.setup(), &again, &mut watch)
                    .map_err(|stop| case.program_error(&stop))?;
            }
            watch.conclude(&case, Ending { violation, ..Ending::default() }, &mut report)?;
            case.explain_simulated(&run, options, &mut report)?;
        }
        if !run.spent.is_empty() && timed {
            report.text.before.push(time_spent(job, &run.spent));
            report.set_shared_memory(job, run.shared_memory.clone());
        }
        report.set_untested(&run.vacuous);
        report.text.facts = facts(&run, options.runs > 1);
        case.add_caveats(&mut report)?;
        Ok(report)
    }
}

fn facts(run: &sim::SimResult, sweep: bool) -> Vec<(&'static str, String)> {
    let (messages, events) = (counted(run.messages, "message"), counted(run.events, "event"));
    let time = match run.schedule {
        Schedule::Adversarial => String::new(),
        _ => format!(", {} of virtual time", format_time(run.virtual_ns)),
    };
    let failed = matches!(run.verdict, sim::Verdict::Violated(_));
    let swept = counted(run.runs, "run") + if failed { ", up to the first that failed" } else { "" };
    vec![
        ("swept", if sweep { swept } else { String::new() }),
        ("run", format!("seed {}, {}: {messages}, {events}{time}", run.seed, run.schedule)),
    ]
}

/// A column of the table of where the time went.
type TimeColumn = (&'static str, fn(&Spent) -> u64);

const TIME_COLUMNS: [TimeColumn; 12] = [
    ("set-up", |spent| spent.setup_ns),
    ("compute", |spent| spent.compute_ns),
    ("calls", |spent| spent.calls_ns),
    ("copying", |spent| spent.copying_ns),
    ("poll own", |spent| spent.polling_ns[Distance::Own as usize]),
    ("poll local", |spent| spent.polling_ns[Distance::Local as usize]),
    ("poll remote", |spent| spent.polling_ns[Distance::Remote as usize]),
    ("poll events", |spent| spent.event_library_ns),
    ("register", |spent| spent.registration_ns),
    ("interrupts", |spent| spent.interrupts_ns),
    ("run queue", |spent| spent.run_queue_ns),
    ("waiting", |spent| spent.waiting_ns),
];

fn time_spent(job: &impl Workload, ranks: &[Spent]) -> String {
    let rows: Vec<_> = ranks.iter().map(|spent| TIME_COLUMNS.map(|(_, ns)| ns(spent))).collect();
    terminal::time_spent(job, TIME_COLUMNS.map(|(heading, _)| heading), &rows)
}
