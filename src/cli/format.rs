//! The kinds of file that the command writes: which names suit each, and how to recognise an earlier one.

use rendez::{InputError, traces::Trace};
use std::{fmt, fs::File, io::Read, path::Path};

/// The comment that marks a plot of `rendez bench`.
pub const PLOT_MARK: &str = "<!-- Drawn by `rendez bench` -->";
/// How a fitted profile starts.
pub const FITTED_MARK: &str = "# Fitted by `rendez bench --save-profile`";

/// How much of a file is read to recognise it.
const START_BYTES: u64 = 1 << 20;

/// Extensions that promise a format. A trace or JUnit XML may have any name that promises no other.
const KNOWN_EXTENSIONS: [&str; 30] = [
    "c", "cc", "cpp", "csv", "cxx", "f", "f90", "gz", "h", "hpp", "htm", "html", "json", "jsonl", "md",
    "otf2", "pdf", "pml", "png", "py", "rs", "sh", "svg", "tla", "toml", "trace", "xml", "yaml", "yml",
    "zip",
];

/// What an output file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Trace,
    Junit,
    CProgram,
    Page,
    Picture,
    Perfetto,
    /// The text of a violation's report, in the folder of `--artifacts`.
    ReportText,
    ManPage,
    Plot,
    FittedProfile,
    /// The scenario of a violation that `verify` found.
    Counterexample,
    ProbedProfile,
    /// The scenario of a failure that `stress` found, and its C file.
    StressScenario,
    Reproducer,
}

impl Format {
    /// Whether a file is an earlier output in this format.
    pub fn wrote(self, path: &Path) -> bool {
        let mut start = Vec::new();
        if File::open(path).and_then(|file| file.take(START_BYTES).read_to_end(&mut start)).is_err() {
            return false;
        }
        let text = String::from_utf8_lossy(&start);
        let has = |opening, mark| text.starts_with(opening) && text.contains(mark);
        match self {
            Format::Trace => Trace::is_at(path),
            Format::Junit => has("<?xml", "<testsuites name=\"rendez "),
            Format::CProgram => text.starts_with("/* Written by `rendez export`"),
            Format::Page => has("<!doctype html>", "\n<title>Rendez</title>\n<noscript>"),
            Format::Picture => has("<svg xmlns=", "\n<marker id=\"head\" viewBox=\"0 0 8 8\" refX=\"7\""),
            Format::Perfetto => text.starts_with("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"),
            Format::ReportText => text.contains("\nviolated: "),
            Format::ManPage => has(".", "\n.TH rendez"),
            Format::Plot => has("<svg", PLOT_MARK),
            Format::FittedProfile => text.starts_with(FITTED_MARK),
            Format::Counterexample => text.starts_with(rendez::SCENARIO_MARK),
            Format::ProbedProfile => text.starts_with(rendez::PROBED_MARK),
            Format::StressScenario => text.starts_with(rendez::STRESS_SCENARIO_MARK),
            Format::Reproducer => text.starts_with(rendez::REPRODUCER_MARK),
        }
    }

    /// Fails if a file's extension would mislead whoever opens it.
    pub fn check_name(self, path: &Path) -> Result<(), InputError> {
        let Some(extension) = path.extension().map(|end| end.to_string_lossy()) else { return Ok(()) };
        let lower = extension.to_lowercase();
        let is_unknown = !KNOWN_EXTENSIONS.contains(&lower.as_str());
        let help = match (self, lower.as_str()) {
            (Format::Trace, _) if is_unknown || lower == "trace" || extension == "jsonl" => return Ok(()),
            (Format::Trace, "c") => "only a scenario has a program",
            (Format::Trace, "html" | "svg") => "`rendez report -o` draws a trace",
            (Format::Trace, "json") => {
                "end the name in .jsonl for JSON Lines; `rendez report -o` draws a trace for Perfetto"
            }
            (Format::Trace, _) => "end the name in .trace, or in .jsonl for JSON Lines",
            (Format::Junit, end) if !is_unknown && end != "xml" => "end the name in .xml",
            (Format::CProgram, end) if end != "c" => {
                "a scenario is exported only as C, so end the name in .c"
            }
            (Format::Plot, end) if end != "svg" => "end the name in .svg",
            (Format::FittedProfile | Format::ProbedProfile | Format::Counterexample, end)
                if !is_unknown && end != "toml" =>
            {
                "end the name in .toml"
            }
            _ => return Ok(()),
        };
        Err(InputError::new(format!("{}: {self} cannot be written as .{extension}", path.display()))
            .with_help(help))
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Format::Trace => "a trace",
            Format::Junit => "a JUnit report",
            Format::CProgram => "a C program",
            Format::Page => "a page",
            Format::Picture => "a picture",
            Format::Perfetto => "a file for Perfetto",
            Format::ReportText => "a report",
            Format::ManPage => "a man page",
            Format::Plot => "a plot",
            Format::FittedProfile => "a fitted profile",
            Format::Counterexample => "a counterexample's scenario",
            Format::ProbedProfile => "a probed profile",
            Format::StressScenario => "a failure's scenario",
            Format::Reproducer => "a failure's C file",
        })
    }
}
