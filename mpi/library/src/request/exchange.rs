//! The request of `MPI_Isendrecv`. It stands for a receive and a send, which have requests that the program cannot name.

use super::{Requests, Role, Special, State, handle};
use crate::error::Result;
use crate::interface::{Handle, RequestId};
use rendez_model::{Quorum, Request};
use std::cell::Cell;
use std::rc::Rc;

impl Requests {
    /// Makes `request` stand for a receive and a send that have been started.
    pub fn pair(&self, request: Request, parts: [Request; 2]) {
        let comm = self.slot(parts[0]).comm.clone();
        self.set(request, State::Paired, Role::Send, comm).special = Some(Rc::new(Special::Exchange(parts)));
    }

    /// The receive and the send of a request that is [`State::Paired`].
    pub fn parts(&self, request: Request) -> [Request; 2] {
        match self.slot(request).special.as_deref() {
            Some(&Special::Exchange(parts)) => parts,
            _ => unreachable!("a paired request has parts"),
        }
    }

    /// The parts of a paired request that are not over. If there are none, the request becomes finished.
    fn open_parts(&self, request: Request) -> Vec<Request> {
        let parts = self.parts(request);
        let open: Vec<_> = parts.into_iter().filter(|&part| self.slot(part).state == State::Active).collect();
        if open.is_empty() {
            let mut receive = self.slot(parts[0]);
            let (status, error) = (receive.status, receive.error.take());
            drop(receive);
            parts.into_iter().for_each(|part| self.close(part));
            let mut slot = self.slot(request);
            (slot.state, slot.status, slot.error, slot.special) = (State::Finished, status, error, None);
        }
        open
    }

    /// Finishes the paired requests that are over, and gives the handles that each of `handles` still waits for.
    fn awaited(&self, handles: &[RequestId]) -> Result<Vec<Vec<RequestId>>> {
        let awaited = |&given: &RequestId| {
            let parts = match self.find(given)? {
                (request, State::Paired) => self.open_parts(request),
                _ => Vec::new(),
            };
            Ok(if parts.is_empty() { vec![given] } else { parts.into_iter().map(handle).collect() })
        };
        handles.iter().map(awaited).collect()
    }

    /// [`Requests::progress`] for a list with a paired request.
    #[cold]
    #[inline(never)]
    pub(super) fn progress_with_pairs(
        &self,
        handles: &[RequestId],
        quorum: Quorum,
        blocking: bool,
    ) -> Result<usize> {
        let mut awaited = self.awaited(handles)?;
        loop {
            // A wait for any or some needs each request at its place, so it takes a pair's parts one after the other.
            let most = if quorum == Quorum::All { 2 } else { 1 };
            let list: Vec<_> = awaited.iter().flat_map(|parts| &parts[..most.min(parts.len())]).collect();
            let list: Vec<_> = list.into_iter().copied().map(Cell::new).collect();
            let chosen = self.progress(&list, quorum, blocking)?;
            let earlier = std::mem::replace(&mut awaited, self.awaited(handles)?);
            let is_finished =
                |it: &RequestId| *it != RequestId::NULL && matches!(self.find(*it), Ok((_, State::Finished)));
            let is_answered = match quorum {
                Quorum::All => true,
                Quorum::Any => is_finished(&handles[chosen]),
                Quorum::Some => handles.iter().any(is_finished),
            };
            if is_answered || awaited == earlier {
                return Ok(if is_answered { chosen } else { 0 });
            }
        }
    }
}
