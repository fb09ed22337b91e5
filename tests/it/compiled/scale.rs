//! Choices that do not matter cost no stored state, and a search that is too large says what it has covered.

use super::{built, expect, result};
use crate::support::Scratch;
use serde_json::{Value, json};

fn scale() -> Scratch {
    built("tests/it/compiled/scale.c")
}

fn check(scratch: &Scratch, arguments: &str) -> Value {
    scratch.rendez(&format!("check --json {arguments}")).json()
}

#[test]
fn a_halo_stores_no_state_however_it_is_completed() {
    let scratch = scale();
    for case in ["waitall", "waitany", "timed_waitany", "waitsome", "testing", "wildcards"] {
        // Only a neighbour sends with a wildcard's tag, so it has no rival.
        let report = check(&scratch, &format!("-n 6 -- ./scale {case} 12"));
        assert_eq!((result(&report), &report["states"]), ("holds", &json!(0)), "{case}: {report:#}");
    }
}

#[test]
fn an_order_of_completion_that_shows_much_later_is_still_found() {
    let report = check(&scale(), "-n 3 -- ./scale order_shows 3");
    assert_eq!((result(&report), report["steps"].as_array().unwrap().len()), ("assertion", 1), "{report:#}");
}

#[test]
fn a_search_that_is_too_large_has_tried_the_likeliest_runs() {
    let scratch = scale();
    expect(
        &scratch,
        &[
            ("-n 4 --max-departures 1 -- ./scale fails_late 30", "assertion", ""),
            ("-n 4 --max-departures 1 -- ./scale fails_twice_late 6", "incomplete", "more than 1 departure"),
            ("-n 4 --max-departures 2 -- ./scale fails_twice_late 6", "assertion", ""),
            ("-n 4 --max-cpu 500ms -- ./scale remembers 30", "incomplete", "processor time"),
        ],
    );
    let coverage = &check(&scratch, "-n 4 --max-departures 1 -- ./scale remembers 5")["coverage"];
    // The natural run, and three departures in each step.
    assert_eq!((&coverage["departures"], &coverage["runs"]), (&json!(1), &json!(16)), "{coverage:#}");
    assert!(
        coverage["branching"][0]["at"]["text"].as_str().unwrap().contains("MPI_ANY_SOURCE"),
        "{coverage:#}"
    );
}

#[test]
fn a_first_run_that_is_late_still_covers_the_natural_schedule() {
    let scratch = scale();
    let late = |words: &str| check(&scratch, &format!("-n 3 --max-time 8s -- ./scale starts_slowly {words}"));
    let (correct, failing) = std::thread::scope(|scope| {
        let failing = scope.spawn(|| late("3 and fails"));
        (late("3"), failing.join().unwrap())
    });
    let covered = (result(&correct), &correct["coverage"]["departures"], &correct["states"]);
    assert_eq!(covered, ("incomplete", &json!(0), &json!(0)), "{correct:#}");
    assert_eq!(result(&failing), "assertion", "{failing:#}");
}

#[test]
fn a_state_whose_snapshot_had_no_room_is_reached_again() {
    let report = check(&scale(), "-n 16 --max-departures 1 -- ./scale rewrites 16");
    assert_eq!(
        (result(&report), report["findings"].as_array().unwrap().len()),
        ("assertion", 1),
        "{report:#}"
    );
}

#[test]
fn shards_together_have_every_outcome() {
    let scratch = scale();
    let outcomes = |shard: &str| {
        let report = check(&scratch, &format!("-n 4 --outcomes {shard} -- ./scale remembers 2"));
        report["outcomes"]
            .as_array()
            .unwrap()
            .iter()
            .map(Value::to_string)
            .collect::<std::collections::BTreeSet<_>>()
    };
    let parts = ["--shard 1/3", "--shard 2/3", "--shard 3/3"].map(outcomes);
    assert!(parts.iter().all(|part| part.len() < 30));
    assert_eq!(parts.into_iter().flatten().collect::<std::collections::BTreeSet<_>>().len(), 36);
    assert_eq!(outcomes("").len(), 36);
}

#[test]
fn output_that_depends_on_the_schedule_is_a_warning_but_a_timer_is_not() {
    let scratch = scale();
    let warning = &check(&scratch, "-n 3 -- ./scale prints_order 1")["warnings"][0];
    assert!(warning["message"].as_str().unwrap().contains("prints \"history"), "{warning:#}");
    assert_eq!(check(&scratch, "-n 3 -- ./scale prints_time 1")["warnings"], json!([]));
}

#[test]
fn a_job_that_can_go_on_for_ever_is_violated() {
    expect(
        &scale(),
        &[
            ("-n 3 -- ./scale trades_for_ever 1", "livelock", "never finishes"),
            ("-n 3 -- ./scale trades_for_ever 2", "livelock", "never finishes"),
        ],
    );
}

#[test]
fn computing_takes_virtual_time_only_if_that_is_asked_for() {
    let scratch = scale();
    let nanoseconds = |options: &str| {
        let report =
            scratch.rendez(&format!("sim --json -n 1 {options} -- ./scale computes 20")).exits(0).json();
        report["virtual_ns"].as_u64().unwrap()
    };
    // No processor counts to twenty million in a millisecond.
    assert!(nanoseconds("") < 1_000_000 && nanoseconds("--compute-scale 1000 --trace t") > 1_000_000_000);
    scratch.rendez("replay t -- ./scale computes 20").exits(0);
}
