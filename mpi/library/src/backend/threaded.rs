//! The backend of a real run under `MPI_THREAD_MULTIPLE`. It starts each operation on the one [`Live`] backend, lets other
//! threads in until that would not block, and then has it finish the call.

use super::live::{self, Live};
use super::{Backend, Data};
use crate::error::Result;
use crate::library::LIBRARY;
use crate::plan::Plan;
use crate::request::BLOCKING;
use crate::threads::{self, this_thread};
use rendez_model::finding::{Need, Wait};
use rendez_model::{
    Call, Comm, Envelope, Group, Operation, ProbeCall, Quorum, Rank, RecvCall, Request, SendCall, Status,
};
use rendez_protocols::SuspendedCall;
use rendez_transports::{IdlePeriod, OtherThreads, Rest, Waiting};
use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;

/// The backend that the threads share.
pub(crate) struct SharedLive {
    live: RefCell<Option<Live>>,
    /// The thread that used it last, and whether any other ever has.
    user: Cell<libc::pthread_t>,
    has_several_users: Cell<bool>,
}

impl SharedLive {
    pub const fn new() -> SharedLive {
        SharedLive { live: RefCell::new(None), user: Cell::new(0), has_several_users: Cell::new(false) }
    }

    pub(super) fn install(&self, live: Live) {
        self.live.replace(Some(live));
        self.user.set(this_thread());
    }
}

/// The backend, once no other thread is in the middle of a step. One can be, since a step may run a user's operation.
fn live() -> RefMut<'static, Live> {
    let (shared, thread) = (&LIBRARY.shared_live, this_thread());
    if shared.user.get() != thread {
        while shared.live.try_borrow_mut().is_err() {
            threads::unlocked(std::thread::yield_now);
        }
        shared.user.set(thread);
        shared.has_several_users.set(true);
    }
    RefMut::map(shared.live.borrow_mut(), |live| live.as_mut().expect("it is installed before it is used"))
}

/// One thread's wait.
struct ThreadWait<'a> {
    function: &'static &'static str,
    describe: &'a dyn Fn() -> Wait,
    idle: IdlePeriod,
}

impl Waiting<SuspendedCall> for ThreadWait<'_> {
    fn prepare(&mut self) {
        LIBRARY.call.set(self.function);
        drop(live());
    }

    fn is_ready(&mut self, call: &mut SuspendedCall) -> bool {
        live().endpoint.is_ready(call)
    }

    fn advance(&mut self, own: &mut SuspendedCall) -> Rest {
        let others = OtherThreads {
            want_engine: &|| LIBRARY.monitor.is_wanted(),
            have_called: LIBRARY.shared_live.has_several_users.get(),
            are_stuck: &threads::idle::are_others_waiting_for_this_one,
        };
        live().endpoint.advance(own, &mut self.idle, &others, self.describe)
    }
}

/// Lets other threads in until a wait or a probe would return at once.
fn await_ready(call: Call<'_>, describe: &dyn Fn() -> Wait) {
    let suspended = live().endpoint.suspend_unless_ready(&call);
    if let Some(call) = suspended {
        let mut wait = ThreadWait { function: LIBRARY.call.get(), describe, idle: IdlePeriod::default() };
        LIBRARY.monitor.wait(call, &mut wait);
    }
}

/// Waits for the requests of a blocking call, and gives the status of the first.
fn wait_for_own(requests: &[Request], describe: &dyn Fn() -> Wait) -> Status {
    await_ready(Call::Wait { requests: requests.into(), quorum: Quorum::All, blocking: true }, describe);
    live().wait_for_own(requests, describe)
}

/// A thread that polls in a loop would otherwise take the lock again before another has woken to take it.
fn give_way_after<T>(poll: Option<T>) -> Option<T> {
    if poll.is_none() && LIBRARY.monitor.is_wanted() {
        threads::unlocked(std::thread::yield_now);
    }
    poll
}

pub(super) struct Threaded;

