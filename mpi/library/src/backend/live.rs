//! The backend of a real run: the engine, on real links.

use super::background::Background;
use super::{Backend, Data};
use crate::error::Result;
use crate::library::LIBRARY;
use crate::plan::Plan;
use crate::request::BLOCKING;
use rendez_model::finding::{Need, Wait};
use rendez_model::{
    Call, Comm, Done, Envelope, Mode, Operation, Pattern, ProbeCall, Quorum, Rank, RecvCall, Reply, Request,
    SendCall, Source, Status, Tag,
};
use rendez_protocols::profile::{Collectives, Completion};
use rendez_protocols::schedule::Style;
use rendez_transports::{Endpoint, Region};
use std::borrow::Cow;

pub(crate) struct Live {
    pub(super) endpoint: Endpoint,
    pub(super) background: Background,
    pub style: Style,
    /// Whether the profile lets a wait for any request pick fairly, as it must if the engine does not see them all.
    fair: bool,
}

/// What a rank that waits for a long time tells the launcher, in case that is a deadlock.
#[cold]
pub(super) fn waits(need: Option<Need>) -> Wait {
    Wait { function: Some(LIBRARY.call().to_string()), ..Wait::of(need) }
}

#[cold]
fn waits_for_message(pattern: Pattern) -> Wait {
    waits(Some(Need::message(pattern)))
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
        if endpoint.takes_scattered() {
            // Once there are several fragments, the two sides can pack and unpack at the same time.
            LIBRARY.packed_bytes_max.set(endpoint.profile().local.fragment_size);
        }
        let style =
            if endpoint.profile().collectives == Collectives::Tree { Style::Tree } else { Style::Flat };
        let fair = endpoint.profile().completion == Completion::Oldest;
        Ok(Live { endpoint, background: Background::default(), style, fair })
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
    pub(super) fn start_send(&mut self, send: &SendCall, bytes: Region) {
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
    pub(super) fn start_receive(&mut self, receive: &RecvCall, bytes: Region) {
        self.post_call(*receive, bytes);
    }

    /// Whether a call may wait for its own requests alone.
    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.background.is_idle()
    }

    /// Makes a whole standard send with no request, if that can be done at once.
    #[inline(always)]
    pub fn send_now(&mut self, to: Rank, comm: Comm, tag: Tag, bytes: Region, immediate: bool) -> bool {
        (self.fair || !immediate) && self.endpoint.send_at_once(to, comm, tag, bytes)
    }

    #[inline(never)]
    pub(super) fn send_part(&mut self, to: Rank, comm: Comm, tag: Tag, bytes: Region) -> bool {
        self.send_now(to, comm, tag, bytes, false)
    }

    /// Makes a blocking receive from a real source, while nothing else is going on.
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

    /// Gives the size of the message.
    #[inline(never)]
    pub(super) fn receive_part(&mut self, from: Rank, comm: Comm, tag: Tag, bytes: Region) -> u64 {
        self.receive_now(Pattern { from: Source::Rank(from), comm, tag: Some(tag) }, bytes).size
    }

    /// Makes a whole send with no request, if it is a standard one that can be made at once.
    fn sent(&mut self, send: &SendCall, data: Data<'_>) -> bool {
        let plain = send.mode == Mode::Standard && data.bytes.len() as u64 == send.size;
        send.to.is_some_and(|to| plain && self.send_part(to, send.comm, send.tag, data.bytes))
    }

    /// Waits for or tests the engine's requests, and shows each that is over with its place in the list.
    #[inline(always)]
    pub(super) fn collect(
        &mut self,
        (requests, quorum, blocking): (&[Request], Quorum, bool),
        waiting: impl Fn() -> Wait,
        mut each: impl FnMut(usize, Request, &Status),
    ) {
        match self.endpoint.call(Call::Wait { requests: requests.into(), quorum, blocking }, waiting) {
            Reply::Done(done) => {
                done.iter().for_each(|done| each(done.index as usize, done.request, &done.status))
            }
            _ => self.endpoint.give_way(),
        }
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
            Operation::Send(send @ SendCall { mode: Mode::Buffered, .. }) => {
                self.start_buffered(send, data)?
            }
            Operation::Send(send) => self.start_send(&send, data.bytes),
            Operation::Recv(receive) => self.start_receive(&receive, data.bytes),
            _ => {
                self.endpoint.lend(operation.request(), data.bytes);
                self.rare(Call::Start(operation), &Wait::default);
            }
        }
        Ok(())
    }

    fn block(&mut self, operation: Operation, data: Data<'_>) -> Result<Status> {
        let mut status = Status::default();
        if !matches!(&operation, Operation::Send(send) if self.sent(send, data)) {
            self.start(operation, data)?;
            self.wait_among(&[operation.request()], &|| waits(Need::of(&operation)), &mut |_, ended| {
                status = *ended
            });
        }
        Ok(status)
    }

    fn exchange(
        &mut self,
        (send, out): (SendCall, Data<'_>),
        (receive, into): (RecvCall, Data<'_>),
    ) -> Status {
        let sent = self.sent(&send, out);
        if !sent {
            self.describe(send.request, out);
            self.start_send(&send, out.bytes);
        }
        // Starting takes no packet, so the receive is still posted before its message is looked at.
        self.describe(receive.request, into);
        self.start_receive(&receive, into.bytes);
        let (requests, mut status) = ([receive.request, send.request], Status::default());
        let waiting = || if sent { waits_for_message(receive.pattern) } else { waits(None) };
        self.wait_among(&requests[..if sent { 1 } else { 2 }], &waiting, &mut |request, ended| {
            if request == receive.request {
                status = *ended;
            }
        });
        status
    }

    #[inline]
    fn collective(&mut self, request: Option<Request>, mut plan: Plan) -> Result<()> {
        plan.schedule(self.style)?;
        if let Some(request) = request {
            self.start_collective(request, plan);
            return Ok(());
        }
        self.run_collective(&mut plan);
        plan.outcome()
    }

    fn wait(&mut self, requests: &[Request], quorum: Quorum, blocking: bool) {
        let waiting = || waits(Some(LIBRARY.requests.describe(requests)));
        if !self.background.is_idle() {
            return self.wait_busily(requests, quorum, blocking, &waiting);
        }
        self.collect((requests, quorum, blocking), waiting, |_, request, ended| {
            LIBRARY.requests.finish(request, ended)
        });
    }

    fn probe(&mut self, probe: ProbeCall) -> Option<Envelope> {
        loop {
            // The engine cannot wait for a message and for requests at once, so with both it polls.
            let blocking = probe.blocking && self.background.is_idle();
            let call = Call::Probe(ProbeCall { blocking, ..probe });
            if let Reply::Found(message) = self.rare(call, &|| waits_for_message(probe.pattern)) {
                return message;
            }
            self.endpoint.give_way();
            self.advance(&[], false, &Wait::default, &mut |_, _| {});
            if !probe.blocking {
                return None;
            }
        }
    }

    fn cancel(&mut self, request: Request) {
        self.rare(Call::Cancel(request), &Wait::default);
    }

    fn release(&mut self, request: Request) {
        self.adopt(request);
    }

    fn attach(&mut self, bytes: u64) {
        self.background.attached = bytes;
    }

    fn detach(&mut self) {
        self.flush_buffered(true);
        self.background.attached = 0;
    }

    fn abort(&mut self, code: i32) -> ! {
        if crate::library::SHARED.phase() == crate::library::Phase::Running {
            self.endpoint.abort(code);
        }
        super::exit(code)
    }

    fn finalize(&mut self, _leaks: &[String]) {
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
