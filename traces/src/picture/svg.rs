//! A still picture: the sequence of messages, and how one receiver served its senders.

use super::Picture;
use super::finding::Finding;
use super::rows::{CallMark, MessageMark};
use indexmap::IndexSet;
use quick_xml::escape::escape;
use rendez_model::units::{format_count, format_time};
use rendez_model::{FastMap, Rank};
use std::collections::BTreeSet;

const WIDTH: f64 = 760.0;
/// The plots' left and right edges.
const LEFT: f64 = 136.0;
const RIGHT: f64 = WIDTH - 100.0;
const LANE: f64 = 24.0;
const LANES_MAX: usize = 32;
const ARROWS_MAX: usize = 2_000;
const LINE_CHARS_MAX: usize = 110;

/// The same colours as the page's: senders, then each [`CallKind`](crate::CallKind).
const SENDERS: [&str; 8] =
    ["#64748b", "#2563eb", "#d97706", "#059669", "#9333ea", "#0891b2", "#db2777", "#65a30d"];
const CALLS: [&str; 6] = ["#bfdbfe", "#bbf7d0", "#fde9b8", "#e9d5ff", "#e2e8f0", "#e2e8f0"];
const ALARM: &str = "#dc2626";
/// The events of a lossy link that are marked: each one's name, its shape as a path, and the sign that looks like it.
const LINK_FAULTS: [(&str, &str, char); 4] = [
    ("lost", "m-4 -4l8 8m0 -8l-8 8", '×'),
    ("duplicate", "m-4 -2h8m-8 4h8", '='),
    ("overtaken", "m-4 4l4 -8l4 8z", '△'),
    ("timeout", "m-3 -3h6v6h-6z", '□'),
];

/// The runs, one above the other. Each shows at most 32 ranks: first those that the verdict is about.
pub fn svg(runs: &[Picture]) -> String {
    let mut drawing = Drawing { body: String::new(), y: 0.0 };
    for run in runs {
        drawing.heading(run);
        drawing.sequence(run);
        drawing.service(run);
        drawing.axis(run);
    }
    let Drawing { body, y } = drawing;
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{y}\" viewBox=\"0 0 {WIDTH} {y}\" \
         font-family=\"sans-serif\" font-size=\"12\" fill=\"#1e293b\">\n\
         <marker id=\"head\" viewBox=\"0 0 8 8\" refX=\"7\" refY=\"4\" markerWidth=\"5\" markerHeight=\"5\" \
         orient=\"auto\"><path d=\"M0 0L8 4L0 8z\" fill=\"{ALARM}\"/></marker>\n\
         <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{body}</svg>\n"
    )
}

/// The SVG so far.
struct Drawing {
    body: String,
    /// Where the next part goes.
    y: f64,
}

impl Picture {
    fn x(&self, ns: u64) -> f64 {
        let [first, last] = self.span;
        LEFT + (RIGHT - LEFT) * (ns.clamp(first, last) - first) as f64 / (last - first) as f64
    }

    fn label(&self, rank: Rank) -> String {
        format!(
            "{} {rank}",
            Some(&self.roles[rank.index()][..]).filter(|role| !role.is_empty()).unwrap_or("rank")
        )
    }

    fn stuck(&self) -> &[Rank] {
        self.finding.as_ref().map_or(&[], |finding| &finding.stuck)
    }

    /// The ranks that wait for each other, unless they come to that after the part that is drawn.
    fn cycle(&self) -> &[Rank] {
        self.finding.as_ref().filter(|_| !self.cut[1]).map_or(&[], |finding| &finding.cycle)
    }

    /// The messages between these ranks that get an arrow, and whether that is all of them. If there are too many, each
    /// sender and receiver have their share, spread evenly over the time.
    fn sample(&self, ranks: &BTreeSet<Rank>) -> (Vec<&MessageMark>, bool) {
        let is_shown = |message: &&MessageMark| {
            ranks.contains(&message.from) && ranks.contains(&message.to) && message.sent_ns <= self.span[1]
        };
        let mut messages: Vec<&MessageMark> = self.marks.messages.iter().filter(is_shown).collect();
        let is_whole = messages.len() <= ARROWS_MAX;
        if !is_whole {
            // A pair shows its first message in each slice of time. The pairs' slices are staggered, or the sample
            // would look like bursts.
            let pairs: IndexSet<(Rank, Rank)> = messages.iter().map(|it| (it.from, it.to)).collect();
            let length_ns = (self.span[1] - self.span[0]).div_ceil((ARROWS_MAX / pairs.len()) as u64);
            let mut slices = BTreeSet::new();
            messages.retain(|message| {
                let place = pairs.get_index_of(&(message.from, message.to)).expect("every pair was listed");
                let shift_ns = length_ns / pairs.len() as u64 * place as u64;
                slices.insert((place, message.sent_ns.saturating_add(shift_ns) / length_ns))
            });
        }
        (messages, is_whole)
    }

