//! Decides when nothing more can happen in a job.
//!
//! This is Mattern's vector-counter method ("Algorithms for distributed termination detection", 1987). Idle
//! ranks report how many packets they have sent to each rank and how many they have handled. The first rank
//! to wake after its report must be woken by a packet that its sender's report counts and its own does not,
//! so if the counts agree for every rank, none ever wakes.
//!
//! A rank reports once when it falls idle. Only when no report has changed for a while are the ranks asked to
//! repeat theirs, and a deadlock is declared once all have done so twice. A job that is moving, however
//! slowly and however many of its ranks wait, therefore costs its supervisor nothing for them.

use super::wire::Idle;
use rendez_model::Rank;
use rendez_model::finding::Wait;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

/// The least time between rounds of confirmation, and the longest that an idle rank sleeps.
pub(crate) const REPEAT_EVERY: Duration = Duration::from_millis(100);
const CONFIRMATIONS: u32 = 2;
/// Orders stuck behind a rank that waits outside MPI have no counter, so they get over a second to move.
const CONFIRMATIONS_STALLED: u32 = 10;
/// After at least a minute, packets that have still not arrived are taken to be lost.
const CONFIRMATIONS_LOST: u32 = 600;

/// Why nothing more will happen.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Termination {
    Finished,
    /// These ranks wait for ever, and this is what for.
    Deadlock(BTreeMap<Rank, Wait>),
    /// A link is holding packets or orders back from this rank.
    Lost(Rank),
}

#[derive(Debug)]
pub(super) struct TerminationDetector {
    reports: Vec<Option<Idle>>,
    /// The packets sent to each rank, by those reports.
    sent_to: Vec<u64>,
    /// How many ranks have no report, and how many are not reported to have finished.
    absent: usize,
    unfinished: usize,
    /// The rounds of confirmation since any report changed, and who has yet to answer the latest.
    rounds: u32,
    silent: BTreeSet<Rank>,
    /// When the next round may start; unset if a report has just changed.
    next_round: Option<Instant>,
}

impl TerminationDetector {
    pub fn new(ranks: usize) -> TerminationDetector {
        TerminationDetector {
            reports: vec![None; ranks],
            sent_to: vec![0; ranks],
            absent: ranks,
            unfinished: ranks,
            rounds: 0,
            silent: BTreeSet::new(),
            next_round: None,
        }
    }

    /// The rank is no longer idle.
    pub fn wake(&mut self, rank: Rank) {
        self.replace(rank, None);
    }

    /// Starts a round of confirmation, if it is time to ask every rank to repeat its report.
    pub fn starts_round(&mut self, now: Instant) -> bool {
        let due = now >= *self.next_round.get_or_insert(now + REPEAT_EVERY);
        let starts = due && self.absent == 0 && self.silent.is_empty();
        if starts {
            self.rounds += 1;
            self.silent = (0..self.reports.len() as u32).map(Rank).collect();
            self.next_round = Some(now + REPEAT_EVERY);
        }
        starts
    }

    /// Takes a rank's report that it is idle, and says whether that ends the job.
    pub fn report(&mut self, rank: Rank, idle: Idle) -> Option<Termination> {
        let may_end = if self.reports[rank.index()].as_ref() == Some(&idle) {
            self.silent.remove(&rank) && self.silent.is_empty()
        } else {
            self.replace(rank, Some(idle));
            self.unfinished == 0
        };
        if may_end { self.judge() } else { None }
    }

    fn replace(&mut self, rank: Rank, new: Option<Idle>) {
        let mut count = |report: &Option<Idle>, change: fn(u64, u64) -> u64| {
            for &(peer, packets) in report.iter().flat_map(|idle| &idle.sent) {
                if let Some(sent_to) = self.sent_to.get_mut(peer.index()) {
                    *sent_to = change(*sent_to, packets);
                }
            }
        };
        let old = &self.reports[rank.index()];
        count(old, u64::wrapping_sub);
        count(&new, u64::wrapping_add);
        let unfinished = |report: &Option<Idle>| report.as_ref().is_none_or(|idle| idle.waiting.is_some());
        self.absent = self.absent + usize::from(new.is_none()) - usize::from(old.is_none());
        self.unfinished = self.unfinished + usize::from(unfinished(&new)) - usize::from(unfinished(old));
        self.reports[rank.index()] = new;
        (self.rounds, self.next_round) = (0, None);
        self.silent.clear();
    }

