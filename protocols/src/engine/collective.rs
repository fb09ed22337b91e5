//! Collectives under way: running their schedules on the engine's own sends and receives.
//!
//! Each communicator has two hidden contexts, one for barriers and one for collectives that move data. Collectives
//! whose messages could be confused form a [`Series`], and run one at a time in the order of their calls, which all
//! members share. So MPI's ordering alone keeps their messages apart, and nothing has to be counted. Any call that makes
//! progress moves them all on.

use super::requests::Phase;
use super::send::{Early, SendRequest};
use super::{Engine, Fault};
use crate::matching::Owner;
use crate::profile::{Buffering, Collectives, Completion};
use crate::schedule::{Algorithm, Round, Schedule, Slice, Step, Unrolled};
use crate::{Buffer, Sink, Span};
use rendez_model::{
    Collective, CollectiveCall, CollectiveKind, Comm, Envelope, Execution, FastMap, Pattern, Program, Rank,
    Reader, Reduction, Reply, Request, Slots, Source, State, Status, Tag, Writer,
};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// What is added to a communicator to give its hidden contexts.
const DATA: u32 = Comm::MAX.0 + 1;
const BARRIERS: u32 = 2 * DATA;

/// The collectives that run one at a time. All others overlap, since MPI lets a collective end before an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Series {
    /// The hidden context of their messages.
    comm: Comm,
    /// The tag of their messages, which has their kind and their [`Collective::series`].
    tag: Tag,
    /// The root of a flat exchange. It is at one end of every message, so exchanges with other roots match none.
    flat_root: Option<u32>,
}

/// One schedule that is running, or that waits for the one before it in its series.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Running {
    /// `None` for an optional barrier whose collective has been released.
    request: Option<Request>,
    collective: Arc<Collective>,
    algorithm: Algorithm,
    place: u32,
    /// Whether it is the barrier that only makes its collective synchronise.
    is_optional_barrier: bool,
    /// Whether the program is told the values of its blocks.
    has_results: bool,
    has_scratch: bool,
    /// `None` once the last has started.
    next_round: Option<u32>,
    /// The current round's sends and receives that have not ended.
    unfinished: u32,
    /// The first message that was longer than its block.
    truncated: Option<Envelope>,
    /// The one that runs next in its series.
    successor: Option<u32>,
    /// Its steps, if its arguments have been seen before. They follow from the rest, so a stored state leaves them out.
    #[serde(skip)]
    unrolled: Option<Box<Unrolled>>,
}

impl Running {
    fn new(collective: Arc<Collective>, algorithm: Algorithm, place: u32) -> Running {
        Running {
            request: None,
            collective,
            algorithm,
            place,
            is_optional_barrier: false,
            has_results: false,
            has_scratch: false,
            next_round: Some(0),
            unfinished: 0,
            truncated: None,
            successor: None,
            unrolled: None,
        }
    }

    #[inline]
    fn kind(&self) -> CollectiveKind {
        if self.is_optional_barrier { CollectiveKind::Barrier } else { self.collective.kind }
    }

    #[inline]
    fn series(&self) -> Series {
        let hidden = if self.kind() == CollectiveKind::Barrier { BARRIERS } else { DATA };
        Series {
            comm: Comm(self.collective.comm.0 + hidden),
            tag: Tag(self.collective.series << 4 | self.kind() as u32),
            flat_root: self.collective.root.filter(|_| self.algorithm == Algorithm::Flat),
        }
    }

    #[inline]
    fn schedule(&self) -> Schedule<'_> {
        Schedule { collective: &self.collective, algorithm: self.algorithm, place: self.place }
    }
}

/// A collective that its driver is to end in [one step](Execution::OneStep).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OneStepCollective {
    /// Its request.
    pub request: Request,
    /// Whether the program could tell now if the rank left it as soon as it had its data, before every member has entered.
    pub early_exit_is_observable: bool,
    /// Whether the rank is sure to leave that early. Otherwise only the entry of every member can be relied on to end it.
    pub early_exit_is_certain: bool,
}

/// All of a rank's unfinished collectives.
#[derive(Default)]
pub(super) struct OpenCollectives {
    /// By the number in [`Owner::Collective`].
    running: Slots<Box<Running>>,
    /// The last of each series. A blocking collective is left out, as nothing can follow it while it runs.
    last: FastMap<Series, u32>,
    /// Those whose next round can start. It is empty between the engine's steps.
    due: SmallVec<[u32; 2]>,
    /// Those that the driver is to end.
    one_step: BTreeSet<Request>,
    /// What the program is to be told of collectives that are complete.
    results: BTreeMap<Request, Vec<i64>>,
    /// The records of finished collectives. Programs repeat their collectives, and working out a short one's steps takes longer than carrying them out. Even
    /// counting a shared reference does: its atomic instruction waits until a packet's stores have reached the peer.
    #[allow(
        clippy::vec_box,
        reason = "a record moves between the lists, and copying it stalls the processor"
    )]
    finished: Vec<Box<Running>>,
}

