//! A sink that follows every byte, checks the engine's side of its contract, and logs each order.

use crate::link::{Header, Key, Offer, Remote, Route, Sent, Token};
use crate::profile::Distance;
use crate::{Buffer, Choice, Packet, Setup, Sink, Span, Step};
use rendez_model::monitor::{JobMonitor, ServiceSink};
use rendez_model::*;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Byte {
    identity: Option<Identity>,
    value: i64,
    offset: u64,
}

#[derive(Default)]
struct Memory {
    address: u64,
    len: u64,
    bytes: BTreeMap<u64, Byte>,
    is_send: bool,
    rewritable: bool,
    /// For a collective's buffer: its layout, and the member's place.
    collective: Option<(Arc<Collective>, u32)>,
}

pub struct Frame {
    pub header: Header,
    pub payload: Vec<Byte>,
    pub offer: Option<u32>,
}

/// An order that the link finishes later. It touches memory only then.
pub enum Later {
    /// The payload must not have changed.
    Lent(Span, Vec<Byte>),
    Get(Span, Key, Remote),
    Put(Span, Key, Remote),
}

#[derive(Default)]
pub struct Host {
    buffers: BTreeMap<Buffer, Memory>,
    /// The addresses under each key; empty once they are unmapped.
    pub registered: BTreeMap<u64, std::ops::Range<u64>>,
    pub offers: Vec<Offer>,
    /// Packets from other hosts that a matching link has taken in.
    pub taken_in: VecDeque<(Rank, Frame)>,
    pub later: Vec<(Rank, Token, Later)>,
    pub held_bytes: u64,
    refusals: u32,
    failures: u32,
}

/// Everything outside the engines. As a sink it serves `rank`.
pub struct World {
    pub setup: Arc<Setup>,
    pub rank: Rank,
    pub hosts: Vec<Host>,
    pub lanes: BTreeMap<(Rank, Rank, u8), VecDeque<Frame>>,
    pub incoming: Vec<Byte>,
    pub monitors: JobMonitor,
    pub violation: Option<Violation>,
    pub choose: Box<dyn FnMut(Choice, u32) -> u32>,
    pub log: Vec<String>,
    pub steps: BTreeSet<Step>,
    /// Whether calls get memory. A test of sizes that no memory could hold clears it.
    pub binds: bool,
    next_key: u64,
}

struct Unheard;
impl ServiceSink for Unheard {}

fn show(span: Span) -> String {
    let name = match span.buffer {
        Buffer::User(request) | Buffer::Collective(request) => format!("r{request}"),
        Buffer::Attached(id) => format!("attached{id}"),
        Buffer::Staged { peer, transfer } => format!("staged{peer}.{transfer}"),
        Buffer::Scratch(request) => format!("scratch{request}"),
    };
    format!("{name}[{}..{}]", span.offset, span.offset + span.len)
}

pub fn area_address(area: Area) -> u64 {
    (u64::from(area.0) + 100) << 20
}

impl World {
    pub fn new(setup: Arc<Setup>, tracking: monitor::Tracking) -> World {
        World {
            rank: Rank(0),
            hosts: (0..setup.ranks()).map(|_| Host::default()).collect(),
            lanes: BTreeMap::new(),
            incoming: Vec::new(),
            monitors: JobMonitor::new(setup.ranks(), tracking),
            violation: None,
            choose: Box::new(|_, _| 0),
            log: Vec::new(),
            steps: BTreeSet::new(),
            binds: true,
            next_key: 0,
            setup,
        }
    }

    pub fn say(&mut self, text: String) {
        self.log.push(format!("{}: {text}", self.rank));
    }

    pub fn host(&mut self) -> &mut Host {
        &mut self.hosts[self.rank.index()]
    }

    pub fn has_buffers(&self) -> bool {
        self.hosts.iter().any(|host| !host.buffers.is_empty() || host.held_bytes > 0)
    }

    fn memory(&mut self, rank: Rank, span: Span) -> &mut Memory {
        let memory = self.hosts[rank.index()].buffers.get_mut(&span.buffer).expect("the buffer is alive");
        assert!(span.len > 0 && span.offset + span.len <= memory.len, "{} is inside its buffer", show(span));
        memory
    }

