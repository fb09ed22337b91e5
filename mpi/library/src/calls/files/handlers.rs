//! The error handlers of files. That of `MPI_FILE_NULL` takes the errors of no file, and new files inherit it.

use crate::error::{self, Result};
use crate::interface::*;
use crate::library::LIBRARY;
use crate::objects::{Handler, HandlerAction};

pub(crate) fn create_handler(function: FileHandlerFunction, handler: Out<HandlerId>) -> Result<()> {
    handler.check()?.set(Handler::user(HandlerAction::CallForFile(function)).acquire()?)
}

/// Runs a call that takes a file or `MPI_FILE_NULL`.
fn with_file_or_null(handle: FileId, call: impl FnOnce() -> Result<()>) -> Result<()> {
    let known = if handle == FileId::NULL { Ok(()) } else { handle.get().map(drop) };
    known.and_then(|()| call()).map_err(|error| error.on_file(handle))
}

pub(crate) fn set_handler(handle: FileId, handler: HandlerId) -> Result<()> {
    with_file_or_null(handle, || {
        let handler = Handler::for_kind(handler, "a file", |it| matches!(it, HandlerAction::CallForFile(_)))?;
        match LIBRARY.files.open.find(handle) {
            Some(file) => *file.handler.borrow_mut() = Some(handler),
            None => *LIBRARY.files.default_handler.borrow_mut() = Some(handler),
        }
        Ok(())
    })
}

pub(crate) fn get_handler(handle: FileId, handler: Out<HandlerId>) -> Result<()> {
    with_file_or_null(handle, || {
        let current =
            LIBRARY.files.chosen_handler(handle).map_or_else(|| HandlerId::ERRORS_RETURN.get(), Ok)?;
        handler.check()?.set(current.acquire()?)
    })
}

pub(crate) fn call_handler(handle: FileId, code: Code) -> Result<()> {
    with_file_or_null(handle, || {
        let mut error = error::new(code, format!("the program raised {code}"));
        error.is_misuse = false;
        error::raise(LIBRARY.call.get(), None, error.on_file(handle)).map(drop)
    })
}
