//! The *effect* of a step: what it sends, what it does to the job-wide state, whether it breaks a property, and what
//! kind of step it is. [`judge`] works it out by showing the step's log to the rank's monitor.

use super::channel::{LinkOp, PeerOutput, Stimulus};
use super::interaction::{Interaction, InteractionKind};
use super::live_rank::StepSummary;
use super::rank_set::{RankSet, singleton};
use super::traffic::InternedOutput;
use crate::check::report::Action;
use rendez_model::monitor::{Attendance, Monitor, Notice, NoticeSink, ReadySend, ServiceSink};
use rendez_model::{
    Call, Envelope, Event, Execution, Mode, Operation, Quorum, Rank, Reader, Reply, Source, Stop, Violation,
};
use rendez_protocols::link::Route;
use rendez_protocols::{Input, Outside, Polls, Step};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::{borrow::Cow, collections::BTreeMap};

/// What follows the events in a step's log.
#[derive(Serialize, Deserialize)]
pub(crate) struct StepRecord<'a> {
    pub summary: Cow<'a, StepSummary>,
    /// A violation that the engine or the program reported itself.
    pub violation: Cow<'a, Option<Violation>>,
    pub link_ops: Cow<'a, [(Route, LinkOp)]>,
    /// One bit for each protocol [`Step`] that the engine took.
    pub steps: u64,
    /// Whether a test or a probe chose to miss something that was there.
    pub overlooked: bool,
    /// The engine's share of [`Effect::consulted`].
    pub consulted: RankSet,
}

/// Why a run cannot go on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Failure {
    Violation(Violation),
    /// A mistake in the program itself.
    Error(Stop),
}

/// A change to the job-wide state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum SharedOp {
    Signal(u32),
    Await(u32),
    Attend(Attendance),
}

impl SharedOp {
    /// Whether it commutes with other ranks' steps. The order of entries and exits matters to the monitor only where it
    /// must catch a schedule that lets a member leave too soon.
    pub fn commutes(&self) -> bool {
        match self {
            SharedOp::Attend(Attendance::Enter { call, .. }) => call.execution == Execution::OneStep,
            SharedOp::Attend(Attendance::Leave { result, .. }) => result.is_none(),
            SharedOp::Signal(_) | SharedOp::Await(_) => false,
        }
    }
}

bitflags::bitflags! {
    /// Conditions that a step meets, on which the choice of a reduction or the report depends.
    #[derive(Clone, Copy, Debug, Default, Serialize)]
    pub(crate) struct StepFlags: u16 {
        /// A test or a probe returns with nothing.
        const FAILED_POLL = 1;
        /// The call's result may depend on timing: a wildcard, a test, `waitany` and the like.
        const TIMING_DEPENDENT = 1 << 1;
        /// The rank enters a collective or defines a communicator, either of which tells ranks apart by their order.
        const USES_COMMUNICATOR = 1 << 2;
        /// The rank starts a ready send, which is legal or not by the state of another rank.
        const READY_SEND = 1 << 3;
        /// The rank is given a message while another sender's waits.
        const BYPASSES_SENDER = 1 << 4;
        /// The step has too many branches to list.
        const TOO_MANY_BRANCHES = 1 << 5;
        /// The call limits or unmaps the memory of the rank's own transfers, so it matters how far those have got.
        const SEES_TRANSFER_PROGRESS = 1 << 6;
        /// The engine opens a second lane to a peer, after which packets can overtake each other.
        const OPENS_SECOND_LANE = 1 << 7;
        /// A call that no argument from MPI's ordering rules covers: the cancel of a send, a hint, `signal`, `await`,
        /// and any call that has not been classified.
        const UNCOVERED_CALL = 1 << 8;
        /// A lossy link takes a step while it has a packet to deliver.
        const LINK_HAS_UNDELIVERED = 1 << 12;

        /// Any of these rules out every reduction that rests on MPI's ordering rules.
        const BEYOND_MPI_ORDERING = Self::READY_SEND.bits() | Self::OPENS_SECOND_LANE.bits() | Self::UNCOVERED_CALL.bits();
/// After any of these, one run no longer stands for all.
const BEYOND_SINGLE_RUN = Self::BEYOND_MPI_ORDERING.bits() | Self::TIMING_DEPENDENT.bits() | Self::SEES_TRANSFER_PROGRESS.bits();
    }
}

impl StepFlags {
    /// The flags that follow from the protocol [`Step`]s that the engine took, given as one bit for each.
    pub fn of_protocol_steps(steps: u64) -> StepFlags {
        if steps >> Step::Promoted as u32 & 1 == 1 {
            StepFlags::OPENS_SECOND_LANE
        } else {
            StepFlags::empty()
        }
    }
}

