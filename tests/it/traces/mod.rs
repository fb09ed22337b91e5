//! Traces: writing, replaying, comparing, recording, importing and exporting them.

mod exported;
mod fuzz;
mod imports;
mod recording;
mod simgrid;
mod slow_jobs;
mod stored;
mod verdicts;

use crate::support::{Scratch, rendez};
use serde_json::{Value, json};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A folder with the trace `t` of a command on a file of the repository.
fn traced(command: &str, file: &str, options: &str) -> Scratch {
    let scratch = Scratch::new();
    let ran = scratch.rendez(&format!("{command} '{ROOT}/{file}' {options} --trace t"));
    assert!(scratch.path("t").exists(), "{ran:?}");
    scratch
}

#[test]
fn every_kind_of_run_replays_with_its_own_matches() {
    let protocols = [
        "--profile portable --schedule adversarial",
        "--profile openmpi-1.3-openib --set descriptors=1 --set ranks_per_host=1",
        "--profile native --set link_full=1 --set rendezvous=put --set late_completion=true",
        "--profile native --set ranks_per_host=1 --set remote.offload=true",
        "--profile native --set rails=2",
    ];
    for (seed, protocols) in protocols.iter().enumerate() {
        let scratch = Scratch::new();
        let file =
            format!("'{ROOT}/examples/scenarios/compositor.toml' --set max_bypass=none --set size=100KiB");
        let made = scratch
            .rendez(&format!("sim {file} {protocols} --seed {seed} --trace t --outcomes --json"))
            .exits(0)
            .json();
        scratch.rendez("export t -o t.jsonl").exits(0);
        for trace in ["t", "t.jsonl"] {
            let again = scratch.rendez(&format!("replay {trace} --outcomes --json")).exits(0).json();
            assert_eq!((&again["matches"], &again["messages"]), (&made["matches"], &made["messages"]));
        }
    }
}

#[test]
fn a_real_run_is_traced_with_its_packets_and_replays() {
    let scratch = Scratch::new();
    let command =
        format!("run '{ROOT}/examples/scenarios/fanin.toml' --profile openmpi-1.3-sm --set eager_limit=72");
    let made = scratch.rendez(&format!("{command} --trace t.jsonl --outcomes --json")).exits(0).json();
    assert_eq!(
        scratch.rendez("replay t.jsonl --outcomes --json").exits(0).json()["matches"],
        made["matches"]
    );
    let text = std::fs::read_to_string(scratch.path("t.jsonl")).unwrap();
    assert!(["RNDV", "ACK", "FRAG"].iter().all(|kind| text.contains(&format!("\"kind\":\"{kind}\""))));
}

#[test]
fn a_replay_whose_steps_no_longer_fit_says_where_and_replays_the_calls() {
    let scratch =
        traced("sim", "examples/scenarios/head-to-head.toml", "--profile openmpi-1.3-sm --set size=4024");
    scratch.rendez("export t -o t.jsonl").exits(0);
    let text = std::fs::read_to_string(scratch.path("t.jsonl")).unwrap();
    scratch.write("t.jsonl", &text.replace("header_size = 72", "header_size = 80"));
    insta::assert_snapshot!(scratch.rendez("replay t.jsonl").exits(0).stdout.replace(ROOT, ""));
}

#[test]
fn an_endless_run_says_where_its_loop_begins() {
    let replayed = traced("check", "examples/liveness/wildcard.toml", "").rendez("replay t").exits(1).stdout;
    assert!(
        replayed.contains("violated: starvation") && replayed.contains("that repeat for ever, after step"),
        "{replayed}"
    );
}

#[test]
fn a_counterexample_is_shown_on_real_shared_memory() {
    let scratch = traced("check", "examples/scenarios/head-to-head.toml", "");
    scratch
        .rendez("replay t --transport shm --profile native --set buffering=none --expect deadlock")
        .exits(0);
    // With its sends buffered, the calls of the hung run are not enough to finish it.
    scratch.rendez("replay t --transport shm --profile native --set buffering=all").exits(3);

    let scratch = Scratch::new();
    let made =
        format!("sim '{ROOT}/examples/scenarios/fanin.toml' --schedule adversarial --seed 5 --trace t");
    let made = scratch.rendez(&format!("{made} --outcomes --json")).json();
    let real = scratch.rendez("replay t --transport shm --force-matches --outcomes --json").exits(0).json();
    assert_eq!(real["matches"], made["matches"]);
}

