//! Finds accesses to the buffers of pending operations.
//!
//! While the program runs between two MPI calls, the pages of its pending buffers are protected. An access to them
//! faults, is reported if it meets a buffer, and is then run as a single step with the pages open, so the program never
//! notices. Accesses to a buffer's neighbours cost the same, and are paid for from a budget. Beneath all that, a digest
//! shows any change when the operation completes. The checker is told of each call stack whose buffers were not protected
//! throughout, and may then look for reads in a run in which they are [poisoned](Poison) instead.
//!
//! | module | its job |
//! |---|---|
//! | `table` | The pending buffers: all that is part of the rank's state |
//! | `monitor` | Judges buffers and accesses |
//! | `index`, `intervals` | The buffers by address, and the pages of each |
//! | `budget` | How many faults a call stack may cost |
//! | `pages` | Which page has which protection key |
//! | `protector` | Closes and opens the pages |
//! | `instruction`, `processor` | What is particular to x86-64 |

mod budget;
mod index;
mod instruction;
mod intervals;
mod monitor;
mod pages;
mod processor;
mod protector;
mod table;

use crate::{LAUNCH, heap, snapshot, stacks, system};
use instruction::{Instruction, Intent, Touch};
use libc::ucontext_t;
use monitor::Monitor;
use pages::Pages;
use protector::Protector;
use rendez_control::Poison;
use rendez_control::agent::{Access, BufferWatch, HeapPlace, PendingBuffer, StackId, Stacks};
use rendez_model::Request;
use std::cell::{OnceCell, UnsafeCell};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use table::{BufferTable, Flags, Record, ReturnSlot, Slot};

/// Hashing a larger buffer would cost more than moving it, so the watch relies on its pages' protection if it can.
const HASHED_BYTES_MAX: usize = 64 << 10;

/// The most parts that `readv` and `writev` take.
const PARTS_MAX: i64 = libc::UIO_MAXIOV as i64;

const SEGV_ACCERR: i32 = 2;
const SEGV_PKUERR: i32 = 4;

/// The watch's untracked memory.
struct State {
    main_thread: libc::pthread_t,
    /// The addresses that the main stack may grow to.
    stack: Range<usize>,
    /// Its lock also guards [`TABLE`].
    monitor: Mutex<Monitor>,
    /// Set at the first buffer that needs it; to `None` if this rank cannot have one.
    protector: OnceCell<Option<Protector>>,
    has_keys: AtomicBool,
}

// SAFETY: Only the main thread uses `protector`.
unsafe impl Sync for State {}

struct TableCell(UnsafeCell<BufferTable>);

// SAFETY: Only the holder of the monitor's lock uses it.
unsafe impl Sync for TableCell {}

static STATE: OnceLock<&'static State> = OnceLock::new();
static TABLE: TableCell = TableCell(UnsafeCell::new(BufferTable::EMPTY));

/// Whether the table has a watched buffer.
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
    let state = State { main_thread, stack, monitor, protector: OnceCell::new(), has_keys: false.into() };
    STATE.get_or_init(|| Box::leak(Box::new(state)));
}

/// The state, if this is the main thread.
#[inline(always)]
fn on_main_thread() -> Option<&'static State> {
    // SAFETY: It has no precondition.
    STATE.get().copied().filter(|state| state.main_thread == unsafe { libc::pthread_self() })
}

/// The state and the protector, if this is the main thread and there is a protector.
fn own_protector() -> Option<(&'static State, &'static Protector)> {
    on_main_thread().and_then(|state| Some((state, state.protector()?)))
}

impl State {
    fn protector(&self) -> Option<&Protector> {
        self.protector.get()?.as_ref()
    }

    /// Takes the protection keys, unless that has been done. This is the main thread.
    fn set_up(&self, monitor: &mut Monitor) {
        self.protector.get_or_init(|| {
            if LAUNCH.debugged || LAUNCH.schedules_threads || LAUNCH.poison.is_some() || !snapshot::can_trap()
            {
                return None;
            }
            let keys = Some(processor::allocate_keys()).filter(|keys| keys.len() >= 2).unwrap_or_default();
            self.has_keys.store(!keys.is_empty(), Relaxed);
            monitor.index.pages = Some(Pages::new(&keys));
            Some(Protector::new(&keys))
        });
    }

    fn work<T>(
        mut monitor: MutexGuard<'_, Monitor>,
        work: impl FnOnce(&mut Monitor, &mut BufferTable) -> T,
    ) -> T {
        // SAFETY: The lock is held.
        let table = unsafe { &mut *TABLE.0.get() };
        monitor.index.follow(table);
        work(&mut monitor, table)
    }

    /// Works with the monitor, on a stack of the agent's: what the work does depends on untracked memory, and must leave
    /// no trace on the program's.
    fn with_monitor<T>(&self, work: impl FnOnce(&mut Monitor, &mut BufferTable) -> T) -> T {
        stacks::untracked(|| State::work(self.monitor.lock().unwrap_or_else(PoisonError::into_inner), work))
    }

