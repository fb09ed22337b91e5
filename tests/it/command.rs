//! The command's contract: exit statuses, JSON, settings and output.

use crate::support::{Ran, Scratch, command, rendez};
use insta::assert_snapshot;
use serde_json::json;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

const GATHER: &str = r#"
[params]
n = 2
drain = 0
[[process]]
ranks = "0"
program = "repeat n { recv(from=any) }"
[[process]]
ranks = "1..=n"
program = "send(to=0, value=10 / (1 - drain))"
"#;

/// `fine` holds in under 1,000 states, `hangs` deadlocks, `large` is far larger, and `wrong` does not compile.
fn folder() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("fine.toml", GATHER);
    // Senders that differ are not folded together by symmetry.
    scratch.write("large.toml", &GATHER.replace("n = 2", "n = 40").replace("value=", "value=rank + "));
    scratch.write("hangs.toml", &GATHER.replace("repeat n", "repeat n + 1"));
    scratch.write("wrong.toml", &GATHER.replace("recv", "rcev"));
    scratch
}

#[test]
fn bad_input_outranks_a_violation_which_outranks_a_budget() {
    let folder = folder();
    let check = |files: &str| folder.rendez(&format!("check --max-states 1000 --json {files}"));
    check("fine.toml").exits(0);
    check("large.toml fine.toml").exits(3);
    check("hangs.toml large.toml").exits(1);
    let all = check("fine.toml wrong.toml absent.toml hangs.toml large.toml").exits(2).json_lines();
    let verdicts: Vec<_> = all.iter().map(|report| &report["verdict"]).collect();
    assert_eq!(verdicts, ["holds", "error", "error", "violated", "incomplete"]);
    assert_eq!((&all[1]["at"]["line"], &all[3]["property"]), (&json!(7), &json!("deadlock")));
    assert_eq!(check(".").exits(2).json_lines().len(), 4);
}

#[test]
fn an_expected_violation_succeeds_and_its_absence_fails() {
    let folder = folder();
    folder.rendez("check hangs.toml --expect deadlock").exits(0);
    folder.rendez("check hangs.toml --expect leak").exits(1);
    folder.rendez("check fine.toml --expect deadlock").exits(1);
    folder.rendez("check large.toml --expect deadlock --max-states 1000").exits(3);
    folder.rendez("check fine.toml --expect dedlock").exits(2);
}

#[test]
fn json_has_each_commands_figures() {
    let folder = folder();
    let report = |command| folder.rendez(&format!("{command} fine.toml --outcomes --json")).exits(0).json();
    let (check, sim, run) = (report("check"), report("sim --seed 7"), report("run"));
    assert_eq!(check["verdict"], "holds");
    assert_eq!(check["outcomes"], json!([[[1, 2], [], []], [[2, 1], [], []]]));
    assert!(check["states"].as_u64() > Some(1) && check["transitions"].as_u64() > Some(1));
    assert_eq!(sim["seed"], 7);
    assert!(sim["virtual_ns"].as_u64() > Some(0) && sim["events"].as_u64() > Some(4));
    assert_eq!([&check["profile"], &sim["profile"], &run["profile"]], ["portable", "portable", "native"]);
    for one in [sim, run] {
        assert_eq!((&one["verdict"], &one["messages"]), (&json!("passed"), &json!(2)));
        assert!(check["outcomes"].as_array().unwrap().contains(&one["matches"]), "{one}");
    }
}

#[test]
fn a_seed_gives_the_same_bytes_on_any_number_of_threads() {
    let sweep = |threads| {
        rendez(&format!("sim examples/scenarios --runs 20 --seed 3 --json --threads {threads}")).stdout
    };
    assert_eq!(sweep(1).lines().count(), 4);
    assert_eq!(sweep(1), sweep(3));
}

#[test]
fn a_property_that_was_not_put_to_the_test_is_named() {
    let folder = folder();
    assert_eq!(
        folder.rendez("check fine.toml --set n=1 --set max_bypass=0 --json").json()["vacuous"],
        json!(["bypass"])
    );
    assert_eq!(folder.rendez("check fine.toml --set max_bypass=1 --json").json()["vacuous"], json!([]));
    let run = folder.rendez("run fine.toml --set starvation_free=true --json").exits(0).json();
    assert_eq!(run["unchecked"], json!(["starvation"]));
}

#[test]
fn a_bad_setting_is_refused_with_its_cause() {
    let folder = folder();
    let settings = [
        "--set drain=1",
        "--set matchng=fair",
        "--set matching=fare",
        "--set param.n=1",
        "--set params.m=1",
        "--set remote.rials=2",
        "--set window=1",
        "--set params.drain=1",
        "--profile openmpi-5-shm",
        "--profile absent.toml",
        "--junit absent/out.xml",
    ];
    let refusal = |setting| {
        format!("$ {setting}\n{}", folder.rendez(&format!("check fine.toml {setting}")).exits(2).stderr)
    };
    assert_snapshot!(settings.map(refusal).join("\n"));
}

#[test]
fn a_profile_file_extends_its_neighbour_and_a_cycle_is_refused() {
    let folder = folder();
    std::fs::create_dir(folder.path("site")).unwrap();
    folder.write("site/a.toml", "extends = 'b.toml'").write("site/b.toml", "matching = 'fair'");
    assert!(folder.rendez("profiles site/a.toml").exits(0).stdout.contains("matching = \"fair\""));
    folder.write("site/b.toml", "extends = 'a.toml'");
    assert!(folder.rendez("sim fine.toml --profile site/a.toml").exits(2).stderr.contains("in a cycle"));
}

