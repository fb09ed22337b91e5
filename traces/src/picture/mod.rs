//! Pictures of a trace: a page to explore, an SVG to paste, and a file for Perfetto.

mod finding;
mod marks;
mod page;
mod perfetto;
mod requests;
mod rows;
mod steps;
mod svg;
mod table;

pub use page::page;
pub use perfetto::perfetto;
pub use svg::svg;

use crate::time::TimeReport;
use crate::{Analysis, SenderService, Trace};
use finding::{BypassTimes, Finding};
use marks::Marks;
use rendez_model::finding::Transcript;
use rendez_model::{Frame, InputError, Location, Rank, Site};
use serde::Serialize;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use steps::StepMark;

/// All that is drawn of one run.
#[derive(Serialize)]
pub struct Picture {
    /// The whole report in words, for the page to show.
    pub explanation: String,
    /// Where the whole run's time went, for the page to show.
    pub time: Option<TimeReport>,
    name: String,
    title: String,
    carrier: String,
    /// Whether times count steps.
    untimed: bool,
    /// Whether a message waits from its arrival, and not from its send.
    from_arrival: bool,
    /// Each rank's role, or nothing.
    roles: Vec<String>,
    /// The place of each site that is drawn or named.
    sites: BTreeMap<u32, Place>,
    /// The verdict in a line.
    headline: String,
    finding: Option<Finding>,
    /// For an endless run, the steps at which the first round of its cycle starts and ends.
    repeats: Option<[u64; 2]>,
    service: Vec<Service>,
    /// The receiver that treated its senders worst.
    focus: Rank,
    /// The first and the last time that are drawn.
    span: [u64; 2],
    /// Whether the run's start is left out, and whether its end is.
    cut: [bool; 2],
    /// The engine's account of each step, if it could be had.
    steps: Option<Vec<StepMark>>,
    #[serde(flatten)]
    marks: Marks,
}

/// Where a call was made.
#[derive(Serialize)]
struct Place {
    #[serde(flatten)]
    location: Location,
    /// The user's frames, innermost first.
    stack: Vec<Frame>,
}

/// How one receiver served one sender, and what it left waiting.
#[derive(Serialize)]
struct Service {
    #[serde(flatten)]
    served: SenderService,
    /// How many messages were still waiting when the run ended.
    unreceived: u64,
    /// Whether the longest wait is that of such a message.
    longest_is_unended: bool,
}

impl Picture {
    /// The most calls, messages and packets in one picture.
    pub const MARKS_MAX: usize = 4_000_000;

    /// Draws the part of a trace that touches a window of time.
    pub fn of(trace: &Trace, window_ns: RangeInclusive<u64>) -> Result<Picture, InputError> {
        let header = trace.header();
        let (analysis, bypass) = analyse(trace, &window_ns)?;
        let violation = analysis.violation(header.properties.max_bypass)?;
        let finding = violation.as_ref().map(|violation| Finding::of(trace, &analysis, violation, &bypass));
        let cycle_steps = trace.ending().and_then(|ending| ending.loop_from.zip(ending.loop_steps));
        let unsuccessful = trace.ending().and_then(|ending| ending.unsuccessful.clone());
        let service = service(&analysis);
        let (from_arrival, partial) = (analysis.waits_from_arrival(), analysis.is_partial());
        let marks = analysis.timeline;
        let mut sites = BTreeMap::new();
        let named = finding.iter().flat_map(Finding::lines).filter_map(|line| line.site);
        locate(trace, marks.sites().chain(named), &mut sites);
        Ok(Picture {
            explanation: String::new(),
            time: None,
            name: trace.name().into(),
            title: header.title.clone().unwrap_or_else(|| header.source.clone()),
            carrier: header.carrier.clone(),
            untimed: header.untimed,
            from_arrival,
            roles: (0..header.ranks).map(|rank| trace.role(Rank(rank)).unwrap_or_default().into()).collect(),
            sites,
            headline: match violation {
                Some(violation) => violation.headline(),
                None if partial => "the trace ends before the job does, and shows no violation".into(),
                None => unsuccessful.unwrap_or_else(|| "no violation in this run".into()),
            },
            finding,
            repeats: cycle_steps.map(|(from, steps)| [from, from.saturating_add(steps)]),
            focus: worst_receiver(&service),
            service,
            span: marks.span(),
            cut: marks.cut(),
            steps: None,
            marks,
        })
    }

    /// Adds the whole transcript of the trace that was drawn, so that the page can tell each step in the engine's words.
    pub fn add_transcript(&mut self, trace: &Trace, transcript: &Transcript) -> Result<(), InputError> {
        let steps = steps::steps(trace, transcript)?;
        let lines = steps.iter().filter(|step| step.at_ns <= self.span[1]).flat_map(|step| &step.lines);
        locate(trace, lines.filter_map(|line| line.site), &mut self.sites);
        self.steps = Some(steps);
        Ok(())
    }
}

/// Reads the whole trace, and keeps the marks that touch the window.
fn analyse(
    trace: &Trace,
    window_ns: &RangeInclusive<u64>,
) -> Result<(Analysis<Marks>, BypassTimes), InputError> {
    let (mut analysis, mut bypass) = (Analysis::new(trace, Marks::new(window_ns)), BypassTimes::default());
    trace.each(|rank, entry| {
        analysis.timeline.record(rank, entry);
        analysis.record(rank, entry.at_ns, &entry.record);
        if let Some(allowed) = trace.header().properties.max_bypass {
            bypass.update(entry.at_ns, analysis.totals().worst_bypass, allowed);
        }
    })?;
    analysis.timeline.end();
    analysis.close();
    analysis.timeline.sort();
    if analysis.timeline.len() > Picture::MARKS_MAX {
        return Err(InputError::new(format!(
            "{} has more than the {} marks that one picture holds; choose a part with --from and --to",
            trace.name(),
            rendez_model::units::format_count(Picture::MARKS_MAX as u64)
        )));
    }
    Ok((analysis, bypass))
}

fn locate(trace: &Trace, sites: impl Iterator<Item = Site>, places: &mut BTreeMap<u32, Place>) {
    for site in sites {
        places.entry(site.0).or_insert_with(|| {
            let frames = trace.ending().and_then(|ending| ending.stacks.get(&site.0)).into_iter().flatten();
            Place { location: trace.locate(site), stack: frames.cloned().collect() }
        });
    }
}

/// The service of every pair of ranks. A wait that never ended lasts until the end of the run.
fn service(analysis: &Analysis<Marks>) -> Vec<Service> {
    let until_the_end = |mut served: SenderService| {
        let (unreceived, since_ns) = analysis.service.waiting(served.receiver, served.sender).unzip();
        let unended_ns = since_ns.map(|since_ns| analysis.timeline.end_ns.saturating_sub(since_ns));
        let longest_is_unended = unended_ns >= Some(served.longest_wait_ns);
        served.longest_wait_ns = served.longest_wait_ns.max(unended_ns.unwrap_or(0));
        Service { served, unreceived: unreceived.unwrap_or(0), longest_is_unended }
    };
    analysis.service.by_sender().into_iter().map(until_the_end).collect()
}

/// The receiver with the worst bypass, or else with the most senders.
fn worst_receiver(service: &[Service]) -> Rank {
    let receivers = service.chunk_by(|a, b| a.served.receiver == b.served.receiver).rev();
    let worst = |senders: &&[Service]| (senders.iter().map(|it| it.served.worst_bypass).max(), senders.len());
    receivers.max_by_key(worst).map_or(Rank(0), |senders| senders[0].served.receiver)
}
