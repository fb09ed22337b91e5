//! Several threads' waits on one engine.

use super::fixture::World;
use super::job::profile;
use crate::link::Arrival;
use crate::profile::Distance;
use crate::{Engine, Setup};
use rendez_model::monitor::Tracking;
use rendez_model::{
    Call, Comm, Operation, Pattern, Quorum, Rank, RecvCall, Reply, Request, SendCall, Site, Source, Tag,
};
use std::sync::Arc;

/// One rank that sends empty messages to itself. The monitor follows one thread, so its verdict is not asked.
struct Rig {
    engine: Engine<Vec<super::fixture::Byte>>,
    world: World,
}

impl Rig {
    fn new() -> Rig {
        let setup = Arc::new(Setup::new(profile(""), 1));
        let mut rig = Rig {
            engine: Engine::new(Rank(0), setup.clone()),
            world: World::new(setup, Tracking::default()),
        };
        rig.engine.reply(&mut rig.world);
        rig
    }

    fn call(&mut self, call: Call<'_>) {
        self.engine.call(&call, Site(0), &mut self.world).unwrap();
    }

    fn receive(request: u32, tag: u32) -> Operation {
        let pattern = Pattern { from: Source::Any, comm: Comm(0), tag: Some(Tag(tag)) };
        Operation::Recv(RecvCall { request: Request(request), pattern, room: 0, area: None })
    }

    /// A whole send by a further thread, and the arrival of its packet.
    fn send(&mut self, tag: u32) {
        let send = SendCall { request: Request(9), to: Some(Rank(0)), tag: Tag(tag), ..SendCall::default() };
        self.call(Call::Block(Operation::Send(send)));
        let frame = self.world.lanes.values_mut().find_map(|lane| lane.pop_front()).unwrap();
        let arrival = Arrival::Packet { from: Rank(0), header: frame.header, len: 0, offer: None };
        self.engine.handle(Distance::Own, arrival, &mut self.world).unwrap();
        self.engine.reply(&mut self.world);
    }

    fn returned(&mut self) -> Vec<Request> {
        let Reply::Done(done) = self.engine.reply(&mut self.world) else { panic!("a wait returns requests") };
        done.iter().map(|done| done.request).collect()
    }
}

#[test]
fn each_thread_returns_when_its_own_request_is_complete() {
    let mut rig = Rig::new();
    let [first, second] = [0, 1].map(|thread| {
        rig.call(Call::Block(Rig::receive(thread, thread)));
        rig.engine.suspend()
    });
    rig.send(1);
    rig.engine.resume(first).unwrap();
    assert!(!rig.engine.ready());
    let first = rig.engine.suspend();
    rig.engine.resume(second).unwrap();
    assert_eq!((rig.engine.ready(), rig.returned()), (true, vec![Request(1)]));
    rig.send(0);
    rig.engine.resume(first).unwrap();
    assert_eq!((rig.engine.ready(), rig.returned()), (true, vec![Request(0)]));
}

#[test]
fn a_wait_cannot_resume_once_another_thread_has_been_given_its_request() {
    let mut rig = Rig::new();
    rig.call(Call::Block(Rig::receive(0, 0)));
    let waiting = rig.engine.suspend();
    rig.send(0);
    rig.call(Call::Wait { requests: vec![Request(0)].into(), quorum: Quorum::All, blocking: true });
    assert_eq!(rig.returned(), [Request(0)]);
    assert!(rig.engine.resume(waiting).unwrap_err().message.contains("is not active"));
}
