//! `rendez sim` from the command line: what a seed repeats, and the costs of progress.

use crate::support::{Scratch, rendez};

#[test]
fn a_sweep_prints_the_same_bytes_on_any_number_of_threads() {
    for file in ["next-round", "compositor", "fanin"] {
        let sweep = |threads| {
            rendez(&format!("sim examples/scenarios/{file}.toml --seed 7 --runs 40 --threads {threads}"))
                .stdout
        };
        let alone = sweep(1);
        assert!(alone.contains("swept") && alone == sweep(2) && alone == sweep(5), "{file}:\n{alone}");
    }
}

/// The figures of `docs/simulation.md`, as a percentage of the run with free polls and no interrupts.
#[test]
fn back_off_recovers_the_polls_of_an_idle_link_and_not_the_interrupts() {
    let time = |settings: &str| {
        let ran = rendez(&format!("sim examples/simulation/idle-link.toml --json {settings}"));
        ran.exits(0).json()["virtual_ns"].as_u64().unwrap()
    };
    let ideal = time("--set remote.poll_time=0 --set timer_every=0");
    for (settings, percent) in [
        ("--set timer_every=0", 190..210),
        // They take 10% of each rank's time, and the neighbours wait for all eight ranks' share.
        ("--set remote.poll_time=0", 200..235),
        ("", 360..400),
        ("--set remote.backoff=1024", 205..240),
        ("--set remote.backoff=1024 --set timer_every=0", 100..110),
    ] {
        let found = 100 * time(settings) / ideal;
        assert!(percent.contains(&found), "{settings}: {found}%");
    }
}

#[test]
fn service_is_told_only_where_a_rank_picks_among_senders() {
    for (receives, told) in [
        ("recv(from=1); recv(from=2)", false),
        ("repeat 2 { recv(from=any) }", true),
        ("who = any; repeat 2 { recv(from=who) }", true),
        ("r[0] = irecv(from=1); r[1] = irecv(from=2); repeat 2 { waitany(r) }", true),
    ] {
        let scenario = format!(
            "[[process]]\nranks = '0'\nprogram = '{receives}'\n[[process]]\nranks = '1..3'\nprogram = 'send(to=0)'"
        );
        let ran = Scratch::new().write("s.toml", &scenario).rendez("sim s.toml").exits(0);
        assert_eq!(ran.stdout.contains("Service at rank 0"), told, "{receives}");
    }
}

#[test]
fn a_ready_send_behind_another_message_needs_a_second_receive() {
    for (receiver, status) in [("signal(); q = irecv(from=0)", 1), ("q = irecv(from=0); signal()", 0)] {
        let scenario = format!(
            "profile = 'openmpi-5-sm'
             [[process]]\nranks = '0'\nprogram = 'await(); s = isend(to=1); rsend(to=1); wait(s)'
             [[process]]\nranks = '1'\nprogram = 'r = irecv(from=0); {receiver}; waitall(r, q)'"
        );
        for command in ["check s.toml --json", "sim s.toml --runs 200 --json"] {
            let ran = Scratch::new().write("s.toml", &scenario).rendez(command).exits(status);
            assert_eq!(ran.json()["property"] == "usage", status == 1, "{command}");
        }
    }
}

/// The figures of `docs/simulation.md`, as multiples of the run with no daemon and no event library.
#[test]
fn only_a_lost_core_slows_the_solver_by_orders_of_magnitude() {
    let time = |settings: &str| {
        let ran =
            rendez(&format!("sim examples/simulation/idle-link.toml --set sweeps=200 --json {settings}"));
        ran.exits(0).json()["virtual_ns"].as_f64().unwrap()
    };
    let usual = time("");
    for (settings, factors) in [
        ("--set event_poll_time=2us", 1.05..1.5),
        ("--set daemon_core=own", 40.0..100.0),
        ("--set daemon_core=own --set while_waiting=yield", 1.0..2.0),
        ("--set daemon_core=shared --set while_waiting=yield", 100.0..200.0),
    ] {
        let factor = time(settings) / usual;
        assert!(factors.contains(&factor), "{settings}: {factor}");
    }
}

#[test]
fn the_default_layout_of_shared_memory_is_that_of_a_real_run() {
    let scenario = "profile = 'native'
        [[process]]\nranks = '0'\nprogram = 'for source in 1..8 { recv(from=source) }'
        [[process]]\nranks = '1..8'\nprogram = 'send(to=0)'";
    for home in ["receiver", "sender"] {
        let [real, simulated] = ["run", "sim"].map(|command| {
            let arguments =
                format!("{command} s.toml --json --set shm_pool=per-process --set shm_rings_at={home}");
            Scratch::new().write("s.toml", scenario).rendez(&arguments).exits(0).json()["shared_memory"]
                .take()
        });
        for rank in 0..8 {
            assert_eq!(real[rank]["allocations"], simulated[rank]["allocations"], "{home}");
            assert!(
                real[rank]["start_ns"].as_u64() > Some(0) && real[rank]["mapped_bytes"].as_u64() > Some(0)
            );
        }
        // The model's pages are 4 KiB.
        if rustix::param::page_size() == 4096 {
            assert_eq!(real[0]["touched_bytes"], simulated[0]["touched_bytes"], "{home}");
        }
    }
}

#[test]
fn a_program_reports_its_shared_memory_only_on_request_and_apart_from_its_output() {
    let scratch = Scratch::with_app("examples/mpi/ring.c");
    assert_eq!(scratch.shell("rendez run -n 3 -- ./app").exits(0).stderr, "");
    let ran = scratch.shell("rendez run -n 3 --shared-memory -- ./app").exits(0).says("time to start");
    assert!(!ran.stdout.contains("Shared memory"));
}
