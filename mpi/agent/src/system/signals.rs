//! The agent's signal handlers, and the program's behind them.
//!
//! The agent owns the signals by which the kernel reports a fault. The program can neither replace their handlers nor
//! block those that the agent works with: what it asks for is recorded, and the agent's handler passes on to it whatever
//! is not the agent's own.

use super::{counter, errno, fail, real, scheduler, timers};
use crate::{LAUNCH, channel, snapshot, stacks, watch};
use libc::{SIG_DFL, SIG_IGN, c_char, c_int, c_uint, sighandler_t, siginfo_t, sigset_t, stack_t, ucontext_t};
use rendez_control::agent::{StackId, Stacks};
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering::Relaxed};

/// The last real-time signal, by which the kernel wakes a rank that waits for a virtual timer, and the scheduler
/// takes the turn from a thread.
pub(super) const WAKE: c_int = 64;

const OWNED: [c_int; 8] = [
    libc::SIGSEGV,
    libc::SIGTRAP,
    libc::SIGSYS,
    WAKE,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGABRT,
];
const NEVER_BLOCKED: [c_int; 4] = [libc::SIGSEGV, libc::SIGTRAP, libc::SIGSYS, WAKE];

const SEGV_ACCERR: c_int = 2;
const STACK_BYTES: usize = 1 << 20;

/// The stack on which a thread's handlers run. A `Box` of it is untracked.
pub(super) type HandlerStack = MaybeUninit<[u128; STACK_BYTES / size_of::<u128>()]>;

/// What the program has asked for an owned signal.
struct Disposition {
    handler: AtomicUsize,
    flags: AtomicI32,
}

static DISPOSITIONS: [Disposition; OWNED.len()] =
    [const { Disposition { handler: AtomicUsize::new(SIG_DFL), flags: AtomicI32::new(0) } }; OWNED.len()];

static IS_INSTALLED: AtomicBool = AtomicBool::new(false);

const NO_STACK: stack_t = stack_t { ss_sp: std::ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };

thread_local! {
    /// The alternate stack that the program believes this thread to have. `None` if the agent has given it none.
    static PROGRAMS_STACK: Cell<Option<stack_t>> = const { Cell::new(None) };
    /// What the signal interrupted whose handler, the program's, was entered last and has not returned.
    static INTERRUPTED: Cell<*const ucontext_t> = const { Cell::new(std::ptr::null()) };
}

fn disposition(signal: c_int) -> Option<&'static Disposition> {
    let index = OWNED.iter().position(|&owned| owned == signal)?;
    IS_INSTALLED.load(Relaxed).then_some(&DISPOSITIONS[index])
}

fn new_action(handler: sighandler_t, flags: c_int) -> libc::sigaction {
    // SAFETY: All zeroes is a valid `sigaction`, with an empty mask.
    libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..unsafe { std::mem::zeroed() } }
}

pub(super) fn no_signals() -> sigset_t {
    new_action(SIG_DFL, 0).sa_mask
}

pub(super) fn contains(set: &sigset_t, signal: c_int) -> bool {
    // SAFETY: It only reads the set.
    unsafe { libc::sigismember(set, signal) == 1 }
}

/// A mask without the signals that the agent needs.
pub(super) fn permitted(mut mask: sigset_t) -> sigset_t {
    if IS_INSTALLED.load(Relaxed) {
        for signal in NEVER_BLOCKED {
            // SAFETY: It only changes the set.
            unsafe { libc::sigdelset(&mut mask, signal) };
        }
    }
    mask
}

fn blocked() -> sigset_t {
    let mut mask = no_signals();
    snapshot::untrapped(|| real::pthread_sigmask(libc::SIG_BLOCK, None, Some(&mut mask)));
    mask
}

