//! What a rank's step means to the rest of the job, once the monitor has judged it.

use super::pair::{Batch, Order, Stimulus};
use super::stepper::Deed;
use rendez_model::monitor::{Attendance, Listener, Monitor, Notice, ReadySend, Service};
use rendez_model::{Call, Envelope, Event, Rank, Reader, Reply, Stop, Violation};
use rendez_protocols::link::Route;
use rendez_protocols::{Input, Outside};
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Effect {
    /// The numbers of its batches, one for each peer concerned.
    pub batches: SmallVec<[u32; 4]>,
    pub globals: Vec<Global>,
    pub ready_sends: Vec<ReadySend>,
    pub failure: Option<Box<Failure>>,
    /// Whether nothing can rely on it.
    pub optional: bool,
    /// Whether it is a deferred match, which happens only while the rank polls.
    pub matches: bool,
    /// Whether the program got something done, and did not merely poll or compute.
    pub productive: bool,
    /// One bit for each step of the protocols.
    pub steps: u64,
    pub bypassed: Vec<Rank>,
    pub served: Vec<Rank>,
}

/// An effect in the making.
struct Hearing {
    effect: Effect,
    batches: BTreeMap<Rank, Batch>,
}

impl Service for Hearing {
    fn bypassed(&mut self, victim: Rank, _: u32) {
        self.effect.bypassed.push(victim);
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
            // A rank hears itself at once, so that it counts its own messages in one way only.
            for notice in self.batches.get_mut(&rank).into_iter().flat_map(|own| own.notices.drain(..)) {
                monitor.hear(rank, notice)?;
            }
        }
        Ok(())
    }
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
    mut intern: impl FnMut(Rank, Batch) -> u32,
) -> Effect {
    let events: Vec<Event<'static>> = log.each().collect();
    let (Deed { input, outside, error }, violation, orders, steps, overlooked): Record = log.get();
    let globals: Vec<Global> = match outside {
        Some(Outside::Signal(counter)) => vec![Global::Signal(counter)],
        Some(Outside::Await(counter)) => vec![Global::Await(counter)],
        _ => Vec::new(),
    };
    let effect = Effect {
        optional: overlooked || matches!(input, Some(Input::Release(_))),
        matches: matches!(input, Some(Input::Match { .. })),
        productive: !globals.is_empty() || events.iter().any(is_productive),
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
