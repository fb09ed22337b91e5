//! Alarms and timers, which run on the rank's steady virtual time and then send a real signal.
//!
//! A program may also wait for a timer without any call that moves the clock, in `while (!flag);` or in a `read`. So a
//! real timer, the *wake-up*, fires the next virtual one once the program has really been quiet for that long.

use super::clock::{self, SECOND};
use super::process::{self, Role};
use super::readings::{Scale, timeval_to_ns, to_ns, to_timespec, to_timeval};
use super::real::{self, Opaque};
use super::signals::{self, Effect, WAKE};
use super::{Untracked, fail, threads};
use crate::{channel, snapshot};
use libc::{EINVAL, c_int, c_long, c_uint, c_void, clockid_t, itimerspec, itimerval, sigevent, siginfo_t};
use rendez_control::{Freedom, Observed};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize, Ordering::Relaxed};

/// The signals of the three interval timers, which come first in [`TIMERS`].
const INTERVAL_SIGNALS: [c_int; 3] = [libc::SIGALRM, libc::SIGVTALRM, libc::SIGPROF];

/// The least time for which a program must be quiet before a wake-up. Ordinary computing must not depend on real time.
const QUIET_MIN: u64 = SECOND;

/// A timer is *long* if it fires once, after at least this time. It may be a watchdog against a hang.
const LONG_MIN: u64 = 4 * SECOND;

/// The `sigev_notify` of an entry that is not in use.
const UNUSED: c_int = -1;

struct Timer {
    /// The steady time at which it fires, or 0 if it is not armed.
    deadline: AtomicU64,
    interval: AtomicU64,
    is_long: AtomicBool,
    clock: AtomicI32,
    notify: AtomicI32,
    signal: AtomicI32,
    value: AtomicUsize,
    /// The function to run or the thread to signal, if `notify` names one.
    target: AtomicUsize,
}

static TIMERS: [Timer; 64] = [const {
    Timer {
        deadline: AtomicU64::new(0),
        interval: AtomicU64::new(0),
        is_long: AtomicBool::new(false),
        clock: AtomicI32::new(0),
        notify: AtomicI32::new(UNUSED),
        signal: AtomicI32::new(0),
        value: AtomicUsize::new(0),
        target: AtomicUsize::new(0),
    }
}; 64];

/// The earliest deadline, or 0.
static NEXT_DEADLINE: AtomicU64 = AtomicU64::new(0);

/// A mirror of the real timer.
#[derive(Default)]
struct WakeUp {
    /// The real process that has it, since a fork inherits none.
    process: AtomicI32,
    id: AtomicI32,
    /// The virtual deadline for which it is armed, or 0.
    armed_for: AtomicU64,
    in_mpi: AtomicBool,
    /// Whether the program has called MPI or moved its clock since it was armed.
    was_active: AtomicBool,
}

static WAKE_UP: Untracked<WakeUp> = Untracked::new();

pub(super) fn load() {
    WAKE_UP.load();
    for (timer, signal) in TIMERS.iter().zip(INTERVAL_SIGNALS) {
        timer.notify.store(libc::SIGEV_SIGNAL, Relaxed);
        timer.signal.store(signal, Relaxed);
    }
}

fn are_virtual() -> bool {
    process::role() == Role::Rank
}

/// The steady time at which the next timer fires.
pub(super) fn next_deadline() -> Option<u64> {
    Some(NEXT_DEADLINE.load(Relaxed)).filter(|&deadline| deadline != 0 && are_virtual())
}

fn armed() -> impl Iterator<Item = &'static Timer> {
    TIMERS.iter().filter(|timer| timer.deadline.load(Relaxed) != 0)
}

fn earliest() -> Option<&'static Timer> {
    armed().min_by_key(|timer| timer.deadline.load(Relaxed))
}

pub(super) fn count_armed() -> usize {
    armed().count()
}

/// Whether the next timer can change what the program does.
pub(super) fn next_can_steer() -> bool {
    next_deadline().and_then(|_| earliest()).is_some_and(Timer::can_steer)
}

pub(super) fn next_is_long() -> bool {
    earliest().is_some_and(|timer| timer.is_long.load(Relaxed))
}

