//! One rank's virtual time, and the interruptions that stretch it.

use super::Spent;
use super::pools::RingCosts;
use super::random::{Randomness, Stream};
use rendez_protocols::profile::{Distance, Faults};

/// A time that never comes.
pub(super) const NEVER: u64 = u64::MAX;

/// Sums of times stop here, so that none is taken for [`NEVER`].
pub(super) const LATEST: u64 = 1 << 63;

/// A run stops here, after 146 years.
pub(super) const END_OF_TIME: u64 = 1 << 62;

/// What the processor is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Activity {
    Compute,
    Calls,
    Copying,
    Polling(Distance),
    EventLibrary,
    Registration,
    Setup,
    Waiting,
}

impl Activity {
    pub const ALL: [Activity; 10] = {
        use {Activity::*, Distance::*};
        let [own, local, remote] = [Polling(Own), Polling(Local), Polling(Remote)];
        [Compute, Calls, Copying, own, local, remote, EventLibrary, Registration, Setup, Waiting]
    };

    #[inline(always)]
    pub fn of(self, spent: &mut Spent) -> &mut u64 {
        match self {
            Activity::Compute => &mut spent.compute_ns,
            Activity::Calls => &mut spent.calls_ns,
            Activity::Copying => &mut spent.copying_ns,
            Activity::Polling(via) => &mut spent.polling_ns[via as usize],
            Activity::EventLibrary => &mut spent.event_library_ns,
            Activity::Registration => &mut spent.registration_ns,
            Activity::Setup => &mut spent.setup_ns,
            Activity::Waiting => &mut spent.waiting_ns,
        }
    }
}

/// The time that so many bytes take, rounded down.
#[inline]
pub(super) fn bytes_ns(len: u64, byte_ps: u64) -> u64 {
    len.saturating_mul(byte_ps) / 1000
}

/// A recurring interruption: a timer, or being descheduled. The gaps between two are measured in the time that the
/// rank runs.
#[derive(Clone, Copy, Debug)]
struct Pause {
    until_next: u64,
    gap: u64,
    length: u64,
    /// Whether each gap is drawn evenly from 0 to twice `gap`.
    irregular: bool,
}

impl Pause {
    /// Over more random gaps than this, their mean stands for them.
    const DRAWS_MAX: u64 = 64;

    fn new(gap: u64, length: u64, irregular: bool, random: &mut Randomness) -> Pause {
        Pause { until_next: random.faults.below(gap), gap: gap.max(1), length, irregular }
    }

    /// The time lost while the rank runs for `ns`.
    fn during(&mut self, mut ns: u64, faults: &mut Stream) -> u64 {
        let mut count = 0;
        while ns > self.until_next {
            ns -= self.until_next;
            let whole = (ns - 1) / self.gap;
            let skipped = if self.irregular && whole < Pause::DRAWS_MAX { 0 } else { whole };
            ns -= skipped * self.gap;
            count += 1 + skipped;
            self.until_next =
                if self.irregular { 1 + faults.below(self.gap.saturating_mul(2)) } else { self.gap };
        }
        self.until_next -= ns;
        count.saturating_mul(self.length)
    }
}

/// A rank's clock.
#[derive(Clone, Debug, Default)]
pub(super) struct Clock {
    pub now: u64,
    pub spent: Spent,
    pauses: Box<[Pause]>,
}

impl Clock {
    /// A clock at 0. Each rank's interruptions start at a phase of their own.
    pub fn new(faults: &Faults, random: &mut Randomness) -> Clock {
        let timer = (faults.timer_every_ns > 0).then(|| {
            Pause::new(faults.timer_every_ns.saturating_sub(faults.timer_ns), faults.timer_ns, false, random)
        });
        let deschedule = (faults.deschedule_every_ns > 0)
            .then(|| Pause::new(faults.deschedule_every_ns, faults.deschedule_ns, true, random));
        Clock { pauses: timer.into_iter().chain(deschedule).collect(), ..Clock::default() }
    }

