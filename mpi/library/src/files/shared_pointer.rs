//! The shared file pointer.
//!
//! Every member knows where the last collective call left it, so collective calls need only exchange numbers. How far
//! independent accesses have moved it since then is counted in a small file, which is made when one first needs it. Each
//! *period* between two collective calls has a counter of its own there, so that none is ever reset while a slower
//! member still uses it.

use super::storage::{Storage, failure};
use crate::error::Result;
use crate::interface::AccessMode;
use std::cell::{Cell, OnceCell};
use std::path::PathBuf;

/// Positions and amounts are in etypes.
pub(crate) struct SharedPointer {
    /// Where the last collective call left it.
    base: Cell<u64>,
    /// How far this rank has moved it since.
    moved_here: Cell<u64>,
    period: Cell<u64>,
    /// The file of counters. `None` if this rank is the only member.
    path: Option<PathBuf>,
    counters: OnceCell<Storage>,
}

impl SharedPointer {
    pub fn new(path: Option<PathBuf>) -> SharedPointer {
        let (base, moved_here, period, counters) = Default::default();
        SharedPointer { base, moved_here, period, path, counters }
    }

    pub fn base(&self) -> u64 {
        self.base.get()
    }

    pub fn moved_here(&self) -> u64 {
        self.moved_here.get()
    }

    /// Starts a period at a position. Every member does so, in the same collective call.
    pub fn set(&self, position: u64) {
        self.base.set(position);
        self.moved_here.set(0);
        self.period.update(|period| period + 1);
    }

    /// Moves it without the other members, and gives where it was.
    pub fn advance(&self, amount: u64) -> Result<u64> {
        let moved = match &self.path {
            None => self.moved_here(),
            Some(path) => {
                let counters = match self.counters.get() {
                    Some(counters) => Ok(counters),
                    None => Storage::open(path, AccessMode::RDWR | AccessMode::CREATE)
                        .map(|opened| self.counters.get_or_init(|| opened)),
                };
                let moved = counters.and_then(|counters| counters.fetch_add(8 * self.period.get(), amount));
                moved.map_err(|errno| failure(path, errno))?
            }
        };
        self.moved_here.update(|moved| moved + amount);
        Ok(self.base() + moved)
    }

    /// Removes the file of counters, if there is one. No member may be using it.
    pub fn remove_counters(&self) {
        if let Some(path) = &self.path {
            // Most programs never make it.
            _ = rustix::fs::unlink(path);
        }
    }
}
