//! One command over its cases: each file, at each point of the matrix, that falls to this shard.

use super::artifacts::Artifacts;
use super::destination::{self, Destination};
use super::figures::{Row, SimFigures};
use super::format::Format;
use super::matrix::{self, Point};
use super::output::Highlight;
use super::results::{Entry, Judgement, Results, Style, fact};
use super::{args::Shared, coverage, inputs, merge::ShardLabel, repeat};
use rendez::{Case, Figures, InputError, Property, Report, Verdict};
use serde::Serialize;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Instant;

pub use super::results::Status;

/// A result, and what the command adds to it in JSON.
#[derive(Serialize)]
struct Json<'a, T> {
    #[serde(flatten)]
    result: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    expected: Option<Property>,
    #[serde(skip_serializing_if = "Option::is_none")]
    repeat: Option<String>,
    #[serde(skip_serializing_if = "Point::is_empty")]
    matrix: &'a Point,
    #[serde(skip_serializing_if = "Option::is_none")]
    shard: Option<ShardLabel>,
    /// The command of the search of which this is a share, so that a merge can refuse the shares of another.
    #[serde(skip_serializing_if = "Option::is_none")]
    share_of: Option<String>,
    /// Under `--coverage`, the steps of the protocols that the search reached.
    #[serde(skip_serializing_if = "Option::is_none")]
    reached: Option<Vec<String>>,
}

/// One case's place among the others.
struct CaseInBatch<'a> {
    file: &'a Path,
    point: &'a Point,
    /// From 1, counted over all shards.
    number: u64,
    /// Whether the command has no other case.
    is_alone: bool,
    part: Option<ShardLabel>,
    start: Instant,
}

impl CaseInBatch<'_> {
    fn entry(&self, judgement: Judgement, text: String) -> Entry {
        let file = self.file.display().to_string();
        let name = matrix::name(&file, self.point);
        Entry {
            file,
            name,
            judgement,
            text,
            highlight: None,
            reached: None,
            row: Row { point: self.point.clone(), ..Row::default() },
            elapsed: self.start.elapsed(),
        }
    }

    fn json<T>(&self, result: T) -> Json<'_, T> {
        Json {
            result,
            expected: None,
            repeat: None,
            matrix: self.point,
            shard: self.part,
            share_of: None,
            reached: None,
        }
    }
}

pub struct Batch<'a> {
    pub command: &'static str,
    pub shared: &'a Shared,
    pub coverage: bool,
    /// The command's own arguments that are needed to repeat a failure.
    pub flags: Vec<String>,
    /// The program that follows `--`, with its arguments, if there is one.
    pub program: &'a [OsString],
}

pub fn case(file: &Path, shared: &Shared) -> Result<Case, InputError> {
    Ok(configured(inputs::read_case(file)?, shared))
}

/// A case with the shared options that belong to it.
pub fn configured(case: Case, shared: &Shared) -> Case {
    let case = shared.set.iter().fold(case, |case, (key, value)| case.set(key, value));
    let case = if shared.packets { case.showing_packets() } else { case };
    let case = shared.trace.iter().fold(case, Case::trace_to);
    shared.profile.iter().fold(case, |case, name| case.profile(name))
}

