//! Requests that the program has freed while they were active.
//!
//! Their buffers stay MPI's until the program can know that they are over. For a send, that is when it has heard, through
//! any chain of messages, from the receiver after the receive.

use super::Context;
use super::calls::Awaited;
use super::state::{Job, Operation, Progress};
use crate::ranks::Response;
use rendez_control::Resumption;
use rendez_model::{self as model, Call, Done, Event, Mode, Quorum, Rank, Reply, Request, SendCall};

/// A rank that never hears from its receivers has at most so many complete sends whose buffers are still watched.
const UNCONFIRMED_MAX: usize = 256;

impl Operation {
    /// Whether it is a send that may read its buffer until the message is received.
    fn needs_receipt(&self) -> bool {
        let reads_on = |operation| matches!(operation, model::Operation::Send(SendCall { to: Some(_), mode, .. }) if mode != Mode::Buffered);
        let is_cancelled =
            matches!(&self.progress, Progress::Complete(completion) if completion.status.cancelled);
        !is_cancelled && self.entry.call().is_some_and(|call| call.operations().any(reads_on))
    }
}

impl Job {
    pub(super) fn free(&mut self, rank: Rank, request: Request, context: &mut Context) {
        let state = self.rank_mut(rank);
        state.freed.push(request);
        let operation = state.operation_mut(request);
        operation.is_freed = true;
        if operation.needs_receipt() {
            context.learn(|learnt| learnt.needs_clocks = true);
        }
    }

    /// Adds to a rank's answer the freed requests that have ended.
    pub(super) fn with_ended(
        &mut self,
        rank: Rank,
        mut response: Response,
        context: &mut Context,
    ) -> Response {
        let state = self.rank(rank);
        // The library gives the program the requests that it withholds with no further answer.
        let knowledge =
            || state.withheld.iter().filter_map(|(.., it)| it.stamp.as_ref()).chain([&state.clock]);
        let has_waited =
            || Awaited::of(state.entry()).is_some() || matches!(state.entry().call(), Some(Call::Probe(_)));
        let has_ended = |&(age, request): &(usize, Request)| {
            let operation = state.operation(request).expect("a freed request is active");
            let is_confirmed = operation
                .received
                .is_some_and(|(receiver, call)| knowledge().any(|stamp| stamp.calls_of(receiver) >= call));
            state.is_complete(request)
                && (is_confirmed || (has_waited() && (age >= UNCONFIRMED_MAX || !operation.needs_receipt())))
        };
        let ages = (0..state.freed.len()).rev();
        let ended: Vec<Request> =
            ages.zip(state.freed.iter().copied()).filter(has_ended).map(|(_, it)| it).collect();
        if ended.is_empty() {
            return response;
        }
        self.rank_mut(rank).freed.retain(|freed| !ended.contains(freed));
        let mut whole = Response {
            resumption: Resumption { ended: Vec::new(), ..response.resumption },
            payloads: Vec::new(),
        };
        for &request in &ended {
            let (_, completion) =
                self.take_complete(rank, request, &mut whole).expect("a freed request is active");
            whole.resumption.ended.push(Done { index: 0, request, status: completion.status });
        }
        let (call, at) =
            (Call::Wait { requests: ended.into(), quorum: Quorum::All, blocking: true }, self.at(rank));
        context.record(rank, |shared| Event::Called(call, shared.sites().site(at)));
        let done = (0..).zip(&whole.resumption.ended).map(|(index, it)| Done { index, ..*it });
        context.record(rank, |_| Event::Returned(Reply::Done(done.collect())));
        whole.payloads.append(&mut response.payloads);
        whole
    }
}
