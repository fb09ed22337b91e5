//! A finding is the same data, in the same words, whichever judge makes it and whichever form shows it.

use crate::support::{Ran, Scratch, command};
use serde_json::{Value, json};

/// Each rank makes a synchronous send to the next, unless its argument is "serves": then rank 0 receives from all.
const PROGRAM: &str = "#include <mpi.h>
int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc == 1) MPI_Ssend(&rank, 1, MPI_INT, (rank + 1) % ranks, 0, MPI_COMM_WORLD);
    else if (rank) MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    else while (--ranks) MPI_Recv(&rank, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
}
";

const RING: &str = "[[process]]\nranks = '0..5'\nprogram = 'ssend(to=(rank + 1) % 5, size=4)'";
const SUMMARY: &str = "ranks 0-4 wait for each other in a cycle";
const NEED: &str = "for rank 1 to receive its message (tag 0, 4 bytes); ranks 1-4 wait alike";

fn built() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("app.c", PROGRAM).rendez("cc -g app.c -o app").exits(0);
    scratch
}

/// The same ring as a recording of another MPI, killed after a second.
fn recording() -> String {
    let header = json!({ "origin": "record", "source": "a.out", "ranks": 5 });
    let mut lines = vec![json!({ "rendez_trace": 1 }), json!({ "header": header })];
    for rank in 0..5 {
        let to = (rank + 1) % 5;
        let send = json!({ "request": 0, "mode": "Synchronous", "to": to, "comm": 0, "tag": 0, "size": 4, "value": 0 });
        let called = json!({ "Event": { "Called": [{ "Block": { "Send": send } }, 0] } });
        lines.push(json!({ "entry": { "rank": rank, "at_ns": 0, "record": called } }));
        lines.push(json!({ "entry": { "rank": rank, "at_ns": 1_000_000_000, "record": "Gone" } }));
    }
    lines.push(json!({ "end": {} }));
    lines.iter().map(|line| format!("{line}\n")).collect()
}

#[test]
fn every_judge_words_a_deadlock_alike() {
    let scratch = built();
    scratch.write("ring.toml", RING).write("ring.jsonl", &recording());
    let commands = [
        "check --json ring.toml",
        "sim --json ring.toml",
        "run --json ring.toml",
        "check --json -n 5 -- ./app",
        "report --json ring.jsonl",
    ];
    for arguments in commands {
        let report = scratch.rendez(arguments).json();
        let notes: Vec<&Value> =
            report["notes"].as_array().unwrap().iter().map(|note| &note["text"]).collect();
        assert_eq!(
            (&report["message"], &notes[..]),
            (&json!(SUMMARY), &[&json!(format!("waits {NEED}"))][..]),
            "{arguments}"
        );
    }
    // The supervisor of a real program knows no call sites, so it names the function.
    let stderr = scratch.rendez("run -n 5 -- ./app").exits(1).stderr;
    assert!(
        stderr.contains(&format!("deadlock: {SUMMARY}\n  rank 0 waits in MPI_Ssend {NEED}\n")),
        "{stderr}"
    );
}

#[test]
fn the_terminal_json_and_junit_have_the_same_words() {
    let scratch = Scratch::new();
    let terminal = scratch.write("ring.toml", RING).rendez("check ring.toml --junit out.xml").exits(1).stdout;
    let junit = std::fs::read_to_string(scratch.path("out.xml")).unwrap();
    let report = scratch.rendez("check ring.toml --json").json();
    let (message, note) = (report["message"].as_str().unwrap(), report["notes"][0]["text"].as_str().unwrap());
    let expected = format!("violated: deadlock: {message}\n  rank 0 {note}\n      ring.toml:3: ssend(");
    assert!(terminal.contains(&expected) && junit.contains(&expected), "{terminal}\n{junit}");
    assert!(junit.contains(&format!("message=\"violated: deadlock: {message}\"")), "{junit}");
}

#[test]
fn a_program_s_lines_are_found_without_binutils() {
    let scratch = built();
    let mut check = command();
    check.current_dir(scratch.path("")).env("PATH", "").args(["check", "--json", "-n", "2", "--", "./app"]);
    let at = &Ran::from(check.output().unwrap()).exits(1).json()["notes"][0]["at"];
    assert_eq!((&at["file"], &at["line"]), (&json!("app.c"), &json!(7)));
}

#[test]
fn a_program_is_expected_to_stop_only_where_the_trace_says_that_it_stopped_itself() {
    let scratch = built();
    scratch.rendez("check -n 4 --set max_bypass=1 --expect bypass --trace t -- ./app serves").exits(0);
    let replay = scratch.rendez("replay t --expect bypass -- ./app serves").exits(0);
    assert!(replay.stdout.contains("./app made the same calls"), "{replay:?}");
}
