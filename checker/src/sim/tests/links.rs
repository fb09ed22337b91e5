//! Faults, a user's link, and the link's own order.

use super::*;
use crate::node::{Backlog, LinkModel};
use rendez_model::Rank;
use rendez_protocols::link::Header;
use rendez_protocols::packet::Packet;
use std::collections::BTreeSet;

const STREAM: [(&str, &str); 2] = [
    ("0", "for k in 0..6 { r[k] = isend(to=1, size=500 * (k + 1), value=k) }; waitall(r)"),
    ("1", "for k in 0..6 { m = recv(from=0); assert m.value == k }"),
];

#[derive(Default)]
struct Packets(Vec<Delivery>);

impl Observer for Packets {
    fn packet(&mut self, _: Rank, _: u64, packet: &Delivery) {
        self.0.push(*packet);
    }
}

fn packets(case: &Case, seed: u64) -> Vec<Delivery> {
    let mut packets = Packets::default();
    assert_eq!(case.watch(&Options { seed, ..Options::default() }, &mut packets).verdict, Verdict::Passed);
    packets.0
}

#[test]
fn a_full_link_and_a_late_completion_change_some_runs() {
    let times = |fault| {
        let case =
            Case::new(&STREAM).set(FREE).set("latency=100 call_time=10 copy_bandwidth=1GB/s").set(fault);
        (0..20)
            .map(|seed| packets(&case, seed).iter().map(|it| it.sent_ns).collect::<Vec<_>>())
            .collect::<BTreeSet<_>>()
            .len()
    };
    assert_eq!(times(""), 1);
    assert!(times("link_full=2") > 1 && times("late_completion=true") > 1);
}

#[test]
fn a_failed_registration_makes_a_message_go_in_fragments() {
    let fragments = |fault| {
        let case = Case::new(&STREAM).set(FREE).set("rendezvous=get").set(fault);
        let is_fragment = |it: &Delivery| Packet::decode(&it.header).unwrap().name() == "FRAG";
        (0..20).flat_map(|seed| packets(&case, seed)).filter(is_fragment).count()
    };
    assert!(fragments("") == 0 && fragments("failed_registration=1") > 0);
}

#[test]
fn every_mechanism_passes_a_sweep_with_every_fault() {
    let exchange = "
        for k in 0..4 { r[k] = irecv(from=any, tag=k % 2); s[k] = isend(to=(rank + k) % ranks, tag=k % 2, size=700 * k) }
        waitall(s); waitall(r); allreduce(value=rank); barrier()";
    for mechanism in [
        "rendezvous=get rdma_size=512 registration_cache=1",
        "rendezvous=put rdma_size=512 ranks_per_host=2",
        "rendezvous=both ranks_per_host=1",
        "rails=3 sequence_bits=2 fragment_size=300",
        "window=2 credits=1000 fragment_size=300 acknowledge=fragment",
        "descriptors=1 retry_time=50 promote_after=1",
        "remote.offload=true ranks_per_host=2 descriptors=2",
        "drain=1 drain_per_peer=1 backoff=9 poll_time=5 wake_time=300",
        "progress=background",
        "matching=any buffering=any completion=any collectives=any progress=any",
    ] {
        let faulty = |program: &str| {
            let case =
                Case::new(&[("0..4", program)]).set(FREE).set("latency=100 overhead=10 jitter_percent=90");
            case.set("link_full=2 late_completion=true failed_registration=1").set(mechanism)
        };
        assert_eq!(faulty(exchange).sweep(100).verdict, Verdict::Passed, "{mechanism}");
        // A shrunk run is told by the search's own replay, which fails unless the two agree on every step.
        let failing = faulty(&format!("{exchange}; assert rank > 0"));
        for schedule in [Schedule::Timed, Schedule::Adversarial].map(Some) {
            let shrunk = failing.with(Options { runs: 2, schedule, ..Options::default() }).shrunk.unwrap();
            assert!(shrunk.steps_after < shrunk.steps_before, "{mechanism}");
        }
    }
}

#[test]
fn polls_serve_peers_in_the_order_of_arrival() {
    let case = Case::new(&[
        ("0", "compute(1ms); repeat 6 { recv(from=any) }"),
        ("1..4", "repeat 2 { compute((4 - rank) * 70 + 1); send(to=0) }"),
    ]);
    let senders: Vec<u32> = packets(&case.set(FREE), 0).iter().map(|packet| packet.from.0).collect();
    // They are sent at 71 and 142, at 141 and 282, and at 211 and 422.
    assert_eq!(senders, [3, 2, 3, 1, 2, 1]);
}

#[derive(Debug)]
struct Model {
    room: usize,
    reorders: bool,
}

impl LinkModel for Model {
    fn refuses(&self, backlog: &Backlog<'_>, _: &Header, _: u64) -> bool {
        backlog.packets.len() >= self.room
    }

    fn may_overtake(&self, _: &Backlog<'_>, _: usize) -> bool {
        self.reorders
    }
}

#[test]
fn a_users_link_decides_what_is_refused_and_what_overtakes() {
    let case = Case::new(&STREAM).on("openmpi-5-sm").set("promote_after=0");
    for (room, reorders, expected) in [
        (9, false, None),
        (1, true, None),
        (9, true, Some(Property::Ordering)),
        (0, false, Some(Property::Deadlock)),
    ] {
        let link: Arc<dyn LinkModel> = Arc::new(Model { room, reorders });
        assert_eq!(
            broken(&case.with(Options { runs: 30, link: Some(link), ..Options::default() })),
            expected
        );
    }
}
