//! What a reliability layer implements, and what it acts through.

use super::Parcel;
use crate::link::Header;
use crate::packet::Wire;
use crate::peer::layer::{Layer, ProtocolError};
use crate::profile::LinkProfile;
use serde::{Deserialize, Serialize};
use std::marker::PhantomData;

/// A reliability layer: one rank's state for one peer, in both directions.
///
/// It must deliver each parcel that its peer's layer was given, once and in order, and must then fall silent.
pub trait Reliability: Layer {
    /// What its datagrams say, beside the parcel that each may carry.
    type Packet: Wire;

    /// What it assumes of the link: a datagram never arrives after more than so many that were sent later. Numbers that
    /// wrap need such a bound. A search explores all that it allows, and the UDP link discards whatever breaks it.
    const OVERTAKING_MAX: u8;

    /// Whether it can take another parcel now. Those that it cannot take wait in the link.
    fn has_room(&self, link: &LinkProfile) -> bool;

    /// Takes the next parcel for the peer. It has room.
    fn send(&mut self, parcel: Parcel, cx: &mut LinkContext<'_, Self::Packet>);

    /// A datagram has arrived from the peer. An error ends the job.
    fn on_packet(
        &mut self,
        packet: Self::Packet,
        parcel: Option<Parcel>,
        cx: &mut LinkContext<'_, Self::Packet>,
    ) -> Result<(), ProtocolError>;

    /// The [timer](Layer::timer) has run out.
    fn on_timer(&mut self, _cx: &mut LinkContext<'_, Self::Packet>) {}
}

/// What a [`Reliability`] layer acts through, for the length of one handler. `P` is its packet.
pub struct LinkContext<'a, P> {
    link: &'a LinkProfile,
    output: &'a mut Output,
    packet: PhantomData<fn(P)>,
}

impl<'a, P: Wire> LinkContext<'a, P> {
    pub(super) fn new(link: &'a LinkProfile, output: &'a mut Output) -> Self {
        LinkContext { link, output, packet: PhantomData }
    }

    /// The link's part of the profile.
    pub fn link(&self) -> &'a LinkProfile {
        self.link
    }

    /// Sends the peer a datagram, which may be lost, duplicated or overtaken.
    pub fn transmit(&mut self, packet: P, parcel: Option<&Parcel>) {
        self.output.datagrams.push(Datagram { header: packet.encode(), parcel: parcel.cloned() });
    }

    /// Passes the peer's next parcel up to the engine.
    pub fn deliver(&mut self, parcel: Parcel) {
        self.output.delivered.push(parcel);
    }
}

/// What one layer sends to its peer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Datagram {
    /// The layer's own packet.
    pub header: Header,
    /// What it carries for the engine.
    pub parcel: Option<Parcel>,
}

/// What a layer did in a handler.
#[derive(Debug, Default)]
pub struct Output {
    /// What it transmitted, in order.
    pub datagrams: Vec<Datagram>,
    /// What it passed up to the engine, in order.
    pub delivered: Vec<Parcel>,
}
