//! Where the program is, and what its variables are.

use rendez_control::agent::{StackId, Stacks};

pub(crate) struct Unwinder;

impl Stacks for Unwinder {
    fn of_caller(&self, _function: &'static str) -> StackId {
        StackId::default()
    }
}

pub(crate) fn load() {}

/// The stack of the code that a signal has interrupted. Call it from the handler.
pub(crate) fn of_interrupted(_: &libc::ucontext_t) -> StackId {
    StackId::default()
}
