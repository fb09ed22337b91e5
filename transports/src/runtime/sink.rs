//! The one [`Sink`] on real bytes.

use super::buffers::{AtCompletion, Buffers};
use super::loopback::Loopback;
use super::pool::Block;
use super::watch;
use crate::{Device, Region};
use rendez_model::{Area, Contents, Event, Rank, Reduction, Request, Status};
use rendez_protocols::link::{Arrival, Header, Key, Link, LinkError, Offer, Remote, Route, Sent, Token};
use rendez_protocols::profile::Distance;
use rendez_protocols::{Buffer, Choice, Progress, Rights, Sink, Span};
use std::ops::Range;

/// The program's side of a rank: it owns the user's memory, and may watch what the engine does. Methods
/// that are left empty cost nothing.
pub(crate) trait Observer {
    /// Whether [`Runtime::unmapped`](super::Runtime::unmapped) will be called before this memory goes away.
    fn sees_unmapping(&self, memory: Region) -> bool;

    /// Whether a receive's buffer is lent before the receive is posted, and not only once it has matched.
    fn lends_when_posting(&self) -> bool {
        false
    }

    /// An event, on which it may lend the request's buffer.
    #[inline]
    fn event(&mut self, _event: &Event<'_>, _buffers: &mut Buffers) {}

    /// The engine is done with a request's buffer.
    #[inline(always)]
    fn complete(&mut self, _request: Request, _status: &Status, _buffers: &mut Buffers) -> Contents {
        Contents::Untouched
    }

    /// The value in each block that a collective has taken.
    fn results(&mut self, _request: Request) -> Vec<i64> {
        Vec::new()
    }

    /// Gives an area back to the system, and returns the addresses that it had.
    fn unmap(&mut self, _area: Area) -> Range<u64> {
        0..0
    }

    /// Makes the program's own choice.
    fn choose(&mut self, _count: u32) -> u32 {
        0
    }

    /// A link accepted a packet.
    #[inline]
    fn sent(&mut self, _to: Rank, _header: &Header) {}

    /// The engine is about to handle a packet.
    #[inline]
    fn handling(&mut self, _from: Rank, _header: &Header, _len: u64) {}

    /// The rank is idle, so whatever it has noted should be passed on.
    fn flush(&mut self) {}
}

/// What a rank has done on its links.
#[derive(Debug, Default)]
pub(super) struct Traffic {
    /// Grows whenever anything happens.
    pub moves: u64,
    /// Packets sent, by receiver.
    pub sent: Vec<u64>,
    pub handled: u64,
    /// Orders that links have accepted and not finished.
    pub unfinished: u64,
}

/// What the runtime must see to once the engine's step is over.
#[derive(Debug)]
pub(super) enum Deferred {
    Fail(LinkError),
    /// No registration of this memory may be used again.
    Forget(Range<u64>),
}

/// A rank's links and memory. The links come first, so that they stop before the memory is freed.
pub(super) struct LinkSink<L, R, O> {
    pub own: Loopback,
    pub local: Option<L>,
    pub remote: Option<R>,
    pub progress: Progress,
    /// The link of the packet being handled.
    pub reading: Distance,
    /// Whether each link's registrations are cached.
    pub caches: [bool; 3],
    pub traffic: Traffic,
    pub deferred: Vec<Deferred>,
    pub buffers: Buffers,
    pub observer: O,
}

const HAS_LINK: &str = "a job has a link for each of its distances";

/// Evaluates an expression on the link at a distance, compiled once for each link's type.
macro_rules! on_link {
    ($sink:expr, $via:expr, |$link:ident| $body:expr) => {
        match $via {
            Distance::Local => {
                let $link = $sink.local.as_mut().expect(HAS_LINK);
                $body
            }
            Distance::Remote => {
                let $link = $sink.remote.as_mut().expect(HAS_LINK);
                $body
            }
            Distance::Own => {
                let $link = &mut $sink.own;
                $body
            }
        }
    };
}

impl<L: Device, R: Device, O: Observer> LinkSink<L, R, O> {
    /// Polls a link as part of a turn of progress.
    #[inline(always)]
    pub fn poll(&mut self, via: Distance) -> Result<Option<Arrival>, LinkError> {
        let progress = &self.progress;
        let arrival = match via {
            // Turns follow the job's distances, and this rank may be alone on its host.
            Distance::Local if self.local.is_none() => None,
            _ => on_link!(self, via, |link| link.poll(|from, len| progress.wants(from, len)))?,
        };
        self.progress.polled(arrival.as_ref());
        if let Some(arrival) = &arrival {
            self.count(via, arrival);
        }
        Ok(arrival)
    }

