//! The engine's stored form: logical order, and nothing that no decision reads.

use super::Engine;
use super::peer::Peer;
use super::requests::Phase;
use crate::matching::Owner;
use rendez_model::{Rank, Reader, State, Writer};
use serde::{Serialize, de::DeserializeOwned};
use smallvec::SmallVec;
use std::collections::VecDeque;

impl<H> Peer<H> {
    fn has_rare_parts(&self) -> bool {
        self.flow != Default::default()
            || self.sequence != Default::default()
            || !self.parked.is_empty()
            || self.early.iter().any(|rail| !rail.is_empty())
    }

    /// Whether it differs from a peer that was never heard of.
    fn is_active(&self) -> bool {
        !self.sends.is_empty() || !self.receives.is_empty() || self.has_rare_parts()
    }

    fn reset(&mut self) {
        (self.flow, self.sequence) = Default::default();
        self.sends.clear();
        self.receives.clear();
        self.parked.clear();
        self.early.clear();
    }
}

impl<H: Serialize + DeserializeOwned> State for Peer<H> {
    fn encode(&self, out: &mut Writer) {
        self.sends.encode(out);
        self.receives.encode(out);
        let early = if self.early.iter().all(VecDeque::is_empty) { &[] } else { &self.early[..] };
        out.put(&self.has_rare_parts().then_some((self.flow, self.sequence, &self.parked, early)));
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        self.sends.decode(from);
        self.receives.decode(from);
        if let Some(parts) = from.get() {
            (self.flow, self.sequence, self.parked, self.early) = parts;
        }
    }
}

impl<H: Serialize + DeserializeOwned> State for Engine<H> {
    fn encode(&self, out: &mut Writer) {
        out.put(&(self.current, self.polling));
        self.requests.encode(self.setup.profile().completion, out);
        self.matcher.encode(out);
        let mut peers: SmallVec<[_; 16]> = self.peers.iter().filter(|peer| peer.is_active()).collect();
        peers.sort_unstable_by_key(|peer| peer.rank);
        for peer in peers {
            out.group(|out| {
                out.put(&Some(peer.rank));
                peer.encode(out);
            });
        }
        out.put(&None::<Rank>);
        // Most states have none of the rest, and spend one byte on saying so.
        let plain = self.claimed.is_empty()
            && self.stalled.is_empty()
            && self.refused.is_empty()
            && self.registrations.is_empty()
            && self.collectives.is_empty()
            && self.overtaking.is_empty()
            && self.bsend_space == Default::default();
        let rest = (&self.claimed, &self.stalled, &self.refused, &self.registrations, &self.collectives);
        out.put(&(!plain).then_some((rest, &self.overtaking, self.bsend_space)));
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        (self.current, self.polling) = from.get();
        self.requests.decode(from);
        self.matcher.decode(from);
        for (handle, receive) in self.matcher.posted.iter() {
            if let Owner::Request(request) = receive.owner {
                self.requests.set(request, Phase::Posted(handle));
            }
        }
        self.peers.iter_mut().for_each(Peer::reset);
        while let Some(rank) = from.get() {
            let peer = self.peer(rank);
            self.peers[peer].decode(from);
        }
        let rest;
        (rest, self.overtaking, self.bsend_space) = from.get::<Option<_>>().unwrap_or_default();
        (self.claimed, self.stalled, self.refused, self.registrations, self.collectives) = rest;
    }
}
