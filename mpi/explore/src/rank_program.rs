//! A rank's position in its history, as a [`Program`]: each query becomes calls, and their replies become an answer.
//!
//! A collective is one send to, and one receive from, each other member, in a context of its own. The rank
//! waits for the receives whose data it needs, which is the least that MPI allows. It also waits for its sends,
//! which are standard ones: unbuffered, they make the collective synchronise. None of these messages races
//! with another, so a search takes them in one order.

use crate::tables::{BlobId, Blobs, NodeId, QueryId, Tables};
use crate::{Compiled, Purpose, SharedState, agreement};
use rendez_control::{Answer, PeerData, Query};
use rendez_model::{
    Call, Comm, Done, Mode, Operation, Pattern, Program, Property, Quorum, Rank, Reader, RecvCall, Reply,
    Request, SendCall, Site, Slots, Source, State, Status, Stop, StopKind, Tag, Writer,
};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::collections::{BTreeMap, VecDeque};

/// What reading the clock costs, at least. A rank that does nothing else is charged this share of the time
/// that it has waited, so that a long timeout takes few readings.
const CLOCK_NS: u64 = 30;
const CLOCK_SHARE: u64 = 100;

/// The least length of a collective's message, which carries a value even if it has no data.
const COLLECTIVE_BYTES_MIN: u64 = 8;

/// One of the engine's requests.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct EngineRequest {
    /// The query that started it.
    query: QueryId,
    /// The library's request that waits for it.
    owner: Option<Request>,
    /// Whether the program is given the bytes that it receives.
    delivers: bool,
}

/// One of the library's requests.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct LibraryRequest {
    /// The engine's requests that it still lacks.
    parts: SmallVec<[Request; 2]>,
    status: Status,
    /// What has been received for it, by sender.
    received: BTreeMap<Rank, BlobId>,
}

/// The part of a [`RankProgram`] that changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Position {
    node: NodeId,
    /// The calls that the current query has yet to make.
    calls: VecDeque<Call<'static>>,
    open: BTreeMap<Request, LibraryRequest>,
    /// Receives of collectives that nothing needed, by context, tag and sender. They are still checked.
    unneeded: BTreeMap<(Comm, Tag, Rank), Vec<Request>>,
    /// Buffered sends, where they are made as standard ones.
    buffered: Vec<Request>,
    /// Whether it has made a buffered send.
    made_buffered_send: bool,
    /// The attached space that is left if none is ever used twice, and what a message takes beyond its size.
    /// It is `None` once that has run out, and where the engine counts the space.
    room: Option<(u64, u32)>,
    finalized: bool,
}

/// One rank of a [`Compiled`] job.
pub struct RankProgram {
    compiled: Compiled,
    rank: Rank,
    at: Position,
    parts: Slots<EngineRequest>,
    /// Its number among the programs made for this rank, until it is moved by [`State::decode`]. The latest one's output is kept.
    serial: Option<u64>,
    now_ns: u64,
    /// When it last did anything but poll or read the clock.
    busy_ns: u64,
}

impl RankProgram {
    pub(crate) fn new(compiled: Compiled, rank: Rank) -> RankProgram {
        let serial = {
            let SharedState { ranks, output, .. } = &mut *compiled.job();
            let history = &mut ranks[rank.index()];
            if history.instances > 0 {
                output.retain(|&(other, _)| other != rank);
            }
            output.extend(
                Some((rank, history.output_before_init))
                    .filter(|_| history.output_before_init != BlobId::default()),
            );
            history.instances += 1;
            Some(history.instances)
        };
        let (at, parts, now_ns, busy_ns) = Default::default();
        RankProgram { compiled, rank, at, parts, serial, now_ns, busy_ns }
    }

    /// Takes one of the engine's requests for one of the library's.
    fn add_part(&mut self, query: QueryId, owner: Option<Request>, delivers: bool) -> Request {
        let part = Request(self.parts.insert(EngineRequest { query, owner, delivers }));
        if let Some(owner) = owner {
            self.at.open.entry(owner).or_default().parts.push(part);
        }
        part
    }

    fn part(&mut self, part: Request) -> &mut EngineRequest {
        self.parts.get_mut(part.0).expect("a part lasts until it is complete")
    }

    /// The one part of a point-to-point request.
    fn only_part(&self, request: Request) -> Request {
        self.at.open.get(&request).and_then(|open| open.parts.first()).map_or(Request::NULL, |&part| part)
    }

    fn wait_for(&mut self, requests: Vec<Request>, quorum: Quorum, blocking: bool) {
        if !requests.is_empty() {
            self.at.calls.push_back(Call::Wait { requests: requests.into(), quorum, blocking });
        }
    }

