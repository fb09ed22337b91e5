//! The critical path: the chain of computing and of calls, with no waiting in it, that leads to the run's end.

use super::intervals::Intervals;
use super::report::{CriticalPath, CriticalRegion, Place, Segment};
use super::run::{CallId, Region, Run};
use super::waits::Wait;
use crate::Trace;
use rendez_model::FastMap;
use std::cmp::Reverse;

const REGIONS_MAX: usize = 20;
const SEGMENTS_MAX: usize = 1000;

/// Walks back from the last rank to finish, and crosses to the peer at each wait.
pub(super) fn follow(trace: &Trace, run: &Run, waits: &[Intervals<Wait>]) -> CriticalPath {
    let mut path = CriticalPath { by_rank_ns: vec![0; waits.len()], ..CriticalPath::default() };
    let mut on_path: FastMap<Region, u64> = FastMap::default();
    // By rank, the earliest call reached. Clocks that disagree could otherwise lead the walk round in a circle.
    let mut reached = vec![u32::MAX; waits.len()];
    let mut call = run.last_to_finish();
    let mut now_ns = run.call(call).from_ns;
    let mut segment_end_ns = now_ns;
    let back_to = |now_ns: &mut u64, at_ns: u64| std::mem::replace(now_ns, at_ns.min(*now_ns)) - *now_ns;
    loop {
        let rank = call.rank;
        reached[rank.index()] = call.index;
        let (region, times) = run.computing_before(call);
        let computing_ns = back_to(&mut now_ns, times.start);
        path.computing_ns += computing_ns;
        *on_path.entry(region).or_default() += computing_ns;
        let mut next = None;
        if let Some(index) = call.index.checked_sub(1) {
            let (previous, waits) = (CallId { rank, index }, &waits[rank.index()]);
            let wait = waits.binary_search_by_key(&index, |wait| wait.value.call.index).ok();
            let wait = wait.map(|at| waits[at]);
            let wait = wait.filter(|it| it.value.peer.index < reached[it.value.peer.rank.index()]);
            path.in_mpi_ns += back_to(&mut now_ns, wait.map_or(run.call(previous).from_ns, |it| it.to_ns));
            next = Some(wait.map_or(previous, |wait| wait.value.peer));
        }
        if next.is_none_or(|next| next.rank != rank) {
            path.by_rank_ns[rank.index()] += segment_end_ns - now_ns;
            path.segments.push(Segment { rank, from_ns: now_ns, to_ns: segment_end_ns });
            segment_end_ns = now_ns;
        }
        let Some(next) = next else { break };
        call = next;
    }
    path.segments.sort_by_key(|segment| Reverse(segment.to_ns - segment.from_ns));
    path.segments.truncate(SEGMENTS_MAX);
    path.segments.sort_by_key(|segment| segment.from_ns);
    path.regions = longest_regions(trace, run, on_path);
    path
}

fn longest_regions(trace: &Trace, run: &Run, on_path: FastMap<Region, u64>) -> Vec<CriticalRegion> {
    let mut longest: Vec<(Region, u64)> = on_path.into_iter().filter(|&(_, ns)| ns > 0).collect();
    longest.sort_by_key(|&(region, ns)| (Reverse(ns), region));
    longest.truncate(REGIONS_MAX);
    let mut on_all_ranks: FastMap<Region, u64> = longest.iter().map(|&(region, _)| (region, 0)).collect();
    for call in run.ranks().flat_map(|rank| run.calls_of(rank)) {
        let (region, times) = run.computing_before(call);
        on_all_ranks.entry(region).and_modify(|ns| *ns += times.end - times.start);
    }
    let describe = |(region, on_path_ns): (Region, u64)| CriticalRegion {
        after: region.after.map(|site| Place::of(trace, site)),
        before: Place::of(trace, region.before),
        on_path_ns,
        mean_ns: on_all_ranks[&region] / run.calls.len() as u64,
    };
    longest.into_iter().map(describe).collect()
}