impl OpenCollectives {
    const FINISHED_MAX: usize = 4;

    pub fn is_empty(&self) -> bool {
        self.running.is_empty() && self.one_step.is_empty() && self.results.is_empty()
    }

    pub fn len(&self) -> usize {
        self.running.len() + self.one_step.len()
    }

    /// Whether some collective's next round can start.
    #[inline(always)]
    pub fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    #[inline]
    fn get(&mut self, id: u32) -> &mut Running {
        self.running.get_mut(id).expect("a collective lasts until its sends and receives have ended")
    }

    /// The record of a finished collective with these arguments.
    #[inline(always)]
    fn take_repeated(&mut self, collective: &Arc<Collective>) -> Option<Box<Running>> {
        let index = self.finished.iter().rposition(|old| Arc::ptr_eq(&old.collective, collective))?;
        let mut running = self.finished.swap_remove(index);
        if running.unrolled.is_none() {
            running.unrolled = Unrolled::of(&running.schedule());
        }
        Some(running)
    }

    /// Puts a new record in the memory of an old one: one whose arguments the program has dropped, or any if there are many.
    fn boxed(&mut self, running: Running) -> Box<Running> {
        let dropped = self.finished.iter().position(|old| Arc::strong_count(&old.collective) == 1);
        let Some(index) = dropped.or((self.finished.len() >= OpenCollectives::FINISHED_MAX).then_some(0))
        else {
            return Box::new(running);
        };
        let mut old = self.finished.remove(index);
        *old = running;
        old
    }

    /// Puts a schedule at the end of its series.
    #[inline(always)]
    fn enqueue(&mut self, running: Box<Running>, may_be_followed: bool) {
        if !may_be_followed && self.last.is_empty() {
            return self.due.push(self.running.insert(running));
        }
        self.enqueue_among_others(running, may_be_followed);
    }

    #[inline(never)]
    fn enqueue_among_others(&mut self, running: Box<Running>, may_be_followed: bool) {
        let (series, id) = (running.series(), self.running.insert(running));
        let predecessor = match may_be_followed {
            true => self.last.insert(series, id),
            false => self.last.remove(&series),
        };
        match predecessor {
            Some(predecessor) => self.get(predecessor).successor = Some(id),
            None => self.due.push(id),
        }
    }

    /// Starts the barrier that makes a collective synchronise.
    #[inline(never)]
    fn enqueue_barrier_for(&mut self, running: &Running) {
        let barrier = Running::new(running.collective.clone(), Algorithm::Dissemination, running.place);
        self.enqueue(
            Box::new(Running { request: running.request, is_optional_barrier: true, ..barrier }),
            true,
        );
    }

    /// Keeps the record of a collective that no longer runs, in case it is repeated.
    #[inline(always)]
    fn retire(&mut self, running: Box<Running>) {
        if self.finished.len() < OpenCollectives::FINISHED_MAX && !running.is_optional_barrier {
            self.finished.push(running);
        }
    }

    /// The current round starts a send or a receive with the member at `place`, whose rank this gives.
    #[inline(always)]
    fn part_started(&mut self, id: u32, place: u32) -> Rank {
        let running = self.get(id);
        running.unfinished += 1;
        running.collective.members.rank_at(place)
    }

    /// A send or a receive of the current round has ended.
    #[inline]
    pub fn part_ended(&mut self, id: u32) {
        let running = self.get(id);
        running.unfinished -= 1;
        if running.unfinished == 0 {
            self.due.push(id);
        }
    }

    /// A message is longer than the block that it is for.
    #[cold]
    pub fn note_truncation(&mut self, id: u32, source: Rank, size: u64) {
        self.get(id).truncated.get_or_insert(Envelope { source, size, ..Envelope::default() });
    }
}

impl State for OpenCollectives {
    fn encode(&self, out: &mut Writer) {
        self.running.encode(out);
        out.put(&(&self.one_step, &self.results));
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.running.decode(from);
        (self.one_step, self.results) = from.get();
        self.last.clear();
        let last = self.running.iter().filter(|(_, running)| running.successor.is_none());
        self.last.extend(last.map(|(id, running)| (running.series(), id)));
    }
}

