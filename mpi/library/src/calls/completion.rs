//! Starting, completing and freeing requests, and reading statuses.

use crate::abi::*;
use crate::datatype::Basic;
use crate::error::{Error, Result, from_callback};
use crate::library::LIBRARY;
use crate::request::{Role, Special, State};
use rendez_model::{Quorum, Request};
use std::cell::Cell;

fn put_empty(statuses: StatusOut, index: usize) {
    statuses.put(index, &Status::EMPTY);
    statuses.put_error(index, SUCCESS);
}

fn under_way(handle: &Cell<RequestId>) -> bool {
    matches!(LIBRARY.requests.find(handle.get()), Ok((_, State::Active | State::Outside)))
}

/// The errors of a call that completes several requests, which go into their statuses.
struct Outcomes {
    statuses: StatusOut,
    first: Option<Error>,
}

impl Outcomes {
    #[inline(always)]
    fn deliver(&mut self, request: Request, handle: &Cell<RequestId>, index: usize) {
        let outcome = LIBRARY.requests.deliver(request, handle, (self.statuses, index));
        if outcome.is_err() || self.first.is_some() {
            self.note(index, outcome);
        }
    }

    #[cold]
    fn note(&mut self, index: usize, outcome: Result<()>) {
        self.statuses.put_error(index, outcome.as_ref().map_or_else(|error| error.class, |()| SUCCESS));
        if self.first.is_none() {
            (0..index).for_each(|earlier| self.statuses.put_error(earlier, SUCCESS));
            self.first = outcome.err();
        }
    }

    fn end(self) -> Result<()> {
        let Some(mut error) = self.first else { return Ok(()) };
        error.class = ERR_IN_STATUS;
        Err(error)
    }
}

/// Completes one of the requests. `flag` makes it a test, and `index` is told which it was.
#[inline(always)]
fn any(
    handles: &[Cell<RequestId>],
    index: Option<Out<i32>>,
    flag: Option<Out<i32>>,
    status: StatusOut,
) -> Result<()> {
    let (status, flag, index) =
        (status.check()?, flag.map(Out::check).transpose()?, index.map(Out::check).transpose()?);
    let first = LIBRARY.requests.progress(
        handles,
        if index.is_some() { Quorum::Any } else { Quorum::All },
        flag.is_none(),
    )?;
    let tell = |place: i32, complete: bool| {
        index.map_or(Ok(()), |index| index.set(place))?;
        flag.map_or(Ok(()), |flag| flag.flag(complete))
    };
    for place in (first..handles.len()).chain(0..first) {
        let handle = &handles[place];
        if let (request, State::Finished) = LIBRARY.requests.find(handle.get())? {
            tell(place as i32, true)?;
            return LIBRARY.requests.deliver(request, handle, (status, 0));
        }
    }
    let complete = !handles.iter().any(under_way);
    if complete {
        put_empty(status, 0);
    }
    tell(UNDEFINED, complete)
}

