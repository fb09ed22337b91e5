//! Takes the turn from a thread that would keep it for ever.
//!
//! One of the threads without the turn looks at the one with it from time to time. If that is blocked in the kernel, as in
//! a join, a barrier or OpenMP's library, it is sent a signal, whose handler ends its turn. A thread that is running gets
//! the signal too, and loses the turn if its registers keep repeating, as in a loop that waits for a flag. Either happens
//! at a point that only the program decides, however long it takes to notice.

use super::super::readings::to_ns;
use super::super::signals::WAKE;
use super::super::{process, real, threads};
use super::{Wait, current, scheduler, suspend, switch};
use libc::{REG_R10, REG_RAX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP, siginfo_t, ucontext_t};
use rendez_control::ThreadId;
use rendez_control::tasks::BlockingCall;
use rustix::fs::{Mode, OFlags};
use std::cell::Cell;
use std::io::Write;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;
use twox_hash::XxHash3_64;

/// The watcher looks again after a share of the time that the turn has lasted, within these bounds.
const LOOK_AFTER: [Duration; 2] = [Duration::from_micros(100), Duration::from_millis(5)];
const LOOK_AFTER_SHARE: u32 = 4;

/// A running thread is sampled once its turn has lasted so long, and a sample counts if it has computed so much since the last.
const SAMPLE_AFTER: Duration = Duration::from_millis(2);
const SAMPLE_EVERY: Duration = Duration::from_micros(50);

/// A thread spins if so many of its latest samples equal the new one. Each has so much of its stack.
const SAMPLES_KEPT: usize = 16;
const SAMPLES_EQUAL: usize = 3;
const STACK_BYTES_SAMPLED: usize = 256;

/// What is assumed of a timeout that cannot be read.
const UNKNOWN_TIMEOUT_NS: u64 = 1_000_000;

const SYSCALL: [u8; 2] = [0x0f, 0x05];

// The values of `PENDING` that are no system call's number.
const NOTHING: i64 = -1;
const SAMPLE: i64 = -2;

/// What the signal that is on its way is for.
static PENDING: AtomicI64 = AtomicI64::new(NOTHING);

#[derive(Clone, Copy)]
struct Samples {
    turn: u64,
    computed: Duration,
    hashes: [u64; SAMPLES_KEPT],
}

thread_local! {
    static SAMPLES: Cell<Option<Samples>> = const { Cell::new(None) };
    /// How many MPI calls this thread is in. The library must not lose the turn at an arbitrary point.
    static CALLS: Cell<i32> = const { Cell::new(0) };
    /// The virtual time that is left of the timed wait that this thread is in.
    static TIMEOUT_NS: Cell<Option<u64>> = const { Cell::new(None) };
}

/// This thread enters an MPI call, or leaves one.
#[inline]
pub(in crate::system) fn count_calls(change: i32) {
    if crate::LAUNCH.schedules_threads {
        CALLS.set(CALLS.get() + change);
    }
}

/// Makes a wait of the C library's, which is to time out after so many virtual nanoseconds.
pub(in crate::system) fn with_timeout<T>(ns: u64, wait: impl FnOnce() -> T) -> T {
    TIMEOUT_NS.set(Some(ns));
    let result = wait();
    TIMEOUT_NS.set(None);
    result
}

/// What a waiting thread knows of the turn that it watches.
#[derive(Default)]
pub(super) struct Watch {
    turn: u64,
    since: Duration,
}

fn send(task: i32, signal: i32) -> bool {
    real::tgkill(real::current_pid(), task, signal) == 0
}

/// The text of a thread's `syscall` file.
fn read_state(task: i32, text: &mut [u8]) -> Option<&str> {
    let mut path = [0; 64];
    write!(&mut path[..], "/proc/self/task/{task}/syscall").ok()?;
    let path = std::ffi::CStr::from_bytes_until_nul(&path).ok()?;
    let len =
        rustix::io::read(rustix::fs::open(path, OFlags::CLOEXEC, Mode::empty()).ok()?, &mut *text).ok()?;
    str::from_utf8(&text[..len]).ok()
}

impl Watch {
    /// Looks at the thread with the turn, if that is this thread's job. The result is when to look again.
    pub fn look(&mut self, own: ThreadId) -> Option<Duration> {
        let mut state = scheduler();
        state.watcher.filter(|&watcher| watcher == own)?;
        let now = real::time(libc::CLOCK_MONOTONIC);
        let is_new = std::mem::replace(&mut self.turn, state.turn + 1) != state.turn + 1;
        self.since = if is_new { now } else { self.since };
        let lasted = now - self.since;
        let later = Some((lasted / LOOK_AFTER_SHARE).clamp(LOOK_AFTER[0], LOOK_AFTER[1]));
        let Some(running) = state.running.filter(|&running| running != own) else { return later };
        let signals = state.thread(running).signals.clone();
        let task = signals.task.load(Relaxed);
        if signals.is_ending.load(Relaxed) && !send(task, 0) {
            PENDING.store(NOTHING, Relaxed);
            state.threads.retain(|thread| thread.id != running);
            let turn = state.end_turn(running);
            drop(state);
            switch(turn, own);
            return later;
        }
        drop(state);
        if is_new || task == 0 || PENDING.load(Relaxed) != NOTHING {
            return later;
        }
        // A child may end a wait on a descriptor at any time, and the thread must then not have lost its turn.
        let blocks = |call: BlockingCall| {
            call.number == libc::SYS_futex || (threads::waits_for_ever(call) && !process::has_running_child())
        };
        let purpose = match read_state(task, &mut [0; 256]) {
            Some("running\n") if lasted >= SAMPLE_AFTER => Some(SAMPLE),
            text => text.and_then(BlockingCall::parse).filter(|&call| blocks(call)).map(|call| call.number),
        };
        if let Some(purpose) = purpose {
            PENDING.store(purpose, Relaxed);
            if !send(task, WAKE) {
                PENDING.store(NOTHING, Relaxed);
            }
        }
        later
    }
}

