//! The calls of threads that are in MPI at the same time.

use crate::ranks::Entry;
use crate::semantics::calls::Awaited;
use rendez_control::Query;
use rendez_model::finding::{Fact, Kind, StopReason};
use rendez_model::{Call, Property, Quorum, Rank, Request, Violation};

/// A thread's call as calls of a rank that has one thread, which is all that traces and the engine know.
pub(crate) struct Halves {
    /// Those that it begins with, none of which blocks.
    pub starts: Vec<Call<'static>>,
    /// The one that gives its result, if it has one.
    pub end: Option<Call<'static>>,
}

impl Halves {
    pub fn of(call: &Call<'static>) -> Halves {
        let wait = |requests: &[Request]| {
            Some(Call::Wait { requests: requests.to_vec().into(), quorum: Quorum::All, blocking: true })
        };
        let starts = || call.operations().map(Call::Start).collect();
        match call {
            Call::Block(operation) => Halves { starts: starts(), end: wait(&[operation.request()]) },
            Call::SendRecv(send, receive) => {
                Halves { starts: starts(), end: wait(&[send.request, receive.request]) }
            }
            Call::Collective(collective) if collective.blocking => {
                let mut start = collective.clone();
                start.to_mut().blocking = false;
                Halves { starts: vec![Call::Collective(start)], end: wait(&[collective.request]) }
            }
            Call::Wait { .. } | Call::Probe(_) | Call::Choose(_) => {
                Halves { starts: Vec::new(), end: Some(call.clone()) }
            }
            _ => Halves { starts: vec![call.clone()], end: None },
        }
    }
}

/// The rule that a thread breaks by making a call while another thread is in one.
fn broken_rule(new: &Entry, other: &Entry) -> Option<&'static str> {
    if new.query == Query::Finalize || other.query == Query::Finalize {
        return Some("MPI_Finalize must follow the calls of all threads, and another thread is in a call");
    }
    if let (Some(Call::Collective(one)), Some(Call::Collective(other))) = (new.call(), other.call()) {
        let [one, other] =
            [one, other].map(|call| (call.collective.comm, call.collective.series, &call.collective.members));
        return (one == other).then_some("another thread is in a collective call on the same communicator");
    }
    let (one, other) = Awaited::of(new).zip(Awaited::of(other))?;
    let is_shared =
        |it: &Request| ![Request::NULL, Request::COMPLETE].contains(it) && other.requests().contains(it);
    one.requests()
        .iter()
        .any(is_shared)
        .then_some("another thread is waiting for or testing the same request")
}

/// The violation of two calls that threads of one rank may not be in at the same time.
pub(crate) fn forbidden_overlap(
    shared: &crate::ranks::Shared,
    rank: Rank,
    new: &Entry,
    other: &Entry,
) -> Option<Violation> {
    let message = broken_rule(new, other)?.into();
    let site = shared.sites().site(new.at);
    let reason = StopReason::MpiError { function: shared.sites().function(site).into(), message };
    let violation = Violation::new(Kind::Stopped { rank, property: Property::Usage, reason });
    Some(violation.note(rank, Some(site), Fact::MadeCall).note(rank, shared.site(other.at), Fact::MadeCall))
}