#[test]
fn the_recorded_compositor_replays_and_its_calls_starve_under_the_old_library() {
    for library in ["openmpi", "mpich"] {
        recording::compositor_starves(&format!("{ROOT}/traces/gallery/compositor-{library}.trace"));
    }
    rendez("replay traces/gallery/compositor-mpich.trace --set max_bypass=2 --expect bypass").exits(0);
    let told =
        rendez("replay traces/gallery/compositor-openmpi.trace --profile openmpi-1.3-sm").exits(0).stdout;
    let row = told.lines().find(|line| line.starts_with("  worst bypass")).expect("the runs are compared");
    assert_eq!(row.split_whitespace().collect::<Vec<_>>(), ["worst", "bypass", "3", "80"]);
}

#[test]
fn an_exchange_that_ran_cleanly_is_found_to_deadlock() {
    rendez("replay traces/gallery/exchange-openmpi.trace").exits(0);
    rendez("check traces/gallery/exchange-openmpi.trace --profile openmpi-5-sm").exits(0);
    let found = rendez("check traces/gallery/exchange-openmpi.trace").exits(1).stdout;
    insta::assert_snapshot!(
        found.lines().filter(|line| !line.contains("searched")).collect::<Vec<_>>().join("\n")
    );
}

#[test]
fn a_hang_of_64_ranks_is_explained_in_a_few_lines() {
    insta::assert_snapshot!(rendez("report traces/gallery/ring-openmpi.trace").exits(1).stdout);
    rendez("replay traces/gallery/ring-openmpi.trace --expect deadlock").exits(0);
}

/// A recorded trace in which each rank has entered a receive from another, or no call; all were then killed.
fn killed(sources: &[Option<u32>], after_ns: u64) -> Value {
    let header = json!({ "origin": "record", "source": "a.out", "ranks": sources.len() });
    let mut lines = vec![json!({ "rendez_trace": 1 }), json!({ "header": header })];
    for (rank, source) in sources.iter().enumerate() {
        let call = source.map(|from| json!({ "request": 0, "room": 8, "pattern": { "from": { "Rank": from }, "comm": 0, "tag": 0 } }));
        let call =
            call.map(|recv| (0, json!({ "Event": { "Called": [{ "Block": { "Recv": recv } }, rank] } })));
        let records = call.into_iter().chain([(after_ns, json!("Gone"))]);
        lines.extend(
            records.map(
                |(at_ns, record)| json!({ "entry": { "rank": rank, "at_ns": at_ns, "record": record } }),
            ),
        );
    }
    let scratch = Scratch::new();
    scratch.write(
        "t",
        &lines.iter().chain([&json!({ "end": {} })]).map(|line| format!("{line}\n")).collect::<String>(),
    );
    let report = scratch.rendez("report t --json").json();
    assert_eq!(scratch.rendez("replay t --json").json()["verdict"], report["verdict"]);
    report
}

#[test]
fn a_rank_that_was_merely_cut_off_is_not_called_deadlocked() {
    let second = 1_000_000_000;
    assert_eq!(killed(&[Some(1), Some(2), None], second)["verdict"], "incomplete");
    assert_eq!(killed(&[Some(1), Some(0)], 1000)["verdict"], "incomplete");
    assert_eq!(
        killed(&[Some(1), Some(0), Some(3), None], second)["message"],
        "ranks 0 and 1 wait for each other"
    );
}

#[test]
fn a_violation_that_needs_another_match_is_only_a_possibility() {
    let scratch = Scratch::new();
    let scenario = "[[process]]\nranks = '0'\nprogram = 'm = recv(from=any); recv(from=3 - m.source)'\n\
                    [[process]]\nranks = '1..3'\nprogram = 'send(to=0)'";
    scratch.write("a.toml", scenario).rendez("check a.toml").exits(0);
    scratch.rendez("sim a.toml --profile native --trace t").exits(0);
    let found = scratch.rendez("check t --profile portable --json").exits(3).json();
    assert!(
        found["assumes"][0]["text"].as_str().unwrap().contains("where the recorded run took rank"),
        "{found}"
    );
    assert!(found["caveats"][0].as_str().unwrap().contains("the recorded calls only"));
}

/// A folder with a recording `t` in which each rank has these records, and then finishes.
fn recorded(ranks: &[&[Value]]) -> Scratch {
    let header = json!({ "origin": "record", "source": "a.out", "ranks": ranks.len() });
    let mut lines = vec![json!({ "rendez_trace": 1 }), json!({ "header": header })];
    for (rank, records) in ranks.iter().enumerate() {
        let finish = called(json!("Finish"));
        let entry = |record| json!({ "entry": { "rank": rank, "at_ns": 0, "record": record } });
        lines.extend(records.iter().chain([&finish]).map(entry));
    }
    lines.push(json!({ "end": {} }));
    let scratch = Scratch::new();
    scratch.write("t", &lines.iter().map(|line| format!("{line}\n")).collect::<String>());
    scratch
}

