//! The simulator's [`World`]: everything that a rank's step touches outside the rank. That is the network, the clocks,
//! the source of random choices, the observer, and the run's counts.

use super::clock::{Activity, Clock, bytes_ns};
use super::link::LinkEnd;
use super::network::Network;
use super::random::Randomness;
use super::{Observer, Spent};
use crate::budget::Budget;
use crate::node::{Bytes, World};
use rendez_model::monitor::{Agreement, Attendance, Notice, NoticeSink, ReadySend, ServiceSink};
use rendez_model::{Call, Envelope, Event, Operation, ProbeCall, Property, Rank, Reply, Request, Violation};
use rendez_protocols::link::Link;
use rendez_protocols::profile::Distance;
use rendez_protocols::{Choice, Setup};

bitflags::bitflags! {
    /// What the last step did, as far as the schedulers care.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(super) struct StepKind: u8 {
        /// Something that a loop which only polls and computes would not do.
        const PROGRESSED = 1;
        /// A test, or a probe that does not block.
        const POLLED = 1 << 1;
        /// An injected fault made a link refuse an operation, so nothing will announce that there is room.
        const REFUSED = 1 << 2;
    }
}

/// What decides whether a send is buffered.
pub(super) struct StartedSend {
    pub request: Request,
    pub to: Option<Rank>,
    pub size: u64,
}

/// Everything in a run but the ranks themselves.
pub(super) struct SimWorld<'a, O> {
    pub setup: &'a Setup,
    /// It is checked at each step and at each use of a link, since one step can send any number of fragments.
    pub budget: Budget,
    /// The rank that is taking a step.
    pub rank: Rank,
    pub network: Network<Bytes>,
    pub clocks: Vec<Clock>,
    pub random: Randomness,
    pub observer: &'a mut O,
    /// A fault is injected once in so many chances.
    pub fault_odds: u64,
    /// A test or a probe overlooks what is there once in so many chances, or never if this is 0.
    pub overlook_odds: u64,
    pub step_kind: StepKind,
    /// The send that the last call started.
    pub sent: Option<StartedSend>,
    /// The link whose rate a copy goes at: that of the message concerned.
    pub copies_via: Distance,
    /// What the step's monitor has to tell others.
    pub notices: Vec<(Rank, Notice)>,
    pub ready_send: Option<ReadySend>,
    pub agreement: Agreement,
    /// The first violation that ends the run.
    pub violation: Option<Violation>,
    /// The first violation of `bypass`, unless that ends the run.
    pub bypass: Option<Violation>,
    pub stops_at_bypass: bool,
    /// Whether any sender was passed over.
    pub bypassed: bool,
    pub events: u64,
    pub messages: u64,
    pub matches: u64,
    /// In a run that ignores time, the count of steps stands for it.
    pub untimed_now: Option<u64>,
}

