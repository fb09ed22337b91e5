//! Walks a stack by the objects' call frame information (`.eh_frame`).
//!
//! libgcc's unwinder keeps caches in tracked memory, and interprets that information again for each frame. This one
//! reduces it to a [`Rule`] once for each instruction, after which a frame costs two loads and a comparison.

use super::Map;
use super::objects::{self, Object, Objects};
use gimli::{CfaRule, LittleEndian, RegisterRule, UnwindSection, X86_64};
use rendez_control::agent::StackId;
use twox_hash::XxHash3_64;

/// A walk ends after so many frames of any kind.
const FRAMES_MAX: usize = 256;
/// A larger frame is taken for a sign that the stack is damaged.
pub(super) const FRAME_BYTES_MAX: usize = 4 << 30;

unsafe extern "C" {
    /// The address above the main thread's frames.
    safe static __libc_stack_end: usize;
}

/// The registers that compilers use to find a frame.
#[derive(Clone, Copy)]
pub(super) struct Registers {
    pub pc: usize,
    pub sp: usize,
    pub bp: usize,
}

/// One activation of a function.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    /// Where it is, as an index of [`Walker::instructions`].
    pub instruction: usize,
    pub sp: usize,
    pub bp: usize,
    /// The canonical frame address, at which the frame ends; 0 if it is not known.
    pub cfa: usize,
}

/// An instruction that has been seen on a stack.
pub(super) struct Instruction {
    /// An address within it.
    pub address: usize,
    /// The index of its object, if that is the program's.
    pub object: Option<usize>,
    /// The same in every process.
    pub hash: u64,
    is_interpreter: bool,
    rule: Option<Rule>,
    /// The index of the instruction that called its function last time, which spares most look-ups.
    likely_caller: usize,
}

/// An address that a frame's slots are counted from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Base {
    Sp,
    Bp,
    /// The canonical frame address: the stack pointer before the call that made the frame.
    Cfa,
}

impl Base {
    pub fn of(register: gimli::Register) -> Option<Base> {
        match register {
            X86_64::RSP => Some(Base::Sp),
            X86_64::RBP => Some(Base::Bp),
            _ => None,
        }
    }
}

/// A register plus an offset, or the word at that address.
#[derive(Clone, Copy)]
struct Value {
    base: Base,
    offset: isize,
    is_loaded: bool,
}

/// How to get the caller's registers.
#[derive(Clone, Copy)]
struct Rule {
    sp: Value,
    pc: Value,
    bp: Value,
    /// Whether the frame is a signal's, so that `pc` is an interrupted instruction and no return address.
    is_signal: bool,
}

/// Walks stacks, and remembers the instructions on them.
#[derive(Default)]
pub(super) struct Walker {
    pub objects: Objects,
    pub instructions: Vec<Instruction>,
    /// The program's own frames in the last walk, innermost first.
    pub frames: Vec<Frame>,
    /// Whether the last walk ended at Python's interpreter.
    pub reached_interpreter: bool,
    /// The thread whose current MPI call the last walk started in, if it did.
    pub call_of: Option<usize>,
    /// The function that those frames were last named for, and the name.
    pub name: Option<(&'static str, StackId)>,
    by_address: Map<usize, usize>,
    likely_first: usize,
}

impl Walker {
    /// Fills `frames` from within an MPI call, during which the program's frames stay as they are.
    pub fn walk_in_call(&mut self, registers: Registers) {
        let thread = Some(crate::channel::this_thread());
        if self.call_of != thread {
            self.walk(registers, false);
            self.call_of = thread;
        }
    }

    /// Fills `frames`. `registers.pc` is a return address, unless the code was interrupted.
    pub fn walk(&mut self, mut registers: Registers, was_interrupted: bool) {
        self.frames.clear();
        (self.reached_interpreter, self.call_of, self.name) = (false, None, None);
        // A return address may already belong to the next line, or to the next function.
        let mut index =
            self.intern(registers.pc.wrapping_sub(usize::from(!was_interrupted)), self.likely_first);
        self.likely_first = index;
        // Interrupted code with no rule is a stub of the linker's, or the target of a call through a bad pointer.
        let mut fallback = was_interrupted.then_some(&Rule::AT_ENTRY);
        for _ in 0..FRAMES_MAX {
            let instruction = &self.instructions[index];
            if instruction.is_interpreter {
                self.reached_interpreter = true;
                return;
            }
            let (rule, likely_caller) =
                (instruction.rule.as_ref().or(fallback.take()), instruction.likely_caller);
            let caller = rule.and_then(|rule| rule.caller(registers));
            if instruction.object.is_some() {
                let Registers { sp, bp, .. } = registers;
                self.frames.push(Frame { instruction: index, sp, bp, cfa: caller.map_or(0, |it| it.sp) });
            }
            let (Some(rule), Some(caller), true) = (rule, caller, self.frames.len() < super::FRAMES_MAX)
            else {
                return;
            };
            let next = self.intern(caller.pc.wrapping_sub(usize::from(!rule.is_signal)), likely_caller);
            self.instructions[index].likely_caller = next;
            (index, registers) = (next, caller);
        }
    }

    #[inline(always)]
    fn intern(&mut self, address: usize, likely: usize) -> usize {
        if self.instructions.get(likely).is_some_and(|it| it.address == address) {
            return likely;
        }
        self.by_address.get(&address).copied().unwrap_or_else(|| self.add(address))
    }

