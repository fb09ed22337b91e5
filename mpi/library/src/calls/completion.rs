//! Starting, completing and freeing requests.

use crate::error::{Error, Result, from_callback};
use crate::freedoms::{self, start_order};
use crate::interface::*;
use crate::library::LIBRARY;
use crate::origin::Origin;
use crate::request::{Role, Special, State};
use crate::threads::unlocked;
use rendez_model::{Quorum, Request};
use std::cell::Cell;

pub(super) fn put_empty(statuses: StatusOut, index: usize) {
    statuses.put(index, &Status::EMPTY);
    statuses.put_error(index, Code::SUCCESS);
}

fn under_way(handle: &impl RequestVariable) -> bool {
    matches!(LIBRARY.requests.find(handle.get()), Ok((_, State::Active | State::Paired | State::Outside)))
}

/// The errors of a call that completes several requests, which go into their statuses.
struct Outcomes<'a> {
    statuses: StatusOut<'a>,
    first: Option<Error>,
}

impl Outcomes<'_> {
    #[inline(always)]
    fn deliver(&mut self, request: Request, handle: &impl RequestVariable, index: usize) {
        let outcome = LIBRARY.requests.deliver(request, handle, (self.statuses, index));
        if outcome.is_err() || self.first.is_some() {
            self.note(index, outcome);
        }
    }

    #[cold]
    fn note(&mut self, index: usize, outcome: Result<()>) {
        self.statuses.put_error(index, outcome.as_ref().map_or_else(|error| error.class, |()| Code::SUCCESS));
        if self.first.is_none() {
            (0..index).for_each(|earlier| self.statuses.put_error(earlier, Code::SUCCESS));
            self.first = outcome.err();
        }
    }

    fn end(self) -> Result<()> {
        let Some(mut error) = self.first else { return Ok(()) };
        error.class = Code::ERR_IN_STATUS;
        Err(error)
    }
}

/// Completes one of the requests. `flag` makes it a test, and `index` is told which it was.
#[inline(always)]
fn any(
    handles: &[impl RequestVariable],
    index: Option<Out<Option<usize>>>,
    flag: Option<Out<bool>>,
    status: StatusOut,
) -> Result<()> {
    let (status, flag, index) = (
        status.check()?,
        flag.map(|flag| flag.check()).transpose()?,
        index.map(|index| index.check()).transpose()?,
    );
    if let Some(index) = index.filter(|_| crate::agent::may_exist()) {
        // The previous result would tell the checker's states apart by the order of their requests.
        index.set(None)?;
        status.put(0, &Status::EMPTY);
    }
    let chosen = LIBRARY.requests.progress(
        handles,
        if index.is_some() { Quorum::Any } else { Quorum::All },
        flag.is_none(),
    )?;
    let tell = |place: Option<usize>, complete: bool| {
        index.map_or(Ok(()), |index| index.set(place))?;
        flag.map_or(Ok(()), |flag| flag.set(complete))
    };
    for (place, handle) in handles.iter().enumerate().skip(chosen) {
        if let (request, State::Finished) = LIBRARY.requests.find(handle.get())? {
            tell(Some(place), true)?;
            return LIBRARY.requests.deliver(request, handle, (status, 0));
        }
    }
    let complete = !handles.iter().any(under_way);
    if complete {
        put_empty(status, 0);
    }
    tell(None, complete)
}

/// Completes all of the requests. `flag` makes it a test.
#[inline(always)]
fn all(handles: &[impl RequestVariable], flag: Option<Out<bool>>, statuses: StatusOut) -> Result<()> {
    let (flag, statuses) = (
        flag.map(|flag| flag.check()).transpose()?,
        if handles.is_empty() { statuses } else { statuses.check()? },
    );
    LIBRARY.requests.progress(handles, Quorum::All, flag.is_none())?;
    if let Some(flag) = flag {
        let complete = !handles.iter().any(under_way);
        flag.set(complete)?;
        if !complete {
            return Ok(());
        }
    }
    let mut outcomes = Outcomes { statuses, first: None };
    for (index, handle) in handles.iter().enumerate().skip(LIBRARY.requests.deliver_plain(handles, statuses))
    {
        match LIBRARY.requests.find(handle.get())? {
            (request, State::Finished) => outcomes.deliver(request, handle, index),
            _ => put_empty(statuses, index),
        }
    }
    outcomes.end()
}

