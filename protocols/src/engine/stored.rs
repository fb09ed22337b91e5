//! The engine's stored form: logical order, and nothing that no decision reads.

use super::Engine;
use super::peers::Peer;
use super::requests::Phase;
use crate::matching::Owner;
use crate::peer::layer::assert_holds;
use rendez_model::{Rank, Reader, State, Writer};
use serde::{Serialize, de::DeserializeOwned};
use smallvec::SmallVec;

impl<H> Engine<H> {
    /// The senders whose unexpected messages have been [consulted](rendez_model::Consulted::take) since the last call.
    pub fn take_consulted(&mut self) -> u128 {
        self.matcher.unexpected.consulted.take()
    }
}

impl<H: Serialize + DeserializeOwned> State for Engine<H> {
    fn encode(&self, out: &mut Writer) {
        out.put(&(self.current, self.polling));
        self.requests.encode(self.setup.profile().completion, out);
        self.matcher.encode(out);
        let mut peers: SmallVec<[_; 16]> = self.peers.iter().filter(|peer| !peer.is_initial()).collect();
        peers.sort_unstable_by_key(|peer| peer.channel.rank);
        for peer in peers {
            let (rank, link) = (peer.channel.rank, self.setup.profile().link(peer.channel.via));
            // A search stores the engine after each of its steps, so this checks every state that it reaches.
            assert_holds(peer.check(link, self.refused.contains(&rank)));
            out.group(|out| {
                out.put(&Some(rank));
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
            && self.matcher.communicators.is_empty()
            && self.buffered.is_unused();
        let rest = (&self.claimed, &self.stalled, &self.refused, &self.registrations);
        out.put(&(!plain).then_some((rest, &self.overtaking, &self.matcher.communicators)));
        if !plain {
            self.collectives.encode(out);
            self.buffered.encode(out);
        }
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        (self.current, self.polling) = from.get();
        self.requests.decode(self.setup.profile().completion, from);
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
        let rare = from.get::<Option<_>>();
        let is_plain = rare.is_none();
        let rest;
        (rest, self.overtaking, self.matcher.communicators) = rare.unwrap_or_default();
        (self.claimed, self.stalled, self.refused, self.registrations) = rest;
        if !is_plain {
            self.collectives.decode(from);
            self.buffered.decode(from);
        } else if !(self.collectives.is_empty() && self.buffered.is_unused()) {
            (self.collectives, self.buffered) = Default::default();
        }
    }
}
