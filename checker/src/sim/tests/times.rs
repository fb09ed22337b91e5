//! Virtual times, each worked out by hand from the profile's figures.

use super::*;
use rendez_protocols::profile::Distance;

fn one_message(size: u64, settings: &str) -> SimResult {
    Case::new(&[("0", &format!("send(to=1, size={size})")), ("1", "recv(from=0)")])
        .set(FREE)
        .set(settings)
        .passes()
}

#[test]
fn each_cost_of_an_eager_message_counts() {
    for (settings, ns) in [
        ("", 0),
        ("latency=700", 700),
        ("overhead=30", 30 + 30),
        ("bandwidth=1GB/s", 1000),
        ("copy_bandwidth=1GB/s", 1000 + 1000),
        ("copy_bandwidth=1GB/s in_place_min=1000", 1000),
        // The send, and then the receiver's finish.
        ("call_time=10", 10 + 10),
        ("latency=700 wake_time=50", 750),
        // The ninth poll is the first to start after the arrival. One more ends the turn, and one is in the finish.
        ("latency=700 poll_time=90", 11 * 90),
        ("local.latency=1 remote.latency=900 ranks_per_host=1", 900),
    ] {
        assert_eq!(one_message(1000, settings).virtual_ns, ns, "{settings}");
    }
}

#[test]
fn each_cost_of_a_rendezvous_counts() {
    let rdma = "latency=100 rdma_overhead=7 rdma_bandwidth=1GB/s";
    for (settings, ns) in [
        // RNDV, ACK, FRAG.
        ("latency=100".into(), 300),
        // RNDV and ACK, then two fragments, each acknowledged before the next.
        ("latency=100 fragment_size=1000 pipeline=1 acknowledge=fragment".into(), 600),
        // RGET, a copy by the processor, FIN.
        (format!("{rdma} rendezvous=get"), 100 + 2007 + 100),
        // RGET, a read there and back, FIN.
        (format!("{rdma} rendezvous=get ranks_per_host=1"), 100 + 2207 + 100),
        // RNDV, PUT, a write and its completion, FIN.
        (format!("{rdma} rendezvous=put ranks_per_host=1"), 200 + 2207 + 100),
        // Each side registers one page.
        ("rendezvous=get register_time=500 register_page_time=3".into(), 2 * 503),
        // Two rails carry a fragment each at the same time.
        ("bandwidth=1GB/s fragment_size=1000".into(), 2000),
        ("bandwidth=1GB/s fragment_size=1000 rails=2".into(), 1000),
    ] {
        assert_eq!(one_message(2000, &settings).virtual_ns, ns, "{settings}");
    }
}

#[test]
fn a_run_counts_its_events_and_says_where_the_time_went() {
    let case =
        Case::new(&[("0", "compute(500); send(to=1, size=100); send(to=null)"), ("1", "recv(from=0)")]);
    let report = case.set(FREE).set("call_time=10 overhead=30 copy_bandwidth=1GB/s latency=200").passes();
    assert_eq!((report.messages, report.events), (1, 4 + 2 + 1));
    assert_eq!(report.spent[0], Spent { compute_ns: 500, calls_ns: 60, copying_ns: 100, ..Spent::default() });
    // The packet leaves at 640 and arrives at 840; the receiver has waited since 10.
    assert_eq!(report.spent[1], Spent { calls_ns: 50, copying_ns: 100, waiting_ns: 830, ..Spent::default() });
}

#[test]
fn a_cached_registration_is_paid_for_once() {
    for (cache, times) in [(0, 5), (1, 1)] {
        let case =
            Case::new(&[("0", "repeat 5 { send(to=1, size=8KiB) }"), ("1", "repeat 5 { recv(from=0) }")]);
        let settings =
            format!("rendezvous=get register_time=500 register_page_time=3 registration_cache={cache}");
        assert_eq!(case.set(FREE).set(&settings).passes().spent[0].registration_ns, times * 506);
    }
}

#[test]
fn a_packet_that_finds_no_descriptor_is_tried_again_at_intervals() {
    for (busy, ns) in [(0, 400 + 100), (900, 1200 + 100)] {
        let receiver = format!("compute({busy}); repeat 2 {{ recv(from=0) }}");
        let case = Case::new(&[("0", "repeat 2 { send(to=1) }"), ("1", &receiver)]);
        assert_eq!(case.set(FREE).set("latency=100 descriptors=1 retry_time=400").passes().virtual_ns, ns);
    }
}

