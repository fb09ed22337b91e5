//! Accounts for the time in which a rank waits. Its fruitless polls are added up by arithmetic, not simulated one by one.

use super::clock::{Activity, Clock};
use super::random::Randomness;
use rendez_protocols::Progress;
use rendez_protocols::profile::Distance;

/// Books `ns`, which have passed and are not 0, to turns of progress that found nothing, and finishes the poll that was
/// under way. `progress` is left at the first poll that can find something.
pub(super) fn spin(
    progress: &mut Progress,
    poll_ns: [u64; 3],
    ns: u64,
    clock: &mut Clock,
    random: &mut Randomness,
) {
    let cost = |polls: [u64; 3]| {
        (0..3).map(|via| polls[via].saturating_mul(poll_ns[via])).fold(0, u64::saturating_add)
    };
    let idle_ns = |turns| cost(progress.idle_polls(turns));
    let backs_off = progress.backs_off();
    let full_turn = progress.idle_polls(if backs_off { u64::MAX } else { 1 }).map(|polls| polls.min(1));
    let longest_turn = cost(full_turn);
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
    while let Some(via) = progress.link().filter(|_| cost(polls) < ns) {
        polls[via as usize] += 1;
        progress.polled(None);
    }
    for via in Distance::ALL {
        clock.book(Activity::Polling(via), polls[via as usize].saturating_mul(poll_ns[via as usize]));
    }
    clock.run(cost(polls).saturating_sub(ns), random);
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
    use super::*;
    use rendez_protocols::{Profile, Setup};

    /// What `spin` stands for: every poll, one at a time.
    fn poll_by_poll(progress: &mut Progress, poll_ns: [u64; 3], ns: u64) -> [u64; 3] {
        let mut spent = [0; 3];
        progress.begin();
        while spent.iter().sum::<u64>() < ns {
            match progress.link() {
                Some(via) => {
                    spent[via as usize] += poll_ns[via as usize];
                    progress.polled(None);
                }
                None => progress.begin(),
            }
        }
        spent
    }

    #[test]
    fn the_arithmetic_agrees_with_polling_one_by_one() {
        for (near, far) in [(0, 0), (0, 1), (0, 5), (0, 64), (3, 64), (7, 2)] {
            let mut profile = Profile { ranks_per_host: 2, ..Profile::default() };
            (profile.local.backoff, profile.remote.backoff) = (near, far);
            let fresh = Progress::new(&Setup::new(profile, 4));
            for ns in (1..3000).chain([1_000_003]) {
                let (mut clock, poll_ns) = (Clock::default(), [0, 7, 90]);
                spin(&mut fresh.clone(), poll_ns, ns, &mut clock, &mut Randomness::new(0, 0));
                let expected = poll_by_poll(&mut fresh.clone(), poll_ns, ns);
                assert_eq!(clock.spent.polling_ns, expected, "{ns} ns with back-off {near} and {far}");
                assert_eq!(clock.now + ns, expected.iter().sum::<u64>());
            }
        }
    }
}
