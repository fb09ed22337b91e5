//! What a rank's step means to the rest of the job, once the monitor has judged it.

use super::pair::{Batch, Order, Stimulus};
use super::plan::{Fact, Lesson};
use super::ranks::only;
use super::stepper::Deed;
use super::traffic::Posting;
use rendez_model::monitor::{Attendance, Listener, Monitor, Notice, ReadySend, Service};
use rendez_model::{
    Call, Envelope, Event, Mode, Operation, Quorum, Rank, Reader, Reply, Source, Stop, Violation,
};
use rendez_protocols::link::Route;
use rendez_protocols::{Input, Outside, Step};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::collections::BTreeMap;

/// What follows the events in a step's log: its deed, its own violation, its orders, the steps of the
/// protocols that it took, and whether it overlooked something.
pub(super) type Record = (Deed, Option<Violation>, Vec<(Route, Order)>, u64, bool);

/// Why a run cannot go on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Failure {
    Violation(Violation),
    /// A mistake in the program itself.
    Error(Stop),
}

/// A change to the job-wide state.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Global {
    Signal(u32),
    Await(u32),
    Attend(Attendance),
}

/// Kinds of step that matter to the search as a whole.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(super) struct Marks(u8);

impl Marks {
    /// A test or a probe returns with nothing.
    pub const VAIN: Marks = Marks(1);
    /// A call whose result may depend on timing: a wildcard, a test, `waitany` and the like.
    pub const OBSERVES: Marks = Marks(1 << 1);
    /// Something that no argument from MPI's rules here covers.
    pub const STRANGE: Marks = Marks(1 << 2);
    /// The entry into a collective.
    pub const ATTENDS: Marks = Marks(1 << 3);
    pub const READY_SEND: Marks = Marks(1 << 4);
    pub const BYPASSES: Marks = Marks(1 << 5);
    /// It has too many branches to list.
    pub const OVERFLOWS: Marks = Marks(1 << 6);
    /// A call after which it matters how far the rank's own transfers have got: it limits or unmaps their memory.
    pub const RATIONS: Marks = Marks(1 << 7);

    #[inline]
    pub fn has(self, mark: Marks) -> bool {
        self.0 & mark.0 != 0
    }
}

