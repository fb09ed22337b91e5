//! Ranks that share cores. The times are worked out by hand, and hold for every order of the run queues.

use super::*;

const PING_PONG: [(&str, &str); 2] =
    [("0", "repeat 10 { send(to=1); recv(from=1) }"), ("1", "repeat 10 { recv(from=0); send(to=0) }")];

fn on_one_core(processes: &[(&str, &str)], settings: &str) -> SimResult {
    Case::new(processes).set(FREE).set("cores_per_host=1 time_slice=1ms switch_time=0").set(settings).passes()
}

#[test]
fn a_message_on_one_core_takes_a_time_slice_if_ranks_spin_and_a_switch_if_they_do_not() {
    for (waiting, each_ns) in [("spin", 1_000_100), ("yield", 100), ("sleep", 100)] {
        let ns = on_one_core(&PING_PONG, &format!("switch_time=100 while_waiting={waiting}")).virtual_ns;
        // If rank 1 has the core first, it waits once more.
        assert!((19 * each_ns..=21 * each_ns).contains(&ns), "{waiting}: {ns} ns");
    }
}

#[test]
fn a_spinning_rank_polls_while_it_has_the_core_and_is_in_the_run_queue_otherwise() {
    let report = on_one_core(&PING_PONG, "poll_time=10");
    for spent in report.spent {
        let percent = |ns: u64| 100 * ns / spent.total_ns();
        assert!((45..=55).contains(&percent(spent.polling_ns[1])), "{spent:?}");
        assert!((45..=55).contains(&percent(spent.run_queue_ns)), "{spent:?}");
    }
}

#[test]
fn computing_is_cut_into_time_slices_however_long_it_lasts() {
    for work_ms in [5, 3_600_000] {
        let report = on_one_core(&[("0..3", &format!("compute({work_ms}ms - 1)"))], "switch_time=1us");
        assert!(report.spent.iter().all(|spent| spent.compute_ns == work_ms * 1_000_000 - 1));
        // There is a switch between each two slices. The first two ranks end a nanosecond before their last slice.
        assert_eq!(report.virtual_ns, 3 * (work_ms * 1_000_000 - 1) + (3 * work_ms - 1) * 1000);
    }
}

#[test]
fn only_a_rank_that_spins_takes_time_from_one_that_computes() {
    let processes = [("0", "compute(100ms); send(to=1)"), ("1", "recv(from=0)")];
    for (waiting, ms) in [("spin", 199..=202), ("yield", 100..=100), ("sleep", 100..=100)] {
        let report = on_one_core(&processes, &format!("poll_time=10 while_waiting={waiting}"));
        assert!(ms.contains(&(report.virtual_ns / 1_000_000)), "{waiting}: {report:?}");
        assert_eq!(report.spent[1].waiting_ns > 98_000_000, waiting == "sleep", "{report:?}");
    }
}

#[test]
fn a_failed_test_yields_whether_or_not_its_loop_counts() {
    for counting in ["", "tries += 1"] {
        let program = format!(
            "repeat 10 {{
               r = irecv(from=1 - rank); send(to=1 - rank); tries = 0
               loop {{ m = test(r); if m.found {{ break }}; {counting} }}
               assert tries >= 0
             }}"
        );
        for (waiting, is_quick) in [("spin", false), ("yield", true), ("sleep", true)] {
            let settings = format!("call_time=1us while_waiting={waiting}");
            let ns = on_one_core(&[("0..2", &program)], &settings).virtual_ns;
            assert_eq!(ns < 1_000_000, is_quick, "{waiting} with `{counting}`: {ns} ns");
        }
    }
}

#[test]
fn a_core_that_falls_idle_takes_a_rank_that_waits_for_another() {
    let case = Case::new(&[("0..2", "compute(10ms)"), ("2..4", "compute(1)")]).set(FREE);
    let case = case.set("cores_per_host=2 switch_time=0");
    for seed in 0..20 {
        let ns = case.with(Options { seed, ..Options::default() }).virtual_ns;
        assert!((10_000_000..10_000_010).contains(&ns), "seed {seed}: {ns} ns");
    }
}

