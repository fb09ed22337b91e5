//! The simulated link: what each send, get, put and registration costs in virtual time, and when it arrives.

use super::clock::{Activity, Clock, bytes_ns};
use super::heads::Head;
use super::network::{Address, Carry, ChannelKind, Content, Network, Transit};
use super::random::Randomness;
use crate::node::{Bytes, Extent, Matcher};
use rendez_model::{MESSAGE_BYTES_MAX, Rank};
use rendez_protocols::link::{
    Abilities, Arrival, Header, Key, Link, LinkError, Offer, Remote, Route, Sent, Token,
};
use rendez_protocols::profile::{Distance, LinkProfile};

pub(super) const PAGE_BYTES: u64 = 4096;

impl Carry for Bytes {
    type Load = Extent;

    #[inline]
    fn size(self) -> u64 {
        self.extent.len
    }

    #[inline]
    fn load(self) -> Extent {
        self.extent
    }

    /// Symbolic memory belongs to its node, which is handed the load and fills it.
    fn fill(self, _: &Extent) {}
}

#[cold]
fn no_such(peer: Rank) -> LinkError {
    LinkError { peer: Some(peer), cause: format!("there is no rank {peer}") }
}

/// One rank's end of one link, borrowed for one operation.
pub(super) struct LinkEnd<'a, B: Carry> {
    pub network: &'a mut Network<B>,
    pub rank: Rank,
    pub via: Distance,
    pub clock: &'a mut Clock,
    pub random: &'a mut Randomness,
}

impl<B: Carry> LinkEnd<'_, B> {
    #[inline]
    fn costs(&self) -> &LinkProfile {
        &self.network.links[self.via as usize]
    }

    #[inline(always)]
    fn charge(&mut self, activity: Activity, ns: u64) {
        self.clock.charge(activity, ns, self.random);
    }

    #[inline(always)]
    fn channel(&mut self, to: Route, kind: ChannelKind) -> Result<u32, LinkError> {
        if to.peer.index() >= self.network.ports.len() {
            return Err(no_such(to.peer));
        }
        Ok(self.network.channel(self.rank, to, kind, self.via))
    }

    /// Occupies a lane's wire for so long, after whatever it already has. Returns when the wire is free.
    #[inline(always)]
    fn transmit(&mut self, lane: u8, ns: u64) -> u64 {
        if self.via == Distance::Own {
            return self.clock.now.saturating_add(self.random.stretch(ns));
        }
        let wires = &mut self.network.ports[self.rank.index()].wires;
        let wire = 2 * usize::from(lane) + usize::from(self.via == Distance::Remote);
        if wires.len() <= wire {
            wires.resize(wire + 1, 0);
        }
        wires[wire] = wires[wire].max(self.clock.now).saturating_add(self.random.stretch(ns));
        wires[wire]
    }

    #[inline(always)]
    fn cross(&mut self, left: u64) -> u64 {
        left.saturating_add(self.random.stretch(self.costs().latency_ns))
    }

    /// Pays for writing a packet into the ring to a peer, if this is the link within a host.
    #[cold]
    fn write_ring(&mut self, to: Rank) {
        if let (Some(pools), Distance::Local) = (&mut self.network.pools, self.via) {
            self.clock.use_ring(pools.write(self.rank, to, self.clock.now), self.random);
        }
    }

    /// The same for reading one from a peer.
    #[cold]
    pub fn read_ring(&mut self, from: Rank) {
        if let (Some(pools), Distance::Local) = (&mut self.network.pools, self.via) {
            self.clock.use_ring(pools.read(from, self.rank), self.random);
        }
    }

    /// Starts a get or a put. Within a host the processor moves the bytes itself, there and then.
    fn reach(&mut self, to: Route, len: u64, content: Content<B>) -> Result<Sent, LinkError> {
        let channel = self.channel(to, ChannelKind::Serve)?;
        let moving = bytes_ns(len, self.costs().rdma_byte_ps);
        self.charge(Activity::Calls, self.costs().rdma_ns);
        let due = if self.via == Distance::Remote {
            let left = self.transmit(to.lane, moving);
            self.cross(left)
        } else {
            self.charge(Activity::Copying, moving);
            self.clock.now
        };
        self.network.post(channel, due, content);
        Ok(Sent::Later)
    }

    /// The first channel whose head is due and `wanted`. Channels that are declined stay hidden until
    /// [`LinkEnd::reconsider`].
    #[inline(always)]
    pub fn select(&mut self, wanted: impl Fn(Rank, u64) -> bool) -> Option<u32> {
        loop {
            let heads = &mut self.network.ports[self.rank.index()].heads[self.via as usize];
            let head @ Head { due, channel, .. } = heads.first().filter(|head| head.due <= self.clock.now)?;
            heads.remove_first();
            self.network.prefetch_head(head);
            match self.network.head(channel)?.content {
                Content::Packet { len, .. }
                    if !(wanted(self.network.address(channel).peer, len)
                        && self.network.is_in_turn(channel)) =>
                {
                    self.network.ports[self.rank.index()].declined.push((due, channel));
                }
                _ => return Some(channel),
            }
        }
    }

    /// Lets polls see the packets that earlier ones declined.
    #[inline]
    pub fn reconsider(&mut self) {
        while let Some((due, channel)) = self.network.ports[self.rank.index()].declined.pop() {
            self.network.queue(channel, due);
        }
    }
}

