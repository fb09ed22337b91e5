//! Reads a trace's records into a [`Run`], and pairs each receive with its send.

use super::intervals::Intervals;
use super::run::{CallId, Member, Message, Receipt, Run, TimedCall};
use crate::{Origin, Record, Trace};
use rendez_model::{
    Call, Collective, Comm, Done, Envelope, Event, FastMap, InputError, Operation, Quorum, Rank, Reply,
    Request, Site, Tag,
};
use std::collections::VecDeque;

/// The analysis holds every call in memory, so it ends after this many.
pub(super) const CALLS_MAX: u64 = 20_000_000;

/// An operation that has started, by its index in the list of its kind.
#[derive(Clone, Copy)]
enum Open {
    Send(usize),
    Receive(usize),
    Collective { instance: usize, member: usize },
}

/// A receive or a probe, and what it got.
struct Receive {
    receipt: Receipt,
    envelope: Option<Envelope>,
    /// False for a probe that leaves the message.
    takes: bool,
}

/// The call that a rank is in.
#[derive(Clone, Copy)]
struct Current {
    since_ns: u64,
    site: Site,
    /// Whether it is a test or a probe that does not block.
    is_poll: bool,
    /// Whether it could return with only some of its requests.
    chooses: bool,
    /// For a probe, whether it takes the message that it finds.
    claims: bool,
    /// The blocking collective that it is, if that has no request.
    collective: Option<Open>,
}

/// The collectives that members start in one order.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Series {
    comm: Comm,
    number: u32,
    /// The parts of a split communicator may share a context.
    first_member: Rank,
}

#[derive(Default)]
struct RankReader {
    calls: Intervals<TimedCall>,
    current: Option<Current>,
    /// The polls that have found nothing since the last other call: the first one, and the time in them all.
    failed_polls: Option<(Current, u64)>,
    work: Option<Site>,
    open: FastMap<Request, Open>,
    /// In the order in which they were posted.
    receives: Vec<Receive>,
    collectives_started: FastMap<Series, u64>,
    last_ns: u64,
    finish: Option<Site>,
}

struct Reader<'a> {
    trace: &'a Trace,
    ranks: Vec<RankReader>,
    run: Run,
    /// The index in [`Run::collectives`] of each series' collectives, by their positions in it.
    instances: FastMap<(Series, u64), usize>,
    calls: u64,
}

impl Run {
    pub fn read(trace: &Trace, eager_below: u64) -> Result<Run, InputError> {
        let ranks = (0..trace.header().ranks).map(|_| RankReader::default()).collect();
        let run = Run { eager_below, ..Run::default() };
        let mut reader = Reader { trace, ranks, run, instances: FastMap::default(), calls: 0 };
        // With this bound, no sum of times over all ranks overflows.
        let latest_ns = u64::MAX / 2 / u64::from(trace.header().ranks);
        // A recording's clock starts as its first rank leaves `MPI_Init`.
        let mut start_ns = (trace.header().origin == Origin::Record).then_some(0);
        trace.each(|rank, entry| {
            let at_ns = entry.at_ns.min(latest_ns);
            start_ns.get_or_insert(at_ns);
            reader.run.is_truncated |= reader.calls >= CALLS_MAX;
            if !reader.run.is_truncated && reader.ranks[rank.index()].finish.is_none() {
                reader.record(rank, at_ns, &entry.record);
            }
        })?;
        reader.run.start_ns = start_ns.unwrap_or(0);
        Ok(reader.finish())
    }
}

impl RankReader {
    /// The position that the current call will have.
    fn index(&self) -> u32 {
        self.calls.len() as u32
    }

    fn push(&mut self, call: Current, to_ns: u64, receives: bool) {
        let timed = TimedCall { site: call.site, work: self.work.take(), receives };
        self.calls.push(call.since_ns..to_ns, timed);
    }

    /// Ends a call that has no return, and makes a call of the failed polls.
    fn flush(&mut self, at_ns: u64) {
        if let Some((first, ns)) = self.failed_polls.take() {
            self.push(first, first.since_ns + ns, false);
        }
        if let Some(unfinished) = self.current.take() {
            self.push(unfinished, at_ns, false);
        }
    }