/// Completes all of the requests. `flag` makes it a test.
#[inline(always)]
fn all(handles: &[Cell<RequestId>], flag: Option<Out<i32>>, statuses: StatusOut) -> Result<()> {
    let (flag, statuses) =
        (flag.map(Out::check).transpose()?, if handles.is_empty() { statuses } else { statuses.check()? });
    LIBRARY.requests.progress(handles, Quorum::All, flag.is_none())?;
    if let Some(flag) = flag {
        flag.flag(!handles.iter().any(under_way))?;
        if flag.get()? == 0 {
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
fn some(
    handles: &[Cell<RequestId>],
    blocking: bool,
    count: Out<i32>,
    indices: Out<i32>,
    statuses: StatusOut,
) -> Result<()> {
    let (count, indices) = (count.check()?, indices.cells(handles.len())?);
    let statuses = if handles.is_empty() { statuses } else { statuses.check()? };
    LIBRARY.requests.progress(handles, Quorum::Some, blocking)?;
    let (mut outcomes, mut done) = (Outcomes { statuses, first: None }, 0);
    for (place, handle) in (0..).zip(handles) {
        if let (request, State::Finished) = LIBRARY.requests.find(handle.get())? {
            indices[done].set(place);
            outcomes.deliver(request, handle, done);
            done += 1;
        }
    }
    count.set(if done == 0 && !handles.iter().any(under_way) { UNDEFINED } else { done as i32 })?;
    outcomes.end()
}

/// A request that is not the null one.
fn real(handle: RequestId) -> Result<(Request, State)> {
    ensure!(handle != REQUEST_NULL, ERR_REQUEST, "the request is null");
    let (request, state) = LIBRARY.requests.find(handle)?;
    ensure!(state != State::Claimed, ERR_REQUEST, "a message is not a request");
    Ok((request, state))
}

fn start(handle: RequestId) -> Result<()> {
    let (request, state) = real(handle)?;
    let slot = LIBRARY.requests.slot(request);
    let (special, comm) = (slot.special.clone(), slot.comm.clone());
    drop(slot);
    let started = match special.as_deref() {
        Some(Special::Persistent(start)) if state == State::Inactive => start(request),
        Some(Special::Persistent(_)) => Err(error!(ERR_REQUEST, "the request is already active")),
        _ => Err(error!(ERR_REQUEST, "the request is not persistent")),
    };
    started.map_err(|error| error.on(comm))
}

/// Leaves an active request to end by itself.
pub(super) fn release(request: Request) {
    LIBRARY.requests.slot(request).state = State::Released;
    with_backend!(|backend| backend.release(request));
}

/// How many basic elements a status stands for.
fn elements(status: In<Status>, datatype: TypeId) -> Result<Option<u64>> {
    Ok(datatype.get()?.map.signature.convert(status.get()?.bytes(), Basic::size, |_| 1))
}

fn set_elements(status: Out<Status>, datatype: TypeId, count: i64) -> Result<()> {
    ensure!(count >= 0, ERR_COUNT, "the count {count} is negative");
    let bytes = datatype.get()?.map.signature.convert(count as u64, |_| 1, Basic::size);
    status.set(status.get()?.with(bytes.unwrap_or(0), status.get()?.cancelled()))
}

/// A figure as an `int`, or `MPI_UNDEFINED` if there is none or it does not fit.
pub(super) fn narrow(figure: Option<u64>) -> i32 {
    figure.and_then(|figure| figure.try_into().ok()).unwrap_or(UNDEFINED)
}

calls! {
    fn MPI_Start(request: Out<RequestId>) {
        start(request.get()?)
    }

    fn MPI_Startall(count: i32, requests: Out<RequestId>) {
        requests.cells(length(count)?)?.iter().try_for_each(|request| start(request.get()))
    }

    fn MPI_Wait(request: Out<RequestId>, status: StatusOut) {
        any(request.cells(1)?, None, None, status)
    }

    fn MPI_Test(request: Out<RequestId>, flag: Out<i32>, status: StatusOut) {
        any(request.cells(1)?, None, Some(flag), status)
    }

    fn MPI_Waitany(count: i32, requests: Out<RequestId>, index: Out<i32>, status: StatusOut) {
        any(requests.cells(length(count)?)?, Some(index), None, status)
    }

    fn MPI_Testany(count: i32, requests: Out<RequestId>, index: Out<i32>, flag: Out<i32>, status: StatusOut) {
        any(requests.cells(length(count)?)?, Some(index), Some(flag), status)
    }

    fn MPI_Waitall(count: i32, requests: Out<RequestId>, statuses: StatusOut) {
        all(requests.cells(length(count)?)?, None, statuses)
    }

    fn MPI_Testall(count: i32, requests: Out<RequestId>, flag: Out<i32>, statuses: StatusOut) {
        all(requests.cells(length(count)?)?, Some(flag), statuses)
    }

    fn MPI_Waitsome(count: i32, requests: Out<RequestId>, outcount: Out<i32>, indices: Out<i32>, statuses: StatusOut) {
        some(requests.cells(length(count)?)?, true, outcount, indices, statuses)
    }

    fn MPI_Testsome(count: i32, requests: Out<RequestId>, outcount: Out<i32>, indices: Out<i32>, statuses: StatusOut) {
        some(requests.cells(length(count)?)?, false, outcount, indices, statuses)
    }

    fn MPI_Request_get_status(request: RequestId, flag: Out<i32>, status: StatusOut) {
        let (handle, flag, status) = (Cell::new(request), flag.check()?, status.check()?);
        LIBRARY.requests.progress(std::slice::from_ref(&handle), Quorum::All, false)?;
        flag.flag(!under_way(&handle))?;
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

    fn MPI_Request_free(request: Out<RequestId>) {
        let handle = &request.cells(1)?[0];
        match real(handle.get())? {
            (number, State::Active) => {
                let role = LIBRARY.requests.slot(number).role;
                ensure!(role != Role::Collective, ERR_REQUEST, "a collective under way cannot be freed");
                release(number);
            }
            (number, State::Outside) => LIBRARY.requests.slot(number).state = State::Released,
            (number, _) => return LIBRARY.requests.free(number, handle),
        }
        request.set(REQUEST_NULL)
    }

    fn MPI_Cancel(request: Out<RequestId>) {
        let (number, state) = real(request.get()?)?;
        let slot = LIBRARY.requests.slot(number);
        let (special, role) = (slot.special.clone(), slot.role);
        drop(slot);
        ensure!(state != State::Inactive, ERR_REQUEST, "the request is not active");
        ensure!(role != Role::Collective, ERR_REQUEST, "a collective cannot be cancelled");
        if let Some(&Special::General { cancel, state: extra, .. }) = special.as_deref() {
            let code = cancel.map_or(0, |cancel| cancel(extra, (state == State::Finished).into()));
            return from_callback(code, "request's cancel");
        }
        if state == State::Active {
            with_backend!(|backend| backend.cancel(number));
        }
        Ok(())
    }

    fn MPI_Grequest_start(
        query: QueryFunction, free: FreeFunction, cancel: CancelFunction, state: Address, request: Out<RequestId>,
    ) {
        LIBRARY.requests.open(request, |number| {
            let special = Special::General { query, free, cancel, state };
            LIBRARY.requests.set(number, State::Outside, Role::Send, None).special = Some(special.into());
            Ok(())
        })
    }

    fn MPI_Grequest_complete(request: RequestId) {
        LIBRARY.requests.complete_general(request)
    }

    fn MPI_Get_count(status: In<Status>, datatype: TypeId, count: Out<i32>) {
        let (bytes, size) = (status.get()?.bytes(), datatype.get()?.map.size);
        count.set(narrow(bytes.is_multiple_of(size).then(|| bytes / size.max(1))))
    }

    fn MPI_Get_elements(status: In<Status>, datatype: TypeId, count: Out<i32>) {
        count.set(narrow(elements(status, datatype)?))
    }

    fn MPI_Get_elements_x(status: In<Status>, datatype: TypeId, count: Out<i64>) {
        count.set(elements(status, datatype)?.map_or(UNDEFINED.into(), |elements| elements as i64))
    }

    fn MPI_Test_cancelled(status: In<Status>, flag: Out<i32>) {
        flag.flag(status.get()?.cancelled())
    }

    fn MPI_Status_set_elements(status: Out<Status>, datatype: TypeId, count: i32) {
        set_elements(status, datatype, count.into())
    }

    fn MPI_Status_set_elements_x(status: Out<Status>, datatype: TypeId, count: i64) {
        set_elements(status, datatype, count)
    }

    fn MPI_Status_set_cancelled(status: Out<Status>, flag: i32) {
        status.set(status.get()?.with(status.get()?.bytes(), flag != 0))
    }

    fn MPI_Status_c2f(status: In<Status>, integers: Out<i32>) {
        integers.cast().set(status.get()?)
    }

    fn MPI_Status_f2c(integers: In<i32>, status: Out<Status>) {
        status.set(integers.cast().get()?)
    }
}
