//! Keeps the checker and a rank on one processor while they take turns.
//!
//! They never run at once, and waking another processor takes longer than most turns do.

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// Holds the calling thread on one processor until it is dropped. A refusal by the kernel costs only time.
pub struct PinnedThread {
    /// The processor's number.
    pub cpu: u16,
    /// The processors on which the thread could run before.
    before: CpuSet,
}

impl PinnedThread {
    /// Pins the thread where it is.
    pub fn here() -> Option<PinnedThread> {
        PinnedThread::on(u16::try_from(sched_getcpu()).ok()?)
    }

    /// `None` if the machine has more processors than a set can hold.
    pub(crate) fn on(cpu: u16) -> Option<PinnedThread> {
        let mut pinned = PinnedThread { cpu, before: sched_getaffinity(None).ok()? };
        pinned.move_to(cpu);
        Some(pinned)
    }

    pub(crate) fn move_to(&mut self, cpu: u16) {
        let mut only = CpuSet::new();
        only.set(cpu.into());
        _ = sched_setaffinity(None, &only);
        self.cpu = cpu;
    }
}

impl Drop for PinnedThread {
    fn drop(&mut self) {
        _ = sched_setaffinity(None, &self.before);
    }
}
