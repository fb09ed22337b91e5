//! Saves, compares and restores the rank's memory.
//!
//! An *epoch* begins with a snapshot. While it lasts, `memory` follows which pages are written, and `processor` traps the
//! main thread's system calls. One that could change anything but memory ends the epoch, since no snapshot would undo
//! it; `backup` can first fork a process in which the epoch goes on, and `deferred_writes` puts off writes to files.
//! Outside an epoch the program runs untouched.

mod backup;
mod copies;
mod deferred_writes;
mod memory;
mod processor;

use crate::channel::{self, Channel, this_thread};
use crate::{LAUNCH, heap, system, watch};
use memory::{Memory, Snapshot};
use rendez_control::agent::StackId;
use rendez_control::{Command, Pause, Query};
use std::cell::UnsafeCell;
use std::ops::Range;
use std::os::fd::{BorrowedFd, RawFd};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, Ordering::Relaxed};

const AGENT_STACK_BYTES: usize = 256 << 10;

static STATE: AtomicPtr<State> = AtomicPtr::new(std::ptr::null_mut());

/// All that this module keeps, in untracked memory.
struct State {
    /// While it is 1, the kernel turns the main thread's system calls into signals.
    trapping: AtomicU8,
    in_epoch: AtomicBool,
    /// Whether the watch on buffers has closed some pages, and so needs system calls trapped too.
    is_watching: AtomicBool,
    main_thread: usize,
    /// The stack on which the rank pauses, so that its own can be replaced.
    stack: Box<[std::mem::MaybeUninit<u128>]>,
    mailboxes: [Range<usize>; 2],
    /// No other thread runs during an epoch, and nothing that uses this writes to tracked memory that could fault.
    epochs: UnsafeCell<Epochs>,
}

#[derive(Default)]
struct Epochs {
    current: Option<Epoch>,
    /// The epoch that the process's backup is in.
    backup: Option<u64>,
    keeps_backup: bool,
}

struct Epoch {
    number: u64,
    memory: Memory,
    snapshots: hashbrown::HashMap<u32, Snapshot, foldhash::fast::FixedState>,
    next_snapshot: u32,
    /// The descriptors whose writes are deferred. None is opened or closed during an epoch.
    deferring: Vec<RawFd>,
}

fn borrow(descriptor: RawFd) -> BorrowedFd<'static> {
    // SAFETY: It is only given to calls that fail if it is not open.
    unsafe { BorrowedFd::borrow_raw(descriptor) }
}

impl State {
    fn resume_trapping(&self) {
        self.trapping.store((self.in_epoch.load(Relaxed) || self.is_watching.load(Relaxed)).into(), Relaxed);
    }
}

fn state() -> Option<&'static State> {
    // SAFETY: It is null, or was leaked by `install`.
    unsafe { STATE.load(Relaxed).as_ref() }
}

fn with_epochs<T>(work: impl FnOnce(&mut Epochs) -> T) -> Option<T> {
    // SAFETY: See the field.
    state().map(|state| untrapped(|| work(unsafe { &mut *state.epochs.get() })))
}

fn with_memory<T>(work: impl FnOnce(&mut Memory) -> T) -> Option<T> {
    state().filter(|state| state.in_epoch.load(Relaxed))?;
    with_epochs(|epochs| epochs.current.as_mut().map(|epoch| work(&mut epoch.memory)))?
}

/// Prepares for pauses. The mailboxes are no part of the rank's state.
pub(crate) fn install(mailboxes: [Range<usize>; 2]) {
    let stack = Box::new_uninit_slice(AGENT_STACK_BYTES / size_of::<u128>());
    let state = State {
        trapping: 0.into(),
        in_epoch: false.into(),
        is_watching: false.into(),
        main_thread: this_thread(),
        stack,
        mailboxes,
        epochs: Default::default(),
    };
    STATE.store(Box::into_raw(Box::new(state)), Relaxed);
}

/// Runs code whose system calls are the agent's own, and leave the snapshots valid.
pub(crate) fn untrapped<T>(work: impl FnOnce() -> T) -> T {
    let Some(state) =
        state().filter(|state| state.trapping.load(Relaxed) == 1 && state.main_thread == this_thread())
    else {
        return work();
    };
    let work = || {
        state.trapping.store(0, Relaxed);
        let result = work();
        state.resume_trapping();
        result
    };
    if state.is_watching.load(Relaxed) { watch::lifted(work) } else { work() }
}

