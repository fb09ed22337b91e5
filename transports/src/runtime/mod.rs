//! Drives one rank's engine on real links.

mod buffers;
mod collective;
mod idle;
mod loopback;
mod monitor;
mod narrow;
mod pool;
mod scattered;
mod sink;
mod timers;
mod watch;

pub(crate) use buffers::Buffers;
pub use collective::CollectiveMemory;
pub use idle::{IdlePeriod, OtherThreads};
pub use monitor::{Monitor, Rest, Waiting};
pub(crate) use narrow::may_offload;
pub(crate) use pool::{Block, Pool};
pub use scattered::Scattered;
pub(crate) use sink::Observer;

use crate::launch::Control;
use crate::launch::wire::{Failure, ToRank, ToSupervisor};
use crate::{Device, Directory, Job, Region};
use loopback::Loopback;
use rendez_model::finding::Wait;
use rendez_model::{Call, Comm, InputError, Program, Rank, Reply, Request, Site, Tag};
use rendez_protocols::link::{Arrival, Link, Sent};
use rendez_protocols::plugin::contain;
use rendez_protocols::profile::{Distance, ProgressMode};
use rendez_protocols::{Engine, Fault, Footprint, Input, Polls, Progress, Setup, SuspendedCall, guarded};
use sink::{Deferred, LinkSink, Traffic};
use std::ops::Range;
use std::sync::Arc;

/// One rank: its engine, its link `L` within the host and `R` between hosts, and its program's side `O`.
pub(crate) struct Runtime<L, R, O> {
    sink: LinkSink<L, R, O>,
    engine: Engine<Block>,
    control: Arc<Control>,
    crowded: bool,
    /// Whether the engine leaves steps to its driver: matches, or timeouts.
    defers: bool,
    /// Whether even a call that could return at once takes a turn of progress.
    always_polls: bool,
    inputs: Vec<Input>,
    timers: timers::Timers,
    /// The sender whose deferred matches come first, so that each gets its turn.
    next_sender: Rank,
    /// Orders that finished while the rank was outside MPI.
    finished_outside: Vec<(Distance, Arrival)>,
    granted: u64,
    /// From the job's launch until every rank had opened its links.
    start_ns: u64,
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Failure {
        Failure::Fault(fault.property, None, fault.message)
    }
}

impl<L: Device, R: Device, O: Observer> Runtime<L, R, O> {
    /// Waits until every rank has opened its links, and fits the profile to what all of them can do.
    pub fn start(
        job: &Job,
        control: Arc<Control>,
        (local, remote): (Option<L>, Option<R>),
        observer: O,
    ) -> Result<Self, Failure> {
        control.send(&ToSupervisor::Opened([
            local.as_ref().map(L::abilities),
            remote.as_ref().map(R::abilities),
        ]))?;
        let ToRank::Go([local_can, remote_can]) = control.receive()? else { return Err(Failure::Ended) };
        let (rank, ranks) = (control.rank(), control.ranks());
        let own = Loopback::new(rank);
        let mut profile =
            narrow::narrow(&control.assignment.profile, [Some(own.abilities()), local_can, remote_can])?;
        narrow::limit_cache(&mut profile.local, local.as_ref());
        narrow::limit_cache(&mut profile.remote, remote.as_ref());
        let caches = Distance::ALL.map(|via| profile.link(via).registration_cache > 0);
        let mut buffers = Buffers::default();
        buffers.registered_bytes_min = profile.local.rdma_min.min(profile.remote.rdma_min);
        let always_polls = profile.always_poll || profile.progress == ProgressMode::Background;
        let mut setup =
            Setup::new(profile, ranks).with_hosts(control.assignment.hosts.clone()).without_audits();
        if let Some(make) = job.policy.clone() {
            let control = control.clone();
            let fail = move |mistake: InputError| _ = control.fail(Failure::Environment(mistake.to_string()));
            setup = setup.with_policy(guarded(make, fail));
        }
        let (defers, setup) = (setup.policy().defers() || setup.has_plug_ins(), Arc::new(setup));
        let sink = LinkSink {
            own,
            local,
            remote,
            progress: Progress::new(&setup),
            reading: Distance::Own,
            caches,
            traffic: Traffic { sent: vec![0; ranks as usize], ..Traffic::default() },
            deferred: Vec::new(),
            buffers,
            observer,
        };
        Ok(Runtime {
            sink,
            engine: Engine::new(rank, setup),
            crowded: control.is_oversubscribed(),
            start_ns: control.assignment.launched.elapsed().unwrap_or_default().as_nanos() as u64,
            control,
            defers,
            always_polls,
            inputs: Vec::new(),
            timers: timers::Timers::new(),
            next_sender: Rank(0),
            finished_outside: Vec::new(),
            granted: 0,
        })
    }