    /// Works with the monitor in a signal handler, unless the interrupted code may hold what that needs.
    fn try_with_monitor<T>(&self, work: impl FnOnce(&mut Monitor, &mut BufferTable) -> T) -> Option<T> {
        Some(State::work(self.monitor.try_lock().ok().filter(|_| heap::can_allocate())?, work))
    }
}

fn state() -> &'static State {
    STATE.get().expect("the agent is loaded before the program runs")
}

fn set(monitor: &mut Monitor, table: &mut BufferTable, slot: Slot, record: Record) {
    table.set(slot, record);
    monitor.index.update(slot, table.get(slot));
    IS_WATCHING.store(table.watched > 0, Relaxed);
}

/// Leaves these pending receive buffers poisoned, and no others.
fn poison_receives(table: &mut BufferTable, poison: Poison) {
    for slot in table.watched_slots().into_iter().filter(|slot| slot.access() == Access::Write) {
        let record = table.get_mut(slot).expect("the slot is in use");
        let is_wanted = poison == Poison::All || poison == Poison::Site(record.site);
        if record.flags.contains(Flags::POISONED) != is_wanted {
            record.toggle_poison();
        }
    }
}

pub(crate) struct Watch;

impl BufferWatch for Watch {
    fn add(&self, buffer: PendingBuffer<'_>) {
        let (state, slot, first) = (state(), Slot::new(buffer.request, buffer.access), &buffer.runs[0]);
        let (mut flags, mut frame) = (Flags::empty(), ReturnSlot::default());
        // Another thread may change what a blocking call sends, which the digest then shows.
        let is_exposed = buffer.access == Access::Read && system::scheduler::is_active();
        flags.set(Flags::WATCHED, buffer.is_watched || is_exposed);
        if buffer.is_watched {
            let is_local = state.stack.contains(&first.start) && on_main_thread().is_some();
            if let Some(address) = is_local.then(|| stacks::return_slot_above(first.start)).flatten() {
                // SAFETY: The word is in a live frame.
                frame = ReturnSlot { address, value: unsafe { *(address as *const usize) } };
            }
        }
        state.with_monitor(|monitor, table| {
            if buffer.is_watched && on_main_thread().is_some() {
                state.set_up(monitor);
                let is_large = buffer.runs.len() == 1 && first.len() > HASHED_BYTES_MAX;
                let is_guarded = state.has_keys.load(Relaxed) && !heap::has_had_threads();
                flags.set(
                    Flags::PARTIAL_DIGEST,
                    is_large && is_guarded && heap::tracked().contains(&first.start),
                );
            }
            set(monitor, table, slot, Record::new(slot, &buffer, flags, frame));
            monitor.check_overlaps(table, slot);
            // Only the main thread's accesses are trapped.
            if buffer.is_watched && (heap::has_had_threads() || state.protector().is_none()) {
                monitor.index.note_unprotected(slot);
            }
        });
    }

    fn remove(&self, request: Request, caller: &dyn Fn() -> StackId) {
        let slots = [Access::Read, Access::Write].map(|access| Slot::new(request, access));
        let are_damaged = state().with_monitor(|monitor, table| {
            slots.map(|slot| {
                if let Some(record) =
                    table.get_mut(slot).filter(|record| record.flags.contains(Flags::POISONED))
                {
                    record.toggle_poison();
                }
                let is_damaged = table.get(slot).is_some_and(|record| monitor.is_damaged(record));
                if !is_damaged && table.get(slot).is_some() {
                    set(monitor, table, slot, Record::default());
                }
                is_damaged
            })
        });
        for (slot, _) in slots.into_iter().zip(are_damaged).filter(|&(_, is_damaged)| is_damaged) {
            let at = caller();
            state().with_monitor(|monitor, table| {
                monitor.report_damage(table, slot, at);
                set(monitor, table, slot, Record::default());
            });
        }
    }

