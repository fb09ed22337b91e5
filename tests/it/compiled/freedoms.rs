//! What the standard leaves to a library, what the members of a collective must agree on, and the library's warnings.

use super::{built, expect};
use crate::support::Scratch;
use serde_json::Value;

fn programs() -> Scratch {
    built("tests/it/compiled/freedoms.c")
}

/// Each of a program's forms breaks a property, with these words, and holds once it is cured.
#[track_caller]
fn breaks_until_cured(scratch: &Scratch, ranks: u32, name: &str, forms: &[u32], due: &str, words: &str) {
    for form in forms {
        let job = format!("-n {ranks} -- ./freedoms {name} {form}");
        expect(scratch, &[(&job, due, words), (&format!("{job} cured"), "holds", "")]);
    }
}

/// The report of a job that holds.
#[track_caller]
fn holds(scratch: &Scratch, arguments: &str) -> Value {
    scratch.rendez(&format!("check --json {arguments}")).exits(0).json()
}

fn list<'a>(report: &'a Value, key: &str) -> &'a [Value] {
    report[key].as_array().map_or(&[], Vec::as_slice)
}

const ASSERTS: &str = "fails an assertion";

#[test]
fn a_tag_is_portable_up_to_the_bound_that_any_rank_was_told() {
    let scratch = programs();
    breaks_until_cured(&scratch, 2, "uses_a_tag", &[32768], "usage", "MPI_TAG_UB");
    holds(&scratch, "-n 2 -- ./freedoms uses_a_tag 32767");
    holds(&scratch, "-n 2 --profile openmpi-1.3-sm -- ./freedoms uses_a_tag 32768");
}

#[test]
fn persistent_requests_start_in_any_order() {
    let scratch = programs();
    breaks_until_cured(&scratch, 2, "starts_all", &[0, 1, 2, 3], "assertion", ASSERTS);
}

#[test]
fn hints_let_messages_overtake_and_must_be_true() {
    let scratch = programs();
    breaks_until_cured(&scratch, 2, "allows_overtaking", &[0, 1, 2], "assertion", ASSERTS);
    breaks_until_cured(&scratch, 2, "breaks_its_hint", &[0, 1], "usage", "mpi_assert_no_any_");
}

#[test]
fn ranks_may_be_on_any_hosts_and_topologies_may_reorder_them() {
    let scratch = programs();
    breaks_until_cured(&scratch, 3, "splits_by_host", &[0, 1], "assertion", ASSERTS);
    breaks_until_cured(&scratch, 3, "reorders", &[0, 1, 2, 3], "assertion", ASSERTS);
    holds(&scratch, "-n 3 --profile openmpi-1.3-sm -- ./freedoms reorders 0");
}

#[test]
fn a_reduction_pairs_its_operands_in_any_way_that_its_operation_allows() {
    let scratch = programs();
    breaks_until_cured(&scratch, 3, "rounds", &[0, 1, 2], "assertion", ASSERTS);
    for ranks in [2, 5] {
        breaks_until_cured(&scratch, ranks, "claims_to_commute", &[0], "assertion", ASSERTS);
    }
    let exact = holds(&scratch, "-n 3 -- ./freedoms rounds 0 cured");
    assert!(!exact["assumes"].to_string().contains("reduction"), "{exact:#}");
}

#[test]
fn the_first_result_of_an_exclusive_scan_is_undefined() {
    breaks_until_cured(&programs(), 3, "scans_exclusively", &[0, 1], "assertion", ASSERTS);
}

#[test]
fn making_a_communicator_may_wait_and_need_not_unless_it_needs_data() {
    let scratch = programs();
    for form in 0..=6 {
        let due = if form == 6 { "holds" } else { "assertion" };
        expect(&scratch, &[(&format!("-n 3 -- ./freedoms takes_making_for_a_barrier {form}"), due, "")]);
        expect(&scratch, &[(&format!("-n 2 -- ./freedoms sends_after_making {form}"), "deadlock", "")]);
    }
    for command in ["check", "sim", "run"] {
        scratch.rendez(&format!("{command} -n 2 -- ./freedoms keeps_contexts_apart 0")).exits(0);
    }
}

