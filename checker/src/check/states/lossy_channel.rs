//! The part of a channel that lies under the engine's packets when its link loses, duplicates or reorders.
//!
//! The packets stay in the channel's lanes, as on any link. One can be handled only once the reliability layer has
//! delivered it.

use crate::node::LossyLink;
use rendez_model::{LinkEvent, LinkStep, Property, Reader, State, Writer};
use rendez_protocols::profile::LinkProfile;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::collections::VecDeque;

/// All that the rank at one end sees of a step of its link.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LinkStimulus {
    /// Whether the link had a packet to deliver, in either direction.
    pub has_undelivered: bool,
    /// How the reliability layer broke its contract, if the step is [`LinkStep::Fail`].
    pub fault: Option<(Property, String)>,
}

/// A link, which can be decoded only with its profile at hand. One that is never stored stays live, so that a
/// counterexample is repeated on layers that have kept all their state.
enum Link {
    Stored(Vec<u8>),
    Live(Box<LossyLink>),
}

impl Link {
    fn stored(&self) -> Vec<u8> {
        match self {
            Link::Stored(bytes) => bytes.clone(),
            Link::Live(link) => {
                let mut out = Writer::default();
                link.encode(&mut out);
                out.bytes().into()
            }
        }
    }

    fn live(&mut self, profile: &LinkProfile) -> &mut LossyLink {
        if let Link::Stored(bytes) = self {
            let mut link = Box::new(LossyLink::new(profile));
            link.decode(&mut Reader::new(bytes));
            *self = Link::Live(link);
        }
        let Link::Live(link) = self else { unreachable!("it has just been decoded") };
        // Only the simulator's clock follows single copies.
        link.transmissions.clear();
        link
    }

    fn inspect<T>(&self, profile: &LinkProfile, read: impl FnOnce(&LossyLink) -> T) -> T {
        match self {
            Link::Live(link) => read(link),
            Link::Stored(_) => read(self.clone().live(profile)),
        }
    }
}

impl Clone for Link {
    fn clone(&self) -> Link {
        Link::Stored(self.stored())
    }
}

impl Serialize for Link {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.stored().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Link {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Link, D::Error> {
        Vec::deserialize(deserializer).map(Link::Stored)
    }
}

/// A link with its reliability layers, and which of the channel's packets they have yet to deliver.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LossyChannel {
    link: Link,
    /// By sending end, the lane of each undelivered packet, oldest first.
    undelivered: [VecDeque<u8>; 2],
    /// By sending end, [`LossyLink::in_flight`].
    in_flight: [usize; 2],
}

impl std::fmt::Debug for LossyChannel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LossyChannel").field("undelivered", &self.undelivered).finish_non_exhaustive()
    }
}

impl LossyChannel {
    pub fn new(profile: &LinkProfile, faults_max: Option<u8>) -> LossyChannel {
        let link = Link::Live(Box::new(LossyLink::new(profile).with_faults_max(faults_max)));
        LossyChannel { link, undelivered: Default::default(), in_flight: [0; 2] }
    }

    /// How many of the newest packets from an end on a lane cannot be handled yet.
    pub fn undelivered(&self, sender: usize, lane: u8) -> usize {
        self.undelivered[sender].iter().filter(|&&other| other == lane).count()
    }

    /// How many different datagrams from an end may still arrive.
    pub fn in_flight(&self, sender: usize) -> usize {
        self.in_flight[sender]
    }

    pub fn steps(&self, profile: &LinkProfile) -> [Vec<LinkStep>; 2] {
        self.link.inspect(profile, |link| [0, 1].map(|end| link.steps(end)))
    }

    /// As [`LossyLink::describe`]; `None` if the step is not possible.
    pub fn describe(&self, profile: &LinkProfile, end: usize, step: LinkStep) -> Option<LinkEvent> {
        self.link.inspect(profile, |link| link.allows(end, step).then(|| link.describe(end, step))?)
    }

    pub fn send(&mut self, profile: &LinkProfile, sender: usize, lane: u8) {
        let link = self.link.live(profile);
        link.send(sender);
        self.undelivered[sender].push_back(lane);
        self.in_flight = [0, 1].map(|end| link.in_flight(end));
    }

    /// Takes a step at an end; `None` if it is not possible.
    pub fn take(&mut self, profile: &LinkProfile, end: usize, step: LinkStep) -> Option<LinkStimulus> {
        let link = Some(self.link.live(profile)).filter(|link| link.allows(end, step))?;
        let stimulus = LinkStimulus {
            has_undelivered: self.undelivered.iter().any(|lanes| !lanes.is_empty()),
            fault: link.fault(end).map(|fault| (fault.property, fault.message.clone())),
        };
        self.undelivered[1 - end].drain(..link.take(end, step));
        self.in_flight = [0, 1].map(|end| link.in_flight(end));
        Some(stimulus)
    }
}
