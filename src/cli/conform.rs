//! `rendez conform`: the conformance kit, on a link in a shared library.
//!
//! Each check runs in a process of its own, so that a link which crashes or hangs fails that check alone.

use super::args::time;
use super::destination::{self, Destination};
use super::figures::Row;
use super::format::Format;
use super::results::{Entry, Judgement, Status};
use super::{junit, output, repeat};
use clap::Args;
use clap::builder::PossibleValuesParser;
use rendez::InputError;
use rendez::model::shell;
use rendez::transports::conformance::{self, C_HEADER, CLibrary, Checked, Options, Verdict};
use serde::{Deserialize, Serialize};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// How long past its time limit a check's process may take to say so. One that hangs as it loads never does.
const REPORT_WITHIN: Duration = Duration::from_secs(2);
const WAIT_STEP: Duration = Duration::from_millis(2);

#[derive(Args)]
pub struct Conform {
    /// A shared library that defines the table `rendez_link`
    #[arg(required_unless_present = "header")]
    library: Option<PathBuf>,
    /// Print rendez_link.h, which declares the table
    #[arg(long, exclusive = true)]
    header: bool,
    /// Run only these checks
    #[arg(long, value_name = "CHECK", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(conformance::rules().map(|(name, _)| name)))]
    only: Vec<String>,
    /// Decides the sizes, the bytes and the programs
    #[arg(long, value_name = "N", default_value_t = Options::default().seed)]
    seed: u64,
    /// How many random MPI programs to run
    #[arg(long, value_name = "N", default_value_t = Options::default().programs)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    programs: u32,
    /// Fail a check when nothing has arrived for so long
    #[arg(long, value_name = "T", default_value = "10s", value_parser = time)]
    patience: Duration,
    /// Fail a check that takes so long
    #[arg(long, value_name = "T", default_value = "120s", value_parser = time)]
    max_time: Duration,
    /// Run the checks in this process, as a debugger needs; a crash then ends the command
    #[arg(long)]
    in_process: bool,
    /// Print one JSON object
    #[arg(long, help_heading = "Output")]
    json: bool,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "OUT", help_heading = "Output")]
    junit: Option<PathBuf>,
    /// In a check's own process, the file for its answer. The link may use the standard output.
    #[arg(long, hide = true, requires = "only")]
    answer: Option<PathBuf>,
}

/// How a check ended.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "verdict", content = "message")]
enum Outcome {
    Passed,
    NotApplicable,
    Failed(String),
}

/// A check's outcome, or why the library cannot be used.
type Answer = Result<Outcome, String>;

#[derive(Serialize)]
struct CheckReport {
    name: &'static str,
    rule: &'static str,
    #[serde(flatten)]
    outcome: Outcome,
    /// The command that runs a failed check again.
    #[serde(skip_serializing_if = "Option::is_none")]
    repeat: Option<String>,
    seconds: f64,
}

#[derive(Serialize)]
struct Report<'a> {
    command: &'static str,
    file: &'a str,
    seed: u64,
    verdict: &'static str,
    checks: &'a [CheckReport],
}

pub fn main(args: &Conform) -> Result<Status, InputError> {
    let Some(library) = &args.library else { return output::print(C_HEADER).map(|()| Status::Success) };
    let chosen = conformance::rules()
        .filter(|(name, _)| args.only.is_empty() || args.only.iter().any(|it| it == name));
    if let (Some(file), Some((name, _))) = (&args.answer, chosen.clone().next()) {
        let answer = serde_json::to_vec(&args.check_here(library, name)).expect("an answer is plain data");
        return std::fs::write(file, answer).map(|()| Status::Success).map_err(cannot_run);
    }
    destination::ensure_distinct(Some(library.as_path()), &args.junit)?;
    let junit = args.junit.as_deref().map(|path| Destination::new(path, Format::Junit)).transpose()?;
    let (file, mut checks) = (library.display().to_string(), Vec::new());
    for (name, rule) in chosen {
        let start = Instant::now();
        let answer =
            if args.in_process { args.check_here(library, name) } else { args.check_apart(library, name)? };
        let outcome = answer.map_err(|why| InputError::new(format!("cannot use {file}: {why}")))?;
        let repeat = matches!(outcome, Outcome::Failed(_)).then(|| args.repeat(library, name));
        let check = CheckReport { name, rule, outcome, repeat, seconds: start.elapsed().as_secs_f64() };
        if !args.json {
            output::print(&check.text())?;
        }
        checks.push(check);
    }
    if let Some(junit) = junit {
        let entries: Vec<_> = checks.iter().map(|check| check.entry(&file)).collect();
        junit.write(&junit::document("conform", &entries))?;
    }
    let failed = checks.iter().filter(|check| check.repeat.is_some()).count();
    let (status, verdict) =
        if failed == 0 { (Status::Success, "passed") } else { (Status::Failed, "violated") };
    output::print(&if args.json {
        let report = Report { command: "conform", file: &file, seed: args.seed, verdict, checks: &checks };
        serde_json::to_string(&report).expect("a report is plain data") + "\n"
    } else {
        format!("{verdict}: {failed} of {} checks failed\n", checks.len())
    })?;
    Ok(status)
}

