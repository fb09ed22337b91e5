//! The layers between matching and a link. Each is a state machine that owns its state for one peer.
//!
//! | layer | decides | trait | built in |
//! |---|---|---|---|
//! | [`transfer`] | How a message's bytes move | [`Transfer`] | [`Transfers`]: eager, rendezvous, get and put |
//! | [`sequence`] | Which lane an envelope takes, and when it may be matched | | |
//! | [`flow`] | Whether a message may go eagerly, and whether a packet may leave | [`FlowControl`] | [`Flow`]: credits, a window and a handshake |
//! | [`outbox`] | The order in which the link is offered what it could not take | | |
//!
//! No layer knows another's state. For the length of one step, a [`Context`] joins those under the transfer layer
//! to each other and to the link. Nothing here knows of calls, requests or matching.

pub mod context;
pub mod flow;
pub mod layer;
pub mod outbox;
pub mod sequence;
pub mod table;
pub mod transfer;

use crate::profile::{Distance, LinkProfile};
use context::Channel;
#[cfg(doc)]
use context::Context;
use flow::{Flow, FlowControl};
use layer::{Invariants, Layer, require};
use rendez_model::{Rank, Reader, State, Writer};
use sequence::Resequencer;
use serde::{Serialize, de::DeserializeOwned};
use transfer::{Transfer, Transfers};

/// All that a rank keeps about one peer. `E` is an envelope that has arrived, as matching takes it.
pub struct Peer<E, T: Transfer = Transfers, F: FlowControl = Flow> {
    pub transfer: T,
    pub resequencer: Resequencer<E>,
    pub channel: Channel<T::Packet, F>,
}

impl<E, T: Transfer, F: FlowControl> Peer<E, T, F> {
    pub fn new(rank: Rank, via: Distance) -> Self {
        Peer { transfer: T::default(), resequencer: Resequencer::default(), channel: Channel::new(rank, via) }
    }
}

impl<E: Serialize + DeserializeOwned, T: Transfer, F: FlowControl> Peer<E, T, F> {
    /// One bit for each layer that is not in its initial state, in the order of their stored forms.
    fn layers_in_use(&self) -> u8 {
        let Channel { sequencer, flow, outbox, .. } = &self.channel;
        let initial = [
            self.transfer.is_initial(),
            self.resequencer.is_initial(),
            sequencer.is_initial(),
            flow.is_initial(),
            outbox.is_initial(),
        ];
        initial.into_iter().rev().fold(0, |bits, initial| bits << 1 | u8::from(!initial))
    }

    /// Whether it is like a peer that was never heard of, and so need not be stored.
    pub fn is_initial(&self) -> bool {
        self.layers_in_use() == 0
    }

    pub fn reset(&mut self) {
        self.transfer.reset();
        self.resequencer.reset();
        self.channel.sequencer.reset();
        self.channel.flow.reset();
        self.channel.outbox.reset();
    }

    /// The invariants of every layer, and those between layers. `retried` says whether the peer is among those
    /// whose link is tried again.
    pub fn check(&self, link: &LinkProfile, retried: bool) -> Invariants {
        self.transfer.check(link)?;
        self.resequencer.check(link)?;
        self.channel.check(link, retried)?;
        let mut operations = self.channel.outbox.iter().filter_map(|order| order.operation());
        require(
            operations.all(|operation| self.transfer.memory(operation).is_some()),
            "a transfer outlives its parked orders",
        )
    }
}

/// Only the layers that are in use are stored, so `decode` needs a peer that has been [reset](Peer::reset).
impl<E: Serialize + DeserializeOwned, T: Transfer, F: FlowControl> State for Peer<E, T, F> {
    fn encode(&self, out: &mut Writer) {
        let in_use = self.layers_in_use();
        out.put(&in_use);
        let Channel { sequencer, flow, outbox, .. } = &self.channel;
        let layers: [&dyn State; _] = [&self.transfer, &self.resequencer, sequencer, flow, outbox];
        for (bit, layer) in layers.into_iter().enumerate() {
            if in_use >> bit & 1 == 1 {
                layer.encode(out);
            }
        }
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        let in_use: u8 = from.get();
        let Channel { sequencer, flow, outbox, .. } = &mut self.channel;
        let layers: [&mut dyn State; _] =
            [&mut self.transfer, &mut self.resequencer, sequencer, flow, outbox];
        for (bit, layer) in layers.into_iter().enumerate() {
            if in_use >> bit & 1 == 1 {
                layer.decode(from);
            }
        }
    }
}
