//! One command over several files: each one's result, and the status of them all.

use super::{args::Shared, junit, output, repeat};
use rendez::{Case, Figures, InputError, Property, Report, Verdict};
use serde::Serialize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// What a result means to whoever ran the command. Later ones outrank earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Fine,
    Incomplete,
    Failed,
    Error,
}

impl Status {
    pub fn code(self) -> u8 {
        match self {
            Status::Fine => 0,
            Status::Failed => 1,
            Status::Error => 2,
            Status::Incomplete => 3,
        }
    }

    fn of(report: &Report, expected: Option<Property>) -> Status {
        match report.verdict {
            Verdict::Incomplete { .. } => Status::Incomplete,
            _ if report.violated() == expected => Status::Fine,
            _ => Status::Failed,
        }
    }
}

/// One file's result.
pub struct Entry {
    pub file: String,
    pub status: Status,
    /// Why it has that status, on one line.
    pub headline: String,
    /// All that a person is shown.
    pub text: String,
    json: String,
    pub elapsed: Duration,
}

/// A report, and what the command adds to it in JSON.
#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    report: &'a Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    expected: Option<Property>,
    #[serde(skip_serializing_if = "Option::is_none")]
    repeat: Option<&'a str>,
}

pub struct Batch<'a> {
    pub command: &'static str,
    pub shared: &'a Shared,
    pub coverage: bool,
    /// The command's own arguments that are needed to repeat a failure.
    pub flags: Vec<String>,
}

pub fn case(file: &Path, shared: &Shared) -> Result<Case, InputError> {
    Ok(configured(Case::read(file)?, shared))
}

/// A case with the shared options that belong to it.
pub fn configured(case: Case, shared: &Shared) -> Case {
    let case = shared.set.iter().fold(case, |case, (key, value)| case.set(key, value));
    let case = shared.trace.iter().fold(case, Case::trace_to);
    shared.profile.iter().fold(case, |case, name| case.profile(name))
}

/// A file itself, or a folder's scenarios in order.
fn expand(path: &Path) -> Result<Vec<PathBuf>, InputError> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let listing = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> =
        listing.map_err(|error| InputError::new(format!("cannot read {}: {error}", path.display())))?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "toml"));
    files.sort();
    if files.is_empty() {
        return Err(InputError::new(format!("{} has no .toml files", path.display())));
    }
    Ok(files)
}

impl Batch<'_> {
    pub fn go(
        &self,
        paths: &[PathBuf],
        attempt: impl Fn(&Case) -> Result<Report, InputError>,
    ) -> Result<Status, InputError> {
        let files: Vec<_> = (paths.iter())
            .flat_map(|path| match expand(path) {
                Ok(files) => files.into_iter().map(|file| (file, Ok(()))).collect(),
                Err(error) => vec![(path.clone(), Err(error))],
            })
            .collect();
        if self.shared.trace.is_some() && files.len() > 1 {
            return Err(InputError::new(format!(
                "--trace writes one trace, and there are {} inputs",
                files.len()
            )));
        }
        let read =
            |(file, found): (PathBuf, Result<(), _>)| (found.and_then(|()| case(&file, self.shared)), file);
        self.over(files.into_iter().map(read), attempt)
    }

    /// As [`Batch::go`], for cases that are ready, each with its name.
    pub fn over(
        &self,
        cases: impl IntoIterator<Item = (Result<Case, InputError>, PathBuf)>,
        attempt: impl Fn(&Case) -> Result<Report, InputError>,
    ) -> Result<Status, InputError> {
        let junit = self.shared.junit.as_deref().map(output::Destination::new).transpose()?;
        self.shared.trace.as_deref().map(output::Destination::new).transpose()?;
        let mut entries = Vec::new();
        for (case, file) in cases {
            let start = Instant::now();
            let entry = match case.and_then(|case| attempt(&case)) {
                Ok(report) => self.reported(&report, start.elapsed()),
                Err(error) => self.refused(&file, &error, start.elapsed()),
            };
            self.show(&entry, entries.is_empty())?;
            entries.push(entry);
        }
        if entries.len() > 1 && !self.shared.json {
            output::print(&summary(&entries))?;
        }
        if let Some(junit) = junit {
            junit.write(&junit::document(self.command, &entries))?;
        }
        Ok(entries.iter().map(|entry| entry.status).max().unwrap_or(Status::Fine))
    }

    fn show(&self, entry: &Entry, first: bool) -> Result<(), InputError> {
        if entry.status == Status::Error {
            output::complain("error", &entry.text);
        }
        match entry.status {
            _ if self.shared.json => output::print(&format!("{}\n", entry.json)),
            Status::Error => Ok(()),
            _ => {
                output::print(&format!("{}{}", if first { "" } else { "\n" }, output::highlight(&entry.text)))
            }
        }
    }

    fn reported(&self, report: &Report, elapsed: Duration) -> Entry {
        let expected = self.shared.expect;
        let status = Status::of(report, expected);
        let (mut text, mut headline) = (report.to_string(), report.verdict.to_string());
        let mut fact = |label: &str, value: &str| text += &format!("  {label:10} {value}\n");
        if let (true, Figures::Check { unreached, .. }) = (self.coverage, &report.figures) {
            let steps = if unreached.is_empty() { &["nothing"][..] } else { unreached };
            steps
                .iter()
                .enumerate()
                .for_each(|(at, step)| fact(if at == 0 { "unreached" } else { "" }, step));
        }
        if let Some(property) = expected {
            let found = if status == Status::Fine { "and it was found" } else { "but it was not found" };
            fact("expected", &format!("a violation of {property}, {found}"));
            headline = format!("expected a violation of {property}, {found}; {headline}");
        }
        let repeat = report.violated().map(|_| repeat::command(self, report));
        repeat.iter().for_each(|command| fact("repeat", command));
        let json = serde_json::to_string(&Json { report, expected, repeat: repeat.as_deref() });
        let json = json.expect("a report's maps have strings for keys");
        Entry { file: report.file.clone(), status, headline, text, json, elapsed }
    }

    fn refused(&self, file: &Path, error: &InputError, elapsed: Duration) -> Entry {
        let (file, text) = (file.display().to_string(), error.to_string());
        let mut json =
            serde_json::json!({ "file": file, "verdict": "error", "command": self.command, "message": text });
        error.location().into_iter().for_each(|at| json["at"] = serde_json::json!(at));
        Entry {
            file,
            status: Status::Error,
            headline: error.message().into(),
            text,
            json: json.to_string(),
            elapsed,
        }
    }
}

/// The last lines over several files: each one that needs attention, and the count of the others.
fn summary(entries: &[Entry]) -> String {
    let fine = entries.iter().filter(|entry| entry.status == Status::Fine).count();
    let others = entries.iter().filter(|entry| entry.status != Status::Fine);
    let lines: String = others.map(|entry| format!("  {}: {}\n", entry.file, entry.headline)).collect();
    format!("\n{fine} of {} files succeeded\n{lines}", entries.len())
}
