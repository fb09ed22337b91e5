//! `rendez sim` from the command line: what a seed repeats, and the costs of progress.

use crate::support::rendez;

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
