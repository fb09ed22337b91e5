//! Sorting samples by floor, and comparing them in Markdown.

use crate::Sample;
use crate::contenders::Contender::{self, *};
use rendez::model::units::{format_count, format_size};

/// The floors of one level are within this factor of its centre.
const SPREAD: f64 = 1.3;
/// A level with less than this share of the samples is noise.
const SHARE_MIN: f64 = 0.05;

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

/// Takes out the largest group of samples that began and ended at one level, until only noise is left.
fn levels(samples: &[Sample]) -> Vec<Vec<&Sample>> {
    let near = |centre: f64, sample: &Sample| {
        sample.floor_ns.iter().all(|floor| (floor / centre).ln().abs() < SPREAD.ln())
    };
    let (mut left, mut levels): (Vec<_>, Vec<_>) = (samples.iter().collect(), Vec::new());
    loop {
        let count = |&centre: &f64| left.iter().filter(|sample| near(centre, sample)).count();
        let centre = left.iter().map(|sample| sample.floor_ns[0]).max_by_key(count);
        let Some(centre) = centre.filter(|centre| count(centre) as f64 > SHARE_MIN * samples.len() as f64)
        else {
            return levels;
        };
        levels.push(left.extract_if(.., |sample| near(centre, sample)).collect());
    }
}

/// A table for each level.
pub fn all(samples: &[Sample]) -> String {
    let mut rows = Vec::new();
    for row in samples.iter().map(|sample| (sample.metric.as_str(), sample.size)) {
        if !rows.contains(&row) {
            rows.push(row);
        }
    }
    levels(samples).iter().map(|level| table(level, &rows)).collect()
}

fn table(level: &[&Sample], rows: &[(&str, u64)]) -> String {
    let floor = median(level.iter().flat_map(|sample| sample.floor_ns)).expect("a level has samples");
    let mut text = format!(
        "\nFloor {floor:.0} ns: medians of {} samples; in brackets, against the better peer.\n\n",
        level.len()
    );
    let columns =
        [(OpenMpi, "Open MPI"), (Mpich, "MPICH"), (Rendez, "Rendez"), (RendezHeap, "Rendez, shared heap")];
    let (columns, names): (Vec<_>, Vec<_>) =
        columns.into_iter().filter(|(who, _)| who.runs_on(level[0].transport)).unzip();
    text += &format!(
        "| row | {} | fewest samples |\n|---|{}--:|\n",
        names.join(" | "),
        "--:|".repeat(names.len())
    );
    let ours = &columns[2..];
    let mut gains = vec![Vec::new(); ours.len()];
    for &(metric, size) in rows {
        let values = |who: Contender| {
            level
                .iter()
                .filter(move |it| (it.contender, it.metric.as_str(), it.size) == (who, metric, size))
                .map(|it| it.value)
        };
        let (unit, scale, digits) = match metric {
            "rate" => ("million/s", 1e6, 2),
            "bandwidth" => ("GB/s", 1e3, 1),
            _ => ("ns", 1.0, 0),
        };
        let by_depth = matches!(metric, "match" | "wildcard");
        let shown =
            |who| median(values(who)).map_or("-".into(), |value| format!("{:.digits$}", value / scale));
        let speed = |who| median(values(who)).map(|value| if unit == "ns" { 1.0 / value } else { value });
        let gain = |who| Some(speed(who)? / speed(OpenMpi)?.max(speed(Mpich)?));
        let size = if by_depth { format_count(size) } else { format_size(size) };
        text += &format!("| {metric} {size}, {unit} | {} | {} |", shown(OpenMpi), shown(Mpich));
        for (who, gains) in ours.iter().copied().zip(&mut gains) {
            text += &format!(
                " {}{} |",
                shown(who),
                gain(who).map_or(String::new(), |gain| format!(" ({gain:.2}×)"))
            );
            gains.extend((!by_depth).then(|| gain(who)));
        }
        text += &format!(" {} |\n", columns.iter().map(|&who| values(who).count()).min().unwrap_or(0));
    }
    // A row that somebody never ran at this level leaves the mean unknown.
    let means = gains.iter().map(|gains| {
        let logs: Option<f64> = gains.iter().map(|gain| gain.map(f64::ln)).sum();
        logs.map_or("-".into(), |logs| format!("{:.2}×", (logs / gains.len() as f64).exp()))
    });
    text + &format!(
        "| geometric mean, without the rows of matching | | | {} | |\n",
        means.collect::<Vec<_>>().join(" | ")
    )
}
