//! Ties the timed scheduler to [`Cores`]: a rank takes a step only while it has a core, and one step at a time.

use super::Observer;
use super::clock::{Activity, NEVER};
use super::cores::{Cores, Demand};
use super::rank_schedule::Phase;
use super::timed::TimedScheduler;
use rendez_model::{Program, Rank};
use rendez_protocols::Outside;
use rendez_protocols::profile::WhileWaiting;

/// What the timed scheduler keeps if ranks share cores.
pub(super) struct Sharing {
    cores: Cores,
    /// By rank, how many tests and probes in a row it had made when it last stopped.
    polls_seen: Vec<u64>,
}

impl Sharing {
    pub fn new(cores: Cores, ranks: usize) -> Sharing {
        Sharing { cores, polls_seen: vec![0; ranks] }
    }
}

impl<P: Program, O: Observer> TimedScheduler<'_, '_, P, O> {
    fn sharing(&mut self) -> &mut Sharing {
        self.sharing.as_mut().expect("the ranks share cores")
    }

    /// Whether a rank whose turn has come has its core. If so, its clock is moved past the time in which it had none.
    /// If not, it gets another turn when it does.
    #[inline(never)]
    pub(super) fn claim_core(&mut self, rank: Rank, at: u64) -> bool {
        self.rank_schedules[rank.index()].wake = NEVER;
        let Some(interval) = self.sharing().cores.claim(rank, at) else {
            self.wake_at_alarms();
            return false;
        };
        let clock = &mut self.simulation.world.clocks[rank.index()];
        let absent_ns = at.saturating_sub(clock.now).saturating_sub(interval.ran_ns);
        clock.now += absent_ns;
        clock.book(Activity::Waiting, interval.slept_ns);
        clock.spent.run_queue_ns += absent_ns - interval.slept_ns;
        if interval.slept_ns > 0 {
            self.rank_schedules[rank.index()].progress.end_backoff();
        }
        true
    }

    /// Tells the cores what a rank that claimed one at this time does next.
    #[inline(never)]
    pub(super) fn release_core(&mut self, rank: Rank, claimed: u64) {
        let (now, demand) = (self.simulation.world.now(), self.demand(rank));
        self.sharing().cores.release(rank, claimed, now, demand);
        // A rank that only stopped for the others goes on at once, since its next empty poll may give its core away.
        if !matches!(self.rank_schedules[rank.index()].phase, Phase::Idle { .. }) {
            self.wake(rank, now);
        }
        self.wake_at_alarms();
    }

    fn demand(&mut self, rank: Rank) -> Demand {
        let polls = self.simulation.polling_loop(rank).map_or(0, |watched| watched.polls);
        let polls_again =
            std::mem::replace(&mut self.sharing().polls_seen[rank.index()], polls) < polls && polls > 1;
        let (rank_schedule, engine) = (&self.rank_schedules[rank.index()], self.simulation.engine(rank));
        let waiting = self.simulation.world.setup.profile().waiting;
        let is_idle = matches!(rank_schedule.phase, Phase::Idle { .. });
        match engine.outside() {
            Some(Outside::Compute(_)) => Demand::Runs,
            outside if is_idle && (outside.is_some() || engine.finished()) => Demand::Sleeps,
            _ if waiting == WhileWaiting::Spin || !(is_idle || polls_again) => Demand::Runs,
            // A test must return, so a library that sleeps can only yield in it.
            _ if waiting == WhileWaiting::Sleep && is_idle && !engine.ready() => Demand::Sleeps,
            _ => Demand::Yields {
                turn_ns: match self.simulation.closed_polling_loop(rank) {
                    Some(watched) => watched.round.into_iter().fold(0, u64::saturating_add),
                    None => self.poll_costs.of(rank_schedule.progress.idle_polls(1), 1),
                },
            },
        }
    }

    fn wake_at_alarms(&mut self) {
        while let Some((rank, at)) = self.sharing().cores.alarms.pop() {
            self.wake(rank, at);
        }
    }
}