#[test]
fn the_request_of_an_exchange_covers_its_send() {
    let scratch = programs();
    breaks_until_cured(&scratch, 2, "exchanges", &[0], "deadlock", "");
    breaks_until_cured(&scratch, 2, "exchanges", &[1], "integrity", "MPI_Isendrecv");
}

#[test]
fn members_agree_on_groups_topologies_operations_and_working_in_place() {
    let scratch = programs();
    let messages = [
        "the group is [0, 1] at rank 0 and [1, 0] at rank 1",
        "the group is",
        "`dims` is",
        "`periods` is",
        "`reorder` is",
        "`edges` is",
        "`remain_dims` is",
        "MPI_IN_PLACE at rank 1",
        "MPI_IN_PLACE at rank 1",
        "the operation's function",
        "`high` is false at rank 0 and true at rank 1",
    ];
    for (form, words) in (0..).zip(messages) {
        breaks_until_cured(&scratch, 3, "disagrees", &[form], "mismatch", words);
    }
    for form in [11, 12] {
        holds(&scratch, &format!("-n 3 -- ./freedoms disagrees {form}"));
    }
}

#[test]
fn whole_signatures_are_compared_and_bytes_against_a_type_are_a_warning() {
    let scratch = programs();
    let words = "after 599 items comes MPI_FLOAT in place of MPI_INT";
    breaks_until_cured(&scratch, 2, "differs_late", &[0, 1], "mismatch", words);
    for form in [0, 1] {
        let [bytes, packed] = ["", "cured"]
            .map(|cure| holds(&scratch, &format!("-n 2 -- ./freedoms takes_bytes {form} {cure}")));
        assert!(matches!(list(&bytes, "warnings"), [only] if only["property"] == "mismatch"), "{bytes:#}");
        assert!(list(&packed, "warnings").is_empty(), "{packed:#}");
    }
}

#[test]
fn a_thread_calls_only_what_its_level_allows() {
    let scratch = programs();
    breaks_until_cured(&scratch, 1, "calls_from_a_thread", &[0], "usage", "MPI_THREAD_SINGLE");
    breaks_until_cured(&scratch, 1, "calls_from_a_thread", &[1], "usage", "MPI_THREAD_FUNNELED");
    holds(&scratch, "-n 1 -- ./freedoms calls_from_a_thread 2");
    let overlapping = scratch.rendez("check -n 1 -- ./freedoms calls_from_two_threads 2").exits(1);
    assert!(!overlapping.stdout.contains("panicked"), "{overlapping:?}");
}

#[test]
fn a_finished_request_is_listed_only_once() {
    breaks_until_cured(&programs(), 1, "lists_a_request_twice", &[0], "usage", "listed twice");
}

#[test]
fn each_unfreed_handle_is_a_warning_at_the_line_that_made_it() {
    let scratch = programs();
    let report = holds(&scratch, "-n 2 -- ./freedoms frees_nothing 0");
    assert_eq!(list(&report, "warnings").len(), 3, "{report:#}");
    for function in ["MPI_Comm_dup", "MPI_Send_init", "MPI_Info_create"] {
        let names = |text: &Value| text.as_str().is_some_and(|text| text.contains(function));
        let is_told = |it: &Value| {
            it["property"] == "leak" && names(&it["message"]) && names(&it["notes"][0]["at"]["text"])
        };
        assert!(list(&report, "warnings").iter().any(is_told), "{function}: {report:#}");
    }
    assert!(
        list(&holds(&scratch, "-n 2 --allow-unfreed -- ./freedoms frees_nothing 0"), "warnings").is_empty()
    );
}

#[test]
fn an_error_is_a_warning_if_the_program_handles_it() {
    let scratch = programs();
    for form in [0, 1] {
        let job = format!("-n 2 -- ./freedoms is_truncated {form}");
        expect(&scratch, &[(&job, "truncation", "does not fit")]);
        let report = holds(&scratch, &format!("{job} cured"));
        assert!(
            matches!(list(&report, "warnings"), [only] if only["property"] == "truncation"),
            "{report:#}"
        );
    }
}

#[test]
fn the_order_in_which_requests_end_leaves_no_trace() {
    // There are 128 sets of seven requests, and 5,040 orders.
    holds(&programs(), "-n 2 --max-states 2500 -- ./freedoms completes_in_any_order 7");
}