/// Takes the owned signals over, unless that has been done. Handlers that were set earlier become the program's.
pub(super) fn install() {
    if IS_INSTALLED.swap(true, Relaxed) {
        return;
    }
    use_stack(Box::leak(Box::new_uninit()));
    for (signal, disposition) in OWNED.into_iter().zip(&DISPOSITIONS) {
        let mut old = new_action(SIG_DFL, 0);
        real::sigaction(signal, None, Some(&mut old));
        disposition.handler.store(old.sa_sigaction, Relaxed);
        disposition.flags.store(old.sa_flags, Relaxed);
        catch(signal, true);
    }
    real::pthread_sigmask(libc::SIG_SETMASK, Some(&permitted(blocked())), None);
}

/// Has this thread's handlers run on a stack, which must last until [`leave_stack`].
pub(super) fn use_stack(stack: *mut HandlerStack) {
    let mut old = NO_STACK;
    real::sigaltstack(
        Some(&stack_t { ss_sp: stack.cast(), ss_flags: 0, ss_size: STACK_BYTES }),
        Some(&mut old),
    );
    PROGRAMS_STACK.set(Some(old));
}

/// Gives the thread the alternate stack that it believes it has. A sanitizer unmaps that one when the thread ends.
pub(super) fn leave_stack() {
    real::sigaltstack(PROGRAMS_STACK.take().as_ref(), None);
}

/// Sets the agent's handler. `restarts` says whether a system call that the signal interrupts goes on.
pub(super) fn catch(signal: c_int, restarts: bool) {
    // The handler may never return, if the rank goes on from a snapshot. So it must leave the mask alone.
    let flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER;
    let handler = handle as extern "C-unwind" fn(_, _, _) as sighandler_t;
    set_handler(signal, handler, flags | if restarts { libc::SA_RESTART } else { 0 });
}

/// Unwinders know a signal's frame by exactly the bytes after the `nop`, which keeps them from using the tables of
/// the function before.
#[unsafe(naked)]
unsafe extern "C" fn restorer() {
    std::arch::naked_asm!("nop", "mov rax, {}", "syscall", "ud2", const libc::SYS_rt_sigreturn)
}

/// The code through which the agent's signal handlers return, whose system call is never trapped.
pub(crate) fn signal_return() -> Range<usize> {
    let start = restorer as unsafe extern "C" fn() as usize;
    start + 1..start + 12
}

fn set_handler(signal: c_int, handler: sighandler_t, flags: c_int) {
    const SA_RESTORER: u64 = 0x0400_0000;
    // The kernel's own layout: the C library would put its own restorer in.
    let action = [handler as u64, flags as u64 | SA_RESTORER, signal_return().start as u64, 0];
    // SAFETY: The action is only read, during the call.
    unsafe { real::syscall(libc::SYS_rt_sigaction, signal.into(), action.as_ptr() as i64, 0, 8, 0, 0) };
}

/// Writes no tracked memory before the snapshots have seen the fault, since that memory may be what is protected.
extern "C-unwind" fn handle(signal: c_int, info: &mut siginfo_t, context: &mut ucontext_t) {
    watch::open_in_handler();
    let interrupted_errno = errno();
    let is_the_agents = match signal {
        libc::SIGSEGV => {
            // SAFETY: A fault has an address.
            (info.si_code == SEGV_ACCERR && snapshot::on_fault(unsafe { info.si_addr() }.addr()))
                || watch::on_signal(info, context)
                || counter::on_fault(info, context)
        }
        libc::SIGTRAP => watch::on_signal(info, context),
        libc::SIGSYS => {
            let was_trapped = snapshot::on_system_call(info, context);
            // This may now be a fork, which has inherited no real timer.
            timers::keep_wake_up();
            was_trapped
        }
        WAKE => timers::on_wake_up(info) || scheduler::watcher::on_signal(info, context),
        _ => false,
    };
    if errno() != interrupted_errno {
        fail(interrupted_errno);
    }
    if !is_the_agents {
        pass_on(signal, info, context);
    }
}

