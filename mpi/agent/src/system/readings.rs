//! The functions that read a clock. Those of C++, Fortran, OpenMP and Python all call these.

use super::clock::{self, SECOND};
use super::process::{self, Role};
use super::{fail, real};
use crate::LAUNCH;
use libc::{c_int, clock_t, clockid_t, rusage, time_t, timespec, timeval, tms};
use rendez_control::Freedom;

/// The date at which a rank starts: noon on 1 January 2025, UTC.
const DATE: u64 = 1_735_732_800 * SECOND;

/// How much later each variant starts than the one before, so that a generator seeded with the date differs.
const DATE_STEP: u64 = 100_003 * SECOND + 7_001_000;

/// How long the machine has been up when a rank starts.
const UPTIME: u64 = 1_000 * SECOND;

/// The unit of `times`, which is the same on every Linux.
const TIMES_PER_SECOND: u64 = 100;

/// What a rank is told that it has used of the memory, since the real figure differs from run to run.
const RESIDENT_KIB: i64 = 64 << 10;

const TIME_UTC: c_int = 1;

/// What a clock measures.
#[derive(Clone, Copy)]
pub(super) enum Scale {
    Date,
    Uptime,
    Processor,
}

impl Scale {
    /// `None` if there is no such clock, or if this process's clocks are real.
    pub fn of(clock: clockid_t) -> Option<Scale> {
        use libc::*;
        match clock {
            _ if process::role() == Role::Other => None,
            CLOCK_REALTIME | CLOCK_REALTIME_COARSE | CLOCK_REALTIME_ALARM | CLOCK_TAI => Some(Scale::Date),
            CLOCK_MONOTONIC | CLOCK_MONOTONIC_RAW | CLOCK_MONOTONIC_COARSE => Some(Scale::Uptime),
            CLOCK_BOOTTIME | CLOCK_BOOTTIME_ALARM => Some(Scale::Uptime),
            // The negative ones belong to a given process or thread.
            CLOCK_PROCESS_CPUTIME_ID | CLOCK_THREAD_CPUTIME_ID | ..0 => Some(Scale::Processor),
            _ => None,
        }
    }

    /// What such a clock shows at a virtual time.
    pub fn at(self, now: u64) -> u64 {
        match self {
            Scale::Date => {
                now.saturating_add(DATE + LAUNCH.environment.variant(Freedom::Clocks) as u64 * DATE_STEP)
            }
            Scale::Uptime => now.saturating_add(UPTIME),
            Scale::Processor => clock::processor_time(now),
        }
    }
}

/// The clock from which a deadline must have been computed, of the two that a condition variable can have.
pub(super) fn clock_of_deadline(deadline: &timespec) -> clockid_t {
    if to_ns(deadline) >= Some(DATE) { libc::CLOCK_REALTIME } else { libc::CLOCK_MONOTONIC }
}

/// `None` if it is no valid time.
pub(super) fn to_ns(time: &timespec) -> Option<u64> {
    let fraction = u64::try_from(time.tv_nsec).ok().filter(|&ns| ns < SECOND)?;
    Some(u64::try_from(time.tv_sec).ok()?.saturating_mul(SECOND).saturating_add(fraction))
}

pub(super) fn timeval_to_ns(time: &timeval) -> Option<u64> {
    to_ns(&timespec { tv_sec: time.tv_sec, tv_nsec: time.tv_usec.checked_mul(1_000)? })
}

pub(super) fn to_timespec(ns: u64) -> timespec {
    timespec { tv_sec: (ns / SECOND) as _, tv_nsec: (ns % SECOND) as _ }
}

pub(super) fn to_timeval(ns: u64) -> timeval {
    timeval { tv_sec: (ns / SECOND) as _, tv_usec: (ns % SECOND / 1_000) as _ }
}

