//! The limits on real time and memory, and Ctrl-C, for the search, the simulator and compiled programs alike.
//!
//! A watchdog thread reads the clock, the interrupt flag and the process's memory, and raises an alarm. The work
//! itself only loads that one flag, at *checkpoints*, which are cheap enough for its innermost loops: each step, and
//! each packet within a step. Since a step cannot return half done, a checkpoint leaves by unwinding to the nearest
//! *guard*, as rust-analyzer cancels a query. Whatever was being changed must not be used afterwards, but for its counts.

mod memory;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// The watchdog looks at least this often, and near a limit at most this often.
const PAUSE_MAX: Duration = Duration::from_millis(20);
const PAUSE_MIN: Duration = Duration::from_millis(1);

/// The watchdog looks again before memory that grew so fast could reach the limit.
const GROWTH_BYTES_PER_MS: u64 = 8 << 20;

/// About how fast the kernel takes memory back from a process that ends. That time counts against the limit.
const RELEASE_BYTES_PER_MS: u64 = 10 << 20;

/// A job that has grown by less is not worth a thread to free it, nor asking how much memory there is.
const SMALL_BYTES: u64 = 16 << 20;

/// The default limit on memory if the system does not say how much is free.
const ASSUMED_FREE_BYTES: u64 = 4 << 30;

/// The threads that are freeing earlier jobs' memory.
static FREEING: Mutex<Vec<JoinHandle<()>>> = Mutex::new(Vec::new());

/// What has run out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exhausted {
    /// So much real time.
    Time(Duration),
    /// So many bytes of the process's memory.
    Memory(u64),
    /// The user asked for a stop.
    Interrupt,
}

/// Limits that are being watched. Clones share them, and once they are exhausted they stay so.
/// The default has no limit.
#[derive(Clone, Debug)]
pub struct Budget {
    shared: Arc<Shared>,
    /// The watchdog ends when the last of these is dropped.
    _watchdog: Option<mpsc::Sender<()>>,
}

#[derive(Debug)]
struct Shared {
    /// Set once `cause` is. It is also set if there is no watchdog, so that each checkpoint takes its own reading.
    alarm: AtomicBool,
    cause: OnceLock<Exhausted>,
    start: Instant,
    max_time: Option<Duration>,
    /// The default is worked out when first needed.
    max_memory: OnceLock<u64>,
    interrupt: Option<Arc<AtomicBool>>,
    resident_at_start: u64,
    /// The last reading of the process's memory.
    resident: AtomicU64,
}

impl Shared {
    fn new(
        max_time: Option<Duration>,
        max_memory: Option<u64>,
        interrupt: Option<Arc<AtomicBool>>,
        resident: u64,
    ) -> Shared {
        Shared {
            alarm: AtomicBool::new(false),
            cause: OnceLock::new(),
            start: Instant::now(),
            max_time,
            max_memory: max_memory.map_or_else(OnceLock::new, OnceLock::from),
            interrupt,
            resident_at_start: resident,
            resident: AtomicU64::new(resident),
        }
    }

    fn read_memory(&self) {
        if let Some(resident) = memory::resident_bytes() {
            self.resident.store(resident, Ordering::Relaxed);
        }
    }

    /// The time so far, and that which giving back the job's memory will take.
    fn time_committed(&self) -> Duration {
        let grown = self.resident.load(Ordering::Relaxed).saturating_sub(self.resident_at_start);
        self.start.elapsed() + Duration::from_millis(grown / RELEASE_BYTES_PER_MS)
    }

    /// The limit on memory, which is not looked up for a process that would still be small at `bytes`.
    fn memory_limit(&self, bytes: u64) -> Option<u64> {
        let default = || {
            let free = memory::free_bytes().unwrap_or(ASSUMED_FREE_BYTES);
            self.resident.load(Ordering::Relaxed) + free / 4 * 3
        };
        let is_large = bytes > self.resident_at_start + SMALL_BYTES;
        if is_large { Some(*self.max_memory.get_or_init(default)) } else { self.max_memory.get().copied() }
    }

    /// Raises the alarm if a limit is passed, with `extra_bytes` more than the last reading of memory.
    fn compare(&self, extra_bytes: u64) {
        let bytes = self.resident.load(Ordering::Relaxed).saturating_add(extra_bytes);
        let interrupted = self.interrupt.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed));
        let late = self.max_time.filter(|&time| self.time_committed() >= time).map(Exhausted::Time);
        let full = self.memory_limit(bytes).filter(|&limit| bytes > limit).map(Exhausted::Memory);
        if let Some(cause) = interrupted.then_some(Exhausted::Interrupt).or(late).or(full) {
            self.cause.get_or_init(|| cause);
            self.alarm.store(true, Ordering::Release);
        }
    }

    /// How long the watchdog may sleep.
    fn pause(&self) -> Duration {
        let room =
            self.max_memory.get().map(|limit| limit.saturating_sub(self.resident.load(Ordering::Relaxed)));
        let until_full = room.map_or(PAUSE_MAX, |room| Duration::from_millis(room / GROWTH_BYTES_PER_MS));
        let until_late = self.max_time.map_or(PAUSE_MAX, |time| time.saturating_sub(self.time_committed()));
        until_full.min(until_late).clamp(PAUSE_MIN, PAUSE_MAX)
    }
}

impl Default for Budget {
    fn default() -> Budget {
        Budget::unlimited().clone()
    }
}

