//! A rank's position in its history, as a [`Program`]: each query becomes a call, and its reply becomes the answer.
//!
//! The engine moves no bytes here. A call's `value` is the number of its payloads in the tables, and `delivery` finds
//! them again from the values that the engine reports.

use crate::tables::{BlobId, Blobs, NodeId, QueryId, SentData, Tables};
use crate::{Compiled, Purpose, SharedState, delivery};
use rendez_control::{Answer, Query};
use rendez_model::finding::{Crash, StopReason};
use rendez_model::{
    Call, Done, Execution, Mode, Operation, Program, Property, Rank, Reader, Reply, Request, SendCall, Site,
    State, Stop, StopKind, Writer,
};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};

/// What reading the clock costs, at least. A rank that does nothing else is charged this share of the time
/// that it has waited, so that a long timeout takes few readings.
const CLOCK_NS: u64 = 30;
const CLOCK_SHARE: u64 = 100;

/// The part of a [`RankProgram`] that changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Position {
    node: NodeId,
    /// The calls that the current query has yet to make.
    calls: VecDeque<Call<'static>>,
    /// The query that started each open receive or collective, which says what that expects.
    expecting: BTreeMap<Request, QueryId>,
    /// The attached space that is left if none is ever used twice. It is `None` once that has run out, and where the
    /// engine counts the space.
    unused_space: Option<UnusedSpace>,
    finalized: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct UnusedSpace {
    bytes: u64,
    /// What a message takes beyond its size.
    overhead: u32,
}

