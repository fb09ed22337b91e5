//! Bounds the time that the watch spends on accesses to a buffer's neighbours.
//!
//! A *step* is one trapped instruction, or a system call that changes a protection, and takes some microseconds. Steps
//! are charged to the call stack that started the operation, and to the rank. A call stack may take as many as the rank
//! has left, so the first gets half of them and the next a quarter, and every one gets a few.

use foldhash::fast::FixedState;
use rendez_control::Launch;
use rendez_control::agent::StackId;

/// The steps of a whole job. In a virtual machine they take about a second.
const JOB_STEPS: u64 = 32_000;
/// The steps that each call stack gets at each rank, when the former are spent.
const SITE_STEPS_MIN: u64 = 24;
/// A run in an unusual environment mostly repeats the accesses of the usual one, and has this many times fewer steps.
const UNUSUAL_DIVISOR: u64 = 8;
/// A job of fewer ranks gives each only what it would get among so many.
const RANKS_MIN: u32 = 4;

/// What is known of the buffers that one call stack gives to MPI.
#[derive(Clone, Copy, Default)]
pub(super) struct Site {
    steps: u64,
    /// An access to one has been reported. Its own pages then cost steps too.
    pub was_accessed: bool,
    /// A write to one has been reported, which explains any wrong digest.
    pub was_written: bool,
    /// One has been found changed without a trap, for which it has got a second allowance.
    pub was_changed: bool,
    /// One has been freed, or its frame has returned, so whatever uses the memory next is not at fault.
    pub is_abandoned: bool,
    /// For each [`Access`](rendez_control::agent::Access), whether the checker has been told that one was not protected.
    pub was_unprotected: [bool; 2],
}

/// Which of a buffer's pages are protected.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Coverage {
    None,
    /// Those that hold nothing else.
    OwnPages,
    All,
}

pub(super) struct Budget {
    sites: hashbrown::HashMap<StackId, Site, FixedState>,
    steps_left: u64,
    site_steps_min: u64,
}

impl Budget {
    pub fn new(ranks: u32) -> Budget {
        let divisor = match *crate::LAUNCH {
            // Steps would be measured as the program's computing.
            Launch { measures_computing: true, .. } => u64::MAX,
            Launch { environment, .. } if environment != Default::default() => UNUSUAL_DIVISOR,
            _ => 1,
        };
        Budget {
            sites: Default::default(),
            steps_left: JOB_STEPS / u64::from(ranks.max(RANKS_MIN)) / divisor,
            site_steps_min: SITE_STEPS_MIN / divisor,
        }
    }

    pub fn site(&mut self, site: StackId) -> &mut Site {
        self.sites.entry(site).or_default()
    }

    /// Charges steps that were taken for the sake of these sites together.
    pub fn charge(&mut self, sites: impl IntoIterator<Item = StackId>, steps: u64) {
        self.steps_left = self.steps_left.saturating_sub(steps);
        for site in sites {
            self.site(site).steps += steps;
        }
    }

    pub fn refund(&mut self, site: StackId) {
        let steps = std::mem::take(&mut self.site(site).steps);
        self.steps_left += steps;
    }

    pub fn coverage(&self, site: StackId) -> Coverage {
        match self.sites.get(&site).copied().unwrap_or_default() {
            Site { is_abandoned: true, .. } => Coverage::None,
            Site { steps, .. } if steps <= self.steps_left.max(self.site_steps_min) => Coverage::All,
            Site { was_accessed: true, .. } => Coverage::None,
            _ => Coverage::OwnPages,
        }
    }
}
