//! Where the program is, and what its variables are.
//!
//! Nothing here changes tracked memory, whether or not it has met a stack before: see `workspace`.

mod objects;
mod python;
mod unwind;
mod variables;
mod workspace;

pub(crate) use objects::for_each_own_code_segment;

use crate::channel;
use foldhash::fast::FixedState;
use rendez_control::agent::{BufferPart, CallStack, RankFinding, StackFrame, StackId, Stacks};
use rendez_model::Property;
use rendez_model::finding::{Fact, StopReason};
use std::ffi::{c_int, c_void};
use twox_hash::XxHash3_64;
use unwind::{Registers, Walker};
use variables::{Misuse, Variables};

/// A stack has at most so many compiled frames of the program's own, and as many of a script's.
const FRAMES_MAX: usize = 32;

/// A random seed would be kept in tracked memory.
type Map<K, V> = hashbrown::HashMap<K, V, FixedState>;

pub(crate) struct Unwinder;

impl Stacks for Unwinder {
    fn of_caller(&self, function: &'static str) -> StackId {
        let mut id = StackId::default();
        workspace::on_own_stack(|caches, registers| {
            // Only the program's calls of MPI have a name.
            match function {
                "" => caches.walker.walk(registers, false),
                _ => caches.walker.walk_in_call(registers),
            }
            id = caches.identify(function);
        });
        id
    }

    fn check_variable(&self, function: &'static str, buffer: &BufferPart) {
        workspace::on_own_stack(|caches, registers| {
            if let Some(Misuse { text, is_certain }) =
                caches.variables.check(&mut caches.walker, registers, function, buffer)
            {
                channel::report(&RankFinding {
                    property: Property::Usage,
                    is_warning: !is_certain,
                    reason: StopReason::Message(format!("`{function}` {text}")),
                    places: vec![(caches.identify(function), Fact::MadeCall)],
                });
            }
        });
    }
}

pub(crate) use workspace::forget_call;

pub(crate) fn load() {
    workspace::load();
    python::load();
}

/// The stack of the code that a signal has interrupted. Call it from the handler, on an untracked stack with 128 KiB
/// to spare.
pub(crate) fn of_interrupted(context: &libc::ucontext_t) -> StackId {
    let [pc, sp, bp] = [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP]
        .map(|name| context.uc_mcontext.gregs[name as usize] as usize);
    let mut id = StackId::default();
    workspace::in_handler(|caches| {
        caches.walker.walk(Registers { pc, sp, bp }, true);
        id = caches.identify("");
    });
    id
}

/// The address of the word that holds the return address of the function in whose frame an address of the stack lies.
pub(crate) fn return_slot_above(address: usize) -> Option<usize> {
    let mut slot = None;
    workspace::on_own_stack(|caches, registers| {
        caches.walker.walk_in_call(registers);
        let frame = caches.walker.frames.iter().find(|frame| (registers.sp..frame.cfa).contains(&address));
        slot = frame.map(|frame| frame.cfa - size_of::<usize>());
    });
    slot
}

/// Runs work on an untracked stack, so that it leaves no trace on the program's. It cannot ask for the caller's stack.
#[inline(always)]
pub(crate) fn untracked<T>(work: impl FnOnce() -> T) -> T {
    let (mut work, mut result) = (Some(work), None);
    workspace::on_own_stack(|_, _| result = work.take().map(|work| work()));
    result.expect("the agent is loaded before the program runs")
}

/// Unloads a library. Another may take its addresses, so what is known of them is forgotten.
#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    type Close = unsafe extern "C" fn(*mut c_void) -> c_int;
    // SAFETY: The C library defines the function with this type, and the argument is the caller's.
    let result = unsafe {
        std::mem::transmute::<*mut c_void, Close>(libc::dlsym(libc::RTLD_NEXT, c"dlclose".as_ptr()))(handle)
    };
    workspace::forget_addresses();
    result
}

/// What has been learnt of the program.
#[derive(Default)]
struct Caches {
    walker: Walker,
    variables: Variables,
    /// The stacks that the checker has been told of.
    defined: hashbrown::HashSet<StackId, FixedState>,
}

impl Caches {
    fn forget_addresses(&mut self) {
        self.walker = Walker::default();
        self.variables.forget_addresses();
    }

    /// The name of the stack that was walked last. The checker is told its frames the first time.
    fn identify(&mut self, function: &'static str) -> StackId {
        if let Some((_, id)) = self.walker.name.filter(|&(named, _)| std::ptr::eq(named, function)) {
            return id;
        }
        let Walker { objects, instructions, frames, reached_interpreter, .. } = &self.walker;
        let instructions = frames.iter().map(|frame| &instructions[frame.instruction]);
        let script = || python::frames(*reached_interpreter).take(FRAMES_MAX);
        let hashes = instructions.clone().map(|it| it.hash).chain(script().map(|frame| frame.hash()));
        let add = |hash, frame: u64| XxHash3_64::oneshot_with_seed(hash, &frame.to_le_bytes());
        let id = StackId(hashes.fold(XxHash3_64::oneshot(function.as_bytes()), add));
        if !self.defined.contains(&id) {
            self.defined.insert(id);
            let native = instructions.filter_map(|instruction| {
                let object = &objects[instruction.object?];
                let address = (instruction.address - object.bias) as u64;
                Some(StackFrame::Native { object: object.path.clone(), address })
            });
            let frames = native.chain(script().map(|frame| frame.describe())).collect();
            channel::define_stack(id, &CallStack { function: function.into(), frames });
        }
        self.walker.name = Some((function, id));
        id
    }
}
