//! The backend of a rank that `rendez check` or `rendez sim` has started: the checker answers every call.
//!
//! What is kept here is part of the rank's state, which the checker compares by its memory. So nothing is
//! counted, and nothing is left behind that depends on how the state was reached.

mod buffers;

use super::{Backend, Data};
use crate::buffer::Typed;
use crate::error::{Error, Result};
use crate::interface::Code;
use crate::library::LIBRARY;
use crate::objects::Communicator;
use crate::plan::{Plan, Route, Spec, Transfer};
use crate::request::BLOCKING;
use buffers::{Access, Buffers};
use rendez_control::rank::Response;
use rendez_control::{Answer, CollectiveArguments, PeerData, Query, Signature, rank};
use rendez_model::{
    Call, Envelope, Mode, Operation, ProbeCall, Property, Quorum, Rank, RecvCall, Request, SendCall, Source,
    Status, StopKind, Tag,
};
use rendez_protocols::schedule::{Kind, Style};
use rendez_transports::Region;

/// Only so many runs of a signature are compared.
const RUNS_MAX: usize = 256;

/// Where the bytes go when an operation completes.
enum Pending {
    Send,
    Receive(Region),
    /// A receive that the program has asked to cancel.
    Cancelled(Region),
    Collective(Box<Plan>),
}

pub(super) struct Checked {
    rank: Rank,
    ranks: u32,
    /// By request.
    pending: Vec<Option<Pending>>,
    buffers: Buffers,
    attached: bool,
}

fn stop(kind: StopKind, message: String) -> ! {
    rank::stop(kind, LIBRARY.call(), message)
}

fn query(query: &Query, payloads: &[&[u8]]) -> Response {
    rank::query(query, LIBRARY.call(), payloads)
}

/// Makes a call that moves no data.
fn call(call: Call<'static>) -> Response {
    query(&Query::Call { call, sent: Signature::new(), expected: Signature::new() }, &[])
}

/// Adds the basic types of some data to a signature.
fn extend(signature: &mut Signature, typed: &Typed) {
    let mut full = false;
    typed.signature(|basic, count| {
        let runs = signature.len();
        match signature.last_mut() {
            Some((name, total)) if name == basic.name && !full => *total += count,
            _ if runs < RUNS_MAX => signature.push((basic.name.into(), count)),
            _ => full = true,
        }
    });
}

fn signature(data: Option<Data<'_>>) -> Signature {
    let mut signature = Signature::new();
    data.into_iter().for_each(|data| extend(&mut signature, data.typed));
    signature
}

/// The transfers that a collective cannot do without. Only a barrier has to wait for an empty one.
fn needed(plan: &Plan) -> impl Iterator<Item = &Transfer> {
    let is_barrier = matches!(plan.spec.route, Route::Standard(Kind::Barrier, _));
    plan.transfers().iter().filter(move |transfer| is_barrier || !transfer.bytes.is_empty())
}

/// A collective's receives by peer, each peer's in their order.
fn receives(plan: &Plan) -> Vec<Transfer> {
    let mut transfers: Vec<Transfer> = needed(plan).filter(|it| !it.sends).copied().collect();
    transfers.sort_by_key(|transfer| transfer.peer);
    transfers
}

/// Tells the checker of an error, if there is a checker. No error handler hides it.
pub(super) fn raised(call: &str, error: &Error) {
    if rank::join().is_none() {
        return;
    }
    let (message, stop) = (&error.message, |kind, why| rank::stop(kind, call, why));
    match error.class {
        Code::ERR_UNSUPPORTED_OPERATION => stop(StopKind::Incomplete, format!("calls {call}, and {message}")),
        Code::ERR_TRUNCATE => stop(StopKind::Violation(Property::Truncation), format!("{call}: {message}")),
        _ => stop(StopKind::Usage, format!("{call}: {message}")),
    }
}

/// Tells the checker why the job ends, if there is a checker.
pub(super) fn aborted(why: &str) {
    if rank::join().is_some() {
        stop(StopKind::Assertion, why.into());
    }
}

impl Checked {
    /// `None` unless the checker has started this process.
    pub fn new() -> Option<Checked> {
        let (launch, (pending, buffers, attached)) = (rank::launch()?, Default::default());
        Some(Checked { rank: Rank(launch.rank), ranks: launch.ranks, pending, buffers, attached })
    }

    fn keep(&mut self, request: Request, pending: Pending) {
        if self.pending.len() <= request.index() {
            self.pending.resize_with(request.index() + 1, || None);
        }
        self.pending[request.index()] = Some(pending);
    }

