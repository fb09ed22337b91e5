//! The calls that a search offers a rank: all that its scope allows, and that MPI allows as the monitors stand.

use super::scope::{Direction, Freedoms, RECEIVER, REST_BELOW, Scope};
use rendez_model::monitor::{JobMonitor, Monitor, OpenRequest, Stage};
use rendez_model::{
    Area, Call, Comm, Mode, Operation, Pattern, ProbeCall, Quorum, Rank, RecvCall, Request, SendCall, Source,
    Tag,
};
use rendez_protocols::SCAN_MAX;

/// The communicator of the entries that make the queues long. No other call uses it, so they stay where they are.
pub(super) const FILLER: Comm = Comm(2);

/// So many entries leave room for one more in the part of a queue that is scanned, and put two more in its index.
const FILLERS: u32 = SCAN_MAX as u32 - 1;

/// The areas that a rank uses again.
const AREAS: [Area; 2] = [Area(0), Area(1)];

/// What a rank's next send takes from the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct NextSend {
    pub request: Request,
    /// The request for the receive of a `sendrecv`, if one more receive may be started.
    pub receive: Option<Request>,
    pub label: u32,
}

impl Scope {
    /// The calls that fill the receiver's two queues before the search begins.
    pub fn filling_calls(&self) -> Vec<(Rank, Call<'static>)> {
        let requests = (0..self.fillers(RECEIVER)).map(Request);
        let pattern = Pattern { from: Source::Rank(REST_BELOW), comm: FILLER, tag: Some(Tag(1)) };
        let pair = |request| {
            let send = SendCall { request, to: Some(RECEIVER), comm: FILLER, ..SendCall::default() };
            let receive = RecvCall { request, pattern, room: RecvCall::ENOUGH, area: None };
            [
                (REST_BELOW, Call::Start(Operation::Send(send))),
                (RECEIVER, Call::Start(Operation::Recv(receive))),
            ]
        };
        requests.flat_map(pair).collect()
    }

    /// How many of a rank's requests, from 0 up, those calls take.
    fn fillers(&self, rank: Rank) -> u32 {
        if self.allows(Freedoms::LONG_QUEUES) && [RECEIVER, REST_BELOW].contains(&rank) { FILLERS } else { 0 }
    }

    /// The space that each rank attaches for buffered sends: just enough for all that may be outstanding.
    pub fn attached_bytes(&self) -> Option<u64> {
        let longest = self.sizes.last().filter(|_| self.allows(Freedoms::MODES))?;
        Some(longest * u64::from(self.outstanding))
    }

    /// Whether each buffer is an area of its own, named after its request and unmapped after its use.
    pub fn uses_new_buffers(&self) -> bool {
        self.caches_registrations() && !self.allows(Freedoms::BUFFERS)
    }

    fn areas(&self, request: Request) -> Vec<Option<Area>> {
        if self.allows(Freedoms::BUFFERS) {
            AREAS.map(Some).into()
        } else {
            vec![self.uses_new_buffers().then_some(Area(request.0 as u16))]
        }
    }

    /// Those of the values whose freedoms the scope allows.
    fn allowed<T, const N: usize>(&self, values: [(T, Freedoms); N]) -> Vec<T> {
        values.into_iter().filter(|(_, needs)| self.allows(*needs)).map(|(value, _)| value).collect()
    }

    /// The communicators and tags of messages.
    fn contexts(&self) -> Vec<(Comm, Tag)> {
        self.allowed([
            ((Comm(0), Tag(0)), Freedoms::empty()),
            ((Comm(0), Tag(1)), Freedoms::TAGS),
            ((Comm(1), Tag(0)), Freedoms::COMMUNICATORS),
        ])
    }

    fn patterns(&self, rank: Rank) -> Vec<Pattern> {
        let senders = self.directions.iter().filter(|direction| direction.to == rank);
        let mut sources: Vec<Source> = senders.map(|direction| Source::Rank(direction.from)).collect();
        if !sources.is_empty() && self.allows(Freedoms::ANY_SOURCE) {
            sources.push(Source::Any);
        }
        let mut contexts: Vec<_> = self.contexts().into_iter().map(|(comm, tag)| (comm, Some(tag))).collect();
        contexts.extend(self.allows(Freedoms::TAGS).then_some((Comm(0), None)));
        let with = |from| contexts.iter().map(move |&(comm, tag)| Pattern { from, comm, tag });
        sources.into_iter().flat_map(with).collect()
    }

