//! The place of a peer's flow control.

use super::guard::{AnyLayer, Guarded, Identity, register};
use crate::Step;
use crate::link::Header;
use crate::packet::{self, FlowPacket, Wire};
use crate::peer::flow::{Flow, FlowControl};
use crate::peer::layer::{Invariants, Layer, ProtocolError};
use crate::profile::{LayerKind, LinkProfile};
use rendez_model::{InputError, Reader, State, Writer};

/// Lets a link's `flow_control` key select `F` by this name. It is an error if the name stands for another.
pub fn register_flow_control<F: FlowControl>(name: &'static str) -> Result<(), InputError> {
    register::<F, F::Packet, Box<dyn AnyFlow>>(LayerKind::FlowControl, name, |identity| {
        Box::new(Guarded::<F>::new(identity))
    })
}

/// A [`FlowControl`] of any type, whose packets are headers.
pub trait AnyFlow: AnyLayer {
    fn has_credit(&self, link: &LinkProfile, size: u64) -> bool;
    fn on_eager_sent(&mut self, link: &LinkProfile, size: u64);
    fn on_eager_consumed(&mut self, link: &LinkProfile, size: u64);
    fn may_send(&self, link: &LinkProfile) -> bool;
    fn on_held_back(&mut self, link: &LinkProfile);
    fn piggyback(&self, link: &LinkProfile) -> u64;
    fn on_transmitted(&mut self, link: &LinkProfile, piggyback: u64);
    fn on_piggyback(&mut self, link: &LinkProfile, piggyback: u64) -> Result<(), ProtocolError>;
    fn on_handled(&mut self, link: &LinkProfile);
    fn on_packet(&mut self, link: &LinkProfile, header: &Header) -> Result<(), ProtocolError>;
    fn due(&self, link: &LinkProfile) -> Option<Header>;
    fn on_sent(&mut self, link: &LinkProfile, header: &Header);
    fn on_timer(&mut self, link: &LinkProfile);
}

impl<F: FlowControl> AnyFlow for Guarded<F> {
    fn has_credit(&self, link: &LinkProfile, size: u64) -> bool {
        self.ask("has_credit", |flow| flow.has_credit(link, size))
    }

    fn on_eager_sent(&mut self, link: &LinkProfile, size: u64) {
        self.step("on_eager_sent", link, |flow| flow.on_eager_sent(link, size));
    }

    fn on_eager_consumed(&mut self, link: &LinkProfile, size: u64) {
        self.step("on_eager_consumed", link, |flow| flow.on_eager_consumed(link, size));
    }

    fn may_send(&self, link: &LinkProfile) -> bool {
        self.ask("may_send", |flow| flow.may_send(link))
    }

    fn on_held_back(&mut self, link: &LinkProfile) {
        self.step("on_held_back", link, |flow| flow.on_held_back(link));
    }

    fn piggyback(&self, link: &LinkProfile) -> u64 {
        self.ask("piggyback", |flow| flow.piggyback(link))
    }

    fn on_transmitted(&mut self, link: &LinkProfile, piggyback: u64) {
        self.step("on_transmitted", link, |flow| flow.on_transmitted(link, piggyback));
    }

    fn on_piggyback(&mut self, link: &LinkProfile, piggyback: u64) -> Result<(), ProtocolError> {
        self.step("on_piggyback", link, |flow| flow.on_piggyback(link, piggyback))
    }

    fn on_handled(&mut self, link: &LinkProfile) {
        self.step("on_handled", link, |flow| flow.on_handled(link));
    }

    fn on_packet(&mut self, link: &LinkProfile, header: &Header) -> Result<(), ProtocolError> {
        let packet = Wire::decode(header).ok_or(ProtocolError)?;
        self.step("on_packet", link, |flow| flow.on_packet(link, packet))
    }

    fn due(&self, link: &LinkProfile) -> Option<Header> {
        self.ask("due", |flow| flow.due(link).map(|packet| packet::of_flow_control(packet.encode())))
    }

    fn on_sent(&mut self, link: &LinkProfile, header: &Header) {
        self.step("on_sent", link, |flow| {
            flow.on_sent(link, Wire::decode(header).expect("a packet is read as it was written"))
        });
    }

    fn on_timer(&mut self, link: &LinkProfile) {
        self.step("on_timer", link, |flow| flow.on_timer(link));
    }
}