    /// The ranks that get a lane: first those that the verdict is about.
    fn shown(&self) -> BTreeSet<Rank> {
        let named = self.finding.iter().flat_map(Finding::lines).map(|line| line.rank);
        let named = named.filter(|rank| rank.index() < self.roles.len());
        let notable = named.chain(self.cycle().iter().chain(self.stuck()).chain([&self.focus]).copied());
        let mut shown = BTreeSet::new();
        for rank in notable.chain((0..self.roles.len() as u32).map(Rank)) {
            if shown.len() < LANES_MAX {
                shown.insert(rank);
            }
        }
        shown
    }
}

impl Drawing {
    fn text(&mut self, x: f64, y: f64, style: &str, text: &str) {
        // XML has no way to write most control characters.
        let fit = |c: &char| !c.is_control() && !matches!(c, '\u{fffe}' | '\u{ffff}');
        let text: String = text.chars().filter(fit).take(LINE_CHARS_MAX).collect();
        self.body += &format!("<text x=\"{x:.0}\" y=\"{y:.0}\" {style}>{}</text>\n", escape(&text));
    }

    fn path(&mut self, style: &str, path: &str) {
        if !path.is_empty() {
            self.body += &format!("<path {style} d=\"{path}\"/>\n");
        }
    }

    /// Bars along a line, joined where they touch, so that there are no more than pixels.
    fn bars(&mut self, style: &str, y: f64, height: f64, spans: impl Iterator<Item = [f64; 2]>) {
        let mut spans: Vec<[f64; 2]> = spans.map(|[from, to]| [from, to.max(from + 1.0)]).collect();
        spans.sort_by(|a, b| a[0].total_cmp(&b[0]));
        spans.dedup_by(|next, last| {
            let joined = next[0] <= last[1];
            last[1] = if joined { last[1].max(next[1]) } else { last[1] };
            joined
        });
        let top = y - height / 2.0;
        let bar = |[from, to]: &[f64; 2]| format!("M{from:.1} {top:.0}H{to:.1}v{height}H{from:.1}z");
        self.path(style, &spans.iter().map(bar).collect::<String>());
    }

    fn heading(&mut self, run: &Picture) {
        let title = if run.carrier.is_empty() {
            run.title.clone()
        } else {
            format!("{}: {}", run.carrier, run.title)
        };
        self.text(12.0, self.y + 24.0, "font-size=\"14\" font-weight=\"bold\"", &title);
        let colour = if run.finding.is_some() { ALARM } else { "#475569" };
        self.text(12.0, self.y + 42.0, &format!("fill=\"{colour}\""), &run.headline);
        self.y += 52.0;
        if let Some(remark) = run.finding.as_ref().and_then(|finding| finding.remark.as_ref()) {
            self.text(12.0, self.y + 8.0, "fill=\"#475569\"", remark);
            self.y += 18.0;
        }
    }

    fn caption(&mut self, text: &str) {
        self.text(LEFT, self.y + 14.0, "fill=\"#475569\"", text);
        self.y += 20.0;
    }

    fn lane(&mut self, run: &Picture, rank: Rank) -> f64 {
        let y = self.y + LANE / 2.0;
        self.text(LEFT - 8.0, y + 4.0, "text-anchor=\"end\"", &run.label(rank));
        self.path("stroke=\"#e2e8f0\"", &format!("M{LEFT} {y}H{RIGHT}"));
        self.y += LANE;
        y
    }

    fn sequence(&mut self, run: &Picture) {
        let shown = run.shown();
        let (messages, is_whole) = run.sample(&shown);
        let mut caption = String::from("Calls and messages");
        if shown.len() < run.roles.len() {
            caption += &format!(", for {} of {} ranks", shown.len(), format_count(run.roles.len() as u64));
        }
        if !is_whole {
            caption += "; a sample of each pair's messages is drawn";
        }
        self.caption(&caption);
        if let Some([from, to]) = run.repeats {
            let height = LANE * shown.len() as f64;
            let style = format!("fill=\"{ALARM}\" opacity=\"0.1\"");
            self.bars(&style, self.y + height / 2.0, height, [[run.x(from), run.x(to)]].into_iter());
            self.text(
                RIGHT,
                self.y - 6.0,
                &format!("fill=\"{ALARM}\" text-anchor=\"end\""),
                "the shaded part repeats for ever",
            );
        }
        let lanes: FastMap<Rank, f64> = shown.iter().map(|&rank| (rank, self.calls(run, rank))).collect();
        let mut arrows = SENDERS.map(|_| String::new());
        for &MessageMark { from, to, sent_ns, arrived_ns, received_ns, .. } in messages {
            if let (Some(top), Some(bottom), Some(end)) =
                (lanes.get(&from), lanes.get(&to), arrived_ns.or(received_ns))
            {
                arrows[from.index() % SENDERS.len()] +=
                    &format!("M{:.1} {top}L{:.1} {bottom}", run.x(sent_ns), run.x(end));
            }
        }
        for (colour, arrows) in SENDERS.iter().zip(&arrows) {
            self.path(&format!("stroke=\"{colour}\" stroke-width=\"0.6\""), arrows);
        }
        self.link_faults(run, &lanes);
        for (rank, next) in run.cycle().iter().zip(run.cycle().iter().cycle().skip(1)) {
            if let Some((from, to)) = lanes.get(rank).zip(lanes.get(next)) {
                let (x, bend) = (RIGHT + 4.0, RIGHT + if from < to { 26.0 } else { 70.0 });
                let style = format!(
                    "fill=\"none\" stroke=\"{ALARM}\" stroke-width=\"1.5\" marker-end=\"url(#head)\""
                );
                self.path(&style, &format!("M{x} {}C{bend} {from} {bend} {to} {x} {}", from + 3.0, to - 3.0));
            }
        }
    }

