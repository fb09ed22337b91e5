//! Message passing for Rust applications, on the checked engine and the real links.

mod buffer;
mod endpoint;
mod requests;
mod scope;

pub use buffer::Buffer;
pub use endpoint::Endpoint;
pub use scope::{Completed, Pending, Scope};

use crate::launch::wire::{Failure, ToSupervisor};
use crate::launch::{Control, JobEnd, RankResult};
use crate::links::{self, Network};
use crate::runtime::Runtime;
use crate::shm::Shm;
use crate::{Directory, Job, JobError};
use buffer::HeapBuffers;
use rendez_model::finding::{Need, Wait};
use rendez_model::{
    Call, Collective, CollectiveCall, CollectiveKind, Comm, Envelope, Execution, Group, Mode, Pattern,
    ProbeCall, Rank, Reply, Request, Site, Source, Status, Tag,
};
use rendez_protocols::Footprint;
use requests::{Requests, Task};
use serde::{Serialize, de::DeserializeOwned};
use std::borrow::Cow;
use std::cell::RefCell;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::sync::Arc;

/// The request of every blocking call. Those of scopes come after it.
const BLOCKING: Request = Request(0);

/// A call that could not be made, or a message that did not fit. A failure of a link is not among these: it
/// ends the whole job, and [`Job::run`] returns it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// The job has no such rank.
    #[error("there is no rank {0}")]
    Rank(Rank),
    /// The tag is over [`Tag::MAX`].
    #[error("tag {0} is over the largest, {max}", max = Tag::MAX)]
    Tag(Tag),
    /// The message is over [`rendez_model::MESSAGE_BYTES_MAX`].
    #[error("a message of {0} bytes is too long")]
    Length(u64),
    /// [`rendez_model::REQUESTS_MAX`] requests are already open.
    #[error("too many requests are open")]
    Requests,
    /// The message was longer than the buffer, which holds its first bytes.
    #[error("rank {}'s message of {} bytes does not fit in {room}", message.source, message.size)]
    Truncated {
        /// The message.
        message: Envelope,
        /// The buffer's length.
        room: u64,
    },
}

/// One rank's view of its job; see [`Job::run`]. A receive or a probe takes `None` for any source or any tag.
pub struct World {
    inner: RefCell<Inner>,
    rank: Rank,
    ranks: u32,
    barrier: CollectiveCall,
}

struct Inner {
    driver: Driver,
    requests: Requests,
}

struct Driver {
    runtime: Runtime<Shm, Network, HeapBuffers>,
    control: Arc<Control>,
}

impl Job {
    /// Runs `body` in each of `ranks` processes, and returns what it returned in each.
    ///
    /// The processes run [`Job::command`], which is this program again unless it is set. In them, this call
    /// runs `body` and exits, so whatever comes before it happens in every rank, and whatever follows it
    /// happens once. The same holds under `mpiexec` or `srun`.
    ///
    /// ```no_run
    /// use rendez_model::{Rank, Tag};
    /// use rendez_protocols::Profile;
    /// use rendez_transports::Job;
    ///
    /// let heard = Job::new(Profile::builtin("native")?).run(2, |world| {
    ///     let (peer, mut word) = (Rank(1 - world.rank().0), [0; 5]);
    ///     let exchange = world.scope(|scope| {
    ///         scope.recv(peer, Tag(0), &mut word)?;
    ///         world.send(peer, Tag(0), b"hello")
    ///     });
    ///     exchange.map(|()| word).ok()
    /// })?;
    /// assert_eq!(heard, [Some(*b"hello"); 2]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn run<T>(&self, ranks: u32, body: impl FnOnce(&World) -> T) -> Result<Vec<T>, JobError>
    where
        T: Serialize + DeserializeOwned,
    {
        if let Some(control) = Control::join()? {
            let world = World::open(self, control);
            let result = postcard::to_allocvec(&body(&world));
            world.close(result.map_err(|error| Failure::Environment(format!("its result: {error}"))));
        }
        match self.launch(ranks, &mut ())? {
            JobEnd::Finished(results) => (0..).map(Rank).zip(results).map(decode).collect(),
            JobEnd::OutOfTime | JobEnd::StoppedByLog => Err(JobError::OutOfTime),
            JobEnd::Violated(violation) => Err(JobError::Violated(violation)),
        }
    }
}

fn decode<T: DeserializeOwned>((rank, result): (Rank, RankResult)) -> Result<T, JobError> {
    postcard::from_bytes(&result.value)
        .map_err(|error| JobError::Failed { rank, cause: format!("its result: {error}") })
}

/// Ends the job. Returning instead would hand back buffers that peers may still be writing.
#[cold]
fn abort(control: &Control, failure: Failure) -> ! {
    let _ = std::io::stdout().flush();
    control.fail(failure);
    std::process::exit(1)
}

impl Driver {
    fn open(job: &Job, control: Arc<Control>) -> Driver {
        let runtime = links::open(&control)
            .map_err(Failure::from)
            .and_then(|links| Runtime::start(job, control.clone(), links, HeapBuffers::default()))
            .unwrap_or_else(|failure| abort(&control, failure));
        Driver { runtime, control }
    }

