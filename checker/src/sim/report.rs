//! What a simulation found, and how to watch one as it goes.

use super::Schedule;
use crate::{budget::Exhausted, check};
use rendez_model::{Envelope, Event, LinkActivity, Note, Outcome, Property, Rank, Violation};
use rendez_protocols::Footprint;
use rendez_protocols::link::Header;
use rendez_protocols::profile::Distance;
use serde::{Deserialize, Serialize};
use std::{fmt, time::Duration};

/// How a run, or a sweep, ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Every run finished and broke nothing. Other schedules still might.
    Passed,
    /// A run broke a property.
    Violated(Violation),
    /// Nothing was broken, but a budget ran out.
    Incomplete(Limit),
}

/// A budget that ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// A run had not ended after so many events.
    Events(u64),
    /// The runs had not ended after so much real time.
    Time(Duration),
    /// The process held more than so many bytes.
    Memory(u64),
    /// The job has too many ranks to fit in so many bytes, and was not started.
    Ranks(u64),
    /// More than so many messages had been sent and not matched. Only the default budget has this limit.
    Backlog(u64),
    /// Virtual time passed 2⁶² ns, which is 146 years.
    VirtualTime,
    /// The user asked it to stop.
    Interrupt,
}

impl From<Exhausted> for Limit {
    fn from(exhausted: Exhausted) -> Limit {
        match exhausted {
            Exhausted::Time(time) => Limit::Time(time),
            Exhausted::Memory(bytes) => Limit::Memory(bytes),
            Exhausted::Interrupt => Limit::Interrupt,
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Limit::Events(events) => write!(f, "the job had not ended after {events} events"),
            Limit::Time(time) => write!(f, "the time limit of {time:?} ran out"),
            Limit::Memory(bytes) => write!(f, "the memory limit of {} MiB was reached", bytes >> 20),
            Limit::Ranks(bytes) => {
                write!(f, "the job has too many ranks for the memory limit of {} MiB", bytes >> 20)
            }
            Limit::Backlog(messages) => write!(f, "over {messages} messages were waiting for their receives"),
            Limit::VirtualTime => write!(f, "the job had not ended after 146 years of virtual time"),
            Limit::Interrupt => write!(f, "the simulation was interrupted"),
        }
    }
}

/// Where one rank's virtual time went, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spent {
    /// In the program's own work.
    pub compute_ns: u64,
    /// In calls, and in the fixed cost of each packet, get and put.
    pub calls_ns: u64,
    /// Copying bytes.
    pub copying_ns: u64,
    /// Polling each link, in the order of [`Distance::ALL`]. A rank that spins while it waits is polling.
    pub polling_ns: [u64; 3],
    /// Polling the event library.
    #[serde(default)]
    pub event_library_ns: u64,
    /// Registering memory.
    pub registration_ns: u64,
    /// Mapping and allocating shared memory, at the start or for a first packet.
    #[serde(default)]
    pub setup_ns: u64,
    /// Runnable, while its core ran another process or switched between two.
    #[serde(default)]
    pub run_queue_ns: u64,
    /// In timer interrupts, or descheduled.
    pub interrupts_ns: u64,
    /// Waiting without polling: asleep, outside MPI, or on links that cost nothing to poll.
    pub waiting_ns: u64,
}

impl Spent {
    /// All of it: the time at which the rank last did anything.
    pub fn total_ns(&self) -> u64 {
        let others = [
            self.compute_ns,
            self.calls_ns,
            self.copying_ns,
            self.event_library_ns,
            self.registration_ns,
            self.setup_ns,
            self.run_queue_ns,
            self.interrupts_ns,
            self.waiting_ns,
        ];
        others.into_iter().chain(self.polling_ns).fold(0, u64::saturating_add)
    }
}

