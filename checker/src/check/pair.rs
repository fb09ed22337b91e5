//! Everything in flight between two ranks, in both directions.
//!
//! An ordinal here is counted from its sender's next one, so that it repeats when the program does.

use super::Action;
use crate::node::{Backlog, Extent, LinkModel};
use rendez_model::{Rank, monitor::Notice};
use rendez_protocols::link::{Header, Remote, Route, Token};
use rendez_protocols::profile::Distance;
use rendez_protocols::{Setup, Span};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A get or a put.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Rdma {
    Get { into: Span, from: Remote },
    Put { bytes: Extent, into: Remote },
}

/// An operation that a link has finished, with the bytes that a get brought.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Finished {
    pub token: Token,
    pub landing: Option<(Span, Extent)>,
}

/// All that a rank's step depends on, apart from the rank's own state and its choices.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Stimulus {
    Advance,
    Retry,
    Deferred,
    /// The first of the deferred steps that is a forced match.
    Forced,
    Packet {
        from: Rank,
        notices: Vec<Notice>,
        header: Header,
        payload: Extent,
        offer: Option<u32>,
    },
    Finished {
        peer: Rank,
        finished: Finished,
    },
    Serve {
        from: Rank,
        lane: u8,
        token: Token,
        rdma: Rdma,
    },
    Offload {
        from: Rank,
        lane: u8,
        header: Header,
    },
}

/// What a step does to one lane between its rank and a peer.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Order {
    /// The step assumed that the link accepts the packet, or that it does not.
    Send {
        header: Header,
        payload: Extent,
        lend: Option<Token>,
        accepted: bool,
    },
    Rdma(Token, Rdma),
    /// The peer's oldest get or put is over.
    Served(Finished),
    /// The peer's oldest packet that the link had not looked at took this offer.
    Offloaded(Option<u32>),
}

impl Order {
    pub fn extent_mut(&mut self) -> Option<&mut Extent> {
        match self {
            Order::Send { payload: extent, .. }
            | Order::Rdma(_, Rdma::Put { bytes: extent, .. })
            | Order::Served(Finished { landing: Some((_, extent)), .. }) => Some(extent),
            _ => None,
        }
    }
}

/// All that one step has for one peer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Batch {
    /// By how much the rank's next ordinal for the peer has risen.
    pub started: u32,
    pub notices: Vec<Notice>,
    pub orders: Vec<(u8, Order)>,
}

/// What is fixed about a pair.
#[derive(Clone, Debug)]
pub(super) struct Wire {
    /// The lower rank first.
    pub ends: [Rank; 2],
    via: Distance,
    descriptors: u32,
    offload: bool,
    model: Option<Arc<dyn LinkModel>>,
}

impl Wire {
    pub fn new(a: Rank, b: Rank, setup: &Setup, model: Option<Arc<dyn LinkModel>>) -> Self {
        let via = setup.distance(a, b);
        let link = setup.profile().link(via);
        let offload = link.offload && via == Distance::Remote;
        Wire { ends: [a.min(b), a.max(b)], via, descriptors: link.descriptors, offload, model }
    }

    /// Which of the ends a rank is.
    #[inline]
    pub fn end(&self, rank: Rank) -> usize {
        usize::from(rank != self.ends[0])
    }

    /// Whether the profile lets it refuse a packet.
    pub fn is_bounded(&self) -> bool {
        self.descriptors > 0
    }

    /// Whether it compares this packet with its offers.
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
    /// How many of the waiting notices must be heard before it.
    notices: u32,
    /// The offer that it took; `None` until a link that matches has looked at it.
    offer: Option<Option<u32>>,
}

/// A queue for each lane, kept as one list in the order of lanes.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Lanes<T>(Vec<(u8, T)>);

impl<T> Default for Lanes<T> {
    fn default() -> Self {
        Lanes(Vec::new())
    }
}

impl<T> Lanes<T> {
    fn push(&mut self, lane: u8, item: T) {
        self.0.insert(self.0.partition_point(|(other, _)| *other <= lane), (lane, item));
    }

    fn take(&mut self, lane: u8, index: usize) -> Option<T> {
        let at = self.0.partition_point(|(other, _)| *other < lane) + index;
        (self.0.get(at)?.0 == lane).then(|| self.0.remove(at).1)
    }

    fn busy(&self) -> impl Iterator<Item = u8> {
        self.0.chunk_by(|a, b| a.0 == b.0).map(|queue| queue[0].0)
    }

    fn on(&self, lane: u8) -> impl Iterator<Item = &T> {
        self.0.iter().filter(move |(other, _)| *other == lane).map(|(_, item)| item)
    }

    fn items_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().map(|(_, item)| item)
    }
}

/// What one end has sent or asked for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Side {
    notices: Vec<Notice>,
    packets: Lanes<Packet>,
    rdma: Lanes<(Token, Rdma)>,
    finished: Lanes<Finished>,
}

