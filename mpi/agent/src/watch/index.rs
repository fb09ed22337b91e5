//! An index of the table's buffers by address, and the pages that are protected for each. All of it is untracked, and
//! follows the table when a snapshot is restored.

use super::budget::{Budget, Coverage};
use super::intervals::Intervals;
use super::pages::{self, PAGE, Pages};
use super::protector::Protector;
use super::table::{BufferTable, Flags, Record, Slot};
use crate::{LAUNCH, channel};
use rendez_control::Unprotected;
use rendez_control::agent::{Access, StackId};
use smallvec::SmallVec;
use std::ops::Range;

/// Runs that are nearer than this share an entry of the index.
const GAP_MAX: usize = 512;

/// A buffer with more runs has no own pages, since each run's would take a system call whatever the budget.
const RUNS_WITH_OWN_PAGES_MAX: usize = 16;

/// Pages that are protected for a buffer, while its site has at least this coverage.
struct Guarded {
    pages: Range<usize>,
    needs: Coverage,
}

#[derive(Default)]
struct Entry {
    /// The record's.
    hash: u64,
    site: StackId,
    function: &'static str,
    extents: SmallVec<[Range<usize>; 1]>,
    /// In ascending order.
    guarded: Vec<Guarded>,
    /// Whether it is among [`BufferIndex::new`].
    is_new: bool,
}

pub(super) struct BufferIndex {
    /// The table's, when the two agree.
    hash: u64,
    entries: Vec<Entry>,
    /// By [`Access`].
    extents: [Intervals<Slot>; 2],
    /// The slots that have been filled since the program last ran.
    new: Vec<Slot>,
    /// Without keys, the slots that may have protected pages.
    costly: Vec<Slot>,
    /// `None` until the protector is set up, and if it cannot be.
    pub pages: Option<Pages>,
    pub budget: Budget,
}

impl BufferIndex {
    pub fn new(ranks: u32) -> BufferIndex {
        let (entries, extents, new, costly) = Default::default();
        BufferIndex { hash: 0, entries, extents, new, costly, pages: None, budget: Budget::new(ranks) }
    }

    /// Catches up with a table that has been restored.
    pub fn follow(&mut self, table: &BufferTable) {
        if self.hash != table.hash {
            for slot in (0..self.entries.len().max(table.slots())).map(Slot) {
                self.update(slot, table.get(slot));
            }
        }
    }

    /// Notes what a slot of the table now holds.
    pub fn update(&mut self, slot: Slot, record: Option<&Record>) {
        let hash = record.map_or(0, |record| record.hash);
        if self.entries.get(slot.0).map_or(0, |entry| entry.hash) == hash {
            return;
        }
        if self.entries.len() <= slot.0 {
            self.entries.resize_with(slot.0 + 1, Entry::default);
        }
        self.reduce(slot, Coverage::None);
        let (entry, index) = (&mut self.entries[slot.0], &mut self.extents[slot.access() as usize]);
        self.hash ^= std::mem::replace(&mut entry.hash, hash) ^ hash;
        for extent in entry.extents.drain(..) {
            index.remove(&extent, slot);
        }
        let Some(record) = record else { return };
        (entry.site, entry.function) = (record.site, record.function);
        for near in record.runs().chunk_by(|run, next| next.start - run.end < GAP_MAX) {
            let extent = near[0].start..near[near.len() - 1].end;
            index.insert(&extent, slot);
            entry.extents.push(extent);
        }
        if record.flags.contains(Flags::WATCHED) && !std::mem::replace(&mut entry.is_new, true) {
            self.new.push(slot);
        }
    }

    /// The buffers whose extents meet some addresses, and that forbid an access to their bytes. One may come several times.
    pub fn near(&self, addresses: Range<usize>, writes: bool) -> impl Iterator<Item = (Range<usize>, Slot)> {
        let forbidding = &self.extents[if writes { Access::Read } else { Access::Write } as usize..];
        forbidding.iter().rev().flat_map(move |index| index.meeting(addresses.clone()))
    }