/// What a poll took from a channel.
pub(super) struct Polled<B: Carry> {
    pub arrival: Arrival,
    /// A packet's payload, or what a get has read.
    pub load: B::Load,
    /// Where a get's bytes go.
    pub into: Option<B>,
    pub sent_ns: u64,
    pub due: u64,
}

/// Work that a rank's link does without being polled: serving a get or a put, or matching a packet.
pub(super) struct LinkWork<B: Carry> {
    channel: u32,
    transit: Transit<B>,
}

impl<B: Carry> LinkWork<B> {
    /// The place and length of the rank's memory that it uses, and for a put the bytes to write there.
    pub fn access(&self) -> Option<(Remote, u64, Option<&B::Load>)> {
        match &self.transit.content {
            Content::Get { into, from, .. } => Some((*from, into.size(), None)),
            Content::Put { load, len, into, .. } => Some((*into, *len, Some(load))),
            _ => None,
        }
    }
}

impl<B: Carry> Network<B> {
    /// Takes a packet or a completion from a polled channel.
    #[inline(always)]
    pub fn receive(&mut self, channel: u32, overtakes: u32, now: u64) -> Polled<B> {
        let Address { owner, peer, via, .. } = self.address(channel);
        let Transit { content, due, .. } = self.take(channel, overtakes, now);
        match content {
            Content::Packet { header, load, len, offer, sent_ns } => {
                if self.links[via as usize].offload {
                    self.matcher(owner).polled(&header, offer);
                }
                Polled {
                    arrival: Arrival::Packet { from: peer, header, len, offer },
                    load,
                    into: None,
                    sent_ns,
                    due,
                }
            }
            Content::Finished { token, landing } => {
                let (into, load) = landing.map(|(into, load)| (Some(into), load)).unwrap_or_default();
                Polled { arrival: Arrival::Finished { peer, token }, load, into, sent_ns: due, due }
            }
            Content::Get { .. } | Content::Put { .. } => {
                unreachable!("gets and puts travel in unpolled channels")
            }
        }
    }

    /// Whether the head of a polled channel may be taken now. A link that matches reports in the order of its matches.
    #[inline]
    pub fn is_in_turn(&self, channel: u32) -> bool {
        let Address { owner, via, .. } = self.address(channel);
        !self.links[via as usize].offload
            || match (self.head(channel).map(|transit| &transit.content), &self.ports[owner.index()].matcher)
            {
                (Some(Content::Packet { header, offer, .. }), Some(matcher)) => {
                    header.label().is_none() || *offer == matcher.next_taken()
                }
                _ => true,
            }
    }

    /// What [`Network::receive`] would return from the head of this channel.
    #[inline(always)]
    pub fn preview(&self, channel: u32) -> Arrival {
        let peer = self.address(channel).peer;
        match self.head(channel).map(|transit| &transit.content) {
            Some(&Content::Packet { header, len, offer, .. }) => {
                Arrival::Packet { from: peer, header, len, offer }
            }
            Some(&Content::Finished { token, .. }) => Arrival::Finished { peer, token },
            _ => unreachable!("a poll selects a polled channel that has a parcel"),
        }
    }

    /// Takes the work at the head of an unpolled channel.
    pub fn link_work(&mut self, channel: u32) -> LinkWork<B> {
        LinkWork { channel, transit: self.take(channel, 0, 0) }
    }