/// Whether the thread's registers and the top of its stack have been as they are now, again and again.
fn spins(turn: u64, context: &ucontext_t) -> bool {
    let (registers, computed) = (&context.uc_mcontext, real::time(libc::CLOCK_THREAD_CPUTIME_ID));
    let fresh = Samples { turn, computed: Duration::ZERO, hashes: [0; SAMPLES_KEPT] };
    let mut samples = SAMPLES.get().filter(|samples| samples.turn == turn).unwrap_or(fresh);
    if computed < samples.computed + SAMPLE_EVERY {
        return false;
    }
    // A function that calls no other keeps its variables below the stack pointer.
    let stack = registers.gregs[REG_RSP as usize] as usize - STACK_BYTES_SAMPLED / 2;
    // SAFETY: The kernel has saved the registers there, and a thread's stack begins with frames of the C library's.
    let parts = unsafe {
        [
            std::slice::from_raw_parts(registers.gregs.as_ptr().cast::<u8>(), 8 * (REG_RIP as usize + 1)),
            std::slice::from_raw_parts(
                (*registers.fpregs)._xmm.as_ptr().cast(),
                size_of_val(&(*registers.fpregs)._xmm),
            ),
            std::slice::from_raw_parts(stack as *const u8, STACK_BYTES_SAMPLED),
        ]
    };
    let hash = parts.into_iter().fold(0, XxHash3_64::oneshot_with_seed);
    let spins = samples.hashes.iter().filter(|&&earlier| earlier == hash).count() >= SAMPLES_EQUAL;
    samples.hashes.rotate_right(1);
    (samples.hashes[0], samples.computed) = (hash, computed);
    SAMPLES.set(Some(samples));
    spins
}

/// Whether the signal has interrupted this system call. If so, the thread makes the call again when the handler returns.
fn restart(number: i64, context: &mut ucontext_t) -> bool {
    let registers = &mut context.uc_mcontext.gregs;
    let (address, result) = (registers[REG_RIP as usize], registers[REG_RAX as usize]);
    // SAFETY: The bytes are the thread's own code, in which it has come to or passed an instruction of at least their length.
    let is_call = |address: i64| unsafe { *(address as *const [u8; 2]) } == SYSCALL;
    let has_failed = result == -i64::from(libc::EINTR) && is_call(address - 2);
    if has_failed {
        (registers[REG_RIP as usize], registers[REG_RAX as usize]) = (address - 2, number);
    }
    has_failed || (result == number && is_call(address))
}

/// Ends the turn of a thread that is about to wait on a futex.
fn wait_on_futex(id: ThreadId, context: &mut ucontext_t) {
    let registers = &mut context.uc_mcontext.gregs;
    let [address, operation, value, timeout] =
        [REG_RDI, REG_RSI, REG_RDX, REG_R10].map(|name| registers[name as usize]);
    let timeout_ns = match (operation as i32 & libc::FUTEX_CMD_MASK, timeout) {
        (libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET, 0) => None,
        // SAFETY: The program has given it to the kernel.
        (libc::FUTEX_WAIT, _) => to_ns(unsafe { &*(timeout as *const libc::timespec) }),
        (libc::FUTEX_WAIT_BITSET, _) => TIMEOUT_NS.get().or(Some(UNKNOWN_TIMEOUT_NS)),
        (libc::FUTEX_LOCK_PI | libc::FUTEX_LOCK_PI2 | libc::FUTEX_WAIT_REQUEUE_PI, _) => {
            return retry_later(id);
        }
        // The signal has come late, as the thread was about to make a call that does not wait.
        _ => return,
    };
    let wait = Wait::Futex { address: address as usize, value: value as u32 };
    if !wait.is_over() && !suspend(id, wait, timeout_ns) && timeout_ns.is_some() {
        registers[REG_RIP as usize] += 2;
        registers[REG_RAX as usize] = -i64::from(libc::ETIMEDOUT);
    }
}

/// Ends the turn of a thread that only another can get out of its loop or its system call.
fn retry_later(id: ThreadId) {
    let mut state = scheduler();
    state.has_persisted = state.persistence.take().is_some_and(|it| it.runnable == state.runnable());
    drop(state);
    suspend(id, Wait::Time, Some(0));
}

/// Handles the watcher's signal, if this is one.
pub(in crate::system) fn on_signal(info: &siginfo_t, context: &mut ucontext_t) -> bool {
    // SAFETY: A signal from `tgkill` has a sender.
    let sender = (info.si_code == libc::SI_TKILL).then(|| unsafe { info.si_pid() });
    if !crate::LAUNCH.schedules_threads || sender != Some(real::current_pid()) {
        return false;
    }
    let purpose = PENDING.swap(NOTHING, Relaxed);
    let is_blocked = purpose >= 0 && restart(purpose, context);
    // The thread may have gone on since it was looked at, and may now be in the scheduler or have lost its turn.
    let Some(id) = current().filter(|_| !super::IS_IN_SCHEDULER.get()) else { return true };
    match purpose {
        libc::SYS_futex if is_blocked => wait_on_futex(id, context),
        SAMPLE if CALLS.get() == 0 => {
            let turn = scheduler().turn;
            if spins(turn, context) {
                retry_later(id);
            }
        }
        _ if is_blocked => retry_later(id),
        _ => {}
    }
    true
}
