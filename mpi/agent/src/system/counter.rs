//! The processor's time-stamp counter, which `rdtsc` and `rdtscp` read, as a virtual clock.
//!
//! Linux can make both instructions fault. That slows every switch to the process, by over a microsecond in a virtual
//! machine, so it is asked for only if the program's own code seems to have one of them.

use super::readings::Scale;
use super::{clock, real};
use crate::{channel, snapshot, stacks};
use libc::{REG_RAX, REG_RCX, REG_RDX, REG_RIP, siginfo_t, ucontext_t};
use rendez_control::Observed;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const CYCLES_PER_NS: u64 = 3;

/// More than the kernel's code in each process takes.
const VDSO_BYTES_MAX: usize = 16 << 10;

static IS_VIRTUAL: AtomicBool = AtomicBool::new(false);

/// What the bytes after an escape byte, `0f`, may be the rest of.
#[derive(PartialEq, Eq)]
enum Instruction {
    ReadsCounter,
    DrawsRandomNumber,
}

impl Instruction {
    /// Code cannot be decoded from the middle, so this only rules out what those bytes are most often part of
    /// otherwise: a short displacement, or an `xor` that clears a register.
    fn guess(bytes: &[u8]) -> Option<Instruction> {
        match bytes {
            [0x31, 0..0x0f | 0xc0 | 0xc9 | 0xd2 | 0xdb | 0xe4 | 0xed | 0xf0.., ..] => None,
            [0x31, ..] | [0x01, 0xf9, 0..=0xfe, ..] => Some(Instruction::ReadsCounter),
            [0xc7, 0xf0..=0xfe, 0..=0xfe, ..] => Some(Instruction::DrawsRandomNumber),
            _ => None,
        }
    }
}

/// Makes the counter virtual if the program may read it, and tells the checker if it may use `rdrand` or `rdseed`.
pub(super) fn load() {
    stacks::for_each_own_code_segment(|code| {
        for instruction in
            memchr::memchr_iter(0x0f, code).filter_map(|at| Instruction::guess(&code[at + 1..]))
        {
            match instruction {
                Instruction::ReadsCounter => IS_VIRTUAL.store(true, Relaxed),
                Instruction::DrawsRandomNumber => channel::note(Observed::PROCESSOR_RANDOMNESS),
            }
        }
    });
    set_trap(true);
}

/// Whether this thread's readings fault. A program that inherited the trap would die in the loader.
pub(super) fn set_trap(traps: bool) {
    if IS_VIRTUAL.load(Relaxed) {
        let mode = if traps { libc::PR_TSC_SIGSEGV } else { libc::PR_TSC_ENABLE };
        // SAFETY: It takes no pointer.
        snapshot::untrapped(|| unsafe {
            real::syscall(libc::SYS_prctl, libc::PR_SET_TSC.into(), mode.into(), 0, 0, 0, 0)
        });
    }
}

/// Handles a `SIGSEGV` if it is a reading of the counter.
pub(super) fn on_fault(info: &siginfo_t, context: &mut ucontext_t) -> bool {
    if info.si_code != libc::SI_KERNEL || !IS_VIRTUAL.load(Relaxed) {
        return false;
    }
    let registers = &mut context.uc_mcontext.gregs;
    let at = registers[REG_RIP as usize] as usize;
    // SAFETY: The instruction has been fetched, and a byte is read only if those before it say that it has one more.
    let byte = |offset: usize| unsafe { *((at + offset) as *const u8) };
    let next = if byte(0) == 0x0f && byte(1) == 0x31 {
        at + 2
    } else if byte(0) == 0x0f && byte(1) == 0x01 && byte(2) == 0xf9 {
        registers[REG_RCX as usize] = 0;
        at + 3
    } else {
        return false;
    };
    // SAFETY: It takes no pointer.
    let vdso = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as usize;
    let [low, high, resume] = if (vdso..vdso + VDSO_BYTES_MAX).contains(&at) {
        // The agent or the C library wants the real time.
        set_trap(false);
        // SAFETY: Every x86-64 processor has the instruction.
        let cycles = unsafe { std::arch::x86_64::_rdtsc() };
        set_trap(true);
        [cycles & 0xffff_ffff, cycles >> 32, next as u64]
    } else {
        // A reading may pause the rank, which cannot be done on a handler's stack.
        [next as u64, 0, read_and_resume as unsafe extern "C" fn() as usize as u64]
    };
    for (name, value) in [(REG_RAX, low), (REG_RDX, high), (REG_RIP, resume)] {
        registers[name as usize] = value as i64;
    }
    true
}

extern "C-unwind" fn read() -> u64 {
    Scale::Uptime.at(clock::read()).wrapping_mul(CYCLES_PER_NS)
}

/// Does what `rdtsc` does, with the virtual counter, and goes on at the address in `rax`. It keeps every other
/// register, the flags, and the 128 bytes below the stack pointer.
#[unsafe(naked)]
unsafe extern "C" fn read_and_resume() {
    std::arch::naked_asm!(
        "lea rsp, [rsp - 128]; push rax; pushfq; cld",
        "push rbp; push rbx; push rcx; push rsi; push rdi; push r8; push r9; push r10; push r11",
        "mov rbp, rsp; sub rsp, {area}; and rsp, -64",
        // `xrstor` refuses an area whose header has anything left over in it.
        "mov rdi, rsp; mov ecx, {area} / 8; xor eax, eax; rep stosq",
        "mov eax, {parts}; xor edx, edx; xsave [rsp]",
        "call {read}; mov rbx, rax",
        "mov eax, {parts}; xor edx, edx; xrstor [rsp]",
        "mov eax, ebx; shr rbx, 32; mov edx, ebx; mov rsp, rbp",
        "pop r11; pop r10; pop r9; pop r8; pop rdi; pop rsi; pop rcx; pop rbx; pop rbp",
        "popfq; ret 128",
        // The registers of x87, SSE, AVX and AVX-512, and the bytes that they take.
        parts = const 0xe7,
        area = const 2688,
        read = sym read,
    )
}
