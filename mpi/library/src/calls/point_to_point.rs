//! Sends, receives and probes.

use super::express;
use crate::abi::*;
use crate::backend::Data;
use crate::buffer::{Payload, Typed};
use crate::error::Result;
use crate::library::LIBRARY;
use crate::objects::Communicator;
use crate::request::{self, BLOCKING, Role, SENT, State};
use rendez_model::{
    self as model, Mode, Operation, Pattern, ProbeCall, Rank, RecvCall, Request, SendCall, Tag,
};
use std::rc::Rc;

/// A send whose arguments have been checked.
#[derive(Clone)]
pub(super) struct Send {
    comm: Rc<Communicator>,
    typed: Typed,
    to: Option<Rank>,
    tag: Tag,
    mode: Mode,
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
    pub fn new(mode: Mode, data: (usize, i32, TypeId), dest: i32, tag: i32, comm: CommId) -> Result<Send> {
        let (comm, typed) = (comm.get()?, Typed::new(data.0, data.1, data.2)?);
        let (to, tag) = comm.destination(dest, tag)?;
        Ok(Send { comm, typed, to, tag, mode })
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
    fn start_from(self, request: Request, payload: Payload) -> Result<()> {
        let (call, data) = (self.call(request), Data { bytes: payload.bytes, typed: &self.typed });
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
        LIBRARY.requests.open_persistent(out, self.comm.clone(), move |request| self.clone().start(request))
    }

    /// Sends from `payload` while it makes a receive.
    pub fn exchange(&self, payload: &Payload, receive: &Receive, status: StatusOut) -> Result<()> {
        let (status, room) = (status.check()?, Payload::of_message(&receive.typed, false)?);
        let Operation::Recv(call) = receive.operation(BLOCKING[1]) else { unreachable!("it has a pattern") };
        let outgoing = (self.call(BLOCKING[0]), Data { bytes: payload.bytes, typed: &self.typed });
        let incoming = (call, Data { bytes: room.bytes, typed: &receive.typed });
        receive.end(&with_backend!(|backend| backend.exchange(outgoing, incoming)), &room, status)
    }

    pub fn payload(&self) -> Result<Payload> {
        Payload::of_message(&self.typed, true)
    }

    /// Sends a copy, which nobody need wait for, so that the receive's request stands for both.
    fn start_exchange(self, receive: Receive, out: Out<RequestId>) -> Result<()> {
        let (out, copy, request) =
            (out.check()?, Payload::copy_of(&self.typed)?, LIBRARY.requests.reserve()?);
        self.start_from(request, copy)?;
        super::completion::release(request);
        LIBRARY.requests.open(out, |request| receive.start(request))
    }
}

impl Receive {
    #[inline(always)]
    pub fn new(data: (usize, i32, TypeId), source: i32, tag: i32, comm: CommId) -> Result<Receive> {
        let (comm, typed) = (comm.get()?, Typed::new(data.0, data.1, data.2)?);
        Ok(Receive { pattern: Some(comm.pattern(source, tag)?), comm, typed })
    }

    /// The receive of a matched probe's message, and the request that holds that, if it is a real one.
    fn claimed(data: (usize, i32, TypeId), message: Out<MessageId>) -> Result<(Receive, Option<Request>)> {
        let claimed = match message.get()? {
            MESSAGE_NO_PROC => (Receive::new(data, PROC_NULL, ANY_TAG, COMM_SELF)?, None),
            MessageId(handle) => {
                let (request, state) = LIBRARY.requests.find(RequestId(handle))?;
                ensure!(state == State::Claimed, ERR_REQUEST, "no matched probe gave this message");
                let comm = LIBRARY.requests.slot(request).comm.clone().expect("a message has a communicator");
                (Receive { comm, typed: Typed::new(data.0, data.1, data.2)?, pattern: None }, Some(request))
            }
        };
        message.set(MESSAGE_NULL).map(|()| claimed)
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
        let payload = Payload::of_message(&self.typed, false)?;
        let (operation, data) = (self.operation(request), Data { bytes: payload.bytes, typed: &self.typed });
        with_backend!(|backend| backend.start(operation, data))?;
        LIBRARY.requests.activate(request, Role::Receive(self.typed.len()), self.comm, payload);
        Ok(())
    }

    #[inline(always)]
    fn block(&self, request: Request, status: StatusOut) -> Result<()> {
        let (status, payload) = (status.check()?, Payload::of_message(&self.typed, false)?);
        let (operation, data) = (self.operation(request), Data { bytes: payload.bytes, typed: &self.typed });
        self.end(&with_backend!(|backend| backend.block(operation, data))?, &payload, status)
    }

