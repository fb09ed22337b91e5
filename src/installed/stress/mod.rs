//! Tests an installed library with seeded scripts, until one fails or the time is up.

mod aim;
mod failure;
mod fairness;

pub use failure::StressFailure;
pub use fairness::Fairness;

use super::launch::{HANG_PATIENCE, InstalledLibrary, Runner};
use super::probe::measure_limits;
use crate::report::{Figures, Report, Verdict, counted};
use crate::{Case, InputError, Profile};
use aim::Aim;
use failure::{Failing, attempt};
use rendez_model::finding::Kind;
use rendez_model::units::{format_count, format_time};
use rendez_model::{Rank, Violation, Workload};
use rendez_protocols::Step;
use serde::Serialize;
use std::sync::{Arc, atomic::AtomicBool};
use std::time::{Duration, Instant};

/// The most lines of a failing scenario that a report shows.
const SHOWN_LINES_MAX: usize = 60;

/// The settings of [`Case::stress`].
#[derive(Clone, Debug)]
pub struct StressOptions {
    /// Decides the programs.
    pub seed: u64,
    /// How long to go on. Measuring the library first, and cutting a failure down, are extra.
    pub max_time: Duration,
    /// The most programs to run.
    pub max_programs: u64,
    /// Whether the programs are aimed at limits that are measured first, and not at the case's profile.
    pub measures_limits: bool,
    /// Ends the test when it is set, as by a handler of Ctrl-C.
    pub interrupt: Option<Arc<AtomicBool>>,
}

impl Default for StressOptions {
    fn default() -> Self {
        let max_time = Duration::from_secs(60);
        StressOptions { seed: 0, max_time, max_programs: u64::MAX, measures_limits: true, interrupt: None }
    }
}

/// What a test of an installed library counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct StressFigures {
    /// The library's name and version.
    pub library: String,
    /// The seed.
    pub seed: u64,
    /// How many programs were run and judged.
    pub programs: u64,
    /// The messages that they sent.
    pub messages: u64,
    /// The time that they took.
    pub elapsed_ns: u64,
    /// Every size of message below this was sent.
    pub swept_bytes: u64,
    /// The steps of the protocols that the programs take on the engine, under the profile.
    pub reached: Vec<&'static str>,
    /// How wildcards served senders whose messages were waiting.
    pub fairness: Vec<Fairness>,
    /// The program that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<StressFailure>,
}

impl Case {
    /// Tests an installed library. The case gives the profile to aim at, and `max_bypass`; its programs play no part.
    ///
    /// ```no_run
    /// use rendez::{Case, InstalledLibrary, StressOptions};
    ///
    /// let library = InstalledLibrary::new(["mpirun", "--mca", "btl", "self,sm"]);
    /// Case::of_profile("portable")?.stress(&library, &StressOptions::default())?.assert_ok();
    /// # Ok::<(), rendez::InputError>(())
    /// ```
    pub fn stress(&self, library: &InstalledLibrary, options: &StressOptions) -> Result<Report, InputError> {
        let mut case = self.load("portable")?;
        let mut runner = Runner::new(library, options.interrupt.clone())?;
        let mut unmeasured = None;
        if options.measures_limits {
            // A library that fails these experiments is one whose fault the programs should find.
            match measure_limits(&mut runner).and_then(|found| found.profile()) {
                Ok(profile) => {
                    case = self
                        .clone()
                        .with_profile(Profile { name: "as measured".into(), ..profile })
                        .load("portable")?
                }
                Err(error) => {
                    unmeasured = Some(error.message().lines().next().unwrap_or_default().to_owned())
                }
            }
        }
        let profile = Profile {
            tag_max: case.profile.tag_max.min(runner.greetings[0].tag_max),
            ..case.profile.clone()
        };
        let mut aim = Aim::new(profile, &runner.distances(), library.ranks, options.seed);
        let mut figures =
            StressFigures { library: runner.version(), seed: options.seed, ..StressFigures::default() };
        let start = Instant::now();
        let failing = match run_programs(&mut runner, &mut aim, options, &mut figures) {
            Err(_) if runner.is_interrupted() => None,
            result => result?,
        };
        (figures.elapsed_ns, figures.reached) = (start.elapsed().as_nanos() as u64, aim.reached());
        figures.swept_bytes = aim.swept_bytes();

        let mut report = case.report(Verdict::Passed, Figures::Stress(Box::default()));
        (report.file, report.title, report.expected, report.ranks) =
            (figures.library.clone(), None, None, library.ranks);
        let allowed = case.job.properties().max_bypass.unwrap_or(u32::MAX);
        if let Some(failing) = failing {
            figures.failure = Some(add_failure(failing, runner, library, figures.programs, &mut report)?);
        } else if let Some(unfair) = figures.fairness.iter().find(|it| it.worst_bypass > allowed) {
            let kind = Kind::Bypass {
                receiver: Rank(0),
                sender: unfair.passed_over,
                times: unfair.worst_bypass.into(),
                allowed,
            };
            report.set_violation(&case.job, &Violation::new(kind));
        } else if runner.is_interrupted() {
            report.verdict = Verdict::Incomplete { message: "the test was interrupted".into() };
        } else if let Some(cause) = unmeasured {
            report.verdict = Verdict::Incomplete { message: format!("no program failed, but {cause}") };
        }
        report.set_untested(&Vec::from_iter(
            figures.fairness.is_empty().then_some(crate::Property::Bypass).filter(|_| allowed < u32::MAX),
        ));
        report.text.facts = figures.facts();
        report.figures = Figures::Stress(Box::new(figures));
        Ok(report)
    }
}