    /// Sends on the result of a link's work. `read` is the bytes that a get has read.
    pub fn finish_link_work(&mut self, link_work: LinkWork<B>, read: B::Load, random: &mut Randomness) {
        let LinkWork { channel, transit: Transit { content, due, .. } } = link_work;
        let Address { owner, peer, lane, via, .. } = self.address(channel);
        let (kind, content) = match content {
            Content::Packet { header, load, len, sent_ns, .. } => {
                let offer = self.matcher(owner).arrive(peer, &header);
                (ChannelKind::Packet, Content::Packet { header, load, len, offer, sent_ns })
            }
            Content::Get { into, token, .. } => {
                (ChannelKind::Finished, Content::Finished { token, landing: Some((into, read)) })
            }
            Content::Put { token, .. } => (ChannelKind::Finished, Content::Finished { token, landing: None }),
            Content::Finished { .. } => unreachable!("completions travel in polled channels"),
        };
        let crosses = kind == ChannelKind::Finished && via == Distance::Remote;
        let back = if crosses { random.stretch(self.links[via as usize].latency_ns) } else { 0 };
        let onward = self.channel(peer, Route { peer: owner, lane }, kind, via);
        self.post(onward, due.saturating_add(back), content);
        let unlabelled = |next: &Transit<B>| matches!(next.content, Content::Packet { header, .. } if header.label().is_none());
        while self.head(channel).is_some_and(unlabelled) {
            let Transit { content, due, .. } = self.take(channel, 0, 0);
            self.post(onward, due, content);
        }
    }

    fn matcher(&mut self, rank: Rank) -> &mut Matcher {
        self.ports[rank.index()].matcher.get_or_insert_default()
    }
}

impl<B: Carry> Link<B> for LinkEnd<'_, B> {
    fn abilities(&self) -> Abilities {
        Abilities {
            send_bytes_max: MESSAGE_BYTES_MAX,
            rdma_bytes_max: MESSAGE_BYTES_MAX,
            in_place: true,
            get: true,
            put: true,
            pins: self.costs().pins(),
            matches: self.costs().offload,
        }
    }

    #[inline]
    fn send(
        &mut self,
        to: Route,
        header: &Header,
        payload: B,
        lend: Option<Token>,
    ) -> Result<Sent, LinkError> {
        let (mut channel, len) = (self.channel(to, ChannelKind::Packet)?, payload.size());
        if self.network.is_bounded(self.via) {
            let admitted =
                !self.random.choices.refuses() && self.network.admit(channel, header, len, self.clock.now);
            self.random.choices.note((!admitted).into());
            if !admitted {
                return Ok(Sent::Refused);
            }
        }
        if self.network.pools.is_some() {
            self.write_ring(to.peer);
        }
        let &LinkProfile { overhead_ns, copy_byte_ps, wire_byte_ps, offload, .. } = self.costs();
        self.charge(Activity::Calls, overhead_ns);
        if lend.is_none() {
            self.charge(Activity::Copying, bytes_ns(len, copy_byte_ps));
        }
        if offload {
            // A packet with no label has nothing to wait for but those ahead of it.
            let offloading = self.channel(to, ChannelKind::Offload)?;
            if header.label().is_some() || self.network.head(offloading).is_some() {
                channel = offloading;
            }
        }
        let left = self.transmit(to.lane, bytes_ns(len, wire_byte_ps));
        let (due, sent_ns) = (self.cross(left), self.clock.now);
        let packet = Content::Packet { header: *header, load: payload.load(), len, offer: None, sent_ns };
        if self.costs().is_lossy() {
            self.network.send_lossy(channel, packet, sent_ns, self.random);
        } else {
            self.network.post(channel, due, packet);
        }
        let Some(token) = lend else { return Ok(Sent::Done) };
        let channel = self.channel(to, ChannelKind::Finished)?;
        self.network.post(channel, left, Content::Finished { token, landing: None });
        Ok(Sent::Later)
    }

    fn poll(&mut self, wanted: impl Fn(Rank, u64) -> bool) -> Result<Option<Arrival>, LinkError> {
        let channel = self.select(wanted);
        self.reconsider();
        Ok(channel.map(|channel| {
            let polled = self.network.receive(channel, 0, self.clock.now);
            match polled.into {
                Some(into) => into.fill(&polled.load),
                None => self.network.polled = polled.load,
            }
            polled.arrival
        }))
    }

    fn read(&mut self, into: B) {
        into.fill(&self.network.polled);
    }

    fn register(&mut self, memory: B) -> Option<Key> {
        let pages = memory.size().div_ceil(PAGE_BYTES).saturating_mul(self.costs().register_page_ns);
        self.charge(Activity::Registration, pages.saturating_add(self.costs().register_ns));
        // Whoever owns the memory keeps track of what is registered.
        Some(Key(0))
    }

    fn get(&mut self, to: Route, into: B, _: Key, from: Remote, token: Token) -> Result<Sent, LinkError> {
        self.reach(to, into.size(), Content::Get { into, from, token })
    }

    fn put(&mut self, to: Route, from: B, _: Key, into: Remote, token: Token) -> Result<Sent, LinkError> {
        self.reach(to, from.size(), Content::Put { load: from.load(), len: from.size(), into, token })
    }

    fn offer(&mut self, offer: Offer) {
        self.network.matcher(self.rank).offer(offer);
    }

    fn withdraw(&mut self, id: u32) -> bool {
        self.network.matcher(self.rank).withdraw(id)
    }
}
