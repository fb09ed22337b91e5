//! Finds accesses to the buffers of pending operations.
//!
//! While the program runs between two MPI calls, the pages of its pending buffers are protected. An access to them
//! faults, is reported if it meets a buffer, and is then run as a single step with the pages open, so the program never
//! notices. Accesses to a buffer's neighbours cost the same, and are paid for from a budget. Beneath all that, a digest
//! shows any change when the operation completes.
//!
//! | module | its job |
//! |---|---|
//! | `ledger` | The open loans: all that is part of the rank's state |
//! | `monitor` | Judges loans and accesses |
//! | `loans`, `intervals` | The loans by address, and the pages of each |
//! | `budget` | How many faults a call stack may cost |
//! | `pages` | Which page has which protection key |
//! | `fence` | Closes and opens the pages |
//! | `instruction`, `processor` | What is particular to x86-64 |

mod budget;
mod fence;
mod instruction;
mod intervals;
mod ledger;
mod loans;
mod monitor;
mod pages;
mod processor;

use crate::{LAUNCH, heap, snapshot, stacks, system};
use fence::Fence;
use instruction::{Instruction, Intent, Touch};
use ledger::{Flags, Ledger, Record, ReturnSlot, Slot};
use libc::ucontext_t;
use monitor::Monitor;
use pages::Pages;
use rendez_control::agent::{Access, BufferWatch, HeapPlace, Loan, StackId, Stacks};
use rendez_model::Request;
use std::cell::{OnceCell, UnsafeCell};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// Hashing a larger buffer would cost more than moving it, so the watch relies on its pages' protection if it can.
const HASHED_BYTES_MAX: usize = 64 << 10;

const SEGV_ACCERR: i32 = 2;
const SEGV_PKUERR: i32 = 4;

/// The watch's untracked memory.
struct State {
    main_thread: libc::pthread_t,
    /// The addresses that the main stack may grow to.
    stack: Range<usize>,
    /// Its lock also guards [`LEDGER`].
    monitor: Mutex<Monitor>,
    /// Set at the first loan that needs it; to `None` if this rank cannot have one.
    fence: OnceCell<Option<Fence>>,
    has_keys: AtomicBool,
}

// SAFETY: Only the main thread uses `fence`.
unsafe impl Sync for State {}

struct LedgerCell(UnsafeCell<Ledger>);

// SAFETY: Only the holder of the monitor's lock uses it.
unsafe impl Sync for LedgerCell {}

static STATE: OnceLock<&'static State> = OnceLock::new();
static LEDGER: LedgerCell = LedgerCell(UnsafeCell::new(Ledger::EMPTY));

/// Whether the ledger has a watched loan.
static IS_WATCHING: AtomicBool = AtomicBool::new(false);

/// Whether it had one when the main thread last left MPI, and that thread has not come back.
static LEFT_WATCHING: AtomicBool = AtomicBool::new(false);

/// How many MPI calls the main thread is in.
static DEPTH: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn load() {
    unsafe extern "C" {
        safe static __libc_stack_end: usize;
    }
    extern "C" fn forked() {
        IS_WATCHING.store(false, Relaxed);
    }
    processor::load();
    let stack_bytes =
        rustix::process::getrlimit(rustix::process::Resource::Stack).current.unwrap_or(u64::MAX);
    let stack = __libc_stack_end - stack_bytes.min(64 << 30) as usize..__libc_stack_end;
    // SAFETY: The handler is never unloaded.
    let main_thread = unsafe {
        libc::pthread_atfork(None, None, Some(forked));
        libc::pthread_self()
    };
    let monitor = Mutex::new(Monitor::new(LAUNCH.ranks, stack.clone()));
    let state = State { main_thread, stack, monitor, fence: OnceCell::new(), has_keys: false.into() };
    STATE.get_or_init(|| Box::leak(Box::new(state)));
}

/// The state, if this is the main thread.
#[inline(always)]
fn on_main_thread() -> Option<&'static State> {
    // SAFETY: It has no precondition.
    STATE.get().copied().filter(|state| state.main_thread == unsafe { libc::pthread_self() })
}

