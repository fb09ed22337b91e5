//! The arguments and callbacks that only the calls on files have.

use super::{Address, Code, FileId, TypeId};
use std::sync::Arc;

bitflags::bitflags! {
    /// How a file is opened. The flags are the standard's `MPI_MODE_` constants.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct AccessMode: u16 {
        const RDONLY = 1;
        const WRONLY = 1 << 1;
        const RDWR = 1 << 2;
        const CREATE = 1 << 3;
        const EXCL = 1 << 4;
        const DELETE_ON_CLOSE = 1 << 5;
        const UNIQUE_OPEN = 1 << 6;
        const SEQUENTIAL = 1 << 7;
        const APPEND = 1 << 8;
        /// The program's number had a bit that is none of those.
        const UNKNOWN = 1 << 9;
    }
}

/// What a seek counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Whence {
    Start,
    Current,
    End,
}

/// Where in its file a view starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Displacement {
    /// Not yet checked.
    Bytes(i64),
    /// `MPI_DISPLACEMENT_CURRENT`: at the shared file pointer.
    Current,
}

/// A file's error handler.
pub(crate) type FileHandlerFunction = Arc<dyn Fn(FileId, Code) + Send + Sync>;

/// The arguments of a data representation's conversion, which always starts at the buffer's first element.
#[derive(Clone, Copy)]
pub(crate) struct Conversion {
    pub buffer: Address,
    pub datatype: TypeId,
    /// How many values of predefined types are converted.
    pub elements: u64,
    /// Those values as the file has them, side by side.
    pub stored: Address,
    pub state: Address,
}

/// `None` is `MPI_CONVERSION_FN_NULL`.
pub(crate) type ConversionFunction = Option<Box<dyn Fn(Conversion) -> Code>>;

/// Takes a predefined type and the representation's state, and gives the type's extent in a file.
pub(crate) type ExtentFunction = Option<Box<dyn Fn(TypeId, Address) -> (Code, i64)>>;