    /// Decides whether the job has ended. Every rank must have a report, and have answered every round.
    fn judge(&self) -> Option<Termination> {
        let all = || (0..).map(Rank).zip(self.reports.iter().flatten());
        let behind = |polls| {
            all().find(|(rank, idle)| idle.polls == polls && idle.handled != self.sent_to[rank.index()])
        };
        let stalled = all().find(|(_, idle)| idle.stalled);
        if let Some((rank, _)) = behind(true).or(stalled.filter(|_| behind(false).is_none())) {
            return (self.rounds >= CONFIRMATIONS_LOST).then_some(Termination::Lost(rank));
        }
        if self.unfinished == 0 {
            return Some(Termination::Finished);
        }
        let needed = if stalled.is_some() { CONFIRMATIONS_STALLED } else { CONFIRMATIONS };
        let waiting = all().filter_map(|(rank, idle)| Some((rank, idle.waiting.clone()?)));
        (self.rounds >= needed).then(|| Termination::Deadlock(waiting.collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait_in(function: &str) -> Wait {
        Wait { function: Some(function.into()), ..Wait::default() }
    }

    fn idle(waiting: Option<&str>, sent: &[(u32, u64)], handled: u64) -> Idle {
        let sent = sent.iter().map(|&(peer, packets)| (Rank(peer), packets)).collect();
        Idle { sent, handled, polls: true, waiting: waiting.map(wait_in), ..Idle::default() }
    }

    /// The verdict after every rank has made its report so many times.
    fn after(times: u32, reports: &[Idle]) -> Option<Termination> {
        let (mut detector, start) = (TerminationDetector::new(reports.len()), Instant::now());
        let round = |number| {
            assert_eq!(detector.starts_round(start + REPEAT_EVERY * number), number > 0);
            let verdict =
                (0..).map(Rank).zip(reports).map(|(rank, idle)| detector.report(rank, idle.clone())).last();
            assert!(!detector.starts_round(start + REPEAT_EVERY * number));
            verdict?
        };
        (0..times).map(round).last()?
    }

    #[test]
    fn nobody_is_asked_while_reports_change_or_an_answer_is_awaited() {
        let (mut detector, start) = (TerminationDetector::new(2), Instant::now());
        let at = |periods| start + REPEAT_EVERY * periods;
        detector.report(Rank(0), idle(Some("waits"), &[], 0));
        assert!(!detector.starts_round(at(0)) && !detector.starts_round(at(5)), "rank 1 has never been idle");
        for period in 5..10 {
            detector.report(Rank(1), Idle { activity: period.into(), ..idle(Some("waits"), &[], 0) });
            assert!(!detector.starts_round(at(period)));
        }
        assert!(detector.starts_round(at(10)));
        for period in 11..20 {
            assert_eq!(detector.report(Rank(0), idle(Some("waits"), &[], 0)), None);
            assert!(!detector.starts_round(at(period)), "rank 1 is at work, and has not answered");
        }
    }

    #[test]
    fn a_deadlock_is_declared_only_once_it_is_confirmed_twice() {
        let reports = [idle(Some("waits"), &[(1, 1)], 0), idle(None, &[], 1)];
        assert_eq!(after(2, &reports), None);
        assert_eq!(after(3, &reports), Some(Termination::Deadlock([(Rank(0), wait_in("waits"))].into())));
    }

    #[test]
    fn equal_totals_do_not_hide_a_packet_in_flight() {
        // Rank 1's report is old: it has since been woken by rank 0, and has sent to rank 2.
        let reports = [idle(None, &[(1, 1)], 0), idle(None, &[], 0), idle(None, &[], 1)];
        assert_eq!(after(50, &reports), None);
        assert_eq!(after(601, &reports), Some(Termination::Lost(Rank(1))));
    }

    #[test]
    fn packets_for_a_rank_outside_mpi_do_not_keep_the_job_alive() {
        let outside = Idle { polls: false, ..idle(Some("awaits"), &[], 0) };
        let reports = [idle(Some("sends"), &[(1, 1)], 0), outside];
        assert!(matches!(after(3, &reports), Some(Termination::Deadlock(ranks)) if ranks.len() == 2));
    }

    #[test]
    fn an_order_that_a_link_still_holds_is_not_a_deadlock() {
        let reports = [Idle { stalled: true, ..idle(Some("sends"), &[], 0) }, idle(Some("receives"), &[], 0)];
        assert_eq!(after(50, &reports), None);
    }
}
