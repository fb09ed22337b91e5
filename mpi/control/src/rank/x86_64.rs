//! Switching stacks and trapping system calls on x86-64.
//!
//! Linux's syscall user dispatch turns each of the program's system calls into a `SIGSYS`. So the agent knows
//! for certain whether anything has changed outside the program's memory, and can keep it from exiting.

use super::agent::{self, Agent, Channel};
use super::{SLEPT_NS, pause_for_ever, tick};
use crate::frame::WorkerFlags;
use crate::{CallSite, Query};
use libc::{REG_R8, REG_R9, REG_R10, REG_RAX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, SIGSYS, c_long};
use std::arch::{asm, naked_asm};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

const PR_SET_SYSCALL_USER_DISPATCH: i32 = 59;
const SA_RESTORER: u64 = 0x0400_0000;

/// The length of the instruction `syscall`, and more than that of [`return_from_signal`].
const SYSCALL_BYTES: i64 = 2;
const RETURN_BYTES: usize = 16;

/// Takes one turn of the agent.
pub(super) fn on_agent_stack(channel: &mut Channel) {
    let top = Agent::get().expect("only a rank that has joined pauses").stack.get().wrapping_add(1);
    // SAFETY: The stack is aligned, and belongs to the holder of `channel`. `serve` returns this stack pointer, or
    // an earlier one of this function's with all of the memory as it was then.
    unsafe { switch(top.cast(), channel) }
}

/// Pushes every register that a call must keep, runs [`agent::serve`] on another stack, and pops the
/// registers from the stack that it returns. The rest are cleared, so that they do not reach any image.
#[unsafe(naked)]
unsafe extern "C" fn switch(top: *mut u8, channel: &mut Channel) {
    naked_asm!(
        "push rbp; push rbx; push r12; push r13; push r14; push r15",
        "push 0; stmxcsr [rsp]; fnstcw [rsp + 4]",
        "xchg rdi, rsp",
        "call {serve}",
        "mov rsp, rax",
        "ldmxcsr [rsp]; fldcw [rsp + 4]; pop rax",
        "pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp",
        "xor ecx, ecx; xor edx, edx; xor esi, esi; xor edi, edi",
        "xor r8d, r8d; xor r9d, r9d; xor r10d, r10d; xor r11d, r11d",
        "ret",
        serve = sym agent::serve,
    )
}

/// The one place from which a system call is never trapped.
#[unsafe(naked)]
unsafe extern "C" fn return_from_signal() {
    naked_asm!("mov eax, {number}", "syscall", "ud2", ".fill 8, 1, 0xcc", number = const libc::SYS_rt_sigreturn)
}

/// Makes a system call, and leaves `errno` alone.
///
/// # Safety
///
/// The arguments must be right for the call.
unsafe fn system_call(number: c_long, [a, b, c, d, e, f]: [i64; 6]) -> i64 {
    let result;
    // SAFETY: As the caller says.
    unsafe {
        asm!(
            "syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
            in("r8") e, in("r9") f, lateout("rcx") _, lateout("r11") _, options(nostack),
        );
    }
    result
}

fn handler() -> usize {
    trapped as extern "C" fn(_, _, _) as usize
}

/// Has this thread's system calls trapped whenever `trapping` is 1. False if that cannot be done.
pub(super) fn start_trapping(trapping: &AtomicU8) -> bool {
    let restorer = return_from_signal as unsafe extern "C" fn() as usize;
    let flags = (libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER) as u64 | SA_RESTORER;
    // The kernel's own layout: the C library would put its own restorer in.
    let action = [handler() as u64, flags, restorer as u64, 0];
    // SAFETY: The action is read during the call, and `trapping` is the agent's, which lasts for ever.
    let started = unsafe {
        system_call(libc::SYS_rt_sigaction, [SIGSYS.into(), action.as_ptr() as i64, 0, 8, 0, 0]) == 0
            && libc::prctl(PR_SET_SYSCALL_USER_DISPATCH, 1_usize, restorer, RETURN_BYTES, trapping.as_ptr())
                == 0
    };
    started && may_trap()
}

