//! The pending buffers. They are part of the rank's state, so they lie in tracked memory, and one that is removed leaves no trace.

use crate::heap::TrackedSlice;
use rendez_control::agent::{Access, PendingBuffer, StackId};
use rendez_model::Request;
use std::ops::Range;
use twox_hash::XxHash3_64;

/// Where the table keeps one request's buffer of one [`Access`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot(pub usize);

impl Slot {
    pub fn new(request: Request, access: Access) -> Slot {
        Slot(2 * request.0.wrapping_add(1) as usize + access as usize)
    }

    pub fn access(self) -> Access {
        if self.0.is_multiple_of(2) { Access::Read } else { Access::Write }
    }

    pub fn shares_request_with(self, other: Slot) -> bool {
        self.0 / 2 == other.0 / 2
    }
}

bitflags::bitflags! {
    /// A whole word, so that a [`Record`] has no padding.
    #[derive(Clone, Copy, Default)]
    pub(super) struct Flags: u64 {
        /// The program runs on before the operation completes.
        const WATCHED = 1;
        /// The digest leaves out the buffer's whole pages, as every access to them is trapped.
        const PARTIAL_DIGEST = 2;
        /// Its bytes have been changed, by [`Record::toggle_poison`].
        const POISONED = 4;
    }
}

/// The word of the stack that holds the return address of a buffer's function, and that address.
#[derive(Clone, Copy, Default)]
pub(super) struct ReturnSlot {
    pub address: usize,
    pub value: usize,
}

/// One buffer, or none if `hash` is zero.
#[derive(Default)]
pub(super) struct Record {
    /// A hash of the slot, the site, the flags and the addresses.
    pub hash: u64,
    pub site: StackId,
    pub function: &'static str,
    pub flags: Flags,
    /// A hash of the bytes, if the buffer is watched.
    pub digest: u64,
    /// Zero unless the buffer is watched, and is a local variable.
    pub frame: ReturnSlot,
    /// From the first run's start to the last one's end.
    pub bounds: Range<usize>,
    /// The runs, if there are several.
    runs: TrackedSlice<Range<usize>>,
}

impl Record {
    pub fn new(slot: Slot, buffer: &PendingBuffer<'_>, flags: Flags, frame: ReturnSlot) -> Record {
        let PendingBuffer { runs, site, function, .. } = *buffer;
        // SAFETY: A range of addresses is two words, with no padding.
        let addresses = unsafe { std::slice::from_raw_parts(runs.as_ptr().cast::<u8>(), size_of_val(runs)) };
        let seed = site.0.wrapping_add((slot.0 as u64) << 8 | flags.bits());
        let mut record = Record {
            hash: XxHash3_64::oneshot_with_seed(seed, addresses).max(1),
            site,
            function,
            flags,
            digest: 0,
            frame,
            bounds: runs[0].start..runs[runs.len() - 1].end,
            runs: TrackedSlice::from_fn(if runs.len() > 1 { runs.len() } else { 0 }, |index| {
                runs[index].clone()
            }),
        };
        if flags.contains(Flags::WATCHED) {
            record.digest = record.current_digest();
        }
        record
    }

    pub fn runs(&self) -> &[Range<usize>] {
        if self.runs.is_empty() { std::slice::from_ref(&self.bounds) } else { &self.runs }
    }

    /// The indices of the runs that meet some addresses.
    pub fn runs_meeting(&self, addresses: &Range<usize>) -> Range<usize> {
        let first = self.runs().partition_point(|run| run.end <= addresses.start);
        first..self.runs().partition_point(|run| run.start < addresses.end)
    }

    pub fn meets(&self, addresses: &Range<usize>) -> bool {
        !self.runs_meeting(addresses).is_empty()
    }

    /// What `digest` would be if it were taken now.
    pub fn current_digest(&self) -> u64 {
        let whole = super::pages::within(&self.bounds);
        match self.flags.contains(Flags::PARTIAL_DIGEST) {
            true => digest(&[self.bounds.start..whole.start, whole.end..self.bounds.end]),
            false => digest(self.runs()),
        }
    }

