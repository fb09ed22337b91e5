//! How much memory a link may pin on this host: for its receive descriptors, and for cached registrations.

use super::VerbsOptions;
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};

/// How many descriptors each connected peer adds: as many as it may have send buffers in flight.
pub(super) const DESCRIPTORS_PER_PEER: usize = 32;
/// UCX's receive queue stops here too.
const DESCRIPTORS_MAX: usize = 4095;

/// How many bytes this process may lock, unless it is unlimited.
pub(super) fn memlock_limit() -> Option<u64> {
    getrlimit(Resource::Memlock).current
}

/// What this host offers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Budget {
    memory_bytes: u64,
    processors: u64,
    memlock_bytes: Option<u64>,
    /// Whether the process has `CAP_IPC_LOCK`. In a user namespace the limit still holds, so this is a hint.
    may_exceed_memlock: bool,
}

/// How many receive descriptors a link starts with, and how many it may come to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Descriptors {
    pub initial: usize,
    pub most: usize,
}

impl Budget {
    pub(super) fn of_this_host() -> Budget {
        Budget {
            memory_bytes: crate::launch::memory_bytes(),
            // Not `available_parallelism`, which counts only the processor to which a rank is bound.
            // SAFETY: The call takes no pointer.
            #[allow(unsafe_code)]
            processors: unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as u64,
            memlock_bytes: memlock_limit(),
            may_exceed_memlock: capabilities(None)
                .is_ok_and(|sets| sets.effective.contains(CapabilitySet::IPC_LOCK)),
        }
    }

    /// The descriptors of a rank with so many peers, on a device that takes at most `device_max`.
    pub(super) fn descriptors(&self, options: &VerbsOptions, peers: usize, device_max: usize) -> Descriptors {
        if let Some(fixed) = options.descriptors.map(usize::from) {
            return Descriptors { initial: fixed, most: fixed };
        }
        let initial_bytes =
            if self.memlock_bytes.is_some_and(|limit| limit < 64 << 20) { 2 << 20 } else { 8 << 20 };
        let initial = (initial_bytes / options.payload_bytes as usize).clamp(32, 512).min(device_max);
        // With a rank on each processor, all their descriptors together take a sixteenth of the memory.
        let bytes_max =
            (self.memory_bytes / self.processors / 16).min(self.memlock_bytes.unwrap_or(u64::MAX) / 4);
        let most = (DESCRIPTORS_PER_PEER * peers).min(bytes_max as usize / options.payload_bytes as usize);
        Descriptors { initial, most: most.min(DESCRIPTORS_MAX).min(device_max).max(initial) }
    }

    /// What is left for the registration cache when the link's own buffers take `own_bytes`.
    pub(super) fn cache_bytes(&self, own_bytes: u64) -> u64 {
        let lockable = self.memlock_bytes.filter(|_| !self.may_exceed_memlock).unwrap_or(u64::MAX);
        // An eighth is kept for the device's queues, and for the partial pages at the ends of buffers.
        (lockable.saturating_sub(own_bytes) / 8 * 7).min(self.memory_bytes / 8)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NODE: Budget =
        Budget { memory_bytes: 256 << 30, processors: 64, memlock_bytes: None, may_exceed_memlock: false };

    #[test]
    fn descriptors_may_grow_with_the_peers_as_far_as_the_host_and_the_device_allow() {
        let options = VerbsOptions { payload_bytes: 64 << 10, ..VerbsOptions::default() };
        let range = |budget: Budget, peers, device_max| {
            let Descriptors { initial, most } = budget.descriptors(&options, peers, device_max);
            initial..=most
        };
        assert_eq!([1, 16, 1000].map(|peers| range(NODE, peers, 32_767)), [128..=128, 128..=512, 128..=4095]);
        assert_eq!(range(NODE, 1000, 100), 100..=100);
        assert_eq!(range(Budget { memory_bytes: 64 << 30, ..NODE }, 1000, 32_767), 128..=1024);
        assert_eq!(range(Budget { memlock_bytes: Some(8 << 20), ..NODE }, 1000, 32_767), 32..=32);
    }

    #[test]
    fn the_cache_leaves_room_under_the_limit_on_locked_memory() {
        let limited = Budget { memlock_bytes: Some(72 << 20), ..NODE };
        assert_eq!([limited.cache_bytes(8 << 20), limited.cache_bytes(80 << 20)], [56 << 20, 0]);
        assert_eq!(Budget { may_exceed_memlock: true, ..limited }.cache_bytes(8 << 20), 32 << 30);
    }
}
