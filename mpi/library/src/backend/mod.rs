//! The one seam between MPI's objects and whatever moves their bytes.
//!
//! Everything here is in the engine's terms: ranks of the world, contexts, and packed bytes. The arguments
//! have been checked.

/// Evaluates an expression on the backend, compiled apart for the live one so that its calls are inlined.
macro_rules! with_backend {
    (|$backend:ident| $body:expr) => {{
        #[allow(unused_imports)]
        use crate::backend::Backend;
        let mut slot = crate::library::LIBRARY.backend.borrow_mut();
        match &mut *slot {
            crate::backend::Slot::Live($backend) => $body,
            _ => {
                let mut lease = crate::backend::Lease::of(slot);
                let $backend = lease.backend();
                $body
            }
        }
    }};
}

mod checked;
mod live;
mod threaded;

use crate::buffer::Typed;
use crate::error::{Error, Result};
use crate::library::{LIBRARY, SHARED};
use crate::objects::Communicator;
use crate::plan::Plan;
pub(crate) use checked::SharedChecked;
pub(crate) use live::Live;
use rendez_control::FileEvent;
use rendez_model::{
    Comm, Envelope, Group, Operation, ProbeCall, Quorum, Rank, RecvCall, Request, SendCall, Status,
};
use rendez_transports::Region;
use std::cell::RefMut;
use std::io::Write;
use std::rc::Rc;
pub(crate) use threaded::SharedLive;
use threaded::Threaded;

/// The data of a send, or the room of a receive.
#[derive(Clone, Copy)]
pub(crate) struct Data<'a> {
    /// The packed bytes, which stay valid until the operation is over. There are none if the message is
    /// longer than the backend's own `packed_bytes_max`.
    pub bytes: Region,
    /// What they are in the program.
    pub typed: &'a Typed,
    /// Whether the same call receives into the program's memory, so that `bytes` are a copy of it.
    pub replaced: bool,
}

/// The buffer of an access to a file.
pub(crate) struct FileBuffer<'a> {
    pub typed: &'a Typed,
    /// Whether the access writes to the buffer.
    pub is_written: bool,
    /// The request until whose end the buffer is MPI's, unless the access blocks.
    pub pending: Option<Request>,
}

/// What carries out a rank's calls. It reports the end of a request to [`crate::request::Requests::finish`].
pub(crate) trait Backend {
    /// This rank, and how many there are.
    fn place(&self) -> (Rank, u32);

