//! The engine's own calls on raw memory, for a library that puts another interface on them.

use super::Driver;
use super::buffer::HeapBuffers;
use crate::launch::Control;
use crate::launch::wire::ToSupervisor;
use crate::shm::SharedBuffer;
use crate::{CollectiveMemory, Directory, IdlePeriod, Job, JobError, OtherThreads, Region, Rest, Scattered};
use rendez_model::finding::Wait;
use rendez_model::{Call, Comm, FastMap, Rank, Reply, Request, Site, Tag};
use rendez_protocols::{Buffer, Fault, Profile, SuspendedCall};
use std::io;
use std::rc::Weak;

/// One rank of a job that [`Job::run_program`] launched. A failure of a link, or a call that the engine
/// refuses, ends the process and the job.
pub struct Endpoint {
    driver: Driver,
    /// The live buffers of [`Endpoint::allocate`], by address.
    buffers: FastMap<u64, SharedBuffer>,
}

impl Endpoint {
    /// Joins the job that launched this process. If none did, the process is a job of one rank.
    ///
    /// # Safety
    /// Every request is lent its memory just before it starts, and that memory stays valid until the request
    /// completes. A [`Scattered`] uses a region only during the call that gives it. The regions that a
    /// [`CollectiveMemory`] gives stay valid until its collective completes.
    #[allow(unsafe_code)]
    pub unsafe fn join() -> Result<Endpoint, JobError> {
        let control = match Control::join()? {
            Some(control) => control,
            None => Control::alone()?,
        };
        let driver = Driver::open(&Job::new(Profile::default()), control);
        Ok(Endpoint { driver, buffers: FastMap::default() })
    }

    /// This rank.
    pub fn rank(&self) -> Rank {
        self.driver.control.rank()
    }

    /// Each rank's host.
    pub fn hosts(&self) -> &[u32] {
        &self.driver.control.assignment.hosts
    }

    /// The job's profile.
    pub fn profile(&self) -> &Profile {
        &self.driver.control.assignment.profile
    }

    /// Makes a region the buffer of the request that is about to start, until it completes.
    #[inline(always)]
    pub fn lend(&mut self, request: Request, region: Region) {
        self.driver.runtime.buffers().lend(request, region);
    }

    /// Whether [`Endpoint::lend_scattered`] may be used. A link between hosts needs a message in one piece.
    pub fn takes_scattered(&self) -> bool {
        self.hosts().iter().all(|&host| host == 0)
    }

    /// Gives the memory of a request that is about to start, and that will be lent an empty region.
    #[cold]
    pub fn lend_scattered(&mut self, request: Request, memory: Box<dyn Scattered>) {
        let buffers = self.driver.runtime.buffers();
        buffers.scattered.lend(Buffer::User(request), memory, &mut buffers.pool);
    }

    /// Gives the collective that is about to start its memory, which must live until it completes.
    /// `first_blocks` are the two with which its buffer starts, or empty regions.
    #[inline]
    pub fn lend_collective(
        &mut self,
        request: Request,
        memory: Weak<dyn CollectiveMemory>,
        first_blocks: &[Region; 2],
    ) {
        self.driver.runtime.buffers().lend_collective(request, memory, first_blocks);
    }

    /// Calls `callback` as soon as an unfinished request completes, whatever call the rank is then in. It is
    /// given the size of the message, if the request took one.
    pub fn on_completion(&mut self, request: Request, callback: Box<dyn FnOnce(Option<u64>)>) {
        self.driver.runtime.on_completion(request, callback);
    }

    /// Fails unless a buffered send of `size` bytes fits in the attached space, once the earlier ones that are
    /// over have given theirs back.
    pub fn check_attached_space(&mut self, size: u64) -> Result<(), Fault> {
        let Driver { runtime, control } = &mut self.driver;
        while let Err(fault) = runtime.check_attached_space(size) {
            let moves = runtime.moves();
            runtime.turn().unwrap_or_else(|failure| super::abort(control, failure));
            if runtime.moves() == moves {
                return Err(fault);
            }
        }
        Ok(())
    }

