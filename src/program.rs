//! A compiled MPI program as a case: checked, simulated, or taken through a trace.

use crate::mpi::Executable;
use crate::report::{Figures, Printed, Report, Verdict, counted};
use crate::{Case, CheckOptions, InputError, Property, ReplayOptions, SimOptions};
use rendez_checker::budget::Budget;
use rendez_checker::sim::Schedule;
use rendez_explore::{AssumedLoop, Compiled, ExtraChecks, Launcher, Options, PollingOutcome, Purpose};
use rendez_model::finding::Kind;
use rendez_model::{Comm, Event, Operation, Stop, Workload};
use rendez_traces::{Origin, Record, Trace};
use std::ffi::OsString;
use std::sync::Arc;

/// The most lines of output that the text shows of a failing run; JSON has them all.
const LINES_SHOWN_MAX: usize = 40;

/// The most ranks. Each is two processes.
const RANKS_MAX: u32 = 4096;

/// An executable that is linked to Rendez's or MPICH's library, and how to run it. `docs/programs.md` says what
/// is explored. It is run many times, side effects included.
#[derive(Clone, Debug)]
pub struct Program {
    /// The executable, or a name to look for in `PATH`.
    pub path: OsString,
    /// Its arguments.
    pub args: Vec<OsString>,
    /// How many ranks there are.
    pub ranks: u32,
    /// Whether it may leave communicators, groups, datatypes, operations and inactive requests unfreed.
    pub allow_unfreed: bool,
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
        let (path, args) = (path.into(), args.into_iter().map(Into::into).collect());
        Program { path, args, ranks, allow_unfreed: false, options: Options::default() }
    }

    fn start(&self, purpose: Purpose, budget: Option<Budget>) -> Result<Compiled, InputError> {
        if self.ranks > RANKS_MAX {
            return Err(InputError::new(format!(
                "a program is checked or simulated on at most {RANKS_MAX} ranks"
            )));
        }
        let executable = Executable::prepare(&self.path, &self.args)?;
        let is_static = executable.is_static;
        let launcher: Launcher = Arc::new(move || Ok(executable.command()));
        let options = Options { budget: budget.unwrap_or_default(), ..self.options.clone() };
        Compiled::start(&launcher, self.ranks, purpose, &options).map_err(|error| match is_static {
            true => error
                .with_help("it is linked statically; link it dynamically, by `rendez cc` or MPICH's `mpicc`"),
            false => error,
        })
    }

    pub(crate) fn check(&self, case: &Case, options: &CheckOptions) -> Result<Report, InputError> {
        let program = Program {
            options: Options { merge: self.options.merge && options.reduce, ..self.options.clone() },
            ..self.clone()
        };
        if (rendez_checker::check::RANKS_MAX + 1..=RANKS_MAX).contains(&self.ranks) {
            return case.without_program().check_with(options);
        }
        let mut job = match program.start(Purpose::Search, options.budget.clone()) {
            Err(_) if is_exhausted(options.budget.as_ref()) => {
                return case.without_program().check_with(options);
            }
            started => started?,
        };
        // The program is under test, so the engine is trusted from the start unless the caller doubts it.
        // One rank's code runs in one process, so more threads would only wait for it.
        let options =
            CheckOptions { trust_after: options.trust_after.and(Some(0)), threads: 1, ..options.clone() };
        let search = |job: &Compiled| {
            let case = case.with_job(job.clone());
            let figures = Figures::Check {
                states: 0,
                transitions: 0,
                outcomes: None,
                outcomes_complete: None,
                unreached: Vec::new(),
                coverage: None,
            };
            or_incomplete(case.check_with(&options), &case, job, figures)
        };
        let mut report = search(&job)?;
        if report.violated().is_none() && job.relevant().space {
            job.checks.space = true;
            report = search(&job)?;
        }
        let relevant = job.relevant();
        let checks = ExtraChecks { unfreed: relevant.unfreed && !self.allow_unfreed, ..relevant };
        if report.verdict == Verdict::Holds && checks != job.checks {
            job.checks = checks;
            report = search(&job)?;
        }
        if report.verdict == Verdict::Holds
            && let Err(stop) = job.confirm()
        {
            report.verdict = incomplete(&job, &stop);
        }
        self.qualify(&job, &mut report);
        if let (Verdict::Incomplete { .. }, Figures::Check { outcomes_complete: Some(complete), .. }) =
            (&report.verdict, &mut report.figures)
        {
            *complete = false;
        }
        if report.violated().is_some() {
            show_output(&job, &mut report);
        }
        let effort = job.statistics();
        let [steps, states] =
            [(effort.steps, "step"), (effort.states, "state")].map(|(n, noun)| counted(n, noun));
        report
            .text
            .facts
            .push(("executed", format!("{steps} of the real code, to {states} of single ranks")));
        Ok(report)
    }

    pub(crate) fn sim(&self, case: &Case, options: &SimOptions) -> Result<Report, InputError> {
        let mut job = match self.start(Purpose::Simulation, options.budget.clone()) {
            Err(_) if is_exhausted(options.budget.as_ref()) => {
                return case.without_program().sim_with(options);
            }
            started => started?,
        };
        job.checks = ExtraChecks { unfreed: !self.allow_unfreed, space: true };
        let case = case.with_job(job.clone());
        let (seed, schedule) = (options.seed, options.schedule.unwrap_or(Schedule::Timed));
        let (runs, messages, events, virtual_ns, matches, spent) = Default::default();
        let figures = Figures::Sim { seed, schedule, runs, messages, events, virtual_ns, matches, spent };
        let result = case.sim_with(&SimOptions { threads: 1, ..options.clone() });
        let mut report = or_incomplete(result, &case, &job, figures)?;
        self.qualify(&job, &mut report);
        if report.violated().is_some() || options.runs == 1 {
            show_output(&job, &mut report);
        }
        Ok(report)
    }

    /// Says what was assumed of polling loops. A verdict that could rest on it needs the user's word.
    fn qualify(&self, job: &Compiled, report: &mut Report) {
        let assumed = job.assumed();
        let doubt = |polling: &AssumedLoop| {
            let (rank, rounds, place) =
                (polling.rank, polling.rounds, job.locate(polling.site).file_and_line());
            // A deadlock rests on the loop's never ending, and `holds` on its rounds being all alike.
            let persistence = match report.verdict {
                _ if self.options.max_polls.is_some() => return None,
                Verdict::Violated { property: Property::Deadlock, .. } if !polling.timed => {
                    job.polling_outcome(polling)
                }
                Verdict::Violated { property: Property::Deadlock, .. } | Verdict::Holds => {
                    PollingOutcome::Unknown
                }
                _ => return None,
            };
            match persistence {
                PollingOutcome::Endless => None,
                PollingOutcome::GivesUp(polls) => Some(format!(
                    "rank {rank} gives up the polling loop at {place} only after some {polls} polls; to follow it \
                     so far, add --max-polls {}",
                    polls + rounds + 1
                )),
                PollingOutcome::Unknown => Some(format!(
                    "rank {rank}'s memory never repeats in the polling loop at {place}, which was followed for \
                     {rounds} failed rounds; if the number of rounds cannot matter, add --max-polls {rounds}"
                )),
            }
        };
        if let Some(message) = assumed.iter().find_map(doubt) {
            (report.verdict, report.steps, report.repeats) =
                (Verdict::Incomplete { message }, Vec::new(), Vec::new());
            report.text.after.clear();
            return;
        }
        for polling in assumed {
            let (place, rounds) =
                (job.locate(polling.site).file_and_line(), counted(polling.rounds.into(), "failed round"));
            let caveat = format!("the polling loop at {place} is taken to repeat itself after {rounds}");
            report.caveats.extend(Some(caveat).filter(|caveat| !report.caveats.contains(caveat)));
        }
    }
}

