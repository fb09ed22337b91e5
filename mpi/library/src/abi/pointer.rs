//! C's typed pointers as the core's [`Input`] and [`Output`].
//!
//! Only a C caller can make one, and MPI binds it to pass null or memory that is valid for the call.

use super::{Decode, Encode};
use crate::error::Result;
use crate::interface::{Input, Output, RequestArray, RequestId, RequestVariable, null_pointer};
use std::cell::Cell;
use std::marker::PhantomData;

/// A pointer to `C`s in the ABI `A`.
#[repr(transparent)]
pub(super) struct Pointer<A, C, const WRITABLE: bool>(pub *mut C, PhantomData<A>);

pub(super) type ConstPointer<A, C> = Pointer<A, C, false>;
pub(super) type MutPointer<A, C> = Pointer<A, C, true>;

impl<A, C, const WRITABLE: bool> Pointer<A, C, WRITABLE> {
    /// Whether it is null, or one of the small numbers that stand for "ignore" or "no weights".
    #[inline(always)]
    pub fn is_absent(&self) -> bool {
        self.0.addr() < 16
    }

    /// The same pointer, or a small number in place of the address that stands for it in Fortran.
    #[inline(always)]
    pub fn replacing(self, address: usize, number: usize) -> Self {
        if self.0.addr() == address {
            Pointer(std::ptr::without_provenance_mut(number), PhantomData)
        } else {
            self
        }
    }

    /// The address of an item.
    #[inline(always)]
    pub fn item(&self, index: usize) -> Result<*mut C> {
        if self.is_absent() { Err(null_pointer()) } else { Ok(self.0.wrapping_add(index)) }
    }
}

impl<A: Decode<C, T>, C, T, const WRITABLE: bool> Input<T> for Pointer<A, C, WRITABLE> {
    #[inline(always)]
    fn read(&self, index: usize) -> Result<T> {
        // SAFETY: The caller passed as many items as the core reads.
        A::decode(unsafe { self.item(index)?.read() })
    }
}

impl<A: Encode<T, C>, C, T> Output<T> for MutPointer<A, C> {
    #[inline(always)]
    fn is_null(&self) -> bool {
        self.is_absent()
    }

    #[inline(always)]
    fn write(&self, index: usize, value: T) -> Result<()> {
        // SAFETY: The caller passed room for as many items as the core writes.
        unsafe { self.item(index)?.write(A::encode(value)) };
        Ok(())
    }
}

/// One of the caller's requests. It is a cell because a callback may also reach it.
#[repr(transparent)]
struct Variable<A, C>(Cell<C>, PhantomData<A>);

impl<A: Decode<C, RequestId> + Encode<RequestId, C>, C: Copy> RequestVariable for Variable<A, C> {
    #[inline(always)]
    fn get(&self) -> RequestId {
        A::decode(self.0.get()).unwrap_or(crate::interface::Handle::INVALID)
    }

    #[inline(always)]
    fn set(&self, request: RequestId) {
        self.0.set(A::encode(request));
    }
}

impl<A: Decode<C, RequestId> + Encode<RequestId, C>, C: Copy> RequestArray for MutPointer<A, C> {
    #[inline(always)]
    fn variables(&self, len: usize) -> Result<&[impl RequestVariable]> {
        Ok(match len {
            0 => &[],
            // SAFETY: The caller passed so many requests, and a variable has its content's layout.
            _ => unsafe { std::slice::from_raw_parts(self.item(0)?.cast::<Variable<A, C>>(), len) },
        })
    }
}