/// Completes those of the requests that are over.
#[inline(always)]
fn some(
    handles: &[impl RequestVariable],
    blocking: bool,
    count: Out<Option<usize>>,
    indices: Out<usize>,
    statuses: StatusOut,
) -> Result<()> {
    let (count, indices) = (count.check()?, if handles.is_empty() { indices } else { indices.check()? });
    let statuses = if handles.is_empty() { statuses } else { statuses.check()? };
    LIBRARY.requests.progress(handles, Quorum::Some, blocking)?;
    let (mut outcomes, mut done) = (Outcomes { statuses, first: None }, 0);
    for (place, handle) in handles.iter().enumerate() {
        if let (request, State::Finished) = LIBRARY.requests.find(handle.get())? {
            indices.write(done, place)?;
            outcomes.deliver(request, handle, done);
            done += 1;
        }
    }
    count.set((done > 0 || handles.iter().any(under_way)).then_some(done))?;
    outcomes.end()
}

/// A request that is not the null one.
fn non_null(handle: RequestId) -> Result<(Request, State)> {
    ensure!(handle != RequestId::NULL, ERR_REQUEST, "the request is null");
    let (request, state) = LIBRARY.requests.find(handle)?;
    ensure!(state != State::Claimed, ERR_REQUEST, "a message is not a request");
    Ok((request, state))
}

fn start_persistent(handle: RequestId) -> Result<()> {
    let (request, state) = non_null(handle)?;
    let slot = LIBRARY.requests.slot(request);
    let (special, comm) = (slot.special.clone(), slot.comm.clone());
    drop(slot);
    let started = match special.as_deref() {
        Some(Special::Persistent { start, .. }) if state == State::Inactive => start(request),
        Some(Special::Persistent { .. }) => Err(error!(ERR_REQUEST, "the request is already active")),
        _ => Err(error!(ERR_REQUEST, "the request is not persistent")),
    };
    started.map_err(|error| error.on(comm))
}

/// Leaves an active request to end by itself.
fn release(request: Request) {
    LIBRARY.requests.slot(request).state = State::Released;
    with_backend!(|backend| backend.release(request));
}

/// Gives up the request of a send or a receive, whether or not it is over.
pub(super) fn abandon(request: Request) {
    let is_active = LIBRARY.requests.slot(request).state == State::Active;
    if is_active { release(request) } else { LIBRARY.requests.close(request) }
}

pub(crate) fn start(request: In<RequestId>) -> Result<()> {
    start_persistent(request.get()?)
}

pub(crate) fn startall(count: usize, requests: &impl RequestArray) -> Result<()> {
    let handles = requests.variables(count)?;
    if !freedoms::are_explored() {
        return handles.iter().try_for_each(|handle| start_persistent(handle.get()));
    }
    let matching = |handle| match LIBRARY.requests.slot(non_null(handle).ok()?.0).special.as_deref() {
        Some(&Special::Persistent { matching, .. }) => matching,
        _ => None,
    };
    let matchings: Vec<_> = handles.iter().map(|handle| matching(handle.get())).collect();
    let order = start_order::order(&matchings, |count| with_backend!(|backend| backend.choose(count)));
    order.into_iter().try_for_each(|index| start_persistent(handles[index].get()))
}

#[inline(always)]
pub(crate) fn wait(request: &impl RequestArray, status: StatusOut) -> Result<()> {
    any(request.variables(1)?, None, None, status)
}

#[inline(always)]
pub(crate) fn test(request: &impl RequestArray, flag: Out<bool>, status: StatusOut) -> Result<()> {
    any(request.variables(1)?, None, Some(flag), status)
}

#[inline(always)]
pub(crate) fn waitany(
    count: usize,
    requests: &impl RequestArray,
    index: Out<Option<usize>>,
    status: StatusOut,
) -> Result<()> {
    any(requests.variables(count)?, Some(index), None, status)
}

#[inline(always)]
pub(crate) fn testany(
    count: usize,
    requests: &impl RequestArray,
    index: Out<Option<usize>>,
    flag: Out<bool>,
    status: StatusOut,
) -> Result<()> {
    any(requests.variables(count)?, Some(index), Some(flag), status)
}

#[inline(always)]
pub(crate) fn waitall(count: usize, requests: &impl RequestArray, statuses: StatusOut) -> Result<()> {
    all(requests.variables(count)?, None, statuses)
}

#[inline(always)]
pub(crate) fn testall(
    count: usize,
    requests: &impl RequestArray,
    flag: Out<bool>,
    statuses: StatusOut,
) -> Result<()> {
    all(requests.variables(count)?, Some(flag), statuses)
}

