//! The backend of a rank that `rendez check` or `rendez sim` has started: the checker answers its calls.
//!
//! What is kept here is part of the rank's state, which the checker compares by its memory. So nothing is
//! counted, and nothing is left behind that depends on how the state was reached.

mod buffers;
mod by_request;
mod collective;
mod completion;
mod link;
mod threads;
mod variables;

use super::{Backend, Data, FileBuffer};
use crate::agent;
use crate::buffer::Typed;
use crate::datatype::BasicType;
use crate::error::{Error, Result};
use crate::interface::{Buffer, Code};
use crate::library::LIBRARY;
use crate::objects::Communicator;
use crate::plan::{Plan, Spec};
use crate::request::BLOCKING;
use buffers::{Access, Buffers};
use by_request::ByRequest;
use completion::Withheld;
use link::{Link, Need, Response, stop, the_agent};
use rendez_control::{Answer, FileEvent, Query};
use rendez_model::finding::StopReason;
use rendez_model::{
    Call, CollectiveKind, Comm, Envelope, Group, Mode, Operation, ProbeCall, Property, Quorum, Rank,
    RecvCall, Request, SendCall, Signature, Source, Status, StopKind,
};
use rendez_transports::Region;
use std::borrow::Cow;
use std::rc::Rc;
pub(super) use threads::Borrowed;
pub(crate) use threads::SharedChecked;

/// What the end of an operation brings; by default nothing, as for a send or a detach.
///
/// It is no enum, since the bytes that a variant leaves unused would tell equal states apart.
#[derive(Default)]
struct Pending {
    /// For a receive, its buffer.
    room: Option<Box<Region>>,
    plan: Option<Rc<Plan>>,
}

impl Pending {
    /// How many payloads it takes if it is not cancelled.
    fn payload_count(&self) -> usize {
        let blocks = self.plan.as_ref().map_or(0, |plan| plan.collective.taken(plan.spec.place()).count());
        blocks + usize::from(self.room.is_some())
    }
}

pub(super) struct Checked {
    link: Link,
    pending: ByRequest<Pending>,
    /// The pending requests that are complete, and that the program has yet to be given.
    withheld: ByRequest<Withheld>,
    /// The pending requests that the program has freed.
    freed: ByRequest<()>,
    /// The pending requests that the program has asked to cancel.
    cancelled: ByRequest<()>,
    /// The operations that have been started since the program last waited for anything.
    just_started: ByRequest<()>,
    buffers: Buffers,
}

/// Tells the checker of an error that ends the job, if there is a checker.
pub(super) fn raised(call: &str, error: &Error) {
    if agent::get().is_none() {
        return;
    }
    let message = &error.message;
    let reason = StopReason::MpiError { function: call.into(), message: message.clone() };
    match error.class {
        Code::ERR_UNSUPPORTED_OPERATION => stop(StopKind::Incomplete, format!("calls {call}, and {message}")),
        _ if error.property() == Property::Truncation => {
            stop(StopKind::Violation(Property::Truncation), reason)
        }
        _ => stop(StopKind::Usage, reason),
    }
}

/// Tells the checker why the job ends, if there is a checker.
pub(super) fn aborted(why: &str) {
    if agent::get().is_some() {
        stop(StopKind::Assertion, why.to_owned());
    }
}

/// The query of a call that sends or receives, and the bytes that it sends.
fn with_query<T>(
    call: Call<'static>,
    [out, into]: [Option<Data<'_>>; 2],
    make: impl FnOnce(&Query, &[&[u8]]) -> T,
) -> T {
    let [sent, expected] =
        [out, into].map(|data| data.map_or_else(Signature::default, |data| data.typed.types()));
    let query = Query::Call { call, sent, expected };
    match out {
        Some(out) => out.bytes.with_bytes(|bytes| make(&query, &[bytes])),
        None => make(&query, &[]),
    }
}

/// Fails for a buffered send while no buffer is attached. The checker judges whether a buffer is large enough.
fn check_attached(operation: &Operation) -> Result<()> {
    let needs_buffer =
        matches!(operation, Operation::Send(SendCall { mode: Mode::Buffered, to: Some(_), .. }));
    ensure!(!needs_buffer || LIBRARY.attached.get().is_some(), ERR_BUFFER, "no buffer is attached");
    Ok(())
}

/// Stops a rank that communicates on a communicator after the end of its session.
fn check_session(comm: Comm) {
    if LIBRARY.ended_contexts.borrow().binary_search(&comm).is_ok() {
        raised(LIBRARY.call(), &error!(ERR_COMM, "the communicator's session has been finalized"));
    }
}

/// An operation's data, as what it sends and what it receives.
fn sides<'a>(operation: &Operation, data: Data<'a>) -> [Option<Data<'a>>; 2] {
    if let Operation::Send(_) = operation { [Some(data), None] } else { [None, Some(data)] }
}

