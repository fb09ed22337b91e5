//! How virtual time passes. All times are nanoseconds since the process started.
//!
//! The rank's time is its *steady* time, on which timers run, and what it has *leapt*, as in an unusual variant of
//! [`Freedom::Clocks`]. So a leap sets off no watchdog. Nothing is counted until the program can tell: a rank that reads
//! no clock and has no timer never changes any of this memory.
//!
//! The threads that call MPI, and the first, *keep* the clock. Any other is a *helper*: it runs at a real pace, which
//! differs from run to run, so it has a time of its own that is never behind the rank's, and its sleeps are real.

use super::process::{self, Role};
use super::{Untracked, threads, timers};
use crate::{LAUNCH, channel};
use rendez_control::Freedom;
use rendez_control::agent::Clock;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub(super) const SECOND: u64 = 1_000_000_000;

/// What a reading takes. It is not round, so that every digit of a clock changes.
const TICK: u64 = 1_001_003;

/// What a reading takes in a helper, or while a timer is armed, which must not fire for readings alone.
const SHORT_TICK: u64 = 1_003;

/// What a leaping clock adds to each tick, until it nears [`HORIZON`].
const LEAP: u64 = 3_607 * SECOND;

/// The first leaps are longer, until they add up to about this. So a job with few readings still comes to its limit of
/// real time, and only after it has passed a few hours.
const EARLY_LEAPS: u64 = 20 * 24 * 3_600 * SECOND;

/// Ticks and leaps shrink as the time nears ten years, so that no date overflows a 32-bit count of seconds.
const HORIZON: u64 = 10 * 365 * 24 * 3_600 * SECOND;

/// After so many readings with no communication or sleep between them, the program is taken to wait for the clock.
const SPIN_READINGS: u64 = 1_000;

/// How often periodic timers fire in one call of [`Clock::leap`]. The rest of its time passes them by.
const FIRINGS_IN_LEAP_MAX: u32 = 256;

bitflags::bitflags! {
    /// What is to be done when the current MPI call returns. A timer's handler may call MPI, or jump, so none runs sooner.
    #[derive(Clone, Copy)]
    struct Deferred: u8 {
        const FIRE_DUE = 1;
        const HASTEN_NEXT = 2;
        const EXPIRE_LONG = 4;
        /// Leap by [`State::deferred_leap`].
        const LEAP = 8;
    }
}

struct State {
    /// Whether the program has read a clock or set a timer.
    is_running: AtomicBool,
    steady: AtomicU64,
    leapt: AtomicU64,
    /// The part of `steady` in which no processor time was used.
    slept: AtomicU64,
    /// The readings that have moved the clock since the last communication or sleep.
    streak: AtomicU64,
    in_window: AtomicBool,
    poll_failed: AtomicBool,
    /// What has been slept since a failed poll, and is forgotten if another poll comes before a reading.
    unseen_sleep: AtomicU64,
    /// The latest time at which a helper has woken.
    helpers_woke: AtomicU64,
    /// The steady time at which a simulation's time began, once that is known.
    simulation_start: AtomicU64,
    deferred: AtomicU8,
    deferred_leap: AtomicU64,
}

const UNKNOWN: u64 = u64::MAX;

static STATE: State = State {
    is_running: AtomicBool::new(false),
    steady: AtomicU64::new(0),
    leapt: AtomicU64::new(0),
    slept: AtomicU64::new(0),
    streak: AtomicU64::new(0),
    in_window: AtomicBool::new(false),
    poll_failed: AtomicBool::new(false),
    unseen_sleep: AtomicU64::new(0),
    helpers_woke: AtomicU64::new(0),
    simulation_start: AtomicU64::new(UNKNOWN),
    deferred: AtomicU8::new(0),
    deferred_leap: AtomicU64::new(0),
};

/// The readings that have found the clock standing still since the last communication. It is 0 in every snapshot.
static FROZEN_READINGS: Untracked<AtomicU64> = Untracked::new();

/// A helper's own time.
#[derive(Clone, Copy)]
struct HelperClock {
    now: u64,
    streak: u64,
}

thread_local! {
    static KEEPS_CLOCK: Cell<bool> = const { Cell::new(false) };
    static HELPER: Cell<HelperClock> = const { Cell::new(HelperClock { now: 0, streak: 0 }) };
}

pub(super) fn load() {
    FROZEN_READINGS.load();
}

// A store of what is there already would still cost a snapshot the page.
fn set(cell: &AtomicU64, value: u64) {
    if cell.load(Relaxed) != value {
        cell.store(value, Relaxed);
    }
}

fn set_flag(flag: &AtomicBool, value: bool) {
    if flag.load(Relaxed) != value {
        flag.store(value, Relaxed);
    }
}

fn add(cell: &AtomicU64, ns: u64) {
    set(cell, cell.load(Relaxed).saturating_add(ns));
}

pub(super) fn keep_on_this_thread() {
    if !KEEPS_CLOCK.get() {
        KEEPS_CLOCK.set(true);
    }
}

