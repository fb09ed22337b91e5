//! One logged call and its return, in the model's terms.

use super::RankConverter;
use crate::log::{Op, Raw, pair};
use crate::requests::{Active, Handle, Prepared};
use rendez_model::{
    Call, Done, Envelope, Event, MESSAGE_BYTES_MAX, Mode, Operation, Pattern, ProbeCall, Quorum, RecvCall,
    Reply, Request, SendCall, Site, Source, Status, Tag,
};
use rendez_traces::Record;
use std::io;

pub(super) const BLOCKING: i32 = 0;
pub(super) const PERSISTENT: i32 = 2;
/// The form of `MPI_Request_get_status`, which is a test that leaves the handle to a later call.
const KEEPS_HANDLE: i32 = 1 << 8 | 1;
const IN_VAIN: u32 = 1;
const FAILED: u32 = 2;
const WILD: i32 = -1;
const NOBODY: i32 = -2;

/// The reply to write, if the call needs one; or `None` for a call that cannot be modelled.
pub(super) type Modelled = Option<Option<Reply<'static>>>;

/// A call's entry, and its return if it made one.
#[derive(Clone, Copy)]
pub(super) struct LoggedCall<'a> {
    pub entry: &'a Raw,
    /// The handle of the communicator that it made.
    pub made: Option<i32>,
    pub exit: Option<&'a Raw>,
    pub site: Site,
}

impl LoggedCall<'_> {
    /// Whether the call blocks, starts or only prepares, and the small number that is packed with that.
    pub fn form_and_detail(&self) -> (i32, usize) {
        let how = pair(self.entry.field(0)).1;
        (how & 0xff, (how >> 8) as usize)
    }

    pub fn handle(&self) -> Option<Handle> {
        self.exit.map(|exit| [exit.field(0), exit.field(1)])
    }

    fn found_nothing(&self) -> bool {
        self.exit.is_some_and(|exit| exit.site == IN_VAIN)
    }
}

fn renumbered(operation: Operation, request: Request) -> Operation {
    match operation {
        Operation::Send(send) => Operation::Send(SendCall { request, ..send }),
        Operation::Recv(recv) => Operation::Recv(RecvCall { request, ..recv }),
        other => other,
    }
}

