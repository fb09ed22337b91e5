//! The tool information interface, `MPI_T`. The library has no variables, events or categories, which the standard
//! allows. These calls are thread-safe, and their errors go to no handler.

use crate::error::{self, Reaction, Result};
use crate::interface::{Address, Code, InOut, Out, ThreadLevel};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// By how many the calls of `MPI_T_init_thread` outnumber those of `MPI_T_finalize`.
static USERS: AtomicUsize = AtomicUsize::new(0);

/// What every session of performance variables is, as none holds anything.
const SESSION: Address = Address(1);

fn require(condition: bool, code: Code) -> Result<()> {
    if condition { Ok(()) } else { Err(error::new(code, String::new()).to(Reaction::Answer)) }
}

/// Like [`require`], once the interface has been initialized.
fn require_when_ready(condition: bool, code: Code) -> Result<()> {
    require(USERS.load(Relaxed) > 0, Code::T_ERR_NOT_INITIALIZED)?;
    require(condition, code)
}

pub(crate) fn init(required: ThreadLevel, provided: Out<ThreadLevel>) -> Result<()> {
    require(!provided.is_null(), Code::T_ERR_INVALID)?;
    USERS.fetch_add(1, Relaxed);
    provided.set(required)
}

pub(crate) fn finalize() -> Result<()> {
    let had_users = USERS.fetch_update(Relaxed, Relaxed, |users| users.checked_sub(1)).is_ok();
    require(had_users, Code::T_ERR_NOT_INITIALIZED)
}

pub(crate) fn count(count: Out<i32>) -> Result<()> {
    require_when_ready(!count.is_null(), Code::T_ERR_INVALID)?;
    count.set(0)
}

pub(crate) fn create_session(session: Out<Address>) -> Result<()> {
    require_when_ready(!session.is_null(), Code::T_ERR_INVALID)?;
    session.set(SESSION)
}

pub(crate) fn free_session(session: InOut<Address>) -> Result<()> {
    require_when_ready(session.get().ok() == Some(SESSION), Code::T_ERR_INVALID_SESSION)?;
    session.set(Address(0))
}

/// Starts, stops or resets variables. The only handle but the null one is `MPI_T_PVAR_ALL_HANDLES`.
pub(crate) fn on_all_handles(session: Address, handle: Address) -> Result<()> {
    require_when_ready(session == SESSION, Code::T_ERR_INVALID_SESSION)?;
    require(handle != Address(0), Code::T_ERR_INVALID_HANDLE)
}

pub(crate) fn no_such_index() -> Result<()> {
    require_when_ready(false, Code::T_ERR_INVALID_INDEX)
}

pub(crate) fn no_such_name() -> Result<()> {
    require_when_ready(false, Code::T_ERR_INVALID_NAME)
}

pub(crate) fn no_such_handle() -> Result<()> {
    require_when_ready(false, Code::T_ERR_INVALID_HANDLE)
}
