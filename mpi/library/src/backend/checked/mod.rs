//! The backend of a rank that `rendez check` or `rendez sim` has started: the checker answers every call.
//!
//! What is kept here is part of the rank's state, which the checker compares by its memory. So nothing is
//! counted, and nothing is left behind that depends on how the state was reached.

mod buffers;
mod collective;

use super::{Backend, Data};
use crate::buffer::Typed;
use crate::error::{Error, Result};
use crate::interface::Code;
use crate::library::LIBRARY;
use crate::objects::Communicator;
use crate::plan::{Plan, Spec};
use crate::request::BLOCKING;
use buffers::{Access, Buffers};
use rendez_control::rank::Response;
use rendez_control::{Answer, Query, rank};
use rendez_model::finding::StopReason;
use rendez_model::{
    Call, CollectiveKind, Comm, Done, Envelope, Group, Mode, Operation, ProbeCall, Property, Quorum, Rank,
    RecvCall, Request, SendCall, Signature, Source, Status, StopKind,
};
use rendez_transports::Region;
use std::borrow::Cow;
use std::rc::Rc;

/// Where the bytes go when an operation completes.
enum Pending {
    Send,
    /// A send that the program has freed.
    Released,
    Receive(Region),
    /// A receive that the program has asked to cancel.
    Cancelled(Region),
    Collective(Rc<Plan>),
}

pub(super) struct Checked {
    rank: Rank,
    ranks: u32,
    /// By request.
    pending: Vec<Option<Pending>>,
    buffers: Buffers,
    attached: bool,
}

fn stop(kind: StopKind, reason: impl Into<StopReason>) -> ! {
    rank::stop(kind, LIBRARY.call(), reason.into())
}

fn query(query: &Query, payloads: &[&[u8]]) -> Response {
    rank::query(query, LIBRARY.call(), payloads)
}

/// Makes a call that moves no data.
fn call(call: Call<'static>) -> Response {
    query(&Query::Call { call, sent: Signature::default(), expected: Signature::default() }, &[])
}

fn signature(typed: &Typed) -> Signature {
    Signature::of(|add| typed.signature(|basic, count| add(basic.name, count)))
}

/// Tells the checker of an error, if there is a checker. No error handler hides it.
pub(super) fn raised(call: &str, error: &Error) {
    if rank::join().is_none() {
        return;
    }
    let (message, stop) = (&error.message, |kind, why| rank::stop(kind, call, why));
    let reason = StopReason::MpiError { function: call.into(), message: message.clone() };
    match error.class {
        Code::ERR_UNSUPPORTED_OPERATION => {
            stop(StopKind::Incomplete, format!("calls {call}, and {message}").into())
        }
        Code::ERR_TRUNCATE => stop(StopKind::Violation(Property::Truncation), reason),
        _ => stop(StopKind::Usage, reason),
    }
}

