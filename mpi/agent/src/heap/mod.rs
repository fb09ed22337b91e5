//! The program's `malloc`, and the agent's own.
//!
//! Each has an arena that is reserved once, at the same address in every run, so allocating makes no system call. The
//! program's is *canonical*: its bytes, metadata included, depend on the live blocks alone, and not on the order of the
//! calls that led to them. Two schedules that end with the same blocks therefore end in the same state.

mod arena;
mod malloc;
mod pages;
mod shared;
mod slice;

pub(crate) use shared::has_had_threads;
pub(crate) use slice::TrackedSlice;

use rendez_control::agent::HeapPlace;
use rustix::mm::{Advice, madvise};
use shared::{SYSTEM_PAGE_MAX, SharedArena};
use std::alloc::{GlobalAlloc, Layout};
use std::ops::Range;

static PROGRAM: SharedArena = SharedArena::at(0x2000_0000_0000);
static UNTRACKED: SharedArena = SharedArena::at(0x3000_0000_0000);

pub(crate) fn load() {
    extern "C" fn before() {
        PROGRAM.before_fork();
        UNTRACKED.before_fork();
    }
    extern "C" fn after() {
        UNTRACKED.after_fork();
        PROGRAM.after_fork();
    }
    // Both are reserved now at the latest, before there is a snapshot.
    let _ = (tracked(), untracked());
    // SAFETY: The handlers are never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) };
}

/// The addresses of the untracked arena, from which the agent allocates.
pub(crate) fn untracked() -> Range<usize> {
    UNTRACKED.mapping()
}

/// The addresses that are reserved for the program's arena.
pub(crate) fn tracked() -> Range<usize> {
    PROGRAM.mapping()
}

/// The block that holds an address.
pub(crate) fn block_of(address: usize) -> HeapPlace {
    if !tracked().contains(&address) {
        return HeapPlace::Elsewhere;
    }
    PROGRAM.get().find(address).map_or(HeapPlace::Freed, |block| HeapPlace::Block(block.bytes()))
}

/// False in a signal handler that has interrupted the agent's own allocator.
pub(crate) fn can_allocate() -> bool {
    UNTRACKED.try_get().is_some()
}

/// Aborts, as glibc does when its heap is misused.
#[cold]
fn fail(message: &str) -> ! {
    for text in [message, "\n"] {
        // SAFETY: The pointer and the length are those of `text`.
        unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
    }
    std::process::abort()
}

/// Gives the system back the whole pages of a range that is about to be freed, if it is large. Returns those that are
/// now zero. Smaller ranges are likely to be used again, which would cost a fault for each page.
fn discard(range: Range<usize>, announce: impl FnOnce(Range<usize>)) -> Range<usize> {
    const DISCARDED_MIN: usize = 32 << 20;
    if range.len() >= DISCARDED_MIN {
        let pages =
            range.start.next_multiple_of(SYSTEM_PAGE_MAX)..range.end / SYSTEM_PAGE_MAX * SYSTEM_PAGE_MAX;
        announce(pages.clone());
        // SAFETY: The pages' owner has given them up.
        let advise = || unsafe { madvise(pages.start as *mut _, pages.len(), Advice::LinuxDontNeed) };
        // It fails on pages that the program has locked.
        if crate::snapshot::untrapped(advise).is_ok() {
            return pages;
        }
    }
    range.end..range.end
}

struct Untracked;

#[global_allocator]
static ALLOCATOR: Untracked = Untracked;

// SAFETY: The arena's live blocks are apart, and have the size and alignment that were asked for.
unsafe impl GlobalAlloc for Untracked {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        UNTRACKED.get().allocate(layout.size(), layout.align()).unwrap_or(0) as *mut u8
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        discard(pointer as usize..pointer as usize + layout.size(), drop);
        let mut arena = UNTRACKED.get();
        let block = arena
            .find(pointer as usize)
            .unwrap_or_else(|| fail("the agent freed a block that is not its own"));
        arena.free(block);
    }
}
