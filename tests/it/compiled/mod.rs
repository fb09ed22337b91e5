//! `check`, `sim` and `replay` of compiled programs.

mod buffers;
mod claims;
mod collectives;
mod completions;
mod exported;
mod files;
mod fortran;
mod freedoms;
mod mpi_io;
mod python;
mod scale;
mod system;
mod threads;
mod variables;

use crate::support::{Ran, Scratch};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

/// A folder with one C file of the repository, and the program built from it.
fn built(path: &str) -> Scratch {
    let (scratch, file) = (Scratch::new(), path.rsplit('/').next().unwrap());
    scratch.write(file, &std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap());
    scratch.rendez(&format!("cc -g {file} -o {}", file.trim_end_matches(".c"))).exits(0);
    scratch
}

fn cases() -> Scratch {
    built("tests/it/compiled/cases.c")
}

/// The property that is broken, or else the verdict.
fn result(report: &Value) -> &str {
    report.get("property").unwrap_or(&report["verdict"]).as_str().unwrap()
}

/// Each row is the arguments of `check`, the result, and part of its message.
#[track_caller]
fn expect(scratch: &Scratch, rows: &[(&str, &str, &str)]) {
    for (arguments, due, words) in rows {
        let report = scratch.rendez(&format!("check --json {arguments}")).json();
        let message = report["message"].as_str().unwrap_or_default();
        assert!(result(&report) == *due && message.contains(words), "{arguments}: {report:#}");
    }
}