    #[cold]
    fn add(&mut self, address: usize) -> usize {
        let mut instruction = Instruction {
            address,
            object: None,
            hash: 0,
            is_interpreter: false,
            rule: None,
            likely_caller: 0,
        };
        if let Some(index) = self.objects.holding(address) {
            let object = &self.objects[index];
            instruction.is_interpreter = super::python::interpreter().is_some_and(|code| object.holds(code));
            let unwinding = Unwinding::at(object, address as u64);
            if let Some(Unwinding::By(rule)) = unwinding {
                instruction.rule = Some(rule);
            }
            if object.is_the_programs && !matches!(unwinding, Some(Unwinding::Outermost)) {
                instruction.object = Some(index);
                instruction.hash =
                    XxHash3_64::oneshot_with_seed(object.identity, &(address - object.bias).to_le_bytes());
            }
        }
        self.by_address.insert(address, self.instructions.len());
        self.instructions.push(instruction);
        self.instructions.len() - 1
    }
}

impl Rule {
    const SAME_BP: Value = Value { base: Base::Bp, offset: 0, is_loaded: false };

    /// The rule at any function's first instruction.
    const AT_ENTRY: Rule = Rule {
        sp: Value { base: Base::Sp, offset: 8, is_loaded: false },
        pc: Value { base: Base::Cfa, offset: -8, is_loaded: true },
        bp: Rule::SAME_BP,
        is_signal: false,
    };

    /// `None` if the stack is damaged.
    #[inline(always)]
    fn caller(&self, callee: Registers) -> Option<Registers> {
        // An epilogue's rule may name a slot that has been popped, which the ABI's red zone keeps.
        let lowest = callee.sp.saturating_sub(128);
        let end = if lowest < __libc_stack_end { __libc_stack_end } else { usize::MAX };
        let readable = lowest..end.min(lowest.saturating_add(FRAME_BYTES_MAX));
        let evaluate = |value: Value, cfa: usize| {
            let base = match value.base {
                Base::Sp => callee.sp,
                Base::Bp => callee.bp,
                Base::Cfa => cfa,
            };
            let sum = base.wrapping_add_signed(value.offset);
            if !value.is_loaded {
                return Some(sum);
            }
            // SAFETY: The compiler says that the frame has a word there, and the address is on the stack.
            readable
                .contains(&sum)
                .then(|| unsafe { std::ptr::with_exposed_provenance::<usize>(sum).read_unaligned() })
        };
        let sp = evaluate(self.sp, 0).filter(|&sp| sp > callee.sp || self.is_signal)?;
        Some(Registers { sp, pc: evaluate(self.pc, sp)?, bp: evaluate(self.bp, sp)? })
    }
}

/// What the call frame information says of an instruction.
#[derive(Clone, Copy)]
enum Unwinding {
    By(Rule),
    /// It is in the code that starts the process or a thread.
    Outermost,
}

impl Unwinding {
    fn at(object: &Object, address: u64) -> Option<Unwinding> {
        let index = object.unwind_index.clone()?;
        let bases = gimli::BaseAddresses::default().set_eh_frame_hdr(index.start as u64);
        // SAFETY: The loader has mapped the segment.
        let index =
            gimli::EhFrameHdr::new(unsafe { objects::bytes(index) }, LittleEndian).parse(&bases, 8).ok()?;
        let start = index.eh_frame_ptr().direct().ok()? as usize;
        let end = object.segments.iter().find(|segment| segment.contains(&start))?.end;
        // SAFETY: As above.
        let section = gimli::EhFrame::new(unsafe { objects::bytes(start..end) }, LittleEndian);
        let bases = bases.set_eh_frame(start as u64);
        let entry = index
            .table()?
            .fde_for_address(&section, &bases, address, gimli::EhFrame::cie_from_offset)
            .ok()?;
        let mut context = gimli::UnwindContext::new();
        let row = entry.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;

        // Signal frames and frames with a realigned stack have expressions of this one form.
        let computed = |expression: &gimli::UnwindExpression<usize>| {
            let mut operations = expression.get(&section).ok()?.operations(entry.cie().encoding());
            let gimli::Operation::RegisterOffset { register, offset, .. } = operations.next().ok()?? else {
                return None;
            };
            let is_loaded = match operations.next().ok()? {
                None => false,
                Some(gimli::Operation::Deref { .. }) if operations.next().ok()?.is_none() => true,
                Some(_) => return None,
            };
            Some(Value { base: Base::of(register)?, offset: offset as isize, is_loaded })
        };
        let saved = |rule| match rule {
            RegisterRule::Offset(offset) => {
                Some(Value { base: Base::Cfa, offset: offset as isize, is_loaded: true })
            }
            RegisterRule::Expression(address) => Some(Value { is_loaded: true, ..computed(&address)? }),
            _ => None,
        };
        let pc = match row.register(X86_64::RA) {
            None | Some(RegisterRule::Undefined) => return Some(Unwinding::Outermost),
            Some(rule) => saved(rule)?,
        };
        let sp = match row.cfa() {
            &CfaRule::RegisterAndOffset { register, offset } => {
                Value { base: Base::of(register)?, offset: offset as isize, is_loaded: false }
            }
            CfaRule::Expression(expression) => computed(expression)?,
        };
        let bp = row.register(X86_64::RBP).and_then(saved).unwrap_or(Rule::SAME_BP);
        Some(Unwinding::By(Rule { sp, pc, bp, is_signal: entry.is_signal_trampoline() }))
    }
}
