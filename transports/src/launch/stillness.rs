//! Decides when nothing more can happen in a job.
//!
//! This is Mattern's vector-counter method ("Algorithms for distributed termination detection", 1987). Idle
//! ranks report how many packets they have sent to each rank and how many they have handled. The first rank
//! to wake after its report must be woken by a packet that its sender's report counts and its own does not,
//! so if the counts agree for every rank, none ever wakes. Ranks repeat their reports while they stay idle,
//! and a deadlock is declared only after each has confirmed twice.

use super::wire::Idle;
use rendez_model::Rank;
use std::time::Duration;

/// The time between an idle rank's reports.
pub(crate) const REPEAT_EVERY: Duration = Duration::from_millis(100);
const CONFIRMATIONS: u32 = 2;
/// Orders stuck behind a rank that waits outside MPI have no counter, so they get a second to move.
const CONFIRMATIONS_STALLED: u32 = 10;
/// After a minute, packets that have still not arrived are taken to be lost.
const CONFIRMATIONS_LOST: u32 = 600;

/// Why nothing more will happen.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Still {
    Finished,
    /// These ranks wait for ever, and this is what for.
    Deadlock(Vec<(Rank, String)>),
    /// A link is holding packets or orders back from this rank.
    Lost(Rank),
}

#[derive(Debug)]
pub(super) struct Stillness {
    reports: Vec<Option<Idle>>,
    /// The packets sent to each rank, by those reports.
    owed: Vec<u64>,
    /// How often each rank has repeated its report since any report changed.
    repeats: Vec<u32>,
}

impl Stillness {
    pub fn new(ranks: usize) -> Stillness {
        Stillness { reports: vec![None; ranks], owed: vec![0; ranks], repeats: vec![0; ranks] }
    }

    /// The rank is no longer idle.
    pub fn wake(&mut self, rank: Rank) {
        self.replace(rank, None);
    }

    pub fn report(&mut self, rank: Rank, idle: Idle) -> Option<Still> {
        if self.reports[rank.index()].as_ref() == Some(&idle) {
            self.repeats[rank.index()] = self.repeats[rank.index()].saturating_add(1);
        } else {
            self.replace(rank, Some(idle));
        }
        self.judge()
    }

    fn replace(&mut self, rank: Rank, new: Option<Idle>) {
        let mut count = |report: &Option<Idle>, change: fn(u64, u64) -> u64| {
            for &(peer, packets) in report.iter().flat_map(|idle| &idle.sent) {
                if let Some(owed) = self.owed.get_mut(peer.index()) {
                    *owed = change(*owed, packets);
                }
            }
        };
        count(&self.reports[rank.index()], u64::wrapping_sub);
        count(&new, u64::wrapping_add);
        self.reports[rank.index()] = new;
        self.repeats.fill(0);
    }

    fn judge(&self) -> Option<Still> {
        if self.reports.iter().any(Option::is_none) {
            return None;
        }
        let all = || (0..).map(Rank).zip(self.reports.iter().flatten());
        let behind =
            |polls| all().find(|(rank, idle)| idle.polls == polls && idle.handled != self.owed[rank.index()]);
        let stalled = all().find(|(_, idle)| idle.stalled);
        let confirmed = self.repeats.iter().copied().min().unwrap_or(0);
        if let Some((rank, _)) = behind(true).or(stalled.filter(|_| behind(false).is_none())) {
            return (confirmed >= CONFIRMATIONS_LOST).then_some(Still::Lost(rank));
        }
        if all().all(|(_, idle)| idle.waiting.is_none()) {
            return Some(Still::Finished);
        }
        let needed = if stalled.is_some() { CONFIRMATIONS_STALLED } else { CONFIRMATIONS };
        let waiting = all().filter_map(|(rank, idle)| Some((rank, idle.waiting.clone()?)));
        (confirmed >= needed).then(|| Still::Deadlock(waiting.collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn idle(waiting: Option<&str>, sent: &[(u32, u64)], handled: u64) -> Idle {
        let sent = sent.iter().map(|&(peer, packets)| (Rank(peer), packets)).collect();
        Idle { sent, handled, polls: true, waiting: waiting.map(Into::into), ..Idle::default() }
    }

    /// The verdict after every rank has made its report so many times.
    fn after(times: u32, reports: &[Idle]) -> Option<Still> {
        let mut stillness = Stillness::new(reports.len());
        let round = || (0..).map(Rank).zip(reports.iter().cloned());
        (0..times).flat_map(|_| round()).map(|(rank, idle)| stillness.report(rank, idle)).last()?
    }

    #[test]
    fn a_deadlock_is_declared_only_once_it_is_confirmed_twice() {
        let reports = [idle(Some("waits"), &[(1, 1)], 0), idle(None, &[], 1)];
        assert_eq!(after(2, &reports), None);
        assert_eq!(after(3, &reports), Some(Still::Deadlock(vec![(Rank(0), "waits".into())])));
    }

    #[test]
    fn equal_totals_do_not_hide_a_packet_in_flight() {
        // Rank 1's report is old: it has since been woken by rank 0, and has sent to rank 2.
        let reports = [idle(None, &[(1, 1)], 0), idle(None, &[], 0), idle(None, &[], 1)];
        assert_eq!(after(50, &reports), None);
        assert_eq!(after(601, &reports), Some(Still::Lost(Rank(1))));
    }

    #[test]
    fn packets_for_a_rank_outside_mpi_do_not_keep_the_job_alive() {
        let outside = Idle { polls: false, ..idle(Some("awaits"), &[], 0) };
        let reports = [idle(Some("sends"), &[(1, 1)], 0), outside];
        assert!(matches!(after(3, &reports), Some(Still::Deadlock(ranks)) if ranks.len() == 2));
    }

    #[test]
    fn an_order_that_a_link_still_holds_is_not_a_deadlock() {
        let reports = [Idle { stalled: true, ..idle(Some("sends"), &[], 0) }, idle(Some("receives"), &[], 0)];
        assert_eq!(after(50, &reports), None);
    }
}