    /// Notes a send or a receive, and checks its buffer against those of the others.
    fn open(&mut self, operation: &Operation, data: Data<'_>, blocking: bool) {
        let (pending, access) = match *operation {
            Operation::Send(SendCall { mode: Mode::Buffered, to: Some(_), .. }) if !self.attached => {
                stop(StopKind::Usage, format!("{}: no buffer is attached", LIBRARY.call()))
            }
            // The library has taken a copy of what these send.
            Operation::Send(_) if data.replaced => (Pending::Send, None),
            Operation::Send(send) => (Pending::Send, send.to.and(Some(Access::Read))),
            Operation::Recv(recv) if recv.pattern.from == Source::Null => {
                (Pending::Receive(data.bytes), None)
            }
            _ => (Pending::Receive(data.bytes), Some(Access::Write)),
        };
        self.buffers.lend(operation.request(), access.map(|access| (access, data.typed)), !blocking);
        self.keep(operation.request(), pending);
    }

    /// Makes a call that sends or receives.
    fn transfer(call: Call<'static>, out: Option<Data<'_>>, into: Option<Data<'_>>) -> Response {
        let asked = Query::Call { call, sent: signature(out), expected: signature(into) };
        match out {
            Some(out) => out.bytes.with_bytes(|bytes| query(&asked, &[bytes])),
            None => query(&asked, &[]),
        }
    }

    fn operate(&mut self, operation: Operation, data: Data<'_>, blocking: bool) -> Response {
        self.open(&operation, data, blocking);
        let (call, sends) = (
            if blocking { Call::Block(operation) } else { Call::Start(operation) },
            matches!(operation, Operation::Send(_)),
        );
        Checked::transfer(call, sends.then_some(data), (!sends).then_some(data))
    }

    /// Puts the bytes of the completed requests in their places, and gives the last status.
    fn complete(&mut self, response: Response) -> Result<Status> {
        let (answer, payloads) = response.read();
        let Answer::Done(done) = answer else { return Ok(Status::default()) };
        let (mut payloads, mut plans) = (payloads.into_iter(), Vec::new());
        for (request, status) in &done {
            self.buffers.give_back(*request);
            match self.pending[request.index()].take().expect("only a pending request completes") {
                Pending::Receive(room) | Pending::Cancelled(room) if status.message.is_some() => {
                    let bytes = payloads.next().expect("a message has a payload");
                    room.part(0, bytes.len()).fill_from(bytes);
                }
                Pending::Collective(plan) => {
                    for transfers in receives(&plan).chunk_by(|a, b| a.peer == b.peer) {
                        scatter(payloads.next().expect("a peer has a payload"), transfers);
                    }
                    plans.push((*request, plan));
                    continue;
                }
                _ => {}
            }
            if !BLOCKING.contains(request) {
                LIBRARY.requests.finish(*request, status);
            }
        }
        // A reduction may run the program's own code, which may make queries of its own.
        drop(payloads);
        drop(response);
        for (request, mut plan) in plans {
            assert!(plan.round().is_none(), "a flat schedule has one round");
            match plan.outcome() {
                outcome if BLOCKING.contains(&request) => outcome?,
                outcome => LIBRARY.requests.finish_collective(request, outcome),
            }
        }
        Ok(done.last().map(|&(_, status)| status).unwrap_or_default())
    }
}

/// Spreads what one member has given over the receives that expect it.
fn scatter(mut bytes: &[u8], transfers: &[Transfer]) {
    let room: usize = transfers.iter().map(|transfer| transfer.bytes.len()).sum();
    if room != bytes.len() {
        let (peer, len) = (transfers[0].peer, bytes.len());
        let message = format!("expects {room} bytes in a collective where rank {peer} gives {len}");
        stop(StopKind::Violation(Property::Mismatch), message);
    }
    for transfer in transfers {
        transfer.bytes.fill_from(bytes.split_off(..transfer.bytes.len()).expect("the lengths add up"));
    }
}

impl Backend for Checked {
    fn place(&self) -> (Rank, u32) {
        (self.rank, self.ranks)
    }

    fn start(&mut self, operation: Operation, data: Data<'_>) -> Result<()> {
        self.operate(operation, data, false);
        Ok(())
    }

    fn block(&mut self, operation: Operation, data: Data<'_>) -> Result<Status> {
        let answer = self.operate(operation, data, true);
        self.complete(answer)
    }

    fn exchange(&mut self, (send, out): (SendCall, Data<'_>), (recv, into): (RecvCall, Data<'_>)) -> Status {
        self.open(&Operation::Send(send), out, true);
        self.open(&Operation::Recv(recv), into, true);
        self.complete(Checked::transfer(Call::SendRecv(send, recv), Some(out), Some(into)))
            .unwrap_or_default()
    }

