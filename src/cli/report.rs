//! `rendez report`.

use super::format::Format;
use super::results::{Judgement, Status};
use super::{destination::Destination, output};
use clap::Args;
use rendez::model::units;
use rendez::traces::Trace;
use rendez::traces::picture::{self, Picture};
use rendez::{Case, InputError};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct ReportArgs {
    /// A trace, or two to set side by side
    #[arg(value_name = "TRACE", required = true, num_args = 1..=2)]
    pub files: Vec<PathBuf>,
    /// Draw it: a page (.html), a still picture (.svg), or a file for Perfetto (.json)
    #[arg(short, long, value_name = "OUT", conflicts_with = "json")]
    pub output: Option<PathBuf>,
    /// Draw nothing before this time, such as 20ms
    #[arg(long, value_name = "T", requires = "output", conflicts_with = "json", value_parser = units::parse_time)]
    pub from: Option<u64>,
    /// Draw nothing after this time
    #[arg(long, value_name = "T", requires = "output", conflicts_with = "json", value_parser = units::parse_time)]
    pub to: Option<u64>,
    /// Print one JSON object for each trace
    #[arg(long)]
    pub json: bool,
}

/// The status is that of the verdicts that are printed. Drawing prints none, and succeeds once it is written.
pub fn main(args: &ReportArgs) -> Result<Status, InputError> {
    let traces: Vec<Trace> =
        args.files.iter().map(|file| rendez::open_trace(file)).collect::<Result<_, _>>()?;
    if let Some(path) = &args.output {
        let window_ns = args.from.unwrap_or(0)..=args.to.unwrap_or(u64::MAX);
        if window_ns.is_empty() {
            return Err(InputError::new("--from is later than --to"));
        }
        return draw(&traces, window_ns, path).map(|()| Status::Success);
    }
    let mut status = Status::Success;
    for trace in &traces {
        let report = Case::of_trace(trace)?.explain_with_replays()?;
        status = status.max(Judgement::of(&report.verdict, &[], &[], None).status);
        output::print(&match args.json {
            true => serde_json::to_string(&report).expect("a report's maps have strings for keys") + "\n",
            false => output::Highlight::of(&report).apply(&report.to_string()),
        })?;
    }
    Ok(status)
}

/// Draws traces in the form that the file's name asks for.
pub fn draw(traces: &[Trace], window_ns: RangeInclusive<u64>, path: &Path) -> Result<(), InputError> {
    let pictures =
        || traces.iter().map(|trace| Picture::of(trace, window_ns.clone())).collect::<Result<Vec<_>, _>>();
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match (extension.as_str(), traces) {
        ("html" | "htm", _) => {
            let destination = Destination::new(path, Format::Page)?;
            let mut pictures = pictures()?;
            for (picture, trace) in pictures.iter_mut().zip(traces) {
                let report = Case::of_trace(trace)?.explain_with_replays()?;
                (picture.explanation, picture.time) = (report.to_string(), report.time);
                if let Some(transcript) = Case::of_trace(trace)?.transcript_of_trace() {
                    picture.add_transcript(trace, &transcript)?;
                }
            }
            destination.write(picture::page(&pictures).as_bytes())
        }
        ("svg", _) => Destination::new(path, Format::Picture)?.write(picture::svg(&pictures()?).as_bytes()),
        ("json", [trace]) => Destination::new(path, Format::Perfetto)?
            .stream(|out| picture::perfetto(trace, window_ns.clone(), out)),
        ("json", _) => Err(InputError::new("a file for Perfetto holds one trace")),
        _ => Err(InputError::new(format!("{} must end in .html, .svg or .json", path.display()))),
    }
}
