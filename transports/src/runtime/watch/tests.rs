//! Watches on real mappings.
#![allow(unsafe_code)]

use super::*;
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, MremapFlags, ProtFlags};
use std::ptr::null_mut;

pub(super) const LEN: usize = 1 << 20;
const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);
const VIA: Distance = Distance::Remote;

/// A private anonymous mapping, between inaccessible ones so that it merges with no other.
pub(super) fn map() -> Range<u64> {
    // SAFETY: The system picks the place, and nothing refers to the pages.
    let start = unsafe {
        let all = mm::mmap_anonymous(null_mut(), 3 * LEN, ProtFlags::empty(), MapFlags::PRIVATE).unwrap();
        mm::mprotect(all.byte_add(LEN), LEN, MprotectFlags::READ | MprotectFlags::WRITE).unwrap();
        all.byte_add(LEN).expose_provenance() as u64
    };
    start..start + LEN as u64
}

/// A small buffer inside a mapping.
fn inside(memory: &Range<u64>, index: u64) -> Range<u64> {
    let start = memory.start + (1 + index) * 70_000;
    start..start + 100
}

/// A mapping can be watched by only one userfaultfd.
fn is_watched(memory: &Range<u64>) -> bool {
    !Watches::default().add(VIA, Key(0), inside(memory, 0))
}

#[test]
#[ignore = "system tier: needs userfaultfd, which containers often forbid"]
fn every_way_of_losing_pages_is_seen() {
    let mut watches = Watches::default();
    for way in 0..4 {
        let memory = map();
        assert!(watches.add(VIA, Key(way), inside(&memory, 0)) && !watches.has_changes());
        let at = memory.start as *mut _;
        // SAFETY: The mappings are this test's own, and nothing refers to them.
        let done = unsafe {
            match way {
                0 => mm::munmap(at, LEN),
                1 => mm::madvise(at, LEN, Advice::LinuxDontNeed),
                2 => mm::mmap_anonymous(at, LEN, READ_WRITE, MapFlags::PRIVATE | MapFlags::FIXED).map(drop),
                _ => mm::mremap_fixed(at, LEN, LEN, MremapFlags::MAYMOVE, map().start as _).map(drop),
            }
        };
        assert!(done.is_ok() && watches.has_changes());
        assert_eq!(watches.take_changed().first(), Some(&memory), "way {way}");
    }
}

#[test]
#[ignore = "system tier: needs userfaultfd, which containers often forbid"]
fn files_and_shared_memory_are_not_watched_even_where_watched_memory_was() {
    let (mut watches, memory) = (Watches::default(), map());
    assert!((0..3).all(|index| watches.add(VIA, Key(index), inside(&memory, index))));
    let file = rustix::fs::memfd_create("test", rustix::fs::MemfdFlags::CLOEXEC).unwrap();
    for sharing in [MapFlags::SHARED, MapFlags::PRIVATE] {
        let half = memory.start + LEN as u64 / 2;
        // SAFETY: The mapping is this test's own, and nothing refers to it.
        unsafe { mm::mmap(half as _, LEN / 2, READ_WRITE, sharing | MapFlags::FIXED, &file, 0) }.unwrap();
        watches.take_changed();
        assert!(!watches.add(VIA, Key(9), half..half + 1) && !watches.add(VIA, Key(9), half - 1..half + 1));
    }
}

#[test]
#[ignore = "system tier: needs userfaultfd, which containers often forbid"]
fn a_mapping_stays_whole_and_is_released_with_its_last_registration() {
    let (mut watches, memory) = (Watches::default(), map());
    assert!((0..5).all(|index| watches.add(VIA, Key(index), inside(&memory, index))));
    assert_eq!(maps::overlapping(&memory).unwrap().len(), 1);
    for index in 0..5 {
        assert!(is_watched(&memory));
        watches.remove(VIA, Key(index));
    }
    assert!(!is_watched(&memory));
}

#[test]
#[ignore = "system tier: needs userfaultfd, which containers often forbid"]
fn a_mapping_that_moved_and_grew_is_released_whole() {
    let (mut watches, memory) = (Watches::default(), map());
    assert!(watches.add(VIA, Key(0), inside(&memory, 0)));
    // SAFETY: The mapping is this test's own, and nothing refers to it.
    let start = unsafe { mm::mremap(memory.start as _, LEN, 4 * LEN, MremapFlags::MAYMOVE) }.unwrap() as u64;
    let moved = start..start + 4 * LEN as u64;
    assert!(is_watched(&moved));
    watches.take_changed();
    assert_eq!(maps::overlapping(&moved).unwrap().len(), 1);
    assert!(!is_watched(&moved));
}