/// Tells the checker why the job ends, if there is a checker.
pub(super) fn aborted(why: &str) {
    if rank::join().is_some() {
        stop(StopKind::Assertion, why.to_owned());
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
            Operation::Send(SendCall { mode: Mode::Buffered, to: Some(_), .. }) if !self.attached => stop(
                StopKind::Usage,
                StopReason::MpiError {
                    function: LIBRARY.call().into(),
                    message: "no buffer is attached".into(),
                },
            ),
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
        let [sent, expected] =
            [out, into].map(|data| data.map_or_else(Signature::default, |data| signature(data.typed)));
        let asked = Query::Call { call, sent, expected };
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

    fn open_collective(&mut self, request: Request, blocking: bool, plan: &Rc<Plan>) -> Response {
        let Spec { inputs, outputs, in_place, .. } = &plan.spec;
        let inputs = inputs.iter().filter(|_| !in_place).map(|input| (Access::Read, input));
        self.buffers.lend(
            request,
            inputs.chain(outputs.iter().map(|output| (Access::Write, output))),
            !blocking,
        );
        self.keep(request, Pending::Collective(plan.clone()));
        collective::start(request, blocking, plan)
    }

    /// Puts the bytes of the completed requests in their places, and gives those requests.
    fn complete(&mut self, response: Response) -> Vec<Done> {
        let (answer, mut all_payloads) = response.read();
        let Answer::Done(done) = answer else { return Vec::new() };
        let (mut payloads, mut reductions) = (all_payloads.iter().copied(), Vec::new());
        for Done { request, status, .. } in done.iter().filter(|done| done.request != Request::COMPLETE) {
            self.buffers.give_back(*request);
            match self.pending[request.index()].take().expect("only a pending request completes") {
                Pending::Receive(room) | Pending::Cancelled(room) if status.message.is_some() => {
                    let bytes = payloads.next().expect("a message has a payload");
                    room.part(0, bytes.len()).fill_from(bytes);
                }
                Pending::Collective(plan) => match collective::receive(&plan, &mut payloads) {
                    Ok(operands) => reductions.extend(operands.map(|operands| (operands, plan))),
                    Err(error) => stop(StopKind::Incomplete, error.message.clone()),
                },
                _ => {}
            }
        }
        all_payloads.clear();
        // Freed memory is part of the rank's image, and this list can have an entry for each rank.
        all_payloads.spare_capacity_mut().fill_with(std::mem::MaybeUninit::zeroed);
        drop(std::hint::black_box(all_payloads));
        // A reduction may run the program's own code, which may make queries of its own.
        drop(response);
        reductions.into_iter().for_each(|(operands, plan)| operands.reduce(&plan));
        done
    }

    /// As [`Checked::complete`] for a blocking call, whose last status it gives.
    fn complete_blocking(&mut self, response: Response) -> Status {
        self.complete(response).last().map(|done| done.status).unwrap_or_default()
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
        Ok(self.complete_blocking(answer))
    }

    fn exchange(&mut self, (send, out): (SendCall, Data<'_>), (recv, into): (RecvCall, Data<'_>)) -> Status {
        self.open(&Operation::Send(send), out, true);
        self.open(&Operation::Recv(recv), into, true);
        self.complete_blocking(Checked::transfer(Call::SendRecv(send, recv), Some(out), Some(into)))
    }

    fn start_collective(&mut self, request: Request, plan: &Rc<Plan>) {
        self.open_collective(request, false, plan);
    }

    fn run_collective(&mut self, plan: &Rc<Plan>) -> Option<Envelope> {
        let answer = self.open_collective(BLOCKING[0], true, plan);
        self.complete_blocking(answer).message
    }

    fn wait(&mut self, requests: &[Request], quorum: Quorum, blocking: bool) -> Option<usize> {
        let done = self.complete(call(Call::Wait { requests: requests.to_vec().into(), quorum, blocking }));
        done.iter().for_each(|done| LIBRARY.requests.finish(done.request, &done.status));
        done.first().map(|done| done.index as usize)
    }

    fn define(&mut self, comm: Comm, peers: Option<&Group>) {
        call(Call::Communicator { comm, members: peers.cloned().map(Cow::Owned) });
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
            self.wait(&[request], Quorum::All, true);
            return;
        }
        let Some(Pending::Send) = self.pending[request.index()].take() else {
            stop(
                StopKind::Incomplete,
                "frees a receive that is still active, and so cannot know when it ends".to_owned(),
            )
        };
        self.buffers.give_back(request);
        self.keep(request, Pending::Released);
    }

    fn attach(&mut self, bytes: u64, overhead: u32) {
        self.attached = true;
        call(Call::AttachAnew { bytes, overhead });
    }

    fn detach(&mut self) {
        self.attached = false;
        call(Call::Block(Operation::Detach(BLOCKING[0])));
    }

    fn empty_collective(&mut self, comm: &Communicator) -> Result<()> {
        self.run_collective(&Plan::new(Spec::new(LIBRARY.call(), comm, CollectiveKind::Neighbours))?);
        Ok(())
    }

    fn abort(&mut self, _code: i32) -> ! {
        unreachable!("`aborted` has told the checker")
    }

    fn finalize(&mut self, leaks: &[String]) {
        let requests = (0..).map(Request).zip(&self.pending);
        let released: Vec<_> = requests
            .filter_map(|(request, pending)| matches!(pending, Some(Pending::Released)).then_some(request))
            .collect();
        if !released.is_empty() {
            self.wait(&released, Quorum::All, true);
        }
        // The monitor has more to say of a request that is still active.
        let mut leaks = if self.pending.iter().any(Option::is_some) { Vec::new() } else { leaks.to_vec() };
        leaks.dedup();
        query(&Query::Finalize(leaks), &[]);
    }
}