/// Tells the checker of the armed timers that are long, or that would kill the rank.
pub(super) fn note_watchdogs() {
    for timer in armed() {
        if !timer.can_steer() {
            channel::note(Observed::FATAL_TIMER);
        } else if timer.is_long.load(Relaxed) {
            channel::observe(Freedom::LongTimers);
        }
    }
}

/// Fires the next long timer that would not kill the rank, as if the rank had been held up until then. The checker learns
/// whether its handler returns.
pub(super) fn expire_long() {
    let long = || armed().filter(|timer| timer.is_long.load(Relaxed) && timer.can_steer());
    if let Some(timer) = next_deadline().and_then(|_| long().min_by_key(|timer| timer.deadline.load(Relaxed)))
    {
        // The time is leapt, and so sets off no other timer.
        clock::add_leap(timer.deadline.load(Relaxed).saturating_sub(clock::steady()));
        timer.set_deadline(0);
        channel::note(Observed::ENTERED_HANDLER);
        timer.fire();
        channel::note(Observed::LEFT_HANDLER);
    }
}

/// Fires the next timer early, as if the rank had been held up until then. A long one is left alone until it is
/// nearly due.
pub(super) fn hasten_next() {
    let Some((deadline, timer)) =
        next_deadline().filter(|_| next_can_steer()).and_then(|at| Some((at, earliest()?)))
    else {
        return;
    };
    if timer.interval.load(Relaxed) != 0 {
        timer.fire();
    } else if deadline.saturating_sub(clock::steady()) < LONG_MIN {
        clock::skip_to(deadline);
        fire_due();
    }
}

/// When a timer fires next, and how often after that, in nanoseconds. A value of 0 disarms it.
#[derive(Clone, Copy, Default)]
struct Setting {
    value: u64,
    interval: u64,
}

impl Timer {
    /// Whether it can change what the program does. One that would only kill it is a watchdog against a hang, which the
    /// checker finds by itself.
    fn can_steer(&self) -> bool {
        self.notify.load(Relaxed) != libc::SIGEV_SIGNAL
            || signals::effect(self.signal.load(Relaxed)) != Effect::Fatal
    }

    fn setting(&self) -> Setting {
        match self.deadline.load(Relaxed) {
            0 => Setting::default(),
            deadline => {
                clock::update();
                // What is left must not be rounded to nothing.
                let value = deadline.saturating_sub(clock::steady()).max(1_000);
                Setting { value, interval: self.interval.load(Relaxed) }
            }
        }
    }

    fn set_deadline(&self, deadline: u64) {
        self.deadline.store(deadline, Relaxed);
        NEXT_DEADLINE.store(earliest().map_or(0, |timer| timer.deadline.load(Relaxed)), Relaxed);
    }

    /// Returns the setting that it had.
    fn set(&self, new: Setting) -> Setting {
        let old = self.setting();
        self.is_long.store(new.interval == 0 && new.value >= LONG_MIN, Relaxed);
        if new.value == 0 {
            self.interval.store(0, Relaxed);
            self.set_deadline(0);
        } else {
            if !self.is_long.load(Relaxed) {
                crate::variant(Freedom::Clocks);
            }
            clock::update();
            self.interval.store(new.interval, Relaxed);
            self.set_deadline(clock::steady().saturating_add(new.value));
            keep_wake_up();
            note_watchdogs();
        }
        old
    }

    /// True if a handler has run on this thread.
    fn fire(&self) -> bool {
        let (signal, value, target) =
            (self.signal.load(Relaxed), self.value.load(Relaxed), self.target.load(Relaxed));
        let (process, own_thread) = (real::pid().into(), rustix::thread::gettid().as_raw_nonzero().get());
        let thread = match self.notify.load(Relaxed) {
            libc::SIGEV_SIGNAL => own_thread,
            libc::SIGEV_THREAD_ID => process::real_pid(target as c_int),
            libc::SIGEV_THREAD => {
                run_on_new_thread(target, value);
                return false;
            }
            _ => return false,
        };
        let effect = (thread == own_thread).then(|| signals::effect(signal));
        let info =
            TimerInfo { signal, error: 0, code: libc::SI_TIMER, id_and_overrun: 0, value, rest: [0; 12] };
        let (info, number) = (std::ptr::from_ref(&info) as c_long, signal.into());
        // SAFETY: The information has the kernel's layout, and is only read.
        unsafe {
            match effect {
                Some(Effect::Ignored) => {}
                Some(Effect::Blocked) if self.notify.load(Relaxed) == libc::SIGEV_SIGNAL => {
                    real::syscall(libc::SYS_rt_sigqueueinfo, process, number, info, 0, 0, 0);
                }
                _ => {
                    if effect == Some(Effect::Fatal) {
                        signals::crash_if_fatal(signal);
                    }
                    real::syscall(libc::SYS_rt_tgsigqueueinfo, process, thread.into(), number, info, 0, 0);
                }
            }
        }
        matches!(effect, Some(Effect::Handled { .. }))
    }
}

