//! What a rank's next steps depend on. A search reads it to see which of them commute.

use super::Engine;
use super::calls::Current;
use super::requests::Phase;
use crate::matching::Owner;
use crate::peer::transfer::Transfer;
use rendez_model::{Quorum, Rank, Source};

/// Which of the packets from different peers can have another effect if they are handled in another order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contest {
    /// None.
    None,
    /// Those that start messages: a wildcard is posted, or the policy reads the order of arrival.
    Messages,
    /// Any: a collective is under way, in which a packet from one peer can send another to the next.
    All,
}

impl<H> Engine<H> {
    /// Which packets contest each other until the next call. It leaves out cancels, and links that can be full or
    /// that match by themselves.
    pub fn contest(&self) -> Contest {
        if self.in_collective() {
            Contest::All
        } else if self.matcher.heeds_arrival_order() {
            Contest::Messages
        } else {
            Contest::None
        }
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