/// All that one branch of a step does outside its own rank's state, and what the search must know about it.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Effect {
    /// What the step puts into channels: one entry for each peer concerned.
    pub outputs: SmallVec<[InternedOutput; 2]>,
    pub shared_ops: Vec<SharedOp>,
    pub ready_sends: Vec<ReadySend>,
    pub failure: Option<Box<Failure>>,
    /// Whether MPI leaves the step optional: it buffers a send, or overlooks a completion.
    pub optional: bool,
    /// The deferred step that was taken, if this was one.
    pub input: Option<Input>,
    /// Whether the program started or completed something, and did not merely poll or compute.
    pub productive: bool,
    /// Whether the step dealt with a real rank, and not only with `MPI_PROC_NULL`.
    pub communicates: bool,
    /// Whether the step completed an operation that was not cancelled.
    pub accomplishes: bool,
    /// One bit for each protocol [`Step`] that the engine took, for the coverage report.
    pub steps: u64,
    pub flags: StepFlags,
    /// The interactions that the step's call shows to be possible.
    pub interactions: Vec<Interaction>,
    /// The senders whose waiting messages the step passed over.
    pub bypassed: Vec<Rank>,
    /// The senders whose messages the step gave to the program, or that the program asked for in vain.
    pub served: Vec<Rank>,
    /// The senders on whose waiting messages the step depends, if the tables
    /// [have parts](super::tables::Tables::has_parts).
    pub consulted: RankSet,
}

impl Effect {
    /// Whether the step is a deferred match, which happens only while the rank polls.
    #[inline]
    pub fn is_match(&self) -> bool {
        matches!(self.input, Some(Input::Match { .. }))
    }

    /// Whether a rank that `polls` must, may or cannot take the step. Only some steps need it to make progress.
    #[inline]
    pub fn progress(&self, action: Action, polls: Polls) -> Polls {
        if self.input.is_some_and(Input::is_progress) || action.needs_polling() { polls } else { Polls::Must }
    }

    /// Classifies a call that the monitor has just seen: sets its flags and lists its interactions.
    pub fn note_call(&mut self, call: &Call<'_>, monitor: &Monitor) {
        let rank = monitor.rank();
        if monitor.times_receive(call) {
            self.flags |= StepFlags::TIMING_DEPENDENT;
        }
        let flags = match *call {
            Call::Start(operation) | Call::Block(operation) => return self.note_operation(operation, rank),
            Call::SendRecv(send, recv) => {
                self.note_operation(Operation::Send(send), rank);
                return self.note_operation(Operation::Recv(recv), rank);
            }
            Call::Wait { quorum: Quorum::All, blocking: true, .. } => return,
            Call::Probe(probe) if probe.blocking && probe.pattern.from != Source::Any => return,
            Call::Choose(_) | Call::Compute(_) | Call::Finish => return,
            Call::Wait { .. } | Call::Probe(_) => StepFlags::TIMING_DEPENDENT,
            Call::Cancel(request) if monitor.is_receive(request) => {
                self.interactions.push(Interaction { rank, peer: rank, kind: InteractionKind::Cancels });
                if singleton(rank) == 0 { StepFlags::UNCOVERED_CALL } else { StepFlags::TIMING_DEPENDENT }
            }
            Call::Collective(_) | Call::Communicator { .. } => StepFlags::USES_COMMUNICATOR,
            Call::Attach(_) | Call::AttachAnew { .. } | Call::Unmap(_) => StepFlags::SEES_TRANSFER_PROGRESS,
            _ => StepFlags::UNCOVERED_CALL,
        };
        self.flags |= flags;
    }

    fn note_operation(&mut self, operation: Operation, peer: Rank) {
        match operation {
            Operation::Send(send) if send.mode == Mode::Ready => self.flags |= StepFlags::READY_SEND,
            Operation::Send(send) => {
                let interaction =
                    |rank, tag| Interaction { rank, peer, kind: InteractionKind::Message(send.comm, tag) };
                self.interactions.extend(
                    send.to
                        .into_iter()
                        .flat_map(|to| [interaction(to, Some(send.tag)), interaction(to, None)]),
                );
            }
            Operation::Recv(recv) if recv.pattern.from == Source::Any => {
                self.flags |= StepFlags::TIMING_DEPENDENT
            }
            Operation::Recv(_) | Operation::RecvClaimed { .. } | Operation::Detach(_) => {}
        }
    }
}

/// Collects an effect from what the monitor reports while it reads a step's log.
struct EffectBuilder {
    effect: Effect,
    outputs: BTreeMap<Rank, PeerOutput>,
}

impl ServiceSink for EffectBuilder {
    fn bypassed(&mut self, victim: Rank, _: u32) {
        self.effect.bypassed.push(victim);
        self.effect.flags |= StepFlags::BYPASSES_SENDER;
    }

    fn served(&mut self, message: &Envelope, _: u32) {
        self.effect.served.push(message.source);
    }

    fn excused(&mut self, sender: Rank) {
        self.effect.served.push(sender);
    }
}