    /// Lets a link move its queued work along, and takes no packet from it.
    pub fn pump(&mut self, via: Distance) -> Result<Option<Arrival>, LinkError> {
        let arrival = on_link!(self, via, |link| link.poll(|_, _| false))?;
        Ok(arrival.inspect(|arrival| self.count(via, arrival)))
    }

    #[inline(always)]
    fn count(&mut self, via: Distance, arrival: &Arrival) {
        self.traffic.moves += 1;
        match arrival {
            Arrival::Packet { from, header, len, .. } => {
                self.reading = via;
                self.traffic.handled += 1;
                self.observer.handling(*from, header, *len);
            }
            Arrival::Finished { .. } => self.traffic.unfinished = self.traffic.unfinished.saturating_sub(1),
        }
    }

    /// Passes on a link's answer. A failed order looks refused until the runtime hears of the failure.
    #[inline(always)]
    fn answer(&mut self, sent: Result<Sent, LinkError>) -> Sent {
        match sent {
            Ok(Sent::Refused) => Sent::Refused,
            Ok(sent) => {
                self.traffic.moves += 1;
                self.traffic.unfinished += u64::from(sent == Sent::Later);
                sent
            }
            Err(error) => self.fail(error),
        }
    }

    /// Gives a packet to a link.
    #[inline(always)]
    pub fn transmit(
        &mut self,
        via: Distance,
        to: Route,
        header: &Header,
        payload: Region,
        lend: Option<Token>,
    ) -> Sent {
        let sent = if let (Distance::Local, Some(link)) = (via, &mut self.local) {
            let sent = link.send(to, header, payload, lend);
            self.answer(sent)
        } else {
            self.send_elsewhere(via, to, Header { words: header.words, len: header.len }, payload, lend)
        };
        if sent != Sent::Refused {
            self.traffic.sent[to.peer.index()] += 1;
            self.observer.sent(to.peer, header);
        }
        sent
    }

    /// Out of line, so that a packet within the host goes from registers straight into the ring.
    #[inline(never)]
    fn send_elsewhere(
        &mut self,
        via: Distance,
        to: Route,
        header: Header,
        payload: Region,
        lend: Option<Token>,
    ) -> Sent {
        if via == Distance::Own {
            self.progress.use_own();
        }
        let sent = on_link!(self, via, |link| link.send(to, &header, payload, lend));
        self.answer(sent)
    }

    #[cold]
    fn fail(&mut self, error: LinkError) -> Sent {
        self.deferred.push(Deferred::Fail(error));
        Sent::Refused
    }

    #[inline(always)]
    fn read(&mut self, into: Region) {
        match (self.reading, &mut self.local) {
            (Distance::Local, Some(link)) => link.read(into),
            _ => self.read_elsewhere(into),
        }
    }

    /// Reduces the payload straight from the link within the host, if it is an operand that may be.
    #[inline(always)]
    fn reduce_on_arrival(&mut self, buffer: Buffer, into: Region) -> bool {
        match (buffer, self.reading, &mut self.local) {
            (Buffer::Collective(request) | Buffer::Scratch(request), Distance::Local, Some(link)) => {
                self.buffers.absorb(request, into, |look| link.show_payload(into.len(), look))
            }
            _ => false,
        }
    }

    #[cold]
    fn end_loan(&mut self, AtCompletion { unwatched, callback }: AtCompletion, size: Option<u64>) {
        self.deferred.extend(unwatched.into_iter().map(Deferred::Forget));
        callback.into_iter().for_each(|callback| callback(size));
    }

    #[cold]
    fn place_scattered(&mut self, into: Span) {
        let held = self.hold(into.len);
        self.unhold(held, Some(into));
    }

    #[inline(never)]
    fn read_elsewhere(&mut self, into: Region) {
        on_link!(self, self.reading, |link| link.read(into));
    }
}

impl<L: Device, R: Device, O: Observer> Sink for LinkSink<L, R, O> {
    type Held = Block;

    #[inline(always)]
    fn send(
        &mut self,
        via: Distance,
        to: Route,
        header: &Header,
        span: Option<Span>,
        lend: Option<Token>,
    ) -> Sent {
        let payload = if let Some(span) = span { self.buffers.source(span) } else { Region::EMPTY };
        self.transmit(via, to, header, payload, lend)
    }

    fn get(&mut self, via: Distance, to: Route, into: Span, key: Key, from: Remote, token: Token) -> Sent {
        let into = self.buffers.region(into);
        let sent = on_link!(self, via, |link| link.get(to, into, key, from, token));
        self.answer(sent)
    }

