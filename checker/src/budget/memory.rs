//! The one gauge of memory: how much this process holds, by the kernel's count, and how much more it could get.

use std::{fs, io::Read, path::Path};

/// What the process holds now. It allocates nothing.
pub(super) fn resident_bytes() -> Option<u64> {
    let mut status = [0; 4096];
    let len = fs::File::open("/proc/self/status").ok()?.read(&mut status).ok()?;
    Some(figure(str::from_utf8(&status[..len]).ok()?, "VmRSS:")? << 10)
}

/// What the machine has free, or less if a cgroup that holds this process has less.
pub(super) fn free_bytes() -> Option<u64> {
    let meminfo = fs::read_to_string("/proc/meminfo").ok()?;
    let machine = figure(&meminfo, "MemAvailable:")? << 10;
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    Some(cgroup_free(&groups, Path::new("/sys/fs/cgroup")).map_or(machine, |group| group.min(machine)))
}

/// Gives freed memory back to the kernel. The GNU allocator otherwise keeps it, and it would count against the next job.
pub(super) fn return_freed() {
    #[cfg(target_env = "gnu")]
    #[allow(unsafe_code)]
    // SAFETY: `malloc_trim` takes no pointer, locks each arena, and touches only blocks that are free.
    unsafe {
        libc::malloc_trim(0);
    }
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
