//! MPI's errors, and the way from a failed call to its handler.

use crate::abi::{COMM_SELF, COMM_WORLD, CommId, ERROR_CLASSES};
use crate::backend;
use crate::library::{LIBRARY, Phase};
use crate::objects::Communicator;
use std::rc::Rc;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a call failed. It is one pointer, so that a call that succeeds pays nothing for it.
pub(crate) type Error = Box<Failure>;

pub(crate) struct Failure {
    /// One of the `MPI_ERR_` classes, or a code that the program's callback returned.
    pub class: i32,
    pub message: String,
    /// The communicator whose handler takes it, where the call's arguments do not say.
    pub comm: Option<Rc<Communicator>>,
}

impl Failure {
    /// The same error, for this communicator's handler.
    pub fn on(mut self: Error, comm: Option<Rc<Communicator>>) -> Error {
        self.comm = comm;
        self
    }
}

/// An error of a class, with a formatted message.
macro_rules! error {
    ($class:ident, $($message:tt)*) => {
        (crate::error::cold(move || crate::error::new(crate::abi::$class, format!($($message)*))))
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

pub(crate) fn new(class: i32, message: String) -> Error {
    Box::new(Failure { class, message, comm: None })
}

/// The result of one of the program's callbacks.
pub(crate) fn from_callback(code: i32, callback: &str) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(new(code, format!("the {callback} function returned {code}"))) }
}

#[cold]
pub(crate) fn out_of_phase() -> Error {
    let when = if LIBRARY.phase.get() == Phase::Unstarted { "before MPI_Init" } else { "after MPI_Finalize" };
    error!(ERR_OTHER, "it is called {when}")
}

/// Gives an error to its handler, and returns the call's result unless that ends the job.
#[cold]
#[inline(never)]
pub(crate) fn raise(call: &'static &'static str, comm: Option<CommId>, mut error: Error) -> i32 {
    // A callback may have made calls of its own.
    LIBRARY.call.set(call);
    let find = |comm: CommId| Some((comm, LIBRARY.comms.find(comm.0)?));
    let named = error.comm.take().map(|comm| (comm.handle.get(), comm)).or_else(|| find(comm?));
    // MPI 3 gives the errors of no communicator to the world, and MPI 4 to self. Programs count on either.
    let chosen = |(_, comm): &(CommId, Rc<Communicator>)| !comm.handler.borrow().is_fatal();
    let owner = named.or_else(|| [COMM_WORLD, COMM_SELF].into_iter().filter_map(find).find(chosen));
    let handler = owner.filter(|owner| chosen(owner) && LIBRARY.phase.get() == Phase::Running);
    backend::raised(&error);
    let Some((handle, comm)) = handler else {
        let name =
            ERROR_CLASSES.iter().find(|class| class.0 == error.class).map_or("ERR_OTHER", |class| class.1);
        backend::abort(error.class, &format!("{call}: {} (MPI_{name})", error.message));
    };
    LIBRARY.codes.borrow_mut().latest = Some((error.class, format!("{call}: {}", error.message)));
    let handler = comm.handler.borrow().clone();
    handler.call(handle, error.class);
    error.class
}

/// The program's own error codes, and the text of the last error.
pub(crate) struct Codes {
    /// The class and the text of each, from the first after `MPI_ERR_LASTCODE`.
    pub added: Vec<(i32, Vec<u8>)>,
    pub latest: Option<(i32, String)>,
}
