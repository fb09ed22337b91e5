//! The backend of a real run: the engine, on real links.

use super::background::Background;
use super::{Backend, Data};
use crate::error::Result;
use crate::library::LIBRARY;
use crate::plan::Plan;
use crate::request::BLOCKING;
use rendez_model::{
    Call, Envelope, Mode, Operation, Pattern, ProbeCall, Quorum, Rank, RecvCall, Reply, Request, SendCall,
    Source, Status,
};
use rendez_protocols::profile::Collectives;
use rendez_protocols::schedule::Style;
use rendez_transports::{Endpoint, Region};

pub(crate) struct Live {
    pub(super) endpoint: Endpoint,
    pub(super) background: Background,
    style: Style,
}

/// What a rank that waits for a long time tells the launcher, in case that is a deadlock.
#[cold]
pub(super) fn waits(detail: &str) -> String {
    format!("waits in {} {detail}", LIBRARY.call()).trim_end().into()
}

#[cold]
fn waits_for(operation: &Operation) -> String {
    match *operation {
        Operation::Send(SendCall { to: Some(to), size, tag, .. }) => {
            waits(&format!("for rank {to} to receive its {size} bytes with tag {tag}"))
        }
        Operation::Recv(RecvCall { pattern, .. }) => waits_for_message(pattern),
        _ => waits(""),
    }
}

fn waits_for_message(pattern: Pattern) -> String {
    let from = if let Source::Rank(rank) = pattern.from { format!("rank {rank}") } else { "any rank".into() };
    let tag = pattern.tag.map_or("any tag".into(), |tag| format!("tag {tag}"));
    waits(&format!("for a message from {from} with {tag}"))
}

impl Live {
    pub fn join() -> Result<Live> {
        let endpoint = Endpoint::join().map_err(|cause| error!(ERR_OTHER, "{cause}"))?;
        LIBRARY.pool.enabled.set(true);
        let style =
            if endpoint.profile().collectives == Collectives::Tree { Style::Tree } else { Style::Flat };
        Ok(Live { endpoint, background: Background::default(), style })
    }

    // The engine is inlined into each of these, and so compiled knowing which call it is given.
    #[inline(never)]
    pub(super) fn start_send(&mut self, send: &SendCall, bytes: Region) {
        self.endpoint.lend(send.request, bytes);
        self.endpoint.call(&Call::Start(Operation::Send(*send)), String::new);
    }

    #[inline(never)]
    pub(super) fn start_receive(&mut self, receive: &RecvCall, bytes: Region) {
        self.endpoint.lend(receive.request, bytes);
        self.endpoint.call(&Call::Start(Operation::Recv(*receive)), String::new);
    }

    #[inline(always)]
    fn block_now(&mut self, operation: Operation, bytes: Region) -> Status {
        self.endpoint.lend(operation.request(), bytes);
        match self.endpoint.call(&Call::Block(operation), move || waits_for(&operation)) {
            Reply::Done(done) => done[0].status,
            _ => unreachable!("a blocking call completes its request"),
        }
    }

    /// Waits for or tests the engine's requests, and shows each that is over with its place in the list.
    #[inline(always)]
    pub(super) fn collect(
        &mut self,
        (requests, quorum, blocking): (&[Request], Quorum, bool),
        waiting: impl Fn() -> String,
        mut each: impl FnMut(usize, Request, &Status),
    ) {
        match self.endpoint.call(&Call::Wait { requests: requests.into(), quorum, blocking }, waiting) {
            Reply::Done(done) => {
                done.iter().for_each(|done| each(done.index as usize, done.request, &done.status))
            }
            _ => self.endpoint.give_way(),
        }
    }

    #[inline(never)]
    fn rare(&mut self, call: &Call<'_>, waiting: &dyn Fn() -> String) -> Reply<'_> {
        self.endpoint.call(call, waiting)
    }

    /// Waits for the blocking requests from the first to this one, and gives its status.
    fn complete(&mut self, last: Request, waiting: &dyn Fn() -> String) -> Status {
        let mut status = Status::default();
        self.wait_among(&BLOCKING[..=last.index()], waiting, &mut |request, ended| {
            if request == last {
                status = *ended;
            }
        });
        status
    }

    #[inline(never)]
    fn block_slowly(&mut self, operation: Operation, data: Data<'_>) -> Result<Status> {
        self.start(operation, data)?;
        let mut status = Status::default();
        self.wait_among(&[operation.request()], &|| waits_for(&operation), &mut |_, ended| status = *ended);
        Ok(status)
    }
}

impl Backend for Live {
    fn place(&self) -> (Rank, u32) {
        (self.endpoint.rank(), self.endpoint.hosts().len() as u32)
    }

    #[inline(always)]
    fn start(&mut self, operation: Operation, data: Data<'_>) -> Result<()> {
        match operation {
            Operation::Send(send @ SendCall { mode: Mode::Buffered, .. }) => {
                self.start_buffered(send, data)?
            }
            Operation::Send(send) => self.start_send(&send, data.bytes),
            Operation::Recv(receive) => self.start_receive(&receive, data.bytes),
            _ => {
                self.endpoint.lend(operation.request(), data.bytes);
                self.rare(&Call::Start(operation), &String::new);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn block(&mut self, operation: Operation, data: Data<'_>) -> Result<Status> {
        match operation {
            Operation::Send(SendCall { mode: Mode::Standard | Mode::Synchronous | Mode::Ready, .. })
            | Operation::Recv(_)
                if self.background.is_idle() =>
            {
                Ok(self.block_now(operation, data.bytes))
            }
            _ => self.block_slowly(operation, data),
        }
    }

    fn exchange(
        &mut self,
        (send, out): (SendCall, Data<'_>),
        (receive, into): (RecvCall, Data<'_>),
    ) -> Status {
        // Starting takes no packet, so the receive is still posted before its message is looked at.
        self.start_send(&send, out.bytes);
        self.start_receive(&receive, into.bytes);
        let (sending, receiving) = (Operation::Send(send), Operation::Recv(receive));
        self.complete(receive.request, &|| format!("{}, or {}", waits_for(&receiving), waits_for(&sending)))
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
        let waiting = || waits(&LIBRARY.requests.describe(requests));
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
            if let Reply::Found(message) = self.rare(&call, &|| waits_for_message(probe.pattern)) {
                return message;
            }
            self.endpoint.give_way();
            self.advance(&[], false, &String::new, &mut |_, _| {});
            if !probe.blocking {
                return None;
            }
        }
    }

    fn cancel(&mut self, request: Request) {
        self.rare(&Call::Cancel(request), &String::new);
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

    fn time(&mut self) -> f64 {
        super::clock()
    }

    fn abort(&mut self, code: i32) -> ! {
        if LIBRARY.phase.get() == crate::library::Phase::Running {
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
