//! The starved servers, and each ingredient of their starvation.

use crate::support::rendez;
use insta::assert_snapshot;
use std::ops::RangeInclusive;

const COMPOSITOR: &str = "examples/scenarios/compositor.toml";

/// Server 1's share of the first 60 matches, with five servers. Even service gives 0.20.
fn share(command: &str, settings: &str) -> f64 {
    let arguments =
        format!("{command} {COMPOSITOR} --set servers=5 --set frames=64 {settings} --outcomes --json");
    let report = rendez(&arguments).json();
    let sources = report["matches"][0].as_array().unwrap_or_else(|| panic!("no matches in {report}"));
    assert_eq!(sources.len(), 320);
    sources[..60].iter().filter(|&source| source == 1).count() as f64 / 60.0
}

#[track_caller]
fn assert_share(profile: &str, changes: &[&str], expected: RangeInclusive<f64>) {
    let changes: String = changes.iter().map(|change| format!(" --set {change}")).collect();
    for seed in 0..3 {
        let share = share("sim", &format!("--profile {profile} --seed {seed}{changes}"));
        assert!(expected.contains(&share), "{profile}{changes} with seed {seed} gives {share}");
    }
}

const STARVED: RangeInclusive<f64> = 0.95..=1.0;
const EVEN: RangeInclusive<f64> = 0.16..=0.25;

#[test]
fn shared_memory_drains_server_1_while_the_others_wait() {
    assert_snapshot!(rendez(&format!("sim {COMPOSITOR} --set frames=100 --expect bypass")).exits(0).stdout);
    assert_share("openmpi-1.3-sm", &[], STARVED);
}

#[test]
fn starvation_needs_the_scan_from_rank_0() {
    assert_share("openmpi-1.3-sm", &["matching=round-robin"], EVEN);
}

#[test]
fn starvation_needs_two_sends_outstanding() {
    assert_share("openmpi-1.3-sm", &["buffers=1"], 0.45..=0.55);
}

#[test]
fn either_rendezvous_or_draining_piles_the_headers_up() {
    assert_share("openmpi-1.3-sm", &["eager_limit=64KiB"], STARVED);
    assert_share("openmpi-1.3-sm", &["drain_per_peer=30KiB"], STARVED);
    assert_share("openmpi-1.3-sm", &["eager_limit=64KiB", "drain_per_peer=30KiB"], EVEN);
}

#[test]
fn slow_wake_ups_soften_the_starvation_only_if_a_frame_is_copied_faster_than_it_is_drawn() {
    let mean =
        |settings| (0..5).map(|seed| share("sim", &format!("{settings} --seed {seed}"))).sum::<f64>() / 5.0;
    assert!(mean("--set wake_time=50us") > 0.98);
    assert!(mean("--set copy_bandwidth=20GB/s") > 0.98);
    assert!((0.7..0.97).contains(&mean("--set wake_time=50us --set copy_bandwidth=20GB/s")));
}

#[test]
fn tcp_serves_almost_evenly() {
    assert_snapshot!(rendez(&format!("sim {COMPOSITOR} --set frames=100 --profile openmpi-1.3-tcp")).stdout);
    assert_share("openmpi-1.3-tcp", &[], EVEN);
}

#[test]
fn even_service_needs_eager_messages() {
    assert_share("openmpi-1.3-tcp", &["eager_limit=4KiB"], STARVED);
}

#[test]
fn even_service_needs_one_read_of_each_socket_in_a_turn() {
    assert_share("openmpi-1.3-tcp", &["drain_per_peer=0"], STARVED);
}

#[test]
fn even_service_needs_a_satisfied_receive_not_to_poll() {
    assert_share("openmpi-1.3-tcp", &["always_poll=true"], STARVED);
}

#[test]
fn the_search_finds_the_bypass_and_round_robin_cures_it() {
    assert_snapshot!("bypass", rendez(&format!("check {COMPOSITOR} --expect bypass")).exits(0).stdout);
    assert_snapshot!(
        "cured",
        rendez(&format!("check {COMPOSITOR} --set matching=round-robin")).exits(0).stdout
    );
}

#[test]
fn real_processes_starve_too() {
    let run =
        |settings| rendez(&format!("run {COMPOSITOR} --transport shm --set frames=100 --json {settings}"));
    let starved = run("--profile openmpi-1.3-sm --expect bypass").exits(0).json();
    assert_eq!(starved["messages"], 300);
    assert_eq!(run("--profile native").exits(0).json()["verdict"], "passed");
}
