//! Error handlers.

use crate::error::Result;
use crate::interface::{Handle, HandlerFunction, HandlerId};
use crate::library::LIBRARY;
use std::cell::Cell;
use std::rc::Rc;

/// What a handler does with an error.
#[derive(Clone)]
pub(crate) enum HandlerAction {
    EndJob,
    Return,
    Call(HandlerFunction),
}

pub(crate) struct Handler {
    pub action: HandlerAction,
    handle: Cell<HandlerId>,
    /// How many times the program has been given the handle and has not freed it. A predefined one stays at 1.
    references: Cell<u32>,
}

impl Handler {
    pub fn define_all() {
        for (handle, action) in [
            (HandlerId::ERRORS_ARE_FATAL, HandlerAction::EndJob),
            (HandlerId::ERRORS_RETURN, HandlerAction::Return),
            (HandlerId::ERRORS_ABORT, HandlerAction::EndJob),
        ] {
            LIBRARY
                .handlers
                .define(handle, Handler { action, handle: handle.into(), references: 1.into() }.into());
        }
    }

    pub fn user(function: HandlerFunction) -> Rc<Handler> {
        Handler {
            action: HandlerAction::Call(function),
            handle: HandlerId::NULL.into(),
            references: 0.into(),
        }
        .into()
    }

    fn is_counted(&self) -> bool {
        matches!(self.action, HandlerAction::Call(_))
    }

    /// Gives the program its handle, which is the same for as long as the program holds one.
    pub fn acquire(self: &Rc<Self>) -> Result<HandlerId> {
        if self.references.get() == 0 {
            self.handle.set(LIBRARY.handlers.insert(self.clone())?);
        }
        self.references.update(|count| count + u32::from(self.is_counted()));
        Ok(self.handle.get())
    }

    /// The program frees its handle.
    pub fn release(&self) -> Result<()> {
        self.references.update(|count| count - u32::from(self.is_counted()));
        if self.references.get() == 0 { LIBRARY.handlers.remove(self.handle.get()) } else { Ok(()) }
    }
}