    /// Waits for the library's requests. Where any one will do, a collective's parts are taken one at a time.
    fn wait(&mut self, requests: &[Request], quorum: Quorum, blocking: bool) {
        let each = if quorum == Quorum::All { usize::MAX } else { 1 };
        let open = requests.iter().filter_map(|request| self.at.open.get(request));
        self.wait_for(
            open.flat_map(|open| open.parts.iter().take(each)).copied().collect(),
            quorum,
            blocking,
        );
    }

    fn send(&mut self, send: SendCall, (query, blob): (QueryId, BlobId), tables: &mut Tables) -> SendCall {
        let value = if send.size == 0 { 0 } else { tables.put_sent_message((query, blob)) };
        if send.mode == Mode::Buffered && self.compiled.checks.detach {
            let request = self.add_part(query, None, false);
            self.at.buffered.push(request);
            let standard = SendCall { request, value, mode: Mode::Standard, ..send };
            self.at.calls.push_back(Call::Start(Operation::Send(standard)));
            return SendCall {
                request: self.add_part(query, Some(send.request), false),
                ..SendCall::default()
            };
        }
        if send.mode == Mode::Buffered {
            let spend = |(left, overhead): (u64, u32)| {
                Some((left.checked_sub(send.size + u64::from(overhead))?, overhead))
            };
            (self.at.made_buffered_send, self.at.room) = (true, self.at.room.and_then(spend));
        }
        SendCall { request: self.add_part(query, Some(send.request), false), value, ..send }
    }

    fn receive(&mut self, recv: RecvCall, query: QueryId) -> RecvCall {
        RecvCall { request: self.add_part(query, Some(recv.request), true), ..recv }
    }

    fn operation(
        &mut self,
        operation: Operation,
        sent_message: (QueryId, BlobId),
        tables: &mut Tables,
    ) -> Operation {
        match operation {
            Operation::Send(send) => Operation::Send(self.send(send, sent_message, tables)),
            Operation::Recv(recv) => Operation::Recv(self.receive(recv, sent_message.0)),
            Operation::RecvClaimed { request, room } => {
                let request = self.only_part(request);
                self.part(request).query = sent_message.0;
                Operation::RecvClaimed { request, room }
            }
            Operation::Collective(_) => unreachable!("the library asks for its collectives whole"),
        }
    }

    /// Queues the engine's form of one of the library's calls.
    fn call(&mut self, call: &Call<'static>, sent_message: (QueryId, BlobId), tables: &mut Tables) {
        let call = match *call {
            Call::Start(operation) => Call::Start(self.operation(operation, sent_message, tables)),
            Call::Block(operation) => Call::Block(self.operation(operation, sent_message, tables)),
            Call::SendRecv(send, recv) => {
                Call::SendRecv(self.send(send, sent_message, tables), self.receive(recv, sent_message.0))
            }
            Call::Wait { ref requests, quorum, blocking } => return self.wait(requests, quorum, blocking),
            Call::Probe(mut probe) => {
                probe.claim = probe.claim.map(|claim| self.add_part(sent_message.0, Some(claim), true));
                Call::Probe(probe)
            }
            Call::Cancel(request) => Call::Cancel(self.only_part(request)),
            Call::AttachAnew { .. } if self.compiled.checks.detach => return,
            Call::AttachAnew { bytes, overhead } if !self.compiled.checks.space => {
                return self.at.room = Some((bytes, overhead));
            }
            ref other => other.clone(),
        };
        self.at.calls.push_back(call);
    }

    fn collective(
        &mut self,
        (owner, comm, tag): (Request, Comm, Tag),
        peers: &[PeerData],
        (query, payloads): (QueryId, &Blobs),
        tables: &mut Tables,
    ) {
        let (comm, owner) = (Comm(Comm::COLLECTIVES.0 + comm.0), Some(owner));
        for &PeerData { peer, ref expected, .. } in peers {
            // Earlier messages from the same member come first, so waiting for them too costs nothing.
            for earlier in expected
                .as_ref()
                .and_then(|_| self.at.unneeded.remove(&(comm, tag, peer)))
                .unwrap_or_default()
            {
                self.part(earlier).owner = owner;
                owner
                    .into_iter()
                    .for_each(|owner| self.at.open.entry(owner).or_default().parts.push(earlier));
            }
            let request = self.add_part(query, owner.filter(|_| expected.is_some()), expected.is_some());
            if expected.is_none() {
                self.at.unneeded.entry((comm, tag, peer)).or_default().push(request);
            }
            let pattern = Pattern { from: Source::Rank(peer), comm, tag: Some(tag) };
            let recv = RecvCall { request, pattern, room: RecvCall::ENOUGH, area: None };
            self.at.calls.push_back(Call::Start(Operation::Recv(recv)));
        }
        let sends = peers.iter().zip(payloads).map(|(data, &blob)| SendCall {
            to: Some(data.peer),
            comm,
            tag,
            size: (tables.blob(blob).len() as u64).max(COLLECTIVE_BYTES_MIN),
            value: tables.put_sent_message((query, blob)),
            ..SendCall::default()
        });
        // A rank that is alone sends to nobody, so that its request has a part.
        for send in sends.chain(peers.is_empty().then(SendCall::default)) {
            let request = self.add_part(query, owner, false);
            self.at.calls.push_back(Call::Start(Operation::Send(SendCall { request, ..send })));
        }
    }