impl Case {
    /// Repeats a trace that `check` or `sim` made of a program, and runs the program through it: each rank gets
    /// the recorded results, and must make the recorded calls. The program's number of ranks is the trace's.
    pub fn replay_on(&self, program: &Program, options: &ReplayOptions) -> Result<Report, InputError> {
        let trace: Trace = self.load("portable")?.trace()?.clone();
        let (header, name) = (trace.header(), trace.name());
        let purpose = match header.origin {
            Origin::Check => Purpose::Search,
            Origin::Sim => Purpose::Simulation,
            _ => {
                return Err(InputError::new(format!(
                    "{name} was not made by `rendez check` or `rendez sim`"
                )));
            }
        };
        if options.run.is_some() || self.changes_profile()? {
            return Err(InputError::new(
                "a program repeats its trace exactly, under no other profile or transport",
            ));
        }
        if let Some(rank) = program.options.debug.filter(|rank| rank.0 >= header.ranks) {
            return Err(InputError::new(format!("{name} has no rank {rank}; it has {}", header.ranks)));
        }
        let mut report = self.replay_with(options)?;
        let mut events = Vec::new();
        trace.each(|rank, entry| {
            if let Record::Event(event @ (Event::Called(..) | Event::Returned(_))) = &entry.record {
                events.push((entry.at_ns, rank, event.clone()));
            }
        })?;
        if events.iter().any(|(.., event)| is_part_of_stored_collective(event)) {
            let caveat =
                "the program was not run, since it no longer makes its collectives as this trace has them";
            report.caveats.push(format!("{caveat}; check it again for a new trace"));
            return Ok(report);
        }
        events.sort_by_key(|&(at_ns, ..)| at_ns);
        let violation = trace.ending().and_then(|ending| ending.violation.as_ref());
        // A rank whose last call has not returned was stopped by the engine, and not by its own code.
        let has_returned = |rank| {
            !matches!(events.iter().rfind(|&&(_, other, _)| other == rank), Some((.., Event::Called(..))))
        };
        let stops = violation.and_then(|violation| match *violation.kind {
            Kind::Stopped { rank, .. } if has_returned(rank) => Some(rank),
            _ => None,
        });
        // One history needs no images, but for those that close polling loops as they closed before.
        let program = Program {
            ranks: header.ranks,
            options: Options { merge: false, ..program.options.clone() },
            ..program.clone()
        };
        let mut job = program.start(purpose, options.sim.with_budget_started().budget)?;
        // A trace keeps the property of a stop but not its reason. Only unfreed handles stop a rank with a leak.
        job.checks.unfreed =
            violation.is_some_and(|it| matches!(*it.kind, Kind::Stopped { property: Property::Leak, .. }));
        job.repeat(events, stops).map_err(|stop| {
            InputError::new(format!("{} does not repeat {name}: {}", program.path.display(), stop.reason))
                .about(&job.locate(stop.site).to_string())
                .with_help("give the program and the arguments that made the trace")
        })?;
        show_output(&job, &mut report);
        report.text.facts.push(("program", format!("{} made the same calls", program.path.display())));
        Ok(report)
    }
}