impl Budget {
    /// Starts the clock. `max_memory` limits all that the process holds; with `None`, the process may grow by three
    /// quarters of what the machine, or its cgroup, has free. Setting `interrupt` exhausts the budget.
    pub fn start(
        max_time: Option<Duration>,
        max_memory: Option<u64>,
        interrupt: Option<Arc<AtomicBool>>,
    ) -> Budget {
        if !interrupt.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed)) {
            let freeing = std::mem::take(&mut *FREEING.lock().unwrap_or_else(PoisonError::into_inner));
            freeing.into_iter().for_each(|thread| drop(thread.join()));
        }
        let resident = memory::resident_bytes().unwrap_or(0);
        let shared = Arc::new(Shared::new(max_time, max_memory, interrupt, resident));
        shared.compare(0);
        let ((alive, ended), watched) = (mpsc::channel(), Arc::clone(&shared));
        let watch = move || {
            while watched.cause.get().is_none()
                && ended.recv_timeout(watched.pause()) == Err(RecvTimeoutError::Timeout)
            {
                watched.read_memory();
                watched.compare(0);
            }
        };
        if thread::Builder::new().name("budget".into()).spawn(watch).is_err() {
            shared.alarm.store(true, Ordering::Release);
        }
        Budget { shared, _watchdog: Some(alive) }
    }

    /// The budget that is never exhausted.
    pub(crate) fn unlimited() -> &'static Budget {
        static UNLIMITED: LazyLock<Budget> = LazyLock::new(|| Budget {
            shared: Arc::new(Shared::new(None, Some(u64::MAX), None, 0)),
            _watchdog: None,
        });
        &UNLIMITED
    }

    /// What has run out, if anything has.
    #[inline]
    pub fn exhausted(&self) -> Option<Exhausted> {
        if self.shared.alarm.load(Ordering::Acquire) { self.cause() } else { None }
    }

    #[cold]
    fn cause(&self) -> Option<Exhausted> {
        if self.shared.cause.get().is_none() {
            self.shared.read_memory();
            self.shared.compare(0);
        }
        self.shared.cause.get().copied()
    }

    /// Unwinds to the nearest [`Budget::guard`] if the budget is exhausted. A build that cannot unwind goes on, and
    /// stops between steps.
    #[inline]
    pub(crate) fn checkpoint(&self) {
        if self.shared.alarm.load(Ordering::Relaxed) {
            self.unwind();
        }
    }

    #[cold]
    #[inline(never)]
    fn unwind(&self) {
        if let Some(cause) = self.cause().filter(|_| cfg!(panic = "unwind")) {
            resume_unwind(Box::new(cause));
        }
    }

    /// Does some work, which a [checkpoint](Budget::checkpoint) may cut short.
    pub(crate) fn guard<T>(work: impl FnOnce() -> T) -> Result<T, Exhausted> {
        catch_unwind(AssertUnwindSafe(work)).map_err(|payload| match payload.downcast() {
            Ok(cause) => *cause,
            Err(panic) => resume_unwind(panic),
        })
    }

    /// A checkpoint before so many bytes are taken at one stroke, which the watchdog would see too late.
    pub(crate) fn reserve(&self, bytes: usize) {
        self.shared.compare(bytes as u64);
        self.checkpoint();
    }

    /// The limit on memory, if so many more bytes would pass it.
    pub(crate) fn refuses(&self, bytes: u64) -> Option<u64> {
        let total = self.resident_bytes().saturating_add(bytes);
        self.shared.memory_limit(total).filter(|&limit| total > limit)
    }

    /// The real time since the start.
    pub(crate) fn elapsed(&self) -> Duration {
        self.shared.start.elapsed()
    }

    /// What the process held when the watchdog last looked.
    pub fn resident_bytes(&self) -> u64 {
        self.shared.resident.load(Ordering::Relaxed)
    }

    /// Frees a job's data. If the job has grown large, another thread does it, so that the verdict need not wait.
    /// The next budget to start waits for that thread.
    pub(crate) fn free(&self, data: impl Send + 'static) {
        if self.resident_bytes() > self.shared.resident_at_start + SMALL_BYTES {
            // If there is no thread to be had, the data are dropped here after all.
            let thread = thread::Builder::new().spawn(move || {
                drop(data);
                memory::return_freed();
            });
            FREEING.lock().unwrap_or_else(PoisonError::into_inner).extend(thread);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spin(budget: &Budget) -> Result<(), Exhausted> {
        Budget::guard(|| {
            loop {
                budget.checkpoint();
                thread::yield_now()
            }
        })
    }

    #[test]
    fn work_that_never_returns_is_cut_short_by_each_limit() {
        let time = Duration::from_millis(5);
        assert_eq!(spin(&Budget::start(Some(time), None, None)), Err(Exhausted::Time(time)));
        assert_eq!(spin(&Budget::start(None, Some(1), None)), Err(Exhausted::Memory(1)));
        let flag = Arc::new(AtomicBool::new(false));
        let budget = Budget::start(None, None, Some(flag.clone()));
        assert_eq!(budget.exhausted(), None);
        flag.store(true, Ordering::Relaxed);
        assert_eq!(spin(&budget), Err(Exhausted::Interrupt));
    }

    #[test]
    fn an_allocation_that_would_pass_the_limit_is_refused_before_it_is_made() {
        let budget = Budget::start(None, Some(1 << 40), None);
        assert_eq!(Budget::guard(|| budget.reserve(1 << 20)), Ok(()));
        assert_eq!(Budget::guard(|| budget.reserve(1 << 40)), Err(Exhausted::Memory(1 << 40)));
    }

    #[test]
    #[should_panic = "a real fault"]
    fn a_guard_lets_other_panics_through() {
        _ = Budget::guard(|| panic!("a real fault"));
    }
}
