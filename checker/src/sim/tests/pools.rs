//! Shared memory on a host, with each figure worked out by hand.

use super::*;
use rendez_protocols::Footprint;

const COSTLESS: &str = "shm_allocate_time=0 shm_lock_time=0 shm_page_time=0 shm_map_time=0 shm_far_write_time=0 shm_far_read_time=0";

fn fan_in(ranks: u32, settings: &str) -> SimResult {
    let case = Case::new(&[
        ("0", "repeat 2 * (ranks - 1) { recv(from=any) }"),
        (&format!("1..{ranks}"), "repeat 2 { send(to=0) }"),
    ]);
    case.set(FREE).set(COSTLESS).set(settings).passes()
}

fn each(report: &SimResult, figure: fn(&Footprint) -> u64) -> Vec<u64> {
    report.shared_memory.iter().map(figure).collect()
}

#[test]
fn with_no_pool_nothing_is_reported() {
    assert_eq!(fan_in(3, "shm_map_time=1ms").shared_memory, []);
    assert_eq!(fan_in(3, "shm_pool=per-host ranks_per_host=1").shared_memory, []);
}

#[test]
fn padding_multiplies_what_is_touched_up_to_a_page_for_each_allocation() {
    let layout =
        "shm_pool=per-host shm_connect=at-start shm_ring_size=1KiB shm_control_blocks=2 shm_control_size=64";
    for (padding, touched, mapped) in [
        ("64", 18 * 4096, 64 * 1152),
        ("4KiB", 64 * 3 * 4096, 64 * 3 * 4096),
        ("1MiB", 64 * 3 * 4096, 192 << 20),
    ] {
        let report = fan_in(65, &format!("{layout} shm_padding={padding}"));
        let due =
            Footprint { mapped_bytes: 65 * mapped, touched_bytes: touched, allocations: 192, start_ns: 0 };
        assert_eq!(report.shared_memory, [due; 65], "{padding}");
    }
}

#[test]
fn a_lock_puts_the_allocations_of_a_pools_ranks_in_sequence() {
    // Each of 8 ranks makes 14 allocations.
    for (settings, ns) in [
        ("shm_pool=per-host", 8 * 14 * 110),
        ("shm_pool=per-socket sockets_per_host=4", 2 * 14 * 110),
        ("shm_pool=per-process", 14 * 10),
        ("shm_pool=per-process shm_map_time=1000", 8 * 1000 + 14 * 10),
        ("shm_pool=per-process shm_page_time=1000", 4 * 1000 + 14 * 10),
        ("shm_pool=per-process cores_per_host=2", 4 * 14 * 10),
        ("shm_pool=per-host ranks_per_host=4", 4 * 6 * 110),
    ] {
        let report =
            fan_in(8, &format!("shm_connect=at-start shm_allocate_time=10 shm_lock_time=100 {settings}"));
        assert_eq!(each(&report, |it| it.start_ns), [ns; 8], "{settings}");
        assert!(report.spent.iter().all(|spent| spent.setup_ns == ns));
    }
}

#[test]
fn first_packets_queue_for_the_lock_and_later_ones_pay_nothing() {
    let setup_ns = |pool| {
        let report = fan_in(4, &format!("shm_pool={pool} shm_allocate_time=10 shm_lock_time=100"));
        assert_eq!(each(&report, |it| it.allocations), [0, 2, 2, 2]);
        report.spent.iter().map(|spent| spent.setup_ns).collect::<Vec<_>>()
    };
    assert_eq!([setup_ns("per-host"), setup_ns("per-process")], [[0, 220, 440, 660], [0, 20, 20, 20]]);
}

#[test]
fn rings_at_the_sender_spread_the_memory_and_make_the_receiver_map_every_segment() {
    let figures = |home| {
        let report = fan_in(
            4,
            &format!("shm_pool=per-process shm_ring_size=4KiB shm_padding=4KiB shm_rings_at={home}"),
        );
        [each(&report, |it| it.touched_bytes / 4096), each(&report, |it| it.mapped_bytes / (3 * 8192))]
    };
    assert_eq!(figures("receiver"), [[6, 0, 0, 0], [1, 2, 2, 2]]);
    assert_eq!(figures("sender"), [[3, 1, 1, 1], [4, 2, 2, 2]]);
}

#[test]
fn whoever_is_on_another_socket_than_the_ring_pays_for_each_packet() {
    for (settings, due) in [
        ("shm_pool=per-process", [0, 0, 6, 6]),
        ("shm_pool=per-process shm_rings_at=sender", [4 * 50, 0, 0, 0]),
        ("shm_pool=per-host shm_rings_at=sender shm_padding=4KiB", [4 * 50, 0, 0, 0]),
        // Rings that share pages cannot each be placed.
        ("shm_pool=per-host shm_rings_at=sender", [0, 0, 6, 6]),
    ] {
        let report =
            fan_in(4, &format!("sockets_per_host=2 shm_far_write_time=3 shm_far_read_time=50 {settings}"));
        assert_eq!(report.spent.iter().map(|spent| spent.copying_ns).collect::<Vec<_>>(), due, "{settings}");
    }
}