impl NoticeSink for EffectBuilder {
    fn notify(&mut self, to: Rank, notice: Notice) {
        let output = self.outputs.entry(to).or_default();
        output.started += u32::from(matches!(notice, Notice::Started(_)));
        output.notices.push(notice);
    }

    fn attend(&mut self, attendance: Attendance) {
        self.effect.shared_ops.push(SharedOp::Attend(attendance));
    }

    fn ready_send(&mut self, send: ReadySend) {
        self.effect.ready_sends.push(send);
        self.effect.flags |= StepFlags::READY_SEND;
    }
}

impl EffectBuilder {
    fn hear(
        &mut self,
        monitor: &mut Monitor,
        stimulus: &Stimulus,
        events: &[Event<'_>],
    ) -> Result<(), Violation> {
        if let Stimulus::Packet { from, notices, .. } = stimulus {
            notices.iter().try_for_each(|&notice| monitor.take_notice(*from, notice))?;
        }
        if let Stimulus::Link(link) = stimulus {
            self.effect.flags.set(StepFlags::LINK_HAS_UNDELIVERED, link.has_undelivered);
        }
        let rank = monitor.rank();
        for event in events {
            monitor.observe(event, self)?;
            match event {
                Event::Called(call, _) => self.effect.note_call(call, monitor),
                Event::Returned(Reply::NotYet) => self.effect.flags |= StepFlags::FAILED_POLL,
                _ => {}
            }
            // A rank's notices to itself are delivered at once, so that its own messages have only one numbering.
            for notice in self.outputs.get_mut(&rank).into_iter().flat_map(|own| own.notices.drain(..)) {
                monitor.take_notice(rank, notice)?;
            }
        }
        Ok(())
    }
}

fn communicates(event: &Event<'_>) -> bool {
    match event {
        Event::Called(Call::Start(Operation::Send(send)) | Call::Block(Operation::Send(send)), _)
        | Event::Called(Call::SendRecv(send, _), _) => send.to.is_some(),
        Event::Called(Call::Collective(_), _) => true,
        Event::Returned(Reply::Done(done)) => done.iter().any(|done| done.status.message.is_some()),
        _ => false,
    }
}

fn accomplishes(event: &Event<'_>) -> bool {
    matches!(event, Event::Returned(Reply::Done(done)) if done.iter().any(|done| !done.status.cancelled))
}

fn is_productive(event: &Event<'_>) -> bool {
    match event {
        Event::Called(Call::Collective(call), _) => !call.blocking,
        Event::Called(call, _) => matches!(call, Call::Start(_) | Call::Finish),
        Event::Returned(Reply::Done(done)) => !done.is_empty(),
        _ => false,
    }
}

/// Shows a step's log to the rank's monitor, which advances, and returns the step's effect. `intern` interns the
/// step's output for one peer.
pub(crate) fn judge(
    monitor: &mut Monitor,
    stimulus: &Stimulus,
    mut log: Reader<'_>,
    mut intern: impl FnMut(Rank, PeerOutput) -> InternedOutput,
) -> Effect {
    let events: Vec<Event<'static>> = log.each().collect();
    let StepRecord { summary, violation, link_ops, steps, overlooked, consulted } = log.get();
    let StepSummary { input, outside_before, outside_after, error } = summary.into_owned();
    // A signal is given as its call begins, so that others may act on it before this rank's next call.
    let mut shared_ops = Vec::new();
    if let Some(Outside::Await(counter)) = outside_before {
        shared_ops.push(SharedOp::Await(counter));
    }
    if let Some(Outside::Signal(counter)) = outside_after {
        shared_ops.push(SharedOp::Signal(counter));
    }
    let effect = Effect {
        optional: overlooked || matches!(input, Some(Input::Release(_))),
        input,

        flags: StepFlags::of_protocol_steps(steps),
        productive: !shared_ops.is_empty() || events.iter().any(is_productive),
        communicates: !shared_ops.is_empty() || events.iter().any(communicates),
        accomplishes: !shared_ops.is_empty() || events.iter().any(accomplishes),
        steps,
        consulted,
        shared_ops,
        ..Effect::default()
    };
    let mut builder = EffectBuilder { effect, outputs: BTreeMap::new() };
    // The monitor's violation comes first, since the monitor saw the events that made the engine or the program stop.
    let violation = builder.hear(monitor, stimulus, &events).err().or(violation.into_owned());
    let EffectBuilder { mut effect, mut outputs } = builder;
    effect.failure = violation.map(Failure::Violation).or(error.map(Failure::Error)).map(Box::new);
    for &(to, op) in &*link_ops {
        outputs.entry(to.peer).or_default().link_ops.push((to.lane, op));
    }
    effect.outputs = outputs.into_iter().map(|(peer, output)| intern(peer, output)).collect();
    effect
}
