//! Whatever a program can observe is explored, or is named under `assumes`, or leaves the verdict `incomplete`.

use super::{built, expect, result};
use crate::support::Scratch;
use serde_json::{Value, json};

fn claims() -> Scratch {
    built("tests/it/compiled/claims.c")
}

fn check(scratch: &Scratch, arguments: &str) -> Value {
    scratch.rendez(&format!("check --json {arguments}")).json()
}

fn assumptions(report: &Value) -> Vec<&str> {
    report["assumes"].as_array().into_iter().flatten().map(|it| it["text"].as_str().unwrap()).collect()
}

#[test]
fn the_time_stamp_counter_is_a_virtual_clock() {
    let scratch = built("tests/it/compiled/counter.c");
    expect(
        &scratch,
        &[
            ("-n 2 -- ./counter saves_by_rdtsc", "mismatch", "MPI_Barrier"),
            ("-n 2 -- ./counter saves_by_rdtscp", "mismatch", "MPI_Barrier"),
            ("-n 2 -- ./counter polls_for_a_minute", "holds", ""),
            ("-n 1 -- ./counter keeps_registers", "holds", ""),
            ("-n 1 -- ./counter starts_programs", "holds", ""),
        ],
    );
    scratch.rendez("sim -n 2 --runs 2 -- ./counter keeps_registers").exits(0);
    let report = check(&scratch, "-n 1 -- ./counter none");
    assert!(assumptions(&report).iter().any(|text| text.contains("rdrand")), "{report:#}");
}

#[test]
fn times_and_numbers_from_system_calls_are_virtual() {
    expect(
        &claims(),
        &[
            ("-n 2 -- ./claims saves_by_system_call 0", "deadlock", ""),
            ("-n 2 -- ./claims saves_by_system_call 1", "deadlock", ""),
            ("-n 1 -- ./claims knows_its_first_thread", "holds", ""),
        ],
    );
}

#[test]
fn a_watchdog_is_no_failure_and_hides_no_hang() {
    expect(
        &claims(),
        &[
            ("-n 2 -- ./claims has_a_watchdog 0", "holds", ""),
            ("-n 2 -- ./claims has_a_watchdog 1", "holds", ""),
            ("-n 2 -- ./claims has_a_watchdog 2", "holds", ""),
            ("-n 2 -- ./claims has_a_watchdog 3", "holds", ""),
            ("-n 1 -- ./claims hangs_under_a_watchdog", "deadlock", ""),
            ("-n 2 -- ./claims jumps_out_of_its_loop", "holds", ""),
            ("-n 1 -- ./claims times_out_before_its_watchdog", "holds", ""),
        ],
    );
}

#[test]
fn a_long_timer_may_expire_at_one_rank_before_another() {
    expect(
        &claims(),
        &[
            ("-n 2 -- ./claims saves_by_long_timer 0", "mismatch", "MPI_Barrier"),
            ("-n 2 -- ./claims saves_by_long_timer 1", "holds", ""),
        ],
    );
}

#[test]
fn a_job_with_few_readings_still_comes_to_its_limit_of_real_time() {
    expect(
        &claims(),
        &[
            ("-n 2 -- ./claims stops_after_a_day 0", "deadlock", ""),
            ("-n 2 -- ./claims stops_after_a_day 1", "holds", ""),
        ],
    );
}

#[test]
fn a_poll_may_succeed_after_each_timeout_of_its_loop() {
    let scratch = claims();
    expect(
        &scratch,
        &[
            ("-n 2 --trace t -- ./claims tries_again 3", "assertion", ""),
            ("-n 2 -- ./claims tries_again 6", "holds", ""),
        ],
    );
    scratch.rendez("replay t --expect assertion -- ./claims tries_again 3").exits(0);
}

#[test]
fn clocks_that_steer_only_an_argument_are_set_apart_in_both_searches() {
    expect(
        &claims(),
        &[
            ("-n 4 -- ./claims picks_tag_by_clock", "deadlock", ""),
            ("-n 4 --profile native -- ./claims picks_tag_by_clock", "deadlock", ""),
        ],
    );
}

#[test]
fn what_is_not_explored_is_named_only_for_a_program_that_meets_it() {
    let scratch = claims();
    for (case, verdict, words) in [
        ("sets_a_timerfd", "incomplete", Some("timerfd_create")),
        ("asks_a_files_time", "holds", Some("times of the files")),
        ("runs_a_command", "holds", Some("processes that ranks start")),
        ("is_killed_by_timer", "holds", Some("no timer kills")),
        ("joins_no_part", "holds", Some("MPI_UNDEFINED")),
        ("takes_turns", "holds", Some("the same files")),
        ("only_writes_a_file", "holds", None),
    ] {
        let report = check(&scratch, &format!("-n 2 -- ./claims {case}"));
        let is_named = match (&assumptions(&report)[..], words) {
            ([text], Some(words)) => text.contains(words),
            (texts, words) => texts.is_empty() && words.is_none(),
        };
        assert!(result(&report) == verdict && is_named, "{case}: {report:#}");
    }
}

#[test]
fn a_read_beside_busy_data_is_found_by_its_effect() {
    let scratch = claims();
    let line =
        include_str!("claims.c").lines().position(|line| line.contains("receives the halo")).unwrap() + 1;
    for effect in 1..=4 {
        let report = check(&scratch, &format!("-n 2 -- ./claims reads_late {effect}"));
        let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report:#}") };
        assert_eq!(
            json!([finding["property"], finding["notes"][0]["at"]["line"]]),
            json!(["integrity", line])
        );
    }
    let report = check(&scratch, "-n 2 -- ./claims reads_late 0");
    assert_eq!(result(&report), "holds");
    assert!(assumptions(&report)[0].contains(&format!("claims.c:{line}")), "{report:#}");
}

#[test]
fn a_later_thread_and_the_kernel_cannot_touch_a_buffer_unnoticed() {
    expect(
        &claims(),
        &[
            ("-n 1 -- ./claims thread_writes_to_large_buffer", "integrity", "send buffer"),
            ("-n 1 -- ./claims writes_parts_out", "integrity", "reads the receive buffer"),
        ],
    );
}

#[test]
fn a_race_of_appends_before_any_call_names_a_call_and_says_that_both_write() {
    let report = check(&claims(), "-n 2 -- ./claims appends_early");
    let [one, other] = &report["warnings"][0]["notes"].as_array().unwrap()[..] else { panic!("{report:#}") };
    for note in [one, other] {
        assert_eq!(note["text"], "writes the file before this call", "{report:#}");
        assert!(note["at"]["line"].is_u64(), "{report:#}");
    }
}

#[test]
fn the_entry_for_a_deadlock_hides_all_that_its_send_causes() {
    let scratch = claims();
    let report = check(&scratch, "-n 2 -- ./claims blocks_in_two_ways 0");
    scratch.write("known", report["findings"][0]["suppression"].as_str().unwrap());
    expect(&scratch, &[("-n 2 --suppress known -- ./claims blocks_in_two_ways 1", "holds", "")]);
}

#[test]
fn a_hang_that_no_buffering_cures_is_told_once_and_hides_no_other_deadlock() {
    let scratch = claims();
    let report = check(&scratch, "-n 3 -- ./claims hangs 0");
    let [hang] = &report["findings"].as_array().unwrap()[..] else { panic!("{report:#}") };
    assert!(hang.get("steps").is_none(), "{report:#}");
    let report = check(&scratch, "-n 3 -- ./claims hangs 1");
    assert_eq!(report["findings"].as_array().unwrap().len(), 2, "{report:#}");
}