fn cannot_run(error: std::io::Error) -> InputError {
    InputError::new(format!("cannot run a check in a process of its own: {error}"))
}

impl Conform {
    #[allow(unsafe_code)]
    fn check_here(&self, library: &Path, name: &'static str) -> Answer {
        // SAFETY: The user has asked for this library to be run.
        let library = unsafe { CLibrary::load(library) }?;
        let &Conform { seed, programs, patience, max_time, .. } = self;
        let options = Options { seed, programs, patience, time_limit: max_time, only: Some(name) };
        // SAFETY: Only the kit drives the link.
        let mut results =
            conformance::check_with(move |directory| unsafe { library.open(directory) }, options);
        Ok(match results.checks.remove(0).verdict {
            Verdict::Passed => Outcome::Passed,
            Verdict::NotApplicable => Outcome::NotApplicable,
            Verdict::Failed(what) => Outcome::Failed(what),
        })
    }

    fn check_apart(&self, library: &Path, name: &str) -> Result<Answer, InputError> {
        let answer = tempfile::NamedTempFile::new().map_err(cannot_run)?;
        let mut command = Command::new(std::env::current_exe().map_err(cannot_run)?);
        command
            .args(["conform", "--answer"])
            .arg(answer.path())
            .args(self.flags(name))
            .arg("--")
            .arg(library);
        let mut process =
            command.stdin(Stdio::null()).stdout(std::io::stderr()).spawn().map_err(cannot_run)?;
        let start = Instant::now();
        let ending = loop {
            match process.try_wait().map_err(cannot_run)? {
                None if start.elapsed() < self.max_time.saturating_add(REPORT_WITHIN) => {
                    std::thread::sleep(WAIT_STEP)
                }
                None => {
                    break process.kill().and_then(|()| process.wait()).map(|_| None).map_err(cannot_run)?;
                }
                ended => break ended,
            }
        };
        let given = serde_json::from_slice(&std::fs::read(answer.path()).map_err(cannot_run)?);
        Ok(match (given, ending) {
            (Ok(answer @ (Err(_) | Ok(Outcome::Failed(_)))), _) => answer,
            (Ok(answer), Some(status)) if status.success() => answer,
            (_, Some(status)) => Ok(Outcome::Failed(describe_end(status))),
            (_, None) => Ok(Outcome::Failed(format!("it was still running after {:?}", self.max_time))),
        })
    }

    /// The options that run one check as this command does.
    fn flags(&self, name: &str) -> Vec<String> {
        let (usual, seconds) = (Options::default(), |time: Duration| format!("{}s", time.as_secs_f64()));
        let values = [
            Some(("--only", name.to_string())),
            (self.seed != usual.seed).then(|| ("--seed", self.seed.to_string())),
            (self.programs != usual.programs).then(|| ("--programs", self.programs.to_string())),
            (self.patience != usual.patience).then(|| ("--patience", seconds(self.patience))),
            (self.max_time != usual.time_limit).then(|| ("--max-time", seconds(self.max_time))),
        ];
        values.into_iter().flatten().flat_map(|(flag, value)| [flag.into(), value]).collect()
    }

    fn repeat(&self, library: &Path, name: &str) -> String {
        let start = ["rendez".into(), "conform".into(), repeat::unlike_an_option(library)];
        shell::join(start.into_iter().chain(self.flags(name).into_iter().map(Into::into)))
    }
}

fn describe_end(status: ExitStatus) -> String {
    match status.signal() {
        Some(signal) => {
            let name =
                signal_hook::low_level::signal_name(signal).map_or(format!("signal {signal}"), Into::into);
            format!("the process was ended by {name}; with --in-process, a debugger shows where")
        }
        None => {
            format!("the process exited with status {} before its work was over", status.code().unwrap_or(0))
        }
    }
}

impl CheckReport {
    fn text(&self) -> String {
        let verdict = match &self.outcome {
            Outcome::Passed => Verdict::Passed,
            Outcome::NotApplicable => Verdict::NotApplicable,
            Outcome::Failed(what) => Verdict::Failed(what.clone()),
        };
        let repeat =
            self.repeat.as_ref().map_or(String::new(), |command| format!("        repeat: {command}\n"));
        format!("{}{repeat}", Checked { name: self.name, rule: self.rule, verdict })
    }

    fn entry(&self, file: &str) -> Entry {
        let (status, headline) = match &self.outcome {
            Outcome::Failed(what) => (Status::Failed, what.lines().next().unwrap_or_default()),
            Outcome::Passed | Outcome::NotApplicable => (Status::Success, self.rule),
        };
        Entry {
            file: file.into(),
            name: self.name.into(),
            judgement: Judgement {
                status,
                short: String::new(),
                headline: headline.into(),
                expectation: None,
            },
            text: self.text(),
            highlight: None,
            reached: None,
            row: Row::default(),
            elapsed: Duration::from_secs_f64(self.seconds),
        }
    }
}
