//! Sums the time in calls, and the waiting in them, by rank and by call site.

use super::intervals::{Interval, Intervals};
use super::report::{MpiTime, Place, RankShare, RankTime, SiteTime};
use super::run::Run;
use super::waits::{Wait, WaitKind};
use crate::Trace;
use rendez_model::{FastMap, Rank, Site};
use std::cmp::Reverse;

const SITES_MAX: usize = 1000;
const SHARES_MAX: usize = 4;

/// The ranks with the most time, from the first.
pub(super) fn largest_shares(shares: impl IntoIterator<Item = (Rank, u64)>) -> Vec<RankShare> {
    let mut shares: Vec<_> = shares.into_iter().map(|(rank, ns)| RankShare { rank, ns }).collect();
    shares.retain(|share| share.ns > 0);
    shares.sort_by_key(|share| (Reverse(share.ns), share.rank));
    shares.truncate(SHARES_MAX);
    shares
}

#[derive(Default)]
struct Sum {
    time: MpiTime,
    waited_for: FastMap<Rank, u64>,
}

impl Sum {
    fn add_call(&mut self, ns: u64) {
        self.time.calls += 1;
        self.time.in_mpi_ns += ns;
    }

    fn add_wait(&mut self, wait: &Interval<Wait>) {
        *match wait.value.kind {
            WaitKind::LateSender => &mut self.time.late_sender_ns,
            WaitKind::LateReceiver => &mut self.time.late_receiver_ns,
            WaitKind::Progress => &mut self.time.no_progress_ns,
            WaitKind::Collective | WaitKind::Finished => &mut self.time.collective_ns,
        } += wait.ns();
        *self.waited_for.entry(wait.value.peer.rank).or_default() += wait.ns();
    }

    fn finish(self) -> MpiTime {
        MpiTime { waited_for: largest_shares(self.waited_for), ..self.time }
    }
}

/// The time after a rank's `MPI_Finalize` is no part of any call's.
pub(super) fn sum(trace: &Trace, run: &Run, waits: &[Intervals<Wait>]) -> (Vec<RankTime>, Vec<SiteTime>) {
    let mut sites: FastMap<Site, Sum> = FastMap::default();
    let mut ranks = Vec::new();
    for (calls, waits) in run.calls.iter().zip(waits) {
        let (end, calls) = calls.split_last().expect("every rank's calls have an end");
        let mut own = Sum::default();
        for call in calls {
            own.add_call(call.ns());
            sites.entry(call.value.site).or_default().add_call(call.ns());
        }
        for wait in waits.iter().filter(|wait| wait.value.kind != WaitKind::Finished) {
            own.add_wait(wait);
            sites.entry(run.site(wait.value.call)).or_default().add_wait(wait);
        }
        let computing_ns = end.from_ns - run.start_ns - own.time.in_mpi_ns;
        ranks.push(RankTime { computing_ns, mpi: own.finish(), finished_ns: end.ns() });
    }
    let mut sites: Vec<(Site, Sum)> = sites.into_iter().collect();
    sites.sort_by_key(|(site, sum)| (Reverse(sum.time.in_mpi_ns), *site));
    let describe = |(site, sum): (Site, Sum)| SiteTime { at: Place::of(trace, site), mpi: sum.finish() };
    (ranks, sites.into_iter().take(SITES_MAX).map(describe).collect())
}
