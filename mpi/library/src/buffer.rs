//! The program's memory as packed bytes.
#![allow(unsafe_code)]

use crate::datatype::{Basic, BasicType, Datatype, dense_size};
use crate::error::Result;
use crate::interface::{Buffer, Handle, TypeId};
use crate::library::LIBRARY;
use rendez_model::MESSAGE_BYTES_MAX;
use rendez_transports::shm::SharedBuffer;
use rendez_transports::{Region, Scattered};
use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// So many items of a datatype, in memory that the program has lent until its operation completes.
#[derive(Clone)]
pub(crate) struct Typed {
    pub address: usize,
    pub count: u64,
    pub datatype: Rc<Datatype>,
}

impl Typed {
    /// Checks the three arguments that name a buffer.
    #[inline(always)]
    pub fn new(buffer: Buffer, count: usize, datatype: TypeId) -> Result<Typed> {
        // As in MPICH, no items need have no type.
        let datatype =
            if count == 0 && datatype == TypeId::NULL { BasicType::MPI_BYTE.id() } else { datatype };
        Typed::displaced(buffer, 0, count as u64, datatype.get()?)
    }

    /// Checks a buffer that starts `offset` bytes from the address that the program gave.
    #[inline(always)]
    pub fn displaced(buffer: Buffer, offset: i64, count: u64, datatype: Rc<Datatype>) -> Result<Typed> {
        ensure!(datatype.committed.get(), ERR_TYPE, "the datatype is not committed");
        let len = count.saturating_mul(datatype.map.size);
        ensure!(len <= MESSAGE_BYTES_MAX, ERR_COUNT, "{len} bytes are over the limit of {MESSAGE_BYTES_MAX}");
        let base = if let Buffer::At(address) = buffer { address } else { 0 };
        let typed = Typed { address: base.wrapping_add(offset as usize), count, datatype };
        if base == 0 && len > 0 {
            ensure!(buffer != Buffer::InPlace, ERR_BUFFER, "MPI_IN_PLACE is not allowed here");
            // With `MPI_BOTTOM`, the datatype holds the addresses, and none is in the first page.
            ensure!(typed.start() >= 4096, ERR_BUFFER, "the buffer is a null pointer");
        }
        Ok(typed)
    }

    #[inline(always)]
    pub fn len(&self) -> u64 {
        self.count * self.datatype.map.size
    }

    /// The lowest address of the first item.
    #[inline(always)]
    pub fn start(&self) -> usize {
        self.address.wrapping_add(self.datatype.map.data.0 as usize)
    }

    /// The memory itself, if it is already packed.
    #[inline(always)]
    pub fn packed(&self) -> Option<Region> {
        // SAFETY: The program lent these bytes.
        let region = || unsafe { Region::new(self.start() as *const u8, self.len() as usize) };
        (self.count <= self.datatype.dense_count_max).then(region)
    }

    /// Gathers as much as fits in `into`.
    pub fn pack(&self, into: Region) {
        self.gather(0, into);
    }

    /// Scatters `from` over as many items as it reaches.
    pub fn unpack(&self, from: Region) {
        self.scatter(0, from);
    }

    /// Visits the runs of basic types that make up the data, in order.
    pub fn signature(&self, mut visit: impl FnMut(&'static Basic, u64)) {
        self.datatype.map.signature.visit(self.count, &mut visit);
    }

    /// The data's type signature, as the checker compares it.
    pub fn types(&self) -> rendez_model::Signature {
        self.datatype.map.signature.named(self.count)
    }

    /// Visits the address and the length of each stretch of memory, in the order of the data.
    pub fn blocks(&self, visit: impl FnMut(usize, usize)) {
        self.datatype.map.blocks(self.address, self.count, visit);
    }
}

// SAFETY: As for the library itself, only one thread at a time is inside it.
unsafe impl Send for Typed {}

impl Scattered for Typed {
    fn gather(&self, offset: u64, into: Region) {
        // SAFETY: The program lent the items, and a region is valid memory.
        unsafe { self.datatype.map.pack(self.address, self.count, offset, into) }
    }

