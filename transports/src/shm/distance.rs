//! Whether a peer's processor shares a cache with this one, as measured while the job runs.
//!
//! A virtual machine's topology says nothing of that, and its host moves the processors at any time. So a sender times a
//! load that it has to make anyway: that of the word in which its receiver has just said how far it has read. If fetching
//! it takes about as long as a load from main memory, then payloads are better sent through main memory: the sender need
//! not take each line back from the receiver's cache, and the receiver's prefetcher runs further ahead.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// A peer is far if a load from its cache takes at least this share of the time of one from main memory.
#[cfg(target_arch = "x86_64")]
const FAR_SHARE: f32 = 0.75;
/// The verdict changes after two measurements against it, so that an interrupt does not change it.
const VOTES_MAX: u8 = 3;

/// The latest measurements of one peer.
#[derive(Default)]
pub struct Distance {
    votes_for_far: u8,
}

impl Distance {
    /// Times a load, which says whether the peer has written its word since the last one.
    pub fn measure(&mut self, load: impl FnOnce() -> bool) {
        static FAR_FROM: LazyLock<Duration> = LazyLock::new(far_from);
        let (is_new, took) = timed(load);
        if is_new {
            self.vote(took >= *FAR_FROM);
        }
    }

    fn vote(&mut self, is_far: bool) {
        let votes = self.votes_for_far;
        self.votes_for_far = if is_far { (votes + 1).min(VOTES_MAX) } else { votes.saturating_sub(1) };
    }

    /// Whether payloads should go through main memory.
    pub fn is_far(&self) -> bool {
        self.votes_for_far > VOTES_MAX / 2
    }
}

/// The result of some work, and how long it took.
#[inline(always)]
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    // Reading the clock waits for earlier instructions, but would not hold back a later load.
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    // SAFETY: Every x86-64 processor has the instruction.
    unsafe {
        std::arch::x86_64::_mm_lfence();
    }
    (work(), start.elapsed())
}

/// The time, with that of reading the clock, from which a load counts as far.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
fn far_from() -> Duration {
    use std::arch::x86_64::{_mm_clflush, _mm_mfence};
    use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
    // Nothing else is near the byte that is loaded, so nothing else brings it into the cache.
    let page = Box::new([const { AtomicU8::new(1) }; 4096]);
    let byte = std::hint::black_box(&page[2048]);
    let median = |flushes: bool| {
        let mut times = [(); 15].map(|()| {
            if flushes {
                // SAFETY: The byte is allocated, and every x86-64 processor has both instructions.
                unsafe {
                    _mm_clflush(byte.as_ptr());
                    _mm_mfence();
                }
            }
            timed(|| std::hint::black_box(byte.load(Relaxed))).1
        });
        times.sort();
        times[times.len() / 2]
    };
    let (from_cache, from_memory) = (median(false), median(true));
    from_cache + from_memory.saturating_sub(from_cache).mul_f32(FAR_SHARE)
}

/// Only x86-64's non-temporal stores are used.
#[cfg(not(target_arch = "x86_64"))]
fn far_from() -> Duration {
    Duration::MAX
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_odd_measurement_changes_nothing_and_two_do() {
        let mut distance = Distance::default();
        let verdicts = [true, false, true, true, true, false, true, false, false].map(|is_far| {
            distance.vote(is_far);
            distance.is_far()
        });
        assert_eq!(verdicts, [false, false, false, true, true, true, true, true, false]);
    }
}
