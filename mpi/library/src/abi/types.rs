//! What C passes. Only a C caller can make these pointers, and MPI binds it to pass null or memory that is
//! valid for the call, so their methods are safe to use from the call's body.
#![allow(unsafe_code)]

use super::{ANY_SOURCE, ANY_TAG, Argument};
use crate::error::Result;
use std::ffi::{CStr, c_char};

macro_rules! arguments {
    ($($kind:ty => $text:literal,)*) => {$(
        impl Argument for $kind {
            #[cfg(test)]
            fn in_c() -> String {
                $text.into()
            }
        }
    )*};
}

macro_rules! wrappers {
    ($($(#[$doc:meta])* $name:ident($inner:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(transparent)]
        pub(crate) struct $name(pub $inner);
    )*};
}

wrappers! {
    CommId(i32);
    GroupId(i32);
    TypeId(i32);
    OpId(i32);
    InfoId(i32);
    HandlerId(i32);
    RequestId(i32);
    MessageId(i32);
    /// An address or a distance between two.
    Aint(i64);
    /// The start of data that the call reads.
    Source(usize);
    /// The start of data that the call writes, or any pointer that MPI only hands back.
    Address(usize);
    /// The `argv` of `main`, which the library ignores.
    Arguments(usize);
}

pub(crate) type UserFunction = Option<extern "C" fn(*const u8, *mut u8, &mut i32, &mut TypeId)>;
pub(crate) type HandlerFunction = Option<unsafe extern "C" fn(&mut CommId, &mut i32, ...)>;
pub(crate) type CopyFunction =
    Option<extern "C" fn(i32, i32, Address, Address, &mut Address, &mut i32) -> i32>;
pub(crate) type DeleteFunction = Option<extern "C" fn(i32, i32, Address, Address) -> i32>;
pub(crate) type QueryFunction = Option<extern "C" fn(Address, &mut Status) -> i32>;
pub(crate) type FreeFunction = Option<extern "C" fn(Address) -> i32>;
pub(crate) type CancelFunction = Option<extern "C" fn(Address, i32) -> i32>;

arguments! {
    i32 => "int",
    i64 => "MPI_Count",
    u8 => "char",
    [i32; 3] => "MPI_Range_triple",
    Aint => "MPI_Aint",
    GroupId => "MPI_Group",
    TypeId => "MPI_Datatype",
    OpId => "MPI_Op",
    InfoId => "MPI_Info",
    HandlerId => "MPI_Errhandler",
    RequestId => "MPI_Request",
    MessageId => "MPI_Message",
    Status => "MPI_Status",
    StatusOut => "MPI_Status *",
    Source => "const void *",
    Address => "void *",
    AddressOut => "void *",
    Arguments => "char ***",
    UserFunction => "MPI_User_function *",
    HandlerFunction => "MPI_Comm_errhandler_function *",
    CopyFunction => "MPI_Copy_function *",
    DeleteFunction => "MPI_Delete_function *",
    QueryFunction => "MPI_Grequest_query_function *",
    FreeFunction => "MPI_Grequest_free_function *",
    CancelFunction => "MPI_Grequest_cancel_function *",
}

impl Argument for CommId {
    #[cfg(test)]
    fn in_c() -> String {
        "MPI_Comm".into()
    }

    #[inline(always)]
    fn communicator(&self) -> Option<CommId> {
        Some(*self)
    }
}

/// An argument of a collective.
pub(crate) trait Repeatable {
    /// It as a number, unless it points to more arguments.
    fn word(&self) -> Option<usize>;
}

macro_rules! repeatable {
    ($($kind:ty: |$value:ident| $word:expr,)*) => {$(
        impl Repeatable for $kind {
            #[inline(always)]
            fn word(&self) -> Option<usize> {
                let $value = *self;
                $word
            }
        }
    )*};
}

repeatable! {
    i32: |number| Some(number as usize),
    TypeId: |handle| Some(handle.0 as usize),
    OpId: |handle| Some(handle.0 as usize),
    Source: |address| Some(address.0),
    Address: |address| Some(address.0),
    In<i32>: |_array| None,
    In<Aint>: |_array| None,
    In<TypeId>: |_array| None,
}

/// A value or an array that the call reads.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct In<T>(*const T);

/// A value or an array that the call writes, and may read.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Out<T>(*mut T);

impl<T: Argument> Argument for In<T> {
    #[cfg(test)]
    fn in_c() -> String {
        format!("const {} *", T::in_c())
    }
}

impl<T: Argument> Argument for Out<T> {
    #[cfg(test)]
    fn in_c() -> String {
        format!("{} *", T::in_c())
    }
}

/// Whether a pointer is null, or one of the small numbers that stand for "ignore".
#[inline(always)]
fn is_absent<T>(pointer: *const T) -> bool {
    pointer.addr() <= 1
}

#[cold]
fn null() -> crate::error::Error {
    error!(ERR_ARG, "an argument is a null pointer")
}

/// A count as a length.
#[inline(always)]
pub(crate) fn length(count: i32) -> Result<usize> {
    usize::try_from(count).map_err(|_| error!(ERR_COUNT, "the count {count} is negative"))
}

impl<T: Copy> In<T> {
    pub fn address(self) -> usize {
        self.0.addr()
    }

    #[inline]
    pub fn get(self) -> Result<T> {
        Ok(self.slice(1)?[0])
    }

    /// The first `len` items. The slice must not outlive the call.
    #[inline]
    pub fn slice<'call>(self, len: usize) -> Result<&'call [T]> {
        match len {
            0 => Ok(&[]),
            _ if is_absent(self.0) => Err(null()),
            // SAFETY: The caller passed so many items.
            _ => Ok(unsafe { std::slice::from_raw_parts(self.0, len) }),
        }
    }
}

impl In<u8> {
    /// A C string's bytes.
    pub fn text(self) -> Result<Vec<u8>> {
        self.get()?;
        // SAFETY: The caller passed a string.
        Ok(unsafe { CStr::from_ptr(self.0.cast::<c_char>()) }.to_bytes().to_vec())
    }
}

impl<T: Copy> Out<T> {
    /// The same memory, to be read.
    #[inline(always)]
    pub fn input(self) -> In<T> {
        In(self.0)
    }

    /// Fails unless there is somewhere to write, so that a call can refuse before it has any effect.
    #[inline(always)]
    pub fn check(self) -> Result<Self> {
        if is_absent(self.0) { Err(null()) } else { Ok(self) }
    }

    #[inline(always)]
    pub fn get(self) -> Result<T> {
        self.input().get()
    }

    #[inline(always)]
    pub fn set(self, value: T) -> Result<()> {
        // SAFETY: The caller passed room for a value.
        unsafe { self.check()?.0.write(value) };
        Ok(())
    }

    /// The first `len` items, as cells since a callback may also reach them. They must not outlive the call.
    #[inline]
    pub fn cells<'call>(self, len: usize) -> Result<&'call [std::cell::Cell<T>]> {
        match len {
            0 => Ok(&[]),
            // SAFETY: The caller passed so many items, and a cell has its content's layout.
            _ => Ok(unsafe { std::slice::from_raw_parts(self.check()?.0.cast(), len) }),
        }
    }

    /// Writes as many of the values as fit in `room`.
    pub fn fill(self, room: usize, values: &[T]) -> Result<()> {
        self.cells(room.min(values.len()))?.iter().zip(values).for_each(|(cell, &value)| cell.set(value));
        Ok(())
    }
}

impl In<i32> {
    /// Fortran's status, which is five integers that are laid out as C's is.
    pub fn cast(self) -> In<Status> {
        In(self.0.cast())
    }
}

impl Out<i32> {
    /// See [`In::cast`].
    pub fn cast(self) -> Out<Status> {
        Out(self.0.cast())
    }

    #[inline]
    pub fn flag(self, value: bool) -> Result<()> {
        self.set(value.into())
    }
}

impl Out<u8> {
    /// Writes as much of a string as fits in `room` with its terminator, and says how much that was.
    pub fn text(self, room: i32, text: &[u8]) -> Result<i32> {
        let kept = &text[..text.len().min(room.max(1) as usize - 1)];
        self.fill(usize::MAX, &[kept, b"\0"].concat())?;
        Ok(kept.len() as i32)
    }
}

/// Where a pointer goes. MPI declares it `void *`, to spare its callers a cast.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct AddressOut(pub Out<Address>);

/// `MPI_Status`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Status {
    bytes_low: u32,
    bytes_high_and_cancelled: u32,
    pub source: i32,
    pub tag: i32,
    pub error: i32,
}

