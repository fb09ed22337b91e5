//! Once its tables and pools have grown, a rank allocates nothing for a message.
#![allow(unsafe_code)]

use crate::support::native;
use rendez_model::{Rank, Tag};
use rendez_transports::{CallError, World};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: It is the system's allocator, with a count on the side. `realloc` goes through `alloc`.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: The caller's promise is passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: The caller's promise is passed on.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const WINDOW: usize = 8;

/// Each rank sends a window of expected messages and a window of unexpected ones, which wildcards take.
fn exchange(world: &World, out: &[u8], into: &mut [u8]) -> Result<(), CallError> {
    let peer = Rank(1 - world.rank().0);
    world.scope(|scope| {
        let (expected, unexpected) = into.split_at_mut(WINDOW * out.len());
        expected.chunks_mut(out.len()).try_for_each(|slot| scope.recv(peer, Tag(0), slot).map(drop))?;
        (0..2 * WINDOW as u32).try_for_each(|sent| scope.send(peer, Tag(sent % 2), out).map(drop))?;
        world.send(peer, Tag(2), &[])?;
        world.recv(peer, Tag(2), &mut [])?;
        (0..WINDOW).try_for_each(|_| world.recv(None, Tag(1), unexpected).map(drop))
    })
}

#[test]
fn messages_of_every_protocol_allocate_nothing() {
    const ROUNDS: u64 = 20;
    let fewest = native().run(2, |world| {
        [8, 2000, 16_384, 40_000, 200_000].map(|size| {
            let (out, mut into) = (vec![1; size], vec![0; (WINDOW + 1) * size]);
            let mut batch = || {
                let before = ALLOCATIONS.get();
                (0..ROUNDS).for_each(|_| exchange(world, &out, &mut into).unwrap());
                ALLOCATIONS.get() - before
            };
            // A table may reach a new size, or a long wait be reported, in any batch, but not in all.
            (0..10).map(|_| batch()).min()
        })
    });
    assert_eq!(fewest.unwrap(), [[Some(0); 5]; 2]);
}
