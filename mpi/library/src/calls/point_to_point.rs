//! Sends, receives and probes.

use super::fast_path;
use crate::agent;
use crate::backend::Data;
use crate::buffer::{Payload, Typed};
use crate::error::Result;
use crate::freedoms::start_order::Matching;
use crate::interface::*;
use crate::library::LIBRARY;
use crate::objects::{Communicator, Hints};
use crate::request::{self, BLOCKING, Role, State};
use rendez_model::finding::StopReason;
use rendez_model::{
    self as model, Mode, Operation, Pattern, ProbeCall, Property, Rank, RecvCall, Request, SendCall, Tag,
};
use std::rc::Rc;

/// The three arguments that name a buffer, not yet checked.
#[derive(Clone, Copy)]
pub(super) struct Items {
    pub buffer: Buffer,
    pub count: usize,
    pub datatype: TypeId,
}

impl Items {
    #[inline(always)]
    pub fn new(buffer: Buffer, count: usize, datatype: TypeId) -> Items {
        Items { buffer, count, datatype }
    }

    #[inline(always)]
    fn check(self) -> Result<Typed> {
        Typed::new(self.buffer, self.count, self.datatype)
    }
}

/// A send whose arguments have been checked.
#[derive(Clone)]
pub(super) struct Send {
    comm: Rc<Communicator>,
    typed: Typed,
    to: Option<Rank>,
    tag: Tag,
    mode: Mode,
    /// See [`Data::replaced`].
    replaced: bool,
}

/// A receive whose arguments have been checked.
#[derive(Clone)]
pub(super) struct Receive {
    comm: Rc<Communicator>,
    typed: Typed,
    /// `None` if a matched probe has claimed the message.
    pattern: Option<Pattern>,
}

impl Send {
    #[inline(always)]
    pub fn new(mode: Mode, items: Items, dest: Peer, tag: i32, comm: CommId) -> Result<Send> {
        let (comm, typed) = (comm.get()?, items.check()?);
        let (to, tag) = comm.destination(dest, tag)?;
        Ok(Send { comm, typed, to, tag, mode, replaced: false })
    }

    #[inline(always)]
    fn call(&self, request: Request) -> SendCall {
        let Send { to, tag, mode, .. } = *self;
        SendCall {
            request,
            mode,
            to,
            comm: self.comm.context.get(),
            tag,
            size: self.typed.len(),
            value: 0,
            area: None,
        }
    }

    #[inline(always)]
    fn data(&self, payload: &Payload) -> Data<'_> {
        Data { bytes: payload.bytes, typed: &self.typed, replaced: self.replaced }
    }

    #[inline(always)]
    fn start_from(self, request: Request, payload: Payload) -> Result<()> {
        let (call, data) = (self.call(request), self.data(&payload));
        if self.to.is_none() {
            LIBRARY.requests.finish_null(request, Role::Send, self.comm);
            return Ok(());
        }
        with_backend!(|backend| backend.start(Operation::Send(call), data))?;
        LIBRARY.requests.activate(request, Role::Send, self.comm, payload);
        Ok(())
    }

    #[inline(always)]
    fn start(self, request: Request) -> Result<()> {
        let payload = Payload::of_message(&self.typed, true)?;
        self.start_from(request, payload)
    }

    fn persist(self, out: Out<RequestId>) -> Result<()> {
        let matching = self.to.map(|to| Matching::of_send(self.comm.context.get(), to, self.tag));
        LIBRARY
            .requests
            .open_persistent(out, self.comm.clone(), matching, move |request| self.clone().start(request))
    }

    /// Sends from `payload` while it makes a receive.
    pub fn exchange(&self, payload: &Payload, receive: &Receive, status: StatusOut) -> Result<()> {
        let (status, room) = (status.check()?, Payload::of_message(&receive.typed, false)?);
        let Operation::Recv(call) = receive.operation(BLOCKING[1]) else { unreachable!("it has a pattern") };
        let outgoing = (self.call(BLOCKING[0]), self.data(payload));
        let incoming = (call, Data { bytes: room.bytes, typed: &receive.typed, replaced: false });
        receive.end(&with_backend!(|backend| backend.exchange(outgoing, incoming)), &room, status)
    }

    #[inline(always)]
    pub fn payload(&self) -> Result<Payload> {
        Payload::of_message(&self.typed, true)
    }

    /// Starts it together with a receive, under one request.
    fn start_exchange(self, receive: Receive, out: Out<RequestId>) -> Result<()> {
        let requests = &LIBRARY.requests;
        requests.open(out, |request| {
            let payload = if self.replaced { Payload::copy_of(&self.typed) } else { self.payload() }?;
            let sending = requests.start(|part| self.start_from(part, payload))?;
            let receiving = requests.start(|part| receive.start(part));
            requests
                .pair(request, [receiving.inspect_err(|_| super::completion::abandon(sending))?, sending]);
            Ok(())
        })
    }
}

