//! What a rank says of its use of MPI's files.

use rendez_model::{Comm, Request};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// What a rank does next with a file. A rank's handle is named by the *context* of the members that opened it together.
/// Paths are absolute, and have no symbolic links.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FileEvent {
    /// It has opened a file.
    Open {
        /// The new handle.
        context: Comm,
        /// The file.
        path: Vec<u8>,
    },
    /// It flushes or closes this handle.
    Sync(Comm),
    /// It reads or writes.
    Access(FileAccess),
    /// It sets the size of a file, for all members.
    Truncate {
        /// The handle.
        context: Comm,
        /// The new size.
        size: u64,
    },
    /// It deletes a file.
    Delete {
        /// The file.
        path: Vec<u8>,
    },
    /// It looks up the size of a file.
    Measure,
    /// It reads or moves a shared file pointer, without the other members.
    SharedPointer {
        /// The handle.
        context: Comm,
        /// Whether it moves the pointer.
        moves: bool,
    },
    /// It enters a collective access at the shared pointer of this handle.
    OrderedAccess(Comm),
    /// One of its scheduled threads has just read or moved a file pointer of this handle. Unlike the other events, this
    /// follows what it tells of.
    PointerUsed(Comm),
}

/// A read or a write.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileAccess {
    /// The handle.
    pub context: Comm,
    /// The bytes of the file. No range is empty.
    pub ranges: Vec<Range<u64>>,
    /// For a write, a hash of the ranges and the data.
    pub written: Option<u64>,
    /// Whether the handle is in atomic mode.
    pub is_atomic: bool,
    /// Unless it blocks, it lasts until the program is given this request, which the rank is about to start.
    pub request: Option<Request>,
}
