//! Packets and calls that make no sense are faults, never panics or stray writes.

use super::job::{Move, TestJob};
use crate::Queues;
use crate::link::{Arrival, Header, Key, Remote, Token};
use crate::packet::{Access, Announcement, FlowPacket, Head, Packet, TransferPacket, Turn};
use crate::profile::Distance;
use rendez_model::*;

/// Rank 0 in the middle of sending, and of receiving, 100 bytes.
fn busy(settings: &str) -> TestJob {
    let mut job = TestJob::new(settings, &["sendrecv(to=1, from=1, size=100)", "send(to=0, size=100)"]);
    for chosen in [Move::Advance(Rank(0)), Move::Advance(Rank(1)), Move::Deliver(Rank(1), Rank(0), 0)] {
        job.make(chosen).unwrap();
    }
    job
}

fn refusal(settings: &str, arrival: Arrival) -> String {
    let mut job = busy(settings);
    let fault = job.processes[0].engine.handle(Distance::Local, arrival, &mut job.world).unwrap_err();
    assert_eq!(fault.property, Property::Integrity);
    fault.message
}

#[test]
fn a_packet_that_fits_no_transfer_is_named() {
    let into = Remote { address: 0, key: Key(0) };
    let rendezvous = Some(Announcement { send: 1, size: 4, access: Access::Copy });
    let copying = [
        (Packet::Transfer(TransferPacket::Ack { send: 1, recv: 0, end: 8 }), 0),
        (Packet::Transfer(TransferPacket::Ack { send: 0, recv: 0, end: 101 }), 0),
        (Packet::Transfer(TransferPacket::Fragment { recv: 1, offset: 16 }), 8),
        (Packet::Transfer(TransferPacket::Fragment { recv: 0, offset: 16 }), 0),
        (Packet::Transfer(TransferPacket::Fragment { recv: 0, offset: 99 }), 2),
        (Packet::Transfer(TransferPacket::Fragment { recv: 0, offset: 0 }), 100),
        (Packet::Transfer(TransferPacket::FragmentAck { send: 0 }), 0),
        (Packet::Transfer(TransferPacket::Cancelled { send: 1 }), 0),
        (Packet::Transfer(TransferPacket::Taken { send: 0, len: 100 }), 0),
        (Packet::Transfer(TransferPacket::Placed { recv: 0, len: 8 }), 0),
        (Packet::Flow(FlowPacket::Grant { bytes: 1, packets: 0 }), 0),
        (Packet::Flow(FlowPacket::Grant { bytes: 0, packets: 1 }), 0),
        (Packet::Flow(FlowPacket::Connect), 0),
    ];
    let putting = [
        (Packet::Transfer(TransferPacket::Fragment { recv: 0, offset: 0 }), 8),
        (Packet::Transfer(TransferPacket::Put { send: 0, recv: 0, offset: 1, len: 100, into }), 0),
        (Packet::Transfer(TransferPacket::Put { send: 0, recv: 0, offset: 0, len: 0, into }), 0),
        (Packet::Transfer(TransferPacket::Taken { send: 0, len: 101 }), 0),
        (Packet::Transfer(TransferPacket::Placed { recv: 0, len: 101 }), 0),
    ];
    let packet = |header, len, offer| Arrival::Packet { from: Rank(1), header, len, offer };
    for (settings, cases) in [("", &copying[..]), ("rendezvous=put", &putting)] {
        for (case, len) in cases {
            let message = refusal(settings, packet(case.encode(), *len, None));
            assert_eq!(message, format!("{} from rank 1 fits no transfer", case.name()), "{case:?}");
        }
    }
    let head = Packet::Head(
        Turn::Now,
        Head { comm: Comm(0), tag: Tag(0), overtaking: false, acknowledge: None, rendezvous },
    )
    .encode();
    assert!(refusal("", packet(Header::new([15]), 0, None)).starts_with("a header"));
    assert!(refusal("", packet(head, 5, None)).starts_with("a payload longer"));
    assert!(refusal("", packet(head, 4, Some(7))).starts_with("a link's match"));
    for token in 1..=3 {
        assert!(
            refusal("", Arrival::Finished { peer: Rank(1), token: Token(token) })
                .starts_with("a link's completion")
        );
    }
}