    fn enter(&mut self, since_ns: u64, site: Site, is_poll: bool) -> &mut Current {
        if !is_poll || self.current.is_some() {
            self.flush(since_ns);
        }
        let call = Current { since_ns, site, is_poll, chooses: is_poll, claims: false, collective: None };
        self.current.insert(call)
    }

    fn post(&mut self, envelope: Option<Envelope>, takes: bool) -> Open {
        let index = self.index();
        let receipt = Receipt { posted: index, completed: index, chosen: index };
        self.receives.push(Receive { receipt, envelope, takes });
        Open::Receive(self.receives.len() - 1)
    }
}

impl Reader<'_> {
    fn record(&mut self, rank: Rank, at_ns: u64, record: &Record<'_>) {
        let state = &mut self.ranks[rank.index()];
        state.last_ns = at_ns;
        match record {
            Record::Event(Event::Called(call, site)) => self.called(rank, at_ns, call, *site),
            Record::Event(Event::Returned(reply)) => self.returned(rank, at_ns, reply),
            Record::Unmodelled(site) => _ = state.enter(at_ns, *site, false),
            Record::Collective(call, site) => {
                state.enter(at_ns, *site, false);
                let first_member = self.trace.group(call.comm).rank_at(0);
                let open = self.join(rank, Series { comm: call.comm, number: 0, first_member }, [].into());
                let state = &mut self.ranks[rank.index()];
                match call.request {
                    Some(request) => _ = state.open.insert(request, open),
                    None => state.current = state.current.map(|it| Current { collective: Some(open), ..it }),
                }
            }
            _ => {}
        }
    }

    fn called(&mut self, rank: Rank, at_ns: u64, call: &Call<'_>, site: Site) {
        let state = &mut self.ranks[rank.index()];
        match *call {
            Call::Finish => state.finish = Some(site),
            Call::Compute(_) | Call::Await(_) => state.work = Some(site),
            Call::Signal(_) | Call::Choose(_) | Call::Unmap(_) | Call::Communicator { .. } => {}
            Call::Wait { quorum, blocking, .. } => {
                state.enter(at_ns, site, !blocking).chooses |= quorum != Quorum::All;
            }
            Call::Probe(probe) => state.enter(at_ns, site, !probe.blocking).claims = probe.claim.is_some(),
            Call::Collective(ref call) => {
                state.enter(at_ns, site, false);
                let Collective { comm, series, ref members, ref neighbours, .. } = *call.collective;
                let edges = neighbours.iter().flat_map(|it| it.sources.iter().chain(&it.destinations));
                let neighbours = edges.map(|edge| members.rank_at(edge.peer)).collect();
                let series = Series { comm, number: series, first_member: members.rank_at(0) };
                let open = self.join(rank, series, neighbours);
                self.ranks[rank.index()].open.insert(call.request, open);
            }
            _ => {
                state.enter(at_ns, site, false);
                call.operations().for_each(|operation| self.start(rank, at_ns, operation));
            }
        }
    }

    fn start(&mut self, rank: Rank, sent_ns: u64, operation: Operation) {
        let state = &mut self.ranks[rank.index()];
        let open = match operation {
            Operation::Send(send) => {
                let Some(to) = send.to else { return };
                self.run.messages.push(Message {
                    envelope: Envelope { source: rank, comm: send.comm, tag: send.tag, size: send.size },
                    to,
                    mode: send.mode,
                    sent_ns,
                    started: state.index(),
                    completed: None,
                    is_cancelled: false,
                    receipt: None,
                });
                Open::Send(self.run.messages.len() - 1)
            }
            Operation::Recv(_) => state.post(None, true),
            Operation::RecvClaimed { .. } | Operation::Detach(_) => return,
        };
        state.open.insert(operation.request(), open);
    }

    fn join(&mut self, rank: Rank, series: Series, neighbours: Box<[Rank]>) -> Open {
        let (state, collectives) = (&mut self.ranks[rank.index()], &mut self.run.collectives);
        let started = CallId { rank, index: state.index() };
        let position = state.collectives_started.entry(series).or_default();
        *position += 1;
        let instance = *self.instances.entry((series, *position)).or_insert_with(|| {
            collectives.push(Vec::new());
            collectives.len() - 1
        });
        collectives[instance].push(Member { started, completed: None, neighbours });
        Open::Collective { instance, member: collectives[instance].len() - 1 }
    }

    fn returned(&mut self, rank: Rank, at_ns: u64, reply: &Reply<'_>) {
        let state = &mut self.ranks[rank.index()];
        let Some(mut call) = state.current.take() else { return };
        if call.is_poll && *reply == Reply::NotYet {
            state.failed_polls.get_or_insert((call, 0)).1 += at_ns - call.since_ns;
            return;
        }
        // A loop of polls is one call, which lasts as long as they did together and ends when one succeeds.
        call.since_ns -= state.failed_polls.take().map_or(0, |(_, ns)| ns);
        let mut receives = false;
        match reply {
            Reply::Found(found @ Some(_)) => _ = state.post(*found, call.claims),
            Reply::Done(done) => {
                for done in done.iter() {
                    receives |= done.status.message.is_some();
                    if let Some(open) = self.ranks[rank.index()].open.remove(&done.request) {
                        self.complete(rank, open, Some(done), call.chooses);
                    }
                }
            }
            _ => {}
        }
        if let Some(open) = call.collective {
            self.complete(rank, open, None, false);
        }
        self.ranks[rank.index()].push(call, at_ns, receives);
        self.calls += 1;
    }

    fn complete(&mut self, rank: Rank, open: Open, done: Option<&Done>, chooses: bool) {
        let state = &mut self.ranks[rank.index()];
        let (index, status) = (state.index(), done.map(|done| done.status).unwrap_or_default());
        match open {
            Open::Send(message) => {
                let message = &mut self.run.messages[message];
                (message.completed, message.is_cancelled) = (Some(index), status.cancelled);
            }
            Open::Receive(receive) => {
                let Receive { receipt, envelope, .. } = &mut state.receives[receive];
                (receipt.completed, *envelope) = (index, status.message);
                if chooses {
                    receipt.chosen = index;
                }
            }
            Open::Collective { instance, member } => {
                self.run.collectives[instance][member].completed = Some(index);
            }
        }
    }

    fn finish(self) -> Run {
        let Reader { ranks, mut run, .. } = self;
        run.end_ns = ranks.iter().map(|state| state.last_ns).fold(run.start_ns, u64::max);
        run.messages.retain(|message| !message.is_cancelled);
        // Messages with one envelope match receives in the order in which each were started.
        let mut channels: FastMap<(Rank, Rank, Comm, Tag), VecDeque<usize>> = FastMap::default();
        let key = |to: Rank, envelope: Envelope| (to, envelope.source, envelope.comm, envelope.tag);
        for (index, message) in run.messages.iter().enumerate() {
            channels.entry(key(message.to, message.envelope)).or_default().push_back(index);
        }
        for (rank, mut state) in (0..).map(Rank).zip(ranks) {
            let last_ns = state.last_ns.max(run.start_ns);
            state.flush(last_ns);
            let site = state.finish.unwrap_or(Trace::END);
            let end_ns = if site == Trace::END { last_ns } else { run.end_ns };
            state.calls.push(last_ns..end_ns, TimedCall { site, work: state.work, receives: false });
            run.calls.push(state.calls);
            for Receive { receipt, envelope, takes } in state.receives {
                let Some(channel) = envelope.and_then(|it| channels.get_mut(&key(rank, it))) else {
                    continue;
                };
                if !takes {
                    let probe = CallId { rank, index: receipt.posted };
                    run.probes.extend(channel.front().map(|&message| (probe, message)));
                } else if let Some(message) = channel.pop_front() {
                    run.messages[message].receipt = Some(receipt);
                }
            }
        }
        run
    }
}
