//! Accounts for the time in which a rank waits. Its fruitless polls are added up by arithmetic, not simulated one by one.

use super::clock::{Activity, Clock};
use super::random::Randomness;
use rendez_protocols::Progress;
use rendez_protocols::profile::Distance;

/// The processor's time for each part of a turn of progress.
#[derive(Clone, Copy, Debug)]
pub(super) struct PollCosts {
    /// A poll of each link, by [`Distance`].
    pub link_ns: [u64; 3],
    /// The poll of the event library, with which a turn starts.
    pub event_ns: u64,
}

impl PollCosts {
    /// The time of so many polls of each link, in so many turns.
    #[inline]
    pub fn of(&self, polls: [u64; 3], turns: u64) -> u64 {
        let links = (0..3).map(|via| polls[via].saturating_mul(self.link_ns[via]));
        links.fold(turns.saturating_mul(self.event_ns), u64::saturating_add)
    }
}

/// Books `ns`, which have passed and are not 0, to turns of progress that found nothing, and finishes the poll that was
/// under way. `progress` is left at the first poll that can find something.
pub(super) fn spin(
    progress: &mut Progress,
    costs: &PollCosts,
    ns: u64,
    clock: &mut Clock,
    random: &mut Randomness,
) {
    let idle_ns = |turns| costs.of(progress.idle_polls(turns), turns);
    let backs_off = progress.backs_off();
    let full_turn = progress.idle_polls(if backs_off { u64::MAX } else { 1 }).map(|polls| polls.min(1));
    let longest_turn = costs.of(full_turn, 1);
    if longest_turn == 0 {
        progress.end_backoff();
        progress.begin();
        return clock.book(Activity::Waiting, ns);
    }
    // The wait ends within the turn after these, which must therefore poll something.
    let mut turns = (ns - 1) / longest_turn;
    let mut polls = full_turn.map(|polls| polls * turns);
    if backs_off {
        turns = last_within(turns, |turns| idle_ns(turns) < ns);
        polls = progress.idle_polls(turns);
        progress.pass_idle(turns);
    }
    progress.begin();
    turns += 1;
    while let Some(via) = progress.link().filter(|_| costs.of(polls, turns) < ns) {
        polls[via as usize] += 1;
        progress.polled(None);
    }
    for via in Distance::ALL {
        clock.book(Activity::Polling(via), polls[via as usize].saturating_mul(costs.link_ns[via as usize]));
    }
    clock.book(Activity::EventLibrary, turns.saturating_mul(costs.event_ns));
    clock.run(costs.of(polls, turns).saturating_sub(ns), random);
}

/// The greatest number that `fits`, by exponential search from `good`, which does. No number may fit above one that
/// does not.
fn last_within(mut good: u64, fits: impl Fn(u64) -> bool) -> u64 {
    let mut stride = 1_u64;
    while let Some(further) = good.checked_add(stride).filter(|&further| fits(further)) {
        (good, stride) = (further, stride.saturating_mul(2));
    }
    while stride > 1 {
        stride = stride.div_ceil(2);
        good = good.checked_add(stride).filter(|&further| fits(further)).unwrap_or(good);
    }
    good
}

/// Books `ns`, which have passed, to rounds of a program's polling loop, and finishes the round that was
/// under way. `round` is what each spends on [`Activity::ALL`].
pub(super) fn repeat_loop(
    round: [u64; Activity::ALL.len()],
    ns: u64,
    clock: &mut Clock,
    random: &mut Randomness,
) {
    let period = round.into_iter().fold(0, u64::saturating_add);
    if period == 0 {
        return clock.book(Activity::Waiting, ns);
    }
    let rounds = ns.div_ceil(period);
    for (activity, each) in Activity::ALL.into_iter().zip(round) {
        clock.book(activity, each.saturating_mul(rounds));
    }
    clock.run(rounds.saturating_mul(period) - ns, random);
}

#[cfg(test)]
mod tests {
    use super::super::Spent;
    use super::*;
    use rendez_protocols::{Profile, Setup};

    /// What `spin` stands for: every poll, one at a time.
    fn poll_by_poll(progress: &mut Progress, costs: &PollCosts, ns: u64) -> Spent {
        let mut spent = Spent { event_library_ns: costs.event_ns, ..Spent::default() };
        progress.begin();
        while spent.total_ns() < ns {
            match progress.link() {
                Some(via) => {
                    spent.polling_ns[via as usize] += costs.link_ns[via as usize];
                    progress.polled(None);
                }
                None => {
                    spent.event_library_ns += costs.event_ns;
                    progress.begin();
                }
            }
        }
        spent
    }

    #[test]
    fn the_arithmetic_agrees_with_polling_one_by_one() {
        let backoffs = [(0, 0), (0, 1), (0, 5), (0, 64), (3, 64), (7, 2)];
        for ((near, far), event_ns) in backoffs.into_iter().flat_map(|backoff| [(backoff, 0), (backoff, 31)])
        {
            let mut profile = Profile { ranks_per_host: 2, ..Profile::default() };
            (profile.local.backoff, profile.remote.backoff) = (near, far);
            let fresh = Progress::new(&Setup::new(profile, 4));
            for ns in (1..3000).chain([1_000_003]) {
                let (mut clock, costs) = (Clock::default(), PollCosts { link_ns: [0, 7, 90], event_ns });
                spin(&mut fresh.clone(), &costs, ns, &mut clock, &mut Randomness::new(0, 0));
                let expected = poll_by_poll(&mut fresh.clone(), &costs, ns);
                assert_eq!(clock.spent, expected, "{ns} ns with back-off {near} and {far}, and {costs:?}");
                assert_eq!(clock.now + ns, expected.total_ns());
            }
        }
    }
}
