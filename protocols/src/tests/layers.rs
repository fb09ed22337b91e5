//! A peer's layers without an engine: their stored form, and their invariants.

use super::fixture::World;
use super::job::profile;
use crate::matching::Owner;
use crate::packet::Turn;
use crate::peer::Peer;
use crate::peer::context::Context;
use crate::peer::flow::FlowControl;
use crate::peer::layer::Invariants;
use crate::peer::outbox::{Order, Piece};
use crate::peer::transfer::{Early, SendRequest};
use crate::profile::Distance;
use crate::{Buffer, Packet, Setup, Span};
use rendez_model::{Comm, Rank, Request, State, Tag, Writer};
use std::sync::Arc;

/// Rank 0's layers for rank 1.
struct Fixture {
    peer: Peer<u8>,
    world: World,
}

impl Fixture {
    fn new(settings: &str) -> Self {
        let world = World::new(Arc::new(Setup::new(profile(settings), 2)), Default::default());
        Fixture { peer: Peer::new(Rank(1), Distance::Local, &world.setup), world }
    }

    fn send_empty_message(&mut self) {
        let (owner, data) = (Owner::Request(Request(0)), Span::start_of(Buffer::User(Request(0)), 0));
        let (to, early) = (Rank(1), Early::IfEager);
        let send = SendRequest { owner, to, comm: Comm(0), tag: Tag(0), data, early, overtaking: false };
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
        self.peer.transfer.start_send(&send, &mut cx);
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
fn only_the_layers_in_use_take_room_in_a_stored_state() {
    let stored_len = |settings| {
        let mut fixture = Fixture::new(settings);
        fixture.send_empty_message();
        fixture.stored().len()
    };
    assert_eq!(["", "promote_after=4", "credits=100"].map(stored_len), [1, 4, 6]);
}

#[test]
fn an_order_that_nothing_would_send_breaks_an_invariant() {
    let mut fixture = Fixture::new("");
    fixture.peer.channel.outbox.park(Order::Control { lane: 0, packet: Packet::Promote });
    assert_eq!(fixture.check(true), Ok(()));
    assert_eq!(fixture.check(false), Err("a parked order will be retried, or waits for flow control"));
    let piece = Piece { id: 3, offset: 0, len: 1 };
    fixture.peer.channel.outbox.park(Order::Data { lane: 0, packet: Packet::Promote, piece });
    assert_eq!(fixture.check(true), Err("a transfer outlives its parked orders"));
}

#[test]
fn a_forgotten_grant_or_an_overrun_window_breaks_an_invariant() {
    let mut fixture = Fixture::new("window=2");
    let link = fixture.world.setup.profile().local;
    assert_eq!([(); 2].map(|()| fixture.peer.channel.flow.on_handled(&link)), [false, true]);
    assert_eq!(fixture.check(false), Err("flow control's packet is sent, or will be retried"));
    (0..3).for_each(|_| fixture.peer.channel.flow.built_in.on_transmitted(&link, 0));
    assert_eq!(fixture.check(true), Err("no more packets are in flight than the window allows"));
}

#[test]
fn an_envelope_held_past_its_turn_breaks_an_invariant() {
    let mut fixture = Fixture::new("rails=2");
    let link = fixture.world.setup.profile().local;
    fixture.peer.resequencer.hold(Turn::Numbered(1), 7, &link);
    assert_eq!(fixture.check(false), Ok(()));
    assert!(fixture.peer.resequencer.take_turn(Turn::Numbered(0), &link));
    assert_eq!(fixture.check(false), Err("no envelope is held once its turn has come"));
    assert_eq!((fixture.peer.resequencer.next_ready(&link), fixture.check(false)), (Some(7), Ok(())));
}
