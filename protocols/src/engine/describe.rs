//! What an engine tells a reader of its state. Nothing here changes what it does.

use super::send::{Early, SendRequest};
use super::{Engine, Peer};
use crate::matching::Owner;
use crate::peer::PlugInState;
use crate::profile::LinkProfile;
use rendez_model::finding::{EagerObstacle, HeldBack, Hindrance, LayerState, ProtocolTaken, SendProtocol};
use rendez_model::{Envelope, Pattern, Rank, Request};

/// A send as the transfer layer is given it, with what its link and flow control then allow.
#[derive(Clone, Debug)]
pub struct SendStart {
    /// The program's request, unless the send is a collective's or a buffered one.
    pub request: Option<Request>,
    to: Rank,
    size: u64,
    obstacle: Option<EagerObstacle>,
    eager_size_max: u64,
    is_acknowledged: bool,
    transfer_protocol: String,
}

impl SendStart {
    /// Why the send went as it did. `is_eager` is what the transfer layer reported, by [`Step::Eager`](crate::Step::Eager) or
    /// [`Step::Rendezvous`](crate::Step::Rendezvous), if it reported either.
    pub fn protocol(&self, is_eager: Option<bool>) -> SendProtocol {
        let taken = match (is_eager, self.obstacle.clone()) {
            (None, _) => ProtocolTaken::Own(self.transfer_protocol.clone()),
            (Some(true), None) => {
                ProtocolTaken::Eager { size_max: self.eager_size_max, is_acknowledged: self.is_acknowledged }
            }
            (Some(true), Some(obstacle)) => ProtocolTaken::EagerDespite(obstacle),
            (Some(false), Some(obstacle)) => ProtocolTaken::Rendezvous(obstacle),
            (Some(false), None) => ProtocolTaken::RendezvousByChoice(self.transfer_protocol.clone()),
        };
        SendProtocol { to: self.to, size: self.size, taken }
    }
}

impl<H> Engine<H> {
    fn link_of(&self, peer: &Peer<H>) -> &LinkProfile {
        self.setup.profile().link(peer.channel.via)
    }

    fn flow_state(&self, peer: &Peer<H>) -> LayerState {
        let flow = &peer.channel.flow;
        let (layer, text) = match &flow.plug_in {
            Some(plug_in) => (format!("flow control `{}`", plug_in.identity().name), plug_in.describe()),
            None => ("flow control".into(), flow.built_in.describe(self.link_of(peer))),
        };
        LayerState { peer: peer.channel.rank, layer, text }
    }

    /// It must be called before the send spends any credit.
    #[cold]
    pub(super) fn describe_send(
        &mut self,
        &SendRequest { owner, to, comm, data, early, .. }: &SendRequest,
    ) -> SendStart {
        let (peer, size) = (self.peer(to), data.len);
        let peer = &self.peers[peer];
        let link = self.link_of(peer);
        let size_max = link.eager_below().checked_sub(1);
        let obstacle = match self.early_for(to, comm, early) {
            Early::Never => Some(EagerObstacle::NeedsReceive),
            Early::IfReleased => Some(EagerObstacle::BufferingOpen),
            _ if size >= link.eager_below() => Some(EagerObstacle::TooLong(size_max)),
            _ if !peer.channel.flow.has_credit(link, size) => {
                Some(EagerObstacle::NoCredit(self.flow_state(peer)))
            }
            _ => None,
        };
        let plug_in = peer.transfer.plug_in.as_ref().map(|plug_in| plug_in.layer().identity().name);
        SendStart {
            request: if let Owner::Request(request) = owner { Some(request) } else { None },
            to,
            size,
            obstacle,
            eager_size_max: size_max.unwrap_or(0),
            is_acknowledged: plug_in.is_none() && early.waits_for_acknowledgement(owner, size, link),
            transfer_protocol: plug_in.unwrap_or("built-in").into(),
        }
    }

    /// The state of flow control and of any user's protocol, for each peer for which it is not the initial one.
    pub fn layer_states(&self) -> Vec<LayerState> {
        let built_in = self
            .peers
            .iter()
            .filter(|peer| peer.channel.flow.plug_in.is_none() && !peer.channel.flow.is_initial());
        let of_plug_in = |PlugInState { peer, kind, name, text }| LayerState {
            peer,
            layer: format!("{kind} `{name}`"),
            text,
        };
        let mut states: Vec<LayerState> = built_in
            .map(|peer| self.flow_state(peer))
            .chain(self.describe_plug_ins().into_iter().map(of_plug_in))
            .collect();
        states.sort_by_key(|state| state.peer);
        states
    }

    /// What waits to leave for each peer, and why.
    pub fn held_back(&self) -> Vec<HeldBack> {
        let of_peer = |peer: &Peer<H>| {
            let to = peer.channel.rank;
            let by = if self.refused.contains(&to) {
                // An injected fault refuses a packet however many slots are free.
                let is_injected = self.setup.profile().faults.link_full > 0;
                Hindrance::FullLink(if is_injected { 0 } else { self.link_of(peer).descriptors })
            } else {
                Hindrance::FlowControl(self.flow_state(peer))
            };
            HeldBack { to, count: peer.channel.outbox.len(), by }
        };
        let mut held: Vec<HeldBack> =
            self.peers.iter().filter(|peer| !peer.channel.outbox.is_empty()).map(of_peer).collect();
        held.sort_by_key(|held| held.to);
        held
    }

    /// The messages that wait for a receive, oldest first.
    pub fn unexpected_messages(&self) -> Vec<Envelope> {
        self.matcher.unexpected.iter().map(|(_, message)| message.envelope).collect()
    }

    /// The receives that wait for a message, oldest first.
    pub fn posted_receives(&self) -> Vec<Pattern> {
        self.matcher.posted.iter().map(|(_, receive)| receive.pattern).collect()
    }
}
