//! One rank of a trace, as a program.

use super::{Calls, Fidelity, Hop, Scout, Share};
use crate::{Cursor, Entry, Gathering, Origin, Record, Shape, Trace};
use rendez_model::finding::Kind;
use rendez_model::{
    Call, Collective, CollectiveCall, Comm, Envelope, Event, InputError, Mode, Operation, Pattern, ProbeCall,
    Program, Quorum, Rank, Reader, RecvCall, Reduction, Reply, Request, SendCall, Site, Source, State,
    Status, Stop, StopKind, Tag, Writer,
};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

/// No message fits this.
pub(crate) const NOTHING: Pattern =
    Pattern { from: Source::Rank(Rank(0)), comm: Comm::MAX, tag: Some(Tag::MAX) };

/// A test that found nothing becomes this probe, which makes progress and can find nothing either.
const VAIN_POLL: ProbeCall = ProbeCall { pattern: NOTHING, blocking: false, claim: None };

/// Makes one rank's recorded calls.
///
/// Unless they are verbatim, the trace's requests get the even numbers and collectives' messages the odd.
#[derive(Debug)]
pub struct Recital {
    calls: Calls,
    rank: Rank,
    cursor: Cursor,
    scout: Scout,
    /// The calls that the last record stands for, and that have not been made yet.
    queue: VecDeque<(Call<'static>, Site)>,
    /// The odd requests, halved, of each collective that is in progress and does not block.
    parts: BTreeMap<Request, Range<u32>>,
    /// When the last call returned.
    returned_ns: Option<u64>,
    /// Whether the last record was a poll in vain; a run of them is made once.
    polled: bool,
    /// Whether the last record's call now waits where the program's could have returned. Like `uncancelled`,
    /// it changes no call, and so is no part of the state.
    pub(crate) insists: bool,
    /// The open requests whose cancels failed, and are left out.
    uncancelled: BTreeSet<Request>,
}

fn even(request: Request) -> Request {
    Request(request.0.saturating_mul(2))
}

fn odd(part: u32) -> Request {
    Request(part.saturating_mul(2).saturating_add(1))
}

fn wait_for(requests: Vec<Request>) -> Call<'static> {
    Call::Wait { requests: requests.into(), quorum: Quorum::All, blocking: true }
}

fn exactly(message: Envelope) -> Pattern {
    Pattern { from: Source::Rank(message.source), comm: message.comm, tag: Some(message.tag) }
}

impl Recital {
    pub(super) fn new(calls: Calls, rank: Rank) -> Recital {
        let (cursor, scout) = (calls.trace.cursor(rank), Scout::default());
        let (queue, parts, polled, insists, uncancelled) = Default::default();
        Recital {
            calls,
            rank,
            cursor,
            scout,
            queue,
            parts,
            returned_ns: Some(0),
            polled,
            insists,
            uncancelled,
        }
    }