impl<O: Observer> SimWorld<'_, O> {
    #[inline]
    pub fn end(&mut self, via: Distance) -> LinkEnd<'_, Bytes> {
        let SimWorld { network, clocks, random, rank, untimed_now, .. } = self;
        if let Some(step) = *untimed_now {
            // So that a packet says in which step it was sent.
            clocks[rank.index()].now = step;
        }
        LinkEnd { network, rank: *rank, via, clock: &mut clocks[rank.index()], random }
    }

    #[inline]
    pub fn clock(&mut self) -> (&mut Clock, &mut Randomness) {
        (&mut self.clocks[self.rank.index()], &mut self.random)
    }

    #[inline]
    pub fn charge(&mut self, activity: Activity, ns: u64) {
        self.clocks[self.rank.index()].charge(activity, ns, &mut self.random);
    }

    #[inline]
    pub fn now(&self) -> u64 {
        self.clocks[self.rank.index()].now
    }

    pub fn spent(&self) -> Spent {
        self.clocks[self.rank.index()].spent
    }

    #[inline]
    fn called(&mut self, call: &Call<'_>) {
        self.events += 1;
        match call {
            Call::Wait { blocking: false, .. } | Call::Probe(ProbeCall { blocking: false, .. }) => {
                self.step_kind |= StepKind::POLLED;
            }
            Call::Compute(_) => return,
            Call::Signal(_) | Call::Await(_) | Call::Choose(_) => {
                return self.step_kind |= StepKind::PROGRESSED;
            }
            Call::Start(Operation::Send(send))
            | Call::Block(Operation::Send(send))
            | Call::SendRecv(send, _) => {
                self.messages +=
                    u64::from(send.to.is_some() && send.comm < rendez_model::Comm::STORED_COLLECTIVES);
                self.sent = Some(StartedSend { request: send.request, to: send.to, size: send.size });
                self.step_kind |= StepKind::PROGRESSED;
            }
            _ => self.step_kind |= StepKind::PROGRESSED,
        }
        if self.untimed_now.is_none() {
            self.charge(Activity::Calls, self.setup.profile().call_ns);
        }
    }

    fn draw(&mut self, what: Choice, count: u32) -> u32 {
        if let Some(given) = &self.random.choices.given {
            return given.last().copied().filter(|&answer| answer < count).unwrap_or(0);
        }
        let SimWorld { fault_odds, overlook_odds, .. } = *self;
        match what {
            Choice::Program => self.random.program(self.rank, count),
            Choice::LinkFull | Choice::Registration => self.random.faults.one_in(fault_odds).into(),
            Choice::LateCompletion => self.random.faults.one_in(2).into(),
            Choice::Overlook => (overlook_odds > 0 && self.random.schedule.one_in(overlook_odds)).into(),
            _ => self.random.schedule.below(count.into()) as u32,
        }
    }
}

impl<O: Observer> World for SimWorld<'_, O> {
    #[inline]
    fn link(&mut self, via: Distance) -> impl Link<Bytes> {
        self.budget.checkpoint();
        self.end(via)
    }

    fn choose(&mut self, what: Choice, count: u32) -> u32 {
        let answer = self.draw(what, count);
        self.random.choices.note(answer);
        // Another answer could have led out of a polling loop.
        self.step_kind |= StepKind::PROGRESSED;
        if what == Choice::LinkFull && answer == 1 {
            self.step_kind |= StepKind::REFUSED;
        }
        answer
    }

    #[cold]
    fn violated(&mut self, violation: Violation) {
        let goes_on = violation.property == Property::Bypass && !self.stops_at_bypass;
        if goes_on { &mut self.bypass } else { &mut self.violation }.get_or_insert(violation);
    }

    #[inline(always)]
    fn event(&mut self, event: &Event<'_>) {
        self.observer.event(self.rank, self.untimed_now.unwrap_or_else(|| self.now()), event);
        match event {
            Event::Called(call, _) => self.called(call),
            Event::Returned(Reply::Done(done)) if !done.is_empty() => self.step_kind |= StepKind::PROGRESSED,
            Event::Returned(Reply::Found(message)) if message.is_some() => {
                self.step_kind |= StepKind::PROGRESSED
            }
            Event::Matched(_, message) => {
                self.matches += 1;
                self.copies_via = self.setup.distance(self.rank, message.source);
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn step(&mut self, step: rendez_protocols::Step) {
        self.observer.reached(step);
    }

    fn source_values(&self, request: Request) -> Vec<i64> {
        self.agreement.source_values(self.rank, request)
    }

    #[inline]
    fn copied(&mut self, len: u64) {
        self.charge(
            Activity::Copying,
            bytes_ns(len, self.network.links[self.copies_via as usize].copy_byte_ps),
        );
    }
}

impl<O: Observer> ServiceSink for SimWorld<'_, O> {
    fn served(&mut self, message: &Envelope, _: u32) {
        self.observer.served(self.rank, self.untimed_now.unwrap_or_else(|| self.now()), message);
    }

    fn bypassed(&mut self, victim: Rank, run: u32) {
        self.observer.bypassed(self.rank, victim, run);
        self.bypassed = true;
    }
}

impl<O: Observer> NoticeSink for SimWorld<'_, O> {
    #[inline]
    fn notify(&mut self, to: Rank, notice: Notice) {
        self.notices.push((to, notice));
    }

    fn attend(&mut self, attendance: Attendance) {
        if let Err(violation) = self.agreement.record(self.rank, attendance) {
            self.violated(violation);
        }
    }

    fn ready_send(&mut self, send: ReadySend) {
        self.ready_send = Some(send);
    }
}
