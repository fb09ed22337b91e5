//! Sessions and their process sets.
//!
//! A rank joins its job once, at its first `MPI_Init` or `MPI_Session_init`. A program may start a session after it has
//! ended all others, so only its exit, or an `MPI_Finalize` with no session open, makes the rank leave.

use super::{collectives, environment, groups, info};
use crate::error::{self, Error, Result};
use crate::interface::*;
use crate::library::{LIBRARY, Phase, SHARED, world};
use crate::objects::{Group, Handler, HandlerAction, Session};
use crate::plan::{Plan, Spec};
use crate::{agent, backend, request};
use libc::{c_int, c_void};
use rendez_model::{CollectiveKind, Quorum, Rank};
use std::cell::Cell;
use std::rc::Rc;

const PROCESS_SETS: [&str; 2] = ["mpi://WORLD", "mpi://SELF"];

/// The values of the hint `thread_level`.
const THREAD_LEVELS: [(&str, ThreadLevel); 4] = [
    ("MPI_THREAD_SINGLE", ThreadLevel::Single),
    ("MPI_THREAD_FUNNELED", ThreadLevel::Funneled),
    ("MPI_THREAD_SERIALIZED", ThreadLevel::Serialized),
    ("MPI_THREAD_MULTIPLE", ThreadLevel::Multiple),
];

/// The members of a process set.
pub(super) fn process_set(name: &[u8]) -> Result<Vec<Rank>> {
    match PROCESS_SETS.iter().position(|known| name.eq_ignore_ascii_case(known.as_bytes())) {
        Some(0) => Ok((0..world().world_size).map(Rank).collect()),
        Some(_) => Ok(vec![world().world_rank]),
        None => Err(error!(ERR_ARG, "there is no process set `{}`", name.escape_ascii())),
    }
}

fn handler_for_session(handle: HandlerId) -> Result<Rc<Handler>> {
    Handler::for_kind(handle, "a session", |action| matches!(action, HandlerAction::CallForSession(_)))
}

/// The same error, for the handler of a session.
fn for_handler(error: Error, handler: &Handler, session: SessionId) -> Error {
    error.to(handler.action.clone().on_session(session))
}

/// Runs the body of a call whose errors go to the session's handler.
fn with(handle: SessionId, body: impl FnOnce(&Rc<Session>) -> Result<()>) -> Result<()> {
    let session = handle.get()?;
    body(&session).map_err(|error| for_handler(error, &session.handler.borrow(), handle))
}