/// A peer's flow control.
pub struct FlowSlot {
    /// It stays in its initial state if there is a plug-in.
    pub built_in: Flow,
    pub plug_in: Option<Box<dyn AnyFlow>>,
}

/// Calls the method of whichever scheme is in a slot.
macro_rules! either {
    ($plug_in:expr, $built_in:expr, $method:ident $arguments:tt) => {
        match $plug_in {
            None => $built_in.$method $arguments,
            Some(plug_in) => plug_in.$method $arguments,
        }
    };
}

impl FlowSlot {
    pub fn new(link: &LinkProfile, audits: bool) -> FlowSlot {
        FlowSlot { built_in: Flow::default(), plug_in: Identity::construct(link.flow_control, audits) }
    }

    /// Whether [`on_handled`](FlowSlot::on_handled) must be called on this link.
    #[inline(always)]
    pub fn counts_packets(link: &LinkProfile) -> bool {
        link.window != 0 || link.flow_control.registered().is_some()
    }

    #[inline(always)]
    pub fn has_credit(&self, link: &LinkProfile, size: u64) -> bool {
        either!(&self.plug_in, self.built_in, has_credit(link, size))
    }

    #[inline(always)]
    pub fn on_eager_sent(&mut self, link: &LinkProfile, size: u64) {
        either!(&mut self.plug_in, self.built_in, on_eager_sent(link, size))
    }

    #[inline(always)]
    pub fn on_eager_consumed(&mut self, link: &LinkProfile, size: u64) {
        either!(&mut self.plug_in, self.built_in, on_eager_consumed(link, size))
    }

    #[inline(always)]
    pub fn may_send(&self, link: &LinkProfile) -> bool {
        either!(&self.plug_in, self.built_in, may_send(link))
    }

    /// Tells the scheme that it has held a packet back. Returns the step to report.
    pub fn on_held_back(&mut self, link: &LinkProfile) -> Step {
        either!(&mut self.plug_in, self.built_in, on_held_back(link));
        if self.built_in.is_connecting() { Step::Connecting } else { Step::WindowClosed }
    }

    /// Returns whether that may have made a packet due.
    #[inline(always)]
    pub fn on_handled(&mut self, link: &LinkProfile) -> bool {
        either!(&mut self.plug_in, self.built_in, on_handled(link));
        self.plug_in.is_some() || self.built_in.owes_grant(link)
    }

    pub fn on_packet(&mut self, link: &LinkProfile, header: &Header) -> Result<(), ProtocolError> {
        match &mut self.plug_in {
            None => self.built_in.on_packet(link, FlowPacket::decode(header).ok_or(ProtocolError)?),
            Some(plug_in) => plug_in.on_packet(link, header),
        }
    }

    #[inline]
    pub fn due(&self, link: &LinkProfile) -> Option<Header> {
        match &self.plug_in {
            None => self.built_in.due(link).map(|packet| packet.encode()),
            Some(plug_in) => plug_in.due(link),
        }
    }

    /// The link accepted the packet that was due. Returns the step to report.
    #[inline]
    pub fn on_sent(&mut self, link: &LinkProfile, header: &Header) -> Option<Step> {
        let packet = FlowPacket::decode(header);
        match &mut self.plug_in {
            None => self.built_in.on_sent(link, packet?),
            Some(plug_in) => plug_in.on_sent(link, header),
        }
        matches!(packet, Some(FlowPacket::Grant { .. })).then_some(Step::Grant)
    }

    #[inline]
    pub fn is_initial(&self) -> bool {
        self.plug_in.as_ref().map_or(self.built_in == Flow::default(), |plug_in| plug_in.is_initial())
    }

    #[inline]
    pub fn reset(&mut self) {
        match &mut self.plug_in {
            None => self.built_in = Flow::default(),
            Some(plug_in) => plug_in.reset(),
        }
    }

    /// A plug-in's invariants are checked after each of its handlers instead.
    #[inline]
    pub fn check(&self, link: &LinkProfile) -> Invariants {
        self.built_in.check(link)
    }
}

impl State for FlowSlot {
    fn encode(&self, out: &mut Writer) {
        either!(&self.plug_in, self.built_in, encode(out))
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        either!(&mut self.plug_in, self.built_in, decode(from))
    }
}
