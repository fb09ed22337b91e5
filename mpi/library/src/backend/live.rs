//! The backend of a real run: the engine, on real links.

use super::{Backend, Data};
use crate::error::Result;
use crate::library::LIBRARY;
use crate::plan::Plan;
use crate::request::{BLOCKING, Role, State};
use rendez_model::finding::{Need, Wait};
use rendez_model::{
    Call, CollectiveCall, Comm, Done, Envelope, Group, Mode, Operation, Pattern, ProbeCall, Quorum, Rank,
    RecvCall, Reply, Request, SendCall, Status, Tag,
};
use rendez_protocols::profile::Completion;
use rendez_transports::{Endpoint, Region};
use std::borrow::Cow;
use std::rc::Rc;

pub(crate) struct Live {
    pub(super) endpoint: Endpoint,
    /// The active requests that the program has freed. They are tested only when there are over `sweep_at` of them.
    released: Vec<Request>,
    sweep_at: usize,
}

/// What a rank that waits for a long time tells the launcher, in case that is a deadlock.
#[cold]
pub(super) fn waits(need: Option<Need>) -> Wait {
    Wait { function: Some(LIBRARY.call().to_string()), ..Wait::of(need) }
}

#[cold]
pub(super) fn waits_for_message(pattern: Pattern) -> Wait {
    waits(Some(Need::message(pattern)))
}

#[cold]
pub(super) fn waits_in_exchange(receive: &RecvCall, is_sent: bool) -> Wait {
    if is_sent { waits_for_message(receive.pattern) } else { waits(None) }
}

/// Has C's `stdout` written a line at a time, since a rank that is ended with its job loses what is buffered.
#[allow(unsafe_code)]
fn write_whole_lines() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
        fn __fbufsize(stream: *mut libc::FILE) -> usize;
    }
    // SAFETY: The stream is the C library's own, and its new buffer is never freed.
    unsafe {
        // A stream that the program has made unbuffered has a buffer of one byte, and stays so.
        if __fbufsize(stdout) != 1 {
            let buffer = vec![0; libc::BUFSIZ as usize].leak();
            libc::fflush(stdout);
            libc::setvbuf(stdout, buffer.as_mut_ptr(), libc::_IOLBF, buffer.len());
        }
    }
}

impl Live {
    pub fn join() -> Result<Live> {
        write_whole_lines();
        // SAFETY: Every request is lent its memory as it starts, which MPI has the program keep until it completes.
        #[allow(unsafe_code)]
        let endpoint = unsafe { Endpoint::join() }.map_err(|cause| error!(ERR_OTHER, "{cause}"))?;
        LIBRARY.pool.enabled.set(true);
        LIBRARY.requests.sent.prefers_oldest.set(endpoint.profile().completion == Completion::Oldest);
        crate::freedoms::REAL_TAG_MAX.store(endpoint.profile().tag_max, std::sync::atomic::Ordering::Relaxed);
        if endpoint.takes_scattered() {
            // Once there are several fragments, the two sides can pack and unpack at the same time.
            LIBRARY.packed_bytes_max.set(endpoint.profile().local.fragment_size);
        }
        let mut live = Live { endpoint, released: Vec::new(), sweep_at: 0 };
        live.attach(0, 0);
        Ok(live)
    }

    /// Lets the runtime pack a message that the library has not.
    #[inline(always)]
    fn describe(&mut self, request: Request, data: Data<'_>) {
        if data.bytes.is_empty() && data.typed.len() > 0 {
            self.endpoint.lend_scattered(request, Box::new(data.typed.clone()));
        }
    }

    // The engine is inlined into each of these, and so compiled knowing which call it is given.
    #[inline(never)]
    fn start_send(&mut self, send: &SendCall, bytes: Region) {
        self.endpoint.lend(send.request, bytes);
        self.endpoint.call(Call::Start(Operation::Send(*send)), Wait::default);
    }

    #[inline(always)]
    pub fn post(&mut self, request: Request, pattern: Pattern, bytes: Region) {
        let receive = RecvCall { request, pattern, room: bytes.len() as u64, area: None };
        self.post_call(receive, bytes);
    }

    #[inline(always)]
    fn post_call(&mut self, receive: RecvCall, bytes: Region) {
        self.endpoint.lend(receive.request, bytes);
        self.endpoint.call(Call::Start(Operation::Recv(receive)), Wait::default);
    }

    #[inline(never)]
    fn start_receive(&mut self, receive: &RecvCall, bytes: Region) {
        self.post_call(*receive, bytes);
    }