    #[inline(always)]
    fn call(&mut self, call: Call<'_>, waiting: impl Fn() -> Wait) -> Reply<'_> {
        // These calls own nothing, and dropping one would keep it in memory.
        if let Err(failure) = self.runtime.call(&ManuallyDrop::new(call), Site(0), waiting) {
            abort(&self.control, failure);
        }
        self.runtime.reply()
    }

    /// Runs a task to its end. Its memory is borrowed by the caller throughout.
    #[inline(always)]
    fn block(&mut self, task: Task) -> Status {
        self.runtime.buffers().lend(BLOCKING, task.memory);
        match self.call(Call::Block(task.operation(BLOCKING)), move || {
            Wait::of(Need::of(&task.operation(BLOCKING)))
        }) {
            Reply::Done(done) => done[0].status,
            _ => unreachable!("a blocking call completes its request"),
        }
    }
}

impl World {
    fn open(job: &Job, control: Arc<Control>) -> World {
        let (rank, ranks) = (control.rank(), control.ranks());
        let inner = Inner { driver: Driver::open(job, control), requests: Requests::default() };
        let collective = Arc::new(Collective::new(CollectiveKind::Barrier, Comm(0), Group::world(ranks)));
        let barrier = CollectiveCall {
            request: BLOCKING,
            blocking: true,
            value: 0,
            execution: Execution::Schedule,
            collective,
        };
        World { inner: inner.into(), rank, ranks, barrier }
    }

    fn close(self, result: Result<Vec<u8>, Failure>) -> ! {
        let Driver { mut runtime, control } = self.inner.into_inner().driver;
        let _ = std::io::stdout().flush();
        let finished = result
            .and_then(|result| control.send(&ToSupervisor::Result(&result)))
            .and_then(|()| runtime.finish(Site(0)));
        let well = finished.map_or_else(|failure| control.fail(failure), |()| true);
        drop(runtime);
        std::process::exit(i32::from(!well))
    }

    /// This rank.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// How many ranks the job has.
    #[inline]
    pub fn ranks(&self) -> u32 {
        self.ranks
    }

    /// The shared memory that this rank's link within its host has taken so far, and the time that it took to start.
    pub fn footprint(&self) -> Footprint {
        self.inner.borrow().driver.runtime.footprint()
    }

    /// Sends a message, and returns once its bytes may be changed. That may be only when it is received.
    #[inline]
    pub fn send(&self, to: Rank, tag: Tag, bytes: &[u8]) -> Result<(), CallError> {
        if self.send_at_once(to, tag, bytes) { Ok(()) } else { self.send_as(Mode::Standard, to, tag, bytes) }
    }

    /// Sends a message, and returns only once its receive has started.
    #[inline]
    pub fn ssend(&self, to: Rank, tag: Tag, bytes: &[u8]) -> Result<(), CallError> {
        self.send_as(Mode::Synchronous, to, tag, bytes)
    }

    #[inline(never)]
    fn send_at_once(&self, to: Rank, tag: Tag, bytes: &[u8]) -> bool {
        let bytes = Task::send(Mode::Standard, to, tag, bytes).memory;
        tag <= Tag::MAX && self.inner.borrow_mut().driver.runtime.send_at_once(to, Comm(0), tag, bytes)
    }

    fn send_as(&self, mode: Mode, to: Rank, tag: Tag, bytes: &[u8]) -> Result<(), CallError> {
        let task = Task::send(mode, to, tag, bytes).checked(self.ranks)?;
        self.inner.borrow_mut().driver.block(task);
        Ok(())
    }

    /// Receives a message into the start of `buffer`.
    #[inline]
    pub fn recv(
        &self,
        from: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
        buffer: &mut [u8],
    ) -> Result<Envelope, CallError> {
        self.recv_from(from.into(), tag.into(), buffer)
    }

    fn recv_from(
        &self,
        from: Option<Rank>,
        tag: Option<Tag>,
        buffer: &mut [u8],
    ) -> Result<Envelope, CallError> {
        let task = Task::recv(from, tag, buffer).checked(self.ranks)?;
        let status = self.inner.borrow_mut().driver.block(task);
        Ok(task.outcome(&status)?.expect("a receive that is not cancelled takes a message"))
    }

    /// Waits for a message, and describes it without receiving it.
    pub fn probe(
        &self,
        from: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
    ) -> Result<Envelope, CallError> {
        Ok(self.look(from.into(), tag.into(), true)?.expect("a blocking probe finds a message"))
    }

    /// Describes a message that could be received now, if there is one.
    pub fn try_probe(
        &self,
        from: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
    ) -> Result<Option<Envelope>, CallError> {
        self.look(from.into(), tag.into(), false)
    }

    fn look(
        &self,
        from: Option<Rank>,
        tag: Option<Tag>,
        blocking: bool,
    ) -> Result<Option<Envelope>, CallError> {
        Task::recv(from, tag, &mut []).checked(self.ranks)?;
        let pattern = Pattern { from: from.map_or(Source::Any, Source::Rank), comm: Comm(0), tag };
        let driver = &mut self.inner.borrow_mut().driver;
        let probe = Call::Probe(ProbeCall { pattern, blocking, claim: None });
        if let Reply::Found(message) = driver.call(probe, || Wait::of([Need::message(pattern)])) {
            return Ok(message);
        }
        driver.runtime.give_way();
        Ok(None)
    }

    /// Returns once every rank has called it.
    pub fn barrier(&self) {
        let barrier = &self.barrier;
        let waiting = || {
            Wait::of(Some(Need::Collective { collective: barrier.collective.clone(), all_entered: false }))
        };
        self.inner.borrow_mut().driver.call(Call::Collective(Cow::Borrowed(barrier)), waiting);
    }
}
