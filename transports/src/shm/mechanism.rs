//! Whether a long message goes through the ring or by CMA, decided by what each has lately cost.
//!
//! The engine asks both ends to register their buffers, and copies through the ring if either declines. A sender declines
//! bytes that it has just written and still has in its cache, from which the kernel would fetch them slowly. A receiver takes
//! the mechanism that has been cheaper for such messages, and now and then tries the other. It starts with CMA if it is
//! sending too, since the ring's two copies then cannot overlap.

use super::distance::timed;
use super::resent::{Extent, sample};
use rendez_model::FastMap;
use std::time::Duration;

/// Caches take two messages to settle after a change of mechanism, so a trial has one more.
const TRIAL_MESSAGES: u32 = 3;
/// The messages before the first trial.
const FIRST_MESSAGES: u32 = 4;
/// The messages between two trials of mechanisms that cost the same. It grows as the square of the ratio of their costs.
const MESSAGES_PER_TRIAL: f32 = 64.0;
const MESSAGES_PER_TRIAL_MAX: f32 = 2048.0;
/// The sources are forgotten when there are so many.
const SOURCES_MAX: usize = 1024;
/// CMA must be cheaper by this factor, since a ring also lets the next message start before this one has ended.
const CMA_HANDICAP: f32 = 1.1;
/// An unchanged message that is shorter than this fits in a channel's bases, and copying from those beats CMA.
pub const MESSAGE_BYTES_MIN: usize = 512 << 10;
/// A message of this length has partly left its sender's cache by the time that all of it is written.
const UNCACHED_BYTES_MIN: usize = 2 << 20;
/// A shorter payload is no fragment of a long message, or only its end.
const FRAGMENT_BYTES_MIN: usize = 1024;

/// The last two measurements of a mechanism, in nanoseconds of both ranks' time for each byte.
#[derive(Clone, Copy)]
struct Cost([f32; 2]);

impl Cost {
    const UNKNOWN: Cost = Cost([f32::INFINITY; 2]);

    fn record(&mut self, time: Duration, bytes: usize) {
        self.0 = [self.0[1], time.as_nanos() as f32 / bytes as f32];
    }

    /// The lesser, since an interrupt only ever adds time.
    fn value(self) -> f32 {
        self.0[0].min(self.0[1])
    }
}

/// The messages whose lengths are within one power of two, and that come while the rank is sending or else while it is not.
#[derive(Clone, Copy)]
struct SizeClass {
    ring: Cost,
    cma: Cost,
    /// The messages since the last trial, or since the first message.
    messages: u32,
    /// What a trial under way tries: whether it is CMA, and for how many more messages.
    trial: Option<(bool, u32)>,
}

impl SizeClass {
    const NEW: SizeClass = SizeClass { ring: Cost::UNKNOWN, cma: Cost::UNKNOWN, messages: 0, trial: None };

    fn takes_cma(&mut self, at_first: bool) -> bool {
        let (ring, cma) = (self.ring.value(), self.cma.value() * CMA_HANDICAP);
        let are_known = ring.is_finite() && cma.is_finite();
        let between_trials = match are_known {
            true => {
                (MESSAGES_PER_TRIAL * (ring / cma).max(cma / ring).powi(2)).min(MESSAGES_PER_TRIAL_MAX) as u32
            }
            false => FIRST_MESSAGES,
        };
        let cma_is_cheaper = if are_known { cma < ring } else { at_first };
        if self.trial.is_none() && self.messages >= between_trials {
            (self.trial, self.messages) = (Some((!cma_is_cheaper, TRIAL_MESSAGES)), 0);
        }
        let Some((tries_cma, left)) = self.trial else {
            self.messages += 1;
            return cma_is_cheaper;
        };
        self.trial = (left > 1).then_some((tries_cma, left - 1));
        tries_cma
    }
}

/// What is known of the memory of a message that has been sent.
struct Source {
    sample: u64,
    /// Whether CMA works on it, once that has been tried.
    is_reachable: Option<bool>,
}

/// One rank's choices.
pub struct Mechanisms {
    sources: FastMap<Extent, Source>,
    classes: [[SizeClass; 2]; usize::BITS as usize],
    /// The length of the last message that was decided on. What is measured counts for its class.
    message_len: usize,
    /// Whether the rank was sending when that came.
    was_sending: bool,
    /// The bytes that were left to the ring, and have not come yet.
    awaited_bytes: usize,
    /// The reading of fragments that has not been recorded yet.
    read_time: Duration,
    read_bytes: usize,
}

