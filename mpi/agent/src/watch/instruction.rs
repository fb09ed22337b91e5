//! Which bytes a faulting instruction surely means to access.
//!
//! The kernel gives only the first address, and whether it is written. The instructions that compilers use for copies
//! and for vectorised loops are decoded for their widths; any other counts as accessing one byte.

use super::pages::PAGE;
use super::processor::{fault_is_write, register};
use libc::{REG_EFL, REG_RAX, REG_RCX, REG_RDI, REG_RIP, REG_RSI, ucontext_t};
use std::arch::asm;
use std::ffi::c_void;
use std::ops::Range;

/// An access of the program's.
pub(super) struct Touch {
    pub bytes: Range<usize>,
    pub writes: bool,
}

pub(super) enum Instruction {
    /// It accesses at least so many bytes in a row.
    Plain { width: usize },
    /// A mask chooses which of a vector's elements it accesses.
    Masked,
    /// `rep movs` if it `copies`, and otherwise `rep stos`, of items of this width. A single step does only one item.
    Repeated { copies: bool, width: usize, length: usize },
}

fn code(address: usize) -> u8 {
    // SAFETY: Callers stay within an instruction that has been fetched, or within its page.
    unsafe { *(address as *const u8) }
}

/// The width of the memory operand of an SSE or AVX instruction, from its opcode map and its mandatory prefix.
fn vector_width(map: u8, opcode: u8, prefix: u8, vector: usize) -> usize {
    match (map, opcode, prefix) {
        // Floating-point moves and arithmetic.
        (1, 0x10 | 0x11 | 0x28 | 0x29 | 0x2b | 0x51 | 0x54..=0x59 | 0x5c..=0x5f, _) => match prefix {
            0xf2 => 8,
            0xf3 => 4,
            _ => vector,
        },
        // Integer moves and arithmetic.
        (1, 0x6f | 0x7f | 0xd4 | 0xdb | 0xe7 | 0xeb | 0xef | 0xfa | 0xfb | 0xfe, 1..) => vector,
        // Packed fused multiply-adds.
        (2, 0x96..=0xbe, 0x66) if matches!(opcode & 0xf, 0x6 | 0x7 | 0x8 | 0xa | 0xc | 0xe) => vector,
        _ => 1,
    }
}

impl Instruction {
    pub fn decode(context: &ucontext_t) -> Instruction {
        const DIRECTION_FLAG: usize = 1 << 10;
        let start = register(context, REG_RIP);
        let (mut at, mut prefix, mut word) = (start, 0, 4);
        loop {
            match code(at) {
                0x66 => (prefix, word) = (prefix.max(0x66), 2),
                byte @ (0xf2 | 0xf3) => prefix = byte,
                0x48..=0x4f => word = 8,
                0x40..=0x47 | 0x2e | 0x3e | 0xf0 => {}
                _ => break,
            }
            at += 1;
        }
        let byte = |index: usize| code(at + index);
        let implied = |bits: u8| [0, 0x66, 0xf3, 0xf2][usize::from(bits & 3)];
        let vex = |map, bits: u8, opcode| vector_width(map, opcode, implied(bits), 16 << (bits >> 2 & 1));
        let width = match byte(0) {
            opcode @ (0xa4 | 0xa5 | 0xaa | 0xab)
                if prefix == 0xf3 && register(context, REG_EFL) & DIRECTION_FLAG == 0 =>
            {
                let width = if opcode & 1 == 0 { 1 } else { word };
                return Instruction::Repeated { copies: opcode < 0xaa, width, length: at + 1 - start };
            }
            0x89 | 0x8b | 0xc7 => word,
            0x0f => vector_width(1, byte(1), prefix, 16),
            0xc5 => vex(1, byte(1), byte(2)),
            0xc4 if byte(1) & 0x1f == 2 && matches!(byte(3), 0x2c..=0x2f | 0x8c | 0x8e) => {
                return Instruction::Masked;
            }
            0xc4 => vex(byte(1) & 0x1f, byte(2), byte(3)),
            0x62 if byte(3) & 7 != 0 => return Instruction::Masked,
            // Unless it broadcasts one element.
            0x62 if byte(3) & 0x10 == 0 => {
                vector_width(byte(1) & 7, byte(4), implied(byte(2)), 16 << (byte(3) >> 5 & 3))
            }
            _ => 1,
        };
        Instruction::Plain { width }
    }

