//! The contents of a *channel*: everything in flight between two ranks, in both directions and on every lane.
//!
//! A rank's step puts a [`PeerOutput`] into a channel, and takes a [`Stimulus`] out of one. Besides packets, gets and
//! puts, a channel carries *notices*, by which the sender's monitor tells the receiver's which sends it has started.
//!
//! A message is identified by its *ordinal*, its position among those from its sender to its receiver. Here ordinals are
//! counted back from the sender's next one, so that the state repeats when a looping program does.

use super::lossy_channel::{LinkStimulus, LossyChannel};
use crate::check::report::Action;
use crate::node::{Backlog, Extent, LinkModel};
use rendez_model::{LinkEvent, Rank, monitor::Notice};
use rendez_protocols::link::{Header, Remote, Route, Token};
use rendez_protocols::profile::{Distance, LinkProfile};
use rendez_protocols::{Setup, Span};
use serde::{Deserialize, Serialize};
use std::{collections::VecDeque, sync::Arc};

/// A get or a put.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Rdma {
    Get { into: Span, from: Remote },
    Put { bytes: Extent, into: Remote },
}

/// An operation that a link has finished, with the bytes that a get brought.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Finished {
    pub token: Token,
    pub landing: Option<(Span, Extent)>,
}

/// All that a rank's step depends on, apart from the rank's own state and its choices.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Stimulus {
    /// The current call returns, and the program makes the next.
    Advance,
    /// The engine tries again what a link refused.
    Retry,
    /// The engine takes a step that the profile leaves open: a match, or the buffering of a send.
    Deferred,
    /// As `Deferred`, but with no choice: the first match that is forced, because its receive names its sender.
    Forced,
    /// The end of a collective that is taken in one step, with the value of each block's source.
    Collective { request: rendez_model::Request, sources: Vec<i64> },
    /// The engine handles a packet, and its monitor hears the notices that were sent before it.
    Packet { from: Rank, notices: Vec<Notice>, header: Header, payload: Extent, offer: Option<u32> },
    /// The engine learns that a link has finished an operation.
    Finished { peer: Rank, finished: Finished },
    /// The link serves a peer's get or put.
    Serve { from: Rank, lane: u8, token: Token, rdma: Rdma },
    /// The link compares an arriving packet with the receives that were offered to it.
    Offload { from: Rank, lane: u8, header: Header },
    /// The rank's end of a lossy link takes a step, which changes only the channel.
    Link(LinkStimulus),
}

/// The steps that take nothing from a channel. Their stimuli are interned first, so each one's number is its index
/// here.
pub(crate) const LOCAL_STEPS: [(Action, Stimulus); 4] = [
    (Action::Advance, Stimulus::Advance),
    (Action::Retry, Stimulus::Retry),
    (Action::Deferred, Stimulus::Deferred),
    (Action::Deferred, Stimulus::Forced),
];
/// The number of [`Stimulus::Advance`].
pub(crate) const ADVANCE: u32 = 0;
/// The number of [`Stimulus::Forced`].
pub(crate) const FORCED: u32 = 3;

/// One operation of a step on one lane between its rank and a peer.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum LinkOp {
    /// The engine gave the link a packet. `accepted` is the answer that the step assumed the link would give.
    Send {
        header: Header,
        payload: Extent,
        lend: Option<Token>,
        accepted: bool,
    },
    Rdma(Token, Rdma),
    /// The link has served the peer's oldest get or put.
    Served(Finished),
    /// The link has compared the peer's oldest unexamined packet with its offers, and the packet took this one.
    Offloaded(Option<u32>),
}

impl LinkOp {
    pub fn extent_mut(&mut self) -> Option<&mut Extent> {
        match self {
            LinkOp::Send { payload: extent, .. }
            | LinkOp::Rdma(_, Rdma::Put { bytes: extent, .. })
            | LinkOp::Served(Finished { landing: Some((_, extent)), .. }) => Some(extent),
            _ => None,
        }
    }
}

/// All that one step puts into the channel to one peer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct PeerOutput {
    /// How many sends to the peer the step started, which is how far the next ordinal has risen.
    pub started: u32,
    pub notices: Vec<Notice>,
    pub link_ops: Vec<(u8, LinkOp)>,
}