impl Checked {
    /// `None` unless the checker has started this process.
    pub fn new() -> Option<Checked> {
        // With room for the requests of most programs, its tables grow at the same calls in every order.
        Some(Checked::with(Link::new(agent::get()?.launch()), 64))
    }

    fn with(link: Link, room: usize) -> Checked {
        Checked {
            link,
            pending: ByRequest::with_room(room),
            withheld: ByRequest::with_room(room),
            freed: ByRequest::with_room(room),
            cancelled: ByRequest::with_room(room),
            just_started: ByRequest::with_room(room),
            buffers: Buffers,
        }
    }

    fn tell(&mut self, query: &Query, payloads: &[&[u8]], need: Need) -> Option<Response> {
        let withheld: Vec<Request> = self.withheld.keys().collect();
        if need != Need::Nothing {
            self.just_started.clear();
        }
        if !self.link.post(query, payloads, &withheld, need) {
            return None;
        }
        let resumption = self.pause();
        let mut response = self.link.read(resumption);
        self.end_freed(&mut response);
        Some(response)
    }

    /// Makes a query that needs its answer.
    fn ask(&mut self, query: &Query) -> Response {
        self.tell(query, &[], Need::Result).expect("a rank waits for a result")
    }

    /// Makes a call that neither blocks nor moves data.
    fn notify(&mut self, call: Call<'static>) {
        self.begin_call();
        self.tell(&Query::call(call), &[], Need::Nothing);
    }

    /// Notes a send or a receive, and checks its buffer.
    fn open(&mut self, operation: &Operation, data: Data<'_>, blocking: bool) {
        self.begin_call();
        match operation {
            Operation::Send(send) => check_session(send.comm),
            Operation::Recv(recv) => check_session(recv.pattern.comm),
            _ => {}
        }
        let access = match *operation {
            // The library has taken a copy of what these send.
            Operation::Send(_) if data.replaced => None,
            Operation::Send(send) => send.to.and(Some(Access::Read)),
            Operation::Recv(recv) if recv.pattern.from == Source::Null => None,
            _ => Some(Access::Write),
        };
        let room = (!matches!(operation, Operation::Send(_))).then(|| Box::new(data.bytes));
        if access.is_some() {
            variables::check(data.typed);
        }
        self.buffers.add(operation.request(), access.map(|access| (access, data.typed)), !blocking);
        self.pending.insert(operation.request(), Pending { room, plan: None });
    }

    fn open_collective(&mut self, request: Request, blocking: bool, plan: &Rc<Plan>) {
        self.begin_call();
        check_session(plan.collective.comm);
        let Spec { inputs, outputs, in_place, .. } = &plan.spec;
        variables::check_blocks(plan.spec.name, inputs);
        variables::check_blocks(plan.spec.name, outputs);
        let access = if *in_place { Access::ReadInPlace } else { Access::Read };
        let inputs = inputs.iter().map(|input| (access, input));
        self.buffers.add(
            request,
            inputs.chain(outputs.iter().map(|output| (Access::Write, output))),
            !blocking,
        );
        self.pending.insert(request, Pending { room: None, plan: Some(plan.clone()) });
    }
}

impl Backend for Checked {
    fn place(&self) -> (Rank, u32) {
        (Rank(self.link.launch.rank), self.link.launch.ranks)
    }

    fn start(&mut self, operation: Operation, data: Data<'_>) -> Result<()> {
        check_attached(&operation)?;
        self.open(&operation, data, false);
        self.just_started.insert(operation.request(), ());
        with_query(Call::Start(operation), sides(&operation, data), |query, payloads| {
            self.tell(query, payloads, Need::Nothing)
        });
        Ok(())
    }

    fn block(&mut self, operation: Operation, data: Data<'_>) -> Result<Status> {
        check_attached(&operation)?;
        let has_threads = self.link.is_scheduled();
        let mut block = |operation: Operation| {
            self.open(&operation, data, true);
            with_query(Call::Block(operation), sides(&operation, data), |query, payloads| {
                self.block_on(query, payloads, &[operation.request()])
            })
        };
        Ok(if has_threads { LIBRARY.requests.with_own_number(operation, block) } else { block(operation) })
    }

    fn exchange(&mut self, (send, out): (SendCall, Data<'_>), (recv, into): (RecvCall, Data<'_>)) -> Status {
        self.with_blocking_numbers(|this, requests @ [sending, receiving]| {
            let (send, recv) =
                (SendCall { request: sending, ..send }, RecvCall { request: receiving, ..recv });
            this.open(&Operation::Send(send), out, true);
            this.open(&Operation::Recv(recv), into, true);
            with_query(Call::SendRecv(send, recv), [Some(out), Some(into)], |query, payloads| {
                this.block_on(query, payloads, &requests)
            })
        })
    }

    fn start_collective(&mut self, request: Request, plan: &Rc<Plan>) {
        self.open_collective(request, false, plan);
        collective::with_query(request, false, plan, |query, payloads| {
            self.tell(query, payloads, Need::Nothing)
        });
    }

