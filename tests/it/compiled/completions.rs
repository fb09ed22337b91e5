//! Requests that a wait or a test leaves behind, and polling loops that give up.

use super::{built, expect, result};
use crate::support::Scratch;

fn completions() -> Scratch {
    built("tests/it/compiled/completions.c")
}

#[test]
fn a_request_that_is_left_behind_need_not_be_complete() {
    let scratch = completions();
    for call in 0..3 {
        expect(
            &scratch,
            &[
                (&format!("-n 3 -- ./completions complete_some {call}"), "leak", "never completed"),
                (&format!("-n 3 -- ./completions cancels_the_rest {call}"), "assertion", ""),
                (&format!("-n 3 -- ./completions frees_the_rest {call}"), "integrity", "reads"),
            ],
        );
    }
}

#[test]
fn every_poll_of_a_loop_with_a_timeout_can_succeed() {
    expect(&completions(), &[("-n 3 -- ./completions polls_two_until_a_timeout", "assertion", "")]);
}

#[test]
fn a_poll_after_a_timeout_can_succeed() {
    expect(
        &completions(),
        &[
            ("-n 2 -- ./completions looks_after_a_timeout 0", "assertion", ""),
            ("-n 2 -- ./completions looks_after_a_timeout 1", "assertion", ""),
            ("-n 2 -- ./completions polls_for_another_after_a_timeout", "holds", ""),
        ],
    );
}

#[test]
fn a_loop_that_gives_up_is_no_deadlock_though_its_call_has_polled_without_end() {
    let report =
        completions().rendez("check --json -n 2 -- ./completions gives_up_in_the_second_round").json();
    assert_eq!((result(&report), &report["findings"]), ("incomplete", &serde_json::json!([])), "{report:#}");
}

#[test]
fn an_order_of_completion_shows_through_a_file() {
    expect(&completions(), &[("-n 3 -- ./completions passes_its_order_in_a_file", "assertion", "")]);
}