#[test]
fn a_daemon_halves_the_speed_of_a_rank_beside_it_and_costs_time_slices_if_it_displaces_one() {
    let time = |settings: &str| {
        let case = Case::new(&[("0..4", "repeat 200 { compute(100us); barrier() }")]).set(FREE);
        case.set("time_slice=1ms switch_time=0").set(settings).passes().virtual_ns / 1_000_000
    };
    assert_eq!(
        [time(""), time("daemon_core=own cores_per_host=5"), time("daemon_core=shared cores_per_host=5")],
        [20; 3]
    );
    assert!((38..=42).contains(&time("daemon_core=shared")));
    assert!(time("daemon_core=own") >= 200);
    assert!((38..=42).contains(&time("daemon_core=own while_waiting=yield")));
}

#[test]
fn hosts_share_no_cores_with_each_other() {
    assert_eq!(on_one_core(&[("0..6", "compute(10ms - 1)")], "ranks_per_host=2").virtual_ns, 20_000_000 - 2);
}

#[test]
fn a_deadlock_is_found_however_ranks_wait() {
    for waiting in ["spin", "yield", "sleep"] {
        let case = Case::new(&[("0..5", "recv(from=(rank + 1) % 5)")]).on("native");
        let case = case.set(&format!("cores_per_host=2 daemon_core=shared while_waiting={waiting}"));
        assert_eq!(broken(&case.sweep(1)), Some(Property::Deadlock));
    }
}

/// `passes` also asserts that each rank's time is all accounted for.
#[test]
fn every_protocol_finishes_on_shared_cores_which_are_never_used_twice_at_once() {
    let program = "repeat 6 {
        work = choose(1..30000); compute(work); doublings = choose(3..18)
        for k in 0..2 { r[k] = irecv(from=(rank + 6 - k) % 7) }
        for k in 0..2 { r[2 + k] = isend(to=(rank + 1 + k) % 7, size=1 << doublings) }
        if rank == 3 { loop { m = testall(r); if m.found { break } } } else { waitall(r) }
        if rank == 0 { signal() }; if rank == 5 { await() }
        allreduce()
    }";
    let variants = [
        ("openmpi-5-sm", "time_slice=10us"),
        ("openmpi-1.3-openib", "descriptors=2 event_poll_time=300 timer_every=50us timer_time=5us"),
        ("mpich-ucx", "daemon_core=shared time_slice=100 switch_time=0"),
        ("native", "progress=background shm_pool=per-host link_full=3"),
        ("native", "wake_time=2us"),
        ("portable", "time_slice=1us"),
    ];
    for ((profile, settings), waiting) in
        variants.iter().flat_map(|it| ["spin", "yield", "sleep"].map(|w| (it, w)))
    {
        for cores in 1..4 {
            let case = Case::new(&[("0..7", program)]).on(profile).set(settings);
            let report = case.set(&format!("cores_per_host={cores} while_waiting={waiting}")).passes();
            let running =
                |it: &Spent| it.total_ns() - it.run_queue_ns - it.waiting_ns - it.interrupts_ns - it.setup_ns;
            let running_ns: u64 = report.spent.iter().map(running).sum();
            // A poll that is under way at the end of a time slice is finished, and the core waits for that.
            assert!(running_ns <= cores * report.virtual_ns, "{profile} {settings} {waiting} on {cores}");
        }
    }
}

#[test]
fn the_event_library_is_polled_once_a_turn() {
    let case = Case::new(&[("0", "compute(1ms); send(to=1)"), ("1", "recv(from=0)")]).set(FREE);
    let spent = case.set("poll_time=10 event_poll_time=90").passes().spent[1];
    assert_eq!([spent.event_library_ns / 10_000, spent.polling_ns[1] / 10_000], [90, 10]);
}