/// The state and the fence, if this is the main thread and there is a fence.
fn own_fence() -> Option<(&'static State, &'static Fence)> {
    on_main_thread().and_then(|state| Some((state, state.fence()?)))
}

impl State {
    fn fence(&self) -> Option<&Fence> {
        self.fence.get()?.as_ref()
    }

    /// Takes the protection keys, unless that has been done. This is the main thread.
    fn set_up(&self, monitor: &mut Monitor) {
        self.fence.get_or_init(|| {
            if LAUNCH.debugged || !snapshot::can_trap() {
                return None;
            }
            let keys = Some(processor::allocate_keys()).filter(|keys| keys.len() >= 2).unwrap_or_default();
            self.has_keys.store(!keys.is_empty(), Relaxed);
            monitor.loans.pages = Some(Pages::new(&keys));
            Some(Fence::new(&keys))
        });
    }

    fn work<T>(mut monitor: MutexGuard<'_, Monitor>, work: impl FnOnce(&mut Monitor, &mut Ledger) -> T) -> T {
        // SAFETY: The lock is held.
        let ledger = unsafe { &mut *LEDGER.0.get() };
        monitor.loans.follow(ledger);
        work(&mut monitor, ledger)
    }

    /// Works with the monitor, on a stack of the agent's: what the work does depends on untracked memory, and must leave
    /// no trace on the program's.
    fn with_monitor<T>(&self, work: impl FnOnce(&mut Monitor, &mut Ledger) -> T) -> T {
        stacks::untracked(|| State::work(self.monitor.lock().unwrap_or_else(PoisonError::into_inner), work))
    }

    /// Works with the monitor in a signal handler, unless the interrupted code may hold what that needs.
    fn try_with_monitor<T>(&self, work: impl FnOnce(&mut Monitor, &mut Ledger) -> T) -> Option<T> {
        Some(State::work(self.monitor.try_lock().ok().filter(|_| heap::can_allocate())?, work))
    }
}

fn state() -> &'static State {
    STATE.get().expect("the agent is loaded before the program runs")
}

fn set(monitor: &mut Monitor, ledger: &mut Ledger, slot: Slot, record: Record) {
    ledger.set(slot, record);
    monitor.loans.update(slot, ledger.get(slot));
    IS_WATCHING.store(ledger.watched > 0, Relaxed);
}

pub(crate) struct Watch;

impl BufferWatch for Watch {
    fn lend(&self, loan: Loan<'_>) {
        let (state, slot, first) = (state(), Slot::new(loan.request, loan.access), &loan.runs[0]);
        let (mut flags, mut frame) = (Flags::empty(), ReturnSlot::default());
        if loan.is_watched {
            flags |= Flags::WATCHED;
            let is_local = state.stack.contains(&first.start) && on_main_thread().is_some();
            if let Some(address) = is_local.then(|| stacks::return_slot_above(first.start)).flatten() {
                // SAFETY: The word is in a live frame.
                frame = ReturnSlot { address, value: unsafe { *(address as *const usize) } };
            }
        }
        state.with_monitor(|monitor, ledger| {
            if loan.is_watched && on_main_thread().is_some() {
                state.set_up(monitor);
                let is_large = loan.runs.len() == 1 && first.len() > HASHED_BYTES_MAX;
                let is_guarded = state.has_keys.load(Relaxed) && !heap::has_had_threads();
                flags.set(
                    Flags::PARTIAL_DIGEST,
                    is_large && is_guarded && heap::tracked().contains(&first.start),
                );
            }
            set(monitor, ledger, slot, Record::new(slot, &loan, flags, frame));
            monitor.check_overlaps(ledger, slot);
        });
    }

    fn give_back(&self, request: Request, caller: &dyn Fn() -> StackId) {
        let slots = [Access::Read, Access::Write].map(|access| Slot::new(request, access));
        let are_damaged = state().with_monitor(|monitor, ledger| {
            slots.map(|slot| {
                let is_damaged = ledger.get(slot).is_some_and(|record| monitor.is_damaged(record));
                if !is_damaged && ledger.get(slot).is_some() {
                    set(monitor, ledger, slot, Record::default());
                }
                is_damaged
            })
        });
        for (slot, _) in slots.into_iter().zip(are_damaged).filter(|&(_, is_damaged)| is_damaged) {
            let at = caller();
            state().with_monitor(|monitor, ledger| {
                monitor.report_damage(ledger, slot, at);
                set(monitor, ledger, slot, Record::default());
            });
        }
    }