/// What never changes about a channel: its two ranks, and the limits of the link between them.
#[derive(Clone, Debug)]
pub(crate) struct ChannelConfig {
    /// The lower rank first.
    pub ends: [Rank; 2],
    via: Distance,
    /// The link, if it has a limited number of receive descriptors.
    bounded: Option<Box<LinkProfile>>,
    /// The link, if it loses, duplicates or reorders.
    lossy: Option<Box<LinkProfile>>,
    link_faults_max: Option<u8>,
    offload: bool,
    model: Option<Arc<dyn LinkModel>>,
}

impl ChannelConfig {
    pub fn new(a: Rank, b: Rank, setup: &Setup, model: Option<Arc<dyn LinkModel>>) -> Self {
        let via = setup.distance(a, b);
        let link = setup.profile().link(via);
        let offload = link.offload && via == Distance::Remote;
        let bounded = (link.descriptors > 0).then(|| Box::new(*link));
        let lossy = link.is_lossy().then(|| Box::new(*link));
        ChannelConfig {
            ends: [a.min(b), a.max(b)],
            via,
            bounded,
            lossy,
            link_faults_max: setup.link_faults_max(),
            offload,
            model,
        }
    }

    /// The index of a rank in `ends`.
    #[inline]
    pub fn end(&self, rank: Rank) -> usize {
        usize::from(rank != self.ends[0])
    }

    /// Whether the profile lets the link refuse a packet for want of receive descriptors.
    pub fn is_bounded(&self) -> bool {
        self.bounded.is_some()
    }

    /// Whether the link can refuse a packet for any reason.
    pub fn may_refuse(&self) -> bool {
        self.is_bounded() || self.model.is_some()
    }

    /// Each end's index and rank. A rank's channel to itself has only the first.
    pub fn distinct_ends(&self) -> impl Iterator<Item = (usize, Rank)> + use<> {
        self.ends.into_iter().enumerate().take(1 + usize::from(self.ends[0] != self.ends[1]))
    }

    /// Whether the link does its own tag matching on this packet.
    pub fn matches(&self, header: &Header) -> bool {
        self.offload && header.label().is_some()
    }

    fn backlog<'b>(&self, sender: usize, lane: u8, packets: &'b [(Header, u64)]) -> Backlog<'b> {
        Backlog {
            via: self.via,
            from: self.ends[sender],
            to: Route { peer: self.ends[1 - sender], lane },
            packets,
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Packet {
    header: Header,
    payload: Extent,
    /// How many of the waiting notices were sent before this packet, and are delivered with it.
    notices: u32,
    /// The offer that the packet took, if any. The outer `None` means that a link that matches has yet to examine it.
    offer: Option<Option<u32>>,
}

/// A queue for each lane, kept as one list in the order of lanes.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Lanes<T>(VecDeque<(u8, T)>);

impl<T> Default for Lanes<T> {
    fn default() -> Self {
        Lanes(VecDeque::new())
    }
}

impl<T> Lanes<T> {
    fn push(&mut self, lane: u8, item: T) {
        self.0.insert(self.0.partition_point(|(other, _)| *other <= lane), (lane, item));
    }

    fn take(&mut self, lane: u8, index: usize) -> Option<T> {
        let at = self.0.partition_point(|(other, _)| *other < lane) + index;
        self.0.get(at).filter(|(other, _)| *other == lane)?;
        self.0.remove(at).map(|(_, item)| item)
    }

    fn busy(&self) -> impl Iterator<Item = u8> {
        let lane_at = |at| self.0.get(at).map(|(lane, _)| *lane);
        std::iter::successors(lane_at(0), move |lane| {
            lane_at(self.0.partition_point(|(other, _)| other <= lane))
        })
    }

    fn on(&self, lane: u8) -> impl Iterator<Item = &T> {
        self.0.iter().filter(move |(other, _)| *other == lane).map(|(_, item)| item)
    }

    fn items_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().map(|(_, item)| item)
    }
}

/// All that one end of a channel has sent or asked for, and that is still in flight.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Direction {
    notices: Vec<Notice>,
    packets: Lanes<Packet>,
    rdma: Lanes<(Token, Rdma)>,
    finished: Lanes<Finished>,
}

impl Direction {
    fn headers(&self, lane: u8) -> Vec<(Header, u64)> {
        self.packets.on(lane).map(|packet| (packet.header, packet.payload.len)).collect()
    }

    fn extents_mut(&mut self) -> impl Iterator<Item = &mut Extent> {
        let puts = self.rdma.items_mut().filter_map(|(_, rdma)| match rdma {
            Rdma::Put { bytes, .. } => Some(bytes),
            Rdma::Get { .. } => None,
        });
        let gets = self.finished.items_mut().filter_map(|finished| Some(&mut finished.landing.as_mut()?.1));
        self.packets.items_mut().map(|packet| &mut packet.payload).chain(puts).chain(gets)
    }
}