pub(super) fn is_helper() -> bool {
    threads::has_had_threads() && !KEEPS_CLOCK.get()
}

/// Whether this thread's sleeps take no real time.
pub(super) fn skips_sleeps() -> bool {
    process::role() == Role::Rank && !is_helper()
}

/// The time on which timers run.
pub(super) fn steady() -> u64 {
    STATE.steady.load(Relaxed)
}

/// The time that this thread has reached. Unlike [`read`], it changes nothing.
pub(super) fn peek() -> u64 {
    let rank = steady().saturating_add(STATE.leapt.load(Relaxed));
    if is_helper() {
        rank.max(HELPER.get().now)
    } else {
        rank.saturating_add(STATE.unseen_sleep.load(Relaxed))
    }
}

/// The processor time that has been used at a time.
pub(super) fn processor_time(now: u64) -> u64 {
    now.saturating_sub(STATE.slept.load(Relaxed))
}

/// How long a reading takes after so many in a row. The longer a loop watches the clock, the faster that runs.
fn accelerated(tick: u64, streak: u64) -> u64 {
    tick.saturating_mul(1 + streak / SPIN_READINGS).min(step_max()).max(tick)
}

fn step_max() -> u64 {
    HORIZON.saturating_sub(peek()) >> 16
}

fn is_singled_out(freedom: Freedom) -> bool {
    process::role() == Role::Rank && LAUNCH.environment.singles_out(freedom, LAUNCH.rank)
}

fn tick(streak: u64) {
    if is_singled_out(Freedom::Clocks) {
        let leapt = STATE.leapt.load(Relaxed);
        let early = (leapt / 2).min(EARLY_LEAPS.saturating_sub(leapt) / 8);
        add(&STATE.leapt, LEAP.min(step_max()) + early);
    }
    add(
        &STATE.steady,
        if timers::next_deadline().is_some() { SHORT_TICK } else { accelerated(TICK, streak) },
    );
}

fn count_unseen_sleep() {
    let ns = STATE.unseen_sleep.load(Relaxed);
    set(&STATE.unseen_sleep, 0);
    add(&STATE.steady, ns);
    add(&STATE.slept, ns);
}

/// Starts the clock if need be, and brings the steady time up to date. The result is a simulation's own time.
pub(super) fn update() -> Option<u64> {
    set_flag(&STATE.is_running, true);
    if is_helper() {
        return None;
    }
    count_unseen_sleep();
    let simulated = channel::simulated_ns()?;
    if STATE.simulation_start.load(Relaxed) == UNKNOWN {
        set(&STATE.simulation_start, steady());
    }
    set(&STATE.steady, steady().max(STATE.simulation_start.load(Relaxed).saturating_add(simulated)));
    Some(simulated)
}

/// Whether a reading finds the clock standing still. A loop that only reads it would never end, so there is a limit.
fn is_frozen() -> bool {
    FROZEN_READINGS.get().is_some_and(|readings| readings.fetch_add(1, Relaxed) < SPIN_READINGS)
}

/// The program reads a clock.
pub(super) fn read() -> u64 {
    take_reading();
    if !is_helper() {
        timers::fire_due();
    }
    peek()
}

/// Lets a reading take its time. The result is a simulation's own time.
fn take_reading() -> Option<u64> {
    channel::note_timed();
    crate::variant(Freedom::Clocks);
    let simulated = update();
    if is_helper() {
        let streak = HELPER.get().streak;
        HELPER.set(HelperClock {
            now: peek().saturating_add(accelerated(SHORT_TICK, streak)),
            streak: streak + 1,
        });
        return None;
    }
    if simulated.is_none() && !(STATE.in_window.load(Relaxed) && is_frozen()) {
        tick(STATE.streak.fetch_add(1, Relaxed));
    }
    simulated
}

/// This thread has slept, or waited until a timeout. It fires no timer.
pub(super) fn count_sleep(ns: u64) {
    if is_helper() {
        HELPER.set(HelperClock { now: peek().saturating_add(ns), streak: 0 });
        STATE.helpers_woke.fetch_max(peek(), Relaxed);
        return;
    }
    channel::sleep(ns);
    if STATE.is_running.load(Relaxed) {
        set(&STATE.streak, 0);
        add(&STATE.unseen_sleep, ns);
        if !STATE.poll_failed.load(Relaxed) || until_next_timer() == Some(0) {
            count_unseen_sleep();
        }
    }
}

/// How long it is until a timer is due, if one is armed.
pub(super) fn until_next_timer() -> Option<u64> {
    Some(timers::next_deadline()?.saturating_sub(steady().saturating_add(STATE.unseen_sleep.load(Relaxed))))
}

