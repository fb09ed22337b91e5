//! The arena against a list of its live blocks. The modules are included, as linking the agent would replace `malloc`.
#![allow(
    unsafe_code,
    dead_code,
    reason = "the test gives the arena its memory, and uses part of its interface"
)]

#[path = "../src/heap/arena.rs"]
mod arena;
#[path = "../src/heap/pages.rs"]
mod pages;

use arena::Arena;
use pages::{Group, PAGE, Pages};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::BTreeMap;

const LIMIT: usize = 1 << 17;

/// An arena never touches its blocks, so only its descriptors need memory.
struct Heap {
    arena: Arena,
    descriptors: Vec<u128>,
    sizes: BTreeMap<usize, usize>,
}

#[derive(Clone, Debug)]
enum Step {
    Allocate { size: usize, alignment: usize },
    Free(prop::sample::Index),
    Resize(prop::sample::Index, usize),
}

impl Heap {
    fn after(steps: &[Step]) -> Heap {
        let mut descriptors = vec![0u128; Group::bytes_for(LIMIT) / size_of::<u128>()];
        // SAFETY: The vector is zeroed, and lives as long as the arena.
        let pages = unsafe { Pages::new(1 << 40, descriptors.as_mut_ptr_range().end.cast(), LIMIT) };
        let mut heap = Heap { arena: Arena::new(pages), descriptors, sizes: BTreeMap::new() };
        for step in steps {
            heap.take(step);
        }
        heap
    }

    fn take(&mut self, step: &Step) -> Option<usize> {
        let pick = |index: &prop::sample::Index| {
            self.sizes.keys().nth(index.index(self.sizes.len().max(1))).copied()
        };
        match step {
            &Step::Allocate { size, alignment } => {
                let start = self.arena.allocate(size, alignment).unwrap();
                assert_eq!(start % alignment.max(16), 0);
                assert_eq!(self.sizes.insert(start, size), None);
                return Some(start);
            }
            Step::Free(index) => self.free(pick(index)?),
            Step::Resize(index, size) => {
                let block = self.arena.find(pick(index)?).unwrap();
                if self.arena.resize(block, *size) {
                    self.sizes.insert(block.start, *size);
                }
            }
        }
        None
    }

    fn free(&mut self, start: usize) {
        let block = self.arena.find(start).unwrap();
        self.arena.free(block);
        self.sizes.remove(&start);
        assert_eq!(self.arena.find(start), None);
    }
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let size = || prop_oneof![0..40usize, 700..2100usize, 1000..1010usize, 0..20 * PAGE, 0..300 * PAGE];
    let alignment = prop_oneof![5 => Just(16), 1 => (0..16).prop_map(|power| 1usize << power)];
    let step = prop_oneof![
        4 => (size(), alignment).prop_map(|(size, alignment)| Step::Allocate { size, alignment }),
        2 => any::<prop::sample::Index>().prop_map(Step::Free),
        1 => (any::<prop::sample::Index>(), size()).prop_map(|(index, size)| Step::Resize(index, size)),
    ];
    prop::collection::vec(step, 0..400)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn blocks_are_apart_and_are_found_with_their_sizes(steps in steps()) {
        let mut heap = Heap::after(&steps);
        let mut previous_end = 0;
        for (&start, &size) in &heap.sizes {
            prop_assert!(previous_end <= start);
            for address in [start, start + size / 2, start + size + 7] {
                prop_assert_eq!(heap.arena.find(address).map(|block| block.bytes()), Some(start..start + size));
            }
            previous_end = start + heap.arena.find(start).unwrap().room;
        }
        prop_assert!(previous_end <= (1 << 40) + LIMIT * PAGE);
    }

    #[test]
    fn blocks_that_come_and_go_leave_no_trace(kept in steps(), passing in steps(), later in steps()) {
        let (mut plain, mut busy) = (Heap::after(&kept), Heap::after(&kept));
        let allocations = passing.iter().filter(|step| matches!(step, Step::Allocate { .. }));
        let mut starts: Vec<usize> = allocations.filter_map(|step| busy.take(step)).collect();
        starts.sort_by_key(|start| start % 97);
        for start in starts {
            busy.free(start);
        }
        prop_assert!(plain.descriptors == busy.descriptors);
        for step in &later {
            prop_assert_eq!(plain.take(step), busy.take(step));
        }
    }

    #[test]
    fn an_emptied_arena_is_all_zero(steps in steps()) {
        let mut heap = Heap::after(&steps);
        for start in heap.sizes.clone().into_keys() {
            heap.free(start);
        }
        prop_assert!(heap.descriptors.iter().all(|&word| word == 0));
        prop_assert_eq!(heap.arena.allocate(PAGE, 16), Some(1 << 40));
    }
}

#[test]
fn a_request_that_does_not_fit_is_refused() {
    let mut heap = Heap::after(&[]);
    for size in [LIMIT * PAGE, isize::MAX as usize, usize::MAX] {
        assert_eq!(heap.arena.allocate(size, 16), None);
    }
    assert_eq!(heap.arena.allocate(1, 1 << 62), None);
}