/// A `siginfo_t` as a timer fills it in.
#[repr(C)]
struct TimerInfo {
    signal: c_int,
    error: c_int,
    code: c_int,
    id_and_overrun: u64,
    value: usize,
    rest: [u64; 12],
}

fn run_on_new_thread(function: usize, value: usize) {
    let mut id = 0;
    // SAFETY: The program gave the function, which takes one word. Nothing looks at its result.
    unsafe {
        let start = std::mem::transmute::<usize, real::ThreadStart>(function);
        if threads::pthread_create(Opaque::to(&mut id), Opaque::NULL, start, value as *mut c_void) == 0 {
            libc::pthread_detach(id);
        }
    }
}

/// Fires the timers that are due. True if a handler has run on this thread.
pub(super) fn fire_due() -> bool {
    if next_deadline().is_some()
        && let Some(wake_up) = WAKE_UP.get()
    {
        wake_up.was_active.store(true, Relaxed);
    }
    fire_until(clock::steady())
}

fn fire_until(now: u64) -> bool {
    let mut was_handled = false;
    while let Some(deadline) = next_deadline().filter(|&deadline| deadline <= now)
        && let Some(timer) = earliest()
    {
        // Periods that have been missed give one signal, as they do in the kernel.
        let interval = timer.interval.load(Relaxed);
        let next = (now - deadline).checked_rem(interval).and_then(|late| (now - late).checked_add(interval));
        timer.set_deadline(next.unwrap_or(0));
        // The handler may never return.
        keep_wake_up();
        was_handled |= timer.fire();
    }
    was_handled
}

pub(super) fn set_in_mpi(in_mpi: bool) {
    if let Some(wake_up) = WAKE_UP.get() {
        wake_up.in_mpi.store(in_mpi, Relaxed);
        wake_up.was_active.store(true, Relaxed);
    }
    keep_wake_up();
}

/// Sees to it that this process has a wake-up for the next timer, unless it is in MPI.
pub(super) fn keep_wake_up() {
    if let Some(deadline) = next_deadline()
        && let Some(wake_up) = WAKE_UP.get().filter(|wake_up| !wake_up.in_mpi.load(Relaxed))
        && (wake_up.armed_for.load(Relaxed) != deadline
            || wake_up.process.load(Relaxed) != real::current_pid())
    {
        snapshot::untrapped(|| wake_up.arm(deadline));
    }
}

impl WakeUp {
    fn arm(&self, deadline: u64) {
        if self.process.swap(real::pid(), Relaxed) != real::pid() {
            // SAFETY: All zeroes is a valid event. The call reads it, and fills in the number.
            unsafe {
                let mut event: sigevent = std::mem::zeroed();
                (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, WAKE);
                event.sigev_value.sival_ptr = std::ptr::from_ref(self).cast_mut().cast();
                let (event, id) = (&raw const event as c_long, self.id.as_ptr() as c_long);
                real::syscall(libc::SYS_timer_create, libc::CLOCK_MONOTONIC.into(), event, id, 0, 0, 0);
            }
        }
        // The wake-up interrupts a system call only if the timer's own signal would.
        let effect = earliest().map(|timer| signals::effect(timer.signal.load(Relaxed)));
        signals::catch(WAKE, effect != Some(Effect::Handled { restarts: false }));
        let least = if self.was_active.swap(false, Relaxed) { QUIET_MIN } else { 1_000_000 };
        let ns = deadline.saturating_sub(clock::steady()).max(least);
        let setting = itimerspec { it_interval: to_timespec(0), it_value: to_timespec(ns) };
        self.armed_for.store(deadline, Relaxed);
        let (id, setting) = (self.id.load(Relaxed).into(), &raw const setting as c_long);
        // SAFETY: The setting is only read.
        unsafe { real::syscall(libc::SYS_timer_settime, id, 0, setting, 0, 0, 0) };
    }
}