    fn collective(&mut self, request: Option<Request>, mut plan: Plan) -> Result<()> {
        let (blocking, request) = (request.is_none(), request.unwrap_or(BLOCKING[0]));
        plan.schedule(Style::Flat)?;
        plan.round();
        let spec = &plan.spec;
        let inputs = spec.inputs.iter().filter(|_| !spec.in_place).map(|input| (Access::Read, input));
        self.buffers.lend(
            request,
            inputs.chain(spec.outputs.iter().map(|output| (Access::Write, output))),
            !blocking,
        );
        let others = spec.members.ranks().iter().filter(|&&peer| peer != self.rank);
        let mut peers: Vec<PeerData> =
            others.map(|&peer| PeerData { peer, sent: None, expected: None }).collect();
        peers.sort_unstable_by_key(|data| data.peer);
        let mut payloads = vec![Vec::new(); peers.len()];
        for transfer in needed(&plan) {
            let at = peers.partition_point(|data| data.peer < transfer.peer);
            let side = if transfer.sends { &mut peers[at].sent } else { &mut peers[at].expected };
            let signature = side.get_or_insert_default();
            plan.typed(transfer).into_iter().for_each(|typed| extend(signature, typed));
            if transfer.sends {
                transfer.bytes.with_bytes(|bytes| payloads[at].extend_from_slice(bytes));
            }
        }
        let mut own = [Signature::new(), Signature::new()];
        for ends in plan.kept().filter(|_| spec.reducer.is_none()) {
            own.iter_mut().zip(ends).for_each(|(signature, typed)| extend(signature, typed));
        }
        let op = spec.reducer.as_ref().map(|reducer| reducer.op.name().into());
        let arguments = CollectiveArguments { name: spec.name.into(), blocking, root: spec.root, op };
        let tag = Tag(if spec.persistent { spec.tag.0 + 1 } else { 0 });
        let asked = Query::Collective { request, comm: spec.context, tag, arguments, peers, own };
        self.keep(request, Pending::Collective(Box::new(plan)));
        let answer = query(&asked, &payloads.iter().map(Vec::as_slice).collect::<Vec<_>>());
        self.complete(answer).map(drop)
    }

    fn wait(&mut self, requests: &[Request], quorum: Quorum, blocking: bool) {
        // Only a blocking collective's error comes back here.
        _ = self.complete(call(Call::Wait { requests: requests.to_vec().into(), quorum, blocking }));
    }

    fn probe(&mut self, probe: ProbeCall) -> Option<Envelope> {
        if let (Answer::Found(message), _) = call(Call::Probe(probe)).read() { Some(message) } else { None }
    }

    fn cancel(&mut self, request: Request) {
        if let Some(Pending::Receive(room)) = self.pending[request.index()] {
            self.keep(request, Pending::Cancelled(room));
        }
        call(Call::Cancel(request));
    }

    fn release(&mut self, request: Request) {
        // A wait for a cancelled request returns whatever the other ranks do.
        if let Some(Pending::Cancelled(_)) = self.pending[request.index()] {
            return self.wait(&[request], Quorum::All, true);
        }
        let Some(Pending::Send) = self.pending[request.index()].take() else {
            stop(
                StopKind::Incomplete,
                "frees a receive that is still active, and so cannot know when it ends".into(),
            )
        };
        self.buffers.give_back(request);
        query(&Query::Abandon(request), &[]);
        LIBRARY.requests.finish(request, &Status::default());
    }

    fn attach(&mut self, bytes: u64) {
        self.attached = true;
        call(Call::AttachAnew { bytes, overhead: LIBRARY.bsend_overhead.get() });
    }

    fn detach(&mut self) {
        self.attached = false;
        query(&Query::Detach, &[]);
    }

    fn leave(&mut self, comm: &Communicator) -> Result<()> {
        let nobody = Route::Neighbours(Default::default());
        self.collective(
            None,
            Plan::new(Spec { route: nobody, ..Spec::new(LIBRARY.call(), comm, Kind::Barrier) })?,
        )
    }

    fn pick(&mut self, count: u32) -> u32 {
        match (count > 1).then(|| call(Call::Choose(count)).read().0) {
            Some(Answer::Chosen(number)) => number,
            _ => 0,
        }
    }

    fn abort(&mut self, _code: i32) -> ! {
        unreachable!("`aborted` has told the checker")
    }

    fn finalize(&mut self, leaks: &[String]) {
        let mut leaks = leaks.to_vec();
        leaks.dedup();
        query(&Query::Finalize(leaks), &[]);
    }
}
