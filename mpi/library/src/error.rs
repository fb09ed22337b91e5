//! MPI's errors, and the way from a failed call to its handler.

use crate::interface::{Code, CommId};
use crate::library::{LIBRARY, Phase, SHARED, lock};
use crate::objects::{Communicator, HandlerAction};
use crate::{agent, backend};
use rendez_model::Property;
use rendez_model::finding::StopReason;
use std::rc::Rc;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a call failed. It is one pointer, so that a call that succeeds pays nothing for it.
pub(crate) type Error = Box<Failure>;

pub(crate) struct Failure {
    /// One of the `MPI_ERR_` classes, or a code that the program's callback returned.
    pub class: Code,
    /// The class that it had before a call that completes several requests made it `MPI_ERR_IN_STATUS`.
    cause: Code,
    pub message: String,
    /// The communicator whose handler takes it, where the call's arguments do not say.
    pub comm: Option<Rc<Communicator>>,
    /// What takes it instead, if it belongs to something that is no communicator.
    reaction: Option<Reaction>,
    /// Whether the program is at fault. It is not if the system refuses a call on a file.
    pub is_misuse: bool,
}

/// An error handler together with the object whose error it takes.
pub(crate) enum Reaction {
    EndJob,
    Return,
    /// The error is the call's ordinary result, and no fault of the program's.
    Answer,
    Call(Box<dyn FnOnce(Code)>),
}

impl Failure {
    /// The same error, for this communicator's handler.
    pub fn on(mut self: Error, comm: Option<Rc<Communicator>>) -> Error {
        self.comm = comm;
        self
    }

    /// The same error, for this handler.
    pub fn to(mut self: Error, reaction: Reaction) -> Error {
        self.reaction = Some(reaction);
        self
    }

    /// The property that the checker reports it under.
    pub fn property(&self) -> Property {
        if self.cause == Code::ERR_TRUNCATE { Property::Truncation } else { Property::Usage }
    }

    /// The last words of a job that it ends.
    pub fn describe(&self, call: &str) -> String {
        let class = if self.class.meaning().is_some() { self.class } else { Code::ERR_OTHER };
        format!("{call}: {} ({class})", self.message)
    }
}

/// An error of a class, with a formatted message.
macro_rules! error {
    ($class:ident, $($message:tt)*) => {
        (crate::error::cold(move || crate::error::new(crate::interface::Code::$class, format!($($message)*))))
    };
}

/// Returns an error unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $class:ident, $($message:tt)*) => {
        if !$condition {
            return Err(error!($class, $($message)*));
        }
    };
}

/// Keeps the making of a message out of the path of a call that succeeds.
#[cold]
#[inline(never)]
pub(crate) fn cold(make: impl FnOnce() -> Error) -> Error {
    make()
}

pub(crate) fn new(class: Code, message: String) -> Error {
    Box::new(Failure { class, cause: class, message, comm: None, reaction: None, is_misuse: true })
}

/// The result of one of the program's callbacks.
pub(crate) fn from_callback(code: Code, callback: &str) -> Result<()> {
    if code == Code::SUCCESS {
        Ok(())
    } else {
        Err(new(code, format!("the {callback} function returned {code}")))
    }
}

#[cold]
pub(crate) fn out_of_phase() -> Error {
    let when = match (SHARED.phase(), SHARED.world_phase()) {
        (_, Phase::Finalized) => "after MPI_Finalize",
        (Phase::Idle, _) => "after MPI_Session_finalize",
        _ => "before MPI_Init",
    };
    error!(ERR_OTHER, "it is called {when}")
}

/// Gives an error to its communicator's handler. The result is the call's, or the error again if it is fatal.
pub(crate) fn raise(call: &'static &'static str, comm: Option<CommId>, mut error: Error) -> Result<Code> {
    // A callback may have made calls of its own.
    LIBRARY.call.set(call);
    let Some(comm) = error.comm.take().or_else(|| LIBRARY.comms.find(comm?)) else {
        return raise_by_default(call, error);
    };
    let action = comm.handler.borrow().action.clone();
    invoke(call, Some((comm.handle.get(), action)), error)
}

/// Like [`raise`], for an error of no communicator. Any thread may call it at any time.
pub(crate) fn raise_by_default(call: &'static str, error: Error) -> Result<Code> {
    let handler = lock(&SHARED.default_handler).clone();
    invoke(call, handler, error)
}

/// Follows a change of a communicator's handler.
pub(crate) fn update_default_handler() {
    // MPI 3 gives the errors of no communicator to the world, and MPI 4 to self. Programs count on either.
    let handler = |comm| Some((comm, LIBRARY.comms.find(comm)?.handler.borrow().action.clone()));
    let mut handlers = [CommId::WORLD, CommId::SELF].into_iter().filter_map(handler);
    *lock(&SHARED.default_handler) = handlers.find(|(_, action)| !matches!(action, HandlerAction::EndJob));
}

fn invoke(call: &'static str, handler: Option<(CommId, HandlerAction)>, mut error: Error) -> Result<Code> {
    let handler = handler.filter(|_| SHARED.phase() == Phase::Running);
    let of_communicator = || handler.map_or(Reaction::EndJob, |(comm, action)| action.on_communicator(comm));
    let reaction = error.reaction.take().unwrap_or_else(of_communicator);
    if let Reaction::Answer = reaction {
        return Ok(error.class);
    }
    let is_fatal = matches!(reaction, Reaction::EndJob);
    if is_fatal || error.class == Code::ERR_UNSUPPORTED_OPERATION {
        backend::raised(call, &error);
    }
    if is_fatal {
        return Err(error);
    }
    if agent::get().is_some() && error.is_misuse {
        let message = format!("{}, and the program's error handler takes that", error.message);
        agent::report_call(
            call,
            error.property(),
            true,
            StopReason::MpiError { function: call.into(), message },
        );
    }
    lock(&SHARED.codes).latest = Some((error.class, format!("{call}: {}", error.message)));
    if let Reaction::Call(function) = reaction {
        crate::threads::lock::without(|| function(error.class));
    }
    Ok(error.class)
}

/// One of the program's own error codes.
pub(crate) struct AddedCode {
    pub class: Code,
    pub text: Vec<u8>,
}

pub(crate) struct Codes {
    /// Those that [`Code::Added`] counts, with `None` for each that the program has removed.
    pub added: Vec<Option<AddedCode>>,
    /// The class of the last error, with its call and its cause.
    pub latest: Option<(Code, String)>,
}