    /// Changes the flags or the bytes in a way that is not the program's doing. A digest that is wrong stays so.
    fn change(&mut self, change: impl FnOnce(&mut Record)) {
        self.digest ^= self.current_digest();
        change(self);
        self.digest ^= self.current_digest();
    }

    /// Changes every byte of the buffer, or changes them back.
    pub fn toggle_poison(&mut self) {
        // It turns a small number of any type into a large one.
        const MASK: u8 = 0x5a;
        self.change(|record| {
            record.flags.toggle(Flags::POISONED);
            for run in record.runs() {
                // SAFETY: The program has given this memory to MPI to write to, and is in an MPI call.
                let bytes = unsafe { std::slice::from_raw_parts_mut(run.start as *mut u8, run.len()) };
                bytes.iter_mut().for_each(|byte| *byte ^= MASK);
            }
        });
    }

    /// Whether the function whose variable it is has returned.
    pub fn has_lost_its_frame(&self) -> bool {
        // SAFETY: The word is on the main stack, which never shrinks.
        self.frame.address != 0 && unsafe { *(self.frame.address as *const usize) } != self.frame.value
    }
}

/// A hash of a buffer's bytes.
fn digest(runs: &[Range<usize>]) -> u64 {
    runs.iter().fold(0, |digest, run| {
        // SAFETY: The program has given this memory to MPI, and is in an MPI call or a system call.
        XxHash3_64::oneshot_with_seed(digest, unsafe {
            std::slice::from_raw_parts(run.start as *const u8, run.len())
        })
    })
}

pub(super) struct BufferTable {
    records: TrackedSlice<Record>,
    /// The exclusive or of the records' hashes.
    pub hash: u64,
    /// How many of them are watched.
    pub watched: usize,
}

impl BufferTable {
    pub const EMPTY: BufferTable = BufferTable { records: TrackedSlice::EMPTY, hash: 0, watched: 0 };

    pub fn slots(&self) -> usize {
        self.records.len()
    }

    pub fn get(&self, slot: Slot) -> Option<&Record> {
        self.records.get(slot.0).filter(|record| record.hash != 0)
    }

    pub fn get_mut(&mut self, slot: Slot) -> Option<&mut Record> {
        self.records.get_mut(slot.0).filter(|record| record.hash != 0)
    }

    /// The slots that hold watched buffers.
    pub fn watched_slots(&self) -> Vec<Slot> {
        let is_watched =
            |slot: &Slot| self.get(*slot).is_some_and(|record| record.flags.contains(Flags::WATCHED));
        (0..self.slots()).map(Slot).filter(is_watched).collect()
    }

    /// Has every digest cover its whole buffer, since something is about to run whose accesses are not trapped.
    pub fn complete_digests(&mut self) {
        for record in self.records.iter_mut().filter(|record| record.flags.contains(Flags::PARTIAL_DIGEST)) {
            record.change(|record| record.flags.remove(Flags::PARTIAL_DIGEST));
        }
    }

    /// Puts a record in a slot, or with the default empties it.
    pub fn set(&mut self, slot: Slot, record: Record) {
        if self.slots() <= slot.0 {
            // Most programs never outgrow the first table, so its size tells none of their states apart.
            let slots = (slot.0 + 1).next_power_of_two().max(32);
            let old = &mut self.records;
            *old = TrackedSlice::from_fn(slots, |index| {
                old.get_mut(index).map(std::mem::take).unwrap_or_default()
            });
        }
        let old = &mut self.records[slot.0];
        self.hash ^= old.hash ^ record.hash;
        self.watched += usize::from(record.flags.contains(Flags::WATCHED));
        self.watched -= usize::from(old.flags.contains(Flags::WATCHED));
        *old = record;
    }
}

impl std::ops::Index<Slot> for BufferTable {
    type Output = Record;

    fn index(&self, slot: Slot) -> &Record {
        &self.records[slot.0]
    }
}
