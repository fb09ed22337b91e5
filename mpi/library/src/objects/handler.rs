//! Error handlers.

use crate::error::{Reaction, Result};
use crate::interface::{
    CommId, FileHandlerFunction, FileId, Handle, HandlerFunction, HandlerId, SessionHandlerFunction,
    SessionId,
};
use crate::library::LIBRARY;
use std::cell::Cell;
use std::rc::Rc;

/// What a handler does with an error.
#[derive(Clone)]
pub(crate) enum HandlerAction {
    EndJob,
    Return,
    Call(HandlerFunction),
    CallForSession(SessionHandlerFunction),
    CallForFile(FileHandlerFunction),
}

impl HandlerAction {
    /// What it does with a communicator's error.
    pub fn on_communicator(self, comm: CommId) -> Reaction {
        match self {
            HandlerAction::Return => Reaction::Return,
            HandlerAction::Call(function) => Reaction::Call(Box::new(move |code| function(comm, code))),
            _ => Reaction::EndJob,
        }
    }

    /// What it does with a file's error.
    pub fn on_file(self, file: FileId) -> Reaction {
        match self {
            HandlerAction::Return => Reaction::Return,
            HandlerAction::CallForFile(function) => {
                Reaction::Call(Box::new(move |code| function(file, code)))
            }
            _ => Reaction::EndJob,
        }
    }

    /// What it does with a session's error.
    pub fn on_session(self, session: SessionId) -> Reaction {
        match self {
            HandlerAction::Return => Reaction::Return,
            HandlerAction::CallForSession(function) => {
                Reaction::Call(Box::new(move |code| function(session, code)))
            }
            _ => Reaction::EndJob,
        }
    }
}

pub(crate) struct Handler {
    pub action: HandlerAction,
    handle: Cell<HandlerId>,
    /// How many times the program has been given the handle and has not freed it. A predefined one stays at 1.
    references: Cell<u32>,
}

impl Handler {
    /// Defines the predefined handlers, unless that has been done. A program may use them before it starts MPI.
    pub fn define_all() {
        if LIBRARY.handlers.find(HandlerId::ERRORS_RETURN).is_some() {
            return;
        }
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

    pub fn user(action: HandlerAction) -> Rc<Handler> {
        Handler { action, handle: HandlerId::NULL.into(), references: 0.into() }.into()
    }

    /// The handler behind a handle, if it is predefined or its function is one that `suits` the `object`.
    pub fn for_kind(
        handle: HandlerId,
        object: &str,
        suits: fn(&HandlerAction) -> bool,
    ) -> Result<Rc<Handler>> {
        Handler::define_all();
        let handler = handle.get()?;
        ensure!(
            !handler.is_counted() || suits(&handler.action),
            ERR_ARG,
            "the error handler is not for {object}"
        );
        Ok(handler)
    }

    pub fn for_communicator(handle: HandlerId) -> Result<Rc<Handler>> {
        Handler::for_kind(handle, "a communicator", |action| matches!(action, HandlerAction::Call(_)))
    }

    fn is_counted(&self) -> bool {
        !matches!(self.action, HandlerAction::EndJob | HandlerAction::Return)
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
