//! The rank's writable memory during an epoch, and its snapshots.
//!
//! Memory is divided into chunks, which start out write-protected. The first write to one copies it and *opens* it. A
//! snapshot compares only the open chunks with their last copies, and shares every page that has not changed. A chunk
//! that stays unchanged is protected again. So a snapshot costs what has been written lately, whatever the size of the heap.

use super::copies::{Copier, PAGE, Pages};
use rustix::mm::{MprotectFlags, mprotect};
use std::ops::Range;
use std::rc::Rc;

const CHUNK: usize = 8 * PAGE;

/// After so many snapshots without a change, comparing a chunk has cost about as much as another fault would.
const UNCHANGED_MAX: u8 = 6;

/// How much of the stack below the stack pointer is cleared, so that what was left there tells no states apart.
const CLEARED_BYTES: usize = 4 * PAGE;

/// The kernel would not change a protection, as when a process has too many mappings.
#[derive(PartialEq, Eq)]
pub(super) struct Refused;

struct Chunk {
    addresses: Range<usize>,
    access: MprotectFlags,
    /// What it held when the epoch began.
    original: Rc<Pages>,
    /// What it held at the last snapshot or restore.
    latest: Rc<Pages>,
    is_open: bool,
    /// How many snapshots in a row have found it unchanged.
    unchanged: u8,
}

/// The memory at one pause. The registers are on the stack.
pub(super) struct Snapshot {
    /// A hash of how it differs from the memory with which the epoch began.
    pub digest: u128,
    stack_pointer: usize,
    /// From the top of the stack down.
    stack: Rc<Pages>,
    /// The chunks that differ from their originals, by ascending index.
    changed: Vec<(usize, Rc<Pages>)>,
}

pub(super) struct Memory {
    /// Every private writable mapping but the stack, in ascending order.
    mappings: Vec<(Range<usize>, MprotectFlags)>,
    /// The main stack's end, and the lowest address to which it could grow.
    stack: Range<usize>,
    latest_stack: Rc<Pages>,
    /// The chunks that have ever been opened.
    chunks: Vec<Chunk>,
    by_start: hashbrown::HashMap<usize, usize, foldhash::fast::FixedState>,
    /// Whether the program has not run since the last snapshot.
    is_captured: bool,
    /// The inode numbers of the files that are mapped.
    pub mapped_files: Vec<u64>,
    copier: Copier,
}

fn set_access(addresses: &Range<usize>, access: MprotectFlags) -> Result<(), Refused> {
    // SAFETY: A write to memory that this protects faults, and the handler then opens it.
    unsafe { mprotect(std::ptr::with_exposed_provenance_mut(addresses.start), addresses.len(), access) }
        .map_err(|_| Refused)
}

/// A mapping as the kernel lists it.
struct Listed {
    addresses: Range<usize>,
    /// `None` unless it is writable.
    access: Option<MprotectFlags>,
    is_private: bool,
    inode: u64,
    is_named_stack: bool,
}

/// The process's mappings, in ascending order.
fn listed_mappings() -> Option<Vec<Listed>> {
    let parse = |line: &str| {
        let mut fields = line.split_ascii_whitespace();
        let ((start, end), letters) = (fields.next()?.split_once('-')?, fields.next()?);
        let mut access = MprotectFlags::READ | MprotectFlags::WRITE;
        access.set(MprotectFlags::EXEC, letters.contains('x'));
        Some(Listed {
            addresses: usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?,
            access: letters.starts_with("rw").then_some(access),
            is_private: letters.ends_with('p'),
            inode: fields.nth(2)?.parse().ok()?,
            is_named_stack: fields.next() == Some("[stack]"),
        })
    };
    String::from_utf8_lossy(&std::fs::read("/proc/self/maps").ok()?).lines().map(parse).collect()
}

impl Chunk {
    fn open(&mut self) -> Result<(), Refused> {
        if !self.is_open {
            set_access(&self.addresses, self.access)?;
        }
        (self.is_open, self.unchanged) = (true, 0);
        Ok(())
    }
}

impl Memory {
    /// Protects all writable memory but the stack and what is `untracked`. `None` if some is shared with another
    /// process or a file.
    pub fn protect(untracked: &[Range<usize>]) -> Option<Memory> {
        let mut listed = listed_mappings()?;
        // The watch on buffers gives some pages of the stack another key, which makes several mappings of it.
        let named = listed.iter().position(|mapping| mapping.is_named_stack)?;
        let continues = |index: usize| {
            let (lower, upper) = (&listed[index], &listed[index + 1]);
            lower.addresses.end == upper.addresses.start && lower.access.is_some() && upper.access.is_some()
        };
        let lowest = (0..named).rev().take_while(|&index| continues(index)).last().unwrap_or(named);
        let highest = named + (named..listed.len() - 1).take_while(|&index| continues(index)).count();
        let stack = listed[lowest.checked_sub(1)?].addresses.end..listed[highest].addresses.end;
        listed.drain(lowest..=highest);
        let mapped_files = listed.iter().map(|mapping| mapping.inode).collect();
        let mut untracked = untracked.to_vec();
        untracked.sort_by_key(|hole| hole.start);
        let mut mappings = Vec::new();
        for Listed { addresses: Range { mut start, end }, access, is_private, .. } in listed {
            let Some(access) = access else { continue };
            // The kernel may have joined an untracked mapping to a neighbour.
            for hole in untracked.iter().chain([&(end..end)]) {
                if start < hole.start.min(end) {
                    is_private.then(|| mappings.push((start..hole.start.min(end), access)))?;
                }
                start = start.max(hole.end);
            }
        }
        let ((latest_stack, chunks, by_start), copier) = (Default::default(), Copier::new());
        let memory = Memory {
            mappings,
            stack,
            latest_stack,
            chunks,
            by_start,
            is_captured: false,
            mapped_files,
            copier,
        };
        let protect =
            |(addresses, access): &(_, MprotectFlags)| set_access(addresses, *access - MprotectFlags::WRITE);
        memory.mappings.iter().try_for_each(protect).ok()?;
        Some(memory)
    }

