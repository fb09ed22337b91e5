//! Tables with a row for each rank, or for each group of ranks in a large job.

use super::{name_in_role, table};
use rendez_model::Rank;

const ROWS_MAX: usize = 8;

/// A table of so many ranks, whose `cells` are given the ranks of a row. In a large job, neighbouring ranks of one
/// `role` share a row, which is to show their mean.
pub fn rank_table<'a>(
    ranks: usize,
    role: impl Fn(Rank) -> Option<&'a str>,
    headings: &[&str],
    cells: impl Fn(&[Rank]) -> Vec<String>,
) -> String {
    let all: Vec<Rank> = (0..ranks as u32).map(Rank).collect();
    let mut groups: Vec<&[Rank]> = all.chunk_by(|&a, &b| ranks > ROWS_MAX && role(a) == role(b)).collect();
    if groups.len() > ROWS_MAX {
        groups = vec![&all];
    }
    let header = [""].iter().chain(headings).map(|&heading| heading.into()).collect();
    let row = |group: &[Rank]| {
        let shared = role(group[0]).filter(|&first| group.iter().all(|&rank| role(rank) == Some(first)));
        [group_name(group, shared)].into_iter().chain(cells(group)).collect()
    };
    table(&[header].into_iter().chain(groups.into_iter().map(row)).collect::<Vec<_>>())
}

fn group_name(group: &[Rank], role: Option<&str>) -> String {
    let (first, last) = (group[0], group[group.len() - 1]);
    match role {
        _ if first == last => name_in_role(first, role),
        Some(role) => format!("ranks {first}-{last} ({role}), mean"),
        None => format!("ranks {first}-{last}, mean"),
    }
}
