//! Everything in flight between ranks. A *channel* is a first-in first-out queue of one kind of [`Transit`] on one lane
//! between two ranks, and exists only once it has had traffic. Its *owner* is the rank at which things come out.

use super::clock::{LATEST, NEVER};
use super::heads::{Head, Heads};
use super::huge_pages;
use super::lossy::LossyLinks;
use super::pools::Pools;
use super::random::Randomness;
use super::slab::Slab;
use crate::node::{Backlog, LinkModel, Matcher};
use rendez_model::{InlineMap, Rank, prefetch};
use rendez_protocols::link::{Header, Remote, Route, Token};
use rendez_protocols::profile::{Distance, LinkProfile};
use smallvec::SmallVec;
use std::sync::Arc;

/// A run of bytes that a simulated link can move.
pub trait Carry: Copy {
    /// The bytes while they are in flight.
    type Load: Default;

    /// How many there are.
    fn size(self) -> u64;

    /// Copies them out.
    fn load(self) -> Self::Load;

    /// Fills the run from the start of a load that is at least as long.
    fn fill(self, load: &Self::Load);
}

/// What a channel carries, and so how its owner takes things out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum ChannelKind {
    /// Packets, for which the owner polls.
    Packet,
    /// Completions of the owner's own operations, for which it polls.
    Finished,
    /// Gets and puts, which the owner's link serves whether or not it is polled.
    Serve,
    /// Packets that the owner's link compares with its offers, polled or not. They then join the other packets.
    Offload,
    /// The owner's end of a lossy link, which works whether or not it is polled. It holds no entries: see `lossy`.
    Datagram,
}

impl ChannelKind {
    /// Whether nothing happens until the owner polls.
    #[inline]
    pub fn polled(self) -> bool {
        matches!(self, ChannelKind::Packet | ChannelKind::Finished)
    }
}

/// Names a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Address {
    /// The rank at whose end things come out.
    pub owner: Rank,
    /// The rank at the other end.
    pub peer: Rank,
    pub lane: u8,
    pub kind: ChannelKind,
    pub via: Distance,
}

/// What is carried by a [`Transit`].
#[repr(u8)]
pub(super) enum Content<B: Carry> {
    Packet { header: Header, load: B::Load, len: u64, offer: Option<u32>, sent_ns: u64 },
    Get { into: B, from: Remote, token: Token },
    Put { load: B::Load, len: u64, into: Remote, token: Token },
    Finished { token: Token, landing: Option<(B, B::Load)> },
}

/// One entry of a channel: a packet, a get, a put or a completion on its way. The content comes last, because a
/// packet leaves the end of that untouched.
#[repr(C)]
pub(super) struct Transit<B: Carry> {
    /// When it reaches the owner.
    pub due: u64,
    next: u32,
    pub content: Content<B>,
}

const NONE: u32 = u32::MAX;

/// A queue of [`Transit`]s, as a linked list in the network's slab.
pub(super) struct Channel {
    pub address: Address,
    head: u32,
    tail: u32,
    /// The arrival time of the newest entry. No later one arrives before it.
    last_due: u64,
    /// The channel of lane 0 between the same ranks. The three fields below are kept there, for the packets of all
    /// lanes.
    first_lane: u32,
    /// The receive descriptors that unhandled packets hold.
    unhandled: u32,
    /// Whether the sender waits to hear of room.
    stalled: bool,
    /// No packet is accepted before this.
    retry_at: u64,
}

/// One rank's part of the network.
#[derive(Default)]
pub(super) struct RankPorts {
    /// The channels that this rank's operations go into or complete in, by [`RankPorts::key`].
    routes: InlineMap<u64, u32, 8>,
    /// The polled channels of each link.
    pub heads: [Heads; 3],
    /// The heads that this turn of progress has declined, each as its arrival time and its channel.
    pub declined: Vec<(u64, u32)>,
    /// When each lane of each link has sent all that it was given, at `2 * lane + remote`.
    pub wires: SmallVec<[u64; 2]>,
    pub matcher: Option<Box<Matcher>>,
}

impl RankPorts {
    #[inline]
    fn key(to: Route, kind: ChannelKind) -> u64 {
        u64::from(to.peer.0) << 16 | u64::from(to.lane) << 8 | kind as u64
    }
}

/// A change that may give a rank something to do, for the scheduler to act on.
#[derive(Clone, Copy, Debug)]
pub(super) enum Wakeup {
    /// A channel that was empty now has an entry, which arrives at `due`.
    Filled { channel: u32, due: u64 },
    /// A link that refused this rank's packet may accept it.
    Room { rank: Rank, at: u64 },
}

/// All the channels of a job, and what is in them.
pub(super) struct Network<B: Carry> {
    pub links: [LinkProfile; 3],
    pub ports: Vec<RankPorts>,
    pub wakeups: Vec<Wakeup>,
    /// The payload of the packet that was last polled.
    pub polled: B::Load,
    /// How many entries have been posted in all.
    pub posted: u64,
    pub lossy: LossyLinks<B>,
    /// The shared memory behind the link within a host, in a timed run whose profile describes it.
    pub pools: Option<Box<Pools>>,
    channels: Vec<Channel>,
    transits: Slab<Transit<B>>,
    model: Option<Arc<dyn LinkModel>>,
    /// Whether [`RankPorts::heads`] are kept. A scheduler that ignores time keeps its own order.
    pub timed: bool,
}

