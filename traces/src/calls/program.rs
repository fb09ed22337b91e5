//! One rank of a trace, as a program.

use super::recorded_results::waiting_for_nobody;
use super::{Calls, Fidelity, Lookahead, collectives};
use crate::{Cursor, Entry, Origin, Record, RecordedCollective, Trace};
use rendez_model::finding::Kind;
use rendez_model::{
    Call, Collective, CollectiveCall, CollectiveKind, Comm, Envelope, Event, Execution, InputError,
    Operation, Pattern, ProbeCall, Program, Quorum, Rank, Reader, RecvCall, Reply, Request, SendCall, Site,
    Source, State, Status, Stop, StopKind, Tag, Writer,
};
use std::borrow::Cow;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

/// No message fits this.
pub(crate) const MATCHES_NOTHING: Pattern =
    Pattern { from: Source::Rank(Rank(0)), comm: Comm::MAX, tag: Some(Tag::MAX) };

/// A test that found nothing becomes this probe, which makes progress and can find nothing either.
const FAILED_POLL: ProbeCall = ProbeCall { pattern: MATCHES_NOTHING, blocking: false, claim: None };

/// The request of a recorded collective that blocks.
const BLOCKING: Request = Request(0);

/// How a call is made to wait for its recorded result, where the program's could have returned another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Held {
    /// The program's call would have returned by itself: a test, an `iprobe`, or a wait after a cancel.
    Returns,
    /// The program's call would have returned with any of these requests.
    ForAnyOf(Vec<Request>),
}

/// Makes one rank's recorded calls.
///
/// Unless they are verbatim, each request gets the next higher number, which leaves the first for [`BLOCKING`].
#[derive(Debug)]
pub struct TraceProgram {
    calls: Calls,
    rank: Rank,
    cursor: Cursor,
    lookahead: Lookahead,
    /// The calls that the last record stands for, and that have not been made yet.
    queue: VecDeque<(Call<'static>, Site)>,
    /// How many [`RecordedCollective`]s have been read.
    collectives_read: u64,
    /// The last of them as it was called, which the next may repeat.
    last_collective: Option<Arc<Collective>>,
    /// The communicators whose members the engine has been told.
    defined: BTreeSet<Comm>,
    /// When the last call returned.
    returned_ns: Option<u64>,
    /// Whether the last record was a failed poll. Consecutive ones are made only once.
    polled: bool,
    /// Whether the last record's call now waits where the program's could have returned. Like `uncancelled`,
    /// it changes no call, and so is no part of the state.
    pub(crate) held_for_result: Option<Held>,
    /// The open requests whose cancels failed, and are left out.
    uncancelled: BTreeSet<Request>,
}

fn renumbered(request: Request) -> Request {
    Request(request.0.saturating_add(1))
}

fn wait_for(requests: Vec<Request>) -> Call<'static> {
    Call::Wait { requests: requests.into(), quorum: Quorum::All, blocking: true }
}

fn exactly(message: Envelope) -> Pattern {
    Pattern { from: Source::Rank(message.source), comm: message.comm, tag: Some(message.tag) }
}

impl TraceProgram {
    pub(super) fn new(calls: Calls, rank: Rank) -> TraceProgram {
        let (cursor, lookahead) = (calls.trace.cursor(rank), Lookahead::default());
        let (queue, collectives_read, last_collective, defined, polled, held_for_result, uncancelled) =
            Default::default();
        TraceProgram {
            calls,
            rank,
            cursor,
            lookahead,
            queue,
            collectives_read,
            last_collective,
            defined,
            returned_ns: Some(0),
            polled,
            held_for_result,
            uncancelled,
        }
    }

    /// Takes in one record, and says whether it is now a call to make. Any that must come before that are queued.
    #[inline(always)]
    fn read(&mut self, &mut Entry { at_ns, ref mut record }: &mut Entry) -> Result<bool, InputError> {
        self.held_for_result = None;
        match record {
            Record::Event(Event::Called(..)) if self.calls.fidelity == Fidelity::Verbatim => {
                self.returned_ns = None;
                return Ok(true);
            }
            Record::Event(Event::Called(call, site)) => {
                self.spend_until(at_ns, *site);
                let polled = std::mem::take(&mut self.polled);
                self.define_communicator(call, *site);
                return Ok(self.adapt(call)? && !(polled && self.polled));
            }
            Record::Collective(call, site) => {
                self.spend_until(at_ns, *site);
                self.queue_collective(call, *site)?;
            }
            Record::Event(Event::Returned(_)) => self.returned_ns = self.returned_ns.or(Some(at_ns)),
            _ => {}
        }
        Ok(false)
    }