/// How many sends these notices announce.
pub(crate) fn announced(notices: &[Notice]) -> u32 {
    notices.iter().filter(|notice| matches!(notice, Notice::Started(_))).count() as u32
}

/// Everything in flight in one channel, by sending end. A rank's channel to itself uses only the first direction.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ChannelContents {
    sides: [Direction; 2],
    /// On a lossy link, what lies under the packets, from the first one on.
    lossy: Option<Box<LossyChannel>>,
}

impl ChannelContents {
    /// The steps that these contents make possible, each with the rank that would take it.
    pub fn actions(&self, config: &ChannelConfig) -> Vec<(Rank, Action)> {
        let mut actions = Vec::new();
        for (sender, side) in self.sides.iter().enumerate() {
            let (from, to) = (config.ends[sender], config.ends[1 - sender]);
            for lane in side.packets.busy() {
                let headers = config.model.as_deref().map(|model| (model, side.headers(lane)));
                let next = |index| {
                    let overtakes = |(model, headers): &(&dyn LinkModel, Vec<_>)| {
                        model.may_overtake(&config.backlog(sender, lane, headers), index)
                    };
                    index == 0 || headers.as_ref().is_some_and(overtakes)
                };
                let delivered = self.lossy.as_ref().map_or(usize::MAX, |lossy| {
                    side.packets.on(lane).count() - lossy.undelivered(sender, lane)
                });
                let candidates =
                    side.packets.on(lane).take(if headers.is_some() { delivered } else { delivered.min(1) });
                for (overtakes, packet) in (0..).zip(candidates) {
                    if packet.offer.is_some() && next(overtakes as usize) {
                        actions.push((to, Action::Packet { from, lane, overtakes }));
                    }
                }
                if config.offload && side.packets.on(lane).any(|packet| packet.offer.is_none()) {
                    actions.push((to, Action::Offload { from, lane }));
                }
            }
            actions.extend(side.rdma.busy().map(|lane| (to, Action::Serve { from, lane })));
            actions.extend(side.finished.busy().map(|lane| (from, Action::Finished { peer: to, lane })));
        }
        if let (Some(lossy), Some(link)) = (&self.lossy, &config.lossy) {
            for (end, steps) in lossy.steps(link).into_iter().enumerate() {
                let (rank, peer) = (config.ends[end], config.ends[1 - end]);
                actions.extend(steps.into_iter().map(|step| (rank, Action::Link { peer, step })));
            }
        }
        actions
    }

    /// What an action would do, if it is a step of a lossy link.
    pub fn link_event(&self, config: &ChannelConfig, rank: Rank, action: Action) -> Option<LinkEvent> {
        let Action::Link { step, .. } = action else { return None };
        self.lossy.as_ref()?.describe(config.lossy.as_ref()?, config.end(rank), step)
    }

    /// Removes what one of [`ChannelContents::actions`] consumes, and returns it with ordinals as `rank` counts them.
    pub fn pop(&mut self, config: &ChannelConfig, rank: Rank, action: Action) -> Option<Stimulus> {
        let peer = config.ends[1 - config.end(rank)];
        let theirs = &mut self.sides[config.end(peer)];
        let unheard = announced(&theirs.notices).wrapping_neg();
        let as_heard =
            |extent: &mut Extent| extent.rebase(|source, _| if source == peer { unheard } else { 0 });
        Some(match action {
            Action::Packet { from, lane, overtakes } => {
                let Packet { header, mut payload, notices, offer } =
                    theirs.packets.take(lane, overtakes as usize)?;
                if notices > 0 {
                    theirs
                        .packets
                        .items_mut()
                        .for_each(|later| later.notices = later.notices.saturating_sub(notices));
                }
                as_heard(&mut payload);
                let notices = theirs.notices.drain(..notices as usize).collect();
                Stimulus::Packet { from, notices, header, payload, offer: offer? }
            }
            Action::Offload { from, lane } => {
                let header = theirs.packets.on(lane).find(|packet| packet.offer.is_none())?.header;
                Stimulus::Offload { from, lane, header }
            }
            Action::Serve { from, lane } => {
                let (token, mut rdma) = theirs.rdma.take(lane, 0)?;
                if let Rdma::Put { bytes, .. } = &mut rdma {
                    as_heard(bytes);
                }
                Stimulus::Serve { from, lane, token, rdma }
            }
            Action::Finished { peer, lane } => {
                let mut finished = self.sides[config.end(rank)].finished.take(lane, 0)?;
                if let Some((_, bytes)) = &mut finished.landing {
                    as_heard(bytes);
                }
                Stimulus::Finished { peer, finished }
            }
            Action::Link { step, .. } => {
                Stimulus::Link(self.lossy.as_mut()?.take(config.lossy.as_ref()?, config.end(rank), step)?)
            }
            Action::Advance | Action::Retry | Action::Deferred | Action::Collective { .. } => return None,
        })
    }