fn is_exhausted(budget: Option<&Budget>) -> bool {
    budget.is_some_and(|budget| budget.exhausted().is_some())
}

fn incomplete(job: &Compiled, stop: &Stop) -> Verdict {
    Verdict::Incomplete {
        message: format!("{}; it was last seen at {}", stop.reason, job.locate(stop.site).file_and_line()),
    }
}

/// A rank that cannot be followed ends a search as a mistake in a scenario does, but it is no bad input.
fn or_incomplete(
    result: Result<Report, InputError>,
    case: &Case,
    job: &Compiled,
    figures: Figures,
) -> Result<Report, InputError> {
    match (result, job.failure()) {
        (Err(_), Some(stop)) => Ok(case.load("portable")?.report(incomplete(job, &stop), figures)),
        (result, _) => result,
    }
}

fn show_output(job: &Compiled, report: &mut Report) {
    report.output = job.output().into_iter().map(|(rank, text)| Printed { rank, text }).collect();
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

/// Whether it starts one of the messages as which format 1 has a program's collectives.
fn is_part_of_stored_collective(event: &Event<'_>) -> bool {
    let Event::Called(call, _) = event else { return false };
    call.operations().any(|operation| match operation {
        Operation::Send(send) => send.comm >= Comm::STORED_COLLECTIVES,
        Operation::Recv(recv) => recv.pattern.comm >= Comm::STORED_COLLECTIVES,
        _ => false,
    })
}
