//! Files that release 0.1.0 stored, in `tests/stored`. Every later release must read them whole.

use super::ROOT;
use crate::support::{Scratch, rendez};
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeSet;

/// A line of `traces.jsonl`: what the release that wrote a trace says of it.
#[derive(Deserialize)]
struct StoredTrace {
    file: String,
    /// The violated property, or else the verdict.
    result: String,
    message: Option<String>,
    messages: u64,
    matches: Option<Value>,
    /// How many lines it has as JSON Lines.
    lines: usize,
    /// Of those between its header and its end, but for the calls of collectives, whose layout has changed.
    crc32: u32,
}

/// A line of `scenarios.jsonl`: the result of `check`, and the number of outcomes if it holds.
#[derive(Deserialize)]
struct StoredScenario {
    file: String,
    result: String,
    outcomes: Option<usize>,
}

fn listed<T: for<'a> Deserialize<'a>>(list: &str) -> Vec<T> {
    let text = std::fs::read_to_string(format!("{ROOT}/tests/stored/{list}.jsonl")).unwrap();
    let listed: Vec<T> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(listed.len(), files_in(list).len(), "each of the {list} has a line");
    listed
}

fn files_in(folder: &str) -> BTreeSet<String> {
    let entries = std::fs::read_dir(format!("{ROOT}/tests/stored/{folder}")).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

fn result(report: &Value) -> &str {
    report.get("property").unwrap_or(&report["verdict"]).as_str().unwrap()
}

#[test]
fn every_stored_trace_opens_whole() {
    let scratch = Scratch::new();
    for StoredTrace { file, result: due, message, lines: count, crc32, .. } in listed("traces") {
        let text = as_json_lines(&scratch, &file);
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        let [_version, _header, body @ .., end] = &lines[..] else { panic!("{file} has no ending") };
        assert!(end.starts_with("{\"end\":"), "{file}");
        let unchanged: String =
            body.iter().copied().filter(|line| !line.contains("{\"Collective\":")).collect();
        assert_eq!((lines.len(), crc32fast::hash(unchanged.as_bytes())), (count, crc32), "{file}");

        let report = rendez(&format!("report tests/stored/traces/{file} --json")).json();
        assert_eq!(
            (result(&report), report["message"].as_str().filter(|_| due != "incomplete")),
            (&*due, message.as_deref()),
            "{file}"
        );
    }
}

#[test]
fn every_stored_trace_replays_to_its_verdict() {
    for StoredTrace { file, result: due, messages, matches, .. } in listed("traces") {
        let report = rendez(&format!("replay tests/stored/traces/{file} --outcomes --json")).json();
        assert_eq!((result(&report), &report["messages"]), (&*due, &messages.into()), "{file}: {report:#}");
        // SimGrid keeps no matches, so a replay makes its own.
        if !file.starts_with("simgrid") {
            assert_eq!(report.get("matches"), matches.as_ref(), "{file}");
        }
    }
}

#[test]
fn every_stored_profile_keeps_each_of_its_values() {
    fn assert_kept(stored: &toml::Table, now: &toml::Table, file: &str) {
        for (key, value) in stored {
            match value {
                toml::Value::Table(table) => assert_kept(table, now[key].as_table().unwrap(), file),
                value => assert_eq!(now.get(key), Some(value), "`{key}` in {file}"),
            }
        }
    }
    let table = |text: &str| text.parse::<toml::Table>().unwrap();
    for file in files_in("profiles") {
        let now = rendez(&format!("profiles tests/stored/profiles/{file} --resolved")).exits(0).stdout;
        // A profile as its author wrote it must resolve to what it did then.
        let resolved = format!("{ROOT}/tests/stored/profiles/{}", file.replace("-as-written", ""));
        let mut stored = table(&std::fs::read_to_string(resolved).unwrap());
        stored.remove("name");
        assert_kept(&stored, &table(&now), &file);
    }
}

#[test]
fn every_stored_scenario_keeps_its_verdict_and_its_outcomes() {
    for StoredScenario { file, result: due, outcomes } in listed("scenarios") {
        let scenario = rendez::Case::read(format!("{ROOT}/tests/stored/scenarios/{file}")).unwrap();
        let options = rendez::CheckOptions { outcomes: outcomes.is_some(), threads: 1, ..Default::default() };
        let report = serde_json::to_value(scenario.check_with(&options).unwrap()).unwrap();
        assert_eq!(
            (result(&report), report["outcomes"].as_array().map(Vec::len)),
            (&*due, outcomes),
            "{file}"
        );
    }
}

/// A stored trace as JSON Lines.
fn as_json_lines(scratch: &Scratch, file: &str) -> String {
    scratch.rendez(&format!("export '{ROOT}/tests/stored/traces/{file}' -o t.jsonl")).exits(0);
    std::fs::read_to_string(scratch.path("t.jsonl")).unwrap()
}

/// Puts a step first that no engine can take: nothing has been refused yet, so nothing can be tried again.
fn with_unfit_steps(text: &str) -> String {
    let unfit = "{\"step\":{\"rank\":0,\"kind\":\"Retry\",\"choices\":[]}}\n{\"step\":";
    text.replacen("{\"step\":", unfit, 1)
}

#[test]
fn a_trace_whose_steps_no_longer_fit_replays_its_calls_to_the_same_verdict() {
    let (scratch, mut replayed) = (Scratch::new(), 0);
    for StoredTrace { file, result: due, message, messages, matches, .. } in listed("traces") {
        let text = as_json_lines(&scratch, &file);
        if !text.contains("{\"step\":") {
            continue;
        }
        let report = scratch
            .write("t.jsonl", &with_unfit_steps(&text))
            .rendez("replay t.jsonl --outcomes --json")
            .json();
        assert_eq!((result(&report), &report["messages"]), (&*due, &messages.into()), "{file}: {report:#}");
        // A bypass is found again, and told in today's words.
        let message = message.filter(|_| due != "bypass");
        assert!(message.is_none_or(|message| report["message"] == message), "{file}: {report:#}");
        assert_eq!(report.get("matches"), matches.as_ref(), "{file}");
        assert_eq!(
            (&report["replay"], &report["divergence"]["step"]),
            (&"calls".into(), &1.into()),
            "{file}"
        );
        replayed += 1;
    }
    assert!(replayed > 60);
}

#[test]
fn a_replay_of_calls_keeps_the_verdict_in_the_trace_that_it_writes() {
    let scratch = Scratch::new();
    scratch.write("t.jsonl", &with_unfit_steps(&as_json_lines(&scratch, "check-deadlock.trace")));
    scratch.rendez("replay t.jsonl --trace again --expect deadlock").exits(0);
    scratch.rendez("replay again --expect deadlock").exits(0);
}

#[test]
fn calls_that_cannot_have_their_recorded_results_get_no_verdict() {
    let scratch = Scratch::new();
    for (file, status, words) in [
        ("sim-fanin.trace", 2, "cannot be replayed as it was recorded"),
        ("check-starvation-wildcard.trace", 3, "do not confirm its verdict"),
    ] {
        // Every send gets a tag that no receive asks for.
        let retag = |line: &str| {
            if line.contains("{\"Send\":") { line.replace("\"tag\":0", "\"tag\":9") } else { line.into() }
        };
        let text: String = as_json_lines(&scratch, file).split_inclusive('\n').map(retag).collect();
        let ran = scratch.write("t.jsonl", &with_unfit_steps(&text)).rendez("replay t.jsonl").exits(status);
        assert!(ran.stderr.contains(words) || ran.stdout.contains(words), "{file}: {ran:?}");
    }
}

#[test]
fn results_that_needed_luck_are_replayed_whatever_the_timing() {
    // Each passes in some runs only. In the others a ready send is early, space is lacking, or a cancel is late.
    let pairs = [
        ("rsend(to=1)", "compute(1ms); recv(from=0)"),
        ("attach(8); bsend(to=1); bsend(to=1)", "recv(from=0); recv(from=0)"),
        (
            "send(to=1)",
            "r = irecv(from=0); compute(1ms); iprobe(from=0, tag=1); cancel(r); m = wait(r); assert m.cancelled; recv(from=0)",
        ),
        (
            "r = isend(to=1); compute(1ms); cancel(r); m = wait(r); assert m.cancelled; send(to=1)",
            "recv(from=0)",
        ),
    ];
    let scratch = Scratch::new();
    for (first, second) in pairs {
        let scenario = format!(
            "[[process]]\nranks = '0'\nprogram = '{first}'\n[[process]]\nranks = '1'\nprogram = '{second}'"
        );
        let case = rendez::Case::from_text("luck", &scenario).unwrap().trace_to(scratch.path("t.jsonl"));
        let schedule = Some(rendez::checker::sim::Schedule::Adversarial);
        let run = |seed| case.sim_with(&rendez::SimOptions { seed, schedule, ..Default::default() }).unwrap();
        assert!(
            (0..500).any(|seed| run(seed).verdict == rendez::Verdict::Passed),
            "no run of `{first}` passes"
        );
        let text = with_unfit_steps(&std::fs::read_to_string(scratch.path("t.jsonl")).unwrap());
        assert_eq!(
            scratch.write("t.jsonl", &text).rendez("replay t.jsonl --json").exits(0).json()["replay"],
            "calls"
        );
    }
}

#[test]
fn a_programs_collectives_are_replayed_as_calls_however_they_synchronised() {
    let scratch = Scratch::new();
    scratch.rendez(&format!("cc -g '{ROOT}/tests/it/compiled/cases.c' -o cases")).exits(0);
    for (command, case) in [
        ("check -n 2", "sends_after_bcast"),
        ("check -n 2", "sends_after_free"),
        ("check -n 2", "detaches_first"),
        ("check -n 2", "other_root"),
        ("check -n 3", "overtakes_allreduce 0"),
        ("sim -n 3", "collectives"),
        ("sim -n 4", "between_groups"),
        ("sim -n 2", "buffers_two 200"),
    ] {
        let made = scratch.rendez(&format!("{command} --json --trace t.jsonl -- ./cases {case}")).json();
        let text = with_unfit_steps(&std::fs::read_to_string(scratch.path("t.jsonl")).unwrap());
        let replayed = scratch.write("t.jsonl", &text).rendez("replay t.jsonl --json").json();
        assert_eq!(
            (result(&replayed), &replayed["replay"]),
            (result(&made), &"calls".into()),
            "{case}: {replayed:#}"
        );
    }
    // A stored trace has them as messages, which the program no longer sends.
    let stored = format!("'{ROOT}/tests/stored/traces/program-check-deadlock-bcast.trace'");
    let replayed = scratch.rendez(&format!("replay {stored} -- ./cases sends_after_bcast")).exits(1).stdout;
    assert!(replayed.contains("the program was not run"), "{replayed}");
}
