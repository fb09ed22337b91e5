//! The memory that a rank shares with the checker.
//!
//! The two take turns. The rank appends records, and the checker leaves one command in their place. A [`TurnSignal`] passes
//! the turn, which orders the accesses. A side that waits long sleeps on a socket, whose end tells it that the other is gone.

use crate::{Observed, TurnSignal};
use rustix::fs::MemfdFlags;
use rustix::mm::{MapFlags, ProtFlags};
use serde::Serialize;
use std::io;
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

#[repr(C)]
struct Header {
    /// The length of the rank's whole records.
    records_len: AtomicUsize,
    command_len: AtomicUsize,
    observed: AtomicU32,
    ranks_turn: TurnSignal,
    checkers_turn: TurnSignal,
    may_yield: AtomicBool,
}

/// Where the records and the command start. Only the pages that are used ever exist.
const RECORDS: usize = 64;
const COMMAND: usize = Mailbox::BYTES / 2;

/// One side's mapping of the memory.
pub struct Mailbox(NonNull<u8>);

// SAFETY: The mapping belongs to no thread.
unsafe impl Send for Mailbox {}

impl Mailbox {
    /// The address space that it takes. Half of it limits the bytes of one call.
    pub const BYTES: usize = 4 << 30;

    /// The descriptor under which a rank inherits its socket.
    pub const SOCKET: RawFd = 1000;

    /// The descriptor under which a rank inherits the memory.
    pub const MEMORY: RawFd = 1001;

    /// New memory, for [`Mailbox::map`].
    pub fn create() -> io::Result<OwnedFd> {
        let memory = rustix::fs::memfd_create("mailbox", MemfdFlags::CLOEXEC)?;
        rustix::fs::ftruncate(&memory, Mailbox::BYTES as u64)?;
        Ok(memory)
    }

    /// Maps what [`Mailbox::create`] made.
    pub fn map(memory: BorrowedFd<'_>) -> io::Result<Mailbox> {
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::NORESERVE);
        // SAFETY: A new mapping overlaps nothing.
        let start =
            unsafe { rustix::mm::mmap(std::ptr::null_mut(), Mailbox::BYTES, access, flags, memory, 0) }?;
        Ok(Mailbox(NonNull::new(start.cast()).expect("no mapping starts at 0")))
    }

    /// Where it is mapped.
    pub fn addresses(&self) -> Range<usize> {
        self.0.addr().get()..self.0.addr().get() + Mailbox::BYTES
    }

    fn header(&self) -> &Header {
        // SAFETY: The mapping starts with a header, whose fields are atomic and valid as zeroes.
        unsafe { self.0.cast().as_ref() }
    }

    fn bytes(&self, start: usize, len: usize) -> &[u8] {
        // SAFETY: The range is within the mapping, and the other side writes only in its own turn.
        unsafe { std::slice::from_raw_parts(self.0.add(start).as_ptr(), len.min(COMMAND - RECORDS)) }
    }

    /// Writes a value at the start of a range, and returns its length if it fits.
    fn write(&mut self, room: Range<usize>, value: &impl Serialize) -> Option<usize> {
        // SAFETY: The range is within the mapping, and the other side reads only in its own turn.
        let room = unsafe { std::slice::from_raw_parts_mut(self.0.add(room.start).as_ptr(), room.len()) };
        postcard::to_slice(value, room).ok().map(|written| written.len())
    }

    /// Appends one of the rank's records, or says that it does not fit. A crash on the way leaves no part of it.
    #[must_use]
    pub fn append(&mut self, record: &impl Serialize) -> bool {
        let len = self.records_len();
        let written = self.write(RECORDS + len..COMMAND, record);
        written.inspect(|written| self.header().records_len.store(len + written, Release)).is_some()
    }

    /// The length of the records so far. Either side may ask at any time.
    pub fn records_len(&self) -> usize {
        self.header().records_len.load(Acquire).min(COMMAND - RECORDS)
    }

    /// The records of the rank's turn, one after another.
    pub fn records(&self) -> &[u8] {
        self.bytes(RECORDS, self.records_len())
    }

    /// Leaves the checker's command and discards the records, or says that it does not fit.
    #[must_use]
    pub fn set_command(&mut self, command: &impl Serialize) -> bool {
        self.header().records_len.store(0, Relaxed);
        let written = self.write(COMMAND..Mailbox::BYTES, command);
        written.inspect(|&written| self.header().command_len.store(written, Relaxed)).is_some()
    }

    /// The checker's last command.
    pub fn command(&self) -> &[u8] {
        self.bytes(COMMAND, self.header().command_len.load(Relaxed))
    }

    /// By this the checker starts the rank's turn.
    pub fn ranks_turn(&self) -> &TurnSignal {
        &self.header().ranks_turn
    }

    /// By this the rank ends its turn.
    pub fn checkers_turn(&self) -> &TurnSignal {
        &self.header().checkers_turn
    }

    /// Whether a side that waits yields the processor before it sleeps.
    pub fn may_yield(&self) -> bool {
        self.header().may_yield.load(Relaxed)
    }

    /// The checker decides that for both.
    pub fn set_may_yield(&self, may_yield: bool) {
        self.header().may_yield.store(may_yield, Relaxed);
    }

    /// Adds to what the rank has observed. Any of its threads may, at any time.
    pub fn observe(&self, observed: Observed) {
        if !Observed::from_bits_retain(self.header().observed.load(Relaxed)).contains(observed) {
            self.header().observed.fetch_or(observed.bits(), Relaxed);
        }
    }

    /// What the rank has observed since the last call of this.
    pub fn take_observed(&self) -> Observed {
        Observed::from_bits_retain(self.header().observed.swap(0, Relaxed))
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        // SAFETY: Nothing borrows from the mapping any more.
        _ = unsafe { rustix::mm::munmap(self.0.as_ptr().cast(), Mailbox::BYTES) };
    }
}