/// Sleeps in virtual time. If a timer's handler interrupts that, the error is the time that was left.
pub(super) fn sleep(mut ns: u64) -> Result<(), u64> {
    if LAUNCH.timed && timers::next_deadline().is_some() {
        update();
    }
    loop {
        let step = until_next_timer().map_or(ns, |until| until.min(ns));
        // The program may count on what its threads and children do meanwhile, and they run in real time.
        if !threads::is_alone() {
            threads::await_until(Duration::from_nanos(step), threads::is_alone);
        }
        count_sleep(step);
        ns -= step;
        match (timers::fire_due(), ns) {
            (_, 0) => return Ok(()),
            (true, _) => return Err(ns),
            (false, _) => {}
        }
    }
}

/// Moves the steady time on, as far as the program has waited without sleeping.
pub(super) fn skip_to(deadline: u64) {
    let ns = deadline.saturating_sub(steady());
    channel::sleep(ns);
    add(&STATE.steady, ns);
}

/// Moves the clock on, but not the time on which timers run.
pub(super) fn add_leap(ns: u64) {
    let ns = ns.min(HORIZON.saturating_sub(peek()) / 2);
    match LAUNCH.timed {
        true => channel::sleep(ns),
        false => add(&STATE.leapt, ns),
    }
}

/// A thread has been joined, so the time that it slept has passed.
pub(super) fn catch_up_with_helpers() {
    if STATE.is_running.load(Relaxed) {
        count_sleep(STATE.helpers_woke.load(Relaxed).saturating_sub(peek()));
    }
}

/// The program makes a call that communicates. False if the clock does not care.
fn communicate() -> bool {
    if threads::has_had_threads() {
        keep_on_this_thread();
    }
    if let Some(readings) = FROZEN_READINGS.get() {
        readings.store(0, Relaxed);
    }
    set(&STATE.streak, 0);
    set_flag(&STATE.poll_failed, false);
    STATE.is_running.load(Relaxed)
}

/// Moves the clock on, and fires timers on the way.
fn leap(mut ns: u64) {
    for _ in 0..FIRINGS_IN_LEAP_MAX {
        let step = until_next_timer().map_or(ns, |until| until.min(ns));
        if ns == 0 || !timers::next_can_steer() || timers::next_is_long() {
            break;
        }
        skip_to(steady().saturating_add(step));
        ns -= step;
        let armed = timers::count_armed();
        timers::fire_due();
        // A timer that has expired may end the loop, and then no later one must fire.
        if timers::count_armed() < armed {
            return;
        }
    }
    add_leap(ns);
}

/// Leaves work on the timers, if there are any, until the MPI call returns.
fn defer(work: Deferred) {
    if timers::next_deadline().is_some() && !is_helper() {
        STATE.deferred.fetch_or(work.bits(), Relaxed);
    }
}

/// An MPI call is about to return.
#[inline(always)]
pub(super) fn do_deferred() {
    #[cold]
    fn work() {
        let (work, ns) = (STATE.deferred.swap(0, Relaxed), STATE.deferred_leap.swap(0, Relaxed));
        let work = Deferred::from_bits_retain(work);
        if work.contains(Deferred::FIRE_DUE) {
            timers::fire_due();
        }
        if work.contains(Deferred::HASTEN_NEXT) {
            timers::hasten_next();
        }
        if work.contains(Deferred::LEAP) {
            leap(ns);
        }
        if work.contains(Deferred::EXPIRE_LONG) {
            timers::expire_long();
        }
    }
    if STATE.deferred.load(Relaxed) != 0 && !is_helper() {
        work();
    }
}

pub(crate) struct VirtualClock;

impl Clock for VirtualClock {
    fn read(&self) -> u64 {
        defer(Deferred::FIRE_DUE);
        take_reading().unwrap_or_else(peek)
    }

    fn open_window(&self) {
        if !communicate() {
            return;
        }
        set(&STATE.unseen_sleep, 0);
        if !LAUNCH.timed && !STATE.in_window.load(Relaxed) {
            STATE.in_window.store(true, Relaxed);
            tick(0);
        }
        if timers::next_can_steer() {
            channel::note_timed();
            update();
            defer(Deferred::FIRE_DUE);
        }
    }

    fn close_window(&self) {
        if communicate() {
            set_flag(&STATE.in_window, false);
            count_unseen_sleep();
            if is_singled_out(Freedom::Clocks) {
                defer(Deferred::HASTEN_NEXT);
            }
            if is_singled_out(Freedom::LongTimers) {
                defer(Deferred::EXPIRE_LONG);
            }
        }
    }

    fn poll_failed(&self) {
        // A simulation counts every sleep.
        set_flag(&STATE.poll_failed, STATE.is_running.load(Relaxed) && !LAUNCH.timed);
    }

    fn leap(&self, ns: u64) {
        if timers::next_deadline().is_some() {
            add(&STATE.deferred_leap, ns);
            defer(Deferred::LEAP);
        } else if STATE.is_running.load(Relaxed) {
            add_leap(ns);
        }
    }

    fn expire_long_timer(&self) {
        defer(Deferred::EXPIRE_LONG);
    }
}