    /// What it accesses, if it has faulted at `address`.
    pub fn touches(&self, context: &ucontext_t, address: usize) -> [Option<Touch>; 2] {
        let touch =
            |start: usize, len, writes| Some(Touch { bytes: start..start.saturating_add(len), writes });
        let writes = fault_is_write(context);
        match *self {
            // At the start of a page, the access may have begun on the one before.
            Instruction::Plain { width } => {
                [touch(address, if address.is_multiple_of(PAGE) { 1 } else { width }, writes), None]
            }
            // The C library masks off only the end of a vector.
            Instruction::Masked => [touch(address, 1, writes).filter(|_| is_in_c_library(context)), None],
            Instruction::Repeated { copies, width, .. } => {
                let len = register(context, REG_RCX).saturating_mul(width);
                let source = touch(register(context, REG_RSI), len, false).filter(|_| copies);
                [source, touch(register(context, REG_RDI), len, true)]
            }
        }
    }

    /// Does all of a repeated instruction in the interrupted code's place. False if it is of another kind.
    pub fn perform(&self, context: &mut ucontext_t) -> bool {
        let Instruction::Repeated { copies, width, length } = *self else { return false };
        let [mut count, mut from, mut to, value] =
            [REG_RCX, REG_RSI, REG_RDI, REG_RAX].map(|name| register(context, name));
        // A fault is of no use in this handler.
        crate::snapshot::will_change(to..to.saturating_add(count.saturating_mul(width)));
        macro_rules! run {
            ($text:literal) => {
                // SAFETY: It is the instruction that the program was running, with its operands.
                unsafe { asm!($text, inout("rcx") count, inout("rsi") from, inout("rdi") to, in("rax") value, options(nostack)) }
            };
        }
        match (copies, width) {
            (true, 1) => run!("rep movsb"),
            (true, 4) => run!("rep movsd"),
            (true, 8) => run!("rep movsq"),
            (false, 1) => run!("rep stosb"),
            (false, 4) => run!("rep stosd"),
            (false, 8) => run!("rep stosq"),
            _ => return false,
        }
        let next = register(context, REG_RIP) + length;
        for (name, value) in [(REG_RCX, count), (REG_RSI, from), (REG_RDI, to), (REG_RIP, next)] {
            context.uc_mcontext.gregs[name as usize] = value as i64;
        }
        true
    }
}

unsafe extern "C" {
    safe fn _Unwind_FindEnclosingFunction(address: usize) -> usize;
}

/// Whether the interrupted code is the C library's, or the loader's copy of it.
fn is_in_c_library(context: &ucontext_t) -> bool {
    let object = |address: usize| {
        // SAFETY: Zero is a valid value of the structure, which `dladdr` fills if it knows the address.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(address as *const c_void, &mut info);
            info.dli_fbase as usize
        }
    };
    // SAFETY: Neither call takes a pointer. The version is a constant of the library's.
    let (library, loader) =
        unsafe { (libc::gnu_get_libc_version() as usize, libc::getauxval(libc::AT_BASE) as usize) };
    [object(library), loader].contains(&object(register(context, REG_RIP)))
}

/// How sure it is that the program's source asks for a read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Intent {
    /// A routine of the C library may be reading past its operand.
    None,
    /// The compiler may have moved the read out of a branch that is not taken.
    Doubtful,
    Certain,
}

/// The intent of the interrupted read from `address`, for a buffer that holds that first byte or only later ones.
pub(super) fn intent_of_read(context: &ucontext_t, address: usize, holds_first: bool) -> Intent {
    let at = register(context, REG_RIP);
    if is_in_c_library(context) {
        // Of its routines only `memmove` reads exactly. The others' first instructions read what an argument points to.
        const ENTRY_BYTES: usize = 80;
        // On a processor without fast `rep movsb`, `memmove` is only an entry into a routine that starts just after it.
        const COPIER_ENTRIES_BYTES: usize = 256;
        let [routine, copier] =
            [at, libc::memmove as *const () as usize].map(|code| _Unwind_FindEnclosingFunction(code + 1));
        let is_argument = [REG_RDI, REG_RSI].iter().any(|&name| register(context, name) == address);
        let copies = (copier..copier + COPIER_ENTRIES_BYTES).contains(&routine);
        let is_exact = routine != 0 && (copies || holds_first && is_argument && at - routine < ENTRY_BYTES);
        return if is_exact { Intent::Certain } else { Intent::None };
    }
    // A compiler may read a variable, but not the heap, before it knows that the value is wanted. A `cmov` then chooses.
    let following = at..(at + 24).min((at + 1).next_multiple_of(PAGE) - 1);
    let chooses = following.into_iter().any(|at| code(at) == 0x0f && code(at + 1) & 0xf0 == 0x40);
    if chooses && !crate::heap::tracked().contains(&address) { Intent::Doubtful } else { Intent::Certain }
}