/// Tells the checker of a wildcard that the program has asserted it would not use.
#[cold]
fn check_wildcards(hints: Hints, source: Peer, tag: TagPattern) {
    let mut used = Hints::empty();
    used.set(Hints::NO_ANY_SOURCE, source == Peer::Any);
    used.set(Hints::NO_ANY_TAG, matches!(tag, TagPattern::Any) && source != Peer::Null);
    let broken = Hints::KEYS.into_iter().find(|&(_, hint)| (hints & used).contains(hint));
    if let Some((key, _)) = broken.filter(|_| agent::get().is_some()) {
        let message = format!("it has a wildcard, although the communicator has the hint {key}");
        agent::violation(Property::Usage, StopReason::MpiError { function: LIBRARY.call().into(), message });
    }
}

/// Checks the source and the tag of a receive or a probe. The engine needs the peers for a wildcard.
#[inline(always)]
fn pattern(comm: &Communicator, source: Peer, tag: TagPattern) -> Result<Pattern> {
    if source == Peer::Any && !comm.is_defined.replace(true) {
        with_backend!(|backend| backend.define(comm.context.get(), Some(comm.peers.compact())));
    }
    if !comm.hints.get().is_empty() {
        check_wildcards(comm.hints.get(), source, tag);
    }
    comm.pattern(source, tag)
}

impl Receive {
    #[inline(always)]
    pub fn new(items: Items, source: Peer, tag: TagPattern, comm: CommId) -> Result<Receive> {
        let (comm, typed) = (comm.get()?, items.check()?);
        Ok(Receive { pattern: Some(pattern(&comm, source, tag)?), comm, typed })
    }

    /// The receive of a matched probe's message, and the request that holds that, if it is a real one.
    fn claimed(items: Items, message: InOut<MessageId>) -> Result<(Receive, Option<Request>)> {
        let claimed = match message.get()? {
            MessageId::NoProcess => {
                // `MPI_COMM_SELF` does not exist in a program that uses only sessions.
                let comm = Rc::new(Communicator::alone()?);
                let pattern = Some(comm.pattern(Peer::Null, TagPattern::Any)?);
                (Receive { comm, typed: items.check()?, pattern }, None)
            }
            MessageId::Held(handle) => {
                let (request, state) = LIBRARY.requests.find(handle)?;
                ensure!(state == State::Claimed, ERR_REQUEST, "no matched probe gave this message");
                let comm = LIBRARY.requests.slot(request).comm.clone().expect("a message has a communicator");
                (Receive { comm, typed: items.check()?, pattern: None }, Some(request))
            }
        };
        message.set(MessageId::Held(RequestId::NULL)).map(|()| claimed)
    }

    #[inline(always)]
    fn operation(&self, request: Request) -> Operation {
        let room = self.typed.len();
        match self.pattern {
            Some(pattern) => Operation::Recv(RecvCall { request, pattern, room, area: None }),
            None => Operation::RecvClaimed { request, room },
        }
    }

    #[inline(always)]
    fn start(self, request: Request) -> Result<()> {
        if self.pattern.is_some_and(|pattern| pattern.from == model::Source::Null) {
            LIBRARY.requests.finish_null(request, Role::Receive(0), self.comm);
            return Ok(());
        }
        let payload = Payload::of_message(&self.typed, false)?;
        let (operation, data) =
            (self.operation(request), Data { bytes: payload.bytes, typed: &self.typed, replaced: false });
        with_backend!(|backend| backend.start(operation, data))?;
        LIBRARY.requests.activate(request, Role::Receive(self.typed.len()), self.comm, payload);
        Ok(())
    }