    /// Draws what went wrong on lossy links, each thing at the rank that it befell.
    fn link_faults(&mut self, run: &Picture, lanes: &FastMap<Rank, f64>) {
        let mut legend = Vec::new();
        for (event, shape, sign) in LINK_FAULTS {
            let marks = run.marks.datagrams.iter().filter(|mark| run.marks.words[mark.event] == event);
            let places =
                marks.filter_map(|mark| Some((run.x(mark.at_ns) as u32, *lanes.get(&mark.to)? as u32)));
            let places: BTreeSet<(u32, u32)> = places.collect();
            let path: String = places.iter().map(|(x, y)| format!("M{x} {y}{shape}")).collect();
            self.path(&format!("fill=\"none\" stroke=\"{ALARM}\""), &path);
            legend.extend((!places.is_empty()).then(|| format!("{sign} {event}")));
        }
        if !legend.is_empty() {
            self.caption(&format!("On the link: {}", legend.join(", ")));
        }
    }

    /// Draws a rank's lane, and returns the y of its line.
    fn calls(&mut self, run: &Picture, rank: Rank) -> f64 {
        let (y, calls) = (self.lane(run, rank), run.marks.calls_of(rank));
        let span = |call: &CallMark| [run.x(call.start_ns), call.end_ns.map_or(RIGHT, |ns| run.x(ns))];
        for (kind, colour) in (0..).zip(CALLS) {
            self.bars(
                &format!("fill=\"{colour}\""),
                y,
                10.0,
                calls.iter().filter(|call| call.kind as u8 == kind).map(span),
            );
        }
        let last = calls.last().filter(|call| call.end_ns.is_none() && run.stuck().contains(&rank));
        self.bars(
            &format!("fill=\"{ALARM}\""),
            y,
            10.0,
            last.map(|call| [run.x(call.start_ns), RIGHT + 3.0]).into_iter(),
        );
        y
    }

    fn service(&mut self, run: &Picture) {
        let senders: Vec<_> = run
            .service
            .iter()
            .map(|it| it.served)
            .filter(|served| served.receiver == run.focus)
            .take(LANES_MAX)
            .collect();
        if senders.len() < 2 {
            return;
        }
        self.caption(&format!(
            "Service at {}: pale while a message waits, dark when one is taken",
            run.label(run.focus)
        ));
        self.text(WIDTH - 12.0, self.y - 6.0, "text-anchor=\"end\" fill=\"#475569\"", "worst bypass");
        for served in senders {
            let (y, colour) = (self.lane(run, served.sender), SENDERS[served.sender.index() % SENDERS.len()]);
            let own = run.marks.messages.iter().filter(|it| {
                (it.from, it.to) == (served.sender, run.focus)
                    && it.tag.is_some()
                    && it.sent_ns <= run.span[1]
            });
            let waits = own.clone().filter_map(|message| {
                let MessageMark { sent_ns, arrived_ns, received_ns, .. } = *message;
                let since = if run.from_arrival { arrived_ns? } else { sent_ns };
                Some([run.x(since), received_ns.map_or(RIGHT, |ns| run.x(ns))])
            });
            self.bars(&format!("fill=\"{colour}\" opacity=\"0.2\""), y, 16.0, waits);
            let taken = own
                .filter_map(|message| message.received_ns.filter(|&ns| ns <= run.span[1]))
                .map(|ns| [run.x(ns); 2]);
            self.bars(&format!("fill=\"{colour}\""), y, 16.0, taken);
            self.text(
                WIDTH - 12.0,
                y + 4.0,
                "text-anchor=\"end\"",
                &format_count(served.worst_bypass.into()),
            );
        }
    }

    fn axis(&mut self, run: &Picture) {
        let [first, last] = run.span;
        let rough = ((last - first) / 6).max(1);
        let unit = 10u64.pow(rough.ilog10());
        let step =
            [1, 2, 5, 10].map(|times| unit.saturating_mul(times)).into_iter().find(|&step| step >= rough);
        let step = step.unwrap_or(rough);
        for tick in (first.div_ceil(step)..=last / step).map(|nth| nth * step) {
            let label = if run.untimed { format!("step {tick}") } else { format_time(tick) };
            self.path("stroke=\"#94a3b8\"", &format!("M{:.0} {}v4", run.x(tick), self.y));
            self.text(run.x(tick), self.y + 17.0, "text-anchor=\"middle\" fill=\"#475569\"", &label);
        }
        self.y += 28.0;
    }
}