    fn read(&mut self, rank: Rank, span: Span) -> Vec<Byte> {
        let memory = self.memory(rank, span);
        (span.offset..span.offset + span.len).map(|at| memory.bytes[&at]).collect()
    }

    fn write(&mut self, rank: Rank, span: Span, bytes: &[Byte]) {
        let memory = self.memory(rank, span);
        for (at, &byte) in (span.offset..).zip(&bytes[..span.len as usize]) {
            assert!(
                memory.bytes.insert(at, byte).is_none() || memory.rewritable,
                "each byte is written once"
            );
        }
    }

    fn assert_registered(&self, rank: Rank, key: Key, address: u64, len: u64) {
        let addresses = &self.hosts[rank.index()].registered[&key.0];
        assert!(addresses.start <= address && address + len <= addresses.end, "the key covers the memory");
    }

    fn resolve(&self, rank: Rank, remote: Remote, len: u64) -> Span {
        self.assert_registered(rank, remote.key, remote.address, len);
        let holds = |memory: &Memory| remote.address >> 20 == memory.address >> 20;
        let (&buffer, memory) =
            self.hosts[rank.index()].buffers.iter().find(|(_, m)| holds(m)).expect("mapped");
        Span { buffer, offset: remote.address - memory.address, len }
    }

    pub fn finish(&mut self, peer: Rank, later: Later) {
        let rank = self.rank;
        match later {
            Later::Lent(span, bytes) => assert_eq!(self.read(rank, span), bytes),
            Later::Get(local, key, remote) | Later::Put(local, key, remote) => {
                let (far, address) = (self.resolve(peer, remote, local.len), self.address(local));
                self.assert_registered(rank, key, address, local.len);
                let get = matches!(later, Later::Get(..));
                let bytes = if get { self.read(peer, far) } else { self.read(rank, local) };
                self.write(if get { rank } else { peer }, if get { local } else { far }, &bytes);
            }
        }
    }

    fn refuses(&mut self, via: Distance, to: Route) -> bool {
        assert_eq!(via, self.setup.distance(self.rank, to.peer));
        let refuses = self.host().refusals < self.setup.profile().faults.link_full
            && self.choose(Choice::LinkFull, 2) == 1;
        self.host().refusals += u32::from(refuses);
        refuses
    }

    fn direct(
        &mut self,
        via: Distance,
        to: Route,
        name: &str,
        span: Span,
        token: Token,
        order: Later,
    ) -> Sent {
        if self.refuses(via, to) {
            return Sent::Refused;
        }
        self.say(format!("{name} {} with {}", show(span), to.peer));
        if via == Distance::Remote {
            self.host().later.push((to.peer, token, order));
            return Sent::Later;
        }
        self.finish(to.peer, order);
        Sent::Done
    }

    fn bind(&mut self, operation: &Operation) {
        let fill = |identity, value, len| {
            (0..len).map(|offset| (offset, Byte { identity, value, offset })).collect()
        };
        let (area, memory) = match *operation {
            Operation::Send(SendCall { to, size, value, area, .. }) => {
                let monitor = &self.monitors.monitors[self.rank.index()];
                let identity = to.map(|to| Identity { source: self.rank, ordinal: monitor.next_ordinal(to) });
                (
                    area,
                    Memory {
                        len: size,
                        bytes: fill(identity, value, size),
                        is_send: true,
                        ..Memory::default()
                    },
                )
            }
            Operation::Recv(RecvCall { room, area, .. }) => (area, Memory { len: room, ..Memory::default() }),
            Operation::RecvClaimed { room, .. } => (None, Memory { len: room, ..Memory::default() }),
            Operation::Detach(_) => (None, Memory::default()),
        };
        let address = area.map_or(u64::from(operation.request().0 + 1) << 20, area_address);
        self.host().buffers.insert(Buffer::User(operation.request()), Memory { address, ..memory });
    }

    fn bind_collective(&mut self, call: &CollectiveCall) {
        let collective = &call.collective;
        let Some(place) = collective.members.place_of(self.rank) else { return };
        let block = |index| {
            let (value, range) = (call.input_value(index), collective.input(index));
            range.zip(0..).map(move |(at, offset)| (at, Byte { identity: None, value, offset }))
        };
        let memory = Memory {
            address: u64::from(call.request.0 + 1) << 20,
            len: collective.buffer_len(),
            bytes: collective.read(place).flat_map(block).collect(),
            rewritable: true,
            collective: Some((collective.clone(), place)),
            ..Memory::default()
        };
        self.host().buffers.insert(Buffer::Collective(call.request), memory);
    }
}

