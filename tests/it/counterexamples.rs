//! What a counterexample tells of the protocols, and how suites are summed up.

use crate::support::Scratch;
use insta::assert_snapshot;

/// Both ranks send all their messages before they receive any.
const FLOOD: &str = r#"profile = { extends = "openmpi-5-tcp", header_size = 0, credits = 100 }
[params]
size = 40
[[process]]
ranks = "0..2"
program = """
for k in 0..3 { send(to=1 - rank, size=size) }
repeat 3 { recv(from=1 - rank) }
"""
"#;

/// Rank 1 makes no progress until rank 0 has made all its sends.
const ABSENT: &str = r#"profile = { extends = "openmpi-5-tcp", connect_handshake = false }
[[process]]
ranks = "0"
program = "repeat 3 { send(to=1) }; signal()"
[[process]]
ranks = "1"
program = "await(); repeat 3 { recv(from=0) }"
"#;

fn folder() -> Scratch {
    let folder = Scratch::new();
    folder.write("flood.toml", FLOOD).write("absent.toml", ABSENT);
    folder
}

/// The text of the lines under `key`.
fn texts(report: &serde_json::Value, key: &str) -> Vec<String> {
    report[key].as_array().unwrap().iter().map(|line| line["text"].as_str().unwrap().into()).collect()
}

#[test]
fn a_deadlock_names_the_limit_that_causes_it() {
    let folder = folder();
    for (arguments, cause) in [
        (
            "flood.toml",
            "by rendezvous: flow control has too little credit (80 of 100 bytes of credits spent)",
        ),
        ("flood.toml", "holds 3 unexpected messages"),
        (
            "flood.toml --set size=1MiB --set eager_limit=64",
            "by rendezvous: eager_limit allows at most 64 bytes",
        ),
        ("absent.toml --set window=2", "flow control lets none leave (2 of 2 packets of the window used)"),
        ("absent.toml --set descriptors=2", "the link is full (2 slots"),
        ("absent.toml --set connect_handshake=true", "a connection requested, and not yet accepted"),
    ] {
        for command in ["check", "sim", "sim --runs 5"] {
            let report =
                folder.rendez(&format!("{command} {arguments} --expect deadlock --json")).exits(0).json();
            let steps = texts(&report, "steps");
            assert!(steps.iter().any(|step| step.contains(cause)), "{command} {arguments}: {steps:#?}");
        }
    }
}

#[test]
fn a_choice_is_told_by_its_value() {
    let folder = Scratch::new();
    folder
        .write("a.toml", "[[process]]\nranks = 0\nprogram = 'i = 2; x[i] = choose(-1..2); assert x[i] != 0'");
    assert_eq!(
        texts(&folder.rendez("check a.toml --json").exits(1).json(), "steps"),
        ["chose x[i] = 0, from -1 to 1"]
    );
}

#[test]
fn a_counterexample_is_shown_packet_by_packet_on_request() {
    let folder = folder();
    assert!(folder.rendez("check flood.toml --json").exits(1).json().get("transcript").is_none());
    let text = folder.rendez("check flood.toml --packets").exits(1).stdout;
    assert_snapshot!(text.split_once("  job  ").unwrap().0);
}

#[test]
fn a_replay_has_the_transcript_of_its_run() {
    let folder = folder();
    // A trace has a program's calls, and not its variables.
    folder.write("flood.toml", &FLOOD.replace("for k in 0..3", "repeat 3"));
    for command in ["check", "sim"] {
        let found =
            folder.rendez(&format!("{command} flood.toml --packets --trace t --json")).exits(1).json();
        let replayed = folder.rendez("replay t --packets --json").exits(1).json();
        assert!(found["transcript"]["steps"].as_array().unwrap().len() > 6, "{found}");
        assert_eq!(found["transcript"], replayed["transcript"], "{command}");
    }
}

#[test]
fn a_simulated_run_shows_its_gets_and_puts() {
    let folder = Scratch::new();
    folder.write("a.toml", "[[process]]\nranks = '0..2'\nprogram = 'if rank == 0 { send(to=1, size=1MiB) } else { recv(from=0) }'");
    let text = folder
        .rendez("sim a.toml --profile openmpi-1.3-openib --set rendezvous=both --packets")
        .exits(0)
        .stdout;
    for line in
        ["→ rank 0: a get of", "→ rank 1: a put of", "serve rank 1's get of", "(memory is registered)"]
    {
        assert!(text.contains(line), "{line}\n{text}");
    }
}

#[test]
fn a_matrix_of_simulations_is_one_table_whether_or_not_it_is_merged() {
    let (folder, command) = (folder(), "sim flood.toml --matrix credits=100,200 --matrix size=8,40");
    let table = folder.rendez(command).exits(1).stdout;
    assert_snapshot!(table);
    folder.write("all.json", &folder.rendez(&format!("{command} --json")).stdout);
    assert_eq!(folder.rendez("merge all.json").exits(1).stdout, table);
}

#[test]
fn coverage_adds_up_over_cases_and_over_reports() {
    let folder = folder();
    let unreached = |text: &str| text.split_once("  unreached").unwrap().1.to_owned();
    let [credit, window] = ["a sender with no credit", "a packet waits for a receive descriptor"];
    let check = |files: &str| {
        folder.rendez(&format!("check {files} --coverage --expect deadlock --set window=2")).stdout
    };
    folder.write("flood.toml", &FLOOD.replace("0..3", "0..2").replace("size = 40", "size = 60"));
    let (flood, absent) = (unreached(&check("flood.toml")), unreached(&check("absent.toml")));
    assert!(!flood.contains(credit) && flood.contains(window), "{flood}");
    assert!(absent.contains(credit) && !absent.contains(window), "{absent}");
    let both = unreached(&check("flood.toml absent.toml"));
    assert!(!both.contains(credit) && !both.contains(window) && both.contains("a cancel succeeds"), "{both}");
    for name in ["flood", "absent"] {
        folder.write(name, &check(&format!("{name}.toml --json")));
    }
    assert_eq!(unreached(&folder.rendez("merge flood absent").exits(0).stdout), both);
    folder.write("other", "{}").rendez("merge flood other").exits(2);
}