#[test]
fn a_call_that_mpi_forbids_is_named() {
    let misuse = |call: Call<'_>| {
        let mut job = TestJob::new("", &["r = irecv(from=1)", ""]);
        job.make(Move::Advance(Rank(0))).unwrap();
        let engine = &mut job.processes[0].engine;
        engine.reply(&mut job.world);
        engine.call(&call, Site(0), &mut job.world).err().map(|fault| format!("{}: {fault}", fault.property))
    };
    let send = SendCall { request: Request(1), to: Some(Rank(1)), ..SendCall::default() };
    let start = |send| misuse(Call::Start(Operation::Send(send)));
    let wait = |requests: &[u32]| {
        misuse(Call::Wait {
            requests: requests.iter().map(|&r| Request(r)).collect(),
            quorum: Quorum::All,
            blocking: true,
        })
    };
    let pattern = Pattern { from: Source::Rank(Rank(2)), comm: Comm(0), tag: None };
    assert_eq!(start(SendCall { comm: Comm::MAX, ..send }), None);
    let told = [
        start(SendCall { request: Request(0), ..send }),
        start(SendCall { request: Request(REQUESTS_MAX), ..send }),
        start(SendCall { to: Some(Rank(2)), ..send }),
        start(SendCall { comm: Comm(Comm::MAX.0 + 1), ..send }),
        misuse(Call::Probe(ProbeCall { pattern, blocking: true, claim: None })),
        wait(&[0, 0]),
        wait(&[1]),
        misuse(Call::Cancel(Request(1))),
    ];
    insta::assert_snapshot!(told.map(Option::unwrap).join("\n"));
}

#[test]
fn a_message_may_be_as_long_as_the_limit_and_no_longer() {
    let told = |size| {
        let mut job = TestJob::new("first_fragment=0", &[""]);
        job.world.binds = false;
        let send = SendCall { to: Some(Rank(0)), comm: Comm::MAX, size, ..SendCall::default() };
        let call = Call::Start(Operation::Send(SendCall { mode: Mode::Synchronous, ..send }));
        job.processes[0].engine.call(&call, Site(0), &mut job.world).map_err(|fault| fault.message)
    };
    assert_eq!(told(MESSAGE_BYTES_MAX), Ok(()));
    assert!(told(MESSAGE_BYTES_MAX + 1).unwrap_err().contains("bytes are over"));
}

#[test]
fn an_empty_message_is_never_registered_whatever_its_sender_offers() {
    let mut job = TestJob::new("rendezvous=put", &["recv(from=1)", "ssend(to=0, size=0)"]);
    job.play(|chosen| matches!(chosen, Move::Advance(_)));
    let rendezvous = Some(Announcement { send: 0, size: 0, access: Access::Put });
    let head = Head { comm: Comm(0), tag: Tag(0), overtaking: false, acknowledge: None, rendezvous };
    job.world
        .lanes
        .values_mut()
        .flatten()
        .for_each(|frame| frame.header = Packet::Head(Turn::Now, head).encode());
    assert_eq!(job.run(|_, moves| moves[0]), Ok(()));
    assert!(!job.world.log.concat().contains("register"));
}

#[test]
fn queues_are_counted() {
    let programs = [
        "repeat 2 { a = irecv(from=1, tag=9) }; repeat 3 { s = isend(to=1, size=50) }; b = ibarrier(); recv(from=1)",
        "send(to=0, size=50, comm=0, tag=0)",
        "repeat 4 { send(to=0, tag=1) }",
    ];
    let mut job = TestJob::new("rails=2 window=4 faults.link_full=9", &programs).choosing(&[0, 0, 1]);
    let held_back = |chosen: &Move| matches!(chosen, Move::Retry(_) | Move::Deliver(_, Rank(1), _));
    job.play(|chosen| !held_back(chosen) && *chosen != Move::Deliver(Rank(2), Rank(0), 0));
    job.make(Move::Deliver(Rank(2), Rank(0), 0)).unwrap();
    let expected = Queues { posted: 3, unexpected: 2, early: 1, parked: 3, transfers: 6, requests: 7 };
    assert_eq!(job.processes[0].engine.queues(), expected);
}