    /// Takes in one record, and says whether it is now a call to make. Any that must come before that are queued.
    #[inline(always)]
    fn read(&mut self, &mut Entry { at_ns, ref mut record }: &mut Entry) -> Result<bool, InputError> {
        self.insists = false;
        match record {
            Record::Event(Event::Called(..)) if self.calls.fidelity == Fidelity::Verbatim => {
                self.returned_ns = None;
                return Ok(true);
            }
            Record::Event(Event::Called(call, site)) => {
                self.spend_until(at_ns, *site);
                let polled = std::mem::take(&mut self.polled);
                return Ok(self.adapt(call)? && !(polled && self.polled));
            }
            Record::Gathering(call, site) => {
                self.spend_until(at_ns, *site);
                self.gather(call, *site)?;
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
                | Operation::Collective(CollectiveCall { request, .. }) => *request = even(*request),
            },
            Call::SendRecv(send, recv) => {
                send.request = even(send.request);
                self.receive(recv)?;
            }
            Call::Wait { requests, quorum: Quorum::All, blocking: true } => self.renumber(requests.to_mut()),
            Call::Wait { requests, blocking, .. } => match Scout::reply(&self.cursor)? {
                Some(Reply::Done(done)) => {
                    let listed = requests.iter().filter(|&&request| request != Request::NULL).count();
                    self.insists = !*blocking || done.len() < listed;
                    let mut given = done.iter().map(|done| done.request).collect();
                    self.renumber(&mut given);
                    *call = wait_for(given);
                }
                None if *blocking => self.renumber(requests.to_mut()),
                _ => *call = self.poll_in_vain(),
            },
            Call::Probe(probe) => match Scout::reply(&self.cursor)? {
                Some(Reply::NotYet) | None if !probe.blocking => *call = self.poll_in_vain(),
                reply => {
                    if let (Some(Reply::Found(Some(message))), Fidelity::Forced) =
                        (reply, self.calls.fidelity)
                    {
                        probe.pattern = exactly(message);
                    }
                    self.insists = !probe.blocking;
                    (probe.blocking, probe.claim) = (true, probe.claim.map(even));
                }
            },
            Call::Cancel(request) => match self.scout.status(&self.cursor, *request)? {
                Some(status) if !status.cancelled => {
                    self.uncancelled.insert(*request);
                    return Ok(false);
                }
                _ => *request = even(*request),
            },
            Call::Choose(_) => return Ok(false),
            Call::Compute(_) => return Ok(self.calls.timed),
            _ => {}
        }
        Ok(true)
    }