/// Does with a signal what the kernel would have done without the agent.
fn pass_on(signal: c_int, info: &mut siginfo_t, context: &mut ucontext_t) {
    let disposition = disposition(signal).expect("only owned signals are caught");
    let (handler, flags) = (disposition.handler.load(Relaxed), disposition.flags.load(Relaxed));
    let is_fault = info.si_code > 0;
    // A handler that faults would be entered again and again.
    let stack_left = std::ptr::from_ref(context).addr().wrapping_sub(context.uc_stack.ss_sp.addr());
    let is_looping = stack_left < context.uc_stack.ss_size / 2;
    if handler == SIG_IGN && !is_fault {
        return;
    }
    if handler == SIG_DFL || handler == SIG_IGN || is_looping {
        // SAFETY: A signal that is no fault has a sender.
        if !LAUNCH.debugged && (is_fault || unsafe { info.si_pid() } == real::current_pid()) {
            channel::crash(signal, stacks::of_interrupted(context));
        }
        return snapshot::untrapped(|| {
            real::sigaction(signal, Some(&new_action(SIG_DFL, 0)), None);
            real::raise(signal);
        });
    }
    if flags & libc::SA_RESETHAND != 0 {
        disposition.handler.store(SIG_DFL, Relaxed);
    }
    type Handler = extern "C-unwind" fn(c_int, &mut siginfo_t, &mut ucontext_t);
    let outer = INTERRUPTED.replace(context);
    // SAFETY: The program gave it as a handler. One that takes only the signal ignores the rest, as the kernel assumes.
    unsafe { std::mem::transmute::<sighandler_t, Handler>(handler)(signal, info, context) };
    INTERRUPTED.set(outer);
}

/// Where the program is. Many handlers print a fault and raise its signal again, and then that is where the fault was.
fn place() -> StackId {
    let interrupted = INTERRUPTED.get();
    // A handler that was left by a jump is not in use: this code then runs on another stack, or above its frame.
    match interrupted.addr().wrapping_sub(std::ptr::from_ref(&interrupted).addr()) < STACK_BYTES / 2 {
        // SAFETY: The context lies in a frame that is still in use.
        true => stacks::of_interrupted(unsafe { &*interrupted }),
        false => stacks::Unwinder.of_caller(""),
    }
}

/// What a signal does if it is sent to this thread now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Blocked,
    Ignored,
    Handled { restarts: bool },
    Fatal,
}

pub(super) fn effect(signal: c_int) -> Effect {
    use libc::{SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH};
    let mut action = new_action(SIG_IGN, 0);
    snapshot::untrapped(|| sigaction(signal, None, Some(&mut action)));
    match (action.sa_sigaction, signal) {
        (_, 0) => Effect::Ignored,
        _ if contains(&blocked(), signal) => Effect::Blocked,
        (SIG_IGN, _)
        | (SIG_DFL, SIGCHLD | SIGCONT | SIGURG | SIGWINCH | SIGSTOP | SIGTSTP | SIGTTIN | SIGTTOU) => {
            Effect::Ignored
        }
        (SIG_DFL, _) => Effect::Fatal,
        _ => Effect::Handled { restarts: action.sa_flags & libc::SA_RESTART != 0 },
    }
}

/// The process is about to send itself a signal. If the rank would die of it, the checker is told where, and this does
/// not return.
pub(super) fn crash_if_fatal(signal: c_int) {
    if effect(signal) == Effect::Fatal {
        crash(signal);
    }
}

