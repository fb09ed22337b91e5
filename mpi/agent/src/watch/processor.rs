//! Protection keys and single steps on x86-64.

use crate::snapshot::untrapped;
use libc::{REG_EFL, REG_ERR, ucontext_t};
use rustix::mm::MprotectFlags;
use std::arch::asm;
use std::arch::x86_64::__cpuid_count;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The number of the key register among the parts of the `xsave` area, and the offset of the mask of those that it has.
const KEY_REGISTER: u32 = 9;
const SAVED_PARTS_OFFSET: usize = 512;

const TRAP_FLAG: i64 = 1 << 8;
const FAULT_IS_WRITE: i64 = 2;

/// The offset of the key register in the `xsave` area, or zero if there are no keys.
static RIGHTS_OFFSET: AtomicU32 = AtomicU32::new(0);

/// Opens every key to this thread, and so to those that it starts.
pub(super) fn load() {
    const KEYS_ARE_ENABLED: u32 = 1 << 4;
    if __cpuid_count(0, 0).eax >= 13 && __cpuid_count(7, 0).ecx & KEYS_ARE_ENABLED != 0 {
        RIGHTS_OFFSET.store(__cpuid_count(13, KEY_REGISTER).ebx, Relaxed);
        set_rights(0);
    }
}

pub(super) fn has_keys() -> bool {
    RIGHTS_OFFSET.load(Relaxed) != 0
}

/// Takes all the keys that are free.
pub(super) fn allocate_keys() -> Vec<u32> {
    // SAFETY: It takes no pointer.
    let allocate = || u32::try_from(unsafe { system_call(libc::SYS_pkey_alloc, [0; 4]) }).ok();
    if has_keys() { std::iter::from_fn(allocate).collect() } else { Vec::new() }
}

/// It fails only where the program has unmapped the pages, or has used up its mappings.
pub(super) fn tag(pages: &Range<usize>, protection: MprotectFlags, key: u32) {
    // SAFETY: The protection is the one that the pages have, and an access that the key denies is trapped and then made.
    unsafe {
        system_call(
            libc::SYS_pkey_mprotect,
            [pages.start, pages.len(), protection.bits() as usize, key as usize],
        )
    };
}

/// Makes a system call that rustix lacks. The C library's wrapper would change `errno`, which is the program's.
unsafe fn system_call(number: libc::c_long, [a, b, c, d]: [usize; 4]) -> i64 {
    untrapped(|| {
        let result;
        // SAFETY: The caller's promise.
        unsafe {
            asm!(
                "syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
                lateout("rcx") _, lateout("r11") _, options(nostack),
            );
        }
        result
    })
}

/// This thread's key register. There must be keys.
#[inline(always)]
pub(super) fn rights() -> u32 {
    let rights;
    // SAFETY: It only reads the register.
    unsafe {
        asm!("rdpkru", in("ecx") 0, out("eax") rights, out("edx") _, options(nomem, nostack, preserves_flags))
    };
    rights
}

#[inline(always)]
pub(super) fn set_rights(rights: u32) {
    // SAFETY: An access that the register denies is trapped, and then made.
    unsafe { asm!("wrpkru", in("eax") rights, in("ecx") 0, in("edx") 0, options(nostack, preserves_flags)) };
}

/// The key register with which interrupted code will go on. There must be keys.
pub(super) fn rights_in(context: &mut ucontext_t) -> &mut u32 {
    let area = context.uc_mcontext.fpregs.cast::<u8>();
    // SAFETY: The kernel has saved the register in this area. A part that the mask lacks has its initial value, zero.
    unsafe {
        let parts = &mut *area.add(SAVED_PARTS_OFFSET).cast::<u64>();
        let rights = &mut *area.add(RIGHTS_OFFSET.load(Relaxed) as usize).cast::<u32>();
        if *parts & 1 << KEY_REGISTER == 0 {
            (*parts, *rights) = (*parts | 1 << KEY_REGISTER, 0);
        }
        rights
    }
}

pub(super) fn register(context: &ucontext_t, name: i32) -> usize {
    context.uc_mcontext.gregs[name as usize] as usize
}

pub(super) fn fault_is_write(context: &ucontext_t) -> bool {
    context.uc_mcontext.gregs[REG_ERR as usize] & FAULT_IS_WRITE != 0
}

/// Whether the interrupted code gets a `SIGTRAP` after its next instruction.
pub(super) fn set_single_step(context: &mut ucontext_t, steps: bool) {
    let flags = &mut context.uc_mcontext.gregs[REG_EFL as usize];
    *flags = *flags & !TRAP_FLAG | if steps { TRAP_FLAG } else { 0 };
}
