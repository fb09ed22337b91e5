//! The watch on the buffers of pending operations.

/// Finds accesses to memory that the program has lent to MPI.
pub trait BufferWatch: Sync {}
