//! Decides when a search must stop, and reports its progress.

use crate::check::options::{Options, Progress};
use crate::check::report::Limit;
use crate::check::states::hash_index::HashIndex;
use crate::host::{WEIGH_EVERY, free_bytes, resident_bytes};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

const REPORT_EVERY: Duration = Duration::from_millis(250);

/// Small searches end before it is worth asking the system how much memory there is.
const SURELY_FREE_BYTES: u64 = 16 << 20;

/// For systems that do not say.
const ASSUMED_FREE_BYTES: u64 = 4 << 30;

pub(crate) struct Budget<'a> {
    options: &'a Options,
    start: Instant,
    reported: Duration,
    weighed: Duration,
    resident_at_start: Option<u64>,
    bytes_max: Option<u64>,
}

impl<'a> Budget<'a> {
    pub fn new(options: &'a Options) -> Self {
        Budget {
            options,
            start: Instant::now(),
            reported: Duration::ZERO,
            weighed: Duration::ZERO,
            resident_at_start: resident_bytes(),
            bytes_max: options.max_memory,
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    pub fn states_max(&self) -> u64 {
        self.options.max_states.unwrap_or(u64::MAX).min(u64::from(HashIndex::LEN_MAX / 4 * 3))
    }

    /// Checks every limit but that on states.
    pub fn check_budget(&mut self, progress: &Progress) -> Result<(), Limit> {
        if let Some(watcher) = &self.options.progress
            && progress.elapsed >= self.reported + REPORT_EVERY
        {
            self.reported = progress.elapsed;
            watcher(progress);
        }
        if self.options.interrupt.as_ref().is_some_and(|flag| flag.load(Relaxed)) {
            return Err(Limit::Interrupt);
        }
        if let Some(time) = self.options.max_time.filter(|&time| progress.elapsed >= time) {
            return Err(Limit::Time(time));
        }
        if self.bytes_max.is_none() && progress.bytes > SURELY_FREE_BYTES {
            self.bytes_max = Some(free_bytes().unwrap_or(ASSUMED_FREE_BYTES) / 4 * 3);
        }
        let Some(most) = self.bytes_max else { return Ok(()) };
        // The search's own count leaves out what its threads have in hand, so near the limit the system is asked.
        let near = progress.bytes > SURELY_FREE_BYTES.max(most / 2)
            && progress.elapsed >= self.weighed + WEIGH_EVERY;
        let grown = near.then(|| {
            self.weighed = progress.elapsed;
            Some(resident_bytes()?.saturating_sub(self.resident_at_start?))
        });
        if progress.bytes.max(grown.flatten().unwrap_or(0)) > most {
            Err(Limit::Memory(most))
        } else {
            Ok(())
        }
    }
}
