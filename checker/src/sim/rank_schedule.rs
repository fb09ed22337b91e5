//! What the timed scheduler keeps for each rank: whether it is polling or idle, and when it next runs.

use super::clock::NEVER;
use rendez_model::prefetch;
use rendez_protocols::Progress;

/// What a rank is doing. A *turn of progress* is one round of polls over its links.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Phase {
    /// Between turns of progress.
    Deciding,
    /// In a turn.
    Polling,
    /// Nothing happens until its entry in the event queue, which an arrival can bring forward.
    Idle {
        /// Whether it handles what arrives.
        listens: bool,
        /// Whether it is blocked in MPI, rather than computing or in a polling loop.
        sleeps: bool,
    },
}

/// One rank's scheduling state. Other ranks touch only the first three fields, which therefore come first.
#[derive(Clone)]
#[repr(C)]
pub(super) struct RankSchedule {
    pub phase: Phase,
    /// Its clock when it last stopped or went idle.
    pub since: u64,
    /// The time of its one valid entry in the event queue. Entries with any other time are stale, and are skipped.
    pub wake: u64,
    pub progress: Progress,
    /// From when a retry can succeed.
    pub retry_at: u64,
    /// What is left of a computation under which progress goes on, or which may lose its core.
    pub computing: u64,
    /// The job's count of steps when it last stopped.
    pub stopped_at_step: u64,
    /// Whether it sent anything the last time that it was resumed between calls, and within one.
    pub sent: [bool; 2],
}

impl RankSchedule {
    pub fn new(progress: Progress) -> RankSchedule {
        RankSchedule {
            phase: Phase::Deciding,
            since: 0,
            wake: 0,
            progress,
            retry_at: NEVER,
            computing: 0,
            stopped_at_step: 0,
            sent: [false; 2],
        }
    }

    #[inline]
    pub fn in_call(&self) -> bool {
        matches!(self.phase, Phase::Polling | Phase::Idle { sleeps: true, .. })
    }

    /// A guess at whether its next turn sends anything.
    #[inline]
    pub fn will_send(&self) -> bool {
        self.sent[usize::from(self.in_call())]
    }

    /// Fetches what other ranks touch.
    #[inline]
    pub fn prefetch_front(&self) {
        prefetch(&self.phase);
        prefetch(&self.wake);
    }
}