impl Backend for Threaded {
    fn place(&self) -> (Rank, u32) {
        live().place()
    }

    fn start(&mut self, operation: Operation, data: Data<'_>) -> Result<()> {
        live().start(operation, data)
    }

    fn block(&mut self, operation: Operation, data: Data<'_>) -> Result<Status> {
        if matches!(&operation, Operation::Send(send) if live().sent(send, data)) {
            return Ok(Status::default());
        }
        LIBRARY.requests.with_own_number(operation, |operation| {
            live().start(operation, data)?;
            Ok(wait_for_own(&[operation.request()], &|| live::waits(Need::of(&operation))))
        })
    }

    fn exchange(
        &mut self,
        (send, out): (SendCall, Data<'_>),
        (receive, into): (RecvCall, Data<'_>),
    ) -> Status {
        LIBRARY.requests.with_own_numbers(|requests @ [receiving, sending]| {
            let (send, receive) =
                (SendCall { request: sending, ..send }, RecvCall { request: receiving, ..receive });
            let is_sent = live().start_exchange((send, out), (receive, into));
            wait_for_own(&requests[..if is_sent { 1 } else { 2 }], &|| {
                live::waits_in_exchange(&receive, is_sent)
            })
        })
    }

    fn start_collective(&mut self, request: Request, plan: &Rc<Plan>) {
        live().start_collective(request, plan);
    }

    fn run_collective(&mut self, plan: &Rc<Plan>) -> Option<Envelope> {
        LIBRARY.requests.with_own_numbers(|[request]| {
            live().start_collective(request, plan);
            wait_for_own(&[request], &|| live::waits(None)).message
        })
    }

    fn wait(&mut self, requests: &[Request], quorum: Quorum, blocking: bool) -> Option<usize> {
        if quorum == Quorum::Any {
            // The engine does not poll if a request is over, so sends that end at once would starve a receive.
            live().endpoint.poll();
        }
        if blocking {
            let describe = || live::waits(Some(LIBRARY.requests.describe(requests)));
            await_ready(Call::Wait { requests: requests.into(), quorum, blocking }, &describe);
        }
        let first = live().wait(requests, quorum, blocking);
        give_way_after(first)
    }

    fn define(&mut self, comm: Comm, peers: Option<&Group>) {
        live().define(comm, peers);
    }

    fn probe(&mut self, probe: ProbeCall) -> Option<Envelope> {
        loop {
            if probe.blocking {
                await_ready(Call::Probe(probe), &|| live::waits_for_message(probe.pattern));
            }
            // The sender may cancel the message even now, and the thread must then not block with the lock held.
            let found = live().probe(ProbeCall { blocking: false, ..probe });
            if found.is_some() || !probe.blocking {
                return give_way_after(found);
            }
        }
    }

    fn cancel(&mut self, request: Request) {
        live().cancel(request);
    }

    fn release(&mut self, request: Request) {
        live().release(request);
    }

    fn attach(&mut self, bytes: u64, overhead: u32) {
        live().attach(bytes, overhead);
    }

    fn detach(&mut self) {
        LIBRARY.requests.with_own_number(Operation::Detach(BLOCKING[0]), |detach| {
            live().endpoint.call(Call::Start(detach), Wait::default);
            wait_for_own(&[detach.request()], &|| live::waits(Some(Need::BufferedSends)));
        });
    }

    fn abort(&mut self, code: i32) -> ! {
        match LIBRARY.shared_live.live.try_borrow_mut().as_deref_mut() {
            Ok(Some(live)) => live.abort(code),
            _ => super::exit(code),
        }
    }

    fn finalize(&mut self) {
        live().finalize();
    }

    fn host(&self, rank: Rank) -> u32 {
        live().host(rank)
    }

    fn allocate(&mut self, len: usize) -> Option<*mut u8> {
        live().allocate(len)
    }

    fn free(&mut self, start: *mut u8) -> bool {
        live().free(start)
    }
}