    /// Makes a whole standard send with no request, if that can be done at once.
    #[inline(always)]
    pub fn send_now(&mut self, to: Rank, comm: Comm, tag: Tag, bytes: Region) -> bool {
        self.endpoint.send_at_once(to, comm, tag, bytes)
    }

    /// Makes a blocking receive from a real source.
    #[inline(always)]
    pub fn receive_now(&mut self, pattern: Pattern, bytes: Region) -> Envelope {
        let receive = RecvCall { request: BLOCKING[0], pattern, room: bytes.len() as u64, area: None };
        self.endpoint.lend(receive.request, bytes);
        match self.endpoint.call(Call::Block(Operation::Recv(receive)), move || waits_for_message(pattern)) {
            Reply::Done(Cow::Borrowed(
                &[
                    Done {
                        status: Status { message: Some(Envelope { source, comm, tag, size }), .. }, ..
                    },
                ],
            )) => Envelope { source, comm, tag, size },
            _ => unreachable!("a blocking receive takes a message"),
        }
    }

    /// Makes a whole send with no request, if it is a standard one that can be made at once.
    #[inline(never)]
    pub(super) fn sent(&mut self, send: &SendCall, data: Data<'_>) -> bool {
        let plain = send.mode == Mode::Standard && data.bytes.len() as u64 == send.size;
        send.to.is_some_and(|to| plain && self.send_now(to, send.comm, send.tag, data.bytes))
    }