/// Handles a signal if it is the wake-up.
pub(super) fn on_wake_up(info: &siginfo_t) -> bool {
    // SAFETY: A timer's signal has a value.
    let sender = (info.si_code == libc::SI_TIMER).then(|| unsafe { info.si_value() }.sival_ptr.addr());
    let Some(wake_up) = WAKE_UP.get().filter(|&wake_up| sender == Some(std::ptr::from_ref(wake_up).addr()))
    else {
        return false;
    };
    let deadline = wake_up.armed_for.swap(0, Relaxed);
    // In MPI the agent may be restoring memory, so nothing tracked can even be read.
    if !wake_up.in_mpi.load(Relaxed) {
        if !wake_up.was_active.load(Relaxed) && next_deadline() == Some(deadline) {
            clock::skip_to(deadline);
            fire_until(deadline);
        }
        keep_wake_up();
    }
    true
}

/// Makes virtual the interval timers that were set before the process was known to be the rank.
pub(super) fn take_over_real_timers() {
    for (which, timer) in (0..).zip(&TIMERS[..INTERVAL_SIGNALS.len()]) {
        let mut old = to_itimerval(Setting::default());
        real::setitimer(which, Some(&to_itimerval(Setting::default())), Some(&mut old));
        if let Some(Setting { value: value @ 1.., interval }) = from_itimerval(&old) {
            // Whole seconds hide the real time that has passed.
            timer.set(Setting { value: value.next_multiple_of(SECOND), interval });
        }
    }
}

fn from_itimerval(value: &itimerval) -> Option<Setting> {
    Some(Setting { value: timeval_to_ns(&value.it_value)?, interval: timeval_to_ns(&value.it_interval)? })
}

fn to_itimerval(setting: Setting) -> itimerval {
    itimerval { it_value: to_timeval(setting.value), it_interval: to_timeval(setting.interval) }
}

fn to_itimerspec(setting: Setting) -> itimerspec {
    itimerspec { it_value: to_timespec(setting.value), it_interval: to_timespec(setting.interval) }
}

fn interval_timer(which: c_int) -> Option<&'static Timer> {
    TIMERS[..INTERVAL_SIGNALS.len()].get(which as usize).filter(|_| are_virtual())
}

