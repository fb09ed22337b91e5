//! One rank's MPI handles, and the numbered requests that they stand for.

use rendez_model::{FastMap, Operation, Request};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

/// A handle, and the address of the variable that held it.
pub(crate) type Handle = [u64; 2];

/// An operation in progress.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Active {
    pub request: Request,
    /// For a receive, its communicator's handle.
    pub receives_on: Option<i32>,
}

#[derive(Debug, Default)]
pub(crate) struct Requests {
    free: BinaryHeap<Reverse<Request>>,
    used: u32,
    started: u64,
    /// By handle, address and age. Sends that were complete at once may all have one handle.
    active: BTreeMap<(Handle, u64), Active>,
    /// What each persistent request starts.
    pub persistent: FastMap<u64, (Operation, Option<i32>)>,
    /// The messages that matched probes have set aside, by their handles.
    pub claimed: FastMap<u64, Active>,
    /// Those that the program freed while they were in progress.
    pub detached: Vec<Request>,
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
        let mut unsure = Vec::new();
        for (&[handle, _], taken) in handles.iter().zip(&mut taken).filter(|(_, taken)| taken.is_none()) {
            *taken = self.take_first([handle, 0], [handle, u64::MAX]);
            unsure.extend(taken.map(|_| handle));
        }
        self.guessed |= unsure
            .into_iter()
            .any(|handle| self.active.range(([handle, 0], 0)..([handle, u64::MAX], 0)).next().is_some());
        taken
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

    #[test]
    fn sends_that_share_a_handle_are_told_apart_by_their_variables() {
        let mut requests = Requests::default();
        for address in [100, 108, 116] {
            let request = requests.number();
            requests.start([7, address], Active { request, receives_on: None });
        }
        let mut take = |address| {
            (requests.take(&[[7, address]])[0].map(|taken| taken.active.request.0), requests.guessed)
        };
        assert_eq!(
            [take(108), take(999), take(116), take(116)],
            [(Some(1), false), (Some(0), true), (Some(2), true), (None, true)]
        );
    }
}