#[inline(always)]
pub(crate) fn waitsome(
    count: usize,
    requests: &impl RequestArray,
    done: Out<Option<usize>>,
    indices: Out<usize>,
    statuses: StatusOut,
) -> Result<()> {
    some(requests.variables(count)?, true, done, indices, statuses)
}

#[inline(always)]
pub(crate) fn testsome(
    count: usize,
    requests: &impl RequestArray,
    done: Out<Option<usize>>,
    indices: Out<usize>,
    statuses: StatusOut,
) -> Result<()> {
    some(requests.variables(count)?, false, done, indices, statuses)
}

pub(crate) fn request_get_status(request: RequestId, flag: Out<bool>, status: StatusOut) -> Result<()> {
    let (handle, flag, status) = (Cell::new(request), flag.check()?, status.check()?);
    LIBRARY.requests.progress(std::slice::from_ref(&handle), Quorum::All, false)?;
    flag.set(!under_way(&handle))?;
    match LIBRARY.requests.find(request)? {
        (request, State::Finished) => {
            let (ended, queried) = LIBRARY.requests.status(request);
            status.put(0, &ended);
            return queried;
        }
        (_, State::Inactive) => put_empty(status, 0),
        _ => {}
    }
    Ok(())
}

pub(crate) fn request_free(request: &impl RequestArray) -> Result<()> {
    let handle = &request.variables(1)?[0];
    let is_awaited = |number| match LIBRARY.requests.slot(number).special.as_deref() {
        Some(Special::General { is_awaited, .. }) => Some(is_awaited.get()),
        _ => None,
    };
    match non_null(handle.get())? {
        // A wait has made a receive of a generalized request, which has since been completed or has not.
        (number, State::Active) if is_awaited(number) == Some(false) => {
            with_backend!(|backend| backend.wait(&[number], Quorum::All, true));
            return LIBRARY.requests.free(number, handle);
        }
        (number, State::Active) if is_awaited(number) == Some(true) => {
            LIBRARY.requests.slot(number).state = State::Released
        }
        (number, State::Active) => {
            let role = LIBRARY.requests.slot(number).role;
            ensure!(!role.is_collective(), ERR_REQUEST, "a collective under way cannot be freed");
            if let Role::File { .. } = role {
                // It waits for no other rank.
                return wait(request, &IgnoreStatus);
            }
            release(number);
        }
        (number, State::Paired) => {
            LIBRARY.requests.parts(number).into_iter().for_each(abandon);
            LIBRARY.requests.close(number);
        }
        (number, State::Outside) => LIBRARY.requests.slot(number).state = State::Released,
        (number, _) => return LIBRARY.requests.free(number, handle),
    }
    handle.set(RequestId::NULL);
    Ok(())
}

pub(crate) fn cancel(request: In<RequestId>) -> Result<()> {
    let (number, state) = non_null(request.get()?)?;
    let slot = LIBRARY.requests.slot(number);
    let (special, role) = (slot.special.clone(), slot.role);
    drop(slot);
    ensure!(state != State::Inactive, ERR_REQUEST, "the request is not active");
    ensure!(!role.is_collective(), ERR_REQUEST, "a collective cannot be cancelled");
    if let Role::File { .. } = role {
        // It has moved its bytes already.
        return Ok(());
    }
    if let Some(Special::General { cancel, state: extra, is_awaited, .. }) = special.as_deref() {
        let is_complete = state != State::Outside && !is_awaited.get();
        let code = cancel.as_ref().map_or(Code::SUCCESS, |cancel| unlocked(|| cancel(*extra, is_complete)));
        return from_callback(code, "request's cancel");
    }
    // The status of a paired request is that of its receive, so only that can be cancelled.
    let number = if state == State::Paired { LIBRARY.requests.parts(number)[0] } else { number };
    if LIBRARY.requests.find(crate::request::handle(number))?.1 == State::Active {
        with_backend!(|backend| backend.cancel(number));
    }
    Ok(())
}

pub(crate) fn grequest_start(
    query: QueryFunction,
    free: FreeFunction,
    cancel: CancelFunction,
    state: Address,
    request: Out<RequestId>,
) -> Result<()> {
    LIBRARY.requests.open(request, |number| {
        let special = Special::General {
            query,
            free,
            cancel,
            state,
            origin: Origin::here(LIBRARY.call()),
            is_awaited: Cell::new(false),
        };
        LIBRARY.requests.set(number, State::Outside, Role::Send, None).special = Some(special.into());
        Ok(())
    })
}

pub(crate) fn grequest_complete(request: RequestId) -> Result<()> {
    LIBRARY.requests.complete_general(request)
}
