//! The watch on the buffers of pending operations.

use super::StackId;
use rendez_model::Request;
use std::ops::Range;

/// What an operation does with a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// It reads it, so the program may too.
    Read,
    /// It writes to it, so the program may not touch it.
    Write,
}

/// Memory that belongs to MPI until an operation completes. A request has at most one of each [`Access`].
#[derive(Clone, Copy, Debug)]
pub struct PendingBuffer<'a> {
    /// The operation, or [`Request::NULL`] for the attached buffer.
    pub request: Request,
    /// What MPI does with the memory.
    pub access: Access,
    /// The addresses: ascending, apart, and not empty.
    pub runs: &'a [Range<usize>],
    /// The MPI function that starts the operation.
    pub function: &'static str,
    /// Where that was called.
    pub site: StackId,
    /// Whether the program runs on before the operation completes.
    pub is_watched: bool,
}

/// What an address is to the program's `malloc`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HeapPlace {
    /// It is not in the heap.
    Elsewhere,
    /// It is in this block, or in the slack after it.
    Block(Range<usize>),
    /// It is in the heap, but in no block.
    Freed,
}

/// Finds accesses to pending buffers, and reports them to the checker.
pub trait BufferWatch: Sync {
    /// Adds a buffer, and reports the others that it conflicts with.
    fn add(&self, buffer: PendingBuffer<'_>);

    /// Removes an operation's buffers. Nothing may have been delivered to them yet. `caller` is asked only for a report.
    fn remove(&self, request: Request, caller: &dyn Fn() -> StackId);

    /// Removes every buffer, without a check.
    fn forget_all(&self);

    /// The heap block that holds an address.
    fn heap_place(&self, address: usize) -> HeapPlace;
}