    #[inline(always)]
    fn block(&self, request: Request, status: StatusOut) -> Result<()> {
        let (status, payload) = (status.check()?, Payload::of_message(&self.typed, false)?);
        let (operation, data) =
            (self.operation(request), Data { bytes: payload.bytes, typed: &self.typed, replaced: false });
        self.end(&with_backend!(|backend| backend.block(operation, data))?, &payload, status)
    }

    #[inline(always)]
    fn end(&self, ended: &model::Status, payload: &Payload, out: StatusOut) -> Result<()> {
        let (status, fitted) = request::received(&self.comm, ended, self.typed.len());
        payload.deliver(status.bytes);
        out.put(0, &status);
        fitted
    }
}

// Each common call tries its fast path inline, and has the general way in a function of its own.

#[inline(always)]
pub(crate) fn send(
    mode: Mode,
    buffer: Buffer,
    count: usize,
    datatype: TypeId,
    dest: Peer,
    tag: i32,
    comm: CommId,
) -> Result<()> {
    #[inline(never)]
    fn general(mode: Mode, items: Items, dest: Peer, tag: i32, comm: CommId) -> Result<()> {
        let send = Send::new(mode, items, dest, tag, comm)?;
        let payload = send.payload()?;
        with_backend!(|backend| backend.block(Operation::Send(send.call(BLOCKING[0])), send.data(&payload)))
            .map(drop)
    }
    if mode == Mode::Standard && fast_path::send(Items::new(buffer, count, datatype), dest, tag, comm) {
        return Ok(());
    }
    general(mode, Items::new(buffer, count, datatype), dest, tag, comm)
}

#[inline(always)]
pub(crate) fn isend(
    mode: Mode,
    buffer: Buffer,
    count: usize,
    datatype: TypeId,
    dest: Peer,
    tag: i32,
    comm: CommId,
    out: Out<RequestId>,
) -> Result<()> {
    #[inline(never)]
    fn general(mode: Mode, items: Items, dest: Peer, tag: i32, comm: CommId) -> Result<Request> {
        let send = Send::new(mode, items, dest, tag, comm)?;
        LIBRARY.requests.start(
            #[inline(always)]
            |request| send.start(request),
        )
    }
    out.check()?;
    if mode == Mode::Standard && fast_path::send(Items::new(buffer, count, datatype), dest, tag, comm) {
        return out.set(LIBRARY.requests.sent.next());
    }
    out.set(request::handle(general(mode, Items::new(buffer, count, datatype), dest, tag, comm)?))
}

pub(crate) fn send_init(
    mode: Mode,
    buffer: Buffer,
    count: usize,
    datatype: TypeId,
    dest: Peer,
    tag: i32,
    comm: CommId,
    out: Out<RequestId>,
) -> Result<()> {
    Send::new(mode, Items::new(buffer, count, datatype), dest, tag, comm)?.persist(out)
}

#[inline(always)]
pub(crate) fn recv(
    buffer: Buffer,
    count: usize,
    datatype: TypeId,
    source: Peer,
    tag: TagPattern,
    comm: CommId,
    status: StatusOut,
) -> Result<()> {
    #[inline(never)]
    fn general(items: Items, source: Peer, tag: TagPattern, comm: CommId, status: StatusOut) -> Result<()> {
        Receive::new(items, source, tag, comm)?.block(BLOCKING[0], status)
    }
    match fast_path::receive(None, Items::new(buffer, count, datatype), source, tag, comm, status) {
        Some(result) => result,
        None => general(Items::new(buffer, count, datatype), source, tag, comm, status),
    }
}

#[inline(always)]
pub(crate) fn irecv(
    buffer: Buffer,
    count: usize,
    datatype: TypeId,
    source: Peer,
    tag: TagPattern,
    comm: CommId,
    out: Out<RequestId>,
) -> Result<()> {
    #[inline(never)]
    fn general(items: Items, source: Peer, tag: TagPattern, comm: CommId, out: Out<RequestId>) -> Result<()> {
        let receive = Receive::new(items, source, tag, comm)?;
        LIBRARY.requests.open(out, |request| receive.start(request))
    }
    if fast_path::start_receive(Items::new(buffer, count, datatype), source, tag, comm, out) {
        return Ok(());
    }
    general(Items::new(buffer, count, datatype), source, tag, comm, out)
}