    /// Queues the calls for the query that the rank has just made.
    fn begin(&mut self, job: &mut SharedState) -> Result<(), Stop> {
        let SharedState { tables, ranks, relevant, .. } = job;
        let observation = ranks[self.rank.index()].observation(self.at.node);
        let (query, site) = &*tables.query(observation.query).clone();
        let stop = |kind, message| Err(Stop { kind, site: *site, message });
        if !query.is_poll() && *query != Query::Clock {
            self.busy_ns = self.now_ns;
        }
        match query {
            Query::Begin => {}
            Query::Call { call, .. } => {
                let had_room = self.at.room.is_some();
                self.call(
                    call,
                    (observation.query, observation.payloads.first().copied().unwrap_or_default()),
                    tables,
                );
                relevant.space |= had_room && self.at.room.is_none();
            }
            Query::Collective { request, comm, tag, arguments, peers, own } => {
                agreement::check_own(own, arguments, *site)?;
                self.collective(
                    (*request, *comm, *tag),
                    peers,
                    (observation.query, &observation.payloads),
                    tables,
                );
                if arguments.blocking {
                    self.wait(&[*request], Quorum::All, true);
                }
            }
            Query::Abandon(request) => {
                let parts = self.at.open.remove(request).unwrap_or_default().parts;
                parts.into_iter().for_each(|part| self.part(part).owner = None);
            }
            Query::Detach => {
                relevant.detach |= self.at.made_buffered_send;
                let buffered = std::mem::take(&mut self.at.buffered);
                self.wait_for(buffered, Quorum::All, true);
            }
            Query::Clock => {
                let cost = CLOCK_NS.max(self.now_ns.saturating_sub(self.busy_ns) / CLOCK_SHARE);
                self.now_ns += cost;
                self.at.calls.push_back(Call::Compute(cost));
            }
            Query::Finalize(unfreed) => {
                relevant.unfreed |= !unfreed.is_empty();
                // The monitor tells of a request that was never completed, and knows where it was started.
                if self.compiled.checks.unfreed && !unfreed.is_empty() && self.at.open.is_empty() {
                    return stop(
                        StopKind::Violation(Property::Leak),
                        format!("never frees {}", unfreed.join(", ")),
                    );
                }
                (self.at.unneeded, self.at.buffered, self.at.finalized) = (BTreeMap::new(), Vec::new(), true);
                let ownerless = self.parts.iter().filter(|(_, part)| part.owner.is_none());
                self.wait_for(ownerless.map(|(part, _)| Request(part)).collect(), Quorum::All, true);
            }
            Query::Stop(StopKind::Incomplete, why) => {
                return stop(StopKind::Incomplete, format!("rank {} {why}", self.rank));
            }
            Query::Stop(kind, why) => return stop(*kind, why.clone()),
            Query::Exit(0) if self.at.finalized => self.at.calls.push_back(Call::Finish),
            Query::Exit(0) => return stop(StopKind::Usage, "exits without calling MPI_Finalize".into()),
            Query::Exit(status) => return stop(StopKind::Assertion, format!("exits with status {status}")),
            Query::Crash(signal) => return stop(StopKind::Assertion, describe_signal(*signal)),
        }
        Ok(())
    }

    /// Takes in the requests that the engine has completed.
    fn complete(&mut self, done: &[Done], tables: &mut Tables) -> Result<(), Stop> {
        let mut owners = SmallVec::<[Request; 4]>::new();
        for &Done { request, status, .. } in done {
            let EngineRequest { query, owner, delivers } =
                self.parts.remove(request.0).expect("the engine completes only parts");
            let sent_message = tables.sent_message(status.value);
            if let Some((message, (sent, _))) = status.message.zip(sent_message) {
                agreement::check((self.rank, query), (message.source, sent), tables)?;
            }
            let Some(open) = owner.and_then(|owner| self.at.open.get_mut(&owner)) else { continue };
            if let Some(message) = status.message.filter(|_| delivers) {
                open.received.insert(message.source, sent_message.unwrap_or_default().1);
            }
            if matches!(tables.query(query).0, Query::Call { .. }) {
                open.status = Status { value: 0, ..status };
            }
            owners.extend(owner.filter(|owner| owners.last() != Some(owner)));
        }
        for owner in owners {
            self.at.open.entry(owner).or_default().parts.retain(|part| self.parts.get(part.0).is_some());
        }
        Ok(())
    }

