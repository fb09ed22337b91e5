//! The caller's variables and arrays, whose items are converted as they are read and written.
//!
//! The length of an array often follows from a communicator, and MPI ignores some arrays on some ranks, so an ABI
//! cannot convert them beforehand. MPI binds the caller to pass null, or as many items as the call's definition
//! says. The core must keep within that.

use super::{Code, RequestId, Status};
use crate::error::{Error, Result};

/// A value or an array that the call reads.
pub(crate) type In<'a, T> = &'a dyn Input<T>;

/// A value or an array that the call writes.
pub(crate) type Out<'a, T> = &'a dyn Output<T>;

/// A value or an array that the call reads and writes.
pub(crate) type InOut<'a, T> = &'a dyn InputOutput<T>;

/// Where statuses go, or `MPI_STATUS_IGNORE`.
pub(crate) type StatusOut<'a> = &'a dyn StatusOutput;

pub(crate) trait Input<T> {
    /// Fails if the pointer is null, or the item is no `T`.
    fn read(&self, index: usize) -> Result<T>;

    #[inline(always)]
    fn get(&self) -> Result<T> {
        self.read(0)
    }
}

pub(crate) trait Output<T> {
    fn is_null(&self) -> bool;

    /// Fails if the pointer is null.
    fn write(&self, index: usize, value: T) -> Result<()>;

    #[inline(always)]
    fn set(&self, value: T) -> Result<()> {
        self.write(0, value)
    }
}

/// Takes a result that the program has not asked for.
pub(crate) struct Discard;

impl<T> Output<T> for Discard {
    fn is_null(&self) -> bool {
        false
    }

    fn write(&self, _: usize, _: T) -> Result<()> {
        Ok(())
    }
}

pub(crate) trait InputOutput<T>: Input<T> + Output<T> {}

impl<T, P: Input<T> + Output<T>> InputOutput<T> for P {}

#[cold]
pub(crate) fn null_pointer() -> Error {
    error!(ERR_ARG, "an argument is a null pointer")
}

impl<T> dyn Input<T> + '_ {
    /// The first `len` items.
    pub fn to_vec(&self, len: usize) -> Result<Vec<T>> {
        (0..len).map(|index| self.read(index)).collect()
    }
}

impl dyn Input<u8> + '_ {
    /// A C string's bytes.
    pub fn text(&self) -> Result<Vec<u8>> {
        (0..).map(|index| self.read(index)).take_while(|byte| !matches!(byte, Ok(0))).collect()
    }
}

impl<T> dyn Output<T> + '_ {
    /// Fails unless there is somewhere to write, so that a call can refuse before it has any effect.
    #[inline(always)]
    pub fn check(&self) -> Result<&Self> {
        if self.is_null() { Err(null_pointer()) } else { Ok(self) }
    }

    /// Writes as many of the values as fit in `room`.
    pub fn fill(&self, room: usize, values: impl IntoIterator<Item = T>) -> Result<()> {
        (0..room).zip(values).try_for_each(|(index, value)| self.write(index, value))
    }
}

impl dyn Output<u8> + '_ {
    /// Writes as much of a string as fits in `room` with its terminator, and says how much that was.
    pub fn text(&self, room: usize, text: &[u8]) -> Result<usize> {
        let kept = &text[..text.len().min(room.saturating_sub(1))];
        self.fill(usize::MAX, kept.iter().copied().chain([0]))?;
        Ok(kept.len())
    }
}

/// Both methods that write do nothing for `MPI_STATUS_IGNORE`.
pub(crate) trait StatusOutput {
    /// Whether it is a status or `MPI_STATUS_IGNORE`, and so not null.
    fn is_given(&self) -> bool;

    /// Writes a status but for its error, which MPI leaves alone in most calls.
    fn put(&self, index: usize, status: &Status);

    fn put_error(&self, index: usize, code: Code);
}

impl dyn StatusOutput + '_ {
    #[inline(always)]
    pub fn check(&self) -> Result<&Self> {
        ensure!(self.is_given(), ERR_ARG, "the status is null, not MPI_STATUS_IGNORE");
        Ok(self)
    }
}

/// `MPI_STATUS_IGNORE`, for the library's own receives.
pub(crate) struct IgnoreStatus;

impl StatusOutput for IgnoreStatus {
    fn is_given(&self) -> bool {
        true
    }

    fn put(&self, _: usize, _: &Status) {}

    fn put_error(&self, _: usize, _: Code) {}
}

/// A variable that holds a request. Waits are generic over it, so that their loops convert in place.
pub(crate) trait RequestVariable {
    fn get(&self) -> RequestId;
    fn set(&self, request: RequestId);
}

impl RequestVariable for std::cell::Cell<RequestId> {
    fn get(&self) -> RequestId {
        self.get()
    }

    fn set(&self, request: RequestId) {
        self.set(request);
    }
}

/// The caller's array of requests.
pub(crate) trait RequestArray {
    /// The first `len` of them. Fails if there should be some and the pointer is null.
    fn variables(&self, len: usize) -> Result<&[impl RequestVariable]>;
}