    /// The size of all the copies.
    pub fn saved_bytes(&self) -> u64 {
        self.copier.bytes()
    }

    /// Makes the chunks at some addresses writable, and says whether any was not.
    pub fn open(&mut self, addresses: Range<usize>) -> Result<bool, Refused> {
        let first = self.mappings.partition_point(|(mapping, _)| mapping.end <= addresses.start);
        let mut opened = false;
        for (mapping, access) in self.mappings[first..].iter().take_while(|(it, _)| it.start < addresses.end)
        {
            let start = addresses.start.max(mapping.start);
            for aligned in (start - start % CHUNK..addresses.end.min(mapping.end)).step_by(CHUNK) {
                let addresses = aligned.max(mapping.start)..(aligned + CHUNK).min(mapping.end);
                let index = *self.by_start.entry(addresses.start).or_insert_with(|| {
                    let copy = self.copier.update(&Pages::default(), addresses.clone().step_by(PAGE));
                    let original = Rc::new(copy.unwrap_or_default());
                    let (latest, access) = (original.clone(), *access);
                    self.chunks.push(Chunk {
                        addresses,
                        access,
                        original,
                        latest,
                        is_open: false,
                        unchanged: 0,
                    });
                    self.chunks.len() - 1
                });
                opened |= !self.chunks[index].is_open;
                self.chunks[index].open()?;
            }
        }
        Ok(opened)
    }

    /// The addresses of the stack's pages, from its top down to the one with the stack pointer.
    fn stack_pages(&self, stack_pointer: usize) -> impl Iterator<Item = usize> + use<> {
        (stack_pointer - stack_pointer % PAGE..self.stack.end).step_by(PAGE).rev()
    }

    /// Takes a snapshot, unless the program is paused on a stack other than the main one.
    pub fn capture(&mut self, stack_pointer: usize) -> Option<Snapshot> {
        self.stack.contains(&stack_pointer).then(|| clear_below(stack_pointer))?;
        if let Some(stack) = self.copier.update(&self.latest_stack, self.stack_pages(stack_pointer)) {
            self.latest_stack = Rc::new(stack);
        }
        let stack = self.latest_stack.clone();
        let (mut digest, mut changed) = (stack.hash ^ stack_pointer as u128, Vec::new());
        for (index, chunk) in self.chunks.iter_mut().enumerate() {
            if chunk.is_open {
                match self.copier.update(&chunk.latest, chunk.addresses.clone().step_by(PAGE)) {
                    Some(pages) => (chunk.latest, chunk.unchanged) = (Rc::new(pages), 0),
                    None if chunk.unchanged < UNCHANGED_MAX => chunk.unchanged += 1,
                    None => {
                        chunk.is_open =
                            set_access(&chunk.addresses, chunk.access - MprotectFlags::WRITE).is_err()
                    }
                }
            }
            if chunk.latest.hash != chunk.original.hash {
                digest ^= chunk.latest.hash ^ chunk.original.hash;
                changed.push((index, chunk.latest.clone()));
            }
        }
        self.is_captured = true;
        Some(Snapshot { digest, stack_pointer, stack, changed })
    }

    /// Makes the memory what it was at a snapshot, and returns the stack pointer.
    pub fn restore(&mut self, snapshot: &Snapshot) -> usize {
        let mut changed = snapshot.changed.iter().peekable();
        for (index, chunk) in self.chunks.iter_mut().enumerate() {
            let wanted = changed.next_if(|(at, _)| *at == index).map_or(&chunk.original, |(_, pages)| pages);
            let is_known = self.is_captured || !chunk.is_open;
            if wanted.hash != chunk.latest.hash || !is_known {
                let wanted = wanted.clone();
                assert!(chunk.is_open || chunk.open().is_ok(), "the kernel has room for another mapping");
                let present = is_known.then_some(&*chunk.latest);
                self.copier.restore(&wanted, present, chunk.addresses.clone().step_by(PAGE));
                chunk.latest = wanted;
            }
        }
        self.copier.restore(&snapshot.stack, None, self.stack_pages(snapshot.stack_pointer));
        self.latest_stack = snapshot.stack.clone();
        clear_below(snapshot.stack_pointer);
        snapshot.stack_pointer
    }

    /// The program is about to change its memory.
    pub fn program_runs(&mut self) {
        self.is_captured = false;
    }
}

fn clear_below(stack_pointer: usize) {
    // SAFETY: The program is paused in a call, so it keeps nothing there, and the main stack grows on demand.
    unsafe {
        std::ptr::with_exposed_provenance_mut::<u8>(stack_pointer - CLEARED_BYTES)
            .write_bytes(0, CLEARED_BYTES)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.mappings.iter().for_each(|(addresses, access)| _ = set_access(addresses, *access));
    }
}
