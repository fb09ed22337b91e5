//! The findings of a compiled program, from its search to a file of suppressions.

use crate::support::Scratch;
use serde_json::{Value, json};

fn built() -> Scratch {
    Scratch::with_app("tests/it/warnings/app.c")
}

fn properties(findings: &Value) -> Vec<&str> {
    let mut names: Vec<&str> =
        findings.as_array().unwrap().iter().map(|finding| finding["property"].as_str().unwrap()).collect();
    names.sort_unstable();
    names.dedup();
    names
}

#[test]
fn a_program_gets_a_verdict_once_the_printed_entries_are_pasted_into_a_file() {
    let scratch = built();
    for (command, verdict) in [("check", "holds"), ("sim", "passed"), ("check --profile native", "holds")] {
        let arguments = format!("{command} --suppress known.txt -n 2");
        let mut known = String::from("deadlock function=absent\n");
        // A search of the engine ends at its first violation, so it takes a round for each.
        for _ in 0..2 {
            let text =
                scratch.write("known.txt", &known).rendez(&format!("{arguments} -- ./app types")).stdout;
            known.extend(text.split_inclusive('\n').filter(|line| line.starts_with("  suppress ")));
        }
        let report = scratch
            .write("known.txt", &known)
            .rendez(&format!("{arguments} --json -- ./app types"))
            .exits(0)
            .json();
        assert_eq!(
            json!([report["verdict"], report["unused_suppressions"]]),
            json!([verdict, ["known.txt:1"]])
        );
        assert_eq!(report["suppressed"].as_array().unwrap().len(), 2, "{command}");
    }
    scratch
        .write("known.txt", "mismach")
        .rendez("check --suppress known.txt -n 2 -- ./app types")
        .exits(2)
        .says("known.txt:1:1");
}

#[test]
fn one_search_lists_every_finding_and_its_trace_keeps_the_stacks() {
    let scratch = built();
    let report = scratch.rendez("check --json --trace t -n 4 -- ./app faults").exits(1).json();
    assert_eq!(properties(&report["findings"]), ["integrity", "mismatch"]);
    assert_eq!(report["findings"][0]["on_ranks"], json!([0, 1, 2, 3]));
    let stack = &report["notes"][0]["stack"];
    assert_eq!(json!([stack[0]["function"], stack[1]["function"]]), json!(["exchange", "main"]));
    assert_eq!(&scratch.rendez("report t --json").exits(1).json()["notes"][0]["stack"], stack);
    scratch.rendez("check --expect integrity -n 4 -- ./app faults").exits(0);
}

#[test]
fn a_program_that_never_finishes_is_violated_under_any_search() {
    let scratch = built();
    for options in ["", "--profile native", "--doubt-engine"] {
        scratch
            .rendez(&format!("check {options} --max-time 30s --expect livelock -n 2 -- ./app endless"))
            .exits(0);
    }
}

#[test]
fn the_merged_shards_of_a_program_have_the_verdict_and_the_outcomes_of_the_whole() {
    let scratch = built();
    for arguments in ["-n 4 -- ./app race", "-n 4 -- ./app fatal-race", "--profile native -n 3 -- ./app race"]
    {
        let whole = scratch.rendez(&format!("check --json --outcomes {arguments}"));
        // One shard is asked for, and the other comes from a launcher.
        scratch.shell(&format!(
            "rendez check --json --outcomes --shard 1/2 {arguments} > 1
             OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 rendez check --json --outcomes {arguments} > 2"
        ));
        assert!(!String::from_utf8(scratch.read("2")).unwrap().contains("\"holds\""));
        let merged = scratch.rendez("merge 1 2 --json");
        let told = |report: Value| ["verdict", "property", "outcomes"].map(|key| report[key].clone());
        assert_eq!((merged.status, told(merged.json())), (whole.status, told(whole.json())), "{arguments}");
    }
}

#[test]
fn an_entry_that_hides_a_deadlock_is_not_called_unused() {
    let scratch = built();
    scratch.write("known.txt", "deadlock function=race");
    let arguments = "check --json --suppress known.txt --profile native -n 3 -- ./app fatal-race";
    let report = scratch.rendez(arguments).exits(3).json();
    assert_eq!(
        (properties(&report["suppressed"]), &report["unused_suppressions"]),
        (vec!["deadlock"], &json!(null))
    );
}