    /// Works for so long, with jitter.
    #[inline(always)]
    pub fn charge(&mut self, activity: Activity, ns: u64, random: &mut Randomness) {
        if ns > 0 {
            let ns = random.stretch(ns);
            self.work(activity, ns, random);
        }
    }

    /// Works for exactly so long.
    #[inline(always)]
    pub fn work(&mut self, activity: Activity, ns: u64, random: &mut Randomness) {
        self.book(activity, ns);
        self.run(ns, random);
    }

    /// Pays for the use of a ring.
    pub fn use_ring(&mut self, costs: RingCosts, random: &mut Randomness) {
        self.work(Activity::Setup, costs.setup_ns, random);
        self.charge(Activity::Copying, costs.far_ns, random);
    }

    /// Attributes `ns` to an activity in [`Spent`], without moving the clock.
    #[inline(always)]
    pub fn book(&mut self, activity: Activity, ns: u64) {
        let total = activity.of(&mut self.spent);
        *total = total.saturating_add(ns);
    }

    /// Runs for so long, and is interrupted meanwhile. The caller books the time.
    #[inline(always)]
    pub fn run(&mut self, ns: u64, random: &mut Randomness) {
        self.now = self.now.saturating_add(ns).min(LATEST);
        if !self.pauses.is_empty() {
            self.interrupt(ns, random);
        }
    }

    #[inline(never)]
    fn interrupt(&mut self, ns: u64, random: &mut Randomness) {
        for pause in &mut self.pauses {
            let lost = pause.during(ns, &mut random.faults);
            self.now = self.now.saturating_add(lost).min(LATEST);
            self.spent.interrupts_ns = self.spent.interrupts_ns.saturating_add(lost);
        }
    }

    /// Runs until `then`, or to the end of an interruption that covers it. Returns how long the rank had
    /// the processor, which the caller books.
    #[inline]
    pub fn run_until(&mut self, then: u64, random: &mut Randomness) -> u64 {
        if self.pauses.is_empty() {
            let ran = then.saturating_sub(self.now);
            self.now += ran;
            return ran;
        }
        let slowdown =
            self.pauses.iter().map(|pause| pause.length.div_ceil(pause.gap)).fold(1, u64::saturating_add);
        let mut ran = 0;
        while self.now < then {
            let left = then - self.now;
            let clear =
                self.pauses.iter().map(|pause| pause.until_next.saturating_add(1)).fold(left, u64::min);
            // A long wait goes in strides that are too short to pass its end.
            let stride = clear.max(left / slowdown / 4);
            self.run(stride, random);
            ran += stride;
        }
        ran
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock(faults: Faults) -> (Clock, Randomness) {
        let mut random = Randomness::new(1, 0);
        (Clock::new(&faults, &mut random), random)
    }

    #[test]
    fn a_timer_takes_its_share_of_work_in_one_piece_or_many() {
        for pieces in [1, 7, 9_000] {
            let (mut clock, mut random) =
                clock(Faults { timer_every_ns: 100, timer_ns: 30, ..Faults::default() });
            (0..pieces).for_each(|_| clock.work(Activity::Compute, 63_000 / pieces, &mut random));
            assert_eq!((clock.now, clock.spent.interrupts_ns), (90_000, 27_000));
        }
    }

    #[test]
    fn a_wait_ends_on_time_or_with_the_interrupt_that_covers_its_end() {
        let (mut clock, mut random) =
            clock(Faults { timer_every_ns: 100, timer_ns: 30, ..Faults::default() });
        let ran = clock.run_until(1 << 50, &mut random);
        assert!((1 << 50..=(1 << 50) + 30).contains(&clock.now));
        assert_eq!(ran + clock.spent.interrupts_ns, clock.now);
    }

    #[test]
    fn descheduling_comes_at_its_mean_rate() {
        let (mut clock, mut random) =
            clock(Faults { deschedule_every_ns: 1000, deschedule_ns: 1, ..Faults::default() });
        (0..100_000).for_each(|_| clock.work(Activity::Compute, 100, &mut random));
        assert!((9_700..10_300).contains(&clock.spent.interrupts_ns), "{:?}", clock.spent);
    }
}
