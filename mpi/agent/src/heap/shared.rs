//! Reserves an arena's addresses, and lets threads take turns with it.

use super::arena::Arena;
use super::fail;
use super::pages::{Group, PAGE, Pages};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous};
use std::cell::UnsafeCell;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

/// An arena and its lock. This lies in the arena's own mapping, between the metadata and the pages.
#[repr(align(64))]
struct Header {
    /// The thread that holds the lock, or zero.
    owner: AtomicUsize,
    /// Whether the owner holds it only across a `fork`, and so may still allocate.
    is_forking: AtomicBool,
    arena: UnsafeCell<Arena>,
    mapping: Range<usize>,
}

// SAFETY: Only the lock's owner uses `arena`.
unsafe impl Sync for Header {}

/// An arena that is reserved when it is first used.
pub struct SharedArena {
    address: usize,
    header: OnceLock<&'static Header>,
}

/// The most pages that an arena has: 256 GiB.
const PAGES_MAX: usize = 1 << 26;

/// The arenas' first pages are aligned to this, which is at least the system's page size.
pub const SYSTEM_PAGE_MAX: usize = 1 << 16;

/// The lock's owner in a process that has never had another thread.
const ONLY_THREAD: usize = 1;

/// Whether the process has ever started a thread.
#[inline(always)]
pub fn has_had_threads() -> bool {
    unsafe extern "C" {
        safe static __libc_single_threaded: AtomicU8;
    }
    __libc_single_threaded.load(Relaxed) == 0
}

impl SharedArena {
    pub const fn at(address: usize) -> SharedArena {
        SharedArena { address, header: OnceLock::new() }
    }

    #[inline(always)]
    fn header(&self) -> &'static Header {
        self.header.get_or_init(|| reserve(self.address))
    }

    /// All the addresses that are reserved.
    pub fn mapping(&self) -> Range<usize> {
        self.header().mapping.clone()
    }

    /// Takes the lock, unless this thread holds it already.
    #[inline(always)]
    fn lock(&self) -> bool {
        let owner = &self.header().owner;
        if !has_had_threads() {
            let is_free = owner.load(Relaxed) == 0;
            owner.store(ONLY_THREAD, Relaxed);
            // A signal handler must find the lock taken while the arena changes.
            std::sync::atomic::compiler_fence(SeqCst);
            return is_free;
        }
        // SAFETY: It has no precondition.
        let thread = unsafe { libc::pthread_self() } as usize;
        loop {
            match owner.compare_exchange(0, thread, Acquire, Relaxed) {
                Ok(_) => return true,
                Err(owner) if owner == thread => return false,
                Err(_) => crate::snapshot::untrapped(rustix::thread::sched_yield),
            }
        }
    }

    /// The arena, unless this is a signal handler that has interrupted work on it.
    #[inline(always)]
    pub fn try_get(&self) -> Option<Locked> {
        let (header, unlocks) = (self.header(), self.lock());
        if unlocks || header.is_forking.load(Relaxed) { Some(Locked { header, unlocks }) } else { None }
    }

    #[inline(always)]
    pub fn get(&self) -> Locked {
        match self.try_get() {
            Some(arena) => arena,
            None => fail("a signal handler called malloc() or free() while the program was in one of them"),
        }
    }

    /// Keeps other threads out, so that the child's copy is whole.
    pub fn before_fork(&self) {
        let locked = self.lock();
        self.header().is_forking.store(locked, Relaxed);
    }

    pub fn after_fork(&self) {
        if self.header().is_forking.swap(false, Relaxed) {
            self.header().owner.store(0, Release);
        }
    }
}

/// An arena whose lock this thread holds.
pub struct Locked {
    header: &'static Header,
    unlocks: bool,
}

impl std::ops::Deref for Locked {
    type Target = Arena;

    #[inline(always)]
    fn deref(&self) -> &Arena {
        // SAFETY: This thread holds the lock. The Acquire in `lock` pairs with the Release in `drop`.
        unsafe { &*self.header.arena.get() }
    }
}

impl std::ops::DerefMut for Locked {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Arena {
        // SAFETY: As in `deref`.
        unsafe { &mut *self.header.arena.get() }
    }
}

impl Drop for Locked {
    #[inline(always)]
    fn drop(&mut self) {
        if self.unlocks {
            self.header.owner.store(0, Release);
        }
    }
}

#[cold]
fn reserve(address: usize) -> &'static Header {
    // Under a limit on the address space, each arena takes a quarter at most.
    let allowed = rustix::process::getrlimit(rustix::process::Resource::As).current.unwrap_or(u64::MAX);
    let mut limit = PAGES_MAX.min(1 << (allowed as usize / 4 / PAGE).max(1).ilog2());
    loop {
        let below = (Group::bytes_for(limit) + size_of::<Header>()).next_multiple_of(SYSTEM_PAGE_MAX);
        let length = below + limit * PAGE;
        let (protection, flags) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: Without `FIXED` the address is a hint, and no mapping is replaced.
        let Ok(start) = (unsafe { mmap_anonymous(address as *mut _, length, protection, flags) }) else {
            limit /= 2;
            if limit == 0 {
                fail("cannot reserve addresses for the heap");
            }
            continue;
        };
        // Snapshots compare small pages, and a core file that is piped would hold every reserved byte. A kernel that
        // refuses either advice lacks the feature.
        for advice in [Advice::LinuxNoHugepage, Advice::LinuxDontDump] {
            // SAFETY: Neither advice changes the memory.
            let _ = unsafe { madvise(start, length, advice) };
        }
        let base = start as usize + below;
        let header = (base - size_of::<Header>()) as *mut Header;
        // SAFETY: The new mapping has room for the metadata, the header and the pages, and is never unmapped.
        return unsafe {
            header.write(Header {
                owner: AtomicUsize::new(0),
                is_forking: AtomicBool::new(false),
                arena: UnsafeCell::new(Arena::new(Pages::new(base, header.cast(), limit))),
                mapping: start as usize..start as usize + length,
            });
            &*header
        };
    }
}