fn called(call: Value) -> Value {
    json!({ "Event": { "Called": [call, 0] } })
}

fn send(how: &str, to: u32) -> Value {
    let send =
        json!({ "request": 0, "mode": "Standard", "to": to, "comm": 0, "tag": 0, "size": 4, "value": 0 });
    called(json!({ how: { "Send": send } }))
}

fn recv(how: &str, from: u32) -> Value {
    let pattern = json!({ "from": { "Rank": from }, "comm": 0, "tag": 0 });
    called(json!({ how: { "Recv": { "request": 0, "room": 4, "pattern": pattern } } }))
}

fn wait(blocking: bool) -> Value {
    called(json!({ "Wait": { "requests": [0], "quorum": "All", "blocking": blocking } }))
}

fn done(cancelled: bool) -> Value {
    let done = json!({ "index": 0, "request": 0, "status": { "value": 0, "cancelled": cancelled } });
    json!({ "Event": { "Returned": { "Done": [done] } } })
}

fn collective(shape: &str) -> Value {
    json!({ "Gathering": [{ "shape": shape, "comm": 0, "root": 0, "sizes": [4] }, 0] })
}

#[test]
fn a_recorded_collective_may_synchronise() {
    for shape in ["Reduce", "Gather"] {
        let all = || collective(shape);
        let scratch = recorded(&[&[all()], &[all(), send("Block", 2)], &[recv("Block", 1), all()]]);
        scratch.rendez("check t --expect deadlock --trace found").exits(0);
        scratch.rendez("replay found --expect deadlock").exits(0);
        scratch.rendez("check t --set buffering=all").exits(0);
        let caveats = recorded(&[&[all()], &[all()]]).rendez("check t").exits(0).stdout;
        assert!(caveats.contains("datatypes"), "{caveats}");
        let mut wildcard = recv("Block", 1);
        wildcard["Event"]["Called"][0]["Block"]["Recv"]["pattern"]["from"] = json!("Any");
        recorded(&[&[all(), wildcard], &[all(), send("Block", 0)]]).rendez("check t").exits(0);
    }
}

#[test]
fn a_rank_that_finishes_without_joining_a_collective_is_a_mismatch() {
    let scratch = recorded(&[&[collective("Bcast")], &[collective("Bcast")], &[]]);
    assert!(scratch.rendez("report t").stdout.contains("mismatch: rank 2 never joined a broadcast"));
    scratch.rendez("replay t --expect mismatch").exits(0);
}

#[test]
fn a_library_that_lets_a_message_overtake_is_caught_by_the_monitor() {
    let scratch = Scratch::new();
    let scenario = "[[process]]\nranks = '0'\nprogram = 'send(to=1, value=71); send(to=1, value=72)'\n\
                    [[process]]\nranks = '1'\nprogram = 'recv(from=0); recv(from=0)'";
    scratch.write("a.toml", scenario).rendez("sim a.toml --trace t.jsonl").exits(0);
    let text = std::fs::read_to_string(scratch.path("t.jsonl"))
        .unwrap()
        .replace("\"origin\":\"sim\"", "\"origin\":\"record\"");
    let swapped = |line: &str| match line.contains("Returned") {
        true => line.replace(":71,", ":@,").replace(":72,", ":71,").replace(":@,", ":72,") + "\n",
        false => format!("{line}\n"),
    };
    scratch.write("right.jsonl", &text).write("wrong.jsonl", &text.lines().map(swapped).collect::<String>());
    assert_eq!(scratch.rendez("report right.jsonl --json").json()["verdict"], "passed");
    assert_eq!(scratch.rendez("report wrong.jsonl --json").json()["verdict"], "violated");
}

#[test]
fn a_trace_is_never_written_over_its_input() {
    let scratch = traced("sim", "examples/scenarios/fanin.toml", "");
    for command in ["replay t --trace ./t", "sim t --trace t", "export t -o t"] {
        assert!(scratch.rendez(command).exits(2).stderr.contains("is the input"), "{command}");
    }
    scratch.rendez("replay t").exits(0);
}

#[test]
fn export_keeps_a_users_text_inert_and_refuses_what_mpi_cannot_do() {
    let scratch = Scratch::new();
    scratch.write("a.toml", "title = '*/ \"; ??/'\n[[process]]\nranks = '0'\nprogram = 'compute(1)'");
    assert!(scratch.rendez("export a.toml").exits(0).stdout.contains(r#"scenario[] = "*/ \"; \?\?/";"#));
    scratch.write("b.toml", "[[process]]\nranks = '0'\nprogram = 'signal()'");
    assert!(
        scratch
            .rendez("export b.toml -o b.c")
            .exits(2)
            .stderr
            .contains("b.toml:3:12: this cannot be exported")
    );
}
