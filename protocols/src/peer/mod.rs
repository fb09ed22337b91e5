//! The layers between matching and a link. Each is a state machine that owns its state for one peer.
//!
//! | layer | decides | trait | built in |
//! |---|---|---|---|
//! | [`transfer`] | How a message's bytes move | [`Transfer`] | [`Transfers`]: eager, rendezvous, get and put |
//! | [`sequence`] | Which lane an envelope takes, and when it may be matched | | |
//! | [`flow`] | Whether a message may go eagerly, and whether a packet may leave | [`FlowControl`] | [`Flow`]: credits, a window and a handshake |
//! | [`outbox`] | The order in which the link is offered what it could not take | | |
//!
//! [`plugged`] puts a user's protocol in the place of a built-in one.
//!
//! No layer knows another's state. For the length of one step, a [`Context`] joins those under the transfer layer
//! to each other and to the link. Nothing here knows of calls, requests or matching.

pub mod context;
pub mod flow;
pub mod layer;
pub mod outbox;
pub mod plugged;
pub mod sequence;
pub mod table;
pub mod transfer;

use crate::Setup;
use crate::profile::{Distance, LayerKind, LinkProfile};
use context::Channel;
#[cfg(doc)]
use context::Context;
use flow::FlowControl;
use layer::{Invariants, require};
use plugged::{AnyLayer, FlowSlot, Identity, TransferSlot};
use rendez_model::{Rank, Reader, State, Writer};
use sequence::Resequencer;
use serde::{Serialize, de::DeserializeOwned};
#[cfg(doc)]
use {flow::Flow, transfer::Transfer, transfer::Transfers};

/// All that a rank keeps about one peer. `E` is an envelope that has arrived, as matching takes it.
pub struct Peer<E> {
    pub transfer: TransferSlot,
    pub resequencer: Resequencer<E>,
    pub channel: Channel,
    /// Whether either slot holds a user's protocol.
    pub has_plug_ins: bool,
}

/// The state of a user's protocol for one peer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlugInState {
    /// The peer.
    pub peer: Rank,
    /// The protocol's layer.
    pub kind: LayerKind,
    /// The protocol's name.
    pub name: &'static str,
    /// The state, as `Debug` shows it.
    pub text: String,
}

impl<E> Peer<E> {
    pub fn new(rank: Rank, via: Distance, setup: &Setup) -> Self {
        let link = setup.profile().link(via);
        let (transfer, flow) = (TransferSlot::new(link, setup.audits), FlowSlot::new(link, setup.audits));
        let has_plug_ins = transfer.plug_in.is_some() || flow.plug_in.is_some();
        Peer {
            transfer,
            resequencer: Resequencer::default(),
            channel: Channel::new(rank, via, flow),
            has_plug_ins,
        }
    }

    /// Its layers that are a user's.
    pub fn plug_ins(&self) -> impl Iterator<Item = &dyn AnyLayer> {
        let transfer = self.transfer.plug_in.as_ref().map(|plug_in| plug_in.layer());
        transfer.into_iter().chain(self.channel.flow.plug_in.as_deref().map(|flow| flow as &dyn AnyLayer))
    }

    /// The states of those that are not as they were before any traffic.
    pub fn plug_in_states(&self) -> impl Iterator<Item = PlugInState> {
        self.plug_ins().filter(|layer| !layer.is_initial()).map(|layer| {
            let Identity { kind, name, .. } = layer.identity();
            PlugInState { peer: self.channel.rank, kind, name, text: layer.describe() }
        })
    }

    /// Counts an eager message that has been received, if no step is needed for that. If it returns false,
    /// [`Context::on_eager_match`] must follow.
    #[inline(always)]
    pub fn consumes_at_once(&mut self, link: &LinkProfile, size: u64) -> bool {
        !self.has_plug_ins && {
            self.channel.flow.built_in.on_eager_consumed(link, size);
            !self.channel.flow.built_in.owes_many_bytes(link)
        }
    }
}

impl<E: Serialize + DeserializeOwned> Peer<E> {
    /// One bit for each layer that is not in its initial state, in the order of their stored forms.
    fn layers_in_use(&self) -> u8 {
        let Channel { sequencer, flow, outbox, .. } = &self.channel;
        let initial = [
            self.transfer.is_initial(),
            self.resequencer.is_initial(),
            sequencer.is_initial(),
            flow.is_initial(),
            outbox.is_empty(),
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
        self.channel.sequencer = Default::default();
        self.channel.flow.reset();
        self.channel.outbox.reset();
    }

    /// The invariants of every layer, and those between layers. `retried` says whether the peer is among those
    /// whose link is tried again.
    pub fn check(&self, link: &LinkProfile, retried: bool) -> Invariants {
        if self.has_plug_ins {
            // A user's code must run within a step, where what it does wrong is a finding.
            return Ok(());
        }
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
impl<E: Serialize + DeserializeOwned> State for Peer<E> {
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