    /// A real program's work shows only as the time between its calls.
    fn spend_until(&mut self, at_ns: u64, site: Site) {
        let real = matches!(self.calls.trace.header().origin, Origin::Record | Origin::Otf2);
        let gap_ns = self.returned_ns.take().map_or(0, |since_ns| at_ns.saturating_sub(since_ns));
        if real && self.calls.timed && gap_ns > 0 {
            self.queue.push_back((Call::Compute(gap_ns), site));
        }
    }

    /// Makes a recorded call fit for any protocol, and says whether it is to be made at all.
    #[inline]
    fn adapt(&mut self, call: &mut Call<'static>) -> Result<bool, InputError> {
        if let Some(results) = &self.calls.recorded_results
            && !results.rewrite(self.rank, self.cursor.position(), call)
        {
            return Ok(false);
        }
        match call {
            Call::Start(operation) | Call::Block(operation) => match operation {
                Operation::Recv(recv) => self.receive(recv)?,
                Operation::Send(SendCall { request, .. })
                | Operation::RecvClaimed { request, .. }
                | Operation::Detach(request) => *request = renumbered(*request),
            },
            Call::Collective(call) => {
                let call = call.to_mut();
                call.request = renumbered(call.request);
                if call.execution != Execution::Schedule {
                    (call.execution, call.collective) =
                        (self.calls.execution, self.share(Collective::clone(&call.collective)));
                }
            }
            Call::SendRecv(send, recv) => {
                send.request = renumbered(send.request);
                self.receive(recv)?;
            }
            Call::Wait { requests, quorum: Quorum::All, blocking: true } => self.renumber(requests.to_mut()),
            Call::Wait { requests, quorum, blocking } => match Lookahead::reply(&self.cursor)? {
                Some(Reply::Done(done)) => {
                    let mut listed = std::mem::take(requests).into_owned();
                    listed.retain(|&request| request != Request::NULL);
                    let may_return = |request: &Request| {
                        *request == Request::COMPLETE || self.uncancelled.contains(request)
                    };
                    let has_choice = done.len() < listed.len() || *quorum == Quorum::Some;
                    if !*blocking || (has_choice && listed.iter().any(may_return)) {
                        self.held_for_result = Some(Held::Returns);
                    } else if has_choice {
                        listed.iter_mut().for_each(|request| *request = renumbered(*request));
                        self.held_for_result = Some(Held::ForAnyOf(listed));
                    }
                    let mut given = done.iter().map(|done| done.request).collect();
                    self.renumber(&mut given);
                    *call = wait_for(given);
                }
                None if *blocking => self.renumber(requests.to_mut()),
                _ => *call = self.failed_poll(),
            },
            Call::Probe(probe) => match Lookahead::reply(&self.cursor)? {
                Some(Reply::NotYet) | None if !probe.blocking => *call = self.failed_poll(),
                reply => {
                    if let (Some(Reply::Found(Some(message))), Fidelity::Forced) =
                        (reply, self.calls.fidelity)
                    {
                        probe.pattern = exactly(message);
                    }
                    self.held_for_result = (!probe.blocking).then_some(Held::Returns);
                    (probe.blocking, probe.claim) = (true, probe.claim.map(renumbered));
                }
            },
            Call::Cancel(request) => match self.lookahead.status(&self.cursor, *request)? {
                Some(status) if !status.cancelled => {
                    self.uncancelled.insert(*request);
                    return Ok(false);
                }
                _ => *request = renumbered(*request),
            },
            Call::Choose(_) => return Ok(false),
            Call::Compute(_) => return Ok(self.calls.timed),
            _ => {}
        }
        Ok(true)
    }