/// A sweep's failure, cut down.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shrunk {
    /// The steps of the run that failed.
    pub steps_before: u64,
    /// The steps of the short run.
    pub steps_after: u64,
    /// How the short run fails. The property is that of the long one.
    pub violation: Violation,
    /// What happens in the short run, in MPI's terms.
    pub story: Vec<Note>,
    /// The short run, step by step.
    pub schedule: check::MoveSequence,
}

/// The result of [`simulate`](super::simulate).
///
/// It describes one run: the failing one with the lowest seed, or else the first that ran out of events,
/// or else the first. Its `seed` and `schedule`, with `runs` at 1, repeat that run exactly.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SimResult {
    /// How it ended.
    pub verdict: Verdict,
    /// The run's seed.
    pub seed: u64,
    /// The run's schedule.
    pub schedule: Schedule,
    /// How many runs were made, not counting any after the one that ended the sweep.
    pub runs: u64,
    /// The point-to-point messages that the programs sent.
    pub messages: u64,
    /// Calls made plus packets handled.
    pub events: u64,
    /// When the last rank stopped working. An adversarial run counts one nanosecond a step.
    pub virtual_ns: u64,
    /// The sources that the receives matched, if that was asked for and the run finished.
    pub outcome: Option<Outcome>,
    /// The properties that were asked for and that no run put to the test.
    pub vacuous: Vec<Property>,
    /// Where each rank's time went; empty for an adversarial run, and for a very large job that its budget cut short.
    pub spent: Vec<Spent>,
    /// Each rank's shared memory; empty where `spent` is, and unless the profile has a `shm_pool`.
    pub shared_memory: Vec<Footprint>,
    /// The short form of a sweep's failure.
    pub shrunk: Option<Shrunk>,
}

impl SimResult {
    /// That of a shard with no run to make.
    pub(super) fn empty(seed: u64, schedule: Schedule) -> SimResult {
        SimResult {
            verdict: Verdict::Passed,
            seed,
            schedule,
            runs: 0,
            messages: 0,
            events: 0,
            virtual_ns: 0,
            outcome: None,
            vacuous: Vec::new(),
            spent: Vec::new(),
            shared_memory: Vec::new(),
            shrunk: None,
        }
    }
}

/// A packet that a rank handled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery {
    /// The sender.
    pub from: Rank,
    /// The link.
    pub via: Distance,
    /// The engine's header.
    pub header: Header,
    /// The payload's length.
    pub len: u64,
    /// When it was sent.
    pub sent_ns: u64,
    /// When it reached the receiver's queue.
    pub arrived_ns: u64,
}

/// Watches the run that a [`SimResult`] describes. `()` watches nothing.
///
/// Each rank's observations come in the order of time, and a cause comes before its effects, but one
/// rank may be some way ahead of another.
pub trait Observer {
    /// Something happened at a rank.
    fn event(&mut self, _rank: Rank, _at_ns: u64, _event: &Event<'_>) {}

    /// A rank is about to handle a packet.
    fn packet(&mut self, _rank: Rank, _at_ns: u64, _packet: &Delivery) {}

    /// A rank's end of a lossy link is about to take a step. It is told only if it wants steps.
    fn link(&mut self, _rank: Rank, _at_ns: u64, _activity: LinkActivity) {}

    /// An engine took this step of its protocols.
    fn reached(&mut self, _step: rendez_protocols::Step) {}

    /// Whether it must be told of every step.
    fn wants_steps(&self) -> bool {
        false
    }

    /// A step is over. [`repeat`](super::repeat) takes the same steps again.
    fn step(&mut self, _step: &check::Move) {}

    /// Whether it must be told of services and bypasses even if no property needs them. That takes time.
    fn wants_service(&self) -> bool {
        false
    }

    /// A rank's program was given a message.
    fn served(&mut self, _rank: Rank, _at_ns: u64, _message: &Envelope) {}

    /// A sender that waits at a rank has now been passed over so many times in a row. In a large job this is
    /// not told each time, but always before the sender is served and before the run ends.
    fn bypassed(&mut self, _rank: Rank, _sender: Rank, _in_a_row: u32) {}
}

impl Observer for () {}
