//! What a rank's next steps depend on. A search reads it to see which of them commute.

use super::Engine;
use super::calls::Current;
use super::requests::Phase;
use crate::matching::Owner;
use rendez_model::{Quorum, Rank, Source};

/// Which packets from different peers are dependent: handling them in another order can have another effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DependentPackets {
    /// Any two commute.
    None,
    /// Those that start messages, because a wildcard is posted, or the policy reads the order of arrival.
    Envelopes,
    /// All of them, because a collective is under way, in which a packet from one peer can cause a send to another.
    All,
}

impl<H> Engine<H> {
    /// Which packets are dependent until the next call. The answer does not cover cancels, or links that can be
    /// full or that match by themselves.
    pub fn dependent_packets(&self) -> DependentPackets {
        if self.in_collective() {
            DependentPackets::All
        } else if self.matcher.heeds_arrival_order() {
            DependentPackets::Envelopes
        } else {
            DependentPackets::None
        }
    }

    /// Whether the current call is a probe that has found a message, which must still be there when it returns.
    pub fn has_probed_message(&self) -> bool {
        matches!(self.current, Current::Probing { found: true, .. })
    }

    /// Some peers, each of which must be heard from before the current call can return, unless the driver takes
    /// one of the [`inputs`](Engine::inputs) or [retries](Engine::retry). A peer may come more than once.
    pub fn needed_peers(&self) -> Vec<Rank> {
        let named = |from| if let Source::Rank(rank) = from { Some(rank) } else { None };
        match self.current {
            Current::Probing { probe, .. } if !self.ready() => {
                named(probe.pattern.from).into_iter().collect()
            }
            Current::Waiting { quorum: Quorum::All, blocking: true } => {
                let peer_of = |&request| match self.requests.phase(request) {
                    Phase::Sending(to, _) => Some(to),
                    Phase::Posted(handle) => named(self.matcher.posted.get(handle).pattern.from),
                    Phase::Active => {
                        let owner = Owner::Request(request);
                        let sender = self.peers.iter().find(|peer| peer.transfer.is_receiving_for(owner));
                        sender.map(|peer| peer.channel.rank)
                    }
                    _ => None,
                };
                self.requests.watched().iter().filter_map(peer_of).collect()
            }
            _ => Vec::new(),
        }
    }
}