fn crash(signal: c_int) {
    if IS_INSTALLED.load(Relaxed) && !LAUNCH.debugged {
        channel::crash(signal, place());
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn raise(signal: c_int) -> c_int {
    crash_if_fatal(signal);
    real::raise(signal)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn abort() -> ! {
    // The process dies even if a handler returns.
    if let Some(disposition) = disposition(libc::SIGABRT) {
        if ![SIG_DFL, SIG_IGN].contains(&disposition.handler.load(Relaxed)) {
            real::raise(libc::SIGABRT);
        }
        disposition.handler.store(SIG_DFL, Relaxed);
        crash(libc::SIGABRT);
    }
    real::abort()
}

/// The C library's own would map memory for the message, after which no snapshot could be restored.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn __assert_fail(
    assertion: *const c_char,
    file: *const c_char,
    line: c_uint,
    function: *const c_char,
) -> ! {
    unsafe extern "C" {
        static stderr: *mut libc::FILE;
        static program_invocation_short_name: *const c_char;
    }
    let (function, colon) = if function.is_null() { (c"".as_ptr(), c"") } else { (function, c": ") };
    let format = c"%s: %s:%u: %s%sAssertion `%s' failed.\n".as_ptr();
    // SAFETY: The arguments are the strings and the number that the format names.
    unsafe {
        libc::fprintf(
            stderr,
            format,
            program_invocation_short_name,
            file,
            line,
            function,
            colon.as_ptr(),
            assertion,
        );
        libc::fflush(stderr);
    }
    abort()
}

/// `new` is a pointer, here and below, because the program may pass the same one as `old`.
#[unsafe(export_name = "sigaction")]
unsafe extern "C" fn exchange_action(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: Each is null or valid.
    unsafe { sigaction(signal, new.as_ref().copied(), old.as_mut()) }
}

fn sigaction(signal: c_int, new: Option<libc::sigaction>, old: Option<&mut libc::sigaction>) -> c_int {
    let Some(disposition) = disposition(signal) else {
        // The watch on buffers may have closed the page of the program's stack on which the signal's frame would lie.
        let on_stack = if IS_INSTALLED.load(Relaxed) { libc::SA_ONSTACK } else { 0 };
        let new = new.map(|new| libc::sigaction {
            sa_mask: permitted(new.sa_mask),
            sa_flags: new.sa_flags | on_stack,
            ..new
        });
        let result = real::sigaction(signal, new.as_ref(), old);
        if new.is_some() {
            timers::note_watchdogs();
        }
        return result;
    };
    if let Some(old) = old {
        *old = new_action(disposition.handler.load(Relaxed), disposition.flags.load(Relaxed));
    }
    if let Some(new) = new {
        disposition.handler.store(new.sa_sigaction, Relaxed);
        disposition.flags.store(new.sa_flags, Relaxed);
    }
    0
}

fn exchange_handler(signal: c_int, handler: sighandler_t, flags: c_int) -> sighandler_t {
    let mut old = new_action(libc::SIG_ERR, 0);
    sigaction(signal, Some(new_action(handler, flags)), Some(&mut old));
    old.sa_sigaction
}

#[unsafe(no_mangle)]
extern "C" fn signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    exchange_handler(signal, handler, libc::SA_RESTART)
}

/// What `signal` stands for in a program that is compiled as strict ISO C.
#[unsafe(no_mangle)]
extern "C" fn __sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    exchange_handler(signal, handler, libc::SA_RESETHAND | libc::SA_NODEFER)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int {
    // SAFETY: Each is null or valid.
    let (new, old) = unsafe { (new.as_ref().copied(), old.as_mut()) };
    let Some(current) = PROGRAMS_STACK.get() else { return real::sigaltstack(new.as_ref(), old) };
    if let Some(old) = old {
        *old = current;
    }
    PROGRAMS_STACK.set(new.or(Some(current)));
    0
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn pthread_sigmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: Each is null or valid.
    let (new, old) = unsafe { (new.as_ref().copied(), old.as_mut()) };
    real::pthread_sigmask(how, new.map(permitted).as_ref(), old)
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn sigprocmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: The two take the same arguments.
    match unsafe { pthread_sigmask(how, new, old) } {
        0 => 0,
        error => fail(error),
    }
}