#[test]
fn the_printed_command_repeats_the_failure_through_a_shell() {
    let folder = Scratch::new();
    folder.write("it's $é.toml", &std::fs::read_to_string("examples/scenarios/next-round.toml").unwrap());
    let sweep =
        folder.rendez(r#"sim "it's \$é.toml" --set 'workers=1 + 2' --runs 200 --json"#).exits(1).json();
    let script = format!("rendez() {{ \"$0\" \"$@\"; }}; {} --json", sweep["repeat"].as_str().unwrap());
    let mut shell = Command::new("sh");
    shell.current_dir(folder.path("")).args(["-c", &script, env!("CARGO_BIN_EXE_rendez")]);
    let again = Ran::from(shell.output().unwrap()).exits(1).json();
    for key in ["file", "params", "seed", "schedule", "property", "events", "repeat"] {
        assert_eq!(again[key], sweep[key], "{key}");
    }
}

#[test]
fn junit_has_an_escaped_case_for_each_file() {
    let folder = folder();
    folder.write("a&b.toml", &format!("title = \"<\\u0001>\"{GATHER}"));
    folder.rendez("check a&b.toml hangs.toml wrong.toml --junit out.xml").exits(2);
    let xml = std::fs::read_to_string(folder.path("out.xml")).unwrap();
    let parts = [
        r#"tests="3" failures="1" errors="1""#,
        "a&amp;b.toml: &lt;\u{fffd}&gt;",
        r#"<failure message="violated: deadlock"#,
    ];
    parts.iter().for_each(|part| assert!(xml.contains(part), "{part} is not in {xml}"));
}

#[test]
fn no_input_is_overwritten_by_a_forgotten_file_name() {
    let folder = folder();
    folder.rendez("check hangs.toml --trace t").exits(1);
    folder.write("shard", &folder.rendez("check fine.toml --json --shard 1/1").exits(0).stdout);
    folder.write("app", "\x7fELF").write("LOUD.TOML", GATHER);
    for (file, arguments, cause) in [
        ("fine.toml", "check --junit fine.toml hangs.toml", "looks like an input"),
        ("LOUD.TOML", "check --trace LOUD.TOML hangs.toml", "looks like an input"),
        ("t", "check --junit t t", "is a trace"),
        ("t", "export fine.toml -o t", "is a trace"),
        ("app", "sim fine.toml --trace app", "is a program"),
        ("app", "record --trace app -- mpirun ./app", "is a program"),
        ("shard", "merge ./shard --junit shard", "is named twice"),
        ("shard", "sim fine.toml --trace shard --junit ./shard", "is named twice"),
    ] {
        let earlier = std::fs::read(folder.path(file)).unwrap();
        assert!(folder.rendez(arguments).exits(2).stderr.contains(cause), "{arguments}");
        assert_eq!(std::fs::read(folder.path(file)).unwrap(), earlier, "{arguments}");
    }
    folder.rendez("sim fine.toml --trace t").exits(0);
}

#[test]
fn a_count_of_ranks_is_never_ignored_and_a_program_is_not_read_as_a_scenario() {
    let folder = folder();
    folder.write("app", "\x7fELF");
    for command in ["check", "sim", "run"] {
        let refusal = |arguments| folder.rendez(&format!("{command} {arguments}")).exits(2).stderr;
        assert!(refusal("-n 9 fine.toml").contains("-n goes only with a program"));
        assert!(refusal("-n 9 ./app").contains("-n N -- PROGRAM"));
        assert!(refusal("./app").contains("-n N -- ./app"));
    }
    folder.rendez("check -n 9 --max-polls 3 fine.toml").exits(2);
}

#[test]
fn real_processes_refuse_a_pipe_that_each_would_have_to_read() {
    for arguments in ["run /dev/null", "run fine.toml --profile /dev/null"] {
        let refusal = folder().rendez(arguments).exits(2).stderr;
        assert_eq!(refusal, "error: /dev/null is a pipe or a device, and `run` reads only plain files\n");
    }
}

#[test]
fn a_closed_pipe_keeps_the_status_and_a_full_disk_is_an_error() {
    let check = |stdout: Stdio| {
        Ran::from(
            command()
                .args(["check", "examples/scenarios/head-to-head.toml"])
                .stdout(stdout)
                .output()
                .unwrap(),
        )
    };
    let (_, closed) = std::io::pipe().unwrap();
    assert_eq!(check(closed.into()).exits(1).stderr, "");
    let full = std::fs::File::create("/dev/full").unwrap();
    assert!(check(full.into()).exits(2).stderr.contains("cannot write to standard output"));
}

#[test]
fn ctrl_c_ends_a_search_as_incomplete() {
    let folder = folder();
    let arguments = ["check", "fine.toml", "large.toml", "--no-reduce", "--json"];
    let mut child =
        command().current_dir(folder.path("")).args(arguments).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    // The first result shows that the handler is in place.
    assert!(lines.next().unwrap().unwrap().contains("holds"));
    assert!(
        Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success()
    );
    assert!(lines.next().unwrap().unwrap().contains("the search was interrupted"));
    assert_eq!(child.wait().unwrap().code(), Some(3));
}