    /// Does a rank's work. What a user's protocol does wrong meanwhile is its failure.
    pub fn contained<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, Failure>) -> Result<T, Failure> {
        if self.engine.setup().has_plug_ins() { contain(|| work(self))? } else { work(self) }
    }

    #[inline]
    pub fn buffers(&mut self) -> &mut Buffers {
        &mut self.sink.buffers
    }

    #[inline]
    pub fn observer(&mut self) -> &mut O {
        &mut self.sink.observer
    }

    /// The shared memory that the link within the host has taken so far, and the time that the rank took to start.
    pub fn footprint(&self) -> Footprint {
        let taken = self.sink.local.as_ref().and_then(L::footprint);
        Footprint { start_ns: self.start_ns, ..taken.unwrap_or_default() }
    }

    /// Grows whenever a packet, a get or a put starts or ends here.
    pub fn moves(&self) -> u64 {
        self.sink.traffic.moves
    }

    /// Makes a call, and makes progress until it may return. `waiting` says what for, should that take long.
    #[inline(always)]
    pub fn call(&mut self, call: &Call<'_>, site: Site, waiting: impl Fn() -> Wait) -> Result<(), Failure> {
        let refused = |fault: Fault| Failure::Fault(fault.property, Some(site), fault.message);
        if self.sink.buffers.watches.has_changes() {
            self.forget_changed_memory();
        }
        self.engine.call(call, site, &mut self.sink).map_err(refused)?;
        self.settle()?;
        if self.engine.polls() == Polls::Must {
            self.wait_until_ready(&waiting)?;
        }
        Ok(())
    }

    /// Tries a wait or a probe without returning from it, and gives it to its thread if it would block.
    pub fn suspend_unless_ready(&mut self, call: &Call<'_>) -> Result<Option<SuspendedCall>, Failure> {
        self.engine.call(call, Site(0), &mut self.sink)?;
        self.settle()?;
        let is_ready = self.engine.ready();
        Ok(Some(self.engine.suspend()).filter(|_| !is_ready))
    }

    /// Makes a thread's call the engine's current one during `work`.
    fn resumed<T>(
        &mut self,
        call: &mut SuspendedCall,
        work: impl FnOnce(&mut Self) -> T,
    ) -> Result<T, Failure> {
        self.engine.resume(std::mem::take(call))?;
        let result = work(self);
        *call = self.engine.suspend();
        Ok(result)
    }

    /// Whether a thread's call may return now.
    pub fn is_ready(&mut self, call: &mut SuspendedCall) -> Result<bool, Failure> {
        self.resumed(call, |runtime| runtime.engine.ready())
    }

    /// Makes a whole standard send with no request and no events, if it needs no record. If it returns false,
    /// nothing has happened.
    #[inline(always)]
    pub fn send_at_once(&mut self, to: Rank, comm: Comm, tag: Tag, bytes: Region) -> bool {
        !self.always_polls
            && !self.sink.buffers.watches.has_changes()
            && self.engine.send_at_once(
                (to, comm, tag, bytes.len() as u64),
                #[inline(always)]
                |via, to, header| self.sink.transmit(via, to, header, bytes, None),
            ) == Some(Sent::Done)
    }

    /// Returns from the call.
    #[inline(always)]
    pub fn reply(&mut self) -> Reply<'_> {
        self.engine.reply(&mut self.sink)
    }

    /// Returns from a program's call, and tells it the results of the collectives that this completes.
    pub fn reply_to(&mut self, program: &mut impl Program) -> Reply<'_> {
        match self.engine.has_results() {
            true => self.engine.reply_with_results(program, &mut self.sink),
            false => self.reply(),
        }
    }

    /// Fails unless a buffered send of `size` bytes would fit in the attached space now.
    pub fn check_attached_space(&self, size: u64) -> Result<(), Fault> {
        self.engine.check_attached_space(size)
    }

    /// Calls `callback` within the step that completes a request.
    pub fn on_completion(&mut self, request: Request, callback: Box<dyn FnOnce(Option<u64>)>) {
        self.sink.buffers.at_completion(request).callback = Some(callback);
    }

    /// Drops the cached registrations of memory that is about to go away.
    pub fn unmapped(&mut self, addresses: Range<u64>) {
        self.engine.unmapped(addresses, &mut self.sink);
    }

    #[cold]
    fn forget_changed_memory(&mut self) {
        for addresses in self.sink.buffers.watches.take_changed() {
            self.unmapped(addresses);
        }
    }

    /// One turn of progress.
    #[inline(never)]
    pub fn turn(&mut self) -> Result<(), Failure> {
        self.turn_inline()
    }

    #[inline(always)]
    fn turn_inline(&mut self) -> Result<(), Failure> {
        if !self.finished_outside.is_empty() || self.engine.has_parked() {
            self.retry_and_handle_finished()?;
        }
        self.sink.progress.begin();
        while let Some(via) = self.sink.progress.link() {
            if via == Distance::Local { self.poll(Distance::Local)? } else { self.poll_elsewhere(via)? }
        }
        if self.defers {
            self.take_matches()?;
            self.fire_timers()?;
        }
        self.settle()
    }

    #[inline(always)]
    fn poll(&mut self, via: Distance) -> Result<(), Failure> {
        if let Some(arrival) = self.sink.poll(via)? {
            self.engine.handle(via, arrival, &mut self.sink)?;
            if self.engine.answered() {
                self.sink.progress.answered(via);
            }
        }
        Ok(())
    }

    /// Out of line, so that a packet within the host goes from the ring straight into registers.
    #[inline(never)]
    fn poll_elsewhere(&mut self, via: Distance) -> Result<(), Failure> {
        self.poll(via)
    }

    #[inline(never)]
    fn retry_and_handle_finished(&mut self) -> Result<(), Fault> {
        for (via, arrival) in self.finished_outside.drain(..) {
            self.engine.handle(via, arrival, &mut self.sink)?;
        }
        self.engine.retry(&mut self.sink)
    }

    /// Makes every deferred match. Sends that may be buffered are not: a program must not count on it.
    #[inline(never)]
    fn take_matches(&mut self) -> Result<(), Fault> {
        loop {
            self.inputs.clear();
            self.engine.matches(&mut self.inputs, 1, self.next_sender);
            let Some(&input @ Input::Match { source, .. }) = self.inputs.first() else { return Ok(()) };
            self.next_sender = Rank((source.0 + 1) % self.control.ranks());
            self.sink.traffic.moves += 1;
            self.engine.apply(input, &mut self.sink)?;
        }
    }

    /// Does what the sink could not while the engine was in a step.
    #[inline(always)]
    fn settle(&mut self) -> Result<(), Failure> {
        if self.sink.deferred.is_empty() { Ok(()) } else { self.run_deferred() }
    }

    #[cold]
    fn run_deferred(&mut self) -> Result<(), Failure> {
        while let Some(deferred) = self.sink.deferred.pop() {
            match deferred {
                Deferred::Fail(error) => return Err(error.into()),
                Deferred::Forget(addresses) => self.unmapped(addresses),
            }
        }
        Ok(())
    }

    /// Closes the links after a failure, and leaks the memory that peers may still be writing.
    pub fn abandon(self) {
        std::mem::forget((self.sink.buffers, self.sink.observer));
    }
}
