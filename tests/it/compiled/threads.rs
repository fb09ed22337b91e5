//! Programs in which several threads call MPI.

use super::python::python;
use super::{expect, result};
use crate::support::Scratch;

fn built() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("threads.c", include_str!("threads.c"));
    scratch.rendez("cc -g -pthread -fopenmp threads.c -o threads").exits(0);
    scratch
}

/// Each row is a case with its cure, and the result.
#[track_caller]
fn check(options: &str, rows: &[(&str, &str)]) {
    let scratch = built();
    for (case, due) in rows {
        expect(&scratch, &[(&format!("-n 2 {options}-- ./threads {case}"), due, "")]);
    }
}

#[test]
fn a_race_between_a_probe_and_its_receive_is_found_and_its_cures_hold() {
    check(
        "",
        &[
            ("probe_race", "truncation"),
            ("probe_race openmp", "truncation"),
            ("probe_race mprobe", "holds"),
            ("probe_race mutex", "holds"),
            ("probe_race critical", "holds"),
            ("iprobe_race", "deadlock"),
            ("iprobe_race mutex", "holds"),
        ],
    );
}

#[test]
fn threads_with_tags_and_communicators_of_their_own_take_one_run_in_each_order() {
    let report = built().rendez("check --json -n 2 -- ./threads apart").json();
    assert_eq!((result(&report), &report["coverage"]["runs"]), ("holds", &4.into()), "{report:#}");
    assert!(report["assumes"].to_string().contains("one of three orders"), "{report:#}");
}

#[test]
fn dependent_calls_are_tried_in_both_orders() {
    check(
        "",
        &[
            ("send_order", "assertion"),
            ("send_order any_tag", "assertion"),
            ("send_order any_order", "holds"),
            ("replies", "assertion"),
            ("replies tags", "holds"),
            ("needs_buffering", "assertion"),
            ("single_test", "assertion"),
            ("single_test succeeds", "assertion"),
            ("one_communicator", "usage"),
            ("one_request", "usage"),
        ],
    );
}

#[test]
fn what_threads_share_besides_messages_is_followed() {
    check(
        "",
        &[
            ("lock_order rwlock", "assertion"),
            ("lock_order omp_lock", "assertion"),
            ("lock_order c11", "assertion"),
            ("one_buffer", "integrity"),
            ("one_buffer mutex", "holds"),
            ("one_pointer", "assertion"),
            ("one_pointer mutex", "holds"),
            ("one_pointer same_bytes", "incomplete"),
        ],
    );
}

#[test]
fn ranks_need_not_run_their_threads_in_the_same_order() {
    let ran = built().rendez("check -n 2 -- ./threads tickets").exits(1);
    assert!(ran.stdout.contains("goes first in ranks 1, ") && !ran.stdout.contains("caveats"), "{ran:?}");
}

#[test]
fn a_job_is_deadlocked_only_if_no_thread_can_go_on() {
    check(
        "",
        &[
            ("siblings", "holds"),
            ("siblings late", "holds"),
            ("siblings locked", "deadlock"),
            ("all_receive", "deadlock"),
            ("one_request general", "holds"),
            ("progress_thread", "holds"),
            ("waits spin", "holds"),
            ("waits pipe", "holds"),
            ("waits barrier", "holds"),
            ("waits sleeps", "holds"),
            ("one_caller hangs", "deadlock"),
        ],
    );
}

#[test]
fn threads_are_not_scheduled_where_only_one_calls() {
    let report = built().rendez("check --json -n 2 -- ./threads one_caller").json();
    assert_eq!((result(&report), &report["coverage"]["runs"]), ("holds", &1.into()), "{report:#}");
}

#[test]
fn a_trace_of_threads_is_replayed_without_the_program() {
    let scratch = built();
    scratch.rendez("check -n 2 --trace race.trace -- ./threads probe_race").exits(1);
    let replayed = scratch.rendez("replay race.trace -- ./threads probe_race").exits(1);
    assert!(replayed.stdout.contains("the program was not run"), "{replayed:?}");
}

#[test]
fn the_engine_runs_threads_in_many_orders_too() {
    check(
        "--profile native ",
        &[("probe_race", "truncation"), ("probe_race mprobe", "holds"), ("all_receive", "deadlock")],
    );
    let scratch = built();
    for (case, status) in
        [("probe_race", 1), ("probe_race mutex", 0), ("siblings late", 0), ("progress_thread", 0)]
    {
        scratch.rendez(&format!("sim -n 2 --runs 8 -- ./threads {case}")).exits(status);
    }
}

#[test]
#[ignore = "system tier: needs mpi4py's wheel"]
fn pythons_threads_race_unless_they_lock_or_receive_objects() {
    for (cure, due) in [("none", "assertion"), ("lock", "holds"), ("objects", "holds")] {
        let report = python("check --json -n 2", &["tests/it/compiled/threads.py", cure]).json();
        assert_eq!(result(&report), due, "{report:#}");
    }
}
