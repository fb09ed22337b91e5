//! Switching stacks and trapping system calls on x86-64.
//!
//! Linux's syscall user dispatch turns each of the program's system calls into a `SIGSYS`. So the agent knows
//! for certain whether anything has changed outside the program's memory, and can keep it from exiting.

use super::Turn;
use libc::{REG_R8, REG_R9, REG_R10, REG_RAX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, c_long, ucontext_t};
use std::arch::{asm, naked_asm};
use std::sync::atomic::AtomicU8;

const PR_SET_SYSCALL_USER_DISPATCH: i64 = 59;
const SYS_USER_DISPATCH: i32 = 2;

/// The length of the instruction `syscall`.
const SYSCALL_BYTES: i64 = 2;

/// Pushes every register that a call must keep, runs [`super::serve`] on another stack, and pops the
/// registers from the stack that it returns. The rest are cleared, so that they do not reach any snapshot.
///
/// # Safety
///
/// `top` must be the aligned end of a stack that nothing else uses.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn switch(top: *mut u8, turn: &mut Turn<'_>) {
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
        "pxor xmm0, xmm0; pxor xmm1, xmm1; pxor xmm2, xmm2; pxor xmm3, xmm3",
        "pxor xmm4, xmm4; pxor xmm5, xmm5; pxor xmm6, xmm6; pxor xmm7, xmm7",
        "ret",
        serve = sym super::serve,
    )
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

/// Has this thread's system calls trapped whenever `trapping` is 1. False if that cannot be done.
pub(super) fn start_trapping(trapping: &AtomicU8) -> bool {
    let exempt = crate::system::signal_return();
    let arguments = [
        PR_SET_SYSCALL_USER_DISPATCH,
        1,
        exempt.start as i64,
        exempt.len() as i64,
        trapping.as_ptr() as i64,
        0,
    ];
    // SAFETY: `trapping` is the agent's, and lasts for ever.
    unsafe { system_call(libc::SYS_prctl, arguments) == 0 }
}

/// Forks without the C library's knowledge, so that no memory changes. The result is 0 in the child.
pub(super) fn clone_process() -> Option<i32> {
    // SAFETY: The caller is the process's only thread.
    let child = unsafe { system_call(libc::SYS_clone, [libc::SIGCHLD.into(), 0, 0, 0, 0, 0]) };
    (child >= 0).then_some(child as i32)
}

/// The number and the arguments of the system call that a `SIGSYS` has trapped, if it has.
pub(super) fn trapped_call(info: &libc::siginfo_t, context: &ucontext_t) -> Option<(c_long, [i64; 6])> {
    let register = |name: i32| context.uc_mcontext.gregs[name as usize];
    let arguments = [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9].map(register);
    (info.si_code == SYS_USER_DISPATCH).then(|| (register(REG_RAX), arguments))
}

/// Has the trapped call return this.
pub(super) fn set_result(context: &mut ucontext_t, result: i64) {
    context.uc_mcontext.gregs[REG_RAX as usize] = result;
}

/// Makes the trapped call in the program's place.
pub(super) fn perform(context: &mut ucontext_t, number: c_long, arguments: [i64; 6]) {
    // SAFETY: It is the call that the program was making.
    set_result(context, unsafe { system_call(number, arguments) });
}

/// Has the program make the trapped call again.
pub(super) fn repeat_call(context: &mut ucontext_t) {
    context.uc_mcontext.gregs[REG_RIP as usize] -= SYSCALL_BYTES;
}