    /// Makes a whole standard send with no request, if it can. If it returns false, nothing has happened.
    #[inline(always)]
    pub fn send_at_once(&mut self, to: Rank, comm: Comm, tag: Tag, bytes: Region) -> bool {
        self.driver.runtime.send_at_once(to, comm, tag, bytes)
    }

    /// Makes a call that owns no list, and makes progress until it returns.
    /// `waiting` says what for, should that take long.
    #[inline(always)]
    pub fn call(&mut self, call: Call<'_>, waiting: impl Fn() -> Wait) -> Reply<'_> {
        self.driver.call(call, waiting)
    }

    /// Tries a wait or a probe without returning from it. If it would block, other calls may be made until it is ready.
    pub fn suspend_unless_ready(&mut self, call: &Call<'_>) -> Option<SuspendedCall> {
        let Driver { runtime, control } = &mut self.driver;
        runtime.suspend_unless_ready(call).unwrap_or_else(|failure| super::abort(control, failure))
    }

    /// Whether a suspended call would return at once if it were made again.
    pub fn is_ready(&mut self, call: &mut SuspendedCall) -> bool {
        let Driver { runtime, control } = &mut self.driver;
        runtime.is_ready(call).unwrap_or_else(|failure| super::abort(control, failure))
    }

    /// Makes progress for a while in a suspended call. `waiting` says what for, should the rank be idle for long.
    pub fn advance(
        &mut self,
        call: &mut SuspendedCall,
        idle: &mut IdlePeriod,
        others: &OtherThreads<'_>,
        waiting: &dyn Fn() -> Wait,
    ) -> Rest {
        let Driver { runtime, control } = &mut self.driver;
        runtime.advance(call, idle, others, waiting).unwrap_or_else(|failure| super::abort(control, failure))
    }

    /// Lets others run after a test or a probe that found nothing, if they need this processor.
    #[inline]
    pub fn give_way(&self) {
        self.driver.runtime.give_way();
    }

    /// Makes one turn of progress between calls.
    pub fn poll(&mut self) {
        let Driver { runtime, control } = &mut self.driver;
        runtime.turn().unwrap_or_else(|failure| super::abort(control, failure));
    }

    /// Allocates memory in the shared heap, as [`World::buffer`](super::World::buffer) does.
    pub fn allocate(&mut self, len: usize) -> io::Result<*mut u8> {
        let mut buffer = SharedBuffer::new(len)?;
        let start = buffer.as_mut_ptr();
        self.heap_buffers().0.insert(start.addr() as u64, (start.addr() + len) as u64);
        self.buffers.insert(start.addr() as u64, buffer);
        Ok(start)
    }

    /// Frees memory from [`Endpoint::allocate`]. False if none starts there.
    pub fn free(&mut self, start: *mut u8) -> bool {
        let start = start.addr() as u64;
        let Some(end) = self.heap_buffers().0.remove(&start) else { return false };
        self.driver.runtime.unmapped(start..end);
        self.buffers.remove(&start).is_some()
    }

    fn heap_buffers(&mut self) -> &mut HeapBuffers {
        self.driver.runtime.observer()
    }

    /// Makes progress until every rank has finished. No call may follow.
    pub fn finish(&mut self) {
        let Driver { runtime, control } = &mut self.driver;
        if runtime.finish(Site(0)).is_err_and(|failure| !control.fail(failure)) {
            std::process::exit(1);
        }
    }

    /// Ends the job, whose status becomes `code`. It returns only if the launcher does not end this process.
    pub fn abort(&self, code: i32) {
        let control = &self.driver.control;
        if control.send(&ToSupervisor::Aborted(code)).is_ok() {
            while control.receive().is_ok() {}
        }
    }
}
