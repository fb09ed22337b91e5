//! Accesses to the buffers of pending operations, with protection keys where there are any, and without.

use super::built;
use crate::support::Scratch;

const SOURCE: &str = include_str!("buffers.c");

/// The one finding of a case, as part of its message and the comments of the lines that it names.
type Due<'a> = Option<(&'a str, &'a [&'a str])>;

fn program() -> Scratch {
    built("tests/it/compiled/buffers.c")
}

#[track_caller]
fn expect_under(scratch: &Scratch, wrapper: &str, case: &str, due: Due<'_>) {
    let report = scratch.rendez(&format!("check --json -n 2 -- {wrapper} ./buffers {case}")).json();
    let context = format!("{wrapper} {case}: {report:#}");
    let Some((words, comments)) = due else { return assert_eq!(report["verdict"], "holds", "{context}") };
    let [finding] = &report["findings"].as_array().expect(&context)[..] else { panic!("{context}") };
    assert_eq!(finding["property"], "integrity", "{context}");
    assert!(finding["message"].as_str().unwrap().contains(words), "{context}");
    let stacks = finding["notes"].as_array().unwrap().iter().filter_map(|note| note["stack"].as_array());
    let lines: Vec<u64> = stacks.flatten().filter_map(|frame| frame["line"].as_u64()).collect();
    for comment in comments {
        let line = SOURCE.lines().position(|line| line.ends_with(&format!("/* {comment} */"))).unwrap() + 1;
        assert!(lines.contains(&(line as u64)), "line {line} is not named in {context}");
    }
}

#[track_caller]
fn expect(scratch: &Scratch, rows: &[(&str, Due<'_>)]) {
    for (case, due) in rows {
        for wrapper in ["", "env NO_KEYS=1"] {
            expect_under(scratch, wrapper, case, *due);
        }
    }
}

const READS: &str = "reads the receive buffer of a pending MPI_Irecv";
const WRITES: &str = "writes to the send buffer of a pending MPI_Isend";

#[test]
fn any_access_is_found_on_the_stack_in_a_global_on_the_heap_and_in_a_mapping() {
    let scratch = program();
    for place in 0..4 {
        expect(
            &scratch,
            &[
                (&format!("reads {place}"), Some((READS, &["reads", "receives"]))),
                (&format!("rewrites {place}"), Some((WRITES, &["rewrites", "sends"]))),
                (&format!("neighbours {place}"), None),
            ],
        );
    }
}

#[test]
fn only_an_operations_own_bytes_are_watched() {
    expect(
        &program(),
        &[
            ("strided", None),
            ("strided 1", Some((READS, &["reads a column"]))),
            ("overlaps 1", None),
            (
                "overlaps 8",
                Some(("memory that a pending MPI_Irecv is using", &["sends a column", "receives"])),
            ),
            ("in_place", None),
            ("in_place 1", Some(("writes to the send buffer", &["changes an operand", "scatters"]))),
            ("both_ways 0", Some(("writes to the send buffer", &["writes either"]))),
            ("both_ways 1", Some(("writes to the receive buffer", &["writes either"]))),
            ("both_ways 2", None),
            ("constant", None),
            ("many", None),
            ("many 1", Some((READS, &["reads one of many"]))),
        ],
    );
}

#[test]
fn the_c_library_and_the_kernel_count_only_for_what_they_are_given() {
    expect(
        &program(),
        &[
            ("strings", None),
            ("strings 1", Some((READS, &["measures"]))),
            ("copies 50", Some((READS, &["copies"]))),
            ("copies 5000", Some((READS, &["copies"]))),
            ("system_calls", None),
            ("system_calls 1", Some((READS, &["reads after a system call"]))),
            ("writes_out", Some((READS, &["writes out"]))),
            ("others_run", None),
            ("reduces", None),
        ],
    );
}

#[test]
fn a_copy_is_found_whichever_memmove_the_c_library_picks_for_the_processor() {
    let scratch = program();
    for hidden in ["-ERMS", "-ERMS,-AVX512VL", "-ERMS,-AVX512VL,-AVX_Fast_Unaligned_Load,-SSSE3"] {
        let wrapper = format!("env GLIBC_TUNABLES=glibc.cpu.hwcaps={hidden}");
        for case in ["copies 50", "copies 5000"] {
            expect_under(&scratch, &wrapper, case, Some((READS, &["copies"])));
        }
        expect_under(&scratch, &wrapper, "strings", None);
    }
}

#[test]
fn a_send_that_is_freed_after_its_reply_is_simulated_and_replayed() {
    let scratch = program();
    scratch.rendez("sim -n 2 -- ./buffers frees_after_reply").exits(0);
    scratch.rendez("sim -n 2 --expect integrity -- ./buffers tests_for_reply 1").exits(0);
    scratch.rendez("check -n 2 --trace t --expect assertion -- ./buffers frees_after_reply 2").exits(0);
    let report = scratch.rendez("replay --json t -- ./buffers frees_after_reply 2").json();
    assert_eq!(report["property"], "assertion", "{report:#}");
}

#[test]
fn a_buffer_must_exist_for_as_long_as_its_operation() {
    expect(
        &program(),
        &[
            ("frees", Some(("frees the buffer of a pending MPI_Irecv", &["frees", "receives"]))),
            ("freed", Some(("memory that has been freed", &["sends"]))),
            ("overruns 10", None),
            ("overruns 11", Some(("overruns its heap block of 40 bytes", &["receives"]))),
            ("returns 0", Some(("has returned from the function", &["calls", "sends"]))),
            ("returns 4095", Some(("has returned from the function", &["calls", "sends"]))),
            ("overlapping_type", None),
            ("overlapping_type 1", Some(("entries overlap", &["receives"]))),
            ("freed_request", None),
            ("freed_request 1", Some((WRITES, &["reuses", "sends"]))),
            ("tests_for_reply", None),
            ("frees_after_reply", None),
            ("frees_after_reply 1", Some((WRITES, &["reuses after a reply", "sends"]))),
            ("attaches", None),
            ("attaches 1", Some(("writes to the attached buffer", &["writes to the pool", "attaches"]))),
        ],
    );
}

#[test]
fn the_watch_follows_a_rank_into_each_schedule() {
    let found = Some((READS, &["assumes an order"][..]));
    expect(&program(), &[("one_order 0", found), ("one_order 1", found), ("one_order 2", None)]);
}

#[test]
fn a_change_is_found_when_the_budget_is_spent() {
    let found = Some(("the send buffer of a", &["sends"][..]));
    expect(&program(), &[("busy 0", None), ("busy 1", found), ("busy 50000", found)]);
}
