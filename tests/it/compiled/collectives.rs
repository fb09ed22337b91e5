//! Collectives and communicators of compiled programs, under each command.

use super::{built, expect};
use crate::support::Scratch;

fn programs() -> Scratch {
    built("tests/it/compiled/collectives.c")
}

#[test]
fn a_wildcard_goes_by_rank_in_its_communicator() {
    let scratch = programs();
    for command in ["sim --runs 5", "check", "run"] {
        for probes in [0, 1] {
            let job = format!("-n 4 --profile openmpi-1.3-sm -- ./collectives takes_by_rank {probes}");
            scratch.rendez(&format!("{command} {job}")).exits(0);
        }
    }
    expect(&scratch, &[("-n 4 -- ./collectives takes_by_rank", "assertion", "")]);
}

#[test]
fn the_cost_of_a_wait_does_not_grow_with_the_open_collectives() {
    let scratch = programs();
    let [few, many] = [2_000, 20_000].map(|open| {
        scratch
            .rendez(&format!("run -n 2 -- ./collectives many_open {open}"))
            .exits(0)
            .stdout
            .parse::<u64>()
            .unwrap()
    });
    // A wait that went over all of them would make it a hundred times as long.
    assert!(many < 30 * few + 500_000, "{few} µs for 2,000, and {many} µs for 20,000");
}

#[test]
fn the_states_of_an_allreduce_grow_with_its_ranks_alone() {
    let scratch = programs();
    let [few, many] = [16, 64].map(|ranks| {
        let report = scratch
            .rendez(&format!("check --json -n {ranks} -- ./collectives one_allreduce"))
            .exits(0)
            .json();
        report["states"].as_u64().unwrap()
    });
    assert!(many <= 5 * few, "{few} states for 16 ranks, and {many} for 64");
}

#[test]
fn every_command_runs_collectives_alone_and_behind_another_call() {
    let scratch = programs();
    for command in ["check", "sim", "run", "run --profile portable"] {
        for program in ["alone", "progresses_in_a_probe", "many_open 3"] {
            scratch.rendez(&format!("{command} -n 5 -- ./collectives {program}")).exits(0);
        }
    }
}

#[test]
fn a_search_tries_each_legal_way_of_synchronising_under_every_profile() {
    let scratch = programs();
    for options in ["", "--no-reduce", "--profile openmpi-5-sm", "--profile mpich-ucx --no-reduce"] {
        expect(
            &scratch,
            &[
                (&format!("-n 3 {options} -- ./collectives leaves_a_reduce_early"), "assertion", ""),
                (&format!("-n 3 {options} -- ./collectives leaves_a_reduce_early 1"), "holds", ""),
            ],
        );
    }
    expect(&scratch, &[("-n 4 -- ./collectives waits_in_a_half", "deadlock", "")]);
}

#[test]
fn a_disagreement_is_found_whichever_member_enters_first() {
    let scratch = programs();
    for program in ["ignores_the_root", "has_no_root", "has_a_one_sided_edge"] {
        for rank in [0, 1] {
            expect(
                &scratch,
                &[(&format!("-n 2 --allow-unfreed -- ./collectives {program} {rank}"), "mismatch", "")],
            );
        }
    }
}

#[test]
fn a_barrier_of_two_groups_waits_only_for_the_other_group() {
    expect(
        &programs(),
        &[("-n 3 --allow-unfreed -- ./collectives leaves_a_barrier_of_two_groups", "assertion", "")],
    );
}

#[test]
fn only_a_library_that_buffers_everything_is_sure_to_let_a_root_go_on() {
    let scratch = programs();
    for number in [-1, 0, 1] {
        for (options, due) in [
            ("--profile native", "deadlock"),
            ("--profile mpich-ucx", "deadlock"),
            ("--set buffering=all", "holds"),
        ] {
            let job =
                format!("-n 2 --allow-unfreed {options} -- ./collectives sends_after_its_broadcast {number}");
            expect(&scratch, &[(&job, due, "")]);
        }
    }
}
