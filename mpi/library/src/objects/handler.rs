//! Error handlers.

use crate::abi::{CommId, ERRHANDLER_NULL, ERRORS_RETURN, HandlerFunction, HandlerId};
use crate::error::Result;
use crate::library::LIBRARY;
use std::cell::Cell;
use std::rc::Rc;

pub(crate) struct Handler {
    /// `None` if it is predefined.
    function: HandlerFunction,
    handle: Cell<HandlerId>,
    /// How many times the program has been given the handle and has not freed it.
    loans: Cell<u32>,
}

impl Handler {
    pub fn define(handle: HandlerId) {
        LIBRARY
            .handlers
            .define(handle.0, Handler { function: None, handle: handle.into(), loans: 1.into() }.into());
    }

    pub fn user(function: HandlerFunction) -> Rc<Handler> {
        Handler { function, handle: ERRHANDLER_NULL.into(), loans: 0.into() }.into()
    }

    pub fn is_fatal(&self) -> bool {
        self.function.is_none() && self.handle.get() != ERRORS_RETURN
    }

    /// Gives the program its handle, which is the same for as long as the program holds one.
    pub fn lend(self: &Rc<Self>) -> Result<HandlerId> {
        if self.loans.get() == 0 {
            self.handle.set(HandlerId(LIBRARY.handlers.insert(self.clone())?));
        }
        self.loans.update(|loans| loans + u32::from(self.function.is_some()));
        Ok(self.handle.get())
    }

    pub fn give_back(&self) -> Result<()> {
        self.loans.update(|loans| loans - u32::from(self.function.is_some()));
        if self.loans.get() == 0 { LIBRARY.handlers.remove(self.handle.get().0) } else { Ok(()) }
    }

    #[allow(unsafe_code)]
    pub fn call(&self, mut comm: CommId, mut code: i32) {
        if let Some(function) = self.function {
            // SAFETY: The program gave it as a handler, which needs no more arguments than these.
            unsafe { function(&mut comm, &mut code) }
        }
    }
}
