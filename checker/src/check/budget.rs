//! When a search must stop, and telling the user how it is going.

use super::{Limit, Options, Progress, index::Index};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fs, path::Path};

const REPORT_EVERY: Duration = Duration::from_millis(250);

/// Small searches end before it is worth asking the system how much memory there is.
const SURELY_FREE_BYTES: u64 = 16 << 20;

/// For systems that do not say.
const ASSUMED_FREE_BYTES: u64 = 4 << 30;

pub(super) struct Budget<'a> {
    options: &'a Options,
    start: Instant,
    reported: Duration,
    bytes_max: Option<u64>,
}

impl<'a> Budget<'a> {
    pub fn new(options: &'a Options) -> Self {
        Budget { options, start: Instant::now(), reported: Duration::ZERO, bytes_max: options.max_memory }
    }

    pub fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    pub fn states_max(&self) -> u64 {
        self.options.max_states.unwrap_or(u64::MAX).min(u64::from(Index::LEN_MAX / 4 * 3))
    }

    /// Checks every limit but that on states.
    pub fn spend(&mut self, progress: &Progress) -> Result<(), Limit> {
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
        self.bytes_max
            .filter(|&bytes| progress.bytes > bytes)
            .map_or(Ok(()), |bytes| Err(Limit::Memory(bytes)))
    }
}

/// What the machine has free, or less if a cgroup that holds this process has less.
fn free_bytes() -> Option<u64> {
    let meminfo = fs::read_to_string("/proc/meminfo").ok()?;
    let machine = figure(&meminfo, "MemAvailable:")? << 10;
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    Some(cgroup_free(&groups, Path::new("/sys/fs/cgroup")).map_or(machine, |group| group.min(machine)))
}

/// The number after `name` in a table with one entry a line.
fn figure(table: &str, name: &str) -> Option<u64> {
    table.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

/// The least room in any of these cgroups or their ancestors. Cached files do not count as used.
fn cgroup_free(groups: &str, root: &Path) -> Option<u64> {
    let least = |line: &str| {
        let (root, limit, used, path) = match line.split_once(':')?.1.split_once(':')? {
            ("", path) => (root.to_owned(), "memory.max", "anon ", path),
            ("memory", path) => (root.join("memory"), "memory.limit_in_bytes", "total_rss ", path),
            _ => return None,
        };
        let room = |group: &Path| {
            let read = |file| fs::read_to_string(root.join(group).join(file)).unwrap_or_default();
            Some(figure(&read(limit), "")?.saturating_sub(figure(&read("memory.stat"), used).unwrap_or(0)))
        };
        Path::new(path.trim_start_matches('/')).ancestors().filter_map(room).min()
    };
    groups.lines().filter_map(least).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_enclosing_cgroup_decides() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("job/step")).unwrap();
        let files = [
            ("job/memory.max", "1000\n"),
            ("job/memory.stat", "anon 300\n"),
            ("job/step/memory.max", "max\n"),
        ];
        for (file, text) in files {
            fs::write(root.path().join(file), text).unwrap();
        }
        assert_eq!(cgroup_free("0::/job/step\n", root.path()), Some(700));
        assert_eq!(cgroup_free("0::/\n", root.path()), None);
    }
}
