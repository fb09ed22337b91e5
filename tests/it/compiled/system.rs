//! Clocks, timers, signals, threads and process numbers of compiled programs.

use super::python::python;
use super::{built, expect, result};
use crate::support::Scratch;

fn programs() -> Scratch {
    built("tests/it/compiled/system.c")
}

#[test]
fn a_clock_is_harmless_unless_each_rank_steers_by_its_own() {
    let scratch = programs();
    expect(
        &scratch,
        &[
            ("-n 3 -- ./system sends_every_clock", "holds", ""),
            ("-n 2 -- ./system saves_by_agreed_clock", "holds", ""),
            ("-n 2 -- ./system saves_by_own_timer 0", "mismatch", "MPI_Barrier"),
            ("-n 2 -- ./system saves_by_own_timer 600", "mismatch", "MPI_Barrier"),
        ],
    );
    for clock in 0..7 {
        expect(
            &scratch,
            &[(&format!("-n 2 -- ./system saves_by_own_clock {clock}"), "mismatch", "MPI_Barrier")],
        );
    }
}

#[test]
fn the_clocks_of_any_two_ranks_may_disagree() {
    let scratch = programs();
    for partner in 1..7 {
        expect(
            &scratch,
            &[(&format!("-n 7 -- ./system two_meet_by_own_clocks {partner}"), "deadlock", "waits for ever")],
        );
    }
}

#[test]
fn waiting_takes_virtual_time_only() {
    let scratch = programs();
    for command in ["check", "sim"] {
        for case in ["sleeps_for_hours", "watches_the_clock", "waits_for_timers"] {
            scratch.rendez(&format!("{command} -n 2 -- ./system {case}")).exits(0);
        }
    }
}

#[test]
fn a_polling_loop_may_nap_and_may_time_out() {
    expect(
        &programs(),
        &[
            ("-n 2 -- ./system naps_between_polls 0", "holds", ""),
            ("-n 2 -- ./system naps_between_polls 1", "holds", ""),
            ("-n 2 -- ./system times_out 0", "holds", ""),
            ("-n 2 -- ./system times_out 1", "assertion", ""),
            ("-n 2 -- ./system is_alarmed 0", "holds", ""),
            ("-n 2 -- ./system is_alarmed 1", "assertion", ""),
        ],
    );
}

#[test]
fn a_timer_fires_when_the_program_has_waited_for_it_and_no_sooner() {
    expect(
        &programs(),
        &[
            ("-n 1 -- ./system polls_for_many_periods", "holds", ""),
            ("-n 1 -- ./system spins_for_a_timer", "holds", ""),
            ("-n 3 -- ./system has_a_watchdog_that_aborts", "holds", ""),
            ("-n 2 -- ./system has_a_watchdog 0", "holds", ""),
            ("-n 2 -- ./system has_a_watchdog 1", "assertion", ""),
        ],
    );
}

#[test]
fn process_numbers_random_numbers_and_host_names_repeat() {
    expect(
        &programs(),
        &[
            ("-n 3 -- ./system sends_process_numbers", "holds", ""),
            ("-n 3 -- ./system sends_random_numbers", "holds", ""),
            ("-n 2 -- ./system compares_hosts 0", "holds", ""),
            ("-n 2 -- ./system compares_hosts 1", "assertion", ""),
        ],
    );
}

#[test]
fn only_a_signal_of_its_own_making_is_the_programs_fault() {
    let scratch = programs();
    expect(
        &scratch,
        &[
            ("-n 3 -- ./system handles_faults 0", "holds", ""),
            ("-n 2 -- ./system signals_itself 0", "holds", ""),
            ("-n 2 -- ./system signals_itself 1", "holds", ""),
            ("-n 2 -- ./system signals_itself 2", "assertion", ""),
            ("-n 1 -- ./system raises 15", "assertion", ""),
            ("-n 1 -- ./system overflows_a_thread", "assertion", "segmentation fault"),
            ("-n 1 -- ./system is_killed 15", "incomplete", "from outside"),
            ("-n 1 -- ./system is_killed 9", "incomplete", "from outside"),
        ],
    );
    assert!(scratch.rendez("check -n 2 -- ./system handles_faults 1").exits(1).stdout.contains("NULL = 1;"));
}

#[test]
fn a_rank_may_wait_for_its_threads() {
    expect(
        &programs(),
        &[
            ("-n 2 -- ./system polls_for_a_thread", "holds", ""),
            ("-n 2 -- ./system sleeps_for_a_thread", "holds", ""),
            ("-n 2 -- ./system polls_beside_an_idle_thread", "holds", ""),
            ("-n 2 -- ./system has_a_heartbeat", "holds", ""),
        ],
    );
}

#[test]
fn a_wrappers_timeout_runs_in_real_time() {
    expect(&programs(), &[("-n 2 -- timeout 600 ./system sleeps_for_hours", "holds", "")]);
}

fn source(name: &str) -> String {
    format!("{}/tests/it/compiled/{name}", env!("CARGO_MANIFEST_DIR"))
}

#[test]
#[ignore = "system tier: needs MPICH and g++"]
fn the_clocks_and_waits_of_cpp_are_virtual() {
    let scratch = Scratch::new();
    scratch.shell(&format!("mpicxx.mpich -g -DMPICH_SKIP_MPICXX '{}'", source("system.cpp"))).exits(0);
    expect(&scratch, &[("-n 3 -- ./a.out", "holds", "")]);
}

#[test]
#[ignore = "system tier: needs MPICH and gfortran"]
fn fortrans_clocks_are_virtual_and_its_handler_hides_no_crash() {
    let scratch = Scratch::new();
    scratch.shell(&format!("mpif90.mpich -g '{}'", source("system.f90"))).exits(0);
    expect(&scratch, &[("-n 2 -- ./a.out", "holds", "")]);
    assert!(scratch.rendez("check -n 2 -- ./a.out crash").exits(1).stdout.contains("nowhere = 1"));
}

#[test]
#[ignore = "system tier: needs mpi4py's wheel"]
fn pythons_clocks_are_virtual_even_before_it_imports_mpi() {
    let script = source("system.py");
    assert_eq!(result(&python("check --json -n 2", &[&script]).json()), "holds");
    assert_eq!(result(&python("check --json -n 2", &[&script, "own"]).json()), "mismatch");
}