    fn put(&mut self, via: Distance, to: Route, from: Span, key: Key, into: Remote, token: Token) -> Sent {
        let from = self.buffers.region(from);
        let sent = on_link!(self, via, |link| link.put(to, from, key, into, token));
        self.answer(sent)
    }

    fn register(&mut self, via: Distance, span: Span, rights: Rights) -> Option<Key> {
        let memory = self.buffers.in_one_piece(span)?.limited_to(rights);
        let key = on_link!(self, via, |link| link.register(memory));
        if !self.caches[via as usize] {
            return key;
        }
        let is_known = self.observer.sees_unmapping(memory);
        match (key, self.buffers.borrower(span.buffer)) {
            (Some(key), Some(request))
                if !is_known && !self.buffers.watches.add(via, key, memory.addresses()) =>
            {
                self.buffers.at_completion(request).unwatched.push(memory.addresses());
            }
            // The cache may hold all the memory that can be locked, so it makes room for the next message.
            // That would not help a mapped file, which the kernel may refuse to pin at all.
            (None, _) if is_known || watch::is_anonymous(&memory.addresses()) => {
                self.deferred.push(Deferred::Forget(0..u64::MAX));
            }
            _ => {}
        }
        key
    }

    fn deregister(&mut self, via: Distance, key: Key) {
        on_link!(self, via, |link| link.deregister(key));
        self.buffers.watches.remove(via, key);
    }

    fn offer(&mut self, offer: Offer) {
        let link = self.remote.as_mut().expect(HAS_LINK);
        if self.observer.lends_when_posting() {
            link.offer_into(offer, self.buffers.lent_to(Request(offer.id)));
        } else {
            link.offer(offer);
        }
    }

    fn withdraw(&mut self, id: u32) -> bool {
        on_link!(self, Distance::Remote, |link| link.withdraw(id))
    }

    fn address(&mut self, memory: Span) -> u64 {
        self.buffers.in_one_piece(memory).map_or(0, |memory| memory.addresses().start)
    }

    fn unmap(&mut self, area: Area) -> Range<u64> {
        self.observer.unmap(area)
    }

    #[inline(always)]
    fn place(&mut self, into: Span) {
        match self.buffers.in_one_piece(into) {
            Some(memory) if memory.len() > 64 && self.reduce_on_arrival(into.buffer, memory) => {}
            Some(memory) => self.read(memory),
            None => self.place_scattered(into),
        }
    }

    #[inline]
    fn hold(&mut self, len: u64) -> Block {
        let block = self.buffers.pool.take(len as usize);
        self.read(block.region().part(0, len as usize));
        block
    }

    #[inline]
    fn unhold(&mut self, held: Block, into: Option<Span>) {
        match into.map(|span| (span, self.buffers.in_one_piece(span))) {
            Some((_, Some(into))) => {
                held.region().part(0, into.len()).with_bytes(|bytes| into.fill_from(bytes))
            }
            Some((span, None)) => self.buffers.scattered.scatter(&held, span),
            None => {}
        }
        self.buffers.pool.put(held);
    }

    #[inline(always)]
    fn allocate(&mut self, buffer: Buffer, len: u64) {
        self.buffers.allocate(buffer, len);
    }

    #[inline(always)]
    fn free(&mut self, buffer: Buffer) {
        self.buffers.free(buffer);
    }

    #[inline(always)]
    fn copy(&mut self, from: Span, into: Span) {
        self.buffers.copy(from, into);
    }

    #[inline(always)]
    fn reduce(&mut self, request: Request, op: Reduction, first: Span, second: Span) {
        self.buffers.reduce(request, op, first, second);
    }

    #[inline(always)]
    fn will_reduce(&mut self, request: Request, first: Span, second: Span) {
        self.buffers.will_reduce(request, first, second);
    }

    fn results(&mut self, request: Request) -> Vec<i64> {
        self.observer.results(request)
    }

    #[inline(always)]
    fn complete(&mut self, request: Request, status: &Status) -> Contents {
        if let Some(tasks) = self.buffers.take_back(request) {
            self.end_loan(tasks, status.message.map(|message| message.size));
        }
        self.observer.complete(request, status, &mut self.buffers)
    }

    #[inline]
    fn choose(&mut self, what: Choice, count: u32) -> u32 {
        if what == Choice::Program { self.observer.choose(count) } else { 0 }
    }

    #[inline]
    fn event(&mut self, event: &Event<'_>) {
        self.observer.event(event, &mut self.buffers);
    }
}