#[test]
fn background_progress_overlaps_a_rendezvous_with_computing() {
    let sender = "r = isend(to=1, size=2000); compute(1000); wait(r)";
    for (progress, ns) in [("calls", 1000 + 200), ("background", 1000)] {
        let case = Case::new(&[("0", sender), ("1", "r = irecv(from=0); compute(1000); wait(r)")]);
        assert_eq!(case.set(FREE).set(&format!("latency=100 progress={progress}")).passes().virtual_ns, ns);
    }
}

#[test]
fn a_get_is_served_while_its_target_computes() {
    let case =
        Case::new(&[("0", "r = isend(to=1, size=2000); compute(1ms); wait(r)"), ("1", "recv(from=0)")]);
    let report = case.set(FREE).set("latency=100 rendezvous=get ranks_per_host=1").passes();
    assert_eq!(report.spent[1].total_ns(), 300);
}

#[test]
fn a_call_that_is_satisfied_on_entry_does_not_poll() {
    // The finish always polls.
    for (settings, polls) in [("", 1), ("always_poll=true", 4)] {
        let case = Case::new(&[("0", "repeat 3 { send(to=null) }"), ("1", "compute(1)")]);
        let report = case.set(FREE).set("poll_time=10").set(settings).passes();
        assert_eq!(report.spent[0].polling_ns, [0, 10 * polls, 0]);
    }
}

#[test]
fn a_long_wait_costs_no_events_and_back_off_spares_the_idle_link() {
    let remote_share = |backoff| {
        let case =
            Case::new(&[("0", "compute(100s); send(to=1)"), ("1", "recv(from=0)"), ("2", "compute(1)")]);
        let settings =
            format!("ranks_per_host=2 local.poll_time=10 remote.poll_time=990 remote.backoff={backoff}");
        let report = case.set(FREE).set(&settings).passes();
        assert_eq!(report.events, 8);
        (report.spent[1].polling_ns[Distance::Remote as usize] + 500_000_000) / 1_000_000_000
    };
    // One poll of 990 ns in every turn, or in every 99 turns of 10 ns.
    assert_eq!([remote_share(0), remote_share(98)], [99, 50]);
}

#[test]
fn interrupts_and_descheduling_take_their_share() {
    let lost = |settings| {
        Case::new(&[("0", "compute(9ms)")]).set(FREE).set(settings).passes().spent[0].interrupts_ns
    };
    assert_eq!(lost("timer_every=100us timer_time=10us"), 1_000_000);
    assert!((70..110).contains(&lost("deschedule_every=100us deschedule_time=1")));
}

#[test]
fn jitter_stretches_costs_up_to_its_bound() {
    let case = Case::new(&[("0", "send(to=1)"), ("1", "recv(from=0)")])
        .set(FREE)
        .set("latency=1000 jitter_percent=20");
    let times: Vec<u64> =
        (0..100).map(|seed| case.with(Options { seed, ..Options::default() }).virtual_ns).collect();
    let (least, most) = (*times.iter().min().unwrap(), *times.iter().max().unwrap());
    assert!((1000..1020).contains(&least) && (1180..=1200).contains(&most), "{least} to {most}");
}

#[test]
fn an_await_ends_when_its_signal_is_given() {
    let case = Case::new(&[("0", "repeat 3 { compute(100); signal(7) }"), ("1..4", "await(7)")]).set(FREE);
    let ends: Vec<u64> = case.passes().spent.iter().map(Spent::total_ns).collect();
    assert_eq!(ends, [300, 100, 200, 300]);
}

/// A user's link, even one that changes nothing, keeps every rank in step with the others.
#[test]
fn running_ahead_changes_no_time() {
    #[derive(Debug)]
    struct Plain;
    impl crate::node::LinkModel for Plain {}

    let halo = "repeat 12 {
        work = choose(1..3000); compute(work); doublings = choose(3..18)
        for k in 0..3 { r[k] = irecv(from=(rank + 6 - k) % 7) }
        for k in 0..3 { r[3 + k] = isend(to=(rank + 1 + k) % 7, size=1 << doublings) }
        waitall(r)
    }";
    for (profile, settings) in [
        ("openmpi-5-sm", ""),
        ("openmpi-1.3-tcp", ""),
        ("mpich-ucx", ""),
        ("native", "ranks_per_host=3"),
        ("native", "drain_per_peer=100 drain_when_ready=true"),
    ] {
        let case = Case::new(&[("0..7", halo)]).on(profile).set(settings).set("jitter_percent=0");
        let in_step = case.with(Options { link: Some(Arc::new(Plain)), ..Options::default() });
        assert_eq!(case.passes().spent, in_step.spent, "{profile} {settings}");
    }
}