impl<B: Carry> Network<B> {
    pub fn new(links: [LinkProfile; 3], ranks: u32, model: Option<Arc<dyn LinkModel>>, timed: bool) -> Self {
        let ports = huge_pages::table(ranks as usize, std::iter::repeat_with(RankPorts::default));
        let (wakeups, polled, lossy, channels, transits) = Default::default();
        Network {
            links,
            ports,
            wakeups,
            polled,
            posted: 0,
            lossy,
            pools: None,
            channels,
            transits,
            model,
            timed,
        }
    }

    /// The channel that `rank`'s operations on the route `to` go into or complete in. It is made if it is new.
    #[inline]
    pub fn channel(&mut self, rank: Rank, to: Route, kind: ChannelKind, via: Distance) -> u32 {
        match self.find(rank, to, kind) {
            Some(channel) => channel,
            None => self.open(rank, to, kind, via),
        }
    }

    /// The same, if there has been traffic.
    #[inline]
    pub fn find(&self, rank: Rank, to: Route, kind: ChannelKind) -> Option<u32> {
        self.ports.get(rank.index())?.routes.get(RankPorts::key(to, kind))
    }

    #[cold]
    fn open(&mut self, rank: Rank, to: Route, kind: ChannelKind, via: Distance) -> u32 {
        let (owner, peer) = if kind == ChannelKind::Finished { (rank, to.peer) } else { (to.peer, rank) };
        let address = Address { owner, peer, lane: to.lane, kind, via };
        let first_lane = (kind == ChannelKind::Packet && to.lane > 0)
            .then(|| self.channel(rank, Route { lane: 0, ..to }, kind, via));
        let channel = self.channels.len() as u32;
        huge_pages::push(
            &mut self.channels,
            Channel {
                address,
                head: NONE,
                tail: NONE,
                last_due: 0,
                first_lane: first_lane.unwrap_or(channel),
                unhandled: 0,
                stalled: false,
                retry_at: 0,
            },
        );
        self.ports[rank.index()].routes.entry(RankPorts::key(to, kind), channel);
        channel
    }

    #[inline]
    pub fn address(&self, channel: u32) -> Address {
        self.channels[channel as usize].address
    }

    /// A channel's oldest entry.
    #[inline]
    pub fn head(&self, channel: u32) -> Option<&Transit<B>> {
        self.transits.get(self.channels[channel as usize].head)
    }

    /// See [`prefetch`]. The rank's port should have been fetched already.
    #[inline]
    pub fn prefetch_heads(&self, rank: Rank) {
        self.ports[rank.index()].heads.iter().for_each(Heads::prefetch);
    }

    /// The same for the entries that each link is likely to deliver first, once the heads have been fetched.
    #[inline]
    pub fn prefetch_transits(&self, rank: Rank) {
        for heads in &self.ports[rank.index()].heads {
            heads.iter().take(3).for_each(|head| self.prefetch_head(head));
        }
    }

    /// Prefetches a channel and its oldest entry together. Otherwise the one would be missed after the other.
    #[inline]
    pub fn prefetch_head(&self, head: Head) {
        prefetch(&self.channels[head.channel as usize]);
        self.transits.prefetch(head.transit);
    }

    /// The peers and channels of a rank's first few routes.
    #[inline]
    pub fn near_routes(&self, rank: Rank) -> impl Iterator<Item = (Rank, u32)> {
        self.ports[rank.index()]
            .routes
            .inline_entries()
            .map(|(key, channel)| (Rank((key >> 16) as u32), channel))
    }

    /// Prefetches what a send on one of those routes touches first.
    #[inline]
    pub fn prefetch_route(&self, peer: Rank, channel: u32) {
        prefetch(&self.channels[channel as usize]);
        prefetch(&self.ports[peer.index()].heads);
    }

    /// The earliest arrival time of anything that `rank` must poll for.
    #[inline]
    pub fn next_due(&self, rank: Rank) -> u64 {
        self.ports[rank.index()].heads.iter().map(Heads::due).fold(NEVER, u64::min)
    }

    /// The same on one link.
    #[inline]
    pub fn due_on(&self, rank: Rank, via: Distance) -> u64 {
        self.ports[rank.index()].heads[via as usize].due()
    }

    /// Adds an entry to a channel. Its arrival is delayed if it would overtake another.
    #[inline(always)]
    pub fn post(&mut self, channel: u32, due: u64, content: Content<B>) {
        let state = &mut self.channels[channel as usize];
        let due = due.clamp(state.last_due, LATEST);
        state.last_due = due;
        self.posted += 1;
        let transit = self.transits.insert(Transit { content, due, next: NONE });
        let last = std::mem::replace(&mut state.tail, transit);
        if state.head == NONE {
            state.head = transit;
            self.queue(channel, due);
            self.wakeups.push(Wakeup::Filled { channel, due });
        } else {
            self.transits.get_mut(last).expect("a channel with a head has a tail").next = transit;
        }
    }