impl RankConverter<'_> {
    pub(super) fn call(&mut self, entry: &Raw, made: Option<i32>, exit: Option<&Raw>) -> io::Result<()> {
        let site = self.sites.get(&entry.site).copied().unwrap_or(Site(u32::MAX - 1));
        let call = LoggedCall { entry, made, exit, site };
        self.last_site = Some(site);
        if entry.op != Op::Wait {
            self.requests.end_waits();
        }
        let failed = exit.is_some_and(|exit| exit.site == FAILED);
        let reply = match entry.op {
            _ if failed => None,
            Op::Send | Op::Recv => self.message(call),
            Op::SendRecv => self.send_recv(call),
            Op::Claimed => self.claimed(call),
            Op::Probe => self.probe(call),
            Op::Wait => self.wait(call),
            Op::Start => self.start(call),
            Op::Cancel => self.cancel(call),
            Op::Free => self.free(call),
            Op::Attach => Some(self.attach(call)),
            Op::Detach => {
                let request = self.requests.number();
                self.operate(call, BLOCKING, Operation::Detach(request), None)
            }
            Op::Abort => Some(self.abort(call)),
            Op::Collective => self.collective(call),
            Op::Finalize => Some(self.finish(call)),
            _ => None,
        };
        let mut reply = reply.unwrap_or_else(|| {
            let name =
                format!("{}{}", self.conversion.sites.call(site), if failed { " (failed)" } else { "" });
            *self.conversion.ending.unmodelled.entry(name).or_default() += 1;
            self.write(entry.at_ns, &Record::Unmodelled(site));
            Some(Reply::None)
        });
        if let Some(Reply::Done(done)) = &mut reply {
            for done in done.to_mut().iter_mut().filter(|done| done.status.message.is_some()) {
                done.status.value =
                    self.log.take_if(|op| op == Op::Value)?.map_or(0, |value| value.field(0) as i64);
            }
        }
        if let Some((exit, reply)) = exit.zip(reply) {
            self.event(exit.at_ns, Event::Returned(reply));
        }
        Ok(())
    }

    pub(super) fn called(&mut self, logged: LoggedCall<'_>, call: Call<'_>) {
        self.event(logged.entry.at_ns, Event::Called(call, logged.site));
    }

    /// From the three fields that name a communicator, a peer and a tag, and a size.
    fn pattern(&self, fields: &[u64]) -> Option<(Pattern, u64)> {
        let &[context, peer, size, ..] = fields else { return None };
        let (communicator, (peer, tag)) = (self.communicators.get(&pair(context).0)?, pair(peer));
        let from = match peer {
            WILD => Source::Any,
            NOBODY => Source::Null,
            _ => Source::Rank(*communicator.peers.get(peer as usize)?),
        };
        let tag = u32::try_from(tag).ok().map(Tag);
        Some((Pattern { from, comm: communicator.comm, tag }, size.min(MESSAGE_BYTES_MAX)))
    }

    fn send(&mut self, fields: &[u64], mode: usize) -> Option<SendCall> {
        let (Pattern { from, comm, tag }, size) = self.pattern(fields)?;
        let mode = *[Mode::Standard, Mode::Synchronous, Mode::Buffered, Mode::Ready].get(mode)?;
        let to = if let Source::Rank(to) = from { Some(to) } else { None };
        Some(SendCall {
            mode,
            to,
            comm,
            tag: tag?,
            size,
            value: std::mem::take(&mut self.value),
            ..SendCall::default()
        })
    }

    fn receive(&self, fields: &[u64]) -> Option<RecvCall> {
        self.pattern(fields).map(|(pattern, room)| RecvCall {
            request: Request(0),
            pattern,
            room,
            area: None,
        })
    }

    /// From the two fields of an `MPI_Status`.
    fn status(&self, receives_on: Option<i32>, fields: &[u64]) -> Status {
        let &[envelope, size, ..] = fields else { return Status::default() };
        let ((source, tag), cancelled) = (pair(envelope), size >> 63 == 1);
        let communicator =
            receives_on.filter(|_| !cancelled).and_then(|handle| self.communicators.get(&handle));
        let message = communicator.and_then(|communicator| {
            let (source, size) = (*communicator.peers.get(source as usize)?, size.min(MESSAGE_BYTES_MAX));
            Some(Envelope { source, comm: communicator.comm, tag: Tag(tag as u32), size })
        });
        Status { message, value: 0, cancelled }
    }

    pub(super) fn done(&mut self, index: u32, active: Active, status: &[u64]) -> Done {
        self.requests.release(active.request);
        Done { index, request: active.request, status: self.status(active.receives_on, status) }
    }

    fn message(&mut self, call: LoggedCall<'_>) -> Modelled {
        let ((form, mode), fields) = (call.form_and_detail(), &call.entry.fields);
        let (operation, receives_on) = match call.entry.op {
            Op::Send => (Operation::Send(self.send(fields, mode)?), None),
            _ => (Operation::Recv(self.receive(fields)?), Some(pair(fields[0]).0)),
        };
        if form == PERSISTENT {
            self.requests.persistent.insert(call.handle()?[0], Prepared::Message { operation, receives_on });
            return Some(None);
        }
        let request = self.requests.number();
        self.operate(call, form, renumbered(operation, request), receives_on)
    }

    fn operate(
        &mut self,
        call: LoggedCall<'_>,
        form: i32,
        operation: Operation,
        receives_on: Option<i32>,
    ) -> Modelled {
        let active = Active::new(operation.request(), receives_on);
        if form == BLOCKING {
            self.called(call, Call::Block(operation));
            return Some(call.exit.map(|exit| Reply::Done(vec![self.done(0, active, &exit.fields)].into())));
        }
        self.called(call, Call::Start(operation));
        call.handle().inspect(|&handle| self.requests.start(handle, active));
        Some(Some(Reply::None))
    }

    fn send_recv(&mut self, call: LoggedCall<'_>) -> Modelled {
        let (send, recv) = (self.send(&call.entry.fields, 0)?, self.receive(call.entry.rest(3))?);
        let sending = Active::new(self.requests.number(), None);
        let receiving = Active::new(self.requests.number(), Some(pair(call.entry.field(0)).0));
        self.called(
            call,
            Call::SendRecv(
                SendCall { request: sending.request, ..send },
                RecvCall { request: receiving.request, ..recv },
            ),
        );
        Some(call.exit.map(|exit| {
            Reply::Done(vec![self.done(0, sending, &[]), self.done(1, receiving, &exit.fields)].into())
        }))
    }

    fn probe(&mut self, call: LoggedCall<'_>) -> Modelled {
        let ((pattern, _), (form, claims)) = (self.pattern(&call.entry.fields)?, call.form_and_detail());
        let receives_on = Some(pair(call.entry.field(0)).0);
        let claim = (claims != 0).then(|| self.requests.number());
        self.called(call, Call::Probe(ProbeCall { pattern, blocking: form == BLOCKING, claim }));
        let Some(exit) = call.exit.filter(|_| !call.found_nothing()) else {
            claim.inspect(|&request| self.requests.release(request));
            return Some(Some(Reply::NotYet));
        };
        self.requests.claimed.extend(claim.map(|request| (exit.field(2), Active::new(request, receives_on))));
        Some(Some(Reply::Found(self.status(receives_on, &exit.fields).message)))
    }

    fn claimed(&mut self, call: LoggedCall<'_>) -> Modelled {
        let Active { request, receives_on, .. } = self.requests.claimed.remove(&call.entry.field(1))?;
        let operation = Operation::RecvClaimed { request, room: call.entry.field(2).min(MESSAGE_BYTES_MAX) };
        self.operate(call, call.entry.field(0) as i32, operation, receives_on)
    }

    fn wait(&mut self, call: LoggedCall<'_>) -> Modelled {
        let (form, quorum) = pair(call.entry.field(0));
        let quorum = *[Quorum::All, Quorum::Any, Quorum::Some].get(quorum as usize)?;
        let handles: &[Handle] = call.entry.rest(1).as_chunks().0;
        let mut taken = self.requests.take(handles);
        let unknown = |(&[handle, _], taken): (&Handle, &Option<_>)| {
            taken.is_none() && handle != 0 && !self.requests.persistent.contains_key(&handle)
        };
        // With a request of an unmodelled call in the list, what this one waits for is not known.
        let lists_unknown = handles.iter().zip(&taken).any(unknown);
        if lists_unknown && (call.exit.is_none() || call.found_nothing()) {
            self.requests.put_back(taken);
            return None;
        }
        let requests =
            taken.iter().map(|taken| taken.map_or(Request::NULL, |taken| taken.active.request)).collect();
        self.called(call, Call::Wait { requests, quorum, blocking: form == BLOCKING });
        let mut done = Vec::new();
        for &[index, envelope, size] in call.exit.map_or(&[][..], |exit| exit.fields.as_chunks().0) {
            let Some(slot) = taken.get_mut(index as usize) else { continue };
            let Some(mut ended) = slot.take() else { continue };
            if ended.active.request != Request::NULL {
                done.push(self.done(index as u32, ended.active, &[envelope, size]));
            }
            ended.active = Active::new(Request::NULL, None);
            *slot = (form == KEEPS_HANDLE).then_some(ended);
        }
        done.sort_by_key(|done| done.index);
        self.requests.put_back(taken);
        Some(Some(if call.found_nothing() { Reply::NotYet } else { Reply::Done(done.into()) }))
    }

    /// Writes each start as a call of its own.
    fn start(&mut self, call: LoggedCall<'_>) -> Modelled {
        let handles: &[Handle] = call.entry.fields.as_chunks().0;
        let prepared = handles.iter().map(|[handle, _]| self.requests.persistent.get(handle).cloned());
        for (&handle, prepared) in handles.iter().zip(prepared.collect::<Option<Vec<_>>>()?) {
            let request = self.requests.number();
            let receives_on = match prepared {
                Prepared::Message { operation, receives_on } => {
                    self.called(call, Call::Start(renumbered(operation, request)));
                    receives_on
                }
                Prepared::Collective(collective) => {
                    self.write_collective(call, collective, Some(request));
                    None
                }
            };
            self.requests.start(handle, Active::new(request, receives_on));
            self.event(call.exit.unwrap_or(call.entry).at_ns, Event::Returned(Reply::None));
        }
        Some(None)
    }

    fn cancel(&mut self, call: LoggedCall<'_>) -> Modelled {
        let mut taken = self.requests.take(call.entry.fields.as_chunks().0).pop()??;
        taken.active.cancelling = true;
        self.requests.put_back([Some(taken)]);
        if taken.active.request == Request::NULL {
            return Some(None);
        }
        self.called(call, Call::Cancel(taken.active.request));
        Some(Some(Reply::None))
    }

    fn free(&mut self, call: LoggedCall<'_>) -> Modelled {
        let taken = self.requests.take(call.entry.fields.as_chunks().0).pop()?;
        let taken = taken.filter(|taken| taken.active.request != Request::NULL);
        self.requests.persistent.remove(&call.entry.field(0));
        self.requests.freed.extend(taken.map(|taken| taken.active));
        self.conversion.ending.receives_freed |=
            taken.is_some_and(|taken| taken.active.receives_on.is_some());
        Some(None)
    }

    fn attach(&mut self, call: LoggedCall<'_>) -> Option<Reply<'static>> {
        self.called(
            call,
            Call::AttachAnew { bytes: call.entry.field(0), overhead: call.entry.field(1) as u32 },
        );
        Some(Reply::None)
    }

    /// Nothing follows an abort, so the model loses nothing by lacking it.
    fn abort(&mut self, call: LoggedCall<'_>) -> Option<Reply<'static>> {
        let reason =
            format!("called MPI_Abort with code {} in the recorded run", pair(call.entry.field(0)).0);
        self.conversion.rank_ends.failed(self.rank, call.entry.at_ns, Some(call.site), reason);
        self.write(call.entry.at_ns, &Record::Unmodelled(call.site));
        Some(Reply::None)
    }

    /// The model cannot free a request that is in progress, so `MPI_Finalize` waits for those. MPI tells nothing of how
    /// they end. The cancel of a receive is taken to have succeeded.
    fn finish(&mut self, call: LoggedCall<'_>) -> Option<Reply<'static>> {
        let freed = std::mem::take(&mut self.requests.freed);
        if !freed.is_empty() {
            let requests = freed.iter().map(|active| active.request).collect();
            self.called(call, Call::Wait { requests, quorum: Quorum::All, blocking: true });
            let done = (0..).zip(freed).map(|(index, Active { request, receives_on, cancelling })| {
                let cancelled = cancelling && receives_on.is_some();
                Done { index, request, status: Status { cancelled, ..Status::default() } }
            });
            self.event(call.entry.at_ns, Event::Returned(Reply::Done(done.collect())));
        }
        self.called(call, Call::Finish);
        None
    }
}
