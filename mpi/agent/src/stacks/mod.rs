//! Where the program is, and what its variables are.
//!
//! Nothing here changes tracked memory, whether or not it has met a stack before: see `workspace`.

mod objects;
mod unwind;
mod workspace;

use crate::channel;
use foldhash::fast::FixedState;
use rendez_control::agent::{CallStack, StackFrame, StackId, Stacks};
use unwind::{Registers, Walker};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// A random seed would be kept in tracked memory.
type Map<K, V> = hashbrown::HashMap<K, V, FixedState>;

pub(crate) struct Unwinder;

impl Stacks for Unwinder {
    fn of_caller(&self, function: &'static str) -> StackId {
        let mut id = StackId::default();
        workspace::on_own_stack(|caches, registers| {
            caches.walker.walk(registers, false);
            id = caches.identify(function);
        });
        id
    }
}

pub(crate) fn load() {
    workspace::load();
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
        caches.walker.walk(registers, false);
        let frame = caches.walker.frames.iter().find(|frame| (registers.sp..frame.end).contains(&address));
        slot = frame.map(|frame| frame.end - size_of::<usize>());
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

/// What has been learnt of the program.
#[derive(Default)]
struct Caches {
    walker: Walker,
    /// The stacks that the checker has been told of.
    defined: hashbrown::HashSet<StackId, FixedState>,
}

impl Caches {
    /// The name of the stack that has just been walked. The checker is told its frames the first time.
    fn identify(&mut self, function: &str) -> StackId {
        let Walker { objects, instructions, frames, .. } = &self.walker;
        let instructions = frames.iter().map(|frame| &instructions[frame.instruction]);
        let add = |hash, frame: u64| xxh3_64_with_seed(&frame.to_le_bytes(), hash);
        let id = StackId(instructions.clone().map(|it| it.hash).fold(xxh3_64(function.as_bytes()), add));
        if self.defined.insert(id) {
            let frames = instructions.filter_map(|instruction| {
                let object = &objects[instruction.object?];
                let address = (instruction.address - object.bias) as u64;
                Some(StackFrame::Native { object: object.path.clone(), address })
            });
            channel::define_stack(id, &CallStack { function: function.into(), frames: frames.collect() });
        }
        id
    }
}