    fn forget_all(&self) {
        state().with_monitor(|monitor, table| {
            poison_receives(table, Poison::Nothing);
            *table = BufferTable::EMPTY;
            monitor.index.follow(table);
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
            if let Some(protector) = state.protector() {
                protector.is_active.set(false);
                protector.open(None);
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
        if let Some(poison) = LAUNCH.poison {
            return state.with_monitor(|_, table| poison_receives(table, poison));
        }
        LEFT_WATCHING.store(true, Relaxed);
        stacks::untracked(|| {
            let (Some(protector), has_keys) = (state.protector(), state.has_keys.load(Relaxed)) else {
                return;
            };
            // Without keys, pages would be closed to every thread's system calls.
            if has_keys || !heap::has_had_threads() {
                let monitor = state.monitor.lock().unwrap_or_else(PoisonError::into_inner);
                State::work(monitor, |monitor, table| monitor.index.prepare(table, protector, has_keys));
                protector.is_active.set(true);
                protector.close(None);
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
    let is_pending = state().with_monitor(|monitor, table| !monitor.forbidding(table, &touch).is_empty());
    if is_pending {
        let at = stacks::Unwinder.of_caller("");
        state().with_monitor(|monitor, table| monitor.check_free(table, touch.bytes, || at));
    }
    is_pending
}

/// Handles a `SIGSEGV` or a `SIGTRAP` if the watch caused it.
pub(crate) fn on_signal(info: &libc::siginfo_t, context: &mut ucontext_t) -> bool {
    let guard = own_protector();
    // SAFETY: Both signals come with an address.
    let address = unsafe { info.si_addr() } as usize;
    match (info.si_signo, info.si_code, guard) {
        (libc::SIGTRAP, libc::TRAP_TRACE, Some((_, protector))) => {
            processor::set_single_step(context, false);
            if protector.is_active.get() {
                protector.close(Some(context));
            }
        }
        (libc::SIGSEGV, SEGV_PKUERR, Some((state, protector)))
            if state.has_keys.load(Relaxed) && protector.is_closed_in(context) =>
        {
            on_fault(state, protector, context, address);
        }
        // A signal handler, or a thread that started before the agent was loaded.
        (libc::SIGSEGV, SEGV_PKUERR, _) if STATE.get().is_some_and(|state| state.has_keys.load(Relaxed)) => {
            if let Some(state) = on_main_thread() {
                state.try_with_monitor(|_, table| table.complete_digests());
            }
            return std::mem::take(processor::rights_in(context)) != 0;
        }
        (libc::SIGSEGV, SEGV_ACCERR, Some((state, protector))) if protector.has_closed(address) => {
            on_fault(state, protector, context, address);
        }
        _ => return false,
    }
    true
}

fn on_fault(state: &State, protector: &Protector, context: &mut ucontext_t, address: usize) {
    protector.open(Some(context));
    let instruction = Instruction::decode(context);
    let needs_no_step = state.try_with_monitor(|monitor, table| {
        let is_mended = monitor.on_fault(table, protector, context, &instruction, address);
        monitor.index.plan(protector);
        is_mended
    });
    if needs_no_step == Some(true) || instruction.perform(context) {
        protector.close(Some(context));
    } else {
        processor::set_single_step(context, true);
    }
}

/// Runs the agent's own system calls, which may be given closed pages, with the pages open. They are closed now.
pub(crate) fn lifted<T>(work: impl FnOnce() -> T) -> T {
    let Some((state, protector)) = own_protector() else { return work() };
    // A signal handler is on a stack of the agent's already, and has rights of its own.
    let is_on_programs_stack = state.stack.contains(&std::ptr::from_ref(std::hint::black_box(&state)).addr());
    let run = || {
        let rights = processor::has_keys().then(processor::rights);
        protector.open(None);
        let result = work();
        protector.close(None);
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

/// Opens the pages for a system call that has been trapped. Says whether the call has been seen to.
pub(crate) fn on_system_call(number: libc::c_long, arguments: [i64; 6], context: &mut ucontext_t) -> bool {
    let Some((state, protector)) = own_protector() else { return false };
    if !protector.is_active.get() {
        return false;
    }
    if number == libc::SYS_rt_sigreturn {
        // The code that the program's handler returns to expects the pages as they are.
        context.uc_mcontext.gregs[libc::REG_RIP as usize] = system::signal_return().start as i64;
        return true;
    }
    protector.open(Some(context));
    let bytes = |start: i64, len: i64| start as usize..(start as usize).saturating_add(len as usize);
    let can_step = can_step_over(number, arguments);
    state.try_with_monitor(|monitor, table| match (number, arguments) {
        // The pages stay open until the next MPI call.
        _ if !can_step => {
            table.complete_digests();
            table.watched_slots().into_iter().for_each(|slot| monitor.index.note_unprotected(slot));
        }
        (
            libc::SYS_read | libc::SYS_pread64 | libc::SYS_write | libc::SYS_pwrite64,
            [_, start, len @ (1..), ..],
        ) => {
            let touch = Touch {
                bytes: bytes(start, len),
                writes: matches!(number, libc::SYS_read | libc::SYS_pread64),
            };
            monitor.check_access(table, &touch, context, |_| Intent::Certain);
        }
        (libc::SYS_readv | libc::SYS_writev, [_, parts @ (1..), count @ (1..=PARTS_MAX), ..]) => {
            // SAFETY: The program passes so many parts.
            for part in unsafe { std::slice::from_raw_parts(parts as *const libc::iovec, count as usize) } {
                let bytes = bytes(part.iov_base as i64, part.iov_len as i64);
                if !bytes.is_empty() {
                    let touch = Touch { bytes, writes: number == libc::SYS_readv };
                    monitor.check_access(table, &touch, context, |_| Intent::Certain);
                }
            }
        }
        (libc::SYS_munmap, [start, len @ (1..), ..]) => {
            monitor.check_free(table, bytes(start, len), || stacks::of_interrupted(context));
            monitor.index.plan(protector);
        }
        _ => table.complete_digests(),
    });
    protector.is_active.set(can_step);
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
