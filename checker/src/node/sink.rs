//! The [`Sink`] of a simulated rank. It carries out the engine's orders on symbolic memory, passes packets to the
//! world's links, injects the profile's faults, and shows each event to the monitor.

use super::memory::Memory;
use super::rank::EventConsumer;
use super::{Bytes, Extent, World};
use rendez_model::{
    Area, Call, Contents, Event, Identity, Misuse, Operation, Property, Rank, Reader, Reduction, Request,
    Site, State, Status, Violation, Writer,
};
use rendez_protocols::link::{Header, Key, Link, LinkError, Offer, Remote, Route, Sent, Token};
use rendez_protocols::profile::{Distance, Faults};
use rendez_protocols::{Buffer, Choice, Fault, Rights, Setup, Sink, Span, Step};
use std::ops::Range;

/// What lies under a rank's engine: its memory, and how many more faults of each kind may be injected.
#[derive(Debug)]
pub(crate) struct Machine {
    pub rank: Rank,
    pub memory: Memory,
    /// The source location of the last call. It is read only within the step that made the call, so it is not stored.
    pub site: Site,
    /// Whether a step runs a user's protocol, and is not yet within `Node::contained`.
    pub needs_containing: bool,
    link_full: u32,
    failed_registration: u32,
    late_completion: bool,
}

impl Machine {
    pub fn new(rank: Rank, setup: &Setup) -> Machine {
        let Faults { link_full, failed_registration, late_completion, .. } = setup.profile().faults;
        let (memory, site) = Default::default();
        Machine {
            rank,
            memory,
            site,
            needs_containing: setup.has_plug_ins(),
            link_full,
            failed_registration,
            late_completion,
        }
    }

    /// Allows as many faults as at the start.
    pub fn renew_faults(&mut self, faults: &Faults) {
        (self.link_full, self.failed_registration) = (faults.link_full, faults.failed_registration);
    }
}

impl State for Machine {
    fn encode(&self, out: &mut Writer) {
        self.memory.encode(out);
        out.put(&(self.link_full, self.failed_registration));
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.memory.decode(from);
        (self.link_full, self.failed_registration) = from.get();
    }
}

/// The sink for one step.
pub(super) struct NodeSink<'a, W, J> {
    pub machine: &'a mut Machine,
    pub consumer: &'a mut J,
    pub world: &'a mut W,
    /// The payload of the packet being handled.
    pub payload: Extent,
}

/// Chooses whether to inject a fault now, of which `left` more are allowed.
#[inline]
fn injects(left: &mut u32, fault: Choice, world: &mut impl World) -> bool {
    let now = *left > 0 && world.choose(fault, 2) == 1;
    *left -= u32::from(now);
    now
}

impl<W: World, J: EventConsumer<W>> NodeSink<'_, W, J> {
    /// Uses the memory, and reports any misuse.
    #[inline(always)]
    pub fn memory<T>(&mut self, using: impl FnOnce(&mut Memory) -> Result<T, Misuse>) -> Option<T> {
        using(&mut self.machine.memory).map_err(|misuse| self.misused(misuse)).ok()
    }

    /// Reports a fault that the engine itself detected.
    #[inline]
    pub fn report(&mut self, result: Result<(), Fault>) {
        if let Err(Fault { property, message }) = result {
            self.world.violated(Violation::stopped(self.machine.rank, property, None, message.into()));
        }
    }

    #[cold]
    fn misused(&mut self, misuse: Misuse) {
        self.event(&Event::Misused(misuse));
    }

    #[inline(always)]
    fn read(&mut self, span: Span) -> Extent {
        self.memory(|memory| memory.read(span)).unwrap_or(Extent::garbage(span.len))
    }

    #[inline(always)]
    fn fill(&mut self, into: Span, extent: Extent) {
        self.world.copied(into.len);
        self.memory(|memory| memory.write(into, extent));
    }

    #[inline]
    fn full(&mut self) -> bool {
        injects(&mut self.machine.link_full, Choice::LinkFull, self.world)
    }

    /// Passes on a link's answer, noting the memory that it keeps.
    #[inline]
    fn answer(
        &mut self,
        sent: Result<Sent, LinkError>,
        to: Route,
        loan: Option<(Token, Span)>,
        read: bool,
    ) -> Sent {
        let sent = sent.unwrap_or_else(|error| {
            self.world.violated(Violation::stopped(
                self.machine.rank,
                Property::Integrity,
                None,
                error.cause.into(),
            ));
            Sent::Done
        });
        if let (Sent::Later, Some((token, span))) = (sent, loan) {
            self.memory(|memory| memory.lend(to.peer, token, span, read));
        }
        sent
    }

    /// The local end of a get or a put, and the link's key for it.
    fn registered(&mut self, span: Span, key: Key, needs: Rights) -> (Bytes, Key) {
        let linked = self.memory(|memory| {
            let address = memory.address(span)?;
            memory.registered(Remote { address, key }, span.len, needs)
        });
        (Bytes { span: Some(span), extent: self.read(span) }, linked.unwrap_or(key))
    }

    #[inline(always)]
    fn open(&mut self, operation: &Operation) {
        let (source, consumer) = (self.machine.rank, &*self.consumer);
        self.machine.memory.open(operation, |to| Identity { source, ordinal: consumer.next_ordinal(to) });
    }
}

