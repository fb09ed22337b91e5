//! Lists of findings and warnings in each form of output, and the merge of a program's shards.

mod programs;

use crate::support::Scratch;
use serde_json::{Value, json};

/// The ranks keep asking each other whether a message has come, and probe for the wrong tag.
const NEVER_FINISHES: &str = "[[process]]\nranks = '0..2'\nprogram = '''
r = isend(to=1 - rank, tag=1)
left = 2
while left > 0 { m = iprobe(from=any, tag=7); m = allreduce(value=1 - m.found); left = m.value }
wait(r)'''";

#[test]
fn a_warning_fails_a_check_only_if_it_is_denied() {
    let scratch = Scratch::new();
    let text = scratch.write("a.toml", NEVER_FINISHES).rendez("check a.toml --junit out.xml").exits(0).stdout;
    let warning = "warning: livelock: the job can reach a state from which it never finishes";
    assert!(text.contains("\nholds: ") && text.contains(warning) && text.contains("a.toml:6: "), "{text}");
    let junit = String::from_utf8(scratch.read("out.xml")).unwrap();
    assert!(junit.contains(warning) && junit.contains("failures=\"0\""), "{junit}");
    assert!(scratch.rendez("check a.toml --brief").exits(0).stdout.contains("holds (and 1 warning)"));

    let report = scratch.rendez("check a.toml --json").exits(0).json();
    assert_eq!(
        (&report["findings"], &report["warnings"][0]["repeat"]),
        (&json!([]), &json!("rendez check a.toml"))
    );
    let denied = scratch.rendez("check a.toml --json --deny-warnings --junit out.xml").exits(1).json();
    assert_eq!((&denied["property"], &denied["warnings"]), (&json!("livelock"), &json!([])));
    assert_eq!(denied["findings"][0]["notes"], report["warnings"][0]["notes"]);
    scratch.shell(denied["repeat"].as_str().unwrap()).exits(1);
}

#[test]
fn every_command_lists_its_one_violation_and_the_schema_knows_every_field() {
    let scratch = Scratch::new();
    scratch.write("a.toml", "title = 'a'\n[[process]]\nranks = '0..2'\nprogram = 'ssend(to=1 - rank)'");
    let schema: Value = serde_json::from_str(&scratch.rendez("schema report").exits(0).stdout).unwrap();
    let assert_described = |value: &Value, schema: &Value| {
        for key in value.as_object().unwrap().keys() {
            assert!(schema["properties"].get(key).is_some(), "{key}");
        }
    };
    for command in ["check a.toml --trace t --outcomes", "sim a.toml", "run a.toml", "replay t", "report t"] {
        let report = scratch.rendez(&format!("{command} --json")).exits(1).json();
        let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report}") };
        for key in ["property", "message", "notes", "repeat"] {
            assert_eq!(finding[key], report[key], "{command}");
        }
        assert_eq!((&report["warnings"], &report["suppressed"]), (&json!([]), &json!([])));
        assert_described(&report, &schema);
        assert_described(finding, &schema["definitions"]["finding"]);
    }
}

fn place(line: u32) -> Value {
    json!({ "file": "app.c", "line": line, "column": 0, "text": "MPI_Recv in main" })
}

fn finding(property: &str, rank: u32, line: u32) -> Value {
    let note = json!({ "rank": rank, "text": "made the call", "at": place(line) });
    json!({ "property": property, "message": format!("rank {rank} errs"), "notes": [note], "repeat": "rendez" })
}

/// Writes the result of one of three shards of a program's search, under its number: `holds`, but for these changes.
fn write_shard(scratch: &Scratch, number: u32, departures: u32, changes: Value) {
    let branching = [json!({ "at": place(9), "choices": 2, "alternatives": 5 })];
    let mut shard = json!({
        "file": "./app", "command": "check", "verdict": "holds", "ranks": 3, "states": 10, "transitions": 20,
        "findings": [], "warnings": [], "suppressed": [], "share_of": "rendez check -n 3 -- ./app",
        "coverage": { "runs": 4, "departures": departures, "branching": branching },
        "shard": { "number": number, "of": 3, "case": 1, "cases": 1, "seeds": true },
    });
    shard.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    scratch.write(&number.to_string(), &shard.to_string());
}

#[test]
fn a_program_holds_only_if_every_share_of_its_runs_does() {
    let scratch = Scratch::new();
    let (host, clock) = (json!({ "text": "one host" }), json!({ "text": "one clock" }));
    write_shard(
        &scratch,
        1,
        1,
        json!({ "verdict": "passed", "assumes": [host], "unused_suppressions": ["s:1", "s:2"] }),
    );
    write_shard(
        &scratch,
        2,
        4,
        json!({ "warnings": [finding("leak", 0, 3)], "unused_suppressions": ["s:2"] }),
    );
    write_shard(&scratch, 3, 2, json!({ "assumes": [clock, host], "unused_suppressions": ["s:2"] }));
    let whole = scratch.rendez("merge 1 2 3 --json").exits(0).json();
    let told = ["verdict", "states", "warnings", "assumes", "unused_suppressions"].map(|key| &whole[key]);
    assert_eq!(json!(told), json!(["holds", 30, [finding("leak", 0, 3)], [host, clock], ["s:2"]]));

    let partial = scratch.rendez("merge 1 3 --json").exits(3).json();
    assert_eq!(
        (&partial["verdict"], &partial["coverage"]["departures"]),
        (&json!("incomplete"), &json!(null))
    );

    let out_of_time = json!({ "verdict": "incomplete", "message": "the time ran out" });
    write_shard(&scratch, 2, 4, out_of_time.clone());
    write_shard(&scratch, 3, 2, out_of_time);
    let text = scratch.rendez("merge 1 2 3").exits(3).stdout;
    assert!(text.contains("at most 2 departures from the natural schedule, in 12 runs"), "{text}");
    assert!(text.contains("6            15  app.c:9"), "{text}");

    write_shard(&scratch, 3, 2, json!({ "share_of": "rendez check -n 3 -- ./app other-input" }));
    scratch.rendez("merge 1 2 3").exits(2).says("another command line");
}

#[test]
fn the_findings_of_shards_are_united_and_any_of_them_meets_an_expectation() {
    let scratch = Scratch::new();
    let violated = |expected: &str, findings: &[Value]| {
        let mut changes = findings[0].clone();
        (changes["verdict"], changes["expected"]) = (json!("violated"), json!(expected));
        changes["findings"] = json!(findings);
        changes
    };
    for (expected, status) in [("deadlock", 0), ("usage", 0), ("leak", 1)] {
        write_shard(&scratch, 1, 1, json!({ "expected": expected }));
        write_shard(&scratch, 2, 1, violated(expected, &[finding("usage", 0, 3)]));
        write_shard(&scratch, 3, 1, violated(expected, &[finding("usage", 1, 3), finding("deadlock", 1, 4)]));
        let whole = scratch.rendez("merge 1 2 3 --json --junit out.xml").exits(status).json();
        assert_eq!(whole["findings"], json!([finding("usage", 0, 3), finding("deadlock", 1, 4)]));
        let junit = String::from_utf8(scratch.read("out.xml")).unwrap();
        assert!(junit.contains("app.c:3") && junit.contains("app.c:4"), "{junit}");
    }
}

#[test]
fn only_a_program_s_search_can_be_divided() {
    let case = rendez::Case::from_text("a.toml", NEVER_FINISHES).unwrap();
    let options = rendez::CheckOptions { shard: "1/2".parse().unwrap(), ..Default::default() };
    assert!(case.check_with(&options).unwrap_err().message().contains("compiled program"));
}

#[test]
fn a_launcher_divides_the_cases_of_a_program_but_not_scenarios() {
    let scratch = Scratch::with_app("tests/mpi/hello.c");
    let second_of_two = "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 rendez check --json";
    let matrix = "--matrix profile=portable,native -n 2 -- ./app";
    let report = scratch.shell(&format!("{second_of_two} {matrix}")).exits(0).json();
    assert_eq!(
        json!([report["verdict"], report["profile"], report["shard"]["number"]]),
        json!(["holds", "native", 2])
    );
    let report =
        scratch.write("a.toml", NEVER_FINISHES).shell(&format!("{second_of_two} a.toml")).exits(0).json();
    assert_eq!(json!([report["verdict"], report["shard"]]), json!(["holds", null]));
}