impl Batch<'_> {
    /// Tries each case of these files and folders.
    pub fn try_files(
        &self,
        paths: &[PathBuf],
        attempt: impl Fn(&Case) -> Result<Report, InputError>,
    ) -> Result<Status, InputError> {
        let (files, found): (Vec<PathBuf>, Vec<Result<(), InputError>>) = (paths.iter())
            .flat_map(|path| match inputs::expand(path) {
                Ok(files) => files.into_iter().map(|file| (file, Ok(()))).collect(),
                Err(error) => vec![(path.clone(), Err(error))],
            })
            .unzip();
        let cases = files.iter().zip(found).map(|(file, found)| found.and_then(|()| case(file, self.shared)));
        self.try_each(cases, &files, attempt)
    }

    /// As [`Batch::try_files`], for one case that is ready, with its name.
    pub fn try_case(
        &self,
        case: Result<Case, InputError>,
        name: PathBuf,
        attempt: impl Fn(&Case) -> Result<Report, InputError>,
    ) -> Result<Status, InputError> {
        self.try_each([case].into_iter(), &[name], attempt)
    }

    /// `cases` yields the case of each file, when its turn comes.
    fn try_each(
        &self,
        cases: impl Iterator<Item = Result<Case, InputError>>,
        files: &[PathBuf],
        attempt: impl Fn(&Case) -> Result<Report, InputError>,
    ) -> Result<Status, InputError> {
        let (shared, points) = (self.shared, matrix::points(&self.shared.matrix)?);
        let count = (files.len() * points.len()) as u64;
        if shared.trace.is_some() && count > 1 {
            return Err(InputError::new(format!("--trace writes one trace, and there are {count} inputs"))
                .with_help("--artifacts DIR saves one for each violation"));
        }
        destination::ensure_distinct(shared.junit.as_deref(), &shared.trace)?;
        if let Some(trace) = &shared.trace {
            Destination::new(trace, Format::Trace)?;
        }
        // A matrix of simulations is a table, unless the lines of each run were asked for.
        let is_table = self.command == "sim" && points.len() > 1 && !shared.outcomes && !shared.packets;
        let mut results =
            Results::new(Style::asked(shared.json, shared.brief, is_table), shared.junit.as_deref())?;
        let artifacts = shared.artifacts.as_deref().map(Artifacts::new).transpose()?;
        let (mut numbers, checksum) = (1.., self.checksum(files, &points));
        for (case, file) in cases.zip(files) {
            for (point, number) in points.iter().zip(&mut numbers) {
                let part = shared
                    .shard
                    .map(|shard| ShardLabel::new(shard, number, count, shared.shard_divides_case, checksum));
                if shared.shard_divides_case || shared.shard.is_none_or(|shard| shard.owns(number - 1)) {
                    let place = CaseInBatch {
                        file,
                        point,
                        number,
                        is_alone: count == 1,
                        part,
                        start: Instant::now(),
                    };
                    let case = case.clone().map(|case| matrix::apply(case, point));
                    let case =
                        case.map(|case| artifacts.iter().fold(case, |case, to| case.trace_to(to.draft())));
                    match case.and_then(|case| attempt(&case)) {
                        Ok(report) => self.add_report(&place, report, artifacts.as_ref(), &mut results)?,
                        Err(error) => self.add_error(&place, &error, &mut results)?,
                    }
                }
            }
        }
        results.finish(self.command)
    }

    /// A checksum of the cases that the command tries. It leaves out folders, which may differ between the shards' machines.
    fn checksum(&self, files: &[PathBuf], points: &[Point]) -> u32 {
        let name = |file: &Path| file.file_name().map(|name| name.to_string_lossy().into_owned());
        let profile = self.shared.profile.as_ref().map(|profile| name(Path::new(profile)));
        let cases = (
            self.command,
            Vec::from_iter(files.iter().map(|file| name(file))),
            points,
            profile,
            &self.shared.set,
        );
        crc32fast::hash(serde_json::json!(cases).to_string().as_bytes())
    }

    /// `--expect` must be met. A file's `expect` is the verdict of a search, which single runs need not reach.
    fn expected(&self, report: &Report) -> Option<Property> {
        let own = report.expected.filter(|_| report.verdict != Verdict::Passed);
        self.shared.expect.map_or(own, |given| given.0)
    }

    fn add_report(
        &self,
        place: &CaseInBatch<'_>,
        mut report: Report,
        artifacts: Option<&Artifacts>,
        results: &mut Results,
    ) -> Result<(), InputError> {
        let shard = place.part.filter(|part| part.divides_case).map(|part| part.number);
        let kept =
            artifacts.map(|to| to.keep(&mut report, place.number, place.point, shard)).transpose()?.flatten();
        let expected = self.expected(&report);
        let run = repeat::SimulatedRun::of(&report.figures);
        let command = |flags: &[String]| repeat::command(self, place.file, run, place.point, flags);
        report.set_repeats(command);
        let findings = report.findings();
        let judgement = Judgement::of(&report.verdict, &findings, &report.warnings, expected);
        let repeat = findings.into_iter().next().and_then(|first| first.repeat);
        let share =
            place.part.filter(|part| part.divides_case && matches!(report.figures, Figures::Check { .. }));
        let mut text = report.to_string();
        if self.shared.trace.is_some() && report.trace.is_none() {
            text += &fact("trace", "not written, as there is no counterexample");
        }
        let reached = match &report.figures {
            Figures::Check { states, unreached, .. } | Figures::Verify { states, unreached, .. }
                if self.coverage =>
            {
                Some(coverage::reached(*states, unreached))
            }
            _ => None,
        };
        // Otherwise the summary has the coverage of all the cases together.
        if place.is_alone && !self.shared.brief {
            text += &coverage::lines(&reached);
        }
        text.extend(share.map(|share| {
            fact(
                "shard",
                &format!("{share} of the runs; only `rendez merge` of all can say that the job holds"),
            )
        }));
        text.extend(judgement.expectation.iter().map(|expectation| fact("expected", expectation)));
        text.extend(repeat.iter().map(|command| fact("repeat", command)));
        kept.map(|kept| kept.explain(&report, &text)).transpose()?;
        let row =
            Row { point: place.point.clone(), figures: SimFigures::of(&report), repeat: repeat.clone() };
        let highlight = Some(Highlight::of(&report));
        let entry = Entry { highlight, reached: reached.clone(), row, ..place.entry(judgement, text) };
        results.add(
            entry,
            &Json { expected, repeat, share_of: share.map(|_| command(&[])), reached, ..place.json(&report) },
        )
    }

    fn add_error(
        &self,
        place: &CaseInBatch<'_>,
        error: &InputError,
        results: &mut Results,
    ) -> Result<(), InputError> {
        let text = error.to_string();
        let mut json = serde_json::json!({ "file": place.file.to_string_lossy(), "verdict": "error", "command": self.command, "message": text });
        if let Some(at) = error.location() {
            json["at"] = serde_json::json!(at);
        }
        results.add(place.entry(Judgement::error(error.message()), text), &place.json(json))
    }
}