    fn failed_poll(&mut self) -> Call<'static> {
        self.polled = true;
        Call::Probe(FAILED_POLL)
    }

    #[inline]
    fn receive(&mut self, RecvCall { request, pattern, .. }: &mut RecvCall) -> Result<(), InputError> {
        if self.calls.fidelity == Fidelity::Forced && (pattern.from == Source::Any || pattern.tag.is_none()) {
            match self.lookahead.status(&self.cursor, *request)? {
                Some(Status { message: Some(message), .. }) => *pattern = exactly(message),
                Some(Status { cancelled: true, .. }) => *pattern = MATCHES_NOTHING,
                _ => {}
            }
        }
        *request = renumbered(*request);
        Ok(())
    }

    /// Replaces each recorded request with the one that stands for it, and drops those that are never waited for.
    fn renumber(&mut self, requests: &mut Vec<Request>) {
        requests.retain_mut(|request| {
            if self.uncancelled.remove(request) {
                self.held_for_result = Some(Held::Returns);
            }
            let kept = ![Request::NULL, Request::COMPLETE].contains(request);
            *request = renumbered(*request);
            kept
        });
    }

    /// Before a wildcard that is the first on its communicator, queues the definition of that.
    fn define_communicator(&mut self, call: &Call<'_>, site: Site) {
        let (Call::Start(Operation::Recv(RecvCall { pattern, .. }))
        | Call::Block(Operation::Recv(RecvCall { pattern, .. }))
        | Call::SendRecv(_, RecvCall { pattern, .. })
        | Call::Probe(ProbeCall { pattern, .. })) = *call
        else {
            return;
        };
        let (comm, trace) = (pattern.comm, &self.calls.trace);
        let is_world =
            |members: &rendez_model::Group| members.len() == trace.header().ranks && members.is_ascending();
        if pattern.from == Source::Any && !is_world(trace.group(comm)) && self.defined.insert(comm) {
            let members = Some(Cow::Owned(trace.group(comm).clone()));
            self.queue.push_back((Call::Communicator { comm, members }, site));
        }
    }

    /// Fits a real program's collective to its execution. One that repeats the last is not allocated again.
    fn share(&mut self, mut collective: Collective) -> Arc<Collective> {
        if self.calls.execution == Execution::Schedule {
            collective = collectives::in_whole_words(collective);
        }
        self.last_collective.take_if(|last| **last != collective);
        self.last_collective.get_or_insert_with(|| Arc::new(collective)).clone()
    }

    /// Queues a recorded collective.
    fn queue_collective(&mut self, call: &RecordedCollective, site: Site) -> Result<(), InputError> {
        let (calls, number) = (&self.calls, self.collectives_read);
        self.collectives_read += 1;
        let (request, blocking) = (call.request.map_or(BLOCKING, renumbered), call.request.is_none());
        // No library sends messages to free a communicator, so there is no schedule to run.
        if calls.execution == Execution::Schedule
            && call.shape == CollectiveKind::Allreduce
            && call.sizes.is_empty()
        {
            self.queue.push_back((waiting_for_nobody(request, blocking), site));
            return Ok(());
        }
        let collective =
            collectives::with_blocks(&calls.trace, call, (self.rank, number), || calls.taken_blocks())?;
        let call = CollectiveCall {
            request,
            blocking,
            value: 0,
            execution: self.calls.execution,
            collective: self.share(collective),
        };
        self.queue.push_back((Call::Collective(Cow::Owned(call)), site));
        Ok(())
    }

    /// What follows the rank's last record: the check that its program failed there, if it did and has been
    /// told the same, and otherwise a `Finish` at [`Trace::END`].
    fn end(&self) -> Result<(Call<'static>, Site), Stop> {
        let violation = self.calls.trace.ending().and_then(|ending| ending.violation.as_ref());
        let stop = violation.filter(|_| self.calls.fidelity != Fidelity::Free).and_then(|violation| {
            let Kind::Stopped { rank, property, reason } = &*violation.kind else { return None };
            let site = violation.notes.first()?.site?;
            let stop = Stop { kind: StopKind::Violation(*property), site, reason: reason.clone() };
            (*rank == self.rank && self.returned_ns.is_some()).then_some(stop)
        });
        stop.map_or(Ok((Call::Finish, Trace::END)), Err)
    }
}

impl Program for TraceProgram {
    fn resume(&mut self, _: &Reply<'_>) -> Result<(Call<'_>, Site), Stop> {
        let unreadable = |error: InputError| Stop {
            kind: StopKind::Error,
            site: Trace::END,
            reason: error.to_string().into(),
        };
        loop {
            if let Some(next) = self.queue.pop_front() {
                return Ok(next);
            }
            let mut entry = Entry { at_ns: 0, record: Record::Gone };
            if !self.cursor.read_into(&mut entry).map_err(unreadable)? {
                return self.end();
            }
            let kept = self.read(&mut entry).map_err(unreadable)?;
            match entry.record {
                Record::Event(Event::Called(call, site)) if kept && self.queue.is_empty() => {
                    return Ok((call, site));
                }
                Record::Event(Event::Called(call, site)) if kept => self.queue.push_back((call, site)),
                _ => {}
            }
        }
    }
}

impl State for TraceProgram {
    fn encode(&self, out: &mut Writer) {
        out.put(&(
            self.cursor.position(),
            &self.queue,
            self.collectives_read,
            &self.defined,
            self.returned_ns,
            self.polled,
        ));
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        let position;
        (position, self.queue, self.collectives_read, self.defined, self.returned_ns, self.polled) =
            from.get();
        self.cursor.seek(position);
    }
}