pub(crate) fn recv_init(
    buffer: Buffer,
    count: usize,
    datatype: TypeId,
    source: Peer,
    tag: TagPattern,
    comm: CommId,
    out: Out<RequestId>,
) -> Result<()> {
    let receive = Receive::new(Items::new(buffer, count, datatype), source, tag, comm)?;
    let matching = receive.pattern.and_then(Matching::of_receive);
    LIBRARY
        .requests
        .open_persistent(out, comm.get()?, matching, move |request| receive.clone().start(request))
}

#[inline(always)]
pub(crate) fn sendrecv(
    sendbuf: Buffer,
    sendcount: usize,
    sendtype: TypeId,
    dest: Peer,
    sendtag: i32,
    recvbuf: Buffer,
    recvcount: usize,
    recvtype: TypeId,
    source: Peer,
    recvtag: TagPattern,
    comm: CommId,
    status: StatusOut,
) -> Result<()> {
    let (outgoing, incoming) =
        (Items::new(sendbuf, sendcount, sendtype), Items::new(recvbuf, recvcount, recvtype));
    let send = fast_path::SendFirst { items: outgoing, dest, tag: sendtag };
    if let Some(result) = fast_path::receive(Some(send), incoming, source, recvtag, comm, status) {
        return result;
    }
    let send = Send::new(Mode::Standard, outgoing, dest, sendtag, comm)?;
    let receive = Receive::new(incoming, source, recvtag, comm)?;
    send.exchange(&send.payload()?, &receive, status)
}

pub(crate) fn sendrecv_replace(
    buffer: Buffer,
    count: usize,
    datatype: TypeId,
    dest: Peer,
    sendtag: i32,
    source: Peer,
    recvtag: TagPattern,
    comm: CommId,
    status: StatusOut,
) -> Result<()> {
    let items = Items::new(buffer, count, datatype);
    let send = Send { replaced: true, ..Send::new(Mode::Standard, items, dest, sendtag, comm)? };
    let receive = Receive::new(items, source, recvtag, comm)?;
    send.exchange(&Payload::copy_of(&send.typed)?, &receive, status)
}

pub(crate) fn isendrecv(
    sendbuf: Buffer,
    sendcount: usize,
    sendtype: TypeId,
    dest: Peer,
    sendtag: i32,
    recvbuf: Buffer,
    recvcount: usize,
    recvtype: TypeId,
    source: Peer,
    recvtag: TagPattern,
    comm: CommId,
    out: Out<RequestId>,
) -> Result<()> {
    let send = Send::new(Mode::Standard, Items::new(sendbuf, sendcount, sendtype), dest, sendtag, comm)?;
    send.start_exchange(Receive::new(Items::new(recvbuf, recvcount, recvtype), source, recvtag, comm)?, out)
}

pub(crate) fn isendrecv_replace(
    buffer: Buffer,
    count: usize,
    datatype: TypeId,
    dest: Peer,
    sendtag: i32,
    source: Peer,
    recvtag: TagPattern,
    comm: CommId,
    out: Out<RequestId>,
) -> Result<()> {
    let items = Items::new(buffer, count, datatype);
    let send = Send { replaced: true, ..Send::new(Mode::Standard, items, dest, sendtag, comm)? };
    send.start_exchange(Receive::new(items, source, recvtag, comm)?, out)
}

/// Whether there is a message. With `claim`, it is set aside and its handle written there.
#[inline(always)]
fn look_for_message(
    source: Peer,
    tag: TagPattern,
    comm: CommId,
    blocking: bool,
    claim: Option<Out<MessageId>>,
    status: StatusOut,
) -> Result<bool> {
    let (comm, status, claim) = (comm.get()?, status.check()?, claim.map(|claim| claim.check()).transpose()?);
    let pattern = pattern(&comm, source, tag)?;
    if pattern.from == model::Source::Null {
        status.put(0, &comm.status(None, 0));
        return claim.map_or(Ok(()), |claim| claim.set(MessageId::NoProcess)).map(|()| true);
    }
    let request = claim.map(|_| LIBRARY.requests.reserve()).transpose()?;
    let found = with_backend!(|backend| backend.probe(ProbeCall { pattern, blocking, claim: request }));
    if let Some(message) = &found {
        status.put(0, &comm.status(Some(message), u64::MAX));
    }
    match (claim.zip(request), found) {
        (Some((claim, request)), Some(_)) => {
            LIBRARY.requests.set(request, State::Claimed, Role::Send, Some(comm));
            claim.set(MessageId::Held(request::handle(request)))?;
        }
        (Some((claim, request)), None) => {
            LIBRARY.requests.close(request);
            claim.set(MessageId::Held(RequestId::NULL))?;
        }
        (None, _) => {}
    }
    Ok(found.is_some())
}