impl Sink for World {
    type Held = Vec<Byte>;

    fn send(
        &mut self,
        via: Distance,
        to: Route,
        header: &Header,
        payload: Option<Span>,
        lend: Option<Token>,
    ) -> Sent {
        if self.refuses(via, to) {
            return Sent::Refused;
        }
        let packet = Packet::decode(header).expect("an engine sends what engines understand");
        let lane = if to.lane > 0 { format!(" on lane {}", to.lane) } else { String::new() };
        let data =
            payload.map(|span| format!(" {}{}", show(span), if lend.is_some() { " lent" } else { "" }));
        self.say(format!("{}{} to {}{lane}", packet.name(), data.unwrap_or_default(), to.peer));
        let bytes = payload.map(|span| self.read(self.rank, span)).unwrap_or_default();
        let frame = Frame { header: *header, payload: bytes.clone(), offer: None };
        self.lanes.entry((self.rank, to.peer, to.lane)).or_default().push_back(frame);
        let Some(token) = lend else { return Sent::Done };
        self.host().later.push((
            to.peer,
            token,
            Later::Lent(payload.expect("only a payload is lent"), bytes),
        ));
        Sent::Later
    }

    fn get(&mut self, via: Distance, to: Route, into: Span, key: Key, from: Remote, token: Token) -> Sent {
        self.direct(via, to, "get", into, token, Later::Get(into, key, from))
    }

    fn put(&mut self, via: Distance, to: Route, from: Span, key: Key, into: Remote, token: Token) -> Sent {
        self.direct(via, to, "put", from, token, Later::Put(from, key, into))
    }

    fn register(&mut self, _: Distance, memory: Span, _: crate::Rights) -> Option<Key> {
        let may_fail = self.host().failures < self.setup.profile().faults.failed_registration;
        if may_fail && self.choose(Choice::Registration, 2) == 1 {
            self.host().failures += 1;
            return None;
        }
        self.next_key += 1;
        let (key, start) = (self.next_key, self.address(memory));
        self.say(format!("register {} as key {key}", show(memory)));
        self.host().registered.insert(key, start..start + memory.len);
        Some(Key(key))
    }

    fn deregister(&mut self, _: Distance, key: Key) {
        self.say(format!("deregister key {}", key.0));
        self.host().registered.remove(&key.0).expect("the key is registered");
    }

    fn offer(&mut self, offer: Offer) {
        self.say(format!("offer r{}", offer.id));
        self.host().offers.push(offer);
    }

    fn withdraw(&mut self, id: u32) -> bool {
        let position = self.host().offers.iter().position(|offer| offer.id == id);
        self.say(format!("withdraw r{id}{}", if position.is_some() { "" } else { ": too late" }));
        position.map(|position| self.host().offers.remove(position)).is_some()
    }

    fn address(&mut self, memory: Span) -> u64 {
        self.memory(self.rank, memory).address + memory.offset
    }

    fn unmap(&mut self, area: Area) -> std::ops::Range<u64> {
        let addresses = area_address(area)..area_address(Area(area.0 + 1));
        self.host().registered.values_mut().filter(|r| addresses.contains(&r.start)).for_each(|r| *r = 0..0);
        addresses
    }

    fn place(&mut self, into: Span) {
        self.say(format!("place {}", show(into)));
        self.write(self.rank, into, &self.incoming.clone());
    }

    fn hold(&mut self, len: u64) -> Vec<Byte> {
        assert!(len > 0 && len == self.incoming.len() as u64);
        self.say(format!("hold {len}"));
        self.host().held_bytes += len;
        self.incoming.clone()
    }

    fn unhold(&mut self, held: Vec<Byte>, into: Option<Span>) {
        self.say(format!("unhold {}", into.map_or("nothing".into(), show)));
        self.host().held_bytes -= held.len() as u64;
        into.into_iter().for_each(|into| self.write(self.rank, into, &held));
    }