impl<H> Engine<H> {
    #[inline]
    pub(super) fn start_collective(&mut self, call: &CollectiveCall) -> Result<(), Fault> {
        let (request, collective) = (call.request, &*call.collective);
        let mut running = match self.collectives.take_repeated(&call.collective) {
            Some(running) => running,
            None => self.new_running(&call.collective)?,
        };
        self.requests.start(request)?;
        if call.blocking && collective.kind == CollectiveKind::Barrier {
            self.matcher.policy().on_barrier(collective.comm, running.place, collective.members.len());
        }
        if call.execution == Execution::OneStep {
            self.requests.set(request, Phase::Collective { needs_result: true, needs_barrier: false });
            self.collectives.one_step.insert(request);
            self.collectives.retire(running);
            return Ok(());
        }
        let needs_barrier =
            self.setup.profile().collectives == Collectives::Any && !running.schedule().synchronises();
        self.requests.set(request, Phase::Collective { needs_result: true, needs_barrier });
        running.request = Some(request);
        running.has_results = collective.kind.gathers() || call.execution == Execution::ScheduleWithSources;
        (running.has_scratch, running.next_round, running.truncated, running.successor) =
            (false, Some(0), None, None);
        if needs_barrier {
            self.collectives.enqueue_barrier_for(&running);
        }
        self.collectives.enqueue(running, !call.blocking);
        Ok(())
    }

    /// The record of a collective whose arguments are new, if they are valid.
    #[inline(never)]
    fn new_running(&mut self, collective: &Arc<Collective>) -> Result<Box<Running>, Fault> {
        let Some(place) = collective.members.place_of(self.rank) else {
            return Err(Fault::usage(format!("it is no member of communicator {}", collective.comm)));
        };
        if !collective.is_well_formed() {
            return Err(Fault::usage("a collective's root, blocks or neighbours are out of range"));
        }
        let algorithm = Algorithm::choose(collective, self.setup.profile().collectives);
        Ok(self.collectives.boxed(Running::new(collective.clone(), algorithm, place)))
    }