/// One rank of a [`Compiled`] job.
pub struct RankProgram {
    compiled: Compiled,
    rank: Rank,
    at: Position,
    /// The sources' values for each collective that the next reply returns.
    results: BTreeMap<Request, Vec<i64>>,
    /// Its number among the programs made for this rank, until it is moved by [`State::decode`]. The latest one's
    /// output is kept.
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
        let (at, results, now_ns, busy_ns) = Default::default();
        RankProgram { compiled, rank, at, results, serial, now_ns, busy_ns }
    }

    /// Queues one of the library's calls, with the number of its data as its value.
    fn queue_call(&mut self, mut call: Call<'static>, data: SentData, job: &mut SharedState) {
        let query = data.query;
        for operation in call.operations() {
            match operation {
                Operation::Recv(_) | Operation::RecvClaimed { .. } => {
                    _ = self.at.expecting.insert(operation.request(), query)
                }
                Operation::Send(SendCall { mode: Mode::Buffered, to: Some(_), size, .. }) => {
                    job.relevant.space |= self.exhausts_space(size);
                }
                Operation::Send(_) | Operation::Detach(_) => {}
            }
        }
        match &mut call {
            Call::Start(Operation::Send(send))
            | Call::Block(Operation::Send(send))
            | Call::SendRecv(send, _) => {
                send.value = if send.size == 0 { 0 } else { job.tables.put_sent_data(data) };
            }
            Call::Collective(collective) => {
                let collective = collective.to_mut();
                collective.value = job.tables.put_sent_data(data);
                collective.execution = match self.compiled.purpose {
                    Purpose::Search => Execution::OneStep,
                    Purpose::Simulation => Execution::ScheduleWithSources,
                };
                self.at.expecting.insert(collective.request, query);
            }
            // A limit makes every match matter to a search, so the engine hears of none that cannot be reached.
            &mut Call::AttachAnew { bytes, overhead } if !self.compiled.checks.space => {
                return self.at.unused_space = Some(UnusedSpace { bytes, overhead });
            }
            _ => {}
        }
        self.at.calls.push_back(call);
    }

    /// Takes a buffered send from the unused space, and says whether it is the first that does not fit there.
    fn exhausts_space(&mut self, size: u64) -> bool {
        let Some(space) = self.at.unused_space else { return false };
        let left = space.bytes.checked_sub(size + u64::from(space.overhead));
        self.at.unused_space = left.map(|bytes| UnusedSpace { bytes, ..space });
        left.is_none()
    }

    /// Queues the calls for the query that the rank has just made.
    fn begin(&mut self, job: &mut SharedState) -> Result<(), Stop> {
        let observation = job.ranks[self.rank.index()].observation(self.at.node);
        let data = SentData { query: observation.query, payloads: observation.payloads.clone() };
        let (query, site) = &*job.tables.query(data.query).clone();
        let stop = |kind, reason| Err(Stop { kind, site: *site, reason });
        if !query.is_poll() && *query != Query::Clock {
            self.busy_ns = self.now_ns;
        }
        match query {
            Query::Begin => {}
            Query::Call { call, .. } => self.queue_call(call.clone(), data, job),
            Query::Clock => {
                let cost = CLOCK_NS.max(self.now_ns.saturating_sub(self.busy_ns) / CLOCK_SHARE);
                self.now_ns += cost;
                self.at.calls.push_back(Call::Compute(cost));
            }
            Query::Finalize(unfreed) => {
                job.relevant.unfreed |= !unfreed.is_empty();
                if self.compiled.checks.unfreed && !unfreed.is_empty() {
                    return stop(StopKind::Violation(Property::Leak), StopReason::Unfreed(unfreed.clone()));
                }
                self.at.finalized = true;
            }
            Query::Stop(StopKind::Incomplete, why) => {
                return stop(StopKind::Incomplete, format!("rank {} {why}", self.rank).into());
            }
            Query::Stop(kind, why) => return stop(*kind, why.clone()),
            Query::Exit(0) if self.at.finalized => self.at.calls.push_back(Call::Finish),
            Query::Exit(0) => return stop(StopKind::Usage, StopReason::NotFinalized),
            Query::Exit(status) => return stop(StopKind::Assertion, StopReason::Exited(*status)),
            Query::Crash(signal) => return stop(StopKind::Assertion, StopReason::Crashed(crash(*signal))),
        }
        Ok(())
    }

    /// The answer to a query whose last call has had this reply.
    fn answer(
        &mut self,
        query: &Query,
        reply: &Reply<'_>,
        tables: &mut Tables,
    ) -> Result<(Answer, Blobs), Stop> {
        let mut payloads = Blobs::new();
        let answer = match reply {
            _ if *query == Query::Clock => Answer::Time(self.now_ns),
            Reply::Found(Some(message)) => Answer::Found(*message),
            Reply::Done(done) => {
                let mut done = done.to_vec();
                for Done { request, status, .. } in &mut done {
                    let value = std::mem::take(&mut status.value);
                    let Some(started) = self.at.expecting.remove(request) else { continue };
                    if let Some(sources) = self.results.remove(request) {
                        payloads.extend(delivery::blocks(self.rank, started, &sources, tables));
                    } else if let Some(message) = status.message {
                        payloads.push(delivery::message(started, message.source, value, tables)?);
                    }
                }
                Answer::Done(done)
            }
            _ => Answer::Nothing,
        };
        Ok((answer, payloads))
    }

    fn next_call(
        &mut self,
        mut reply: &Reply<'_>,
        job: &mut SharedState,
    ) -> Result<(Call<'static>, Site), Stop> {
        loop {
            let history = &mut job.ranks[self.rank.index()];
            let (query, site) = &*job.tables.query(history.observation(self.at.node).query).clone();
            if let Some(call) = self.at.calls.pop_front() {
                return Ok((call, *site));
            }
            let (answer, payloads) = self.answer(query, reply, &mut job.tables)?;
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

fn crash(signal: i32) -> Crash {
    match signal {
        libc::SIGABRT => Crash::Abort,
        libc::SIGSEGV => Crash::SegmentationFault,
        libc::SIGBUS => Crash::BusError,
        libc::SIGFPE => Crash::ArithmeticFault,
        libc::SIGILL => Crash::IllegalInstruction,
        _ => Crash::Signal(signal),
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

    fn set_results(&mut self, request: Request, values: &[i64]) {
        self.results.insert(request, values.to_vec());
    }

    fn set_clock(&mut self, now_ns: u64) {
        self.now_ns = self.now_ns.max(now_ns);
    }
}

impl State for RankProgram {
    fn encode(&self, out: &mut Writer) {
        out.put(&self.at);
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        (self.at, self.serial) = (from.get(), None);
    }
}