    #[inline(always)]
    fn end(&self, ended: &model::Status, payload: &Payload, out: StatusOut) -> Result<()> {
        let (status, fitted) = request::received(&self.comm, ended, self.typed.len());
        payload.deliver(status.bytes());
        out.put(0, &status);
        fitted
    }
}

#[inline(never)]
fn send(
    buf: Source,
    count: i32,
    datatype: TypeId,
    dest: i32,
    tag: i32,
    comm: CommId,
    mode: Mode,
) -> Result<()> {
    let send = Send::new(mode, (buf.0, count, datatype), dest, tag, comm)?;
    let payload = Payload::of_message(&send.typed, true)?;

    let (call, data) = (send.call(BLOCKING[0]), Data { bytes: payload.bytes, typed: &send.typed });
    with_backend!(|backend| backend.block(Operation::Send(call), data)).map(drop)
}

#[inline(never)]
fn start_send(
    mode: Mode,
    data: (usize, i32, TypeId),
    dest: i32,
    tag: i32,
    comm: CommId,
    out: Out<RequestId>,
) -> Result<()> {
    let send = Send::new(mode, data, dest, tag, comm)?;
    LIBRARY.requests.open(out, |request| send.start(request))
}

#[inline(never)]
fn receive(data: (usize, i32, TypeId), source: i32, tag: i32, comm: CommId, status: StatusOut) -> Result<()> {
    Receive::new(data, source, tag, comm)?.block(BLOCKING[0], status)
}

#[inline(never)]
fn start_receive(
    data: (usize, i32, TypeId),
    source: i32,
    tag: i32,
    comm: CommId,
    out: Out<RequestId>,
) -> Result<()> {
    let receive = Receive::new(data, source, tag, comm)?;
    LIBRARY.requests.open(out, |request| receive.start(request))
}

/// Whether there is a message. With `claim`, it is set aside and its handle written there.
fn probe(
    wanted: (i32, i32, CommId),
    blocking: bool,
    claim: Option<Out<MessageId>>,
    status: StatusOut,
) -> Result<bool> {
    let (comm, status, claim) = (wanted.2.get()?, status.check()?, claim.map(Out::check).transpose()?);
    let pattern = comm.pattern(wanted.0, wanted.1)?;
    if pattern.from == model::Source::Null {
        status.put(0, &comm.status(None, 0));
        return claim.map_or(Ok(()), |claim| claim.set(MESSAGE_NO_PROC)).map(|()| true);
    }
    let request = claim.map(|_| LIBRARY.requests.reserve()).transpose()?;
    let found = with_backend!(|backend| backend.probe(ProbeCall { pattern, blocking, claim: request }));
    found.iter().for_each(|message| status.put(0, &comm.status(Some(message), u64::MAX)));
    match (claim.zip(request), found) {
        (Some((claim, request)), Some(_)) => {
            LIBRARY.requests.set(request, State::Claimed, Role::Send, Some(comm));
            claim.set(MessageId(request::handle(request).0))?;
        }
        (Some((claim, request)), None) => {
            LIBRARY.requests.close(request);
            claim.set(MESSAGE_NULL)?;
        }
        (None, _) => {}
    }
    Ok(found.is_some())
}

/// Adds the three forms of each mode of send to the other calls.
macro_rules! sends_and {
    ($($mode:ident: $blocking:ident $immediate:ident $persistent:ident,)* ; $($others:tt)*) => {
        calls! {
            $(
                fn $blocking(buf: Source, count: i32, datatype: TypeId, dest: i32, tag: i32, comm: CommId) {
                    if Mode::$mode == Mode::Standard && express::send((buf.0, count, datatype), dest, tag, comm, false) {
                        return Ok(());
                    }
                    send(buf, count, datatype, dest, tag, comm, Mode::$mode)
                }

                fn $immediate(
                    buf: Source, count: i32, datatype: TypeId, dest: i32, tag: i32, comm: CommId,
                    request: Out<RequestId>,
                ) {
                    let out = request.check()?;
                    if Mode::$mode == Mode::Standard && express::send((buf.0, count, datatype), dest, tag, comm, true) {
                        return out.set(request::handle(SENT));
                    }
                    start_send(Mode::$mode, (buf.0, count, datatype), dest, tag, comm, out)
                }

                fn $persistent(
                    buf: Source, count: i32, datatype: TypeId, dest: i32, tag: i32, comm: CommId,
                    request: Out<RequestId>,
                ) {
                    Send::new(Mode::$mode, (buf.0, count, datatype), dest, tag, comm)?.persist(request)
                }
            )*
            $($others)*
        }
    };
}

sends_and! {
    Standard: MPI_Send MPI_Isend MPI_Send_init,
    Synchronous: MPI_Ssend MPI_Issend MPI_Ssend_init,
    Buffered: MPI_Bsend MPI_Ibsend MPI_Bsend_init,
    Ready: MPI_Rsend MPI_Irsend MPI_Rsend_init,
    ;

    fn MPI_Recv(buf: Address, count: i32, datatype: TypeId, source: i32, tag: i32, comm: CommId, status: StatusOut) {
        express::receive((buf.0, count, datatype), source, tag, comm, status)
            .unwrap_or_else(|| receive((buf.0, count, datatype), source, tag, comm, status))
    }

    fn MPI_Irecv(
        buf: Address, count: i32, datatype: TypeId, source: i32, tag: i32, comm: CommId, request: Out<RequestId>,
    ) {
        if express::start_receive((buf.0, count, datatype), source, tag, comm, request) {
            return Ok(());
        }
        start_receive((buf.0, count, datatype), source, tag, comm, request)
    }

    fn MPI_Recv_init(
        buf: Address, count: i32, datatype: TypeId, source: i32, tag: i32, comm: CommId, request: Out<RequestId>,
    ) {
        let receive = Receive::new((buf.0, count, datatype), source, tag, comm)?;
        LIBRARY.requests.open_persistent(request, comm.get()?, move |request| receive.clone().start(request))
    }

    fn MPI_Sendrecv(
        sendbuf: Source, sendcount: i32, sendtype: TypeId, dest: i32, sendtag: i32, recvbuf: Address,
        recvcount: i32, recvtype: TypeId, source: i32, recvtag: i32, comm: CommId, status: StatusOut,
    ) {
        let send = Send::new(Mode::Standard, (sendbuf.0, sendcount, sendtype), dest, sendtag, comm)?;
        let receive = Receive::new((recvbuf.0, recvcount, recvtype), source, recvtag, comm)?;
        send.exchange(&send.payload()?, &receive, status)
    }

    fn MPI_Sendrecv_replace(
        buf: Address, count: i32, datatype: TypeId, dest: i32, sendtag: i32, source: i32, recvtag: i32,
        comm: CommId, status: StatusOut,
    ) {
        let send = Send::new(Mode::Standard, (buf.0, count, datatype), dest, sendtag, comm)?;
        let receive = Receive::new((buf.0, count, datatype), source, recvtag, comm)?;
        send.exchange(&Payload::copy_of(&send.typed)?, &receive, status)
    }

    fn MPI_Isendrecv(
        sendbuf: Source, sendcount: i32, sendtype: TypeId, dest: i32, sendtag: i32, recvbuf: Address,
        recvcount: i32, recvtype: TypeId, source: i32, recvtag: i32, comm: CommId, request: Out<RequestId>,
    ) {
        let send = Send::new(Mode::Standard, (sendbuf.0, sendcount, sendtype), dest, sendtag, comm)?;
        send.start_exchange(Receive::new((recvbuf.0, recvcount, recvtype), source, recvtag, comm)?, request)
    }

    fn MPI_Isendrecv_replace(
        buf: Address, count: i32, datatype: TypeId, dest: i32, sendtag: i32, source: i32, recvtag: i32,
        comm: CommId, request: Out<RequestId>,
    ) {
        let send = Send::new(Mode::Standard, (buf.0, count, datatype), dest, sendtag, comm)?;
        send.start_exchange(Receive::new((buf.0, count, datatype), source, recvtag, comm)?, request)
    }

    fn MPI_Probe(source: i32, tag: i32, comm: CommId, status: StatusOut) {
        probe((source, tag, comm), true, None, status).map(drop)
    }

    fn MPI_Iprobe(source: i32, tag: i32, comm: CommId, flag: Out<i32>, status: StatusOut) {
        flag.check()?.flag(probe((source, tag, comm), false, None, status)?)
    }

    fn MPI_Mprobe(source: i32, tag: i32, comm: CommId, message: Out<MessageId>, status: StatusOut) {
        probe((source, tag, comm), true, Some(message), status).map(drop)
    }

    fn MPI_Improbe(source: i32, tag: i32, comm: CommId, flag: Out<i32>, message: Out<MessageId>, status: StatusOut) {
        flag.check()?.flag(probe((source, tag, comm), false, Some(message), status)?)
    }

    fn MPI_Mrecv(buf: Address, count: i32, datatype: TypeId, message: Out<MessageId>, status: StatusOut) {
        let (status, (receive, claim)) = (status.check()?, Receive::claimed((buf.0, count, datatype), message)?);
        let received = receive.block(claim.unwrap_or(BLOCKING[0]), status);
        claim.into_iter().for_each(|request| LIBRARY.requests.close(request));
        received.map_err(|error| error.on(Some(receive.comm)))
    }

    fn MPI_Imrecv(buf: Address, count: i32, datatype: TypeId, message: Out<MessageId>, request: Out<RequestId>) {
        match (request.check()?, Receive::claimed((buf.0, count, datatype), message)?) {
            (out, (receive, Some(claim))) => receive.start(claim).and_then(|()| out.set(request::handle(claim))),
            (out, (receive, None)) => LIBRARY.requests.open(out, |request| receive.start(request)),
        }
    }

    fn MPI_Buffer_attach(buffer: Address, size: i32) {
        ensure!(size >= 0, ERR_ARG, "the size {size} is negative");
        ensure!(buffer.0 != 0 || size == 0, ERR_BUFFER, "the buffer is a null pointer");
        ensure!(LIBRARY.attached.get().is_none(), ERR_BUFFER, "a buffer is already attached");
        LIBRARY.attached.set(Some((buffer, size)));
        with_backend!(|backend| backend.attach(size as u64));
        Ok(())
    }

    fn MPI_Buffer_detach(buffer: AddressOut, size: Out<i32>) {
        let (address, len) = LIBRARY.attached.get().unwrap_or((Address(0), 0));
        buffer.0.set(address)?;
        size.set(len)?;
        LIBRARY.attached.set(None);
        with_backend!(|backend| backend.detach());
        Ok(())
    }
}