    /// The answer to a query whose calls have been made, or `None` if it has queued another.
    fn answer(&mut self, query: &Query, reply: &Reply<'_>) -> Option<(Answer, Blobs)> {
        let plain = |answer| Some((answer, Blobs::new()));
        let requests: &[Request] = match (query, reply) {
            (Query::Clock, _) => return plain(Answer::Time(self.now_ns)),
            (Query::Call { call: Call::Probe(_), .. }, Reply::Found(Some(message))) => {
                return plain(Answer::Found(*message));
            }
            (Query::Call { call: Call::Probe(probe), .. }, _) => {
                let unused = probe.claim.and_then(|claim| self.at.open.remove(&claim)).unwrap_or_default();
                unused.parts.into_iter().for_each(|part| _ = self.parts.remove(part.0));
                return plain(Answer::Nothing);
            }
            (_, &Reply::Chosen(number)) => return plain(Answer::Chosen(number)),
            (_, Reply::NotYet) => return plain(Answer::Nothing),
            (Query::Call { call: Call::Block(operation), .. }, _) => &[operation.request()],
            (Query::Call { call: Call::SendRecv(send, recv), .. }, _) => &[send.request, recv.request],
            (Query::Call { call: Call::Wait { requests, .. }, .. }, _) => requests,
            (Query::Collective { request, arguments, .. }, _) if arguments.blocking => &[*request],
            _ => return plain(Answer::Nothing),
        };
        let (mut done, mut payloads) = (Vec::new(), Blobs::new());
        for &request in requests {
            if let std::collections::btree_map::Entry::Occupied(open) = self.at.open.entry(request)
                && open.get().parts.is_empty()
            {
                let LibraryRequest { status, received, .. } = open.remove();
                done.push((request, status));
                payloads.extend(received.into_values());
            }
        }
        if let (Query::Call { call: Call::Wait { quorum, blocking, .. }, .. }, true) =
            (query, done.is_empty())
        {
            self.wait(requests, *quorum, *blocking);
            return None;
        }
        Some((Answer::Done(done), payloads))
    }
}

fn describe_signal(signal: i32) -> String {
    match signal {
        libc::SIGABRT => "fails an assertion or aborts".into(),
        libc::SIGSEGV => "crashes with a segmentation fault".into(),
        libc::SIGBUS => "crashes with a bus error".into(),
        libc::SIGFPE => "crashes with an arithmetic fault".into(),
        libc::SIGILL => "crashes with an illegal instruction".into(),
        _ => format!("is killed by signal {signal}"),
    }
}

impl RankProgram {
    fn next_call(&mut self, reply: &Reply<'_>, job: &mut SharedState) -> Result<(Call<'static>, Site), Stop> {
        if let Reply::Done(done) = reply {
            self.complete(done, &mut job.tables)?;
        }
        let mut reply = reply;
        loop {
            let history = &mut job.ranks[self.rank.index()];
            let (query, site) = &**job.tables.query(history.observation(self.at.node).query);
            if let Some(call) = self.at.calls.pop_front() {
                return Ok((call, *site));
            }
            let Some((answer, payloads)) = self.answer(query, reply) else { continue };
            let answer = job.tables.put_answer(answer, payloads);
            let edge = history.step(self.at.node, answer, &mut job.tables)?;
            if self.serial == Some(history.instances) && edge.output != BlobId::default() {
                job.output.push((self.rank, edge.output));
            }
            if edge.slept_ns > 0 && self.compiled.purpose == Purpose::Simulation {
                self.at.calls.push_back(Call::Compute(edge.slept_ns));
            }
            (self.at.node, reply) = (edge.to, &Reply::None);
            self.begin(job)?;
        }
    }
}

impl Program for RankProgram {
    fn resume(&mut self, reply: &Reply<'_>) -> Result<(Call<'_>, Site), Stop> {
        let shared = self.compiled.job.clone();
        let job = &mut *shared.lock().expect("nothing panics while it holds the job");
        self.next_call(reply, job).inspect_err(|stop| {
            job.failure =
                job.failure.take().or_else(|| (stop.kind == StopKind::Incomplete).then(|| stop.clone()));
        })
    }

    fn set_clock(&mut self, now_ns: u64) {
        self.now_ns = self.now_ns.max(now_ns);
    }
}

impl State for RankProgram {
    fn encode(&self, out: &mut Writer) {
        out.put(&self.at);
        self.parts.encode(out);
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        (self.at, self.serial) = (from.get(), None);
        self.parts.decode(from);
    }
}
