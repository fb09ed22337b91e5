//! `--artifacts`: for each violation its report, its trace and its page, where a CI job can collect them.

use super::destination::{self, Destination};
use super::format::Format;
use super::matrix::{self, Point};
use super::report::draw;
use rendez::{InputError, Report, traces::Trace};
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// The most characters that a case gives to a file's name; with four bytes each, any file system takes it.
const NAME_CHARS_MAX: usize = 50;

pub struct Artifacts {
    folder: PathBuf,
    /// Holds each run's trace until it is known to show a violation.
    drafts: TempDir,
}

/// The files of one violation, by their path without its extension.
pub struct ViolationFiles(PathBuf);

impl Artifacts {
    pub fn new(folder: &Path) -> Result<Artifacts, InputError> {
        destination::make_folder(folder)?;
        let drafts = TempDir::new_in(folder).map_err(|error| cannot_write(folder, &error))?;
        Ok(Artifacts { folder: folder.into(), drafts })
    }

    /// Where the next case should write its trace.
    pub fn draft(&self) -> PathBuf {
        self.drafts.path().join("trace")
    }

    /// Keeps the trace if the report is of a violation, and makes the report say where it is. The case's
    /// number, and the shard's if several share the case, set its files apart from all others.
    pub fn keep(
        &self,
        report: &mut Report,
        number: u64,
        point: &Point,
        shard: Option<u64>,
    ) -> Result<Option<ViolationFiles>, InputError> {
        let traced = report.trace.take().is_some();
        if report.violated().is_none() {
            return Ok(None);
        }
        let name =
            matrix::name(&Path::new(&report.file).file_stem().unwrap_or_default().to_string_lossy(), point);
        let words: Vec<_> =
            name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let name: String = words.join("-").chars().take(NAME_CHARS_MAX).collect();
        let shard = shard.map_or(String::new(), |shard| format!("-shard-{shard}"));
        let kept = ViolationFiles(self.folder.join(format!("{number}-{name}{shard}")));
        if traced {
            let trace = kept.0.with_extension("trace");
            Destination::new(&trace, Format::Trace)?;
            std::fs::rename(self.draft(), &trace).map_err(|error| cannot_write(&trace, &error))?;
            report.trace = Some(trace.display().to_string());
        }
        Ok(Some(kept))
    }
}

impl ViolationFiles {
    /// Adds the report, and the page that draws the trace.
    pub fn explain(&self, report: &Report, text: &str) -> Result<(), InputError> {
        Destination::new(&self.0.with_extension("txt"), Format::ReportText)?.write(text.as_bytes())?;
        let Some(trace) = &report.trace else { return Ok(()) };
        draw(&[Trace::open(Path::new(trace))?], 0..=u64::MAX, &self.0.with_extension("html"))
    }
}

fn cannot_write(path: &Path, error: &std::io::Error) -> InputError {
    InputError::new(format!("cannot write {}: {}", path.display(), error.kind()))
}