    /// Moves on every collective whose round has ended.
    #[inline(never)]
    pub(super) fn run_collectives(&mut self, sink: &mut impl Sink<Held = H>) -> Result<(), Fault> {
        while let Some(id) = self.collectives.due.pop() {
            match self.collectives.get(id).next_round {
                Some(index) => self.start_round(id, index, sink)?,
                None => self.end_schedule(id, sink),
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn start_round(&mut self, id: u32, index: u32, sink: &mut impl Sink<Held = H>) -> Result<(), Fault> {
        sink.step(crate::Step::Collective);
        let (running, mut round) = (self.collectives.get(id), Round::default());
        let unrolled = running.unrolled.take();
        debug_assert_eq!(running.unfinished, 0, "a round starts when the one before it has ended");
        // A barrier's slices are empty, so the one that has no request names no memory.
        let request = running.request.unwrap_or_default();
        if index == 0
            && let len @ 1.. =
                unrolled.as_ref().map_or_else(|| running.schedule().scratch_len(), |it| it.scratch_len)
        {
            sink.allocate(Buffer::Scratch(request), len);
            running.has_scratch = true;
        }
        let (steps, has_next) = match &unrolled {
            Some(unrolled) => unrolled.round(index),
            None => {
                let has_next = running.schedule().round(index, &mut round);
                (&round.0[..], has_next)
            }
        };
        running.next_round = has_next.then_some(index + 1);
        // The round counts as a part of itself, so that it cannot end before all of its steps have started.
        running.unfinished = 1;
        let (Series { comm, tag, .. }, op) =
            (running.series(), running.collective.op.unwrap_or(Reduction::Sum));
        let owner = Owner::Collective(id);
        let span = |Slice { in_scratch, offset, len }| match len {
            0 => Span::start_of(Buffer::Scratch(Request(0)), 0),
            _ if in_scratch => Span { buffer: Buffer::Scratch(request), offset, len },
            _ => Span { buffer: Buffer::Collective(request), offset, len },
        };
        let early = if self.setup.profile().collectives == Collectives::Any {
            Early::Unlimited
        } else {
            Early::IfEager
        };
        for step in steps {
            match *step {
                Step::Copy { from, into } => sink.copy(span(from), span(into)),
                Step::Reduce { first, second } => sink.reduce(request, op, span(first), span(second)),
                Step::WillReduce { first, second } => sink.will_reduce(request, span(first), span(second)),
                Step::Send { to, from } => {
                    let to = self.collectives.part_started(id, to);
                    self.check_call(Some(to), Comm(0), from.len)?;
                    self.send(
                        &SendRequest { owner, to, comm, tag, data: span(from), early, overtaking: false },
                        sink,
                    )?;
                }
                Step::Receive { from, into } => {
                    let pattern = Pattern {
                        from: Source::Rank(self.collectives.part_started(id, from)),
                        comm,
                        tag: Some(tag),
                    };
                    self.post(owner, pattern, span(into), sink);
                }
            }
        }
        self.collectives.get(id).unrolled = unrolled;
        self.collectives.part_ended(id);
        Ok(())
    }

    #[inline(always)]
    fn end_schedule(&mut self, id: u32, sink: &mut impl Sink<Held = H>) {
        let open = &mut self.collectives;
        let running = open.running.remove(id).expect("a collective that is due is running");
        match running.successor {
            Some(successor) => open.due.push(successor),
            None if open.last.is_empty() => {}
            None => _ = open.last.remove(&running.series()),
        }
        self.end_request(&running, sink);
        self.collectives.retire(running);
    }

    #[inline(always)]
    fn end_request(&mut self, running: &Running, sink: &mut impl Sink<Held = H>) {
        let Some(request) = running.request else { return };
        if running.has_scratch {
            sink.free(Buffer::Scratch(request));
        }
        if running.has_results {
            self.keep_results(request, sink.results(request));
        }
        let is_barrier = running.is_optional_barrier;
        match self.requests.phase(request) {
            // A truncated message is an error, which need not wait for the barrier.
            Phase::Collective { needs_result: true, needs_barrier: true } if running.truncated.is_none() => {
                self.requests
                    .set(request, Phase::Collective { needs_result: is_barrier, needs_barrier: !is_barrier });
            }
            Phase::Collective { needs_barrier: true, .. } if !is_barrier => {
                self.release_collective(request, running.truncated, sink);
            }
            _ => self.requests.complete(
                request,
                Status { message: running.truncated, ..Status::default() },
                sink,
            ),
        }
    }

    /// Completes a collective that has its result, leaving its barrier to run on alone.
    pub(super) fn release_collective(
        &mut self,
        request: Request,
        truncated: Option<Envelope>,
        sink: &mut impl Sink<Held = H>,
    ) {
        for running in self.collectives.running.values_mut() {
            running.request.take_if(|owner| *owner == request);
        }
        self.requests.complete(request, Status { message: truncated, ..Status::default() }, sink);
    }

    /// Whether a collective's schedule is under way.
    pub fn in_collective(&self) -> bool {
        !self.collectives.running.is_empty()
    }

    #[inline]
    fn keep_results(&mut self, request: Request, values: Vec<i64>) {
        if !values.is_empty() {
            self.collectives.results.insert(request, values);
        }
    }

    /// Whether the next reply must come from [`Engine::reply_with_results`].
    #[inline(always)]
    pub fn has_results(&self) -> bool {
        !self.collectives.results.is_empty()
    }

    /// As [`Engine::reply`], and first tells the program the results of the collectives that this returns.
    #[cold]
    pub fn reply_with_results(
        &mut self,
        program: &mut impl Program,
        sink: &mut impl Sink<Held = H>,
    ) -> Reply<'static> {
        let reply = self.reply(sink).into_owned();
        if let Reply::Done(done) = &reply {
            for (request, values) in
                done.iter().filter_map(|done| self.collectives.results.remove_entry(&done.request))
            {
                program.set_results(request, &values);
            }
        }
        reply
    }

    /// The collectives that wait for [`Engine::end_collective`].
    ///
    /// Leaving early is on offer only while the program waits for the collective or tests it, because until then the
    /// program cannot tell, unless a `waitany` goes by the order of completions.
    pub fn one_step_collectives(&self) -> impl Iterator<Item = OneStepCollective> {
        let order_shows = self.setup.profile().completion == Completion::Oldest;
        // Whether a member must wait depends on the algorithm, the sizes and the credit left. Only a library that
        // buffers everything is taken to make none wait that need not.
        let early_exit_is_certain = self.setup.profile().buffering == Buffering::All;
        self.collectives.one_step.iter().map(move |&request| OneStepCollective {
            request,
            early_exit_is_observable: early_exit_is_certain
                || order_shows
                || self.requests.is_watched(request),
            early_exit_is_certain,
        })
    }

    /// Ends one of the [`one_step_collectives`](Engine::one_step_collectives), whose sources called with these values.
    /// The driver knows from the other members' calls when MPI allows it.
    pub fn end_collective(&mut self, request: Request, sources: Vec<i64>, sink: &mut impl Sink<Held = H>) {
        assert!(
            self.collectives.one_step.remove(&request),
            "a driver ends only a collective that waits for it"
        );
        self.keep_results(request, sources);
        self.requests.complete(request, Status::default(), sink);
    }
}