fn exchange_interval_timer(which: c_int, new: Option<itimerval>, old: Option<&mut itimerval>) -> c_int {
    let setting = new.as_ref().map_or(Some(Setting::default()), from_itimerval);
    let (Some(timer), Some(setting)) = (interval_timer(which), setting) else {
        return real::setitimer(which, new.as_ref(), old);
    };
    let previous = timer.set(setting);
    if let Some(old) = old {
        *old = to_itimerval(previous);
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn setitimer(which: c_int, new: *const itimerval, old: *mut itimerval) -> c_int {
    // SAFETY: Each is null or valid. They may be the same, so the first is copied.
    unsafe { exchange_interval_timer(which, new.as_ref().copied(), old.as_mut()) }
}

#[unsafe(no_mangle)]
extern "C" fn getitimer(which: c_int, value: &mut itimerval) -> c_int {
    let Some(timer) = interval_timer(which) else { return real::getitimer(which, value) };
    // The program may be watching it run down.
    clock::read();
    *value = to_itimerval(timer.setting());
    0
}

/// Sets the real-time interval timer, and returns what was left of it.
fn set_alarm(setting: Setting) -> u64 {
    let mut old = to_itimerval(Setting::default());
    exchange_interval_timer(libc::ITIMER_REAL, Some(to_itimerval(setting)), Some(&mut old));
    timeval_to_ns(&old.it_value).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn alarm(seconds: c_uint) -> c_uint {
    set_alarm(Setting { value: u64::from(seconds) * SECOND, interval: 0 }).div_ceil(SECOND) as c_uint
}

#[unsafe(no_mangle)]
extern "C" fn ualarm(microseconds: c_uint, interval: c_uint) -> c_uint {
    let setting = Setting { value: u64::from(microseconds) * 1_000, interval: u64::from(interval) * 1_000 };
    (set_alarm(setting) / 1_000) as c_uint
}

/// A virtual timer is known by its address, which no real one shares.
fn virtual_timer(id: usize) -> Option<&'static Timer> {
    TIMERS
        .iter()
        .find(|&timer| std::ptr::from_ref(timer).addr() == id && timer.notify.load(Relaxed) != UNUSED)
}

#[unsafe(no_mangle)]
extern "C" fn timer_create(clock: clockid_t, event: Option<&sigevent>, id: &mut libc::timer_t) -> c_int {
    if !are_virtual() || Scale::of(clock).is_none() {
        return real::timer_create(clock, event, id);
    }
    let notify = event.map_or(libc::SIGEV_SIGNAL, |event| event.sigev_notify);
    let claim = |timer: &&Timer| timer.notify.compare_exchange(UNUSED, notify, Relaxed, Relaxed).is_ok();
    let Some(timer) = TIMERS[INTERVAL_SIGNALS.len()..].iter().find(claim) else {
        return real::timer_create(clock, event, id);
    };
    *id = std::ptr::from_ref(timer).cast_mut().cast();
    timer.clock.store(clock, Relaxed);
    timer.signal.store(event.map_or(libc::SIGALRM, |event| event.sigev_signo), Relaxed);
    timer.value.store(event.map_or(*id, |event| event.sigev_value.sival_ptr).addr(), Relaxed);
    let target = match event {
        // SAFETY: The function shares its place with the thread's number, in a union that `libc` does not declare.
        Some(event) if notify == libc::SIGEV_THREAD => unsafe {
            std::ptr::from_ref(event)
                .byte_add(std::mem::offset_of!(sigevent, sigev_notify_thread_id))
                .cast::<usize>()
                .read()
        },
        Some(event) if notify == libc::SIGEV_THREAD_ID => event.sigev_notify_thread_id as usize,
        _ => 0,
    };
    timer.target.store(target, Relaxed);
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn timer_settime(
    id: usize,
    flags: c_int,
    new: *const itimerspec,
    old: *mut itimerspec,
) -> c_int {
    // SAFETY: Each is null or valid. They may be the same, so the first is copied.
    let (Some(new), old) = (unsafe { (new.as_ref().copied(), old.as_mut()) }) else { return fail(EINVAL) };
    let Some(timer) = virtual_timer(id) else { return real::timer_settime(id, flags, &new, old) };
    let (Some(mut value), Some(interval)) = (to_ns(&new.it_value), to_ns(&new.it_interval)) else {
        return fail(EINVAL);
    };
    if let Some(scale) =
        Scale::of(timer.clock.load(Relaxed)).filter(|_| flags & libc::TIMER_ABSTIME != 0 && value != 0)
    {
        value = value.saturating_sub(scale.at(clock::peek())).max(1);
    }
    let previous = timer.set(Setting { value, interval });
    if let Some(old) = old {
        *old = to_itimerspec(previous);
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn timer_gettime(id: usize, value: &mut itimerspec) -> c_int {
    let Some(timer) = virtual_timer(id) else { return real::timer_gettime(id, value) };
    // The program may be watching it run down.
    clock::read();
    *value = to_itimerspec(timer.setting());
    0
}

#[unsafe(no_mangle)]
extern "C" fn timer_getoverrun(id: usize) -> c_int {
    virtual_timer(id).map_or_else(|| real::timer_getoverrun(id), |_| 0)
}

#[unsafe(no_mangle)]
extern "C" fn timer_delete(id: usize) -> c_int {
    let Some(timer) = virtual_timer(id) else { return real::timer_delete(id) };
    timer.set(Setting::default());
    timer.notify.store(UNUSED, Relaxed);
    0
}

/// A descriptor's timer is not virtual. A helper thread runs at a real pace in any case.
#[unsafe(no_mangle)]
extern "C" fn timerfd_settime(descriptor: c_int, flags: c_int, new: Opaque, old: Opaque) -> c_int {
    if !clock::is_helper() {
        channel::note(Observed::REAL_TIMER);
    }
    real::timerfd_settime(descriptor, flags, new, old)
}
