//! One rank's MPI handles, and the numbered requests that they stand for.

use rendez_model::{Collective, FastMap, Operation, Request};
use rendez_traces::RecordedCollective;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

/// A handle, and the address of the variable that held it.
pub(crate) type Handle = [u64; 2];

/// An operation in progress.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Active {
    /// [`Request::NULL`] once `MPI_Request_get_status` has found it complete.
    pub request: Request,
    /// For a receive, its communicator's handle.
    pub receives_on: Option<i32>,
    /// Whether the program has asked to cancel it.
    pub cancelling: bool,
}

impl Active {
    pub fn new(request: Request, receives_on: Option<i32>) -> Active {
        Active { request, receives_on, cancelling: false }
    }
}

/// A collective as a trace has it, but for its request.
#[derive(Clone, Debug)]
pub(crate) enum LoggedCollective {
    /// Among all the members of a communicator.
    Whole(RecordedCollective),
    /// Among neighbours, for which a [`RecordedCollective`] has no room.
    Neighbours(Arc<Collective>),
}

/// What a persistent request starts.
#[derive(Clone, Debug)]
pub(crate) enum Prepared {
    Message { operation: Operation, receives_on: Option<i32> },
    Collective(LoggedCollective),
}

#[derive(Debug, Default)]
pub(crate) struct Requests {
    free: BinaryHeap<Reverse<Request>>,
    used: u32,
    started: u64,
    /// By handle, address and age. Sends that were complete at once may all have one handle.
    active: BTreeMap<(Handle, u64), Active>,
    /// By handle.
    pub persistent: FastMap<u64, Prepared>,
    /// The messages that matched probes have set aside, by their handles.
    pub claimed: FastMap<u64, Active>,
    /// Those that the program freed while they were in progress.
    pub freed: Vec<Active>,
    /// The handles of which the latest run of waits has taken one request out of several.
    ambiguous: Vec<u64>,
    /// Whether some wait may have been put down to the wrong send.
    pub guessed: bool,
}

impl Requests {
    /// The lowest number that is not in use.
    pub fn number(&mut self) -> Request {
        self.free.pop().map_or_else(
            || {
                self.used += 1;
                Request(self.used - 1)
            },
            |Reverse(request)| request,
        )
    }

    pub fn release(&mut self, request: Request) {
        self.free.push(Reverse(request));
    }

    pub fn start(&mut self, handle: Handle, active: Active) {
        self.started += 1;
        self.active.insert((handle, self.started), active);
    }

    /// Takes out what each handle of a call's list stands for. Those that go on must be [put back](Requests::put_back).
    pub fn take(&mut self, handles: &[Handle]) -> Vec<Option<Taken>> {
        let mut taken: Vec<_> = handles.iter().map(|&handle| self.take_first(handle, handle)).collect();
        for (&handle, taken) in handles.iter().zip(&mut taken) {
            // The handle was copied out of its variable, or that variable has held it for several sends.
            if taken.is_none() || self.has_any(handle, handle) {
                *taken = taken.or_else(|| self.take_first([handle[0], 0], [handle[0], u64::MAX]));
                let has_rival = self.has_any([handle[0], 0], [handle[0], u64::MAX]);
                self.ambiguous.extend(has_rival.then_some(handle[0]));
            }
        }
        taken
    }

    /// Ends a run of waits. If it has completed every send with a handle, their order does not matter.
    pub fn end_waits(&mut self) {
        while let Some(handle) = self.ambiguous.pop() {
            self.guessed |= self.has_any([handle, 0], [handle, u64::MAX]);
        }
    }

    fn has_any(&self, first: Handle, last: Handle) -> bool {
        self.active.range((first, 0)..=(last, u64::MAX)).next().is_some()
    }

    fn take_first(&mut self, first: Handle, last: Handle) -> Option<Taken> {
        let key = *self.active.range((first, 0)..=(last, u64::MAX)).next()?.0;
        Some(Taken { key, active: self.active.remove(&key)? })
    }

    pub fn put_back(&mut self, taken: impl IntoIterator<Item = Option<Taken>>) {
        self.active.extend(taken.into_iter().flatten().map(|taken| (taken.key, taken.active)));
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Taken {
    key: (Handle, u64),
    pub active: Active,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Starts sends with one handle in these variables, and then waits for each run of variables in turn.
    fn waited(starts: &[u64], runs: &[&[u64]]) -> (Vec<u32>, bool) {
        let (mut requests, mut taken) = (Requests::default(), Vec::new());
        for &address in starts {
            let request = requests.number();
            requests.start([7, address], Active::new(request, None));
        }
        for &run in runs {
            taken.extend(
                run.iter().map(|&address| requests.take(&[[7, address]])[0].unwrap().active.request.0),
            );
            requests.end_waits();
        }
        (taken, requests.guessed)
    }

    #[test]
    fn sends_that_share_a_handle_are_told_apart_by_their_variables() {
        assert_eq!(waited(&[100, 108, 116], &[&[108], &[116], &[100]]), (vec![1, 2, 0], false));
    }

    #[test]
    fn a_copied_handle_is_a_guess_unless_all_its_sends_are_waited_for_together() {
        assert_eq!(waited(&[100, 100], &[&[208, 200]]), (vec![0, 1], false));
        assert_eq!(waited(&[100], &[&[200]]), (vec![0], false));
        assert_eq!(waited(&[100, 100], &[&[208], &[200]]), (vec![0, 1], true));
        assert_eq!(waited(&[100, 100], &[&[100], &[100]]), (vec![0, 1], true));
    }
}
