//! A peer's layers without an engine: another flow control under the built-in transfers, and the invariants.

use super::fixture::World;
use super::job::profile;
use crate::link::Header;
use crate::matching::Owner;
use crate::packet::{FlowPacket, TransferPacket, Turn, Wire};
use crate::peer::Peer;
use crate::peer::context::Context;
use crate::peer::flow::{Flow, FlowControl};
use crate::peer::layer::{Invariants, Layer, ProtocolError};
use crate::peer::outbox::{Order, Piece};
use crate::peer::transfer::{Early, Send, Started, Transfer, Transfers};
use crate::profile::{Distance, LinkProfile};
use crate::{Buffer, Packet, Setup, Span, Step};
use rendez_model::{Comm, Rank, Reader, Request, State, Tag, Writer};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Flow control that lets one packet leave, and then waits for the peer to say that it has been handled.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct StopAndWait {
    waiting: bool,
    owes_answer: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Handled;

impl Wire for Handled {
    fn encode(&self) -> Header {
        FlowPacket::Grant { bytes: 0, packets: 1 }.encode()
    }

    fn decode(header: &Header) -> Option<Handled> {
        (*header == Handled.encode()).then_some(Handled)
    }

    fn name(&self) -> &'static str {
        "HANDLED"
    }
}

impl FlowControl for StopAndWait {
    type Packet = Handled;

    fn counts_packets(_: &LinkProfile) -> bool {
        true
    }

    fn holds_back(&self, _: &LinkProfile) -> Option<Step> {
        self.waiting.then_some(Step::WindowClosed)
    }

    fn on_transmitted(&mut self, _: &LinkProfile) {
        self.waiting = true;
    }

    fn on_handled(&mut self, _: &LinkProfile) -> bool {
        self.owes_answer = true;
        true
    }

    fn on_packet(&mut self, _: &LinkProfile, _: Handled) -> Result<bool, ProtocolError> {
        if std::mem::take(&mut self.waiting) { Ok(false) } else { Err(ProtocolError) }
    }

    fn due(&self, _: &LinkProfile) -> Option<Handled> {
        self.owes_answer.then_some(Handled)
    }

    fn on_sent(&mut self, _: Handled) -> Option<Step> {
        self.owes_answer = false;
        None
    }
}

impl Layer for StopAndWait {
    fn is_initial(&self) -> bool {
        *self == StopAndWait::default()
    }

    fn check(&self, _: &LinkProfile) -> Invariants {
        Ok(())
    }
}

impl State for StopAndWait {
    fn encode(&self, out: &mut Writer) {
        out.put(self);
    }

    fn decode(&mut self, from: &mut Reader<'_>) {
        *self = from.get();
    }
}

/// Rank 0's layers for rank 1.
struct Fixture<F: FlowControl> {
    peer: Peer<u8, Transfers, F>,
    world: World,
    completions: usize,
}

impl<F: FlowControl> Fixture<F> {
    fn new(settings: &str) -> Self {
        let world = World::new(Arc::new(Setup::new(profile(settings), 2)), Default::default());
        Fixture { peer: Peer::new(Rank(1), Distance::Local), world, completions: 0 }
    }

    fn step<R>(
        &mut self,
        step: impl FnOnce(&mut Transfers, &mut Context<'_, TransferPacket, F, World>) -> R,
    ) -> R {
        let setup = self.world.setup.clone();
        let mut cx = Context {
            channel: &mut self.peer.channel,
            profile: setup.profile(),
            link: &setup.profile().local,
            refused: &mut Default::default(),
            registrations: &mut Default::default(),
            sink: &mut self.world,
            completions: &mut Default::default(),
            just_refused: false,
        };
        let result = step(&mut self.peer.transfer, &mut cx);
        self.completions += cx.completions.len();
        result
    }

    fn send_empty_message(&mut self) -> Started {
        let (owner, data) = (Owner::Request(Request(0)), Span::start_of(Buffer::User(Request(0)), 0));
        let send = Send { owner, to: Rank(1), comm: Comm(0), tag: Tag(0), data, early: Early::IfEager };
        self.step(|transfer, cx| transfer.start_send(&send, false, cx)).unwrap()
    }

    fn check(&self, retried: bool) -> Invariants {
        self.peer.check(&self.world.setup.profile().local, retried)
    }

    fn stored(&self) -> Vec<u8> {
        let mut out = Writer::default();
        self.peer.encode(&mut out);
        out.bytes().into()
    }
}

#[test]
fn another_flow_control_holds_back_the_built_in_transfers_and_is_stored_with_them() {
    let mut first = Fixture::<StopAndWait>::new("");
    let started = [(); 3].map(|()| first.send_empty_message());
    assert_eq!(started, [Started::Complete, Started::Transfer(0), Started::Transfer(1)]);
    assert_eq!((first.world.log.len(), first.check(false)), (1, Ok(())));

    let mut restored = Fixture::<StopAndWait>::new("");
    restored.peer.decode(&mut Reader::new(&first.stored()));
    for sent in [1, 2, 2] {
        restored.step(|transfer, cx| cx.on_flow_packet(Handled, transfer)).unwrap();
        assert_eq!((restored.world.log.len(), restored.completions), (sent, sent));
    }
    assert!(restored.peer.is_initial());
    assert_eq!(restored.step(|transfer, cx| cx.on_flow_packet(Handled, transfer)), Err(ProtocolError));
}

#[test]
fn only_the_layers_in_use_take_room_in_a_stored_state() {
    let stored_len = |settings| {
        let mut fixture = Fixture::<Flow>::new(settings);
        fixture.send_empty_message();
        fixture.stored().len()
    };
    assert_eq!(["", "promote_after=4", "credits=100"].map(stored_len), [1, 4, 6]);
}

#[test]
fn an_order_that_nothing_would_send_breaks_an_invariant() {
    let mut fixture = Fixture::<Flow>::new("");
    fixture.peer.channel.outbox.park(Order::Control { lane: 0, packet: Packet::Promote });
    assert_eq!(fixture.check(true), Ok(()));
    assert_eq!(fixture.check(false), Err("a parked order will be retried, or waits for flow control"));
    let piece = Piece { id: 3, offset: 0, len: 1 };
    fixture.peer.channel.outbox.park(Order::Data { lane: 0, packet: Packet::Promote, piece });
    assert_eq!(fixture.check(true), Err("a transfer outlives its parked orders"));
}

#[test]
fn a_forgotten_grant_or_an_overrun_window_breaks_an_invariant() {
    let mut fixture = Fixture::<Flow>::new("window=2");
    let link = fixture.world.setup.profile().local;
    assert_eq!([(); 2].map(|()| fixture.peer.channel.flow.on_handled(&link)), [false, true]);
    assert_eq!(fixture.check(false), Err("flow control's packet is sent, or will be retried"));
    (0..3).for_each(|_| fixture.peer.channel.flow.on_transmitted(&link));
    assert_eq!(fixture.check(true), Err("no more packets are in flight than the window allows"));
}

#[test]
fn an_envelope_held_past_its_turn_breaks_an_invariant() {
    let mut fixture = Fixture::<Flow>::new("rails=2");
    let link = fixture.world.setup.profile().local;
    fixture.peer.resequencer.hold(Turn::Numbered(1), 7, &link);
    assert_eq!(fixture.check(false), Ok(()));
    assert!(fixture.peer.resequencer.take_turn(Turn::Numbered(0), &link));
    assert_eq!(fixture.check(false), Err("no envelope is held once its turn has come"));
    assert_eq!((fixture.peer.resequencer.next_ready(&link), fixture.check(false)), (Some(7), Ok(())));
}