    fn scatter(&self, offset: u64, from: Region) {
        // SAFETY: As in `gather`.
        unsafe { self.datatype.map.unpack(self.address, self.count, offset, from) }
    }
}

/// The memory of a buffer, if it is valid and of a predefined type without gaps.
#[inline(always)]
pub(crate) fn predefined(buffer: Buffer, count: usize, datatype: TypeId) -> Option<Region> {
    let Buffer::At(address) = buffer else { return None };
    let len = count.checked_mul(dense_size(datatype)?).filter(|&len| len as u64 <= MESSAGE_BYTES_MAX)?;
    // SAFETY: The program lent these bytes.
    (len == 0 || address != 0).then(|| unsafe { Region::new(address as *const u8, len) })
}

/// A buffer as the backend sees it: the memory itself if that is packed, and otherwise a copy.
pub(crate) struct Payload {
    pub bytes: Region,
    pub staged: Option<Box<Staged>>,
}

/// A packed copy, and what it is a copy of.
pub(crate) struct Staged {
    typed: Typed,
    space: Space,
}

impl Staged {
    /// Moves the first `len` bytes that came to where they belong.
    pub fn deliver(&self, len: u64) {
        self.typed.unpack(self.space.region().part(0, len as usize));
    }
}

impl Payload {
    #[inline(always)]
    pub fn outgoing(typed: &Typed) -> Result<Payload> {
        typed.packed().map_or_else(|| Payload::copy_of(typed), |bytes| Ok(Payload { bytes, staged: None }))
    }

    #[inline(always)]
    pub fn incoming(typed: &Typed) -> Result<Payload> {
        typed.packed().map_or_else(|| Payload::room_for(typed), |bytes| Ok(Payload { bytes, staged: None }))
    }

    /// The payload of a message, which is left empty if the backend would rather pack it piece by piece.
    #[inline(always)]
    pub fn of_message(typed: &Typed, sends: bool) -> Result<Payload> {
        match typed.packed() {
            Some(bytes) => Ok(Payload { bytes, staged: None }),
            None if typed.len() > LIBRARY.packed_bytes_max.get() => {
                Ok(Payload { bytes: Region::EMPTY, staged: None })
            }
            None if sends => Payload::copy_of(typed),
            None => Payload::room_for(typed),
        }
    }

    /// A copy, after which the program's memory may change.
    #[inline(never)]
    pub fn copy_of(typed: &Typed) -> Result<Payload> {
        Payload::room_for(typed).inspect(|payload| typed.pack(payload.bytes))
    }

    #[inline(never)]
    fn room_for(typed: &Typed) -> Result<Payload> {
        let space = Space::new(typed.len())?;
        Ok(Payload { bytes: space.region(), staged: Some(Box::new(Staged { typed: typed.clone(), space })) })
    }

    /// Finishes a receive of `len` bytes.
    #[inline(always)]
    pub fn deliver(&self, len: u64) {
        self.staged.iter().for_each(|staged| staged.deliver(len));
    }
}

/// The sizes of working space that come from the shared heap, as powers of two. Shorter messages are sent
/// eagerly, and longer spaces are not worth keeping.
const POOLED: std::ops::RangeInclusive<u32> = 15..=26;

/// Working space from the shared heap. None is given back, so its registrations stay right.
pub(crate) struct Pool {
    pub enabled: Cell<bool>,
    free: RefCell<[Vec<SharedBuffer>; 32]>,
}

impl Pool {
    pub const fn new() -> Pool {
        Pool { enabled: Cell::new(false), free: RefCell::new([const { Vec::new() }; 32]) }
    }
}

/// Uninitialised working space, aligned for any C type.
pub(crate) struct Space {
    start: *mut u8,
    len: usize,
    shared: Option<SharedBuffer>,
}

impl Space {
    pub const NONE: Space = Space { start: std::ptr::null_mut(), len: 0, shared: None };

    pub fn new(len: u64) -> Result<Space> {
        if len == 0 {
            return Ok(Space::NONE);
        }
        let (pool, class) = (&LIBRARY.pool, len.next_power_of_two().ilog2());
        let take =
            || pool.free.borrow_mut()[class as usize].pop().or_else(|| SharedBuffer::new(1 << class).ok());
        let mut shared = if pool.enabled.get() && POOLED.contains(&class) { take() } else { None };
        let start = match &mut shared {
            Some(buffer) => buffer.as_mut_ptr(),
            // SAFETY: It takes no pointer.
            None => unsafe { libc::malloc(len as usize).cast() },
        };
        ensure!(!start.is_null(), ERR_NO_MEM, "there is no memory for {len} bytes of working space");
        Ok(Space { start, len: len as usize, shared })
    }

    /// All of it. Its holder keeps it for as long as the region is in use.
    pub fn region(&self) -> Region {
        // SAFETY: The space owns these bytes, which are reached only through regions.
        unsafe { Region::new(self.start, self.len) }
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        match self.shared.take() {
            Some(buffer) => LIBRARY.pool.free.borrow_mut()[buffer.len().ilog2() as usize].push(buffer),
            // SAFETY: It is null, or came from `malloc`.
            None => unsafe { libc::free(self.start.cast()) },
        }
    }
}

/// Copies as much of `from` as fits in `into`, which it may overlap.
pub(crate) fn copy(from: Region, into: Region) {
    if from.as_ptr() != into.as_ptr() {
        // SAFETY: Both regions are valid memory.
        unsafe { into.as_ptr().copy_from(from.as_ptr(), from.len().min(into.len())) }
    }
}
