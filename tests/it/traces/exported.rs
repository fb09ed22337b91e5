//! Exported scenarios as tests of an MPI library: export, record, replay.

use super::{ROOT, recording::shell};
use crate::support::Scratch;
use serde_json::{Value, json};

/// A scenario with each rank's program on a line of its own: line 3 for rank 0, and line 6 for rank 1.
fn scenario(programs: &[&str]) -> String {
    let process = |(rank, program)| format!("[[process]]\nranks = '{rank}'\nprogram = '{program}'\n");
    programs.iter().enumerate().map(process).collect()
}

/// Records a scenario on MPICH, with a fault of `tests/recording/faulty.c` or with none, and replays it.
fn replayed(scratch: &Scratch, scenario: &str, fault: Option<&str>) -> Value {
    scratch.write("a.toml", scenario).rendez("export a.toml -o app.c").exits(0);
    shell(scratch, "mpicc.mpich -std=c99 -Wall -Wextra -Werror app.c -o app");
    let preload = fault.map_or(String::new(), |fault| {
        shell(
            scratch,
            &format!(
                "[ -e faulty.so ] || mpicc.mpich -shared -fPIC '{ROOT}/tests/recording/faulty.c' -o faulty.so"
            ),
        );
        format!("FAULT={fault} LD_PRELOAD=$LD_PRELOAD:./faulty.so")
    });
    let ranks = scenario.matches("[[process]]").count();
    shell(
        scratch,
        &format!(
            "rm -f t; \"$R\" record --trace t --max-time 2min -- mpirun.mpich -n {ranks} sh -c '{preload} exec ./app' || true"
        ),
    );
    scratch.rendez("replay t --json").json()
}

/// The file and the line of each note.
fn places(report: &Value) -> Vec<String> {
    let notes = report["notes"].as_array().unwrap().iter();
    notes.map(|note| format!("{}:{}", note["at"]["file"].as_str().unwrap(), note["at"]["line"])).collect()
}

#[test]
#[ignore = "system tier: needs MPICH"]
fn a_library_that_swaps_two_messages_is_caught_however_alike_they_are() {
    let scratch = Scratch::new();
    let reads = "repeat 2 { m = recv(from=0); assert m.value == 7 }";
    let pairs = [
        ["repeat 2 { send(to=1) }", "repeat 2 { recv(from=0) }"],
        ["repeat 2 { send(to=1, size=1, value=7) }", reads],
        [
            "repeat 2 { send(to=1, size=2, value=rank) }",
            "repeat 2 { m = recv(from=any); assert m.value == m.source }",
        ],
        ["for k in 0..2 { send(to=1, value=7 + k / 2) }", reads],
        [
            "for k in 0..2 { send(to=1, size=9, value=(1 << 60) + k / 2) }",
            "repeat 2 { m = recv(from=0); assert m.value == 1 << 60 }",
        ],
        // The program fails its assertion, and the library's fault is why.
        [
            "for k in 0..2 { send(to=1, size=40, value=k) }",
            "for k in 0..2 { m = recv(from=0); assert m.value == k }",
        ],
        ["send(to=1, size=3); send(to=1, size=4)", "repeat 2 { recv(from=0) }"],
    ];
    for programs in pairs {
        let clean = replayed(&scratch, &scenario(&programs), None);
        assert_eq!(
            (&clean["verdict"], clean.get("caveats")),
            (&json!("passed"), None),
            "{programs:?}: {clean:#}"
        );
        let caught = replayed(&scratch, &scenario(&programs), Some("swap"));
        assert_eq!(caught["property"], "ordering", "{programs:?}: {caught:#}");
        assert_eq!(places(&caught), ["a.toml:6", "a.toml:3", "a.toml:3"], "{programs:?}");
    }
}

#[test]
#[ignore = "system tier: needs MPICH"]
fn what_the_program_finds_itself_is_the_recordings_verdict() {
    let scratch = Scratch::new();
    for size in [4, 9, 100] {
        let programs = [&format!("send(to=1, size={size})"), "recv(from=0)"];
        let damaged = replayed(&scratch, &scenario(&programs), Some("damage"));
        assert_eq!(
            (&damaged["property"], &*places(&damaged)[0]),
            (&json!("integrity"), "a.toml:6"),
            "{damaged:#}"
        );
    }
    let failed = replayed(
        &scratch,
        &scenario(&["send(to=1, value=1)", "m = recv(from=0); assert m.value == 2"]),
        None,
    );
    assert_eq!(
        (&failed["property"], &failed["notes"][0]["at"]["text"]),
        (&json!("assertion"), &json!("assert m.value == 2"))
    );
}

#[test]
#[ignore = "system tier: needs MPICH"]
fn a_recording_has_its_scenarios_properties_title_and_roles() {
    // Both senders' messages have been sent when `waitany` picks one.
    let server = "for c in 1..3 { r[c] = irecv(from=c) }; barrier(); barrier(); waitany(r); r[1] = irecv(from=1); barrier(); waitall(r)";
    let processes = scenario(&[
        server,
        "barrier(); send(to=0); barrier(); send(to=0); barrier()",
        "send(to=0); repeat 3 { barrier() }",
    ]);
    let named = processes.replacen("ranks = '0'", "ranks = '0'\nname = 'server'", 1);
    let scratch = Scratch::new();
    let report = replayed(
        &scratch,
        &format!("title = 'Unfair'\n{named}[properties]\nmax_bypass = 0\ndeterministic = true"),
        None,
    );
    assert_eq!(
        (&report["title"], &report["property"], &report["unchecked"]),
        (&json!("Unfair"), &json!("bypass"), &json!(["race"])),
        "{report:#}"
    );
    assert_eq!(report["notes"][0]["at"]["text"], "waitany(r)");
    assert!(scratch.rendez("replay t").stdout.contains("rank 0 (server)"));
}

#[test]
#[ignore = "system tier: needs MPICH"]
fn a_message_with_no_room_for_a_stamp_keeps_its_value_and_is_a_caveat() {
    let programs = [
        "for k in 254..256 { send(to=1, size=1, value=k) }",
        "for k in 254..256 { m = recv(from=0); assert m.value == k }",
    ];
    let report = replayed(&Scratch::new(), &scenario(&programs), None);
    assert!(
        report["verdict"] == "passed" && report["caveats"].to_string().contains("no room for a stamp"),
        "{report:#}"
    );
}