    /// Lists a polled channel among its owner's heads.
    #[inline]
    pub fn queue(&mut self, channel: u32, due: u64) {
        let Channel { address: Address { owner, kind, via, .. }, head, .. } = self.channels[channel as usize];
        if self.timed && kind.polled() {
            self.ports[owner.index()].heads[via as usize].push(Head { due, channel, transit: head });
        }
    }

    /// Removes the entry that is behind `overtakes` others. The channel must have been taken off its owner's heads.
    #[inline(always)]
    pub fn take(&mut self, channel: u32, overtakes: u32, now: u64) -> Transit<B> {
        let state = &mut self.channels[channel as usize];
        let (mut before, mut at) = (NONE, state.head);
        for _ in 0..overtakes {
            (before, at) = (at, self.transits[at].next);
        }
        let transit = self.transits.remove(at);
        match self.transits.get_mut(before) {
            Some(before) => before.next = transit.next,
            None => state.head = transit.next,
        }
        if transit.next == NONE {
            state.tail = before;
        }
        let Channel { address, first_lane, .. } = *state;
        if address.kind == ChannelKind::Packet
            && self.is_bounded(address.via)
            && let Content::Packet { len, .. } = transit.content
        {
            self.release(first_lane, self.links[address.via as usize].descriptors_for(len), now);
        }
        if let Some(due) = self.head(channel).map(|head| head.due) {
            self.queue(channel, due);
        }
        transit
    }

    /// Whether a link can refuse a packet.
    #[inline]
    pub fn is_bounded(&self, via: Distance) -> bool {
        self.links[via as usize].descriptors > 0 || self.model.is_some()
    }

    /// Takes a receive descriptor for a packet. Returns false if the link refuses the packet, as when the receiver
    /// has no descriptor free.
    #[inline(never)]
    pub fn admit(&mut self, channel: u32, header: &Header, len: u64, now: u64) -> bool {
        let refused =
            self.model.is_some() && self.ask(channel, |model, backlog| model.refuses(backlog, header, len));
        let first_lane = self.channels[channel as usize].first_lane;
        let state = &mut self.channels[first_lane as usize];
        let link = &self.links[state.address.via as usize];
        if refused || (link.descriptors > 0 && state.unhandled >= link.descriptors) {
            if !std::mem::replace(&mut state.stalled, true) {
                state.retry_at = now.saturating_add(link.retry_ns);
            }
            return false;
        }
        if now < state.retry_at {
            self.wakeups.push(Wakeup::Room { rank: state.address.peer, at: state.retry_at.min(LATEST) });
            return false;
        }
        state.unhandled += link.descriptors_for(len);
        true
    }

    /// Frees a packet's descriptors. A sender that was refused has been trying at intervals, and its first try from
    /// `now` on succeeds.
    fn release(&mut self, first_lane: u32, descriptors: u32, now: u64) {
        let state = &mut self.channels[first_lane as usize];
        state.unhandled -= descriptors;
        if !state.stalled {
            return;
        }
        let interval = self.links[state.address.via as usize].retry_ns.max(1);
        let tries = now.saturating_sub(state.retry_at).div_ceil(interval);
        state.retry_at = state.retry_at.saturating_add(tries.saturating_mul(interval));
        state.stalled = false;
        self.wakeups.push(Wakeup::Room { rank: state.address.peer, at: state.retry_at.min(LATEST) });
    }

    /// For each packet that a user's link model lets arrive next, how many others it would overtake. Empty without a
    /// model.
    #[inline(always)]
    pub fn overtakers(&self, channel: u32) -> Vec<u32> {
        if self.model.is_none() || self.address(channel).kind != ChannelKind::Packet {
            return Vec::new();
        }
        self.ask(channel, |model, backlog| {
            let allowed = |&index: &usize| index == 0 || model.may_overtake(backlog, index);
            (0..backlog.packets.len()).filter(allowed).map(|index| index as u32).collect()
        })
    }

    /// Draws one of the [overtakers](Network::overtakers), or gives 0.
    #[inline(always)]
    pub fn draw_overtaker(&self, channel: u32, random: &mut Randomness) -> u32 {
        match &self.overtakers(channel)[..] {
            several @ [_, _, ..] => several[random.schedule.below(several.len() as u64) as usize],
            _ => 0,
        }
    }

    #[cold]
    fn ask<T: Default>(&self, channel: u32, question: impl FnOnce(&dyn LinkModel, &Backlog<'_>) -> T) -> T {
        let transits = std::iter::successors(self.head(channel), |transit| self.transits.get(transit.next));
        let packets: Vec<_> = transits
            .filter_map(|transit| match transit.content {
                Content::Packet { header, len, .. } => Some((header, len)),
                _ => None,
            })
            .collect();
        let Address { owner, peer, lane, via, .. } = self.address(channel);
        let backlog = Backlog { via, from: peer, to: Route { peer: owner, lane }, packets: &packets };
        self.model.as_deref().map(|model| question(model, &backlog)).unwrap_or_default()
    }
}