/// Readies the main thread for [`trap_for_watch`]. False if the kernel cannot trap system calls.
pub(crate) fn can_trap() -> bool {
    state().is_some_and(|state| untrapped(|| processor::start_trapping(&state.trapping)))
}

/// Whether the main thread's system calls are trapped for the watch's sake.
pub(crate) fn trap_for_watch(is_watching: bool) {
    if let Some(state) = state() {
        state.is_watching.store(is_watching, Relaxed);
        state.resume_trapping();
    }
}

/// Must be called before tracked memory is changed other than by a store, as by `madvise`.
pub(crate) fn will_change(addresses: Range<usize>) {
    if with_memory(|memory| memory.open(addresses)) == Some(Err(memory::Refused)) {
        end_epoch();
    }
}

/// Handles a fault if it is the first write to protected memory.
pub(crate) fn on_fault(address: usize) -> bool {
    with_memory(|memory| memory.open(address..address + 1)).is_some_and(|opened| {
        opened.unwrap_or_else(|memory::Refused| {
            end_epoch();
            true
        })
    })
}

fn end_epoch() {
    let Some(state) = state() else { return };
    state.in_epoch.store(false, Relaxed);
    state.resume_trapping();
    if with_epochs(|epochs| epochs.current.take().is_some()) == Some(true) {
        untrapped(deferred_writes::flush);
    }
}

/// Puts off a write to a file until the epoch ends, if the rank could not tell.
fn defer_write(descriptor: RawFd, start: i64, len: i64) -> bool {
    let may_defer = with_epochs(|epochs| {
        let epoch = epochs.current.as_mut()?;
        if !epoch.deferring.contains(&descriptor) {
            deferred_writes::begin(descriptor, &epoch.memory.mapped_files)
                .then(|| epoch.deferring.push(descriptor))?;
        }
        Some(())
    });
    // SAFETY: The program gives these bytes to `write`.
    let bytes = || unsafe { std::slice::from_raw_parts(start as *const u8, len as usize) };
    may_defer.flatten().is_some() && untrapped(|| deferred_writes::push(descriptor, bytes()))
}

/// Handles a `SIGSYS` if it is a trapped system call.
pub(crate) fn on_system_call(info: &libc::siginfo_t, context: &mut libc::ucontext_t) -> bool {
    let Some((number, arguments)) = processor::trapped_call(info, context) else { return false };
    if watch::on_system_call(number, arguments, context) {
        return true;
    }
    let wakes = |operation: i64| operation as i32 == libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
    match (number, arguments) {
        (libc::SYS_exit_group, [status, ..]) => {
            channel::finish(&Query::Exit(status as i32 & 0xff), StackId::default())
        }
        (libc::SYS_sched_yield, _) => processor::set_result(context, 0),
        (libc::SYS_futex, [_, operation, ..])
            if wakes(operation) && untrapped(system::is_single_threaded) =>
        {
            processor::set_result(context, 0);
        }
        (libc::SYS_write | libc::SYS_writev, [descriptor @ (1 | 2), ..])
            if untrapped(|| backup::is_output(descriptor as i32)) =>
        {
            untrapped(|| processor::perform(context, number, arguments));
        }
        (libc::SYS_write, [descriptor @ 0..=0xffff, start @ (1..), len @ (1..), ..])
            if LAUNCH.defers_writes && defer_write(descriptor as RawFd, start, len) =>
        {
            processor::set_result(context, len);
        }
        // Not `getpid` or `gettid`: a signal sent to the result could reach the backup.
        (libc::SYS_getuid | libc::SYS_geteuid, _) => {
            untrapped(|| processor::perform(context, number, arguments));
        }
        _ => {
            fork_backup();
            end_epoch();
            processor::repeat_call(context);
        }
    }
    true
}

/// Leaves a process in the current epoch, if the checker wants one. This returns in the process that goes on.
fn fork_backup() {
    let forked = with_epochs(|epochs| {
        let wanted = epochs.keeps_backup && epochs.backup.is_none();
        let epoch = epochs.current.as_ref().filter(|epoch| wanted && !epoch.snapshots.is_empty())?.number;
        let side = backup::fork()?;
        // A child does not inherit the trap.
        can_trap();
        epochs.backup = matches!(side, backup::Side::Child).then_some(epoch);
        Some(side)
    });
    if let Some(Some(backup::Side::Backup { status })) = forked {
        channel::take_over(status);
    }
}