    fn run_collective(&mut self, plan: &Rc<Plan>) -> Option<Envelope> {
        self.with_blocking_numbers(|this, [request]| {
            this.open_collective(request, true, plan);
            collective::with_query(request, true, plan, |query, payloads| {
                this.block_on(query, payloads, &[request])
            })
            .message
        })
    }

    fn wait(&mut self, requests: &[Request], quorum: Quorum, blocking: bool) -> Option<usize> {
        if quorum == Quorum::All && blocking {
            self.wait_for_all(requests);
            return Some(0);
        }
        self.wait_with_choice(requests, quorum, blocking)
    }

    fn define(&mut self, comm: Comm, peers: Option<&Group>) {
        self.notify(Call::Communicator { comm, members: peers.cloned().map(Cow::Owned) });
    }

    fn probe(&mut self, probe: ProbeCall) -> Option<Envelope> {
        if probe.blocking {
            self.begin_call();
        } else if !self.begin_poll(false, Some(probe)) {
            return None;
        }
        match self.ask(&Query::call(Call::Probe(probe))).answer {
            Answer::Found(message) => Some(message),
            _ => self.poll_failed(),
        }
    }

    fn cancel(&mut self, request: Request) {
        if self.pending.contains_key(&request) {
            self.cancelled.insert(request, ());
        }
        self.notify(Call::Cancel(request));
    }

    fn release(&mut self, request: Request) {
        match self.pending[&request].room {
            // A wait for a cancelled request returns whatever the other ranks do.
            Some(_) if self.cancelled.contains_key(&request) => self.wait_for_all(&[request]),
            Some(_) if !self.link.launch.hears_of_freed => stop(
                StopKind::Incomplete,
                "frees a receive that is still active, which only a search under `portable` follows"
                    .to_owned(),
            ),
            _ => {
                // The program may know already, from a reply, that a send is over.
                let may_be_over =
                    self.pending[&request].room.is_none() && !self.just_started.contains_key(&request);
                self.begin_call();
                if self.link.launch.hears_of_freed {
                    self.freed.insert(request, ());
                    self.tell(
                        &Query::Free(request),
                        &[],
                        if may_be_over { Need::Result } else { Need::Nothing },
                    );
                } else {
                    self.tell(&Query::Free(request), &[], Need::Nothing);
                    self.freed.insert(request, ());
                    if may_be_over {
                        self.buffers.remove(request);
                    }
                }
            }
        }
    }

    fn attach(&mut self, bytes: u64, overhead: u32) {
        let start = LIBRARY.attached.get().map_or(0, |(start, _)| start.0);
        if let Ok(space) = Typed::new(Buffer::At(start), bytes as usize, BasicType::MPI_BYTE.id()) {
            variables::check(&space);
            self.buffers.add(Request::NULL, [(Access::Write, &space)], true);
        }
        self.notify(Call::AttachAnew { bytes, overhead });
    }

    fn detach(&mut self) {
        self.begin_call();
        self.with_blocking_numbers(|this, [request]| {
            this.pending.insert(request, Pending::default());
            this.block_on(&Query::call(Call::Block(Operation::Detach(request))), &[], &[request]);
        });
        self.buffers.remove(Request::NULL);
    }

    fn empty_collective(&mut self, comm: &Communicator) -> Result<()> {
        self.run_collective(&Plan::new(Spec::new(LIBRARY.call(), comm, CollectiveKind::Neighbours))?);
        Ok(())
    }

    fn lend(&mut self, FileBuffer { typed, is_written, pending }: FileBuffer<'_>) {
        let (request, access) =
            (pending.unwrap_or(BLOCKING[0]), if is_written { Access::Write } else { Access::Read });
        variables::check(typed);
        self.buffers.add(request, [(access, typed)], pending.is_some());
        if pending.is_none() {
            self.buffers.remove(request);
        }
    }

    fn use_file(&mut self, event: FileEvent) {
        self.begin_call();
        self.tell(&Query::File(event), &[], Need::Nothing);
    }

    fn choose(&mut self, count: u32) -> u32 {
        self.begin_call();
        if let Answer::Chosen(chosen) = self.ask(&Query::call(Call::Choose(count))).answer {
            chosen
        } else {
            0
        }
    }

    fn allow_overtaking(&mut self, comm: Comm, allow: bool) {
        self.notify(Call::Overtaking { comm, allow });
    }

    fn abort(&mut self, _code: i32) -> ! {
        unreachable!("`aborted` has told the checker")
    }

    fn finalize(&mut self) {
        let freed: Vec<Request> = self.freed.keys().collect();
        self.freed.clear();
        self.wait_for_all(&freed);
        self.buffers.remove(Request::NULL);
        self.buffers.forget_all();
        self.tell(&Query::Finalize, &[], Need::Nothing);
        the_agent().clock().close_window();
    }
}
