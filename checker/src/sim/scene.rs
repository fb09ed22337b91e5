//! The world that a rank's step touches: links, clock, dice, and the tally of what happens.

use super::clock::{Activity, Clock, bytes_ns};
use super::dice::Dice;
use super::link::End;
use super::network::Network;
use super::{Observer, Spent};
use crate::node::{Bytes, World};
use rendez_model::monitor::{Agreement, Attendance, Listener, Notice, ReadySend, Service};
use rendez_model::{Call, Envelope, Event, Operation, ProbeCall, Property, Rank, Reply, Request, Violation};
use rendez_protocols::link::Link;
use rendez_protocols::profile::Distance;
use rendez_protocols::{Choice, Setup};

/// What the last step was like.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Traits {
    /// It did something that a loop which only polls and computes would not.
    pub eventful: bool,
    /// It made a test or a probe that does not block.
    pub polled: bool,
    /// A fault made a link refuse an order, so nothing will announce that there is room.
    pub refused: bool,
}

pub(super) struct Scene<'a, O> {
    pub setup: &'a Setup,
    /// The rank that is taking a step.
    pub rank: Rank,
    pub network: Network<Bytes>,
    pub clocks: Vec<Clock>,
    pub dice: Dice,
    pub observer: &'a mut O,
    /// A fault strikes once in so many chances.
    pub fault_odds: u64,
    /// So does overlooking, unless this is 0.
    pub overlook_odds: u64,
    pub traits: Traits,
    /// The request, receiver and size of the last call's send.
    pub sent: Option<(Request, Option<Rank>, u64)>,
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

impl<O: Observer> Scene<'_, O> {
    #[inline]
    pub fn end(&mut self, via: Distance) -> End<'_, Bytes> {
        let Scene { network, clocks, dice, rank, untimed_now, .. } = self;
        if let Some(step) = *untimed_now {
            // So that a packet says in which step it was sent.
            clocks[rank.index()].now = step;
        }
        End { network, rank: *rank, via, clock: &mut clocks[rank.index()], dice }
    }

    #[inline]
    pub fn clock(&mut self) -> (&mut Clock, &mut Dice) {
        (&mut self.clocks[self.rank.index()], &mut self.dice)
    }

    #[inline]
    pub fn charge(&mut self, activity: Activity, ns: u64) {
        self.clocks[self.rank.index()].charge(activity, ns, &mut self.dice);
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
                self.traits.polled = true;
            }
            Call::Compute(_) => return,
            Call::Signal(_) | Call::Await(_) | Call::Choose(_) => return self.traits.eventful = true,
            Call::Start(Operation::Send(send))
            | Call::Block(Operation::Send(send))
            | Call::SendRecv(send, _) => {
                self.messages += u64::from(send.to.is_some() && !send.comm.is_collective());
                self.sent = Some((send.request, send.to, send.size));
                self.traits.eventful = true;
            }
            _ => self.traits.eventful = true,
        }
        if self.untimed_now.is_none() {
            self.charge(Activity::Calls, self.setup.profile().call_ns);
        }
    }

    fn draw(&mut self, what: Choice, count: u32) -> u32 {
        if let Some(given) = &self.dice.tape.given {
            return given.last().copied().filter(|&answer| answer < count).unwrap_or(0);
        }
        let Scene { fault_odds, overlook_odds, .. } = *self;
        match what {
            Choice::Program => self.dice.program(self.rank, count),
            Choice::LinkFull | Choice::Registration => self.dice.faults.one_in(fault_odds).into(),
            Choice::LateCompletion => self.dice.faults.one_in(2).into(),
            Choice::Overlook => (overlook_odds > 0 && self.dice.schedule.one_in(overlook_odds)).into(),
            _ => self.dice.schedule.below(count.into()) as u32,
        }
    }
}

impl<O: Observer> World for Scene<'_, O> {
    #[inline]
    fn link(&mut self, via: Distance) -> impl Link<Bytes> {
        self.end(via)
    }

    fn choose(&mut self, what: Choice, count: u32) -> u32 {
        let answer = self.draw(what, count);
        self.dice.tape.note(answer);
        // Another answer could have led out of a polling loop.
        self.traits.eventful = true;
        self.traits.refused |= what == Choice::LinkFull && answer == 1;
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
            Event::Returned(Reply::Done(done)) => self.traits.eventful |= !done.is_empty(),
            Event::Returned(Reply::Found(message)) => self.traits.eventful |= message.is_some(),
            Event::Matched(_, message) => {
                self.matches += 1;
                self.copies_via = self.setup.distance(self.rank, message.source);
            }
            _ => {}
        }
    }

    #[inline]
    fn copied(&mut self, len: u64) {
        self.charge(
            Activity::Copying,
            bytes_ns(len, self.network.links[self.copies_via as usize].copy_byte_ps),
        );
    }
}

impl<O: Observer> Service for Scene<'_, O> {
    fn served(&mut self, message: &Envelope, _: u32) {
        self.observer.served(self.rank, self.untimed_now.unwrap_or_else(|| self.now()), message);
    }

    fn bypassed(&mut self, victim: Rank, run: u32) {
        self.observer.bypassed(self.rank, victim, run);
        self.bypassed = true;
    }
}

impl<O: Observer> Listener for Scene<'_, O> {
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
