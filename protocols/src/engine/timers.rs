//! The timers of users' protocols. The engine has no clock: it says which timers are running, and a driver says when
//! one runs out, by [`Input::Timeout`](super::Input::Timeout).

use super::Engine;
use crate::Sink;
use crate::profile::LayerKind;
use rendez_model::Rank;
use serde::{Deserialize, Serialize};

/// The timer of one layer's state for one peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timer {
    /// The peer.
    pub peer: Rank,
    /// The layer.
    pub layer: LayerKind,
}

impl<H> Engine<H> {
    /// The timers that are running, each with its period in nanoseconds. It visits every peer.
    pub fn timers(&self) -> impl Iterator<Item = (Timer, u64)> {
        self.peers.iter().filter(|peer| peer.has_plug_ins).flat_map(|peer| {
            let link = self.setup.profile().link(peer.channel.via);
            peer.plug_ins().filter_map(|layer| {
                Some((Timer { peer: peer.channel.rank, layer: layer.identity().kind }, layer.timer(link)?))
            })
        })
    }

    /// One of the [`timers`](Engine::timers) has run out. This is progress, as handling a packet is.
    pub(super) fn on_timer(&mut self, timer: Timer, sink: &mut impl Sink<Held = H>) {
        let peer = self.peer(timer.peer);
        self.with_peer(peer, sink, |transfer, cx| {
            match (&mut transfer.plug_in, &mut cx.channel.flow.plug_in) {
                (Some(transfer), _) if timer.layer == LayerKind::Transfer => transfer.on_timer(cx),
                (_, Some(flow)) if timer.layer == LayerKind::FlowControl => flow.on_timer(cx.link),
                _ => panic!("a driver ends only a timer that is running"),
            }
        });
    }
}
