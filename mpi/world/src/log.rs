//! What a supervisor has noted about its processes, for the checker to collect.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use indexmap::{IndexMap, IndexSet};

use crate::{Access, Aspect, Refusal, lock};

#[derive(Default)]
pub struct Log {
    /// The first refusal.
    pub refusal: OnceLock<Refusal>,
    /// Whether the processes may be using a file without system calls that the supervisor sees.
    pub has_watches: AtomicBool,
    /// Whether they have been told the times of a file that the run has changed.
    pub has_seen_times: AtomicBool,
    has_accesses: AtomicBool,
    accesses: Mutex<Accesses>,
}

#[derive(Default)]
struct Accesses {
    contents: IndexMap<PathBuf, Ranges>,
    others: IndexSet<Access>,
}

#[derive(Default)]
struct Ranges {
    read: Vec<Range<u64>>,
    written: Vec<Range<u64>>,
}

impl Log {
    pub fn read(&self, path: &Path, aspect: Aspect) {
        self.record(path, false, aspect);
    }

    pub fn write(&self, path: &Path, aspect: Aspect) {
        self.record(path, true, aspect);
    }

    pub fn record(&self, path: &Path, writes: bool, aspect: Aspect) {
        let is_device = path.starts_with("/dev") && !path.starts_with("/dev/shm");
        if is_device || path.starts_with("/proc") || path.starts_with("/sys") {
            return;
        }
        let mut accesses = lock(&self.accesses);
        if let Aspect::Contents(range) = aspect {
            let ranges = accesses.contents.entry(path.into()).or_default();
            push_merging(if writes { &mut ranges.written } else { &mut ranges.read }, range);
        } else {
            accesses.others.insert(Access { path: path.into(), writes, aspect });
        }
        self.has_accesses.store(true, Ordering::Release);
    }

    /// The distinct accesses since the last call, with adjacent byte ranges joined.
    pub fn take(&self) -> Vec<Access> {
        if !self.has_accesses.load(Ordering::Acquire) {
            return Vec::new();
        }
        let mut accesses = lock(&self.accesses);
        self.has_accesses.store(false, Ordering::Release);
        let Accesses { contents, others } = std::mem::take(&mut *accesses);
        let mut all = Vec::from_iter(others);
        for (path, Ranges { read, written }) in contents {
            for (writes, mut ranges) in [(false, read), (true, written)] {
                ranges.sort_unstable_by_key(|range| range.start);
                let mut merged = Vec::new();
                ranges.into_iter().for_each(|range| push_merging(&mut merged, range));
                let access = |range| Access { path: path.clone(), writes, aspect: Aspect::Contents(range) };
                all.extend(merged.into_iter().map(access));
            }
        }
        all
    }
}

fn push_merging(ranges: &mut Vec<Range<u64>>, range: Range<u64>) {
    match ranges.last_mut() {
        Some(last) if range.start <= last.end && last.start <= range.end => {
            *last = last.start.min(range.start)..last.end.max(range.end);
        }
        _ => ranges.push(range),
    }
}