impl Side {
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
pub(super) fn announced(notices: &[Notice]) -> u32 {
    notices.iter().filter(|notice| matches!(notice, Notice::Started(_))).count() as u32
}

/// The traffic of one pair. A rank paired with itself uses only the first side.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Pair([Side; 2]);

impl Pair {
    /// The steps that this traffic offers, each with the rank that would take it.
    pub fn actions(&self, wire: &Wire) -> Vec<(Rank, Action)> {
        let mut actions = Vec::new();
        for (sender, side) in self.0.iter().enumerate() {
            let (from, to) = (wire.ends[sender], wire.ends[1 - sender]);
            for lane in side.packets.busy() {
                let headers = wire.model.as_deref().map(|model| (model, side.headers(lane)));
                let next = |index| {
                    let overtakes = |(model, headers): &(&dyn LinkModel, Vec<_>)| {
                        model.may_overtake(&wire.backlog(sender, lane, headers), index)
                    };
                    index == 0 || headers.as_ref().is_some_and(overtakes)
                };
                for (overtakes, packet) in (0..).zip(side.packets.on(lane)) {
                    if packet.offer.is_some() && next(overtakes as usize) {
                        actions.push((to, Action::Packet { from, lane, overtakes }));
                    }
                }
                if side.packets.on(lane).any(|packet| packet.offer.is_none()) {
                    actions.push((to, Action::Offload { from, lane }));
                }
            }
            actions.extend(side.rdma.busy().map(|lane| (to, Action::Serve { from, lane })));
            actions.extend(side.finished.busy().map(|lane| (from, Action::Finished { peer: to, lane })));
        }
        actions
    }

    /// Takes out what one of [`Pair::actions`] consumes. Its ordinals are counted as `rank` counts them.
    pub fn pop(&mut self, wire: &Wire, rank: Rank, action: Action) -> Option<Stimulus> {
        let peer = wire.ends[1 - wire.end(rank)];
        let theirs = &mut self.0[wire.end(peer)];
        let unheard = announced(&theirs.notices).wrapping_neg();
        let as_heard =
            |extent: &mut Extent| extent.rebase(|source, _| if source == peer { unheard } else { 0 });
        Some(match action {
            Action::Packet { from, lane, overtakes } => {
                let Packet { header, mut payload, notices, offer } =
                    theirs.packets.take(lane, overtakes as usize)?;
                theirs
                    .packets
                    .items_mut()
                    .for_each(|later| later.notices = later.notices.saturating_sub(notices));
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
                let mut finished = self.0[wire.end(rank)].finished.take(lane, 0)?;
                finished.landing.iter_mut().for_each(|(_, bytes)| as_heard(bytes));
                Stimulus::Finished { peer, finished }
            }
            Action::Advance | Action::Retry | Action::Deferred => return None,
        })
    }

    /// Adds what a step of `rank` did. False if the step guessed wrongly what the link would accept.
    pub fn push(&mut self, wire: &Wire, rank: Rank, batch: &Batch) -> bool {
        let (mine, theirs) = (wire.end(rank), wire.end(wire.ends[1 - wire.end(rank)]));
        for extent in self.0.iter_mut().flat_map(Side::extents_mut) {
            extent.rebase(|source, _| if source == rank { batch.started } else { 0 });
        }
        self.0[mine].notices.extend(&batch.notices);
        for &(lane, order) in &batch.orders {
            match order {
                Order::Send { header, payload, accepted, .. }
                    if accepted == self.refuses(wire, mine, lane, &header, payload.len) =>
                {
                    return false;
                }
                Order::Send { accepted: false, .. } => {}
                Order::Send { header, payload, lend, .. } => {
                    let side = &mut self.0[mine];
                    let offer = (!wire.matches(&header)).then_some(None);
                    side.packets
                        .push(lane, Packet { header, payload, notices: side.notices.len() as u32, offer });
                    lend.into_iter()
                        .for_each(|token| side.finished.push(lane, Finished { token, landing: None }));
                }
                Order::Rdma(token, rdma) => self.0[mine].rdma.push(lane, (token, rdma)),
                Order::Served(finished) => self.0[theirs].finished.push(lane, finished),
                Order::Offloaded(offer) => {
                    let mut packets = self.0[theirs].packets.0.iter_mut();
                    let unseen = packets.find(|(on, packet)| *on == lane && packet.offer.is_none());
                    unseen.expect("the link looked at a packet").1.offer = Some(offer);
                }
            }
        }
        true
    }

    fn refuses(&self, wire: &Wire, sender: usize, lane: u8, header: &Header, len: u64) -> bool {
        let side = &self.0[sender];
        let by_model = |model: &dyn LinkModel| {
            model.refuses(&wire.backlog(sender, lane, &side.headers(lane)), header, len)
        };
        (1..=side.packets.0.len()).contains(&(wire.descriptors as usize))
            || wire.model.as_deref().is_some_and(by_model)
    }

    /// Exchanges the two ends.
    pub fn turn_round(&mut self) {
        self.0.reverse();
    }

    /// The notices that the end `sender` has sent and the other has not heard.
    pub fn notices(&self, sender: usize) -> &[Notice] {
        &self.0[sender].notices
    }

    /// How much is queued from each end.
    pub fn lengths(&self) -> [u32; 2] {
        self.0.each_ref().map(|side| {
            side.notices.len().max(side.packets.0.len() + side.rdma.0.len() + side.finished.0.len()) as u32
        })
    }
}