pub(crate) fn probe(source: Peer, tag: TagPattern, comm: CommId, status: StatusOut) -> Result<()> {
    look_for_message(source, tag, comm, true, None, status).map(drop)
}

#[inline(always)]
pub(crate) fn iprobe(
    source: Peer,
    tag: TagPattern,
    comm: CommId,
    flag: Out<bool>,
    status: StatusOut,
) -> Result<()> {
    flag.check()?.set(look_for_message(source, tag, comm, false, None, status)?)
}

pub(crate) fn mprobe(
    source: Peer,
    tag: TagPattern,
    comm: CommId,
    message: Out<MessageId>,
    status: StatusOut,
) -> Result<()> {
    look_for_message(source, tag, comm, true, Some(message), status).map(drop)
}

pub(crate) fn improbe(
    source: Peer,
    tag: TagPattern,
    comm: CommId,
    flag: Out<bool>,
    message: Out<MessageId>,
    status: StatusOut,
) -> Result<()> {
    flag.check()?.set(look_for_message(source, tag, comm, false, Some(message), status)?)
}

pub(crate) fn mrecv(
    buffer: Buffer,
    count: usize,
    datatype: TypeId,
    message: InOut<MessageId>,
    status: StatusOut,
) -> Result<()> {
    let (status, (receive, claim)) =
        (status.check()?, Receive::claimed(Items::new(buffer, count, datatype), message)?);
    let received = receive.block(claim.unwrap_or(BLOCKING[0]), status);
    if let Some(request) = claim {
        LIBRARY.requests.close(request);
    }
    received.map_err(|error| error.on(Some(receive.comm)))
}

pub(crate) fn imrecv(
    buffer: Buffer,
    count: usize,
    datatype: TypeId,
    message: InOut<MessageId>,
    out: Out<RequestId>,
) -> Result<()> {
    out.check()?;
    match Receive::claimed(Items::new(buffer, count, datatype), message)? {
        (receive, Some(claim)) => receive.start(claim).and_then(|()| out.set(request::handle(claim))),
        (receive, None) => LIBRARY.requests.open(out, |request| receive.start(request)),
    }
}

/// Each message takes `overhead` bytes beyond its size.
/// `automatic` is the ABI's `MPI_BUFFER_AUTOMATIC`.
pub(crate) fn buffer_attach(buffer: Address, size: i64, overhead: u32, automatic: usize) -> Result<()> {
    /// More than any program can fill. The backends keep their copies in memory of their own.
    const AUTOMATIC_BYTES: i64 = 1 << 62;
    let (size, bytes) = if buffer.0 == automatic { (0, AUTOMATIC_BYTES) } else { (size, size) };
    ensure!(size >= 0, ERR_ARG, "the size {size} is negative");
    ensure!(buffer.0 != 0 || size == 0, ERR_BUFFER, "the buffer is a null pointer");
    ensure!(LIBRARY.attached.get().is_none(), ERR_BUFFER, "a buffer is already attached");
    LIBRARY.attached.set(Some((buffer, size)));
    with_backend!(|backend| backend.attach(bytes as u64, overhead));
    Ok(())
}

pub(crate) fn buffer_detach(buffer: Out<Address>, size: Out<i64>) -> Result<()> {
    let (address, len) = LIBRARY.attached.get().unwrap_or((Address(0), 0));
    buffer.set(address)?;
    size.set(len)?;
    LIBRARY.attached.set(None);
    with_backend!(|backend| backend.detach());
    Ok(())
}

/// The standard defines a flush as a detach and an attach.
pub(crate) fn buffer_flush(overhead: u32, automatic: usize) -> Result<()> {
    let Some((buffer, size)) = LIBRARY.attached.get() else { return Ok(()) };
    buffer_detach(&Discard, &Discard)?;
    buffer_attach(buffer, size, overhead, automatic)
}
