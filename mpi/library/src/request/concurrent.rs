//! What requests need when several threads may be in calls at once.

use super::{BLOCKING, Requests, Special, State};
use crate::backend::{self, Data};
use crate::buffer::Typed;
use crate::datatype::BasicType;
use crate::error::Result;
use crate::interface::{Buffer, RequestId};
use rendez_model::{Comm, Operation, Pattern, Quorum, RecvCall, Request, SendCall, Source, Tag};
use rendez_transports::Region;
use std::cell::Cell;

/// The context of the empty message by which a rank tells itself that a generalized request is complete. The tag is the
/// request's number. No communicator has this context.
const COMPLETIONS: Comm = Comm(Comm::MAX.0 - 1);

fn with_no_data<T>(work: impl FnOnce(Data<'_>) -> Result<T>) -> Result<T> {
    let typed = Typed::new(Buffer::At(0), 0, BasicType::MPI_BYTE.id())?;
    work(Data { bytes: Region::EMPTY, typed: &typed, replaced: false })
}

impl Requests {
    /// Lends numbers to one thread's blocking call, in place of [`BLOCKING`].
    pub fn with_own_numbers<const COUNT: usize, T>(&self, call: impl FnOnce([Request; COUNT]) -> T) -> T {
        let reserve = |_| self.reserve().unwrap_or_else(|error| backend::abort(1, &error.message));
        let requests = std::array::from_fn(reserve);
        let result = call(requests);
        requests.into_iter().for_each(|request| self.close(request));
        result
    }

    /// The same for one operation. That of a matched probe's message has a number of its own already.
    pub fn with_own_number<T>(&self, mut operation: Operation, call: impl FnOnce(Operation) -> T) -> T {
        if operation.request() != BLOCKING[0] {
            return call(operation);
        }
        self.with_own_numbers(|[own]| {
            let (Operation::Send(SendCall { request, .. })
            | Operation::Recv(RecvCall { request, .. })
            | Operation::RecvClaimed { request, .. }
            | Operation::Detach(request)) = &mut operation;
            *request = own;
            call(operation)
        })
    }

    /// Makes a receive of each generalized request that is under way, so that a thread can wait for it or test it as any other,
    /// until another thread completes it. It then goes on as [`Requests::progress`] does.
    #[cold]
    #[inline(never)]
    pub(super) fn progress_with_general(
        &self,
        handles: Vec<RequestId>,
        quorum: Quorum,
        blocking: bool,
    ) -> Result<usize> {
        for &handle in &handles {
            let (request, State::Outside) = self.find(handle)? else { continue };
            let from = Source::Rank(with_backend!(|backend| backend.place()).0);
            let pattern = Pattern { from, comm: COMPLETIONS, tag: Some(Tag(request.0)) };
            let receive = Operation::Recv(RecvCall { request, pattern, room: 0, area: None });
            // Another thread may complete it while the checker pauses this one.
            let mut slot = self.slot(request);
            slot.state = State::Active;
            if let Some(Special::General { is_awaited, .. }) = slot.special.as_deref() {
                is_awaited.set(true);
            }
            drop(slot);
            with_no_data(|data| with_backend!(|backend| backend.start(receive, data)))?;
        }
        self.progress(&handles.into_iter().map(Cell::new).collect::<Vec<_>>(), quorum, blocking)
    }

    /// Completes a generalized request if a wait has made a receive of it, and says whether one has.
    pub(super) fn complete_awaited(&self, request: Request) -> Result<bool> {
        let special = self.slot(request).special.clone();
        if !matches!(special.as_deref(), Some(Special::General { is_awaited, .. }) if is_awaited.take()) {
            return Ok(false);
        }
        let is_freed = self.slot(request).state == State::Released;
        let to = Some(with_backend!(|backend| backend.place()).0);
        let send = SendCall {
            request: BLOCKING[0],
            to,
            comm: COMPLETIONS,
            tag: Tag(request.0),
            ..SendCall::default()
        };
        with_no_data(|data| with_backend!(|backend| backend.block(Operation::Send(send), data)))?;
        if is_freed {
            self.slot(request).state = State::Active;
            with_backend!(|backend| backend.wait(&[request], Quorum::All, true));
            self.free(request, &Cell::new(super::handle(request)))?;
        }
        Ok(true)
    }
}
