//! Verdicts on SimGrid's traces, which lose much of what their programs did.

use crate::support::Scratch;

/// A trace in which each rank's actions, which `;` separates, stand between its `init` and its `finalize`.
fn actions(ranks: &[&str]) -> String {
    let lines = |(rank, actions): (usize, &&str)| {
        let all = ["init"].into_iter().chain(actions.split_terminator(';')).chain(["finalize"]);
        all.map(|action| format!("{rank} {}\n", action.trim())).collect::<String>()
    };
    ranks.iter().enumerate().map(lines).collect()
}

/// The violated property, or else the verdict, with the message.
#[track_caller]
fn verdict(command: &str, text: &str) -> String {
    let report = Scratch::new().write("a.ti", text).rendez(&format!("{command} a.ti --json")).json();
    let result = report.get("property").unwrap_or(&report["verdict"]).as_str().unwrap();
    format!("{result}: {}", report["message"].as_str().unwrap_or_default())
}

#[test]
fn a_correct_program_whose_facts_are_lost_gets_no_verdict() {
    let programs: [(&str, &[&str]); 10] = [
        (
            "a halo with null neighbours",
            &[
                "irecv -333 0 1 1; irecv 1 1 1 1; isend 1 0 1 1; isend -333 1 1 1; waitall 4",
                "irecv 0 0 1 1; irecv -333 1 1 1; isend -333 0 1 1; isend 0 1 1 1; waitall 4",
            ],
        ),
        (
            "a null receive beside a wildcard",
            &["irecv -333 0 1 1; irecv -333 1 1 1; waitall 2", "send 0 1 1 1"],
        ),
        ("a shift whose ends are null", &["", "sendRecv 1 2 1 0 1 1", ""]),
        ("a sendRecv with a tag", &["sendRecv 1 1 1 1 1 1", "recv 0 7 1 1; send 0 7 1 1"]),
        ("a barrier of some ranks", &["", "barrier", "", "barrier"]),
        ("barriers of two halves", &["barrier; send 1 0 1 1", "recv 0 0 1 1; barrier", "barrier", "barrier"]),
        ("broadcasts of two halves", &["bcast 1 0 1", "bcast 2 1 1", "bcast 1 0 1", "bcast 2 1 1"]),
        ("a gatherv of two ranks", &["gatherv 1 1 1 0 1 1", "gatherv 1 0 0 0 1 1", "", ""]),
        (
            "one tag on two communicators",
            &[
                "irecv 1 0 1 1; recv 1 0 1 1; send 1 0 1 1; wait 1 0 0",
                "send 0 0 1 1; recv 0 0 1 1; send 0 0 1 1",
            ],
        ),
        (
            "a waitall of some requests",
            &[
                "irecv 1 0 1 1; irecv 1 1 1 1; waitall 1; send 1 0 1 1; waitall 1",
                "send 0 0 1 1; recv 0 0 1 1; send 0 1 1 1",
            ],
        ),
    ];
    for (name, ranks) in programs {
        for command in ["check", "sim", "replay"] {
            let verdict = verdict(command, &actions(ranks));
            assert!(
                verdict.starts_with("incomplete") && verdict.contains("SimGrid"),
                "{command} of {name}: {verdict}"
            );
        }
    }
}

#[test]
fn a_deadlock_that_needs_a_guess_is_shown_but_is_no_verdict() {
    let worker = "send 0 0 1 1; recv 0 0 1 1";
    let farm = actions(&["recv -333 0 1 1; send 1 0 1 1; recv -333 0 1 1; send 2 0 1 1", worker, worker]);
    assert!(verdict("check", &farm).contains("which sender a wildcard matched"));
    let halves = actions(&["send 1 0 1 1; barrier", "barrier; recv 0 0 1 1", "barrier", "barrier"]);
    assert!(verdict("check", &halves).contains("keeps no communicators"));

    let scratch = Scratch::new();
    let shown = scratch.write("a.ti", &farm).rendez("check a.ti --trace t").exits(3).stdout;
    assert!(shown.contains("possible: deadlock") && shown.contains("to receive its message"), "{shown}");
    scratch.rendez("replay t").exits(3);
}

#[test]
fn holds_needs_every_wait_and_every_size_that_matters() {
    for waits in ["waitAny 2; waitall 2", "test 1 0 0; wait 0 1 0"] {
        let ranks = [&format!("irecv 1 0 1 1; isend 1 0 1 1; {waits}"), "send 0 0 1 1; recv 0 0 1 1"];
        assert!(verdict("check", &actions(&ranks)).starts_with("incomplete"), "{waits}");
    }
    let derived = actions(&["send 1 0 1 -1; recv 1 0 1 -1", "send 0 0 1 -1; recv 0 0 1 -1"]);
    assert!(verdict("check --profile openmpi-5-sm", &derived).contains("derived datatype"));
    assert!(verdict("check", &derived).starts_with("deadlock"));
}

#[test]
fn a_trace_that_has_lost_nothing_keeps_its_verdict() {
    let holding: [&[&str]; 5] = [
        &["gather 3 2 1 -1", "gather 3 2 1 -1", "gather 0 3 2 1 1"],
        &["gather 1 1 0 1 1", "gather 1 0 1 1", "gather 1 0 1 1"],
        &["scatter 0 3 1 -1 1; allgather 0 1 1", "scatter 3 1 1 1; allgather 0 1 1"],
        &["irecv -333 0 1 1; irecv -333 0 1 1; waitall 2", "send 0 0 1 1", "send 0 0 1 1"],
        &["irecv 1 0 1 1; isend 1 0 1 1; waitall 1; compute 5; waitall 1", "sendRecv 1 0 1 0 1 1"],
    ];
    for ranks in holding {
        assert_eq!(verdict("check", &actions(ranks)), "holds: ", "{ranks:?}");
    }
    let hanging: [&[&str]; 2] = [
        &["barrier; send 1 0 1 1; recv 1 0 1 1", "barrier; send 0 0 1 1; recv 0 0 1 1", "barrier"],
        &["send 1 0 1 1; barrier", "barrier; recv 0 0 1 1"],
    ];
    for ranks in hanging {
        assert!(verdict("check", &actions(ranks)).starts_with("deadlock"), "{ranks:?}");
    }
    let unfinished = "0 init\n0 recv 1 0 1 1\n1 init\n1 recv 0 0 1 1\n";
    assert!(verdict("replay", unfinished).starts_with("deadlock"));
}

#[test]
fn lines_may_end_in_carriage_returns() {
    let ranks = ["send 1 0 1 1; recv 1 0 1 1", "send 0 0 1 1; recv 0 0 1 1"];
    let scratch = Scratch::new();
    scratch
        .write("a.ti", &actions(&ranks).replace('\n', "\r"))
        .rendez("check a.ti --expect deadlock")
        .exits(0);
    scratch.rendez("import a.ti -o t.jsonl").exits(0);
    let lines = std::fs::read_to_string(scratch.path("t.jsonl")).unwrap();
    scratch.write("t.jsonl", &lines.replace('\n', "\r")).rendez("check t.jsonl --expect deadlock").exits(0);
    let refusal =
        scratch.write("bad.ti", "0 init\r\n\r0 send 4 0 1\r").rendez("replay bad.ti").exits(2).stderr;
    assert!(refusal.contains("bad.ti:3:"), "{refusal}");
}