impl Mechanisms {
    pub fn new() -> Mechanisms {
        Mechanisms {
            sources: FastMap::default(),
            classes: [[SizeClass::NEW; 2]; _],
            message_len: MESSAGE_BYTES_MIN,
            was_sending: false,
            awaited_bytes: 0,
            read_time: Duration::ZERO,
            read_bytes: 0,
        }
    }

    fn class(&mut self) -> &mut SizeClass {
        &mut self.classes[self.message_len.ilog2() as usize][usize::from(self.was_sending)]
    }

    /// Whether a sender offers these bytes for CMA: they are very many, or seem to be those that it last sent from there.
    pub fn offers(&mut self, bytes: &[u8], can_reach: impl FnOnce() -> bool) -> bool {
        if self.sources.len() >= SOURCES_MAX {
            self.sources.clear();
        }
        let sample = sample(bytes);
        let source =
            self.sources.entry(Extent::of(bytes)).or_insert(Source { sample: !sample, is_reachable: None });
        let seems_unchanged = std::mem::replace(&mut source.sample, sample) == sample;
        (seems_unchanged || bytes.len() >= UNCACHED_BYTES_MIN)
            && *source.is_reachable.get_or_insert_with(can_reach)
    }

    /// Whether a receiver takes up the offer of a message of this length.
    pub fn accepts(&mut self, len: usize, is_sending: bool) -> bool {
        (self.message_len, self.was_sending) = (len, is_sending);
        let takes_cma = self.class().takes_cma(is_sending);
        self.awaited_bytes += if takes_cma { 0 } else { len };
        takes_cma
    }

    /// Reads a payload from the ring, and times that if it may be a fragment of a message whose offer was declined.
    #[inline(always)]
    pub fn read(&mut self, len: usize, read: impl FnOnce()) {
        if len >= FRAGMENT_BYTES_MIN && self.awaited_bytes > 0 {
            self.on_read(len, timed(read).1)
        } else {
            read()
        }
    }

    /// Records the reading of a fragment. Its sender is taken to have spent as long.
    #[inline(never)]
    fn on_read(&mut self, len: usize, time: Duration) {
        (self.read_time, self.read_bytes) = (self.read_time + 2 * time, self.read_bytes + len);
        self.awaited_bytes =
            self.awaited_bytes.checked_sub(len).filter(|&left| left >= FRAGMENT_BYTES_MIN).unwrap_or(0);
        if self.read_bytes >= self.message_len || self.awaited_bytes == 0 {
            let (time, bytes) = (std::mem::take(&mut self.read_time), std::mem::take(&mut self.read_bytes));
            self.class().ring.record(time, bytes);
        }
    }

    /// Records a get by CMA.
    pub fn on_get(&mut self, len: usize, time: Duration) {
        self.class().cma.record(time, len);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1,000 messages go by CMA, if a mebibyte takes the two ranks so many microseconds by each mechanism.
    fn by_cma(mechanisms: &mut Mechanisms, len: usize, ring_us: u64, cma_us: u64) -> usize {
        let time = |us: u64| Duration::from_micros((us * len as u64) >> 20);
        let mut receive = || {
            let takes_cma = mechanisms.accepts(len, false);
            match takes_cma {
                true => mechanisms.on_get(len, time(cma_us)),
                false => (0..2).for_each(|_| mechanisms.on_read(len / 2, time(ring_us) / 4)),
            }
            takes_cma
        };
        (0..1000).filter(|_| receive()).count()
    }

    #[test]
    fn each_length_gets_the_cheaper_mechanism_and_follows_a_change() {
        let mechanisms = &mut Mechanisms::new();
        assert!((3..20).contains(&by_cma(mechanisms, 1 << 20, 200, 400)), "CMA is only tried");
        assert!((970..996).contains(&by_cma(mechanisms, 8 << 20, 400, 200)), "the ring is only tried");
        assert!(mechanisms.accepts(1 << 20, true), "what comes while the rank is sending is measured apart");
        assert!(by_cma(mechanisms, 1 << 20, 800, 400) > 950, "the mechanism in use has become dearer");
        assert!(
            by_cma(mechanisms, 8 << 20, 100, 200) < 300,
            "a trial finds that the other has become cheaper"
        );
    }

    #[test]
    fn only_bytes_that_have_not_been_rewritten_are_offered() {
        let (mut mechanisms, mut source) = (Mechanisms::new(), vec![1; 1 << 16]);
        assert_eq!([(); 2].map(|()| mechanisms.offers(&source, || true)), [false, true]);
        assert_eq!([(); 2].map(|()| mechanisms.offers(&source[1..], || false)), [false, false]);
        source.fill(2);
        assert!(!mechanisms.offers(&source, || true));
    }
}