impl std::ops::BitOrAssign for Marks {
    #[inline]
    fn bitor_assign(&mut self, other: Marks) {
        self.0 |= other.0;
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Effect {
    /// One for each peer concerned.
    pub batches: SmallVec<[Posting; 2]>,
    pub globals: Vec<Global>,
    pub ready_sends: Vec<ReadySend>,
    pub failure: Option<Box<Failure>>,
    /// Whether nothing can rely on it.
    pub optional: bool,
    /// The deferred step that it is.
    pub input: Option<Input>,
    /// Whether the program started or completed something, and did not merely poll or compute.
    pub productive: bool,
    /// Whether it dealt with a rank, and not with `MPI_PROC_NULL`.
    pub communicates: bool,
    /// Whether it completed something that was not cancelled.
    pub accomplishes: bool,
    /// One bit for each step of the protocols.
    pub steps: u64,
    pub marks: Marks,
    /// What its call teaches.
    pub lessons: Vec<Lesson>,
    pub bypassed: Vec<Rank>,
    pub served: Vec<Rank>,
}

impl Effect {
    /// Whether it is a deferred match, which happens only while the rank polls.
    #[inline]
    pub fn is_match(&self) -> bool {
        matches!(self.input, Some(Input::Match { .. }))
    }

    /// Takes note of a call that a monitor has just seen.
    fn note_call(&mut self, call: &Call<'_>, monitor: &Monitor) {
        let rank = monitor.rank();
        let marks = match *call {
            Call::Start(operation) | Call::Block(operation) => return self.note_operation(operation, rank),
            Call::SendRecv(send, recv) => {
                self.note_operation(Operation::Send(send), rank);
                return self.note_operation(Operation::Recv(recv), rank);
            }
            Call::Wait { quorum: Quorum::All, blocking: true, .. } => return,
            Call::Probe(probe) if probe.blocking && probe.pattern.from != Source::Any => return,
            Call::Choose(_) | Call::Compute(_) | Call::Finish => return,
            Call::Wait { .. } | Call::Probe(_) => Marks::OBSERVES,
            Call::Cancel(request) if monitor.is_receive(request) => {
                self.lessons.push(Lesson { rank, peer: rank, what: Fact::Cancels });
                if only(rank) == 0 { Marks::STRANGE } else { Marks::OBSERVES }
            }
            Call::Attach(_) | Call::AttachAnew { .. } | Call::Unmap(_) => Marks::RATIONS,
            _ => Marks::STRANGE,
        };
        self.marks |= marks;
    }

    fn note_operation(&mut self, operation: Operation, peer: Rank) {
        match operation {
            Operation::Send(send) if send.mode == Mode::Ready => self.marks |= Marks::STRANGE,
            Operation::Send(send) => {
                let lesson = |rank, tag| Lesson { rank, peer, what: Fact::Message(send.comm, tag) };
                self.lessons.extend(
                    send.to.into_iter().flat_map(|to| [lesson(to, Some(send.tag)), lesson(to, None)]),
                );
            }
            Operation::Recv(recv) if recv.pattern.from == Source::Any => self.marks |= Marks::OBSERVES,
            Operation::Collective(_) => self.marks |= Marks::ATTENDS,
            Operation::Recv(_) | Operation::RecvClaimed { .. } => {}
        }
    }
}

/// An effect in the making.
struct Hearing {
    effect: Effect,
    batches: BTreeMap<Rank, Batch>,
}

impl Service for Hearing {
    fn bypassed(&mut self, victim: Rank, _: u32) {
        self.effect.bypassed.push(victim);
        self.effect.marks |= Marks::BYPASSES;
    }

    fn served(&mut self, message: &Envelope, _: u32) {
        self.effect.served.push(message.source);
    }
}

impl Listener for Hearing {
    fn notify(&mut self, to: Rank, notice: Notice) {
        let batch = self.batches.entry(to).or_default();
        batch.started += u32::from(matches!(notice, Notice::Started(_)));
        batch.notices.push(notice);
    }

    fn attend(&mut self, attendance: Attendance) {
        self.effect.globals.push(Global::Attend(attendance));
    }

    fn ready_send(&mut self, send: ReadySend) {
        self.effect.ready_sends.push(send);
        self.effect.marks |= Marks::READY_SEND;
    }
}

impl Hearing {
    fn hear(
        &mut self,
        monitor: &mut Monitor,
        stimulus: &Stimulus,
        events: &[Event<'_>],
    ) -> Result<(), Violation> {
        if let Stimulus::Packet { from, notices, .. } = stimulus {
            notices.iter().try_for_each(|&notice| monitor.hear(*from, notice))?;
        }
        let rank = monitor.rank();
        for event in events {
            monitor.observe(event, self)?;
            match event {
                Event::Called(call, _) => self.effect.note_call(call, monitor),
                Event::Returned(Reply::NotYet) => self.effect.marks |= Marks::VAIN,
                _ => {}
            }
            // A rank hears itself at once, so that it counts its own messages in one way only.
            for notice in self.batches.get_mut(&rank).into_iter().flat_map(|own| own.notices.drain(..)) {
                monitor.hear(rank, notice)?;
            }
        }
        Ok(())
    }
}

fn communicates(event: &Event<'_>) -> bool {
    match event {
        Event::Called(Call::Start(Operation::Send(send)) | Call::Block(Operation::Send(send)), _)
        | Event::Called(Call::SendRecv(send, _), _) => send.to.is_some(),
        Event::Called(Call::Start(operation) | Call::Block(operation), _) => {
            matches!(operation, Operation::Collective(_))
        }
        Event::Returned(Reply::Done(done)) => done.iter().any(|done| done.status.message.is_some()),
        _ => false,
    }
}

fn accomplishes(event: &Event<'_>) -> bool {
    matches!(event, Event::Returned(Reply::Done(done)) if done.iter().any(|done| !done.status.cancelled))
}

fn is_productive(event: &Event<'_>) -> bool {
    match event {
        Event::Called(call, _) => matches!(call, Call::Start(_) | Call::Finish),
        Event::Returned(Reply::Done(done)) => !done.is_empty(),
        _ => false,
    }
}

/// Shows a step's log to the rank's monitor. `intern` numbers what the step has for a peer.
pub(super) fn judge(
    monitor: &mut Monitor,
    stimulus: &Stimulus,
    mut log: Reader<'_>,
    mut intern: impl FnMut(Rank, Batch) -> Posting,
) -> Effect {
    let events: Vec<Event<'static>> = log.each().collect();
    let (Deed { input, outside, error }, violation, orders, steps, overlooked): Record = log.get();
    // A signal is given as its call begins, so that others may act on it before this rank's next call.
    let mut globals = Vec::new();
    if let [Some(Outside::Await(counter)), _] = outside {
        globals.push(Global::Await(counter));
    }
    if let [_, Some(Outside::Signal(counter))] = outside {
        globals.push(Global::Signal(counter));
    }
    let effect = Effect {
        optional: overlooked || matches!(input, Some(Input::Release(_))),
        input,
        // With a second lane, packets can overtake each other.
        marks: if steps >> Step::Promoted as u32 & 1 == 1 { Marks::STRANGE } else { Marks::default() },
        productive: !globals.is_empty() || events.iter().any(is_productive),
        communicates: !globals.is_empty() || events.iter().any(communicates),
        accomplishes: !globals.is_empty() || events.iter().any(accomplishes),
        steps,
        globals,
        ..Effect::default()
    };
    let mut hearing = Hearing { effect, batches: BTreeMap::new() };
    // The monitor's word comes first: it saw the events that led the engine or the program to stop.
    let violation = hearing.hear(monitor, stimulus, &events).err().or(violation);
    let Hearing { mut effect, mut batches } = hearing;
    effect.failure = violation.map(Failure::Violation).or(error.map(Failure::Error)).map(Box::new);
    for (to, order) in orders {
        batches.entry(to.peer).or_default().orders.push((to.lane, order));
    }
    effect.batches = batches.into_iter().map(|(peer, batch)| intern(peer, batch)).collect();
    effect
}