    fn allocate(&mut self, buffer: Buffer, len: u64) {
        let number = match buffer {
            Buffer::Staged { peer, transfer } => 1000 * (peer.0 + 1) + transfer,
            Buffer::User(request) | Buffer::Collective(request) | Buffer::Scratch(request) => 500 + request.0,
            Buffer::Attached(id) => 700 + id,
        };
        let rewritable = matches!(buffer, Buffer::Scratch(_));
        let memory = Memory { address: u64::from(number) << 20, len, rewritable, ..Memory::default() };
        assert!(len > 0 && self.host().buffers.insert(buffer, memory).is_none());
    }

    fn free(&mut self, buffer: Buffer) {
        let gone = self.host().buffers.remove(&buffer).expect("the buffer is alive");
        assert!(self.host().registered.values().all(|addresses| addresses.start != gone.address));
    }

    fn copy(&mut self, from: Span, into: Span) {
        self.say(format!("copy {} to {}", show(from), show(into)));
        let bytes = self.read(self.rank, from);
        self.write(self.rank, into, &bytes);
    }

    fn reduce(&mut self, _: Request, op: Reduction, from: Span, into: Span) {
        self.say(format!("reduce {} into {}", show(from), show(into)));
        let pairs = self.read(self.rank, from).into_iter().zip(self.read(self.rank, into));
        let bytes: Vec<_> = pairs.map(|(a, b)| Byte { value: op.apply(a.value, b.value), ..a }).collect();
        self.write(self.rank, into, &bytes);
    }

    fn complete(&mut self, request: Request, _: &Status) -> Contents {
        if let Some(Memory { collective: Some((collective, place)), bytes, .. }) =
            self.host().buffers.remove(&Buffer::Collective(request))
        {
            return collective.contents(place, |range| {
                let first = *bytes.get(&range.start)?;
                range
                    .zip(0..)
                    .all(|(at, offset)| bytes.get(&at) == Some(&Byte { offset, ..first }))
                    .then_some(first.value)
            });
        }
        let memory = self.host().buffers.remove(&Buffer::User(request)).expect("a request completes once");
        let Some(&first) = memory.bytes.values().next().filter(|_| !memory.is_send) else {
            return Contents::Untouched;
        };
        match (0..)
            .zip(&memory.bytes)
            .find(|&(offset, (&at, &byte))| at != offset || byte != Byte { offset, ..first })
        {
            Some((offset, _)) => Contents::Damaged { offset },
            None => Contents::Intact {
                identity: first.identity,
                value: first.value,
                len: memory.bytes.len() as u64,
            },
        }
    }

    fn choose(&mut self, what: Choice, count: u32) -> u32 {
        assert!(count > 1);
        let chosen = (self.choose)(what, count);
        self.say(format!("choose {what:?}: {chosen} of {count}"));
        chosen
    }

    fn event(&mut self, event: &Event<'_>) {
        match event {
            Event::Called(..) if !self.binds => {}
            Event::Called(Call::Start(operation) | Call::Block(operation), _) => self.bind(operation),
            Event::Called(Call::Collective(call), _) => self.bind_collective(call),
            Event::Called(Call::SendRecv(send, recv), _) => {
                self.bind(&Operation::Send(*send));
                self.bind(&Operation::Recv(*recv));
            }
            Event::Arrived(message) => {
                self.say(format!("tag {} arrives from {}", message.tag, message.source))
            }
            Event::Revoked(message, nth) => {
                self.say(format!("message {nth} from {} is revoked", message.source))
            }
            Event::Matched(request, message) => {
                self.say(format!("r{request} matches rank {}", message.source))
            }
            Event::Completed(request, status, _) => self
                .say(format!("r{request} {}", if status.cancelled { "is cancelled" } else { "completes" })),
            Event::Returned(Reply::Done(done)) if !done.is_empty() => {
                let requests: Vec<_> = done.iter().map(|done| format!("r{}", done.request)).collect();
                self.say(format!("returns {}", requests.join(" ")))
            }
            Event::Returned(Reply::Found(Some(message))) => {
                self.say(format!("finds rank {}", message.source))
            }
            Event::Returned(Reply::NotYet) => self.say("finds nothing".into()),
            _ => {}
        }
        if let Err(violation) = self.monitors.observe(self.rank, event, &mut Unheard) {
            self.violation.get_or_insert(violation);
        }
    }

    fn step(&mut self, step: Step) {
        self.steps.insert(step);
    }
}