/// The report without the lines that count states.
fn told(ran: &Ran) -> String {
    let counts = |line: &&str| ["  searched", "  executed"].iter().any(|label| line.starts_with(label));
    ran.stdout.lines().filter(|line| !counts(line)).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_truncation_names_the_wait_the_receive_and_the_send() {
    let report = cases().rendez("check --json -n 2 -- ./cases truncates_at_wait").json();
    let lines = report["notes"].as_array().unwrap().iter().map(|note| note["at"]["text"].as_str().unwrap());
    let calls: Vec<_> = lines.filter_map(|line| line.split_once("MPI_")?.1.split('(').next()).collect();
    assert_eq!(calls, ["Wait", "Irecv", "Send"], "{report:#}");
}

#[test]
fn a_failure_in_only_one_order_is_found() {
    expect(
        &cases(),
        &[
            ("-n 3 -- ./cases race", "holds", ""),
            ("-n 3 --set deterministic=true -- ./cases race", "race", ""),
            ("-n 4 --set max_bypass=1 -- ./cases race", "bypass", ""),
            ("-n 3 -- ./cases aborts", "assertion", "MPI_Abort"),
            ("-n 3 -- ./cases crashes", "assertion", "segmentation fault"),
            ("-n 3 -- ./cases exits", "assertion", "status 4"),
            ("-n 3 -- ./cases leaves_early", "usage", "without calling MPI_Finalize"),
            ("-n 3 -- ./cases picks_among_finished", "assertion", ""),
        ],
    );
}

#[test]
fn each_misuse_of_mpi_has_its_property() {
    expect(
        &cases(),
        &[
            ("-n 2 -- ./cases bad_rank", "usage", "MPI_Send"),
            ("-n 2 -- ./cases early_call", "usage", "MPI_Barrier"),
            ("-n 2 -- ./cases late_call", "usage", "MPI_Barrier"),
            ("-n 2 -- ./cases unwaited", "leak", "never completed"),
            ("-n 2 -- ./cases unfreed", "holds", ""),
            ("-n 2 --deny-warnings -- ./cases unfreed", "leak", "communicator"),
            ("-n 2 --deny-warnings --allow-unfreed -- ./cases unfreed", "holds", ""),
            ("-n 2 -- ./cases truncates", "truncation", ""),
            (
                "-n 2 -- ./cases other_type",
                "mismatch",
                "1 MPI_FLOAT where rank 1 sends 1 MPI_INT (MPI_Send at cases.c:",
            ),
            ("-n 2 -- ./cases other_order", "mismatch", "MPI_Barrier"),
            ("-n 2 -- ./cases other_root", "mismatch", "root 1"),
            ("-n 2 -- ./cases other_op", "mismatch", "MPI_MAX"),
            ("-n 2 -- ./cases other_count", "mismatch", "2 MPI_INT"),
            ("-n 2 -- ./cases other_own", "mismatch", "1 MPI_FLOAT itself"),
            ("-n 4 -- ./cases between_groups", "holds", ""),
            ("-n 2 -- ./cases overlaps_itself", "integrity", "buffers that overlap"),
            ("-n 2 -- ./cases buffers_two 199", "usage", "96 of overhead"),
            ("-n 2 -- ./cases buffers_two 200", "holds", ""),
            ("-n 2 -- ./cases changes_buffer", "integrity", "MPI_Isend"),
            ("-n 2 -- ./cases overlaps", "integrity", "MPI_Irecv"),
            ("-n 2 -- ./cases frees_send", "holds", ""),
            ("-n 2 -- ./cases cancels_and_frees", "holds", ""),
        ],
    );
}

#[test]
fn collectives_and_detaching_may_or_may_not_wait() {
    expect(
        &cases(),
        &[
            ("-n 5 -- ./cases collectives", "holds", ""),
            ("-n 2 -- ./cases sends_after_bcast", "deadlock", ""),
            ("-n 2 --set buffering=all -- ./cases sends_after_bcast", "holds", ""),
            ("-n 2 -- ./cases sends_after_free", "deadlock", ""),
            ("-n 3 -- ./cases overtakes_allreduce 0", "assertion", ""),
            ("-n 3 -- ./cases overtakes_allreduce 1", "holds", ""),
            ("-n 8 --max-states 1000 -- ./cases bsends_in_vain", "leak", ""),
            ("-n 2 -- ./cases detaches_first", "deadlock", ""),
            ("-n 2 -- ./cases detaches_first 1", "holds", ""),
        ],
    );
}

#[test]
fn polling_loops_end_and_only_those_that_repeat_can_hold() {
    expect(
        &cases(),
        &[
            ("-n 2 -- ./cases polls", "holds", ""),
            ("-n 2 -- ./cases polls_after_open", "holds", ""),
            ("-n 2 -- ./cases polls_beside_plenty 1", "holds", ""),
            ("-n 2 -- ./cases polls_beside_plenty 4", "assertion", ""),
            ("-n 2 -- ./cases polls_in_vain", "deadlock", ""),
            ("-n 2 -- ./cases gives_up", "assertion", ""),
            ("-n 2 -- ./cases counts_polls 3", "assertion", ""),
            ("-n 2 -- ./cases counts_polls 50", "incomplete", "--max-polls"),
            ("-n 2 --max-polls 60 -- ./cases counts_polls 50", "assertion", ""),
            ("-n 2 --max-polls 4 -- ./cases counts_polls", "holds", ""),
            ("-n 2 --max-compute 100s -- ./cases counts_in_vain", "deadlock", ""),
            ("-n 1 -- ./cases works_and_peeks 5000", "incomplete", "add --max-polls 4"),
            ("-n 1 --max-polls 4 -- ./cases works_and_peeks 5000", "holds", ""),
            ("-n 1 --no-reduce -- ./cases works_and_peeks 5000", "incomplete", "gives up the polling loop"),
            ("-n 1 --max-polls 5500 -- ./cases works_and_peeks 5000", "holds", ""),
            ("-n 2 -- ./cases times_out", "assertion", ""),
        ],
    );
}

#[test]
fn states_are_merged_only_if_nothing_outside_memory_differs() {
    expect(
        &cases(),
        &[
            ("-n 3 -- ./cases hides_state 4", "assertion", ""),
            ("-n 3 -- ./cases hides_state 5", "assertion", ""),
            ("-n 3 -- ./cases hides_state 6", "holds", ""),
            ("-n 5 -- ./cases grows_heap", "holds", ""),
            ("-n 2 -- ./cases counts_processors", "holds", ""),
        ],
    );
}

#[test]
fn what_cannot_be_followed_is_incomplete() {
    expect(
        &cases(),
        &[
            ("-n 3 --max-compute 2s -- ./cases computes", "incomplete", "may compute for ever"),
            ("-n 2 -- ./cases opens_window", "incomplete", "MPI_Win_create"),
            ("-n 3 --allow files -- ./cases tags_by_runs", "incomplete", "with different arguments"),
        ],
    );
}

#[test]
fn clocks_and_process_numbers_repeat() {
    expect(
        &cases(),
        &[
            ("-n 2 -- ./cases sends_clock", "holds", ""),
            ("-n 2 -- ./cases seeds_by_time", "holds", ""),
            ("-n 2 -- ./cases tags_by_process", "holds", ""),
        ],
    );
}

#[test]
fn a_program_that_does_not_reach_mpi_is_bad_input() {
    expect(
        &cases(),
        &[
            ("-n 2 -- ./cases", "error", "name a case"),
            ("-n 2 -- true", "error", "without calling MPI_Init"),
            ("-n 2 -- ./absent", "error", "absent"),
        ],
    );
}

#[test]
fn the_known_numbers_of_outcomes_are_found_with_and_without_merging() {
    for (program, ranks, size, orders) in
        [("gather_any", 4, 3, 1680), ("farm", 4, 5, 54), ("rounds", 4, 2, 36)]
    {
        let scratch = built(&format!("benches/simgrid/{program}.c"));
        let outcomes = |flags, ranks, size| {
            let arguments = format!("check --json --outcomes {flags} -n {ranks} -- ./{program} {size}");
            scratch.rendez(&arguments).exits(0).json()["outcomes"].as_array().unwrap().clone()
        };
        assert_eq!(outcomes("", ranks, size).len(), orders);
        // Unreduced, the messages of collectives interleave in too many ways for a test.
        if program != "rounds" {
            let size = if program == "farm" { 2 } else { 1 };
            assert_eq!(outcomes("", 3, size), outcomes("--no-reduce", 3, size));
        }
    }
}

#[test]
fn a_deadlock_names_each_call_with_its_line() {
    let scratch = built("examples/programs/send_first.c");
    insta::assert_snapshot!(told(&scratch.rendez("check -n 2 -- ./send_first").exits(1)));
    scratch.rendez("check -n 3 -- ./send_first cured").exits(0);
}

#[test]
fn a_wildcard_that_departs_from_the_usual_order_names_the_message_that_it_passed_over() {
    let said = cases().rendez("check -n 3 -- ./cases aborts").exits(1).stdout;
    assert!(said.contains("rank 0 matched a wildcard with rank 2's message, ahead of rank 1's"), "{said}");
}

#[test]
fn a_deadlock_says_where_the_ranks_on_one_line_came_from() {
    let said = built("tests/it/compiled/origins.c").rendez("check -n 3 -- ./origins").exits(1).stdout;
    let origins =
        said.lines().skip_while(|line| *line != "Where they came from").skip(1).take(3).map(str::trim);
    insta::assert_snapshot!(origins.collect::<Vec<_>>().join("\n").replace("tests/it/compiled/", ""), @"
    rank 0 came to origins.c:10 from a call at origins.c:8
    rank 1 came to origins.c:10 from a call at origins.c:9
    rank 2 came to origins.c:10 with no earlier call
    ");
}

#[test]
fn only_the_failing_run_is_shown_and_the_program_repeats_it() {
    let scratch = built("examples/programs/next_round.c");
    let found = scratch.rendez("check --json -n 3 --trace t -- ./next_round").exits(1).json();
    let printed = found["output"][0]["text"].as_str().unwrap();
    assert_eq!(printed.lines().count(), 3, "{printed}");
    assert!(printed.contains("reports on round 1\n") && printed.contains("theirs == round"), "{printed}");
    assert_eq!(found["notes"][0]["at"]["text"], "assert(theirs == round);");
    assert_eq!(found["repeat"], "rendez check -n 3 -- ./next_round");

    let repeated = scratch.rendez("replay --json t -- ./next_round").exits(1).json();
    assert_eq!((result(&repeated), &repeated["output"]), ("assertion", &found["output"]));
    assert!(scratch.rendez("replay t -- ./next_round cured").exits(2).stderr.contains("does not repeat"));
    scratch.rendez("check -n 3 -- ./next_round cured").exits(0);
}

#[test]
fn a_finding_about_buffered_sends_is_repeated_by_the_program() {
    let scratch = cases();
    for (case, due) in
        [("buffers_two 199", "usage"), ("detaches_first", "deadlock"), ("bsends_in_vain", "leak")]
    {
        assert_eq!(
            result(&scratch.rendez(&format!("check --json -n 2 --trace t -- ./cases {case}")).json()),
            due
        );
        assert_eq!(result(&scratch.rendez(&format!("replay --json t -- ./cases {case}")).json()), due);
    }
}

#[test]
fn simulated_time_is_virtual_and_runs_repeat() {
    let scratch = cases();
    let run = || scratch.rendez("sim --json -n 16 --seed 7 --trace t -- ./cases times").exits(0).json();
    let report = run();
    let seconds: f64 =
        report["output"][0]["text"].as_str().unwrap().trim_end_matches(" s\n").parse().unwrap();
    assert!((90.0..110.0).contains(&seconds), "{report}");
    assert_eq!((&report["messages"], &report), (&json!(0), &run()));
    assert_eq!(
        scratch.rendez("replay --json t -- ./cases times").exits(0).json()["output"],
        report["output"]
    );
    assert_eq!(result(&scratch.rendez("sim --json -n 4 --runs 50 -- ./cases exits").json()), "assertion");
    assert_eq!(result(&scratch.rendez("sim --json -n 2 -- ./cases polls_in_vain").json()), "deadlock");
}

#[test]
fn the_librarys_own_tests_pass_when_simulated() {
    let scratch = Scratch::new();
    for name in ["collectives", "datatypes"] {
        scratch.rendez(&format!("cc '{}/tests/mpi/{name}.c' -o {name}", env!("CARGO_MANIFEST_DIR"))).exits(0);
        scratch.rendez(&format!("sim -n 4 --allow-unfreed -- ./{name}")).exits(0);
    }
}

#[test]
fn the_compositor_starves_on_shared_memory_and_not_on_tcp() {
    let scratch = built("examples/programs/compositor.c");
    let worst = |profile| {
        let report = scratch
            .rendez(&format!("sim --json -n 4 --profile {profile} -- ./compositor 100"))
            .exits(0)
            .json();
        report["service"]
            .as_array()
            .unwrap()
            .iter()
            .map(|sender| sender["worst_bypass"].as_u64().unwrap())
            .max()
    };
    let (sm, tcp) = (worst("openmpi-1.3-sm").unwrap(), worst("openmpi-1.3-tcp").unwrap());
    assert!(sm >= 100 && tcp <= 10, "{sm} and {tcp}");
}

#[test]
#[ignore = "system tier: needs gdb"]
fn a_replay_stops_a_rank_for_a_debugger() {
    let scratch = built("examples/programs/send_first.c");
    scratch.rendez("check -n 2 --trace t -- ./send_first").exits(1);
    let mut replay = crate::support::command();
    replay.current_dir(scratch.path("")).args(["replay", "t", "--debug", "1", "--", "./send_first"]);
    let mut replay = replay.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let notice = BufReader::new(replay.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    let process = notice.rsplit(' ').next().unwrap();
    let gdb =
        Command::new("gdb").args(["-nx", "-batch", "-p", process, "-ex", "continue", "-ex", "bt"]).output();
    let stack = Ran::from(gdb.unwrap()).stdout;
    assert!(stack.contains("send_first.c:18"), "{stack}");
    assert_eq!(replay.wait().unwrap().code(), Some(1));
}
