//! What a rank says of its threads, while the checker schedules them.

use serde::{Deserialize, Serialize};

/// A thread of a rank. The first is 0, and the others are numbered as they are started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ThreadId(pub u32);

/// How one thread's turn has ended. Only one thread of a rank runs at a time, until it makes a query or has to wait.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ThreadTurn {
    /// The thread, which makes the query that this comes with.
    pub thread: ThreadId,
    /// Whether it has ended.
    pub has_ended: bool,
    /// Whether it has done nothing but poll or sleep, for as long as [`Answer::FailPolls`](crate::Answer::FailPolls) said.
    pub has_persisted: bool,
    /// The threads that can go on without an answer from MPI. Any other is in a query, or waits for another thread.
    pub ready: Vec<ReadyThread>,
    /// Whether a timer or a child process may yet wake one of those others.
    pub can_be_woken: bool,
    /// What it has done with locks.
    pub locks: Vec<LockUse>,
}

/// A thread that is in no query, and can go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ReadyThread {
    /// Which.
    pub thread: ThreadId,
    /// If nothing has woken it, for how long it sleeps or waits. That is 0 for one that yields or spins.
    pub sleep_ns: Option<u64>,
}

impl ReadyThread {
    /// A sleep or a timeout of this length is taken to pass only if nothing else can happen, as a watchdog's does.
    pub const LONG_SLEEP_NS: u64 = 4_000_000_000;
}

/// A use of a lock, a semaphore or a critical section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LockUse {
    /// The lock.
    pub address: u64,
    /// How it was used.
    pub kind: LockUseKind,
}

/// What one turn of a thread does with a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum LockUseKind {
    /// It takes it, and releases it again.
    Brief,
    /// It asks for it, and ends its turn holding it or waiting for it.
    Kept,
    /// It tries to take it, and fails.
    Refused,
    /// It releases what it took in an earlier turn.
    Released,
}

impl LockUse {
    /// Whether the order of two threads' uses decides whose MPI calls can be made. Two brief uses enclose no call.
    pub fn competes_with(&self, other: &LockUse) -> bool {
        use LockUseKind::*;
        self.address == other.address
            && match (self.kind, other.kind) {
                (Released, kind) | (kind, Released) => kind == Refused,
                (Kept, _) | (_, Kept) => true,
                _ => false,
            }
    }
}