    /// The forms in which an operation is started.
    fn starts(&self, operation: Operation) -> Vec<Call<'static>> {
        self.allowed([
            (Call::Start(operation), Freedoms::empty()),
            (Call::Block(operation), Freedoms::OTHER_CALLS),
        ])
    }

    /// Every send in one direction. A ready send that finds no receive is offered too, and the monitor rules it out.
    pub fn sends(&self, Direction { from, to, .. }: Direction, next: NextSend) -> Vec<Call<'static>> {
        let modes = self.allowed([
            (Mode::Standard, Freedoms::empty()),
            (Mode::Synchronous, Freedoms::MODES),
            (Mode::Buffered, Freedoms::MODES),
            (Mode::Ready, Freedoms::OTHER_CALLS),
        ]);
        let mut calls = Vec::new();
        for &size in &self.sizes {
            let value = if size == 0 { 0 } else { next.label.into() };
            let plain = SendCall { request: next.request, to: Some(to), size, value, ..SendCall::default() };
            for (comm, tag) in self.contexts() {
                for area in self.areas(next.request) {
                    let send = |&mode| Operation::Send(SendCall { mode, comm, tag, area, ..plain });
                    calls.extend(modes.iter().map(send).flat_map(|send| self.starts(send)));
                }
            }
            if let Some(request) =
                next.receive.filter(|_| self.allows(Freedoms::OTHER_CALLS) && self.sends_to(from))
            {
                let pattern = Pattern { from: Source::Rank(to), comm: Comm(0), tag: Some(Tag(0)) };
                calls.push(Call::SendRecv(
                    plain,
                    RecvCall { request, pattern, room: RecvCall::ENOUGH, area: None },
                ));
            }
        }
        calls
    }

    fn open_requests(&self, monitor: &Monitor) -> impl Iterator<Item = OpenRequest> {
        monitor.open_requests().filter(|open| open.request.0 >= self.fillers(monitor.rank()))
    }

    /// Whether a rank may start one more receive.
    pub fn may_receive(&self, job: &JobMonitor, rank: Rank) -> bool {
        let counted = job.monitors.iter().filter(|monitor| self.link.is_none() || monitor.rank() == rank);
        let open = counted.flat_map(|monitor| self.open_requests(monitor));
        let receives =
            open.filter(|it| matches!(it.stage, Stage::Posted(_) | Stage::Claimed | Stage::Receiving));
        receives.count() < self.receives as usize
    }

    /// Whether a rank may open one more request. Only one that leaves complete requests uncollected can have too many.
    pub fn may_open(&self, monitor: &Monitor) -> bool {
        let rank = monitor.rank();
        let most = u32::from(self.sends_from(rank)) * self.outstanding
            + u32::from(self.sends_to(rank)) * self.receives;
        !self.allows(Freedoms::WAITS) || self.open_requests(monitor).count() < most as usize
    }

    fn sends_from(&self, rank: Rank) -> bool {
        self.directions.iter().any(|direction| direction.from == rank)
    }

    fn sends_to(&self, rank: Rank) -> bool {
        self.directions.iter().any(|direction| direction.to == rank)
    }

    /// Every call of a rank but its sends to other ranks.
    pub fn other_calls(&self, monitor: &Monitor, may_receive: bool) -> Vec<Call<'static>> {
        let (rank, mut calls) = (monitor.rank(), Vec::new());
        if !self.sends_from(rank) && !self.sends_to(rank) {
            return calls;
        }
        let request = free_requests(monitor).next().expect("numbers do not run out");
        let may_receive = may_receive && self.may_open(monitor);
        for pattern in self.patterns(rank) {
            for area in self.areas(request).into_iter().filter(|_| may_receive) {
                calls.extend(self.starts(Operation::Recv(RecvCall {
                    request,
                    pattern,
                    room: RecvCall::ENOUGH,
                    area,
                })));
            }
            for blocking in
                self.allowed([(false, Freedoms::PROBES), (true, Freedoms::PROBES | Freedoms::WAITS)])
            {
                let claims = [None].into_iter().chain(may_receive.then_some(Some(request)));
                calls.extend(claims.map(|claim| Call::Probe(ProbeCall { pattern, blocking, claim })));
            }
        }
        let mut active = Vec::new();
        for OpenRequest { request, stage, cancelling } in self.open_requests(monitor) {
            if stage == Stage::Claimed {
                calls.extend(self.starts(Operation::RecvClaimed { request, room: RecvCall::ENOUGH }));
            } else {
                active.push(request);
                calls
                    .extend((self.allows(Freedoms::CANCELS) && !cancelling).then_some(Call::Cancel(request)));
            }
        }
        if self.allows(Freedoms::WAITS) {
            calls.extend(waits(&active));
        }
        if self.allows(Freedoms::HINT) {
            calls.push(Call::Overtaking { comm: Comm(0), allow: !monitor.allows_overtaking(Comm(0)) });
        }
        if self.allows(Freedoms::BUFFERS) && active.is_empty() {
            calls.extend(AREAS.map(Call::Unmap));
        }
        if self.allows(Freedoms::OTHER_CALLS) {
            let pattern = Pattern { from: Source::Null, comm: Comm(0), tag: Some(Tag(0)) };
            calls.extend([
                Call::Block(Operation::Send(SendCall { request, ..SendCall::default() })),
                Call::Block(Operation::Recv(RecvCall {
                    request,
                    pattern,
                    room: RecvCall::ENOUGH,
                    area: None,
                })),
                Call::Probe(ProbeCall { pattern, blocking: true, claim: None }),
            ]);
            calls.extend(self.sends_from(rank).then_some(Call::Block(Operation::Detach(request))));
        }
        calls
    }
}

/// The request numbers that a rank is not using, lowest first.
pub(super) fn free_requests(monitor: &Monitor) -> impl Iterator<Item = Request> {
    (0..).map(Request).filter(|&request| monitor.open_requests().all(|open| open.request != request))
}

/// A wait and a test of each request, and each kind of wait and test of them all.
fn waits(active: &[Request]) -> impl Iterator<Item = Call<'static>> {
    let singly = active.iter().map(|&request| (vec![request], Quorum::All));
    let quorums = [Quorum::All, Quorum::Any, Quorum::Some].into_iter().filter(|_| active.len() > 1);
    singly.chain(quorums.map(|quorum| (active.to_vec(), quorum))).flat_map(|(requests, quorum)| {
        [true, false].map(|blocking| Call::Wait { requests: requests.clone().into(), quorum, blocking })
    })
}
