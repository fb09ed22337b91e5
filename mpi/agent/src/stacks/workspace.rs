//! Untracked room to work in: a stack and the caches.
//!
//! Work that fills a cache must leave tracked memory as work that finds it filled does. So it runs on a stack of its
//! own, and the registers that it may have changed are cleared before anything can spill them.

use super::Caches;
use super::unwind::Registers;
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

/// Only the pages that are used take memory.
const STACK_BYTES: usize = 512 << 10;

/// One user's room. A thread or a signal handler that finds it busy goes on to the next, so nobody ever waits.
struct Workspace {
    busy: AtomicBool,
    /// Whether a library has been unloaded since the caches were last used.
    is_stale: AtomicBool,
    /// Whether the MPI call that they know of may have ended since then.
    has_left_call: AtomicBool,
    /// The end of the stack, aligned to 16 bytes.
    stack_top: usize,
    caches: UnsafeCell<Caches>,
    next: OnceLock<&'static Workspace>,
}

// SAFETY: Only whoever has set `busy` uses the stack and the caches.
unsafe impl Sync for Workspace {}

static FIRST: OnceLock<&'static Workspace> = OnceLock::new();

pub(super) fn load() {
    FIRST.get_or_init(Workspace::new);
}

fn all() -> impl Iterator<Item = &'static Workspace> {
    std::iter::successors(FIRST.get(), |workspace| workspace.next.get()).copied()
}

pub(super) fn forget_addresses() {
    all().for_each(|workspace| workspace.is_stale.store(true, Ordering::Relaxed));
}

/// An MPI call begins or ends, or the rank has been put into another.
pub(crate) fn forget_call() {
    all().for_each(|workspace| workspace.has_left_call.store(true, Ordering::Relaxed));
}

impl Workspace {
    fn new() -> &'static Workspace {
        let stack: &mut [MaybeUninit<u128>] = Box::leak(Box::new_uninit_slice(STACK_BYTES / 16));
        Box::leak(Box::new(Workspace {
            busy: AtomicBool::new(false),
            is_stale: AtomicBool::new(false),
            has_left_call: AtomicBool::new(false),
            stack_top: stack.as_mut_ptr_range().end.expose_provenance(),
            caches: UnsafeCell::default(),
            next: OnceLock::new(),
        }))
    }

    /// Calls `work` with a free workspace, unless the agent is not yet loaded.
    #[inline(always)]
    fn borrow(work: impl FnOnce(Borrowed)) {
        let Some(mut workspace) = FIRST.get().copied() else { return };
        while workspace.busy.swap(true, Ordering::Acquire) {
            workspace = workspace.next.get_or_init(Workspace::new);
        }
        work(Borrowed(workspace));
        workspace.busy.store(false, Ordering::Release); // Pairs with the next user's Acquire.
    }
}

/// A workspace whose `busy` the holder has set.
struct Borrowed(&'static Workspace);

impl Borrowed {
    #[inline(always)]
    fn caches(&mut self) -> &mut Caches {
        // SAFETY: There is only one `Borrowed` for a workspace at a time.
        let caches = unsafe { &mut *self.0.caches.get() };
        if self.0.is_stale.load(Ordering::Relaxed) {
            self.0.is_stale.store(false, Ordering::Relaxed);
            caches.forget_addresses();
        }
        if self.0.has_left_call.load(Ordering::Relaxed) {
            self.0.has_left_call.store(false, Ordering::Relaxed);
            caches.walker.call_of = None;
        }
        caches
    }
}

/// Runs `work` on the stack of a signal handler. The handler must stay there: the kernel would take the alternate
/// stack for free, and put a nested signal's frame over the handler's.
pub(super) fn in_handler(work: impl FnOnce(&mut Caches)) {
    Workspace::borrow(|mut workspace| work(workspace.caches()));
}

/// Runs `work` on an untracked stack, with the registers from which the caller's stack can be unwound.
#[inline(always)]
pub(super) fn on_own_stack(mut work: impl FnMut(&mut Caches, Registers)) {
    extern "C" fn start<F: FnMut(Registers)>(work: *mut (), pc: usize, sp: usize, bp: usize) {
        // SAFETY: `switch` passes on the pointer that `run` has made of an `&mut F`.
        unsafe { (*work.cast::<F>())(Registers { pc, sp, bp }) }
    }
    #[inline(always)]
    fn run<F: FnMut(Registers)>(stack_top: usize, mut work: F) {
        // SAFETY: The stack is borrowed with its workspace, and `start` is the one for this type of closure.
        unsafe { switch((&raw mut work).cast(), start::<F>, stack_top) }
    }
    Workspace::borrow(|mut workspace| {
        run(workspace.0.stack_top, |registers| work(workspace.caches(), registers))
    });
}

/// Calls `start` on another stack, with `work` and the caller's registers. Then it clears the scratch registers.
#[unsafe(naked)]
unsafe extern "C" fn switch(
    work: *mut (),
    start: extern "C" fn(*mut (), usize, usize, usize),
    stack_top: usize,
) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rax, rsi",
        "mov rsp, rdx",
        "mov rsi, [rbp + 8]",
        "lea rdx, [rbp + 16]",
        "mov rcx, [rbp]",
        "call rax",
        ".irp name, eax, ecx, edx, esi, edi, r8d, r9d, r10d, r11d",
        "xor \\name, \\name",
        ".endr",
        ".irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
        "xorps xmm\\number, xmm\\number",
        ".endr",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}