    /// The buffers that a new one must not overlap, and does. One may come several times.
    pub fn conflicts<'a>(&'a self, table: &'a BufferTable, slot: Slot) -> impl Iterator<Item = Slot> {
        let (record, writes) = (&table[slot], slot.access() == Access::Write);
        let near =
            self.entries[slot.0].extents.iter().flat_map(move |extent| self.near(extent.clone(), writes));
        near.filter_map(move |(common, other)| {
            let runs = &record.runs()[record.runs_meeting(&common)];
            (other != slot && runs.iter().any(|run| table[other].meets(run))).then_some(other)
        })
    }

    /// Protects the new buffers, and plans which pages are closed during the program's next stretch.
    pub fn prepare(&mut self, table: &BufferTable, protector: &Protector, has_keys: bool) {
        while let Some(slot) = self.new.pop() {
            self.entries[slot.0].is_new = false;
            if let Some(record) = table.get(slot).filter(|record| record.flags.contains(Flags::WATCHED)) {
                self.guard(slot, record, has_keys);
                self.costly.extend((!has_keys).then_some(slot));
            }
        }
        self.plan(protector);
        if !has_keys {
            let mut costly = std::mem::take(&mut self.costly);
            costly.sort_unstable();
            costly.dedup();
            self.charge(&costly, protector.steps());
            costly.retain(|slot| !self.entries[slot.0].guarded.is_empty());
            self.costly = costly;
        }
    }

    pub fn plan(&self, protector: &Protector) {
        if let Some(pages) = &self.pages {
            pages.plan(protector);
        }
    }

    fn guard(&mut self, slot: Slot, record: &Record, has_keys: bool) {
        let (Some(pages), entry) = (&mut self.pages, &mut self.entries[slot.0]) else { return };
        let mut coverage = self.budget.coverage(record.site);
        let has_own_pages = has_keys && record.runs().len() <= RUNS_WITH_OWN_PAGES_MAX;
        let mut is_whole = true;
        let mut guard = |range: Range<usize>, needs: Coverage| {
            if range.is_empty() {
                return;
            }
            if coverage < needs || holds_thread_data(&range) || (needs == Coverage::All && !pages.has_room())
            {
                is_whole = false;
            } else if pages.protect(&range, slot.access(), record.site) {
                entry.guarded.push(Guarded { pages: range, needs });
            } else {
                // What is sent may be a constant, which needs no protection.
                is_whole &= slot.access() == Access::Read;
            }
            if pages.steps != 0 {
                self.budget.charge([record.site], std::mem::take(&mut pages.steps));
                coverage = self.budget.coverage(record.site);
            }
        };
        if has_own_pages {
            for run in record.runs() {
                let (all, own) = (pages::around(run), pages::within(run));
                if own.is_empty() {
                    // Each page gets its own key, as the two may have different neighbours.
                    all.step_by(PAGE).for_each(|page| guard(page..page + PAGE, Coverage::All));
                } else {
                    guard(all.start..own.start, Coverage::All);
                    guard(own.clone(), Coverage::OwnPages);
                    guard(own.end..all.end, Coverage::All);
                }
            }
        } else {
            let adjoin = |run: &Range<usize>, next: &Range<usize>| next.start < pages::around(run).end + PAGE;
            for near in entry.extents.chunk_by(adjoin) {
                guard(pages::around(&(near[0].start..near[near.len() - 1].end)), Coverage::All);
            }
        }
        if !is_whole {
            self.note_unprotected(slot);
        }
    }

    /// Lifts the protection that a buffer needs more than this coverage for, and says whether it had any such.
    fn reduce(&mut self, slot: Slot, coverage: Coverage) -> bool {
        let Some(pages) = &mut self.pages else { return false };
        let lifted = self.entries[slot.0].guarded.extract_if(.., |guarded| coverage < guarded.needs);
        lifted.map(|guarded| pages.unprotect(&guarded.pages, slot.access())).count() > 0
    }

    /// Tells the checker that an access to a buffer could go unnoticed, unless one has been reported for its site.
    pub fn note_unprotected(&mut self, slot: Slot) {
        let Entry { site, function, .. } = self.entries[slot.0];
        let known = self.budget.site(site);
        let was_told = std::mem::replace(&mut known.was_unprotected[slot.access() as usize], true);
        if !(was_told || known.was_accessed || known.is_abandoned || LAUNCH.poison.is_some()) {
            let receives = slot.access() == Access::Write;
            channel::report_unprotected(site, Unprotected { function: function.into(), receives });
        }
    }

    /// Charges steps to the sites of some buffers, and lifts the protection that those can no longer afford.
    pub fn charge(&mut self, slots: &[Slot], steps: u64) {
        let mut sites: Vec<StackId> = slots.iter().map(|slot| self.entries[slot.0].site).collect();
        sites.sort_unstable();
        sites.dedup();
        self.budget.charge(sites, steps);
        for &slot in slots {
            if self.reduce(slot, self.budget.coverage(self.entries[slot.0].site)) {
                self.note_unprotected(slot);
            }
        }
    }

    /// The buffers for whose sake an access to an address faults.
    pub fn guarding(&self, address: usize, writes: bool) -> Vec<Slot> {
        let is_guarded = |slot: &Slot| {
            let guarded = &self.entries[slot.0].guarded;
            guarded
                .get(guarded.partition_point(|it| it.pages.end <= address))
                .is_some_and(|it| it.pages.start <= address)
        };
        self.near(pages::around(&(address..address + 1)), writes)
            .map(|(_, slot)| slot)
            .filter(is_guarded)
            .collect()
    }
}

/// Whether pages may hold this thread's control block or the C library's thread-local variables. The kernel writes to
/// the former at any time, and signal handlers use both.
fn holds_thread_data(pages: &Range<usize>) -> bool {
    // SAFETY: Neither has a precondition.
    let (block, errno) = unsafe { (libc::pthread_self() as usize, libc::__errno_location() as usize) };
    pages.start < block + PAGE && errno.min(block) - PAGE < pages.end
}