/// Whether a trap would reach the handler: the program may have blocked the signal, or taken it over.
pub(super) fn may_trap() -> bool {
    // SAFETY: All zeroes is valid for both, and the calls only fill them in.
    unsafe {
        let (mut action, mut blocked): (libc::sigaction, libc::sigset_t) = std::mem::zeroed();
        libc::sigaction(SIGSYS, std::ptr::null(), &mut action);
        libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut blocked);
        action.sa_sigaction == handler() && libc::sigismember(&blocked, SIGSYS) == 0
    }
}

/// Makes each reading of a real clock a system call, by rewriting this process's copy of the vDSO.
pub(super) fn expose_clocks() {
    /// A function that starts at a multiple of this has room for the new code.
    const ALIGNMENT: usize = 16;
    let Ok(memory) = std::fs::File::options().write(true).open("/proc/self/mem") else { return };
    // SAFETY: It loads nothing, and the name ends with a zero.
    let vdso = unsafe { libc::dlopen(c"linux-vdso.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    for (name, number) in [
        (c"__vdso_time", libc::SYS_time),
        (c"__vdso_gettimeofday", libc::SYS_gettimeofday),
        (c"__vdso_clock_gettime", libc::SYS_clock_gettime),
    ] {
        // SAFETY: The handle is the loader's, or the null that stands for every object.
        let address = unsafe { libc::dlsym(vdso, name.as_ptr()) }.addr();
        if address != 0 && address.is_multiple_of(ALIGNMENT) {
            // mov eax, number; syscall; ret
            _ = memory.write_all_at(&[0xb8, number as u8, 0, 0, 0, 0x0f, 0x05, 0xc3], address as u64);
        }
    }
}

/// Counts a sleep, which takes no real time.
fn sleep(duration: i64) -> i64 {
    // SAFETY: The program passed it to the kernel as a `timespec`. If it is none, the crash is the program's.
    let libc::timespec { tv_sec, tv_nsec } = unsafe { (duration as *const libc::timespec).read() };
    let ns = (tv_sec as u64).saturating_mul(1_000_000_000).saturating_add(tv_nsec as u64);
    SLEPT_NS.store(SLEPT_NS.load(Relaxed).saturating_add(ns), Relaxed);
    0
}

extern "C" fn trapped(_: i32, _: *mut libc::siginfo_t, context: *mut libc::ucontext_t) {
    let agent = Agent::get().expect("only a rank that has joined traps");
    agent.trapping.store(0, Relaxed);
    // SAFETY: The kernel passes the interrupted context, for the handler to change.
    let registers = unsafe { &mut (*context).uc_mcontext.gregs };
    let arguments = [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9].map(|name| registers[name as usize]);
    let number = registers[REG_RAX as usize];
    // SAFETY: It is the call that the program was making.
    let perform = || unsafe { system_call(number, arguments) };
    registers[REG_RAX as usize] = match (number, arguments) {
        (libc::SYS_exit_group, [status, ..]) => {
            pause_for_ever(&Query::Exit(status as i32 & 0xff), CallSite::default())
        }
        (libc::SYS_sched_yield, _) => 0,
        (libc::SYS_nanosleep, [duration @ (1..), ..])
        | (libc::SYS_clock_nanosleep, [_, 0, duration @ (1..), ..]) => sleep(duration),
        // Output goes to the checker, unless the program has had the chance to redirect it.
        (libc::SYS_write | libc::SYS_writev, [1 | 2, ..]) if !agent.is_tainted() => perform(),
        (libc::SYS_time | libc::SYS_gettimeofday | libc::SYS_clock_gettime, _) => {
            tick();
            if number == libc::SYS_time {
                agent.add_flags(WorkerFlags::READ_DATE);
            }
            perform()
        }
        (libc::SYS_brk | libc::SYS_uname, _) => perform(),
        (libc::SYS_futex, [_, op, ..]) if op as i32 == libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG => {
            perform()
        }
        _ => {
            // The program makes the call again, and this time it is not trapped.
            registers[REG_RIP as usize] -= SYSCALL_BYTES;
            return agent.note_side_effect();
        }
    };
    agent.trapping.store(1, Relaxed);
}
