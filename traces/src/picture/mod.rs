//! Pictures of a trace: a page to explore, an SVG to paste, and a file for Perfetto.

mod marks;
mod perfetto;
mod svg;

pub use perfetto::perfetto;
pub use svg::svg;

use crate::{Analysis, FinalState, SenderService, Trace};
use marks::Marks;
use rendez_model::{InputError, Property, Rank};
use serde::Serialize;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// All that is drawn of one run.
#[derive(Serialize)]
pub struct Picture {
    /// The whole report in words, for the page to show.
    pub explanation: String,
    name: String,
    title: String,
    carrier: String,
    /// Whether times count steps.
    untimed: bool,
    /// Whether a message waits from its arrival, and not from its send.
    from_arrival: bool,
    /// Each rank's role, or nothing.
    roles: Vec<String>,
    /// The place of each site that is drawn.
    sites: BTreeMap<u32, String>,
    /// The verdict in a line.
    headline: String,
    violated: bool,
    stuck: Vec<Rank>,
    /// Ranks each of which waits for the next, and the last for the first.
    cycle: Vec<Rank>,
    /// For an endless run, the steps at which the first round of its cycle starts and ends.
    repeats: Option<[u64; 2]>,
    service: Vec<SenderService>,
    /// The receiver that treated its senders worst.
    focus: Rank,
    /// The first and the last time that are drawn.
    span: [u64; 2],
    #[serde(flatten)]
    marks: Marks,
}

impl Picture {
    /// The most calls, messages, packets and changes of a queue in one picture.
    pub const MARKS_MAX: usize = 4_000_000;

    /// Draws the part of a trace that touches a window of time.
    pub fn of(trace: &Trace, window_ns: RangeInclusive<u64>) -> Result<Picture, InputError> {
        let header = trace.header();
        let analysis = Analysis::of(trace, Marks::new(header.ranks, window_ns))?;
        if analysis.timeline.len() > Picture::MARKS_MAX {
            return Err(InputError::new(format!(
                "{} has more than the {} marks that one picture holds; choose a part with --from and --to",
                trace.name(),
                rendez_model::units::format_count(Picture::MARKS_MAX as u64)
            )));
        }
        let violation = analysis.violation(header.properties.max_bypass)?;
        let deadlock = violation.as_ref().is_some_and(|violation| violation.property == Property::Deadlock);
        let hang = analysis.hang(header.origin.is_engine() && deadlock);
        let ranks = || (0..header.ranks).map(Rank);
        let cycle_steps = trace.ending().and_then(|ending| ending.loop_from.zip(ending.loop_steps));
        let service = analysis.service.by_sender();
        let (from_arrival, partial) = (analysis.waits_from_arrival(), analysis.is_partial());
        let marks = analysis.timeline;
        Ok(Picture {
            explanation: String::new(),
            name: trace.name().into(),
            title: header.title.clone().unwrap_or_else(|| header.source.clone()),
            carrier: header.carrier.clone(),
            untimed: header.untimed,
            from_arrival,
            roles: ranks().map(|rank| trace.role(rank).unwrap_or_default().into()).collect(),
            sites: marks.sites().map(|site| (site.0, trace.locate(site).to_string())).collect(),
            violated: violation.is_some(),
            headline: match violation {
                Some(violation) => violation.headline(),
                None if partial => "the trace ends before the job does, and shows no violation".into(),
                None => "no violation in this run".into(),
            },
            stuck: ranks().filter(|rank| hang.final_states[rank.index()] == FinalState::Stuck).collect(),
            cycle: hang.cycle,
            repeats: cycle_steps.map(|(from, steps)| [from, from.saturating_add(steps)]),
            focus: worst_receiver(&service),
            service,
            span: marks.span(),
            marks,
        })
    }
}

/// The receiver with the worst bypass, or else with the most senders.
fn worst_receiver(service: &[SenderService]) -> Rank {
    let receivers = service.chunk_by(|a, b| a.receiver == b.receiver).rev();
    let worst =
        |senders: &&[SenderService]| (senders.iter().map(|served| served.worst_bypass).max(), senders.len());
    receivers.max_by_key(worst).map_or(Rank(0), |senders| senders[0].receiver)
}

/// One self-contained page, with the runs side by side. It loads nothing, and its policy forbids it to.
pub fn page(runs: &[Picture]) -> String {
    let data = serde_json::to_string(runs).expect("a picture's maps have numbers for keys");
    // All that users wrote is in the data, which only `<` could end early. The script shows it as text.
    let data = data.replace('<', "\\u003c");
    let script = [
        include_str!("page/run.js"),
        include_str!("page/plot.js"),
        include_str!("page/sequence.js"),
        include_str!("page/queues.js"),
        include_str!("page/main.js"),
    ];
    let (frame, style, script) =
        (include_str!("page/frame.html"), include_str!("page/style.css"), script.concat());
    format!(
        "{frame}<style>\n{style}</style>\n<script type=\"application/json\" id=\"data\">{data}</script>\n\
         <script>\n\"use strict\";\n{script}</script>\n"
    )
}
