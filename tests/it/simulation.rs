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