fn read(clock: clockid_t) -> u64 {
    Scale::of(clock).map_or_else(|| real::time(clock).as_nanos() as u64, |scale| scale.at(clock::read()))
}

#[unsafe(no_mangle)]
pub(super) extern "C-unwind" fn clock_gettime(clock: clockid_t, time: Option<&mut timespec>) -> c_int {
    match (Scale::of(clock), time) {
        (None, time) => return real::clock_gettime(clock, time),
        (Some(_), None) => return fail(libc::EFAULT),
        (Some(scale), Some(time)) => *time = to_timespec(scale.at(clock::read())),
    }
    0
}

#[unsafe(no_mangle)]
pub(super) extern "C-unwind" fn gettimeofday(
    time: Option<&mut timeval>,
    zone: Option<&mut [c_int; 2]>,
) -> c_int {
    if let Some(time) = time {
        *time = to_timeval(read(libc::CLOCK_REALTIME));
    }
    if let Some(zone) = zone {
        *zone = [0; 2];
    }
    0
}

#[unsafe(no_mangle)]
pub(super) extern "C-unwind" fn time(copy: Option<&mut time_t>) -> time_t {
    let seconds = (read(libc::CLOCK_REALTIME) / SECOND) as time_t;
    if let Some(copy) = copy {
        *copy = seconds;
    }
    seconds
}

#[unsafe(no_mangle)]
extern "C-unwind" fn timespec_get(time: &mut timespec, base: c_int) -> c_int {
    // The C library numbers its bases as its clocks, from 1.
    if base >= TIME_UTC && clock_gettime(base - TIME_UTC, Some(time)) == 0 { base } else { 0 }
}

#[repr(C)]
struct Timeb {
    seconds: time_t,
    milliseconds: u16,
    zone: [i16; 2],
}

#[unsafe(no_mangle)]
extern "C-unwind" fn ftime(time: &mut Timeb) -> c_int {
    let timespec { tv_sec, tv_nsec } = to_timespec(read(libc::CLOCK_REALTIME));
    *time = Timeb { seconds: tv_sec, milliseconds: (tv_nsec / 1_000_000) as u16, zone: [0; 2] };
    0
}

#[unsafe(export_name = "clock")]
extern "C-unwind" fn processor_microseconds() -> clock_t {
    (read(libc::CLOCK_PROCESS_CPUTIME_ID) / 1_000) as clock_t
}

#[unsafe(no_mangle)]
extern "C-unwind" fn times(usage: Option<&mut tms>) -> clock_t {
    if process::role() == Role::Other {
        return real::times(usage);
    }
    let now = clock::read();
    let count = |scale: Scale| (scale.at(now) / (SECOND / TIMES_PER_SECOND)) as clock_t;
    if let Some(usage) = usage {
        *usage = tms { tms_utime: count(Scale::Processor), tms_stime: 0, tms_cutime: 0, tms_cstime: 0 };
    }
    count(Scale::Uptime)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn getrusage(who: c_int, usage: Option<&mut rusage>) -> c_int {
    let is_virtual =
        process::role() != Role::Other && (libc::RUSAGE_CHILDREN..=libc::RUSAGE_THREAD).contains(&who);
    match usage {
        Some(usage) if is_virtual => {
            // SAFETY: It has only numbers.
            *usage = unsafe { std::mem::zeroed() };
            if who != libc::RUSAGE_CHILDREN {
                usage.ru_utime = to_timeval(read(libc::CLOCK_PROCESS_CPUTIME_ID));
                usage.ru_maxrss = RESIDENT_KIB;
            }
            0
        }
        usage => real::getrusage(who, usage),
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn sysinfo(mut info: Option<&mut libc::sysinfo>) -> c_int {
    let result = real::sysinfo(info.as_deref_mut());
    if let Some(info) = info.filter(|_| process::role() != Role::Other) {
        info.uptime = (read(libc::CLOCK_BOOTTIME) / SECOND) as _;
    }
    result
}
