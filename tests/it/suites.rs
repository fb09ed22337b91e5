//! Many cases in one call, as a CI job makes them: folders, matrices, shards and artifacts.

use crate::support::{Scratch, rendez};
use insta::assert_snapshot;
use serde_json::{Value, json};

const SWAP: &str = include_str!("../../examples/scenarios/head-to-head.toml");

/// Fails in about one run of thirty, and in the same way whatever the schedule.
const UNLUCKY: &str = "[[process]]\nranks = 0\nprogram = 'x = choose(30); assert x != 17'";

fn folder() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("swap.toml", SWAP).write("unlucky.toml", UNLUCKY);
    scratch
}

fn verdicts(reports: &[Value]) -> Vec<&str> {
    reports.iter().map(|report| report["verdict"].as_str().unwrap()).collect()
}

#[test]
fn the_faults_and_their_cures_pass_as_a_suite() {
    assert_snapshot!(rendez("check examples/faults --brief").exits(0).stdout);
}

#[test]
fn a_files_expected_violation_must_be_found_by_a_search_but_not_by_single_runs() {
    let folder = Scratch::new();
    folder.write("a.toml", &format!("expect = 'deadlock'\n{SWAP}"));
    assert_eq!(folder.rendez("check a.toml --json").exits(0).json()["expected"], "deadlock");
    folder.rendez("check a.toml --profile native").exits(1);
    folder.rendez("check a.toml --profile native --expect none").exits(0);
    folder.rendez("check a.toml --expect none").exits(1);
    folder.rendez("sim a.toml --runs 2").exits(0);
    folder.rendez("sim a.toml --profile native").exits(0);
    folder.rendez("sim a.toml --profile native --expect deadlock").exits(1);
    folder.write("a.toml", &format!("expect = 'leak'\n{SWAP}")).rendez("sim a.toml --runs 2").exits(1);
    folder.write("a.toml", &format!("expect = 'dedlock'\n{SWAP}"));
    assert!(folder.rendez("check a.toml").exits(2).stderr.contains("did you mean `deadlock`?"));
}

#[test]
fn a_folder_gives_its_scenarios_at_any_depth_but_not_its_profiles() {
    let folder = Scratch::new();
    ["deep", ".hidden"].into_iter().for_each(|name| std::fs::create_dir(folder.path(name)).unwrap());
    folder.write("site.toml", "extends = 'native'").write(".hidden/a.toml", "?").write("notes.txt", "?");
    folder.write("deep/a.toml", &format!("profile = '../site.toml'\n{SWAP}"));
    assert_eq!(folder.rendez("check . --json").exits(0).json()["file"], "./deep/a.toml");
    folder.write("empty.toml", "").write("slip.toml", "[[proces]]");
    assert_eq!(verdicts(&folder.rendez("check . --json").exits(2).json_lines()), ["holds", "error", "error"]);
}

#[test]
fn a_matrix_tries_every_combination() {
    let matrix = "check swap.toml --matrix profile=openmpi-1.3-sm,openmpi-5-sm --matrix 'size=4024..=4025, min(8KiB, 1MiB)'";
    let folder = folder();
    let brief = folder.rendez(&format!("{matrix} --brief --junit out.xml")).exits(1).stdout;
    assert_snapshot!(brief.rsplit_once("  repeat ").unwrap().1.trim_start());
    let junit = std::fs::read_to_string(folder.path("out.xml")).unwrap();
    assert!(junit.contains(r#"name="swap.toml [profile=openmpi-5-sm, size=4025]""#), "{junit}");
    let all = folder.rendez("check swap.toml --matrix profile=all --json").exits(1).json_lines();
    assert_eq!((all.len(), &all[8]["matrix"]), (9, &json!({ "profile": "native" })));
}

#[test]
fn a_doubtful_matrix_is_refused() {
    let folder = folder();
    for (arguments, cause) in [
        ("check --matrix size=4,025", "part of a number"),
        ("check --matrix size=8,,9", "empty"),
        ("check --matrix size=3..3", "a range needs"),
        ("check --matrix size=1 --matrix size=2", "twice"),
        ("check --matrix size=0..999 --matrix drain=0..999", "limit of 100,000"),
        ("check --matrix sise=1,2", "did you mean `size`"),
        ("run --matrix size=1,2", "one case"),
    ] {
        let ran = folder.rendez(&format!("{arguments} swap.toml")).exits(2);
        assert!(ran.stderr.contains(cause), "{arguments}: {ran:?}");
    }
}

/// Runs each of three shards, and keeps its JSON as `1`, `2` and `3`.
fn shard(folder: &Scratch, arguments: &str) {
    for shard in 1..=3 {
        folder.write(
            &shard.to_string(),
            &folder.rendez(&format!("{arguments} --json --shard {shard}/3")).stdout,
        );
    }
}

#[test]
fn merged_shards_equal_the_whole() {
    let folder = folder();
    for arguments in [
        "check swap.toml --matrix profile=all",
        "check swap.toml absent.toml",
        "sim swap.toml --matrix size=8,1MiB --matrix profile=native,portable",
        "sim unlucky.toml swap.toml --runs 200 --seed 5 --profile native",
        "sim unlucky.toml --runs 200 --expect assertion",
    ] {
        shard(&folder, arguments);
        let (whole, merged) =
            (folder.rendez(&format!("{arguments} --json")), folder.rendez("merge 3 1 2 --json"));
        assert_eq!((merged.status, merged.json_lines()), (whole.status, whole.json_lines()), "{arguments}");
    }
}

#[test]
fn a_merge_never_passes_without_every_shard() {
    let folder = folder();
    for arguments in ["check swap.toml --matrix size=1..=4", "sim swap.toml --runs 9"] {
        shard(&folder, &format!("{arguments} --profile native"));
        folder.rendez("merge 1 2 3 --junit out.xml").exits(0);
        assert!(folder.rendez("merge 1 3").exits(3).stdout.contains("no result from shard 2/3"));
        assert!(folder.rendez("merge 1 2 2").exits(2).stderr.contains("given already"));
    }
    folder.write("3", &folder.rendez("sim swap.toml --runs 9 --json --shard 3/3").stdout);
    assert!(folder.rendez("merge 1 2 3").exits(2).stderr.contains("another command line"));
    shard(&folder, "check swap.toml --matrix size=1..=4 --profile native");
    folder.write(
        "3",
        &folder.rendez("check swap.toml --matrix size=2..=5 --profile native --json --shard 3/3").stdout,
    );
    assert!(folder.rendez("merge 1 2 3").exits(2).stderr.contains("another command line"));
    folder.write("3", "{\"file\": \"cut").rendez("merge 1 2 3").exits(2);
    folder.write("3", "").rendez("merge 3").exits(2);
}

#[test]
fn each_violation_and_nothing_else_leaves_artifacts() {
    for command in ["check", "sim"] {
        let folder = folder();
        let arguments =
            format!("{command} swap.toml --profile native --matrix size=8,1MiB --artifacts out --json");
        let reports = folder.rendez(&arguments).exits(1).json_lines();
        assert_eq!(
            [&reports[0]["trace"], &reports[1]["trace"]],
            [&json!(null), &json!("out/2-swap-size-1MiB.trace")]
        );
        let mut names: Vec<_> =
            folder.path("out").read_dir().unwrap().map(|file| file.unwrap().file_name()).collect();
        names.sort();
        assert_eq!(names, ["2-swap-size-1MiB.html", "2-swap-size-1MiB.trace", "2-swap-size-1MiB.txt"]);
        folder.rendez("replay out/2-swap-size-1MiB.trace --expect deadlock").exits(0);
    }
}