    /// Starts a send or a receive.
    fn start(&mut self, operation: Operation, data: Data<'_>) -> Result<()>;

    /// Makes a blocking send or receive.
    fn block(&mut self, operation: Operation, data: Data<'_>) -> Result<Status>;

    /// Makes a send and a receive together, and gives the receive's status.
    fn exchange(&mut self, send: (SendCall, Data<'_>), receive: (RecvCall, Data<'_>)) -> Status;

    /// Starts a collective. The caller keeps the plan until the request is over.
    fn start_collective(&mut self, request: Request, plan: &Rc<Plan>);

    /// Makes a blocking collective, and gives the first message that was too long for its block.
    fn run_collective(&mut self, plan: &Rc<Plan>) -> Option<Envelope>;

    /// Makes the engine's wait or test, and gives the place of the first request that it returns.
    fn wait(&mut self, requests: &[Request], quorum: Quorum, blocking: bool) -> Option<usize>;

    /// Tells the engine a communicator's peers, or that it has been freed.
    fn define(&mut self, comm: Comm, peers: Option<&Group>);

    /// Looks for a message from a real source.
    fn probe(&mut self, probe: ProbeCall) -> Option<Envelope>;

    /// Asks that an active send or receive not happen.
    fn cancel(&mut self, request: Request);

    /// The program has freed an active request, for which it will never wait.
    fn release(&mut self, request: Request);

    /// Gives buffered sends so many bytes, of which each takes `overhead` beyond its size.
    fn attach(&mut self, bytes: u64, overhead: u32);

    /// Waits until the buffered sends have left, and takes their space away.
    fn detach(&mut self);

    /// Ends the job with this status.
    fn abort(&mut self, code: i32) -> !;

    /// Ends this rank's part.
    fn finalize(&mut self);

    /// The program makes a collective call that moves no data, such as freeing a communicator. MPI lets it wait for the
    /// other members, but it need not.
    fn empty_collective(&mut self, _comm: &Communicator) -> Result<()> {
        Ok(())
    }

    /// The program lends a buffer to an access to a file.
    fn lend(&mut self, _buffer: FileBuffer<'_>) {}

    /// The rank is about to do this with a file.
    fn use_file(&mut self, _event: FileEvent) {}

    /// One of so many alternatives that MPI allows, counted from 0. The checker tries every answer.
    fn choose(&mut self, _count: u32) -> u32 {
        0
    }

    /// Says whether this rank's receives in a context may take messages in any order.
    fn allow_overtaking(&mut self, _comm: Comm, _allow: bool) {}

    /// A number that ranks have in common if they can share memory.
    fn host(&self, _rank: Rank) -> u32 {
        0
    }

    /// Memory that messages move through faster, if there is such a thing.
    fn allocate(&mut self, _len: usize) -> Option<*mut u8> {
        None
    }

    /// Frees memory, if it came from [`Backend::allocate`].
    fn free(&mut self, _start: *mut u8) -> bool {
        false
    }
}

#[allow(clippy::large_enum_variant)]
pub(crate) enum Slot {
    Empty,
    Live(Live),
    Other(Box<dyn Backend>),
    /// A real run under `MPI_THREAD_MULTIPLE`, whose backend is in [`SharedLive`].
    Threaded,
    /// The checker schedules the threads, which pass its backend from one to another.
    Scheduled,
}

impl Slot {
    /// Whether the rank is on real links.
    #[inline(always)]
    pub fn is_real(&self) -> bool {
        matches!(self, Slot::Live(_) | Slot::Threaded)
    }
}

/// One call's use of a backend other than [`Slot::Live`]. One that threads share leaves the slot free for the others.
pub(crate) struct Lease(Leased);

enum Leased {
    Alone(RefMut<'static, Box<dyn Backend>>),
    Threaded(Threaded),
    Scheduled(checked::Borrowed),
}

impl Lease {
    pub fn of(slot: RefMut<'static, Slot>) -> Lease {
        let alone = RefMut::filter_map(slot, |slot| if let Slot::Other(it) = slot { Some(it) } else { None });
        Lease(alone.map_or_else(
            |slot| match *slot {
                Slot::Threaded => Leased::Threaded(Threaded),
                Slot::Scheduled => {
                    drop(slot);
                    Leased::Scheduled(checked::Borrowed::take())
                }
                _ => unreachable!("only MPI_Init runs without a backend"),
            },
            Leased::Alone,
        ))
    }

    pub fn backend(&mut self) -> &mut dyn Backend {
        match &mut self.0 {
            Leased::Alone(backend) => &mut ***backend,
            Leased::Threaded(backend) => backend,
            Leased::Scheduled(backend) => backend.get(),
        }
    }
}

/// Lets several threads be in calls at once from now on.
pub(crate) fn share_among_threads() {
    if let Some(agent) = crate::agent::get() {
        return agent.note(rendez_control::Observed::THREAD_MULTIPLE);
    }
    if let Slot::Live(live) = LIBRARY.backend.replace(Slot::Threaded) {
        LIBRARY.shared_live.install(live);
        crate::threads::lock::bring_into_use();
    }
}

/// Whether another thread may make calls while this one is in a call that blocks.
pub(crate) fn is_shared() -> bool {
    matches!(*LIBRARY.backend.borrow(), Slot::Threaded | Slot::Scheduled)
}

/// Joins the job that started this process.
pub(crate) fn join() -> Result<Slot> {
    Ok(match checked::Checked::new() {
        None => Slot::Live(Live::join()?),
        Some(checked) if checked.is_shared() => {
            LIBRARY.shared_checked.put(checked);
            Slot::Scheduled
        }
        Some(checked) => Slot::Other(Box::new(checked)),
    })
}

/// Hears of an error that is fatal, or of a call that is not supported. Under the checker it does not return.
pub(crate) fn raised(call: &str, error: &Error) {
    checked::raised(call, error);
}

#[allow(unsafe_code)]
fn announce_abort(why: &str) {
    // SAFETY: Null asks for every stream of the program's.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    let who = SHARED.initialization.get().map_or(String::new(), |it| format!("rank {}: ", it.world_rank));
    // One write, so that the lines of several ranks do not mix.
    let _ = std::io::stderr().write_all(format!("rendez: {who}{why}\n").as_bytes());
}

/// Like [`abort`], while another thread may be using the backend. The launcher ends the other ranks.
pub(crate) fn abort_alone(code: i32, why: &str) -> ! {
    announce_abort(why);
    exit(code)
}

/// Says why, and ends the job with a status.
pub(crate) fn abort(code: i32, why: &str) -> ! {
    checked::aborted(why);
    announce_abort(why);
    match LIBRARY.backend.try_borrow_mut().as_deref_mut() {
        Ok(Slot::Live(backend)) => backend.abort(code),
        Ok(Slot::Other(backend)) => backend.abort(code),
        Ok(Slot::Threaded) => Threaded.abort(code),
        _ => exit(code),
    }
}

/// Ends the process without the program's exit handlers, which may call MPI.
#[allow(unsafe_code)]
fn exit(code: i32) -> ! {
    // SAFETY: It takes no pointer.
    unsafe { libc::_exit(code) }
}

/// Seconds on a clock that never goes back: the checker's, or one that all ranks of a machine share. Any thread
/// may read it.
pub(crate) fn clock() -> f64 {
    if let Some(agent) = crate::agent::get() {
        return agent.clock().read() as f64 * 1e-9;
    }
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    now.tv_sec as f64 + now.tv_nsec as f64 * 1e-9
}