    fn forget_all(&self) {
        state().with_monitor(|monitor, ledger| {
            *ledger = Ledger::EMPTY;
            monitor.loans.follow(ledger);
            IS_WATCHING.store(false, Relaxed);
        });
    }

    fn heap_place(&self, address: usize) -> HeapPlace {
        heap::block_of(address)
    }
}

/// The program has called an MPI function, or pauses.
#[inline]
pub(crate) fn enter() {
    let Some(state) = on_main_thread() else { return };
    DEPTH.store(DEPTH.load(Relaxed) + 1, Relaxed);
    if LEFT_WATCHING.load(Relaxed) {
        LEFT_WATCHING.store(false, Relaxed);
        stacks::untracked(|| {
            let Some(fence) = state.fence() else { return };
            let was_up = fence.is_up.replace(false);
            fence.open(None);
            if !was_up {
                state.try_with_monitor(|monitor, ledger| monitor.end_unguarded(ledger));
            }
        });
    }
}

/// That function is about to return. The rank's memory may have been restored from a snapshot meanwhile.
#[inline]
pub(crate) fn leave() {
    let Some(state) = on_main_thread() else { return };
    DEPTH.store(DEPTH.load(Relaxed) - 1, Relaxed);
    if DEPTH.load(Relaxed) == 0 && IS_WATCHING.load(Relaxed) {
        LEFT_WATCHING.store(true, Relaxed);
        stacks::untracked(|| {
            let (Some(fence), has_keys) = (state.fence(), state.has_keys.load(Relaxed)) else { return };
            // Without keys, pages would be closed to every thread's system calls.
            if has_keys || !heap::has_had_threads() {
                let monitor = state.monitor.lock().unwrap_or_else(PoisonError::into_inner);
                State::work(monitor, |monitor, ledger| monitor.loans.prepare(ledger, fence, has_keys));
                fence.is_up.set(true);
                fence.close(None);
            }
        });
    }
}

/// Reports the pending buffers in a heap block that the program frees, and says whether there are any.
#[inline(always)]
pub(crate) fn on_free(block: Range<usize>) -> bool {
    IS_WATCHING.load(Relaxed) && !block.is_empty() && check_free(block)
}

fn check_free(bytes: Range<usize>) -> bool {
    let touch = Touch { bytes, writes: true };
    let is_lent = state().with_monitor(|monitor, ledger| !monitor.forbidding(ledger, &touch).is_empty());
    if is_lent {
        let at = stacks::Unwinder.of_caller("");
        state().with_monitor(|monitor, ledger| monitor.check_free(ledger, touch.bytes, || at));
    }
    is_lent
}

/// Handles a `SIGSEGV` or a `SIGTRAP` if the watch caused it.
pub(crate) fn on_signal(info: &libc::siginfo_t, context: &mut ucontext_t) -> bool {
    let guard = own_fence();
    // SAFETY: Both signals come with an address.
    let address = unsafe { info.si_addr() } as usize;
    match (info.si_signo, info.si_code, guard) {
        (libc::SIGTRAP, libc::TRAP_TRACE, Some((_, fence))) => {
            processor::set_single_step(context, false);
            if fence.is_up.get() {
                fence.close(Some(context));
            }
        }
        (libc::SIGSEGV, SEGV_PKUERR, Some((state, fence)))
            if state.has_keys.load(Relaxed) && fence.is_closed_in(context) =>
        {
            on_fault(state, fence, context, address);
        }
        // A signal handler, or a thread that started before the agent was loaded.
        (libc::SIGSEGV, SEGV_PKUERR, _) if STATE.get().is_some_and(|state| state.has_keys.load(Relaxed)) => {
            return std::mem::take(processor::rights_in(context)) != 0;
        }
        (libc::SIGSEGV, SEGV_ACCERR, Some((state, fence))) if fence.has_closed(address) => {
            on_fault(state, fence, context, address);
        }
        _ => return false,
    }
    true
}