/// The first program that fails.
fn run_programs(
    runner: &mut Runner,
    aim: &mut Aim,
    options: &StressOptions,
    figures: &mut StressFigures,
) -> Result<Option<Failing>, InputError> {
    let (start, world) = (Instant::now(), Vec::from_iter(0..runner.ranks() as usize));
    for messages in fairness::experiments(runner.ranks()) {
        match attempt(runner, &messages.script(messages.senders.len() as u32 + 1), &world, HANG_PATIENCE)? {
            Ok(outcome) => figures.fairness.push(Fairness::of(&messages, &outcome)),
            Err(failing) => return Ok(Some(failing)),
        }
    }
    while start.elapsed() < options.max_time && figures.programs < options.max_programs {
        let (script, members) = aim.next()?;
        let verdict = attempt(runner, &script, &members, HANG_PATIENCE)?;
        figures.programs += 1;
        figures.messages += script.messages();
        if let Err(failing) = verdict {
            return Ok(Some(failing));
        }
    }
    Ok(None)
}

/// Cuts a failure down, and makes it the report's verdict.
fn add_failure(
    failing: Failing,
    mut runner: Runner,
    library: &InstalledLibrary,
    program: u64,
    report: &mut Report,
) -> Result<StressFailure, InputError> {
    let calls_before = failing.script.actions.len();
    let shrunk = failing.shrunk(&mut runner);
    let (is_confirmed, failing) = (shrunk.is_some(), shrunk.unwrap_or(failing));
    let is_interrupted = runner.is_interrupted();
    drop(runner);
    let (scenario, c_program) = (failing.script.scenario(), failing.script.reproducer(&failing.violation));
    report.set_violation(&failing.script.job()?, &failing.violation);
    if !is_confirmed {
        let message = format!("a program stalled once, and never again: {}", failing.violation.summary());
        report.verdict = Verdict::Incomplete { message };
    }
    let lines = (1..).zip(scenario.lines()).skip(1).filter(|(_, line)| !line.is_empty());
    let mut text: String =
        lines.clone().take(SHOWN_LINES_MAX).map(|(number, line)| format!("{number:5}  {line}\n")).collect();
    text.extend((lines.count() > SHOWN_LINES_MAX).then_some("       …\n"));
    report.text.after.push(format!("The program, which is correct under every MPI\n{text}"));
    Ok(StressFailure {
        program,
        calls_before,
        calls: failing.script.actions.len(),
        c_program_fails: !is_interrupted && failing.reproduces(library, &c_program)?,
        launched_ranks: failing.members,
        scenario,
        c_program,
    })
}

impl StressFigures {
    fn facts(&self) -> Vec<(&'static str, String)> {
        let (programs, messages) = (counted(self.programs, "program"), counted(self.messages, "message"));
        let mut facts = vec![
            (
                "judged",
                format!("seed {}: {programs}, {messages}, in {}", self.seed, format_time(self.elapsed_ns)),
            ),
            (
                "aimed at",
                format!(
                    "{} of the engine's {} protocol steps, and every size below {}",
                    self.reached.len(),
                    Step::ALL.len(),
                    counted(self.swept_bytes, "byte")
                ),
            ),
        ];
        let fairness = self.fairness.iter().map(|it| {
            let (waiting, tags) = (counted(it.waiting.into(), "message"), counted(it.tags.into(), "tag"));
            format!(
                "worst bypass {}, among {} senders with {waiting} each waiting on {tags}",
                it.worst_bypass, it.senders
            )
        });
        facts.extend(["wildcards", ""].into_iter().zip(fairness));
        if let Some(failure) = &self.failure {
            let [before, after] =
                [failure.calls_before, failure.calls].map(|calls| format_count(calls as u64));
            facts.push((
                "failed",
                format!("program {}, cut down from {before} calls to {after}", failure.program),
            ));
            let tried = if failure.c_program_fails {
                "fails too"
            } else {
                "passed: the fault needs rare timing, or earlier programs"
            };
            facts.push(("C file", tried.into()));
        }
        facts
    }
}