/// Has the rank leave its job when the process exits.
#[allow(unsafe_code, reason = "it registers a function with the C library")]
fn leave_at_exit() {
    unsafe extern "C" {
        fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn exiting(status: c_int, process: *mut c_void) {
        // A forked child is no rank. A rank that fails, or that lacks its `MPI_Finalize`, is reported for that.
        let is_rank = process.addr() == std::process::id() as usize;
        if !is_rank
            || status != 0
            || SHARED.phase() == Phase::Finalized
            || SHARED.world_phase() == Phase::Running
        {
            return;
        }
        agent::enter();
        let _lock = crate::threads::lock::enter();
        LIBRARY.call.set(&"MPI_Session_finalize");
        if SHARED.phase() == Phase::Running && SHARED.world_phase() == Phase::Unstarted {
            let error = error!(ERR_OTHER, "the rank exits without calling it");
            backend::raised(LIBRARY.call(), &error);
            backend::abort(1, &error.describe(LIBRARY.call()));
        }
        environment::leave();
        agent::leave();
    }
    static ONCE: std::sync::Once = std::sync::Once::new();
    // SAFETY: The function is never unloaded, and does not follow its argument.
    ONCE.call_once(|| unsafe {
        on_exit(exiting, std::ptr::without_provenance_mut(std::process::id() as usize));
    });
}

pub(crate) fn init(info: InfoId, handler: HandlerId, out: Out<SessionId>) -> Result<()> {
    let handler = handler_for_session(handler)?;
    let start = || {
        // `MPI_INFO_ENV` does not exist before the rank has joined, and has no hints then.
        let asked = if info == InfoId::ENV { None } else { info::hint(info, "thread_level")? };
        let asked = asked.as_deref().unwrap_or(b"MPI_THREAD_SINGLE");
        let level = THREAD_LEVELS.iter().find(|(name, _)| name.as_bytes() == asked);
        let level = level.ok_or_else(|| error!(ERR_ARG, "`{}` is no thread level", asked.escape_ascii()))?.1;
        let out = out.check()?;
        // All sessions share one level, and a later one may belong to another thread.
        environment::join(level.max(ThreadLevel::Serialized))?;
        leave_at_exit();
        out.set(LIBRARY.sessions.insert(Session::new(handler.clone()))?)
    };
    start().map_err(|error| for_handler(error, &handler, SessionId::NULL))
}

/// MPI lets the end of a session wait for the members of its communicators, for all of them at the same time.
fn may_synchronize(session: &Session) -> Result<()> {
    let (mut requests, connected) = (Vec::new(), session.take_connected());
    for comm in connected.iter().cloned() {
        let plan = Plan::new(Spec::new(LIBRARY.call(), &comm, CollectiveKind::Neighbours))?;
        requests.push(LIBRARY.requests.start(|request| collectives::start(request, comm, plan))?);
    }
    let handles: Vec<_> = requests.iter().map(|&request| Cell::new(request::handle(request))).collect();
    LIBRARY.requests.progress(&handles, Quorum::All, true)?;
    requests.into_iter().for_each(|request| LIBRARY.requests.close(request));
    let mut ended = LIBRARY.ended_contexts.borrow_mut();
    ended.extend(connected.iter().map(|comm| comm.context.get()));
    ended.sort_unstable();
    Ok(())
}

pub(crate) fn finalize(session: InOut<SessionId>) -> Result<()> {
    let handle = session.get()?;
    with(handle, |session| may_synchronize(session))?;
    LIBRARY.sessions.remove(handle)?;
    if LIBRARY.sessions.is_empty() && SHARED.world_phase() != Phase::Running {
        // The program may free the buffer now.
        if LIBRARY.attached.get().is_some() {
            super::point_to_point::buffer_detach(&Discard, &Discard)?;
        }
        SHARED.enter_phase(Phase::Idle);
    }
    session.set(SessionId::NULL)
}

pub(crate) fn get_info(session: SessionId, used: Out<InfoId>) -> Result<()> {
    let level = THREAD_LEVELS[world().thread_level as usize].0;
    let pairs = [("thread_level", level), ("mpi_memory_alloc_kinds", "mpi,system")];
    with(session, |_| {
        info::publish(LIBRARY.call(), pairs.map(|(key, value)| (key.into(), value.into())).into(), used)
    })
}

pub(crate) fn get_num_psets(session: SessionId, info: InfoId, count: Out<usize>) -> Result<()> {
    with(session, |_| info::check_hints(info).and_then(|()| count.set(PROCESS_SETS.len())))
}

/// If there is no `room`, says how much the name takes.
pub(crate) fn get_nth_pset(
    session: SessionId,
    info: InfoId,
    n: i32,
    room: InOut<i64>,
    name: Out<u8>,
) -> Result<()> {
    with(session, |_| {
        info::check_hints(info)?;
        let found = PROCESS_SETS
            .get(n as usize)
            .ok_or_else(|| error!(ERR_ARG, "there is no process set number {n}"))?;
        match Count(room.get()?).get()? {
            0 => room.set(found.len() as i64 + 1),
            room => name.text(room, found.as_bytes()).map(drop),
        }
    })
}

pub(crate) fn get_pset_info(session: SessionId, name: In<u8>, out: Out<InfoId>) -> Result<()> {
    with(session, |_| {
        let size = process_set(&name.text()?)?.len();
        info::publish(LIBRARY.call(), vec![("mpi_size".into(), size.to_string().into())], out)
    })
}

pub(crate) fn group_from_pset(session: SessionId, name: In<u8>, out: Out<GroupId>) -> Result<()> {
    with(session, |session| {
        let ranks = process_set(&name.text()?)?;
        groups::publish(Group::in_session(ranks, world().world_rank, Rc::downgrade(session)), out)
    })
}

pub(crate) fn create_handler(function: SessionHandlerFunction, handler: Out<HandlerId>) -> Result<()> {
    handler.check()?.set(Handler::user(HandlerAction::CallForSession(function)).acquire()?)
}

pub(crate) fn set_handler(session: SessionId, handler: HandlerId) -> Result<()> {
    with(session, |session| {
        handler_for_session(handler).map(|handler| drop(session.handler.replace(handler)))
    })
}

pub(crate) fn get_handler(session: SessionId, handler: Out<HandlerId>) -> Result<()> {
    with(session, |session| handler.check()?.set(session.handler.borrow().acquire()?))
}

pub(crate) fn call_handler(session: SessionId, code: Code) -> Result<()> {
    let error = error::new(code, format!("the program raised {code}"));
    let error = for_handler(error, &session.get()?.handler.borrow(), session);
    error::raise(LIBRARY.call.get(), None, error).map(drop).map_err(|fatal| fatal.to(error::Reaction::EndJob))
}