impl<W: World, J: EventConsumer<W>> Sink for NodeSink<'_, W, J> {
    type Held = Extent;

    #[inline]
    fn send(
        &mut self,
        via: Distance,
        to: Route,
        header: &Header,
        span: Option<Span>,
        lend: Option<Token>,
    ) -> Sent {
        if self.full() {
            return Sent::Refused;
        }
        let lend = lend
            .filter(|_| !self.machine.late_completion || self.world.choose(Choice::LateCompletion, 2) == 1);
        let extent = span.map(|span| self.read(span)).unwrap_or_default();
        let sent = self.world.link(via).send(to, header, Bytes { span, extent }, lend);
        self.answer(sent, to, lend.zip(span), true)
    }

    fn get(&mut self, via: Distance, to: Route, into: Span, key: Key, from: Remote, token: Token) -> Sent {
        if self.full() {
            return Sent::Refused;
        }
        let (bytes, key) = self.registered(into, key, Rights::Write);
        let sent = self.world.link(via).get(to, bytes, key, from, token);
        self.answer(sent, to, Some((token, into)), false)
    }

    fn put(&mut self, via: Distance, to: Route, from: Span, key: Key, into: Remote, token: Token) -> Sent {
        if self.full() {
            return Sent::Refused;
        }
        let (bytes, key) = self.registered(from, key, Rights::Read);
        let sent = self.world.link(via).put(to, bytes, key, into, token);
        self.answer(sent, to, Some((token, from)), true)
    }

    fn register(&mut self, via: Distance, span: Span, rights: Rights) -> Option<Key> {
        if injects(&mut self.machine.failed_registration, Choice::Registration, self.world) {
            return None;
        }
        let key =
            self.world.link(via).register(Bytes { span: Some(span), extent: Extent::garbage(span.len) })?;
        self.memory(|memory| memory.register(span, key, rights))
    }

    fn deregister(&mut self, via: Distance, key: Key) {
        if let Some(key) = self.memory(|memory| memory.deregister(key)) {
            self.world.link(via).deregister(key);
        }
    }

    fn offer(&mut self, offer: Offer) {
        self.world.link(Distance::Remote).offer(offer);
    }

    fn withdraw(&mut self, id: u32) -> bool {
        self.world.link(Distance::Remote).withdraw(id)
    }

    fn address(&mut self, span: Span) -> u64 {
        self.memory(|memory| memory.address(span)).unwrap_or(0)
    }

    fn unmap(&mut self, area: Area) -> Range<u64> {
        self.machine.memory.unmap(area)
    }

    #[inline]
    fn place(&mut self, into: Span) {
        self.fill(into, self.payload);
    }

    #[inline]
    fn hold(&mut self, len: u64) -> Extent {
        self.world.copied(len);
        self.payload.part(0, len)
    }

    #[inline]
    fn unhold(&mut self, held: Extent, into: Option<Span>) {
        if let Some(into) = into {
            self.fill(into, held);
        }
    }

    fn allocate(&mut self, buffer: Buffer, len: u64) {
        self.memory(|memory| memory.allocate(buffer, len));
    }

    fn free(&mut self, buffer: Buffer) {
        self.memory(|memory| memory.free(buffer));
    }

    fn copy(&mut self, from: Span, into: Span) {
        let extent = self.read(from);
        self.fill(into, extent);
    }

    fn reduce(&mut self, _: Request, op: Reduction, from: Span, into: Span) {
        self.world.copied(into.len);
        self.memory(|memory| memory.reduce(op, from, into));
    }

    fn results(&mut self, request: Request) -> Vec<i64> {
        self.machine.memory.results(request, || self.world.source_values(request))
    }

    #[inline(always)]
    fn complete(&mut self, request: Request, _: &Status) -> Contents {
        let rank = self.machine.rank;
        self.memory(|memory| memory.complete(request, rank)).unwrap_or(Contents::Untouched)
    }

    #[inline]
    fn choose(&mut self, what: Choice, count: u32) -> u32 {
        self.world.choose(what, count)
    }

    #[inline(always)]
    fn event(&mut self, event: &Event<'_>) {
        if let Event::Called(call, site) = event {
            self.machine.site = *site;
            match call {
                Call::Start(operation) | Call::Block(operation) => self.open(operation),
                Call::SendRecv(send, recv) => {
                    self.open(&Operation::Recv(*recv));
                    self.open(&Operation::Send(*send));
                }
                Call::Collective(call) => self.machine.memory.open_collective(call, self.machine.rank),
                _ => {}
            }
        }
        self.world.event(event);
        self.consumer.observe(event, self.world);
    }

    #[inline]
    fn step(&mut self, step: Step) {
        self.world.step(step);
    }

    #[inline(always)]
    fn starts_send(&mut self, describe: impl FnOnce() -> rendez_protocols::SendStart) {
        self.world.starts_send(describe);
    }
}