/// Pauses the rank.
pub(crate) fn on_agent_stack(channel: &mut Channel) {
    switch(channel, None);
}

/// Pauses a backup, whose child has ended with this status.
pub(crate) fn take_over_on_agent_stack(channel: &mut Channel, status: i32) {
    switch(channel, Some(status));
}

struct Turn<'a> {
    channel: &'a mut Channel,
    ended: Option<i32>,
}

/// Takes the program's stack pointer, and returns the one to go on with.
extern "C" fn serve(stack: usize, turn: &mut Turn<'_>) -> usize {
    // The turn lies on the program's stack, which a restore replaces.
    let (ended, channel) = (turn.ended, &mut *turn.channel);
    let state = state().expect("only a rank that has joined pauses");
    state.trapping.store(0, Relaxed);
    let stack = channel.serve(stack, ended);
    state.resume_trapping();
    stack
}

fn switch(channel: &mut Channel, ended: Option<i32>) {
    let (state, turn) = (state().expect("only a rank that has joined pauses"), &mut Turn { channel, ended });
    // A rank also pauses outside MPI calls, as when it reads a simulated clock or dies.
    watch::enter();
    if LAUNCH.debugged {
        // A debugger can follow the stack only if it is the program's own.
        serve(0, turn);
    } else {
        // SAFETY: The stack is aligned, and only the holder of the channel uses it.
        unsafe { processor::switch(state.stack.as_ptr_range().end.cast_mut().cast(), turn) }
    }
    watch::leave();
}

impl Epoch {
    fn begin(number: u64, state: &State) -> Option<Epoch> {
        let [first, second] = state.mailboxes.clone();
        let memory = processor::start_trapping(&state.trapping)
            .then(|| Memory::protect(&[first, second, heap::untracked()]))
            .flatten()?;
        state.in_epoch.store(true, Relaxed);
        Some(Epoch { number, memory, snapshots: Default::default(), next_snapshot: 0, deferring: Vec::new() })
    }
}

/// The state of the paused process. `capture` asks for a snapshot: it has the program's stack pointer, and the number
/// for an epoch that begins.
pub(crate) fn describe(capture: Option<(usize, u64)>) -> Pause {
    let state = state().expect("only a rank that has joined pauses");
    let capture = capture
        .filter(|_| !LAUNCH.debugged && !system::scheduler::is_active())
        .filter(|_| state.in_epoch.load(Relaxed) || system::await_idle_threads());
    let describe = |epochs: &mut Epochs| {
        let mut pause = Pause { backup: epochs.backup, ..Pause::default() };
        if let Some((stack, number)) = capture {
            epochs.current = epochs.current.take().or_else(|| Epoch::begin(number, state));
            if let Some(epoch) = &mut epochs.current
                && let Some(snapshot) = epoch.memory.capture(stack)
            {
                epoch.next_snapshot += 1;
                (pause.digest, pause.snapshot) = (Some(snapshot.digest), Some(epoch.next_snapshot));
                pause.is_full = epoch.memory.saved_bytes() > LAUNCH.snapshot_bytes_max;
                epoch.snapshots.insert(epoch.next_snapshot, snapshot);
            }
        }
        Pause { epoch: epochs.current.as_ref().map(|epoch| epoch.number), ..pause }
    };
    with_epochs(describe).unwrap_or_default()
}

/// Forgets snapshots of the current epoch.
pub(crate) fn release(numbers: &[u32]) {
    with_epochs(|epochs| {
        if let Some(epoch) = &mut epochs.current {
            numbers.iter().for_each(|number| drop(epoch.snapshots.remove(number)));
        }
    });
}

/// Lets the program go on, from a snapshot if one is named, whose stack pointer this returns.
pub(crate) fn resume(from: Option<u32>, command: &Command) -> Option<usize> {
    let stack = with_epochs(|epochs| {
        epochs.keeps_backup = command.keeps_backup;
        let Epoch { memory, snapshots, .. } = epochs.current.as_mut()?;
        let stack = from.map(|number| memory.restore(&snapshots[&number]));
        memory.program_runs();
        crate::stacks::forget_call();
        stack
    });
    if command.ends_epoch {
        end_epoch();
    }
    stack.flatten()
}