    /// Adds the output of a step of `rank`. Returns false if the step assumed wrongly whether the link accepts a
    /// packet, in which case that branch is impossible here.
    pub fn push(&mut self, config: &ChannelConfig, rank: Rank, output: &PeerOutput) -> bool {
        let (mine, theirs) = (config.end(rank), config.end(config.ends[1 - config.end(rank)]));
        if output.started > 0 {
            for extent in self.extents_mut() {
                extent.rebase(|source, _| if source == rank { output.started } else { 0 });
            }
        }
        self.sides[mine].notices.extend(&output.notices);
        for &(lane, op) in &output.link_ops {
            match op {
                LinkOp::Send { header, payload, accepted, .. }
                    if accepted == self.refuses(config, mine, lane, &header, payload.len) =>
                {
                    return false;
                }
                LinkOp::Send { accepted: false, .. } => {}
                LinkOp::Send { header, payload, lend, .. } => {
                    let side = &mut self.sides[mine];
                    let offer = (!config.matches(&header)).then_some(None);
                    side.packets
                        .push(lane, Packet { header, payload, notices: side.notices.len() as u32, offer });
                    if let Some(token) = lend {
                        side.finished.push(lane, Finished { token, landing: None });
                    }
                    if let Some(link) = &config.lossy {
                        self.lossy
                            .get_or_insert_with(|| LossyChannel::new(link, config.link_faults_max).into())
                            .send(link, mine, lane);
                    }
                }
                LinkOp::Rdma(token, rdma) => self.sides[mine].rdma.push(lane, (token, rdma)),
                LinkOp::Served(finished) => self.sides[theirs].finished.push(lane, finished),
                LinkOp::Offloaded(offer) => {
                    let mut packets = self.sides[theirs].packets.0.iter_mut();
                    let unseen = packets.find(|(on, packet)| *on == lane && packet.offer.is_none());
                    unseen.expect("the link looked at a packet").1.offer = Some(offer);
                }
            }
        }
        true
    }

    fn refuses(&self, config: &ChannelConfig, sender: usize, lane: u8, header: &Header, len: u64) -> bool {
        let side = &self.sides[sender];
        let by_model = |model: &dyn LinkModel| {
            model.refuses(&config.backlog(sender, lane, &side.headers(lane)), header, len)
        };
        let is_full = |link: &LinkProfile| {
            let taken = side.packets.0.iter().map(|(_, packet)| link.descriptors_for(packet.payload.len));
            taken.sum::<u32>() >= link.descriptors
        };
        config.bounded.as_deref().is_some_and(is_full) || config.model.as_deref().is_some_and(by_model)
    }

    /// The lane, header and payload's length of each packet from the end `sender`.
    pub fn packets(&self, sender: usize) -> impl Iterator<Item = (u8, Header, u64)> {
        self.sides[sender].packets.0.iter().map(|(lane, packet)| (*lane, packet.header, packet.payload.len))
    }

    /// All the bytes in flight.
    pub fn extents_mut(&mut self) -> impl Iterator<Item = &mut Extent> {
        self.sides.iter_mut().flat_map(Direction::extents_mut)
    }

    /// Exchanges the two ends.
    pub fn swap_ends(&mut self) {
        self.sides.reverse();
    }

    /// The notices that the end `sender` has sent and the other has not heard.
    pub fn notices(&self, sender: usize) -> &[Notice] {
        &self.sides[sender].notices
    }

    /// How much is queued from each end.
    pub fn lengths(&self) -> [u32; 2] {
        [0, 1].map(|end| {
            let (side, datagrams) =
                (&self.sides[end], self.lossy.as_ref().map_or(0, |lossy| lossy.in_flight(end)));
            let operations = side.packets.0.len() + side.rdma.0.len() + side.finished.0.len();
            side.notices.len().max(operations).max(datagrams) as u32
        })
    }
}