impl Status {
    pub const EMPTY: Status = Status::new(ANY_SOURCE, ANY_TAG, 0, false);

    #[inline(always)]
    pub const fn new(source: i32, tag: i32, bytes: u64, cancelled: bool) -> Status {
        let bytes_high_and_cancelled = ((bytes >> 32) as u32) << 1 | cancelled as u32;
        Status { bytes_low: bytes as u32, bytes_high_and_cancelled, source, tag, error: 0 }
    }

    pub fn bytes(&self) -> u64 {
        u64::from(self.bytes_high_and_cancelled >> 1) << 32 | u64::from(self.bytes_low)
    }

    pub fn cancelled(&self) -> bool {
        self.bytes_high_and_cancelled & 1 == 1
    }

    pub fn with(self, bytes: u64, cancelled: bool) -> Status {
        Status { error: self.error, ..Status::new(self.source, self.tag, bytes, cancelled) }
    }
}

/// Where statuses go, or `MPI_STATUS_IGNORE`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct StatusOut(*mut Status);

impl StatusOut {
    pub const IGNORE: StatusOut = StatusOut(std::ptr::without_provenance_mut(1));

    #[inline(always)]
    pub fn check(self) -> Result<StatusOut> {
        if self.0.is_null() {
            Err(error!(ERR_ARG, "the status is null, not MPI_STATUS_IGNORE"))
        } else {
            Ok(self)
        }
    }

    /// Whether it is a status or `MPI_STATUS_IGNORE`.
    #[inline(always)]
    pub fn is_given(self) -> bool {
        !self.0.is_null()
    }

    #[inline(always)]
    pub fn wanted(self) -> bool {
        !is_absent(self.0)
    }

    /// Writes the status at `index`, but for its error, which MPI leaves alone in most calls.
    #[inline(always)]
    pub fn put(self, index: usize, status: &Status) {
        if self.wanted() {
            // SAFETY: The caller passed room for a status for each of its requests.
            let out = unsafe { &mut *self.0.add(index) };
            (out.bytes_low, out.bytes_high_and_cancelled) =
                (status.bytes_low, status.bytes_high_and_cancelled);
            (out.source, out.tag) = (status.source, status.tag);
        }
    }

    #[inline(always)]
    pub fn put_error(self, index: usize, code: i32) {
        if self.wanted() {
            // SAFETY: As in `put`.
            unsafe { (*self.0.add(index)).error = code };
        }
    }
}
