//! Counts of what a verbs link asks of its device.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Something that a [`Meter`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    /// Work requests on send queues, of every kind.
    WorkRequests,
    /// Those that ask for a completion.
    Signalled,
    /// Sends that went inside their work requests.
    Inline,
    /// RDMA reads.
    Reads,
    /// RDMA writes.
    Writes,
    /// Payload bytes copied into a send buffer or a work request, or out of a receive descriptor.
    CopiedBytes,
    /// Registrations of the caller's memory.
    Registrations,
    /// Receive descriptors.
    Descriptors,
    /// SendQueue pairs in use.
    Connections,
}

/// A view of one link's counts, which any thread may read, during the link's life or after it.
#[derive(Clone, Debug, Default)]
pub struct Meter(Arc<[AtomicU64; Count::Connections as usize + 1]>);

impl Meter {
    /// The count since the link was opened.
    pub fn get(&self, count: Count) -> u64 {
        self.0[count as usize].load(Relaxed)
    }

    /// Only the link's own thread adds, so no locked instruction is needed.
    #[inline]
    pub(super) fn add(&self, count: Count, amount: usize) {
        self.0[count as usize].store(self.get(count) + amount as u64, Relaxed);
    }
}