    fn poll_in_vain(&mut self) -> Call<'static> {
        self.polled = true;
        Call::Probe(VAIN_POLL)
    }

    #[inline]
    fn receive(&mut self, RecvCall { request, pattern, .. }: &mut RecvCall) -> Result<(), InputError> {
        if self.calls.fidelity == Fidelity::Forced && (pattern.from == Source::Any || pattern.tag.is_none()) {
            match self.scout.status(&self.cursor, *request)? {
                Some(Status { message: Some(message), .. }) => *pattern = exactly(message),
                Some(Status { cancelled: true, .. }) => *pattern = NOTHING,
                _ => {}
            }
        }
        *request = even(*request);
        Ok(())
    }

    /// Replaces each recorded request with those that stand for it.
    fn renumber(&mut self, requests: &mut Vec<Request>) {
        let mut messages = Vec::new();
        requests.retain_mut(|request| {
            self.insists |= self.uncancelled.remove(request);
            let parts = self.parts.remove(request).map(|parts| messages.extend(parts.map(odd)));
            let kept = parts.is_none() && *request != Request::NULL;
            *request = even(*request);
            kept
        });
        requests.append(&mut messages);
    }

    /// Queues the model's own collective if there is one, and otherwise sends and receives.
    fn gather(&mut self, call: &Gathering, site: Site) -> Result<(), InputError> {
        let trace = &self.calls.trace;
        let (members, ranks) = (trace.members(call.comm), trace.header().ranks);
        let count = members.map_or(ranks, |members| members.len() as u32);
        let place = members
            .map_or(Some(self.rank.index()), |members| members.iter().position(|&rank| rank == self.rank));
        let Some(place) = place.filter(|_| call.root < count) else {
            let how = "a collective's caller or root is not in its communicator";
            return Err(InputError::new(format!(
                "{} is damaged in a record of rank {}: {how}",
                trace.name(),
                self.rank
            )));
        };
        let member = |place: u32| members.map_or(Rank(place), |members| members[place as usize]);
        let size_for =
            |place: u32| call.sizes.get(place as usize).or(call.sizes.first()).copied().unwrap_or(0);
        // The model's collectives hold ranks to one size, and OTF2's sizes are only estimates.
        let agreed = call.shape == Shape::Barrier || trace.header().origin != Origin::Otf2;
        let first = self.parts.values().map(|parts| parts.end).max().unwrap_or(0);
        if let Some(kind) =
            own_kind(call.shape, member(call.root), size_for(0)).filter(|_| count == ranks && agreed)
        {
            let request = call.request.map_or(odd(first), even);
            let operation =
                Operation::Collective(CollectiveCall { request, comm: call.comm, kind, value: 0 });
            let own = if call.request.is_some() { Call::Start(operation) } else { Call::Block(operation) };
            self.queue.push_back((own, site));
            return Ok(());
        }
        let (comm, tag) = (Comm(call.comm.0 | Comm::COLLECTIVES.0), Tag(call.shape as u32));
        // Nobody is there to start a second round of a call that does not block.
        let uniform =
            !matches!(call.shape, Shape::Gather | Shape::Scatter | Shape::Allgather | Shape::Alltoall);
        let bytes = (uniform && agreed && call.request.is_none()).then(|| size_for(0));
        self.parts.extend(call.request.map(|request| (request, first..first)));
        let (shape, root) =
            if self.calls.synchronising { (Shape::Barrier, 0) } else { (call.shape, call.root) };
        let mode = if self.calls.synchronising { Mode::Synchronous } else { Mode::Standard };
        let share = Share { shape, place: place as u32, root, count, bytes };
        for round in (self.calls.algorithms)(share) {
            let parts = first..first + round.len() as u32;
            for (Hop { sends, peer, bytes: part }, request) in round.into_iter().zip(parts.clone().map(odd)) {
                let operation = if sends {
                    let (to, size) = (Some(member(peer)), bytes.map_or(size_for(peer), |_| part));
                    Operation::Send(SendCall { request, to, mode, comm, tag, size, ..SendCall::default() })
                } else {
                    let pattern = Pattern { from: Source::Rank(member(peer)), comm, tag: Some(tag) };
                    Operation::Recv(RecvCall { request, pattern, room: RecvCall::ENOUGH, area: None })
                };
                self.queue.push_back((Call::Start(operation), site));
            }
            match call.request {
                Some(request) => _ = self.parts.insert(request, parts),
                None if parts.is_empty() => {}
                None => self.queue.push_back((wait_for(parts.map(odd).collect()), site)),
            }
        }
        Ok(())
    }

    /// What follows the rank's last record: the check that its program failed there, if it did and has been
    /// told the same, and otherwise a `Finish` at [`Trace::END`].
    fn end(&self) -> Result<(Call<'static>, Site), Stop> {
        let violation = self.calls.trace.ending().and_then(|ending| ending.violation.as_ref());
        let stop = violation.filter(|_| self.calls.fidelity != Fidelity::Free).and_then(|violation| {
            let Kind::Stopped { rank, property, message } = &*violation.kind else { return None };
            let site = violation.notes.first()?.site?;
            let stop = Stop { kind: StopKind::Violation(*property), site, message: message.clone() };
            (*rank == self.rank && self.returned_ns.is_some()).then_some(stop)
        });
        stop.map_or(Ok((Call::Finish, Trace::END)), Err)
    }
}

fn own_kind(shape: Shape, root: Rank, size: u64) -> Option<Collective> {
    match shape {
        Shape::Barrier => Some(Collective::Barrier),
        Shape::Bcast => Some(Collective::Bcast { root, size: size.max(8) }),
        Shape::Allreduce => Some(Collective::Allreduce { op: Reduction::Sum, size: size.max(8) }),
        _ => None,
    }
}

impl Program for Recital {
    fn resume(&mut self, _: &Reply<'_>) -> Result<(Call<'_>, Site), Stop> {
        let unreadable =
            |error: InputError| Stop { kind: StopKind::Error, site: Trace::END, message: error.to_string() };
        loop {
            if let Some(next) = self.queue.pop_front() {
                return Ok(next);
            }
            let Some(mut entry) = self.cursor.read().map_err(unreadable)? else { return self.end() };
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

impl State for Recital {
    fn encode(&self, out: &mut Writer) {
        out.put(&(self.cursor.position(), &self.queue, &self.parts, self.returned_ns, self.polled));
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        let position;
        (position, self.queue, self.parts, self.returned_ns, self.polled) = from.get();
        self.cursor.seek(position);
    }
}
