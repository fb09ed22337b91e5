//! Running collectives' schedules on the engine's own sends and receives.
//!
//! Each communicator has two hidden contexts, one for barriers and one for collectives that move data. In
//! each, collectives run one at a time in the order of their calls, which all ranks share, so MPI's ordering
//! alone keeps their messages apart and nothing has to be counted.

use super::requests::Phase;
use super::send::{Early, Send};
use super::{Engine, Fault};
use crate::matching::Owner;
use crate::profile::Collectives;
use crate::{Buffer, Sink, Span, Step, schedule};
use rendez_model::{Collective, CollectiveCall, Comm, Pattern, Request, Source, Status, Tag};
use serde::{Deserialize, Serialize};

/// What is added to a communicator to give its hidden contexts.
const DATA: u32 = Comm::MAX.0 + 1;
const BARRIERS: u32 = 2 * DATA;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Job {
    /// `None` for an optional barrier whose collective has been released.
    request: Option<Request>,
    kind: Collective,
    /// Whether it is the barrier that only makes another collective synchronise.
    optional: bool,
    next_round: u32,
    /// The current round's unfinished sends and receives.
    parts: u32,
    /// Whether the current round receives into scratch space, and ends with a reduction.
    reduces: bool,
}

impl Job {
    fn span(&self, buffer: fn(Request) -> Buffer) -> Span {
        match (self.kind, self.request) {
            (Collective::Bcast { size, .. } | Collective::Allreduce { size, .. }, Some(request)) => {
                Span::start_of(buffer(request), size)
            }
            _ => Span::start_of(buffer(Request(0)), 0),
        }
    }
}

impl<H> Engine<H> {
    pub(super) fn start_collective(&mut self, call: &CollectiveCall) -> Result<(), Fault> {
        let (root, size, context) = match call.kind {
            Collective::Barrier => (None, 0, BARRIERS),
            Collective::Bcast { root, size } => (Some(root), size, DATA),
            Collective::Allreduce { size, .. } => (None, size, DATA),
        };
        self.check_call(root, call.comm, size)?;
        self.requests.start(call.request)?;
        // The others need every rank's input, and so synchronise anyway.
        let needs_barrier = root.is_some() && self.setup.profile().collectives == Collectives::Any;
        self.requests.set(call.request, Phase::Collective { needs_result: true, needs_barrier });
        let mut enqueue = |context, kind, optional| {
            let job =
                Job { request: Some(call.request), kind, optional, next_round: 0, parts: 0, reduces: false };
            let jobs = self.collectives.entry(Comm(call.comm.0 + context));
            jobs.or_insert_with(|| std::mem::take(&mut self.spare_jobs)).push_back(job);
        };
        enqueue(context, call.kind, false);
        if needs_barrier {
            enqueue(BARRIERS, Collective::Barrier, true);
        }
        Ok(())
    }

    fn running(&mut self, context: Comm) -> &mut Job {
        self.collectives
            .get_mut(&context)
            .and_then(|jobs| jobs.front_mut())
            .expect("a listed context has a job")
    }

    pub(super) fn collective_part_done(&mut self, context: Comm) {
        self.running(context).parts -= 1;
    }

    /// Moves on every collective whose round has ended.
    pub(super) fn run_collectives(&mut self, sink: &mut impl Sink<Held = H>) -> Result<(), Fault> {
        while let Some((&context, _)) = self.collectives.iter().find(|(_, jobs)| jobs[0].parts == 0) {
            self.next_round(context, sink)?;
        }
        Ok(())
    }

    fn next_round(&mut self, context: Comm, sink: &mut impl Sink<Held = H>) -> Result<(), Fault> {
        let (job, style) = (*self.running(context), self.setup.profile().collectives);
        let (data, scratch) = (job.span(Buffer::User), job.span(Buffer::Scratch));
        if let (true, Collective::Allreduce { op, .. }) = (job.reduces, job.kind) {
            sink.reduce(op, scratch, data);
            sink.free(scratch.buffer);
        }
        let Some(round) = schedule::round(job.kind, style, self.rank, self.setup.ranks(), job.next_round)
        else {
            self.end_job(context, &job, sink);
            return Ok(());
        };
        sink.step(Step::Collective);
        let parts = round.send_to.len() as u32 + u32::from(round.receive_from.is_some());
        *self.running(context) = Job { next_round: job.next_round + 1, parts, reduces: round.reduces, ..job };
        let (owner, tag) = (Owner::Collective(context), Tag(0));
        if let Some(from) = round.receive_from {
            if round.reduces {
                sink.allocate(scratch.buffer, scratch.len);
            }
            let pattern = Pattern { from: Source::Rank(from), comm: context, tag: Some(tag) };
            self.post(owner, pattern, if round.reduces { scratch } else { data }, sink);
        }
        let early = if style == Collectives::Any { Early::Unlimited } else { Early::IfEager };
        let mut sends = round.send_to.into_iter().map(|to| Send {
            owner,
            to,
            comm: context,
            tag,
            data,
            early,
            charge: 0,
        });
        sends.try_for_each(|send| self.send(&send, sink))
    }

    fn end_job(&mut self, context: Comm, job: &Job, sink: &mut impl Sink<Held = H>) {
        let jobs = self.collectives.get_mut(&context).expect("the job was listed");
        jobs.pop_front();
        if jobs.is_empty() {
            self.spare_jobs = self.collectives.remove(&context).unwrap_or_default();
        }
        let Some(request) = job.request else { return };
        match (self.requests.phase(request), job.optional) {
            (Phase::Collective { needs_result: true, needs_barrier: true }, optional) => {
                self.requests
                    .set(request, Phase::Collective { needs_result: optional, needs_barrier: !optional });
            }
            _ => self.requests.complete(request, Status::default(), sink),
        }
    }

    /// Completes a collective that has its result, leaving its barrier to run on alone.
    pub(super) fn release_collective(&mut self, request: Request, sink: &mut impl Sink<Held = H>) {
        for job in self.collectives.values_mut().flatten() {
            job.request.take_if(|owner| *owner == request);
        }
        self.requests.complete(request, Status::default(), sink);
    }
}
