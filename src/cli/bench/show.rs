//! A benchmark's results as a table and as a plot.

use super::Column;
use super::plan::{Figure, Metric};
use crate::cli::format::PLOT_MARK;
use clap::ValueEnum;
use plotters::coord::Shift;
use plotters::prelude::*;
use rendez::model::units::{format_count, format_size, format_size_rounded, format_time};
use rendez::{job_footprint, protocols::Footprint};
use std::ops::Range;

const WIDTH: usize = 11;
const CHART_PIXELS: u32 = 760;
const LEGEND_PIXELS: u32 = 230;

fn shown(figure: &Figure) -> f64 {
    figure.median.value / figure.row.metric.shown_as().1
}

fn cell(figure: &Figure) -> String {
    match figure.row.metric {
        Metric::Rate | Metric::Bandwidth => format!("{:.2}", shown(figure)),
        _ => format_count(shown(figure).round() as u64),
    }
}

/// The lowest and the highest floor beside the medians of these columns.
pub fn floors(columns: &[Column]) -> Option<String> {
    let floors = || {
        columns.iter().flat_map(|column| &column.figures).flat_map(|figure| figure.median.floor_ns).flatten()
    };
    Some(format!("{:.0}-{:.0}", floors().reduce(f64::min)?, floors().reduce(f64::max)?))
}

/// The neighbouring sizes between which the time grows most beyond the growth in size, and by what factor.
/// Neighbours that were timed at different floors say nothing about the protocols.
fn steepest(figures: &[Figure]) -> Option<(f64, usize, usize)> {
    let step = |[a, b]: &[Figure; 2]| {
        let floors = || [a, b].into_iter().flat_map(|figure| figure.median.floor_ns).flatten();
        let steady = floors().fold(0.0, f64::max) < 1.5 * floors().fold(f64::MAX, f64::min);
        let growth = b.row.size as f64 / a.row.size.max(1) as f64;
        steady.then_some((b.median.value / a.median.value / growth, a.row.size, b.row.size))
    };
    figures.array_windows().filter_map(step).max_by(|a, b| a.0.total_cmp(&b.0))
}

pub fn table(columns: &[Column], sweep: bool) -> String {
    let line = |title: &str, cell: &dyn Fn(&Column) -> Option<String>| {
        let cells = columns.iter().map(|column| format!("{:>WIDTH$}", cell(column).unwrap_or("-".into())));
        format!("{title:28}{}\n", cells.collect::<String>())
    };
    let mut text = line("", &|column| Some(column.transport.to_string()));
    text += &line("", &|column| Some(column.mechanism.to_string()));
    let longest = columns.iter().max_by_key(|column| column.figures.len());
    for row in longest.iter().flat_map(|column| &column.figures).map(|figure| figure.row) {
        text += &line(&row.to_string(), &|column| column.figures.iter().find(|it| it.row == row).map(cell));
    }
    text += &line("floor, ns", &|column| floors(std::slice::from_ref(column)));
    let mut footprint = |title, figure: fn(Footprint) -> Option<String>| {
        text += &line(title, &|column| figure(job_footprint(&column.shared_memory)));
    };
    footprint("time to start", |job| Some(format_time(job.start_ns)));
    if columns.iter().flat_map(|column| &column.shared_memory).any(|rank| rank.mapped_bytes > 0) {
        footprint("mapped by a rank", |job| {
            (job.mapped_bytes > 0).then(|| format_size_rounded(job.mapped_bytes))
        });
        footprint("touched by both", |job| {
            (job.mapped_bytes > 0).then(|| format_size_rounded(job.touched_bytes))
        });
        footprint("allocations", |job| (job.mapped_bytes > 0).then(|| format_count(job.allocations)));
    }
    for column in columns.iter().filter(|_| sweep) {
        if let Some((factor, from, to)) = steepest(&column.figures) {
            let (from, to) = (format_size(from as u64), format_size(to as u64));
            text +=
                &format!("{column}: the steepest step, {from} to {to}, is {factor:.2} times that in size\n");
        }
    }
    text
}

type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

/// A panel for each metric, with a line for each column, as SVG.
pub fn plot(columns: &[Column]) -> Result<String, DrawingAreaErrorKind<std::io::Error>> {
    let measured = |metric: &&Metric| columns.iter().any(|column| !points(column, **metric).is_empty());
    let metrics: Vec<_> = Metric::value_variants().iter().filter(measured).collect();
    let mut svg = String::new();
    let page =
        SVGBackend::with_string(&mut svg, (CHART_PIXELS + LEGEND_PIXELS, 420 * metrics.len().max(1) as u32))
            .into_drawing_area();
    page.fill(&WHITE)?;
    for (area, &metric) in page.split_evenly((metrics.len().max(1), 1)).iter().zip(metrics) {
        panel(area, metric, columns)?;
    }
    page.present()?;
    drop(page);
    Ok(svg.replacen('\n', &format!("\n{PLOT_MARK}\n"), 1))
}

fn points(column: &Column, metric: Metric) -> Vec<(f64, f64)> {
    let figures = column.figures.iter().filter(|figure| figure.row.metric == metric && figure.row.size > 0);
    figures.map(|figure| (figure.row.size as f64, shown(figure))).collect()
}

/// Round values within a logarithmic axis: 1, 2 and 5 of each decade, or only the 1s if it spans many.
fn ticks(span: &Range<f64>) -> Vec<f64> {
    let steps = if span.end / span.start > 1e4 { &[1.0][..] } else { &[1.0, 2.0, 5.0] };
    let all = (-2..12).flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)));
    all.filter(|tick| span.contains(tick)).collect()
}

fn panel(area: &DrawingArea<SVGBackend<'_>, Shift>, metric: Metric, columns: &[Column]) -> Drawn {
    let span = |of: fn((f64, f64)) -> f64| {
        let values = || columns.iter().flat_map(|column| points(column, metric)).map(of);
        values().fold(f64::MAX, f64::min) / 1.5..values().fold(0.0, f64::max) * 1.5
    };
    let sizes = span(|point| point.0).log_scale().base(if metric.by_depth() { 10.0 } else { 2.0 });
    let (values, (area, legend)) = (span(|point| point.1), area.split_horizontally(CHART_PIXELS));
    let mut chart = ChartBuilder::on(&area)
        .caption(format!("{metric}, {}", metric.shown_as().0), ("sans-serif", 22))
        .margin(16)
        .x_label_area_size(40)
        .y_label_area_size(70)
        .build_cartesian_2d(sizes, values.clone().log_scale().with_key_points(ticks(&values)))?;
    let size = if metric.by_depth() { format_count } else { format_size_rounded };
    (chart.configure_mesh().light_line_style(TRANSPARENT).label_style(("sans-serif", 14)))
        .x_desc(if metric.by_depth() { "posted receives" } else { "message size" })
        .x_label_formatter(&|&x| size(x.round() as u64))
        .y_label_formatter(&|&y| if y < 1.0 { format!("{y:.2}") } else { format_count(y.round() as u64) })
        .draw()?;
    let drawn = columns.iter().enumerate().filter(|(_, it)| !points(it, metric).is_empty());
    for (y, (index, column)) in (56..).step_by(20).zip(drawn) {
        let style = Palette99::pick(index).stroke_width(2);
        chart.draw_series(LineSeries::new(points(column, metric), style).point_size(2))?;
        legend.draw(&PathElement::new([(0, y), (18, y)], style))?;
        legend.draw(&Text::new(column.to_string(), (26, y - 6), ("sans-serif", 14)))?;
    }
    Ok(())
}
