//! Why a rank stopped itself.

// The comment on each variant explains its fields.
#![allow(missing_docs)]

use crate::{Location, Rank, Signature};
use serde::{Deserialize, Serialize};

/// Why a rank's program, or the MPI library, engine or link under it, cannot go on. Functions are MPI's, by name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum StopReason {
    /// An error message, as from a scenario's `assert` or from the engine, or a stop that was read from a trace.
    Message(String),
    /// A `function` raised an MPI error with this `message`.
    MpiError { function: String, message: String },
    /// The process exited with this status, which is not 0.
    Exited(i32),
    /// The process exited without calling `MPI_Finalize`.
    NotFinalized,
    /// A signal ended the process.
    Crashed(Crash),
    /// At `MPI_Finalize` these handles had not been freed.
    Unfreed(Vec<String>),
    /// A receive's types do not match those of its message.
    TypesDiffer(Box<TypeMismatch>),
    /// A `function` was given buffers that overlap.
    BuffersOverlap { function: String },
    /// A `function` was given memory that an operation of the `pending` function is using.
    BufferInUse { function: String, pending: String },
    /// The program changed a buffer of an operation of the `pending` function; `receives` if that writes to it.
    BufferChanged { pending: String, receives: bool },
    /// The program `writes` or reads such a buffer. It `is_certain` unless the compiler may have added the read.
    BufferAccessed { pending: String, receives: bool, writes: bool, is_certain: bool },
    /// The program frees such a buffer, or returns from its function if it is `on_stack`.
    BufferGone { pending: String, on_stack: bool },
    /// A `function` was given heap memory that has been freed.
    BufferFreed { function: String },
    /// A `function` was given a buffer that does not fit in its heap block, of so many `bytes`.
    HeapBlockOverrun { function: String, bytes: u64 },
    /// A `function` was given a datatype to receive with whose entries overlap.
    ReceiveTypeOverlaps { function: String },
}

impl From<String> for StopReason {
    fn from(message: String) -> StopReason {
        StopReason::Message(message)
    }
}

/// The signal that ended a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Crash {
    /// `SIGABRT`.
    Abort,
    /// `SIGSEGV`.
    SegmentationFault,
    /// `SIGBUS`.
    BusError,
    /// `SIGFPE`.
    ArithmeticFault,
    /// `SIGILL`.
    IllegalInstruction,
    /// Any other, by its number.
    Signal(i32),
}

/// The two ends of a message whose type signatures do not match.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TypeMismatch {
    /// What the receive has room for.
    pub expected: Signature,
    /// What the message holds.
    pub sent: Signature,
    /// The rank that sent it.
    pub sender: Rank,
    /// The function that sent it.
    pub send_function: String,
    /// Where that was called.
    pub send_at: Location,
}