fn on_fault(state: &State, fence: &Fence, context: &mut ucontext_t, address: usize) {
    fence.open(Some(context));
    let instruction = Instruction::decode(context);
    let needs_no_step = state.try_with_monitor(|monitor, ledger| {
        let is_mended = monitor.on_fault(ledger, fence, context, &instruction, address);
        monitor.loans.plan(fence);
        is_mended
    });
    if needs_no_step == Some(true) || instruction.perform(context) {
        fence.close(Some(context));
    } else {
        processor::set_single_step(context, true);
    }
}

/// Runs the agent's own system calls, which may be given closed pages, with the fence open. It is closed now.
pub(crate) fn lifted<T>(work: impl FnOnce() -> T) -> T {
    let Some((state, fence)) = own_fence() else { return work() };
    // A signal handler is on a stack of the agent's already, and has rights of its own.
    let is_on_programs_stack = state.stack.contains(&std::ptr::from_ref(std::hint::black_box(&state)).addr());
    let run = || {
        let rights = processor::has_keys().then(processor::rights);
        fence.open(None);
        let result = work();
        fence.close(None);
        if let Some(rights) = rights {
            processor::set_rights(rights);
        }
        result
    };
    if is_on_programs_stack { stacks::untracked(run) } else { run() }
}

/// Whether a single step over a system call ends in this task, with the signals that the watch needs unblocked.
fn can_step_over(number: libc::c_long, arguments: [i64; 6]) -> bool {
    const NEEDED: u64 = 1 << (libc::SIGSEGV - 1) | 1 << (libc::SIGTRAP - 1) | 1 << (libc::SIGSYS - 1);
    match (number, arguments) {
        (
            libc::SYS_clone
            | libc::SYS_clone3
            | libc::SYS_fork
            | libc::SYS_vfork
            | libc::SYS_execve
            | libc::SYS_execveat,
            _,
        ) => false,
        // SAFETY: The C library passes a set of signals.
        (libc::SYS_rt_sigprocmask, [_, set, ..]) => set == 0 || unsafe { *(set as *const u64) } & NEEDED == 0,
        _ => true,
    }
}

/// Opens the fence for a system call that has been trapped. Says whether the call has been seen to.
pub(crate) fn on_system_call(number: libc::c_long, arguments: [i64; 6], context: &mut ucontext_t) -> bool {
    let Some((state, fence)) = own_fence() else { return false };
    if !fence.is_up.get() {
        return false;
    }
    if number == libc::SYS_rt_sigreturn {
        // The code that the program's handler returns to expects the fence as it is.
        context.uc_mcontext.gregs[libc::REG_RIP as usize] = system::signal_return().start as i64;
        return true;
    }
    fence.open(Some(context));
    let bytes = |start: i64, len: i64| start as usize..(start as usize).saturating_add(len as usize);
    let can_step = can_step_over(number, arguments);
    state.try_with_monitor(|monitor, ledger| match (number, arguments) {
        (_, _) if !can_step => monitor.begin_unguarded(ledger),
        (
            libc::SYS_read | libc::SYS_pread64 | libc::SYS_write | libc::SYS_pwrite64,
            [_, start, len @ (1..), ..],
        ) => {
            let touch = Touch {
                bytes: bytes(start, len),
                writes: matches!(number, libc::SYS_read | libc::SYS_pread64),
            };
            monitor.check_access(ledger, &touch, context, |_| Intent::Certain);
        }
        (libc::SYS_munmap, [start, len @ (1..), ..]) => {
            monitor.check_free(ledger, bytes(start, len), || stacks::of_interrupted(context));
            monitor.loans.plan(fence);
        }
        _ => {}
    });
    fence.is_up.set(can_step);
    processor::set_single_step(context, can_step);
    false
}

/// Lets the calling signal handler access all memory, until it returns.
#[inline(always)]
pub(crate) fn open_in_handler() {
    if processor::has_keys() {
        processor::set_rights(0);
    }
}