    /// Starts a send and a receive, and says whether the send is over and has no request.
    #[inline(always)]
    pub(super) fn start_exchange(
        &mut self,
        (send, out): (SendCall, Data<'_>),
        (receive, into): (RecvCall, Data<'_>),
    ) -> bool {
        let is_sent = self.sent(&send, out);
        if !is_sent {
            self.describe(send.request, out);
            self.start_send(&send, out.bytes);
        }
        // Starting takes no packet, so the receive is still posted before its message is looked at.
        self.describe(receive.request, into);
        self.start_receive(&receive, into.bytes);
        is_sent
    }

    /// Waits for the requests of a blocking call, and gives the status of the first.
    #[inline(never)]
    pub(super) fn wait_for_own(&mut self, requests: &[Request], waiting: &dyn Fn() -> Wait) -> Status {
        match self
            .endpoint
            .call(Call::Wait { requests: requests.into(), quorum: Quorum::All, blocking: true }, waiting)
        {
            Reply::Done(done) => done[0].status,
            _ => unreachable!("a wait completes its requests"),
        }
    }

    #[inline(always)]
    fn call_collective(&mut self, call: &CollectiveCall, plan: &Rc<Plan>) -> Reply<'_> {
        self.endpoint.lend_collective(call.request, Rc::<Plan>::downgrade(plan), &plan.first_blocks);
        self.endpoint.call(Call::Collective(Cow::Borrowed(call)), || waits(None))
    }

    /// Has a freed receive unpacked as soon as it completes, since the program may learn of that by other messages.
    fn unpack_on_completion(&mut self, request: Request) {
        let mut slot = LIBRARY.requests.slot(request);
        let (Role::Receive(room), Some(staged)) = (slot.role, slot.staged.take()) else { return };
        let unpack =
            move |size: Option<u64>| size.into_iter().for_each(|size| staged.deliver(size.min(room)));
        self.endpoint.on_completion(request, Box::new(unpack));
    }

    #[inline(never)]
    fn rare(&mut self, call: Call<'_>, waiting: &dyn Fn() -> Wait) -> Reply<'_> {
        self.endpoint.call(call, waiting)
    }
}

impl Backend for Live {
    fn place(&self) -> (Rank, u32) {
        (self.endpoint.rank(), self.endpoint.hosts().len() as u32)
    }

    #[inline(always)]
    fn start(&mut self, operation: Operation, data: Data<'_>) -> Result<()> {
        self.describe(operation.request(), data);
        match operation {
            Operation::Send(send) => {
                if send.mode == Mode::Buffered && send.to.is_some() {
                    self.endpoint
                        .check_attached_space(send.size)
                        .map_err(|fault| error!(ERR_BUFFER, "{}", fault.message))?;
                }
                self.start_send(&send, data.bytes);
            }
            Operation::Recv(receive) => self.start_receive(&receive, data.bytes),
            _ => {
                self.endpoint.lend(operation.request(), data.bytes);
                self.rare(Call::Start(operation), &Wait::default);
            }
        }
        Ok(())
    }

    fn block(&mut self, operation: Operation, data: Data<'_>) -> Result<Status> {
        if matches!(&operation, Operation::Send(send) if self.sent(send, data)) {
            return Ok(Status::default());
        }
        self.start(operation, data)?;
        Ok(self.wait_for_own(&[operation.request()], &|| waits(Need::of(&operation))))
    }

    fn exchange(
        &mut self,
        (send, out): (SendCall, Data<'_>),
        (receive, into): (RecvCall, Data<'_>),
    ) -> Status {
        let is_sent = self.start_exchange((send, out), (receive, into));
        let waiting = || waits_in_exchange(&receive, is_sent);
        self.wait_for_own(&[receive.request, send.request][..if is_sent { 1 } else { 2 }], &waiting)
    }

    fn start_collective(&mut self, request: Request, plan: &Rc<Plan>) {
        self.call_collective(
            &CollectiveCall { request, blocking: false, ..plan.blocking_call.clone() },
            plan,
        );
    }

    #[inline]
    fn run_collective(&mut self, plan: &Rc<Plan>) -> Option<Envelope> {
        match self.call_collective(&plan.blocking_call, plan) {
            Reply::Done(done) => done[0].status.message,
            _ => unreachable!("a blocking collective completes its request"),
        }
    }

    fn wait(&mut self, requests: &[Request], quorum: Quorum, blocking: bool) -> Option<usize> {
        if quorum == Quorum::Some {
            // The engine does not poll if one request is over, and programs expect all whose messages have come.
            self.endpoint.poll();
        }
        let waiting = || waits(Some(LIBRARY.requests.describe(requests)));
        let Reply::Done(done) =
            self.endpoint.call(Call::Wait { requests: requests.into(), quorum, blocking }, waiting)
        else {
            self.endpoint.give_way();
            return None;
        };
        done.iter().for_each(|done| LIBRARY.requests.finish(done.request, &done.status));
        done.first().map(|done| done.index as usize)
    }

    fn define(&mut self, comm: Comm, peers: Option<&Group>) {
        self.rare(Call::Communicator { comm, members: peers.map(Cow::Borrowed) }, &Wait::default);
    }

    fn probe(&mut self, probe: ProbeCall) -> Option<Envelope> {
        if let Reply::Found(message) = self.rare(Call::Probe(probe), &|| waits_for_message(probe.pattern)) {
            return message;
        }
        self.endpoint.give_way();
        None
    }

    fn cancel(&mut self, request: Request) {
        self.rare(Call::Cancel(request), &Wait::default);
    }

    fn release(&mut self, request: Request) {
        let is_active = |request: &Request| LIBRARY.requests.slot(*request).state == State::Released;
        if matches!(&*LIBRARY.requests.slot(request), slot if slot.role != Role::Send && slot.staged.is_some())
        {
            self.wait(&[request], Quorum::All, false);
            if !is_active(&request) {
                return;
            }
            self.unpack_on_completion(request);
        }
        self.released.push(request);
        if self.released.len() > self.sweep_at {
            let mut released = std::mem::take(&mut self.released);
            self.wait(&released, Quorum::Some, false);
            released.retain(is_active);
            (self.sweep_at, self.released) = (2 * released.len() + 16, released);
        }
    }

    fn attach(&mut self, bytes: u64, overhead: u32) {
        self.rare(Call::AttachAnew { bytes, overhead }, &Wait::default);
    }

    fn detach(&mut self) {
        self.rare(Call::Block(Operation::Detach(BLOCKING[0])), &|| waits(Some(Need::BufferedSends)));
    }

    fn abort(&mut self, code: i32) -> ! {
        if crate::library::SHARED.phase() == crate::library::Phase::Running {
            self.endpoint.abort(code);
        }
        super::exit(code)
    }

    fn finalize(&mut self) {
        self.endpoint.finish();
    }

    fn host(&self, rank: Rank) -> u32 {
        self.endpoint.hosts()[rank.index()]
    }

    fn allocate(&mut self, len: usize) -> Option<*mut u8> {
        /// Allocating takes system calls, which only messages that are longer than this can repay.
        const SHARED_BYTES_MIN: usize = 4096;
        (len >= SHARED_BYTES_MIN).then(|| self.endpoint.allocate(len).ok())?
    }

    fn free(&mut self, start: *mut u8) -> bool {
        self.endpoint.free(start)
    }
}
